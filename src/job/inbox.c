/*
 * inbox.c
 *		A trickle from files that appear in a directory, and may grow there.
 *
 * The whole records of a file are loaded at once.  Only the job can say when a file is
 * finished, by a marker or a time.  Until then its end is not taken for the end of a
 * line, and it is not archived.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/run.h"
#include "feed/process.h"
#include "job/resume.h"
#include "job/transaction.h"
#include "job/trickle.h"

#define LOOK_MILLISECONDS 200

typedef struct Known
{
	char *path;
	HaulJobProgress row; /* with the size and time that were last seen */
	TimestampTz seen_since;
	bool is_read;	   /* at that size? */
	HaulEnding ending; /* as it was known then */
	bool is_drained;   /* to its last byte? */
	bool is_listed;
} Known;

typedef struct Inbox
{
	HaulTrickle trickle;
	MemoryContext memory;
	HTAB *known;
	bool keeps_order; /* must a file wait for all of the one before? */
	TimestampTz last_look;
	bool lacks_directory;
	bool lacks_mount;

	/* Of the transaction, which stays open between looks while it has room and time. */
	bool is_open;
	bool has_work;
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
remove_entry(Inbox *inbox, Known *known)
{
	char *path = known->path;

	hash_search(inbox->known, &path, HASH_REMOVE, NULL);
	pfree(path);
}

/* Its first records may have been waiting since then. */
static void
begin(Inbox *inbox, TimestampTz since)
{
	const HaulTask *task = inbox->trickle.task;

	haul_task_begin_transaction(task);
	inbox->is_open = true;
	inbox->room = task->settings.commit_every;
	inbox->deadline =
		TimestampTzPlusMilliseconds(since, task->settings.commit_interval);
}

static void
commit(Inbox *inbox)
{
	if (inbox->has_files_to_archive)
		haul_files_commit_and_archive(inbox->trickle.task);
	else
		haul_transaction_commit();
	inbox->is_open = inbox->has_work = inbox->has_files_to_archive = false;
}

static bool
is_due(const Inbox *inbox)
{
	return inbox->has_work &&
		   (inbox->room <= 0 || GetCurrentTimestamp() >= inbox->deadline);
}

static void
read_file(Inbox *inbox, Known *known, HaulEnding ending)
{
	HaulPortion *portion = haul_portion_create(known->row.place, ending);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul transaction", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(scratch);

	do
	{
		if (is_due(inbox))
		{
			commit(inbox);
			begin(inbox, GetCurrentTimestamp());
		}
		haul_resume_load_portion(inbox->trickle.task, known->path, portion,
								 inbox->room);
		inbox->has_work = true;
		inbox->room -= portion->records;
		known->row.place = portion->place;
		haul_job_save_place(&known->row);
		MemoryContextReset(scratch);
	} while (!portion->is_at_end);

	known->is_read = true;
	known->ending = ending;
	known->is_drained =
		!portion->must_wait &&
		(ending != HAUL_END_GROWING || portion->place.offset == known->row.size);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(scratch);
	haul_portion_destroy(portion);
}

static void
finish_file(Inbox *inbox, Known *known, const HaulFile *file)
{
	const HaulTask *task = inbox->trickle.task;

	inbox->has_work = true;
	if (task->settings.archive_dir == NULL)
	{
		known->row.state = HAUL_FILE_LOADED;
		haul_job_save_place(&known->row);
	}
	else
	{
		known->row.state = HAUL_FILE_TO_ARCHIVE;
		haul_job_forget_place(&known->row);
		haul_files_plan_archive(task, list_make1(unconstify(HaulFile *, file)));
		inbox->has_files_to_archive = true;
	}
}

/* A file system can get another number each time that it is mounted. */
static void
note_device(Known *known)
{
	int64 device = haul_files_find_device(known->path);

	if (device == known->row.device || !haul_files_examine(known->path, &(HaulFile){0}))
		return;
	known->row.device = device;
	if (known->row.place.offset > 0 && haul_job_holds_place(&known->row))
		haul_job_save_place(&known->row);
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
	else if (known->row.state != HAUL_FILE_TO_ARCHIVE &&
			 !haul_files_match(&known->row, file))
	{
		row.file = known->path;
		row.device = known->row.device;
		row.place = known->row.place;
		*known = (Known){known->path, row, GetCurrentTimestamp()};
	}
	note_device(known);
	known->is_listed = true;
	return known;
}

static bool
is_finished(const Inbox *inbox, const Known *known)
{
	return known->row.state == (inbox->trickle.task->settings.archive_dir != NULL ?
									HAUL_FILE_TO_ARCHIVE :
									HAUL_FILE_LOADED);
}

static HaulEnding
judge_ending(const Inbox *inbox, const Known *known, const HaulFile *file)
{
	const HaulTaskSettings *settings = &inbox->trickle.task->settings;

	if (settings->ready_file != NULL)
		return HAUL_END_FINAL;

	/* The files before it may have taken long since it was listed. */
	if (!TimestampDifferenceExceeds(known->seen_since, GetCurrentTimestamp(),
									settings->settle_time) ||
		haul_files_has_changed(file))
		return HAUL_END_GROWING;
	return settings->settles_lines ? HAUL_END_FINAL : HAUL_END_QUIET;
}

static void
warn_of_open_line(const Inbox *inbox, const Known *known)
{
	char *note =
		psprintf("the last line of \"%s\" waits for its line end", known->path);

	haul_run_add_note(note);
	ereport(WARNING,
			(errmsg_internal("%s", note),
			 inbox->keeps_order ? errdetail("Later files wait with it.") : 0,
			 errhint("If files can end so, set \"ready_file\" or \"settle_time\".")));
}

/* Returns false if only its sender can take it further. */
static bool
follow_file(Inbox *inbox, Known *known, const HaulFile *file)
{
	HaulEnding ending = judge_ending(inbox, known, file);

	if (known->row.state == HAUL_FILE_LOADED)
		known->is_drained = true;
	else if (!known->is_read || (ending > known->ending && !known->is_drained))
	{
		read_file(inbox, known, ending);
		if (ending == HAUL_END_QUIET && !known->is_drained)
			warn_of_open_line(inbox, known);
	}

	if (ending != HAUL_END_GROWING && known->is_drained &&
		!haul_files_has_changed(file))
		finish_file(inbox, known, file);
	return ending != HAUL_END_QUIET || known->is_drained;
}

/* Returns false if there is nothing to do until more is sent. */
static bool
look(Inbox *inbox)
{
	bool is_busy = false;
	bool holds_back = false;
	char *missing;
	ListCell *cell;

	foreach(cell, haul_files_list(inbox->trickle.task, &missing))
	{
		const HaulFile *file = lfirst(cell);
		Known *known = file->is_regular ? look_at(inbox, file) : NULL;

		if (known == NULL || is_finished(inbox, known) || holds_back)
			continue;
		is_busy |= follow_file(inbox, known, file);
		holds_back = inbox->keeps_order && !known->is_drained;
	}
	return is_busy;
}

/* Its files are not gone, and would be loaded again if they were forgotten. */
static bool
lacks_directory(Inbox *inbox)
{
	const char *absent = haul_files_find_absent_directory(inbox->trickle.task);

	if (absent != NULL && !inbox->lacks_directory)
		ereport(WARNING, (errmsg("directory \"%s\" does not exist", absent),
						  errdetail("The trickle will keep looking for it.")));
	return inbox->lacks_directory = absent != NULL;
}

/* The names of those that are gone can then be used again. */
static void
forget_removed_files(Inbox *inbox)
{
	bool keeps_all = lacks_directory(inbox);
	const char *unmounted = NULL;
	HASH_SEQ_STATUS scan;
	Known *known;

	for (hash_seq_init(&scan, inbox->known); (known = hash_seq_search(&scan)) != NULL;)
	{
		if (keeps_all || known->is_listed ||
			haul_files_examine(known->path, &(HaulFile){0}))
		{
			known->is_listed = false;
			continue;
		}
		if (haul_files_find_device(known->path) != known->row.device)
		{
			unmounted = known->path;
			continue;
		}
		if (known->row.state == HAUL_FILE_BEGUN &&
			known->row.place.offset != known->row.size)
			ereport(WARNING, (errmsg("\"%s\" was removed before all of it was loaded",
									 known->path)));
		haul_job_forget_place(&known->row);
		remove_entry(inbox, known);
	}

	if (unmounted != NULL && !inbox->lacks_mount)
		ereport(WARNING,
				(errmsg("the file system that had \"%s\" is not there", unmounted),
				 errdetail("The trickle will remember its files.")));
	inbox->lacks_mount = unmounted != NULL;
}

static void
forget_archived_files(Inbox *inbox)
{
	HASH_SEQ_STATUS scan;
	Known *known;

	for (hash_seq_init(&scan, inbox->known); (known = hash_seq_search(&scan)) != NULL;)
	{
		if (known->row.state == HAUL_FILE_TO_ARCHIVE)
			remove_entry(inbox, known);
	}
}

static bool
advance(HaulTrickle *trickle)
{
	Inbox *inbox = (Inbox *) trickle;
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next_look = TimestampTzPlusMilliseconds(
		now, Min(trickle->task->settings.commit_interval, LOOK_MILLISECONDS));
	bool is_overdue;
	bool is_busy;
	long pause;

	if (!inbox->is_open)
		begin(inbox, inbox->last_look);
	inbox->last_look = now;

	/* That goes for all that this look finds, however many transactions it takes. */
	is_overdue = now >= inbox->deadline;
	is_busy = look(inbox);
	forget_removed_files(inbox);

	/* Files are moved before the next look, which takes any of their names for new. */
	if (!inbox->has_work || inbox->has_files_to_archive || is_overdue || is_due(inbox))
		commit(inbox);
	else
		next_look = Min(next_look, inbox->deadline);
	forget_archived_files(inbox);

	haul_run_enter(HAUL_PHASE_WAITING);
	while ((pause = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next_look)) >
		   0)
		haul_process_sleep(-1, pause);
	return is_busy;
}

static void
finish(HaulTrickle *trickle)
{
	if (((Inbox *) trickle)->is_open)
		commit((Inbox *) trickle);
}

HaulTrickle *
haul_inbox_open(HaulTask *task)
{
	Inbox *inbox = palloc(sizeof(Inbox));
	const char *mode = haul_call_text(task->step, "mode", task->params);
	ListCell *cell;

	*inbox = (Inbox){{task, advance, finish},
					 CurrentMemoryContext,
					 haul_trickle_create_table(sizeof(Known)),
					 mode != NULL && pg_strcasecmp(mode, "append") != 0,
					 GetCurrentTimestamp()};
	haul_files_check_archive(task, NIL);
	foreach(cell, haul_job_list_progress(&task->blank))
	{
		if (haul_job_holds_place(lfirst(cell)))
			enter_file(inbox, lfirst(cell), &(bool){false});
	}
	return &inbox->trickle;
}
