/*
 * complete.c
 *		Build the pending indexes of a table and its partitions.
 *
 * As in REINDEX, an index's functions run as the table's owner, restricted.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "commands/tablecmds.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/statement.h"
#include "index/build.h"
#include "index/complete.h"
#include "index/finish.h"
#include "index/gather.h"
#include "index/pending.h"

typedef struct Completion
{
	int workers;
	BufferAccessStrategy strategy;
	MemoryContext memory; /* for the results */
	List *results;
} Completion;

static void
add_result(Completion *completion, Oid table, const char *name, const char *source,
		   const char *note)
{
	MemoryContext old_context = MemoryContextSwitchTo(completion->memory);
	HaulCompleted *result = palloc(sizeof(HaulCompleted));

	*result = (HaulCompleted){table, pstrdup(name), source,
							  note != NULL ? pstrdup(note) : NULL};
	completion->results = lappend(completion->results, result);
	MemoryContextSwitchTo(old_context);
}

static void
build_gathered(Completion *completion, HaulGathered *gathered)
{
	const HaulBtree *btree = gathered->btree;
	bool scanned = gathered->blocks_scanned > 0 || gathered->blocks_from_files == 0;
	const char *note = NULL;
	ListCell *cell;

	/* Its runs are in files of their own, and so it stays with this process. */
	haul_finish_trees(haul_finish_add(NIL, gathered->sorter, true), 1,
					  completion->strategy);
	haul_pending_end(btree->index, gathered->broken_hot_chains);
	foreach(cell, gathered->spools)
		haul_spool_close(lfirst(cell));

	if (gathered->problem != NULL)
		note = psprintf("an information file %s", gathered->problem);
	else if (gathered->files != NIL && gathered->blocks_scanned > 0)
		note = psprintf("%u of %u pages have changed or have other rows",
						gathered->blocks_scanned,
						gathered->blocks_scanned + gathered->blocks_from_files);
	add_result(completion, RelationGetRelid(btree->table),
			   RelationGetRelationName(btree->index),
			   gathered->blocks_from_files == 0 ? "scan" :
			   scanned							? "file and scan" :
												  "file",
			   note);
	index_close(btree->index, NoLock);
}

/* Returns NULL if the index is better left to the server. */
static HaulGathered *
prepare_gathering(Relation table, const HaulPendingIndex *pending)
{
	Relation index = index_open(pending->referent.index, AccessExclusiveLock);
	HaulGathered *gathered = palloc0(sizeof(HaulGathered));

	CheckTableNotInUse(index, "haul.build_indexes()");
	gathered->files = pending->files;
	if (haul_gather_suits(table, index))
	{
		gathered->btree = haul_btree_create(table, index);
		if (pending->files != NIL || haul_order_is_quick(gathered->btree->order))
			return gathered;
	}
	index_close(index, NoLock);
	return NULL;
}

static void
build_existing(Completion *completion, Relation table, List *indexes)
{
	HaulSortBudget *budget =
		haul_sort_budget_create((Size) maintenance_work_mem * 1024);
	List *gathered = NIL;
	ListCell *cell;

	foreach(cell, indexes)
	{
		const HaulPendingIndex *pending = lfirst(cell);
		const HaulReferent *referent = &pending->referent;
		HaulGathered *ours;

		if (!OidIsValid(referent->index))
			continue;

		ours = prepare_gathering(table, pending);
		if (ours != NULL)
			gathered = lappend(gathered, ours);
		else
		{
			haul_build_by_server(referent->index, completion->workers);
			add_result(completion, referent->table, referent->name, "scan", NULL);
		}
	}

	haul_gather_keys(table, gathered, budget, completion->workers);
	foreach(cell, gathered)
		build_gathered(completion, lfirst(cell));
	haul_sort_budget_release(budget);
}

static void
describe_creation(void *referent)
{
	errcontext(
		"pg_haul creating index \"%s\" after a restore; if its definition no longer fits, create an index of that name yourself",
		((HaulReferent *) referent)->name);
}

static void
create_anew(HaulReferent *referent)
{
	ErrorContextCallback callback = {error_context_stack, describe_creation, referent};

	error_context_stack = &callback;
	haul_statement_run(referent->script);
	error_context_stack = callback.previous;
}

