/*
 * orphans.h
 *		Find the rows that a table's foreign keys to itself would refuse.
 *
 * A row may refer to a later one, so this needs the whole input.  Show it all the
 * rows once, and again in the same order for each pass that it asks for.
 */
#ifndef HAUL_ORPHANS_H
#define HAUL_ORPHANS_H

#include "store/target.h"

typedef struct HaulOrphans HaulOrphans;

/* How many of the target's foreign keys this can see to. */
extern int haul_orphans_count_keys(const HaulTarget *target);

/* Would the bulk writer have to reject any? */
static inline bool
haul_orphans_are_possible(const HaulTarget *target)
{
	return target->keys_to_itself > 0 && target->sql_reason == NULL;
}

/* With "emptied", the rows that the target has now do not count as parents. */
extern HaulOrphans *haul_orphans_create(const HaulTarget *target, bool emptied);
extern void haul_orphans_add_row(HaulOrphans *orphans, TupleTableSlot *row);

extern bool haul_orphans_begin_pass(HaulOrphans *orphans);
extern void haul_orphans_visit_row(HaulOrphans *orphans, TupleTableSlot *row);

/* Rows are numbered from 0.  The error is as haul_guard_run() returns one. */
extern bool haul_orphans_include(const HaulOrphans *orphans, int64 number);
extern ErrorData *haul_orphans_make_error(HaulOrphans *orphans, int64 number,
										  TupleTableSlot *row);

extern void haul_orphans_release(HaulOrphans *orphans);

#endif /* HAUL_ORPHANS_H */
