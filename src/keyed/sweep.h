/*
 * sweep.h
 *		Find the rows of a table's held changes by reading all of it once.
 */
#ifndef HAUL_SWEEP_H
#define HAUL_SWEEP_H

#include "keyed/state.h"

typedef struct HaulSweep HaulSweep;

extern bool haul_sweep_is_possible(HaulRowTable *rows, const Bitmapset *key);

/* Is the table small enough for so many changes, or has it no better way to a row? */
extern bool haul_sweep_is_worth_it(HaulKeyedTable *table, int nchanges);

/*
 * Rows must be visible to this command.  It reorders the changes, but for those with
 * one key.
 */
extern HaulSweep *haul_sweep_begin(HaulKeyedTable *table);

/*
 * Gives the runs that have a row, in the order of the table, and then those that have
 * none.  It leaves out any that it is not sure of.  A run comes once for each of its
 * rows.
 */
extern bool haul_sweep_next(HaulSweep *sweep, HaulChangeRun *run);

/* Returns how many changes were left out, which are now the first that are held. */
extern int haul_sweep_end(HaulSweep *sweep);

#endif /* HAUL_SWEEP_H */
