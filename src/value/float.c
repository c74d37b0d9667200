/*
 * float.c
 *		Native parsers for real and double precision.
 *
 * A decimal number is digits * 5^e * 2^e.  While 5^|e| fits in 64 bits, one
 * 128-bit multiplication or division gives the leading bits of digits * 5^e
 * exactly, and tells whether any others are set.  That is all that correct
 * rounding needs, and the processor's conversion from integer does it.
 */
#include "postgres.h"

#include <math.h>

#include "value/parsers.h"

#define MAX_EXPONENT 27 /* 5^27 < 2^63 */

/* The value is (negative ? -bits : bits) * 2^exponent, but for rounding. */
typedef struct Binary
{
	bool negative;
	int64 bits; /* the lowest is set if lower ones were cut off */
	int exponent;
} Binary;

static inline uint64
power_of_five(int exponent)
{
	int first = Min(exponent, HAUL_MAX_DIGITS);
	int second = exponent - first;

	return (haul_powers_of_ten[first] >> first) *
		   (haul_powers_of_ten[second] >> second);
}

static inline double
power_of_two(int exponent)
{
	uint64 bits = (uint64) (exponent + 1023) << 52;
	double power;

	memcpy(&power, &bits, sizeof(power));
	return power;
}

/* Sets the bits and exponent for digits * 10^exponent, where digits > 0. */
static inline bool
to_binary(uint64 digits, int exponent, Binary *result)
{
#ifdef HAVE_INT128
	uint64 five = power_of_five(abs(exponent));
	int digits_top = pg_leftmost_one_pos64(digits);
	int five_top = pg_leftmost_one_pos64(five);
	uint64 bits;
	bool inexact;
	int shift;

	if (exponent >= 0)
	{
		uint128 product = (uint128) digits * five;

		shift = Max(digits_top + five_top - 61, 0);
		bits = (uint64) (product >> shift);
		inexact = ((uint128) bits << shift) != product;
	}
	else
	{
		/* Scaled so that the quotient has 62 or 63 bits. */
		int scaling = 62 + five_top - digits_top;
		uint128 dividend = (uint128) digits << scaling;

		shift = -scaling;
		bits = (uint64) (dividend / five);
		inexact = (uint128) bits * five != dividend;
	}
	result->bits = (int64) (bits | inexact);
	result->exponent = exponent + shift;
	return true;
#else
	return false;
#endif
}

/* Reads e [sign] digits, which must take up all of text[0..len). */
static inline bool
parse_exponent(const char *text, int len, int *exponent)
{
	bool has_sign = text[1] == '-' || text[1] == '+';
	int count = len - 1 - has_sign;
	uint64 magnitude;

	if ((text[0] != 'e' && text[0] != 'E') || count < 1 || count > 3 ||
		!haul_digits_read(text + 1 + has_sign, count, &magnitude))
		return false;
	*exponent = text[1] == '-' ? -(int) magnitude : (int) magnitude;
	return true;
}

static pg_attribute_always_inline bool
parse_binary(const char *text, int len, Binary *result)
{
	HaulDecimal number;
	int used = (int) (haul_digits_scan_decimal(text, text + len, &number) - text);
	int exponent = 0;
	uint64 whole;
	uint64 fraction;
	uint64 digits;

	if (number.whole_len + number.fraction_len == 0 ||
		(used < len && !parse_exponent(text + used, len - used, &exponent)))
		return false;
	exponent -= number.fraction_len;

	if (unlikely(number.whole_len + number.fraction_len > HAUL_MAX_DIGITS))
	{
		/* The zeros that lead 0.00123 need not be counted. */
		if (number.whole_len != 1 || number.whole[0] != '0')
			return false;
		number.whole_len = 0;
		for (; number.fraction_len > HAUL_MAX_DIGITS; number.fraction_len--)
		{
			if (*number.fraction++ != '0')
				return false;
		}
	}
	if (abs(exponent) > MAX_EXPONENT)
		return false;

	haul_digits_read(number.whole, number.whole_len, &whole);
	haul_digits_read(number.fraction, number.fraction_len, &fraction);
	digits = whole * haul_powers_of_ten[number.fraction_len] + fraction;

	*result = (Binary){.negative = number.negative};
	return digits == 0 || to_binary(digits, exponent, result);
}

HAUL_PARSER(haul_parse_float4)
{
	Binary binary;
	float4 number;

	if (!parse_binary(text, len, &binary))
		return NULL;

	/* Only the first conversion rounds; scaling is exact, unless it overflows. */
	number = (float4) ((float4) binary.bits * power_of_two(binary.exponent));
	if (isinf(number))
		return NULL;
	number = binary.negative ? -number : number;

	out = haul_align(out, ALIGNOF_INT);
	*(float4 *) out = number;
	*value = Float4GetDatum(number);
	return out + sizeof(float4);
}

HAUL_PARSER(haul_parse_float8)
{
	Binary binary;
	float8 number;

	if (!parse_binary(text, len, &binary))
		return NULL;

	number = (float8) binary.bits * power_of_two(binary.exponent);
	number = binary.negative ? -number : number;

	out = haul_align(out, ALIGNOF_DOUBLE);
	*(float8 *) out = number;
	*value = Float8GetDatum(number);
	return out + sizeof(float8);
}
