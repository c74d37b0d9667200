/*
 * parent.h
 *		Find the parent of a row through its index, without a query.
 */
#ifndef HAUL_PARENT_H
#define HAUL_PARENT_H

#include "store/foreign_key.h"

typedef struct HaulParentIndex HaulParentIndex;

/* Returns NULL if the key needs a cast, or its parent is partitioned. */
extern HaulParentIndex *haul_parent_index(const HaulForeignKey *key);

/*
 * Returns true if the parent is surely there, and with "locks", now locked as the
 * server would.  False says nothing, and leaves it to a query.  No value may be NULL.
 */
extern bool haul_parent_confirm(HaulParentIndex *parent, const Datum *values,
								bool locks);

#endif /* HAUL_PARENT_H */
