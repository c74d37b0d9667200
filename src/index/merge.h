/*
 * merge.h
 *		Read sorted runs of keys as one.
 *
 * A run holds what a B-tree's leaves do: tuples in the index's order, each a key
 * with one address or with a posting list.  A merge yields the same, and raises the
 * error for duplicates in a unique index.
 */
#ifndef HAUL_MERGE_H
#define HAUL_MERGE_H

#include "index/btree.h"
#include "io/spool.h"

typedef struct HaulRunOfKeys
{
	HaulSpoolRange range;
	const uint8 *blocks; /* a bitmap of the blocks whose rows count; NULL for all */
	BlockNumber nblocks; /* that it has a bit for; VACUUM may have cut off the rest */
} HaulRunOfKeys;

/* Returns NULL at the end. */
static inline IndexTuple
haul_merge_read_run(HaulSpoolReader *reader)
{
	IndexTuple header = haul_spool_peek(reader, sizeof(IndexTupleData));

	return header != NULL ? haul_spool_take(reader, IndexTupleSize(header)) : NULL;
}

typedef struct HaulMerge HaulMerge;

/* "unique" is the index in which to look out for duplicates, or NULL. */
extern HaulMerge *haul_merge_begin(const HaulOrder *order, const HaulBtree *unique,
								   int max_runs);
extern void haul_merge_add_run(HaulMerge *merge, const HaulRunOfKeys *run);

/* A run in memory, as haul_radix_sort() leaves it. */
extern void haul_merge_add_entries(HaulMerge *merge, char *keys, const uint64 *entries,
								   Size count);

/*
 * Returns NULL at the end.  A tuple is good until the next call, and has a posting
 * list only if it is then no larger than max_posting_size.
 */
extern IndexTuple haul_merge_next(HaulMerge *merge, int max_posting_size);

/* Appends all that is left to the spool, as a run. */
extern HaulSpoolRange haul_merge_write(HaulMerge *merge, HaulSpool *spool);

extern void haul_merge_end(HaulMerge *merge);

#endif /* HAUL_MERGE_H */
