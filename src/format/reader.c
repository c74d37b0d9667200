/*
 * reader.c
 *		Read sources one after another, as spans of whole records.
 *
 * Invariants:
 * - A span starts at the start of a record, never inside a quoted field.
 * - Every byte is in exactly one span, but for a byte order mark, the skipped
 *   lines at the top and an end-of-data marker or trailer at the very end.
 * - Where spans end depends only on the bytes, not on how they arrive, unless their
 *   supplier says where records end.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "common/settings.h"
#include "format/frame.h"
#include "format/number.h"
#include "format/reader.h"
#include "io/recode.h"
#include "value/codec.h"

struct HaulReader
{
	HaulReaderConfig config;
	const HaulSources *sources;
	int next_source;
	int64 bytes_of_earlier_sources;

	MemoryContext stream_context;
	const HaulSource *source;
	HaulStream *stream; /* NULL between sources */
	HaulRecoder *recoder;
	bool at_top;
	bool stream_ended;
	bool has_lost_place; /* was a record handed out whose end is unknown? */

	char *buffer;
	int capacity;
	HaulText unread; /* within the buffer */
};

void
haul_reader_configure(HaulReaderConfig *config, const HaulOptions *options,
					  bool skip_blank_lines)
{
	haul_dialect_init(&config->dialect, options);
	config->compression = options->compression;
	if (options->compression == HAUL_COMPRESSION_AUTO &&
		!haul_dialect_has_lines(&config->dialect) &&
		options->format != HAUL_FORMAT_BINARY)
		config->compression = HAUL_COMPRESSION_BY_NAME;
	config->skip = options->skip;
	config->skip_blank_lines = skip_blank_lines &&
							   config->dialect.framing == HAUL_FRAMING_LINES &&
							   options->empty_rows != HAUL_EMPTY_ROWS_KEEP;
	haul_top_configure(&config->search, options);
	config->chunk_size = haul_chunk_size;
	config->max_record_size = haul_max_record_size * 1024;
}

void
haul_reader_archive_config(HaulArchive *archive, HaulReaderConfig *config)
{
	haul_archive_bytes(archive, config, sizeof(HaulReaderConfig));
	haul_dialect_archive(archive, &config->dialect);
	haul_top_archive(archive, &config->search);
}

HaulReader *
haul_reader_create(const HaulReaderConfig *config, const HaulSources *sources)
{
	HaulReader *reader = palloc0(sizeof(HaulReader));

	reader->config = *config;
	reader->sources = sources;
	reader->stream_context = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul stream", ALLOCSET_SMALL_SIZES);
	reader->capacity = config->chunk_size;
	reader->buffer = palloc(reader->capacity + HAUL_TEXT_PADDING);
	reader->unread.data = reader->buffer;
	return reader;
}

static void
consume(HaulReader *reader, int len)
{
	reader->unread.data += len;
	reader->unread.len -= len;
	reader->unread.position += len;
}

/* Reads until "wanted" bytes are unread, or the source ends. */
static void
fill(HaulReader *reader, int wanted)
{
	HaulText *unread = &reader->unread;
	MemoryContext old_context;

	if (reader->stream_ended || unread->len >= wanted)
		return;

	memmove(reader->buffer, unread->data, unread->len);
	if (wanted > reader->capacity)
	{
		reader->buffer = repalloc(reader->buffer, wanted + HAUL_TEXT_PADDING);
		reader->capacity = wanted;
	}
	unread->data = reader->buffer;

	old_context = MemoryContextSwitchTo(reader->stream_context);
	unread->len += reader->recoder != NULL ?
					   haul_recoder_read(reader->recoder, reader->buffer + unread->len,
										 wanted - unread->len) :
					   haul_stream_read(reader->stream, reader->buffer + unread->len,
										wanted - unread->len);
	MemoryContextSwitchTo(old_context);

	reader->stream_ended = unread->len < wanted;
	memset(reader->buffer + unread->len, 0, HAUL_TEXT_PADDING);
}

/*
 * Reads on because the unread bytes hold no whole record; returns false if that
 * record is too long.  Doubling keeps the cost of looking again linear.
 */
