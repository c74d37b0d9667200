/*
 * lanes.c
 *		Have helpers apply their shares of a backlog beside the worker.
 *
 * Each process sees every change, and applies those of its own lane in a transaction of
 * its own.  None commits until all are ready to, and the worker commits last, with the
 * feed's position.  In case it never does, each helper's transaction stores which
 * changes it has applied, and the worker passes over those the next time.
 *
 * A lane that waits for another's lock would wait for ever, and no deadlock check could
 * tell.  So each gives up after a short while.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/bits.h"
#include "common/compat.h"
#include "common/settings.h"
#include "feed/lanes.h"
#include "feed/process.h"
#include "feed/split.h"
#include "feed/status.h"
#include "parallel/worker.h"
#include "value/codec.h"

#define INBOX_SIZE ((Size) 4 * 1024 * 1024)
#define OUTBOX_SIZE ((Size) 1024)
#define PARCEL_SIZE (64 * 1024)
#define LOCK_TIMEOUT "500ms"

/* A new share takes about as much room as so many bits. */
#define MAX_SHARE_GAP 1024

/* The first word of each message to a helper. */
typedef enum Order
{
	ORDER_BEGIN, /* with the number of lanes */
	ORDER_SHAPE,
	ORDER_ENTRIES,
	ORDER_END,
	ORDER_COMMIT
} Order;

typedef struct Header
{
	Order order;
	int nlanes;
} Header;

struct HaulLanes
{
	MemoryContext memory;
	dsm_segment *segment;
	MemoryContextCallback closer;
	int nhelpers;
	shm_mq_handle **inboxes;
	shm_mq_handle **outboxes;
	int shapes_sent;
	StringInfoData parcel;
};

typedef struct Helper
{
	HaulAssignment assignment;
	shm_mq_handle *inbox;
	shm_mq_handle *outbox;
	HaulShapes *shapes;

	/* Of the transaction. */
	int nlanes;
	HaulApplier *applier;
	List *shares;
	StringInfoData applied; /* the bits of the last */
} Helper;

static shm_mq *
inbox_of(dsm_segment *segment, int helper)
{
	return (shm_mq *) ((char *) dsm_segment_address(segment) +
					   helper * (INBOX_SIZE + OUTBOX_SIZE));
}

static shm_mq *
outbox_of(dsm_segment *segment, int helper)
{
	return (shm_mq *) ((char *) inbox_of(segment, helper) + INBOX_SIZE);
}

static void
check_result(shm_mq_result result)
{
	if (result == SHM_MQ_DETACHED)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("another lane of the feed has given up")));
}

static void *
receive(shm_mq_handle *queue, Size *len)
{
	shm_mq_result result;
	void *data;

	while ((result = shm_mq_receive(queue, len, &data, true)) == SHM_MQ_WOULD_BLOCK)
		haul_process_sleep(-1, PG_INT32_MAX);
	check_result(result);
	return data;
}

static void
send_message(shm_mq_handle *queue, const void *data, Size len)
{
	shm_mq_result result;

	while ((result = shm_mq_send(queue, len, data, true, true)) == SHM_MQ_WOULD_BLOCK)
		haul_process_sleep(-1, PG_INT32_MAX);
	check_result(result);
}

static void
limit_waiting(void)
{
	haul_settings_set("lock_timeout", LOCK_TIMEOUT, GUC_ACTION_LOCAL);
}

/* A helper's side */

static void
begin_share(Helper *helper, int nlanes)
{
	HaulSetup *setup;

	haul_process_begin();
	haul_feed_lock(helper->assignment.identity, HAUL_LOCK_HELPERS, ShareLock);
	setup = haul_setup_load(
		haul_feed_row(&haul_feed_definitions, helper->assignment.identity.feed));
	haul_setup_apply_settings(setup, GUC_ACTION_LOCAL);
	limit_waiting();

	/* The worker's commit follows, and flushes this one too. */
	haul_settings_set("synchronous_commit", "off", GUC_ACTION_LOCAL);

	helper->applier = haul_applier_begin(
		&(HaulApplierConfig){setup, helper->shapes, setup->options.batches});
	helper->nlanes = nlanes;
	helper->shares = NIL;
	initStringInfo(&helper->applied);
}

static void
finish_last_share(Helper *helper)
{
	StringInfo bits = &helper->applied;
	HaulFeedShare *share = llast(helper->shares);

	share->applied = (bytea *) cstring_to_text_with_len(bits->data, bits->len);
	resetStringInfo(bits);
}

