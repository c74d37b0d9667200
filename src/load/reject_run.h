/*
 * reject_run.h
 *		Remember how a load was run, so that its rejects can be loaded the same way.
 */
#ifndef HAUL_REJECT_RUN_H
#define HAUL_REJECT_RUN_H

#include "storage/itemptr.h"

#include "common/owner.h"
#include "load/load.h"
#include "load/rejects.h"

/* A row of haul.reject_run.  The lists are of C strings. */
typedef struct HaulRejectRun
{
	ItemPointerData address;
	int64 run_id;
	HaulOwner owner;
	int64 reloaded_by; /* 0 if none has */
	const char *search_path;

	/* But for these lists, which stand for its columns and fields. */
	HaulLoadRequest request;
	List *columns; /* with "" for NULL */
	List *field_names;
	List *field_types;

	/* What makes files of the rejects again, in hexadecimal. */
	List *files;
	List *tops; /* for each file */
	const char *line_end;
	const char *trailer;
	bool has_no_header; /* though its format could have one? */
	bool is_recoded;

	List *written; /* the paths of the reject files */
	const char *written_stamp;
} HaulRejectRun;

extern void haul_reject_run_record(const HaulLoadRequest *request,
								   const HaulRejects *rejects);

/* NULL if there is none.  Its request is whole, but for the sources. */
extern HaulRejectRun *haul_reject_run_claim(int64 run_id);
extern void haul_reject_run_close(HaulRejectRun *run, int64 reloaded_by);

/* Has a reject file been written to since the run? */
extern bool haul_reject_run_file_changed(const HaulRejectRun *run);

#endif /* HAUL_REJECT_RUN_H */
