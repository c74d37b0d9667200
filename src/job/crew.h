/*
 * crew.h
 *		Perform tasks side by side, in background workers.
 */
#ifndef HAUL_CREW_H
#define HAUL_CREW_H

#include "job/task.h"

typedef struct HaulCrewOrders
{
	List *tasks;
	int limit;		   /* at a time; trickles do not count */
	bool caller_helps; /* may it perform one itself, if no worker can be had? */

	/* It is called between transactions, for each that succeeds. */
	void (*on_success)(const HaulTask *task, void *argument);
	void *argument;
} HaulCrewOrders;

/* Between transactions.  If any task fails, its error is raised once the others end. */
extern void haul_crew_perform(const HaulCrewOrders *orders);

#endif /* HAUL_CREW_H */
