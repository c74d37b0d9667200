/*
 * casts.h
 *		Make an expression's casts from text read numbers and dates as a field is read.
 */
#ifndef HAUL_CASTS_H
#define HAUL_CASTS_H

#include "common/options.h"
#include "load/scope.h"
#include "store/shaping.h"

/*
 * Takes and returns an expression that has not been planned.  If that needs the
 * shaping's doubt_column, it sets it to the one after the work row's last.
 */
extern Node *haul_casts_follow_options(Node *expression, const HaulScope *scope,
									   const HaulOptions *options,
									   HaulShaping *shaping);

#endif /* HAUL_CASTS_H */
