/*
 * log.h
 *		The table haul.index_log, which has a row for each load that left an index
 *pending.
 */
#ifndef HAUL_INDEX_LOG_H
#define HAUL_INDEX_LOG_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"

typedef struct HaulIndexEntry
{
	int64 run_id;
	const char *file; /* or NULL */
	Datum reference;
	ItemPointerData address; /* once it is listed */
} HaulIndexEntry;

extern void haul_index_log_add(const HaulIndexEntry *entry);

/* All that have been committed by now, whatever the snapshot, and our own. */
extern List *haul_index_log_list(void);

/* Does nothing if another session is doing the same. */
extern void haul_index_log_remove(HaulIndexEntry *entry);

#endif /* HAUL_INDEX_LOG_H */
