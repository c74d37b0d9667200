/*
 * portion.c
 *		Let a job give each of a series of loads the next records of one source.
 *
 * A load stores all that it is handed or fails, so the place is known as spans go out.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/memutils.h"

#include "common/run.h"
#include "format/frame.h"
#include "io/stream.h"
#include "load/portion.h"

typedef struct Portion
{
	HaulPortion public;
	MemoryContext memory;
	HaulEnding ending;

	HaulReaderConfig config;
	HaulSources sources;
	HaulReader *reader;
	HaulSpan first; /* with a copy of its text */
	HaulSpan rest;	/* what is left of the last span that was read */
	bool is_spent;

	int64 room;
	bool has_begun;
	int64 start; /* the offset at which this load began */
	int64 bytes_read;
	int64 bytes_before; /* those of earlier loads */
} Portion;

static struct
{
	int64 run_id;
	Portion *portion;
	HaulSources *sources;
} offer;

HaulPortion *
haul_portion_create(HaulPlace place, HaulEnding ending)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul portion", ALLOCSET_DEFAULT_SIZES);
	Portion *portion = MemoryContextAlloc(memory, sizeof(Portion));

	*portion = (Portion){{place}, memory, ending};

	/* Such a file is read again and again. */
	portion->bytes_read = ending != HAUL_END_FINAL ? place.offset : 0;
	return &portion->public;
}

void
haul_portion_destroy(HaulPortion *portion)
{
	MemoryContextDelete(((Portion *) portion)->memory);
}

void
haul_portion_offer(HaulPortion *portion, int64 records)
{
	offer.run_id = haul_run_id();
	offer.portion = (Portion *) portion;
	offer.portion->room = records;
}

void
haul_portion_offer_sources(HaulSources *sources)
{
	offer.run_id = haul_run_id();
	offer.sources = sources;
}

void
haul_portion_withdraw(void)
{
	memset(&offer, 0, sizeof(offer));
}

/* A load that a trigger starts is a run of its own. */
HaulPortion *
haul_portion_offered(void)
{
	return offer.run_id == haul_run_id() ? (HaulPortion *) offer.portion : NULL;
}

HaulSources *
haul_portion_offered_sources(void)
{
	return offer.run_id == haul_run_id() ? offer.sources : NULL;
}

/* Reading */

/* Returns false if there are no more records, or none that is surely whole. */
static bool
fill_rest(Portion *portion)
{
	HaulSpan span;
	int64 loaded;
	int whole;

	if (portion->rest.text.len > 0 || portion->rest.kind == HAUL_SPAN_TOO_LONG)
		return true;
	if (portion->is_spent || !haul_reader_next(portion->reader, &span))
	{
		portion->is_spent = true;
		return false;
	}

	if (span.kind == HAUL_SPAN_FIRST)
		haul_dialect_separate(&portion->config.dialect, span.top.separation);
	portion->rest = span;
	if (portion->ending == HAUL_END_FINAL || span.kind == HAUL_SPAN_TOO_LONG ||
		!haul_dialect_has_lines(&portion->config.dialect))
		return true;

	/* What has been loaded was whole then, though it may have had no line end. */
	loaded =
		Min(portion->public.place.offset - (span.text.position - 1), span.text.len);
	whole = haul_split_cut(&portion->config.dialect, &span.text);
	whole = (int) Max(whole, loaded);
	portion->is_spent = portion->public.must_wait = whole < span.text.len;
	portion->rest.text.len = whole;
	return whole > 0;
}

static void
advance(Portion *portion, HaulPlace *place, int len)
{
	HaulText *text = &portion->rest.text;

	COMP_CRC32C(place->checksum, text->data, len);
	text->data += len;
	text->len -= len;
	text->position += len;
	place->offset = text->position - 1;
	portion->rest.kind = HAUL_SPAN_RECORDS;
}

static void
keep_first(Portion *portion)
{
	const HaulText *text = &portion->rest.text;

	portion->first = portion->rest;
	portion->first.text.data =
		memcpy(MemoryContextAllocZero(portion->memory, text->len + HAUL_TEXT_PADDING),
			   text->data, text->len);

	/* They get their notice once. */
	portion->first.top.title_lines = 0;
}

static bool
is_line_end(const HaulDialect *dialect, char byte)
{
	return haul_frame_ends_line(dialect, byte) || byte == '\r';
}

static void
pass_over_loaded(Portion *portion)
{
	const HaulPlace *wanted = &portion->public.place;
	const HaulDialect *dialect = &portion->config.dialect;
	const HaulText *text = &portion->rest.text;
	HaulPlace place = {0};
	bool ends_line = true;

	while (place.offset < wanted->offset && fill_rest(portion) && text->len > 0 &&
		   text->position <= wanted->offset)
	{
		CHECK_FOR_INTERRUPTS();
		advance(portion, &place, Min(text->len, wanted->offset - (text->position - 1)));
		ends_line = is_line_end(dialect, text->data[-1]);
	}

	/* The last record that was loaded may have been carried on. */
	if (place.offset != wanted->offset || place.checksum != wanted->checksum ||
		(haul_dialect_has_lines(dialect) && !ends_line && text->len > 0 &&
		 !is_line_end(dialect, text->data[0])))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the part of \"%s\" that has been loaded has changed since",
					portion->sources.items[0].label),
			 errdetail("The records before %s " INT64_FORMAT " have been committed.",
					   haul_dialect_unit(dialect), wanted->line),
			 errhint(
				 "Put the file back as it was, or give it another name to have it loaded from the top.")));
}

