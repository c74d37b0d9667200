/*
 * versions.c
 *		Update many rows, and add their new versions to the B-trees afterwards.
 *
 * A unique key needs no check.  Another session that inserts it meanwhile finds the
 * row's old version, and so waits for our transaction.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "storage/bufmgr.h"

#include "common/compat.h"
#include "index/finish.h"
#include "index/mode.h"
#include "keyed/versions.h"

typedef struct LeafVersions
{
	List *sorters;
	List *hidden; /* the executor's IndexInfo for each */
} LeafVersions;

struct HaulVersions
{
	HaulRowTable *table;
	MemoryContext memory;
	HaulSortBudget *budget;
	LeafVersions **leaves;
	bool is_one_off;
	StringInfoData key;
};

HaulVersions *
haul_versions_begin(HaulRowTable *table, bool is_one_off)
{
	HaulVersions *versions = palloc(sizeof(HaulVersions));

	*versions = (HaulVersions){
		table, CurrentMemoryContext,
		haul_sort_budget_create((Size) maintenance_work_mem * 1024),
		palloc0(sizeof(LeafVersions *) * table->router->nleaves), is_one_off};
	initStringInfo(&versions->key);
	return versions;
}

static LeafVersions *
take_over_btrees(HaulVersions *versions, const HaulRowLeaf *leaf)
{
	MemoryContext old_context = MemoryContextSwitchTo(versions->memory);
	LeafVersions *own = palloc0(sizeof(LeafVersions));
	const ResultRelInfo *info = leaf->info;

	for (int i = 0;
		 leaf->rel->rd_tableam == GetHeapamTableAmRoutine() && i < info->ri_NumIndices;
		 i++)
	{
		HaulBtree *btree;

		if (!info->ri_IndexRelationInfo[i]->ii_ReadyForInserts ||
			!haul_mode_takes_keys(HAUL_INDEX_BATCH, leaf->rel,
								  info->ri_IndexRelationDescs[i]))
			continue;
		btree = haul_btree_create(leaf->rel, info->ri_IndexRelationDescs[i]);
		btree->info->ii_Unique = false;
		own->sorters = lappend(
			own->sorters, haul_sorter_create(versions->budget, btree->order, btree));
		own->hidden = lappend(own->hidden, info->ri_IndexRelationInfo[i]);
	}
	MemoryContextSwitchTo(old_context);
	return own;
}

/* The executor passes over an index that is not ready. */
static void
set_ready(const LeafVersions *own, bool is_ready)
{
	ListCell *cell;

	foreach(cell, own->hidden)
		((IndexInfo *) lfirst(cell))->ii_ReadyForInserts = is_ready;
}

/* Our pin keeps the old version in its place, and only we can have changed that bit. */
static bool
is_chained_to_old(const HaulRowLeaf *leaf)
{
	Page page = BufferGetPage(((BufferHeapTupleTableSlot *) leaf->found)->buffer);
	HeapTupleHeader old = (HeapTupleHeader) PageGetItem(
		page, PageGetItemId(page, ItemPointerGetOffsetNumber(&leaf->found->tts_tid)));

	return (old->t_infomask2 & HEAP_HOT_UPDATED) != 0;
}

static bool
keeps_key(const HaulRowLeaf *leaf, const HaulKeyShape *shape)
{
	for (const HaulKeyColumn *column = shape->columns;
		 column < shape->columns + shape->ncolumns; column++)
	{
		if (!haul_rows_is_same(RelationGetDescr(leaf->rel), column->source,
							   haul_rows_of_slot(leaf->found),
							   haul_rows_of_slot(leaf->row)))
			return false;
	}
	return true;
}

void
haul_versions_update(HaulVersions *versions, HaulRowLeaf *leaf, HaulRow row)
{
	LeafVersions **own = &versions->leaves[leaf->number];
	ListCell *cell;

	if (unlikely(*own == NULL))
		*own = take_over_btrees(versions, leaf);
	set_ready(*own, false);
	haul_rows_update(versions->table, leaf, row);
	set_ready(*own, true);
	if ((*own)->sorters == NIL || is_chained_to_old(leaf))
		return;

	foreach(cell, (*own)->sorters)
	{
		HaulSorter *sorter = lfirst(cell);

		if (!sorter->btree->gets_versions && keeps_key(leaf, &sorter->btree->shape))
			unconstify(HaulBtree *, sorter->btree)->gets_versions = true;
		versions->key.len = 0;
		haul_btree_form_key(sorter->btree, leaf->row, leaf->estate, &versions->key);
		haul_sorter_add(sorter, (IndexTuple) versions->key.data, leaf->row->tts_tid);
	}
}

/*
 * Before it splits a page for a new version, the server searches the heap for old ones
 * to remove.  Where most pages get one, it would find mostly ours, which have to stay.
 */
static void
prepare_insertion(const HaulVersions *versions, HaulSorter *sorter)
{
	if (versions->is_one_off &&
		(sorter->runs != NIL ||
		 sorter->count > RelationGetNumberOfBlocks(sorter->btree->index)))
		unconstify(HaulBtree *, sorter->btree)->gets_versions = false;
	sorter->has_guessed = true;
}

void
haul_versions_end(HaulVersions *versions, int workers)
{
	List *trees = NIL;
	ListCell *cell;

	for (int i = 0; i < versions->table->router->nleaves; i++)
	{
		const LeafVersions *own = versions->leaves[i];

		foreach(cell, own != NULL ? own->sorters : NIL)
		{
			prepare_insertion(versions, lfirst(cell));
			trees = haul_finish_add(trees, lfirst(cell), false);
		}
	}
	haul_finish_trees(trees, workers, NULL);
	haul_sort_budget_release(versions->budget);
}
