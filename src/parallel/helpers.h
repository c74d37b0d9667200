/*
 * helpers.h
 *		Start background workers that help one statement, and watch over them.
 *
 * These are not parallel workers: the caller stays free to write, to use
 * sequences and to run subtransactions.  In return a helper has a transaction
 * of its own, and sees nothing that the caller has not committed.
 */
#ifndef HAUL_HELPERS_H
#define HAUL_HELPERS_H

#include "common/archive.h"
#include "nodes/pg_list.h"
#include "storage/dsm.h"

typedef struct HaulHelpers
{
	dsm_segment *segment; /* detached when the statement ends, however it ends */
	void *shared;		  /* for the work to use */
	List *handles;		  /* of the workers that were started */
} HaulHelpers;

/* Returns NULL if the server is out of shared memory segments. */
extern HaulHelpers *haul_helpers_create(Size shared_size, const HaulArchive *arguments);

/*
 * Starts up to count workers in the named function, which should call
 * haul_helper_main().  Returns how many the server had slots for.
 */
extern int haul_helpers_launch(HaulHelpers *helpers, const char *function, int count);

/* Raises an error if a helper has failed or is gone. */
extern void haul_helpers_check(HaulHelpers *helpers);

/* Detaches the segment, waits for the helpers to exit, and frees the structure. */
extern void haul_helpers_finish(HaulHelpers *helpers);

/*
 * "number" counts the helpers from 0.  It returns when the caller has detached:
 * true if the work was complete by then.
 */
typedef bool (*HaulHelperWork)(void *shared, HaulArchive *arguments, int number);

extern void haul_helper_main(Datum argument, HaulHelperWork work);

#endif /* HAUL_HELPERS_H */
