/*
 * zone.h
 *		Read times that carry no zone in another zone than the session's.
 */
#ifndef HAUL_ZONE_H
#define HAUL_ZONE_H

#include "fmgr.h"
#include "pgtime.h"

/* Raises an error if the option "time_zone" cannot have this value. */
extern pg_tz *haul_zone_find(const char *name);

/* Is it timestamptz, or a domain, an array or a range of that? */
extern bool haul_zone_matters_to(Oid type);

/* Calls a function with this as the session's zone, unless it is NULL. */
extern Datum haul_zone_call(pg_tz *zone, Datum (*function)(void *), void *argument);

/* The same for an input function. */
extern Datum haul_zone_input(pg_tz *zone, FmgrInfo *function, char *text, Oid parameter,
							 int32 typmod);

#endif /* HAUL_ZONE_H */
