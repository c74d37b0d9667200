/*
 * delimited.c
 *		Write records in formats csv and text, as COPY does.
 */
#include "postgres.h"

#include "common/compat.h"
#include "output/formatter.h"
#include "value/word.h"

/* What Excel keeps of a cell. */
#define MAX_CELL_CHARACTERS 32767

/* Beyond this, room for an escape before every byte could be more than there is. */
#define LONG_TEXT (1024 * 1024)

typedef uint8 Bytes __attribute__((vector_size(16), aligned(1)));

typedef enum Way
{
	WAY_SHORT,	/* natively, with nothing in it that could need quoting */
	WAY_STRING, /* as it is, unless it has a special byte or the length of "null" */
	WAY_TEXT,	/* the same, once it is printed */
	WAY_CAREFUL
} Way;

typedef struct Column
{
	Way way;
	HaulPrinter *printer;
	HaulField null;
} Column;

typedef struct Delimited
{
	Size room; /* for all that a row can take but its long values */
	Bytes delimiter;
	Bytes quote; /* or the backslash */
	const char *line_end;
	bool has_warned;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
} Delimited;

/* It may find more than there is: any control character counts. */
static inline Bytes
find_special(const Delimited *state, Bytes bytes)
{
	return (Bytes) ((bytes == state->delimiter) | (bytes == state->quote) |
					(bytes <= '\r'));
}

static inline bool
is_any(Bytes marks)
{
	uint64 halves[2];

	memcpy(halves, &marks, sizeof(halves));
	return (halves[0] | halves[1]) != 0;
}

static inline int
first_marked(Bytes marks)
{
	uint64 first = haul_word_load((const char *) &marks);

	return first != 0 ?
			   haul_word_first_marked(first) :
			   8 + haul_word_first_marked(haul_word_load((const char *) &marks + 8));
}

/* Copies both ends of a short text, which may overlap, and returns them together. */
static pg_attribute_always_inline Bytes
copy_ends(char *out, HaulField text, int size)
{
	typedef uint64 Words __attribute__((vector_size(16)));
	uint64 first = HAUL_EACH_BYTE(text.data[0]);
	uint64 last = first;

	memcpy(&first, text.data, size);
	memcpy(&last, text.data + text.len - size, size);
	memcpy(out, &first, size);
	memcpy(out + text.len - size, &last, size);
	return (Bytes) (Words){first, last};
}

/* Reads no byte beyond the text, which is not empty.  False if it may be special. */
static pg_attribute_always_inline bool
copy_plain(const Delimited *state, char *out, HaulField text)
{
	Bytes bytes;

	if (text.len < (int) sizeof(Bytes))
		return !is_any(find_special(state, text.len >= 8 ? copy_ends(out, text, 8) :
										   text.len >= 4 ? copy_ends(out, text, 4) :
										   text.len >= 2 ? copy_ends(out, text, 2) :
														   copy_ends(out, text, 1)));

	for (int done = 0; done < text.len; done += sizeof(Bytes))
	{
		int at = Min(done, text.len - (int) sizeof(Bytes));

		memcpy(&bytes, text.data + at, sizeof(Bytes));
		memcpy(out + at, &bytes, sizeof(Bytes));
		if (is_any(find_special(state, bytes)))
			return false;
	}
	return true;
}

/* The bytes of a character that cannot be told from ASCII are not looked at singly. */
static inline int
character_len(int stepping, const char *at, const char *end)
{
	return stepping >= 0 && IS_HIGHBIT_SET(*at) ?
			   (int) Min(pg_encoding_mblen(stepping, at), end - at) :
			   1;
}

/* Copies up to the first byte that is one of these, or a control character if asked. */
static pg_attribute_always_inline int
copy_until(char *out, const char *at, const char *end, char one, char other,
		   bool controls)
{
	const char *start = at;

	for (; end - at >= (int) sizeof(Bytes); at += sizeof(Bytes), out += sizeof(Bytes))
	{
		Bytes bytes;
		Bytes marks;

		memcpy(&bytes, at, sizeof(Bytes));
		memcpy(out, &bytes, sizeof(Bytes));
		marks = (Bytes) ((bytes == (uint8) one) | (bytes == (uint8) other));
		if (controls)
			marks |= (Bytes) (bytes <= '\r');
		if (is_any(marks))
			return (int) (at - start) + first_marked(marks);
	}
	while (at < end && *at != one && *at != other && !(controls && (uint8) *at <= '\r'))
		*out++ = *at++;
	return (int) (at - start);
}

