/*
 * target.c
 *		Open the table to be loaded, and choose the writer for it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "rewrite/prs2lock.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/reltrigger.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "shard/citus.h"
#include "shard/shard.h"
#include "store/foreign_key.h"
#include "store/orphans.h"
#include "store/rules.h"
#include "store/sender.h"
#include "store/target.h"
#include "store/triggers.h"
#include "store/unique.h"

/*
 * These take over INSERT statements and keep a table's rows elsewhere.  Rows
 * written to its own heap would be lost to every query.
 */
const char *
haul_target_diverting_extension(Oid relid)
{
	if (haul_citus_has(relid))
		return "citus";
	return OidIsValid(get_extension_oid("timescaledb", true)) ? "timescaledb" : NULL;
}

bool
haul_target_is_distant(Oid relid)
{
	bool is_distant = haul_citus_has(relid);
	ListCell *cell;

	foreach(cell, get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ?
					  find_all_inheritors(relid, NoLock, NULL) :
					  list_make1_oid(relid))
		is_distant |= get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE;
	return is_distant;
}

static void
check_may_leave_pending(Oid relid, char kind)
{
	const char *extension = haul_target_diverting_extension(relid);

	if (kind == RELKIND_VIEW || kind == RELKIND_FOREIGN_TABLE || extension != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot leave the indexes of \"%s\" pending", get_rel_name(relid)),
			 extension != NULL ?
				 errdetail("Extension %s may keep its rows elsewhere.", extension) :

				 errdetail_relkind_not_supported(kind),
			 errhint("Use index_mode \"batch\" or \"update\".")));

	haul_catalog_require_owner(relid);
}

static bool
has_right(Oid relid, AclMode right)
{
	return pg_class_aclcheck(relid, GetUserId(), right) == ACLCHECK_OK ||
		   ((right & ACL_ALL_RIGHTS_COLUMN) != 0 &&
			pg_attribute_aclcheck_all(relid, GetUserId(), right, ACLMASK_ANY) ==
				ACLCHECK_OK);
}

bool
haul_target_grants_all(Relation rel, Oid role, HaulLoadMode mode)
{
	AclMode rights = haul_mode_rights(mode);

	return pg_class_aclmask(RelationGetRelid(rel), role, rights, ACLMASK_ALL) == rights;
}

static bool
may_begin(Oid relid, HaulLoadMode mode)
{
	AclMode wanted = haul_mode_rights(mode);
	AclMode held = 0;

	for (AclMode right = ACL_INSERT; right <= ACL_TRUNCATE; right <<= 1)
	{
		if ((wanted & right) != 0 && has_right(relid, right))
			held |= right;
	}

	/* Which changes there are is not known yet. */
	return mode == HAUL_LOAD_CHANGES ? (held & ACL_SELECT) != 0 && held != ACL_SELECT :
									   held == wanted;
}

void
haul_target_check(Oid relid, HaulLoadMode mode, HaulIndexMode index_mode)
{
	char kind = get_rel_relkind(relid);
	char *name = get_rel_name(relid);
	bool replace = mode == HAUL_LOAD_REPLACE;

	haul_catalog_require_relation(relid);
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		kind != RELKIND_FOREIGN_TABLE && kind != RELKIND_VIEW)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot load into \"%s\"", name),
						errdetail_relkind_not_supported(kind)));
	if (replace && kind == RELKIND_VIEW)
		ereport(
			ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("mode \"replace\" cannot empty view \"%s\"", name),
			 errhint(
				 "Replace the view's table, or delete its rows in the same transaction and append.")));
	if (IsCatalogRelationOid(relid))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot load into \"%s\", which is a system catalog", name)));

	/* The writer checks each column, once it knows which the input has. */
	if (!may_begin(relid, mode))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(kind), name);

	if (haul_mode_leaves_pending(index_mode))
		check_may_leave_pending(relid, kind);
}

void
haul_target_lock(Oid relid, LOCKMODE lock)
{
	char *name = get_rel_name(relid);

	LockRelationOid(relid, lock);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("relation \"%s\" was dropped while the load waited for it", name)));
	if (lock >= ShareUpdateExclusiveLock)
		haul_catalog_leaves(relid, lock);
}

static bool
has_insert_rule(Relation rel)
{
	for (int i = 0; rel->rd_rules != NULL && i < rel->rd_rules->numLocks; i++)
	{
		if (rel->rd_rules->rules[i]->event == CMD_INSERT)
			return true;
	}
	return false;
}

