/*
 * nulls.h
 *		Find the NULLs in one column of a group of records, without decoding them.
 */
#ifndef HAUL_NULLS_H
#define HAUL_NULLS_H

#include "format/field.h"

#define HAUL_MAX_USUAL_NULL_LEN 256

/* How a column's NULLs have been written lately. */
typedef struct HaulUsualNull
{
	bool is_known;
	HaulField field; /* its data means nothing here */
	char bytes[HAUL_MAX_USUAL_NULL_LEN];
} HaulUsualNull;

/* Returns the rows whose fields are the same as the usual NULL. */
extern uint64 haul_nulls_find_usual(const HaulUsualNull *usual, const HaulCells *cells,
									uint64 rows);

/*
 * Returns the rows that are plainly NULL in any other way; haul_field_decode() may find
 * more.  "found" is what the function above gave for this group, and if these are no
 * fewer, theirs becomes the usual way.
 */
extern uint64 haul_nulls_find_others(HaulUsualNull *usual, const HaulDecoder *decoder,
									 const HaulCells *cells, uint64 rows, uint64 found);

#endif /* HAUL_NULLS_H */
