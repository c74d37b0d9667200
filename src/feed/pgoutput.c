/*
 * pgoutput.c
 *		Put the messages of pgoutput in a backlog.
 *
 * A large transaction is sent in pieces before it commits, which spares the source from
 * writing it to disk a change at a time.  It waits here in a spool of its own.
 *
 * The source does not always say that a subtransaction has rolled back: it forgets that
 * it has sent one whose many changes it had to read back from disk.  So at the commit
 *it is asked about each.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "libpq/pqformat.h"
#include "replication/logicalproto.h"
#include "utils/memutils.h"

#include "feed/pgoutput.h"
#include "feed/process.h"

#define SWITCHES_PER_INQUIRY 10000

typedef struct KnownRelation
{
	Oid source;
	const HaulShape *shape;
} KnownRelation;

/* Where the changes of a transaction or a subtransaction begin, or go on. */
typedef struct Switch
{
	TransactionId xid;
	bool is_void;
	int64 offset;
} Switch;

typedef struct HaulStreamed
{
	TransactionId xid;
	MemoryContext memory;
	HaulEarlyChanges changes;
	Bitmapset *shapes;	  /* of those */
	bool has_rolled_back; /* any of them, so that they are fewer than counted? */
	LogicalRepCommitData commit;
	HTAB *relations; /* as the transaction sees them */
	StringInfoData switches;
	TransactionId last_xid;
} Streamed;

static HTAB *
create_relations(MemoryContext memory)
{
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(KnownRelation), .hcxt = memory};

	return hash_create("pg_haul relations", 16, &control,
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

HaulPgoutput *
haul_pgoutput_create(const HaulFeed *feed, HaulBacklog *backlog, XLogRecPtr position)
{
	HaulPgoutput *decoder = palloc(sizeof(HaulPgoutput));

	*decoder = (HaulPgoutput){
		.feed = feed,
		.backlog = backlog,
		.position = position,
		.memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul pgoutput",
										ALLOCSET_DEFAULT_SIZES),
		.scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul message",
										 ALLOCSET_DEFAULT_SIZES)};
	return decoder;
}

void
haul_pgoutput_reset(HaulPgoutput *decoder)
{
	MemoryContextReset(decoder->memory);
	decoder->relations = create_relations(decoder->memory);
	decoder->streams = NIL;
	decoder->streaming = decoder->committed = NULL;
	decoder->in_transaction = false;
	haul_backlog_roll_back(decoder->backlog);
}

static void
report_violation(const char *what)
{
	ereport(ERROR,
			(errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("the source sent %s", what)));
}

static void
know_relation(HTAB *relations, const HaulShape *shape)
{
	((KnownRelation *) hash_search(relations, &shape->traits.source, HASH_ENTER, NULL))
		->shape = shape;
}

static void
take_relation(HaulPgoutput *decoder, StringInfo message)
{
	MemoryContext old_context = MemoryContextSwitchTo(decoder->scratch);
	const LogicalRepRelation *relation = logicalrep_read_rel(message);
	StringInfoData description;

	if (relation->natts > HAUL_MAX_SOURCE_COLUMNS)
		report_violation("a table with too many columns");

	initStringInfo(&description);
	haul_shape_describe(&description, relation->nspname, relation->relname,
						(HaulShapeTraits){.source = relation->remoteid,
										  .is_complete = true,
										  .identity_is_row = relation->replident ==
															 REPLICA_IDENTITY_FULL});
	for (int i = 0; i < relation->natts; i++)
		haul_shape_describe_column(
			&description,
			(HaulShapeColumn){relation->attnames[i],
							  bms_is_member(i, relation->attkeys),
							  haul_shape_portable_type(relation->atttyps[i])});

	know_relation(decoder->streaming != NULL ? decoder->streaming->relations :
											   decoder->relations,
				  haul_shapes_add(decoder->backlog->shapes, &description));
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(decoder->scratch);
}

static inline void
note_shape(HaulPgoutput *decoder, int shape)
{
	if (unlikely(!bms_is_member(shape, decoder->used_shapes)))
	{
		MemoryContext old_context =
			MemoryContextSwitchTo(GetMemoryChunkContext(decoder));

		decoder->used_shapes = bms_add_member(decoder->used_shapes, shape);
		decoder->new_shapes = lappend(
			decoder->new_shapes,
			unconstify(HaulShape *, haul_shapes_get(decoder->backlog->shapes, shape)));
		MemoryContextSwitchTo(old_context);
	}
}

