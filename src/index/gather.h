/*
 * gather.h
 *		Get the keys of a whole table, from information files and by scanning.
 */
#ifndef HAUL_GATHER_H
#define HAUL_GATHER_H

#include "index/sorter.h"

typedef struct HaulGathered
{
	HaulBtree *btree;
	List *files; /* names */

	/* The results. */
	HaulSorter *sorter;
	List *spools; /* that the sorter reads; to be closed afterwards */
	BlockNumber blocks_from_files;
	BlockNumber blocks_scanned; /* not counting those without rows */
	const char *problem;		/* with one of the files, or NULL */
	bool broken_hot_chains;
} HaulGathered;

/* Can a scan supply all the columns that the index reads? */
extern bool haul_gather_suits(Relation table, Relation index);

/* For a list of HaulGathered on one table, which nobody may be writing to. */
extern void haul_gather_keys(Relation table, List *indexes, HaulSortBudget *budget,
							 int workers);

#endif /* HAUL_GATHER_H */
