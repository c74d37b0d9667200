/*
 * fetch.c
 *		The rows of a query on another server, as one stream from several connections.
 *
 * The connections take the ranges in turn, and the stream has them in order.  Each
 * connection is read ahead only so far, and the other server then waits.  If that has
 * pg_haul too, it is asked for an extract instead, which costs it a quarter as much.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "common/guard.h"
#include "format/conversion.h"
#include "format/frame.h"
#include "transfer/fetch.h"
#include "transfer/ranges.h"

#define BLOCK_SIZE (256 * 1024)
#define MAX_BLOCKS_AHEAD 48

/* Under a snapshot, a table is safe from being emptied only if it was locked before. */
#define BEGIN_SHARED                                                                   \
	"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_tidscan = on; " \
	"SET LOCAL jit = off; LOCK TABLE %s IN ACCESS SHARE MODE"

#define CAN_EXTRACT                                                                                              \
	"SELECT true FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace "              \
	"JOIN pg_catalog.pg_extension e ON extname = 'pg_haul' AND extnamespace = n.oid "                            \
	"WHERE proname = 'extract' AND prosrc = 'haul_extract' AND pg_catalog.has_schema_privilege(n.oid, 'USAGE') " \
	"AND pg_catalog.has_function_privilege(p.oid, 'EXECUTE')"

typedef struct Lane
{
	HaulRemote *remote;
	int64 range; /* the one that it is receiving; past the last when it has no more */
	bool awaits_header;
	StringInfo filling; /* the last of the blocks, or NULL */
	List *blocks;		/* received and unread; a NULL ends a range */
} Lane;

struct HaulFetch
{
	HaulRemoteRequest request;
	MemoryContext memory;
	HaulRanges ranges;
	char *encoding; /* the other database's */
	bool extracts;
	bool is_binary;
	int workers;
	const char *snapshot;
	List *notes;

	int nlanes;
	Lane *lanes;
	int64 range; /* the one that is being read */
	List *spare_blocks;
	int trailer_left;
};

/* The query is the user's, and so must mean what it would in their own session. */
static HaulRemote *
connect_as_user(const HaulFetch *fetch)
{
	HaulRemote *remote = haul_remote_connect(&fetch->request, fetch->memory);

	haul_remote_run(remote, "RESET search_path; RESET row_security");
	return remote;
}

/* An enum is sent as its label. */
static bool
are_all_enums(HaulRemote *remote, const StringInfoData *types)
{
	return types->len == 0 ||
		   haul_remote_value(
			   remote,
			   psprintf(
				   "SELECT 1 FROM pg_catalog.pg_type WHERE oid IN (0%s) AND typtype <> 'e'",
				   types->data)) == NULL;
}

static HaulFetchedRow
describe_row(const HaulFetch *fetch, HaulRemote *remote)
{
	const PGresult *result = haul_remote_describe(remote, fetch->ranges.query);
	HaulFetchedRow row = {CreateTemplateTupleDesc(PQnfields(result)), true};
	StringInfoData others;

	if (PQnfields(result) == 0 || PQnparams(result) > 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the query must return columns, and can have no parameters")));

	initStringInfo(&others);
	for (int i = 0; i < PQnfields(result); i++)
	{
		Oid type = PQftype(result, i);
		bool is_shared = type < FirstGenbkiObjectId &&
						 SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(type)) &&
						 haul_conversion_has_plain_binary(type);
		const char *name = PQfname(result, i);

		TupleDescInitEntry(
			row.fields, (AttrNumber) (i + 1),
			pnstrdup(name, pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1)),
			is_shared ? type : TEXTOID, is_shared ? PQfmod(result, i) : -1, 0);
		if (!is_shared)
			appendStringInfo(&others, ", %u", type);
	}
	row.may_be_binary = are_all_enums(remote, &others);
	return row;
}

