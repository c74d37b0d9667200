/*
 * sorter.h
 *		Collect the keys of any number of indexes within one memory budget.
 *
 * When the budget is used up, the index that holds the most writes its keys to a
 * temporary file as a sorted run.
 */
#ifndef HAUL_SORTER_H
#define HAUL_SORTER_H

#include "index/merge.h"

typedef struct HaulSortBudget HaulSortBudget;

typedef struct HaulSorter
{
	HaulSortBudget *budget;
	const HaulBtree *btree; /* NULL if the keys are for no index */
	const HaulOrder *true_order;
	const HaulOrder *order; /* that, or a guess at it */
	bool has_guessed; /* set it to prevent that, as a guess is checked in a temporary
						 file */
	List *runs;		  /* HaulRunOfKeys */

	char *keys;
	Size count;
	Size used;
	Size capacity;
} HaulSorter;

/* It uses the current memory context and resource owner. */
extern HaulSortBudget *haul_sort_budget_create(Size bytes);
extern void haul_sort_budget_release(HaulSortBudget *budget);

extern HaulSorter *haul_sorter_create(HaulSortBudget *budget, const HaulOrder *order,
									  const HaulBtree *btree);
extern void haul_sorter_make_room(HaulSorter *sorter, Size size);

static inline void
haul_sorter_add(HaulSorter *sorter, IndexTuple key, ItemPointerData tid)
{
	Size size = IndexTupleSize(key);
	IndexTuple copy;

	if (unlikely(haul_btree_key_is_absent(key)))
		return;
	if (unlikely(sorter->used + size > sorter->capacity))
		haul_sorter_make_room(sorter, size);

	copy = (IndexTuple) (sorter->keys + sorter->used);
	haul_key_copy(copy, key, size);
	copy->t_tid = tid;
	sorter->used += size;
	sorter->count++;
}

extern void haul_sorter_add_run(HaulSorter *sorter, HaulRunOfKeys run);

/* Does a part of what draining would.  The sorter must get no more keys before that. */
extern void haul_sorter_sort_ahead(HaulSorter *sorter);

/*
 * Hands over all the keys, and leaves the sorter empty.  No sorter of the budget
 * may be used until the merge has ended.
 */
extern HaulMerge *haul_sorter_drain(HaulSorter *sorter);

/* Gives back the memory of an empty sorter. */
extern void haul_sorter_shrink(HaulSorter *sorter);

/* In bytes. */
extern int64 haul_sorter_size(const HaulSorter *sorter);

/*
 * Moves all that it holds to the budget's spool, and returns where.  Once that is
 * flushed, an empty sorter of any process can take it over from the file.
 */
extern int64 haul_sorter_pack(HaulSorter *sorter);
extern const HaulSpool *haul_sort_budget_flush(HaulSortBudget *budget);
extern void haul_sorter_unpack(HaulSorter *sorter, const HaulSpool *spool,
							   int64 offset);

#endif /* HAUL_SORTER_H */
