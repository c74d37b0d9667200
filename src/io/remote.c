/*
 * remote.c
 *		A connection to another PostgreSQL server, by a server of postgres_fdw.
 *
 * That wrapper's validator keeps ordinary users from options that name the server's
 * files, and its rule on passwords is kept here: they must give one, and the other
 * server must ask for it.  Else they could pass for the operating system user.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/compat.h"
#include "io/loan.h"
#include "io/remote.h"

#define WAIT_MILLISECONDS 1000
#define MAX_PARAMETERS 128

/*
 * Values must read back the same, and nothing may be cut short or left out.  It is one
 * statement, as some releases take no more on a replication connection.
 */
static const char *const session_settings =
	"SELECT pg_catalog.set_config(name, value, false) FROM (VALUES "
	"('search_path', ''), ('datestyle', 'ISO'), ('intervalstyle', 'postgres'), "
	"('extra_float_digits', '3'), ('bytea_output', 'hex'), ('row_security', 'off'), "
	"('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'), "
	"('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0')) "
	"AS s (name, value) WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

struct HaulRemote
{
	PGconn *connection;
	char *server;
	bool replicates;
	bool is_borrowed;
	void (*on_wait)(void);
	MemoryContextCallback closer;

	/* What libpq has allocated for us. */
	PGresult *result;
	char *received;

	bool is_copying;
	StringInfoData unread; /* of the last message */
};

typedef struct Parameters
{
	int count;
	const char *names[MAX_PARAMETERS + 1];
	const char *values[MAX_PARAMETERS + 1];
	bool needs_password;
	bool has_password;
	int timeout;
} Parameters;

static void
report_lost(const HaulRemote *remote, int code, const char *what)
{
	ereport(ERROR,
			(errcode(code), errmsg("%s server \"%s\"", what, remote->server),
			 errdetail_internal("%s", pchomp(PQerrorMessage(remote->connection)))));
}

static void
check_connection(const HaulRemote *remote, bool succeeded)
{
	if (!succeeded)
		report_lost(remote, ERRCODE_CONNECTION_FAILURE, "lost the connection to");
}

void
haul_remote_check(const HaulRemote *remote)
{
	ExecStatusType status = PQresultStatus(remote->result);
	const char *state = PQresultErrorField(remote->result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(remote->result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(remote->result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(remote->result, PG_DIAG_MESSAGE_HINT);

	if (status != PGRES_FATAL_ERROR && status != PGRES_BAD_RESPONSE)
		return;
	if (state == NULL || strlen(state) != 5 || message == NULL)
		report_lost(remote, ERRCODE_CONNECTION_FAILURE, "lost the connection to");
	else
		ereport(ERROR, (errcode(MAKE_SQLSTATE(state[0], state[1], state[2], state[3],
											  state[4])),
						errmsg("server \"%s\" says: %s", remote->server, message),
						detail != NULL ? errdetail_internal("%s", detail) : 0,
						hint != NULL ? errhint("%s", hint) : 0));
}

/* Returns whether the socket is ready. */
static bool
wait_for(const HaulRemote *remote, int event)
{
	int events = WaitLatchOrSocket(
		MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH | event,
		PQsocket(remote->connection), WAIT_MILLISECONDS, PG_WAIT_EXTENSION);

	if (events & WL_LATCH_SET)
		ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	if (remote->on_wait != NULL)
		remote->on_wait();
	return (events & event) != 0;
}

void
haul_remote_wait(HaulRemote *remote)
{
	check_connection(remote, PQsocket(remote->connection) >= 0);
	wait_for(remote, WL_SOCKET_READABLE);
}

/* A later parameter overrides an earlier one. */
static void
add_parameter(Parameters *parameters, const char *name, const char *value)
{
	if (parameters->count == MAX_PARAMETERS)
		elog(ERROR, "too many connection options");
	parameters->names[parameters->count] = name;
	parameters->values[parameters->count++] = value;
}

static bool
is_for_libpq(const char *name)
{
	static PQconninfoOption *known;
	const PQconninfoOption *option;

	if (known == NULL && (known = PQconndefaults()) == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY),
						errmsg("could not get libpq's options")));
	for (option = known; option->keyword != NULL && strcmp(option->keyword, name) != 0;)
		option++;
	return option->keyword != NULL;
}

static void
add_options(Parameters *parameters, List *options)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);
		const char *value = defGetString(option);

		if (strcmp(option->defname, "password_required") == 0)
			parameters->needs_password &= defGetBoolean(option);
		else if (strcmp(option->defname, "connect_timeout") == 0)
			parameters->timeout = (int) strtol(value, NULL, 10);
		else if (is_for_libpq(option->defname))
			add_parameter(parameters, option->defname, value);
		parameters->has_password |=
			strcmp(option->defname, "password") == 0 && value[0] != '\0';
	}
}