static bool
read_more(HaulReader *reader)
{
	int len = reader->unread.len;
	int max = reader->config.max_record_size;

	if (len > max)
		return false;
	if (len < reader->config.chunk_size)
		fill(reader, reader->config.chunk_size);
	else
		fill(reader, len > max / 2 ? max + 1 : 2 * len);
	return true;
}

static bool
starts_with(const HaulText *text, const char *prefix, int len)
{
	return text->len >= len && memcmp(text->data, prefix, len) == 0;
}

static void
skip_byte_order_mark(HaulReader *reader)
{
	const HaulText *unread = &reader->unread;
	int encoding = reader->config.dialect.encoding.id;

	fill(reader, Max(reader->config.chunk_size, HAUL_UTF8_BOM_LEN));

	/* Those bytes are then part of a value. */
	if (haul_source_is_exact(reader->source))
		return;

	if (starts_with(unread, "\xff\xfe", 2) || starts_with(unread, "\xfe\xff", 2))
		ereport(ERROR, (errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
						errmsg("\"%s\" begins with the byte order mark of UTF-16",
							   reader->source->label),
						errhint("Set the option \"encoding\" to \"UTF-16\".")));

	if (!starts_with(unread, HAUL_UTF8_BOM, HAUL_UTF8_BOM_LEN))
		return;
	if (encoding != PG_UTF8 && encoding != PG_SQL_ASCII)
		ereport(
			ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 errmsg(
				 "\"%s\" begins with the byte order mark of UTF-8, but is being read as %s",
				 reader->source->label, reader->config.dialect.encoding.name),
			 errhint("Set the option \"encoding\" to \"UTF8\".")));
	consume(reader, HAUL_UTF8_BOM_LEN);
}

static inline bool
is_line_end(char byte)
{
	return byte == '\n' || byte == '\r';
}

/* Quotes do not count in these lines: a title need not be well-formed. */
static int64
skip_top_lines(HaulReader *reader)
{
	const HaulText *unread = &reader->unread;
	int64 lines = 0;

	for (;;)
	{
		if (unread->len < 2)
			fill(reader, Max(reader->config.chunk_size, 2));
		if (unread->len == 0 ||
			(lines >= reader->config.skip &&
			 !(reader->config.skip_blank_lines && is_line_end(unread->data[0]))))
			return lines;

		lines += is_line_end(unread->data[0]) ||
				 haul_frame_ends_line(&reader->config.dialect, unread->data[0]);
		consume(reader, starts_with(unread, "\r\n", 2) ? 2 : 1);
	}
}

static void
examine_top(HaulReader *reader, HaulSpan *span)
{
	fill(reader, HAUL_TOP_SIZE);
	span->top = haul_top_examine(&reader->config.search, &reader->config.dialect,
								 &reader->unread);
	haul_dialect_separate(&reader->config.dialect, span->top.separation);
	span->lines_skipped += span->top.lines;
	consume(reader, span->top.size);
}

/*
 * pg_dump ends format text with a line that holds only \. and psql passes that
 * line on from its input, whatever the format.  It is dropped if nothing but
 * blank lines follow, so it is held back until that is known.  Returns how much
 * of the unread records, which take up len bytes, comes before such a line.
 */
static int
before_end_marker(const HaulReader *reader, int len)
{
	const char *text = reader->unread.data;
	int end = len;

	if ((reader->config.dialect.csv ||
		 reader->config.dialect.framing == HAUL_FRAMING_LINES) &&
		reader->source->kind != HAUL_SOURCE_STDIN)
		return len;

	while (end > 0 && is_line_end(text[end - 1]))
		end--;
	if (end >= 2 && memcmp(text + end - 2, "\\.", 2) == 0 &&
		(end == 2 || is_line_end(text[end - 3])))
		return end - 2;
	return len;
}

/* The length of the records that can be handed out now; 0 if none is whole. */
static int
measure_records(HaulReader *reader)
{
	const HaulDialect *dialect = &reader->config.dialect;
	HaulText chunk = reader->unread;
	int len;

	/* More than a chunk may have been read, for the top or for a long record. */
	chunk.len = reader->config.chunk_size;
	if (reader->unread.len > chunk.len &&
		(len = before_end_marker(reader, haul_split_cut(dialect, &chunk))) > 0)
		return len;

	len = reader->stream_ended ? reader->unread.len :
								 haul_split_cut(dialect, &reader->unread);
	return before_end_marker(reader, len);
}

