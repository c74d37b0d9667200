/*
 * place.h
 *		Find the fields of a record in which each has a position.
 */
#ifndef HAUL_PLACE_H
#define HAUL_PLACE_H

#include "format/split.h"

/* Of the number of elements that leads an array. */
#define HAUL_COUNT_SIZE 2

#define HAUL_MAX_TABLES 64

/* For a table whose count is bad, or is not known yet. */
#define HAUL_NO_COUNT (-1)

/* Of the slots that a set of tables does not use; or HAUL_NO_COUNT. */
extern int haul_place_unused_bytes(const HaulDialect *dialect, const int *counts,
								   uint64 tables);

/*
 * The record must have room for all the fields.  Positions follow a header.  If the
 * record is found to be cut short, here or before, this says at which column.
 */
extern void haul_place_fields(const HaulDialect *dialect, HaulRecord *record,
							  int header_size);

#endif /* HAUL_PLACE_H */
