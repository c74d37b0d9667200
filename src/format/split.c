/*
 * split.c
 *		Split input into records and fields.
 *
 * All but delimited text goes on to frame.c.  haul_split_record() defines the two
 * delimited formats.  They are COPY's, except that:
 * - A quote opens a field only at its start, and must close it at its end.
 * - Where spaces are padding, they can stand around the quotes.
 * - A delimiter can have several bytes.
 * - LF and CRLF can be mixed.
 * - A line that holds only \. never ends the input; see reader.c.
 *
 * Everything else here is a quicker way to the same answer on regular text.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/frame.h"

typedef struct Walk
{
	const HaulDialect *dialect;
	const char *end;
	bool cr_ends_line;
	HaulRecord *record;
	HaulField *field;
} Walk;

static void
note_fault(HaulRecord *record, HaulFault fault, int lines_before)
{
	/* An unclosed quote outranks others, as it hides where the record ends. */
	if (record->fault == HAUL_FAULT_NONE || fault == HAUL_FAULT_UNCLOSED_QUOTE)
	{
		record->fault = fault;
		record->fault_field = record->nfields;
		record->lines_to_fault = lines_before;
	}
}

static inline const char *
skip_insignificant(const Walk *walk, const char *at)
{
	while (at < walk->end && !walk->dialect->significant[(uint8) *at])
		at++;
	return at;
}

/* The length of the line end at "at", or 0. */
static inline int
line_end_len(const Walk *walk, const char *at)
{
	if (*at == '\r')
		return at + 1 < walk->end && at[1] == '\n' ?
				   2 :
				   walk->cr_ends_line || at + 1 == walk->end;
	return *at == '\n';
}

/* Steps over one character of a field's data. */
static inline const char *
step(const Walk *walk, const char *at)
{
	int len = 1;

	if (walk->dialect->step_by_character && IS_HIGHBIT_SET(*at))
	{
		len = pg_encoding_verifymbchar(walk->dialect->encoding.id, at,
									   (int) (walk->end - at));

		/* GBK, BIG5 and UHC are checked so loosely that any second byte passes. */
		if (len < 1 || (uint8) at[len - 1] < HAUL_LOWEST_TRAIL_BYTE)
			len = 1;
	}
	else if (line_end_len(walk, at) == 1)
		walk->record->inner_lines++;
	return at + len;
}

/* From after an opening quote to the closing one, or to the end of the text. */
static const char *
walk_quoted(const Walk *walk, const char *at)
{
	char quote = walk->dialect->quote;
	char escape = walk->dialect->escape;

	while ((at = skip_insignificant(walk, at)) < walk->end)
	{
		if (*at == escape && at + 1 < walk->end && (at[1] == quote || at[1] == escape))
		{
			walk->field->pending |= HAUL_FIELD_ESCAPED;
			at += 2;
		}
		else if (*at == quote)
			break;
		else
			at = step(walk, at);
	}
	return at;
}

/* To the delimiter or line end that ends the field, or to the end of the text. */
static const char *
walk_unquoted(const Walk *walk, const char *at)
{
	const HaulDialect *dialect = walk->dialect;

	while ((at = skip_insignificant(walk, at)) < walk->end)
	{
		if (*at == dialect->delimiter[0] && walk->end - at >= dialect->delimiter_len &&
			memcmp(at, dialect->delimiter, dialect->delimiter_len) == 0)
			break;
		if (line_end_len(walk, at) > 0)
			break;

		if (*at == '\r')
			note_fault(walk->record, HAUL_FAULT_CARRIAGE_RETURN, 0);
		else if (*at == '\\' && !dialect->csv)
		{
			walk->field->pending |= HAUL_FIELD_ESCAPED;
			if (++at == walk->end)
				break;
		}
		at = step(walk, at);
	}
	return at;
}

static inline const char *
skip_padding(const Walk *walk, const char *at)
{
	const HaulDialect *dialect = walk->dialect;

	if (unlikely(dialect->trims || dialect->separation.is_spaced) &&
		dialect->delimiter[0] != ' ')
	{
		while (at < walk->end && *at == ' ')
			at++;
	}
	return at;
}

