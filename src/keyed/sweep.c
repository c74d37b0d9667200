/*
 * sweep.c
 *		Find the rows of a table's held changes by reading all of it once.
 *
 * This is a hash join.  It needs no sorting and no index, and visits each page once
 * however the keys are scattered.  A row that another session is changing, or has
 * changed since the snapshot, is left for a search, which knows how to wait.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "optimizer/plancat.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "keyed/sweep.h"

/* Sorting a change and searching for its row cost about as much as passing so many. */
#define ROWS_PER_CHANGE 20
#define PAGES_PER_CHANGE 0.5

/* Rows are hashed so many at a time, so that their cache misses overlap. */
#define GROUP_SIZE 128

#define GOLDEN_RATIO UINT64CONST(0x9E3779B97F4A7C15)

typedef enum Hashing
{
	HASH_INT32,
	HASH_INT64,
	HASH_BYTES,
	HASH_BY_TYPE
} Hashing;

typedef struct Hasher
{
	Hashing method;
	FmgrInfo *function;
	Oid collation;
} Hasher;

/* That of a run is its first change's. */
typedef enum RunState
{
	RUN_UNMET,
	RUN_GIVEN,
	RUN_UNSURE
} RunState;

typedef struct Slot
{
	uint32 tag; /* of the hash; 0 if the slot is empty */
	int first;	/* change of the run */
} Slot;

typedef struct Candidate
{
	uint64 hash;
	int first;
	ItemPointerData address;
} Candidate;

struct HaulSweep
{
	HaulKeyedTable *table;
	bool is_shared;
	HaulKeyOrder key;
	Hasher hashers[INDEX_MAX_KEYS];
	MemoryContext scratch;

	Slot *slots;
	int nbits;
	uint8 *states; /* a RunState for each change */

	Snapshot snapshot;
	int next_leaf;
	HaulRowLeaf *leaf;
	TableScanDesc scan; /* NULL between leaves */
	Candidate candidates[GROUP_SIZE];
	int ncandidates;
	int next_candidate;
	int next_unmet;
};

bool
haul_sweep_is_possible(HaulRowTable *rows, const Bitmapset *key)
{
	for (int column = -1; (column = bms_next_member(key, column)) >= 0;)
	{
		const TypeCacheEntry *type = lookup_type_cache(
			TupleDescAttr(rows->desc, column)->atttypid,
			TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_HASH_EXTENDED_PROC);

		if (!OidIsValid(type->lt_opr) || !OidIsValid(type->hash_extended_proc))
			return false;
	}

	for (int i = 0; i < rows->router->nleaves; i++)
	{
		if (haul_rows_leaf(rows, i)->rel->rd_tableam != GetHeapamTableAmRoutine())
			return false;
	}
	return bms_num_members(key) <= INDEX_MAX_KEYS;
}

bool
haul_sweep_is_worth_it(HaulKeyedTable *table, int nchanges)
{
	HaulSearch *search = table->free_key->search;
	int nleaves = table->rows->router->nleaves;
	double nsearches = (double) nchanges * haul_search_count_leaves(search);
	double all_rows = 0;
	double all_pages = 0;

	if (nsearches >= nleaves && !haul_search_has_any_index(search))
		return true;

	for (int i = 0; i < nleaves; i++)
	{
		Relation rel = haul_rows_leaf(table->rows, i)->rel;
		BlockNumber pages;
		double rows;
		double all_visible;

		estimate_rel_size(rel, NULL, &pages, &rows, &all_visible);
		all_rows += rows;
		all_pages += pages;
		if (all_rows > nsearches * ROWS_PER_CHANGE ||
			all_pages > nsearches * PAGES_PER_CHANGE)
			return false;
	}
	return true;
}

