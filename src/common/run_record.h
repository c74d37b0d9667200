/*
 * run_record.h
 *		What is known of a run, and the two places where that is kept.
 *
 * A run that succeeds inserts its row into haul.run_log, and so has one there exactly
 * if it has committed.  Until then its record is in a file, which other sessions can
 * read and no rollback undoes.  A later run moves those that failed to the table.
 */
#ifndef HAUL_RUN_RECORD_H
#define HAUL_RUN_RECORD_H

#include "access/transam.h"
#include "datatype/timestamp.h"

#include "common/own_table.h"

typedef enum HaulRunKind
{
	HAUL_RUN_LOAD,
	HAUL_RUN_EXTRACT,
	HAUL_RUN_TRANSFER,
	HAUL_RUN_BUILD_INDEXES,
	HAUL_RUN_SQL,
	HAUL_RUN_TRICKLE,
	HAUL_RUN_JOB
} HaulRunKind;

extern const char *const haul_run_kind_names[];

typedef enum HaulRunStatus
{
	HAUL_RUN_RUNNING,
	HAUL_RUN_OK,
	HAUL_RUN_REJECTS,
	HAUL_RUN_SKIPPED,
	HAUL_RUN_FAILED,
	HAUL_RUN_STOPPED,
	HAUL_RUN_INTERRUPTED
} HaulRunStatus;

typedef enum HaulRunPhase
{
	HAUL_PHASE_PREPARING,
	HAUL_PHASE_READING,
	HAUL_PHASE_STORING,
	HAUL_PHASE_INDEXING,
	HAUL_PHASE_WRITING,
	HAUL_PHASE_EXECUTING,
	HAUL_PHASE_WAITING,
	HAUL_PHASE_COMMITTING
} HaulRunPhase;

#define HAUL_NUMBER_OF_PHASES (HAUL_PHASE_COMMITTING + 1)

typedef struct HaulRunCounts
{
	int64 rows_read;
	int64 rows_loaded; /* or written */
	int64 rows_rejected;
	int64 rows_filtered;
	int64 bytes;
} HaulRunCounts;

static inline HaulRunCounts
haul_run_add_counts(HaulRunCounts a, HaulRunCounts b)
{
	return (HaulRunCounts){a.rows_read + b.rows_read, a.rows_loaded + b.rows_loaded,
						   a.rows_rejected + b.rows_rejected,
						   a.rows_filtered + b.rows_filtered, a.bytes + b.bytes};
}

typedef struct HaulRunRecord
{
	ItemPointerData address;
	int64 id;
	int64 parent;
	HaulRunKind kind;
	char *job;
	char *step;
	char *params;
	HaulOwner owner;
	int pid;
	char *target;
	HaulRunStatus status; /* in a file, the one it has once nobody is at work on it */
	HaulRunPhase phase;
	TimestampTz started_at;
	TimestampTz updated_at;
	List *files; /* the first so many */
	int64 file_count;
	HaulRunCounts counts;
	int64 work_done;
	int64 work_total;
	char *phases; /* as JSON */
	char *note;
	char *sqlstate;
	char *error;

	/* The table has no columns for these. */
	HaulRunCounts committed;
	int64 phase_microseconds[HAUL_NUMBER_OF_PHASES];
	FullTransactionId awaited; /* whose commit is all that it lacks */
} HaulRunRecord;

/* run_log.c */

extern const HaulOwnTable haul_run_log;

/* InvalidOid if the extension has yet to be updated, or has been dropped. */
extern Oid haul_run_log_oid(void);
extern void haul_run_log_insert(HaulRunRecord *record);

/* The runs that have files, as they stand now.  Some may be in the table too. */
extern List *haul_run_log_recent(void);

/*
 * Moves failed runs before that one to the table, and deletes those that are too old.
 */
extern void haul_run_log_tidy(int64 run_id);

/* Now and then moves them for good, if no transaction that did so has committed. */
extern void haul_run_log_salvage(int64 run_id);

/* run_file.c */

typedef struct HaulRunFile
{
	Oid log; /* run numbers start again with a new table */
	int64 id;
} HaulRunFile;

/* Returns false if there is one already.  It is in use until it is closed. */
extern bool haul_run_file_create(HaulRunFile file, int *descriptor);
extern void haul_run_file_close(int descriptor);

/* These raise no error, since they also serve a transaction that has failed. */
extern void haul_run_file_write(int descriptor, HaulRunRecord *record,
								bool with_strings);
extern void haul_run_file_amend(HaulRunFile file, void (*amend)(HaulRunRecord *record));
extern void haul_run_file_remove(HaulRunFile file);

/* Cancels the statement of the run.  Returns false if that is no longer at work. */
extern bool haul_run_file_cancel(HaulRunFile file);

/* Cancels a database's runs and removes their files, but for those of one table. */
extern void haul_run_file_abandon(Oid database, Oid surviving_log);

/* NULL if it is gone, or holds no record. */
extern HaulRunRecord *haul_run_file_read(HaulRunFile file, bool *is_in_use);

/* Those of that table.  With "tidies", those that nobody will read are removed. */
extern List *haul_run_file_list(Oid log, bool tidies);

#endif /* HAUL_RUN_RECORD_H */
