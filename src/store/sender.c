/*
 * sender.c
 *		Send a load's rows to the shards of postgres_fdw, by COPY.
 *
 * Each server has one COPY open, so all of them work while more rows are made.  Shards
 * that share a server take turns.  The format is text, as with the wrapper itself,
 * since a column need not have the same type at both ends.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "output/formatter.h"
#include "shard/commit.h"
#include "store/sender.h"

/* Small enough for a socket's buffer, so that a busy server holds up no other. */
#define PIECE_SIZE (32 * 1024)

/* For the rows that wait for their turn: all together, and those of one shard. */
#define WAITING_BUDGET (32 * 1024 * 1024)
#define MAX_WAITING (2 * 1024 * 1024)

/* A server reports a bad row only when the COPY ends. */
#define MAX_COPY_SIZE (32 * 1024 * 1024)

/* COPY would fail on a view or under row security, and pass over a rule. */
#define TAKES_COPY                                                                     \
	"SELECT relkind <> 'v' AND NOT relhasrules AND NOT row_security_active(oid) "      \
	"FROM pg_catalog.pg_class WHERE oid = %s::pg_catalog.regclass"

typedef struct Outlet Outlet;

typedef struct Server
{
	Oid id;
	MemoryContext memory; /* of the statement */
	Outlet *open;		  /* whose COPY that is, or NULL */
	HaulRemote *remote;
	StringInfoData origins;
	Size size;
} Server;

struct Outlet
{
	HaulShard *shard;
	Server *server;
	char *into; /* the table and its columns */
	bool is_examined;
	bool takes_copy;

	StringInfoData rows;
	StringInfoData origins;
};

struct HaulSender
{
	TupleDesc whole;
	const HaulRouter *router;
	Oid user;
	HaulPosition *position;
	MemoryContext memory;
	MemoryContext scratch;
	HaulFormatter *formatter;
	List *columns;

	Outlet **by_leaf; /* NULL until it gets a row */
	List *outlets;
	List *servers;
	int max_waiting;
	bool expects_queries;

	/* Since the last drain. */
	int64 added;
	int64 stored;
};

static Server *
find_server(HaulSender *sender, Oid id)
{
	Server *server;
	ListCell *cell;

	foreach(cell, sender->servers)
	{
		if (((Server *) lfirst(cell))->id == id)
			return lfirst(cell);
	}
	server = palloc(sizeof(Server));
	*server = (Server){id, AllocSetContextCreate(sender->memory, "pg_haul shard",
												 ALLOCSET_SMALL_SIZES)};
	sender->servers = lappend(sender->servers, server);
	return server;
}

static pg_noinline Outlet *
open_outlet(HaulSender *sender, int leaf)
{
	MemoryContext old_context = MemoryContextSwitchTo(sender->memory);
	Outlet *outlet = palloc0(sizeof(Outlet));
	StringInfoData names;
	ListCell *cell;

	outlet->shard =
		haul_shard_describe(sender->router->leaves[leaf], sender->whole, sender->user);
	outlet->server = find_server(sender, outlet->shard->server);
	initStringInfo(&names);
	foreach(cell, sender->columns)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 outlet->shard->columns[lfirst_int(cell)]);
	outlet->into = psprintf("%s (%s)", outlet->shard->name, names.data);
	initStringInfo(&outlet->rows);
	initStringInfo(&outlet->origins);

	sender->outlets = lappend(sender->outlets, outlet);
	sender->max_waiting =
		Min(MAX_WAITING, Max(WAITING_BUDGET / sender->outlets->length, PIECE_SIZE));
	MemoryContextSwitchTo(old_context);
	return sender->by_leaf[leaf] = outlet;
}

static inline bool
is_due(const HaulSender *sender, const Outlet *outlet)
{
	const Outlet *open = outlet->server->open;
	bool waits = sender->expects_queries || (open != NULL && open != outlet);

	return outlet->rows.len >= (waits ? sender->max_waiting : PIECE_SIZE);
}

