/*
 * hex.c
 *		Native parsers for the types written in hexadecimal: uuid and bytea.
 */
#include "postgres.h"

#include "utils/uuid.h"

#include "value/parsers.h"

#define UUID_TEXT_LEN 36

/* One more than each digit's value, so that other bytes can be left at zero. */
static const uint8 digit_plus_one[256] = {
	['0'] = 1,	['1'] = 2,	['2'] = 3,	['3'] = 4,	['4'] = 5,	['5'] = 6,
	['6'] = 7,	['7'] = 8,	['8'] = 9,	['9'] = 10, ['a'] = 11, ['b'] = 12,
	['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16, ['A'] = 11, ['B'] = 12,
	['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16};

bool
haul_hex_decode(const char *text, int count, char *out)
{
	int all = 0;

	for (int i = 0; i < count; i++, text += 2)
	{
		int high = digit_plus_one[(uint8) text[0]] - 1;
		int low = digit_plus_one[(uint8) text[1]] - 1;

		all |= high | low;
		out[i] = (char) (high * 16 + low);
	}
	return all >= 0;
}

HAUL_PARSER(haul_parse_uuid)
{
	bool valid;

	if (len == 2 * UUID_LEN)
		valid = haul_hex_decode(text, UUID_LEN, out);
	else
		valid = len == UUID_TEXT_LEN && text[8] == '-' && text[13] == '-' &&
				text[18] == '-' && text[23] == '-' && haul_hex_decode(text, 4, out) &&
				haul_hex_decode(text + 9, 2, out + 4) &&
				haul_hex_decode(text + 14, 2, out + 6) &&
				haul_hex_decode(text + 19, 2, out + 8) &&
				haul_hex_decode(text + 24, 6, out + 10);

	*value = PointerGetDatum(out);
	return valid ? out + UUID_LEN : NULL;
}

HAUL_PARSER(haul_parse_bytea)
{
	int count = len / 2 - 1;

	if (len < 2 || len % 2 != 0 || text[0] != '\\' || text[1] != 'x')
		return NULL;

	out = haul_begin_varlena(codec, out, count, value);
	return haul_hex_decode(text + 2, count, out) ? out + count : NULL;
}
