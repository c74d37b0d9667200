/*
 * unique.h
 *		Tell, before a row is stored, whether a unique index would refuse it.
 */
#ifndef HAUL_UNIQUE_H
#define HAUL_UNIQUE_H

#include "index/btree.h"
#include "index/keyset.h"
#include "store/position.h"

typedef struct HaulUniqueIndex
{
	const HaulBtree *btree; /* NULL if that index is not unique */

	/* A key beyond these needs no looking for, which is what sorted input brings. */
	IndexTuple last_in_load;  /* NULL until there is one */
	IndexTuple last_in_table; /* NULL if that is not known */
	bool table_is_empty;

	HaulSetKey candidate; /* its key is NULL if the row's need not be unique */
	bool candidate_is_last;
} HaulUniqueIndex;

typedef struct HaulUniqueCheck
{
	HaulKeySet *seen;
	bool suggests_rejects; /* in its errors? */
	int nindexes;
	HaulUniqueIndex indexes[FLEXIBLE_ARRAY_MEMBER];
} HaulUniqueCheck;

/* Can a check stand in for this unique or exclusion index? */
extern bool haul_unique_suits(Relation index);

/*
 * Returns NULL if no B-tree of the list is unique.  With "emptied", the rows that the
 * table has now do not count.
 */
extern HaulUniqueCheck *haul_unique_create(List *btrees, HaulKeySet *seen, bool emptied,
										   bool suggests_rejects);

/*
 * Raises the error for the first of a row's keys, one for each B-tree, that is taken.
 */
extern void haul_unique_check(HaulUniqueCheck *check, char *keys,
							  const HaulPosition *position);

/* Takes the keys that were last checked, once nothing else can refuse their row. */
extern void haul_unique_accept(HaulUniqueCheck *check, const HaulPosition *position);

#endif /* HAUL_UNIQUE_H */
