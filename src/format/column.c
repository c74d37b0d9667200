/*
 * column.c
 *		Parse one column of a group of records natively, whatever their format.
 *
 * A binary number that is the column's value already is stored as it is.  Any other
 * field is made text if it is not, and goes to the type's parser.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "mb/pg_wchar.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "format/column.h"
#include "format/group.h"
#include "format/number.h"
#include "format/scalar.h"
#include "value/parsers.h"
#include "value/zone.h"

/* For each row's text.  Longer strings that need translating are declined. */
#define TEXT_ROOM 256

/* Text that is respelled goes in the second half of that. */
#define MAX_RESPELLED_LEN (TEXT_ROOM / 2 - HAUL_SPELLING_GROWTH)

/* Only one column is parsed at a time, and a parser copies what it keeps. */
static char texts[HAUL_MAX_GROUP_ROWS * TEXT_ROOM + HAUL_TEXT_PADDING];

/* Makes a field text, or returns false. */
typedef bool (*Transcriber)(const HaulColumn *column, HaulField *field, char *room);

static uint64
decline(HaulColumn *column, uint64 rows)
{
	return rows;
}

static uint64
parse_delimited(HaulColumn *column, uint64 rows)
{
	return column->codec.parse(&column->codec, rows, &column->cells);
}

static uint64
parse_sent(HaulColumn *column, uint64 rows)
{
	return column->sent_parser(&column->codec, rows, &column->cells);
}

/* What haul_scalar_prepare() comes down to for a column. */
typedef enum Preparation
{
	PREPARE_NOTHING,
	PREPARE_END,
	PREPARE_BOTH_ENDS,
	PREPARE_FULLY
} Preparation;

/* Returns the rows that it declines. */
static pg_attribute_always_inline uint64
transcribe_all(const HaulColumn *column, uint64 rows, Preparation preparation,
			   Transcriber transcribe, HaulField *fields)
{
	const HaulScalar *scalar = &column->decoder.format->scalar;
	const HaulCells cells = column->cells;
	char blank = scalar->blank[0];
	uint64 declined = 0;

	for (; rows != 0; rows &= rows - 1)
	{
		Size row = pg_rightmost_one_pos64(rows);
		const HaulField *stored = &cells.fields[row * cells.fields_stride];
		HaulField field = {stored->data, stored->len};

		if (preparation == PREPARE_END || preparation == PREPARE_BOTH_ENDS)
			haul_scalar_trim_plainly(&field, blank, preparation == PREPARE_BOTH_ENDS);
		if (likely(stored->pending == 0 &&
				   !(preparation == PREPARE_FULLY &&
					 haul_scalar_prepare(scalar, &field)) &&
				   transcribe(column, &field, texts + row * TEXT_ROOM)))
			fields[row] = (HaulField){field.data, field.len};
		else
			declined |= HAUL_ROW_BIT(row);
	}
	return declined;
}

static pg_attribute_always_inline uint64
transcribe_and_parse(HaulColumn *column, uint64 rows, Transcriber transcribe)
{
	const HaulScalar *scalar = &column->decoder.format->scalar;
	HaulField fields[HAUL_MAX_GROUP_ROWS];
	HaulCells cells = column->cells;
	uint64 declined =
		!haul_scalar_is_plain(scalar) ?
			transcribe_all(column, rows, PREPARE_FULLY, transcribe, fields) :
		scalar->trim == HAUL_TRIM_NONE ?
			transcribe_all(column, rows, PREPARE_NOTHING, transcribe, fields) :
		scalar->trim == HAUL_TRIM_BOTH ?
			transcribe_all(column, rows, PREPARE_BOTH_ENDS, transcribe, fields) :
			transcribe_all(column, rows, PREPARE_END, transcribe, fields);

	cells.fields = fields;
	cells.fields_stride = 1;
	return declined | column->codec.parse(&column->codec, rows & ~declined, &cells);
}

static inline bool
check_characters(const HaulColumn *column, HaulField *field, char *room)
{
	const HaulCharset *charset = &column->decoder.charset;

	return haul_field_is_ascii(field) ||
		   (!charset->converts &&
			pg_encoding_verifymbstr(charset->encoding, field->data, field->len) ==
				field->len);
}

/* For a type whose parser declines all but ASCII. */
static inline bool
pass_characters(const HaulColumn *column, HaulField *field, char *room)
{
	return true;
}

static inline bool
translate_characters(const HaulColumn *column, HaulField *field, char *room)
{
	const char *ascii = column->decoder.charset.ascii;
	bool all_ascii = field->len <= TEXT_ROOM;

	for (int i = 0; i < Min(field->len, TEXT_ROOM); i++)
	{
		room[i] = ascii[(uint8) field->data[i]];
		all_ascii &= room[i] != '\0';
	}
	field->data = room;
	return all_ascii;
}

