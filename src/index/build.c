/*
 * build.c
 *		Give an index new storage, and fill it.
 *
 * A B-tree is written a level at a time, so that each level takes consecutive
 * blocks and a page knows its neighbours in advance.  While a level is written, the
 * tuples that point to its pages are spooled, and they are the next level's input.
 * Pages are filled as far as CREATE INDEX fills them; see the server's nbtree/README
 * for what they must hold.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "catalog/indexing.h"
#include "storage/predicate.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/progress.h"
#include "common/settings.h"
#include "index/build.h"
#include "index/posting.h"

#define BATCH_PAGES 16

typedef struct Build
{
	Relation index;
	BTScanInsert comparison;
	BufferAccessStrategy strategy;

	/* Finished pages that wait to be written, and then the one being filled. */
	PGAlignedBlock *batch;
	int nfinished;
	Page page;
	BlockNumber block;

	uint32 level;
	BlockNumber first_block; /* of the level */
	int spare_room;			 /* that the fill factor keeps on each page */
	int last_list_size;		 /* of the posting list in the page's last tuple */
	HaulSpool *downlinks;
} Build;

static const IndexTupleData minus_infinity = {.t_info = INDEX_ALT_TID_MASK |
														sizeof(IndexTupleData)};

/* Takes a pinned buffer, and drops the pin. */
static void
write_page(Relation index, Buffer buffer, const PGAlignedBlock *contents)
{
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), contents, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(index))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

static void
write_batch(Build *build)
{
	for (int done = 0; done < build->nfinished;)
	{
		Buffer buffers[BATCH_PAGES];
		int count = haul_compat_extend(build->index, build->strategy,
									   build->nfinished - done, buffers);

		if (BufferGetBlockNumber(buffers[0]) != build->block - build->nfinished + done)
			elog(ERROR, "index \"%s\" grew while it was being built",
				 RelationGetRelationName(build->index));
		for (int i = 0; i < count; i++)
			write_page(build->index, buffers[i], &build->batch[done++]);
	}
	build->nfinished = 0;

	/* Wakes the WAL writer, so that another process waits for the disk. */
	if (RelationNeedsWAL(build->index))
		XLogSetAsyncXactLSN(XactLastRecEnd);
}

static void
finish_page(Build *build)
{
	build->block++;
	if (++build->nfinished == BATCH_PAGES)
		write_batch(build);
	build->page = build->batch[build->nfinished].data;
}

/* "bound" is less than all that the page will hold. */
static void
start_page(Build *build, const IndexTupleData *bound)
{
	IndexTuple downlink = haul_spool_extend(build->downlinks, IndexTupleSize(bound));

	memcpy(downlink, bound, IndexTupleSize(bound));
	BTreeTupleSetDownLink(downlink, build->block);

	_bt_pageinit(build->page, BLCKSZ);
	*BTPageGetOpaque(build->page) = (BTPageOpaqueData){
		.btpo_prev = build->block == build->first_block ? P_NONE : build->block - 1,
		.btpo_level = build->level,
		.btpo_flags = build->level == 0 ? BTP_LEAF : 0};

	/* The first line pointer is kept for the high key. */
	((PageHeader) build->page)->pd_lower += sizeof(ItemIdData);
}

static inline void
place_tuple(Page page, ItemId item, const IndexTupleData *tuple)
{
	PageHeader header = (PageHeader) page;
	Size size = IndexTupleSize(tuple);
	ItemIdData filled;

	header->pd_upper -= size;
	haul_key_copy(page + header->pd_upper, tuple, size);
	ItemIdSetNormal(&filled, header->pd_upper, size);
	*item = filled;
}

static inline void
append_tuple(Build *build, IndexTuple tuple)
{
	PageHeader header = (PageHeader) build->page;
	ItemId item = (ItemId) (build->page + header->pd_lower);
	IndexTupleData keyless;

	/* An inner page's first key is implied by its parent. */
	if (build->level > 0 && item == PageGetItemId(build->page, P_FIRSTKEY))
	{
		keyless = minus_infinity;
		BTreeTupleSetDownLink(&keyless, BTreeTupleGetDownLink(tuple));
		tuple = &keyless;
	}
	header->pd_lower += sizeof(ItemIdData);
	place_tuple(build->page, item, tuple);
}

static IndexTuple
last_tuple(Page page)
{
	return (IndexTuple) PageGetItem(page,
									PageGetItemId(page, PageGetMaxOffsetNumber(page)));
}

/* The page's last tuple starts the next one, and so leaves room for the high key. */
static pg_noinline void
turn_page(Build *build)
{
	PageHeader header = (PageHeader) build->page;
	IndexTuple moved = CopyIndexTuple(last_tuple(build->page));
	IndexTuple high_key;

	header->pd_lower -= sizeof(ItemIdData);
	header->pd_upper += IndexTupleSize(moved);
	high_key = build->level > 0 ? CopyIndexTuple(moved) :
								  _bt_truncate(build->index, last_tuple(build->page),
											   moved, build->comparison);
	place_tuple(build->page, PageGetItemId(build->page, P_HIKEY), high_key);
	BTPageGetOpaque(build->page)->btpo_next = build->block + 1;

	finish_page(build);
	start_page(build, high_key);
	append_tuple(build, moved);
	pfree(moved);
	pfree(high_key);
}

