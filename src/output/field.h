/*
 * field.h
 *		Write one value or element of a record that is not delimited.
 */
#ifndef HAUL_OUTPUT_FIELD_H
#define HAUL_OUTPUT_FIELD_H

#include "output/formatter.h"

/* The current column's array, taken apart. */
typedef struct HaulOutArray
{
	int first_count; /* of its first dimension */
	int count;
	Datum *elements;
	bool *isnull;
} HaulOutArray;

/* It is an error if the column's repetition cannot hold the array. */
extern HaulOutArray haul_out_array(HaulFormatter *formatter, Datum value, bool isnull);

/*
 * The field of a value of the current column, or of an element: padded if its size is
 * fixed, and without any length.  It lasts until the next call.
 */
extern HaulField haul_out_field(HaulFormatter *formatter, StringInfo room, Datum value,
								bool isnull);

/* Fills so many bytes with a scalar's padding. */
extern void haul_out_pad(const HaulScalar *scalar, char *out, int len);

#endif /* HAUL_OUTPUT_FIELD_H */