static const char *
walk_field(const Walk *walk, const char *start)
{
	HaulField *field = walk->field;
	int lines_before = walk->record->inner_lines;
	const char *opening = skip_padding(walk, start);
	const char *closing;
	const char *end;

	*field = (HaulField){.data = start, .pending = HAUL_FIELD_UNVERIFIED};
	if (!walk->dialect->csv || opening == walk->end || *opening != walk->dialect->quote)
	{
		end = walk_unquoted(walk, start);
		field->len = (int) (end - start);
		return end;
	}

	field->quoted = true;
	field->data = opening + 1;
	closing = walk_quoted(walk, field->data);
	field->len = (int) (closing - field->data);
	if (closing == walk->end)
	{
		note_fault(walk->record, HAUL_FAULT_UNCLOSED_QUOTE, lines_before);

		/* Its own last line end swallows nothing. */
		lines_before += closing[-1] == '\n' || closing[-1] == '\r';
		end = closing;
	}
	else if ((end = walk_unquoted(walk, closing + 1)) !=
			 skip_padding(walk, closing + 1))
		note_fault(walk->record, HAUL_FAULT_TEXT_AFTER_QUOTE, lines_before);
	else
		return end;

	walk->record->fault_spans_lines |= walk->record->inner_lines > lines_before;
	return end;
}

static inline void
check_for_end_marker(const HaulDialect *dialect, HaulRecord *record)
{
	if (unlikely(record->text_len == 2) && !dialect->csv &&
		memcmp(record->data, "\\.", 2) == 0)
		note_fault(record, HAUL_FAULT_END_MARKER, 0);
}

void
haul_split_record(const HaulDialect *dialect, const HaulText *text, int offset,
				  HaulRecord *record)
{
	const char *at = text->data + offset;
	HaulField field;
	Walk walk = {dialect, text->data + text->len, text->cr_ends_line, record, &field};

	if (dialect->framing != HAUL_FRAMING_DELIMITED)
	{
		haul_frame_record(dialect, text, offset, record);
		return;
	}

	*record = (HaulRecord){
		.data = at, .fields = record->fields, .max_fields = record->max_fields};

	for (;; at += dialect->delimiter_len)
	{
		at = walk_field(&walk, at);
		record->pending |= field.pending;
		if (record->nfields < record->max_fields)
			record->fields[record->nfields] = field;
		record->nfields++;
		if (at == walk.end || *at != dialect->delimiter[0])
			break;
	}

	record->text_len = (int) (at - record->data);
	record->len = record->text_len + (at < walk.end ? line_end_len(&walk, at) : 0);
	check_for_end_marker(dialect, record);
}

bool
haul_split_is_complete(const HaulText *text, const HaulRecord *record)
{
	const char *end = record->data + record->len;

	return record->len > record->text_len &&
		   (end[-1] == '\n' || end < text->data + text->len);
}

bool
haul_split_is_empty(const HaulDialect *dialect, const HaulRecord *record)
{
	const char *end = record->data + record->text_len;

	for (const char *at = record->data; at < end;)
	{
		if (end - at >= dialect->delimiter_len && *at == dialect->delimiter[0] &&
			memcmp(at, dialect->delimiter, dialect->delimiter_len) == 0)
			at += dialect->delimiter_len;
		else if (*at == ' ' || *at == '\t')
			at++;
		else
			return false;
	}
	return true;
}

bool
haul_split_is_skipped(const HaulDialect *dialect, const HaulRecord *record, int nfields)
{
	HaulEmptyRows option = dialect->empty_rows;

	/* Where there is one field, a blank line is how a NULL is written. */
	if (option == HAUL_EMPTY_ROWS_KEEP ||
		(option != HAUL_EMPTY_ROWS_SKIP &&
		 nfields - dialect->separation.spare_fields == 1) ||
		(option == HAUL_EMPTY_ROWS_SKIP_BLANK && record->nfields > 1))
		return false;
	return haul_split_is_empty(dialect, record);
}

int
haul_split_filled_spare(const HaulDialect *dialect, const HaulRecord *record)
{
	for (int i = record->nfields - dialect->separation.spare_fields;
		 i < record->nfields; i++)
	{
		HaulField field = record->fields[i];

		haul_split_trim(&field, HAUL_TRIM_BOTH);
		if (field.len > 0)
			return i;
	}
	return -1;
}

static inline bool
can_scan(const HaulDialect *dialect, const HaulText *text)
{
	return dialect->vector_scan && !text->cr_ends_line;
}

int
haul_split_cut(const HaulDialect *dialect, const HaulText *text)
{
	HaulRecord record = {0};
	int cut = 0;

	if (dialect->framing != HAUL_FRAMING_DELIMITED)
		return haul_frame_cut(dialect, text);

	/* A line feed ends a record unless a quote or a backslash protects it. */
	if (!dialect->csv || memchr(text->data, dialect->quote, text->len) == NULL)
	{
		for (cut = text->len; cut > 0; cut--)
		{
			if (text->data[cut - 1] == '\n' &&
				(dialect->csv || (cut > 1 && text->data[cut - 2] != '\\')))
				break;
		}
	}

	for (; cut < text->len; cut += record.len)
	{
		if (can_scan(dialect, text))
			cut = haul_scan_records(dialect, text->data, cut, text->len);
		haul_split_record(dialect, text, cut, &record);
		if (!haul_split_is_complete(text, &record))
			break;
	}
	return cut;
}

