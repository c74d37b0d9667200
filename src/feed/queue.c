/*
 * queue.c
 *		Changes that haul.enqueue has put in a table.
 *
 * A change is deleted by the transaction that applies it.  So the queue has no position
 * that a sender who commits late could fall behind.
 *
 * Transactions are applied in the order of their last changes.  If one waited for
 * another, say for a row's lock, its last change came after the other's.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/guard.h"
#include "feed/bundle.h"
#include "feed/process.h"
#include "feed/source.h"

typedef struct Sender
{
	int64 id;
	int64 last_number;
	int64 rank; /* in the index, from 1 */
	int64 nrows;
	int64 changes_read; /* by the feed, once it has read these */
} Sender;

typedef struct Queue
{
	HaulFeedSource base;
	HaulEvent *event;
	HaulChange *change;
	MemoryContext scratch;

	Sender *senders;
	Size nsenders;
	Size capacity;
	Size next;		/* to be read */
	Size unapplied; /* or one before that */
	bool is_listed_since_mark;
} Queue;

/* Goes through the rows of one sender after another. */
typedef struct Cursor
{
	HaulOwnScan *scan;
	int64 feed;
	const Sender *sender;
	HaulQueuedChanges row;
} Cursor;

typedef struct JsonChange
{
	HaulEvent *event;
	const char *text;
	int encoding;
} JsonChange;

static int
compare_senders(const void *a, const void *b)
{
	int64 first = ((const Sender *) a)->last_number;
	int64 second = ((const Sender *) b)->last_number;

	return (first > second) - (first < second);
}

static void
list_senders(Queue *queue)
{
	HaulOwnScan *scan = haul_own_begin_scan(&haul_feed_queue, 1);
	HaulQueuedChanges row;
	Sender *sender = NULL;

	queue->nsenders = queue->next = queue->unapplied = 0;
	haul_own_seek(scan, &queue->base.setup->feed->id);
	while (haul_own_next(scan, &row, HAUL_QUEUE_KEY_COLUMNS))
	{
		if (sender == NULL || sender->id != row.sender)
		{
			if (queue->nsenders == queue->capacity)
				queue->senders = repalloc_huge(queue->senders,
											   sizeof(Sender) * (queue->capacity *= 2));
			sender = &queue->senders[queue->nsenders++];
			*sender = (Sender){row.sender, .rank = (int64) queue->nsenders};
		}
		sender->last_number = row.number;
		sender->nrows++;
	}
	haul_own_end_scan(scan);

	qsort(queue->senders, queue->nsenders, sizeof(Sender), compare_senders);
	queue->is_listed_since_mark = true;
}

static Cursor
open_cursor(const Queue *queue)
{
	return (Cursor){haul_own_begin_scan(&haul_feed_queue, 2),
					queue->base.setup->feed->id};
}

/* Most come in the order of the index, and need no search. */
static void
move_to_sender(Cursor *cursor, const Sender *sender)
{
	if (cursor->sender == NULL || cursor->sender->rank + 1 != sender->rank)
		haul_own_seek_from(cursor->scan, (int64[]){cursor->feed, sender->id});
	cursor->sender = sender;
}

/* It passes over senders that have committed since the listing. */
static void
fetch_row(Cursor *cursor, int ncolumns)
{
	while (haul_own_next(cursor->scan, &cursor->row, ncolumns) &&
		   cursor->row.sender <= cursor->sender->id)
	{
		if (cursor->row.sender == cursor->sender->id)
			return;
	}
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("another process has taken a change from the queue")));
}

static void
parse_json(void *argument)
{
	const JsonChange *change = argument;

	haul_event_read_own(
		change->event,
		pg_any_to_server(change->text, (int) strlen(change->text), change->encoding),
		HAUL_SPELLING_JSON, NULL);
}

/* The entry gives its place, number and time. */
static void
add_json(Queue *queue, const HaulEntry *entry, const char *text, int encoding)
{
	HaulEvent *event = queue->event;
	ErrorData *error =
		haul_guard_run_pure(parse_json, &(JsonChange){event, text, encoding});

	if (error != NULL)
		haul_event_fail(event, error, text, (int) strlen(text));
	event->entry.place = entry->place;
	event->entry.number = entry->number;
	event->entry.time = entry->time;
	haul_backlog_add(queue->base.backlog, event->entry, event->body.data);
}

