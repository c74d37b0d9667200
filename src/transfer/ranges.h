/*
 * ranges.h
 *		Divide a query that reads one table of another server by ranges of its blocks.
 */
#ifndef HAUL_RANGES_H
#define HAUL_RANGES_H

#include "io/remote.h"

typedef struct HaulRanges
{
	const char *query;	/* with nothing after it */
	char *table;		/* as the query names it; NULL if it cannot be divided */
	const char *reason; /* for that, if it is worth telling */

	char *filtered; /* the query, ready for one more condition */
	int64 count;
	int64 step;
} HaulRanges;

/* Without the semicolons around it, as the rest of these want it. */
extern const char *haul_ranges_bare_query(const char *query);

/* This goes by the text and the catalog, and is for before the transaction. */
extern HaulRanges haul_ranges_consider(HaulRemote *remote, const char *query);

/*
 * And this by the plan and the size, once the table is locked and there is a snapshot.
 */
extern void haul_ranges_measure(HaulRanges *ranges, HaulRemote *remote);

/* The query for one of them. */
extern char *haul_ranges_query(const HaulRanges *ranges, int64 number);

#endif /* HAUL_RANGES_H */