/* With only 32 bits, some keys of any large batch would need a search. */
static void
choose_hasher(Form_pg_attribute column, Hasher *hasher)
{
	TypeCacheEntry *type =
		lookup_type_cache(column->atttypid, TYPECACHE_HASH_EXTENDED_PROC_FINFO);
	Oid base = getBaseType(column->atttypid);

	*hasher =
		(Hasher){HASH_BY_TYPE, &type->hash_extended_proc_finfo, column->attcollation};
	if (base == INT4OID || base == DATEOID)
		hasher->method = HASH_INT32;
	else if (base == INT8OID || base == TIMESTAMPOID || base == TIMESTAMPTZOID)
		hasher->method = HASH_INT64;
	else if ((base == TEXTOID || base == VARCHAROID) &&
			 get_collation_isdeterministic(column->attcollation))
		hasher->method = HASH_BYTES;
}

static inline uint64
mix(uint64 hash, uint64 word)
{
	hash = (hash ^ word) * GOLDEN_RATIO;
	return hash ^ (hash >> 32);
}

static inline uint64
add_value(uint64 hash, const Hasher *hasher, Datum value)
{
	struct varlena *string;

	switch (hasher->method)
	{
		case HASH_INT32:
			return mix(hash, DatumGetUInt32(value));
		case HASH_INT64:
			return mix(hash, DatumGetInt64(value));
		case HASH_BYTES:
			string = PG_DETOAST_DATUM_PACKED(value);
			return mix(hash, hash_bytes_extended((unsigned char *) VARDATA_ANY(string),
												 (int) VARSIZE_ANY_EXHDR(string), 0));
		default:
			return mix(hash, DatumGetUInt64(FunctionCall2Coll(hasher->function,
															  hasher->collation, value,
															  UInt64GetDatum(0))));
	}
}

static inline Slot *
home_of(const HaulSweep *sweep, uint64 hash)
{
	return &sweep->slots[hash * GOLDEN_RATIO >> (64 - sweep->nbits)];
}

static inline uint32
tag_of(uint64 hash)
{
	return (uint32) hash | 1;
}

/* The first slot on its way that has its tag, or else the empty one. */
static inline Slot *
find_slot(const HaulSweep *sweep, uint64 hash)
{
	Slot *slot = home_of(sweep, hash);

	while (slot->tag != 0 && slot->tag != tag_of(hash))
		slot = &sweep->slots[(slot - sweep->slots + 1) & ((1 << sweep->nbits) - 1)];
	return slot;
}

/*
 * Makes each change's prefix the place of the first with its key, and returns whether
 * any key repeats.  One whose tag another key has taken is left for a search.
 */
static bool
enter_changes(HaulSweep *sweep)
{
	HaulHeldChange *held = sweep->table->held;
	int count = sweep->table->nheld;
	MemoryContext old_context = MemoryContextSwitchTo(sweep->scratch);
	bool repeats = false;

	for (int start = 0; start < count; start += GROUP_SIZE)
	{
		int end = Min(start + GROUP_SIZE, count);

		CHECK_FOR_INTERRUPTS();
		for (int i = start; i < end; i++)
		{
			uint64 hash = 0;

			for (int k = 0; k < sweep->key.ncolumns; k++)
				hash = add_value(hash, &sweep->hashers[k],
								 held[i].change->old.values[sweep->key.columns[k]]);
			__builtin_prefetch(home_of(sweep, hash));
			held[i].prefix = (int64) hash;
		}

		for (int i = start; i < end; i++)
		{
			Slot *slot = find_slot(sweep, held[i].prefix);

			if (slot->tag == 0)
				*slot = (Slot){tag_of(held[i].prefix), i};
			else if (haul_rows_compare(&sweep->key, held[slot->first].change->old,
									   held[i].change->old) != 0)
				sweep->states[i] = RUN_UNSURE;
			else
				repeats = true;
			held[i].prefix = sweep->states[i] == RUN_UNSURE ? i : slot->first;
		}
		MemoryContextReset(sweep->scratch);
	}
	MemoryContextSwitchTo(old_context);
	return repeats;
}

