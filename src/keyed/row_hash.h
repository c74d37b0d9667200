/*
 * row_hash.h
 *		Stand in for an index that a table lacks, until the transaction ends.
 *
 * It only suggests rows.  Whoever finds none of them right must still scan the table.
 */
#ifndef HAUL_ROW_HASH_H
#define HAUL_ROW_HASH_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

typedef struct HaulRowHash HaulRowHash;

/* The columns are the relation's own, counted from 0. */
extern HaulRowHash *haul_row_hash_create(Relation rel, const int *columns,
										 int ncolumns);

/* Forgets all rows, and takes those that the table has now, as memory allows. */
extern void haul_row_hash_fill(HaulRowHash *hash, TupleTableSlot *scratch);
extern void haul_row_hash_add(HaulRowHash *hash, TupleTableSlot *row);

/* There is a value for each of the columns. */
extern void haul_row_hash_seek(HaulRowHash *hash, const Datum *values,
							   const bool *isnull);
extern bool haul_row_hash_next(HaulRowHash *hash, Snapshot snapshot,
							   TupleTableSlot *row);

#endif /* HAUL_ROW_HASH_H */
