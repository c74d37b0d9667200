/*
 * convert.h
 *		Turn a change's cell into a value of some type.
 */
#ifndef HAUL_CONVERT_H
#define HAUL_CONVERT_H

#include "feed/options.h"
#include "keyed/keyed.h"
#include "value/spelling.h"

typedef struct HaulConverter
{
	const HaulFeedOptions *options;
	HaulSpelling spelling;
	Oid type;
	Oid base_type;
	bool respells_strings;
	bool respells_scalars; /* numbers and booleans */
	HaulCodec codec;
	HaulSpeller *dates; /* NULL unless the type has them */
	List *inner_types;	/* those of its elements and attributes that have been met */
	List *inner_dates;	/* the same as "dates", for each */
	bool parses_first;	/* may the native parser try before dates are respelled? */
	void *domain_cache;
	MemoryContext memory;
} HaulConverter;

extern HaulConverter *haul_converter_create(const HaulFeedOptions *options,
											HaulSpelling spelling, Oid type,
											int32 typmod);

/* The cell must be given.  The value is in the room or the current memory context. */
extern Datum haul_convert(HaulConverter *converter, HaulCell cell, HaulRoom *room,
						  bool *isnull);

/* The type that the cell has by the look of it; UNKNOWNOID for a NULL. */
extern Oid haul_convert_guess_type(HaulCell cell);

#endif /* HAUL_CONVERT_H */
