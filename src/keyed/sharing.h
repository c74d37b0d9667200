/*
 * sharing.h
 *		Remember which rows share a key, for changes that must keep their order.
 */
#ifndef HAUL_SHARING_H
#define HAUL_SHARING_H

#include "keyed/state.h"

typedef struct HaulSharing HaulSharing;

/* For the changes that the table holds. */
extern HaulSharing *haul_sharing_begin(HaulKeyedTable *table);
extern void haul_sharing_end(HaulSharing *sharing);

/* It has the rows that are there before any of them. */
extern Snapshot haul_sharing_snapshot(const HaulSharing *sharing);

/*
 * Notes that the run is still to be applied to that row, or with HAUL_NO_LEAF, that it
 * has none.  Returns whether it is the first such note of the run.
 */
extern bool haul_sharing_add(HaulSharing *sharing, const HaulChangeRun *run,
							 HaulRowAddress row);

/* Applies one change of such a run to the rows that have its key by now. */
extern void haul_sharing_apply(HaulSharing *sharing, const HaulHeldChange *held);

#endif /* HAUL_SHARING_H */