static int
measure_frames(HaulReader *reader)
{
	const HaulText *unread = &reader->unread;
	const int64 *record_end = reader->source->record_end;
	int64 known = record_end != NULL ? *record_end - (unread->position - 1) : 0;
	int len;

	/* That saves going through the length of every field. */
	if (known > 0 && known <= unread->len)
		return (int) known;

	len = haul_split_cut(&reader->config.dialect, unread);
	if (len > 0 || !reader->stream_ended)
		return len;
	if (reader->config.dialect.framing != HAUL_FRAMING_COPY)
		return unread->len;

	/* That record's error says more, and is still to come if we are reading ahead. */
	if (unread->len == 0 && !reader->has_lost_place)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
						errmsg("\"%s\" ends at byte offset " INT64_FORMAT
							   " without the trailer of format \"binary\"",
							   reader->source->label, unread->position - 1),
						errhint("Check that the file is complete.")));
	return unread->len == HAUL_COPY_TRAILER_LEN &&
				   starts_with(unread, HAUL_COPY_TRAILER, HAUL_COPY_TRAILER_LEN) ?
			   0 :
			   unread->len;
}

static int
measure_first_frame(HaulReader *reader)
{
	HaulRecord record = {0};

	if (reader->config.dialect.framing == HAUL_FRAMING_LINES ?
			measure_records(reader) == 0 :
			measure_frames(reader) == 0)
		return 0;
	haul_split_record(&reader->config.dialect, &reader->unread, 0, &record);
	return record.len;
}

/* The upper half of the flags is for what a reader must understand. */
static int
measure_copy_header(HaulReader *reader)
{
	const HaulText *unread = &reader->unread;
	const char *numbers = unread->data + sizeof(HAUL_COPY_SIGNATURE);
	uint64 len = HAUL_COPY_HEADER_LEN;

	if (unread->len >= HAUL_COPY_HEADER_LEN)
		len += haul_number_load(numbers + sizeof(uint32), sizeof(uint32), true);
	if (len > (uint64) unread->len && !reader->stream_ended &&
		(unread->len < HAUL_COPY_HEADER_LEN ||
		 starts_with(unread, HAUL_COPY_SIGNATURE, sizeof(HAUL_COPY_SIGNATURE))))
		return 0;

	if (len > (uint64) unread->len ||
		!starts_with(unread, HAUL_COPY_SIGNATURE, sizeof(HAUL_COPY_SIGNATURE)) ||
		haul_number_load(numbers, sizeof(uint16), true) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("\"%s\" does not begin with the header of format \"binary\"",
						reader->source->label),
				 errhint("That is COPY's binary format. HiRDB's is \"hirdb\".")));
	return (int) len;
}

/* Splits a record from the unread bytes; false if it may go on beyond them. */
static bool
split_ahead(const HaulReader *reader, bool cr_ends_line, int offset, HaulRecord *record)
{
	HaulText text = reader->unread;

	text.cr_ends_line = cr_ends_line;
	haul_split_record(&reader->config.dialect, &text, offset, record);
	return reader->stream_ended || haul_split_is_complete(&text, record);
}

static bool
ends_with(const HaulRecord *record, char byte)
{
	return record->len > 0 && record->data[record->len - 1] == byte;
}

/*
 * The same for the first record alone.  Lines end in a lone carriage return if
 * that record does, unless the next shows that it was only a stray one.
 */
static int
measure_first_record(HaulReader *reader)
{
	HaulRecord first = {0};
	HaulRecord second = {0};

	reader->unread.cr_ends_line = false;
	if (!split_ahead(reader, true, 0, &first) ||
		before_end_marker(reader, reader->unread.len) == 0)
		return 0;
	if (!ends_with(&first, '\r'))
		return first.len;

	if (!split_ahead(reader, true, first.len, &second))
		return 0;
	if (ends_with(&second, '\n'))
		return split_ahead(reader, false, 0, &first) ? first.len : 0;

	reader->unread.cr_ends_line = true;
	return first.len;
}

