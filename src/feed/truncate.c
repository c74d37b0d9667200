/*
 * truncate.c
 *		What becomes of a target when its source is emptied.
 *
 * This runs the statements that the tables' owners would.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "feed/truncate.h"
#include "shard/citus.h"

typedef struct Truncation
{
	Oid owner;
	char *table;	   /* as a statement names it */
	char *assignments; /* NULL unless only these columns are cleared */
	bool restarts_identity;
	List *relids; /* with its partitions */
	HaulBlame blame;
} Truncation;

/* Only what is defined can be seen of other feeds. */
static bool
has_other_source(const HaulTableMap *own)
{
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_feed_mappings, HAUL_OWN_ALL))
	{
		const HaulTableMap *other = lfirst(cell);

		if (other->target == own->target &&
			(other->feed != own->feed ||
			 !haul_setup_is_for(other, own->source_schema, own->source_table)))
			return true;
	}
	return false;
}

/* A published table needs no mapping to be a source, but has had a first copy. */
static bool
has_other_copy(const HaulChannel *channel, const HaulShape *shape)
{
	ListCell *cell;

	foreach(cell, channel->setup->copies)
	{
		const HaulFeedCopy *copy = lfirst(cell);

		if (copy->target == channel->mapping->target && !copy->has_lapsed &&
			OidIsValid(shape->traits.source) && copy->source != shape->traits.source)
			return true;
	}
	return false;
}

static char *
list_assignments(HaulChannel *channel, const HaulChange *change)
{
	TupleDesc desc = RelationGetDescr(haul_keyed_relation(channel->table));
	Bitmapset *columns;
	StringInfoData list;

	haul_channel_bind(channel, change->shape);
	columns = haul_channel_own_columns(channel);
	initStringInfo(&list);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		appendStringInfo(&list, "%s%s = NULL", list.len > 0 ? ", " : "",
						 quote_identifier(NameStr(TupleDescAttr(desc, i)->attname)));
	return list.data;
}

const char *
haul_truncate_plan(HaulChannel *channel, const HaulChange *change,
				   const HaulBlame *blame, List **truncations)
{
	const HaulTableMap *mapping = channel->mapping;
	Relation target = haul_keyed_relation(channel->table);
	char *name = haul_catalog_relation_name(mapping->target);
	Truncation *truncation = palloc(sizeof(Truncation));

	if (mapping->on_truncate == HAUL_ON_TRUNCATE_IGNORE)
		return NULL;
	if (mapping->on_truncate == HAUL_ON_TRUNCATE_ERROR)
		return psprintf("source %s was truncated", haul_shape_name(change->shape));
	if (mapping->on_truncate == HAUL_ON_TRUNCATE_DEFAULT &&
		(mapping->kind == HAUL_MAP_MERGE || has_other_source(mapping) ||
		 has_other_copy(channel, change->shape)))
		return psprintf(
			"source %s was truncated, but %s is not, as it has other sources",
			haul_shape_name(change->shape), name);

	*truncation = (Truncation){
		target->rd_rel->relowner,
		psprintf("%s%s",
				 target->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ",
				 name),
		mapping->on_truncate == HAUL_ON_TRUNCATE_CLEAR ?
			list_assignments(channel, change) :
			NULL,
		change->entry.restarts_identity,
		target->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ?
			find_all_inheritors(mapping->target, NoLock, NULL) :
			list_make1_oid(mapping->target),
		*blame};
	if (truncation->assignments == NULL || truncation->assignments[0] != '\0')
		*truncations = lappend(*truncations, truncation);
	return NULL;
}

/*
 * The one that a foreign key from some other table will hold back, or else the first.
 */
static HaulBlame
find_culprit(const List *together)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, together)
		relids = list_concat(relids, ((Truncation *) lfirst(cell))->relids);
	foreach(cell, together)
	{
		const Truncation *truncation = lfirst(cell);

		if (list_difference_oid(heap_truncate_find_FKs(truncation->relids), relids) !=
			NIL)
			return truncation->blame;
	}
	return ((Truncation *) linitial(together))->blame;
}

/* Takes out of the list all that can share a statement with its first. */
static char *
next_statement(List **truncations, HaulBlame *blame, List **emptied)
{
	Truncation *first = linitial(*truncations);
	List *together = list_make1(first);
	StringInfoData statement;
	ListCell *cell;

	*truncations = list_delete_first(*truncations);
	*blame = first->blame;
	if (first->assignments != NULL)
		return psprintf("UPDATE %s SET %s", first->table, first->assignments);

	initStringInfo(&statement);
	appendStringInfo(&statement, "TRUNCATE %s", first->table);
	*emptied = list_copy(first->relids);
	foreach(cell, *truncations)
	{
		Truncation *other = lfirst(cell);

		if (other->assignments == NULL && other->owner == first->owner &&
			other->restarts_identity == first->restarts_identity)
		{
			appendStringInfo(&statement, ", %s", other->table);
			together = lappend(together, other);
			*emptied = list_concat(*emptied, other->relids);
			*truncations = foreach_delete_current(*truncations, cell);
		}
	}
	if (first->restarts_identity)
		appendStringInfoString(&statement, " RESTART IDENTITY");
	if (list_length(together) > 1)
		*blame = find_culprit(together);
	return statement.data;
}

void
haul_truncate_run(List *truncations, HaulBlame *blame)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	while (truncations != NIL)
	{
		HaulSavedRole caller = haul_statement_become_if_other(
			((Truncation *) linitial(truncations))->owner);
		List *emptied = NIL;
		char *statement = next_statement(&truncations, blame, &emptied);

		haul_citus_run_truncate(statement, emptied);
		haul_statement_revert(caller);
	}
	PopActiveSnapshot();
}
