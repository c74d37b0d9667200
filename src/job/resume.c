/*
 * resume.c
 *		Load files in several transactions, and go on from the last that committed.
 *
 * Each transaction is an ordinary load of a portion of one file, and stores the place
 * that it has reached.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/catalog.h"
#include "common/run.h"
#include "job/resume.h"
#include "job/transaction.h"

#define RESTART_HINT "To give that run up, call haul.run_job with restart => true."

/* Is it from a run with the same parameters? */
static bool
is_own_place(const HaulTask *task, const HaulJobProgress *row)
{
	return haul_job_holds_place(row) && row->params != NULL &&
		   strcmp(row->params, task->blank.params) == 0;
}

static bool
is_input(const HaulTask *task, const List *files, const char *name)
{
	const ListCell *cell;

	foreach(cell, files)
	{
		if (strcmp(((const HaulFile *) lfirst(cell))->path, name) == 0)
			return true;
	}
	return task->settings.program != NULL && strcmp(task->settings.program, name) == 0;
}

void
haul_resume_check(const HaulTask *task, const List *files)
{
	ListCell *cell;

	foreach(cell, haul_job_list_progress(&task->blank))
	{
		const HaulJobProgress *row = lfirst(cell);
		bool is_own = is_own_place(task, row);
		const char *hint = NULL;

		if (!haul_job_holds_place(row))
			continue;
		if (!is_input(task, files, row->file))
			hint =
				is_own && row->state == HAUL_FILE_BEGUN ? "Put the file back." : NULL;
		else if (!is_own)
			hint = psprintf("Run the job with the parameters %s.",
							row->params != NULL ? row->params : "{}");
		else if (task->settings.commit_every == 0)
			hint = "Give the step \"commit_every\" again.";

		if (hint != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("a run that did not finish has committed rows of \"%s\"",
							row->file),
					 errhint("%s " RESTART_HINT, hint)));
	}
}

void
haul_resume_check_logged(const HaulTask *task)
{
	ListCell *cell;

	foreach(cell, haul_catalog_leaves(haul_call_target(task->call), AccessShareLock))
	{
		if (get_rel_persistence(lfirst_oid(cell)) != RELPERSISTENCE_PERMANENT)
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg(
					 "a step that commits as it goes cannot load %s, which is not logged",
					 haul_catalog_relation_name(lfirst_oid(cell))),
				 errdetail("After a crash it would go on past rows that are gone.")));
	}
}

void
haul_resume_load_portion(HaulTask *task, const char *path, HaulPortion *portion,
						 int64 records)
{
	if (task->settings.program == NULL)
		haul_call_set(task->call, "source", TEXTOID, CStringGetTextDatum(path));

	PG_TRY();
	{
		haul_portion_offer(portion, records);
		haul_call_run(task->call);
	}
	PG_FINALLY();
	{
		haul_portion_withdraw();
	}
	PG_END_TRY();
}

/* NULL if none of it has been committed. */
static HaulJobProgress *
find_row(const List *rows, const char *path)
{
	const ListCell *cell;

	foreach(cell, rows)
	{
		if (haul_job_holds_place(lfirst(cell)) &&
			strcmp(((HaulJobProgress *) lfirst(cell))->file, path) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* Only the first transaction empties the table. */
static void
stop_replacing(HaulTask *task, MemoryContext memory)
{
	const char *mode = haul_call_text(task->step, "mode", task->params);
	MemoryContext old_context = MemoryContextSwitchTo(memory);

	if (mode != NULL && pg_strcasecmp(mode, "replace") == 0)
		haul_call_set(task->call, "mode", TEXTOID, CStringGetTextDatum("append"));
	MemoryContextSwitchTo(old_context);
}

/* *room is how many more records the transaction takes. */
static void
load_in_portions(HaulTask *task, const HaulFile *file, const HaulJobProgress *earlier,
				 int64 *room)
{
	MemoryContext memory = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(memory, "pg_haul transaction", ALLOCSET_DEFAULT_SIZES);
	HaulJobProgress row = haul_files_progress(task, file, HAUL_FILE_BEGUN);
	HaulPortion *portion = haul_portion_create(
		earlier != NULL ? earlier->place : (HaulPlace){0}, HAUL_END_FINAL);

	if (earlier != NULL)
		haul_run_add_note(psprintf("went on from line " INT64_FORMAT " of \"%s\"",
								   earlier->place.line, file->path));

	MemoryContextSwitchTo(scratch);
	while (row.state == HAUL_FILE_BEGUN)
	{
		if (*room <= 0)
		{
			haul_transaction_commit();
			haul_task_begin_transaction(task);
			*room = task->settings.commit_every;
		}
		haul_resume_load_portion(task, file->path, portion, *room);
		stop_replacing(task, memory);

		*room -= portion->records;
		row.place = portion->place;
		row.state = portion->is_at_end ? HAUL_FILE_LOADED : HAUL_FILE_BEGUN;
		haul_job_save_place(&row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(memory);
	MemoryContextDelete(scratch);
	haul_portion_destroy(portion);
}

void
haul_resume_load(HaulTask *task, const List *files)
{
	HaulFile program = {task->settings.program};
	List *rows = haul_job_list_progress(&task->blank);
	List *left = NIL;
	int64 room = task->settings.commit_every;
	const ListCell *cell;

	haul_resume_check_logged(task);
	foreach(cell, rows)
	{
		if (is_own_place(task, lfirst(cell)))
			stop_replacing(task, CurrentMemoryContext);
	}

	if (program.path != NULL)
		files = list_make1(&program);
	foreach(cell, files)
	{
		const HaulFile *file = lfirst(cell);
		const HaulJobProgress *earlier = find_row(rows, file->path);

		/* A file has one place, however many of the sources name it. */
		if (list_length(task->settings.sources) > 1 && is_input(task, left, file->path))
			continue;
		if (earlier == NULL || earlier->state == HAUL_FILE_BEGUN ||
			!haul_files_match(earlier, file))
		{
			haul_run_add_file(file->path, file->size);
			left = lappend(left, lfirst(cell));
		}
	}
	foreach(cell, left)
		load_in_portions(task, lfirst(cell),
						 find_row(rows, ((HaulFile *) lfirst(cell))->path), &room);

	foreach(cell, haul_job_list_progress(&task->blank))
	{
		if (is_own_place(task, lfirst(cell)))
			haul_own_delete(&haul_job_progresses, lfirst(cell));
	}
}
