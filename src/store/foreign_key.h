/*
 * foreign_key.h
 *		Check a table's foreign keys, once for each value.
 */
#ifndef HAUL_FOREIGN_KEY_H
#define HAUL_FOREIGN_KEY_H

#include "catalog/pg_constraint.h"
#include "nodes/execnodes.h"

#include "index/key.h"

typedef struct HaulForeignKey
{
	struct HaulSharedKey *constraint;
	Relation table;
	Trigger *trigger;
	FormData_pg_constraint form;
	int ncolumns;
	AttrNumber columns[INDEX_MAX_KEYS];
	AttrNumber parent_columns[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS];
	HaulKeyShape shape;
	TupleTableSlot *stored_row;
} HaulForeignKey;

/* The foreign keys of all of a load's tables.  Partitions share their parent's. */
typedef struct HaulForeignKeys
{
	MemoryContext memory;
	List *known;
} HaulForeignKeys;

/* Such a trigger could supply a parent before the server looks for it. */
extern bool haul_foreign_keys_may_be_helped(Relation table);

/* How many the server would check at the end of the statement. */
extern int haul_foreign_keys_count(Relation table);

/* Returns those of the table's that haul_foreign_keys_screen() can check. */
extern List *haul_foreign_keys_to_screen(HaulForeignKeys *all, Relation table);

/*
 * Raises the error if a row that is not stored yet lacks a parent.  It locks nothing.
 */
extern void haul_foreign_keys_screen(List *keys, TupleTableSlot *row);

/* Those that refer to the table itself, which no single row can be screened for. */
extern List *haul_foreign_keys_to_itself(HaulForeignKeys *all, Relation table);

/* The two halves of screening. */
extern bool haul_foreign_key_holds(const HaulForeignKey *key, TupleTableSlot *row);
extern void haul_foreign_key_raise(const HaulForeignKey *key, TupleTableSlot *row);

/*
 * Returns those that haul_foreign_keys_enforce() can check in the place of their
 * triggers, and turns the triggers off for this statement.
 */
extern List *haul_foreign_keys_take_over(HaulForeignKeys *all, ResultRelInfo *table);

/* Checks a stored row and locks its parents, unless the same values have passed. */
extern void haul_foreign_keys_enforce(List *keys, TupleTableSlot *row);

#endif /* HAUL_FOREIGN_KEY_H */
