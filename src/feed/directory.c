/*
 * directory.c
 *		Changes in files of JSON lines, taken in the order of their names.
 *
 * The position is a file and a line.  That stays right when a faulty line is mended,
 * and tells apart events that have the same LSN.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "common/compat.h"
#include "common/guard.h"
#include "common/settings.h"
#include "feed/event.h"
#include "feed/listing.h"
#include "feed/process.h"
#include "io/stream.h"
#include "value/encoding.h"

#define READ_SIZE (64 * 1024)

/* The last file may end in mid-line if it was written to so lately. */
#define UNFINISHED_SECONDS 5

typedef struct Directory
{
	HaulFeedSource base;
	HaulListing *listing;
	HaulEvent *event;
	MemoryContext scratch;

	/* The file that is being read, or was last. */
	const char *name;
	int64 line;			/* the last that has been taken */
	struct stat status; /* as it was before it was last opened */
	int number;			/* for entries */
	bool is_unfinished; /* is it to be tried again, though it may not change? */
	bool has_moved;		/* since the last commit? */

	/* These are set while it is open. */
	MemoryContext file_memory;
	HaulStream *stream;
	StringInfoData unread;
	int64 lines_passed; /* since it was opened */
	int64 offset;		/* of the next line */
	bool has_ended;

	/* The line at hand. */
	const char *text;
	int len;
	int64 dropped; /* bytes at its start, if it is too long */

	/* A transaction that is not whole yet. */
	bool has_begun; /* by an event, so that only another can end it */
	bool is_open;
	bool has_bad_line;
	StringInfoData transaction;
	HaulEntry last;

	bool needs_listing;
} Directory;

static struct stat
look_at_file(const Directory *directory)
{
	struct stat status;

	haul_listing_locate(directory->listing, directory->name, &status);
	return status;
}

static bool
has_changed(const Directory *directory, const struct stat *status)
{
	return status->st_size != directory->status.st_size ||
		   status->st_ino != directory->status.st_ino;
}

static void
close_file(Directory *directory)
{
	MemoryContextReset(directory->file_memory);
	directory->stream = NULL;
}

static void
open_file(Directory *directory)
{
	MemoryContext old_context = MemoryContextSwitchTo(directory->file_memory);
	HaulSource *file = palloc0(sizeof(HaulSource));
	struct stat status;

	file->name = file->label =
		haul_listing_locate(directory->listing, directory->name, &status);
	file->rights = haul_rights_copy(haul_listing_rights(directory->listing));
	directory->stream = haul_stream_open(file, HAUL_COMPRESSION_AUTO);
	initStringInfo(&directory->unread);
	directory->has_ended = false;

	if (haul_stream_can_seek(directory->stream) && directory->offset > 0)
		haul_stream_seek(directory->stream, directory->offset);
	else
		directory->offset = directory->lines_passed = 0;
	MemoryContextSwitchTo(old_context);
}

static void
move_to_file(Directory *directory, const char *name, int64 line)
{
	MemoryContext old_context = MemoryContextSwitchTo(directory->base.memory);
	HaulBacklog *backlog = directory->base.backlog;

	close_file(directory);
	backlog->files = lappend(backlog->files, pstrdup(name));
	directory->name = llast(backlog->files);
	directory->number = list_length(backlog->files);
	directory->line = line;
	directory->offset = 0;
	memset(&directory->status, 0, sizeof(directory->status));
	directory->has_moved = true;
	directory->is_unfinished = false;
	haul_listing_note_read(directory->listing, name);
	MemoryContextSwitchTo(old_context);
}

/* Sets text and len, or text to NULL at the end.  The last line may lack its end. */
static void
find_line(Directory *directory)
{
	StringInfo unread = &directory->unread;
	const char *end;
	int searched = 0;

	if (directory->stream == NULL)
		open_file(directory);
	directory->dropped = 0;

	while ((end = memchr(unread->data + unread->cursor + searched, '\n',
						 unread->len - unread->cursor - searched)) == NULL &&
		   !directory->has_ended)
	{
		int count;

		searched = unread->len -= unread->cursor;
		memmove(unread->data, unread->data + unread->cursor,
				unread->cursor > 0 ? unread->len : 0);
		unread->cursor = 0;
		if (unread->len / 1024 >= haul_max_record_size)
		{
			/* Its end must still be found, so that it can be skipped. */
			directory->dropped += unread->len - 1;
			unread->data[0] = unread->data[unread->len - 1];
			searched = unread->len = 1;
		}

		enlargeStringInfo(unread, READ_SIZE);
		count =
			haul_stream_read(directory->stream, unread->data + unread->len, READ_SIZE);
		unread->len += count;
		directory->has_ended = count == 0;
	}

	directory->text = end == NULL && unread->cursor == unread->len ?
						  NULL :
						  unread->data + unread->cursor;
	directory->len =
		end != NULL ? (int) (end - directory->text) : unread->len - unread->cursor;
}

