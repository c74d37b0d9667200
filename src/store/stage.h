/*
 * stage.h
 *		The writer that only checks rows and sets them aside, for another to store.
 */
#ifndef HAUL_STAGE_H
#define HAUL_STAGE_H

#include "store/checker.h"
#include "store/writer.h"

/* order_by is a list of HaulSortColumn.  The target must be open until finish(). */
extern HaulWriter *haul_stage_create(const HaulWriterConfig *config,
									 HaulScreening screening, List *order_by);

/* Hands the rows of a finished stage to the writer, and frees them. */
extern void haul_stage_replay(HaulWriter *stage, HaulWriter *writer);

#endif /* HAUL_STAGE_H */
