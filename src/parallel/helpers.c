/*
 * helpers.c
 *		Start background workers that help one statement, and watch over them.
 *
 * A helper joins the caller's lock group.  Otherwise one that waited for a lock
 * the caller holds, say on a catalog, would be a deadlock that the server could
 * not see.
 *
 * However the statement ends, the caller waits for its helpers to exit.  Some
 * releases leak or corrupt process slots if a group's leader is the first to go.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "parallel/helpers.h"
#include "parallel/worker.h"

#define SEGMENT_MAGIC UINT64CONST(0x70675f6861756c31)

/* How long helpers get to notice by themselves that the caller has detached. */
#define EXIT_GRACE_MILLISECONDS 200

/* What the input functions and immutable expressions that helpers run depend on. */
static const char *const inherited_settings[] = {"DateStyle",
												 "IntervalStyle",
												 "TimeZone",
												 "timezone_abbreviations",
												 "lc_messages",
												 "lc_monetary",
												 "array_nulls",
												 "xmloption",
												 "bytea_output",
												 "extra_float_digits",
												 "quote_all_identifiers",
												 "default_toast_compression",
												 "transaction_timeout"};

typedef enum ErrorState
{
	ERROR_NONE,
	ERROR_BEING_WRITTEN,
	ERROR_WRITTEN
} ErrorState;

/* The first error that any helper meets. */
typedef struct SharedError
{
	pg_atomic_uint32 state;
	int sqlerrcode;
	char message[2 * MAXPGPATH];
	char detail[512];
	char hint[512];
} SharedError;

/* The start of the segment.  The settings, the arguments and "shared" follow. */
typedef struct Control
{
	uint64 magic;
	Oid database;
	Oid role;
	PGPROC *caller;
	int caller_pid;
	Size arguments_offset;
	Size shared_offset;
	SharedError error;
	char settings[FLEXIBLE_ARRAY_MEMBER];
} Control;

static void
archive_settings(HaulArchive *archive)
{
	for (size_t i = 0; i < lengthof(inherited_settings); i++)
	{
		const char *name = inherited_settings[i];
		char *value = unconstify(char *, GetConfigOption(name, true, false));

		haul_archive_string(archive, &value);
		if (archive->cursor != NULL && value != NULL)
			SetConfigOption(name, value, PGC_SUSET, PGC_S_SESSION);
	}
}

static bool
has_stopped(BackgroundWorkerHandle *handle)
{
	pid_t pid;

	return GetBackgroundWorkerPid(handle, &pid) == BGWH_STOPPED;
}

/* Runs after the work's own callbacks, which should tell the helpers to stop. */
static void
await_exits(dsm_segment *segment, Datum argument)
{
	HaulHelpers *helpers = (HaulHelpers *) DatumGetPointer(argument);
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), EXIT_GRACE_MILLISECONDS);
	ListCell *cell;

	foreach(cell, helpers->handles)
	{
		while (!has_stopped(lfirst(cell)))
		{
			if (GetCurrentTimestamp() >= deadline)
				TerminateBackgroundWorker(lfirst(cell));
			WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					  EXIT_GRACE_MILLISECONDS, WAIT_EVENT_BGWORKER_SHUTDOWN);
			ResetLatch(MyLatch);
		}
	}
	list_free_deep(helpers->handles);
	pfree(helpers);
}

HaulHelpers *
haul_helpers_create(Size shared_size, const HaulArchive *arguments)
{
	HaulHelpers *helpers;
	dsm_segment *segment;
	HaulArchive settings;
	Size arguments_offset;
	Size shared_offset;
	Control *control;

	haul_archive_begin_write(&settings);
	archive_settings(&settings);
	arguments_offset = offsetof(Control, settings) + settings.written.len;
	shared_offset = CACHELINEALIGN(arguments_offset + arguments->written.len);

	segment = dsm_create(shared_offset + shared_size, DSM_CREATE_NULL_IF_MAXSEGMENTS);
	if (segment == NULL)
		return NULL;

	/* An error frees the statement's memory before it detaches the segment. */
	helpers = MemoryContextAllocZero(TopMemoryContext, sizeof(HaulHelpers));
	helpers->segment = segment;
	on_dsm_detach(segment, await_exits, PointerGetDatum(helpers));

	control = dsm_segment_address(segment);
	*control = (Control){.magic = SEGMENT_MAGIC,
						 .database = MyDatabaseId,
						 .role = GetUserId(),
						 .caller = MyProc,
						 .caller_pid = MyProcPid,
						 .arguments_offset = arguments_offset,
						 .shared_offset = shared_offset};
	pg_atomic_init_u32(&control->error.state, ERROR_NONE);
	memcpy(control->settings, settings.written.data, settings.written.len);
	memcpy((char *) control + arguments_offset, arguments->written.data,
		   arguments->written.len);

	helpers->shared = (char *) control + shared_offset;
	return helpers;
}

