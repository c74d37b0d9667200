/*
 * worker.c
 *		The process that keeps a feed going.
 *
 * Whatever goes wrong, it drops all that it has read and starts over from the stored
 * position.  A session that changes the feed cancels it, to the same end.
 */
#include "postgres.h"

#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "feed/lanes.h"
#include "feed/process.h"
#include "feed/replay.h"
#include "feed/status.h"

#define FIRST_PAUSE_MILLISECONDS 100
#define MAX_PAUSE_MILLISECONDS 10000

/* A feed that lacks a table or a column tries again at most so often, unless asked. */
#define CATALOG_PAUSE_MILLISECONDS 1000

/* The shapes and file names of the past add up.  Starting over is rid of them. */
#define MAX_SOURCE_MEMORY ((Size) 96 * 1024 * 1024)

typedef struct Worker
{
	HaulAssignment assignment;
	MemoryContext memory; /* from one start to the next */
	bool is_unwanted;
	long pause;

	ErrorData *error;
	HaulUnimported *fault;
} Worker;

static volatile sig_atomic_t is_awaited;
static bool catalog_has_changed;

static void
note_waiter(SIGNAL_ARGS)
{
	int saved_errno = errno;

	is_awaited = true;
	SetLatch(MyLatch);
	errno = saved_errno;
}

static void
note_catalog_change(Datum unused, Oid relid)
{
	catalog_has_changed = true;
}

static bool
has_catalog(const Worker *worker)
{
	return get_rel_name(worker->assignment.identity.catalog) != NULL;
}

/* Returns false if this process is not the one to run the feed. */
static bool
claim_feed(const Worker *worker)
{
	int64 id = worker->assignment.identity.feed;
	HaulFeedState *state = has_catalog(worker) ? haul_feed_state(id) : NULL;

	/* One that was registered along with us may already have stopped at an error. */
	if (state == NULL || state->role != worker->assignment.role ||
		(state->phase == HAUL_FEED_ERROR && state->pid == 0))
	{
		haul_process_resign();
		return false;
	}

	/* The state names no process if the one that has the feed is about to leave it. */
	if (!haul_process_claim())
	{
		if (state->pid == 0)
			ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
							errmsg("the feed's last worker has not left yet")));
		return false;
	}

	if (state->pid != MyProcPid)
	{
		state->pid = MyProcPid;
		if (state->phase != HAUL_FEED_RETRYING)
			state->phase = HAUL_FEED_STARTING;
		haul_own_replace(&haul_feed_states, state);
	}
	return true;
}

static void
load_feed(const Worker *worker, HaulFeedSource *base)
{
	int64 id = worker->assignment.identity.feed;

	MemoryContextSwitchTo(worker->memory);
	haul_lanes_await_helpers(id);
	base->setup = haul_setup_load(haul_feed_row(&haul_feed_definitions, id));
	base->progress = haul_feed_row(&haul_feed_progresses, id);
	base->backlog = haul_backlog_create(base->progress->changes_read);

	/* It may have changed hands since it was claimed. */
	if (base->setup->owner != worker->assignment.role)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("the feed was started by another role than its owner"),
						errhint("Start it again.")));

	haul_setup_apply_settings(base->setup, GUC_ACTION_SET);
	pgstat_report_appname(psprintf(HAUL_WORKER_TYPE " %s", base->setup->feed->name));
}

static HaulFeedSource *
open_source(Worker *worker)
{
	HaulFeedSource base = {.memory = worker->memory};
	const HaulFeed *feed;

	MemoryContextSwitchTo(worker->memory);
	haul_status_forget_phase();

	/*
	 * Or else an error here would be taken as a reason to try again at once.  A session
	 * that waits asks again.
	 */
	is_awaited = catalog_has_changed = false;
	haul_process_begin_locked();
	worker->is_unwanted = !claim_feed(worker);
	haul_process_commit();
	if (worker->is_unwanted)
		return NULL;

	haul_process_begin_locked();
	load_feed(worker, &base);
	haul_process_commit();

	feed = base.setup->feed;
	return feed->publication != NULL ? haul_publication_open(&base) :
		   feed->directory != NULL	 ? haul_directory_open(&base) :
									   haul_queue_open(&base);
}

/* Returns false if the extension has been dropped. */
static bool
attend_to_server(const Worker *worker)
{
	bool exists = true;

	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}

	AcceptInvalidationMessages();
	if (catalog_has_changed)
	{
		catalog_has_changed = false;
		haul_process_begin();
		exists = has_catalog(worker);
		haul_process_commit();
	}
	return exists;
}

static void
note_caught_up(HaulFeedSource *source)
{
	HaulFeedProgress progress = *source->progress;

	progress.is_behind = false;
	haul_process_begin_locked();
	haul_status_store_progress(source->progress, &progress);
	haul_process_commit();
	*source->progress = progress;
}

