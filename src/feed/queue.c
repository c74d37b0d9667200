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

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/guard.h"
#include "feed/event.h"
#include "feed/process.h"
#include "feed/source.h"

typedef struct Sender
{
	int64 id;
	int64 last_number;
} Sender;

typedef struct Queue
{
	HaulFeedSource base;
	HaulEvent *event;
	MemoryContext scratch;
	HaulQueuedChange row;

	Sender *senders;
	Size nsenders;
	Size capacity;
	Size next;
	bool is_listed_since_mark;
} Queue;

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
	HaulQueuedChange row;

	queue->nsenders = queue->next = 0;
	haul_own_seek(scan, &queue->base.setup->feed->id);
	while (haul_own_next(scan, &row, HAUL_QUEUE_KEY_COLUMNS))
	{
		if (queue->nsenders == queue->capacity)
			queue->senders =
				repalloc_huge(queue->senders, sizeof(Sender) * (queue->capacity *= 2));
		if (queue->nsenders == 0 ||
			queue->senders[queue->nsenders - 1].id != row.sender)
			queue->nsenders++;
		queue->senders[queue->nsenders - 1] = (Sender){row.sender, row.number};
	}
	haul_own_end_scan(scan);

	qsort(queue->senders, queue->nsenders, sizeof(Sender), compare_senders);
	queue->is_listed_since_mark = true;
}

static void
parse_row(void *argument)
{
	Queue *queue = argument;

	haul_event_read_own(queue->event, queue->row.change, HAUL_SPELLING_JSON, NULL);
}

static void
read_sender(Queue *queue, HaulOwnScan *scan, Sender sender)
{
	HaulEvent *event = queue->event;
	TimestampTz time = 0;

	haul_own_seek(scan, (int64[]){queue->base.setup->feed->id, sender.id});
	for (;;)
	{
		MemoryContext old_context = MemoryContextSwitchTo(queue->scratch);
		bool found = haul_own_next(scan, &queue->row, haul_feed_queue.ncolumns);
		ErrorData *error = found ? haul_guard_run_pure(parse_row, queue) : NULL;

		if (error != NULL)
			haul_event_fail(event, error, queue->row.change,
							(int) strlen(queue->row.change));
		MemoryContextSwitchTo(old_context);
		MemoryContextReset(queue->scratch);
		if (!found)
			break;

		event->entry.place = sender.id;
		event->entry.number = queue->row.number;
		event->entry.time = time = queue->row.sent_at;
		haul_backlog_add(queue->base.backlog, event->entry, event->body.data);
	}
	haul_backlog_commit(queue->base.backlog, 0, sender.last_number, time);
}

static bool
read_queue(HaulFeedSource *base)
{
	Queue *queue = (Queue *) base;
	HaulOwnScan *scan;

	haul_process_begin();
	if (queue->next == queue->nsenders)
		list_senders(queue);

	scan = haul_own_begin_scan(&haul_feed_queue, 2);
	while (queue->next < queue->nsenders && !haul_backlog_is_full(base->backlog))
		read_sender(queue, scan, queue->senders[queue->next++]);
	haul_own_end_scan(scan);
	haul_process_commit();

	base->is_before_mark &=
		!queue->is_listed_since_mark || queue->next < queue->nsenders;
	return queue->next < queue->nsenders;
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

	*queue = (Queue){*base, haul_event_create(NULL, base->backlog->shapes),
					 AllocSetContextCreate(CurrentMemoryContext, "pg_haul event",
										   ALLOCSET_DEFAULT_SIZES),
					 .senders = palloc(sizeof(Sender)), .capacity = 1};
	queue->base.read = read_queue;
	queue->base.wait = wait_for_sender;
	queue->base.set_mark = set_mark;
	return &queue->base;
}
