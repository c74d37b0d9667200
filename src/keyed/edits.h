/*
 * edits.h
 *		Fire BEFORE ROW triggers on versions of a row that are only in memory.
 */
#ifndef HAUL_KEYED_EDITS_H
#define HAUL_KEYED_EDITS_H

#include "keyed/rows.h"

/* From now on, writing a row of the leaf no longer fires them. */
extern void haul_edits_take_over(HaulRowLeaf *leaf);

typedef enum HaulEdit
{
	HAUL_EDIT_KEPT,
	HAUL_EDIT_DROPPED,
	HAUL_EDIT_OVERSTEPS /* it has changed one of the fixed columns */
} HaulEdit;

/*
 * "old" is NULL for an insert, and "new" has no values for a delete.  If it has, it
 * must be in leaf->row too, and gets the triggers' edits, in the current memory
 * context.
 */
extern HaulEdit haul_edits_fire(const HaulRowTable *table, HaulRowLeaf *leaf,
								HeapTuple old, HaulRow new, const Bitmapset *fixed);

#endif /* HAUL_KEYED_EDITS_H */
