/*
 * run.c
 *		The procedure haul.run_job(): take a job through its steps.
 *
 * A lone step runs in the calling session, and so needs no worker.  That is only if the
 * session has logged in as the job's owner, since the job's SQL could reset its role.
 * A trickle always has a worker: a CALL reports no statistics until it ends, so
 * autovacuum would never learn of its rows.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "common/names.h"
#include "common/run.h"
#include "job/crew.h"
#include "job/files.h"
#include "job/strays.h"
#include "job/transaction.h"

typedef struct Runner
{
	HaulJobRun run;
	Jsonb *given_params;
	bool restarts;
	bool is_owners_session;

	LOCKTAG lock;
	bool holds_lock;
	int64 steps_done;
	int64 steps_expected; /* one for each partition, once those are known */
} Runner;

PG_FUNCTION_INFO_V1(haul_run_job);

static bool
take_lock(Runner *runner)
{
	runner->lock = haul_job_lock_tag(runner->run.job);
	if (LockAcquire(&runner->lock, ExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;

	/*
	 * Workers share it, so it is held until the last has gone, whatever becomes of us.
	 */
	LockAcquire(&runner->lock, ShareLock, true, false);
	LockRelease(&runner->lock, ExclusiveLock, true);
	runner->holds_lock = true;

	/* It may have been dropped meanwhile. */
	return haul_job_find(runner->run.job->name, false)->id == runner->run.job->id;
}

/* What is loaded but not yet archived is no longer a matter of any one run. */
static void
forget_runs(const HaulJobRun *run, bool of_any_params)
{
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_job_progresses, run->job->id))
	{
		HaulJobProgress *row = lfirst(cell);

		if (row->params != NULL && row->state <= HAUL_FILE_LOADED &&
			(of_any_params || (row->state == HAUL_STEP_DONE &&
							   strcmp(row->params, run->params_text) == 0)))
			haul_own_delete(&haul_job_progresses, row);
	}
}

/* A failed run with other parameters needs its markers when it is repeated. */
static void
archive_markers(const HaulJobRun *run)
{
	List *progress = haul_own_list(&haul_job_progresses, run->job->id);
	List *unfinished = NIL;
	ListCell *cell;

	foreach(cell, progress)
	{
		const HaulJobProgress *row = lfirst(cell);

		if (row->state == HAUL_STEP_DONE && row->params != NULL &&
			strcmp(row->params, run->params_text) != 0 &&
			!haul_names_contain(unfinished, row->params))
			unfinished = lappend(unfinished, row->params);
	}
	foreach(cell, progress)
	{
		const HaulJobProgress *row = lfirst(cell);

		if (row->params != NULL && haul_names_contain(unfinished, row->params))
			progress = foreach_delete_current(progress, cell);
	}
	haul_files_archive(progress, HAUL_MARKER_TO_ARCHIVE);
}

static List *
list_partitions(const HaulJobRun *run, const HaulStep *step)
{
	ErrorContextCallback callback = {error_context_stack, haul_step_describe,
									 step->name};
	List *partitions = NIL;
	ListCell *cell;
	Oid target;

	error_context_stack = &callback;
	target = DatumGetObjectId(DirectFunctionCall1(
		regclassin, CStringGetDatum(haul_call_text(step, "target", run->params))));
	haul_catalog_require_relation(target);
	if (get_rel_relkind(target) != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"each_partition\" needs a partitioned table, which %s is not",
						haul_catalog_relation_name(target))));

	foreach(cell, find_all_inheritors(target, NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			partitions = lappend_oid(partitions, lfirst_oid(cell));
	}
	haul_strays_warn(run, step, target, partitions);
	error_context_stack = callback.previous;
	return partitions;
}

static List *
list_tasks(Runner *runner, int stage)
{
	List *tasks = NIL;
	ListCell *cell;
	ListCell *partition;

	foreach(cell, runner->run.definition->steps)
	{
		const HaulStep *step = lfirst(cell);

		if (step->stage != stage)
			continue;
		runner->steps_expected--;
		foreach(partition, step->is_per_partition ?
							   list_partitions(&runner->run, step) :
							   list_make1_oid(InvalidOid))
		{
			HaulTask *task = palloc(sizeof(HaulTask));

			*task = (HaulTask){&runner->run, step, lfirst_oid(partition)};
			tasks = lappend(tasks, task);
			runner->steps_expected++;
		}
	}
	return tasks;
}