static void
look_up_parameters(const HaulRemoteRequest *request, Parameters *parameters)
{
	ForeignServer *server = GetForeignServerByName(request->server, false);
	AclResult usage = haul_compat_check_server_usage(server->serverid, request->role);

	if (usage != ACLCHECK_OK)
		aclcheck_error(usage, OBJECT_FOREIGN_SERVER, request->server);
	if (strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, "postgres_fdw") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("server \"%s\" is not one of postgres_fdw", request->server)));

	/* So that a server that vanishes is given up within a minute. */
	add_parameter(parameters, "keepalives_idle", "30");
	add_parameter(parameters, "keepalives_interval", "10");
	add_parameter(parameters, "keepalives_count", "3");

	add_options(parameters, server->options);
	add_options(parameters, GetUserMapping(request->role, server->serverid)->options);
	add_parameter(parameters, "fallback_application_name", request->application);
	add_parameter(parameters, "client_encoding", GetDatabaseEncodingName());
	add_parameter(parameters, "replication",
				  request->replicates ? "database" : "false");
}

static void
require_password(const HaulRemote *remote, bool has_one, const char *detail)
{
	if (!has_one)
		ereport(
			ERROR,
			(errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			 errmsg("a password is required for server \"%s\"", remote->server),
			 errdetail_internal("%s", detail),
			 errhint(
				 "A superuser can waive it with the user mapping's option \"password_required\".")));
}

static void
await_connection(HaulRemote *remote, int timeout)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout * INT64CONST(1000));
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;

	while (status != PGRES_POLLING_OK)
	{
		if (status == PGRES_POLLING_FAILED ||
			PQstatus(remote->connection) == CONNECTION_BAD)
			report_lost(remote, ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
						"could not connect to");
		if (timeout > 0 && GetCurrentTimestamp() > deadline)
			report_lost(remote, ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
						"timed out connecting to");
		if (wait_for(remote, status == PGRES_POLLING_READING ? WL_SOCKET_READABLE :
															   WL_SOCKET_WRITEABLE))
			status = PQconnectPoll(remote->connection);
	}
}

static void
free_results(void *argument)
{
	const HaulRemote *remote = argument;

	PQclear(remote->result);
	PQfreemem(remote->received);
}

HaulRemote *
haul_remote_borrow(PGconn *connection, const char *server)
{
	HaulRemote *remote = palloc(sizeof(HaulRemote));

	*remote = (HaulRemote){connection, pstrdup(server), .is_borrowed = true,
						   .closer = {free_results, remote}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &remote->closer);
	return remote;
}

void
haul_remote_close(HaulRemote *remote)
{
	if (remote->connection == NULL)
		return;

	/*
	 * The other server would notice that we are gone only once it had something to
	 * send.
	 */
	if (PQtransactionStatus(remote->connection) == PQTRANS_ACTIVE &&
		!(remote->is_copying && remote->replicates) && !proc_exit_inprogress)
		haul_loan_cancel(remote->connection);
	free_results(remote);
	PQfinish(remote->connection);
	remote->connection = NULL;
	ReleaseExternalFD();
}

static void
close_with_memory(void *remote)
{
	haul_remote_close(remote);
}

static void
log_notice(void *unused, const char *notice)
{
	elog(DEBUG1, "%s", notice);
}

