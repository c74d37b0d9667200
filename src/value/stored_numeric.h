/*
 * stored_numeric.h
 *		The short on-disk form of numeric, which pg_upgrade keeps stable.
 *
 * It is a 16-bit header, then digits in base 10000 with no zeros at either end.  The
 * weight is the power of 10000 of the first digit.
 */
#ifndef HAUL_STORED_NUMERIC_H
#define HAUL_STORED_NUMERIC_H

#include "common/compat.h"

#define HAUL_NUMERIC_BASE 10000
#define HAUL_NUMERIC_BASE_DIGITS 4

#define HAUL_NUMERIC_FORM_MASK 0xC000
#define HAUL_NUMERIC_SHORT_FORM 0x8000
#define HAUL_NUMERIC_NEGATIVE 0x2000
#define HAUL_NUMERIC_SCALE_SHIFT 7
#define HAUL_NUMERIC_SCALE_MAX 63
#define HAUL_NUMERIC_WEIGHT_MASK 0x7F

/* As the send function has it: count of digits, weight, sign and scale come first. */
#define HAUL_NUMERIC_SENT_HEADER_SIZE 8
#define HAUL_NUMERIC_SENT_NEGATIVE 0x4000

typedef struct HaulStoredNumeric
{
	bool negative;
	int weight;
	int scale;
	int count;
	const char *digits; /* not aligned */
} HaulStoredNumeric;

/* Returns false for a value in any other form. */
static pg_attribute_always_inline bool
haul_numeric_open(Datum value, HaulStoredNumeric *number)
{
	const char *bytes = DatumGetPointer(value);
	uint16 header;

	if (unlikely(VARATT_IS_EXTERNAL(bytes) || VARATT_IS_COMPRESSED(bytes)))
		return false;

	memcpy(&header, VARDATA_ANY(bytes), sizeof(header));
	*number = (HaulStoredNumeric){
		(header & HAUL_NUMERIC_NEGATIVE) != 0, (int8) (header << 1) >> 1,
		header >> HAUL_NUMERIC_SCALE_SHIFT & HAUL_NUMERIC_SCALE_MAX,
		(int) (VARSIZE_ANY_EXHDR(bytes) / sizeof(uint16)) - 1,
		VARDATA_ANY(bytes) + sizeof(header)};
	return (header & HAUL_NUMERIC_FORM_MASK) == HAUL_NUMERIC_SHORT_FORM;
}

/* It is 0 beyond either end. */
static inline uint16
haul_numeric_digit(const HaulStoredNumeric *number, int index)
{
	uint16 digit = 0;

	if (index >= 0 && index < number->count)
		memcpy(&digit, number->digits + sizeof(digit) * index, sizeof(digit));
	return digit;
}

#endif /* HAUL_STORED_NUMERIC_H */