bool
haul_sender_add(HaulSender *sender, int leaf, const Datum *values, const bool *isnull,
				HaulOrigin origin)
{
	Outlet *outlet = sender->by_leaf[leaf] != NULL ? sender->by_leaf[leaf] :
													 open_outlet(sender, leaf);
	MemoryContext old_context = MemoryContextSwitchTo(sender->scratch);

	haul_formatter_add(sender->formatter, values, isnull, &outlet->rows);
	appendBinaryStringInfoNT(&outlet->origins, (char *) &origin, sizeof(origin));
	sender->added++;
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(sender->scratch);
	return is_due(sender, outlet);
}

/* In any language, the context has "COPY table," and then the number of the line. */
static void
find_culprit(HaulSender *sender, const Server *server, const PGresult *result)
{
	const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);
	char *start = psprintf("COPY %s,", server->open->shard->bare_name);
	const char *at = context != NULL ? strstr(context, start) : NULL;
	const HaulOrigin *origins = (HaulOrigin *) server->origins.data;
	long line;

	if (at == NULL)
		return;
	at += strlen(start);
	line = strtol(at + strcspn(at, "0123456789"), NULL, 10);
	if (line > 0 && line <= (long) (server->origins.len / sizeof(HaulOrigin)))
		haul_position_set_line(sender->position, origins[line - 1].source,
							   origins[line - 1].line);
}

static void
count_stored(HaulSender *sender, const PGresult *result)
{
	sender->stored += pg_strtoint64(PQcmdTuples(unconstify(PGresult *, result)));
}

static void
close_statement(Server *server)
{
	server->open = NULL;
	MemoryContextReset(server->memory);
}

/* Its end must have been sent. */
static void
await_copy(HaulSender *sender, Server *server)
{
	const PGresult *result = haul_remote_await_put(server->remote);

	find_culprit(sender, server, result);
	haul_remote_check(server->remote);
	count_stored(sender, result);
	close_statement(server);
}

static void
end_copy(HaulSender *sender, Server *server)
{
	haul_remote_end_put(server->remote);
	await_copy(sender, server);
}

/* A string constant has the escapes of COPY's text, but for \v. */
static char *
write_insert(const Outlet *outlet)
{
	const char *end = outlet->rows.data + outlet->rows.len;
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "INSERT INTO %s OVERRIDING SYSTEM VALUE VALUES (",
					 outlet->into);
	for (const char *at = outlet->rows.data; at < end; at++)
	{
		bool isnull = at[0] == '\\' && at[1] == 'N';

		appendStringInfoString(&text, isnull ? "NULL" : "E'");
		for (at += isnull ? 2 : 0; *at != '\t' && *at != '\n'; at++)
		{
			if (*at == '\\' || *at == '\'')
				appendStringInfoCharMacro(&text, '\\');
			if (*at == '\\' && *++at == 'v')
				appendStringInfoString(&text, "013");
			else
				appendStringInfoCharMacro(&text, *at);
		}
		appendStringInfoString(&text, isnull ? "" : "'");
		appendStringInfoString(&text, *at == '\t' ? ", " : at + 1 < end ? "), (" : ")");
	}
	return text.data;
}

/* It begins a COPY, or else inserts the rows that there are now. */
static void
begin_statement(HaulSender *sender, Outlet *outlet)
{
	Server *server = outlet->server;
	MemoryContext old_context = MemoryContextSwitchTo(server->memory);

	server->remote = haul_commit_connect(outlet->shard);
	if (!outlet->is_examined)
		outlet->takes_copy =
			*haul_remote_value(
				server->remote,
				psprintf(TAKES_COPY, quote_literal_cstr(outlet->shard->name))) == 't';
	outlet->is_examined = true;

	if (outlet->takes_copy)
		haul_remote_begin_put(server->remote,
							  psprintf("COPY %s FROM STDIN", outlet->into));
	else
		count_stored(sender, haul_remote_run(server->remote, write_insert(outlet)));
	initStringInfo(&server->origins);
	server->open = outlet;
	server->size = 0;
	MemoryContextSwitchTo(old_context);
}