static char *
put_escaped(const HaulDialect *dialect, int stepping, char *out, HaulField text)
{
	static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n',
								   ['\v'] = 'v', ['\f'] = 'f', ['\r'] = 'r'};
	const char *end = text.data + text.len;

	for (const char *at = text.data; at < end;)
	{
		int len = stepping < 0 ?
					  copy_until(out, at, end, '\\', dialect->delimiter[0], true) :
					  0;

		out += len;
		at += len;
		if (at == end)
			break;

		len = character_len(stepping, at, end);
		if ((uint8) *at < sizeof(letters) && letters[(uint8) *at] != '\0')
		{
			*out++ = '\\';
			*out++ = letters[(uint8) *at++];
			continue;
		}
		if (*at == '\\' || *at == dialect->delimiter[0])
			*out++ = '\\';
		while (len-- > 0)
			*out++ = *at++;
	}
	return out;
}

static char *
put_quoted(const HaulDialect *dialect, int stepping, char *out, HaulField text)
{
	const char *end = text.data + text.len;

	*out++ = dialect->quote;
	for (const char *at = text.data; at < end;)
	{
		int len = stepping < 0 ?
					  copy_until(out, at, end, dialect->quote, dialect->escape, false) :
					  0;

		out += len;
		at += len;
		if (at == end)
			break;

		if (*at == dialect->quote || *at == dialect->escape)
			*out++ = dialect->escape;
		for (len = character_len(stepping, at, end); len > 0; len--)
			*out++ = *at++;
	}
	*out++ = dialect->quote;
	return out;
}

/* "scratch" has room for the text. */
static bool
needs_quotes(const HaulDialect *dialect, int stepping, char *scratch, HaulField text)
{
	const char *end = text.data + text.len;

	for (const char *at = text.data; at < end; at += character_len(stepping, at, end))
	{
		at += stepping < 0 ? copy_until(scratch, at, end, dialect->quote,
										dialect->delimiter[0], true) :
							 0;
		if (at == end)
			break;
		if (*at == dialect->delimiter[0] || *at == dialect->quote || *at == '\n' ||
			*at == '\r')
			return true;
	}
	return false;
}

