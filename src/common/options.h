/*
 * options.h
 *		The options that say what a file looks like.
 */
#ifndef HAUL_OPTIONS_H
#define HAUL_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* The order of each enum is that of its choices in options.c. */

typedef enum HaulFormat
{
	HAUL_FORMAT_CSV,
	HAUL_FORMAT_TEXT
} HaulFormat;

typedef enum HaulHeader
{
	HAUL_HEADER_AUTO,
	HAUL_HEADER_MATCH,
	HAUL_HEADER_TRUE,
	HAUL_HEADER_FALSE
} HaulHeader;

typedef enum HaulCompression
{
	HAUL_COMPRESSION_AUTO,
	HAUL_COMPRESSION_GZIP,
	HAUL_COMPRESSION_NONE
} HaulCompression;

typedef enum HaulEmpty
{
	HAUL_EMPTY_STORE,
	HAUL_EMPTY_NULL,
	HAUL_EMPTY_REJECT
} HaulEmpty;

/* How a field becomes a value.  These can differ from column to column. */
typedef struct HaulValueOptions
{
	char *null_marker;
	char *default_marker; /* NULL if there is none */
	HaulEmpty empty;
	bool force_null;
	bool force_not_null;
} HaulValueOptions;

typedef struct HaulOptions
{
	HaulFormat format;
	char *delimiter;
	char *quote;
	char *escape;
	HaulHeader header;
	int skip;
	int encoding;
	HaulCompression compression;
	HaulValueOptions values;
	List *column_settings; /* private; see haul_options_for_column() */
} HaulOptions;

/* Reads and checks a JSON object of options, which may be NULL. */
extern HaulOptions *haul_options_from_jsonb(Jsonb *object);

/* The names (C strings) of the columns that have options of their own. */
extern List *haul_options_columns(const HaulOptions *options);

extern HaulValueOptions haul_options_for_column(const HaulOptions *options,
												const char *column);

#endif /* HAUL_OPTIONS_H */
