/*
 * order.h
 *		The order of a B-tree's keys: comparing two, and numbers that sort as they do.
 *
 * A column's value is a string of 64-bit "words", which compare as the values
 * do.  Common types have words for the whole value.  Some have only a first one,
 * and the rest none; their operator class decides what the words leave open.
 */
#ifndef HAUL_ORDER_H
#define HAUL_ORDER_H

#include "access/itup.h"
#include "fmgr.h"
#include "utils/relcache.h"
#include "utils/sortsupport.h"

typedef enum HaulOrderKind
{
	/* One word says it all. */
	HAUL_ORDER_INT16,
	HAUL_ORDER_INT32,
	HAUL_ORDER_INT64,
	HAUL_ORDER_BOOL,
	HAUL_ORDER_OID,
	HAUL_ORDER_FLOAT4,
	HAUL_ORDER_FLOAT8,

	/* Several words do. */
	HAUL_ORDER_UUID,
	HAUL_ORDER_BYTES,

	/* The server's abbreviated key is the first word. */
	HAUL_ORDER_ABBREVIATED,
	HAUL_ORDER_NUMERIC,

	HAUL_ORDER_OPAQUE,

	/* Only in a guessed order: strings go by weights as far as those tell. */
	HAUL_ORDER_WEIGHTED
} HaulOrderKind;

typedef struct HaulOrderColumn
{
	HaulOrderKind kind;
	int offset;		/* in a key with no NULLs; -1 if that depends on the values */
	uint64 reverse; /* all ones if descending */
	bool nulls_first;
	SortSupport support;
	SortSupport abbreviation;
	bool is_collated; /* is it a string whose order could be guessed? */
	bool is_padded;	  /* with spaces that do not count? */
	uint8 *weights;
	FmgrInfo *hash; /* where words do not say it all, if the type has one */
} HaulOrderColumn;

typedef struct HaulOrder
{
	TupleDesc desc;
	int ncolumns; /* without the included ones */
	HaulOrderColumn columns[FLEXIBLE_ARRAY_MEMBER];
} HaulOrder;

extern HaulOrder *haul_order_create(Relation index);

typedef struct HaulSortColumn
{
	AttrNumber column;
	Oid collation;
	bool descending;
	bool nulls_first;
} HaulSortColumn;

/* The order that an index on a list of those would have, by default. */
extern HaulOrder *haul_order_of_columns(TupleDesc table, List *columns);

/*
 * Returns a quicker order that is nearly always the same, or NULL if there is none.
 * Keys are equal in it only if they are in the true one.
 */
extern HaulOrder *haul_order_guess(const HaulOrder *order);

/* Does sorting mostly go by words, and not by calling the operator class? */
static inline bool
haul_order_is_quick(const HaulOrder *order)
{
	return order->columns[0].kind != HAUL_ORDER_OPAQUE || order->columns[0].is_collated;
}

/* Compares the columns from "first" up to "end", and not the rows' addresses. */
extern int haul_order_compare_columns(const HaulOrder *order, IndexTuple a,
									  IndexTuple b, int first, int end);

static inline int
haul_order_compare(const HaulOrder *order, IndexTuple a, IndexTuple b)
{
	return haul_order_compare_columns(order, a, b, 0, order->ncolumns);
}

/* Keys that differ in this number compare as it does. */
extern uint64 haul_order_summary(const HaulOrder *order, IndexTuple key);

/* The same for keys that compare as equal. */
extern bool haul_order_can_hash(const HaulOrder *order);
extern uint64 haul_order_hash(const HaulOrder *order, IndexTuple key, uint64 seed);

/* Keys lie end to end, and are referred to by the low half of an entry. */
static inline IndexTuple
haul_order_key_at(char *keys, uint64 entry)
{
	return (IndexTuple) (keys + (Size) (uint32) entry * MAXIMUM_ALIGNOF);
}

/* Gets a word of each entry's value, which is not NULL.  False if any has none. */
extern bool haul_order_words(const HaulOrder *order, int column, int depth, char *keys,
							 const uint64 *entries, Size count, uint64 *words);

/* Are values equal if they agree up to this word? */
extern bool haul_order_word_is_last(const HaulOrder *order, int column, int depth,
									uint64 word);

static inline bool
haul_order_is_null(IndexTuple key, int column)
{
	return IndexTupleHasNulls(key) &&
		   att_isnull(column, (bits8 *) key + sizeof(IndexTupleData));
}

static inline uint64
haul_order_address(const ItemPointerData *tid)
{
	return (uint64) tid->ip_blkid.bi_hi << 32 | (uint64) tid->ip_blkid.bi_lo << 16 |
		   tid->ip_posid;
}

#endif /* HAUL_ORDER_H */
