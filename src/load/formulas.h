/*
 * formulas.h
 *		Turn a request's map, filter, op and key into its shaping.
 */
#ifndef HAUL_FORMULAS_H
#define HAUL_FORMULAS_H

#include "load/load.h"
#include "store/shaping.h"

/* The names of the input's fields that the request's map, filter and op read. */
extern List *haul_formulas_list_fields(const HaulLoadRequest *request);

/* Does its map give this column a value? */
extern bool haul_formulas_fill_column(const HaulLoadRequest *request, const char *name);

/* "declared" has the fields that a layout or the source itself tells of, or is NULL. */
extern HaulShaping *haul_formulas_compile(const HaulLoadRequest *request,
										  Relation target, const HaulRowType *declared,
										  const HaulOptions *options);

#endif /* HAUL_FORMULAS_H */
