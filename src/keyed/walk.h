/*
 * walk.h
 *		Find rows by keys that come in order, stepping along their index.
 */
#ifndef HAUL_WALK_H
#define HAUL_WALK_H

#include "keyed/rows.h"

typedef struct HaulWalk HaulWalk;

/*
 * The key is that of a unique index on each leaf.  Rows must be visible to this
 * command.
 */
extern HaulWalk *haul_walk_begin(HaulRowTable *table, const Bitmapset *key);

/* As haul_search_find(), but NULL says only that the row must be searched for. */
extern HaulRowLeaf *haul_walk_find(HaulWalk *walk, HaulRow key);
extern void haul_walk_end(HaulWalk *walk);

#endif /* HAUL_WALK_H */
