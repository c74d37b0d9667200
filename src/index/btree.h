/*
 * btree.h
 *		A B-tree whose keys we make ourselves, and what makes two of them conflict.
 */
#ifndef HAUL_BTREE_H
#define HAUL_BTREE_H

#include "lib/stringinfo.h"
#include "nodes/execnodes.h"

#include "index/key.h"
#include "index/order.h"

typedef struct HaulBtree HaulBtree;

struct HaulBtree
{
	Relation table;
	Relation index;
	IndexInfo *info;
	HaulOrder *order;
	HaulKeyShape shape; /* with no columns if it has none */
	bool gets_versions; /* may keys be those of dead versions of their rows too? */

	/* For a unique index: raises the error for two rows that have the same key. */
	void (*report_duplicate)(const HaulBtree *btree, IndexTuple key, ItemPointerData a,
							 ItemPointerData b);
	void *report_argument;
};

/* False for other kinds of index, and for constraints that only the server checks. */
extern bool haul_btree_suits(Relation index);

/* Must it be complete whenever others can see it? */
extern bool haul_btree_enforces(Relation index);

extern HaulBtree *haul_btree_create(Relation table, Relation index);

/* May its keys be compared in parallel mode? */
extern bool haul_btree_compares_safely(const HaulBtree *btree);

/*
 * Appends the row's key, at an aligned place.  A row that a partial index leaves out
 * gets a bare header.  Garbage goes in the estate's per-tuple memory.
 */
extern void haul_btree_form_key(const HaulBtree *btree, TupleTableSlot *row,
								EState *estate, StringInfo keys);

static inline bool
haul_btree_key_is_absent(IndexTuple key)
{
	return IndexTupleSize(key) == MAXALIGN(sizeof(IndexTupleData));
}

/* May no two rows have this key? */
extern bool haul_btree_key_is_unique(const HaulBtree *btree, IndexTuple key);

/* Finds a live row that has the key.  It waits for a transaction that may yet tell. */
extern bool haul_btree_find_row(const HaulBtree *btree, IndexTuple key,
								ItemPointer found);

/* "places" says where the two rows are, and follows "The key is". */
extern void haul_btree_raise_duplicate(const HaulBtree *btree, IndexTuple key,
									   const char *places, bool suggest_rejects);

#endif /* HAUL_BTREE_H */
