/*
 * sorter.c
 *		Collect the keys of any number of indexes within one memory budget.
 *
 * A key is never smaller than the space that sorting it takes.  So the budget must
 * hold all the sorters' keys, and those of the largest once more.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "index/posting.h"
#include "index/radix.h"
#include "index/sorter.h"

#define FIRST_CAPACITY 1024

/* Longer runs would sort outside the processor's cache, and so gain nothing. */
#define MAX_CAPACITY ((Size) 256 * 1024 * 1024)

/* Fewer keys are sorted sooner than a guess at their order is made. */
#define MIN_KEYS_TO_GUESS 500

/* The part of the budget that is for reading runs. */
#define MERGE_SHARE 8

struct HaulSortBudget
{
	MemoryContext memory;
	Size limit;
	Size held;
	int max_merged_runs;
	List *sorters;
	HaulSpool *spool;

	uint64 *space;
	Size space_size;
	const HaulSorter *sorted_ahead; /* whose entries are in that space, or NULL */
};

/* The ranges of its runs follow, and then the keys that were in memory. */
typedef struct Packing
{
	Size count;
	Size used;
	int nruns;
	bool has_guessed;
	bool goes_by_guess;
} Packing;

HaulSortBudget *
haul_sort_budget_create(Size bytes)
{
	HaulSortBudget *budget = palloc0(sizeof(HaulSortBudget));

	budget->memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul keys",
										   ALLOCSET_SMALL_SIZES);
	budget->limit = bytes - bytes / MERGE_SHARE;
	budget->max_merged_runs = (int) Max(bytes / MERGE_SHARE / HAUL_SPOOL_READ_SIZE, 4);
	budget->spool = haul_spool_create();
	return budget;
}

void
haul_sort_budget_release(HaulSortBudget *budget)
{
	haul_spool_close(budget->spool);
	MemoryContextDelete(budget->memory);
	pfree(budget);
}

HaulSorter *
haul_sorter_create(HaulSortBudget *budget, const HaulOrder *order,
				   const HaulBtree *btree)
{
	MemoryContext old_context = MemoryContextSwitchTo(budget->memory);
	HaulSorter *sorter = palloc0(sizeof(HaulSorter));

	sorter->budget = budget;
	sorter->btree = btree;
	sorter->true_order = sorter->order = order;
	budget->sorters = lappend(budget->sorters, sorter);
	MemoryContextSwitchTo(old_context);
	return sorter;
}

void
haul_sorter_add_run(HaulSorter *sorter, HaulRunOfKeys run)
{
	MemoryContext old_context = MemoryContextSwitchTo(sorter->budget->memory);

	sorter->runs =
		lappend(sorter->runs, memcpy(palloc(sizeof(run)), &run, sizeof(run)));
	MemoryContextSwitchTo(old_context);
}

static void
free_space(HaulSortBudget *budget)
{
	if (budget->space != NULL)
		pfree(budget->space);
	budget->space = NULL;
	budget->space_size = 0;
	budget->sorted_ahead = NULL;
}

static void
guess_order(HaulSorter *sorter)
{
	MemoryContext old_context = MemoryContextSwitchTo(sorter->budget->memory);
	const HaulOrder *guess = haul_order_guess(sorter->order);

	MemoryContextSwitchTo(old_context);
	if (guess != NULL)
		sorter->order = guess;
	sorter->has_guessed = true;
}

static void
guess_order_if_useful(HaulSorter *sorter)
{
	if (!sorter->has_guessed &&
		(sorter->count >= MIN_KEYS_TO_GUESS || list_length(sorter->runs) >= 2))
		guess_order(sorter);
}

static void
sort_entries(HaulSorter *sorter, const HaulOrder *order)
{
	HaulSortBudget *budget = sorter->budget;

	if (budget->space_size < sorter->count * HAUL_RADIX_SPACE)
	{
		free_space(budget);
		budget->space_size = sorter->count * HAUL_RADIX_SPACE;
		budget->space = MemoryContextAllocHuge(budget->memory, budget->space_size);
	}
	haul_radix_sort(order, sorter->keys, sorter->count, budget->space);
}

void
haul_sorter_sort_ahead(HaulSorter *sorter)
{
	if (sorter->count == 0)
		return;
	guess_order_if_useful(sorter);
	sort_entries(sorter, sorter->order);
	sorter->budget->sorted_ahead = sorter;
}

