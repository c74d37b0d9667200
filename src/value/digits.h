/*
 * digits.h
 *		Read decimal digits eight at a time.
 */
#ifndef HAUL_DIGITS_H
#define HAUL_DIGITS_H

#include "value/word.h"

/* Any number of this many digits fits in a uint64. */
#define HAUL_MAX_DIGITS 19

static const uint64 haul_powers_of_ten[HAUL_MAX_DIGITS + 1] = {
	UINT64CONST(1),
	UINT64CONST(10),
	UINT64CONST(100),
	UINT64CONST(1000),
	UINT64CONST(10000),
	UINT64CONST(100000),
	UINT64CONST(1000000),
	UINT64CONST(10000000),
	UINT64CONST(100000000),
	UINT64CONST(1000000000),
	UINT64CONST(10000000000),
	UINT64CONST(100000000000),
	UINT64CONST(1000000000000),
	UINT64CONST(10000000000000),
	UINT64CONST(100000000000000),
	UINT64CONST(1000000000000000),
	UINT64CONST(10000000000000000),
	UINT64CONST(100000000000000000),
	UINT64CONST(1000000000000000000),
	UINT64CONST(10000000000000000000)};

/* A word of text in which the digits have become 0 to 9. */
static inline uint64
haul_digits_load(const char *text)
{
	return haul_word_load(text) ^ HAUL_EACH_BYTE('0');
}

/* Marks the bytes that are not digits. */
static inline uint64
haul_digits_others(uint64 word)
{
	return haul_word_at_least(word, 10);
}

/* Joins neighbouring digits, then pairs of them: four digits in each half. */
static inline uint64
haul_digits_join_fours(uint64 word)
{
	word = (word * (10 << 8 | 1) >> 8) & UINT64CONST(0x00FF00FF00FF00FF);
	return (word * (100 << 16 | 1) >> 16) & UINT64CONST(0x0000FFFF0000FFFF);
}

static inline uint64
haul_digits_join(uint64 word)
{
	return haul_digits_join_fours(word) * (UINT64CONST(10000) << 32 | 1) >> 32;
}

/* Reads len (0 to HAUL_MAX_DIGITS) digits; returns false if any is not one. */
static pg_attribute_always_inline bool
haul_digits_read(const char *text, int len, uint64 *result)
{
	int first = len <= 8 ? len : ((len - 1) & 7) + 1;
	uint64 word = haul_word_first(haul_digits_load(text), first);
	uint64 others = haul_digits_others(word);
	uint64 number = haul_digits_join(word);

	for (int i = first; unlikely(i < len); i += 8)
	{
		word = haul_digits_load(text + i);
		others |= haul_digits_others(word);
		number = number * haul_powers_of_ten[8] + haul_digits_join(word);
	}
	*result = number;
	return others == 0;
}

/* The number of digits at the start of text[0..len). */
static pg_attribute_always_inline int
haul_digits_count(const char *text, int len)
{
	for (int count = 0;; count += 8)
	{
		uint64 others = haul_digits_others(haul_digits_load(text + count));

		if (likely(others != 0))
			return Min(count + haul_word_first_marked(others), len);
		if (count + 8 >= len)
			return len;
	}
}

/* A number as written: the digits before and after its point. */
typedef struct HaulDecimal
{
	bool negative;
	const char *whole;
	int whole_len;
	const char *fraction;
	int fraction_len;
} HaulDecimal;

/* Reads [-] digits [. digits] from text, and returns where that stops. */
static pg_attribute_always_inline const char *
haul_digits_scan_decimal(const char *text, const char *end, HaulDecimal *number)
{
	number->negative = (text < end) & (*text == '-');
	number->whole = text + number->negative;
	number->whole_len = haul_digits_count(number->whole, (int) (end - number->whole));

	text = number->whole + number->whole_len;
	number->fraction = text + ((text < end) & (*text == '.'));
	number->fraction_len =
		haul_digits_count(number->fraction, (int) (end - number->fraction));
	return number->fraction + number->fraction_len;
}

#endif /* HAUL_DIGITS_H */