HaulFetch *
haul_fetch_prepare(const char *server, const char *query, HaulFetchedRow *row)
{
	HaulFetch *fetch = palloc(sizeof(HaulFetch));
	HaulRemote *remote;

	*fetch = (HaulFetch){{server, GetUserId(), "pg_haul transfer"},
						 CurrentMemoryContext,
						 .nlanes = 1,
						 .lanes = palloc0(sizeof(Lane))};
	remote = fetch->lanes->remote = connect_as_user(fetch);
	fetch->encoding = haul_remote_value(remote, "SHOW server_encoding");
	fetch->extracts = haul_remote_value(remote, CAN_EXTRACT) != NULL;
	query = haul_ranges_bare_query(query);
	fetch->ranges = fetch->extracts ? (HaulRanges){query, .count = 1} :
									  haul_ranges_consider(remote, query);

	/*
	 * Otherwise its snapshot is that of the COPY, by when describing it has taken
	 * locks.
	 */
	haul_remote_run(remote, fetch->ranges.table != NULL ?
								psprintf(BEGIN_SHARED, fetch->ranges.table) :
								"BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY");
	*row = describe_row(fetch, remote);
	if (fetch->ranges.table != NULL)
		haul_ranges_measure(&fetch->ranges, remote);

	/* Bytes in SQL_ASCII are taken to be ours, unless an option says what they are. */
	if (strcmp(fetch->encoding, GetDatabaseEncodingName()) != 0)
		row->encoding = strcmp(fetch->encoding, "SQL_ASCII") == 0 ?
							GetDatabaseEncodingName() :
							fetch->encoding;
	return fetch;
}

/* It must not queue behind a session that is waiting for the first connection. */
static void
add_lane(void *argument)
{
	HaulFetch *fetch = argument;
	Lane *lane = &fetch->lanes[fetch->nlanes];

	lane->remote = connect_as_user(fetch);
	haul_remote_run(
		lane->remote,
		psprintf(
			BEGIN_SHARED
			" NOWAIT; SET TRANSACTION SNAPSHOT %s; SET LOCAL max_parallel_workers_per_gather = 0",
			fetch->ranges.table, quote_literal_cstr(fetch->snapshot)));
	fetch->nlanes++;
}

static void
add_lanes(HaulFetch *fetch, int wanted)
{
	ErrorData *error = NULL;

	fetch->snapshot = haul_remote_value(fetch->lanes->remote,
										"SELECT pg_catalog.pg_export_snapshot()");
	fetch->lanes = repalloc(fetch->lanes, sizeof(Lane) * wanted);
	memset(fetch->lanes + 1, 0, sizeof(Lane) * (wanted - 1));
	while (fetch->nlanes < wanted && error == NULL)
		error = haul_guard_catch(add_lane, fetch);
	if (error == NULL)
		return;

	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	if (fetch->lanes[fetch->nlanes].remote != NULL)
		haul_remote_close(fetch->lanes[fetch->nlanes].remote);
	fetch->notes =
		lappend(fetch->notes, psprintf("there were only %d of %d connections: %s",
									   fetch->nlanes, wanted, error->message));
	haul_guard_forget(error);
}

static char *
spell_statement(const HaulFetch *fetch, const char *query, bool has_header)
{
	if (fetch->extracts)
		return psprintf(
			"SELECT FROM haul.extract(%s, 'stdout', workers => %d, options => "
			"pg_catalog.jsonb_build_object('format', '%s', 'header', %s, 'encoding', %s))",
			quote_literal_cstr(query), fetch->workers,
			fetch->is_binary ? "binary" : "csv", has_header ? "true" : "false",
			quote_literal_cstr(fetch->encoding));
	if (fetch->is_binary)
		return psprintf("COPY (%s\n) TO STDOUT (FORMAT binary)", query);
	return psprintf("COPY (%s\n) TO STDOUT (FORMAT csv, HEADER %s, ENCODING %s)", query,
					has_header ? "true" : "false", quote_literal_cstr(fetch->encoding));
}

static void
ask_for_range(const HaulFetch *fetch, Lane *lane, int64 range)
{
	char *query;
	char *statement;

	lane->range = range;
	if (range >= fetch->ranges.count)
		return;

	query = haul_ranges_query(&fetch->ranges, range);
	statement = spell_statement(fetch, query, !fetch->is_binary && range == 0);
	lane->awaits_header = fetch->is_binary;
	haul_remote_begin_copy(lane->remote, statement);
	pfree(statement);
	pfree(query);
}

static void
keep(HaulFetch *fetch, Lane *lane, const char *bytes, int len)
{
	if (lane->filling == NULL || lane->filling->maxlen - lane->filling->len <= len)
	{
		if (fetch->spare_blocks == NIL)
			fetch->spare_blocks = list_make1(makeStringInfo());
		lane->filling = llast(fetch->spare_blocks);
		fetch->spare_blocks = list_delete_last(fetch->spare_blocks);
		resetStringInfo(lane->filling);
		enlargeStringInfo(lane->filling, Max(len, BLOCK_SIZE - 1));
		lane->blocks = lappend(lane->blocks, lane->filling);
	}
	memcpy(lane->filling->data + lane->filling->len, bytes, len);
	lane->filling->len += len;
}

