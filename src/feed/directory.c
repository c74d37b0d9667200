/*
 * directory.c
 *		Changes in files of JSON lines, taken in the order of their names.
 *
 * The position is a file and a line.  That stays right when a faulty line is mended,
 *and tells apart events that have the same LSN.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "utils/memutils.h"

#include "common/compat.h"
#include "common/guard.h"
#include "common/settings.h"
#include "feed/event.h"
#include "feed/listing.h"
#include "feed/process.h"
#include "io/stream.h"

#define READ_SIZE (64 * 1024)
#define UTF8_BOM "\xef\xbb\xbf"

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
	int number; /* for entries */
	int64 line; /* the last that has been taken */
	int64 size; /* when it was found to have no more, or -1 */
	bool is_unfinished;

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

	/* A transaction that is not whole yet. */
	bool has_begun; /* by an event, so that only another can end it */
	bool is_open;
	StringInfoData transaction;
	HaulEntry last;

	bool needs_listing;
} Directory;

static struct stat
look_at_file(const Directory *directory)
{
	char path[MAXPGPATH];
	struct stat status = {0};

	/* One that is gone has no more to give. */
	snprintf(path, sizeof(path), "%s/%s", directory->base.setup->feed->directory,
			 directory->name);
	stat(path, &status);
	return status;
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

	file->name = file->label =
		psprintf("%s/%s", directory->base.setup->feed->directory, directory->name);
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
	directory->size = -1;
	directory->is_unfinished = false;
	haul_listing_note_read(directory->listing, name);
	MemoryContextSwitchTo(old_context);
}

/* Sets text and len, or text to NULL at the end.  The last line may lack its end. */
static void
find_line(void *argument)
{
	Directory *directory = argument;
	StringInfo unread = &directory->unread;
	const char *end;
	int searched = 0;

	if (directory->stream == NULL)
		open_file(directory);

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
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("the line is longer than pg_haul.max_record_size (%d kB)",
							haul_max_record_size)));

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

/* A line with no end stays where it is, and is passed over once it has one. */
static bool
pass_line(Directory *directory)
{
	StringInfo unread = &directory->unread;

	if (unread->cursor + directory->len == unread->len)
		return false;
	unread->cursor += directory->len + 1;
	directory->offset += directory->len + 1;
	directory->lines_passed++;
	return true;
}

static void
parse_line(void *argument)
{
	Directory *directory = argument;
	const char *text = directory->text;
	int len = directory->len;
	const char *converted;

	if (len >= (int) strlen(UTF8_BOM) && memcmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0)
	{
		text += strlen(UTF8_BOM);
		len -= (int) strlen(UTF8_BOM);
	}
	while (len > 0 && isspace((unsigned char) text[len - 1]))
		len--;

	directory->event->kind = HAUL_EVENT_NOTHING;
	directory->event->transaction = NULL;
	converted = pg_any_to_server(text, len, PG_UTF8);
	if (len > 0)
		haul_event_read_line(directory->event, converted,
							 converted != text ? (int) strlen(converted) : len);
}

static void
end_transaction(Directory *directory)
{
	haul_backlog_commit(directory->base.backlog, directory->last.file,
						directory->last.place, directory->last.time);
	directory->has_begun = directory->is_open = false;
}

/* A line that cannot be read may be part of the transaction before it. */
static bool
continues_transaction(const Directory *directory, const HaulEvent *event)
{
	if (directory->has_begun || event->transaction == NULL)
		return directory->has_begun || event->entry.kind == HAUL_ENTRY_UNREADABLE;
	return strcmp(event->transaction, directory->transaction.data) == 0;
}

