/*
 * keyset.h
 *		Remember any number of keys within a memory budget, to tell if one comes again.
 */
#ifndef HAUL_KEYSET_H
#define HAUL_KEYSET_H

#include "index/order.h"

typedef struct HaulKeySet HaulKeySet;

/* Keys are equal only within one group, which must always have the same order. */
typedef struct HaulSetKey
{
	Oid group;
	const HaulOrder *order;
	IndexTuple key;
	uint64 hash;
} HaulSetKey;

static inline HaulSetKey
haul_keyset_key(Oid group, const HaulOrder *order, IndexTuple key)
{
	return (HaulSetKey){group, order, key, haul_order_hash(order, key, group)};
}

/* It uses the current memory context and resource owner. */
extern HaulKeySet *haul_keyset_create(Size budget);
extern void haul_keyset_release(HaulKeySet *set);

/* Each key has a label of the caller's, which must not be negative. */
extern void haul_keyset_add(HaulKeySet *set, const HaulSetKey *key, int64 label);

/* Returns the key's label, or -1. */
extern int64 haul_keyset_find(HaulKeySet *set, const HaulSetKey *key);

#endif /* HAUL_KEYSET_H */
