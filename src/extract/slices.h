/*
 * slices.h
 *		Have a running plan read only the slices of its leaves that this process claims.
 *
 * A slice is a range of a table's blocks, or the whole of any other leaf.  Slices are
 * numbered in the order in which one process would read them.
 */
#ifndef HAUL_SLICES_H
#define HAUL_SLICES_H

#include "executor/execdesc.h"
#include "storage/spin.h"

#include "output/pieces.h"

/* What is next to be claimed.  Processes that run the same plan share it. */
typedef struct HaulClaims
{
	slock_t lock;
	int leaf; /* its plan_node_id */
	uint64 block;
	int64 slice;
} HaulClaims;

extern void haul_claims_init(HaulClaims *claims);

typedef struct HaulSlices HaulSlices;

/* The executor must have been started, with haul_slices_receiver() for its rows. */
extern HaulSlices *haul_slices_create(QueryDesc *query, bool by_partition);
extern DestReceiver *haul_slices_receiver(void);

/* The names of the leaves' tables, in the order of the pieces' partition numbers. */
extern List *haul_slices_partitions(const HaulSlices *slices);

/* About how many there are, and how many bytes they read. */
extern int64 haul_slices_count(const HaulSlices *slices, int64 *bytes);

/* Runs the plan, and passes on all its rows. */
extern void haul_slices_run(HaulSlices *slices, HaulClaims *claims, HaulPieces *pieces);

#endif /* HAUL_SLICES_H */