/* Starts a merge of the first few runs and the keys in memory, and forgets them. */
static HaulMerge *
begin_merge(HaulSorter *sorter, const HaulOrder *order, int nruns)
{
	HaulSortBudget *budget = sorter->budget;
	bool unique = sorter->btree != NULL && sorter->btree->info->ii_Unique;
	HaulMerge *merge;

	merge = haul_merge_begin(order, unique ? sorter->btree : NULL, nruns + 1);
	for (int i = 0; i < nruns; i++)
	{
		haul_merge_add_run(merge, list_nth(sorter->runs, i));
		pfree(list_nth(sorter->runs, i));
	}
	sorter->runs = list_delete_first_n(sorter->runs, nruns);

	if (sorter->count == 0)
		return merge;

	if (budget->sorted_ahead != sorter)
		sort_entries(sorter, order);
	budget->sorted_ahead = NULL;
	haul_merge_add_entries(merge, sorter->keys, budget->space, sorter->count);
	sorter->count = sorter->used = 0;
	return merge;
}

static void
spill(HaulSorter *sorter, int nruns)
{
	HaulMerge *merge;

	guess_order_if_useful(sorter);
	merge = begin_merge(sorter, sorter->order, nruns);
	haul_sorter_add_run(sorter, (HaulRunOfKeys){.range = haul_merge_write(
													merge, sorter->budget->spool)});
	haul_merge_end(merge);
}

void
haul_sorter_shrink(HaulSorter *sorter)
{
	Assert(sorter->count == 0);
	if (sorter->keys != NULL)
		pfree(sorter->keys);
	sorter->budget->held -= sorter->capacity;
	sorter->keys = NULL;
	sorter->capacity = 0;
}

static HaulSorter *
find_largest(const HaulSortBudget *budget)
{
	HaulSorter *largest = linitial(budget->sorters);
	ListCell *cell;

	foreach(cell, budget->sorters)
	{
		if (((HaulSorter *) lfirst(cell))->capacity > largest->capacity)
			largest = lfirst(cell);
	}
	return largest;
}

void
haul_sorter_make_room(HaulSorter *sorter, Size size)
{
	HaulSortBudget *budget = sorter->budget;
	Size wanted = Max(sorter->capacity + sorter->capacity / 4 + size, FIRST_CAPACITY);
	Size growth = wanted - sorter->capacity;

	/* No sorter holds more than all do, so up to half there is room for certain. */
	while (budget->held + growth > Min(budget->limit / 2, MAX_CAPACITY) &&
		   budget->held > 0)
	{
		HaulSorter *largest = find_largest(budget);

		if (budget->space_size > largest->capacity)
			free_space(budget);
		if (wanted <= MAX_CAPACITY &&
			budget->held + growth + Max(largest->capacity, wanted) <= budget->limit)
			break;

		/*
		 * Near a fair share it is cheaper to stay at this size than to take another's.
		 */
		if (sorter->capacity >= size && sorter->capacity >= largest->capacity / 2)
		{
			spill(sorter, 0);
			return;
		}
		if (largest == sorter)
			break;
		if (largest->count > 0)
			spill(largest, 0);
		haul_sorter_shrink(largest);
	}

	sorter->keys = sorter->keys == NULL ?
					   MemoryContextAllocHuge(budget->memory, wanted) :
					   repalloc_huge(sorter->keys, wanted);
	sorter->capacity = wanted;
	budget->held += growth;
}

static void
reduce_runs(HaulSorter *sorter)
{
	int max_runs = sorter->budget->max_merged_runs;

	while (list_length(sorter->runs) > max_runs)
		spill(sorter, Min(max_runs, list_length(sorter->runs) - max_runs + 1));
}

/* Each must come after *last, which this advances. */
static bool
addresses_ascend(IndexTuple tuple, uint64 *last)
{
	HaulPosting posting = haul_posting_of(tuple);

	for (int i = 0; i < posting.ntids; i++)
	{
		if (haul_order_address(&posting.tids[i]) <= *last)
			return false;
		*last = haul_order_address(&posting.tids[i]);
	}
	return true;
}

