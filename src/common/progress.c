/*
 * progress.c
 *		A load's or an extract's row in pg_stat_progress_copy.
 */
#include "postgres.h"

#include "commands/progress.h"
#include "utils/backend_status.h"

#include "common/progress.h"

void
haul_progress_report(const HaulProgress *progress)
{
	const int slots[] = {PROGRESS_COPY_COMMAND,			 PROGRESS_COPY_TYPE,
						 PROGRESS_COPY_BYTES_TOTAL,		 PROGRESS_COPY_BYTES_PROCESSED,
						 PROGRESS_COPY_TUPLES_PROCESSED, PROGRESS_COPY_TUPLES_EXCLUDED};
	const int64 values[] = {progress->is_outward ? PROGRESS_COPY_COMMAND_TO :
												   PROGRESS_COPY_COMMAND_FROM,
							progress->type,
							progress->bytes_total,
							progress->bytes_read,
							progress->rows_loaded,
							progress->rows_excluded};

	/* At first, and whenever a trigger has ended it or run a command of its own. */
	if (MyBEEntry->st_progress_command != PROGRESS_COMMAND_COPY)
		pgstat_progress_start_command(PROGRESS_COMMAND_COPY, progress->relid);
	pgstat_progress_update_multi_param(lengthof(slots), slots, values);
}

void
haul_progress_end(void)
{
	pgstat_progress_end_command();
}

void
haul_progress_save(HaulSavedProgress *saved)
{
	saved->command = MyBEEntry->st_progress_command;
	saved->relid = MyBEEntry->st_progress_command_target;
	memcpy(saved->values, MyBEEntry->st_progress_param, sizeof(saved->values));
}

void
haul_progress_restore(const HaulSavedProgress *saved)
{
	int slots[PGSTAT_NUM_PROGRESS_PARAM];

	if (saved->command == PROGRESS_COMMAND_INVALID)
		return;

	for (int i = 0; i < PGSTAT_NUM_PROGRESS_PARAM; i++)
		slots[i] = i;
	pgstat_progress_start_command(saved->command, saved->relid);
	pgstat_progress_update_multi_param(PGSTAT_NUM_PROGRESS_PARAM, slots, saved->values);
}
