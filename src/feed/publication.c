/*
 * publication.c
 *		Changes from a replication slot on another server.
 *
 * A walsender makes a system call for each message, which takes longer than decoding
 * it. So a long stretch of WAL is read with a query instead, and streaming takes over
 * once the feed has caught up.  The query only peeks: in either way the slot is
 * advanced to no position that has not been committed here.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "feed/first_copy.h"
#include "feed/pgoutput.h"
#include "feed/process.h"

/* The source keeps the result of a query in a temporary file. */
#define MAX_STRETCH ((uint64) 1024 * 1024 * 1024)

/* A query pays unless it must first read so many times as much WAL again. */
#define MAX_REREADING 4

/* When a stream is so late, it is checked so often whether a query would do better. */
#define LATE_MILLISECONDS 1000
#define LATE_CHECK_MILLISECONDS 3000

/*
 * WAL with nothing for us is confirmed in such steps, since each takes a commit here.
 */
#define IDLE_STEP ((uint64) 1024 * 1024)

/*
 * Within a transaction, letting messages pile up costs the source less than waking us.
 */
#define NAP_MICROSECONDS 100

#define COPY_HEADER_SIZE 19

typedef enum Reading
{
	READING_NONE,
	READING_QUERY,
	READING_STREAM
} Reading;

typedef struct Follower
{
	HaulFeedSource base;
	HaulRemote *remote;
	HaulPgoutput *decoder;
	Reading reading;
	bool in_pieces; /* are large transactions sent before they commit? */
	XLogRecPtr mark;
	XLogRecPtr first_wal_end;

	/* Of a query. */
	XLogRecPtr stretch_end;
	bool expects_header;

	/* Of a stream. */
	XLogRecPtr received; /* nothing else has committed before it */
	bool owes_reply;
	bool is_late;
	TimestampTz last_check;
	StringInfoData status;
} Follower;

/*
 * What has failed is avoided until the feed has caught up.  The first is set while a
 * query runs, and stays so if that fails: for want of room, say.
 */
static bool avoids_query;
static bool avoids_pieces;

static const HaulFeed *
feed_of(const Follower *follower)
{
	return follower->base.setup->feed;
}

static XLogRecPtr
stored_position(const Follower *follower)
{
	return (XLogRecPtr) follower->base.progress->place;
}

static void
send_status(Follower *follower)
{
	StringInfo message = &follower->status;

	resetStringInfo(message);
	pq_sendbyte(message, 'r');
	pq_sendint64(message, Max(follower->received, follower->decoder->position));
	pq_sendint64(message, stored_position(follower));
	pq_sendint64(message, stored_position(follower));
	pq_sendint64(message, GetCurrentTimestamp());
	pq_sendbyte(message, false);
	haul_remote_send(follower->remote, message);
	follower->owes_reply = false;
}

static void
keep_alive(void *argument)
{
	Follower *follower = argument;

	if (follower->reading == READING_STREAM)
		send_status(follower);
}

static void
confirm(HaulFeedSource *base)
{
	keep_alive(base);
}

/* Going on from anywhere but our position would lose changes, or repeat them. */
static void
check_slot(const Follower *follower, HaulSlot slot)
{
	const HaulFeed *feed = feed_of(follower);
	XLogRecPtr position = stored_position(follower);
	const char *problem =
		!slot.exists ? "is gone" :
		XLogRecPtrIsInvalid(slot.restart) ?
					   "has lost the WAL that it needs" :
		slot.confirmed > position ?
					   "is further on than the feed" :
		slot.wal_end < position ?
					   "is on a server whose WAL ends before the feed's position" :
					   NULL;

	if (problem != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("replication slot \"%s\" of server \"%s\" %s", feed->slot,
					feed->server, problem),
			 errdetail("The feed is at %X/%X, and changes since then may be missing.",
					   LSN_FORMAT_ARGS(position)),
			 errhint("Drop the feed, empty its tables, and create it anew.")));
}

/* Returns how far a query should read, or InvalidXLogRecPtr if streaming is better. */
static XLogRecPtr
plan_stretch(const Follower *follower, HaulSlot slot)
{
	int64 least = follower->base.setup->options.catch_up_size;
	XLogRecPtr position = follower->decoder->position;
	uint64 pending = slot.wal_end > position ? slot.wal_end - position : 0;
	uint64 reread = position > slot.restart ? position - slot.restart : 0;

	if (avoids_query || least < 0 || pending == 0 || pending < (uint64) least ||
		(least > 0 && reread / MAX_REREADING > pending))
		return InvalidXLogRecPtr;

	/* So the stretches grow while one long transaction keeps the slot from moving. */
	return position + Min(pending, Max(MAX_STRETCH, reread));
}

static char *
quote_for_walsender(const char *text)
{
	StringInfoData quoted;

	/* It knows no backslashes, and so no E'' either. */
	initStringInfo(&quoted);
	appendStringInfoChar(&quoted, '\'');
	for (; *text != '\0'; text++)
		appendBinaryStringInfo(&quoted, *text == '\'' ? "''" : text,
							   *text == '\'' ? 2 : 1);
	appendStringInfoChar(&quoted, '\'');
	return quoted.data;
}