static inline void
add_tuple(Build *build, IndexTuple tuple)
{
	PageHeader header = (PageHeader) build->page;
	int room = header->pd_upper - header->pd_lower - (int) sizeof(ItemIdData);
	int size = (int) IndexTupleSize(tuple);

	/* A leaf's high key loses any posting list, but may gain an address. */
	int needed =
		size + (build->level == 0 ? (int) MAXALIGN(sizeof(ItemPointerData)) : 0);

	if (unlikely(room < needed || (room + build->last_list_size < build->spare_room &&
								   PageGetMaxOffsetNumber(build->page) > P_FIRSTKEY)))
		turn_page(build);
	append_tuple(build, tuple);
	build->last_list_size =
		BTreeTupleIsPosting(tuple) ? size - (int) BTreeTupleGetPostingOffset(tuple) : 0;
}

static void
start_level(Build *build, uint32 level, int spare_room)
{
	build->level = level;
	build->first_block = build->block;
	build->spare_room = spare_room;
	build->downlinks = haul_spool_create();
	start_page(build, &minus_infinity);
}

/* Returns true if the level has only one page, which is then the root. */
static bool
finish_level(Build *build)
{
	PageHeader header = (PageHeader) build->page;
	bool is_root = build->block == build->first_block;

	/* The last page has no high key. */
	header->pd_lower -= sizeof(ItemIdData);
	memmove(header->pd_linp, header->pd_linp + 1,
			header->pd_lower - SizeOfPageHeaderData);
	BTPageGetOpaque(build->page)->btpo_flags |= is_root ? BTP_ROOT : 0;
	finish_page(build);
	return is_root;
}

static void
build_inner_level(Build *build)
{
	HaulSpool *children = build->downlinks;
	HaulSpoolReader reader;
	IndexTuple downlink;

	start_level(build, build->level + 1,
				BLCKSZ * (100 - BTREE_NONLEAF_FILLFACTOR) / 100);
	haul_spool_begin_read(&reader, haul_spool_from(children, 0));
	while ((downlink = haul_merge_read_run(&reader)) != NULL)
		add_tuple(build, downlink);
	haul_spool_end_read(&reader);
	haul_spool_close(children);
}

void
haul_build_begin(Relation index)
{
	TransferPredicateLocksToHeapRelation(index);
	haul_compat_renew_index_storage(index);
}

int64
haul_build_fill(Relation index, HaulMerge *keys, BufferAccessStrategy strategy)
{
	bool all_equal_image = _bt_allequalimage(index, false);
	int posting_limit = haul_posting_limit(index, all_equal_image);
	Build build = {.index = index,
				   .comparison = _bt_mkscankey(index, NULL),
				   .strategy = strategy,
				   .batch = palloc(sizeof(PGAlignedBlock) * BATCH_PAGES)};
	IndexTuple tuple = haul_merge_next(keys, posting_limit);
	int64 nrows = 0;

	_bt_initmetapage(build.batch->data, P_NONE, 0, all_equal_image);
	finish_page(&build);

	if (tuple != NULL)
	{
		start_level(&build, 0, BTGetTargetPageFreeSpace(index));
		for (; tuple != NULL; tuple = haul_merge_next(keys, posting_limit))
		{
			add_tuple(&build, tuple);
			nrows += haul_posting_of(tuple).ntids;
		}
		while (!finish_level(&build))
			build_inner_level(&build);
		haul_spool_close(build.downlinks);
	}
	write_batch(&build);

	if (nrows > 0)
	{
		_bt_initmetapage(build.batch->data, build.block - 1, build.level,
						 all_equal_image);
		write_page(index, ReadBuffer(index, BTREE_METAPAGE), build.batch);
	}
	pfree(build.batch);
	pfree(build.comparison);
	return nrows;
}

void
haul_build_end(Relation index, int64 nrows)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple row = haul_catalog_lookup_copy(RELOID, RelationGetRelid(index));

	((Form_pg_class) GETSTRUCT(row))->relpages =
		(int32) RelationGetNumberOfBlocks(index);
	((Form_pg_class) GETSTRUCT(row))->reltuples = (float4) nrows;
	CatalogTupleUpdate(catalog, &row->t_self, row);
	heap_freetuple(row);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

void
haul_build_limit_workers(int workers)
{
	haul_settings_set("max_parallel_maintenance_workers", psprintf("%d", workers - 1),
					  GUC_ACTION_SAVE);
}

void
haul_build_by_server(Oid index, int workers)
{
	int nesting = NewGUCNestLevel();
	HaulSavedProgress progress;

	haul_build_limit_workers(workers);

	/* The build would write its own figures into the load's. */
	haul_progress_save(&progress);
	haul_progress_end();
	haul_compat_reindex(index, get_rel_persistence(index));
	haul_progress_restore(&progress);

	AtEOXact_GUC(false, nesting);
	CommandCounterIncrement();
}
