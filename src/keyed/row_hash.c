/*
 * row_hash.c
 *		Stand in for an index that a table lacks, until the transaction ends.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "keyed/row_hash.h"

#define NO_ENTRY 0
#define MIN_CAPACITY 1024

typedef struct Entry
{
	ItemPointerData address;
	uint32 next;
} Entry;

struct HaulRowHash
{
	Relation rel;
	const int *columns;
	int ncolumns;
	MemoryContext memory;

	uint32 capacity; /* of both arrays; a power of two */
	uint32 *chains;
	Entry *entries;
	uint32 count;
	uint32 *link; /* to the entry that comes next */
};

HaulRowHash *
haul_row_hash_create(Relation rel, const int *columns, int ncolumns)
{
	HaulRowHash *hash = palloc(sizeof(HaulRowHash));

	*hash =
		(HaulRowHash){rel, columns, ncolumns,
					  AllocSetContextCreate(CurrentMemoryContext, "pg_haul row hash",
											ALLOCSET_SMALL_SIZES)};
	return hash;
}

static inline uint32
add_value(const HaulRowHash *hash, uint32 so_far, int number, Datum value, bool isnull)
{
	Form_pg_attribute column =
		TupleDescAttr(RelationGetDescr(hash->rel), hash->columns[number]);

	return hash_combine(
		so_far, isnull ? 0 : datum_image_hash(value, column->attbyval, column->attlen));
}

void
haul_row_hash_add(HaulRowHash *hash, TupleTableSlot *row)
{
	uint32 code = 0;
	uint32 *chain;

	if (hash->count + 1 >= hash->capacity)
		return;

	slot_getallattrs(row);
	for (int i = 0; i < hash->ncolumns; i++)
		code = add_value(hash, code, i, row->tts_values[hash->columns[i]],
						 row->tts_isnull[hash->columns[i]]);
	chain = &hash->chains[code & (hash->capacity - 1)];
	hash->entries[++hash->count] = (Entry){row->tts_tid, *chain};
	*chain = hash->count;
}

/* Returns false if there proved to be too little room. */
static bool
fill(HaulRowHash *hash, TupleTableSlot *scratch)
{
	SnapshotData snapshot;
	TableScanDesc scan;

	MemoryContextReset(hash->memory);
	hash->chains =
		MemoryContextAllocZero(hash->memory, sizeof(uint32) * hash->capacity);
	hash->entries = MemoryContextAlloc(hash->memory, sizeof(Entry) * hash->capacity);
	hash->count = 0;

	InitDirtySnapshot(snapshot);
	scan = table_beginscan(hash->rel, &snapshot, 0, NULL);
	while (hash->count + 1 < hash->capacity &&
		   table_scan_getnextslot(scan, ForwardScanDirection, scratch))
		haul_row_hash_add(hash, scratch);
	table_endscan(scan);
	return hash->count < hash->capacity / 2;
}

void
haul_row_hash_fill(HaulRowHash *hash, TupleTableSlot *scratch)
{
	Size room = Min((Size) maintenance_work_mem * 1024, MaxAllocSize);
	uint32 most = pg_prevpower2_32((uint32) (room / (sizeof(Entry) + sizeof(uint32))));

	hash->capacity = Max(hash->capacity, MIN_CAPACITY);
	while (!fill(hash, scratch) && hash->capacity < most)
		hash->capacity = Min(8 * hash->capacity, most);
}

void
haul_row_hash_seek(HaulRowHash *hash, const Datum *values, const bool *isnull)
{
	uint32 code = 0;

	for (int i = 0; i < hash->ncolumns; i++)
		code = add_value(hash, code, i, values[i], isnull[i]);
	hash->link = &hash->chains[code & (hash->capacity - 1)];
}

bool
haul_row_hash_next(HaulRowHash *hash, Snapshot snapshot, TupleTableSlot *row)
{
	while (*hash->link != NO_ENTRY)
	{
		Entry *entry = &hash->entries[*hash->link];

		if (table_tuple_fetch_row_version(hash->rel, &entry->address, snapshot, row))
		{
			hash->link = &entry->next;
			return true;
		}

		/* Or equal rows that are deleted one by one would be gone through each time. */
		*hash->link = entry->next;
	}
	return false;
}
