/*
 * unique.c
 *		Tell, before a row is stored, whether a unique index would refuse it.
 *
 * A row that is stored and then deleted would still reach subscribers, so a reject
 * has to be decided first.  Only accepted rows claim their keys, as in a serial load.
 * The index still has the last word: a conflict that another session brings about
 * later fails the load.
 */
#include "postgres.h"

#include "common/compat.h"
#include "index/posting.h"
#include "store/origins.h"
#include "store/unique.h"

bool
haul_unique_suits(Relation index)
{
	return haul_btree_suits(index) && haul_order_can_hash(haul_order_create(index));
}

static void
find_last_in_table(HaulUniqueIndex *index)
{
	Relation rel = index->btree->index;
	Buffer buffer = haul_compat_last_leaf(rel);
	Page page;

	index->table_is_empty = !BufferIsValid(buffer);
	if (index->table_is_empty)
		return;

	page = BufferGetPage(buffer);
	if (PageGetMaxOffsetNumber(page) >= FirstOffsetNumber)
		index->last_in_table = CopyIndexTuple((IndexTuple) PageGetItem(
			page, PageGetItemId(page, PageGetMaxOffsetNumber(page))));
	_bt_relbuf(rel, buffer);
}

HaulUniqueCheck *
haul_unique_create(List *btrees, HaulKeySet *seen, bool emptied, bool suggests_rejects)
{
	HaulUniqueCheck *check = palloc0(offsetof(HaulUniqueCheck, indexes) +
									 sizeof(HaulUniqueIndex) * list_length(btrees));
	ListCell *cell;

	check->seen = seen;
	check->suggests_rejects = suggests_rejects;
	foreach(cell, btrees)
	{
		const HaulBtree *btree = lfirst(cell);
		HaulUniqueIndex *index = &check->indexes[foreach_current_index(cell)];

		if (!btree->info->ii_Unique || !haul_order_can_hash(btree->order))
			continue;

		check->nindexes = foreach_current_index(cell) + 1;
		index->btree = btree;
		index->table_is_empty = emptied;
		if (!emptied)
			find_last_in_table(index);
	}
	return check->nindexes > 0 ? check : NULL;
}

static inline bool
is_beyond(const HaulBtree *btree, IndexTuple key, IndexTuple last)
{
	return haul_order_compare(btree->order, key, last) > 0;
}

static void
check_key(HaulUniqueCheck *check, HaulUniqueIndex *index, IndexTuple key,
		  const HaulPosition *position)
{
	const HaulBtree *btree = index->btree;
	HaulPlace here = {.origin = {position->source, position->line}};
	HaulPlace other = {0};
	int64 label = -1;

	index->candidate =
		haul_keyset_key(RelationGetRelid(btree->index), btree->order, key);
	index->candidate_is_last =
		index->last_in_load == NULL || is_beyond(btree, key, index->last_in_load);
	if (!index->candidate_is_last)
		label = haul_keyset_find(check->seen, &index->candidate);

	if (label >= 0)
		other.origin = haul_origin_from_number(label, position->sources);
	else if (index->table_is_empty ||
			 (index->last_in_table != NULL &&
			  is_beyond(btree, key, index->last_in_table)) ||
			 !haul_btree_find_row(btree, key, &other.address))
		return;

	haul_btree_raise_duplicate(
		btree, key, haul_origins_describe(btree->table, position, other, here),
		check->suggests_rejects);
}

void
haul_unique_check(HaulUniqueCheck *check, char *keys, const HaulPosition *position)
{
	IndexTuple key = (IndexTuple) keys;

	for (int i = 0; i < check->nindexes; i++, key = haul_key_after(key))
	{
		HaulUniqueIndex *index = &check->indexes[i];

		index->candidate.key = NULL;
		if (index->btree != NULL && !haul_btree_key_is_absent(key) &&
			haul_btree_key_is_unique(index->btree, key))
			check_key(check, index, key, position);
	}
}

void
haul_unique_accept(HaulUniqueCheck *check, const HaulPosition *position)
{
	for (HaulUniqueIndex *index = check->indexes;
		 index < check->indexes + check->nindexes; index++)
	{
		IndexTuple key = index->candidate.key;

		if (key == NULL)
			continue;

		haul_keyset_add(
			check->seen, &index->candidate,
			haul_origin_to_number((HaulOrigin){position->source, position->line},
								  position->sources));
		if (!index->candidate_is_last)
			continue;

		if (index->last_in_load == NULL)
			index->last_in_load =
				MemoryContextAlloc(GetMemoryChunkContext(check), IndexTupleSize(key));
		else if (IndexTupleSize(index->last_in_load) < IndexTupleSize(key))
			index->last_in_load = repalloc(index->last_in_load, IndexTupleSize(key));
		haul_key_copy(index->last_in_load, key, IndexTupleSize(key));
	}
}
