/*
 * worker.h
 *		Describe any of our background workers to the server.
 */
#ifndef HAUL_WORKER_H
#define HAUL_WORKER_H

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"

/* One that starts only on a primary, and is not started again if it fails. */
static inline BackgroundWorker
haul_worker_describe(const char *type, const char *function)
{
	BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS |
											BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "$libdir/pg_haul"};

	strlcpy(worker.bgw_type, type, BGW_MAXLEN);
	strlcpy(worker.bgw_name, type, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

/* The segment is its argument, and this process is told when it starts and stops. */
static inline void
haul_worker_give_segment(BackgroundWorker *worker, dsm_segment *segment)
{
	worker->bgw_main_arg = UInt32GetDatum(dsm_segment_handle(segment));
	worker->bgw_notify_pid = MyProcPid;
}

#endif /* HAUL_WORKER_H */