static bool
is_checked_at_commit(Relation index)
{
	HeapTuple row;
	bool deferred;

	if (index->rd_index->indimmediate)
		return false;
	row = haul_catalog_lookup(CONSTROID, get_index_constraint(RelationGetRelid(index)));
	deferred = ((Form_pg_constraint) GETSTRUCT(row))->condeferred;
	ReleaseSysCache(row);
	return deferred;
}

/* An index whose violations only an INSERT statement can turn into rejects, or NULL. */
static const char *
find_unscreened_index(Relation rel)
{
	const char *name = NULL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (haul_btree_enforces(index) && index->rd_index->indisready &&
			!haul_unique_suits(index) && !is_checked_at_commit(index))
			name = haul_catalog_relation_name(lfirst_oid(cell));
		index_close(index, NoLock);
	}
	return name;
}

static bool
can_screen_foreign_keys(const HaulTarget *target, Relation rel)
{
	HaulForeignKeys keys = {CurrentMemoryContext};

	return haul_foreign_keys_count(rel) ==
		   (target->may_add_parents ?
				0 :
				list_length(haul_foreign_keys_to_screen(&keys, rel)) +
					target->keys_to_itself);
}

static const char *
triggers_need_sql(HaulTarget *target, Relation rel, const char *name)
{
	const char *trigger;

	if (target->is_edited || !haul_rules_any_trigger_fires(rel, HAUL_BEFORE_ROW_INSERT))
		return NULL;

	/* A stage checks its rows, and the writer after it may check them again. */
	if (!target->streams || target->keys_to_itself > 0)
		return psprintf("%s has a BEFORE ROW trigger", name);
	if ((trigger = haul_triggers_find_querying(rel)) != NULL)
		return psprintf("BEFORE ROW trigger %s of %s may run a query",
						quote_identifier(trigger), name);
	target->edits_rows = true;
	return NULL;
}

static const char *
rules_need_sql(HaulTarget *target, Relation rel)
{
	const char *name = haul_catalog_relation_name(RelationGetRelid(rel));
	const char *reason;
	const char *index;

	if (rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
		return psprintf("%s is a foreign table", name);
	if ((reason = triggers_need_sql(target, rel, name)) != NULL ||
		!target->allows_rejects)
		return reason;
	if (!can_screen_foreign_keys(target, rel))
		return psprintf("only an INSERT can tell what a foreign key of %s rejects",
						name);
	index = find_unscreened_index(rel);
	return index != NULL ?
			   psprintf("only an INSERT can tell what index %s rejects", index) :
			   NULL;
}

/* Most leaves need not be opened, which matters when there are many. */
static List *
open_leaves_with_rules(HaulTarget *target)
{
	List *leaves = NIL;

	for (int i = 0; i < target->router->nleaves; i++)
	{
		HeapTuple row = haul_catalog_lookup(RELOID, target->router->leaves[i]);
		Form_pg_class form = (Form_pg_class) GETSTRUCT(row);

		if (form->relkind == RELKIND_FOREIGN_TABLE || form->relhastriggers ||
			(form->relhasindex && target->allows_rejects))
		{
			leaves = lappend(leaves, table_open(form->oid, NoLock));
			target->may_add_parents |= haul_foreign_keys_may_be_helped(llast(leaves));
		}
		ReleaseSysCache(row);
	}
	return leaves;
}

static const char *
leaves_need_sql(HaulTarget *target)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul leaf",
												  ALLOCSET_SMALL_SIZES);
	const char *reason = NULL;
	ListCell *cell;

	if (target->allows_rejects)
		target->keys_to_itself = haul_orphans_count_keys(target);

	foreach(cell, open_leaves_with_rules(target))
	{
		MemoryContext old_context = MemoryContextSwitchTo(scratch);
		const char *own = reason == NULL ? rules_need_sql(target, lfirst(cell)) : NULL;

		MemoryContextSwitchTo(old_context);
		reason = own != NULL ? pstrdup(own) : reason;
		MemoryContextReset(scratch);
		table_close(lfirst(cell), NoLock);
	}
	MemoryContextDelete(scratch);
	return reason;
}

const char *
haul_target_needs_statement(const HaulTarget *target)
{
	Relation rel = target->rel;

	if (rel->rd_rel->relkind == RELKIND_VIEW)
		return psprintf("%s is a view", target->name);
	if (check_enable_rls(RelationGetRelid(rel), InvalidOid, false) == RLS_ENABLED)
		return psprintf("row security applies to %s", target->name);
	if (has_insert_rule(rel))
		return psprintf("%s has a rule on INSERT", target->name);
	return NULL;
}

/* Must a trigger of the statement come before the rows, or see them? */
static bool
has_watching_trigger(Relation rel)
{
	return (rel->trigdesc != NULL && rel->trigdesc->trig_insert_new_table) ||
		   haul_rules_any_trigger_fires(rel, TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_INSERT);
}

