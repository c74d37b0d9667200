/*
 * catalog.h
 *		Write the extension's own tables, which users cannot, and read the server's.
 */
#ifndef HAUL_CATALOG_H
#define HAUL_CATALOG_H

#include "access/htup.h"
#include "utils/syscache.h"

/* A row that must exist, from one of the server's caches; release it afterwards. */
extern HeapTuple haul_catalog_lookup(int cache, Oid object);

typedef struct HaulRejectEntry
{
	int64 run_id;
	int64 number;
	const char *target;
	const char *file;
	int64 line;
	const char *column; /* NULL if no one column is at fault */
	const ErrorData *error;
	const char *record;
	int record_len;
} HaulRejectEntry;

extern int64 haul_catalog_next_run_id(void);
extern void haul_catalog_add_reject(const HaulRejectEntry *entry);

#endif /* HAUL_CATALOG_H */
