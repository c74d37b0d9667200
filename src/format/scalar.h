/*
 * scalar.h
 *		What padding and NULL look like in a field that is not delimited.
 */
#ifndef HAUL_SCALAR_H
#define HAUL_SCALAR_H

#include "format/field_format.h"
#include "value/codec.h"
#include "value/word.h"

extern void haul_scalar_trim_slowly(const HaulScalar *scalar, HaulField *field);
extern bool haul_scalar_is_blank(const HaulScalar *scalar, const HaulField *field);
extern bool haul_scalar_is_padded_sentinel(const HaulScalar *scalar,
										   const HaulField *field);

static pg_attribute_always_inline void
haul_scalar_trim(const HaulScalar *scalar, HaulField *field)
{
	uint64 blanks = HAUL_EACH_BYTE(scalar->blank[0]);
	const char *data = field->data;
	int len = field->len;

	if (scalar->trim == HAUL_TRIM_NONE)
		return;
	if (unlikely(scalar->blank_len > 1))
	{
		haul_scalar_trim_slowly(scalar, field);
		return;
	}

	/* By words, so that there is no branch for each byte. */
	for (int kept = 0; kept == 0 && len > 0;)
	{
		int count = Min(len, 8);
		uint64 others =
			haul_word_first(haul_word_load(data + len - count) ^ blanks, count);

		kept = others == 0 ? 0 : pg_leftmost_one_pos64(others) / 8 + 1 - (8 - count);
		len -= count - kept;
	}
	for (int skipped = 8; skipped == 8 && scalar->trim == HAUL_TRIM_BOTH && len > 0;)
	{
		uint64 others = haul_word_load(data) ^ blanks;

		skipped = others == 0 ? 8 : haul_word_first_marked(others);
		data += skipped;
		len -= skipped;
	}

	field->data = data;
	field->len = len;
	if (unlikely(len > 0 && data[len - 1] == '\0'))
		haul_scalar_trim_slowly(scalar, field);
}

/* Trims a field, and says whether it stands for NULL. */
static pg_attribute_always_inline bool
haul_scalar_prepare(const HaulScalar *scalar, HaulField *field)
{
	if (unlikely(scalar->null_if_blank) && haul_scalar_is_blank(scalar, field))
		return true;
	if (unlikely(scalar->sentinel_is_padded))
		return haul_scalar_is_padded_sentinel(scalar, field);
	haul_scalar_trim(scalar, field);
	return unlikely(field->len == scalar->sentinel_len) &&
		   field->data[field->len - 1] == scalar->sentinel[field->len - 1] &&
		   memcmp(field->data, scalar->sentinel, field->len) == 0;
}

/* Sets the encoding, and the padding to the character "blank" in it. */
extern void haul_scalar_set_encoding(HaulScalar *scalar, HaulEncoding encoding,
									 const char *blank);

/* The option's value is "none", "low", "high", "zero", "space", \x and hex, or text. */
extern void haul_scalar_set_sentinel(HaulScalar *scalar, const char *value);

/* Bytes from \x and hex, or else from text in the scalar's encoding. */
extern StringInfoData haul_scalar_read_literal(const HaulScalar *scalar,
											   const char *value);

#endif /* HAUL_SCALAR_H */
