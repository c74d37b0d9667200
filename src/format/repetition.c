/*
 * repetition.c
 *		Turn a field that is not delimited, scalar or array, into text.
 *
 * An array becomes its literal.  The field's bounds have been checked.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "format/number.h"
#include "format/place.h"
#include "format/repetition.h"
#include "format/scalar.h"

typedef struct Walk
{
	HaulDecoder *decoder;
	StringInfo literal;
	int first_count;
	bool any_value;
} Walk;

/* Returns false for NULL. */
static bool
decode_scalar(HaulDecoder *decoder, HaulField *field)
{
	const HaulScalar *scalar = &decoder->format->scalar;
	StringInfo text = &decoder->converted;

	if (haul_scalar_prepare(scalar, field))
		return false;

	if (scalar->kind == HAUL_KIND_CHARACTERS)
	{
		haul_field_convert(decoder, field);
		return !haul_field_is_marker(field, decoder->format->null_marker);
	}
	if (scalar->kind >= HAUL_KIND_INTEGER)
	{
		resetStringInfo(text);
		enlargeStringInfo(text, HAUL_NUMBER_ROOM + HAUL_TEXT_PADDING);
		text->len = haul_number_spell(scalar, field->data, text->data);
		if (text->len < 0)
			haul_number_report(scalar, field->data);
		*field = (HaulField){text->data, text->len};
	}
	return true;
}

static void
append_element(Walk *walk, HaulField element)
{
	HaulFieldKind kind = walk->decoder->format->scalar.kind;
	StringInfo literal = walk->literal;

	if (!decode_scalar(walk->decoder, &element))
	{
		appendStringInfoString(literal, "NULL");
		return;
	}

	walk->any_value = true;
	appendStringInfoCharMacro(literal, '"');
	if (kind == HAUL_KIND_BYTES)
	{
		appendStringInfoString(literal, "\\\\x");
		enlargeStringInfo(literal, 2 * element.len);
		literal->len +=
			(int) hex_encode(element.data, element.len, literal->data + literal->len);
	}
	for (int i = 0; kind != HAUL_KIND_BYTES && i < element.len; i++)
	{
		if (element.data[i] == '"' || element.data[i] == '\\')
			appendStringInfoCharMacro(literal, '\\');
		appendStringInfoCharMacro(literal, element.data[i]);
	}
	appendStringInfoCharMacro(literal, '"');
}

static void
append_dimension(Walk *walk, int dimension, const char *at)
{
	const HaulScalar *scalar = &walk->decoder->format->scalar;
	const HaulRepetition *repetition = &walk->decoder->format->repetition;
	int count = dimension == 0 ? walk->first_count : repetition->counts[dimension];

	appendStringInfoCharMacro(walk->literal, '{');
	for (int i = 0; i < count; i++, at += repetition->strides[dimension])
	{
		int len = scalar->size;

		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			appendStringInfoCharMacro(walk->literal, ',');
		if (scalar->length_size > 0)
		{
			len = (int) haul_number_load(at, scalar->length_size, scalar->big_endian) *
				  scalar->length_unit;
			at += scalar->length_size;
		}

		if (dimension + 1 < repetition->ndims)
			append_dimension(walk, dimension + 1, at);
		else
			append_element(walk, (HaulField){at, len});
		at += scalar->length_size > 0 ? len : 0;
	}
	appendStringInfoCharMacro(walk->literal, '}');
}

static bool
decode_array(HaulDecoder *decoder, HaulField *field)
{
	const HaulRepetition *repetition = &decoder->format->repetition;
	Walk walk = {decoder, &decoder->unescaped, repetition->counts[0]};
	const char *elements = field->data;

	/* With OCCURS DEPENDING ON, the field ends with its last element. */
	if (repetition->has_count)
	{
		walk.first_count = (int) haul_number_load(elements, HAUL_COUNT_SIZE,
												  decoder->format->scalar.big_endian);
		elements += HAUL_COUNT_SIZE;
	}
	else if (repetition->strides[0] > 0)
		walk.first_count =
			(field->len + repetition->strides[0] - 1) / repetition->strides[0];

	resetStringInfo(walk.literal);
	append_dimension(&walk, 0, elements);
	enlargeStringInfo(walk.literal, HAUL_TEXT_PADDING);
	*field = (HaulField){walk.literal->data, walk.literal->len};
	return walk.any_value || (walk.first_count == 0 ? !repetition->empty_is_null :
													  repetition->keeps_null_elements);
}

/* A number or an array at the end of a trimmed line.  Their text is a copy. */
static HaulFieldMeaning
decode_with_lost_blanks(HaulDecoder *decoder, HaulField *field)
{
	const HaulScalar *scalar = &decoder->format->scalar;
	int len = field->len + field->lost_blanks;
	char *whole = palloc0(len + HAUL_TEXT_PADDING);
	HaulFieldMeaning meaning;

	memcpy(whole, field->data, field->len);
	for (int i = field->len; i < len; i++)
		whole[i] = scalar->blank[i % scalar->blank_len];

	*field = (HaulField){whole, len};
	meaning = haul_repetition_decode(decoder, field);
	if (meaning == HAUL_FIELD_NULL)
		*field = (HaulField){0};
	pfree(whole);
	return meaning;
}

HaulFieldMeaning
haul_repetition_decode(HaulDecoder *decoder, HaulField *field)
{
	if ((field->pending & HAUL_FIELD_MISSING) && field->lost_blanks > 0)
		return decode_with_lost_blanks(decoder, field);
	if (field->pending & HAUL_FIELD_MISSING)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("the record ends before the field does"),
			 errhint(
				 "If the field is only in some kinds of record, say which with the option \"condition\" or \"record_condition\".")));
	if (field->pending & HAUL_FIELD_MISCOUNTED)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg(
				 "the count of an OCCURS DEPENDING ON is not a number within its bounds")));

	if (field->pending & HAUL_FIELD_ABSENT)
		return HAUL_FIELD_NULL;
	return (decoder->format->repetition.ndims > 0 ? decode_array :
													decode_scalar)(decoder, field) ?
			   HAUL_FIELD_VALUE :
			   HAUL_FIELD_NULL;
}
