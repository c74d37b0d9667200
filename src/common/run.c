/*
 * run.c
 *		Keep the record of a run, for haul.runs and haul.progress.
 *
 * Nothing here needs a subtransaction, another process or shared memory.  A failure is
 * written to the run's file as the error passes by.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/run.h"

#define MAX_LISTED_FILES 1000
#define MAX_NOTE_LENGTH 2000

typedef struct Run
{
	struct Run *outer;
	MemoryContext memory;
	HaulRunFile file;
	int descriptor;
	HaulRunRecord record;
	bool strings_have_changed;
	bool measures_itself;
	bool is_skipped;
	bool is_stored;

	bool is_lent;
	HaulRunCounts base;		/* what it had when it was last lent */
	HaulRunCounts reported; /* since then */
} Run;

/* A run whose row is stored, but not yet committed. */
typedef struct Uncommitted
{
	struct Uncommitted *earlier;
	HaulRunFile file;
	SubTransactionId subtransaction;
} Uncommitted;

static Run *current;
static Uncommitted *uncommitted; /* the latest, in the transaction's memory */

static void
clock_phase(HaulRunRecord *record)
{
	TimestampTz now = GetCurrentTimestamp();

	record->phase_microseconds[record->phase] += now - record->updated_at;
	record->updated_at = now;
}

static void
publish(Run *run)
{
	clock_phase(&run->record);
	haul_run_file_write(run->descriptor, &run->record, run->strings_have_changed);
	run->strings_have_changed = false;
}

static char *
keep(Run *run, const char *string)
{
	run->strings_have_changed = true;
	return string != NULL ? MemoryContextStrdup(run->memory, string) : NULL;
}

/* The end of a transaction */

static void
blame_rollback(HaulRunRecord *record)
{
	if (record->error != NULL)
		return;
	record->status = HAUL_RUN_FAILED;
	record->sqlstate = "40000";
	record->error = "the transaction was rolled back after the run had finished";
}

static void
roll_back_since(SubTransactionId first)
{
	for (; uncommitted != NULL && uncommitted->subtransaction >= first;
		 uncommitted = uncommitted->earlier)
		haul_run_file_amend(uncommitted->file, blame_rollback);
}

static void
end_transaction(XactEvent event, void *unused)
{
	/*
	 * A FATAL error passes by no handler, and its rollback frees the runs.  A commit
	 * can still follow, which drops the session's temporary tables.
	 */
	if (proc_exit_inprogress)
		current = NULL;

	/* A prepared one leaves its files as they should be if it is rolled back. */
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		roll_back_since(TopSubTransactionId);
	if (event != XACT_EVENT_COMMIT)
		return;

	for (; uncommitted != NULL; uncommitted = uncommitted->earlier)
		haul_run_file_remove(uncommitted->file);
	for (Run *run = current; run != NULL; run = run->outer)
	{
		run->record.committed = run->record.counts;
		publish(run);
	}
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
				   void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		roll_back_since(own);
}

static void
watch_transactions(void)
{
	static bool is_watching;

	if (is_watching)
		return;
	RegisterXactCallback(end_transaction, NULL);
	RegisterSubXactCallback(end_subtransaction, NULL);
	is_watching = true;
}

/* The course of a run */

static Run *
begin(const HaulRunHeading *heading, Oid log)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul run",
												 ALLOCSET_SMALL_SIZES);
	Run *run = MemoryContextAlloc(memory, sizeof(Run));
	TimestampTz now = GetCurrentTimestamp();

	watch_transactions();
	*run = (Run){.outer = current, .memory = memory, .file = {log}};
	run->record = (HaulRunRecord){.parent = heading->parent != 0 ? heading->parent :
																   haul_run_id(),
								  .kind = heading->kind,
								  .job = keep(run, heading->job),
								  .step = keep(run, heading->step),
								  .params = keep(run, heading->params),
								  .owner = haul_owner_current(),
								  .pid = MyProcPid,
								  .target = keep(run, heading->target),
								  .status = HAUL_RUN_INTERRUPTED,
								  .started_at = now,
								  .updated_at = now};

	/* A crash can set the sequence back to the number of a run that it cut short. */
	do
		run->record.id = run->file.id = haul_catalog_next_run_id();
	while (!haul_run_file_create(run->file, &run->descriptor));
	publish(run);
	return run;
}

void
haul_run_store(void)
{
	Run *run = current;
	HaulRunRecord row;
	Uncommitted *entry;

	if (run == NULL || run->is_stored)
		return;
	haul_run_log_tidy(run->file.id);

	clock_phase(&run->record);
	row = run->record;
	row.status = run->is_skipped			  ? HAUL_RUN_SKIPPED :
				 row.counts.rows_rejected > 0 ? HAUL_RUN_REJECTS :
												HAUL_RUN_OK;
	haul_run_log_insert(&row);

	entry = MemoryContextAlloc(TopTransactionContext, sizeof(Uncommitted));
	*entry = (Uncommitted){uncommitted, run->file, GetCurrentSubTransactionId()};
	uncommitted = entry;

	run->is_stored = true;
	run->record.phase = HAUL_PHASE_COMMITTING;
	run->record.awaited = GetCurrentFullTransactionId();
	publish(run);
}

