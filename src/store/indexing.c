/*
 * indexing.c
 *		See to the indexes of the tables that the bulk writer stores rows in.
 *
 * In batch mode the indexes lack the load's rows until it ends.  No other session can
 * see those rows, and this one runs no query meanwhile, or else it keeps up.
 *
 * Whether an index is built anew is decided only at the end.  The load may then be
 * alone with the table, without having made anyone wait for that.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "common/catalog.h"
#include "common/run.h"
#include "index/build.h"
#include "index/finish.h"
#include "index/insert.h"
#include "index/pending.h"
#include "store/indexing.h"
#include "store/rules.h"

/* Fewer are added to an index sooner than it gets new files. */
#define MIN_ROWS_TO_BUILD 10000

static bool
keeps_up(const HaulIndexing *indexing)
{
	return indexing->is_watched ||
		   indexing->config->target->index_mode == HAUL_INDEX_UPDATE;
}

static bool
comes_before(HaulPlace a, HaulPlace b)
{
	if (a.origin.line == 0 || b.origin.line == 0)
		return a.origin.line == 0;
	return a.origin.source != b.origin.source ? a.origin.source < b.origin.source :
												a.origin.line < b.origin.line;
}

static void
report_duplicate(const HaulBtree *btree, IndexTuple key, ItemPointerData a,
				 ItemPointerData b)
{
	const HaulIndexing *indexing = btree->report_argument;
	HaulPosition *position = indexing->config->position;
	HaulPlace places[2] = {
		haul_origins_find(&indexing->origins, RelationGetRelid(btree->table), a),
		haul_origins_find(&indexing->origins, RelationGetRelid(btree->table), b)};
	int later = comes_before(places[0], places[1]);

	haul_position_set_line(position, places[later].origin.source,
						   places[later].origin.line);
	haul_btree_raise_duplicate(
		btree, key,
		haul_origins_describe(btree->table, position, places[!later], places[later]),
		!indexing->config->target->allows_rejects);
}

HaulIndexing *
haul_indexing_create(const HaulWriterConfig *config, EState *estate,
					 BufferAccessStrategy strategy, Size budget)
{
	HaulIndexing *indexing = palloc(sizeof(HaulIndexing));

	*indexing = (HaulIndexing){.config = config,
							   .estate = estate,
							   .strategy = strategy,
							   .budget = haul_sort_budget_create(budget),
							   .origins.spool = haul_spool_create()};
	return indexing;
}

/* The executor passes over an index that is not ready. */
static void
show_rows_to(HaulLeafIndexes *leaf, const Bitmapset *indexes)
{
	leaf->by_server = !bms_is_empty(indexes);
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
		leaf->info->ri_IndexRelationInfo[i]->ii_ReadyForInserts =
			bms_is_member(i, indexes);
}

static Bitmapset *
kept_by_server(const HaulLeafIndexes *leaf)
{
	Bitmapset *indexes = NULL;

	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		if (leaf->upkeep[i] == HAUL_UPKEEP_SERVER && !bms_is_member(i, leaf->postponed))
			indexes = bms_add_member(indexes, i);
	}
	return indexes;
}

HaulLeafIndexes *
haul_indexing_open(HaulIndexing *indexing, ResultRelInfo *info, List *btrees)
{
	HaulLeafIndexes *leaf = palloc0(sizeof(HaulLeafIndexes));
	ListCell *cell;

	leaf->indexing = indexing;
	leaf->info = info;
	leaf->upkeep = palloc(sizeof(HaulUpkeep) * info->ri_NumIndices);
	for (int i = 0; i < info->ri_NumIndices; i++)
		leaf->upkeep[i] =
			haul_mode_choose(indexing->config->target->index_mode,
							 info->ri_RelationDesc, info->ri_IndexRelationDescs[i]);

	leaf->sorters = palloc(sizeof(HaulSorter *) * list_length(btrees));
	leaf->files = palloc0(sizeof(char *) * list_length(btrees));
	foreach(cell, btrees)
	{
		HaulBtree *btree = lfirst(cell);

		btree->report_duplicate = report_duplicate;
		btree->report_argument = indexing;
		leaf->has_unique |= btree->info->ii_Unique;
		leaf->sorters[leaf->nsorters++] =
			haul_sorter_create(indexing->budget, btree->order, btree);
	}

	indexing->leaves = lappend(indexing->leaves, leaf);
	return leaf;
}

/* A build would run a user's function as the owner, and with another search path. */
static bool
can_postpone(Relation index)
{
	return index->rd_index->indisvalid && !haul_btree_enforces(index) &&
		   !haul_rules_calls_users_function((Node *) list_make2(
			   RelationGetIndexExpressions(index), RelationGetIndexPredicate(index)));
}

static char *
choose_file(HaulLeafIndexes *leaf, Relation index)
{
	int i = 0;

	while (leaf->sorters[i]->btree->index != index)
		i++;
	return leaf->files[i] = haul_info_choose_name();
}

