/*
 * lanes.h
 *		Have helpers apply their shares of a backlog beside the worker.
 *
 * An error before they commit is the caller's cue to close them, and apply it alone.
 */
#ifndef HAUL_LANES_H
#define HAUL_LANES_H

#include "feed/apply.h"
#include "feed/backlog.h"

typedef struct HaulLanes HaulLanes;

/* In a transaction.  Returns NULL if the server has no slot for a helper. */
extern HaulLanes *haul_lanes_open(const HaulSetup *setup, MemoryContext memory);
extern void haul_lanes_close(HaulLanes *lanes);

/* The worker's own is the first. */
extern int haul_lanes_count(const HaulLanes *lanes);

extern void haul_lanes_begin(HaulLanes *lanes, const HaulShapes *shapes);
extern void haul_lanes_send(HaulLanes *lanes, const HaulEntry *entry);

/* For each lane, at the end of each transaction of the source. */
extern void haul_lanes_end_transaction(HaulApplier *applier);

extern void haul_lanes_end(HaulLanes *lanes);

/* Until all are ready to commit. */
extern void haul_lanes_await(HaulLanes *lanes);
extern void haul_lanes_commit(HaulLanes *lanes);

/* Waits until no helper, of this worker or an earlier one, can commit any more. */
extern void haul_lanes_await_helpers(int64 feed);

#endif /* HAUL_LANES_H */
