/*
 * messages.c
 *		A trickle from a message queue.
 *
 * A message is acknowledged only once its records are committed and on disk.  If that
 * is never done it comes again, so the ids of the latest commit with their records.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/run.h"
#include "job/amqp.h"
#include "job/transaction.h"
#include "job/trickle.h"

#define MAX_BATCH_MESSAGES 10000
#define MAX_BATCH_BYTES ((int64) 64 * 1024 * 1024)

/* Ten times as many as can be unacknowledged. */
#define REMEMBERED_IDS 100000

#define IDLE_MILLISECONDS 200

typedef struct Messages
{
	HaulTrickle trickle;
	MemoryContext memory;
	HaulAmqp *amqp;
	int batch_size;

	HTAB *ids;
	List *batches; /* the rows that hold those, from the oldest */
} Messages;

static int
read_body(void *argument, char *buffer, int size)
{
	StringInfo body = argument;
	int count = Min(size, body->len - body->cursor);

	memcpy(buffer, body->data + body->cursor, count);
	body->cursor += count;
	return count;
}

static bool
is_redelivery(Messages *messages, HaulJobMessages *batch, const HaulMessage *message)
{
	const HaulTaskSettings *settings = &messages->trickle.task->settings;
	MemoryContext old_context;
	char **entry;
	bool found;

	if (message->id == NULL && settings->requires_id)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("a message on \"%s\" has no message id", settings->queue),
				 errdetail("Without one, it could be loaded twice after a failure."),
				 errhint("Have the sender set ids, or set \"require_id\" to false.")));
	if (message->id == NULL)
		return false;

	entry = hash_search(messages->ids, &message->id, HASH_ENTER, &found);
	if (found)
		return true;
	old_context = MemoryContextSwitchTo(messages->memory);
	batch->ids = lappend(batch->ids, *entry = pstrdup(message->id));
	MemoryContextSwitchTo(old_context);
	return false;
}

/*
 * Each is a source of its own, so that one that is malformed cannot run into the next.
 */
static void
add_source(HaulSources *sources, HaulMessage *message)
{
	char *label =
		psprintf("message %s", message->id != NULL ? message->id : "with no id");

	haul_sources_add(sources, &(HaulSource){.kind = HAUL_SOURCE_SUPPLIED,
											.name = label,
											.label = label,
											.size = message->body.len,
											.supply = read_body,
											.supplier = &message->body});
}

/* Returns how many have come. */
static int
collect(Messages *messages, HaulJobMessages *batch, HaulSources *sources)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), IDLE_MILLISECONDS);
	HaulMessage *message;
	int count = 0;

	haul_run_enter(HAUL_PHASE_WAITING);
	while (count < messages->batch_size && sources->total_size < MAX_BATCH_BYTES &&
		   (message = haul_amqp_receive(messages->amqp, deadline)) != NULL)
	{
		if (count++ == 0)
			deadline = TimestampTzPlusMilliseconds(
				GetCurrentTimestamp(),
				messages->trickle.task->settings.commit_interval);
		if (!is_redelivery(messages, batch, message))
			add_source(sources, message);
		else
			haul_run_add_note("messages that had been loaded before were dropped");
	}
	return count;
}

static void
load(Messages *messages, HaulSources *sources)
{
	PG_TRY();
	{
		haul_portion_offer_sources(sources);
		haul_call_run(messages->trickle.task->call);
	}
	PG_FINALLY();
	{
		haul_portion_withdraw();
	}
	PG_END_TRY();
}

static void
forget_oldest(Messages *messages)
{
	HaulJobMessages *oldest = linitial(messages->batches);
	HaulOwnScan *scan = haul_own_begin_scan(&haul_job_messages, 3);
	ListCell *cell;

	haul_own_seek(scan, (int64[]){oldest->job, oldest->task, oldest->number});
	while (haul_own_next(scan, &(HaulJobMessages){0}, 0))
		haul_own_delete_current(scan);
	haul_own_end_scan(scan);

	foreach(cell, oldest->ids)
		hash_search(messages->ids, &lfirst(cell), HASH_REMOVE, NULL);
	list_free_deep(oldest->ids);
	pfree(oldest);
	messages->batches = list_delete_first(messages->batches);
}

static void
remember(Messages *messages, HaulJobMessages *batch)
{
	MemoryContext old_context;

	if (messages->batches != NIL)
		batch->number = ((HaulJobMessages *) llast(messages->batches))->number + 1;
	haul_own_insert(&haul_job_messages, batch);

	old_context = MemoryContextSwitchTo(messages->memory);
	messages->batches = lappend(messages->batches,
								memcpy(palloc(sizeof(*batch)), batch, sizeof(*batch)));
	MemoryContextSwitchTo(old_context);

	while (hash_get_num_entries(messages->ids) -
			   list_length(((HaulJobMessages *) linitial(messages->batches))->ids) >=
		   REMEMBERED_IDS)
		forget_oldest(messages);
}

static bool
advance(HaulTrickle *trickle)
{
	Messages *messages = (Messages *) trickle;
	const HaulTask *task = trickle->task;
	HaulJobMessages batch = {.job = task->blank.job, .task = task->blank.task};
	HaulSources sources = {0};
	int count = collect(messages, &batch, &sources);

	/* Also when idle, which is when the worker reports its statistics. */
	haul_task_begin_transaction(task);
	ForceSyncCommit();
	if (sources.count > 0)
		load(messages, &sources);
	if (batch.ids != NIL)
		remember(messages, &batch);
	haul_transaction_commit();
	haul_amqp_accept(messages->amqp);
	return count > 0;
}

static void
finish(HaulTrickle *trickle)
{
	haul_amqp_close(((Messages *) trickle)->amqp);
}

HaulTrickle *
haul_messages_open(HaulTask *task)
{
	Messages *messages = palloc(sizeof(Messages));
	int batch_size = (int) Min(task->settings.commit_every, MAX_BATCH_MESSAGES);
	ListCell *row;
	ListCell *id;

	*messages = (Messages){{task, advance, finish},
						   CurrentMemoryContext,
						   haul_amqp_open(haul_broker_find(task->settings.broker),
										  task->settings.queue, batch_size),
						   batch_size,
						   haul_trickle_create_table(sizeof(char *))};

	foreach(row, haul_own_list(&haul_job_messages, task->blank.job))
	{
		HaulJobMessages *batch = lfirst(row);

		if (batch->task != task->blank.task)
			continue;
		messages->batches = lappend(messages->batches, batch);
		foreach(id, batch->ids)
			hash_search(messages->ids, &lfirst(id), HASH_ENTER, NULL);
	}
	return &messages->trickle;
}
