/*
 * filter.h
 *		Conditions on one column, which are tested before the rest of a row is parsed.
 */
#ifndef HAUL_FILTER_H
#define HAUL_FILTER_H

#include "nodes/execnodes.h"

#include "format/group.h"

typedef struct HaulFilter
{
	int column;
	ExprContext *context;
	ExprState *whole;

	/* For a strict operator between the column and a value that a scan does not change.
	 */
	FunctionCallInfo call;
	int column_argument;
	ExprState *operand;

	uint64 untested; /* rows of the current group */
} HaulFilter;

extern HaulFilter *haul_filter_create(Expr *clause, int column, ScanState *node);

/* At the start of each scan, as a parameter may have changed. */
extern void haul_filter_prepare(HaulFilter *filter);

extern bool haul_filter_passes(HaulFilter *filter, Datum value, bool isnull);

/* Returns those of the rows that fail. */
extern uint64 haul_filter_test(HaulFilter *filter, const HaulGroup *group, uint64 rows);

#endif /* HAUL_FILTER_H */
