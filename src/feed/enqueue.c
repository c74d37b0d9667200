/*
 * enqueue.c
 *		The SQL function haul.enqueue().
 *
 * Changes wait in an outbox until they fill a row of the queue, or their transaction is
 * about to commit.  Each subtransaction has outboxes of its own, and only it writes
 * them, so that a row is rolled back with just the changes that it holds.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "feed/bundle.h"
#include "feed/enqueue.h"
#include "feed/launch.h"

typedef struct Outbox
{
	HaulFeedIdentity feed;
	SubTransactionId subtransaction;
	bool is_overtaken; /* has a subtransaction sent later changes? */
	HaulQueuedChanges row;
	HaulBundle bundle;
} Outbox;

/* A feed that was sent to.  It is forgotten with the lock on it. */
typedef struct Known
{
	char *name;
	Oid user;
	HaulFeedIdentity feed;
	Oid sequence;
	SubTransactionId subtransaction;
} Known;

/* What the current transaction has sent. */
typedef struct Sending
{
	int64 sender;
	HaulEvent *event;
	List *known;
	List *outboxes; /* the innermost subtransaction's are last */
	List *workers;	/* the process IDs of those to wake */
	bool has_dropped;
	bool is_ending;
} Sending;

static Sending sending;

/* The server passes over a callback that is added while it is calling the others. */
static bool is_sure_of_callback;

PG_FUNCTION_INFO_V1(haul_enqueue);
PG_FUNCTION_INFO_V1(haul_feed_unwritten);

static bool
is_dropped(HaulFeedIdentity feed)
{
	return sending.has_dropped &&
		   (get_rel_name(feed.catalog) == NULL ||
			haul_feed_row(&haul_feed_definitions, feed.feed) == NULL);
}

static void
write_out(Outbox *outbox)
{
	outbox->row.count = outbox->bundle.nchanges;
	outbox->row.bundle = haul_bundle_value(&outbox->bundle);
	if (outbox->row.count > 0 && !is_dropped(outbox->feed))
		haul_own_insert(&haul_feed_queue, &outbox->row);
	haul_bundle_reset(&outbox->bundle);
	outbox->is_overtaken = false;
}

/* Those of that subtransaction, or with InvalidSubTransactionId all. */
static void
close_outboxes(SubTransactionId subtransaction, bool commits)
{
	while (sending.outboxes != NIL &&
		   ((Outbox *) llast(sending.outboxes))->subtransaction >= subtransaction)
	{
		Outbox *outbox = llast(sending.outboxes);

		if (commits)
		{
			MemoryContext scratch = AllocSetContextCreate(
				CurTransactionContext, "pg_haul outbox", ALLOCSET_DEFAULT_SIZES);
			MemoryContext old_context = MemoryContextSwitchTo(scratch);

			/* A long value goes to the TOAST table, for which there must be one. */
			PushActiveSnapshot(GetTransactionSnapshot());
			write_out(outbox);
			PopActiveSnapshot();
			MemoryContextSwitchTo(old_context);
			MemoryContextDelete(scratch);
		}
		sending.outboxes = list_delete_last(sending.outboxes);
		pfree(outbox->bundle.bytes.data);
		pfree(outbox);
	}
}

static void
at_transaction(XactEvent event, void *unused)
{
	ListCell *cell;

	is_sure_of_callback = true;
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		close_outboxes(InvalidSubTransactionId, true);
		sending.is_ending = true;
		return;
	}
	foreach(cell, event == XACT_EVENT_COMMIT ? sending.workers : NIL)
		haul_launch_wake(lfirst_int(cell));
	sending = (Sending){0};
}

static void
at_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
				  void *unused)
{
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
		close_outboxes(id, event == SUBXACT_EVENT_PRE_COMMIT_SUB);

	while (event == SUBXACT_EVENT_ABORT_SUB && sending.known != NIL &&
		   ((Known *) llast(sending.known))->subtransaction >= id)
	{
		pfree(((Known *) llast(sending.known))->name);
		pfree(llast(sending.known));
		sending.known = list_delete_last(sending.known);
	}
}

/*
 * If so, no commit has begun.  A cursor, which a callback could open, always has a
 * name, and a procedure's commit first takes the resource owner from its portal.
 */
static bool
is_in_client_statement(void)
{
	return ActivePortal != NULL && ActivePortal->name[0] == '\0' &&
		   ActivePortal->resowner != NULL;
}

static void
begin_sending(void)
{
	static bool has_callbacks;
	MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);

	if (!has_callbacks)
	{
		RegisterXactCallback(at_transaction, NULL);
		RegisterSubXactCallback(at_subtransaction, NULL);
		has_callbacks = true;
		is_sure_of_callback = is_in_client_statement();
	}
	sending.event = haul_event_create(NULL, NULL);
	MemoryContextSwitchTo(old_context);
}

