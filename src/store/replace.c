/*
 * replace.c
 *		Empty a table that is about to be loaded anew.
 *
 * This runs the statements that a user would, so that privileges, triggers,
 * logical decoding and other extensions all see them.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_publication.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/statement.h"
#include "shard/citus.h"
#include "store/replace.h"

/* A publication that sends a partition's changes as an ancestor's, or NULL. */
static const Publication *
find_publication_via_root(Oid relid)
{
	ListCell *ancestor;
	ListCell *cell;

	foreach(ancestor, get_partition_ancestors(relid))
	{
		List *publications =
			list_concat(GetAllTablesPublications(),
						list_concat(GetRelationPublications(lfirst_oid(ancestor)),
									GetSchemaPublications(
										get_rel_namespace(lfirst_oid(ancestor)))));

		foreach(cell, publications)
		{
			const Publication *publication = GetPublication(lfirst_oid(cell));

			if (publication->pubviaroot && publication->pubactions.pubtruncate)
				return publication;
		}
	}
	return NULL;
}

/*
 * Deletes every row in the WAL only for subscribers' sake.  As with the TRUNCATE
 * that follows, no row trigger fires and no policy applies.
 */
static void
log_deletions(Oid relid, const Publication *publication)
{
	Relation rel = table_open(relid, NoLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);

	for (bool first = true; table_scan_getnextslot(scan, ForwardScanDirection, slot);
		 first = false)
	{
		CHECK_FOR_INTERRUPTS();
		if (first && !publication->pubactions.pubdelete)
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg(
					 "cannot replace partition \"%s\" without its subscribers keeping the old rows",
					 RelationGetRelationName(rel)),
				 errdetail(
					 "Publication \"%s\" sends changes through the partition's root, and does not send deletes.",
					 publication->name)));
		if (first)
			CheckCmdReplicaIdentity(rel, CMD_DELETE);
		simple_table_tuple_delete(rel, &slot->tts_tid, snapshot);
	}

	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
}

void
haul_replace_empty(Oid relid)
{
	const Publication *publication = find_publication_via_root(relid);
	bool partitioned = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
	ListCell *cell;

	/* Such a publication leaves out a TRUNCATE of anything below the root. */
	foreach(cell,
			publication != NULL ? haul_catalog_leaves(relid, AccessExclusiveLock) : NIL)
		log_deletions(lfirst_oid(cell), publication);

	haul_citus_run_truncate(psprintf("TRUNCATE %s%s", partitioned ? "" : "ONLY ",
									 haul_catalog_relation_name(relid)),
							list_make1_oid(relid));
}

bool
haul_replace_stop_logging(Oid relid)
{
	bool any_unlogged = false;
	ListCell *cell;

	foreach(cell, haul_catalog_leaves(relid, AccessExclusiveLock))
	{
		Oid leaf = lfirst_oid(cell);

		if (get_rel_persistence(leaf) == RELPERSISTENCE_PERMANENT)
			haul_statement_run(psprintf("ALTER TABLE ONLY %s SET UNLOGGED",
										haul_catalog_relation_name(leaf)));
		any_unlogged |= get_rel_persistence(leaf) == RELPERSISTENCE_UNLOGGED;
	}
	return any_unlogged;
}