static inline void
add_early(Streamed *streamed, HaulEntry entry, const char *body)
{
	if (unlikely(!bms_is_member(entry.shape, streamed->shapes)))
	{
		MemoryContext old_context = MemoryContextSwitchTo(streamed->memory);

		streamed->shapes = bms_add_member(streamed->shapes, entry.shape);
		MemoryContextSwitchTo(old_context);
	}

	entry.is_early = true;
	entry.number = ++streamed->changes.count;
	streamed->changes.has_truncate |= entry.kind == HAUL_ENTRY_TRUNCATE;
	haul_entry_write(streamed->changes.spool, &entry, body);
}

static inline void
add_committed(HaulPgoutput *decoder, HaulEntry entry, const char *body)
{
	note_shape(decoder, entry.shape);
	entry.is_early = false;
	entry.number = 0;
	entry.place = decoder->begin.place;
	entry.time = decoder->begin.time;
	haul_backlog_add(decoder->backlog, entry, body);
}

static inline void
add_change(HaulPgoutput *decoder, Oid source, HaulEntry entry, const char *body)
{
	Streamed *streamed = decoder->streaming;
	const KnownRelation *relation =
		hash_search(streamed != NULL ? streamed->relations : decoder->relations,
					&source, HASH_FIND, NULL);

	if (unlikely(relation == NULL || haul_pgoutput_is_between(decoder)))
		report_violation("a change with no table or no transaction");
	else
		entry.shape = relation->shape->number;

	if (streamed != NULL)
		add_early(streamed, entry, body);
	else if (!decoder->is_repeat)
		add_committed(decoder, entry, body);
}

static inline void
take_row_change(HaulPgoutput *decoder, HaulEntryKind kind, StringInfo message)
{
	Oid source = pq_getmsgint(message, sizeof(Oid));

	add_change(
		decoder, source,
		(HaulEntry){.body_len = message->len - message->cursor, .kind = (char) kind},
		message->data + message->cursor);
}

/* Those that CASCADE reached are among them, if they are published. */
static void
take_truncate(HaulPgoutput *decoder, StringInfo message)
{
	HaulEntry entry = {.kind = HAUL_ENTRY_TRUNCATE};
	bool cascades;
	List *sources =
		logicalrep_read_truncate(message, &cascades, &entry.restarts_identity);
	ListCell *cell;

	foreach(cell, sources)
		add_change(decoder, lfirst_oid(cell), entry, "");
	list_free(sources);
}

static void
begin_transaction(HaulPgoutput *decoder, XLogRecPtr commit_lsn, TimestampTz time)
{
	decoder->begin = (HaulEntry){.place = (int64) commit_lsn, .time = time};
	decoder->is_repeat = commit_lsn < decoder->position;
	decoder->in_transaction = true;
}

static void
end_transaction(HaulPgoutput *decoder, const LogicalRepCommitData *commit)
{
	decoder->in_transaction = false;
	if (decoder->is_repeat)
		return;
	haul_backlog_commit(decoder->backlog, 0, (int64) commit->end_lsn,
						commit->committime);
	decoder->position = commit->end_lsn;
	decoder->commit_time = commit->committime;
}

void
haul_pgoutput_advance(HaulPgoutput *decoder, XLogRecPtr position)
{
	if (position <= decoder->position)
		return;
	haul_backlog_commit(decoder->backlog, 0, (int64) position, 0);
	decoder->position = position;
}

/* Transactions in pieces */

static Streamed *
find_streamed(const HaulPgoutput *decoder, TransactionId xid)
{
	ListCell *cell;

	foreach(cell, decoder->streams)
	{
		if (((Streamed *) lfirst(cell))->xid == xid)
			return lfirst(cell);
	}
	return NULL;
}

static void
start_piece(HaulPgoutput *decoder, StringInfo message)
{
	bool is_first;
	TransactionId xid = logicalrep_read_stream_start(message, &is_first);
	MemoryContext old_context;
	Streamed *streamed;

	decoder->streaming = find_streamed(decoder, xid);
	if (is_first != (decoder->streaming == NULL))
		report_violation("the pieces of a transaction out of order");
	if (!is_first)
		return;

	old_context = MemoryContextSwitchTo(AllocSetContextCreate(
		decoder->memory, "pg_haul transaction", ALLOCSET_DEFAULT_SIZES));
	decoder->streaming = streamed = palloc(sizeof(Streamed));
	*streamed = (Streamed){xid,
						   CurrentMemoryContext,
						   {haul_spool_create_lasting(0)},
						   .relations = create_relations(CurrentMemoryContext)};
	initStringInfo(&streamed->switches);

	MemoryContextSwitchTo(decoder->memory);
	decoder->streams = lappend(decoder->streams, streamed);
	MemoryContextSwitchTo(old_context);
}