static void
follow(void *argument)
{
	Worker *worker = argument;
	MemoryContext scratch =
		AllocSetContextCreate(worker->memory, "pg_haul round", ALLOCSET_DEFAULT_SIZES);
	HaulFeedSource *source = open_source(worker);
	HaulReplay *replay = source != NULL ? haul_replay_create(source) : NULL;
	TimestampTz mark_time = 0;
	bool was_idle = false;

	MemoryContextSwitchTo(scratch);
	while (source != NULL && !source->wants_reopening && attend_to_server(worker))
	{
		bool has_more;
		bool has_work;
		bool is_at_mark;

		if (is_awaited && mark_time == 0)
		{
			is_awaited = false;
			mark_time = GetCurrentTimestamp();
			source->set_mark(source);
		}

		has_more = source->read(source);
		has_work = source->backlog->whole > 0;
		is_at_mark = mark_time != 0 && !source->is_before_mark;
		if (has_work)
			haul_replay_run(replay, has_more && !is_at_mark, &worker->fault);
		else if (source->progress->is_behind && (!has_more || is_at_mark) &&
				 !source->is_starting)
			note_caught_up(source);

		/* After an error, that is known only once there has been something to apply. */
		if (has_work || is_at_mark || !source->is_starting)
		{
			haul_status_set_running(source->setup->feed, is_at_mark ? mark_time : 0);
			worker->pause = 0;
		}
		if (is_at_mark)
			mark_time = 0;

		MemoryContextReset(scratch);
		if (has_work && haul_spool_size(source->backlog->spool) == 0 &&
			MemoryContextMemAllocated(worker->memory, true) > MAX_SOURCE_MEMORY)
			break;
		if (!has_work && !has_more && !is_at_mark && !(is_awaited && mark_time == 0))
		{
			/* Unless forced, it goes by the last commit's time, which stands still. */
			if (was_idle)
				pgstat_report_stat(true);
			source->wait(source);
		}
		was_idle = !has_work;
	}
}

static bool
lacks_object(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_UNDEFINED_COLUMN ||
		   error->sqlerrcode == ERRCODE_UNDEFINED_TABLE;
}

static void
store_error(void *argument)
{
	Worker *worker = argument;
	const ErrorData *error = worker->error;
	bool retries = haul_process_may_pass(error);
	bool exits = !retries && !lacks_object(error);

	haul_status_set_error(worker->assignment.identity.feed,
						  retries ? HAUL_FEED_RETRYING : HAUL_FEED_ERROR, error,
						  worker->fault, exits);
	worker->is_unwanted = exits;
	ereport(retries ? LOG : WARNING,
			(errcode(error->sqlerrcode),
			 errmsg("%s %s: %s", MyBgworkerEntry->bgw_name,
					retries ? "will try again" : "has stopped", error->message),
			 error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
			 error->context != NULL ? errcontext("%s", error->context) : 0));
}

static void
pause_after_error(void *argument)
{
	Worker *worker = argument;
	bool awaits_catalog = lacks_object(worker->error);
	TimestampTz start = GetCurrentTimestamp();

	worker->pause = awaits_catalog ?
						CATALOG_PAUSE_MILLISECONDS :
						Min(Max(2 * worker->pause, FIRST_PAUSE_MILLISECONDS),
							MAX_PAUSE_MILLISECONDS);
	for (;;)
	{
		long left = worker->pause -
					TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());

		AcceptInvalidationMessages();
		if (awaits_catalog ? is_awaited || (left <= 0 && catalog_has_changed) :
							 left <= 0)
			return;
		haul_process_sleep(-1, left > 0 ? left : PG_INT32_MAX);
	}
}

/* A cancel only asks us to read the definition again. */
static bool
is_trouble(const ErrorData *error)
{
	return error != NULL && (error->sqlerrcode != ERRCODE_QUERY_CANCELED ||
							 strcmp(error->funcname, "ProcessInterrupts") != 0);
}

extern PGDLLEXPORT void haul_feed_worker_main(Datum unused);

void
haul_feed_worker_main(Datum unused)
{
	Worker worker = {0};

	pqsignal(SIGUSR2, note_waiter);
	worker.assignment = haul_process_connect();
	worker.memory =
		AllocSetContextCreate(TopMemoryContext, "pg_haul feed", ALLOCSET_DEFAULT_SIZES);
	CacheRegisterRelcacheCallback(note_catalog_change, (Datum) 0);

	while (!worker.is_unwanted)
	{
		MemoryContext error_memory = AllocSetContextCreate(
			TopMemoryContext, "pg_haul feed error", ALLOCSET_SMALL_SIZES);
		ErrorData *failure;
		bool pauses;

		MemoryContextSwitchTo(error_memory);
		worker.fault = NULL;
		worker.error = haul_process_attempt(follow, &worker);
		haul_process_on_pulse(NULL, NULL);

		pauses = is_trouble(worker.error);
		if (pauses && (failure = haul_process_attempt(store_error, &worker)) != NULL)
		{
			/* Then it is only a pause that keeps us from spinning. */
			pauses = is_trouble(failure);
			worker.error = failure;
			worker.error->sqlerrcode = ERRCODE_INTERNAL_ERROR;
			elog(pauses ? LOG : DEBUG1, "%s could not store its error: %s",
				 MyBgworkerEntry->bgw_name, failure->message);
		}
		MemoryContextReset(worker.memory);
		if (pauses && !worker.is_unwanted)
			haul_process_attempt(pause_after_error, &worker);

		MemoryContextSwitchTo(TopMemoryContext);
		MemoryContextDelete(error_memory);
	}
}
