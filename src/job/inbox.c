/*
 * inbox.c
 *		A trickle from files that appear in a directory, and may grow there.
 *
 * The whole records of a file are loaded at once.  Only when it has settled, or has its
 * marker, is its end taken for the end of a record, and is it archived.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/run.h"
#include "feed/process.h"
#include "job/resume.h"
#include "job/transaction.h"
#include "job/trickle.h"

typedef struct Known
{
	char *path;
	HaulJobProgress row; /* with the size and time that were last seen */
	TimestampTz seen_since;
	bool is_read; /* as far as it can be, at that size? */
	bool is_listed;
} Known;

typedef struct Inbox
{
	HaulTrickle trickle;
	MemoryContext memory;
	HTAB *known;
	bool keeps_order; /* must a file wait for all of the one before? */

	/* Of the transaction. */
	int64 room;
	TimestampTz deadline;
	bool has_files_to_archive;
} Inbox;

static Known *
enter_file(Inbox *inbox, const HaulJobProgress *row, bool *found)
{
	Known *known = hash_search(inbox->known, &row->file, HASH_ENTER, found);

	if (!*found)
	{
		*known = (Known){MemoryContextStrdup(inbox->memory, row->file), *row,
						 GetCurrentTimestamp()};
		known->row.file = known->path;
	}
	return known;
}

static void
forget_file(Inbox *inbox, Known *known)
{
	char *path = known->path;

	haul_job_forget_place(&known->row);
	hash_search(inbox->known, &path, HASH_REMOVE, NULL);
	pfree(path);
}

static void
begin(Inbox *inbox)
{
	const HaulTask *task = inbox->trickle.task;

	haul_transaction_begin(task->run->job);
	inbox->room = task->settings.commit_every;
	inbox->deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
												  task->settings.commit_interval);
}

static void
commit(Inbox *inbox)
{
	if (inbox->has_files_to_archive)
		haul_files_commit_and_archive(inbox->trickle.task);
	else
		haul_transaction_commit();
	inbox->has_files_to_archive = false;
}

static void
commit_if_due(Inbox *inbox)
{
	if (inbox->room > 0 && GetCurrentTimestamp() < inbox->deadline)
		return;
	commit(inbox);
	begin(inbox);
}

static void
read_file(Inbox *inbox, Known *known, bool is_whole)
{
	HaulPortion *portion = haul_portion_create(known->row.place, !is_whole);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul transaction", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(scratch);

	known->row.state = HAUL_FILE_BEGUN;
	do
	{
		commit_if_due(inbox);
		haul_resume_load_portion(inbox->trickle.task, known->path, portion,
								 inbox->room);
		inbox->room -= portion->records;
		known->row.place = portion->place;
		haul_job_save_place(&known->row);
		MemoryContextReset(scratch);
	} while (!portion->is_at_end);

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(scratch);
	haul_portion_destroy(portion);
	known->is_read = true;
}

static void
finish_file(Inbox *inbox, Known *known, const HaulFile *file)
{
	const HaulTask *task = inbox->trickle.task;

	if (task->settings.archive_dir == NULL)
	{
		known->row.state = HAUL_FILE_LOADED;
		haul_job_save_place(&known->row);
	}
	else
	{
		forget_file(inbox, known);
		haul_files_plan_archive(task, file);
		inbox->has_files_to_archive = true;
	}
}

static Known *
look_at(Inbox *inbox, const HaulFile *file)
{
	const HaulTask *task = inbox->trickle.task;
	HaulJobProgress row = haul_files_progress(task, file, HAUL_FILE_BEGUN);
	bool found;
	Known *known = enter_file(inbox, &row, &found);

	if (!found)
	{
		haul_files_check_archive(task, list_make1(unconstify(HaulFile *, file)));
		haul_run_add_file(file->path, 0);
	}
	else if (!haul_files_match(&known->row, file))
	{
		row.file = known->path;
		row.place = known->row.place;
		*known = (Known){known->path, row, GetCurrentTimestamp()};
	}
	known->is_listed = true;
	return known;
}

/* Returns false if there is nothing more to do for it.  *holds_back is set if it does.
 */
static bool
follow_file(Inbox *inbox, const HaulFile *file, bool *holds_back)
{
	const HaulTaskSettings *settings = &inbox->trickle.task->settings;
	Known *known = look_at(inbox, file);
	bool is_whole = settings->ready_file != NULL ||
					TimestampDifferenceExceeds(known->seen_since, GetCurrentTimestamp(),
											   settings->settle_time);
	bool has_more = known->row.place.offset != file->size;

	if (known->row.state == HAUL_FILE_LOADED && settings->archive_dir == NULL)
		return false;
	if (known->row.state != HAUL_FILE_LOADED &&
		(!known->is_read || (is_whole && has_more)))
		read_file(inbox, known, is_whole);

	if (is_whole && !haul_files_has_changed(file))
		finish_file(inbox, known, file);
	else
		*holds_back = inbox->keeps_order && known->row.place.offset < file->size;
	return true;
}

/* Its name can then be used again. */
static void
forget_removed_files(Inbox *inbox)
{
	HASH_SEQ_STATUS scan;
	Known *known;

	for (hash_seq_init(&scan, inbox->known); (known = hash_seq_search(&scan)) != NULL;)
	{
		if (known->is_listed || haul_files_examine(known->path, &(HaulFile){0}))
		{
			known->is_listed = false;
			continue;
		}
		if (known->row.state == HAUL_FILE_BEGUN &&
			known->row.place.offset != known->row.size)
			ereport(WARNING, (errmsg("\"%s\" was removed before all of it was loaded",
									 known->path)));
		forget_file(inbox, known);
	}
}

static bool
advance(HaulTrickle *trickle)
{
	Inbox *inbox = (Inbox *) trickle;
	bool is_busy = false;
	bool holds_back = false;
	TimestampTz next_look;
	char *missing;
	ListCell *cell;
	long pause;

	begin(inbox);
	next_look = inbox->deadline;
	foreach(cell, haul_files_list(trickle->task, &missing))
	{
		const HaulFile *file = lfirst(cell);

		if (file->is_regular && !holds_back)
			is_busy |= follow_file(inbox, file, &holds_back);
	}
	forget_removed_files(inbox);
	commit(inbox);

	haul_run_enter(HAUL_PHASE_WAITING);
	while ((pause = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next_look)) >
		   0)
		haul_process_sleep(-1, pause);
	return is_busy;
}

HaulTrickle *
haul_inbox_open(HaulTask *task)
{
	Inbox *inbox = palloc(sizeof(Inbox));
	const char *mode = haul_call_text(task->step, "mode", task->params);
	ListCell *cell;

	*inbox = (Inbox){{task, advance},
					 CurrentMemoryContext,
					 haul_trickle_create_table(sizeof(Known)),
					 mode != NULL && pg_strcasecmp(mode, "append") != 0};
	haul_files_check_archive(task, NIL);
	foreach(cell, haul_job_list_progress(&task->blank))
	{
		if (haul_job_holds_place(lfirst(cell)))
			enter_file(inbox, lfirst(cell), &(bool){false});
	}
	return &inbox->trickle;
}
