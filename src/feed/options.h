/*
 * options.h
 *		The options of a feed, and JSON objects whose members are settings.
 */
#ifndef HAUL_FEED_OPTIONS_H
#define HAUL_FEED_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "common/options.h"
#include "feed/json.h"

typedef enum HaulTimeUnit
{
	HAUL_TIME_UNKNOWN,
	HAUL_TIME_ADAPTIVE, /* by the column's precision */
	HAUL_TIME_MILLISECONDS,
	HAUL_TIME_MICROSECONDS,
	HAUL_TIME_NANOSECONDS
} HaulTimeUnit;

typedef enum HaulDecimals
{
	HAUL_DECIMALS_UNKNOWN,
	HAUL_DECIMALS_TEXT,
	HAUL_DECIMALS_BYTES
} HaulDecimals;

typedef struct HaulFeedOptions
{
	bool batches;
	int64 catch_up_size; /* -1 for never */
	bool orders_by_number;
	HaulTimeUnit time_unit;
	HaulDecimals decimals;
	const char *unavailable_value;
	HaulValueOptions values; /* only the formats of dates */
} HaulFeedOptions;

/* The object may be NULL. */
extern HaulFeedOptions haul_feed_options_read(Jsonb *options);

/* Returns its first member.  "what" names it, if it proves to be no object. */
extern const HaulJson *haul_options_members(Jsonb *object, const char *what);

/* Raises the error, with a hint, unless each member has one of the names. */
extern void haul_options_check_names(const HaulJson *object, const char *const *names,
									 const char *what);

#endif /* HAUL_FEED_OPTIONS_H */