static inline bool
spell_number(const HaulColumn *column, HaulField *field, char *room)
{
	*field = (HaulField){
		room, haul_number_spell(&column->decoder.format->scalar, field->data, room)};
	return field->len > 0;
}

/* Its text follows a version number. */
static inline bool
unwrap_sent_jsonb(const HaulColumn *column, HaulField *field, char *room)
{
	if (field->len < 1 || field->data[0] != 1)
		return false;
	*field = (HaulField){field->data + 1, field->len - 1};
	return haul_field_is_ascii(field);
}

static inline bool
is_marker(const HaulColumn *column, const HaulField *field)
{
	const HaulFieldFormat *format = column->decoder.format;

	return (column->cells.special_lengths >> Min(field->len, 63) & 1) &&
		   (field->len == 0 || haul_field_is_marker(field, format->null_marker) ||
			haul_field_is_marker(field, format->default_marker));
}

/* Does to a field what haul_field_decode() would, or returns false. */
static inline bool
tidy_field(const HaulColumn *column, HaulField *field, char *room)
{
	const HaulDecoder *decoder = &column->decoder;
	const HaulScalar *scalar = &decoder->format->scalar;

	if (field->pending != 0 || decoder->spelling.is_container)
		return false;

	if (likely(scalar->kind == HAUL_KIND_DELIMITED))
	{
		if (is_marker(column, field))
			return false;
		haul_field_trim(decoder, field);
	}
	else if (haul_scalar_prepare(scalar, field) ||
			 !(scalar->kind != HAUL_KIND_CHARACTERS ?
				   spell_number(column, field, room) :
			   decoder->charset.ascii != NULL ?
				   translate_characters(column, field, room) :
				   haul_field_is_ascii(field)))
		return false;

	return !is_marker(column, field) &&
		   (decoder->spelling.kind == HAUL_SPELLS_NOTHING ||
			(field->len <= MAX_RESPELLED_LEN &&
			 haul_spelling_try(&decoder->spelling, field, room + TEXT_ROOM / 2) <=
				 HAUL_SPELLED_AS_IS));
}

static uint64
parse_tidied(HaulColumn *column, uint64 rows)
{
	HaulField fields[HAUL_MAX_GROUP_ROWS];
	HaulCells cells = column->cells;
	uint64 declined = 0;

	for (uint64 left = rows; left != 0; left &= left - 1)
	{
		Size row = pg_rightmost_one_pos64(left);

		fields[row] = cells.fields[row * cells.fields_stride];
		if (!tidy_field(column, &fields[row], texts + row * TEXT_ROOM))
			declined |= HAUL_ROW_BIT(row);
	}

	cells.fields = fields;
	cells.fields_stride = 1;
	cells.special_lengths = 0;
	return declined | column->codec.parse(&column->codec, rows & ~declined, &cells);
}

/* Most fields need no tidying, so only those that are declined get it. */
static uint64
parse_plain_or_tidied(HaulColumn *column, uint64 rows)
{
	uint64 declined = column->parse_plain(column, rows);

	return declined != 0 ? parse_tidied(column, declined) : 0;
}

/* The same, but a native parser would take 1.250, which is in doubt. */
static uint64
parse_doubting_point(HaulColumn *column, uint64 rows)
{
	const HaulCells *cells = &column->cells;
	uint64 doubtful = 0;

	for (uint64 left = rows; left != 0; left &= left - 1)
	{
		Size row = pg_rightmost_one_pos64(left);
		const HaulField *field = &cells->fields[row * cells->fields_stride];

		if (field->len > 4 && field->data[field->len - 4] == '.')
			doubtful |= HAUL_ROW_BIT(row);
	}
	doubtful |= column->parse_plain(column, rows & ~doubtful);
	return doubtful != 0 ? parse_tidied(column, doubtful) : 0;
}

#define DEFINE_PARSER(transcriber)                                                     \
	static uint64 parse_by_##transcriber(HaulColumn *column, uint64 rows)              \
	{                                                                                  \
		return transcribe_and_parse(column, rows, transcriber);                        \
	}

DEFINE_PARSER(check_characters)
DEFINE_PARSER(pass_characters)
DEFINE_PARSER(translate_characters)
DEFINE_PARSER(spell_number)
DEFINE_PARSER(unwrap_sent_jsonb)