static const Known *
open_queue(const char *name)
{
	const HaulFeed *feed = haul_feed_find(name);
	HaulFeedIdentity identity = haul_feed_identity(feed->id);
	const HaulFeedState *state;
	MemoryContext old_context;
	Known *known;

	if (!haul_feed_is_queue(feed))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("feed \"%s\" has no queue", name),
						errhint("Create one with queue => true.")));

	/* It may have been dropped while we waited. */
	haul_feed_lock(identity, HAUL_LOCK_SENDERS, ShareLock);
	LockRelationOid(haul_catalog_find(haul_feed_queue.name), RowExclusiveLock);
	if (haul_feed_row(&haul_feed_definitions, feed->id) == NULL)
		return open_queue(name);
	state = haul_feed_state(feed->id);

	old_context = MemoryContextSwitchTo(TopTransactionContext);
	if (state != NULL)
		sending.workers = list_append_unique_int(sending.workers, state->pid);
	known = palloc(sizeof(Known));
	*known = (Known){pstrdup(name), GetUserId(), identity, haul_feed_change_sequence(),
					 GetCurrentSubTransactionId()};
	sending.known = lappend(sending.known, known);
	MemoryContextSwitchTo(old_context);
	return known;
}

static const Known *
find_queue(const char *name)
{
	ListCell *cell;

	foreach(cell, name != NULL ? sending.known : NIL)
	{
		const Known *known = lfirst(cell);

		if (known->user == GetUserId() && strcmp(known->name, name) == 0)
			return known;
	}
	return open_queue(name);
}

void
haul_enqueue_forget(void)
{
	sending.known = NIL;
	sending.has_dropped = sending.event != NULL;
}

static bool
is_for(const Outbox *outbox, HaulFeedIdentity feed)
{
	return outbox->feed.feed == feed.feed && outbox->feed.catalog == feed.catalog;
}

static Outbox *
find_outbox(HaulFeedIdentity feed)
{
	SubTransactionId subtransaction = GetCurrentSubTransactionId();
	MemoryContext old_context;
	Outbox *outbox;

	/* Any further out were overtaken when the innermost was made. */
	for (int i = list_length(sending.outboxes) - 1; i >= 0; i--)
	{
		outbox = list_nth(sending.outboxes, i);
		if (!is_for(outbox, feed))
			continue;
		if (outbox->subtransaction == subtransaction)
			return outbox;
		outbox->is_overtaken = true;
		break;
	}

	old_context = MemoryContextSwitchTo(TopTransactionContext);
	outbox = palloc(sizeof(Outbox));
	*outbox = (Outbox){feed, subtransaction,
					   .row = {.feed = feed.feed, .sender = sending.sender}};
	initStringInfo(&outbox->bundle.bytes);
	haul_bundle_reset(&outbox->bundle);
	sending.outboxes = lappend(sending.outboxes, outbox);
	MemoryContextSwitchTo(old_context);
	return outbox;
}

Datum
haul_enqueue(PG_FUNCTION_ARGS)
{
	const Known *known;
	HaulEntry *entry;
	Outbox *outbox;

	PreventCommandIfReadOnly("haul.enqueue()");
	if (sending.event == NULL)
		begin_sending();
	known = find_queue(haul_argument_string(fcinfo, 0));
	if (PG_ARGISNULL(1))
		haul_argument_refuse("\"change\" cannot be null");
	haul_event_read_sent(sending.event, PG_GETARG_JSONB_P(1));

	entry = &sending.event->entry;
	entry->number = nextval_internal(known->sequence, false);
	entry->time = GetCurrentTimestamp();
	if (sending.sender == 0)
		sending.sender = entry->number;

	outbox = find_outbox(known->feed);
	if (outbox->is_overtaken || !haul_bundle_has_room(&outbox->bundle, sending.event))
		write_out(outbox);
	haul_bundle_add(&outbox->bundle, sending.event);
	outbox->row.number = entry->number;
	outbox->row.sent_at = entry->time;

	/* Another extension's callback may call us when ours will not run again. */
	if (sending.is_ending || !is_sure_of_callback)
		write_out(outbox);
	PG_RETURN_INT64(entry->number);
}

Datum
haul_feed_unwritten(PG_FUNCTION_ARGS)
{
	HaulFeedIdentity feed = haul_feed_identity(PG_GETARG_INT64(0));
	int64 count = 0;
	ListCell *cell;

	foreach(cell, sending.outboxes)
	{
		const Outbox *outbox = lfirst(cell);

		count += is_for(outbox, feed) ? outbox->bundle.nchanges : 0;
	}
	PG_RETURN_INT64(count);
}
