/*
 * scalar.c
 *		What padding and NULL look like in a field that is not delimited.
 */
#include "postgres.h"

#include <float.h>

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "format/scalar.h"

static bool
is_padding(const HaulScalar *scalar, const char *bytes)
{
	static const char zeros[sizeof(scalar->blank)] = {0};

	return memcmp(bytes, scalar->blank, scalar->blank_len) == 0 ||
		   (scalar->zero_pads && memcmp(bytes, zeros, scalar->blank_len) == 0);
}

HaulField
haul_scalar_trim_slowly(const HaulScalar *scalar, HaulField field)
{
	int step = scalar->blank_len;

	while (field.len >= step && field.len % step == 0 &&
		   is_padding(scalar, field.data + field.len - step))
		field.len -= step;
	while (scalar->trim == HAUL_TRIM_BOTH && field.len >= step &&
		   memcmp(field.data, scalar->blank, step) == 0)
	{
		field.data += step;
		field.len -= step;
	}
	return field;
}

/* Zero bytes are a value in a binary number, and nothing at all in other fields. */
bool
haul_scalar_is_blank(const HaulScalar *scalar, HaulField field)
{
	bool zero_is_value =
		scalar->kind == HAUL_KIND_INTEGER || scalar->kind == HAUL_KIND_IEEE_FLOAT ||
		scalar->kind == HAUL_KIND_IBM_FLOAT || scalar->kind == HAUL_KIND_TIME;
	bool blanks = true;
	bool zeros = !zero_is_value;

	for (int i = 0; i < field.len && (blanks || zeros); i++)
	{
		blanks &= field.data[i] == scalar->blank[i % scalar->blank_len];
		zeros &= field.data[i] == '\0';
	}
	return blanks || zeros;
}

bool
haul_scalar_is_padded_sentinel(const HaulScalar *scalar, HaulField field)
{
	int len = scalar->sentinel_len;

	return field.len >= len && memcmp(field.data, scalar->sentinel, len) == 0 &&
		   haul_scalar_is_blank(scalar, (HaulField){field.data + len, field.len - len});
}

StringInfoData
haul_scalar_read_literal(const HaulScalar *scalar, const char *value)
{
	StringInfoData bytes;

	if (strncmp(value, "\\x", 2) != 0)
		return haul_encoding_encode(&scalar->encoding, value);

	initStringInfo(&bytes);
	enlargeStringInfo(&bytes, (int) strlen(value));
	bytes.len = (int) hex_decode(value + 2, strlen(value + 2), bytes.data);
	return bytes;
}

void
haul_scalar_set_encoding(HaulScalar *scalar, HaulEncoding encoding, const char *blank)
{
	StringInfoData bytes;

	scalar->encoding = encoding;
	bytes = haul_scalar_read_literal(scalar, blank);
	if (bytes.len < 1 || bytes.len > (int) sizeof(scalar->blank))
		haul_argument_refuse("option \"padding\" must be one character");
	memcpy(scalar->blank, bytes.data, bytes.len);
	scalar->blank_len = bytes.len;
}

static void
put_bits(HaulScalar *scalar, uint64 bits)
{
	for (int i = 0; i < scalar->size; i++, bits >>= BITS_PER_BYTE)
		scalar->sentinel[scalar->big_endian ? scalar->size - 1 - i : i] = (char) bits;
}

/* "end" is -1 for the lowest value, 1 for the highest, and 0 for zero. */
static void
put_extreme(HaulScalar *scalar, int end)
{
	uint64 sign_bit = UINT64CONST(1) << (Min(scalar->size, 8) * BITS_PER_BYTE - 1);
	uint64 largest_float = scalar->size == sizeof(float) ?
							   UINT64CONST(0x7F7FFFFF) :
							   UINT64CONST(0x7FEFFFFFFFFFFFFF);
	char *last = &scalar->sentinel[scalar->size - 1];

	switch (scalar->kind)
	{
		case HAUL_KIND_INTEGER:
			put_bits(scalar, end == 0 ? 0 : end < 0 ? sign_bit : sign_bit - 1);
			break;
		case HAUL_KIND_IEEE_FLOAT:
			put_bits(scalar, end == 0 ? 0 : largest_float | (end < 0 ? sign_bit : 0));
			break;
		case HAUL_KIND_PACKED:
		case HAUL_KIND_YEAR_TO_DAY:
		case HAUL_KIND_HOUR_TO_SECOND:
			memset(scalar->sentinel, end == 0 ? 0 : 0x99, scalar->size);
			*last = (char) ((*last & 0xF0) | (end < 0 ? 0xD : 0xC));
			if (scalar->digits % 2 == 0)
				scalar->sentinel[0] &= 0x0F;
			break;
		case HAUL_KIND_DATE:
		case HAUL_KIND_TIME:
		case HAUL_KIND_TIMESTAMP:
			memset(scalar->sentinel, end > 0 ? 0x99 : 0, scalar->size);
			break;
		default:
			haul_argument_refuse(
				"option \"sentinel\" can be \"low\", \"high\" or \"zero\" only for a number, date or time");
	}
	scalar->sentinel_len = scalar->size;
}

void
haul_scalar_set_sentinel(HaulScalar *scalar, const char *value)
{
	static const char *const extremes[] = {"low", "zero", "high"};
	StringInfoData bytes;
	HaulField trimmed;

	scalar->sentinel_len = -1;
	if (pg_strcasecmp(value, "none") == 0)
		return;
	for (int i = 0; i < (int) lengthof(extremes); i++)
	{
		if (pg_strcasecmp(value, extremes[i]) == 0)
		{
			put_extreme(scalar, i - 1);
			return;
		}
	}

	bytes = haul_scalar_read_literal(scalar,
									 pg_strcasecmp(value, "space") == 0 ? "" : value);
	enlargeStringInfo(&bytes, HAUL_TEXT_PADDING);
	trimmed = (HaulField){bytes.data, bytes.len};
	haul_scalar_trim(scalar, &trimmed);

	if (scalar->kind >= HAUL_KIND_INTEGER &&
		(bytes.len != scalar->size || value[0] != '\\'))
		haul_argument_refuse(psprintf(
			"option \"sentinel\" must be \"low\", \"high\", \"zero\", \"none\", or \\x and %d bytes in hex",
			scalar->size));
	if (trimmed.len > HAUL_MAX_SENTINEL)
		haul_argument_refuse(psprintf(
			"option \"sentinel\" cannot be longer than %d bytes", HAUL_MAX_SENTINEL));

	scalar->null_if_blank |= trimmed.len == 0;
	scalar->sentinel_len = trimmed.len > 0 ? trimmed.len : -1;
	scalar->sentinel_is_padded = scalar->trim == HAUL_TRIM_NONE &&
								 scalar->length_size == 0 && trimmed.len > 0 &&
								 trimmed.len < scalar->size;
	memcpy(scalar->sentinel, trimmed.data, trimmed.len);
}
