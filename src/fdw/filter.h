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

	/* For a strict operator between the column and a constant or parameter. */
	FunctionCallInfo call;
	int column_argument;
	ExprState *operand;
	bool has_operand;

	uint64 untested; /* rows of the current group */
} HaulFilter;

extern HaulFilter *haul_filter_create(Expr *clause, int column, ScanState *node);

/* For another scan, in which a parameter may differ. */
extern void haul_filter_restart(HaulFilter *filter);

extern bool haul_filter_passes(HaulFilter *filter, Datum value, bool isnull);

/* Returns those of the rows that fail. */
extern uint64 haul_filter_test(HaulFilter *filter, const HaulGroup *group, uint64 rows);

#endif /* HAUL_FILTER_H */
