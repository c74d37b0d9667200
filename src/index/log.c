/*
 * log.c
 *		The table haul.index_log, which has a row for each load that left an index
 *pending.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "index/log.h"

typedef enum IndexLogColumn
{
	INDEX_LOG_RUN_ID,
	INDEX_LOG_SINCE,
	INDEX_LOG_FILE,
	INDEX_LOG_REFERENCE,
	INDEX_LOG_COLUMNS
} IndexLogColumn;

static Relation
open_index_log(LOCKMODE lock)
{
	Oid types[INDEX_LOG_COLUMNS] = {INT8OID, TIMESTAMPTZOID, TEXTOID,
									haul_catalog_type("index_reference")};

	return haul_catalog_open("index_log", types, INDEX_LOG_COLUMNS, lock);
}

void
haul_index_log_add(const HaulIndexEntry *entry)
{
	Relation rel = open_index_log(RowExclusiveLock);
	Datum values[INDEX_LOG_COLUMNS] = {
		Int64GetDatum(entry->run_id), TimestampTzGetDatum(GetCurrentTimestamp()),
		haul_catalog_text(entry->file), entry->reference};
	bool isnull[INDEX_LOG_COLUMNS] = {[INDEX_LOG_FILE] = entry->file == NULL};

	haul_catalog_insert(rel, values, isnull);
	table_close(rel, NoLock);
}

List *
haul_index_log_list(void)
{
	Relation rel = open_index_log(AccessShareLock);

	/* This snapshot also keeps serializable loads from conflicting over the table. */
	TableScanDesc scan = table_beginscan(rel, SnapshotSelf, 0, NULL);
	List *entries = NIL;
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		HaulIndexEntry *entry = palloc0(sizeof(HaulIndexEntry));
		Datum values[INDEX_LOG_COLUMNS];
		bool isnull[INDEX_LOG_COLUMNS];

		heap_deform_tuple(row, RelationGetDescr(rel), values, isnull);
		if (isnull[INDEX_LOG_REFERENCE])
			haul_catalog_report_altered("index_log");
		if (!isnull[INDEX_LOG_FILE])
			entry->file = TextDatumGetCString(values[INDEX_LOG_FILE]);
		entry->reference =
			PointerGetDatum(PG_DETOAST_DATUM_COPY(values[INDEX_LOG_REFERENCE]));
		entry->address = row->t_self;
		entries = lappend(entries, entry);
	}
	table_endscan(scan);
	table_close(rel, NoLock);
	return entries;
}

void
haul_index_log_remove(HaulIndexEntry *entry)
{
	haul_catalog_delete("index_log", &entry->address, false);
}
