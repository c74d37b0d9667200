/*
 * scalar.h
 *		What padding and NULL look like in a field that is not delimited.
 */
#ifndef HAUL_SCALAR_H
#define HAUL_SCALAR_H

#include "format/field_format.h"
#include "format/vector.h"
#include "value/codec.h"
#include "value/word.h"

/* These take a copy, so that the caller's can stay in registers. */
extern HaulField haul_scalar_trim_slowly(const HaulScalar *scalar, HaulField field);
extern bool haul_scalar_is_blank(const HaulScalar *scalar, HaulField field);
extern bool haul_scalar_is_padded_sentinel(const HaulScalar *scalar, HaulField field);

/*
 * Finds where the bytes that are not "blank" start and end, or else 0 for both.  The
 * branches go by the length of the field, and not by that of its value.
 */
static pg_attribute_always_inline void
haul_scalar_find_value(const char *data, int len, char blank, int *start, int *end)
{
	*start = *end = 0;
	if (len <= 8)
	{
		uint64 others =
			(haul_word_load(data) ^ HAUL_EACH_BYTE(blank)) & haul_word_first_mask(len);

		if (likely(others != 0))
		{
			*start = haul_word_first_marked(others);
			*end = pg_leftmost_one_pos64(others) / 8 + 1;
		}
		return;
	}

	if (data[0] != blank && data[len - 1] != blank)
	{
		*end = len;
		return;
	}
	for (int at = 0; at < len; at += 64)
	{
		uint64 others = ~haul_base_equal(data + at, blank) & haul_bits_below(len - at);

		if (others != 0)
		{
			*start = *end > 0 ? *start : at + pg_rightmost_one_pos64(others);
			*end = at + pg_leftmost_one_pos64(others) + 1;
		}
	}
}

/* Has it no sentinel, nor any padding but one byte? */
static inline bool
haul_scalar_is_plain(const HaulScalar *scalar)
{
	return !scalar->null_if_blank && scalar->sentinel_len < 0 &&
		   scalar->blank_len == 1 && !scalar->zero_pads;
}

static pg_attribute_always_inline void
haul_scalar_trim_plainly(HaulField *field, char blank, bool at_both_ends)
{
	int start;
	int end;

	haul_scalar_find_value(field->data, field->len, blank, &start, &end);
	start = at_both_ends ? start : 0;
	field->data += start;
	field->len = end - start;
}

static pg_attribute_always_inline void
haul_scalar_trim(const HaulScalar *scalar, HaulField *field)
{
	if (scalar->trim == HAUL_TRIM_NONE)
		return;
	if (unlikely(scalar->blank_len > 1))
	{
		*field = haul_scalar_trim_slowly(scalar, *field);
		return;
	}

	haul_scalar_trim_plainly(field, scalar->blank[0], scalar->trim == HAUL_TRIM_BOTH);
	if (unlikely(scalar->zero_pads && field->len > 0 &&
				 field->data[field->len - 1] == '\0'))
		*field = haul_scalar_trim_slowly(scalar, *field);
}

/* Trims a field, and says whether it stands for NULL. */
static pg_attribute_always_inline bool
haul_scalar_prepare(const HaulScalar *scalar, HaulField *field)
{
	if (unlikely(scalar->null_if_blank) && haul_scalar_is_blank(scalar, *field))
		return true;
	if (unlikely(scalar->sentinel_is_padded))
		return haul_scalar_is_padded_sentinel(scalar, *field);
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
