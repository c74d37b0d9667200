/*
 * gather.c
 *		Get the keys of a whole table, from information files and by scanning.
 *
 * A file is trusted page by page: if a page holds just the rows that the load put
 * there, and none has been deleted or updated, the file has its keys.  The same
 * transaction and command in the same place mean the same row.  The command matters
 * because TRUNCATE empties files in place if they are new in the transaction.  Recovery
 * does not restore it, so a page that was replayed counts as changed.
 *
 * All other pages are scanned, once for all the indexes: here if their rows are simply
 * there, and by the server if any has been changed.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/transam.h"
#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "storage/procarray.h"

#include "common/bits.h"
#include "common/compat.h"
#include "index/gather.h"
#include "index/info.h"

/* Starting the server's scan costs about as much as a page, and changes come in groups.
 */
#define SERVER_SCAN_PAGES 32

/* The pages that still are as one load left them. */
typedef struct LoadedPages
{
	TransactionId xid;
	CommandId command;
	int64 extents_size;
	char *extents;
	uint8 *blocks;
} LoadedPages;

typedef struct Gathering
{
	Relation table;
	BlockNumber nblocks;
	BufferAccessStrategy strategy;
	List *loads; /* LoadedPages */

	/* For a scan. */
	List *indexes;
	List *covered; /* for each, a bitmap of the blocks that its files have */
	IndexInfo *columns;
	BlockNumber block;
	HaulGathered **wanting; /* those that its rows are for */
	int nwanting;
	TransactionId lasting_xid; /* the last that was found committed, or our own */
	EState *estate;
	TupleTableSlot *row;
	StringInfoData keys;
} Gathering;

static Size
bitmap_size(BlockNumber nblocks)
{
	return nblocks / BITS_PER_BYTE + 1;
}

/* Has it been neither deleted nor updated, and is it no later version of a chain? */
static inline bool
stands_alone(HeapTupleHeader tuple)
{
	return !HeapTupleHeaderIsHeapOnly(tuple) &&
		   ((tuple->t_infomask & HEAP_XMAX_INVALID) ||
			HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask));
}

static bool
is_as_loaded(const Gathering *gathering, const HaulExtent *extent, const HaulInfo *info)
{
	Buffer buffer = ReadBufferExtended(gathering->table, MAIN_FORKNUM, extent->block,
									   RBM_NORMAL, gathering->strategy);
	Page page = BufferGetPage(buffer);
	bool same;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	same = PageGetMaxOffsetNumber(page) == extent->count;
	for (int offset = FirstOffsetNumber; same && offset <= extent->count; offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTupleHeader tuple = (HeapTupleHeader) (page + ItemIdGetOffset(item));

		same = ItemIdIsNormal(item) && HeapTupleHeaderGetRawXmin(tuple) == info->xid &&
			   HeapTupleHeaderGetRawCommandId(tuple) == info->command &&
			   !(tuple->t_infomask & HEAP_COMBOCID) && stands_alone(tuple);
	}
	UnlockReleaseBuffer(buffer);
	return same;
}

/* The files of one load have the same extents, so its pages are read only once. */
static const uint8 *
find_loaded_pages(Gathering *gathering, const HaulInfo *info)
{
	LoadedPages *load = palloc(sizeof(LoadedPages));
	const HaulExtent *extents;
	int64 count;
	ListCell *cell;

	load->xid = info->xid;
	load->command = info->command;
	load->extents_size = info->extents.end - info->extents.start;
	load->extents = palloc(load->extents_size);
	haul_spool_read(info->spool, info->extents.start, load->extents,
					load->extents_size);
	foreach(cell, gathering->loads)
	{
		const LoadedPages *known = lfirst(cell);

		if (known->xid == load->xid && known->command == load->command &&
			known->extents_size == load->extents_size &&
			memcmp(known->extents, load->extents, load->extents_size) == 0)
		{
			pfree(load->extents);
			return known->blocks;
		}
	}

	extents = (HaulExtent *) load->extents;
	count = load->extents_size / (int64) sizeof(HaulExtent);
	load->blocks = palloc0(bitmap_size(gathering->nblocks));

	for (const HaulExtent *extent = extents; extent < extents + count; extent++)
	{
		CHECK_FOR_INTERRUPTS();
		if (extent->first == FirstOffsetNumber && extent->block < gathering->nblocks &&
			is_as_loaded(gathering, extent, info))
			haul_bit_set(load->blocks, extent->block);
	}
	gathering->loads = lappend(gathering->loads, load);
	return load->blocks;
}

