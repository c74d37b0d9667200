/*
 * print_number.c
 *		Native printers for integers, floats and numeric.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"

#include "value/printers.h"
#include "value/stored_numeric.h"

#define EIGHT_DIGITS 100000000
#define MILLION 1000000

/* With the largest scale, so many digits in base 10000 before the point have room. */
#define MAX_WEIGHT 11

/* Leaves out the leading zeros, but for a last one. */
static inline char *
put_significant(char *out, uint64 digits)
{
	int zeros = pg_rightmost_one_pos64(digits | UINT64CONST(1) << 56) / 8;

	return haul_print_digits(out, digits >> zeros * 8, 8 - zeros);
}

static pg_noinline char *
put_long(char *out, uint64 number)
{
	uint64 upper = number / EIGHT_DIGITS;

	out = upper < EIGHT_DIGITS ? put_significant(out, haul_print_split(upper)) :
								 put_long(out, upper);
	return haul_print_digits(out, haul_print_split(number % EIGHT_DIGITS), 8);
}

static inline char *
put_unsigned(char *out, uint64 number)
{
	return likely(number < EIGHT_DIGITS) ?
			   put_significant(out, haul_print_split(number)) :
			   put_long(out, number);
}

static inline char *
put_integer(char *out, int64 number)
{
	*out = '-';
	return put_unsigned(out + (number < 0),
						number < 0 ? 0 - (uint64) number : (uint64) number);
}

char *
haul_print_int2(HaulPrinter *printer, Datum value, char *out)
{
	return put_integer(out, DatumGetInt16(value));
}

char *
haul_print_int4(HaulPrinter *printer, Datum value, char *out)
{
	return put_integer(out, DatumGetInt32(value));
}

char *
haul_print_int8(HaulPrinter *printer, Datum value, char *out)
{
	return put_integer(out, DatumGetInt64(value));
}

char *
haul_print_float4(HaulPrinter *printer, Datum value, char *out)
{
	return isfinite(DatumGetFloat4(value)) ?
			   out + float_to_shortest_decimal_bufn(DatumGetFloat4(value), out) :
			   NULL;
}

char *
haul_print_float8(HaulPrinter *printer, Datum value, char *out)
{
	double number = DatumGetFloat8(value);
	double size = fabs(number);

	/*
	 * No two decimals of up to 15 digits are the same double, so this is the shortest.
	 */
	if (size >= 1e-4 && size < 1e9)
	{
		int64 millionths = (int64) (size * MILLION + 0.5); /* NOLINT: checked next */

		if ((double) millionths / MILLION == size)
		{
			*out = '-';
			return haul_print_millionths(
				put_unsigned(out + (number < 0), millionths / MILLION),
				millionths % MILLION);
		}
	}
	return isfinite(number) ? out + double_to_shortest_decimal_bufn(number, out) : NULL;
}

static inline uint64
split_two(const HaulStoredNumeric *number, int index)
{
	return haul_print_split_fours(haul_numeric_digit(number, index) |
								  (uint64) haul_numeric_digit(number, index + 1) << 32);
}

static pg_noinline char *
put_any_numeric(Datum value, char *out)
{
	HaulStoredNumeric number;
	int index;

	if (!haul_numeric_open(value, &number) || number.weight > MAX_WEIGHT)
		return NULL;

	*out = '-';
	index = number.weight - (Max(number.weight, 0) | 1);
	out = put_significant(out + number.negative, split_two(&number, index));
	for (index += 2; index <= number.weight; index += 2)
		out = haul_print_digits(out, split_two(&number, index), 8);

	*out = '.';
	for (int done = 0; done < number.scale; done += 8, index += 2)
		haul_print_digits(out + 1 + done, split_two(&number, index), 8);
	return out + number.scale + (number.scale > 0);
}

/* Eight digits on each side of the point fit in a word, and so need no loop. */
char *
haul_print_numeric(HaulPrinter *printer, Datum value, char *out)
{
#ifndef WORDS_BIGENDIAN
	HaulStoredNumeric number;

	/* With a short header it lies in a tuple, so the bytes before it can be read. */
	if (likely(VARATT_IS_SHORT(DatumGetPointer(value)) &&
			   haul_numeric_open(value, &number) && number.scale <= 8 &&
			   number.weight <= 1 && number.count - number.weight <= 3))
	{
		uint64 digits = haul_word_load(number.digits + (Size) 2 * number.count - 8);
		int half_unused = (4 - number.count) * 8;
		uint64 evens;
		uint64 odds;

		digits = digits >> half_unused >> half_unused << (1 - number.weight) * 16;
		evens = digits & UINT64CONST(0x0000FFFF0000FFFF);
		odds = digits ^ evens;

		*out = '-';
		out = put_significant(
			out + number.negative,
			haul_print_split_fours((uint32) evens | (odds >> 16) << 32));
		*out = '.';
		return haul_print_digits(
			out + 1, haul_print_split_fours(evens >> 32 | (odds >> 48) << 32),
			number.scale - (number.scale == 0));
	}
#endif
	return put_any_numeric(value, out);
}
