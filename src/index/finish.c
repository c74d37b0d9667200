/*
 * finish.c
 *		Put the keys that sorters hold into their B-trees, several trees at a time.
 *
 * The others are the server's parallel workers, which share the caller's locks and see
 * its catalog rows.  They write no row, and logical decoding passes over what is logged
 * of an index.  A unique key's check can wait for other sessions, and its error needs
 * the lines of the input, so such trees stay with the caller.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "index/build.h"
#include "index/finish.h"
#include "index/insert.h"

#define KEY_BOARD 1

/* Building from so many bytes of keys takes a few times as long as starting a worker.
 */
#define MIN_WORK_EACH ((int64) 2 * 1024 * 1024)

/* How much longer it takes to add them to a tree. */
#define INSERTION_COST 8

typedef struct Tree
{
	HaulSorter *sorter;
	bool builds;
	int64 work;
	int64 nrows; /* that a build has found */
} Tree;

/* A tree that goes to whichever process is free. */
typedef struct Offer
{
	Oid table;
	Oid index;
	bool builds;
	bool gets_versions;
	int64 keys; /* where they are in the file */
	int64 nrows;
} Offer;

typedef struct Board
{
	char file[MAXPGPATH];
	pg_atomic_uint32 taken;
	uint32 count;
	Offer offers[FLEXIBLE_ARRAY_MEMBER];
} Board;

List *
haul_finish_add(List *trees, HaulSorter *sorter, bool builds)
{
	Tree *tree = palloc(sizeof(Tree));

	*tree = (Tree){sorter, builds,
				   haul_sorter_size(sorter) * (builds ? 1 : INSERTION_COST)};
	return lappend(trees, tree);
}

static int64
fill_tree(HaulSorter *sorter, bool builds, BufferAccessStrategy strategy)
{
	HaulMerge *keys = haul_sorter_drain(sorter);
	int64 nrows = 0;

	if (builds)
		nrows = haul_build_fill(sorter->btree->index, keys, strategy);
	else
		haul_insert_keys(sorter->btree, keys);
	haul_merge_end(keys);
	haul_sorter_shrink(sorter);
	return nrows;
}

static Offer *
take_offer(Board *board)
{
	uint32 number = pg_atomic_fetch_add_u32(&board->taken, 1);

	return number < board->count ? &board->offers[number] : NULL;
}

static void
fill_offered(Offer *offer, HaulSorter *sorter, const HaulSpool *file,
			 BufferAccessStrategy strategy)
{
	haul_sorter_unpack(sorter, file, offer->keys);
	offer->nrows = fill_tree(sorter, offer->builds, strategy);
}

extern PGDLLEXPORT void haul_finish_worker_main(dsm_segment *segment,
												shm_toc *contents);

void
haul_finish_worker_main(dsm_segment *segment, shm_toc *contents)
{
	Board *board = shm_toc_lookup(contents, KEY_BOARD, false);
	HaulSpool *file = haul_spool_open_named(board->file);
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKWRITE);
	HaulSortBudget *budget =
		haul_sort_budget_create((Size) maintenance_work_mem * 1024);
	Offer *offer;

	if (file == NULL)
		elog(ERROR, "the file of keys \"%s\" is gone", board->file);

	while ((offer = take_offer(board)) != NULL)
	{
		/* It makes no key, and so has no use for the index's expressions. */
		HaulBtree btree = {table_open(offer->table, RowExclusiveLock),
						   index_open(offer->index, RowExclusiveLock),
						   makeNode(IndexInfo), .gets_versions = offer->gets_versions};

		btree.order = haul_order_create(btree.index);
		fill_offered(offer, haul_sorter_create(budget, btree.order, &btree), file,
					 strategy);
		index_close(btree.index, NoLock);
		table_close(btree.table, NoLock);
	}
	haul_sort_budget_release(budget);
	haul_spool_close(file);
}

static inline bool
stays(const Tree *tree)
{
	return tree->sorter->btree->info->ii_Unique ||
		   RelationUsesLocalBuffers(tree->sorter->btree->index);
}

