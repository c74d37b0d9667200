/*
 * place.h
 *		Find, insert, update and delete many rows with each statement.
 */
#ifndef HAUL_KEYED_PLACE_H
#define HAUL_KEYED_PLACE_H

#include "keyed/rows.h"

/* A shard of postgres_fdw, or a table that a statement of this server reaches. */
typedef struct HaulRowPlace HaulRowPlace;

/* What becomes of the row with some key.  A version that is not there has no values. */
typedef struct HaulRowFate
{
	HaulRow key;
	HaulRow old;
	HaulRow new;
	int leaf;		 /* that has the old version */
	bool is_deleted; /* even if there is a new version? */
} HaulRowFate;

/*
 * The relation is the table, or one of its leaves.  If changes have been reviewed, a
 * shard's triggers here have fired, and any other leaf is changed as its owner.
 */
extern HaulRowPlace *haul_place_open(const HaulRowTable *table, Oid relid, int leaf,
									 bool is_reviewed);

/* These take a list of HaulRowFate.  A key that has a NULL must come alone. */

/* Sets "old" and "leaf".  It returns one whose key has a second row, or NULL. */
extern HaulRowFate *haul_place_find(HaulRowPlace *place, const Bitmapset *key,
									List *fates);
extern void haul_place_insert(HaulRowPlace *place, List *fates);
extern void haul_place_update(HaulRowPlace *place, const Bitmapset *key, List *fates);
extern void haul_place_delete(HaulRowPlace *place, const Bitmapset *key, List *fates);

/*
 * Reads a table through a query, until "take" returns false.  Returns whether it did.
 */
extern bool haul_place_scan(Relation rel, bool (*take)(void *argument, HaulRow row),
							void *argument);

#endif /* HAUL_KEYED_PLACE_H */