/* Other files give no sign of where they have been cut, or fail there. */
static bool
can_be_followed(const Portion *portion)
{
	const HaulDialect *dialect = &portion->config.dialect;

	return haul_dialect_has_lines(dialect) && !dialect->is_recoded &&
		   haul_stream_can_seek(haul_stream_open(&portion->sources.items[0],
												 portion->config.compression));
}

static void
archive_input(HaulArchive *archive, HaulReaderConfig *config, HaulSources *sources)
{
	haul_reader_archive_config(archive, config);
	haul_sources_archive(archive, sources);
}

static void
open_source(Portion *portion, HaulReaderConfig *config, HaulSources *sources)
{
	HaulArchive archive;

	/* The load's own go with its memory. */
	haul_archive_begin_write(&archive);
	archive_input(&archive, config, sources);
	haul_archive_begin_read(&archive, archive.written.data);
	archive_input(&archive, &portion->config, &portion->sources);

	portion->reader = haul_reader_create(&portion->config, &portion->sources);
	portion->public.must_wait =
		portion->ending == HAUL_END_GROWING && !can_be_followed(portion);
	portion->is_spent = portion->public.must_wait;
	if (portion->is_spent)
		return;
	if (fill_rest(portion))
		keep_first(portion);
	pass_over_loaded(portion);
}

void
haul_portion_begin(HaulPortion *public, HaulReaderConfig *config, HaulSources *sources)
{
	Portion *portion = (Portion *) public;
	MemoryContext old_context = MemoryContextSwitchTo(portion->memory);

	if (sources->count != 1)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("a step that commits as it goes cannot load a manifest"),
						errhint("Name the files that it lists.")));

	portion->bytes_before = portion->bytes_read;
	portion->has_begun = false;
	portion->start = public->place.offset;
	public->records = 0;
	if (portion->reader == NULL)
		open_source(portion, config, sources);
	MemoryContextSwitchTo(old_context);
}

int64
haul_portion_expected_size(const HaulPortion *public)
{
	const Portion *portion = (const Portion *) public;
	double size = (double) (public->place.offset - portion->start);

	/* The first may be a header, or unlike the rest. */
	if (public->records < 2)
		return 0;
	return (int64) Min(size / (double) public->records * (double) portion->room,
					   (double) (portion->sources.total_size - portion->start));
}

/* Cutting */

/* The length of the first lines, up to so many.  *count is how many that is. */
static int
measure_lines(const HaulText *text, int64 limit, int64 *count)
{
	const char *end = text->data + text->len;
	const char *at = text->data;

	for (*count = 0; *count < limit && at < end; ++*count)
	{
		at = memchr(at, '\n', end - at);
		at = at != NULL ? at + 1 : end;
	}
	return (int) (at - text->data);
}

/* The length of the first records.  Counting lines is much cheaper than splitting. */
static int
measure_records(const HaulDialect *dialect, HaulText text, int64 limit, int64 *count)
{
	HaulRecord record = {0};
	int len = 0;

	if (dialect->framing == HAUL_FRAMING_DELIMITED && !text.cr_ends_line)
	{
		HaulText lines = text;

		lines.len = measure_lines(&text, limit, count);
		len = lines.len == text.len ? text.len : haul_split_cut(dialect, &lines);
		if (len > 0)
			return len;
	}

	for (*count = 0; *count < limit && len < text.len; ++*count, len += record.len)
		haul_split_record(dialect, &text, len, &record);
	return len;
}

bool
haul_portion_next(HaulPortion *public, HaulSpan *span)
{
	Portion *portion = (Portion *) public;
	bool repeats_first = !portion->has_begun && public->place.offset > 0 &&
						 portion->first.text.data != NULL;
	int64 count = 1;

	portion->has_begun = true;
	if (repeats_first)
	{
		*span = portion->first;
		span->goes_on_at_line = public->place.line;
		span->bytes_read = 0;
		return true;
	}

	public->is_at_end = !fill_rest(portion);
	if (public->is_at_end || public->records >= portion->room)
		return false;

	*span = portion->rest;
	portion->bytes_read = span->bytes_read;
	span->bytes_read -= portion->bytes_before;
	if (span->kind == HAUL_SPAN_TOO_LONG)
		return true;
	if (span->kind == HAUL_SPAN_RECORDS)
		span->text.len = measure_records(&portion->config.dialect, span->text,
										 portion->room - public->records, &count);
	else if (span->top.has_header)
		count = 0;
	public->records += count;
	advance(portion, &public->place, span->text.len);
	return true;
}
