/*
 * shard_copies.c
 *		Run the copies of several shards at once, and give out their rows in turn.
 *
 * A connection runs one copy at a time, and begins its next as soon as that ends.  Rows
 * that come before their turn are spooled, but only with time that would be spent
 * waiting, or to keep shards at work while a spool is read.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "extract/shard_copies.h"
#include "io/spool.h"

/* For all spools together.  Beyond it, a shard waits for its turn. */
#define MAX_SPOOLED ((int64) 256 * 1024 * 1024)

/* How many rows are taken from one shard, or one spool, before the others are seen to.
 */
#define ROWS_AT_ONCE 512

typedef enum Phase
{
	PHASE_WAITING, /* for its connection */
	PHASE_COPYING,
	PHASE_RECEIVED
} Phase;

struct HaulShardCopies
{
	MemoryContext memory;
	List *all;
	List *running;
	int64 room;
};

struct HaulShardCopy
{
	HaulShardCopies *copies;
	HaulShardQuery query;
	HaulShardCopy *successor; /* on the same connection, or NULL */
	bool has_predecessor;
	Phase phase;

	HaulSpool *spool; /* each row after its length; NULL once rows come directly */
	HaulSpoolReader reader;
	int64 rows_replayed;
};

HaulShardCopies *
haul_shard_copies_create(void)
{
	HaulShardCopies *copies = palloc(sizeof(HaulShardCopies));

	/* To read ahead is not worth failing for. */
	*copies = (HaulShardCopies){CurrentMemoryContext,
								.room = temp_file_limit < 0 ? MAX_SPOOLED : 0};
	return copies;
}

HaulShardCopy *
haul_shard_copies_add(HaulShardCopies *copies, const HaulShardQuery *query)
{
	HaulShardCopy *copy = palloc(sizeof(HaulShardCopy));
	ListCell *cell;

	*copy = (HaulShardCopy){copies, *query, .spool = haul_spool_create()};
	haul_spool_begin_read(&copy->reader, haul_spool_from(copy->spool, 0));
	foreach(cell, copies->all)
	{
		HaulShardCopy *earlier = lfirst(cell);

		if (earlier->successor == NULL &&
			earlier->query.connection == query->connection)
		{
			earlier->successor = copy;
			copy->has_predecessor = true;
		}
	}
	copies->all = lappend(copies->all, copy);
	return copy;
}

static void
begin(HaulShardCopy *copy)
{
	HaulShardCopies *copies = copy->copies;
	MemoryContext old_context = MemoryContextSwitchTo(copies->memory);

	haul_remote_begin_copy(copy->query.remote,
						   psprintf("COPY (%s) TO STDOUT", copy->query.text));
	copy->phase = PHASE_COPYING;
	copies->running = lappend(copies->running, copy);
	MemoryContextSwitchTo(old_context);
}

static void
begin_on_each_connection(const HaulShardCopies *copies)
{
	ListCell *cell;

	foreach(cell, copies->all)
	{
		if (!((HaulShardCopy *) lfirst(cell))->has_predecessor)
			begin(lfirst(cell));
	}
}

/* It does not wait. */
static inline bool
receive(HaulShardCopy *copy, StringInfo row)
{
	HaulReceipt receipt = haul_remote_receive(copy->query.remote, row);

	if (unlikely(receipt == HAUL_RECEIVED_END))
	{
		copy->phase = PHASE_RECEIVED;
		copy->copies->running = list_delete_ptr(copy->copies->running, copy);
		if (copy->successor != NULL)
			begin(copy->successor);
	}
	return receipt == HAUL_RECEIVED_MESSAGE;
}

/* Returns whether any row had come. */
static bool
read_ahead(HaulShardCopies *copies)
{
	int64 room_before = copies->room;

	/* A copy that ends leaves the list, which at worst costs the next one its go. */
	for (int i = 0; i < list_length(copies->running); i++)
	{
		HaulShardCopy *copy = list_nth(copies->running, i);
		StringInfoData row;

		for (int count = 0; count < ROWS_AT_ONCE && copy->spool != NULL &&
							copies->room > 0 && receive(copy, &row);
			 count++)
		{
			haul_spool_append(copy->spool, &row.len, sizeof(row.len));
			haul_spool_append(copy->spool, row.data, row.len);
			copies->room -= (int64) sizeof(row.len) + row.len;
		}
	}
	return copies->room < room_before;
}

/* Returns false once the spool has been caught up with, and is gone. */
static bool
replay(HaulShardCopy *copy, StringInfo row)
{
	HaulSpoolReader *reader = &copy->reader;

	if (++copy->rows_replayed % ROWS_AT_ONCE == 0)
		read_ahead(copy->copies);

	while (haul_spool_peek(reader, sizeof(row->len)) == NULL)
	{
		HaulSpoolRange added = haul_spool_from(copy->spool, reader->unread.end);
		MemoryContext old_context;

		haul_spool_end_read(reader);
		if (added.start == added.end)
		{
			copy->copies->room += added.end;
			haul_spool_close(copy->spool);
			copy->spool = NULL;
			return false;
		}
		old_context = MemoryContextSwitchTo(copy->copies->memory);
		haul_spool_begin_read(reader, added);
		MemoryContextSwitchTo(old_context);
	}

	memcpy(&row->len, haul_spool_take(reader, sizeof(row->len)), sizeof(row->len));
	row->data = haul_spool_take(reader, row->len);
	return true;
}

bool
haul_shard_copy_next(HaulShardCopy *copy, StringInfo row)
{
	if (unlikely(copy->phase == PHASE_WAITING))
	{
		if (copy != linitial(copy->copies->all))
			elog(ERROR, "a shard is read before its turn");
		begin_on_each_connection(copy->copies);
	}
	if (copy->spool != NULL && replay(copy, row))
		return true;

	while (copy->phase == PHASE_COPYING)
	{
		if (receive(copy, row))
			return true;
		if (copy->phase == PHASE_COPYING && !read_ahead(copy->copies))
			haul_remote_wait(copy->query.remote);
	}
	return false;
}
