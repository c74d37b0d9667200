/*
 * drop.c
 *		See to what the server does not know of, when the extension or a database goes.
 *
 * That is replication slots on other servers, jobs at work, and files in the data
 * directory.  Nothing is stopped or removed before the commit.  The workers of feeds
 * notice by themselves.
 *
 * An event trigger loads the library for any statement that could drop the extension.
 * DROP DATABASE has no such event, so unless the library is there already, the next run
 * in any database removes the files.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/run_record.h"
#include "drop/drop.h"
#include "feed/catalog.h"
#include "feed/enqueue.h"
#include "index/info.h"

static object_access_hook_type next_hook;

/* Whose files may have to go.  The drop may since have been rolled back. */
static Oid database;
static Oid surviving_log;

static Oid
own_extension(void)
{
	return get_extension_oid("pg_haul", true);
}

static bool
is_table_of_feeds(Oid relid)
{
	const char *name = get_rel_name(relid);

	return name != NULL && strcmp(name, haul_feed_definitions.name) == 0 &&
		   OidIsValid(own_extension()) &&
		   getExtensionOfObject(RelationRelationId, relid) == own_extension();
}

static char *
column_of(Relation rel, HeapTuple row, const char *name)
{
	return SPI_getvalue(row, RelationGetDescr(rel),
						get_attnum(RelationGetRelid(rel), name));
}

/*
 * A slot that nobody reads fills its server's disk.  It is not ours to drop, though:
 * this may be a copy of the database whose feed it serves.
 *
 * The table is locked by now, and its indexes may be gone.
 */
static void
refuse_if_slots(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	TableScanDesc scan = table_beginscan(rel, SnapshotSelf, 0, NULL);
	StringInfoData slots;
	HeapTuple row;

	initStringInfo(&slots);
	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		if (column_of(rel, row, "slot") != NULL)
			appendStringInfo(&slots, "%sFeed \"%s\" has slot \"%s\" on server \"%s\".",
							 slots.len > 0 ? "\n" : "", column_of(rel, row, "name"),
							 column_of(rel, row, "slot"),
							 column_of(rel, row, "server"));
	}
	table_endscan(scan);
	table_close(rel, NoLock);

	if (slots.len > 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_IN_USE),
			 errmsg("cannot drop extension pg_haul while feeds have replication slots"),
			 errdetail_internal("%s", slots.data),
			 errhint(
				 "Drop them first with haul.drop_feed. To leave a slot on its server, give drop_slot => false.")));
}

static void
at_transaction_end(XactEvent event, void *unused)
{
	if (!OidIsValid(database))
		return;

	switch (event)
	{
		case XACT_EVENT_PRE_PREPARE:
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot PREPARE a transaction that drops extension pg_haul")));
			break;
		case XACT_EVENT_PRE_COMMIT:
			surviving_log = database == MyDatabaseId ? haul_run_log_oid() : InvalidOid;

			/* If it has been created anew, its next load tells which files are whose.
			 */
			if (database != MyDatabaseId || !OidIsValid(own_extension()))
				haul_info_remove_all(database);
			break;
		case XACT_EVENT_COMMIT:
			haul_run_file_abandon(database, surviving_log);
			database = InvalidOid;
			break;
		default:
			database = InvalidOid;
	}
}

static void
await_commit(Oid of_database)
{
	static bool is_registered;

	if (!is_registered)
		RegisterXactCallback(at_transaction_end, NULL);
	is_registered = true;
	database = of_database;
}

static void
on_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (next_hook != NULL)
		next_hook(access, catalog, object, column, argument);
	if (access != OAT_DROP)
		return;

	if (catalog == RelationRelationId && column == 0 && is_table_of_feeds(object))
	{
		refuse_if_slots(object);
		haul_enqueue_forget();
	}
	else if (catalog == ExtensionRelationId && object == own_extension())
		await_commit(MyDatabaseId);
	else if (catalog == DatabaseRelationId)
		await_commit(object);
}

void
haul_drop_install_hook(void)
{
	next_hook = object_access_hook;
	object_access_hook = on_access;
}
