/*
 * enqueue.c
 *		The SQL function haul.enqueue().
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "feed/enqueue.h"
#include "feed/event.h"
#include "feed/launch.h"

/* Of the current transaction. */
static int64 sender;
static List *feeds_to_wake; /* their workers' process IDs */

/* The last feed that was sent to.  It is forgotten with the lock on it. */
typedef struct Recent
{
	char *name;
	Oid user;
	int64 feed;
	MemoryContextCallback forgetter;
} Recent;

static Recent *recent;

static void
end_transaction(XactEvent event, void *unused)
{
	ListCell *cell;

	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT &&
		event != XACT_EVENT_PREPARE)
		return;
	foreach(cell, event == XACT_EVENT_COMMIT ? feeds_to_wake : NIL)
		haul_launch_wake(lfirst_int(cell));
	feeds_to_wake = NIL;
	sender = 0;
}

static HaulFeed *
open_queue(const char *name)
{
	static bool has_callback;
	HaulFeed *feed = haul_feed_find(name);
	const HaulFeedState *state;

	if (!haul_feed_is_queue(feed))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("feed \"%s\" has no queue", name),
						errhint("Create one with queue => true.")));

	/* It may have been dropped while we waited. */
	haul_feed_lock(haul_feed_identity(feed->id), HAUL_LOCK_SENDERS, ShareLock);
	if (haul_feed_row(&haul_feed_definitions, feed->id) == NULL)
		return open_queue(name);

	if (!has_callback)
		RegisterXactCallback(end_transaction, NULL);
	has_callback = true;

	state = haul_feed_state(feed->id);
	if (state != NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);

		feeds_to_wake = list_append_unique_int(feeds_to_wake, state->pid);
		MemoryContextSwitchTo(old_context);
	}
	return feed;
}

static void
forget(void *which)
{
	if (recent == which)
		recent = NULL;
}

static int64
find_queue(const char *name)
{
	if (recent == NULL || name == NULL || recent->user != GetUserId() ||
		strcmp(recent->name, name) != 0)
	{
		int64 feed = open_queue(name)->id;

		recent = MemoryContextAlloc(CurTransactionContext, sizeof(Recent));
		*recent = (Recent){MemoryContextStrdup(CurTransactionContext, name),
						   GetUserId(),
						   feed,
						   {forget, recent}};
		MemoryContextRegisterResetCallback(CurTransactionContext, &recent->forgetter);
	}
	return recent->feed;
}

void
haul_enqueue_forget(void)
{
	recent = NULL;
}

/* Now, while the sender can still be told. */
static void
check_change(const char *text)
{
	haul_event_read_own(haul_event_create(NULL, NULL), text, HAUL_SPELLING_JSON, NULL);
}

PG_FUNCTION_INFO_V1(haul_enqueue);

Datum
haul_enqueue(PG_FUNCTION_ARGS)
{
	HaulQueuedChange row;

	PreventCommandIfReadOnly("haul.enqueue()");
	row.feed = find_queue(haul_argument_string(fcinfo, 0));
	if (PG_ARGISNULL(1))
		haul_argument_refuse("\"change\" cannot be null");
	row.change = DatumGetCString(DirectFunctionCall1(jsonb_out, PG_GETARG_DATUM(1)));
	check_change(row.change);

	row.number = haul_feed_next_change_id();
	row.sender = sender = sender != 0 ? sender : row.number;
	row.sent_at = GetCurrentTimestamp();
	haul_own_insert(&haul_feed_queue, &row);
	PG_RETURN_INT64(row.number);
}
