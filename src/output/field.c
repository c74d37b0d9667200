/*
 * field.c
 *		Write one value or element of a record that is not delimited.
 *
 * Each field is put to the reader's own test for padding and for NULL, so none is
 * written that would come back as anything else.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "common/compat.h"
#include "format/scalar.h"
#include "output/field.h"
#include "output/pack.h"

void
haul_out_pad(const HaulScalar *scalar, char *out, int len)
{
	if (scalar->blank_len == 1)
		memset(out, scalar->blank[0], len);
	for (int i = 0; scalar->blank_len > 1 && i < len; i++)
		out[i] = scalar->blank[i % scalar->blank_len];
}

static void
refuse_null(void)
{
	haul_formatter_refuse(
		ERRCODE_NULL_VALUE_NOT_ALLOWED, "the field has no way to stand for NULL",
		"Give it one with the option \"sentinel\", \"null\" or \"null_if_blank\", or use coalesce() in the query.");
}

static void
refuse_array(const char *message)
{
	haul_formatter_refuse(ERRCODE_ARRAY_SUBSCRIPT_ERROR, message,
						  "Cast it to text in the query.");
}

/* Would an array of so many elements, all NULL, be read as NULL? */
static bool
stands_for_null(const HaulRepetition *repetition, int count)
{
	return count == 0 ? repetition->empty_is_null : !repetition->keeps_null_elements;
}

static HaulOutArray
make_null_array(const HaulRepetition *repetition)
{
	HaulOutArray array = {0};

	if (repetition->has_count)
		return array;

	array.first_count = repetition->counts[0];
	array.count = ArrayGetNItems(repetition->ndims, repetition->counts);
	array.elements = palloc0(sizeof(Datum) * array.count);
	array.isnull = memset(palloc(array.count), true, array.count);
	if (!stands_for_null(repetition, array.count))
		refuse_null();
	return array;
}

HaulOutArray
haul_out_array(HaulFormatter *formatter, Datum value, bool isnull)
{
	const HaulOutColumn *column = &formatter->columns[formatter->column];
	const HaulRepetition *repetition = &column->format->repetition;
	const HaulPrinter *element = column->printer;
	HaulOutArray result = {0};
	ArrayType *array;

	if (isnull)
		return make_null_array(repetition);

	array = DatumGetArrayTypeP(value);
	deconstruct_array(array, ARR_ELEMTYPE(array), element->length, element->by_value,
					  element->alignment, &result.elements, &result.isnull,
					  &result.count);
	if (result.count > 0 && ARR_NDIM(array) != repetition->ndims)
		refuse_array(psprintf("the array has %d dimensions, but the field has %d",
							  ARR_NDIM(array), repetition->ndims));

	for (int i = 0; i < ARR_NDIM(array); i++)
	{
		if (ARR_LBOUND(array)[i] != 1)
			refuse_array("the array does not start at 1, and the field has no bounds");
		if (ARR_DIMS(array)[i] > repetition->counts[i] ||
			(i > 0 && ARR_DIMS(array)[i] < repetition->counts[i]))
			refuse_array(psprintf("the array has %d elements, but the field is for %d",
								  ARR_DIMS(array)[i], repetition->counts[i]));
	}

	if (memchr(result.isnull, false, result.count) == NULL &&
		stands_for_null(repetition, result.count))
		refuse_array(result.count == 0 ?
						 "an empty array would be read as NULL" :
						 "an array of only NULLs would be read as NULL");
	result.first_count = result.count > 0 ? ARR_DIMS(array)[0] : 0;
	return result;
}

static HaulField
null_marker_of(const HaulOutColumn *column)
{
	const char *marker = column->format->null_marker;

	if (marker == NULL || column->format->scalar.kind != HAUL_KIND_CHARACTERS)
		return (HaulField){NULL, -1};
	return (HaulField){marker, (int) strlen(marker)};
}

static HaulField
spell_null(const HaulOutColumn *column)
{
	const HaulScalar *scalar = &column->format->scalar;
	HaulField marker = null_marker_of(column);

	if (scalar->sentinel_len >= 0)
		return (HaulField){scalar->sentinel, scalar->sentinel_len};
	if (scalar->null_if_blank)
		return (HaulField){"", 0};
	if (marker.data == NULL ||
		(scalar->trim == HAUL_TRIM_NONE && scalar->length_size == 0))
		refuse_null();
	return haul_transcode(column->transcoder, marker);
}