/* Returns the share that has it.  A queue's numbers have gaps, and can go back. */
static HaulFeedShare *
note_applied(Helper *helper, int64 number)
{
	StringInfo bits = &helper->applied;
	HaulFeedShare *share = helper->shares != NIL ? llast(helper->shares) : NULL;

	if (share == NULL || number < share->first_number ||
		number - share->first_number >
			(int64) bits->len * BITS_PER_BYTE + MAX_SHARE_GAP)
	{
		if (share != NULL)
			finish_last_share(helper);
		share = palloc(sizeof(HaulFeedShare));
		*share = (HaulFeedShare){.feed = helper->assignment.identity.feed,
								 .first_number = number};
		helper->shares = lappend(helper->shares, share);
	}

	number -= share->first_number;
	while (bits->len <= number / BITS_PER_BYTE)
		appendStringInfoChar(bits, 0);
	haul_bit_set(bits->data, number);
	return share;
}

static void
take_entries(Helper *helper, const char *next, const char *end)
{
	HaulApplier *applier = helper->applier;

	for (; next < end; next += haul_entry_size((const HaulEntry *) next))
	{
		const HaulEntry *entry = (const HaulEntry *) next;
		const HaulChange *change;
		HaulFeedCounts *counts;

		CHECK_FOR_INTERRUPTS();
		if (entry->kind == HAUL_ENTRY_COMMIT)
		{
			haul_lanes_end_transaction(applier);
			continue;
		}

		change = haul_applier_read(applier, entry, haul_entry_body(entry));
		if (haul_split_choose_lane(applier, change, helper->nlanes) !=
			helper->assignment.lane)
			continue;
		counts = &note_applied(helper, entry->number)->counts;
		counts->filtered += !haul_applier_apply(applier, change);
		haul_status_count(entry, counts);
	}
	haul_process_pulse();
}

static void
end_share(Helper *helper)
{
	ListCell *cell;

	haul_applier_end(helper->applier);
	if (helper->shares != NIL)
		finish_last_share(helper);
	foreach(cell, helper->shares)
		haul_own_insert(&haul_feed_shares, lfirst(cell));
}

static void
serve(void *argument)
{
	Helper *helper = argument;

	for (;;)
	{
		Size len;
		const Header *header = receive(helper->inbox, &len);
		char *payload = (char *) (header + 1);
		int payload_len = (int) (len - sizeof(Header) - HAUL_TEXT_PADDING);

		if (header->order == ORDER_BEGIN)
			begin_share(helper, header->nlanes);
		else if (header->order == ORDER_SHAPE)
			haul_shapes_add(helper->shapes, &(StringInfoData){payload, payload_len});
		else if (header->order == ORDER_ENTRIES)
			take_entries(helper, payload, payload + payload_len);
		else
		{
			if (header->order == ORDER_END)
				end_share(helper);
			else
				haul_process_commit();
			send_message(helper->outbox, header, sizeof(Header));
		}
	}
}

extern PGDLLEXPORT void haul_lane_main(Datum argument);

void
haul_lane_main(Datum argument)
{
	Helper helper = {haul_process_connect()};
	dsm_segment *segment = dsm_attach(DatumGetUInt32(argument));
	int number = helper.assignment.lane - 1;
	const ErrorData *error;

	if (segment == NULL)
		return;
	shm_mq_set_receiver(inbox_of(segment, number), MyProc);
	shm_mq_set_sender(outbox_of(segment, number), MyProc);
	helper.inbox = shm_mq_attach(inbox_of(segment, number), segment, NULL);
	helper.outbox = shm_mq_attach(outbox_of(segment, number), segment, NULL);
	helper.shapes = haul_shapes_create();

	/*
	 * If it is more than the lanes' own trouble, the worker will meet it and report it.
	 */
	error = haul_process_attempt(serve, &helper);
	elog(DEBUG1, "a lane of a feed is ending: %s", error->message);
}

/* The worker's side */

static void
detach(void *argument)
{
	dsm_detach(((HaulLanes *) argument)->segment);
}

static bool
launch_helper(HaulLanes *lanes, const HaulSetup *setup)
{
	int number = lanes->nhelpers;
	BackgroundWorker worker = haul_process_describe(
		"pg_haul feed helper", "haul_lane_main",
		(HaulAssignment){MyDatabaseId, setup->owner,
						 haul_feed_identity(setup->feed->id), number + 1});
	shm_mq *inbox = shm_mq_create(inbox_of(lanes->segment, number), INBOX_SIZE);
	shm_mq *outbox = shm_mq_create(outbox_of(lanes->segment, number), OUTBOX_SIZE);
	BackgroundWorkerHandle *handle;

	shm_mq_set_sender(inbox, MyProc);
	shm_mq_set_receiver(outbox, MyProc);
	haul_worker_give_segment(&worker, lanes->segment);
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		return false;

	lanes->inboxes[number] = shm_mq_attach(inbox, lanes->segment, handle);
	lanes->outboxes[number] = shm_mq_attach(outbox, lanes->segment, handle);
	lanes->nhelpers++;
	return true;
}