static pg_attribute_always_inline uint64
copy_numbers_to(const HaulColumn *column, uint64 rows, int length)
{
	/* In variables, or each store to a row would have them read again. */
	const HaulScalar *scalar = &column->decoder.format->scalar;
	const HaulCells cells = column->cells;
	int alignment = (int) att_align_nominal(1, column->codec.alignment);
	int size = column->size;
	int64 min = column->min;
	int64 max = column->max;
	int64 unit = column->unit;
	bool is_signed = scalar->is_signed;
	bool big_endian = scalar->big_endian;
	bool may_be_null = scalar->null_if_blank || scalar->sentinel_len >= 0;
	uint64 declined = 0;

	for (; rows != 0; rows &= rows - 1)
	{
		Size row = pg_rightmost_one_pos64(rows);
		const HaulField *field = &cells.fields[row * cells.fields_stride];
		int64 number = is_signed ?
						   haul_number_load_signed(field->data, size, big_endian) :
						   (int64) haul_number_load(field->data, size, big_endian);
		char *out;

		if (unlikely(field->pending != 0 || field->len != size || number < min ||
					 number > max) ||
			(unit > 1 && number % unit != 0) ||
			(may_be_null &&
			 haul_scalar_prepare(scalar, &(HaulField){field->data, size})))
		{
			declined |= UINT64CONST(1) << row;
			continue;
		}
		out = haul_align(cells.ends[row], alignment);
		store_att_byval(out, (Datum) number, length);
		cells.values[row * cells.values_stride] = (Datum) number;
		cells.ends[row] = out + length;
	}
	return declined;
}

static uint64
copy_numbers(HaulColumn *column, uint64 rows)
{
	switch (column->codec.length)
	{
		case sizeof(int32):
			return copy_numbers_to(column, rows, sizeof(int32));
		case sizeof(int64):
			return copy_numbers_to(column, rows, sizeof(int64));
		default:
			return copy_numbers_to(column, rows, column->codec.length);
	}
}

/* For bytea, and for uuid, which is sent as it is stored. */
static uint64
copy_bytes(HaulColumn *column, uint64 rows)
{
	const HaulCells cells = column->cells;
	int length = column->codec.length;
	uint64 declined = 0;

	for (; rows != 0; rows &= rows - 1)
	{
		Size row = pg_rightmost_one_pos64(rows);
		HaulField field = cells.fields[row * cells.fields_stride];
		Datum *value = &cells.values[row * cells.values_stride];
		char *out = cells.ends[row];

		if (unlikely(field.pending != 0 || field.len == 0 ||
					 (length > 0 && field.len != length) ||
					 haul_scalar_prepare(&column->decoder.format->scalar, &field)))
		{
			declined |= UINT64CONST(1) << row;
			continue;
		}
		*value = PointerGetDatum(out);
		if (length < 0)
			out = haul_begin_varlena(&column->codec, out, field.len, value);
		cells.ends[row] = haul_copy_padded(out, field.data, field.len);
	}
	return declined;
}

/* Sets the values that the type can take as they are, if it is such a type. */
static bool
find_range(HaulColumn *column, Oid type, int32 typmod)
{
	/* Of these types only times have a typmod, to whose precision they are rounded. */
	column->unit = 1;
	if (typmod >= 0 && typmod < MAX_TIMESTAMP_PRECISION)
		column->unit = (int64) haul_powers_of_ten[MAX_TIMESTAMP_PRECISION - typmod];

	column->max =
		PG_INT64_MAX >> (8 - Min(Max(column->codec.length, 1), 8)) * BITS_PER_BYTE;
	column->min = -column->max - 1;
	switch (type)
	{
		case BOOLOID:
			column->min = false;
			column->max = true;
			break;
		case DATEOID:
			column->min = DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE;
			column->max = DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1;
			break;
		case TIMEOID:
			column->min = 0;
			column->max = USECS_PER_DAY;
			break;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			column->min = MIN_TIMESTAMP;
			column->max = END_TIMESTAMP - 1;
			break;
		default:
			return column->codec.by_value &&
				   (type == INT2OID || type == INT4OID || type == INT8OID ||
					type == FLOAT4OID || type == FLOAT8OID);
	}
	return column->codec.by_value;
}

static bool
is_stored_as_it_is(HaulColumn *column, const HaulScalar *scalar, Oid type, int32 typmod)
{
	column->size = scalar->kind == HAUL_KIND_SENT ? column->codec.length : scalar->size;
	if (!find_range(column, type, typmod))
		return false;

	if (scalar->kind == HAUL_KIND_INTEGER)
		return scalar->scale == 0 &&
			   scalar->size < (int) sizeof(int64) + scalar->is_signed &&
			   (type == INT2OID || type == INT4OID || type == INT8OID);
	if (scalar->kind == HAUL_KIND_IEEE_FLOAT)
		return type == (scalar->size == sizeof(float) ? FLOAT4OID : FLOAT8OID);
	return scalar->kind == HAUL_KIND_SENT;
}

