/*
 * printers.h
 *		The native printers, and the small steps that they share.
 */
#ifndef HAUL_PRINTERS_H
#define HAUL_PRINTERS_H

#include "common/compat.h"
#include "value/print.h"
#include "value/word.h"

extern char *haul_print_int2(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_int4(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_int8(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_float4(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_float8(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_numeric(HaulPrinter *printer, Datum value, char *out);

extern char *haul_print_date(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_time(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_timestamp(HaulPrinter *printer, Datum value, char *out);
extern char *haul_print_timestamptz(HaulPrinter *printer, Datum value, char *out);
extern void *haul_print_prepare_zone(void);

extern bool haul_print_interval(HaulPrinter *printer, Datum value);
extern bool haul_print_jsonb(HaulPrinter *printer, Datum value);
extern bool haul_print_array(HaulPrinter *printer, Datum value);

/* Each quarter of the word, a number below 100, becomes two bytes of 0 to 9. */
static inline uint64
haul_print_split_pairs(uint64 pairs)
{
	uint64 tens = (pairs * 103 >> 10) & UINT64CONST(0x000F000F000F000F);

	return (pairs - 10 * tens) << 8 | tens;
}

/* The same for each half, a number below 10000. */
static inline uint64
haul_print_split_fours(uint64 fours)
{
	uint64 hundreds = (fours * 10486 >> 20) & UINT64CONST(0x0000007F0000007F);

	return haul_print_split_pairs((fours - 100 * hundreds) << 16 | hundreds);
}

/* And for a number below 100000000. */
static inline uint64
haul_print_split(uint32 number)
{
	return haul_print_split_fours(number / 10000 | (uint64) (number % 10000) << 32);
}

/* Writes all eight digits, and returns the end of the first "count". */
static inline char *
haul_print_digits(char *out, uint64 digits, int count)
{
	haul_word_store(out, digits | HAUL_EACH_BYTE('0'));
	return out + count;
}

/* The point and up to six digits, less any zeros at the end; nothing for 0. */
static inline char *
haul_print_millionths(char *out, uint32 millionths)
{
	uint64 digits = haul_print_split(millionths * 100);

	if (millionths == 0)
		return out;
	*out = '.';
	return haul_print_digits(out + 1, digits, pg_leftmost_one_pos64(digits) / 8 + 1);
}

#endif /* HAUL_PRINTERS_H */
