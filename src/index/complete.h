/*
 * complete.h
 *		Build the pending indexes of a table and its partitions.
 */
#ifndef HAUL_COMPLETE_H
#define HAUL_COMPLETE_H

#include "nodes/pg_list.h"

typedef struct HaulCompleted
{
	Oid table;
	const char *name;
	const char *source; /* "file", "scan" or "file and scan" */
	const char *note;	/* or NULL */
} HaulCompleted;

/* Returns a HaulCompleted for each index. */
extern List *haul_complete_indexes(Oid target, int workers);

#endif /* HAUL_COMPLETE_H */
