/*
 * own_table.h
 *		Keep C structures as rows of the extension's tables.
 *
 * A structure starts with the row's address, and has a member for each column:
 *
 *		bigint, integer, boolean	int64, int, bool
 *		oid, regclass, timestamptz	Oid or TimestampTz, where 0 stands for NULL
 *		haul.owner					HaulOwner
 *		text, json					char *; for text with choices, an enum
 *		text[]						a List of C strings
 *		jsonb, bytea				a pointer to the value
 *
 * Each table has a B-tree, named as it is with "_index", that starts with bigints.
 * None has a key, and rows are never updated, so logical decoding sends nothing of
 * them.
 */
#ifndef HAUL_OWN_TABLE_H
#define HAUL_OWN_TABLE_H

#include "nodes/execnodes.h"
#include "storage/itemptr.h"

#include "common/owner.h"

typedef struct HaulOwnColumn
{
	Oid type;
	Size offset;
	const char *const *choices;
} HaulOwnColumn;

typedef struct HaulOwnTable
{
	const char *name;
	Size row_size;
	int ncolumns;
	const HaulOwnColumn *columns;
} HaulOwnTable;

/* Its columns are in an array that is named as it is, with "_columns". */
#define HAUL_OWN_TABLE(name, type)                                                     \
	{                                                                                  \
		CppAsString(name), sizeof(type), lengthof(name##_columns), name##_columns      \
	}

/* The sequence's next value that no row has as its first key, were it set back. */
extern int64 haul_own_next_id(const HaulOwnTable *table, const char *sequence);

extern void haul_own_insert(const HaulOwnTable *table, const void *row);

/* No rollback undoes this, and every snapshot sees it. */
extern void haul_own_insert_frozen(const HaulOwnTable *table, const void *row);

/* The row is gone if the transaction commits, and stays if it does not. */
extern void haul_own_insert_until_commit(const HaulOwnTable *table, const void *row);

/* Adds it to the result of a function that returns the table's type. */
extern void haul_own_return(const HaulOwnTable *table, const void *row,
							ReturnSetInfo *set);

/* It is an error if another transaction has deleted the row since it was read. */
extern void haul_own_delete(const HaulOwnTable *table, void *row);
extern void haul_own_replace(const HaulOwnTable *table, void *row);

/* Has the current transaction stored it? */
extern bool haul_own_is_new(const HaulOwnTable *table, const void *row);

/* These see all that has been committed by now, whatever the transaction's snapshot. */

#define HAUL_OWN_ALL 0

/* The rows with that first key, in the index's order. */
extern List *haul_own_list(const HaulOwnTable *table, int64 key);
extern void haul_own_delete_all(const HaulOwnTable *table, int64 key);

/* The only row with that first key, or NULL. */
extern void *haul_own_find(const HaulOwnTable *table, int64 key);

typedef struct HaulOwnScan HaulOwnScan;

extern HaulOwnScan *haul_own_begin_scan(const HaulOwnTable *table, int nkeys);
extern void haul_own_seek(HaulOwnScan *scan, const int64 *keys);

/* The same, but the last key is only the least that is wanted. */
extern void haul_own_seek_from(HaulOwnScan *scan, const int64 *keys);

/* It fills in the address and so many of the first columns. */
extern bool haul_own_next(HaulOwnScan *scan, void *row, int ncolumns);
extern void haul_own_delete_current(HaulOwnScan *scan);
extern void haul_own_end_scan(HaulOwnScan *scan);

#endif /* HAUL_OWN_TABLE_H */
