/*
 * bulk_writer.c
 *		The writer that stores rows itself, as one INSERT statement would.
 *
 * It has a HaulLeaf for each partition that gets a row, and fires the statement's
 * triggers.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "common/compat.h"
#include "store/leaf.h"
#include "store/rules.h"
#include "store/writer.h"

/* For rows held in all partitions together; their buffers may take twice that. */
#define HELD_ROWS_BUDGET ((Size) 32 * 1024 * 1024)

/* A leaf must be able to hold more than a page, to write whole ones. */
#define MIN_LEAF_SHARE ((Size) 2 * BLCKSZ)

typedef struct OpenLeaf
{
	HaulLeaf leaf;
	bool due;
} OpenLeaf;

typedef struct BulkWriter
{
	HaulWriter base;
	HaulWriterConfig config;
	HaulChecker *checker;
	HaulLeafCommon common;
	bool started;
	bool found_query; /* in a partition's constraint, since the last flush */

	OpenLeaf **leaves; /* by number; NULL until it gets a row */
	List *open;
	List *due;
	Size flush_size;
} BulkWriter;

static pg_noinline OpenLeaf *
open_leaf(BulkWriter *writer, const HaulPartition *partition)
{
	MemoryContext old_context =
		MemoryContextSwitchTo(writer->common.estate->es_query_cxt);
	OpenLeaf *open = palloc0(sizeof(OpenLeaf));

	/* The partition's own constraints have not been looked at before. */
	if (!partition->like_target &&
		haul_rules_checks_may_query(RelationGetDescr(partition->info->ri_RelationDesc)))
		writer->found_query = true;

	haul_leaf_init(&open->leaf, &writer->common, partition,
				   writer->config.target->router->nleaves * MIN_LEAF_SHARE >
					   HELD_ROWS_BUDGET);
	writer->leaves[partition->number] = open;
	writer->open = lappend(writer->open, open);
	writer->flush_size = Min((Size) writer->common.batch_pages * BLCKSZ,
							 HELD_ROWS_BUDGET / writer->open->length);
	MemoryContextSwitchTo(old_context);
	return open;
}

static inline void
note_if_due(BulkWriter *writer, OpenLeaf *open)
{
	if (unlikely(haul_leaf_held_size(&open->leaf) >= writer->flush_size && !open->due))
	{
		MemoryContext old_context =
			MemoryContextSwitchTo(writer->common.estate->es_query_cxt);

		open->due = true;
		writer->due = lappend(writer->due, open);
		MemoryContextSwitchTo(old_context);
	}
}

static void
add_row(HaulWriter *base, TupleTableSlot *row)
{
	BulkWriter *writer = (BulkWriter *) base;
	HaulPartition *partition;
	HeapTuple tuple = haul_checker_check_row(writer->checker, row, &partition);
	OpenLeaf *open;

	if (tuple == NULL)
	{
		base->rows_filtered++;
		return;
	}

	if ((open = writer->leaves[partition->number]) == NULL)
		open = open_leaf(writer, partition);
	haul_leaf_add_tuple(&open->leaf, tuple, &writer->checker->keys);

	/* Unlike a finished row, this can be any number of times the size of its record. */
	note_if_due(writer, open);
	base->flush_due = writer->due != NIL || writer->found_query;
}

static bool
add_rows(HaulWriter *base, HaulRows *rows)
{
	BulkWriter *writer = (BulkWriter *) base;
	OpenLeaf *open = writer->leaves[rows->leaf];
	HaulPartition *partition;

	if (unlikely(open == NULL) ||
		(partition = haul_checker_check_rows(writer->checker, rows)) == NULL)
		return false;

	if (partition->map == NULL)
		haul_leaf_add_rows(&open->leaf, rows);
	else
		haul_leaf_add_renumbered(&open->leaf, rows, partition->map->attrMap->attnums);
	note_if_due(writer, open);
	return true;
}

