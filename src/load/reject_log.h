/*
 * reject_log.h
 *		Store the rows of haul.rejects.
 */
#ifndef HAUL_REJECT_LOG_H
#define HAUL_REJECT_LOG_H

typedef struct HaulRejectEntry
{
	int64 run_id;
	int64 number;
	const char *target;
	const char *file;
	int64 line;
	const char *column; /* NULL if no one column is at fault */
	const ErrorData *error;
	const char *record;
	int record_len;
} HaulRejectEntry;

typedef struct HaulRejectLog HaulRejectLog;

/*
 * Entries are held until the end, and so outlive any subtransaction begun after this.
 */
extern HaulRejectLog *haul_reject_log_begin(void);
extern void haul_reject_log_add(HaulRejectLog *log, const HaulRejectEntry *entry);
extern void haul_reject_log_end(HaulRejectLog *log);

#endif /* HAUL_REJECT_LOG_H */
