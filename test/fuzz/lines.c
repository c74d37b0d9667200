/*
 * lines.c
 *		Check that a feed finds each line of a change file, wherever its reads end.
 */
#include "postgres.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "common/settings.h"
#include "feed/event.h"
#include "feed/source.h"
#include "fuzz/harness.h"
#include "value/encoding.h"
#include "value/print.h"

/* The first read ends there.  Blank lines bring the data up to it. */
#define READ_SIZE (64 * 1024)
#define BLANK_LINE_SIZE 1000

/* Less than a user can set, so that a short input can pass it. */
#define MAX_LINE_KB 1

typedef struct Line
{
	HaulEvent *event;
	HaulField text;
} Line;

extern int open_watch(int flags) FUZZ_IN_PLACE_OF(inotify_init1);

/* The last close of one sleeps for several times as long as a case takes. */
int
open_watch(int flags)
{
	static int kept = -1;
	char events[BLCKSZ];

	if (kept < 0)
		kept = (int) syscall(SYS_inotify_init1, flags);
	while (read(kept, events, sizeof(events)) > 0)
		;
	return dup(kept);
}

static void
parse_line(void *argument)
{
	const Line *line = argument;
	HaulField text = line->text;

	if (text.len >= HAUL_UTF8_BOM_LEN &&
		memcmp(text.data, HAUL_UTF8_BOM, HAUL_UTF8_BOM_LEN) == 0)
		text = (HaulField){text.data + HAUL_UTF8_BOM_LEN, text.len - HAUL_UTF8_BOM_LEN};
	while (text.len > 0 && isspace((unsigned char) text.data[text.len - 1]))
		text.len--;

	line->event->kind = HAUL_EVENT_NOTHING;
	pg_verifymbstr(text.data, text.len, false);
	if (text.len > 0)
		haul_event_read_line(line->event, text.data, text.len);
}

static void
note_change(StringInfo notes, int64 line, char kind, const char *body, int len)
{
	appendStringInfo(notes, " " INT64_FORMAT "%c", line, kind);
	if (kind != HAUL_ENTRY_UNREADABLE)
		appendBinaryStringInfo(notes, body, len);
}

/* Returns false if a transaction begins again, which may void what came before. */
static bool
expect(StringInfo notes, const StringInfoData *file, const HaulFeedOptions *options)
{
	HaulEvent *event = haul_event_create(options, NULL);
	const char *end = file->data + file->len;
	int64 number = 1;
	bool has_begun = false;

	for (const char *at = file->data; at < end; number++)
	{
		Line line = {event, {at, (int) ((char *) memchr(at, '\n', end - at) - at)}};

		if (line.text.len >= MAX_LINE_KB * 1024 || !fuzz_attempt(parse_line, &line))
			note_change(notes, number, HAUL_ENTRY_UNREADABLE, NULL, 0);
		else if (event->kind == HAUL_EVENT_CHANGE)
			note_change(notes, number, event->entry.kind, event->body.data,
						event->body.len);
		else if (event->kind == HAUL_EVENT_BEGIN && has_begun)
			return false;
		else if (event->kind != HAUL_EVENT_NOTHING)
			has_begun = event->kind == HAUL_EVENT_BEGIN;
		at += line.text.len + 1;
	}
	return true;
}

static void
write_and_read(HaulFeedSource *source, const char *mode, const char *bytes, int len)
{
	char *path = psprintf("%s/1", source->setup->feed->directory);

	fuzz_save(path, mode, (HaulField){bytes, len});
	source->set_mark(source);
	while (source->read(source))
		;
}

static void
note_backlog(StringInfo notes, const HaulBacklog *backlog)
{
	HaulSpoolReader reader;
	const HaulEntry *entry;
	int64 last = 0;
	int64 last_change = 0;

	haul_spool_begin_read(&reader, haul_spool_from(backlog->spool, 0));
	while ((entry = haul_entry_read(&reader)) != NULL)
	{
		/* A missing commit is blamed on the next begin, which the position must not
		 * pass. */
		if (entry->kind == HAUL_ENTRY_COMMIT ? entry->place < last_change :
											   entry->place <= last)
			elog(ERROR, "line " INT64_FORMAT " is taken again", entry->place);
		if (entry->kind == HAUL_ENTRY_COMMIT)
			continue;
		last = entry->place;
		if (entry->kind != HAUL_ENTRY_UNREADABLE)
			last_change = last;
		note_change(notes, last, entry->kind, haul_entry_body(entry),
					(int) entry->body_len);
	}
}

PG_FUNCTION_INFO_V1(fuzz_lines);

/*
 * The knobs choose a place in the data.  There a read ends, or else the file does for a
 * while; what is then made of half a line depends on the clock, and is not compared.
 */
Datum
fuzz_lines(PG_FUNCTION_ARGS)
{
	HaulField data = FUZZ_DATA();
	int place = data.len * (FUZZ_KNOBS() / 2) / 128;
	bool grows = FUZZ_KNOBS() % 2 == 1;
	HaulFeed feed = {.name = "f",
					 .directory = psprintf(
						 "%s/changes", GetConfigOption("fuzz.files", false, false))};
	HaulSetup setup = {&feed, GetUserId(), .options = haul_feed_options_read(NULL)};
	HaulFeedProgress progress = {0};
	HaulFeedSource *source;
	StringInfoData file;
	StringInfoData found;
	StringInfoData expected;

	initStringInfo(&file);
	appendStringInfoSpaces(&file, grows ? 0 : READ_SIZE - place);
	for (int i = file.len - 1; i >= 0; i -= BLANK_LINE_SIZE)
		file.data[i] = '\n';
	appendBinaryStringInfo(&file, data.data, data.len);
	appendStringInfoChar(&file, '\n');

	haul_max_record_size = MAX_LINE_KB;
	MakePGDirectory(feed.directory);
	source = haul_directory_open(&(HaulFeedSource){.setup = &setup,
												   .progress = &progress,
												   .backlog = haul_backlog_create(0),
												   .memory = CurrentMemoryContext});
	write_and_read(source, "w", file.data, grows ? place : file.len);
	if (grows)
		write_and_read(source, "a", file.data + place, file.len - place);

	initStringInfo(&found);
	initStringInfo(&expected);
	note_backlog(&found, source->backlog);
	if ((!grows || place == 0 || file.data[place - 1] == '\n') &&
		expect(&expected, &file, &setup.options) &&
		(found.len != expected.len ||
		 memcmp(found.data, expected.data, found.len) != 0))
		elog(ERROR, "the feed finds other changes than the lines have");
	PG_RETURN_BOOL(source->backlog->whole_changes > 0);
}