static void
refuse_as_null(void)
{
	haul_formatter_refuse(
		ERRCODE_DATA_EXCEPTION, "the value is what the field has for NULL",
		"Choose another \"sentinel\" or \"null\", or in format \"hirdb\" the \"framing\" \"offsets\".");
}

static HaulField
spell_string(HaulFormatter *formatter, const HaulOutColumn *column, Datum value)
{
	const HaulScalar *scalar = &column->format->scalar;
	HaulField marker = null_marker_of(column);
	HaulField text;

	if (scalar->kind == HAUL_KIND_BYTES)
		return haul_formatter_bytes(formatter, value);

	/* In char(n), blanks at the end are no part of the value. */
	text = haul_formatter_text(formatter, value);
	while (column->printer->type == BPCHAROID && text.len > 0 &&
		   text.data[text.len - 1] == ' ')
		text.len--;

	if (marker.data != NULL && text.len == marker.len &&
		memcmp(text.data, marker.data, text.len) == 0)
		refuse_as_null();
	return haul_transcode(column->transcoder, text);
}

static int
count_characters(int encoding, HaulField text)
{
	int count = 0;

	for (int at = 0; at < text.len; count++)
		at += pg_encoding_mblen(encoding, text.data + at);
	return count;
}

/* Numbers go to the right, where the reader trims both sides. */
static HaulField
fit(const HaulFormatter *formatter, const HaulOutColumn *column, StringInfo room,
	HaulField bytes)
{
	const HaulScalar *scalar = &column->format->scalar;
	bool by_characters = formatter->dialect.counts_characters;
	int used = by_characters ? count_characters(scalar->encoding.id, bytes) : bytes.len;
	int padding = scalar->length_size > 0 ? 0 : scalar->size - used;
	bool leads = scalar->trim == HAUL_TRIM_BOTH && column->is_number;

	if (used > scalar->size ||
		(scalar->length_size > 0 && used % scalar->length_unit != 0) ||
		(scalar->length_size == sizeof(uint16) &&
		 used / scalar->length_unit > PG_UINT16_MAX))
		haul_formatter_refuse(
			ERRCODE_STRING_DATA_RIGHT_TRUNCATION,
			psprintf("the value takes %d %s, but the field has %d", used,
					 by_characters ? "characters" : "bytes", scalar->size),
			"Widen the field, with the option \"fields\" or the column's \"type\".");

	room->len = 0;
	haul_formatter_reserve(room, room->data,
						   (Size) bytes.len + padding + HAUL_TEXT_PADDING);
	memcpy(room->data + (leads ? padding : 0), bytes.data, bytes.len);
	haul_out_pad(scalar, room->data + (leads ? 0 : bytes.len), padding);
	return (HaulField){room->data, bytes.len + padding};
}

HaulField
haul_out_field(HaulFormatter *formatter, StringInfo room, Datum value, bool isnull)
{
	const HaulOutColumn *column = &formatter->columns[formatter->column];
	const HaulScalar *scalar = &column->format->scalar;
	HaulField bytes;
	HaulField field;
	HaulField read;

	if (isnull)
		return fit(formatter, column, room, spell_null(column));

	if (scalar->kind >= HAUL_KIND_INTEGER)
	{
		char *out =
			haul_formatter_reserve(room, room->data, scalar->size + HAUL_TEXT_PADDING);

		haul_pack(scalar, column->printer, value, out);
		field = bytes = (HaulField){out, scalar->size};
	}
	else
		field = fit(formatter, column, room,
					bytes = spell_string(formatter, column, value));

	read = field;
	if (unlikely(haul_scalar_prepare(scalar, &read)))
		refuse_as_null();
	if (unlikely(read.len < bytes.len))
		haul_formatter_refuse(
			ERRCODE_STRING_DATA_RIGHT_TRUNCATION,
			"the value begins or ends with the field's padding, which would be lost",
			"Trim it in the query, or set the option \"padding\".");
	if (unlikely(read.len > bytes.len) &&
		(scalar->kind == HAUL_KIND_BYTES || scalar->trim != HAUL_TRIM_NONE))
		haul_formatter_refuse(
			ERRCODE_STRING_DATA_LENGTH_MISMATCH,
			"the value does not fill the field, and could not be told from its padding",
			NULL);
	return field;
}
