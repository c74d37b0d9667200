/*
 * task.c
 *		Perform one step of a run, or its share for one partition.
 *
 * The transaction that ends a task also stores that it is done.  Those rows go when a
 * run gets to its end, so a run that finds any has only the rest to do.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/run.h"
#include "job/files.h"
#include "job/resume.h"
#include "job/transaction.h"
#include "job/trickle.h"
#include "shard/commit.h"

static void
claim_commit(const HaulTask *task)
{
	char *name =
		psprintf("job \"%s\", step \"%s\"", task->run->job->name, task->blank.step);

	haul_commit_claim(task->blank.job,
					  task->blank.partition != NULL ?
						  psprintf("%s, partition %s", name, task->blank.partition) :
						  name);
}

void
haul_task_begin_transaction(const HaulTask *task)
{
	haul_transaction_begin(task->run->job);
	claim_commit(task);
}

static bool
is_done(const HaulTask *task, const List *progress, uint32 *checksum)
{
	const ListCell *cell;

	foreach(cell, progress)
	{
		const HaulJobProgress *row = lfirst(cell);

		if (row->state == HAUL_STEP_DONE &&
			strcmp(row->params, task->run->params_text) == 0)
		{
			*checksum = row->place.checksum;
			return true;
		}
	}
	return false;
}

/* Returns the number of its file, or InvalidOid if there is no such unlogged table. */
static Oid
examine_unlogged(Oid relid, bool *is_empty)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	Oid file = InvalidOid;

	if (rel == NULL)
		return InvalidOid;
	if (rel->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED &&
		rel->rd_rel->relkind == RELKIND_RELATION)
	{
		file = rel->rd_rel->relfilenode;
		*is_empty = RelationGetNumberOfBlocks(rel) == 0;
	}
	relation_close(rel, AccessShareLock);
	return file;
}

/* A crash empties such a table but keeps its file, which TRUNCATE does not. */
static void
note_unlogged(const HaulTask *task, HaulJobProgress *done)
{
	Oid target = haul_call_target(task->call);
	ListCell *cell;

	if (!OidIsValid(target) || haul_run_totals().rows_loaded == 0)
		return;
	foreach(cell, haul_catalog_leaves(target, NoLock))
	{
		bool is_empty = true;

		if (get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_UNLOGGED)
			done->size = examine_unlogged(lfirst_oid(cell), &is_empty);
		if (!is_empty)
		{
			done->inode = lfirst_oid(cell);
			return;
		}
	}
}

static bool
has_step(const HaulJobRun *run, const char *name)
{
	const ListCell *cell;

	foreach(cell, run->definition->steps)
	{
		if (strcmp(((const HaulStep *) lfirst(cell))->name, name) == 0)
			return true;
	}
	return false;
}

void
haul_task_check_done(const HaulJobRun *run)
{
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_job_progresses, run->job->id))
	{
		const HaulJobProgress *row = lfirst(cell);
		bool is_empty = false;

		if (row->state == HAUL_STEP_DONE && row->inode != 0 &&
			strcmp(row->params, run->params_text) == 0 && has_step(run, row->step) &&
			examine_unlogged((Oid) row->inode, &is_empty) == row->size && is_empty)
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the rows that step \"%s\" loaded into %s are gone", row->step,
						haul_catalog_relation_name((Oid) row->inode)),
				 errdetail("The table is unlogged, and a crash empties it."),
				 errhint(
					 "If the steps that are left do not need them, TRUNCATE the table and run the job again. Otherwise put back any files that were archived, and give restart => true.")));
	}
}

/* Loading new files here could put them past later steps that are done too. */
static void
pass_over(const HaulTask *task, uint32 checksum)
{
	char *missing;
	List *files = haul_files_list(task, &missing);

	haul_run_mark_skipped("an earlier run that did not finish has done it");
	if (files == NIL || haul_files_checksum(files) == checksum)
		return;
	haul_run_add_note("its files have changed since");
	ereport(WARNING,
			(errmsg("files that have come since the step was done are not loaded"),
			 errdetail("This run only finishes an earlier one."),
			 errhint("Once it has, run the job again.")));
}

static void
bind(HaulTask *task)
{
	Oid target;

	task->call = haul_call_bind(task->step, task->params);
	if (OidIsValid(task->partition))
		haul_call_set(task->call, "target", REGCLASSOID,
					  ObjectIdGetDatum(task->partition));
	if (task->workers > 0 && haul_step_value(task->step, "workers") == NULL)
		haul_call_set(task->call, "workers", INT4OID, Int32GetDatum(task->workers));

	if (OidIsValid(target = haul_call_target(task->call)))
	{
		haul_catalog_require_relation(target);
		haul_run_set_target(haul_catalog_relation_name(target));
	}
}