static void
count_task(const HaulTask *task, void *argument)
{
	Runner *runner = argument;

	/* The rows that an extract has written are not the job's rows_loaded. */
	if (task->step->kind != HAUL_RUN_EXTRACT)
		haul_run_count_committed(task->counts);
	haul_run_measure(++runner->steps_done, runner->steps_expected);
}

static void
perform_stage(Runner *runner, int stage)
{
	int limit = runner->run.definition->max_parallel;
	List *tasks;
	ListCell *cell;

	haul_transaction_begin(runner->run.job);
	tasks = list_tasks(runner, stage);
	haul_transaction_commit();
	haul_run_measure(runner->steps_done, runner->steps_expected);
	haul_run_enter(HAUL_PHASE_EXECUTING);

	/* Steps that are side by side share the processors. */
	foreach(cell, list_length(tasks) > 1 ? tasks : NIL)
		((HaulTask *) lfirst(cell))->workers =
			Max(haul_argument_usual_workers() / Min(limit, list_length(tasks)), 1);

	if (list_length(tasks) == 1 && runner->is_owners_session &&
		!haul_task_is_trickle(linitial(tasks)))
	{
		haul_task_perform(linitial(tasks));
		count_task(linitial(tasks), runner);
	}
	else if (tasks != NIL)
		haul_crew_perform(&(HaulCrewOrders){tasks, limit, runner->is_owners_session,
											count_task, runner});
}

static void
perform(Runner *runner)
{
	HaulJobRun *run = &runner->run;
	const HaulStep *last;

	run->definition = haul_definition_read(run->job->definition);
	run->params = haul_definition_params(run->definition, runner->given_params,
										 &run->params_text);
	if (runner->restarts)
		forget_runs(run, true);
	haul_task_check_done(run);
	haul_transaction_commit();

	last = llast(run->definition->steps);
	runner->steps_expected = list_length(run->definition->steps);
	for (int stage = 0; stage <= last->stage; stage++)
		perform_stage(runner, stage);

	haul_transaction_begin(run->job);
	archive_markers(run);
	forget_runs(run, false);
}

static void
work(void *argument)
{
	Runner *runner = argument;

	runner->run.id = haul_run_id();
	if (take_lock(runner))
		perform(runner);
	else
	{
		haul_run_mark_skipped("the previous run has not ended");
		ereport(NOTICE, (errmsg("job \"%s\" is skipped, since it is running already",
								runner->run.job->name)));
	}
	haul_run_store();
	haul_transaction_commit();
}

Datum
haul_run_job(PG_FUNCTION_ARGS)
{
	Runner *runner;
	HaulJob *job;
	Jsonb *params;
	Oid owner;

	PreventCommandIfReadOnly("haul.run_job()");
	if (fcinfo->context == NULL || castNode(CallContext, fcinfo->context)->atomic ||
		IsSubTransaction())
		ereport(
			ERROR,
			(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			 errmsg("haul.run_job() cannot run inside a transaction block"),
			 errdetail("Each step of a job is committed."),
			 errhint(
				 "Make the CALL the only statement of its command or its schedule.")));

	/*
	 * pg_cron may not read its worker's messages for long, and a full queue would
	 * block.
	 */
	if (MyBgworkerEntry != NULL)
		SetConfigOption("client_min_messages", "error", PGC_USERSET, PGC_S_SESSION);

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	job = haul_job_find(haul_argument_string(fcinfo, 0), false);
	params = PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P_COPY(1);
	owner = haul_job_owner(job);
	runner = palloc(sizeof(Runner));
	*runner = (Runner){{job},
					   params,
					   !PG_ARGISNULL(2) && PG_GETARG_BOOL(2),
					   GetAuthenticatedUserId() == owner &&
						   GetSessionUserId() == owner && GetUserId() == owner};

	haul_transaction_begin(job);
	PG_TRY();
	{
		haul_run_do(
			&(HaulRunHeading){HAUL_RUN_JOB, .job = job->name,
							  .params = params == NULL ?
											NULL :
											JsonbToCString(NULL, &params->root, 0)},
			work, runner);
	}
	PG_FINALLY();
	{
		if (runner->holds_lock && haul_compat_holds_lock(&runner->lock, ShareLock))
			LockRelease(&runner->lock, ShareLock, true);
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}
