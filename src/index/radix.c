/*
 * radix.c
 *		Sort keys that are in memory.
 *
 * Keys stay where they are.  An entry has a key's place in its low half, and in
 * its high half the 32 leading bits in which a word of the keys differs.  Entries
 * are sorted by those bits, and each stretch that they leave tied is sorted again:
 * by the rest of the word, the next word, the next column, and at last the address.
 * Every step is stable, so the last is seldom needed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "index/key.h"
#include "index/radix.h"

#define HALF_BITS 32
#define MAX_DIGIT_BITS 11

/* Up to so many, keys are quicker to compare, and entries to sort by insertion. */
#define FEW_KEYS 4
#define FEW_ENTRIES 48

typedef struct Sort
{
	const HaulOrder *order;
	char *keys;
	bool has_nulls;
	bool addresses_ascend;
	int first_open_column; /* for compare_entries() */
	uint32 counts[1 << MAX_DIGIT_BITS];
} Sort;

static inline int
compare_keys(const Sort *sort, IndexTuple a, IndexTuple b)
{
	int result = haul_order_compare_columns(sort->order, a, b, sort->first_open_column,
											sort->order->ncolumns);

	if (result != 0)
		return result;
	return haul_order_address(&a->t_tid) < haul_order_address(&b->t_tid) ? -1 : 1;
}

static inline int
compare_entries(const uint64 *a, const uint64 *b, Sort *sort)
{
	return *a == *b ? 0 :
					  compare_keys(sort, haul_order_key_at(sort->keys, *a),
								   haul_order_key_at(sort->keys, *b));
}

#define ST_SORT sort_by_comparing
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b, sort) compare_entries(a, b, sort)
#define ST_COMPARE_ARG_TYPE Sort
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
sort_by_insertion(uint64 *entries, Size count)
{
	for (Size i = 1; i < count; i++)
	{
		uint64 entry = entries[i];
		Size place = i;

		/* Places ascend among equals, so the low half keeps this stable. */
		for (; place > 0 && entries[place - 1] > entry; place--)
			entries[place] = entries[place - 1];
		entries[place] = entry;
	}
}

/* Sorts by so many of the high half's bits, from the lowest digit up. */
static void
sort_by_digits(Sort *sort, uint64 *entries, uint64 *spare, Size count, int bits)
{
	int widest = Min(pg_leftmost_one_pos64(count) + 1, MAX_DIGIT_BITS);
	int passes = (bits + widest - 1) / widest;
	int width = (bits + passes - 1) / passes;
	uint32 mask = ((uint32) 1 << width) - 1;
	uint32 *counts = sort->counts;
	uint64 *from = entries;
	uint64 *to = spare;

	for (int shift = HALF_BITS; shift < HALF_BITS + bits; shift += width)
	{
		uint64 *filled = to;

		CHECK_FOR_INTERRUPTS();
		memset(counts, 0, sizeof(uint32) << width);
		for (Size i = 0; i < count; i++)
			counts[from[i] >> shift & mask]++;
		for (uint32 digit = 0, start = 0; digit <= mask; digit++)
		{
			start += counts[digit];
			counts[digit] = start - counts[digit];
		}
		for (Size i = 0; i < count; i++)
			to[counts[from[i] >> shift & mask]++] = from[i];

		to = from;
		from = filled;
	}
	if (from != entries)
		memcpy(entries, from, count * sizeof(uint64));
}

/* Moves the entries that are NULL in the column to their end, and counts them. */
static Size
separate_nulls(const Sort *sort, uint64 *entries, uint64 *spare, Size count, int column)
{
	Size nulls = 0;
	Size others = 0;

	for (Size i = 0; i < count; i++)
	{
		if (haul_order_is_null(haul_order_key_at(sort->keys, entries[i]), column))
			spare[nulls++] = entries[i];
		else
			entries[others++] = entries[i];
	}

	if (sort->order->columns[column].nulls_first)
	{
		memmove(entries + nulls, entries, others * sizeof(uint64));
		others = 0;
	}
	memcpy(entries + others, spare, nulls * sizeof(uint64));
	return nulls;
}

