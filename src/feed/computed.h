/*
 * computed.h
 *		An expression of "map" or "filter", over the changes of one shape.
 */
#ifndef HAUL_COMPUTED_H
#define HAUL_COMPUTED_H

#include "feed/convert.h"
#include "keyed/expression.h"

/* What expressions are compiled for. */
typedef struct HaulScope
{
	const HaulFeedOptions *options;
	const HaulShape *shape;
	Relation target;
	HaulAuthor author;
	HaulKeyed *keyed;
	MemoryContext memory;
} HaulScope;

typedef struct HaulComputed HaulComputed;

/* Raises the error unless each reference is to the source or to one of those. */
extern void haul_computed_check(const HaulFormula *formula);

/* Does it take the source's column of that name? */
extern bool haul_computed_refers_to(const HaulFormula *formula, const char *column);

/* The source's column for a reference or a target's column of that name, or -1. */
extern int haul_computed_find_field(const HaulShape *shape, const char *name);

extern HaulComputed *haul_computed_create(const HaulScope *scope, HaulFormula formula,
										  Oid type, int32 typmod, const char *what);

/* The source's columns that it takes, and whether it takes any that the shape lacks. */
extern const Bitmapset *haul_computed_fields(const HaulComputed *computed);
extern bool haul_computed_lacks_field(const HaulComputed *computed);

/* Would it give the same for the same row at any time? */
extern bool haul_computed_is_repeatable(HaulComputed *computed,
										const HaulChange *change);

/* A column that is not given is taken for NULL. */
extern Datum haul_computed_evaluate(HaulComputed *computed, const HaulChange *change,
									bool before, bool *isnull);

#endif /* HAUL_COMPUTED_H */
