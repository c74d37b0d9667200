/*
 * setup.c
 *		A feed's definition, and where it sends the changes to each table.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "feed/setup.h"
#include "keyed/keyed.h"

HaulSetup *
haul_setup_load(HaulFeed *feed)
{
	HaulSetup *setup = palloc(sizeof(HaulSetup));
	Oid owner = haul_feed_owner(feed);

	*setup = (HaulSetup){.feed = feed,
						 .owner = owner,
						 .may_pass_triggers =
							 pg_parameter_aclcheck("session_replication_role", owner,
												   ACL_SET) == ACLCHECK_OK,
						 .options = haul_feed_options_read(feed->options),
						 .mappings = haul_own_list(&haul_feed_mappings, feed->id),
						 .copies = haul_own_list(&haul_feed_copies, feed->id)};
	return setup;
}

void
haul_setup_apply_settings(const HaulSetup *setup, GucAction action)
{
	bool is_replica =
		setup->feed->triggers == HAUL_TRIGGERS_REPLICA && setup->may_pass_triggers;

	set_config_option("search_path", "", PGC_SUSET, PGC_S_SESSION, action, true, 0,
					  false);
	set_config_option("session_replication_role", is_replica ? "replica" : "origin",
					  PGC_SUSET, PGC_S_SESSION, action, true, 0, false);
}

void
haul_setup_split_name(const char *name, const char **schema, const char **table)
{
	List *parts;

	if (!SplitIdentifierString(pstrdup(name), '.', &parts) || parts == NIL ||
		list_length(parts) > 2)
		haul_argument_refuse(
			psprintf("\"%s\" is not the name of a table, as SQL would spell it", name));
	*schema = list_length(parts) > 1 ? linitial(parts) : "public";
	*table = llast(parts);
}

bool
haul_setup_is_for(const HaulTableMap *mapping, const char *schema, const char *table)
{
	return strcmp(mapping->source_table, table) == 0 &&
		   strcmp(mapping->source_schema, schema) == 0;
}

/* Returns false if nothing is defined for that name. */
static bool
find_defined(const HaulSetup *setup, const char *schema, const char *table,
			 List **targets)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, setup->mappings)
	{
		HaulTableMap *mapping = lfirst(cell);

		if (!haul_setup_is_for(mapping, schema, table))
			continue;
		found = true;
		if (OidIsValid(mapping->target))
			*targets = lappend(*targets, mapping);
	}
	return found;
}

static bool
find_namesake(const HaulSetup *setup, const char *schema, const char *table,
			  List **targets)
{
	Oid target = get_relname_relid(table, get_namespace_oid(schema, true));
	HaulTableMap *mapping;

	if (!OidIsValid(target))
		return false;
	mapping = palloc(sizeof(HaulTableMap));
	*mapping = (HaulTableMap){.feed = setup->feed->id,
							  .source_schema = pstrdup(schema),
							  .source_table = pstrdup(table),
							  .target = target};
	*targets = list_make1(mapping);
	return true;
}

static char *
fold_name(const char *name)
{
	return downcase_truncate_identifier(name, (int) strlen(name), false);
}

List *
haul_setup_targets(const HaulSetup *setup, const HaulShape *shape, bool missing_ok)
{
	/* Other databases write their names in capitals. */
	bool is_published = OidIsValid(shape->traits.source);
	const char *schema = is_published ? shape->schema : fold_name(shape->schema);
	const char *table = is_published ? shape->table : fold_name(shape->table);
	List *targets = NIL;

	/* A publication FOR ALL TABLES has those of the source's own pg_haul. */
	if (find_defined(setup, shape->schema, shape->table, &targets) ||
		find_defined(setup, schema, table, &targets) ||
		(is_published && strcmp(schema, "haul") == 0) ||
		find_namesake(setup, shape->schema, shape->table, &targets) ||
		find_namesake(setup, schema, table, &targets) || missing_ok)
		return targets;

	ereport(
		ERROR,
		(errcode(ERRCODE_UNDEFINED_TABLE),
		 errmsg("there is no table %s here", haul_shape_name(shape)),
		 errhint(
			 "Create it, or give the source a target with haul.map_table.  A null target leaves it out.")));
}

HaulFeedCopy *
haul_setup_find_copy(const HaulSetup *setup, Oid source, Oid target)
{
	ListCell *cell;

	foreach(cell, setup->copies)
	{
		HaulFeedCopy *copy = lfirst(cell);

		if (copy->source == source && copy->target == target)
			return copy;
	}
	return NULL;
}

static void
check_no_trigger(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);

	if (rel->trigdesc != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg(
				 "permission denied to pass over the triggers and foreign keys of \"%s\"",
				 RelationGetRelationName(rel)),
			 errhint(
				 "Have them fire with triggers => 'origin', or grant the feed's owner SET on parameter session_replication_role.")));
	relation_close(rel, NoLock);
}

void
haul_setup_check_target(const HaulSetup *setup, Oid target)
{
	Relation rel;
	ListCell *cell;

	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(target)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("the target of a mapping has been dropped"),
						errhint("Map the source again, or use haul.unmap_table.")));

	haul_catalog_require_owner(target);
	haul_catalog_require_reachable(target);
	rel = relation_open(target, RowExclusiveLock);
	haul_keyed_check_rights(rel);
	relation_close(rel, NoLock);

	if (setup->feed->triggers == HAUL_TRIGGERS_ORIGIN || setup->may_pass_triggers)
		return;
	check_no_trigger(target);
	foreach(cell, haul_catalog_leaves(target, RowExclusiveLock))
		check_no_trigger(lfirst_oid(cell));
}