/* This also makes the parent valid, if it was waiting for this index only. */
static void
attach(const HaulReferent *referent)
{
	Oid index = get_relname_relid(referent->name, get_rel_namespace(referent->table));
	Oid parent = referent->parent;

	if (get_rel_relispartition(index))
	{
		parent = get_partition_parent(index, true);
		if (get_index_isvalid(parent) || !haul_compat_owns_relation(parent))
			return;
	}
	if (OidIsValid(parent))
		haul_statement_run(psprintf("ALTER INDEX %s ATTACH PARTITION %s",
									haul_catalog_relation_name(parent),
									haul_catalog_relation_name(index)));
}

static void
describe_build(void *name)
{
	errcontext("pg_haul building the indexes of %s", (char *) name);
}

static void
complete_table(Completion *completion, Oid relid, List *indexes)
{
	Relation table = table_open(relid, NoLock);
	HaulSavedRole caller = haul_statement_become(table->rd_rel->relowner);
	ErrorContextCallback callback = {error_context_stack, describe_build,
									 haul_catalog_relation_name(relid)};
	ListCell *cell;

	error_context_stack = &callback;
	haul_compat_restrict_search_path();
	build_existing(completion, table, indexes);
	table_close(table, NoLock);

	haul_reference_fix_settings();
	haul_build_limit_workers(completion->workers);
	foreach(cell, indexes)
	{
		HaulReferent *referent = &((HaulPendingIndex *) lfirst(cell))->referent;

		if (OidIsValid(referent->index))
			continue;
		create_anew(referent);
		add_result(completion, relid, referent->name, "scan",
				   "created anew after a restore");
	}
	haul_statement_revert(caller);

	/* As the caller, since the parent may have another owner. */
	foreach(cell, indexes)
		attach(&((HaulPendingIndex *) lfirst(cell))->referent);
	error_context_stack = callback.previous;
}

static Oid
table_of(const ListCell *cell)
{
	return ((HaulPendingIndex *) lfirst(cell))->referent.table;
}

static int
compare_places(const ListCell *a, const ListCell *b)
{
	if (table_of(a) != table_of(b))
		return table_of(a) < table_of(b) ? -1 : 1;
	return strcmp(((HaulPendingIndex *) lfirst(a))->referent.name,
				  ((HaulPendingIndex *) lfirst(b))->referent.name);
}

/* Lists again after each round of locking, as a load or a build may have been ahead. */
static List *
lock_pending(Oid target)
{
	List *locked = NIL;

	for (;;)
	{
		List *indexes = haul_pending_list_for(target);
		int before = list_length(locked);
		ListCell *cell;

		list_sort(indexes, compare_places);
		foreach(cell, indexes)
		{
			/* It keeps out writers, and also a second build. */
			LockRelationOid(table_of(cell), ShareRowExclusiveLock);
			locked = list_append_unique_oid(locked, table_of(cell));
		}
		if (list_length(locked) == before)
			return indexes;
	}
}

static void
lock_target(Oid target)
{
	char kind = get_rel_relkind(target);
	ListCell *cell;

	haul_catalog_require_owner(target);
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a table", get_rel_name(target))));

	/* This waits for the loads that are about to leave indexes pending. */
	LockRelationOid(target, AccessShareLock);
	foreach(cell, haul_catalog_leaves(target, AccessShareLock))
	{
		if (isOtherTempNamespace(get_rel_namespace(lfirst_oid(cell))))
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg(
					 "cannot build the indexes of another session's temporary table")));
	}
}

List *
haul_complete_indexes(Oid target, int workers)
{
	Completion completion = {workers, GetAccessStrategy(BAS_BULKWRITE),
							 CurrentMemoryContext};
	MemoryContext table_memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul build", ALLOCSET_DEFAULT_SIZES);
	List *indexes;
	List *of_table = NIL;
	ListCell *cell;

	lock_target(target);
	indexes = lock_pending(target);

	MemoryContextSwitchTo(table_memory);
	foreach(cell, indexes)
	{
		of_table = lappend(of_table, lfirst(cell));
		if (lnext(indexes, cell) != NULL &&
			table_of(lnext(indexes, cell)) == table_of(cell))
			continue;

		complete_table(&completion, table_of(cell), of_table);
		MemoryContextReset(table_memory);
		of_table = NIL;
	}

	/* For its clearing away of what has been used. */
	haul_pending_list();
	MemoryContextSwitchTo(completion.memory);
	MemoryContextDelete(table_memory);
	return completion.results;
}
