/*
 * pending.c
 *		Take indexes out of use, remember them, and put them back.
 *
 * pg_index says whether an index is pending, since REINDEX, TRUNCATE and DROP INDEX
 * tell us nothing.  haul.index_log says only that a load once made it so, and its
 * rows are deleted whenever they are next found to be out of date.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "index/info.h"
#include "index/log.h"
#include "index/mode.h"
#include "index/pending.h"

typedef struct IndexName
{
	Oid table;
	NameData name;
} IndexName;

typedef struct ListedIndex
{
	IndexName key;
	HaulPendingIndex *pending;
} ListedIndex;

static void
set_in_use(Relation index, bool in_use, bool check_xmin)
{
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
	HeapTuple row = haul_catalog_lookup_copy(INDEXRELID, RelationGetRelid(index));
	Form_pg_index form = (Form_pg_index) GETSTRUCT(row);

	form->indisvalid = form->indisready = in_use;
	form->indcheckxmin |= check_xmin;
	CatalogTupleUpdate(catalog, &row->t_self, row);
	CacheInvalidateRelcacheByRelid(form->indrelid);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

void
haul_pending_begin(Relation index, int64 run_id, const char *file)
{
	haul_index_log_add(
		&(HaulIndexEntry){.run_id = run_id,
						  .file = file,
						  .reference = haul_reference_create(RelationGetRelid(index))});
	if (index->rd_index->indisvalid)
		set_in_use(index, false, false);
}

void
haul_pending_begin_all(Oid table, int64 run_id)
{
	ListCell *leaf;
	ListCell *cell;

	foreach(leaf, haul_catalog_leaves(table, AccessExclusiveLock))
	{
		Relation rel = table_open(lfirst_oid(leaf), NoLock);

		foreach(cell, RelationGetIndexList(rel))
		{
			Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

			if (haul_mode_choose(HAUL_INDEX_SUPPRESS, rel, index) ==
				HAUL_UPKEEP_PENDING)
				haul_pending_begin(index, run_id, NULL);
			index_close(index, NoLock);
		}
		table_close(rel, NoLock);
	}
}

void
haul_pending_end(Relation index, bool broken_hot_chains)
{
	set_in_use(index, true, broken_hot_chains);
}

/* Several loads may have an entry for one index. */
static List *
add_entry(List *indexes, HTAB *by_name, const HaulReferent *referent, const char *file)
{
	IndexName key = {.table = referent->table};
	ListedIndex *listed;
	bool found;

	namestrcpy(&key.name, referent->name);
	listed = hash_search(by_name, &key, HASH_ENTER, &found);
	if (!found)
	{
		listed->pending = palloc(sizeof(HaulPendingIndex));
		*listed->pending = (HaulPendingIndex){.referent = *referent};
		indexes = lappend(indexes, listed->pending);
	}
	if (file != NULL)
		listed->pending->files = lappend(listed->pending->files, pstrdup(file));
	return indexes;
}

List *
haul_pending_list(void)
{
	List *files;
	List *entries;
	Snapshot snapshot;
	HASHCTL shape = {.keysize = sizeof(IndexName),
					 .entrysize = sizeof(ListedIndex),
					 .hcxt = CurrentMemoryContext};
	HTAB *by_name = NULL;
	List *indexes = NIL;
	List *in_use = NIL;
	ListCell *cell;

	/* In this order, so that what has committed for one step has for the next. */
	CommandCounterIncrement();
	files = haul_info_list_finished();
	entries = haul_index_log_list();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	AcceptInvalidationMessages();

	foreach(cell, entries)
	{
		HaulIndexEntry *entry = lfirst(cell);
		HaulReferent referent;

		CHECK_FOR_INTERRUPTS();
		if (!haul_reference_resolve(entry->reference, snapshot, &referent))
		{
			/* A restore creates indexes last. */
			if (!referent.awaits_parent)
				haul_index_log_remove(entry);
			continue;
		}

		if (by_name == NULL)
			by_name = hash_create("pg_haul pending indexes", entries->length, &shape,
								  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		indexes = add_entry(indexes, by_name, &referent, entry->file);
		if (entry->file != NULL)
			in_use = lappend(in_use, unconstify(char *, entry->file));
	}
	UnregisterSnapshot(snapshot);

	haul_info_remove_unless(files, in_use);
	return indexes;
}

List *
haul_pending_list_for(Oid table)
{
	List *indexes = NIL;
	ListCell *cell;

	foreach(cell, haul_pending_list())
	{
		Oid own_table = ((HaulPendingIndex *) lfirst(cell))->referent.table;

		if (own_table == table ||
			list_member_oid(get_partition_ancestors(own_table), table))
			indexes = lappend(indexes, lfirst(cell));
	}
	return indexes;
}
