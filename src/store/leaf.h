/*
 * leaf.h
 *		Hold finished rows for one table or partition, and store them.
 */
#ifndef HAUL_LEAF_H
#define HAUL_LEAF_H

#include "access/heapam.h"
#include "commands/trigger.h"

#include "store/checker.h"
#include "store/indexing.h"
#include "store/out_of_line.h"

/* What the leaves of one load have in common. */
typedef struct HaulLeafCommon
{
	EState *estate;
	TransitionCaptureState *transition_capture;
	BufferAccessStrategy strategy;
	MemoryContext scratch; /* reset at will */
	HaulLongRoom long_room;
	HaulPosition *position;
	HaulIndexing *indexing;
	HaulForeignKeys *foreign_keys;
	int batch_pages;
	bool in_order;	  /* must rows be stored just as they come? */
	Size memory_held; /* by all the leaves, for rows */
} HaulLeafCommon;

typedef enum HaulLeafMethod
{
	HAUL_LEAF_FREE_SPACE, /* through the server, while the table has room inside */
	HAUL_LEAF_NEW_PAGES,
	HAUL_LEAF_SERVER,	  /* through the server, from now on */
	HAUL_LEAF_TOAST,	  /* the same, until long values prove to be common */
	HAUL_LEAF_LONG_VALUES /* those too go on new pages, from now on */
} HaulLeafMethod;

typedef struct HaulLeaf
{
	HaulLeafCommon *common;
	ResultRelInfo *info;
	HaulLeafMethod method;
	bool has_new_pages;
	Size stored_with_toast; /* bytes, by the server */
	BulkInsertState bulk_state;
	TupleDesc desc; /* not reference-counted, so slots cost little */

	StringInfoData rows; /* packed */
	int nrows;
	int shortened_len;	 /* of the first of them, whose long values are stored */
	StringInfoData tags; /* a HaulRowTag for each, unless nothing would need it */
	StringInfoData keys;
	int keys_per_row;

	HaulLeafIndexes *indexes; /* NULL if it has none */
	List *foreign_keys;
	bool per_row_work;			 /* must the server see each row once it is stored? */
	const Bitmapset *compressed; /* as in HaulWriterConfig */
} HaulLeaf;

/* With "sparing", the leaf never needs to hold a page's worth of rows. */
extern void haul_leaf_init(HaulLeaf *leaf, HaulLeafCommon *common,
						   const HaulPartition *partition, bool sparing);

/* The rows are those from the position on. */
extern void haul_leaf_add_rows(HaulLeaf *leaf, const HaulRows *rows);

/*
 * The same for rows of a table that has the leaf's columns in the same order, but
 * other dropped ones among them.  "sources" gives its number for each of the leaf's.
 */
extern void haul_leaf_add_renumbered(HaulLeaf *leaf, const HaulRows *rows,
									 const AttrNumber *sources);

extern void haul_leaf_add_tuple(HaulLeaf *leaf, HeapTuple tuple,
								const StringInfoData *keys);

/* About how much room the rows that are held will take in the table and its B-trees. */
static inline Size
haul_leaf_held_size(const HaulLeaf *leaf)
{
	return leaf->rows.len + leaf->keys.len + leaf->nrows * SizeofHeapTupleHeader;
}

/* Returns how many rows it stored.  Unless "everything", it may keep a few. */
extern int haul_leaf_flush(HaulLeaf *leaf, bool everything);

/* Gives back the memory that the rows now held do not need. */
extern void haul_leaf_shrink(HaulLeaf *leaf);

extern void haul_leaf_finish(HaulLeaf *leaf);

#endif /* HAUL_LEAF_H */
