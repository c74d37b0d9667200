/*
 * transaction.h
 *		The transactions of a job, in the session that runs it or in a worker.
 *
 * The session must be connected to SPI as not atomic.  Either process is always in a
 * transaction, but between these calls holds no snapshot and no lock.  None of them
 * changes the memory context.
 */
#ifndef HAUL_JOB_TRANSACTION_H
#define HAUL_JOB_TRANSACTION_H

#include "job/catalog.h"

extern void haul_transaction_start_worker(void);

/* As the job's owner, and with its search path. */
extern void haul_transaction_begin(const HaulJob *job);
extern void haul_transaction_commit(void);

#endif /* HAUL_JOB_TRANSACTION_H */
