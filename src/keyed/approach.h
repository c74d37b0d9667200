/*
 * approach.h
 *		Decide whether a load's records can go to a keyed table, and on what terms.
 */
#ifndef HAUL_KEYED_APPROACH_H
#define HAUL_KEYED_APPROACH_H

#include "keyed/proxy.h"

typedef struct HaulApproach
{
	Oid relid;			/* the target, or the table under it if it is a view */
	TupleDesc desc;		/* of that */
	const int *columns; /* a view's in the table, from 0; NULL for any other target */
	Bitmapset *key;
	const char *constraint; /* that keeps the key unique, if it is known */
	bool shares_key;		/* may rows, since no index keeps it unique? */
	bool edits_inserts;		/* has any part a BEFORE ROW trigger for them? */
	bool is_distant;
	bool can_hold;

	/* With any of these, statements are for the records that they will not do for. */
	bool needs_fallback;
	bool hides_rows;  /* are there rows that the user must not learn of? */
	List *conditions; /* for each row that is found or made */
	HaulProxy *proxy;
} HaulApproach;

/*
 * Returns why only statements would be right, or NULL.  "can_hold" says whether the
 * maps let records be put off.
 */
extern const char *haul_approach_find(HaulApproach *approach, const HaulTarget *target,
									  const HaulShaping *shaping, bool can_hold);

/* The table's for those columns of the target. */
extern Bitmapset *haul_approach_columns(const HaulApproach *approach,
										const Bitmapset *columns);

#endif /* HAUL_KEYED_APPROACH_H */
