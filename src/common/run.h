/*
 * run.h
 *		Keep the record of a run, for haul.runs and haul.progress.
 *
 * A run is one load, extract or transfer, one step of a job, or a whole job.  Runs
 * nest.  The functions that report on one mean the innermost, and do nothing if no
 * run is being recorded.
 */
#ifndef HAUL_RUN_H
#define HAUL_RUN_H

#include "common/run_record.h"

typedef struct HaulRunHeading
{
	HaulRunKind kind;
	const char *target; /* the table that is written or read */

	/* These are for jobs. */
	const char *job;
	const char *step;
	const char *params; /* as JSON */
	int64 parent;		/* 0 for the run that is under way, if any */
} HaulRunHeading;

/*
 * Calls the function as a run, and records how that ends.  The run counts as failed if
 * its transaction is rolled back later.  A read-only transaction records nothing.
 */
extern void haul_run_do(const HaulRunHeading *heading, void (*work)(void *argument),
						void *argument);

/* 0 if nothing is being recorded. */
extern int64 haul_run_id(void);

/* The time until the next is put down to this phase. */
extern void haul_run_enter(HaulRunPhase phase);

/* A file that is read or written.  The sizes add up to the bytes that are expected. */
extern void haul_run_add_file(const char *name, int64 size);

/* The totals so far.  It is cheap enough for each chunk. */
extern void haul_run_count(const HaulRunCounts *counts);
extern HaulRunCounts haul_run_counted(void);

/* For a run whose progress is not the share of the expected bytes that it has read. */
extern void haul_run_measure(int64 done, int64 total);

extern void haul_run_add_note(const char *note);

/* For a run of any session. */
extern bool haul_run_is_at_work(int64 run_id);

/* The rest is for jobs, whose runs commit as they go. */

/* The next haul_run_do() is no run of its own, but adds to this one. */
extern void haul_run_lend(void);

/* With those of its earlier transactions. */
extern HaulRunCounts haul_run_totals(void);

/* Adds what another run has committed. */
extern void haul_run_count_committed(HaulRunCounts counts);

extern void haul_run_set_target(const char *target);
extern void haul_run_mark_skipped(const char *why);

/* Stores the run's row now, so that the work can commit it and see that fail. */
extern void haul_run_store(void);

#endif /* HAUL_RUN_H */
