/*
 * sequence.c
 *		Write records in format hirdb, whose fields follow each other.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/frame.h"
#include "format/place.h"
#include "output/field.h"
#include "output/pack.h"

static inline char *
extend(StringInfo out, Size size)
{
	char *at = haul_formatter_reserve(out, out->data + out->len, size);

	out->len += (int) size;
	return at;
}

static void
add_scalar(HaulFormatter *formatter, const HaulScalar *scalar, StringInfo out,
		   Datum value, bool isnull)
{
	HaulField field = haul_out_field(formatter, formatter->state, value, isnull);
	char *at = extend(out, (Size) scalar->length_size + field.len);

	if (scalar->length_size > 0)
		haul_pack_unsigned(at, field.len / scalar->length_unit, scalar->length_size,
						   scalar->big_endian);
	memcpy(at + scalar->length_size, field.data, field.len);
}

static void
add_array(HaulFormatter *formatter, const HaulFieldFormat *format, StringInfo out,
		  Datum value, bool isnull)
{
	const HaulRepetition *repetition = &format->repetition;
	const HaulScalar *scalar = &format->scalar;
	HaulOutArray array = haul_out_array(formatter, value, isnull);
	Size unused =
		(Size) (repetition->is_padded ? repetition->counts[0] - array.count : 0) *
		(scalar->length_size > 0 ? scalar->length_size : scalar->size);

	if (repetition->has_count)
		haul_pack_unsigned(extend(out, HAUL_COUNT_SIZE), array.count, HAUL_COUNT_SIZE,
						   scalar->big_endian);
	else if (unused > 0)
		haul_formatter_refuse(
			ERRCODE_ARRAY_SUBSCRIPT_ERROR,
			psprintf("the array has %d elements, but the field always has %d",
					 array.count, repetition->counts[0]),
			"Set the option \"array\" to FV or VV.");

	for (int i = 0; i < array.count; i++)
		add_scalar(formatter, scalar, out, array.elements[i], array.isnull[i]);
	memset(extend(out, unused), 0, unused);
}

static void
add_record(HaulFormatter *formatter, const Datum *values, const bool *isnull,
		   StringInfo out)
{
	const HaulDialect *dialect = &formatter->dialect;
	bool has_offsets = dialect->framing == HAUL_FRAMING_OFFSETS;
	int start = out->len;

	if (has_offsets)
		extend(out, (Size) HAUL_OFFSET_SIZE * (1 + formatter->ncolumns));

	for (int i = 0; i < formatter->ncolumns; i++)
	{
		const HaulFieldFormat *format = formatter->columns[i].format;

		formatter->column = i;
		if (has_offsets)
			haul_pack_unsigned(out->data + start + (Size) HAUL_OFFSET_SIZE * (1 + i),
							   isnull[i] ? 0 : out->len - start, HAUL_OFFSET_SIZE,
							   dialect->big_endian);
		if (has_offsets && isnull[i])
			continue;

		if (format->repetition.ndims > 0)
			add_array(formatter, format, out, values[i], isnull[i]);
		else
			add_scalar(formatter, &format->scalar, out, values[i], isnull[i]);
	}

	if (has_offsets)
		haul_pack_unsigned(out->data + start,
						   out->len - start -
							   (dialect->length_includes_itself ? 0 : HAUL_OFFSET_SIZE),
						   HAUL_OFFSET_SIZE, dialect->big_endian);
}

void
haul_sequence_prepare(HaulFormatter *formatter)
{
	formatter->state = makeStringInfo();
	formatter->add_record = add_record;
}
