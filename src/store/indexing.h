/*
 * indexing.h
 *		See to the indexes of the tables that the bulk writer stores rows in.
 */
#ifndef HAUL_INDEXING_H
#define HAUL_INDEXING_H

#include "index/sorter.h"
#include "store/origins.h"
#include "store/pages.h"
#include "store/writer.h"

/* What the leaves of one load have in common. */
typedef struct HaulIndexing
{
	const HaulWriterConfig *config;
	EState *estate;
	BufferAccessStrategy strategy;
	HaulSortBudget *budget;
	HaulOrigins origins;
	List *leaves; /* HaulLeafIndexes */

	bool is_watched; /* may a user's function query the table between rows? */
	const char *note;
} HaulIndexing;

typedef struct HaulLeafIndexes
{
	HaulIndexing *indexing;
	ResultRelInfo *info;
	HaulUpkeep *upkeep; /* for each of info's indexes */
	bool by_server;		/* must the server be shown each row? */

	int nsorters; /* one for each of a row's keys */
	HaulSorter **sorters;
	char **files; /* for each, its information file or NULL */
	bool has_unique;

	bool started;
	bool was_empty;
	bool is_alone;		  /* has the load got it to itself, to build its indexes? */
	Bitmapset *postponed; /* which of info's indexes the server gets only at the end */
	int64 nrows;
	StringInfoData
		extents; /* of those rows, if a file or a postponed index needs them */
} HaulLeafIndexes;

extern HaulIndexing *haul_indexing_create(const HaulWriterConfig *config,
										  EState *estate, BufferAccessStrategy strategy,
										  Size budget);

/* This can run under a guard.  Rows will have a key for each of the B-trees. */
extern HaulLeafIndexes *haul_indexing_open(HaulIndexing *indexing, ResultRelInfo *info,
										   List *btrees);

/* These go around each storing of rows, and for each page of it. */
extern void haul_indexing_before_rows(HaulLeafIndexes *leaf);
extern void haul_indexing_add(HaulLeafIndexes *leaf, const HaulRowTag *tags, char *keys,
							  HaulExtent rows);
extern void haul_indexing_after_rows(HaulLeafIndexes *leaf);

/* From now on, every stored row is in every index that a query could use. */
extern void haul_indexing_expect_queries(HaulIndexing *indexing);

/* Completes the indexes or writes their files, and closes them. */
extern void haul_indexing_finish(HaulIndexing *indexing);

#endif /* HAUL_INDEXING_H */