static void
send_rows(HaulSender *sender, Outlet *outlet)
{
	Server *server = outlet->server;

	if (server->open != NULL &&
		(server->open != outlet || server->size >= MAX_COPY_SIZE))
		end_copy(sender, server);
	if (server->open == NULL)
		begin_statement(sender, outlet);

	if (outlet->takes_copy)
	{
		appendBinaryStringInfoNT(&server->origins, outlet->origins.data,
								 outlet->origins.len);
		haul_remote_put(server->remote, outlet->rows.data, outlet->rows.len);
		server->size += outlet->rows.len + outlet->origins.len;
	}
	else
		close_statement(server);
	outlet->rows.len = outlet->origins.len = 0;
}

static void
end_copies(HaulSender *sender)
{
	ListCell *cell;

	/* All are told before any is waited for. */
	foreach(cell, sender->servers)
	{
		if (((Server *) lfirst(cell))->open != NULL)
			haul_remote_end_put(((Server *) lfirst(cell))->remote);
	}
	foreach(cell, sender->servers)
	{
		if (((Server *) lfirst(cell))->open != NULL)
			await_copy(sender, lfirst(cell));
	}
}

void
haul_sender_expect_queries(HaulSender *sender)
{
	sender->expects_queries = true;
}

void
haul_sender_send(HaulSender *sender)
{
	ListCell *cell;

	foreach(cell, sender->outlets)
	{
		if (is_due(sender, lfirst(cell)))
			send_rows(sender, lfirst(cell));
	}
	if (sender->expects_queries)
		end_copies(sender);
}

void
haul_sender_drain(HaulSender *sender, int64 *stored, int64 *dropped)
{
	ListCell *cell;

	foreach(cell, sender->outlets)
	{
		if (((Outlet *) lfirst(cell))->rows.len > 0)
			send_rows(sender, lfirst(cell));
	}
	end_copies(sender);

	/* A rule can make a statement count any number of rows. */
	*stored += Min(sender->stored, sender->added);
	*dropped += Max(sender->added - sender->stored, 0);
	sender->added = sender->stored = 0;
}

void
haul_sender_forget(HaulSender *sender)
{
	ListCell *cell;

	foreach(cell, sender->outlets)
		((Outlet *) lfirst(cell))->rows.len = ((Outlet *) lfirst(cell))->origins.len =
			0;
	foreach(cell, sender->servers)
		close_statement(lfirst(cell));
	sender->added = sender->stored = 0;
}

List *
haul_sender_columns(TupleDesc desc)
{
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			!TupleDescAttr(desc, i)->attgenerated)
			columns = lappend_int(columns, i);
	}
	return columns;
}

HaulSender *
haul_sender_create(Relation rel, const HaulRouter *router, Oid user,
				   HaulPosition *position)
{
	HaulSender *sender = palloc(sizeof(HaulSender));
	TupleDesc whole = CreateTupleDescCopyConstr(RelationGetDescr(rel));
	char *options = psprintf("{\"format\": \"text\", \"encoding\": \"%s\"}",
							 GetDatabaseEncodingName());
	TupleDesc desc;
	ListCell *cell;

	*sender = (HaulSender){whole,
						   router,
						   user,
						   position,
						   CurrentMemoryContext,
						   AllocSetContextCreate(CurrentMemoryContext, "pg_haul row",
												 ALLOCSET_DEFAULT_SIZES),
						   .columns = haul_sender_columns(whole),
						   .by_leaf = palloc0(sizeof(Outlet *) * router->nleaves)};

	desc = CreateTemplateTupleDesc(list_length(sender->columns));
	foreach(cell, sender->columns)
		TupleDescCopyEntry(desc, (AttrNumber) (foreach_current_index(cell) + 1), whole,
						   (AttrNumber) (lfirst_int(cell) + 1));

	sender->formatter = haul_formatter_create(
		desc, desc,
		haul_options_read_for_writing(
			DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(options)))));
	return sender;
}
