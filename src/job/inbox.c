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

#define LOOK_MILLISECONDS 200

typedef struct Known
{
	char *path;
	HaulJobProgress row; /* with the size and time that were last seen */
	TimestampTz seen_since;
	bool is_read;	 /* as far as it can be, at that size? */
	bool is_drained; /* and to its last byte? */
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

	haul_transaction_begin(task->run->job);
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
read_file(Inbox *inbox, Known *known, bool is_whole)
{
	HaulPortion *portion = haul_portion_create(known->row.place, !is_whole);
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
	known->is_drained =
		is_whole || (!portion->must_wait && portion->place.offset == known->row.size);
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
		row.place = known->row.place;
		*known = (Known){known->path, row, GetCurrentTimestamp()};
	}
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

/* Returns false if some of it has to wait. */
static bool
follow_file(Inbox *inbox, Known *known, const HaulFile *file)
{
	const HaulTaskSettings *settings = &inbox->trickle.task->settings;

	/* The files before it may have taken long since it was listed. */
	bool is_whole =
		settings->ready_file != NULL ||
		(TimestampDifferenceExceeds(known->seen_since, GetCurrentTimestamp(),
									settings->settle_time) &&
		 !haul_files_has_changed(file));

	if (known->row.state == HAUL_FILE_LOADED)
		known->is_drained = true;
	else if (!known->is_read || (is_whole && !known->is_drained))
		read_file(inbox, known, is_whole);

	if (is_whole && !haul_files_has_changed(file))
		finish_file(inbox, known, file);
	return known->is_drained;
}

/* Returns false if all files are finished. */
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

		if (known == NULL || is_finished(inbox, known))
			continue;
		is_busy = true;
		if (!holds_back && !follow_file(inbox, known, file))
			holds_back = inbox->keeps_order;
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
		if (known->row.state == HAUL_FILE_BEGUN &&
			known->row.place.offset != known->row.size)
			ereport(WARNING, (errmsg("\"%s\" was removed before all of it was loaded",
									 known->path)));
		haul_job_forget_place(&known->row);
		remove_entry(inbox, known);
	}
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