static bool
is_in_order(const HaulOrder *order, HaulSpoolRange run)
{
	PGAlignedBlock previous;
	uint64 last_address = 0;
	HaulSpoolReader reader;
	IndexTuple tuple;

	haul_spool_begin_read(&reader, run);
	while ((tuple = haul_merge_read_run(&reader)) != NULL)
	{
		int result = last_address == 0 ?
						 -1 :
						 haul_order_compare(order, (IndexTuple) previous.data, tuple);

		if (result < 0)
			last_address = 0;
		if (result > 0 || !addresses_ascend(tuple, &last_address))
			break;
		memcpy(previous.data, tuple, IndexTupleSize(tuple));
	}
	haul_spool_end_read(&reader);
	return tuple == NULL;
}

/* Takes the keys of the only run, as if they had just come. */
static void
start_over(HaulSorter *sorter)
{
	HaulSpoolReader reader;
	IndexTuple tuple;

	haul_spool_begin_read(&reader, ((HaulRunOfKeys *) linitial(sorter->runs))->range);
	sorter->runs = NIL;
	while ((tuple = haul_merge_read_run(&reader)) != NULL)
	{
		HaulPosting posting = haul_posting_of(tuple);

		tuple->t_info &= ~(INDEX_SIZE_MASK | INDEX_ALT_TID_MASK);
		tuple->t_info |= posting.key_size;
		for (int i = 0; i < posting.ntids; i++)
			haul_sorter_add(sorter, tuple, posting.tids[i]);
	}
	haul_spool_end_read(&reader);
}

HaulMerge *
haul_sorter_drain(HaulSorter *sorter)
{
	const HaulOrder *true_order = sorter->true_order;

	guess_order_if_useful(sorter);
	reduce_runs(sorter);

	/* Nothing that a guess has sorted goes out before the true order has agreed. */
	if (sorter->order != true_order)
	{
		spill(sorter, list_length(sorter->runs));
		if (!is_in_order(true_order, ((HaulRunOfKeys *) linitial(sorter->runs))->range))
		{
			sorter->order = true_order;
			start_over(sorter);
			reduce_runs(sorter);
		}
	}

	/* Also because keys that a guess tells apart may be duplicates. */
	return begin_merge(sorter, true_order, list_length(sorter->runs));
}

int64
haul_sorter_size(const HaulSorter *sorter)
{
	int64 size = (int64) sorter->used;
	ListCell *cell;

	foreach(cell, sorter->runs)
	{
		const HaulRunOfKeys *run = lfirst(cell);

		size += run->range.end - run->range.start;
	}
	return size;
}

int64
haul_sorter_pack(HaulSorter *sorter)
{
	HaulSpool *spool = sorter->budget->spool;
	int64 start = haul_spool_size(spool);
	Packing packing = {sorter->count, sorter->used, list_length(sorter->runs),
					   sorter->has_guessed, sorter->order != sorter->true_order};
	ListCell *cell;

	haul_spool_append(spool, &packing, sizeof(packing));
	foreach(cell, sorter->runs)
	{
		const HaulRunOfKeys *run = lfirst(cell);

		Assert(run->range.spool == spool && run->blocks == NULL);
		haul_spool_append(spool, &run->range, sizeof(run->range));
	}
	for (Size done = 0; done < sorter->used; done += HAUL_SPOOL_READ_SIZE)
		haul_spool_append(spool, sorter->keys + done,
						  Min(sorter->used - done, HAUL_SPOOL_READ_SIZE));

	*sorter = (HaulSorter){sorter->budget,		 sorter->btree,
						   sorter->true_order,	 sorter->true_order,
						   .keys = sorter->keys, .capacity = sorter->capacity};
	haul_sorter_shrink(sorter);
	return start;
}

const HaulSpool *
haul_sort_budget_flush(HaulSortBudget *budget)
{
	haul_spool_flush(budget->spool);
	return budget->spool;
}

void
haul_sorter_unpack(HaulSorter *sorter, const HaulSpool *spool, int64 offset)
{
	Packing packing;

	haul_spool_read(spool, offset, &packing, sizeof(packing));
	offset += sizeof(packing);
	for (int i = 0; i < packing.nruns; i++, offset += sizeof(HaulSpoolRange))
	{
		HaulSpoolRange range;

		haul_spool_read(spool, offset, &range, sizeof(range));
		haul_sorter_add_run(sorter, (HaulRunOfKeys){{spool, range.start, range.end}});
	}

	haul_sorter_make_room(sorter, packing.used);
	haul_spool_read(spool, offset, sorter->keys, packing.used);
	sorter->count = packing.count;
	sorter->used = packing.used;
	if (packing.goes_by_guess)
		guess_order(sorter);
	sorter->has_guessed = packing.has_guessed;
}
