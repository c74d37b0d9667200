/*
 * diversion.h
 *		Take the rows that a statement would give postgres_fdw, and send them by COPY.
 */
#ifndef HAUL_DIVERSION_H
#define HAUL_DIVERSION_H

#include "executor/spi.h"

#include "store/position.h"
#include "store/target.h"

typedef struct HaulDiversion HaulDiversion;

/* NULL if no INSERT into the target can reach a shard. */
extern HaulDiversion *haul_diversion_create(const HaulTarget *target,
											HaulPosition *position);

/*
 * The work runs that statement, and may be rolled back and called again.  Returns how
 * many of the rows that the statement has counted were dropped by shards.
 */
extern int64 haul_diversion_run(HaulDiversion *diversion, SPIPlanPtr statement,
								void (*work)(void *arg), void *arg);

/* Why some rows have been left to the wrapper, or NULL. */
extern const char *haul_diversion_note(const HaulDiversion *diversion);

/* This only holds the rows that the statement writes to their table's policies. */
extern void haul_diversion_check(SPIPlanPtr statement, void (*work)(void *arg),
								 void *arg);

#endif /* HAUL_DIVERSION_H */