/* A counting sort by prefix. */
static void
gather_runs(HaulSweep *sweep)
{
	HaulHeldChange *held = sweep->table->held;
	int count = sweep->table->nheld;
	HaulHeldChange *given = MemoryContextAlloc(sweep->scratch, sizeof(*held) * count);
	int *places = MemoryContextAllocZero(sweep->scratch, sizeof(int) * count);
	uint8 *states = palloc0(count);

	memcpy(given, held, sizeof(*held) * count);
	for (int i = 0; i < count; i++)
		places[given[i].prefix]++;
	for (int i = 1; i < count; i++)
		places[i] += places[i - 1];
	for (int i = count - 1; i >= 0; i--)
	{
		int place = --places[given[i].prefix];

		held[place] = given[i];
		states[place] = sweep->states[i];
	}

	for (int i = 0; i < 1 << sweep->nbits; i++)
		sweep->slots[i].first = places[sweep->slots[i].first];
	sweep->states = states;
	MemoryContextReset(sweep->scratch);
}

HaulSweep *
haul_sweep_begin(HaulKeyedTable *table)
{
	HaulSweep *sweep = palloc0(sizeof(HaulSweep));

	sweep->table = table;
	sweep->is_shared = haul_keyed_is_shared(table);
	haul_rows_prepare_key(table->rows, table->free_key->columns, &sweep->key);
	for (int k = 0; k < sweep->key.ncolumns; k++)
		choose_hasher(TupleDescAttr(table->rows->desc, sweep->key.columns[k]),
					  &sweep->hashers[k]);

	sweep->scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul sweep",
										   ALLOCSET_DEFAULT_SIZES);
	sweep->nbits = (int) pg_ceil_log2_32(table->nheld) + 1;
	sweep->slots = palloc0(sizeof(Slot) << sweep->nbits);
	sweep->states = palloc0(table->nheld);
	if (enter_changes(sweep))
		gather_runs(sweep);
	sweep->snapshot = RegisterSnapshot(GetActiveSnapshot());
	return sweep;
}

/* Returns how many rows it has made candidates of. */
static int
read_rows(HaulSweep *sweep)
{
	TupleDesc desc = RelationGetDescr(sweep->leaf->rel);
	int count = 0;

	for (; count < GROUP_SIZE && sweep->scan != NULL; count++)
	{
		HeapTuple tuple = heap_getnext(sweep->scan, ForwardScanDirection);
		uint64 hash = 0;

		if (tuple == NULL)
		{
			table_endscan(sweep->scan);
			sweep->scan = NULL;
			break;
		}

		for (int k = 0; k < sweep->key.ncolumns; k++)
		{
			bool isnull;
			Datum value = heap_getattr(
				tuple, sweep->leaf->columns[sweep->key.columns[k]] + 1, desc, &isnull);

			if (!isnull)
				hash = add_value(hash, &sweep->hashers[k], value);
		}
		__builtin_prefetch(home_of(sweep, hash));
		sweep->candidates[count] = (Candidate){hash, .address = tuple->t_self};
	}
	return count;
}

/* Keeps those of the next rows whose hash a run has. */
static void
find_candidates(HaulSweep *sweep)
{
	const HaulHeldChange *held = sweep->table->held;
	Candidate *candidates = sweep->candidates;
	int count = read_rows(sweep);
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		const Slot *slot = find_slot(sweep, candidates[i].hash);

		candidates[kept].address = candidates[i].address;
		candidates[kept].first = slot->first;
		kept += slot->tag != 0;
	}
	for (int i = 0; i < kept; i++)
		haul_fold_prefetch(held[candidates[i].first].change);
	for (int i = 0; i < kept; i++)
		haul_fold_prefetch_data(held[candidates[i].first].change);

	sweep->ncandidates = kept;
	sweep->next_candidate = 0;
}