static void
start_query(Follower *follower, HaulSlot slot)
{
	const HaulFeed *feed = feed_of(follower);
	char *name = quote_literal_cstr(feed->slot);

	avoids_query = true;
	if (slot.confirmed < stored_position(follower))
		haul_remote_run(follower->remote,
						psprintf("SELECT pg_replication_slot_advance(%s, '%X/%X')",
								 name, LSN_FORMAT_ARGS(stored_position(follower))));
	haul_remote_run(
		follower->remote,
		psprintf(
			"COPY (SELECT data FROM pg_logical_slot_peek_binary_changes(%s, '%X/%X', NULL, 'publication_names', %s, %s)) "
			"TO STDOUT (FORMAT binary)",
			name, LSN_FORMAT_ARGS(follower->stretch_end),
			quote_literal_cstr(quote_identifier(feed->publication)),
			follower->in_pieces ? "'proto_version', '2', 'streaming', 'on'" :
								  "'proto_version', '1'"));
	avoids_query = false;
	follower->expects_header = true;
	follower->reading = READING_QUERY;
}

static void
start_stream(Follower *follower)
{
	const HaulFeed *feed = feed_of(follower);

	haul_remote_run(
		follower->remote,
		psprintf("START_REPLICATION SLOT %s LOGICAL %X/%X (publication_names %s, %s)",
				 quote_identifier(feed->slot),
				 LSN_FORMAT_ARGS(stored_position(follower)),
				 quote_for_walsender(quote_identifier(feed->publication)),
				 follower->in_pieces ? "proto_version '2', streaming 'on'" :
									   "proto_version '1'"));
	follower->reading = READING_STREAM;
	follower->last_check = GetCurrentTimestamp();
	send_status(follower);
}

static void
start_reading(Follower *follower)
{
	HaulSlot slot = haul_publisher_idle_slot(follower->remote, feed_of(follower));

	check_slot(follower, slot);
	follower->in_pieces =
		!avoids_pieces && haul_remote_version(follower->remote) >= 140000;
	haul_pgoutput_reset(follower->decoder);
	follower->stretch_end = plan_stretch(follower, slot);
	if (XLogRecPtrIsInvalid(follower->stretch_end))
		start_stream(follower);
	else
		start_query(follower, slot);
}

/* A row of binary COPY, with one field. */
static inline void
take_row(Follower *follower, StringInfo message)
{
	if (unlikely(follower->expects_header))
		pq_getmsgbytes(message, COPY_HEADER_SIZE);
	follower->expects_header = false;

	if (pq_getmsgint(message, sizeof(int16)) != 1)
		return;
	pq_getmsgbytes(message, sizeof(int32));
	haul_pgoutput_take(follower->decoder, message);
}

static inline void
take_streamed(Follower *follower, StringInfo message)
{
	HaulPgoutput *decoder = follower->decoder;
	int type = pq_getmsgbyte(message);
	XLogRecPtr lsn = pq_getmsgint64(message);
	XLogRecPtr before = decoder->position;
	TimestampTz sent;

	if (type == 'k')
	{
		pq_getmsgint64(message);
		follower->owes_reply |= pq_getmsgbyte(message) != 0;
		if (haul_pgoutput_is_between(decoder))
			follower->received = Max(follower->received, lsn);
		return;
	}

	pq_getmsgint64(message);
	sent = pq_getmsgint64(message);
	haul_pgoutput_take(decoder, message);
	if (decoder->position != before)
		follower->is_late =
			TimestampDifferenceExceeds(decoder->commit_time, sent, LATE_MILLISECONDS);
}

/* The source does not shut down until we have confirmed all that it has sent. */
static void
note_idle_progress(Follower *follower)
{
	HaulPgoutput *decoder = follower->decoder;
	bool reaches_mark =
		follower->base.is_before_mark && follower->received >= follower->mark;

	if (!decoder->in_transaction &&
		(follower->owes_reply || reaches_mark ||
		 follower->received >= decoder->position + IDLE_STEP))
		haul_pgoutput_advance(decoder, follower->received);
	if (follower->owes_reply && follower->base.backlog->whole == 0)
		send_status(follower);
}

static void
consider_query(Follower *follower)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!follower->is_late || follower->decoder->streams != NIL || avoids_query ||
		!TimestampDifferenceExceeds(follower->last_check, now, LATE_CHECK_MILLISECONDS))
		return;

	follower->last_check = now;
	haul_process_begin();
	follower->base.wants_reopening = !XLogRecPtrIsInvalid(plan_stretch(
		follower, haul_publisher_slot(haul_publisher_connect(feed_of(follower), false,
															 CurrentMemoryContext),
									  feed_of(follower))));
	haul_process_commit();
}

