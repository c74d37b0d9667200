/*
 * process.c
 *		What a feed's worker and its helpers have in common as processes.
 *
 * Feeds have no shared memory, so that they need no preloading.  The postmaster
 * restarts a worker that is killed, and a worker that is no longer wanted exits with 0.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "feed/process.h"
#include "parallel/worker.h"

#define PULSE_MILLISECONDS 1000

static HaulAssignment assignment;
static bool is_refused;
static MemoryContext outer_context;

static TimestampTz last_pulse;
static void (*on_pulse)(void *argument);
static void *pulse_argument;

BackgroundWorker
haul_process_describe(const char *type, const char *function,
					  HaulAssignment its_assignment)
{
	BackgroundWorker worker = haul_worker_describe(type, function);

	memcpy(worker.bgw_extra, &its_assignment, sizeof(its_assignment));
	return worker;
}

static void
note_refusal(void *unused)
{
	int category = ERRCODE_TO_CATEGORY(geterrcode());

	is_refused |= category == ERRCODE_INVALID_CATALOG_NAME ||
				  category == ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION ||
				  category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
				  category == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
}

/* A failure to log in is fatal, and we would be restarted for ever to fail again. */
static void
stay_down_if_refused(int code, Datum unused)
{
	if (is_refused && code != 0)
		proc_exit(0);
}

HaulAssignment
haul_process_connect(void)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"transaction_timeout", "0"},
		{"array_nulls", "on"},
		{"xmloption", "content"}};
	ErrorContextCallback watcher = {.callback = note_refusal};

	memcpy(&assignment, MyBgworkerEntry->bgw_extra, sizeof(assignment));
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();

	before_shmem_exit(stay_down_if_refused, 0);
	error_context_stack = &watcher;
	HOLD_CANCEL_INTERRUPTS();
	BackgroundWorkerInitializeConnectionByOid(assignment.database, assignment.role, 0);
	RESUME_CANCEL_INTERRUPTS();
	error_context_stack = NULL;
	is_refused = false;

	for (size_t i = 0; i < lengthof(settings); i++)
	{
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_SESSION);
	}

	/* The server's readers of messages and of binary values convert from it. */
	SetConfigOption("client_encoding", GetDatabaseEncodingName(), PGC_SUSET,
					PGC_S_SESSION);
	MemoryContextSwitchTo(TopMemoryContext);
	return assignment;
}

void
haul_process_begin(void)
{
	outer_context = CurrentMemoryContext;
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	pgstat_report_activity(STATE_RUNNING, NULL);
}

void
haul_process_begin_locked(void)
{
	haul_process_begin();
	haul_feed_lock(assignment.identity, HAUL_LOCK_DEFINITION, ExclusiveLock);

	/* Whoever has changed the definition has sent a cancel. */
	CHECK_FOR_INTERRUPTS();
}

bool
haul_process_claim(void)
{
	LOCKTAG tag = haul_feed_lock_tag(assignment.identity, HAUL_LOCK_WORKER);

	return haul_compat_holds_lock(&tag, ExclusiveLock) ||
		   LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
haul_process_resign(void)
{
	LOCKTAG tag = haul_feed_lock_tag(assignment.identity, HAUL_LOCK_WORKER);

	if (haul_compat_holds_lock(&tag, ExclusiveLock))
		LockRelease(&tag, ExclusiveLock, true);
}

void
haul_process_commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(outer_context);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
}

ErrorData *
haul_process_attempt(void (*work)(void *argument), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		work(argument);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		pgstat_report_activity(STATE_IDLE, NULL);
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(context);
	return error;
}

bool
haul_process_may_pass(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
			return error->sqlerrcode != ERRCODE_PROTOCOL_VIOLATION;
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
			return true;
		default:
			return error->sqlerrcode == ERRCODE_OBJECT_IN_USE ||
				   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
	}
}

/*
 * DROP DATABASE and its like lock the database, and then give its sessions five seconds
 * to leave.  Once restarted, we wait for that lock before we count as one.
 */
static void
make_way(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
	{
		ereport(LOG,
				(errmsg("%s is leaving its database, which another session has locked",
						MyBgworkerEntry->bgw_name)));
		proc_exit(1);
	}
	LockRelease(&tag, RowExclusiveLock, true);
}

void
haul_process_pulse(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!OidIsValid(assignment.database))
		return;
	if (now >= last_pulse &&
		!TimestampDifferenceExceeds(last_pulse, now, PULSE_MILLISECONDS))
		return;
	last_pulse = now;
	make_way();
	if (on_pulse != NULL)
		on_pulse(pulse_argument);
}

void
haul_process_on_pulse(void (*function)(void *argument), void *argument)
{
	on_pulse = function;
	pulse_argument = argument;
}

void
haul_process_sleep(int descriptor, long milliseconds)
{
	WaitLatchOrSocket(MyLatch,
					  WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH |
						  (descriptor >= 0 ? WL_SOCKET_READABLE : 0),
					  descriptor, Min(milliseconds, PULSE_MILLISECONDS),
					  PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	haul_process_pulse();
}
