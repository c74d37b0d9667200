/*
 * transaction.c
 *		The transactions of a job, in the session that runs it or in a worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "common/run.h"
#include "common/settings.h"
#include "common/statement.h"
#include "job/transaction.h"

static HaulSavedRole caller;
static int settings;
static bool is_worker;

static void
start_in_worker(MemoryContext context)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);
}

void
haul_transaction_start_worker(void)
{
	is_worker = true;
	start_in_worker(CurrentMemoryContext);
}

static void
commit(void)
{
	MemoryContext context = CurrentMemoryContext;

	if (!is_worker)
	{
		SPI_commit();
		return;
	}

	CommitTransactionCommand();
	pgstat_report_stat(false);
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	start_in_worker(context);
}

void
haul_transaction_begin(const HaulJob *job)
{
	/* Or now() would be the time of the last commit, however long ago that was. */
	commit();
	PushActiveSnapshot(GetTransactionSnapshot());
	caller = haul_statement_become_if_other(haul_job_owner(job));
	settings = NewGUCNestLevel();
	haul_settings_set("search_path", job->search_path, GUC_ACTION_SAVE);
}

void
haul_transaction_commit(void)
{
	/* Now, so that deferred triggers have the job's settings. */
	AfterTriggerFireDeferred();

	/* What a step sets must not reach the next, which may be in another process. */
	AtEOXact_GUC(false, settings);
	haul_statement_revert(caller);
	PopActiveSnapshot();
	haul_run_enter(HAUL_PHASE_COMMITTING);
	commit();
}
