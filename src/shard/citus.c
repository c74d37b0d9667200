/*
 * citus.c
 *		Tell which tables have their rows in the shards of Citus.
 *
 * Such a table's own heap is an empty shell, which only statements get past.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/statement.h"
#include "shard/citus.h"

static bool
look_up(Oid relid, AttrNumber *column)
{
	Oid catalog = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
	Oid index = get_relname_relid("pg_dist_partition_logical_relid_index",
								  PG_CATALOG_NAMESPACE);
	Snapshot snapshot;
	ScanKeyData key;
	SysScanDesc scan;
	Relation rel;
	HeapTuple row;
	Datum expression = 0;
	bool isnull = true;

	/* If the catalog is not there to say otherwise, any table may be one. */
	*column = InvalidAttrNumber;
	if (!OidIsValid(catalog))
		return true;

	rel = table_open(catalog, AccessShareLock);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	ScanKeyInit(&key, get_attnum(catalog, "logicalrelid"), BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(rel, index, OidIsValid(index), snapshot, 1, &key);
	if ((row = systable_getnext(scan)) != NULL)
		expression = heap_getattr(row, get_attnum(catalog, "partkey"),
								  RelationGetDescr(rel), &isnull);
	if (!isnull)
		*column =
			castNode(Var, stringToNode(TextDatumGetCString(expression)))->varattno;

	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, AccessShareLock);
	return row != NULL;
}

bool
haul_citus_has(Oid relid)
{
	AttrNumber column;

	return OidIsValid(get_extension_oid("citus", true)) && look_up(relid, &column);
}

AttrNumber
haul_citus_distribution_column(Oid relid)
{
	AttrNumber column;

	look_up(relid, &column);
	return column;
}

/* Citus empties the shards in a trigger, which does not fire in a replica's role. */
void
haul_citus_run_truncate(const char *statement, List *relids)
{
	int level = NewGUCNestLevel();
	ListCell *cell;

	foreach(cell, relids)
	{
		if (haul_citus_has(lfirst_oid(cell)))
			set_config_option("session_replication_role", "origin", PGC_SUSET,
							  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	}
	haul_statement_run(statement);
	AtEOXact_GUC(true, level);
}