static bool
lacks_line_end(const Directory *directory)
{
	return directory->unread.cursor + directory->len == directory->unread.len;
}

/* A line with no end stays where it is, and is passed over once it has one. */
static bool
pass_line(Directory *directory)
{
	if (lacks_line_end(directory))
		return false;
	directory->unread.cursor += directory->len + 1;
	directory->offset += directory->dropped + directory->len + 1;
	directory->lines_passed++;
	return true;
}

/* As when its name has been used again.  Its first lines would be lost. */
static void
report_shrunk(const Directory *directory)
{
	ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("file \"%s\" has fewer lines than the " INT64_FORMAT
						   " that have been read from it",
						   directory->name, directory->line),
					errhint("If its changes are new, give it a later name.")));
}

/* Finds the first line that has not been taken, or sets text to NULL. */
static void
find_new_line(void *argument)
{
	Directory *directory = argument;

	for (find_line(directory); directory->lines_passed < directory->line;
		 find_line(directory))
	{
		if (directory->text != NULL && pass_line(directory))
			continue;
		if (directory->text == NULL || directory->lines_passed + 1 < directory->line)
			report_shrunk(directory);
		directory->text = NULL;
		break;
	}
}

static void
parse_line(void *argument)
{
	Directory *directory = argument;
	const char *text = directory->text;
	int len = directory->len;
	const char *converted;

	directory->event->kind = HAUL_EVENT_NOTHING;
	directory->event->transaction = NULL;
	if ((directory->dropped + len) / 1024 >= haul_max_record_size)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the line is longer than pg_haul.max_record_size (%d kB)",
						haul_max_record_size)));

	if (len >= HAUL_UTF8_BOM_LEN && memcmp(text, HAUL_UTF8_BOM, HAUL_UTF8_BOM_LEN) == 0)
	{
		text += HAUL_UTF8_BOM_LEN;
		len -= HAUL_UTF8_BOM_LEN;
	}
	while (len > 0 && isspace((unsigned char) text[len - 1]))
		len--;

	/* With no end, it may be the start of a line that is yet to be written. */
	if (len == 0)
	{
		if (lacks_line_end(directory))
			directory->text = NULL;
		return;
	}

	converted = pg_any_to_server(text, len, PG_UTF8);
	haul_event_read_line(directory->event, converted,
						 converted != text ? (int) strlen(converted) : len);
}

static void
end_transaction(Directory *directory)
{
	haul_backlog_commit(directory->base.backlog, directory->last.file,
						directory->last.place, directory->last.time);
	directory->has_begun = directory->is_open = directory->has_bad_line = false;
	directory->has_moved = directory->last.file != directory->number ||
						   directory->last.place != directory->line;
}

/* A line that cannot be read may be part of the transaction before it. */
static bool
continues_transaction(const Directory *directory, const HaulEvent *event)
{
	if (directory->has_begun || event->transaction == NULL)
		return directory->has_begun || event->entry.kind == HAUL_ENTRY_UNREADABLE;
	return strcmp(event->transaction, directory->transaction.data) == 0;
}

/*
 * A transaction begins, though the last has not ended.  If it is that one over again,
 * as pg_recvlogical sends it after being cut off, the first attempt is void.  If not,
 * lines are missing.
 */
