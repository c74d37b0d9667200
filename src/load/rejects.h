/*
 * rejects.h
 *		Set bad records aside: their bytes in a file, their reasons in the catalog.
 */
#ifndef HAUL_REJECTS_H
#define HAUL_REJECTS_H

#include "format/reader.h"
#include "store/position.h"

typedef struct HaulRejects
{
	HaulRejectHandler handler;
	int64 run_id;
	const char *target;
	int64 limit; /* -1 if there is none */
	int64 count;

	const HaulSources *sources;
	const char *path; /* NULL if no file is wanted */
	int nfiles;
	char *current_path;
	int descriptor;

	/* What a file must start with to be read with the same options. */
	const HaulDialect *dialect;
	HaulIconv *recoding; /* back into the input's encoding, or NULL */
	int skip;
	StringInfo *headers; /* by source; NULL where it has none */
	StringInfo file_header;
	bool file_started;
} HaulRejects;

/* Creates or empties the file at once, so that it never holds an earlier run's. */
extern HaulRejects *haul_rejects_begin(int64 run_id, const char *target, int64 limit,
									   const char *path, const HaulSources *sources,
									   const HaulReaderConfig *reading);

extern void haul_rejects_note_header(HaulRejects *rejects, int source,
									 const HaulText *header);
extern void haul_rejects_end(HaulRejects *rejects);

#endif /* HAUL_REJECTS_H */
