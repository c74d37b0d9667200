/*
 * control.c
 *		The SQL functions that start, stop and watch a feed.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/guard.h"
#include "feed/lanes.h"
#include "feed/launch.h"
#include "feed/publisher.h"

#define MAX_POLL_MILLISECONDS 10
#define REMINDER_MILLISECONDS 200

/* The postmaster restarts a worker well within this time. */
#define ABSENCE_MILLISECONDS 10000

typedef struct Waiter
{
	HaulFeed *feed;
	TimestampTz start;
	TimestampTz last_alive;
	TimestampTz last_reminder;
	int reminded_pid;
} Waiter;

typedef struct Inquiry
{
	const HaulFeed *feed;
	HaulSlot slot;
} Inquiry;

PG_FUNCTION_INFO_V1(haul_start_feed);
PG_FUNCTION_INFO_V1(haul_stop_feed);
PG_FUNCTION_INFO_V1(haul_wait_feed);
PG_FUNCTION_INFO_V1(haul_feed_worker_is_alive);
PG_FUNCTION_INFO_V1(haul_feed_retained_wal);

Datum
haul_start_feed(PG_FUNCTION_ARGS)
{
	const char *name = haul_argument_string(fcinfo, 0);
	const HaulFeedState *state = haul_feed_state(haul_feed_find(name)->id);

	/* One that is at work is left to it. */
	if (state == NULL || state->phase >= HAUL_FEED_RETRYING ||
		!haul_launch_is_alive(state->pid))
		haul_launch_start(haul_launch_take_over(name));
	PG_RETURN_VOID();
}

Datum
haul_stop_feed(PG_FUNCTION_ARGS)
{
	const HaulFeed *feed = haul_launch_take_over(haul_argument_string(fcinfo, 0));

	haul_lanes_await_helpers(feed->id);
	haul_own_delete_all(&haul_feed_states, feed->id);
	PG_RETURN_VOID();
}

static void
check_no_own_work(const HaulFeed *feed)
{
	HaulFeedIdentity identity = haul_feed_identity(feed->id);
	LOCKTAG definition = haul_feed_lock_tag(identity, HAUL_LOCK_DEFINITION);
	LOCKTAG senders = haul_feed_lock_tag(identity, HAUL_LOCK_SENDERS);

	if (haul_compat_holds_lock(&definition, ExclusiveLock) ||
		haul_compat_holds_lock(&senders, ShareLock))
		ereport(
			ERROR,
			(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			 errmsg(
				 "cannot wait for feed \"%s\" in a transaction that has changed it or sent to it",
				 feed->name),
			 errhint("Commit first.")));
}

static void
raise_stored_error(const HaulFeed *feed, const HaulFeedState *state)
{
	const char *code = state->sqlstate;

	ereport(ERROR, (errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
					errmsg("feed \"%s\" has stopped: %s", feed->name, state->message),
					state->detail != NULL ? errdetail_internal("%s", state->detail) : 0,
					state->hint != NULL ? errhint("%s", state->hint) : 0,
					state->context != NULL ? errcontext("%s", state->context) : 0));
}

/* A worker that lacks a table or a column tries again when it is asked. */
static bool
has_caught_up(Waiter *waiter)
{
	const HaulFeed *feed = waiter->feed;
	const HaulFeedState *state = haul_feed_state(feed->id);
	TimestampTz now = GetCurrentTimestamp();
	bool is_alive = state != NULL && haul_launch_is_alive(state->pid);

	if (state == NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("feed \"%s\" is stopped", feed->name),
						errhint("Start it with haul.start_feed.")));
	if (state->caught_up_at >= waiter->start)
		return true;
	if (state->phase == HAUL_FEED_ERROR &&
		(!is_alive || state->error_time >= waiter->start))
		raise_stored_error(feed, state);

	if (is_alive)
		waiter->last_alive = now;
	else if (TimestampDifferenceExceeds(waiter->last_alive, now, ABSENCE_MILLISECONDS))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("feed \"%s\" has no worker", feed->name),
			 errhint(
				 "Start it again.  To have it come back after a restart, put pg_haul in shared_preload_libraries.")));

	if (is_alive &&
		(state->pid != waiter->reminded_pid ||
		 TimestampDifferenceExceeds(waiter->last_reminder, now, REMINDER_MILLISECONDS)))
	{
		haul_launch_signal(state->pid, SIGUSR2);
		waiter->reminded_pid = state->pid;
		waiter->last_reminder = now;
	}
	return false;
}

static void
report_timeout(const HaulFeed *feed)
{
	const HaulFeedState *state = haul_feed_state(feed->id);

	ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("feed \"%s\" has not caught up in time", feed->name),
					state != NULL && state->message != NULL ?
						errdetail("Its last error was: %s", state->message) :
						0));
}

Datum
haul_wait_feed(PG_FUNCTION_ARGS)
{
	TimestampTz start = GetCurrentTimestamp();
	Waiter waiter = {haul_feed_find(haul_argument_string(fcinfo, 0)), start, start};
	TimestampTz deadline = PG_ARGISNULL(1) ?
							   DT_NOEND :
							   DatumGetTimestampTz(DirectFunctionCall2(
								   timestamptz_pl_interval, TimestampTzGetDatum(start),
								   PG_GETARG_DATUM(1)));
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul wait",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(scratch);

	PreventCommandDuringRecovery("haul.wait_feed()");
	check_no_own_work(waiter.feed);
	for (long polls = 0; !has_caught_up(&waiter); polls++)
	{
		if (GetCurrentTimestamp() >= deadline)
			report_timeout(waiter.feed);
		MemoryContextReset(scratch);
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  Min(1 + polls / MAX_POLL_MILLISECONDS, MAX_POLL_MILLISECONDS),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(scratch);
	PG_RETURN_VOID();
}

Datum
haul_feed_worker_is_alive(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(haul_launch_is_alive(PG_GETARG_INT32(0)));
}

static void
ask_for_slot(void *argument)
{
	Inquiry *inquiry = argument;
	HaulRemote *remote =
		haul_publisher_connect(inquiry->feed, false, CurrentMemoryContext);

	inquiry->slot = haul_publisher_slot(remote, inquiry->feed);
	haul_remote_close(remote);
}

/* NULL if the source cannot be asked, which must not hide the rest of the status. */
Datum
haul_feed_retained_wal(PG_FUNCTION_ARGS)
{
	Inquiry inquiry = {haul_feed_find(haul_argument_string(fcinfo, 0))};
	ErrorData *error = inquiry.feed->publication != NULL ?
						   haul_guard_catch(ask_for_slot, &inquiry) :
						   NULL;

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (XLogRecPtrIsInvalid(inquiry.slot.restart))
		PG_RETURN_NULL();
	PG_RETURN_INT64((int64) (inquiry.slot.wal_end - inquiry.slot.restart));
}