static void
open_next_source(HaulReader *reader)
{
	const HaulDialect *dialect = &reader->config.dialect;
	MemoryContext old_context = MemoryContextSwitchTo(reader->stream_context);

	reader->source = &reader->sources->items[reader->next_source++];
	reader->stream =
		haul_dialect_is_binary(dialect) ?
			haul_stream_open_binary(reader->source, reader->config.compression) :
			haul_stream_open(reader->source, reader->config.compression);
	reader->recoder = dialect->is_recoded ?
						  haul_recoder_create(reader->stream, &dialect->file_encoding,
											  reader->source->label) :
						  NULL;
	MemoryContextSwitchTo(old_context);

	reader->at_top = true;
	reader->has_lost_place = false;
	reader->stream_ended = false;
	reader->unread.len = 0;
	reader->unread.position = 1;
}

void
haul_reader_close(HaulReader *reader)
{
	reader->stream = NULL;
	MemoryContextReset(reader->stream_context);
}

bool
haul_reader_can_seek(const HaulReader *reader)
{
	return reader->recoder == NULL && haul_stream_can_seek(reader->stream);
}

void
haul_reader_seek(HaulReader *reader, int64 offset)
{
	if (offset == reader->unread.position - 1)
		return;
	haul_stream_seek(reader->stream, offset);
	reader->stream_ended = false;
	reader->unread.len = 0;
	reader->unread.position = offset + 1;
}

static int
measure(HaulReader *reader, bool first)
{
	HaulFraming framing = reader->config.dialect.framing;

	if (!first)
		return framing <= HAUL_FRAMING_LINES ? measure_records(reader) :
											   measure_frames(reader);
	return framing == HAUL_FRAMING_DELIMITED ? measure_first_record(reader) :
		   framing == HAUL_FRAMING_COPY		 ? measure_copy_header(reader) :
											   measure_first_frame(reader);
}

static void
find_open_quote(const HaulReader *reader, HaulSpan *span)
{
	HaulRecord record = {0};

	if (!reader->config.dialect.csv)
		return;

	haul_split_record(&reader->config.dialect, &reader->unread, 0, &record);
	if (record.fault == HAUL_FAULT_UNCLOSED_QUOTE)
	{
		span->open_field = record.fault_field + 1;
		span->lines_to_quote = record.lines_to_fault;
	}
}

/* Returns false if the current source has no more records. */
static bool
next_in_source(HaulReader *reader, HaulSpan *span)
{
	int len;

	fill(reader, reader->config.chunk_size);
	while ((len = measure(reader, span->kind == HAUL_SPAN_FIRST)) == 0)
	{
		if (reader->stream_ended)
			return false;
		if (!read_more(reader))
		{
			span->kind = HAUL_SPAN_TOO_LONG;
			find_open_quote(reader, span);
			break;
		}
	}

	span->text = reader->unread;
	span->text.len = len;
	if (reader->config.dialect.framing == HAUL_FRAMING_COPY &&
		span->kind == HAUL_SPAN_RECORDS)
	{
		HaulRecord first = {0};

		haul_split_record(&reader->config.dialect, &span->text, 0, &first);
		reader->has_lost_place |= first.fault_spans_lines;
	}
	span->source = reader->next_source - 1;
	span->bytes_read =
		reader->bytes_of_earlier_sources + haul_stream_position(reader->stream);
	consume(reader, len);
	return true;
}

bool
haul_reader_next(HaulReader *reader, HaulSpan *span)
{
	for (;;)
	{
		*span = (HaulSpan){.kind = HAUL_SPAN_RECORDS};
		if (reader->stream == NULL && reader->next_source == reader->sources->count)
			return false;
		if (reader->stream == NULL)
			open_next_source(reader);
		if (reader->at_top)
		{
			reader->at_top = false;
			if (haul_dialect_has_lines(&reader->config.dialect))
				skip_byte_order_mark(reader);
			span->kind = HAUL_SPAN_FIRST;
			span->lines_skipped = skip_top_lines(reader);
			if (reader->config.search.is_needed)
				examine_top(reader, span);
		}

		if (next_in_source(reader, span))
			return true;
		reader->bytes_of_earlier_sources += haul_stream_position(reader->stream);
		haul_reader_close(reader);
	}
}