HaulRemote *
haul_remote_connect(const HaulRemoteRequest *request, MemoryContext memory)
{
	HaulRemote *remote = MemoryContextAllocZero(memory, sizeof(HaulRemote));
	Parameters parameters = {.needs_password = !superuser_arg(request->role),
							 .timeout = request->timeout};

	remote->server = MemoryContextStrdup(memory, request->server);
	remote->replicates = request->replicates;
	remote->on_wait = request->on_wait;
	look_up_parameters(request, &parameters);
	require_password(remote, parameters.has_password || !parameters.needs_password,
					 "The user mapping of a role that is no superuser must have one.");

	remote->connection =
		PQconnectStartParams(parameters.names, parameters.values, false);
	if (remote->connection == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	ReserveExternalFD();
	remote->closer = (MemoryContextCallback){.func = close_with_memory, .arg = remote};
	MemoryContextRegisterResetCallback(memory, &remote->closer);
	PQsetNoticeProcessor(remote->connection, log_notice, NULL);

	await_connection(remote, parameters.timeout);
	require_password(remote,
					 PQconnectionUsedPassword(remote->connection) ||
						 !parameters.needs_password,
					 "That server must ask for one if the role here is no superuser.");
	haul_remote_run(remote, session_settings);
	return remote;
}

int
haul_remote_version(const HaulRemote *remote)
{
	return PQserverVersion(remote->connection);
}

/* Returns false, and keeps the last result, if there is no other. */
static bool
next_unchecked_result(HaulRemote *remote)
{
	PGresult *result;

	/* If it fails, the result says why. */
	while (PQisBusy(remote->connection))
	{
		haul_remote_wait(remote);
		if (!PQconsumeInput(remote->connection))
			break;
	}

	result = PQgetResult(remote->connection);
	if (result == NULL)
		return false;
	PQclear(remote->result);
	remote->result = result;
	remote->is_copying = PQresultStatus(result) == PGRES_COPY_OUT ||
						 PQresultStatus(result) == PGRES_COPY_BOTH ||
						 PQresultStatus(result) == PGRES_COPY_IN;
	return true;
}

static bool
next_result(HaulRemote *remote)
{
	if (!next_unchecked_result(remote))
		return false;
	haul_remote_check(remote);
	return true;
}

static void
finish_statement(HaulRemote *remote)
{
	while (next_result(remote) && !remote->is_copying)
		;
}

const PGresult *
haul_remote_run(HaulRemote *remote, const char *statement)
{
	check_connection(remote, PQsendQuery(remote->connection, statement));
	finish_statement(remote);
	return remote->result;
}

char *
haul_remote_value(HaulRemote *remote, const char *query)
{
	const PGresult *result = haul_remote_run(remote, query);

	return PQntuples(result) == 0 || PQgetisnull(result, 0, 0) ?
			   NULL :
			   pstrdup(PQgetvalue(result, 0, 0));
}

void
haul_remote_begin_rows(HaulRemote *remote, const char *query)
{
	check_connection(remote, PQsendQuery(remote->connection, query) &&
								 PQsetSingleRowMode(remote->connection));
}

const PGresult *
haul_remote_next_row(HaulRemote *remote)
{
	CHECK_FOR_INTERRUPTS();
	while (next_result(remote))
	{
		if (PQresultStatus(remote->result) == PGRES_SINGLE_TUPLE)
			return remote->result;
	}
	return NULL;
}

const PGresult *
haul_remote_describe(HaulRemote *remote, const char *query)
{
	check_connection(remote, PQsendPrepare(remote->connection, "", query, 0, NULL));
	finish_statement(remote);
	check_connection(remote, PQsendDescribePrepared(remote->connection, ""));
	finish_statement(remote);
	return remote->result;
}

void
haul_remote_begin_copy(HaulRemote *remote, const char *statement)
{
	check_connection(remote, PQsendQuery(remote->connection, statement));
	if (remote->is_borrowed)
		haul_loan_begin(remote->connection);
}

static bool
has_copy_begun(HaulRemote *remote)
{
	if (PQconsumeInput(remote->connection) && PQisBusy(remote->connection))
		return false;
	finish_statement(remote);
	return true;
}

HaulReceipt
haul_remote_receive(HaulRemote *remote, StringInfo message)
{
	int len;

	if (unlikely(!remote->is_copying) && !has_copy_begun(remote))
		return HAUL_RECEIVED_NOTHING_YET;
	PQfreemem(remote->received);
	len = PQgetCopyData(remote->connection, &remote->received, true);
	if (len == 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (remote->on_wait != NULL)
			remote->on_wait();
		check_connection(remote, PQconsumeInput(remote->connection));
		len = PQgetCopyData(remote->connection, &remote->received, true);
	}

	if (likely(len > 0))
	{
		*message = (StringInfoData){remote->received, len, len + 1, 0};
		return HAUL_RECEIVED_MESSAGE;
	}
	if (len == 0)
		return HAUL_RECEIVED_NOTHING_YET;

	check_connection(remote, len == -1);
	finish_statement(remote);
	haul_loan_end(remote->connection);
	return HAUL_RECEIVED_END;
}

void
haul_remote_send(HaulRemote *remote, const StringInfoData *message)
{
	if (PQputCopyData(remote->connection, message->data, message->len) > 0)
		(void) PQflush(remote->connection);
}

int
haul_remote_read(void *remote, char *buffer, int size)
{
	StringInfo unread = &((HaulRemote *) remote)->unread;

	while (unread->cursor == unread->len)
	{
		HaulReceipt receipt = haul_remote_receive(remote, unread);

		if (receipt == HAUL_RECEIVED_END)
			return 0;
		if (receipt == HAUL_RECEIVED_NOTHING_YET)
			haul_remote_wait(remote);
	}

	size = Min(size, unread->len - unread->cursor);
	memcpy(buffer, unread->data + unread->cursor, size);
	unread->cursor += size;
	return size;
}

void
haul_remote_begin_put(HaulRemote *remote, const char *statement)
{
	haul_remote_begin_copy(remote, statement);
	finish_statement(remote);
	check_connection(remote, PQsetnonblocking(remote->connection, true) == 0);
}

/* The other server may have to be rid of notices before it reads on. */
static void
flush_output(HaulRemote *remote)
{
	int status;

	while ((status = PQflush(remote->connection)) > 0)
	{
		wait_for(remote, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE);
		check_connection(remote, PQconsumeInput(remote->connection));
	}
	check_connection(remote, status == 0);
}

void
haul_remote_put(HaulRemote *remote, const char *data, int len)
{
	check_connection(remote, PQputCopyData(remote->connection, data, len) > 0);
	flush_output(remote);
}

void
haul_remote_end_put(HaulRemote *remote)
{
	check_connection(remote, PQputCopyEnd(remote->connection, NULL) > 0);
	flush_output(remote);
	check_connection(remote, PQsetnonblocking(remote->connection, false) == 0);
}

const PGresult *
haul_remote_await_put(HaulRemote *remote)
{
	while (next_unchecked_result(remote))
		;
	haul_loan_end(remote->connection);
	return remote->result;
}