void
haul_indexing_before_rows(HaulLeafIndexes *leaf)
{
	const HaulIndexing *indexing = leaf->indexing;
	bool needs_extents = false;
	MemoryContext old_context;

	if (leaf->started)
		return;

	old_context = MemoryContextSwitchTo(indexing->estate->es_query_cxt);
	leaf->started = true;
	leaf->was_empty = RelationGetNumberOfBlocks(leaf->info->ri_RelationDesc) == 0;

	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		Relation index = leaf->info->ri_IndexRelationDescs[i];
		HaulUpkeep upkeep = leaf->upkeep[i];

		if (upkeep == HAUL_UPKEEP_FILE || upkeep == HAUL_UPKEEP_PENDING)
			haul_pending_begin(index, indexing->config->run_id,
							   upkeep == HAUL_UPKEEP_FILE ? choose_file(leaf, index) :
															NULL);
		else if (upkeep == HAUL_UPKEEP_SERVER && leaf->was_empty &&
				 !keeps_up(indexing) && can_postpone(index))
			leaf->postponed = bms_add_member(leaf->postponed, i);
		needs_extents |= upkeep == HAUL_UPKEEP_FILE;
	}

	show_rows_to(leaf, kept_by_server(leaf));
	if (needs_extents || leaf->postponed != NULL)
		initStringInfo(&leaf->extents);
	MemoryContextSwitchTo(old_context);
}

static void
add_extent(StringInfo extents, HaulExtent rows)
{
	HaulExtent *end = (HaulExtent *) (extents->data + extents->len);

	if (extents->len > 0 && haul_extent_is_before(&end[-1], rows.block, rows.first))
		end[-1].count += rows.count;
	else
		appendBinaryStringInfoNT(extents, (char *) &rows, sizeof(rows));
}

void
haul_indexing_add(HaulLeafIndexes *leaf, const HaulRowTag *tags, char *keys,
				  HaulExtent rows)
{
	Oid table = RelationGetRelid(leaf->info->ri_RelationDesc);
	ItemPointerData tid;

	leaf->nrows += rows.count;
	if (leaf->extents.data != NULL)
		add_extent(&leaf->extents, rows);

	/* First, since any key may bring a duplicate to light. */
	for (int i = 0; leaf->has_unique && i < rows.count; i++)
		haul_origins_add(&leaf->indexing->origins, table, rows.block, rows.first + i,
						 tags[i].source, tags[i].line);

	ItemPointerSet(&tid, rows.block, rows.first);
	for (int i = 0; i < rows.count; i++, tid.ip_posid++)
	{
		IndexTuple key = (IndexTuple) (keys + tags[i].keys_offset);

		for (int k = 0; k < leaf->nsorters; k++, key = haul_key_after(key))
			haul_sorter_add(leaf->sorters[k], key, tid);
	}
}

/* Goes through the rows that have been stored, for the indexes that missed them. */
static void
insert_postponed(HaulLeafIndexes *leaf)
{
	EState *estate = leaf->indexing->estate;
	Relation table = leaf->info->ri_RelationDesc;
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);
	const HaulExtent *extents = (HaulExtent *) leaf->extents.data;
	TupleTableSlot *row = table_slot_create(table, NULL);

	show_rows_to(leaf, leaf->postponed);
	for (Size i = 0; i < leaf->extents.len / sizeof(HaulExtent); i++)
	{
		for (int offset = extents[i].first;
			 offset < extents[i].first + extents[i].count; offset++)
		{
			ItemPointerData tid;

			CHECK_FOR_INTERRUPTS();
			ItemPointerSet(&tid, extents[i].block, offset);
			if (!table_tuple_fetch_row_version(table, &tid, SnapshotAny, row))
				elog(ERROR, "could not fetch a row that was just stored");
			haul_compat_insert_index_tuples(leaf->info, row, estate);
			ResetPerTupleExprContext(estate);
		}
	}
	ExecDropSingleTupleTableSlot(row);

	leaf->postponed = NULL;
	show_rows_to(leaf, kept_by_server(leaf));
	MemoryContextSwitchTo(old_context);
}

void
haul_indexing_after_rows(HaulLeafIndexes *leaf)
{
	if (!keeps_up(leaf->indexing))
		return;

	for (int i = 0; i < leaf->nsorters; i++)
	{
		if (leaf->files[i] == NULL)
			haul_insert_held_keys(leaf->sorters[i]);
	}
	if (leaf->postponed != NULL)
		insert_postponed(leaf);
}

void
haul_indexing_expect_queries(HaulIndexing *indexing)
{
	ListCell *cell;

	indexing->is_watched = true;
	foreach(cell, indexing->leaves)
		haul_indexing_after_rows(lfirst(cell));
}

/* An append to a table that has rows must not keep anyone from them. */
static bool
target_had_rows(const HaulIndexing *indexing)
{
	const HaulRouter *router = indexing->config->target->router;
	int with_rows = 0;
	ListCell *cell;

	for (int i = 0; i < router->nleaves; i++)
	{
		Relation rel = table_open(router->leaves[i], NoLock);

		with_rows += RelationGetNumberOfBlocks(rel) > 0;
		table_close(rel, NoLock);
	}
	foreach(cell, indexing->leaves)
		with_rows -= ((HaulLeafIndexes *) lfirst(cell))->was_empty;
	return with_rows > 0;
}

