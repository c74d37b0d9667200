/*
 * string.c
 *		Native parsers for text, varchar and char.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "value/parsers.h"

static inline int
count_characters(const char *text, int len)
{
	uint64 high_bits = 0;
	int i = 0;

	for (; i + 8 < len; i += 8)
		high_bits |= haul_word_load(text + i);
	high_bits |= haul_word_first(haul_word_load(text + i), len - i);

	if (likely((high_bits & HAUL_EACH_BYTE(0x80)) == 0))
		return len;
	return pg_mbstrlen_with_len(text, len);
}

HAUL_PARSER(haul_parse_text)
{
	return haul_copy_padded(haul_begin_varlena(codec, out, len, value), text, len);
}

HAUL_PARSER(haul_parse_varchar)
{
	int max = codec->typmod - VARHDRSZ;

	if (max >= 0 && len > max && count_characters(text, len) > max)
		return NULL;
	return haul_copy_padded(haul_begin_varlena(codec, out, len, value), text, len);
}

HAUL_PARSER(haul_parse_bpchar)
{
	int width = codec->typmod - VARHDRSZ;
	int blanks = width < 0 ? 0 : width - count_characters(text, len);

	if (blanks < 0)
		return NULL;

	out = haul_copy_padded(haul_begin_varlena(codec, out, len + blanks, value), text,
						   len);
	if (blanks <= HAUL_SHORT_STRING)
		memset(out, ' ', HAUL_SHORT_STRING);
	else
		memset(out, ' ', blanks);
	return out + blanks;
}