static HaulParser
find_sent_parser(const HaulColumn *column, Oid type)
{
	switch (type)
	{
		case NUMERICOID:
			return haul_parse_sent_numeric;
		case INTERVALOID:
			return haul_parse_sent_interval;
		case INETOID:
			return haul_parse_sent_inet;
		default:
			return haul_array_is_plainly_sent(&column->codec) ? haul_parse_sent_array :
																NULL;
	}
}

static void
choose_parser(HaulColumn *column, Oid type, int32 typmod)
{
	const HaulFieldFormat *format = column->decoder.format;
	const HaulCharset *charset = &column->decoder.charset;
	HaulFieldKind kind = format->scalar.kind;

	column->parse = decline;
	if (!OidIsValid(type) || OidIsValid(format->file_type) || format->lob_dir != NULL ||
		format->repetition.ndims > 0)
		return;

	if (kind == HAUL_KIND_DELIMITED)
		column->parse = parse_delimited;
	else if (kind == HAUL_KIND_CHARACTERS && charset->conversion_to_utf8 == NULL)
		column->parse =
			(column->codec.by_value && type != ANYENUMOID) || type == NUMERICOID ?
				parse_by_pass_characters :
				parse_by_check_characters;
	else if (kind == HAUL_KIND_CHARACTERS && charset->ascii != NULL)
		column->parse = parse_by_translate_characters;
	else if (is_stored_as_it_is(column, &format->scalar, type, typmod))
		column->parse = copy_numbers;
	else if (kind >= HAUL_KIND_INTEGER)
		column->parse = parse_by_spell_number;
	else if (kind == HAUL_KIND_BYTES || (kind == HAUL_KIND_SENT && type == UUIDOID))
		column->parse = copy_bytes;
	else if (kind == HAUL_KIND_SENT &&
			 (column->sent_parser = find_sent_parser(column, type)) != NULL)
		column->parse = parse_sent;
	else if (kind == HAUL_KIND_SENT && type == JSONBOID)
		column->parse = parse_by_unwrap_sent_jsonb;
}

static void
add_tidying(HaulColumn *column)
{
	const HaulDecoder *decoder = &column->decoder;
	const HaulSpeller *spelling = &decoder->spelling;
	bool trims = decoder->format->scalar.kind == HAUL_KIND_DELIMITED &&
				 decoder->trim != HAUL_TRIM_NONE;

	if (column->parse == decline || (spelling->kind == HAUL_SPELLS_NOTHING && !trims))
		return;

	column->parse_plain = column->parse;
	if (!haul_spelling_agrees_with_parser(spelling) || spelling->drops_zeros ||
		(trims && !decoder->format->is_typed))
		column->parse = parse_tidied;
	else if (spelling->kind == HAUL_SPELLS_DECIMAL && spelling->doubts_point)
		column->parse = parse_doubting_point;
	else
		column->parse = parse_plain_or_tidied;
}

void
haul_column_init(HaulColumn *column, const HaulDialect *dialect,
				 const HaulFieldFormat *format, Form_pg_attribute attribute, Oid type,
				 int32 typmod, List *labels)
{
	haul_codec_init(&column->codec, attribute, type, typmod, labels);
	column->decoder.format = NULL;
	column->usual_null = (HaulUsualNull){0};
	if (format == NULL)
		return;

	if (format->time_zone != NULL && OidIsValid(type) && haul_zone_matters_to(type))
		haul_codec_set_zone(&column->codec, haul_zone_find(format->time_zone));
	haul_decoder_init(&column->decoder, dialect, format);
	column->cells.special_lengths = haul_field_special_lengths(dialect, format);
	choose_parser(column, type, typmod);
	add_tidying(column);

	/*
	 * Fields at positions can overlap, so the record's length is no bound for theirs.
	 */
	if (format->scalar.kind >= HAUL_KIND_INTEGER)
		column->codec.slack += HAUL_NUMBER_ROOM * column->codec.growth;
	else if (dialect->framing >= HAUL_FRAMING_LINES &&
			 dialect->framing <= HAUL_FRAMING_RDW)
		column->codec.slack +=
			(int) Min((int64) format->scalar.size * column->codec.growth *
						  (dialect->counts_characters ? MAX_MULTIBYTE_CHAR_LEN : 1),
					  HAUL_GROUP_AREA_SIZE);
}

HaulParsed
haul_column_parse(HaulColumn *column, uint64 rows)
{
	HaulParsed parsed = {.declined = rows};
	uint64 other_nulls;

	if (column->decoder.format == NULL)
		return parsed;

	parsed.nulls = haul_nulls_find_usual(&column->usual_null, &column->cells, rows);
	parsed.declined = column->parse(column, rows & ~parsed.nulls);
	other_nulls = haul_nulls_find_others(&column->usual_null, &column->decoder,
										 &column->cells, parsed.declined, parsed.nulls);
	return (HaulParsed){parsed.nulls | other_nulls, parsed.declined & ~other_nulls};
}
