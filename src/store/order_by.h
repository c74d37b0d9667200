/*
 * order_by.h
 *		Read the list of columns that rows are to be stored in the order of.
 */
#ifndef HAUL_ORDER_BY_H
#define HAUL_ORDER_BY_H

#include "store/target.h"

typedef struct HaulSortColumn
{
	AttrNumber column;
	Oid ordering; /* the operator */
	Oid collation;
	bool nulls_first;
} HaulSortColumn;

/* The text is as after ORDER BY, but with only columns.  Returns HaulSortColumns. */
extern List *haul_order_by_parse(const HaulTarget *target, const char *text);

#endif /* HAUL_ORDER_BY_H */
