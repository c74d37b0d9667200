/*
 * rows.h
 *		Insert, update and delete single rows of a table or its partitions.
 *
 * Row triggers fire and statement triggers do not, as in the server's own replication.
 * No privilege is checked.
 */
#ifndef HAUL_ROWS_H
#define HAUL_ROWS_H

#include "nodes/execnodes.h"
#include "utils/sortsupport.h"

#include "store/router.h"

/* With the columns of the table as a whole, which are counted from 0. */
typedef struct HaulRow
{
	Datum *values;
	bool *isnull;
} HaulRow;

typedef struct HaulRowLeaf
{
	int number;
	Relation rel;
	EState *estate;
	ResultRelInfo *info;
	EPQState recheck;
	int *columns; /* its own number for each of the table's; -1 for a dropped one */
	bool has_triggers; /* that fire for rows */
	bool has_before_triggers;

	TupleTableSlot *found;
	TupleTableSlot *row;
	List *hashes; /* HaulRowHash, which want to know of new rows */
} HaulRowLeaf;

typedef struct HaulRowAddress
{
	int leaf; /* its number, or HAUL_NO_LEAF */
	ItemPointerData place;
} HaulRowAddress;

/* That of the row in leaf->found.  The leaf may be NULL. */
static inline HaulRowAddress
haul_rows_address(const HaulRowLeaf *leaf)
{
	return leaf != NULL ? (HaulRowAddress){leaf->number, leaf->found->tts_tid} :
						  (HaulRowAddress){HAUL_NO_LEAF};
}

typedef struct HaulRowTable
{
	Relation rel;
	TupleDesc desc;
	MemoryContext memory;
	const Bitmapset *updated; /* the columns that updates set; NULL for all */
	bool is_distant;		  /* is any row on another server?  See distant.c. */
	bool hides_rows;		  /* are there any that the user's statements would pass? */
	HaulRouter *router;
	HaulRowLeaf **leaves; /* by number; NULL until it is used */
	ExprContext *context; /* for routing */
	HaulRowAddress last_stored;
} HaulRowTable;

/* Is it the server's or ours? */
extern bool haul_rows_is_catalog(Relation rel);

/* Raises the error if no rows of the relation can be changed so. */
extern void haul_rows_check_relation(Relation rel);

extern HaulRowTable *haul_rows_open(Oid relid);
extern void haul_rows_close(HaulRowTable *table);
extern HaulRowLeaf *haul_rows_leaf(HaulRowTable *table, int number);

/* Returns NULL if the row belongs in no partition. */
extern HaulRowLeaf *haul_rows_route(HaulRowTable *table, HaulRow row);

/* Some columns, each in the usual order of its type. */
typedef struct HaulKeyOrder
{
	int ncolumns;
	int columns[INDEX_MAX_KEYS];
	SortSupportData support[INDEX_MAX_KEYS];
} HaulKeyOrder;

/* These use the current memory context. */
extern void haul_rows_prepare_order(const HaulRowTable *table, int column,
									bool abbreviates, SortSupport support);
extern void haul_rows_prepare_key(const HaulRowTable *table, const Bitmapset *columns,
								  HaulKeyOrder *order);

/* Neither may have a NULL there. */
static inline int
haul_rows_compare(HaulKeyOrder *order, HaulRow a, HaulRow b)
{
	int result = 0;

	for (int i = 0; result == 0 && i < order->ncolumns; i++)
		result =
			ApplySortComparator(a.values[order->columns[i]], false,
								b.values[order->columns[i]], false, &order->support[i]);
	return result;
}

/* The usual equality of a key column's type, which must have one. */
extern Oid haul_rows_equality(TupleDesc desc, int column);

extern HaulRow haul_rows_null_row(TupleDesc desc);

/* The values that a slot has so far. */
static inline HaulRow
haul_rows_of_slot(const TupleTableSlot *slot)
{
	return (HaulRow){slot->tts_values, slot->tts_isnull};
}

/* For a virtual slot that is only read. */
static inline void
haul_rows_point_slot(TupleTableSlot *slot, HaulRow row)
{
	slot->tts_values = row.values;
	slot->tts_isnull = row.isnull;
}

/* Have both rows the same bytes in that column? */
extern bool haul_rows_is_same(TupleDesc desc, int column, HaulRow a, HaulRow b);

/* The values stay good until leaf->found is cleared. */
extern void haul_rows_read_found(const HaulRowTable *table, const HaulRowLeaf *leaf,
								 HaulRow row);

/* Returns the leaf that the row belongs in, which then has it in leaf->row. */
extern HaulRowLeaf *haul_rows_place(HaulRowTable *table, HaulRow row);

/*
 * Raises the error that storing the row would, but for those of indexes.  Returns its
 * leaf, which then has it in leaf->row.
 */
extern HaulRowLeaf *haul_rows_check(HaulRowTable *table, HaulRow row);

/* This and an update return false if a trigger kept the row from being stored. */
extern bool haul_rows_insert(HaulRowTable *table, HaulRow row);

/* These take the row in leaf->found.  An update may move it to another partition. */
extern bool haul_rows_update(HaulRowTable *table, HaulRowLeaf *leaf, HaulRow row);
extern void haul_rows_delete(HaulRowLeaf *leaf);

/* Replaces the active snapshot with one that sees all that has been done so far. */
extern void haul_rows_advance(void);

#endif /* HAUL_ROWS_H */