static void
cut_off_transaction(Directory *directory, HaulEvent *event)
{
	HaulBacklog *backlog = directory->base.backlog;

	if (event->transaction != NULL ?
			strcmp(event->transaction, directory->transaction.data) == 0 :
			!directory->has_bad_line)
	{
		haul_backlog_roll_back(backlog);
		directory->is_open = directory->has_bad_line = false;
	}
	else if (!directory->has_bad_line)
	{
		HaulEntry begin = event->entry;

		haul_event_fail(
			event,
			&(ErrorData){
				.sqlerrcode = ERRCODE_BAD_COPY_FILE_FORMAT,
				.message = psprintf(
					"transaction %s begins, but the one before it has no commit",
					event->transaction)},
			directory->text, directory->len);
		event->entry.file = begin.file;
		event->entry.place = begin.place;
		haul_backlog_add(backlog, event->entry, event->body.data);
		event->kind = HAUL_EVENT_BEGIN;
		event->entry = begin;
	}
}

static void
take_event(Directory *directory)
{
	HaulEvent *event = directory->event;

	event->entry.file = directory->number;
	event->entry.place = directory->line = directory->lines_passed + 1;
	directory->has_moved = true;
	if (event->kind == HAUL_EVENT_NOTHING)
		return;

	if (event->kind == HAUL_EVENT_BEGIN && directory->has_begun &&
		event->may_start_over)
		cut_off_transaction(directory, event);
	if (directory->is_open &&
		(event->kind == HAUL_EVENT_BEGIN || !continues_transaction(directory, event)))
		end_transaction(directory);

	if (event->kind == HAUL_EVENT_CHANGE)
		haul_backlog_add(directory->base.backlog, event->entry, event->body.data);
	if (!directory->is_open)
	{
		resetStringInfo(&directory->transaction);
		appendStringInfoString(&directory->transaction,
							   event->transaction != NULL ? event->transaction : "");
	}
	else if (event->entry.time == 0)
		event->entry.time = directory->last.time;
	directory->last = event->entry;
	directory->is_open = true;
	directory->has_begun |= event->kind == HAUL_EVENT_BEGIN;
	directory->has_bad_line |= event->entry.kind == HAUL_ENTRY_UNREADABLE;

	if (event->kind == HAUL_EVENT_COMMIT ||
		(!directory->has_begun && directory->transaction.len == 0))
		end_transaction(directory);
}

/*
 * The last file may grow, and so may one that gunzip is writing.  That removes the twin
 * last, so a file with none is whole if it is afterwards as it was when it was opened.
 */
static bool
may_be_unfinished(const Directory *directory)
{
	bool may_grow = haul_listing_next(directory->listing, directory->name) == NULL ||
					haul_listing_has_twin(directory->listing, directory->name);
	struct stat status = look_at_file(directory);

	return has_changed(directory, &status) ||
		   (may_grow && labs(time(NULL) - status.st_mtime) < UNFINISHED_SECONDS);
}

/* NULL if there is none, or it is not yet its turn. */
static const char *
choose_next_file(Directory *directory)
{
	const char *next = haul_listing_next(directory->listing, directory->name);

	if (next != NULL && directory->name != NULL && !directory->is_unfinished)
		directory->is_unfinished = may_be_unfinished(directory);
	return directory->is_unfinished ? NULL : next;
}

/*
 * Damage to a file is no change that could be skipped, since there is no
 * telling how much would go with it.  What came before it is applied first.
 */
static void
fail_file(Directory *directory, ErrorData *error)
{
	directory->is_unfinished = true;
	if (directory->base.backlog->whole > 0 || may_be_unfinished(directory))
		return;
	error->context = psprintf("pg_haul feed \"%s\", file \"%s\", line " INT64_FORMAT,
							  directory->base.setup->feed->name, directory->name,
							  directory->lines_passed + 1);
	ReThrowError(error);
}

/* Returns false if the file has no more for now. */
static bool
take_line(Directory *directory)
{
	ErrorData *error = haul_guard_run_pure(find_new_line, directory);

	if (error != NULL)
	{
		fail_file(directory, error);
		return false;
	}
	if (directory->text != NULL)
		error = haul_guard_run_pure(parse_line, directory);
	if (directory->text == NULL)
		return false;

	if (error != NULL)
	{
		directory->is_unfinished =
			lacks_line_end(directory) && may_be_unfinished(directory);
		if (directory->is_unfinished)
			return false;
		haul_event_fail(directory->event, error, directory->text,
						directory->dropped > 0 ? 0 : directory->len);
	}
	take_event(directory);
	return pass_line(directory);
}

