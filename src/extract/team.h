/*
 * team.h
 *		Run a plan in parallel workers as well, and merge what all make of their slices.
 */
#ifndef HAUL_TEAM_H
#define HAUL_TEAM_H

#include "extract/slices.h"

/*
 * As haul_slices_run(), with up to so many workers.  The pieces' sink gets everybody's,
 * in the order of the slices.  Returns how many workers there were.
 */
extern int haul_team_run(QueryDesc *query, HaulSlices *slices, HaulSpec *spec,
						 HaulPieces *pieces, bool by_partition, int nworkers);

#endif /* HAUL_TEAM_H */