int
haul_helpers_launch(HaulHelpers *helpers, const char *function, int count)
{
	BackgroundWorker worker = haul_worker_describe("pg_haul helper", function);
	MemoryContext old_context;

	/* An extract can run on a standby. */
	worker.bgw_start_time = BgWorkerStart_ConsistentState;
	snprintf(worker.bgw_name, BGW_MAXLEN, "pg_haul helper for PID %d", MyProcPid);
	haul_worker_give_segment(&worker, helpers->segment);
	BecomeLockGroupLeader();
	old_context = MemoryContextSwitchTo(TopMemoryContext);

	for (int number = 0; number < count; number++)
	{
		BackgroundWorkerHandle *handle;

		memcpy(worker.bgw_extra, &number, sizeof(number));
		if (!RegisterDynamicBackgroundWorker(&worker, &handle))
			break;
		helpers->handles = lappend(helpers->handles, handle);
	}
	MemoryContextSwitchTo(old_context);
	return list_length(helpers->handles);
}

void
haul_helpers_check(HaulHelpers *helpers)
{
	SharedError *error = &((Control *) dsm_segment_address(helpers->segment))->error;
	bool gone = false;
	ListCell *cell;

	/* In this order, since a helper leaves its error before it goes. */
	foreach(cell, helpers->handles)
		gone |= has_stopped(lfirst(cell));

	if (pg_atomic_read_u32(&error->state) == ERROR_WRITTEN)
	{
		pg_read_barrier();
		ereport(ERROR,
				(errcode(error->sqlerrcode), errmsg_internal("%s", error->message),
				 error->detail[0] ? errdetail_internal("%s", error->detail) : 0,
				 error->hint[0] ? errhint("%s", error->hint) : 0));
	}
	if (gone)
		ereport(ERROR,
				(errcode(ERRCODE_ADMIN_SHUTDOWN),
				 errmsg("a pg_haul helper process was terminated or could not start"),
				 errhint("The server's log may say why.")));
}

void
haul_helpers_finish(HaulHelpers *helpers)
{
	dsm_detach(helpers->segment);
}

static void
copy_clipped(char *out, int size, const char *text)
{
	if (text != NULL)
		strlcpy(out, text, pg_mbcliplen(text, (int) strlen(text), size - 1) + 1);
}

static void
leave_error(SharedError *shared)
{
	const ErrorData *error = CopyErrorData();
	uint32 expected = ERROR_NONE;

	if (!pg_atomic_compare_exchange_u32(&shared->state, &expected, ERROR_BEING_WRITTEN))
		return;

	shared->sqlerrcode = error->sqlerrcode;
	copy_clipped(shared->message, sizeof(shared->message), error->message);
	copy_clipped(shared->detail, sizeof(shared->detail), error->detail);
	copy_clipped(shared->hint, sizeof(shared->hint), error->hint);
	pg_write_barrier();
	pg_atomic_write_u32(&shared->state, ERROR_WRITTEN);
}

static void
work_as_caller(Control *control, HaulHelperWork work)
{
	HaulArchive archive;
	int number;

	StartTransactionCommand();
	haul_archive_begin_read(&archive, control->settings);
	archive_settings(&archive);
	SetUserIdAndSecContext(control->role, SECURITY_LOCAL_USERID_CHANGE |
											  SECURITY_RESTRICTED_OPERATION);
	pgstat_report_activity(STATE_RUNNING, MyBgworkerEntry->bgw_name);

	memcpy(&number, MyBgworkerEntry->bgw_extra, sizeof(number));
	haul_archive_begin_read(&archive, (char *) control + control->arguments_offset);
	if (work((char *) control + control->shared_offset, &archive, number))
	{
		/* Nothing was written, but the statistics would count a rollback. */
		SetUserIdAndSecContext(GetSessionUserId(), 0);
		CommitTransactionCommand();
	}
}

void
haul_helper_main(Datum argument, HaulHelperWork work)
{
	dsm_segment *segment;
	Control *control;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	/* The caller may have finished, and the handle been used again, by now. */
	segment = dsm_attach(DatumGetUInt32(argument));
	if (segment == NULL)
		return;
	control = dsm_segment_address(segment);
	if (dsm_segment_map_length(segment) < sizeof(Control) ||
		control->magic != SEGMENT_MAGIC ||
		control->caller_pid != MyBgworkerEntry->bgw_notify_pid ||
		!BecomeLockGroupMember(control->caller, control->caller_pid))
		return;

	/* Not as the caller's role, which need not be allowed to log in. */
	BackgroundWorkerInitializeConnectionByOid(control->database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);

	PG_TRY();
	{
		work_as_caller(control, work);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(TopMemoryContext);
		leave_error(&control->error);
		PG_RE_THROW();
	}
	PG_END_TRY();
}
