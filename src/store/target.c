/*
 * target.c
 *		Open the table to be loaded, and choose the writer for it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "catalog/catalog.h"
#include "catalog/objectaddress.h"
#include "commands/extension.h"
#include "rewrite/prs2lock.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/reltrigger.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "store/target.h"

/*
 * These take over INSERT statements and keep a table's rows elsewhere.  Rows
 * written to its own heap would be lost to every query.
 */
static const char *const diverting_extensions[] = {"citus", "timescaledb"};

void
haul_target_lock(Oid relid, bool replace)
{
	char kind = get_rel_relkind(relid);
	char *name = get_rel_name(relid);
	Oid user = GetUserId();

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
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
	if ((pg_class_aclcheck(relid, user, ACL_INSERT) != ACLCHECK_OK &&
		 pg_attribute_aclcheck_all(relid, user, ACL_INSERT, ACLMASK_ANY) !=
			 ACLCHECK_OK) ||
		(replace && pg_class_aclcheck(relid, user, ACL_TRUNCATE) != ACLCHECK_OK))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(kind), name);

	LockRelationOid(relid, replace ? AccessExclusiveLock : RowExclusiveLock);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("relation \"%s\" was dropped while the load waited for it", name)));
}

char *
haul_target_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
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

/* Most leaves need not be opened for this, which matters when there are many. */
static const char *
leaf_needs_sql(Oid relid)
{
	HeapTuple row = haul_catalog_lookup(RELOID, relid);
	bool foreign;
	bool before_trigger;

	foreign = ((Form_pg_class) GETSTRUCT(row))->relkind == RELKIND_FOREIGN_TABLE;
	before_trigger = ((Form_pg_class) GETSTRUCT(row))->relhastriggers;
	ReleaseSysCache(row);

	if (foreign)
		return psprintf("%s is a foreign table", haul_target_name(relid));

	if (before_trigger)
	{
		Relation rel = table_open(relid, NoLock);

		before_trigger = rel->trigdesc != NULL && rel->trigdesc->trig_insert_before_row;
		table_close(rel, NoLock);
	}
	return before_trigger ?
			   psprintf("%s has a BEFORE ROW trigger", haul_target_name(relid)) :
			   NULL;
}

static const char *
choose_writer(HaulTarget *target)
{
	Relation rel = target->rel;

	if (rel->rd_rel->relkind == RELKIND_VIEW)
		return psprintf("%s is a view", target->name);
	if (check_enable_rls(RelationGetRelid(rel), InvalidOid, false) == RLS_ENABLED)
		return psprintf("row security applies to %s", target->name);
	if (has_insert_rule(rel))
		return psprintf("%s has a rule on INSERT", target->name);

	for (size_t i = 0; i < lengthof(diverting_extensions); i++)
	{
		if (OidIsValid(get_extension_oid(diverting_extensions[i], true)))
			return psprintf("extension %s may keep the rows of %s elsewhere",
							diverting_extensions[i], target->name);
	}

	target->router = haul_router_create(rel);
	for (int i = 0; i < target->router->nleaves; i++)
	{
		const char *reason = leaf_needs_sql(target->router->leaves[i]);

		if (reason != NULL)
			return reason;
	}
	return NULL;
}

HaulTarget *
haul_target_open(Oid relid)
{
	HaulTarget *target = palloc0(sizeof(HaulTarget));

	target->rel = table_open(relid, RowExclusiveLock);
	if (RELATION_IS_OTHER_TEMP(target->rel))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot load into a temporary table of another session")));

	target->name = haul_target_name(relid);
	target->sql_reason = choose_writer(target);

	target->checks_bound = target->rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
						   target->rel->rd_rel->relispartition;
	if (target->checks_bound && target->router == NULL)
		target->router = haul_router_create(target->rel);
	return target;
}

void
haul_target_close(HaulTarget *target)
{
	table_close(target->rel, NoLock);
}

bool
haul_target_has_usual_toast(Relation rel)
{
	return rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
		   (rel->rd_tableam == GetHeapamTableAmRoutine() &&
			RelationGetToastTupleTarget(rel, TOAST_TUPLE_TARGET) == TOAST_TUPLE_TARGET);
}