static void
take_event(Directory *directory)
{
	HaulEvent *event = directory->event;

	event->entry.file = directory->number;
	event->entry.place = directory->line = directory->lines_passed + 1;
	if (event->kind == HAUL_EVENT_NOTHING)
		return;

	/* pg_recvlogical starts a transaction over if it was cut off. */
	if (event->kind == HAUL_EVENT_BEGIN && directory->has_begun)
		haul_backlog_roll_back(directory->base.backlog);
	else if (directory->is_open && (event->kind == HAUL_EVENT_BEGIN ||
									!continues_transaction(directory, event)))
		end_transaction(directory);

	if (event->kind == HAUL_EVENT_CHANGE)
		haul_backlog_add(directory->base.backlog, event->entry, event->body.data);
	if (!directory->is_open)
	{
		resetStringInfo(&directory->transaction);
		appendStringInfoString(&directory->transaction,
							   event->transaction != NULL ? event->transaction : "");
	}
	directory->last = event->entry;
	directory->is_open = true;
	directory->has_begun |= event->kind == HAUL_EVENT_BEGIN;

	if (event->kind == HAUL_EVENT_COMMIT ||
		(!directory->has_begun && directory->transaction.len == 0))
		end_transaction(directory);
}

static bool
may_be_unfinished(const Directory *directory)
{
	return haul_listing_next(directory->listing, directory->name) == NULL &&
		   labs(time(NULL) - look_at_file(directory).st_mtime) < UNFINISHED_SECONDS;
}

/* Returns false if the file has no more for now. */
static bool
take_line(Directory *directory)
{
	ErrorData *error = haul_guard_run_pure(find_line, directory);
	bool is_damaged = error != NULL;
	bool is_last;

	if (!is_damaged && directory->text == NULL)
		return false;
	is_last = is_damaged ||
			  directory->unread.cursor + directory->len == directory->unread.len;

	if (directory->lines_passed >= directory->line)
	{
		if (!is_damaged)
			error = haul_guard_run_pure(parse_line, directory);
		directory->is_unfinished =
			is_last &&
			(error != NULL || directory->event->kind == HAUL_EVENT_NOTHING) &&
			may_be_unfinished(directory);
		if (directory->is_unfinished)
			return false;

		if (is_damaged)
			directory->event->transaction = NULL;
		if (error != NULL)
			haul_event_fail(directory->event, error, is_damaged ? "" : directory->text,
							is_damaged ? 0 : directory->len);
		take_event(directory);
	}
	return !is_damaged && pass_line(directory);
}

/* Returns false if it has no more for now. */
static bool
read_file(Directory *directory)
{
	int64 size =
		directory->stream == NULL ? look_at_file(directory).st_size : directory->size;
	bool has_more = true;

	if (directory->stream == NULL &&
		((size == directory->size && !directory->is_unfinished) || size == 0))
		return false;
	directory->size = size;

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
	return directory->needs_listing || directory->stream != NULL ||
		   directory->is_unfinished || haul_listing_is_stale(directory->listing) ||
		   haul_listing_next(directory->listing, directory->name) != NULL ||
		   (directory->name != NULL &&
			look_at_file(directory).st_size > Max(directory->size, 0));
}

static bool
read_directory(HaulFeedSource *base)
{
	Directory *directory = (Directory *) base;
	const char *next = NULL;
	bool has_more;

	if (!has_news(directory))
		return false;

	/* First, so that a file is read to its end after a later one has been seen. */
	haul_process_begin();
	if (directory->stream == NULL &&
		haul_listing_next(directory->listing, directory->name) == NULL)
	{
		haul_listing_refresh(directory->listing, directory->name);
		directory->needs_listing = false;
	}

	do
	{
		if (next != NULL)
			move_to_file(directory, next, 0);
		has_more = directory->name != NULL && read_file(directory);
	} while (!has_more &&
			 (next = haul_listing_next(directory->listing, directory->name)) != NULL);
	haul_process_commit();

	if (!has_more && !directory->is_unfinished)
	{
		if (directory->is_open && !directory->has_begun)
			end_transaction(directory);
		base->is_before_mark &= directory->needs_listing;
	}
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
save(HaulFeedSource *base)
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
	return &directory->base;
}
