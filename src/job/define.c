/*
 * define.c
 *		The SQL functions that create, alter and drop a job.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "job/task.h"

PG_FUNCTION_INFO_V1(haul_create_job);
PG_FUNCTION_INFO_V1(haul_alter_job);
PG_FUNCTION_INFO_V1(haul_drop_job);

static void
check_steps(const List *steps)
{
	bool tables_exist = true;
	const ListCell *cell;

	foreach(cell, steps)
	{
		const HaulStep *step = lfirst(cell);
		ErrorContextCallback callback = {error_context_stack, haul_step_describe,
										 step->name};

		error_context_stack = &callback;
		haul_task_check_settings(step);
		haul_call_check(step, tables_exist);
		error_context_stack = callback.previous;

		/* It may create those of later steps. */
		tables_exist &= step->kind != HAUL_RUN_SQL;
	}
}

/* A step that is only renamed would do all its work again. */
static void
warn_of_lost_steps(const HaulJob *job, const List *steps)
{
	List *names = NIL;
	const ListCell *cell;

	foreach(cell, steps)
		names = lappend(names, makeString(((const HaulStep *) lfirst(cell))->name));
	foreach(cell, haul_own_list(&haul_job_progresses, job->id))
	{
		String *name = makeString(((const HaulJobProgress *) lfirst(cell))->step);

		if (list_member(names, name))
			continue;
		ereport(
			WARNING,
			(errmsg("the job no longer has step \"%s\", whose work it remembers",
					strVal(name)),
			 errhint(
				 "If another step is to go on from there, give it that \"name\".")));
		names = lappend(names, name);
	}
}

/* Keeps out others who would create, replace or drop it. */
static HaulJob *
find_locked(const char *name, bool missing_ok)
{
	PreventCommandIfReadOnly("a change to a job");
	if (name != NULL)
		haul_catalog_lock_name(haul_job_definitions.name, name);
	return haul_job_find(name, missing_ok);
}

Datum
haul_create_job(PG_FUNCTION_ARGS)
{
	char *name = haul_argument_string(fcinfo, 0);
	HaulJob *job = find_locked(name, true);
	List *steps;
	HaulJob new_job = {.name = name, .owner = haul_owner_current()};

	if (job != NULL && (PG_ARGISNULL(2) || !PG_GETARG_BOOL(2)))
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("job \"%s\" already exists", name),
						errhint("To change it, give replace => true.")));
	if (PG_ARGISNULL(1))
		haul_argument_refuse("\"definition\" cannot be null");
	steps = haul_definition_read(PG_GETARG_JSONB_P(1))->steps;
	check_steps(steps);

	if (job != NULL)
	{
		warn_of_lost_steps(job, steps);
		haul_own_delete(&haul_job_definitions, job);
	}
	else
	{
		job = &new_job;
		job->id = haul_own_next_id(&haul_job_definitions, "job_id_seq");
	}
	job->definition = PG_GETARG_JSONB_P(1);
	job->search_path = namespace_search_path;
	haul_own_insert(&haul_job_definitions, job);
	PG_RETURN_VOID();
}

/* A run that is under way goes on as the owner that it began with. */
Datum
haul_alter_job(PG_FUNCTION_ARGS)
{
	HaulJob *job = find_locked(haul_argument_string(fcinfo, 0), false);

	if (PG_ARGISNULL(1))
		haul_argument_refuse("\"owner\" cannot be null");
	job->owner = haul_owner_choose(haul_argument_string(fcinfo, 1));
	haul_own_replace(&haul_job_definitions, job);
	PG_RETURN_VOID();
}

Datum
haul_drop_job(PG_FUNCTION_ARGS)
{
	HaulJob *job = find_locked(haul_argument_string(fcinfo, 0), false);
	LOCKTAG tag = haul_job_lock_tag(job);

	if (haul_compat_holds_lock(&tag, ShareLock) ||
		LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("job \"%s\" is running", job->name),
						errhint("Stop it with haul.stop, or wait for it to end.")));

	haul_own_delete_all(&haul_job_progresses, job->id);
	haul_own_delete_all(&haul_job_messages, job->id);
	haul_own_delete(&haul_job_definitions, job);
	PG_RETURN_VOID();
}