/* The privileges are those that LOCK TABLE would ask for. */
static bool
may_lock_leaves(const HaulIndexing *indexing)
{
	return pg_class_aclmask(RelationGetRelid(indexing->config->target->rel),
							GetUserId(), ACL_UPDATE | ACL_DELETE | ACL_TRUNCATE,
							ACLMASK_ANY) != 0 &&
		   !target_had_rows(indexing);
}

static bool
is_worth_building(const HaulLeafIndexes *leaf)
{
	return leaf->was_empty && leaf->nrows >= MIN_ROWS_TO_BUILD &&
		   !keeps_up(leaf->indexing) && !leaf->indexing->config->never_locks;
}

/* A query of our own, such as a cursor, may have it open. */
static bool
take_for_building(Relation index)
{
	return index->rd_refcnt == 1 && ConditionalLockRelation(index, AccessExclusiveLock);
}

/* With only its metapage, it has never had a key from another session. */
static bool
can_build(Relation index)
{
	return index->rd_index->indisvalid && take_for_building(index) &&
		   RelationGetNumberOfBlocks(index) == 1;
}

static void
write_file(const HaulLeafIndexes *leaf, int number)
{
	HaulSorter *sorter = leaf->sorters[number];
	HaulMerge *keys = haul_sorter_drain(sorter);

	haul_info_write(leaf->files[number], sorter->btree,
					leaf->indexing->estate->es_output_cid, &leaf->extents, keys);
	haul_merge_end(keys);
	haul_sorter_shrink(sorter);
}

static bool
has_index_to_build(const HaulLeafIndexes *leaf)
{
	for (int i = 0; i < leaf->nsorters; i++)
	{
		if (RelationGetNumberOfBlocks(leaf->sorters[i]->btree->index) == 1)
			return true;
	}
	return leaf->postponed != NULL;
}

/* Adds its B-trees to the list, but for those whose keys go to files. */
static List *
list_trees(List *trees, HaulLeafIndexes *leaf, bool may_lock)
{
	Relation table = leaf->info->ri_RelationDesc;
	bool wanted = is_worth_building(leaf) && has_index_to_build(leaf);

	leaf->is_alone =
		wanted &&
		(may_lock || CheckRelationLockedByMe(table, AccessExclusiveLock, false)) &&
		ConditionalLockRelation(table, AccessExclusiveLock);
	if (wanted && may_lock && !leaf->is_alone)
		leaf->indexing->note = psprintf(
			"another session was using %s, so its indexes were added to and not built anew",
			haul_catalog_relation_name(RelationGetRelid(table)));

	for (int i = 0; i < leaf->nsorters; i++)
	{
		HaulSorter *sorter = leaf->sorters[i];

		if (leaf->files[i] != NULL)
			write_file(leaf, i);
		else
			trees = haul_finish_add(trees, sorter,
									leaf->is_alone && can_build(sorter->btree->index));
	}
	return trees;
}

static void
finish_others(HaulLeafIndexes *leaf)
{
	ResultRelInfo *info = leaf->info;
	List *for_server = NIL;
	ListCell *cell;

	for (int i = -1; leaf->is_alone && (i = bms_next_member(leaf->postponed, i)) >= 0;)
	{
		if (!take_for_building(info->ri_IndexRelationDescs[i]))
			continue;
		for_server =
			lappend_oid(for_server, RelationGetRelid(info->ri_IndexRelationDescs[i]));
		leaf->postponed = bms_del_member(leaf->postponed, i);
	}
	if (!bms_is_empty(leaf->postponed))
		insert_postponed(leaf);

	ExecCloseIndices(info);
	info->ri_NumIndices = 0;
	foreach(cell, for_server)
		haul_build_by_server(lfirst_oid(cell), leaf->indexing->config->workers);

	/*
	 * What a serializable transaction read of the old indexes, it now has of the table.
	 */
	if (leaf->is_alone)
		CheckForSerializableConflictIn(info->ri_RelationDesc, NULL, InvalidBlockNumber);
}

void
haul_indexing_finish(HaulIndexing *indexing)
{
	bool any_to_build = false;
	List *trees = NIL;
	bool may_lock;
	ListCell *cell;

	haul_run_enter(HAUL_PHASE_INDEXING);
	foreach(cell, indexing->leaves)
		any_to_build |= is_worth_building(lfirst(cell));
	may_lock = any_to_build && may_lock_leaves(indexing);

	foreach(cell, indexing->leaves)
	{
		if (((HaulLeafIndexes *) lfirst(cell))->started)
			trees = list_trees(trees, lfirst(cell), may_lock);
	}
	haul_finish_trees(trees, indexing->config->workers, indexing->strategy);
	foreach(cell, indexing->leaves)
	{
		if (((HaulLeafIndexes *) lfirst(cell))->started)
			finish_others(lfirst(cell));
	}
	haul_sort_budget_release(indexing->budget);
	haul_spool_close(indexing->origins.spool);
}
