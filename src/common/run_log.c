/*
 * run_log.c
 *		The table of runs, and how the records that are in files get there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/run_record.h"
#include "common/settings.h"

#define TIDY_MILLISECONDS 1000

/* One run in so many looks whether more files than that are waiting. */
#define MAX_WAITING_FILES 100

/* So that shortening the retention does not hold up one load for long. */
#define MAX_DELETED_AT_ONCE 10000

const char *const haul_run_kind_names[] = {
	"load", "extract", "transfer", "build_indexes", "sql", "trickle", "job", NULL};
static const char *const status_names[] = {
	"running", "ok", "rejects", "skipped", "failed", "stopped", "interrupted", NULL};
static const char *const phase_names[] = {"preparing", "reading",	 "storing",
										  "indexing",  "writing",	 "executing",
										  "waiting",   "committing", NULL};

static const HaulOwnColumn run_log_columns[] = {
	{INT8OID, offsetof(HaulRunRecord, id)},
	{TIMESTAMPTZOID, offsetof(HaulRunRecord, started_at)},
	{TIMESTAMPTZOID, offsetof(HaulRunRecord, updated_at)},
	{INT8OID, offsetof(HaulRunRecord, parent)},
	{TEXTOID, offsetof(HaulRunRecord, kind), haul_run_kind_names},
	{TEXTOID, offsetof(HaulRunRecord, job)},
	{TEXTOID, offsetof(HaulRunRecord, step)},
	{JSONOID, offsetof(HaulRunRecord, params)},
	{HAUL_OWNER_TYPE, offsetof(HaulRunRecord, owner)},
	{INT4OID, offsetof(HaulRunRecord, pid)},
	{TEXTOID, offsetof(HaulRunRecord, target)},
	{TEXTOID, offsetof(HaulRunRecord, status), status_names},
	{TEXTOID, offsetof(HaulRunRecord, phase), phase_names},
	{TEXTARRAYOID, offsetof(HaulRunRecord, files)},
	{INT8OID, offsetof(HaulRunRecord, file_count)},
	{INT8OID, offsetof(HaulRunRecord, counts.rows_read)},
	{INT8OID, offsetof(HaulRunRecord, counts.rows_loaded)},
	{INT8OID, offsetof(HaulRunRecord, counts.rows_rejected)},
	{INT8OID, offsetof(HaulRunRecord, counts.rows_filtered)},
	{INT8OID, offsetof(HaulRunRecord, counts.bytes)},
	{INT8OID, offsetof(HaulRunRecord, work_done)},
	{INT8OID, offsetof(HaulRunRecord, work_total)},
	{JSONOID, offsetof(HaulRunRecord, phases)},
	{TEXTOID, offsetof(HaulRunRecord, note)},
	{TEXTOID, offsetof(HaulRunRecord, sqlstate)},
	{TEXTOID, offsetof(HaulRunRecord, error)},
};
const HaulOwnTable haul_run_log = HAUL_OWN_TABLE(run_log, HaulRunRecord);

/* Those up to updated_at. */
#define TIME_COLUMNS 3

Oid
haul_run_log_oid(void)
{
	return get_relname_relid(haul_run_log.name, get_namespace_oid("haul", true));
}

static void
spell_phases(HaulRunRecord *record)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	for (int i = 0; i < HAUL_NUMBER_OF_PHASES; i++)
	{
		if (record->phase_microseconds[i] > 0)
			appendStringInfo(&json, "%s\"%s\": %.6f", json.len > 1 ? ", " : "",
							 phase_names[i],
							 (double) record->phase_microseconds[i] / USECS_PER_SEC);
	}
	appendStringInfoChar(&json, '}');
	record->phases = json.data;
}

void
haul_run_log_insert(HaulRunRecord *record)
{
	spell_phases(record);
	haul_own_insert(&haul_run_log, record);
}

/* The file may be from any time, and from before a crash. */
static bool
is_in_progress(FullTransactionId transaction)
{
	uint64 age = U64FromFullTransactionId(ReadNextFullTransactionId()) -
				 U64FromFullTransactionId(transaction);

	return FullTransactionIdIsValid(transaction) && age > 0 && age < PG_INT32_MAX &&
		   TransactionIdIsInProgress(XidFromFullTransactionId(transaction));
}

/*
 * The run as it stands, or NULL.  A commit that the file has missed shows in the table,
 * which is therefore looked at last.
 */
