/*
 * page_keys.h
 *		Make the keys of the rows on some of a table's pages, in any process.
 */
#ifndef HAUL_PAGE_KEYS_H
#define HAUL_PAGE_KEYS_H

#include "access/htup_details.h"

#include "index/btree.h"

typedef struct HaulPageKeys
{
	/* For each row, a key for each B-tree, with the row's address. */
	StringInfoData keys;
	bool broken_hot_chains; /* on any page so far */
} HaulPageKeys;

/* Has it been neither deleted nor updated, and is it no later version of a chain? */
static inline bool
haul_page_row_stands_alone(HeapTupleHeader tuple)
{
	return !HeapTupleHeaderIsHeapOnly(tuple) &&
		   ((tuple->t_infomask & HEAP_XMAX_INVALID) ||
			HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask));
}

/* As pull_varattnos() counts them. */
extern Bitmapset *haul_page_keys_columns(Relation index);

/* The B-trees are of one table, and read up to INDEX_MAX_KEYS of its columns in all. */
extern HaulPageKeys *haul_page_keys_begin(List *btrees);

/* Replaces the keys with those of these pages, which nobody may be writing to. */
extern void haul_page_keys_make(HaulPageKeys *made, BlockNumber start, BlockNumber end);

extern void haul_page_keys_end(HaulPageKeys *made);

#endif /* HAUL_PAGE_KEYS_H */
