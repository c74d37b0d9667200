/*
 * pack.h
 *		Make binary, packed and zoned numbers, and packed dates and times.
 */
#ifndef HAUL_PACK_H
#define HAUL_PACK_H

#include "format/field_format.h"
#include "value/print.h"

/* An unsigned number of one to eight bytes. */
static inline void
haul_pack_unsigned(char *out, uint64 number, int size, bool big_endian)
{
	for (int i = 0; i < size; i++, number >>= BITS_PER_BYTE)
		out[big_endian ? size - 1 - i : i] = (char) number;
}

/*
 * Fills the scalar's bytes, or raises an error if they cannot hold the value exactly.
 */
extern void haul_pack(const HaulScalar *scalar, HaulPrinter *printer, Datum value,
					  char *out);

#endif /* HAUL_PACK_H */
