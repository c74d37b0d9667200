/*
 * store.h
 *		Take records in file order, and see each loaded, filtered or rejected.
 */
#ifndef HAUL_STORE_H
#define HAUL_STORE_H

#include "store/builder.h"
#include "store/mapping.h"
#include "store/writer.h"

typedef struct HaulStore
{
	const HaulTarget *target;
	const HaulShaping *shaping;
	const HaulFieldFormat *formats; /* for the work row */
	HaulLobs *lobs;					/* or NULL */
	HaulPosition *position;
	HaulRejectHandler *rejects;
	HaulWriter *writer;
	HaulWriter *started; /* the writer after a stage, if it is there from the start */

	bool is_dry;				/* must sequences be left as they are? */
	const HaulLayout **layouts; /* of the work row, for each source that has begun */

	/* These change with the layout. */
	MemoryContext layout_memory;
	HaulMapping *mapping;
	bool has_needed_fields; /* false until a record has come */
	HaulPlan *plan;
	HaulBuilder *builder;
	HaulSequence *sequence; /* for the placeholder in finished rows */
	int sequence_column;
	int sequence_len;

	HaulBatch *own_batch;
	const char *slow_reason; /* why rows are not finished by the builder, or NULL */
	int64 records_read;
	int64 blank_lines;
	int64 filtered;
} HaulStore;

extern HaulStore *haul_store_create(const HaulTarget *target,
									const HaulShaping *shaping,
									const HaulFieldFormat *formats, HaulLobs *lobs,
									HaulWriter *writer, HaulPosition *position,
									HaulRejectHandler *rejects);

/* Returns true if that made a new plan and builder. */
extern bool haul_store_set_layout(HaulStore *store, const HaulLayout *layout);

/*
 * Stores the records of text, which starts at the given line of a source, and
 * returns the line after it.  batch is what a builder with the current plan made
 * of the text, or NULL.
 */
extern int64 haul_store_text(HaulStore *store, int source, int64 line, HaulText text,
							 HaulBatch *batch);

#endif /* HAUL_STORE_H */
