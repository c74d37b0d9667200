/*
 * pipeline.h
 *		Deliver the input in order, read and parsed by helpers where that pays.
 *
 *		sources --> reader --> ring of chunks --> builders --> caller
 *
 * The first helper reads if all sources are regular files; otherwise the caller
 * does.  Every process builds rows when it has nothing else to do.  A small
 * input has no ring, and goes from the reader straight to the caller.
 *
 * The same helpers read LOB files, whose names come back to them in a second ring.
 */
#ifndef HAUL_PIPELINE_H
#define HAUL_PIPELINE_H

#include "format/reader.h"
#include "store/lobs.h"

typedef struct HaulPipeline HaulPipeline;

/* lobs may be NULL. */
extern HaulPipeline *haul_pipeline_create(const HaulReaderConfig *config,
										  HaulSources *sources, HaulLobs *lobs,
										  int max_helpers);

/* Sets the plan for the records that follow, and the caller's builder for it. */
extern void haul_pipeline_set_plan(HaulPipeline *pipeline, HaulPlan *plan,
								   HaulBuilder *builder);

/*
 * Returns false at the end.  *batch is what the current plan makes of the span,
 * or NULL if nobody has built that yet.  Both last until the next call.
 */
extern bool haul_pipeline_next(HaulPipeline *pipeline, HaulSpan *span,
							   HaulBatch **batch);

/* Returns how many helpers took part, and sets *missing to how many could not. */
extern int haul_pipeline_finish(HaulPipeline *pipeline, int *missing);

#endif /* HAUL_PIPELINE_H */
