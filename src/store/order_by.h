/*
 * order_by.h
 *		Read the list of columns that rows are to be stored in the order of.
 */
#ifndef HAUL_ORDER_BY_H
#define HAUL_ORDER_BY_H

#include "index/order.h"
#include "store/target.h"

/* The text is as after ORDER BY, but with only columns.  Returns HaulSortColumns. */
extern List *haul_order_by_parse(const HaulTarget *target, const char *text);

#endif /* HAUL_ORDER_BY_H */
