/*
 * integer.c
 *		Native parsers for smallint, integer and bigint.
 */
#include "postgres.h"

#include "value/parsers.h"

/* Reads [-] digits, within -max - 1 and max. */
static pg_attribute_always_inline bool
parse_integer(const char *text, int len, int64 max, int64 *result)
{
	bool negative = *text == '-';
	uint64 magnitude;

	text += negative;
	len -= negative;
	if (len <= 0 || len > HAUL_MAX_DIGITS || !haul_digits_read(text, len, &magnitude) ||
		magnitude > (uint64) max + negative)
		return false;

	*result = (int64) (negative ? 0 - magnitude : magnitude);
	return true;
}

HAUL_PARSER(haul_parse_int2)
{
	int64 number;

	if (!parse_integer(text, len, PG_INT16_MAX, &number))
		return NULL;

	out = haul_align(out, ALIGNOF_SHORT);
	*(int16 *) out = (int16) number;
	*value = Int16GetDatum((int16) number);
	return out + sizeof(int16);
}

HAUL_PARSER(haul_parse_int4)
{
	int64 number;

	if (!parse_integer(text, len, PG_INT32_MAX, &number))
		return NULL;
	return haul_put_int32(out, (int32) number, value);
}

HAUL_PARSER(haul_parse_int8)
{
	int64 number;

	if (!parse_integer(text, len, PG_INT64_MAX, &number))
		return NULL;
	return haul_put_int64(out, number, value);
}