static inline void
note_subtransaction(Streamed *streamed, TransactionId xid)
{
	if (xid != streamed->last_xid)
		appendBinaryStringInfo(
			&streamed->switches,
			(char *) &(Switch){xid, false, haul_spool_size(streamed->changes.spool)},
			sizeof(Switch));
	streamed->last_xid = xid;
}

static int
count_switches(const Streamed *streamed)
{
	return streamed->switches.len / (int) sizeof(Switch);
}

static void
forget_streamed(HaulPgoutput *decoder, Streamed *streamed)
{
	decoder->streams = list_delete_ptr(decoder->streams, streamed);
	MemoryContextDelete(streamed->memory);
}

/* All that follows a subtransaction's first change is its own or its children's. */
static void
abort_streamed(HaulPgoutput *decoder, StringInfo message)
{
	TransactionId xid = pq_getmsgint(message, sizeof(TransactionId));
	TransactionId aborted = pq_getmsgint(message, sizeof(TransactionId));
	Streamed *streamed = find_streamed(decoder, xid);
	Switch *switches;

	if (streamed == NULL)
		return;
	if (aborted == xid)
	{
		forget_streamed(decoder, streamed);
		return;
	}

	/*
	 * A subtransaction's ID is after those of all that ended before it began, and
	 * before its children's, which may have made changes before it did.
	 */
	switches = (Switch *) streamed->switches.data;
	for (int i = count_switches(streamed) - 1;
		 i >= 0 && !TransactionIdPrecedes(switches[i].xid, aborted); i--)
	{
		haul_spool_truncate(streamed->changes.spool, switches[i].offset);
		streamed->has_rolled_back = true;
		streamed->switches.len = i * (int) sizeof(Switch);
	}

	/* The source describes them again. */
	hash_destroy(streamed->relations);
	streamed->relations = create_relations(streamed->memory);
}

static void
ask_about(HaulPgoutput *decoder, Streamed *streamed, Switch *switches, int count)
{
	List *xids = NIL;
	Bitmapset *rolled_back;

	haul_process_begin();
	if (decoder->inquirer == NULL)
		decoder->inquirer = haul_publisher_connect(decoder->feed, false,
												   GetMemoryChunkContext(decoder));

	for (int i = 0; i < count; i++)
		xids = lappend_oid(xids, switches[i].xid);
	rolled_back = haul_publisher_rolled_back(decoder->inquirer, xids);
	for (int i = -1; (i = bms_next_member(rolled_back, i)) >= 0;)
		streamed->has_rolled_back = switches[i].is_void = true;
	haul_process_commit();
}

static void
find_silent_aborts(HaulPgoutput *decoder, Streamed *streamed)
{
	Switch *switches = (Switch *) streamed->switches.data;
	int count = count_switches(streamed);
	int first = 0;

	while (first < count && switches[first].xid == streamed->xid)
		first++;
	for (; first < count; first += SWITCHES_PER_INQUIRY)
		ask_about(decoder, streamed, switches + first,
				  Min(count - first, SWITCHES_PER_INQUIRY));
}

static void
commit_streamed(HaulPgoutput *decoder, StringInfo message)
{
	LogicalRepCommitData commit;
	Streamed *streamed =
		find_streamed(decoder, logicalrep_read_stream_commit(message, &commit));
	HASH_SEQ_STATUS scan;
	const KnownRelation *relation;

	if (streamed == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_PROTOCOL_VIOLATION),
				 errmsg("the source committed a transaction that it never sent")));

	/* The source now counts them as known. */
	for (hash_seq_init(&scan, streamed->relations);
		 (relation = hash_seq_search(&scan)) != NULL;)
		know_relation(decoder->relations, relation->shape);

	begin_transaction(decoder, commit.commit_lsn, commit.committime);
	if (decoder->is_repeat)
	{
		end_transaction(decoder, &commit);
		forget_streamed(decoder, streamed);
		return;
	}

	find_silent_aborts(decoder, streamed);
	streamed->commit = commit;
	decoder->committed = streamed;
}

