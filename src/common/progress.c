/*
 * progress.c
 *		A load's row in pg_stat_progress_copy.
 */
#include "postgres.h"

#include "commands/progress.h"
#include "utils/backend_progress.h"
#include "utils/backend_status.h"

#include "common/progress.h"

void
haul_progress_report(const HaulProgress *progress)
{
	const int slots[] = {PROGRESS_COPY_COMMAND,			 PROGRESS_COPY_TYPE,
						 PROGRESS_COPY_BYTES_TOTAL,		 PROGRESS_COPY_BYTES_PROCESSED,
						 PROGRESS_COPY_TUPLES_PROCESSED, PROGRESS_COPY_TUPLES_EXCLUDED};
	const int64 values[] = {PROGRESS_COPY_COMMAND_FROM, progress->type,
							progress->bytes_total,		progress->bytes_read,
							progress->rows_loaded,		progress->rows_excluded};

	/* Rolling back a subtransaction, as every reject does, ends the command. */
	if (MyBEEntry != NULL && MyBEEntry->st_progress_command != PROGRESS_COMMAND_COPY)
		pgstat_progress_start_command(PROGRESS_COMMAND_COPY, progress->relid);
	pgstat_progress_update_multi_param(lengthof(slots), slots, values);
}

void
haul_progress_end(void)
{
	pgstat_progress_end_command();
}
