/*
 * loan.c
 *		End a copy on a borrowed connection before its owner rolls back.
 *
 * postgres_fdw knows nothing of copies, and would wait for ever for the end of one. Our
 * callbacks run before its own, since they are registered after it has connected.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "io/loan.h"

#define PATIENCE_MILLISECONDS 30000
#define WAIT_MILLISECONDS 100

typedef struct Loan
{
	PGconn *connection;
	int level;
} Loan;

static List *loans;

void
haul_loan_cancel(PGconn *connection)
{
	PGcancel *cancel = PQgetCancel(connection);
	char reason[256];

	if (cancel != NULL)
		PQcancel(cancel, reason, sizeof(reason));
	PQfreeCancel(cancel);
}

/* Does what it can without waiting, and returns whether the statement is over. */
static bool
wind_down(PGconn *connection)
{
	while (PQflush(connection) == 0 && !PQisBusy(connection))
	{
		PGresult *result = PQgetResult(connection);
		ExecStatusType status = PQresultStatus(result);
		char *data;
		int len = -1;

		if (result == NULL)
			return true;
		PQclear(result);
		if (status == PGRES_COPY_IN && PQputCopyEnd(connection, "the load failed") <= 0)
			return false;
		while (status == PGRES_COPY_OUT &&
			   (len = PQgetCopyData(connection, &data, true)) > 0)
			PQfreemem(data);
		if (len != -1)
			return false;
	}
	return false;
}

/*
 * It raises no error.  A connection that does not answer is left for its owner to drop.
 */
static void
abandon(PGconn *connection)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PATIENCE_MILLISECONDS);
	bool has_cancelled = false;

	PQsetnonblocking(connection, true);
	while (PQconsumeInput(connection) && !wind_down(connection))
	{
		if (!has_cancelled)
			haul_loan_cancel(connection);
		has_cancelled = true;
		if (GetCurrentTimestamp() > deadline)
			shutdown(PQsocket(connection), SHUT_RDWR);
		if (PQsocket(connection) >= 0)
			WaitLatchOrSocket(
				NULL, WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				PQsocket(connection), WAIT_MILLISECONDS, PG_WAIT_EXTENSION);
	}
	PQsetnonblocking(connection, false);
}

static void
abandon_from(int level)
{
	ListCell *cell;

	foreach(cell, loans)
	{
		Loan loan = *(Loan *) lfirst(cell);

		if (loan.level < level)
			continue;
		pfree(lfirst(cell));
		loans = foreach_delete_current(loans, cell);
		abandon(loan.connection);
	}
}

static void
at_transaction(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_ABORT)
		abandon_from(0);
}

static void
at_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
				  void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		abandon_from(GetCurrentTransactionNestLevel());
}

void
haul_loan_begin(PGconn *connection)
{
	static bool is_registered;
	MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);
	Loan *loan = palloc(sizeof(Loan));

	if (!is_registered)
	{
		RegisterXactCallback(at_transaction, NULL);
		RegisterSubXactCallback(at_subtransaction, NULL);
		is_registered = true;
	}
	*loan = (Loan){connection, GetCurrentTransactionNestLevel()};
	loans = lappend(loans, loan);
	MemoryContextSwitchTo(old_context);
}

void
haul_loan_end(PGconn *connection)
{
	ListCell *cell;

	foreach(cell, loans)
	{
		if (((Loan *) lfirst(cell))->connection != connection)
			continue;
		pfree(lfirst(cell));
		loans = foreach_delete_current(loans, cell);
	}
}
