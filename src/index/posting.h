/*
 * posting.h
 *		B-tree leaf tuples, seen as a key with any number of addresses.
 */
#ifndef HAUL_POSTING_H
#define HAUL_POSTING_H

#include "access/nbtree.h"

typedef struct HaulPosting
{
	IndexTuple key; /* its header describes the whole tuple */
	int key_size;
	int ntids;
	ItemPointer tids;
} HaulPosting;

static inline HaulPosting
haul_posting_of(IndexTuple tuple)
{
	if (BTreeTupleIsPosting(tuple))
		return (HaulPosting){tuple, (int) BTreeTupleGetPostingOffset(tuple),
							 BTreeTupleGetNPosting(tuple), BTreeTupleGetPosting(tuple)};
	return (HaulPosting){tuple, (int) IndexTupleSize(tuple), 1, &tuple->t_tid};
}

/* How many addresses a tuple of up to "size" bytes can have; one takes no room. */
static inline int
haul_posting_capacity(int key_size, int size)
{
	return Max(((int) MAXALIGN_DOWN(size) - key_size) / (int) sizeof(ItemPointerData),
			   1);
}

/* Sets the header of a tuple whose key is followed by its addresses. */
static inline void
haul_posting_seal(IndexTuple tuple, int key_size, int ntids)
{
	char *tids = (char *) tuple + key_size;
	Size size = key_size;

	tuple->t_info &= ~(INDEX_SIZE_MASK | INDEX_ALT_TID_MASK);
	if (ntids == 1)
		tuple->t_tid = *(ItemPointer) tids;
	else
	{
		Size used = ntids * sizeof(ItemPointerData);

		size += MAXALIGN(used);
		memset(tids + used, 0, MAXALIGN(used) - used);
		BTreeTupleSetPosting(tuple, ntids, key_size);
	}
	tuple->t_info |= size;
}

/* The size up to which the server fills a new index's posting lists, or 0. */
static inline int
haul_posting_limit(Relation index, bool all_equal_image)
{
	if (!all_equal_image || index->rd_index->indisunique ||
		!BTGetDeduplicateItems(index))
		return 0;
	return (int) (MAXALIGN_DOWN(BLCKSZ / 10) - sizeof(ItemIdData));
}

#endif /* HAUL_POSTING_H */