static void
unpack(Queue *queue, const HaulQueuedChanges *row)
{
	HaulBacklog *backlog = queue->base.backlog;
	HaulBundleReader reader;
	HaulEntry entry;
	const char *body;

	haul_bundle_begin_read(&reader, row->bundle, row->count, backlog->shapes);
	while ((body = haul_bundle_read(&reader, &entry)) != NULL)
	{
		entry.place = row->sender;

		/* Damage that showed only when it was applied could not be traced to the row.
		 */
		haul_change_read(queue->change, &entry, body, backlog->shapes);
		if (likely(reader.encoding == GetDatabaseEncoding()))
			haul_backlog_add(backlog, entry, body);
		else
		{
			/* It was restored from a dump, which converts only text. */
			add_json(queue, &entry, haul_event_write(queue->change, true),
					 reader.encoding);
		}
	}
}

static void
add_bundle(Queue *queue, const HaulQueuedChanges *row)
{
	PG_TRY();
	{
		unpack(queue, row);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_PROTOCOL_VIOLATION)
			PG_RE_THROW();
		MemoryContextSwitchTo(queue->scratch);
		FlushErrorState();
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("the row of haul.feed_queue with number " INT64_FORMAT
					" is damaged",
					row->number),
			 errhint("Restore the row, or delete it to go on without its changes.")));
	}
	PG_END_TRY();
}

static void
read_sender(Queue *queue, Cursor *cursor, Sender *sender)
{
	MemoryContext old_context = MemoryContextSwitchTo(queue->scratch);
	const HaulQueuedChanges *row = &cursor->row;

	for (int64 i = 0; i < sender->nrows; i++)
	{
		fetch_row(cursor, haul_feed_queue.ncolumns);
		if (row->bundle != NULL)
			add_bundle(queue, row);
		else
			add_json(queue,
					 &(HaulEntry){.place = row->sender,
								  .number = row->number,
								  .time = row->sent_at},
					 row->change, GetDatabaseEncoding());
		MemoryContextReset(queue->scratch);
	}
	MemoryContextSwitchTo(old_context);
	haul_backlog_commit(queue->base.backlog, 0, sender->last_number, row->sent_at);
	sender->changes_read = queue->base.backlog->changes_read;
}

static bool
read_queue(HaulFeedSource *base)
{
	Queue *queue = (Queue *) base;
	Cursor cursor;

	haul_process_begin();
	if (queue->next == queue->nsenders)
		list_senders(queue);

	cursor = open_cursor(queue);
	while (queue->next < queue->nsenders && !haul_backlog_is_full(base->backlog))
	{
		Sender *sender = &queue->senders[queue->next++];

		move_to_sender(&cursor, sender);
		read_sender(queue, &cursor, sender);
	}
	haul_own_end_scan(cursor.scan);
	haul_process_commit();

	base->is_before_mark &=
		!queue->is_listed_since_mark || queue->next < queue->nsenders;
	return queue->next < queue->nsenders;
}

static void
delete_applied(HaulFeedSource *base, const HaulFeedProgress *progress)
{
	Queue *queue = (Queue *) base;
	const Sender *end = queue->senders + queue->next;
	Cursor cursor = open_cursor(queue);

	while (queue->unapplied < queue->next &&
		   queue->senders[queue->unapplied].changes_read <=
			   base->progress->changes_read)
		queue->unapplied++;

	for (const Sender *sender = queue->senders + queue->unapplied;
		 sender < end && sender->changes_read <= progress->changes_read; sender++)
	{
		move_to_sender(&cursor, sender);
		for (int64 i = 0; i < sender->nrows; i++)
		{
			fetch_row(&cursor, HAUL_QUEUE_KEY_COLUMNS);
			haul_own_delete_current(cursor.scan);
		}
	}
	haul_own_end_scan(cursor.scan);
	CommandCounterIncrement();
}

/* A sender sets the latch, unless its transaction was prepared. */
static void
wait_for_sender(HaulFeedSource *base)
{
	haul_process_sleep(-1, PG_INT32_MAX);
}

static void
set_mark(HaulFeedSource *base)
{
	base->is_before_mark = true;
	((Queue *) base)->is_listed_since_mark = false;
}

HaulFeedSource *
haul_queue_open(const HaulFeedSource *base)
{
	Queue *queue = palloc(sizeof(Queue));

	*queue = (Queue){*base,
					 haul_event_create(NULL, base->backlog->shapes),
					 haul_change_create(),
					 AllocSetContextCreate(CurrentMemoryContext, "pg_haul event",
										   ALLOCSET_DEFAULT_SIZES),
					 .senders = palloc(sizeof(Sender)),
					 .capacity = 1};
	queue->base.read = read_queue;
	queue->base.wait = wait_for_sender;
	queue->base.set_mark = set_mark;
	queue->base.save = delete_applied;
	return &queue->base;
}
