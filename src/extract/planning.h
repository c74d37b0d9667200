/*
 * planning.h
 *		Get a plan that can be shared out, or else the one that COPY would have.
 */
#ifndef HAUL_PLANNING_H
#define HAUL_PLANNING_H

#include "nodes/plannodes.h"

#include "extract/query.h"

typedef struct HaulPlanning
{
	const HaulQuery *query;
	Oid driving_table; /* or InvalidOid */
	bool by_partition;
	int workers;
} HaulPlanning;

/* Sets *reason to why only one process may run it, or to NULL. */
extern PlannedStmt *haul_planning_run(const HaulPlanning *planning,
									  const char **reason);

#endif /* HAUL_PLANNING_H */