/* Returns the blocks that need no scan for this index. */
static uint8 *
take_files(Gathering *gathering, HaulGathered *index)
{
	Size size = bitmap_size(gathering->nblocks);
	uint8 *covered = palloc0(size);
	ListCell *cell;

	foreach(cell, index->files)
	{
		HaulInfo info;
		const char *problem = haul_info_open(lfirst(cell), index->btree, &info);
		const uint8 *blocks;

		if (problem != NULL)
		{
			index->problem = problem;
			continue;
		}

		index->spools = lappend(index->spools, info.spool);
		blocks = find_loaded_pages(gathering, &info);
		if (pg_popcount((const char *) blocks, (int) size) == 0)
			continue;
		haul_sorter_add_run(index->sorter,
							(HaulRunOfKeys){info.keys, blocks, gathering->nblocks});
		for (Size i = 0; i < size; i++)
			covered[i] |= blocks[i];
	}

	index->blocks_from_files = pg_popcount((const char *) covered, (int) size);
	return covered;
}

/* As pull_varattnos() counts them. */
static Bitmapset *
columns_read(Relation index)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		if (index->rd_index->indkey.values[i] != 0)
			columns = bms_add_member(columns, index->rd_index->indkey.values[i] -
												  FirstLowInvalidHeapAttributeNumber);
	}
	pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &columns);
	pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &columns);
	return columns;
}

bool
haul_gather_suits(Relation table, Relation index)
{
	Bitmapset *columns = columns_read(index);

	return (table->rd_tableam == GetHeapamTableAmRoutine() ||
			table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) &&
		   haul_btree_suits(index) && bms_num_members(columns) <= INDEX_MAX_KEYS &&
		   bms_next_member(columns, -1) > -FirstLowInvalidHeapAttributeNumber;
}

/* Notes which indexes want the rows of that page. */
static void
enter_block(Gathering *gathering, BlockNumber block)
{
	ListCell *index;
	ListCell *covered;

	gathering->block = block;
	gathering->nwanting = 0;
	forboth(index, gathering->indexes, covered, gathering->covered)
	{
		if (haul_bit_is_set(lfirst(covered), block))
			continue;
		((HaulGathered *) lfirst(index))->blocks_scanned++;
		gathering->wanting[gathering->nwanting++] = lfirst(index);
	}
}

static inline void
form_keys(Gathering *gathering)
{
	for (int i = 0; i < gathering->nwanting; i++)
		haul_btree_form_key(gathering->wanting[i]->btree, gathering->row,
							gathering->estate, &gathering->keys);
}

/* Takes the keys that have been formed for these rows. */
static void
sort_keys(Gathering *gathering, const HeapTupleData *rows, int count)
{
	IndexTuple key = (IndexTuple) gathering->keys.data;

	for (const HeapTupleData *row = rows; row < rows + count; row++)
	{
		for (int i = 0; i < gathering->nwanting; i++, key = haul_key_after(key))
			haul_sorter_add(gathering->wanting[i]->sorter, key, row->t_self);
	}
	gathering->keys.len = 0;
	ResetPerTupleExprContext(gathering->estate);
}

static void
add_row(Relation unused, ItemPointer tid, Datum *values, bool *isnull, bool alive,
		void *argument)
{
	Gathering *gathering = argument;
	TupleTableSlot *row = gathering->row;

	for (int i = 0; i < gathering->columns->ii_NumIndexAttrs; i++)
	{
		row->tts_values[gathering->columns->ii_IndexAttrNumbers[i] - 1] = values[i];
		row->tts_isnull[gathering->columns->ii_IndexAttrNumbers[i] - 1] = isnull[i];
	}
	if (ItemPointerGetBlockNumber(tid) != gathering->block)
		enter_block(gathering, ItemPointerGetBlockNumber(tid));
	form_keys(gathering);
	sort_keys(gathering, &(HeapTupleData){.t_self = *tid}, 1);
}

static bool
needs_scan(const Gathering *gathering, BlockNumber block)
{
	ListCell *cell;

	foreach(cell, gathering->covered)
	{
		if (!haul_bit_is_set(lfirst(cell), block))
			return true;
	}
	return false;
}

static inline bool
was_inserted_for_good(Gathering *gathering, HeapTupleHeader tuple)
{
	TransactionId xid = HeapTupleHeaderGetRawXmin(tuple);

	if (HeapTupleHeaderXminCommitted(tuple))
		return true;
	if (HeapTupleHeaderXminInvalid(tuple) || !TransactionIdIsNormal(xid) ||
		(tuple->t_infomask & HEAP_MOVED))
		return false;

	if (xid != gathering->lasting_xid &&
		(TransactionIdIsCurrentTransactionId(xid) ||
		 (!TransactionIdIsInProgress(xid) && TransactionIdDidCommit(xid))))
		gathering->lasting_xid = xid;
	return xid == gathering->lasting_xid;
}

