/*
 * options.h
 *		The options that say what a file looks like.
 */
#ifndef HAUL_OPTIONS_H
#define HAUL_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"
#include "utils/relcache.h"

/*
 * The order of each enum is that of its choices in options.c.  Where the first is
 * "auto", the format decides.
 */

typedef enum HaulFormat
{
	HAUL_FORMAT_AUTO,
	HAUL_FORMAT_CSV,
	HAUL_FORMAT_TEXT,
	HAUL_FORMAT_BINARY,
	HAUL_FORMAT_FIXED,
	HAUL_FORMAT_HIRDB
} HaulFormat;

extern const char *const haul_format_names[];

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
	HAUL_COMPRESSION_NONE,
	HAUL_COMPRESSION_BY_NAME /* not a choice: "auto", where data could look like gzip */
} HaulCompression;

typedef enum HaulEmpty
{
	HAUL_EMPTY_STORE,
	HAUL_EMPTY_NULL,
	HAUL_EMPTY_REJECT
} HaulEmpty;

typedef enum HaulEmptyRows
{
	HAUL_EMPTY_ROWS_AUTO,
	HAUL_EMPTY_ROWS_SKIP,
	HAUL_EMPTY_ROWS_KEEP,
	HAUL_EMPTY_ROWS_SKIP_BLANK
} HaulEmptyRows;

typedef enum HaulRecordFormat
{
	HAUL_RECORDS_AUTO,
	HAUL_RECORDS_LINES,
	HAUL_RECORDS_FIXED,
	HAUL_RECORDS_RDW
} HaulRecordFormat;

typedef enum HaulByteOrder
{
	HAUL_BYTE_ORDER_AUTO,
	HAUL_BYTE_ORDER_LITTLE,
	HAUL_BYTE_ORDER_BIG
} HaulByteOrder;

typedef enum HaulFloatFormat
{
	HAUL_FLOATS_AUTO,
	HAUL_FLOATS_IEEE,
	HAUL_FLOATS_IBM
} HaulFloatFormat;

typedef enum HaulTrim
{
	HAUL_TRIM_AUTO,
	HAUL_TRIM_NONE,
	HAUL_TRIM_TRAILING,
	HAUL_TRIM_BOTH
} HaulTrim;

typedef enum HaulArrayForm
{
	HAUL_ARRAY_VV,
	HAUL_ARRAY_FF,
	HAUL_ARRAY_FV
} HaulArrayForm;

typedef enum HaulLobMode
{
	HAUL_LOB_AUTO,
	HAUL_LOB_FILE,
	HAUL_LOB_INLINE,
	HAUL_LOB_NONE
} HaulLobMode;

typedef enum HaulMetadata
{
	HAUL_METADATA_NONE,
	HAUL_METADATA_FILENAME,
	HAUL_METADATA_RECORD_NUMBER
} HaulMetadata;

typedef enum HaulVerbosity
{
	HAUL_LOG_DEFAULT,
	HAUL_LOG_VERBOSE,
	HAUL_LOG_SILENT
} HaulVerbosity;

/* How a field becomes a value.  These can differ from column to column. */
typedef struct HaulValueOptions
{
	char *null_marker;
	char *default_marker; /* NULL if there is none */
	HaulEmpty empty;
	bool force_null;
	bool force_not_null;
	bool force_quote;
	char *encoding;
	HaulLobMode lob_mode;
	HaulTrim trim;

	/* How numbers and dates are spelled; NULL if that is not stated. */
	char *decimal;
	char *thousands;
	char *date_format;
	char *timestamp_format;
	char *time_zone;

	/* For formats other than csv and text. */
	HaulByteOrder byte_order;
	HaulFloatFormat float_format;
	bool null_if_blank;
	char *sentinel;
	char *padding;
	HaulArrayForm array;
	int elements;
	int keeps_null_elements;
	int long_lengths;
	int counts_characters;

	/* For single columns only. */
	char *type;
	char *field;
	char *condition;
	HaulMetadata metadata;
} HaulValueOptions;

typedef struct HaulOptions
{
	HaulFormat format;
	char *delimiter;
	char *quote;
	char *escape;
	HaulHeader header;
	int skip;
	HaulEmptyRows empty_rows;
	HaulCompression compression;
	char *lob_dir;
	bool manifest;

	char *fields;
	char *copybook;
	HaulRecordFormat record_format;
	int record_length;
	char *record_condition;
	int positions_count_characters;
	bool pad_lines;
	bool odo_slide;
	int one_byte_binary;
	int sentinel_framing;
	bool length_includes_itself;

	/* For writing only. */
	bool is_for_writing;
	int compression_level;
	bool spreadsheet;

	/* For foreign tables only. */
	char *filename;
	char *program;
	int ignores_errors;
	int64 reject_limit;
	HaulVerbosity log_verbosity;

	HaulValueOptions values;
	List *column_settings; /* private; see haul_options_for_column() */
	uint64 given;		   /* private */
} HaulOptions;

static inline bool
haul_format_is_delimited(HaulFormat format)
{
	return format == HAUL_FORMAT_CSV || format == HAUL_FORMAT_TEXT;
}

/*
 * Reads and checks the options of a foreign table and its columns, and then a JSON
 * object of options that override those.  Either may be NULL.
 */
extern HaulOptions *haul_options_read(Relation foreign_table, Jsonb *object);

/* The same for a foreign table, whose options override those in the object. */
extern HaulOptions *haul_options_read_over(Jsonb *defaults, Relation foreign_table);

/* The same for a file that is to be written. */
extern HaulOptions *haul_options_read_for_writing(Jsonb *object);

/* The same for the DefElems of a foreign table or column that is being defined. */
extern HaulOptions *haul_options_validate(List *definitions, bool of_column);

#define HAUL_COLUMN_OPTIONS "column_options"

typedef enum HaulOptionSide
{
	HAUL_FOR_READING = 1,
	HAUL_FOR_WRITING = 2,
	HAUL_FOR_BOTH = 4
} HaulOptionSide;

extern HaulOptionSide haul_options_side(const char *name);

/* Did the user set it, for the whole file? */
extern bool haul_options_given(const HaulOptions *options, const char *name);

/* Do they leave nothing about the lines of a delimited file to be found out? */
extern bool haul_options_are_exact(const HaulOptions *options);

/* The names (C strings) of the columns that have options of their own. */
extern List *haul_options_columns(const HaulOptions *options);

extern HaulValueOptions haul_options_for_column(const HaulOptions *options,
												const char *column);

#endif /* HAUL_OPTIONS_H */
