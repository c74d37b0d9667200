/*
 * own_table.c
 *		Keep C structures as rows of the extension's tables.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "common/names.h"
#include "common/own_table.h"

#define MAX_COLUMNS 32

struct HaulOwnScan
{
	const HaulOwnTable *table;
	Relation rel;
	Relation index;
	Snapshot snapshot;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	int nkeys;
	ScanDirection direction;
};

static Relation
open_table(const HaulOwnTable *table, LOCKMODE lock)
{
	Oid types[MAX_COLUMNS];

	Assert(table->ncolumns <= MAX_COLUMNS);
	for (int i = 0; i < table->ncolumns; i++)
		types[i] = table->columns[i].type;
	return haul_catalog_open(table->name, types, table->ncolumns, lock);
}

static Datum
datum_of_pointer(Oid type, void *pointer)
{
	switch (type)
	{
		case TEXTOID:
		case JSONOID:
			return CStringGetTextDatum(pointer);
		case TEXTARRAYOID:
			return haul_argument_array_of_strings(pointer);
		default:
			return PointerGetDatum(pointer);
	}
}

static Datum
datum_of_member(const HaulOwnColumn *column, const void *member, bool *isnull)
{
	*isnull = false;
	if (column->choices != NULL)
		return CStringGetTextDatum(column->choices[*(const int *) member]);

	switch (column->type)
	{
		case INT8OID:
			return Int64GetDatum(*(const int64 *) member);
		case INT4OID:
			return Int32GetDatum(*(const int *) member);
		case BOOLOID:
			return BoolGetDatum(*(const bool *) member);
		case HAUL_OWNER_TYPE:
			return PointerGetDatum(member);
		case OIDOID:
		case REGCLASSOID:
			*isnull = *(const Oid *) member == InvalidOid;
			return ObjectIdGetDatum(*(const Oid *) member);
		case TIMESTAMPTZOID:
			*isnull = *(const TimestampTz *) member == 0;
			return TimestampTzGetDatum(*(const TimestampTz *) member);
		default:
			*isnull = *(void *const *) member == NULL;
			return *isnull ? (Datum) 0 :
							 datum_of_pointer(column->type, *(void *const *) member);
	}
}

static void
set_member(const HaulOwnColumn *column, Datum value, void *member)
{
	if (column->choices != NULL)
	{
		*(int *) member = haul_names_choose(
			"a column in schema haul", TextDatumGetCString(value), column->choices);
		return;
	}

	switch (column->type)
	{
		case INT8OID:
		case TIMESTAMPTZOID:
			*(int64 *) member = DatumGetInt64(value);
			break;
		case INT4OID:
		case OIDOID:
		case REGCLASSOID:
			*(uint32 *) member = DatumGetUInt32(value);
			break;
		case BOOLOID:
			*(bool *) member = DatumGetBool(value);
			break;
		case TEXTOID:
		case JSONOID:
			*(char **) member = TextDatumGetCString(value);
			break;
		case HAUL_OWNER_TYPE:
			*(HaulOwner *) member = *(HaulOwner *) DatumGetPointer(value);
			break;
		case TEXTARRAYOID:
			*(List **) member = haul_argument_list_strings(value);
			break;
		default:
			*(void **) member = PG_DETOAST_DATUM_COPY(value);
	}
}

static void
get_values(const HaulOwnTable *table, const void *row, Datum *values, bool *isnull)
{
	for (int i = 0; i < table->ncolumns; i++)
		values[i] =
			datum_of_member(&table->columns[i],
							(const char *) row + table->columns[i].offset, &isnull[i]);
}

void
haul_own_return(const HaulOwnTable *table, const void *row, ReturnSetInfo *set)
{
	Datum values[MAX_COLUMNS];
	bool isnull[MAX_COLUMNS];

	table_close(open_table(table, AccessShareLock), AccessShareLock);
	get_values(table, row, values, isnull);
	tuplestore_putvalues(set->setResult, set->setDesc, values, isnull);
}

int64
haul_own_next_id(const HaulOwnTable *table, const char *sequence)
{
	int64 id;

	do
		id = nextval_internal(haul_catalog_find(sequence), false);
	while (haul_own_find(table, id) != NULL);
	return id;
}

static ItemPointerData
insert(const HaulOwnTable *table, const void *row, bool is_frozen)
{
	ItemPointerData address;
	Relation rel = open_table(table, RowExclusiveLock);
	Datum values[MAX_COLUMNS];
	bool isnull[MAX_COLUMNS];

	get_values(table, row, values, isnull);
	address = haul_catalog_insert_as(rel, values, isnull, is_frozen);
	table_close(rel, NoLock);
	CommandCounterIncrement();
	return address;
}

void
haul_own_insert(const HaulOwnTable *table, const void *row)
{
	insert(table, row, false);
}

void
haul_own_insert_frozen(const HaulOwnTable *table, const void *row)
{
	/* The row must not be left without its index entry.  An error ends the hold. */
	LockRelationOid(haul_catalog_find(table->name), RowExclusiveLock);
	HOLD_INTERRUPTS();
	insert(table, row, true);
	RESUME_INTERRUPTS();
}

void
haul_own_insert_until_commit(const HaulOwnTable *table, const void *row)
{
	ItemPointerData address = insert(table, row, true);

	haul_own_delete(table, &address);
}

