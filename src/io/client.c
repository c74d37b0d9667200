/*
 * client.c
 *		Exchange data with the client, by the protocol of COPY.
 *
 * To the client, the statement has two results, as if it were two statements:
 * that of a COPY, and then its own.  In the extended protocol libpq can take only one,
 * so there the first is left out, unless the client is a driver that waits for it.
 */
#include "postgres.h"

/*
 * libpq/libpq.h would need the headers of Kerberos and OpenSSL, which a server's
 * development package does not bring.  Of struct Port, only the first member is
 * used here.
 */
#undef ENABLE_GSS
#undef USE_OPENSSL

#include "access/printtup.h"
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "io/client.h"
#include "io/wait.h"

#define MESSAGE_COPY_IN_RESPONSE 'G'
#define MESSAGE_COPY_OUT_RESPONSE 'H'
#define MESSAGE_COMMAND_COMPLETE 'C'
#define MESSAGE_COPY_DATA 'd'
#define MESSAGE_COPY_DONE 'c'
#define MESSAGE_COPY_FAIL 'f'
#define MESSAGE_FLUSH 'H'
#define MESSAGE_SYNC 'S'

static void
require_client(const char *action)
{
	if (whereToSendOutput != DestRemote)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot %s in a process that has no client", action)));
}

StringInfo
haul_client_begin(bool is_binary)
{
	StringInfo message = makeStringInfo();

	require_client("read stdin");
	pq_beginmessage(message, MESSAGE_COPY_IN_RESPONSE);
	pq_sendbyte(message, is_binary);
	pq_sendint16(message, 0); /* the columns are not known yet */
	pq_endmessage(message);
	pq_flush();

	initStringInfo(message);
	return message;
}

static void
report_lost_client(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_CONNECTION_FAILURE),
			 errmsg("the connection ended before the client had sent all its data")));
}

/* Returns the message's type.  A cancel is served only between messages. */
static int
receive_message(StringInfo message)
{
	unsigned char type;
	int available;

	for (;;)
	{
		pq_startmsgread();
		available = pq_getbyte_if_available(&type);
		if (available != 0)
			break;
		pq_endmsgread();
		haul_wait_until(MyProcPort->sock, WL_SOCKET_READABLE, WAIT_EVENT_CLIENT_READ);
	}

	HOLD_CANCEL_INTERRUPTS();
	if (available == EOF ||
		pq_getmessage(message, type == MESSAGE_COPY_DATA ? PQ_LARGE_MESSAGE_LIMIT :
														   PQ_SMALL_MESSAGE_LIMIT))
		report_lost_client();
	RESUME_CANCEL_INTERRUPTS();
	return type;
}

int
haul_client_read(StringInfo message, char *buffer, int size)
{
	while (message->cursor == message->len)
	{
		int type = receive_message(message);

		if (type == MESSAGE_COPY_DONE)
			return 0;
		if (type == MESSAGE_COPY_FAIL)
			ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED),
							errmsg("the client gave up sending data: %s",
								   pq_getmsgstring(message))));

		/* A client may send Flush and Sync before it learns that data is wanted. */
		if (type == MESSAGE_FLUSH || type == MESSAGE_SYNC)
			resetStringInfo(message);
		else if (type != MESSAGE_COPY_DATA)
			ereport(FATAL,
					(errcode(ERRCODE_PROTOCOL_VIOLATION),
					 errmsg("the client sent a message of type 0x%02X in place of data",
							type)));
	}

	size = Min(size, message->len - message->cursor);
	pq_copymsgbytes(message, buffer, size);
	return size;
}

/*
 * Some drivers, such as tokio-postgres, send even a COPY as a named statement with
 * results in binary.  They take the first message after the data for its result.
 */
static bool
awaits_copy_result(Portal portal)
{
	return portal == NULL || portal->tupDesc == NULL ||
		   (portal->prepStmtName != NULL &&
			(portal->tupDesc->natts == 0 || portal->formats[0] != 0));
}

static void
end_copy(uint64 rows, bool is_output)
{
	char *tag = psprintf("COPY " UINT64_FORMAT, rows);
	Portal portal = GetPortalByName("");
	bool is_simple_query;

	if (portal == NULL || portal->status != PORTAL_ACTIVE)
		portal = ActivePortal;
	is_simple_query = portal != NULL && !portal->visible;

	/* A statement that is itself a COPY has just the one result. */
	if (portal != NULL && portal->commandTag == CMDTAG_COPY)
		return;
	if (is_simple_query || (!is_output && awaits_copy_result(portal)))
		pq_putmessage(MESSAGE_COMMAND_COMPLETE, tag, strlen(tag) + 1);

	/*
	 * A plain SELECT described its rows before it ran, and the client dropped
	 * that when the copy began.  Other statements describe theirs afterwards,
	 * but only in a simple query.
	 */
	if (portal != NULL && portal->tupDesc != NULL &&
		(portal->strategy == PORTAL_ONE_SELECT || !is_simple_query))
	{
		StringInfoData message;

		initStringInfo(&message);
		SendRowDescriptionMessage(&message, portal->tupDesc,
								  FetchPortalTargetList(portal), portal->formats);
	}
}

void
haul_client_end(uint64 rows)
{
	end_copy(rows, false);
}

void
haul_client_begin_output(bool is_binary, int ncolumns)
{
	StringInfoData message;

	require_client("write to stdout");
	pq_beginmessage(&message, MESSAGE_COPY_OUT_RESPONSE);
	pq_sendbyte(&message, is_binary);
	pq_sendint16(&message, ncolumns);
	for (int i = 0; i < ncolumns; i++)
		pq_sendint16(&message, is_binary);
	pq_endmessage(&message);
}

/* If the connection is lost, the next check for interrupts says so. */
void
haul_client_write(const char *bytes, int len)
{
	(void) pq_putmessage(MESSAGE_COPY_DATA, bytes, len);
}

void
haul_client_end_output(uint64 rows)
{
	pq_putemptymessage(MESSAGE_COPY_DONE);
	end_copy(rows, true);
}
