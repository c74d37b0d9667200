/*
 * files.h
 *		Share out a scan's files, and the spans of large ones, among its processes.
 */
#ifndef HAUL_FILES_H
#define HAUL_FILES_H

#include "format/reader.h"

typedef struct HaulFileShares HaulFileShares;

typedef struct HaulFiles
{
	const HaulReaderConfig *config;
	HaulSources *sources;
	bool may_split;
	bool (*is_wanted)(void *argument, const HaulSource *source);
	void *argument;

	MemoryContext memory;	/* the reader's */
	HaulFileShares *shares; /* NULL unless the scan is parallel */
	int next_source;
	int files_skipped;

	/* The file that this process is at. */
	HaulSources current;
	HaulSource item;
	HaulTally tally;
	int source;
	HaulReader *reader;
	bool is_split;	 /* do others read it too? */
	bool is_claimed; /* is its first record for this process? */
} HaulFiles;

/* The members above "memory" must be set. */
extern void haul_files_begin(HaulFiles *files);

/* Each process gets the first span of each file that it reads, for its header. */
extern bool haul_files_next(HaulFiles *files, HaulSpan *span);

extern void haul_files_close(HaulFiles *files);
extern void haul_files_restart(HaulFiles *files);

/* Reads the current file up to a span's position, to count its lines or records. */
extern int64 haul_files_count_lines(const HaulFiles *files, int64 position);

/* For a parallel scan.  Workers take the leader's list of files. */
extern Size haul_files_shared_size(HaulFiles *files);
extern void haul_files_share(HaulFiles *files, void *memory);
extern void haul_files_reset_shares(HaulFiles *files);
extern HaulSources *haul_files_shared_sources(void *memory);
extern void haul_files_attach(HaulFiles *files, void *memory);

#endif /* HAUL_FILES_H */
