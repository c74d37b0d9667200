/*
 * walk.c
 *		Find rows by keys that come in order, stepping along their index.
 *
 * Where keys lie close together, a few steps cost less than a descent from the root.
 * Where they prove not to, the walk rests, for twice as many keys each time.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "catalog/pg_am.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "keyed/walk.h"

#define MAX_STEPS 24

/* Starting costs about as much as so many descents, since a whole page is read. */
#define MIN_FINDS 8
#define MAX_REST 1024

struct HaulWalk
{
	HaulRowTable *table;
	MemoryContext memory;
	HaulKeyOrder key;
	SnapshotData snapshot;

	HaulRowLeaf *leaf;
	IndexScanDesc scan; /* NULL between stretches */
	int finds;			/* in this one */
	int rest;
	int next_rest;
};

HaulWalk *
haul_walk_begin(HaulRowTable *table, const Bitmapset *key)
{
	HaulWalk *walk = palloc0(sizeof(HaulWalk));

	walk->table = table;
	walk->memory = CurrentMemoryContext;
	InitDirtySnapshot(walk->snapshot);
	haul_rows_prepare_key(table, key, &walk->key);
	return walk;
}

void
haul_walk_end(HaulWalk *walk)
{
	if (walk->scan != NULL)
		index_endscan(walk->scan);
	walk->scan = NULL;
}

static void
end_stretch(HaulWalk *walk)
{
	haul_walk_end(walk);
	walk->rest = walk->next_rest =
		walk->finds >= MIN_FINDS ? 0 : Min(2 * walk->next_rest + 1, MAX_REST);
}

static Relation
find_index(const HaulWalk *walk, const HaulRowLeaf *leaf)
{
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		Relation index = leaf->info->ri_IndexRelationDescs[i];
		bool fits = index->rd_index->indisunique &&
					index->rd_index->indnkeyatts == walk->key.ncolumns &&
					index->rd_rel->relam == BTREE_AM_OID;

		/* The index of a name holds a C string. */
		for (int place = 0; fits && place < walk->key.ncolumns; place++)
			fits = index->rd_index->indkey.values[place] ==
					   leaf->columns[walk->key.columns[place]] + 1 &&
				   !(index->rd_indoption[place] & INDOPTION_DESC) &&
				   TupleDescAttr(RelationGetDescr(index), place)->atttypid ==
					   TupleDescAttr(walk->table->desc, walk->key.columns[place])
						   ->atttypid;
		if (fits)
			return index;
	}
	return NULL;
}

/* Returns whether it is on an entry. */
static bool
begin_stretch(HaulWalk *walk, HaulRowLeaf *leaf, HaulRow key)
{
	Relation index = find_index(walk, leaf);
	ScanKeyData start;

	walk->leaf = leaf;
	walk->finds = 0;
	if (index == NULL)
		return false;

	ScanKeyEntryInitialize(&start, 0, 1, BTGreaterEqualStrategyNumber, InvalidOid,
						   index->rd_indcollation[0],
						   get_opcode(get_opfamily_member(
							   index->rd_opfamily[0], index->rd_opcintype[0],
							   index->rd_opcintype[0], BTGreaterEqualStrategyNumber)),
						   key.values[walk->key.columns[0]]);
	walk->scan = haul_compat_begin_index_scan(leaf->rel, index, &walk->snapshot, 1);
	walk->scan->xs_want_itup = true;
	index_rescan(walk->scan, &start, 1, NULL, 0);
	return index_getnext_tid(walk->scan, ForwardScanDirection) != NULL;
}

static int
compare_entry(HaulWalk *walk, HaulRow key)
{
	int result = 0;

	for (int i = 0; result == 0 && i < walk->key.ncolumns; i++)
	{
		bool isnull;
		Datum value =
			index_getattr(walk->scan->xs_itup, i + 1, walk->scan->xs_itupdesc, &isnull);

		result = ApplySortComparator(value, isnull, key.values[walk->key.columns[i]],
									 false, &walk->key.support[i]);
	}
	return result;
}

static bool
step_to(HaulWalk *walk, HaulRow key)
{
	for (int steps = 0; steps < MAX_STEPS; steps++)
	{
		int order = compare_entry(walk, key);

		if (order > 0)
			return false;
		if (order == 0 && index_fetch_heap(walk->scan, walk->leaf->found))
		{
			/* The rest of its chain is of no interest. */
			walk->scan->xs_heap_continue = false;
			walk->finds++;
			return !TransactionIdIsValid(walk->snapshot.xmin) &&
				   !TransactionIdIsValid(walk->snapshot.xmax);
		}
		if (index_getnext_tid(walk->scan, ForwardScanDirection) == NULL)
			break;
	}
	end_stretch(walk);
	return false;
}

HaulRowLeaf *
haul_walk_find(HaulWalk *walk, HaulRow key)
{
	HaulRowLeaf *leaf = walk->rest == 0 ? haul_rows_route(walk->table, key) : NULL;
	MemoryContext old_context;
	bool found = false;

	if (leaf == NULL)
	{
		walk->rest -= walk->rest > 0;
		return NULL;
	}

	old_context = MemoryContextSwitchTo(walk->memory);
	if (walk->scan != NULL ? leaf == walk->leaf : begin_stretch(walk, leaf, key))
		found = step_to(walk, key);
	else
		end_stretch(walk);
	MemoryContextSwitchTo(old_context);
	return found ? leaf : NULL;
}
