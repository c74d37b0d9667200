/*
 * condition.h
 *		Read a condition that tells kinds of record apart.
 */
#ifndef HAUL_CONDITION_H
#define HAUL_CONDITION_H

#include "format/dialect.h"

/* Adds a place for the named field to the dialect, and returns its number. */
typedef int (*HaulFieldAdder)(void *argument, const char *name);

/* Adds its terms to the dialect. */
extern HaulCondition haul_condition_read(const char *text, HaulDialect *dialect,
										 HaulFieldAdder add_field, void *argument);

#endif /* HAUL_CONDITION_H */