void
haul_splitter_begin(HaulSplitter *splitter, const HaulDialect *dialect,
					const HaulText *text)
{
	splitter->dialect = dialect;
	splitter->text = *text;
	splitter->offset = 0;
	splitter->next_separator = splitter->scan.separators.count = 0;
}

static inline bool
has_scanned(const HaulSplitter *splitter, int nfields)
{
	return splitter->next_separator + nfields <= splitter->scan.separators.count;
}

/* Notes the escapes and line feeds within the record's fields. */
static inline void
take_marks(HaulSplitter *splitter, HaulRecord *record, const int32 *separators)
{
	const int32 *mark = splitter->scan.marks.items + splitter->next_mark;
	int line_feed = separators[record->nfields - 1];
	int field = 0;

	for (; *mark < line_feed; mark++)
	{
		bool is_line_feed = splitter->text.data[*mark] == '\n';
		uint8 pending = is_line_feed ? 0 : HAUL_FIELD_ESCAPED;

		while (separators[field] < *mark)
			field++;
		record->inner_lines += is_line_feed;
		record->fields[field].pending |= pending;
		record->pending |= pending;
	}
	splitter->next_mark = (int) (mark - splitter->scan.marks.items);
}

static inline void
set_field(HaulField *field, const char *text, int start, int end, int quote,
		  uint8 pending)
{
	bool quoted = (uint8) text[start] == quote;

	field->data = text + start + quoted;
	field->len = end - start - 2 * quoted;
	field->quoted = quoted;
	field->pending = pending;
}

/* Returns false if the next record does not have the expected number of fields. */
static inline bool
take_scanned_record(HaulSplitter *splitter, HaulRecord *record)
{
	const char *text = splitter->text.data;
	const int32 *separators =
		splitter->scan.separators.items + splitter->next_separator;
	int quote = splitter->dialect->csv ? (uint8) splitter->dialect->quote : -1;
	uint8 pending = splitter->scan.ascii ? 0 : HAUL_FIELD_UNVERIFIED;
	int nfields = record->max_fields;
	HaulField *fields = record->fields;
	int line_feed = separators[nfields - 1];
	int first = splitter->offset;
	int text_end = line_feed - (line_feed > first && text[line_feed - 1] == '\r');
	int line_feeds = 0;

	/* Text that is not ASCII is verified field by field. */
	if (splitter->wanted != NULL && pending == 0)
	{
		for (int i = 0; i < nfields; i++)
			line_feeds += text[separators[i]] == '\n';
		for (const int *field = splitter->wanted;
			 field < splitter->wanted + splitter->nwanted; field++)
			set_field(&fields[*field], text,
					  *field == 0 ? first : separators[*field - 1] + 1,
					  separators[*field], quote, 0);
	}
	else
	{
		for (int i = 0, start = first; i < nfields; start = separators[i++] + 1)
		{
			line_feeds += text[separators[i]] == '\n';
			set_field(&fields[i], text, start, separators[i], quote, pending);
		}
	}
	if (unlikely(line_feeds != 1 || text[line_feed] != '\n'))
		return false;
	fields[nfields - 1].len -= line_feed - text_end;

	record->data = text + first;
	record->len = line_feed + 1 - first;
	record->text_len = text_end - first;
	record->inner_lines = 0;
	record->nfields = nfields;
	record->pending = pending;
	record->fault = HAUL_FAULT_NONE;
	take_marks(splitter, record, separators);
	check_for_end_marker(splitter->dialect, record);

	splitter->offset = line_feed + 1;
	splitter->next_separator += nfields;
	return true;
}

static pg_noinline void
take_record_slowly(HaulSplitter *splitter, HaulRecord *record)
{
	const HaulScan *scan = &splitter->scan;

	haul_split_record(splitter->dialect, &splitter->text, splitter->offset, record);
	splitter->offset += record->len;

	/* What was scanned beyond this record still holds. */
	while (has_scanned(splitter, 1) &&
		   scan->separators.items[splitter->next_separator] < splitter->offset)
		splitter->next_separator++;
	while (has_scanned(splitter, 1) &&
		   scan->marks.items[splitter->next_mark] < splitter->offset)
		splitter->next_mark++;
}

void
haul_splitter_next(HaulSplitter *splitter, HaulRecord *record)
{
	if (unlikely(!has_scanned(splitter, record->max_fields)) &&
		can_scan(splitter->dialect, &splitter->text))
	{
		haul_scan_fields(splitter->dialect, splitter->text.data, splitter->offset,
						 splitter->text.len, &splitter->scan);
		splitter->next_separator = splitter->next_mark = 0;
	}

	if (unlikely(!has_scanned(splitter, record->max_fields) ||
				 !take_scanned_record(splitter, record)))
		take_record_slowly(splitter, record);
}