/* Returns NULL when all leaves have been read. */
static const Candidate *
next_candidate(HaulSweep *sweep)
{
	HaulRowTable *rows = sweep->table->rows;

	while (sweep->next_candidate == sweep->ncandidates)
	{
		CHECK_FOR_INTERRUPTS();
		if (sweep->scan == NULL)
		{
			if (sweep->next_leaf == rows->router->nleaves)
				return NULL;

			/* Most pages are about to be written, which would defeat a ring of buffers.
			 */
			sweep->leaf = haul_rows_leaf(rows, sweep->next_leaf++);
			sweep->scan = table_beginscan_strat(sweep->leaf->rel, sweep->snapshot, 0,
												NULL, false, false);
		}
		else
		{
			MemoryContext old_context = MemoryContextSwitchTo(sweep->scratch);

			MemoryContextReset(sweep->scratch);
			find_candidates(sweep);
			MemoryContextSwitchTo(old_context);
		}
	}
	return &sweep->candidates[sweep->next_candidate++];
}

static bool
has_key(HaulSweep *sweep, HaulRow key)
{
	for (int k = 0; k < sweep->key.ncolumns; k++)
	{
		int column = sweep->key.columns[k];
		bool isnull;
		Datum value =
			slot_getattr(sweep->leaf->found, sweep->leaf->columns[column] + 1, &isnull);

		if (ApplySortComparator(value, isnull, key.values[column], false,
								&sweep->key.support[k]) != 0)
			return false;
	}
	return true;
}

/* What becomes of its run.  If that is to be given, the row is in the leaf's slot. */
static RunState
try_candidate(HaulSweep *sweep, const Candidate *candidate)
{
	ItemPointerData address = candidate->address;
	SnapshotData now;

	InitDirtySnapshot(now);
	now.xmax = InvalidTransactionId;

	/* A search cannot make up for one row of several. */
	if (!table_tuple_fetch_row_version(sweep->leaf->rel, &address,
									   sweep->is_shared ? SnapshotAny : &now,
									   sweep->leaf->found) ||
		TransactionIdIsValid(now.xmax))
		return RUN_UNSURE;
	return has_key(sweep, sweep->table->held[candidate->first].change->old) ?
			   RUN_GIVEN :
			   RUN_UNMET;
}

static HaulChangeRun
run_at(const HaulSweep *sweep, int first, HaulRowLeaf *leaf)
{
	const HaulHeldChange *held = sweep->table->held;
	int end = first + 1;

	while (end < sweep->table->nheld && held[end].prefix == held[first].prefix)
		end++;
	return (HaulChangeRun){held + first, end - first, true, leaf};
}

bool
haul_sweep_next(HaulSweep *sweep, HaulChangeRun *run)
{
	const Candidate *candidate;

	while ((candidate = next_candidate(sweep)) != NULL)
	{
		uint8 *state = &sweep->states[candidate->first];
		RunState result;

		if (*state != RUN_UNMET && !sweep->is_shared)
			continue;
		result = try_candidate(sweep, candidate);
		if (result != RUN_UNMET)
			*state = result;
		if (result == RUN_GIVEN)
		{
			*run = run_at(sweep, candidate->first, sweep->leaf);
			return true;
		}
		ExecClearTuple(sweep->leaf->found);
	}

	while (sweep->next_unmet < sweep->table->nheld)
	{
		int first = sweep->next_unmet;

		*run = run_at(sweep, first, NULL);
		sweep->next_unmet += run->count;
		if (sweep->states[first] == RUN_UNMET)
			return true;
	}
	return false;
}

int
haul_sweep_end(HaulSweep *sweep)
{
	HaulHeldChange *held = sweep->table->held;
	int left = 0;

	UnregisterSnapshot(sweep->snapshot);
	for (int first = 0, count; first < sweep->table->nheld; first += count)
	{
		count = run_at(sweep, first, NULL).count;
		if (sweep->states[first] != RUN_UNSURE)
			continue;
		memmove(held + left, held + first, sizeof(*held) * count);
		left += count;
	}
	return left;
}
