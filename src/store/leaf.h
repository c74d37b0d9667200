/*
 * leaf.h
 *		Hold finished rows for one table or partition, and store them.
 */
#ifndef HAUL_LEAF_H
#define HAUL_LEAF_H

#include "access/heapam.h"
#include "commands/trigger.h"

#include "store/position.h"

/* What the leaves of one load have in common. */
typedef struct HaulLeafCommon
{
	EState *estate;
	TransitionCaptureState *transition_capture;
	BufferAccessStrategy strategy;
	MemoryContext scratch; /* reset at will */
	HaulPosition *position;
	int batch_pages;
	Size memory_held; /* by all the leaves, for rows */
} HaulLeafCommon;

typedef enum HaulLeafMethod
{
	HAUL_LEAF_FREE_SPACE, /* through the server, while the table has room inside */
	HAUL_LEAF_NEW_PAGES,
	HAUL_LEAF_SERVER /* through the server, from now on */
} HaulLeafMethod;

typedef struct HaulLeaf
{
	HaulLeafCommon *common;
	ResultRelInfo *info;
	HaulLeafMethod method;
	bool has_new_pages;
	BulkInsertState bulk_state;
	TupleDesc desc; /* not reference-counted, so slots cost little */

	StringInfoData rows; /* packed */
	int nrows;
	bool per_row_work;		/* are there indexes or AFTER triggers? */
	StringInfoData origins; /* then each row's line is kept, for errors */
} HaulLeaf;

/* With "sparing", the leaf never needs to hold a page's worth of rows. */
extern void haul_leaf_init(HaulLeaf *leaf, HaulLeafCommon *common, ResultRelInfo *info,
						   bool sparing);

/* The rows are those of consecutive lines, from the position on. */
extern void haul_leaf_add_rows(HaulLeaf *leaf, const char *rows, int size, int nrows,
							   bool needs_toast);

/*
 * The same for rows of a table that has the leaf's columns in the same order, but
 * other dropped ones among them.  "sources" gives its number for each of the leaf's.
 */
extern void haul_leaf_add_renumbered(HaulLeaf *leaf, char *rows, int size, int nrows,
									 const AttrNumber *sources);

extern void haul_leaf_add_tuple(HaulLeaf *leaf, HeapTuple tuple);

/* About how much room the rows that are held will take in the table. */
static inline Size
haul_leaf_held_size(const HaulLeaf *leaf)
{
	return leaf->rows.len + leaf->nrows * SizeofHeapTupleHeader;
}

/* Returns how many rows it stored.  Unless "everything", it may keep a few. */
extern int haul_leaf_flush(HaulLeaf *leaf, bool everything);

/* Gives back the memory that the rows now held do not need. */
extern void haul_leaf_shrink(HaulLeaf *leaf);

extern void haul_leaf_finish(HaulLeaf *leaf);

#endif /* HAUL_LEAF_H */