void
haul_own_delete(const HaulOwnTable *table, void *row)
{
	Relation rel = open_table(table, RowExclusiveLock);

	simple_heap_delete(rel, row);
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

void
haul_own_replace(const HaulOwnTable *table, void *row)
{
	haul_own_delete(table, row);
	haul_own_insert(table, row);
}

bool
haul_own_is_new(const HaulOwnTable *table, const void *row)
{
	Relation rel = open_table(table, AccessShareLock);
	HeapTupleData tuple = {.t_self = *(const ItemPointerData *) row};
	Buffer buffer;
	bool is_new = false;

	if (heap_fetch(rel, SnapshotAny, &tuple, &buffer, false))
	{
		is_new =
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple.t_data));
		ReleaseBuffer(buffer);
	}
	table_close(rel, AccessShareLock);
	return is_new;
}

HaulOwnScan *
haul_own_begin_scan(const HaulOwnTable *table, int nkeys)
{
	HaulOwnScan *scan = palloc(sizeof(HaulOwnScan));

	scan->table = table;
	scan->nkeys = nkeys;
	scan->direction = ForwardScanDirection;
	scan->rel = open_table(table, AccessShareLock);
	scan->index = index_open(haul_catalog_find(psprintf("%s_index", table->name)),
							 AccessShareLock);

	/* An MVCC snapshot would make serializable loads conflict over the table. */
	scan->snapshot = IsolationIsSerializable() ? SnapshotSelf :
												 RegisterSnapshot(GetLatestSnapshot());
	scan->scan =
		haul_compat_begin_index_scan(scan->rel, scan->index, scan->snapshot, nkeys);
	scan->slot = table_slot_create(scan->rel, NULL);
	return scan;
}

static void
seek(HaulOwnScan *scan, const int64 *keys, bool goes_on)
{
	ScanKeyData conditions[INDEX_MAX_KEYS];

	for (int i = 0; i < scan->nkeys; i++)
	{
		bool is_bound = goes_on && i == scan->nkeys - 1;

		ScanKeyInit(&conditions[i], (AttrNumber) (i + 1),
					is_bound ? BTGreaterEqualStrategyNumber : BTEqualStrategyNumber,
					is_bound ? F_INT8GE : F_INT8EQ, Int64GetDatum(keys[i]));
	}
	index_rescan(scan->scan, conditions, scan->nkeys, NULL, 0);
}

void
haul_own_seek(HaulOwnScan *scan, const int64 *keys)
{
	seek(scan, keys, false);
}

void
haul_own_seek_from(HaulOwnScan *scan, const int64 *keys)
{
	seek(scan, keys, true);
}

bool
haul_own_next(HaulOwnScan *scan, void *row, int ncolumns)
{
	const HaulOwnColumn *columns = scan->table->columns;
	TupleTableSlot *slot = scan->slot;
	MemoryContext old_context = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
	bool found = index_getnext_slot(scan->scan, scan->direction, slot);

	MemoryContextSwitchTo(old_context);
	CHECK_FOR_INTERRUPTS();
	if (!found)
		return false;

	memset(row, 0, scan->table->row_size);
	*(ItemPointer) row = slot->tts_tid;
	slot_getsomeattrs(slot, ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		if (!slot->tts_isnull[i])
			set_member(&columns[i], slot->tts_values[i],
					   (char *) row + columns[i].offset);
	}
	return true;
}

void
haul_own_delete_current(HaulOwnScan *scan)
{
	LockRelationOid(RelationGetRelid(scan->rel), RowExclusiveLock);
	simple_heap_delete(scan->rel, &scan->slot->tts_tid);
}

void
haul_own_end_scan(HaulOwnScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->scan);
	if (scan->snapshot != SnapshotSelf)
		UnregisterSnapshot(scan->snapshot);
	index_close(scan->index, AccessShareLock);
	table_close(scan->rel, AccessShareLock);
	pfree(scan);
}

List *
haul_own_list(const HaulOwnTable *table, int64 key)
{
	HaulOwnScan *scan = haul_own_begin_scan(table, key != HAUL_OWN_ALL);
	void *row = palloc(table->row_size);
	List *rows = NIL;

	haul_own_seek(scan, &key);
	for (; haul_own_next(scan, row, table->ncolumns); row = palloc(table->row_size))
		rows = lappend(rows, row);
	haul_own_end_scan(scan);
	return rows;
}

/* From the end, since an old snapshot can keep any number of versions before it. */
void *
haul_own_find(const HaulOwnTable *table, int64 key)
{
	HaulOwnScan *scan = haul_own_begin_scan(table, 1);
	void *row = palloc(table->row_size);
	bool found;

	scan->direction = BackwardScanDirection;
	haul_own_seek(scan, &key);
	found = haul_own_next(scan, row, table->ncolumns);
	haul_own_end_scan(scan);
	return found ? row : NULL;
}

void
haul_own_delete_all(const HaulOwnTable *table, int64 key)
{
	HaulOwnScan *scan = haul_own_begin_scan(table, 1);
	void *row = palloc(table->row_size);

	haul_own_seek(scan, &key);
	while (haul_own_next(scan, row, 0))
		haul_own_delete_current(scan);
	haul_own_end_scan(scan);
	CommandCounterIncrement();
}
