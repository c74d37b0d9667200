/*
 * settings.h
 *		The pg_haul.* configuration parameters.
 */
#ifndef HAUL_SETTINGS_H
#define HAUL_SETTINGS_H

#include "utils/guc.h"

/* The most input that one process parses at a time. */
#define HAUL_MAX_CHUNK_SIZE (256 * 1024)

/* Leaves room for a chunk and a row header within one allocation. */
#define HAUL_LARGEST_RECORD_KB (1000 * 1024)

extern int haul_chunk_size;			/* bytes */
extern int haul_max_record_size;	/* kilobytes */
extern int haul_min_parallel_input; /* kilobytes */
extern int haul_run_retention;		/* minutes, or -1 */
extern bool haul_enable_avx2;

extern void haul_settings_define(void);

/* Any setting that a user may change.  It lasts as "action" says. */
extern void haul_settings_set(const char *name, const char *value, GucAction action);

/* For input from a server, in which no quote is left open. */
extern void haul_settings_allow_largest_records(GucAction action);

#endif /* HAUL_SETTINGS_H */