/*
 * In format binary a message is whole rows or the trailer, and the first has the
 * header. The stream has only one header and trailer.
 */
static void
keep_message(HaulFetch *fetch, Lane *lane, const StringInfoData *message)
{
	int start = lane->awaits_header ? HAUL_COPY_HEADER_LEN : 0;

	if (lane->awaits_header && lane->range == 0)
		keep(fetch, lane, message->data, Min(start, message->len));
	lane->awaits_header = false;
	if (message->len - start > (fetch->is_binary ? HAUL_COPY_TRAILER_LEN : 0))
		keep(fetch, lane, message->data + start, message->len - start);
}

/* Takes what has arrived, without waiting. */
static void
receive(HaulFetch *fetch, Lane *lane)
{
	while (lane->range < fetch->ranges.count &&
		   list_length(lane->blocks) < MAX_BLOCKS_AHEAD)
	{
		StringInfoData message;
		HaulReceipt receipt = haul_remote_receive(lane->remote, &message);

		if (receipt == HAUL_RECEIVED_NOTHING_YET)
			return;
		if (receipt == HAUL_RECEIVED_MESSAGE)
			keep_message(fetch, lane, &message);
		else
		{
			lane->blocks = lappend(lane->blocks, lane->filling = NULL);
			ask_for_range(fetch, lane, lane->range + fetch->nlanes);
		}
	}
}

/* Returns 0 if the current range has nothing just now, or has ended. */
static int
read_kept(HaulFetch *fetch, Lane *lane, char *buffer, int size)
{
	StringInfo block = linitial(lane->blocks);

	if (block == NULL)
	{
		lane->blocks = list_delete_first(lane->blocks);
		fetch->range++;
		return 0;
	}

	size = Min(size, block->len - block->cursor);
	memcpy(buffer, block->data + block->cursor, size);
	block->cursor += size;
	if (block->cursor < block->len)
		return size;

	lane->blocks = list_delete_first(lane->blocks);
	lane->filling = block != lane->filling ? lane->filling : NULL;
	if (block->maxlen <= BLOCK_SIZE)
		fetch->spare_blocks = lappend(fetch->spare_blocks, block);
	else
	{
		pfree(block->data);
		pfree(block);
	}
	return size;
}

/* A HaulReadFunction. */
static int
supply(void *argument, char *buffer, int size)
{
	HaulFetch *fetch = argument;
	MemoryContext old_context = MemoryContextSwitchTo(fetch->memory);
	int count = 0;

	while (count == 0 && fetch->range < fetch->ranges.count)
	{
		Lane *current = &fetch->lanes[fetch->range % fetch->nlanes];

		CHECK_FOR_INTERRUPTS();
		for (Lane *lane = fetch->lanes; lane < fetch->lanes + fetch->nlanes; lane++)
			receive(fetch, lane);
		if (current->blocks != NIL)
			count = read_kept(fetch, current, buffer, size);
		else
			haul_remote_wait(current->remote);
	}
	MemoryContextSwitchTo(old_context);

	if (count == 0 && fetch->trailer_left > 0)
		buffer[count++] = HAUL_COPY_TRAILER[--fetch->trailer_left];
	return count;
}

HaulSources *
haul_fetch_start(HaulFetch *fetch, bool is_binary, int max_connections)
{
	int wanted = (int) Min(max_connections, fetch->ranges.count);

	if (wanted > 1)
		add_lanes(fetch, wanted);
	if (max_connections > 1 && fetch->ranges.reason != NULL)
		fetch->notes =
			lappend(fetch->notes, psprintf("the query ran on one connection, since %s",
										   fetch->ranges.reason));

	fetch->is_binary = is_binary;
	fetch->workers = max_connections;
	fetch->trailer_left = is_binary ? HAUL_COPY_TRAILER_LEN : 0;
	for (int i = 0; i < fetch->nlanes; i++)
		ask_for_range(fetch, &fetch->lanes[i], i);
	return haul_sources_from_function(
		supply, fetch, psprintf("the query on %s", fetch->request.server));
}

List *
haul_fetch_finish(HaulFetch *fetch)
{
	for (int i = 0; i < fetch->nlanes; i++)
	{
		haul_remote_run(fetch->lanes[i].remote, "COMMIT");
		haul_remote_close(fetch->lanes[i].remote);
	}
	return fetch->notes;
}