/* Returns how many rows the page has, or -1 if the server must judge any of them. */
static int
list_simple_rows(Gathering *gathering, Buffer buffer, HeapTupleData *rows)
{
	Page page = BufferGetPage(buffer);
	BlockNumber block = BufferGetBlockNumber(buffer);
	int count = 0;

	for (int offset = FirstOffsetNumber; offset <= PageGetMaxOffsetNumber(page);
		 offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTuple row = &rows[count];

		if (!ItemIdIsNormal(item))
			continue;
		*row = (HeapTupleData){ItemIdGetLength(item),
							   .t_data = (HeapTupleHeader) PageGetItem(page, item)};
		ItemPointerSet(&row->t_self, block, (OffsetNumber) offset);
		if (!stands_alone(row->t_data) ||
			!was_inserted_for_good(gathering, row->t_data))
			return -1;
		count++;
	}
	return count;
}

/* The pin keeps the rows in their places. */
static bool
scan_simple_page(Gathering *gathering, BlockNumber block)
{
	const IndexInfo *columns = gathering->columns;
	Buffer buffer = ReadBufferExtended(gathering->table, MAIN_FORKNUM, block,
									   RBM_NORMAL, gathering->strategy);
	HeapTupleData rows[MaxHeapTuplesPerPage + 1];
	TupleTableSlot *row = gathering->row;
	int count;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	count = list_simple_rows(gathering, buffer, rows);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	if (count > 0)
		enter_block(gathering, block);
	for (int number = 0; number < count; number++)
	{
		for (int i = 0; i < columns->ii_NumIndexAttrs; i++)
		{
			AttrNumber column = columns->ii_IndexAttrNumbers[i];

			row->tts_values[column - 1] =
				heap_getattr(&rows[number], column, row->tts_tupleDescriptor,
							 &row->tts_isnull[column - 1]);
		}
		form_keys(gathering);

		/* An expression may have detoasted a large value. */
		ResetPerTupleExprContext(gathering->estate);
	}
	sort_keys(gathering, rows, Max(count, 0));
	ReleaseBuffer(buffer);
	return count >= 0;
}

/* Where the server decides which rows to index, it is as if for one index on all the
 * columns. */
static void
scan_the_rest(Gathering *gathering, const Bitmapset *columns)
{
	int ncolumns = bms_num_members(columns);
	IndexInfo *info = gathering->columns = makeNode(IndexInfo);
	ListCell *cell;

	gathering->block = InvalidBlockNumber;
	info->ii_NumIndexAttrs = info->ii_NumIndexKeyAttrs = ncolumns;
	for (int i = 0, member = -1; (member = bms_next_member(columns, member)) >= 0;)
		info->ii_IndexAttrNumbers[i++] =
			(AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);

	for (BlockNumber start = 0, end; start < gathering->nblocks; start = end)
	{
		CHECK_FOR_INTERRUPTS();
		end = start + 1;
		if (!needs_scan(gathering, start) || scan_simple_page(gathering, start))
			continue;

		while (end < gathering->nblocks && end - start < SERVER_SCAN_PAGES &&
			   needs_scan(gathering, end))
			end++;
		table_index_build_range_scan(
			gathering->table,
			((HaulGathered *) linitial(gathering->indexes))->btree->index, info, false,
			false, false, start, end - start, add_row, gathering, NULL);
	}

	foreach(cell, gathering->indexes)
		((HaulGathered *) lfirst(cell))->broken_hot_chains = info->ii_BrokenHotChain;
	gathering->indexes = gathering->covered = NIL;
}

void
haul_gather_keys(Relation table, List *indexes, HaulSortBudget *budget)
{
	Gathering gathering = {
		.table = table,
		.nblocks = RelationGetNumberOfBlocks(table),
		.strategy = GetAccessStrategy(BAS_BULKREAD),
		.wanting = palloc(sizeof(HaulGathered *) * list_length(indexes)),
		.estate = CreateExecutorState(),
		.row = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual)};
	Bitmapset *columns = NULL;
	ListCell *cell;

	initStringInfo(&gathering.keys);
	ExecStoreAllNullTuple(gathering.row);

	foreach(cell, indexes)
	{
		HaulGathered *index = lfirst(cell);
		Bitmapset *own = columns_read(index->btree->index);

		if (bms_num_members(bms_union(columns, own)) > INDEX_MAX_KEYS)
		{
			scan_the_rest(&gathering, columns);
			columns = NULL;
		}
		columns = bms_add_members(columns, own);

		index->sorter = haul_sorter_create(budget, index->btree->order, index->btree);
		gathering.covered = lappend(gathering.covered, take_files(&gathering, index));
		gathering.indexes = lappend(gathering.indexes, index);
	}
	if (indexes != NIL)
		scan_the_rest(&gathering, columns);

	ExecDropSingleTupleTableSlot(gathering.row);
	FreeExecutorState(gathering.estate);
}
