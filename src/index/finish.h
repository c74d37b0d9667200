/*
 * finish.h
 *		Put the keys that sorters hold into their B-trees, several trees at a time.
 */
#ifndef HAUL_FINISH_H
#define HAUL_FINISH_H

#include "storage/bufmgr.h"

#include "index/sorter.h"

/* Adds the sorter to a list of work.  If "builds", see build.h for the locks. */
extern List *haul_finish_add(List *trees, HaulSorter *sorter, bool builds);

/*
 * The sorters must have one budget, and are left empty.  A duplicate is reported for
 * the first tree that has any, whatever the number of processes.
 */
extern void haul_finish_trees(List *trees, int workers, BufferAccessStrategy strategy);

#endif /* HAUL_FINISH_H */
