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
 * All other pages are scanned, once for all the indexes.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "port/pg_bitutils.h"

#include "common/bits.h"
#include "common/compat.h"
#include "index/gather.h"
#include "index/info.h"
#include "index/page_keys.h"
#include "index/scan.h"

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
	BlockNumber block;
	HaulSorter **wanting; /* for each, NULL if it has that block's keys already */
} Gathering;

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
			   !(tuple->t_infomask & HEAP_COMBOCID) &&
			   haul_page_row_stands_alone(tuple);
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
	load->blocks = palloc0(haul_bits_size(gathering->nblocks));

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
	Size size = haul_bits_size(gathering->nblocks);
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

bool
haul_gather_suits(Relation table, Relation index)
{
	Bitmapset *columns = haul_page_keys_columns(index);

	return (table->rd_tableam == GetHeapamTableAmRoutine() ||
			table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) &&
		   haul_btree_suits(index) && bms_num_members(columns) <= INDEX_MAX_KEYS &&
		   bms_next_member(columns, -1) > -FirstLowInvalidHeapAttributeNumber;
}

static void
enter_block(Gathering *gathering, BlockNumber block)
{
	ListCell *cell;

	gathering->block = block;
	foreach(cell, gathering->indexes)
	{
		HaulGathered *index = lfirst(cell);
		int number = foreach_current_index(cell);
		bool is_wanted = !haul_bit_is_set(list_nth(gathering->covered, number), block);

		index->blocks_scanned += is_wanted;
		gathering->wanting[number] = is_wanted ? index->sorter : NULL;
	}
}

static void
sort_keys(void *argument, const char *keys, int size)
{
	Gathering *gathering = argument;
	int nindexes = list_length(gathering->indexes);

	for (IndexTuple key = (IndexTuple) keys; (const char *) key < keys + size;)
	{
		if (ItemPointerGetBlockNumber(&key->t_tid) != gathering->block)
			enter_block(gathering, ItemPointerGetBlockNumber(&key->t_tid));
		for (int i = 0; i < nindexes; i++, key = haul_key_after(key))
		{
			if (gathering->wanting[i] != NULL)
				haul_sorter_add(gathering->wanting[i], key, key->t_tid);
		}
	}
}

static void
sort_first_index(void *argument)
{
	const Gathering *gathering = argument;

	haul_sorter_sort_ahead(((HaulGathered *) linitial(gathering->indexes))->sorter);
}

static void
scan_the_rest(Gathering *gathering, int workers)
{
	Size size = haul_bits_size(gathering->nblocks);
	uint8 *skipped = memcpy(palloc(size), linitial(gathering->covered), size);
	HaulKeyScan scan = {NIL,	   gathering->nblocks, skipped,	 workers,
						sort_keys, sort_first_index,   gathering};
	bool broken_hot_chains;
	ListCell *index;
	ListCell *covered;

	forboth(index, gathering->indexes, covered, gathering->covered)
	{
		scan.btrees = lappend(scan.btrees, ((HaulGathered *) lfirst(index))->btree);
		for (Size i = 0; i < size; i++)
			skipped[i] &= ((uint8 *) lfirst(covered))[i];
	}

	gathering->block = InvalidBlockNumber;
	broken_hot_chains = haul_key_scan_run(&scan);

	foreach(index, gathering->indexes)
		((HaulGathered *) lfirst(index))->broken_hot_chains = broken_hot_chains;
	gathering->indexes = gathering->covered = NIL;
}

void
haul_gather_keys(Relation table, List *indexes, HaulSortBudget *budget, int workers)
{
	Gathering gathering = {.table = table,
						   .nblocks = RelationGetNumberOfBlocks(table),
						   .strategy = GetAccessStrategy(BAS_BULKREAD),
						   .wanting =
							   palloc(sizeof(HaulSorter *) * list_length(indexes))};
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, indexes)
	{
		HaulGathered *index = lfirst(cell);
		Bitmapset *own = haul_page_keys_columns(index->btree->index);

		if (bms_num_members(bms_union(columns, own)) > INDEX_MAX_KEYS)
		{
			scan_the_rest(&gathering, workers);
			columns = NULL;
		}
		columns = bms_add_members(columns, own);

		index->sorter = haul_sorter_create(budget, index->btree->order, index->btree);
		gathering.covered = lappend(gathering.covered, take_files(&gathering, index));
		gathering.indexes = lappend(gathering.indexes, index);
	}
	if (indexes != NIL)
		scan_the_rest(&gathering, workers);
}
