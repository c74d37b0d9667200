/*
 * radix.h
 *		Sort keys that are in memory.
 */
#ifndef HAUL_RADIX_H
#define HAUL_RADIX_H

#include "index/order.h"

/* The memory that sorting takes for each key. */
#define HAUL_RADIX_SPACE (2 * sizeof(uint64))

/*
 * Fills the start of "space" with an entry for each of the keys, which lie end to
 * end, in the order of the index: by value, and then by the row's address.
 */
extern void haul_radix_sort(const HaulOrder *order, char *keys, Size count,
							uint64 *space);

#endif /* HAUL_RADIX_H */