/* Returns why one that postgres_fdw has is left to the statement, or NULL. */
static const char *
find_shards(HaulTarget *target)
{
	Relation rel = target->rel;
	const char *reason = NULL;

	for (int i = 0; i < target->router->nleaves; i++)
	{
		Relation leaf;

		if (!haul_shard_is(target->router->leaves[i]))
			continue;
		if (has_watching_trigger(rel))
			return psprintf("%s has a BEFORE trigger or a transition table",
							target->name);
		if (pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_INSERT) !=
			ACLCHECK_OK)
			return psprintf("the user's rights to %s are limited", target->name);

		leaf = table_open(target->router->leaves[i], NoLock);
		if (haul_rules_any_trigger_fires(leaf, TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT))
			reason = psprintf("%s has a row trigger",
							  haul_catalog_relation_name(RelationGetRelid(leaf)));
		else if (haul_shard_is_plain(leaf, rel) &&
				 haul_sender_columns(RelationGetDescr(rel)) != NIL)
			target->shards = bms_add_member(target->shards, i);
		table_close(leaf, NoLock);
	}
	return reason;
}

static const char *
choose_writer(HaulTarget *target, bool is_part)
{
	const char *reason = is_part ? NULL : haul_target_needs_statement(target);
	const char *extension =
		haul_target_diverting_extension(RelationGetRelid(target->rel));

	if (reason != NULL)
		return reason;
	if (extension != NULL)
		return psprintf("extension %s may keep the rows of %s elsewhere", extension,
						target->name);
	target->router = haul_router_create(target->rel);
	if ((reason = find_shards(target)) != NULL)
		return reason;
	return leaves_need_sql(target);
}

static void
find_shapes(HaulTarget *target)
{
	List *indexes = RelationGetIndexList(target->rel);
	bool all_plain = true;
	ListCell *cell;

	target->shapes = palloc(sizeof(HaulKeyShape) * list_length(indexes));
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (haul_mode_takes_keys(target->index_mode, target->rel, index))
			all_plain &=
				haul_key_shape(target->rel, index, &target->shapes[target->nshapes++]);
		index_close(index, NoLock);
	}
	if (!all_plain)
		target->nshapes = 0;
}

static HaulTarget *
open_target(Oid relid, HaulTarget terms, bool is_part)
{
	HaulTarget *target = palloc(sizeof(HaulTarget));

	*target = terms;
	haul_target_reopen(target, relid);
	if (RELATION_IS_OTHER_TEMP(target->rel))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot load into a temporary table of another session")));

	target->name = haul_catalog_relation_name(relid);
	target->sql_reason = choose_writer(target, is_part);
	if (target->sql_reason == NULL)
		find_shapes(target);

	target->checks_bound = target->rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
						   target->rel->rd_rel->relispartition;
	if (target->checks_bound && target->router == NULL)
		target->router = haul_router_create(target->rel);
	return target;
}

HaulTarget *
haul_target_open(Oid relid, HaulIndexMode index_mode, bool allows_rejects, bool streams)
{
	return open_target(relid,
					   (HaulTarget){.index_mode = index_mode,
									.allows_rejects = allows_rejects,
									.streams = streams},
					   false);
}

HaulTarget *
haul_target_open_part(Oid relid)
{
	return open_target(
		relid, (HaulTarget){.index_mode = HAUL_INDEX_BATCH, .is_edited = true}, true);
}

HaulTarget *
haul_target_open_behind(Oid relid, const HaulTarget *front)
{
	return open_target(relid,
					   (HaulTarget){.index_mode = front->index_mode,
									.allows_rejects = front->allows_rejects},
					   true);
}

void
haul_target_close(HaulTarget *target)
{
	table_close(target->rel, NoLock);
}

void
haul_target_reopen(HaulTarget *target, Oid relid)
{
	target->rel = table_open(relid, RowExclusiveLock);
}

void
haul_target_check_bound(const HaulTarget *target, TupleTableSlot *row,
						ExprContext *context)
{
	if (!target->checks_bound)
		return;

	ResetExprContext(context);
	context->ecxt_scantuple = row;
	if (haul_router_route(target->router, context) == HAUL_NO_LEAF)
		ereport(ERROR,
				(errcode(ERRCODE_CHECK_VIOLATION),
				 errmsg("the row is outside the bound of partition %s", target->name),
				 errtable(target->rel)));
}

bool
haul_target_has_usual_toast(Relation rel)
{
	return rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
		   (rel->rd_tableam == GetHeapamTableAmRoutine() &&
			RelationGetToastTupleTarget(rel, TOAST_TUPLE_TARGET) == TOAST_TUPLE_TARGET);
}