HaulLanes *
haul_lanes_open(const HaulSetup *setup, MemoryContext memory)
{
	MemoryContext old_context = MemoryContextSwitchTo(
		AllocSetContextCreate(memory, "pg_haul lanes", ALLOCSET_DEFAULT_SIZES));
	int wanted = setup->feed->workers - 1;
	HaulLanes *lanes = palloc0(sizeof(HaulLanes));

	lanes->memory = CurrentMemoryContext;
	lanes->inboxes = palloc(sizeof(shm_mq_handle *) * wanted);
	lanes->outboxes = palloc(sizeof(shm_mq_handle *) * wanted);
	initStringInfo(&lanes->parcel);

	lanes->segment = dsm_create(wanted * (INBOX_SIZE + OUTBOX_SIZE), 0);
	dsm_pin_mapping(lanes->segment);
	lanes->closer = (MemoryContextCallback){.func = detach, .arg = lanes};
	MemoryContextRegisterResetCallback(lanes->memory, &lanes->closer);
	while (lanes->nhelpers < wanted && launch_helper(lanes, setup))
		;
	MemoryContextSwitchTo(old_context);

	if (lanes->nhelpers > 0)
		return lanes;
	haul_lanes_close(lanes);
	return NULL;
}

void
haul_lanes_close(HaulLanes *lanes)
{
	MemoryContextDelete(lanes->memory);
}

int
haul_lanes_count(const HaulLanes *lanes)
{
	return lanes->nhelpers + 1;
}

static void
start_parcel(HaulLanes *lanes, Order order)
{
	resetStringInfo(&lanes->parcel);
	appendBinaryStringInfo(&lanes->parcel,
						   (char *) &(Header){order, haul_lanes_count(lanes)},
						   sizeof(Header));
}

static void
send_parcel(HaulLanes *lanes)
{
	appendStringInfoSpaces(&lanes->parcel, HAUL_TEXT_PADDING);
	for (int i = 0; i < lanes->nhelpers; i++)
		send_message(lanes->inboxes[i], lanes->parcel.data, lanes->parcel.len);
}

static void
send_order(HaulLanes *lanes, Order order)
{
	start_parcel(lanes, order);
	send_parcel(lanes);
}

void
haul_lanes_begin(HaulLanes *lanes, const HaulShapes *shapes)
{
	limit_waiting();
	for (; lanes->shapes_sent < haul_shapes_count(shapes); lanes->shapes_sent++)
	{
		const StringInfoData *description =
			&haul_shapes_get(shapes, lanes->shapes_sent)->description;

		start_parcel(lanes, ORDER_SHAPE);
		appendBinaryStringInfo(&lanes->parcel, description->data, description->len);
		send_parcel(lanes);
	}
	send_order(lanes, ORDER_BEGIN);
	start_parcel(lanes, ORDER_ENTRIES);
}

void
haul_lanes_send(HaulLanes *lanes, const HaulEntry *entry)
{
	appendBinaryStringInfoNT(&lanes->parcel, (const char *) entry,
							 (int) haul_entry_size(entry));
	if (lanes->parcel.len < PARCEL_SIZE)
		return;
	send_parcel(lanes);
	start_parcel(lanes, ORDER_ENTRIES);
}

void
haul_lanes_end_transaction(HaulApplier *applier)
{
	AfterTriggerFireDeferred();
	if (haul_keyed_is_worn(haul_applier_keyed(applier)))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("a lane has rewritten its rows too often for one transaction")));
}

void
haul_lanes_end(HaulLanes *lanes)
{
	send_parcel(lanes);
	send_order(lanes, ORDER_END);
}

void
haul_lanes_await(HaulLanes *lanes)
{
	Size len;

	for (int i = 0; i < lanes->nhelpers; i++)
		receive(lanes->outboxes[i], &len);
}

void
haul_lanes_commit(HaulLanes *lanes)
{
	send_order(lanes, ORDER_COMMIT);
	haul_lanes_await(lanes);
}

void
haul_lanes_await_helpers(int64 feed)
{
	LOCKTAG tag = haul_feed_lock_tag(haul_feed_identity(feed), HAUL_LOCK_HELPERS);

	LockAcquire(&tag, ExclusiveLock, false, false);
	LockRelease(&tag, ExclusiveLock, false);
}
