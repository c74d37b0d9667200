/*
 * rejects.h
 *		Set bad records aside: their bytes in a file, their reasons in the catalog.
 */
#ifndef HAUL_REJECTS_H
#define HAUL_REJECTS_H

#include "format/reader.h"
#include "io/descriptor.h"
#include "load/exceptions.h"
#include "load/load.h"

/* What is known of one source. */
typedef struct HaulRejectOrigin
{
	StringInfo header; /* or NULL */
	bool has_rejects;
	bool seems_spare; /* as haul_position_seems_spare() says of any of them */
} HaulRejectOrigin;

typedef struct HaulRejects
{
	HaulRejectHandler handler;
	int64 run_id;
	const HaulStore *store;
	HaulRejectLog *log;			/* NULL if none is allowed */
	HaulExceptions *exceptions; /* or NULL */
	int64 limit;				/* -1 if there is none */
	int64 count;
	int64 earlier; /* those of the run's earlier transactions */

	const HaulSources *sources;
	const HaulProvenance *provenance;
	const char *path; /* NULL if no file is wanted */
	List *paths;	  /* of all the files so far */
	char *current_path;
	const HaulRights *rights;
	HaulDescriptor *file;

	/* What a file must start with to be read with the same options. */
	const HaulDialect *dialect;
	HaulIconv *recoding; /* back into the input's encoding, or NULL */
	int skip;
	HaulRejectOrigin *origins; /* by source */
	StringInfo file_header;
	bool file_started;
} HaulRejects;

/* All between this and the end may be in a subtransaction that is rolled back. */
extern HaulRejects *haul_rejects_begin(const HaulLoadRequest *request, int64 run_id);

/* Creates or empties the file at once, so that it never holds an earlier run's. */
extern void haul_rejects_open(HaulRejects *rejects, const HaulReaderConfig *reading);
extern void haul_rejects_attach(HaulRejects *rejects, const HaulStore *store);

extern void haul_rejects_note_header(HaulRejects *rejects, int source,
									 const HaulText *header);
extern void haul_rejects_close(HaulRejects *rejects);

/* Stores the reasons. */
extern void haul_rejects_end(HaulRejects *rejects);

/* The "file" of the source's rejects. */
extern char *haul_rejects_file(const HaulRejects *rejects, int source);

/* What a file of the source's rejects starts with, and what may end each. */
extern StringInfoData haul_rejects_top(const HaulRejects *rejects, int source);
extern char haul_rejects_line_end(const HaulRejects *rejects);

#endif /* HAUL_REJECTS_H */