static void
copy_changes(HaulPgoutput *decoder, const Streamed *streamed)
{
	const Switch *next = (const Switch *) streamed->switches.data;
	const Switch *end = next + count_switches(streamed);
	HaulSpoolReader reader;
	const HaulEntry *entry;
	bool is_void = false;
	int64 at = 0;

	haul_spool_begin_read(&reader, haul_spool_from(streamed->changes.spool, 0));
	for (uint32 count = 1; (entry = haul_entry_read(&reader)) != NULL; count++)
	{
		for (; next < end && next->offset <= at; next++)
			is_void = next->is_void;
		if (!is_void)
			add_committed(decoder, *entry, haul_entry_body(entry));

		at += (int64) haul_entry_size(entry);
		if (count % HAUL_CHANGES_PER_PULSE == 0)
			haul_process_pulse();
	}
	haul_spool_end_read(&reader);
}

/* One that fills a backlog by itself becomes one as it is, and is written only once. */
bool
haul_pgoutput_deliver(HaulPgoutput *decoder)
{
	Streamed *streamed = decoder->committed;

	if (streamed->has_rolled_back ||
		haul_spool_size(streamed->changes.spool) < HAUL_BACKLOG_FULL_SIZE)
		copy_changes(decoder, streamed);
	else if (decoder->backlog->whole > 0)
		return false;
	else
	{
		for (int i = -1; (i = bms_next_member(streamed->shapes, i)) >= 0;)
			note_shape(decoder, i);
		haul_backlog_adopt(decoder->backlog, &streamed->changes, decoder->begin.place,
						   decoder->begin.time);
	}

	end_transaction(decoder, &streamed->commit);
	forget_streamed(decoder, streamed);
	decoder->committed = NULL;
	return true;
}

static inline bool
is_between_pieces(int type)
{
	return type == LOGICAL_REP_MSG_BEGIN || type == LOGICAL_REP_MSG_COMMIT ||
		   type == LOGICAL_REP_MSG_STREAM_START ||
		   type == LOGICAL_REP_MSG_STREAM_ABORT ||
		   type == LOGICAL_REP_MSG_STREAM_COMMIT;
}

void
haul_pgoutput_take(HaulPgoutput *decoder, StringInfo message)
{
	int type = pq_getmsgbyte(message);
	LogicalRepBeginData begin;
	LogicalRepCommitData commit;

	if (decoder->streaming != NULL && is_between_pieces(type))
		report_violation("the start or end of a transaction within a piece of one");
	if (decoder->streaming != NULL && type != LOGICAL_REP_MSG_STREAM_STOP &&
		type != LOGICAL_REP_MSG_ORIGIN)
		note_subtransaction(decoder->streaming,
							pq_getmsgint(message, sizeof(TransactionId)));

	switch (type)
	{
		case LOGICAL_REP_MSG_BEGIN:
			logicalrep_read_begin(message, &begin);
			begin_transaction(decoder, begin.final_lsn, begin.committime);
			break;
		case LOGICAL_REP_MSG_COMMIT:
			logicalrep_read_commit(message, &commit);
			end_transaction(decoder, &commit);
			break;
		case LOGICAL_REP_MSG_INSERT:
			take_row_change(decoder, HAUL_ENTRY_INSERT, message);
			break;
		case LOGICAL_REP_MSG_UPDATE:
			take_row_change(decoder, HAUL_ENTRY_UPDATE, message);
			break;
		case LOGICAL_REP_MSG_DELETE:
			take_row_change(decoder, HAUL_ENTRY_DELETE, message);
			break;
		case LOGICAL_REP_MSG_TRUNCATE:
			take_truncate(decoder, message);
			break;
		case LOGICAL_REP_MSG_RELATION:
			take_relation(decoder, message);
			break;
		case LOGICAL_REP_MSG_STREAM_START:
			start_piece(decoder, message);
			break;
		case LOGICAL_REP_MSG_STREAM_STOP:
			decoder->streaming = NULL;
			break;
		case LOGICAL_REP_MSG_STREAM_ABORT:
			abort_streamed(decoder, message);
			break;
		case LOGICAL_REP_MSG_STREAM_COMMIT:
			commit_streamed(decoder, message);
			break;
		case LOGICAL_REP_MSG_TYPE:
		case LOGICAL_REP_MSG_ORIGIN:
			break;
		default:
			report_violation("a message of an unknown type");
	}
}
