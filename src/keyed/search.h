/*
 * search.h
 *		Find the row of a table that has given values in some of its columns.
 */
#ifndef HAUL_SEARCH_H
#define HAUL_SEARCH_H

#include "keyed/rows.h"

typedef struct HaulSearch HaulSearch;

/* With "is_single", it is an error to find two rows that differ. */
extern HaulSearch *haul_search_create(HaulRowTable *table, const Bitmapset *columns,
									  bool is_single);
extern void haul_search_end(HaulSearch *search);

/*
 * Returns the leaf that has the row in its slot "found", or NULL.  A NULL finds a NULL.
 * It waits for a transaction that is changing the row.  Unless the row is locked too,
 * writing it fails if another gets there first.  Under REPEATABLE READ, both this and
 * the next raise a serialization failure where the snapshot would answer otherwise.
 */
extern HaulRowLeaf *haul_search_find(HaulSearch *search, HaulRow key, bool locks);

/*
 * Does a snapshot taken now have such a row?  haul_search_find() can miss one whose
 * update commits while it looks, having passed the place of the new version.
 */
extern bool haul_search_is_visible(HaulSearch *search, HaulRow key);

/*
 * Calls the function for each such row that the snapshot has, with the row in
 * leaf->found, and returns whether there was any.  The function, which may be NULL, may
 * change the row.  Until haul_search_end(), every call must be with that snapshot.
 */
extern bool haul_search_visit(HaulSearch *search, HaulRow key, Snapshot snapshot,
							  void (*visit)(void *argument, HaulRowLeaf *leaf),
							  void *argument);

/* In how many it looks for each key. */
extern int haul_search_count_leaves(const HaulSearch *search);

/* Has each leaf an index that a search uses? */
extern bool haul_search_has_btrees(HaulSearch *search);

/* Has any leaf an index that a statement might use? */
extern bool haul_search_has_any_index(HaulSearch *search);

/* As "(a, b)=(1, 2)". */
extern char *haul_search_describe(HaulSearch *search, HaulRow key);

#endif /* HAUL_SEARCH_H */