static inline bool
is_same(HaulField a, HaulField b)
{
	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

/* Some spreadsheets pass over blanks, and some take the full-width signs as well. */
static bool
could_be_formula(HaulField text)
{
	static const char *const signs[] = {"=",
										"+",
										"-",
										"@",
										"\t",
										"\r",
										"\n",
										"\xef\xbc\x9d",
										"\xef\xbc\x8b",
										"\xef\xbc\x8d",
										"\xef\xbc\xa0"};
	int blanks = 0;

	while (blanks < text.len && text.data[blanks] == ' ')
		blanks++;
	for (size_t i = 0; i < lengthof(signs); i++)
	{
		if (text.len - blanks >= (int) strlen(signs[i]) &&
			memcmp(text.data + blanks, signs[i], strlen(signs[i])) == 0)
			return true;
	}
	return false;
}

static HaulField
make_cell(HaulField text)
{
	if (could_be_formula(text))
		text = (HaulField){psprintf("'%.*s", text.len, text.data), text.len + 1};
	if (text.len > MAX_CELL_CHARACTERS &&
		pg_mbstrlen_with_len(text.data, text.len) > MAX_CELL_CHARACTERS)
		haul_formatter_refuse(
			ERRCODE_STRING_DATA_RIGHT_TRUNCATION,
			"the value is longer than the " CppAsString2(
				MAX_CELL_CHARACTERS) " characters of a spreadsheet's cell",
			"Shorten it in the query, or leave out the option \"spreadsheet\".");
	return text;
}

static Size
most_escapes(const HaulDialect *dialect, HaulField text)
{
	Size count = 0;

	if (likely(text.len < LONG_TEXT))
		return text.len;
	for (const char *at = text.data; at < text.data + text.len; at++)
		count += (uint8) *at <= '\r' || *at == '\\' || *at == dialect->delimiter[0] ||
				 *at == dialect->quote || *at == dialect->escape;
	return count;
}

/* The text is in the column's encoding. */
static char *
put_text(HaulFormatter *formatter, StringInfo out, char *at, HaulField text,
		 bool quoted)
{
	const HaulDialect *dialect = &formatter->dialect;
	Delimited *state = formatter->state;
	HaulField null = state->columns[formatter->column].null;
	int stepping = formatter->columns[formatter->column].format->scalar.encoding.id;
	char *end;

	if (!dialect->step_by_character && !PG_ENCODING_IS_CLIENT_ONLY(stepping))
		stepping = -1;
	at = haul_formatter_reserve(out, at,
								text.len + most_escapes(dialect, text) + state->room);

	if (dialect->csv)
	{
		/* Alone on its line, that would end the data. */
		if (quoted || is_same(text, null) ||
			(formatter->ncolumns == 1 && is_same(text, (HaulField){"\\.", 2})) ||
			needs_quotes(dialect, stepping, at, text))
			return put_quoted(dialect, stepping, at, text);
		return (char *) memcpy(at, text.data, text.len) + text.len;
	}

	end = put_escaped(dialect, stepping, at, text);
	if (unlikely(is_same((HaulField){at, (int) (end - at)}, null)) &&
		!state->has_warned && formatter->values != NULL)
	{
		state->has_warned = true;
		ereport(
			WARNING,
			(errmsg(
				 "a value is the same as the option \"null\", and will be read as NULL"),
			 errhint("Choose another \"null\", or format \"csv\".")));
	}
	return end;
}

static pg_noinline char *
put_carefully(HaulFormatter *formatter, StringInfo out, char *at, Datum value)
{
	const HaulOutColumn *column = &formatter->columns[formatter->column];
	HaulField text = haul_formatter_text(formatter, value);
	bool is_number = column->printer->print_short != NULL && !column->is_lob &&
					 text.data[text.len > 1 && text.data[0] == '-'] <= '9';

	if (formatter->options->spreadsheet && !is_number)
		text = make_cell(text);
	return put_text(formatter, out, at, haul_transcode(column->transcoder, text),
					column->force_quote);
}

static pg_attribute_always_inline char *
put_value(HaulFormatter *formatter, const Delimited *state, const Column *column,
		  StringInfo out, char *at, Datum value)
{
	const char *bytes = DatumGetPointer(value);
	HaulField text;
	char *end;

	if (column->way == WAY_SHORT && likely((end = column->printer->print_short(
												column->printer, value, at)) != NULL))
		return end;
	if (unlikely(column->way != WAY_STRING && column->way != WAY_TEXT))
		return put_carefully(formatter, out, at, value);

	if (column->way == WAY_STRING &&
		likely(VARATT_IS_SHORT(bytes) && !VARATT_IS_EXTERNAL(bytes)))
		text = (HaulField){VARDATA_SHORT(bytes),
						   (int) (VARSIZE_SHORT(bytes) - VARHDRSZ_SHORT)};
	else
	{
		text = haul_printer_text(column->printer, value);
		at = haul_formatter_reserve(out, at, text.len + state->room);
	}

	if (likely(text.len > 0 && text.len != column->null.len &&
			   copy_plain(state, at, text) && (text.len != 2 || text.data[0] != '\\')))
		return at + text.len;
	return put_text(formatter, out, at, text, false);
}

static inline char *
put_delimiter(const HaulDialect *dialect, char *at)
{
	*at = dialect->delimiter[0];
	if (unlikely(dialect->delimiter_len > 1))
		memcpy(at, dialect->delimiter, dialect->delimiter_len);
	return at + dialect->delimiter_len;
}

/* It takes the place of the last delimiter. */
static inline void
end_line(const HaulFormatter *formatter, StringInfo out, char *at)
{
	const char *line_end = ((Delimited *) formatter->state)->line_end;

	at -= formatter->ncolumns > 0 ? formatter->dialect.delimiter_len : 0;
	memcpy(at, line_end, 2);
	out->len = (int) (at - out->data) + 1 + (line_end[1] != '\0');
}

static void
add_record(HaulFormatter *formatter, const Datum *values, const bool *isnull,
		   StringInfo out)
{
	const Delimited *state = formatter->state;
	char *at = haul_formatter_reserve(out, out->data + out->len, state->room);
	int ncolumns = formatter->ncolumns;

	for (int i = 0; i < ncolumns; i++)
	{
		const Column *column = &state->columns[i];

		formatter->column = i;
		if (likely(!isnull[i]))
			at = put_value(formatter, state, column, out, at, values[i]);
		else if (column->null.len > 0)
			at = (char *) memcpy(at, column->null.data, column->null.len) +
				 column->null.len;
		at = put_delimiter(&formatter->dialect, at);
	}
	end_line(formatter, out, at);
}

static void
add_head(HaulFormatter *formatter, TupleDesc names, StringInfo out)
{
	const HaulDialect *dialect = &formatter->dialect;
	HaulTranscoder *transcoder =
		haul_transcoder_create(GetDatabaseEncoding(), &dialect->encoding);
	char *at;

	/* Without it, Excel takes the file for one in the system's code page. */
	if (formatter->options->spreadsheet && dialect->file_encoding.id == PG_UTF8)
		appendStringInfoString(out, HAUL_UTF8_BOM);
	if (formatter->options->header != HAUL_HEADER_TRUE)
		return;

	at = haul_formatter_reserve(out, out->data + out->len,
								((Delimited *) formatter->state)->room);
	for (formatter->column = 0; formatter->column < formatter->ncolumns;
		 formatter->column++)
	{
		const char *name = NameStr(TupleDescAttr(names, formatter->column)->attname);
		HaulField text = {name, (int) strlen(name)};

		if (formatter->options->spreadsheet)
			text = make_cell(text);
		at = put_delimiter(dialect, put_text(formatter, out, at,
											 haul_transcode(transcoder, text), false));
	}
	end_line(formatter, out, at);
}

static Way
choose_way(const HaulFormatter *formatter, const HaulOutColumn *column)
{
	const HaulDialect *dialect = &formatter->dialect;
	const char *null = column->format->null_marker;
	const char special[] = {dialect->delimiter[0], dialect->quote, '\0'};

	if (column->is_lob || column->force_quote)
		return WAY_CAREFUL;
	if (column->printer->print_short != NULL &&
		strpbrk(HAUL_PRINT_ALPHABET, special) == NULL &&
		(null[0] == '\0' || strspn(null, HAUL_PRINT_ALPHABET) < strlen(null)))
		return WAY_SHORT;
	if (column->transcoder != NULL || formatter->options->spreadsheet)
		return WAY_CAREFUL;
	return column->printer->is_string ? WAY_STRING : WAY_TEXT;
}

void
haul_delimited_prepare(HaulFormatter *formatter)
{
	const HaulDialect *dialect = &formatter->dialect;
	Delimited *state =
		palloc0(offsetof(Delimited, columns) + sizeof(Column) * formatter->ncolumns);

	memset(&state->delimiter, dialect->delimiter[0], sizeof(Bytes));
	memset(&state->quote, dialect->csv ? dialect->quote : '\\', sizeof(Bytes));
	state->line_end = formatter->options->spreadsheet ? "\r\n" : "\n";
	state->room = HAUL_PRINT_ROOM;

	for (int i = 0; i < formatter->ncolumns; i++)
	{
		const HaulOutColumn *column = &formatter->columns[i];
		StringInfoData null = haul_encoding_encode(&column->format->scalar.encoding,
												   column->format->null_marker);

		state->columns[i] = (Column){
			choose_way(formatter, column), column->printer, {null.data, null.len}};
		state->room +=
			Max(HAUL_PRINT_ROOM, VARATT_SHORT_MAX) + null.len + dialect->delimiter_len;
	}

	formatter->state = state;
	formatter->add_record = add_record;
	formatter->add_head = add_head;
}
