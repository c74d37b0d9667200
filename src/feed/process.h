/*
 * process.h
 *		What a feed's worker and its helpers have in common as processes.
 */
#ifndef HAUL_PROCESS_H
#define HAUL_PROCESS_H

#include "postmaster/bgworker.h"

#include "feed/setup.h"

#define HAUL_WORKER_TYPE "pg_haul feed"

/* It goes in bgw_extra. */
typedef struct HaulAssignment
{
	Oid database;
	Oid role;
	HaulFeedIdentity identity;
	int lane; /* of a helper */
} HaulAssignment;

extern BackgroundWorker haul_process_describe(const char *type, const char *function,
											  HaulAssignment assignment);

/* Logs in as the feed's owner.  If that cannot be done, the process ends for good. */
extern HaulAssignment haul_process_connect(void);

/* Transactions that leave the memory context as it was. */
extern void haul_process_begin(void);
extern void haul_process_commit(void);

/* One of the worker, which keeps the feed's definition from changing. */
extern void haul_process_begin_locked(void);

/*
 * In such a transaction, these make this process the feed's only worker, and undo that.
 */
extern bool haul_process_claim(void);
extern void haul_process_resign(void);

/*
 * Returns NULL, or the error, in the current context, after aborting any transaction.
 */
extern ErrorData *haul_process_attempt(void (*work)(void *argument), void *argument);

/* Might the same work succeed later, with nothing changed? */
extern bool haul_process_may_pass(const ErrorData *error);

/*
 * To be called often.  Each second it makes way for DROP DATABASE, and calls the
 * function that has been set, if any.  In other processes than ours it does nothing.
 */
#define HAUL_CHANGES_PER_PULSE 64

extern void haul_process_pulse(void);
extern void haul_process_on_pulse(void (*function)(void *argument), void *argument);

/* Until the latch is set, or the descriptor (unless it is -1) is readable. */
extern void haul_process_sleep(int descriptor, long milliseconds);

#endif /* HAUL_PROCESS_H */
