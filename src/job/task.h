/*
 * task.h
 *		One step of a run, or its share for one partition.
 */
#ifndef HAUL_TASK_H
#define HAUL_TASK_H

#include "job/call.h"
#include "job/catalog.h"

typedef struct HaulJobRun
{
	HaulJob *job;
	HaulDefinition *definition;
	List *params;
	char *params_text;
	int64 id;
} HaulJobRun;

/*
 * What a load or a trickle says beside the arguments of haul.load().  0 is not given.
 */
typedef struct HaulTaskSettings
{
	List *sources;
	char *program;
	bool skips_missing;
	char *archive_dir;
	char *ready_file;
	int64 commit_every;

	/* The times are in milliseconds. */
	int commit_interval;
	int settle_time;
	bool settles_lines; /* does that time end a last line too? */
	int stop_when_idle;
	char *broker;
	char *queue;
	bool requires_id;
} HaulTaskSettings;

typedef struct HaulTask
{
	const HaulJobRun *run;
	const HaulStep *step;
	Oid partition; /* or InvalidOid */
	int workers;   /* unless the step says; 0 leaves it to the function */

	/* These are set as it is performed. */
	List *params;
	HaulTaskSettings settings;
	HaulCall *call;
	HaulJobProgress blank; /* with what all its rows have in common */
	HaulRunCounts counts;
} HaulTask;

static inline bool
haul_task_is_trickle(const HaulTask *task)
{
	return task->step->kind == HAUL_RUN_TRICKLE;
}

/* task.c.  It is called between transactions, and commits its work. */
extern void haul_task_perform(HaulTask *task);

/* Begins a further transaction of one that is being performed. */
extern void haul_task_begin_transaction(const HaulTask *task);

/* Raises the error if a crash has undone a step that the run would pass over. */
extern void haul_task_check_done(const HaulJobRun *run);

/* settings.c */
extern HaulTaskSettings haul_task_read_settings(const HaulStep *step,
												const List *params);

/* Raises any error that they can be known to cause, whatever the parameters. */
extern void haul_task_check_settings(const HaulStep *step);

#endif /* HAUL_TASK_H */