static void
append_part(StringInfo text, const char *label, const char *part)
{
	if (part != NULL)
		appendStringInfo(text, "\n%s:  %s", label, part);
}

/* To be called while the error is being handled. */
static void
record_failure(Run *run)
{
	MemoryContext old_context = MemoryContextSwitchTo(run->memory);
	const ErrorData *error = CopyErrorData();
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, error->message != NULL ? error->message : "");
	append_part(&text, "DETAIL", error->detail);
	append_part(&text, "HINT", error->hint);
	append_part(&text, "CONTEXT", error->context);
	run->record.error = text.data;
	run->record.sqlstate = keep(run, unpack_sql_state(error->sqlerrcode));

	/* A timeout has the same SQLSTATE. */
	run->record.status = error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
								 (error->message_id == NULL ||
								  strstr(error->message_id, "timeout") == NULL) ?
							 HAUL_RUN_STOPPED :
							 HAUL_RUN_FAILED;
	publish(run);
	MemoryContextSwitchTo(old_context);
}

void
haul_run_do(const HaulRunHeading *heading, void (*work)(void *argument), void *argument)
{
	Oid log = haul_run_log_oid();
	Run *outer = current;
	Run *run;

	if (outer != NULL && outer->is_lent)
	{
		outer->is_lent = false;
		if (outer->record.target == NULL)
			haul_run_set_target(heading->target);
		work(argument);
		return;
	}

	run = XactReadOnly || IsInParallelMode() || !OidIsValid(log) ? NULL :
																   begin(heading, log);
	current = run;
	PG_TRY();
	{
		if (run != NULL)
			haul_run_log_salvage(run->file.id);
		work(argument);
		haul_run_store();
	}
	PG_CATCH();
	{
		current = outer;
		if (run != NULL)
		{
			record_failure(run);
			haul_run_file_close(run->descriptor);
		}
		PG_RE_THROW();
	}
	PG_END_TRY();

	current = outer;
	if (run != NULL)
	{
		haul_run_file_close(run->descriptor);
		MemoryContextDelete(run->memory);
	}
}

/* Reports */

int64
haul_run_id(void)
{
	return current != NULL ? current->file.id : 0;
}

void
haul_run_enter(HaulRunPhase phase)
{
	if (current == NULL || current->record.phase == phase)
		return;
	clock_phase(&current->record);
	current->record.phase = phase;
	publish(current);
}

void
haul_run_add_file(const char *name, int64 size)
{
	MemoryContext old_context;

	if (current == NULL)
		return;
	if (!current->measures_itself)
		current->record.work_total += size;
	if (current->record.file_count++ >= MAX_LISTED_FILES)
		return;

	old_context = MemoryContextSwitchTo(current->memory);
	current->record.files = lappend(current->record.files, keep(current, name));
	MemoryContextSwitchTo(old_context);
}

void
haul_run_count(const HaulRunCounts *counts)
{
	if (current == NULL)
		return;
	current->reported = *counts;
	current->record.counts = haul_run_add_counts(current->base, *counts);
	if (!current->measures_itself)
		current->record.work_done = current->record.counts.bytes;
	publish(current);
}

HaulRunCounts
haul_run_counted(void)
{
	return current != NULL ? current->reported : (HaulRunCounts){0};
}

void
haul_run_measure(int64 done, int64 total)
{
	if (current == NULL)
		return;
	current->measures_itself = true;
	current->record.work_done = done;
	current->record.work_total = total;
	publish(current);
}

void
haul_run_add_note(const char *note)
{
	const char *earlier = current != NULL ? current->record.note : NULL;

	if (current == NULL || (earlier != NULL && (strstr(earlier, note) != NULL ||
												strlen(earlier) > MAX_NOTE_LENGTH)))
		return;
	current->record.note =
		keep(current, earlier != NULL ? psprintf("%s; %s", earlier, note) : note);
}

bool
haul_run_is_at_work(int64 run_id)
{
	bool is_in_use = false;

	haul_run_file_read((HaulRunFile){haul_run_log_oid(), run_id}, &is_in_use);
	return is_in_use;
}

void
haul_run_lend(void)
{
	current->is_lent = true;
	current->base = current->record.counts;
	current->reported = (HaulRunCounts){0};
}

HaulRunCounts
haul_run_totals(void)
{
	return current != NULL ? current->record.counts : (HaulRunCounts){0};
}

void
haul_run_count_committed(HaulRunCounts counts)
{
	current->record.counts = haul_run_add_counts(current->record.counts, counts);
	current->record.committed = current->record.counts;
}

void
haul_run_set_target(const char *target)
{
	current->record.target = keep(current, target);
}

void
haul_run_mark_skipped(const char *why)
{
	current->is_skipped = true;
	haul_run_add_note(why);
}
