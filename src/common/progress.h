/*
 * progress.h
 *		A load's row in pg_stat_progress_copy.
 */
#ifndef HAUL_PROGRESS_H
#define HAUL_PROGRESS_H

typedef struct HaulProgress
{
	Oid relid;
	int type; /* a PROGRESS_COPY_TYPE_* value */
	int64 bytes_total;
	int64 bytes_read;
	int64 rows_loaded;
	int64 rows_excluded;
} HaulProgress;

extern void haul_progress_report(const HaulProgress *progress);
extern void haul_progress_end(void);

#endif /* HAUL_PROGRESS_H */
