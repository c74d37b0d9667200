/*
 * conversion.h
 *		Decide how a field of the file becomes a value of its column's type.
 */
#ifndef HAUL_CONVERSION_H
#define HAUL_CONVERSION_H

#include "format/field_format.h"

/* The type of one value, or of one element, with domains looked through. */
extern Oid haul_conversion_scalar_type(Oid type, int32 *typmod, bool of_element);

/* The type that holds every value that the bytes can be, with any modifier. */
extern Oid haul_conversion_natural_type(const HaulScalar *scalar, int32 *typmod);

/*
 * Sets the format's file_type, unless the column's own function would make the same of
 * the field as the cast from "from" does.  That is an element's type, for an array.
 */
extern void haul_conversion_choose(HaulFieldFormat *format, Oid from, int32 from_typmod,
								   Oid column_type);

/* Has it a binary form, and one that neither names things nor holds other types? */
extern bool haul_conversion_has_plain_binary(Oid type);

#endif /* HAUL_CONVERSION_H */
