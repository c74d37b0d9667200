/*
 * progress.h
 *		A load's or an extract's row in pg_stat_progress_copy.
 */
#ifndef HAUL_PROGRESS_H
#define HAUL_PROGRESS_H

#include "utils/backend_progress.h"

typedef struct HaulProgress
{
	Oid relid;
	int type; /* a PROGRESS_COPY_TYPE_* value */
	int64 bytes_total;
	int64 bytes_read;
	int64 rows_loaded;
	int64 rows_excluded;
	bool is_outward;
} HaulProgress;

extern void haul_progress_report(const HaulProgress *progress);
extern void haul_progress_end(void);

/* Rolling back a subtransaction, as every reject does, ends the command shown. */
typedef struct HaulSavedProgress
{
	ProgressCommandType command;
	Oid relid;
	int64 values[PGSTAT_NUM_PROGRESS_PARAM];
} HaulSavedProgress;

extern void haul_progress_save(HaulSavedProgress *saved);
extern void haul_progress_restore(const HaulSavedProgress *saved);

#endif /* HAUL_PROGRESS_H */
