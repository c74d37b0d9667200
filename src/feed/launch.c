/*
 * launch.c
 *		Start the workers of feeds, and get their attention.
 *
 * A worker is registered at once, and waits on the lock of the transaction that started
 * it to learn whether it is wanted.  After a restart of the server, the launcher has a
 * starter look into each database in turn.  Both then exit, and leave their slots to
 * others.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "feed/launch.h"
#include "feed/process.h"

#define RESTART_SECONDS 1
#define SLOT_PAUSE_MILLISECONDS 1000

bool
haul_launch_is_alive(int pid)
{
	const char *type = pid > 0 ? GetBackgroundWorkerTypeByPid(pid) : NULL;
	const PGPROC *process = type != NULL ? BackendPidGetProc(pid) : NULL;

	return process != NULL && process->databaseId == MyDatabaseId &&
		   strcmp(type, HAUL_WORKER_TYPE) == 0;
}

void
haul_launch_signal(int pid, int signal)
{
	if (haul_launch_is_alive(pid))
		kill(pid, signal);
}

void
haul_launch_wake(int pid)
{
	PGPROC *process = pid > 0 ? BackendPidGetProc(pid) : NULL;

	if (process != NULL)
		SetLatch(&process->procLatch);
}

static void
cancel_worker(int64 feed)
{
	const HaulFeedState *state = haul_feed_state(feed);

	if (state != NULL && state->pid == MyProcPid)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("a feed cannot be changed by its own triggers or editors")));
	if (state != NULL)
		haul_launch_signal(state->pid, SIGINT);
}

HaulFeed *
haul_launch_take_over(const char *name)
{
	int64 id = haul_feed_find(name)->id;
	LOCKTAG tag = haul_feed_lock_tag(haul_feed_identity(id), HAUL_LOCK_DEFINITION);
	HaulFeed *feed;

	PreventCommandIfReadOnly("a change to a feed");

	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
	{
		cancel_worker(id);
		LockAcquire(&tag, ExclusiveLock, false, false);
	}

	cancel_worker(id);
	feed = haul_feed_find(name);
	return feed->id == id ? feed : haul_launch_take_over(name);
}

static bool
register_worker(const HaulFeed *feed, Oid role)
{
	BackgroundWorker worker = haul_process_describe(
		HAUL_WORKER_TYPE, "haul_feed_worker_main",
		(HaulAssignment){MyDatabaseId, role, haul_feed_identity(feed->id)});
	char *name = psprintf(HAUL_WORKER_TYPE " \"%s\"", feed->name);

	strlcpy(worker.bgw_name, name,
			pg_mbcliplen(name, (int) strlen(name), BGW_MAXLEN - 1) + 1);
	worker.bgw_restart_time = RESTART_SECONDS;
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

static void
check_may_log_in(const HaulFeed *feed, Oid role)
{
	HeapTuple row = haul_catalog_lookup(AUTHOID, role);
	bool may_log_in = ((Form_pg_authid) GETSTRUCT(row))->rolcanlogin;

	ReleaseSysCache(row);
	if (!may_log_in)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
			 errmsg(
				 "role \"%s\" is not permitted to log in, as the worker of feed \"%s\" must",
				 GetUserNameFromId(role, false), feed->name),
			 errhint("Give the role LOGIN.  It needs no password.")));
}

static bool
has_worker(const HaulFeed *feed)
{
	LOCKTAG tag = haul_feed_lock_tag(haul_feed_identity(feed->id), HAUL_LOCK_WORKER);

	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ExclusiveLock, false);
	return false;
}

/* Was it started by this transaction, whose worker is then waiting for it to end? */
static bool
is_own_start(const HaulFeedState *state)
{
	return state->phase == HAUL_FEED_STARTING &&
		   haul_own_is_new(&haul_feed_states, state);
}

void
haul_launch_start(const HaulFeed *feed)
{
	HaulFeedState *earlier = haul_feed_state(feed->id);
	HaulFeedState state = {.feed = feed->id,
						   .database = MyDatabaseId,
						   .role = haul_feed_owner(feed),
						   .phase = HAUL_FEED_STARTING};
	bool is_served = earlier != NULL && earlier->role == state.role &&
					 (has_worker(feed) || is_own_start(earlier));

	check_may_log_in(feed, state.role);
	state.pid = is_served ? earlier->pid : 0;
	haul_own_delete_all(&haul_feed_states, feed->id);
	haul_own_insert(&haul_feed_states, &state);

	if (!is_served && !register_worker(feed, state.role))
		ereport(ERROR,
				(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				 errmsg("there is no slot for the worker of feed \"%s\"", feed->name),
				 errhint("Raise max_worker_processes, or stop another feed.")));
}

void
haul_launch_resume(const HaulFeed *feed)
{
	if (haul_feed_state(feed->id) != NULL)
		haul_launch_start(feed);
}

/* After a restart of the server */

static void
start_feeds(void)
{
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_feed_definitions, HAUL_OWN_ALL))
	{
		const HaulFeed *feed = lfirst(cell);
		const HaulFeedState *state = haul_feed_state(feed->id);

		if (state != NULL && !register_worker(feed, state->role))
			ereport(
				WARNING,
				(errmsg("there is no slot for the worker of feed \"%s\"", feed->name),
				 errhint("Raise max_worker_processes, and start the feed again.")));
	}
}

extern PGDLLEXPORT void haul_feed_starter_main(Datum unused);

void
haul_feed_starter_main(Datum unused)
{
	haul_process_connect();
	haul_process_begin();
	if (OidIsValid(get_extension_oid("pg_haul", true)) &&
		OidIsValid(get_relname_relid(haul_feed_definitions.name,
									 get_namespace_oid("haul", false))))
		start_feeds();
	haul_process_commit();
}

static List *
list_databases(void)
{
	MemoryContext context = CurrentMemoryContext;
	List *databases = NIL;
	Relation rel;
	TableScanDesc scan;
	HeapTuple row;

	haul_process_begin();
	MemoryContextSwitchTo(context);
	rel = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(rel, 0, NULL);
	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(row);

		if (database->datallowconn)
			databases = lappend_oid(databases, database->oid);
	}
	table_endscan(scan);
	table_close(rel, AccessShareLock);
	haul_process_commit();
	return databases;
}

extern PGDLLEXPORT void haul_feed_launcher_main(Datum unused);

void
haul_feed_launcher_main(Datum unused)
{
	ListCell *cell;

	haul_process_connect();
	foreach(cell, list_databases())
	{
		BackgroundWorker starter =
			haul_process_describe("pg_haul starter", "haul_feed_starter_main",
								  (HaulAssignment){lfirst_oid(cell)});
		BackgroundWorkerHandle *handle;

		starter.bgw_notify_pid = MyProcPid;
		for (int pauses = 0; !RegisterDynamicBackgroundWorker(&starter, &handle);
			 pauses++)
		{
			if (pauses == 1)
				ereport(
					WARNING,
					(errmsg(
						 "pg_haul is waiting for a slot, to start the feeds of further databases"),
					 errhint("Raise max_worker_processes.")));
			haul_process_sleep(-1, SLOT_PAUSE_MILLISECONDS);
		}
		WaitForBackgroundWorkerShutdown(handle);
	}
}

void
haul_launch_register(void)
{
	BackgroundWorker launcher = haul_process_describe(
		"pg_haul launcher", "haul_feed_launcher_main", (HaulAssignment){0});

	/* Only if it is cut short. */
	launcher.bgw_restart_time = RESTART_SECONDS;
	if (process_shared_preload_libraries_in_progress && !IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}
