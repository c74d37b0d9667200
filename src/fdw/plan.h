/*
 * plan.h
 *		Plan the scan of a foreign table.
 *
 * A plan's fdw_exprs are its filters.  Its fdw_private is two lists of integers: the
 * columns to fill in, and the column of each filter.
 */
#ifndef HAUL_FDW_PLAN_H
#define HAUL_FDW_PLAN_H

#include "foreign/fdwapi.h"

extern void haul_plan_set_callbacks(FdwRoutine *routine);

#endif /* HAUL_FDW_PLAN_H */