static int
count_useful_workers(const List *trees, int workers)
{
	int64 staying = 0;
	int64 offered = 0;
	int64 largest = 0;
	int noffered = 0;
	ListCell *cell;

	/* Predicate locking expects a parallel worker only to read. */
	if (IsolationIsSerializable() || IsInParallelMode() || !ActiveSnapshotSet())
		return 0;

	foreach(cell, trees)
	{
		const Tree *tree = lfirst(cell);

		*(stays(tree) ? &staying : &offered) += tree->work;
		noffered += !stays(tree);
		largest = Max(largest, tree->work);
	}
	workers = (int) Min(Min(workers - 1, noffered - (staying == 0)),
						Min(offered, staying + offered - largest) / MIN_WORK_EACH);

	/* That goes for the caller's too, which is in parallel mode meanwhile. */
	foreach(cell, workers > 0 ? trees : NIL)
	{
		if (!haul_btree_compares_safely(((Tree *) lfirst(cell))->sorter->btree))
			return 0;
	}
	return Max(workers, 0);
}

static int
compare_work(const ListCell *a, const ListCell *b)
{
	int64 first = ((Tree *) lfirst(a))->work;
	int64 second = ((Tree *) lfirst(b))->work;

	return (first < second) - (first > second);
}

static Board *
make_board(ParallelContext *context, const List *offered)
{
	Size size = offsetof(Board, offers) + sizeof(Offer) * list_length(offered);
	Board *board;
	ListCell *cell;

	shm_toc_estimate_chunk(&context->estimator, size);
	shm_toc_estimate_keys(&context->estimator, 1);
	InitializeParallelDSM(context);
	board = shm_toc_allocate(context->toc, size);
	shm_toc_insert(context->toc, KEY_BOARD, board);

	pg_atomic_init_u32(&board->taken, 0);
	board->count = 0;
	foreach(cell, offered)
	{
		const Tree *tree = lfirst(cell);
		const HaulBtree *btree = tree->sorter->btree;

		board->offers[board->count++] =
			(Offer){RelationGetRelid(btree->table), RelationGetRelid(btree->index),
					tree->builds, btree->gets_versions, haul_sorter_pack(tree->sorter)};
	}
	return board;
}

static void
fill_in_turn(const List *trees, BufferAccessStrategy strategy)
{
	ListCell *cell;

	foreach(cell, trees)
	{
		Tree *tree = lfirst(cell);

		tree->nrows = fill_tree(tree->sorter, tree->builds, strategy);
	}
}

static void
fill_side_by_side(const List *trees, int nworkers, BufferAccessStrategy strategy)
{
	List *staying = NIL;
	List *offered = NIL;
	ParallelContext *context;
	const HaulSpool *file;
	Board *board;
	Offer *offer;
	ListCell *cell;

	foreach(cell, trees)
	{
		List **list = stays(lfirst(cell)) ? &staying : &offered;

		*list = lappend(*list, lfirst(cell));
	}
	list_sort(offered, compare_work);

	EnterParallelMode();
	context =
		CreateParallelContext("$libdir/pg_haul", "haul_finish_worker_main", nworkers);
	board = make_board(context, offered);
	file = haul_sort_budget_flush(((Tree *) linitial(trees))->sorter->budget);
	strlcpy(board->file, FilePathName(file->file), MAXPGPATH);
	LaunchParallelWorkers(context);

	fill_in_turn(staying, strategy);
	while ((offer = take_offer(board)) != NULL)
		fill_offered(
			offer, ((Tree *) list_nth(offered, (int) (offer - board->offers)))->sorter,
			file, strategy);
	WaitForParallelWorkersToFinish(context);

	foreach(cell, offered)
		((Tree *) lfirst(cell))->nrows =
			board->offers[foreach_current_index(cell)].nrows;
	DestroyParallelContext(context);
	ExitParallelMode();
}

void
haul_finish_trees(List *trees, int workers, BufferAccessStrategy strategy)
{
	int nworkers = count_useful_workers(trees, workers);
	ListCell *cell;

	/* No catalog can be written in parallel mode. */
	foreach(cell, trees)
	{
		const Tree *tree = lfirst(cell);

		if (tree->builds)
			haul_build_begin(tree->sorter->btree->index);
	}

	if (nworkers > 0)
		fill_side_by_side(trees, nworkers, strategy);
	else
		fill_in_turn(trees, strategy);

	foreach(cell, trees)
	{
		const Tree *tree = lfirst(cell);

		if (tree->builds)
			haul_build_end(tree->sorter->btree->index, tree->nrows);
	}
}
