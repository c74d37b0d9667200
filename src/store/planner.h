/*
 * planner.h
 *		Decide how much of the work on a row any process can do.
 */
#ifndef HAUL_PLANNER_H
#define HAUL_PLANNER_H

#include "store/mapping.h"
#include "store/plan.h"

/*
 * Also marks the mapping's columns that drafts will hold as text.  If rows for
 * the bulk writer cannot be finished, *reason says why; else it is NULL.
 */
extern HaulPlan *haul_planner_make_plan(const HaulTarget *target, HaulMapping *mapping,
										const char **reason);

#endif /* HAUL_PLANNER_H */