/* Returns true if there is more at hand. */
static bool
receive(Follower *follower)
{
	StringInfoData message;

	while (!haul_backlog_is_full(follower->base.backlog))
	{
		HaulReceipt receipt;

		if (unlikely(follower->decoder->committed != NULL))
		{
			if (!haul_pgoutput_deliver(follower->decoder))
				break;
			continue;
		}

		receipt = haul_remote_receive(follower->remote, &message);
		if (likely(receipt == HAUL_RECEIVED_MESSAGE) &&
			follower->reading == READING_QUERY)
			take_row(follower, &message);
		else if (receipt == HAUL_RECEIVED_MESSAGE)
			take_streamed(follower, &message);
		else if (receipt == HAUL_RECEIVED_END && follower->reading == READING_STREAM)
			ereport(ERROR, (errcode(ERRCODE_CONNECTION_FAILURE),
							errmsg("server \"%s\" has ended the stream of changes",
								   feed_of(follower)->server)));
		else if (receipt == HAUL_RECEIVED_END)
		{
			haul_pgoutput_advance(follower->decoder, follower->stretch_end);
			follower->reading = READING_NONE;
			return true;
		}
		else if (follower->reading == READING_QUERY)
			haul_remote_wait(follower->remote);
		else
			return false;
	}
	return true;
}

/*
 * PostgreSQL can fail to decode in pieces a transaction that has rolled back a change
 * to a table's definition.  It would fail there each time, but it can send it whole.
 */
static bool
read_messages(Follower *follower)
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool has_more = false;

	PG_TRY();
	{
		if (follower->reading == READING_NONE)
			start_reading(follower);
		has_more = receive(follower);
	}
	PG_CATCH();
	{
		ErrorData *error;

		if (!follower->in_pieces || geterrcode() != ERRCODE_INTERNAL_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();

		avoids_pieces = true;
		error->sqlerrcode = ERRCODE_CONNECTION_EXCEPTION;
		ReThrowError(error);
	}
	PG_END_TRY();
	return has_more;
}

static bool
read_publication(HaulFeedSource *base)
{
	Follower *follower = (Follower *) base;
	HaulPgoutput *decoder = follower->decoder;
	bool has_more;

	/* Starting again takes the source a while, which nobody should have to wait for. */
	if (base->is_before_mark && decoder->position >= follower->mark)
	{
		base->is_before_mark = false;
		return follower->reading != READING_STREAM;
	}

	has_more = read_messages(follower);
	if (follower->reading == READING_STREAM)
	{
		note_idle_progress(follower);
		consider_query(follower);
	}

	if (decoder->new_shapes != NIL)
		haul_first_copy_for_shapes(base, decoder->new_shapes);
	list_free(decoder->new_shapes);
	decoder->new_shapes = NIL;

	base->is_before_mark &= decoder->position < follower->mark;
	base->is_starting &=
		Max(follower->received, decoder->position) < follower->first_wal_end;
	if (!has_more && !base->is_starting && !follower->is_late)
		avoids_query = avoids_pieces = false;
	return has_more;
}

static void
wait_for_source(HaulFeedSource *base)
{
	Follower *follower = (Follower *) base;

	if (!haul_pgoutput_is_between(follower->decoder))
		pg_usleep(NAP_MICROSECONDS);
	if (follower->reading != READING_NONE)
		haul_remote_wait(follower->remote);
}

static void
set_mark(HaulFeedSource *base)
{
	Follower *follower = (Follower *) base;
	MemoryContext memory = CurrentMemoryContext;
	HaulRemote *remote;

	haul_process_begin();
	remote = haul_publisher_connect(feed_of(follower), false, memory);
	haul_process_commit();

	haul_first_copy_missing(base, remote);
	follower->mark = haul_publisher_mark(remote);
	haul_remote_close(remote);
	base->is_before_mark = true;
}

HaulFeedSource *
haul_publication_open(const HaulFeedSource *base)
{
	Follower *follower = palloc0(sizeof(Follower));
	const HaulFeed *feed = base->setup->feed;

	follower->base = *base;
	follower->base.read = read_publication;
	follower->base.wait = wait_for_source;
	follower->base.set_mark = set_mark;
	follower->base.confirm = confirm;
	initStringInfo(&follower->status);

	haul_process_begin();
	follower->remote = haul_publisher_connect(feed, true, base->memory);
	haul_process_commit();
	haul_publisher_check(follower->remote, feed);

	if (base->progress->place == 0)
		haul_first_copy_all(&follower->base, follower->remote);
	else
	{
		HaulSlot slot = haul_publisher_idle_slot(follower->remote, feed);

		check_slot(follower, slot);
		follower->first_wal_end = slot.wal_end;
		follower->base.is_starting = true;
		haul_first_copy_missing(&follower->base, follower->remote);
	}

	follower->decoder =
		haul_pgoutput_create(feed, base->backlog, stored_position(follower));
	haul_process_on_pulse(keep_alive, follower);
	return &follower->base;
}