static void
flush(HaulWriter *base, bool everything)
{
	BulkWriter *writer = (BulkWriter *) base;
	ListCell *cell;

	if (writer->found_query)
		haul_indexing_expect_queries(writer->common.indexing);
	writer->found_query = false;

	foreach(cell, everything ? writer->open : writer->due)
	{
		OpenLeaf *open = lfirst(cell);

		base->rows_loaded += haul_leaf_flush(&open->leaf, everything);
		open->due = false;
		if (writer->common.memory_held > 2 * HELD_ROWS_BUDGET)
			haul_leaf_shrink(&open->leaf);
	}
	list_free(writer->due);
	writer->due = NIL;
	base->flush_due = false;
}

static void
start_statement(BulkWriter *writer)
{
	HaulChecker *checker = writer->checker;
	Relation rel = writer->config.target->rel;
	MemoryContext old_context = MemoryContextSwitchTo(checker->estate->es_query_cxt);

	AfterTriggerBeginQuery();
	if (!writer->config.is_part)
	{
		writer->common.transition_capture =
			checker->modify_state->mt_transition_capture = MakeTransitionCaptureState(
				rel->trigdesc, RelationGetRelid(rel), CMD_INSERT);
		ExecBSInsertTriggers(checker->estate, checker->root);
	}
	writer->started = true;
	MemoryContextSwitchTo(old_context);
}

static void
set_layout(HaulWriter *base, const HaulLayout *layout)
{
	BulkWriter *writer = (BulkWriter *) base;

	if (!writer->config.is_part)
		haul_checker_set_layout(writer->checker, layout);
	if (!writer->started)
		start_statement(writer);
}

static void
expect_queries(HaulWriter *base)
{
	haul_indexing_expect_queries(((BulkWriter *) base)->common.indexing);
}

static void
finish(HaulWriter *base)
{
	BulkWriter *writer = (BulkWriter *) base;
	HaulChecker *checker = writer->checker;
	ListCell *cell;

	flush(base, true);
	foreach(cell, writer->open)
		haul_leaf_finish(&((OpenLeaf *) lfirst(cell))->leaf);
	haul_checker_end_rows(checker);

	haul_indexing_finish(writer->common.indexing);
	if (writer->common.indexing->note != NULL)
		base->note = pstrdup(writer->common.indexing->note);

	if (!writer->config.is_part)
		ExecASInsertTriggers(checker->estate, checker->root,
							 writer->common.transition_capture);
	AfterTriggerEndQuery(checker->estate);
	haul_checker_close(checker);
}

HaulWriter *
haul_bulk_writer_create(const HaulWriterConfig *config)
{
	BulkWriter *writer = palloc0(sizeof(BulkWriter));
	bool screens = config->rejects->tolerant && !config->screened;
	HaulChecker *checker =
		haul_checker_create(config->target, config->position,
							screens ? HAUL_SCREEN_KEYS : HAUL_SCREEN_NOTHING);
	MemoryContext old_context = MemoryContextSwitchTo(checker->estate->es_query_cxt);

	writer->base = (HaulWriter){.name = "bulk",
								.set_layout = set_layout,
								.expect_queries = expect_queries,
								.add_row = add_row,
								.add_rows = add_rows,
								.flush = flush,
								.finish = finish};
	writer->config = *config;
	writer->checker = checker;
	writer->leaves = palloc0(sizeof(OpenLeaf *) * config->target->router->nleaves);
	writer->common = (HaulLeafCommon){
		.estate = checker->estate,
		.strategy = GetAccessStrategy(BAS_BULKWRITE),
		.scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul flush",
										 ALLOCSET_DEFAULT_SIZES),
		.position = config->position,
		.foreign_keys = &checker->foreign_keys,
		.batch_pages = config->batch_pages,
		.in_order = config->in_order};
	haul_out_of_line_init_room(&writer->common.long_room);

	/* The other half is for screening keys, or for sorting rows. */
	writer->common.indexing = haul_indexing_create(
		&writer->config, checker->estate, writer->common.strategy,
		(Size) maintenance_work_mem * 1024 / (screens || config->in_order ? 2 : 1));

	MemoryContextSwitchTo(old_context);
	return &writer->base;
}
