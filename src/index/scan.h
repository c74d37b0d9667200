/*
 * scan.h
 *		Scan a table for the keys of its B-trees, in several processes.
 */
#ifndef HAUL_INDEX_SCAN_H
#define HAUL_INDEX_SCAN_H

#include "index/btree.h"

typedef struct HaulKeyScan
{
	List *btrees; /* as for haul_page_keys_begin() */
	BlockNumber nblocks;
	const uint8 *skipped; /* a bit for each block, and none set beyond those */
	int workers;		  /* the most processes, the caller included */

	/* Gets keys as HaulPageKeys has them, in order of pages, maybe in parallel mode. */
	void (*take)(void *argument, const char *keys, int size);

	/* For something to do while workers exit, which takes milliseconds. */
	void (*after_last)(void *argument);
	void *argument;
} HaulKeyScan;

/* Returns whether it has met a broken HOT chain. */
extern bool haul_key_scan_run(const HaulKeyScan *scan);

#endif /* HAUL_INDEX_SCAN_H */