static void
plan_archive(const HaulTask *task, const List *files)
{
	const ListCell *cell;

	foreach(cell, files)
	{
		const HaulFile *file = lfirst(cell);

		if (haul_files_has_changed(file))
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("\"%s\" changed while it was being loaded", file->path),
				 errhint(
					 "Have files renamed into place when they are whole, or use \"ready_file\".")));
	}
	haul_files_plan_archive(task, files);
}

/* Returns a checksum of the files that it found. */
static uint32
load(HaulTask *task)
{
	const HaulTaskSettings *settings = &task->settings;
	char *missing;
	List *files = haul_files_list(task, &missing);
	List *paths = NIL;
	ListCell *cell;

	haul_resume_check(task, files);
	if (missing != NULL && !settings->skips_missing)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_FILE), errmsg_internal("%s", missing),
			 errhint("If that is to be expected, set \"if_missing\" to \"skip\".")));
	if (missing != NULL && files == NIL)
	{
		haul_run_mark_skipped(missing);
		return 0;
	}
	haul_files_check_archive(task, files);
	haul_files_check_parts(task);

	/* A glob could match other files by the time that the load looks. */
	foreach(cell, files)
		paths = lappend(paths, ((HaulFile *) lfirst(cell))->path);
	if (settings->archive_dir != NULL || settings->ready_file != NULL ||
		missing != NULL)
		haul_call_set(task->call, "source", TEXTARRAYOID,
					  haul_argument_array_of_strings(paths));

	if (settings->commit_every > 0)
		haul_resume_load(task, files);
	else
		haul_call_run(task->call);

	if (settings->archive_dir != NULL)
		plan_archive(task, files);
	return haul_files_checksum(files);
}

static void
do_step(HaulTask *task)
{
	HaulJobProgress done = task->blank;

	bind(task);
	if (task->step->kind == HAUL_RUN_TRICKLE)
	{
		haul_trickle_run(task);
		return;
	}

	if (task->step->kind == HAUL_RUN_LOAD)
		done.place.checksum = load(task);
	else
		haul_call_run(task->call);
	note_unlogged(task, &done);
	done.state = HAUL_STEP_DONE;
	haul_own_insert(&haul_job_progresses, &done);
}

static void
work(void *argument)
{
	HaulTask *task = argument;
	List *progress = haul_job_list_progress(&task->blank);
	uint32 checksum;

	task->settings = haul_task_read_settings(task->step, task->params);
	claim_commit(task);
	haul_files_archive(progress, HAUL_FILE_TO_ARCHIVE);
	if (is_done(task, progress, &checksum))
		pass_over(task, checksum);
	else
		do_step(task);

	task->counts = haul_run_totals();
	haul_run_store();
	if (task->settings.archive_dir != NULL)
		haul_files_commit_and_archive(task);
	else
		haul_transaction_commit();
}

/* Returns the partition's qualified name, or NULL. */
static char *
name_partition(HaulTask *task)
{
	HaulParam *param = palloc(sizeof(HaulParam));

	task->params = list_copy(task->run->params);
	if (!OidIsValid(task->partition))
		return NULL;

	haul_catalog_require_relation(task->partition);
	*param = (HaulParam){HAUL_PARTITION_PARAM, get_rel_name(task->partition)};
	task->params = lcons(param, task->params);
	return haul_catalog_relation_name(task->partition);
}

static void
describe(void *argument)
{
	const HaulJobProgress *blank = argument;

	if (blank->partition != NULL)
		errcontext("step \"%s\", partition %s", blank->step, blank->partition);
	else
		haul_step_describe(blank->step);
}

void
haul_task_perform(HaulTask *task)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul task",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory);
	const HaulJobRun *run = task->run;
	const HaulStep *step = task->step;
	ErrorContextCallback callback = {error_context_stack, describe, &task->blank};

	haul_transaction_begin(run->job);
	PreventCommandIfReadOnly("haul.run_job()");
	task->blank = haul_job_blank_progress(run->job, step->name, name_partition(task));
	task->blank.params = step->kind != HAUL_RUN_TRICKLE ? run->params_text : NULL;

	error_context_stack = &callback;
	haul_run_do(&(HaulRunHeading){step->kind, task->blank.partition, run->job->name,
								  step->name, run->params_text, run->id},
				work, task);
	error_context_stack = callback.previous;

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(memory);
}
