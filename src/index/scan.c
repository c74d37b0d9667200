/*
 * scan.c
 *		Scan a table for the keys of its B-trees, in several processes.
 *
 * The others are the server's parallel workers, which see the caller's own rows.  They
 * only make keys.  The caller takes those in the order of the pages, which spares its
 * sort the addresses, and makes keys itself when none are ready.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "optimizer/clauses.h"
#include "port/pg_bitutils.h"
#include "utils/snapmgr.h"

#include "common/bits.h"
#include "common/compat.h"
#include "common/settings.h"
#include "index/page_keys.h"
#include "index/scan.h"
#include "parallel/ring.h"

#define KEY_TASK 1
#define KEY_RING 2

#define CHUNK_PAGES 16

/* A chunk has room for keys of the size of its pages, for up to so many B-trees. */
#define MAX_ROOMY_TREES 8

/* A table's pages are scanned about so many times as fast as input is parsed. */
#define SPEED_OVER_PARSING 4

typedef struct Task
{
	Oid table;
	int capacity; /* of a chunk */
	int nindexes;
	Oid indexes[FLEXIBLE_ARRAY_MEMBER];
} Task;

typedef struct Chunk
{
	BlockNumber start;
	BlockNumber end;
	bool broken_hot_chains;
	int size; /* if that is beyond the capacity, the keys are left to the caller */
	uint64 keys[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

typedef struct Scanning
{
	const HaulKeyScan *scan;
	HaulPageKeys *made;
	BlockNumber next;
	bool broken_hot_chains;
} Scanning;

/* Returns false if there was no chunk to claim. */
static bool
fill_chunk(HaulRing *ring, const Task *task, HaulPageKeys *made)
{
	Chunk *chunk = haul_ring_claim(ring);

	if (chunk == NULL)
		return false;

	haul_page_keys_make(made, chunk->start, chunk->end);
	chunk->broken_hot_chains = made->broken_hot_chains;
	chunk->size = made->keys.len;
	if (chunk->size <= task->capacity)
		memcpy(chunk->keys, made->keys.data, chunk->size);
	haul_ring_complete(ring, chunk);
	return true;
}

extern PGDLLEXPORT void haul_key_scan_worker_main(dsm_segment *segment,
												  shm_toc *contents);

void
haul_key_scan_worker_main(dsm_segment *segment, shm_toc *contents)
{
	const Task *task = shm_toc_lookup(contents, KEY_TASK, false);
	HaulRing *ring = shm_toc_lookup(contents, KEY_RING, false);
	Relation table = table_open(task->table, AccessShareLock);
	List *btrees = NIL;
	HaulPageKeys *made;
	ListCell *cell;

	for (int i = 0; i < task->nindexes; i++)
		btrees = lappend(btrees, haul_btree_create(table, index_open(task->indexes[i],
																	 AccessShareLock)));
	made = haul_page_keys_begin(btrees);

	while (!haul_ring_is_all_claimed(ring))
	{
		CHECK_FOR_INTERRUPTS();
		if (!fill_chunk(ring, task, made))
			haul_ring_wait(ring);
	}
	haul_ring_wake(ring);

	haul_page_keys_end(made);
	foreach(cell, btrees)
		index_close(((HaulBtree *) lfirst(cell))->index, NoLock);
	table_close(table, NoLock);
}

/* Sets the chunk's pages, and returns false if none are left. */
static bool
cut_chunk(Scanning *scanning, Chunk *chunk)
{
	const HaulKeyScan *scan = scanning->scan;
	BlockNumber block = scanning->next;

	while (block < scan->nblocks && haul_bit_is_set(scan->skipped, block))
		block++;
	chunk->start = block;
	while (block < scan->nblocks && !haul_bit_is_set(scan->skipped, block) &&
		   block - chunk->start < CHUNK_PAGES)
		block++;
	chunk->end = scanning->next = block;
	return chunk->start < chunk->end;
}

static void
scan_here(Scanning *scanning, const Chunk *chunk)
{
	HaulPageKeys *made = scanning->made;

	haul_page_keys_make(made, chunk->start, chunk->end);
	scanning->scan->take(scanning->scan->argument, made->keys.data, made->keys.len);
	scanning->broken_hot_chains |= made->broken_hot_chains;
}

static void
take_chunks(Scanning *scanning, HaulRing *ring, const Task *task)
{
	while (!haul_ring_is_drained(ring))
	{
		Chunk *chunk;

		CHECK_FOR_INTERRUPTS();
		if ((chunk = haul_ring_free_slot(ring)) != NULL)
			(cut_chunk(scanning, chunk) ? haul_ring_publish :
										  haul_ring_end_input)(ring);
		else if ((chunk = haul_ring_oldest_if_done(ring)) != NULL)
		{
			if (chunk->size <= task->capacity)
				scanning->scan->take(scanning->scan->argument, (char *) chunk->keys,
									 chunk->size);
			else
				scan_here(scanning, chunk);
			scanning->broken_hot_chains |= chunk->broken_hot_chains;
			haul_ring_release(ring);
		}
		else if (!fill_chunk(ring, task, scanning->made))
			haul_ring_wait(ring);
	}
}

static void
scan_side_by_side(Scanning *scanning, int nworkers)
{
	const List *btrees = scanning->scan->btrees;
	int capacity = CHUNK_PAGES * BLCKSZ * Min(list_length(btrees), MAX_ROOMY_TREES);
	int nslots = haul_ring_slots_for(nworkers + 1);
	Size task_size = offsetof(Task, indexes) + sizeof(Oid) * list_length(btrees);
	Size ring_size = haul_ring_size(nslots, offsetof(Chunk, keys) + capacity);
	ParallelContext *context;
	HaulRing *ring;
	Task *task;
	ListCell *cell;

	EnterParallelMode();
	context =
		CreateParallelContext("$libdir/pg_haul", "haul_key_scan_worker_main", nworkers);
	shm_toc_estimate_chunk(&context->estimator, task_size);
	shm_toc_estimate_chunk(&context->estimator, ring_size);
	shm_toc_estimate_keys(&context->estimator, 2);
	InitializeParallelDSM(context);

	task = shm_toc_allocate(context->toc, task_size);
	*task = (Task){RelationGetRelid(((HaulBtree *) linitial(btrees))->table), capacity};
	foreach(cell, btrees)
		task->indexes[task->nindexes++] =
			RelationGetRelid(((HaulBtree *) lfirst(cell))->index);
	ring = haul_ring_init(shm_toc_allocate(context->toc, ring_size), nslots,
						  offsetof(Chunk, keys) + capacity);
	shm_toc_insert(context->toc, KEY_TASK, task);
	shm_toc_insert(context->toc, KEY_RING, ring);

	LaunchParallelWorkers(context);
	take_chunks(scanning, ring, task);
	scanning->scan->after_last(scanning->scan->argument);
	WaitForParallelWorkersToFinish(context);
	DestroyParallelContext(context);
	ExitParallelMode();
}

static bool
is_made_safely(Relation index)
{
	Query query = {T_Query, .targetList = list_make2(RelationGetIndexExpressions(index),
													 RelationGetIndexPredicate(index))};

	return max_parallel_hazard(&query) == PROPARALLEL_SAFE;
}

static int
count_useful_workers(const HaulKeyScan *scan)
{
	int64 nblocks =
		scan->nblocks - (int64) pg_popcount((const char *) scan->skipped,
											(int) haul_bits_size(scan->nblocks));
	int64 share =
		Max((int64) haul_min_parallel_input * 1024 * SPEED_OVER_PARSING, BLCKSZ);
	int nworkers = (int) Min(scan->workers - 1, nblocks * BLCKSZ / share);
	ListCell *cell;

	if (nworkers < 1 || IsInParallelMode() || !ActiveSnapshotSet())
		return 0;

	foreach(cell, scan->btrees)
	{
		const HaulBtree *btree = lfirst(cell);

		if (RelationUsesLocalBuffers(btree->table) || !is_made_safely(btree->index) ||
			!haul_btree_compares_safely(btree))
			return 0;
	}
	return nworkers;
}

bool
haul_key_scan_run(const HaulKeyScan *scan)
{
	Scanning scanning = {scan, haul_page_keys_begin(scan->btrees)};
	int nworkers = count_useful_workers(scan);
	Chunk chunk;

	if (nworkers > 0)
		scan_side_by_side(&scanning, nworkers);
	else
	{
		while (cut_chunk(&scanning, &chunk))
			scan_here(&scanning, &chunk);
	}
	haul_page_keys_end(scanning.made);
	return scanning.broken_hot_chains;
}
