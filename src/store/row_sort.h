/*
 * row_sort.h
 *		Sort anything by the columns of a row, keeping equals in the order they came.
 */
#ifndef HAUL_ROW_SORT_H
#define HAUL_ROW_SORT_H

#include "executor/tuptable.h"

typedef struct HaulRowSort HaulRowSort;

/* The columns are HaulSortColumns.  It uses the current memory context. */
extern HaulRowSort *haul_row_sort_create(TupleDesc table, List *columns, Size budget);

/* Raises the error that adding the row would, if its columns are too long. */
extern void haul_row_sort_check(const HaulRowSort *sort, TupleTableSlot *row);

/* This must not run under a guard.  The item's size must be aligned. */
extern void haul_row_sort_add(HaulRowSort *sort, TupleTableSlot *row, const void *item,
							  Size size);
extern void haul_row_sort_finish(HaulRowSort *sort);

/* Returns the next item, good until the next call, or NULL. */
extern const void *haul_row_sort_next(HaulRowSort *sort);
extern void haul_row_sort_release(HaulRowSort *sort);

#endif /* HAUL_ROW_SORT_H */