/* Returns false if a file that is closed has nothing new. */
static bool
prepare_file(Directory *directory)
{
	struct stat status = look_at_file(directory);
	bool is_due = directory->is_unfinished || has_changed(directory, &status);

	/* If it has not merely grown, its lines are counted anew. */
	if (status.st_ino != directory->status.st_ino ||
		status.st_size < directory->status.st_size)
		directory->offset = 0;
	directory->status = status;
	directory->is_unfinished = false;
	return is_due && status.st_size > 0;
}

/* Returns false if it has no more for now. */
static bool
read_file(Directory *directory)
{
	bool has_more = directory->stream != NULL || prepare_file(directory);

	while (has_more && !haul_backlog_is_full(directory->base.backlog))
	{
		MemoryContext old_context = MemoryContextSwitchTo(directory->scratch);

		has_more = take_line(directory);
		MemoryContextSwitchTo(old_context);
		MemoryContextReset(directory->scratch);
		haul_process_pulse();
	}
	if (!has_more)
		close_file(directory);
	return has_more;
}

static bool
has_news(Directory *directory)
{
	struct stat status;

	if (directory->needs_listing || directory->stream != NULL ||
		directory->is_unfinished || haul_listing_is_stale(directory->listing) ||
		haul_listing_next(directory->listing, directory->name) != NULL)
		return true;
	if (directory->name == NULL)
		return false;
	status = look_at_file(directory);
	return has_changed(directory, &status);
}

/* All that there is has been read. */
static void
catch_up(Directory *directory)
{
	/* A bad line may have been the commit, and must not wait for one. */
	if (directory->is_open && (!directory->has_begun || directory->has_bad_line))
		end_transaction(directory);

	/* The position passes heartbeats too, so that their files can be removed. */
	if (!directory->is_open && directory->has_moved)
	{
		directory->last =
			(HaulEntry){.file = directory->number, .place = directory->line};
		end_transaction(directory);
	}
	directory->base.is_before_mark &= directory->needs_listing;
}

static bool
read_directory(HaulFeedSource *base)
{
	Directory *directory = (Directory *) base;
	const char *next = NULL;
	bool has_more;

	if (!has_news(directory))
		return false;

	haul_process_begin();
	haul_listing_renew_rights(directory->listing);

	/* First, so that a file is read to its end after a later one has been seen. */
	if (directory->stream == NULL &&
		haul_listing_next(directory->listing, directory->name) == NULL &&
		(directory->needs_listing || haul_listing_is_stale(directory->listing)))
	{
		haul_listing_refresh(directory->listing, directory->name);
		directory->needs_listing = false;
	}

	do
	{
		if (next != NULL)
			move_to_file(directory, next, 0);
		has_more = directory->name != NULL && read_file(directory);
	} while (!has_more && (next = choose_next_file(directory)) != NULL);
	haul_process_commit();

	if (!has_more && !directory->is_unfinished)
		catch_up(directory);
	return has_more;
}

static void
wait_for_file(HaulFeedSource *base)
{
	haul_listing_wait(((Directory *) base)->listing);
}

static void
set_mark(HaulFeedSource *base)
{
	base->is_before_mark = ((Directory *) base)->needs_listing = true;
}

static void
save(HaulFeedSource *base, const HaulFeedProgress *progress)
{
	haul_listing_save(((Directory *) base)->listing);
}

static void
confirm(HaulFeedSource *base)
{
	haul_listing_confirm(((Directory *) base)->listing);
}

HaulFeedSource *
haul_directory_open(const HaulFeedSource *base)
{
	Directory *directory = palloc0(sizeof(Directory));

	directory->base = *base;
	directory->base.read = read_directory;
	directory->base.wait = wait_for_file;
	directory->base.set_mark = set_mark;
	directory->base.save = save;
	directory->base.confirm = confirm;
	directory->event = haul_event_create(&base->setup->options, base->backlog->shapes);
	directory->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_haul event", READ_SIZE,
							  READ_SIZE, ALLOCSET_DEFAULT_MAXSIZE);
	directory->file_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul file",
												   ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&directory->transaction);

	haul_process_begin();
	directory->listing = haul_listing_create(&directory->base);
	haul_process_commit();
	if (base->progress->file != NULL)
		move_to_file(directory, base->progress->file, base->progress->place);
	directory->has_moved = false;
	return &directory->base;
}