static HaulRunRecord *
look_up(HaulRunFile file, bool *is_stored)
{
	bool is_in_use;
	HaulRunRecord *record = haul_run_file_read(file, &is_in_use);
	HaulRunRecord *stored;

	*is_stored = false;
	if (record == NULL)
		return NULL;

	if (is_in_use || is_in_progress(record->awaited))
	{
		TimestampTz now = GetCurrentTimestamp();

		record->status = HAUL_RUN_RUNNING;
		record->phase_microseconds[record->phase] += now - record->updated_at;
		record->updated_at = now;
	}
	else if ((stored = haul_own_find(&haul_run_log, file.id)) != NULL)
	{
		*is_stored = true;
		return stored;
	}
	else if (FullTransactionIdIsValid(record->awaited) &&
			 (record = haul_run_file_read(file, &is_in_use)) == NULL)
		return NULL; /* a rollback has its say just after it has ended */
	else
		record->counts = record->committed;

	spell_phases(record);
	return record;
}

List *
haul_run_log_recent(void)
{
	List *records = NIL;
	ListCell *cell;

	/* Any that a standby has came with its base backup. */
	if (RecoveryInProgress())
		return NIL;

	foreach(cell, haul_run_file_list(haul_run_log_oid(), false))
	{
		bool is_stored;
		HaulRunRecord *record = look_up(*(HaulRunFile *) lfirst(cell), &is_stored);

		if (record != NULL)
			records = lappend(records, record);
	}
	return records;
}

/*
 * A file goes only once its row has been committed, and so on a second visit.  One with
 * a later number stays, to keep a sequence that a crash has set back from reusing it.
 */
static void
move_files(List *files, int64 before, bool for_good)
{
	List *spent = NIL;
	ListCell *cell;

	foreach(cell, files)
	{
		HaulRunFile file = *(HaulRunFile *) lfirst(cell);
		bool is_stored;
		HaulRunRecord *record = file.id < before ? look_up(file, &is_stored) : NULL;

		if (record == NULL || record->status == HAUL_RUN_RUNNING)
			continue;
		if (!is_stored)
			(for_good ? haul_own_insert_frozen : haul_own_insert)(&haul_run_log,
																  record);
		if (is_stored ? !haul_own_is_new(&haul_run_log, record) : for_good)
			spent = lappend(spent, lfirst(cell));
	}

	if (for_good)
		XLogFlush(XactLastRecEnd);
	foreach(cell, spent)
		haul_run_file_remove(*(HaulRunFile *) lfirst(cell));
}

/* Runs are numbered in the order in which they start. */
static void
delete_old_rows(TimestampTz limit)
{
	HaulOwnScan *scan = haul_own_begin_scan(&haul_run_log, 0);
	HaulRunRecord record;
	int deleted = 0;

	haul_own_seek(scan, NULL);
	while (deleted < MAX_DELETED_AT_ONCE &&
		   haul_own_next(scan, &record, TIME_COLUMNS) && record.started_at < limit)
	{
		if (record.updated_at >= limit)
			continue;
		haul_own_delete_current(scan);
		deleted++;
	}
	haul_own_end_scan(scan);
	CommandCounterIncrement();
}

/* One transaction at a time does it.  Nothing else locks a table as an object. */
static bool
take_turn(Oid log, LOCKTAG *tag)
{
	SET_LOCKTAG_OBJECT(*tag, MyDatabaseId, RelationRelationId, log, 0);
	return LockAcquire(tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
haul_run_log_salvage(int64 run_id)
{
	Oid log;
	LOCKTAG tag;
	List *files;

	if (run_id % MAX_WAITING_FILES != 0 || !ActiveSnapshotSet() ||
		!take_turn(log = haul_run_log_oid(), &tag))
		return;
	files = haul_run_file_list(log, true);
	if (list_length(files) > MAX_WAITING_FILES)
		move_files(files, run_id, true);
	LockRelease(&tag, ExclusiveLock, false);
}

void
haul_run_log_tidy(int64 run_id)
{
	static TimestampTz last_time;
	static int last_retention;
	TimestampTz now = GetCurrentTimestamp();
	Oid log = haul_run_log_oid();
	LOCKTAG tag;

	if (haul_run_retention == last_retention &&
		!TimestampDifferenceExceeds(last_time, now, TIDY_MILLISECONDS))
		return;
	last_time = now;
	last_retention = haul_run_retention;

	if (!take_turn(log, &tag))
		return;
	move_files(haul_run_file_list(log, true), run_id, false);
	if (haul_run_retention >= 0)
		delete_old_rows(now - haul_run_retention * USECS_PER_MINUTE);
}