/* The column after the last is the address. */
static bool
get_words(const Sort *sort, const uint64 *entries, Size count, int column, int depth,
		  uint64 *words)
{
	if (column < sort->order->ncolumns)
		return haul_order_words(sort->order, column, depth, sort->keys, entries, count,
								words);

	for (Size i = 0; i < count; i++)
		words[i] =
			haul_order_address(&haul_order_key_at(sort->keys, entries[i])->t_tid);
	return true;
}

static void sort_column(Sort *sort, uint64 *entries, uint64 *spare, Size count,
						int column);

/* The entries agree in the words before this one, and are not NULL in its column. */
static void
sort_from_word(Sort *sort, uint64 *entries, uint64 *spare, Size count, int column,
			   int depth)
{
	uint64 low = PG_UINT64_MAX;
	uint64 high = 0;
	int bits;
	int dropped;

	check_stack_depth();
	if (count <= FEW_KEYS || !get_words(sort, entries, count, column, depth, spare))
	{
		sort->first_open_column = column;
		sort_by_comparing(entries, count, sort);
		return;
	}

	for (Size i = 0; i < count; i++)
	{
		low = Min(low, spare[i]);
		high = Max(high, spare[i]);
	}
	bits = low == high ? 0 : pg_leftmost_one_pos64(high - low) + 1;
	dropped = Max(bits - HALF_BITS, 0);
	for (Size i = 0; i < count; i++)
		entries[i] = (spare[i] - low) >> dropped << HALF_BITS | (uint32) entries[i];

	if (count <= FEW_ENTRIES)
		sort_by_insertion(entries, count);
	else if (bits > 0)
		sort_by_digits(sort, entries, spare, count, bits - dropped);

	for (Size start = 0, end; start < count; start = end)
	{
		uint64 half = entries[start] >> HALF_BITS;

		for (end = start + 1; end < count && entries[end] >> HALF_BITS == half;)
			end++;

		if (end - start == 1)
			continue;
		if (dropped > 0)
			sort_from_word(sort, entries + start, spare, end - start, column, depth);
		else if (column < sort->order->ncolumns &&
				 !haul_order_word_is_last(sort->order, column, depth, low + half))
			sort_from_word(sort, entries + start, spare, end - start, column,
						   depth + 1);
		else
			sort_column(sort, entries + start, spare, end - start, column + 1);
	}
}

/* The entries agree in the columns before this one. */
static void
sort_column(Sort *sort, uint64 *entries, uint64 *spare, Size count, int column)
{
	int ncolumns = sort->order->ncolumns;

	if (count < 2 || column > ncolumns ||
		(column == ncolumns && sort->addresses_ascend))
		return;

	if (sort->has_nulls && column < ncolumns)
	{
		bool nulls_first = sort->order->columns[column].nulls_first;
		Size nulls = separate_nulls(sort, entries, spare, count, column);

		count -= nulls;
		sort_column(sort, nulls_first ? entries : entries + count, spare, nulls,
					column + 1);
		entries += nulls_first ? nulls : 0;
	}
	sort_from_word(sort, entries, spare, count, column, 0);
}

void
haul_radix_sort(const HaulOrder *order, char *keys, Size count, uint64 *space)
{
	Sort sort;
	IndexTuple key = (IndexTuple) keys;
	IndexTuple previous = NULL;
	bool sorted = true;

	sort.order = order;
	sort.keys = keys;
	sort.has_nulls = false;
	sort.addresses_ascend = true;
	sort.first_open_column = 0;

	for (Size i = 0; i < count; i++, previous = key, key = haul_key_after(key))
	{
		space[i] = ((char *) key - keys) / MAXIMUM_ALIGNOF;
		sort.has_nulls |= IndexTupleHasNulls(key) != 0;
		if (previous == NULL)
			continue;

		CHECK_FOR_INTERRUPTS();
		sort.addresses_ascend &=
			haul_order_address(&previous->t_tid) < haul_order_address(&key->t_tid);
		sorted = sorted && compare_keys(&sort, previous, key) < 0;
	}

	if (!sorted)
		sort_column(&sort, space, space + count, count, 0);
}
