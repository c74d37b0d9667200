/*
 * strays.h
 *		Notice files that are named for a partition that does not exist.
 */
#ifndef HAUL_STRAYS_H
#define HAUL_STRAYS_H

#include "job/task.h"

/* For a step with "each_partition", of that table and those partitions (OIDs). */
extern void haul_strays_warn(const HaulJobRun *run, const HaulStep *step, Oid target,
							 const List *partitions);

#endif /* HAUL_STRAYS_H */
