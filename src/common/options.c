/*
 * options.c
 *		The options that say what a file looks like.
 *
 * Every value is set from a string, as a foreign table's OPTIONS would give it.
 * Where COPY has the option, its meaning and its limits are COPY's.
 */
#include "postgres.h"

#include <limits.h>

#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/names.h"
#include "common/options.h"

typedef enum OptionType
{
	OPTION_STRING,
	OPTION_LIST, /* a string, or in JSON also an array of its items */
	OPTION_COUNT,
	OPTION_BIGINT,
	OPTION_BOOLEAN,
	OPTION_CHOICE,
	OPTION_HEADER,
	OPTION_COLUMN_FLAG,	  /* a boolean, or the columns it is true for */
	OPTION_COLUMN_OPTIONS /* an object of objects, by column */
} OptionType;

/* Where an option can be used: with which formats, and on what. */
#define CSV (1 << HAUL_FORMAT_CSV)
#define BINARY (1 << HAUL_FORMAT_BINARY)
#define FIXED (1 << HAUL_FORMAT_FIXED)
#define HIRDB (1 << HAUL_FORMAT_HIRDB)
#define DELIMITED (CSV | 1 << HAUL_FORMAT_TEXT)
#define ANY (DELIMITED | BINARY | FIXED | HIRDB)
#define COLUMN_ONLY (1 << 8)
#define WRAPPER_ONLY (1 << 9)
#define WRITING_ONLY (1 << 10)
#define READING_ONLY (1 << 11)
#define SPELLED (ANY | READING_ONLY)

typedef struct OptionInfo
{
	const char *name;
	OptionType type;
	int uses;
	size_t offset; /* within HaulOptions */
	const char *const *choices;
} OptionInfo;

typedef struct ColumnSetting
{
	char *column;
	const OptionInfo *option;
	char *value;
} ColumnSetting;

#define FIELD(name) offsetof(HaulOptions, name)
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

const char *const haul_format_names[] = {"auto",  "csv",   "text", "binary",
										 "fixed", "hirdb", NULL};

static const OptionInfo option_table[] = {
	{"format", OPTION_CHOICE, ANY, FIELD(format), haul_format_names},
	{"delimiter", OPTION_STRING, DELIMITED, FIELD(delimiter)},
	{"quote", OPTION_STRING, CSV, FIELD(quote)},
	{"escape", OPTION_STRING, CSV, FIELD(escape)},
	{"header", OPTION_HEADER, ANY, FIELD(header),
	 CHOICES("auto", "match", "true", "false")},
	{"skip", OPTION_COUNT, DELIMITED | FIXED | READING_ONLY, FIELD(skip)},
	{"empty_rows", OPTION_CHOICE, ANY | READING_ONLY, FIELD(empty_rows),
	 CHOICES("auto", "skip", "keep", "skip_blank")},
	{"compression", OPTION_CHOICE, ANY, FIELD(compression),
	 CHOICES("auto", "gzip", "none")},
	{"lob_dir", OPTION_STRING, ANY, FIELD(lob_dir)},
	{"manifest", OPTION_BOOLEAN, ANY, FIELD(manifest)},
	{"compression_level", OPTION_COUNT, ANY | WRITING_ONLY, FIELD(compression_level)},
	{"spreadsheet", OPTION_BOOLEAN, CSV | WRITING_ONLY, FIELD(spreadsheet)},
	{HAUL_COLUMN_OPTIONS, OPTION_COLUMN_OPTIONS, ANY},

	{"fields", OPTION_LIST, FIXED, FIELD(fields)},
	{"copybook", OPTION_STRING, FIXED, FIELD(copybook)},
	{"record_format", OPTION_CHOICE, FIXED, FIELD(record_format),
	 CHOICES("auto", "lines", "fixed", "rdw")},
	{"record_length", OPTION_COUNT, FIXED, FIELD(record_length)},
	{"record_condition", OPTION_STRING, FIXED | READING_ONLY, FIELD(record_condition)},
	{"position_unit", OPTION_CHOICE, FIXED, FIELD(positions_count_characters),
	 CHOICES("bytes", "characters")},
	{"pad_lines", OPTION_BOOLEAN, FIXED | READING_ONLY, FIELD(pad_lines)},
	{"odo_slide", OPTION_BOOLEAN, FIXED, FIELD(odo_slide)},
	{"binary_size", OPTION_CHOICE, FIXED, FIELD(one_byte_binary),
	 CHOICES("2-4-8", "1-2-4-8")},
	{"framing", OPTION_CHOICE, HIRDB, FIELD(sentinel_framing),
	 CHOICES("offsets", "sentinel")},
	{"length_includes_itself", OPTION_BOOLEAN, FIXED | HIRDB,
	 FIELD(length_includes_itself)},

	{"filename", OPTION_STRING, ANY | WRAPPER_ONLY, FIELD(filename)},
	{"program", OPTION_STRING, ANY | WRAPPER_ONLY, FIELD(program)},
	{"on_error", OPTION_CHOICE, ANY | WRAPPER_ONLY, FIELD(ignores_errors),
	 CHOICES("stop", "ignore")},
	{"reject_limit", OPTION_BIGINT, ANY | WRAPPER_ONLY, FIELD(reject_limit)},
	{"log_verbosity", OPTION_CHOICE, ANY | WRAPPER_ONLY, FIELD(log_verbosity),
	 CHOICES("default", "verbose", "silent")},

	{"encoding", OPTION_STRING, ANY, FIELD(values.encoding)},
	{"null", OPTION_STRING, DELIMITED | FIXED | HIRDB, FIELD(values.null_marker)},
	{"default", OPTION_STRING, DELIMITED | READING_ONLY, FIELD(values.default_marker)},
	{"empty", OPTION_CHOICE, ANY | READING_ONLY, FIELD(values.empty),
	 CHOICES("store", "null", "reject")},
	{"force_null", OPTION_COLUMN_FLAG, ANY | READING_ONLY, FIELD(values.force_null)},
	{"force_not_null", OPTION_COLUMN_FLAG, ANY | READING_ONLY,
	 FIELD(values.force_not_null)},
	{"force_quote", OPTION_COLUMN_FLAG, CSV | WRITING_ONLY, FIELD(values.force_quote)},
	{"lob_mode", OPTION_CHOICE, ANY, FIELD(values.lob_mode),
	 CHOICES("auto", "file", "inline", "none")},
	{"decimal", OPTION_STRING, SPELLED, FIELD(values.decimal)},
	{"thousands", OPTION_STRING, SPELLED, FIELD(values.thousands)},
	{"date_format", OPTION_STRING, SPELLED, FIELD(values.date_format)},
	{"timestamp_format", OPTION_STRING, SPELLED, FIELD(values.timestamp_format)},
	{"time_zone", OPTION_STRING, SPELLED, FIELD(values.time_zone)},
	{"byte_order", OPTION_CHOICE, FIXED | HIRDB, FIELD(values.byte_order),
	 CHOICES("auto", "little", "big")},
	{"float_format", OPTION_CHOICE, FIXED | HIRDB, FIELD(values.float_format),
	 CHOICES("auto", "ieee", "ibm")},
	{"trim", OPTION_CHOICE, DELIMITED | FIXED | HIRDB, FIELD(values.trim),
	 CHOICES("auto", "none", "trailing", "both")},
	{"padding", OPTION_STRING, FIXED | HIRDB, FIELD(values.padding)},
	{"null_if_blank", OPTION_COLUMN_FLAG, FIXED | HIRDB, FIELD(values.null_if_blank)},
	{"sentinel", OPTION_STRING, FIXED | HIRDB, FIELD(values.sentinel)},
	{"array", OPTION_CHOICE, HIRDB, FIELD(values.array), CHOICES("VV", "FF", "FV")},
	{"elements", OPTION_COUNT, HIRDB, FIELD(values.elements)},
	{"null_elements", OPTION_CHOICE, HIRDB, FIELD(values.keeps_null_elements),
	 CHOICES("c", "e")},
	{"length_size", OPTION_CHOICE, HIRDB, FIELD(values.long_lengths),
	 CHOICES("4", "8")},
	{"national_length", OPTION_CHOICE, HIRDB, FIELD(values.counts_characters),
	 CHOICES("bytes", "characters")},

	{"type", OPTION_STRING, ANY | COLUMN_ONLY, FIELD(values.type)},
	{"field", OPTION_STRING, FIXED | COLUMN_ONLY, FIELD(values.field)},
	{"condition", OPTION_STRING, FIXED | COLUMN_ONLY | READING_ONLY,
	 FIELD(values.condition)},
	{"metadata", OPTION_CHOICE, ANY | COLUMN_ONLY | WRAPPER_ONLY,
	 FIELD(values.metadata), CHOICES("none", "filename", "record_number")},
};

StaticAssertDecl(lengthof(option_table) <= 64, "a set of options is one word");

static const OptionInfo *
option_named(const char *name)
{
	List *known = NIL;
	const char *nearest;

	for (size_t i = 0; i < lengthof(option_table); i++)
	{
		if (pg_strcasecmp(name, option_table[i].name) == 0)
			return &option_table[i];
		known = lappend(known, unconstify(char *, option_table[i].name));
	}

	nearest = haul_names_nearest(name, known);
	ereport(
		ERROR,
		(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		 errmsg("unknown option \"%s\"", name),
		 pg_strcasecmp(name, "freeze") == 0 ?
			 errhint("COPY's FREEZE has no part in a load.") :
		 nearest ?
			 errhint("Perhaps you meant the option \"%s\".", nearest) :
			 errhint(
				 "Options describe the file. For what to do with it, there are arguments such as \"mode\" and \"max_rejects\".")));
}

static bool
is_value_option(const OptionInfo *option)
{
	return option->offset >= FIELD(values) &&
		   option->offset < FIELD(values) + sizeof(HaulValueOptions);
}

static void
invalid_value(const OptionInfo *option, const char *expected)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" must be %s", option->name, expected)));
}

static void
set_option(HaulOptions *options, const OptionInfo *option, char *value)
{
	void *field = (char *) options + option->offset;
	bool flag;

	switch (option->type)
	{
		case OPTION_STRING:
		case OPTION_LIST:
			*(char **) field = value;
			break;
		case OPTION_COUNT:
			if (!parse_int(value, field, 0, NULL) || *(int *) field < 0)
				invalid_value(option, "a number that is not negative");
			break;
		case OPTION_BIGINT:
			*(int64 *) field = pg_strtoint64(value);
			break;
		case OPTION_HEADER:
			if (parse_bool(value, &flag))
				value = flag ? "true" : "false";
			/* FALLTHROUGH */
		case OPTION_CHOICE:
			*(int *) field = haul_names_choose(option->name, value, option->choices);
			break;
		case OPTION_BOOLEAN:
		case OPTION_COLUMN_FLAG:
			if (!parse_bool(value, field))
				invalid_value(option, "true or false");
			break;
		case OPTION_COLUMN_OPTIONS:
			invalid_value(option, "an object that holds an object for each column");
			break;
	}
}

static uint64
bit_of(const OptionInfo *option)
{
	return UINT64CONST(1) << (option - option_table);
}

static void
set_file_option(HaulOptions *options, const OptionInfo *option, char *value)
{
	if (option->uses & COLUMN_ONLY)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("option \"%s\" can only be set for one column", option->name)));
	set_option(options, option, value);
	options->given |= bit_of(option);
}

static void
add_column_setting(HaulOptions *options, char *column, const OptionInfo *option,
				   char *value)
{
	ColumnSetting *setting = palloc(sizeof(ColumnSetting));

	if (!is_value_option(option))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("option \"%s\" cannot be set for one column", option->name)));

	/* On a copy, to refuse a bad value now. */
	set_option(&(HaulOptions){0}, option, value);
	*setting = (ColumnSetting){column, option, value};
	options->column_settings = lappend(options->column_settings, setting);
}

static char *
scalar_to_string(const OptionInfo *option, const JsonbValue *value)
{
	switch (value->type)
	{
		case jbvString:
			return pnstrdup(value->val.string.val, value->val.string.len);
		case jbvBool:
			return value->val.boolean ? "true" : "false";
		case jbvNumeric:
			return numeric_normalize(value->val.numeric);
		default:
			invalid_value(option, "a string, a number or a boolean");
			return NULL;
	}
}

/* Steps to an object's next member, or to an array's next element if key is NULL. */
static bool
next_member(JsonbIterator **iterator, char **key, JsonbValue *value)
{
	for (;;)
	{
		JsonbIteratorToken token = JsonbIteratorNext(iterator, value, true);

		if (token == WJB_DONE)
			return false;
		if (token == WJB_VALUE || token == WJB_ELEM)
			return true;
		if (token == WJB_KEY && key != NULL)
			*key = pnstrdup(value->val.string.val, value->val.string.len);
	}
}

static bool
is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

/* Accepts true, false, "*", ["a", "b"] and "a, b". */
static void
set_column_flag(HaulOptions *options, const OptionInfo *option, JsonbValue *value)
{
	List *columns = NIL;
	ListCell *cell;

	if (value->type == jbvBinary && !is_object(value))
	{
		JsonbIterator *elements = JsonbIteratorInit(value->val.binary.data);
		JsonbValue element;

		while (next_member(&elements, NULL, &element))
			columns = lappend(columns, scalar_to_string(option, &element));
	}
	else
	{
		char *string = scalar_to_string(option, value);

		if (strcmp(string, "*") == 0 || strcmp(string, "true") == 0)
			set_file_option(options, option, "true");
		else if (strcmp(string, "false") == 0)
			set_file_option(options, option, "false");
		else if (!SplitIdentifierString(string, ',', &columns))
			invalid_value(option, "true, false or a list of columns");
	}

	foreach(cell, columns)
		add_column_setting(options, lfirst(cell), option, "true");
}

static char *
list_to_string(const OptionInfo *option, JsonbValue *value)
{
	JsonbIterator *elements = JsonbIteratorInit(value->val.binary.data);
	JsonbValue element;
	StringInfoData list;

	initStringInfo(&list);
	while (next_member(&elements, NULL, &element))
		appendStringInfo(&list, "%s,", scalar_to_string(option, &element));
	return list.data;
}

static const OptionInfo *
find_json_option(const char *name)
{
	const OptionInfo *option = option_named(name);

	if (option->uses & WRAPPER_ONLY)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("option \"%s\" is only for a foreign table", option->name),
			 errhint(
				 "A load has arguments such as \"source\", \"program\" and \"max_rejects\".")));
	return option;
}

static void
set_column_options(HaulOptions *options, const OptionInfo *option, JsonbValue *object)
{
	JsonbIterator *columns = JsonbIteratorInit(object->val.binary.data);
	JsonbValue settings;
	char *column = NULL;

	while (next_member(&columns, &column, &settings))
	{
		JsonbIterator *members;
		JsonbValue value;
		char *name = NULL;

		if (!is_object(&settings))
			set_option(options, option, NULL);

		members = JsonbIteratorInit(settings.val.binary.data);
		while (next_member(&members, &name, &value))
		{
			const OptionInfo *inner = find_json_option(name);

			add_column_setting(options, column, inner, scalar_to_string(inner, &value));
		}
	}
}

static void
check_marker(const HaulOptions *options, const char *name, const char *marker)
{
	if (strpbrk(marker, "\r\n") != NULL || strstr(marker, options->delimiter) != NULL ||
		(options->format == HAUL_FORMAT_CSV && marker[0] == options->quote[0]))
		haul_argument_refuse(psprintf(
			"option \"%s\" cannot hold a line end or the delimiter, or begin with the quote",
			name));
}

static void
check_value_options(const HaulOptions *options, const HaulValueOptions *values)
{
	if (haul_format_is_delimited(options->format))
		check_marker(options, "null", values->null_marker);
	if (values->default_marker != NULL)
	{
		check_marker(options, "default", values->default_marker);
		if (strcmp(values->default_marker, values->null_marker) == 0)
			haul_argument_refuse("options \"default\" and \"null\" cannot be the same");
	}
	if (options->format != HAUL_FORMAT_CSV &&
		(values->force_null || values->force_not_null))
		haul_argument_refuse(
			"options \"force_null\" and \"force_not_null\" are only for format \"csv\"");
}

static bool
is_one_ascii_character(const char *string)
{
	return strlen(string) == 1 && !IS_HIGHBIT_SET(string[0]) &&
		   strchr("\r\n", string[0]) == NULL;
}

static void
complete_delimited(HaulOptions *options)
{
	bool csv = options->format == HAUL_FORMAT_CSV;

	if (options->delimiter == NULL)
		options->delimiter = csv ? "," : "\t";
	if (options->values.null_marker == NULL)
		options->values.null_marker = csv ? "" : "\\N";
	if (csv && options->quote == NULL)
		options->quote = "\"";
	if (options->escape == NULL)
		options->escape = csv ? options->quote : "\\";

	if (options->delimiter[0] == '\0' || strpbrk(options->delimiter, "\r\n") != NULL)
		haul_argument_refuse("option \"delimiter\" cannot be empty or hold a line end");
	if (csv && (!is_one_ascii_character(options->quote) ||
				!is_one_ascii_character(options->escape)))
		haul_argument_refuse(
			"options \"quote\" and \"escape\" must each be one ASCII character other than a line end");
	if (csv && strchr(options->delimiter, options->quote[0]) != NULL)
		haul_argument_refuse("option \"delimiter\" cannot hold the quote");
	/* A backslash before any of these would not mean "this character". */
	if (!csv &&
		(strchr(options->delimiter, '\\') != NULL ||
		 strchr(".abcdefghijklmnopqrstuvwxyz0123456789", options->delimiter[0])))
		haul_argument_refuse(
			"in format \"text\", option \"delimiter\" cannot hold a backslash, or begin with a period, a digit or a lower-case letter");
}

static void
complete_fixed(HaulOptions *options)
{
	bool has_copybook = options->copybook != NULL;

	if (has_copybook == (options->fields != NULL))
		haul_argument_refuse(
			"format \"fixed\" needs exactly one of the options \"fields\" and \"copybook\"");
	if (options->record_format == HAUL_RECORDS_AUTO)
		options->record_format = has_copybook || options->record_length > 0 ?
									 HAUL_RECORDS_FIXED :
									 HAUL_RECORDS_LINES;
	if (options->record_format != HAUL_RECORDS_LINES &&
		(options->skip > 0 || options->positions_count_characters))
		haul_argument_refuse(
			"options \"skip\" and \"position_unit\" are only for records that are lines");

	if (options->values.encoding == NULL && has_copybook)
		options->values.encoding = "IBM037";
	if (options->values.null_marker == NULL && !has_copybook)
		options->values.null_marker = "";
}

static void
check_suits_format(const HaulOptions *options, const OptionInfo *option)
{
	if ((option->uses & 1 << options->format) == 0)
		haul_argument_refuse(psprintf("option \"%s\" is not for format \"%s\"",
									  option->name,
									  haul_format_names[options->format]));
	if ((option->uses & WRITING_ONLY) && !options->is_for_writing)
		haul_argument_refuse(
			psprintf("option \"%s\" is only for writing a file", option->name));
	if ((option->uses & READING_ONLY) && options->is_for_writing)
		haul_argument_refuse(
			psprintf("option \"%s\" is only for reading a file", option->name));
}

/* Fills in the defaults that depend on the format, and checks the whole. */
static HaulOptions *
complete_options(HaulOptions *options)
{
	ListCell *cell;

	if (options->format == HAUL_FORMAT_AUTO)
		options->format = options->fields != NULL || options->copybook != NULL ?
							  HAUL_FORMAT_FIXED :
							  HAUL_FORMAT_CSV;
	for (const OptionInfo *option = option_table;
		 option < option_table + lengthof(option_table); option++)
	{
		if (options->given & bit_of(option))
			check_suits_format(options, option);
	}

	if (haul_format_is_delimited(options->format))
		complete_delimited(options);
	else if (options->format == HAUL_FORMAT_FIXED)
		complete_fixed(options);
	if (!haul_format_is_delimited(options->format) &&
		(options->header == HAUL_HEADER_MATCH ||
		 (options->header == HAUL_HEADER_TRUE &&
		  options->record_format != HAUL_RECORDS_LINES)))
		haul_argument_refuse(
			"option \"header\" can be \"true\" only for lines, and \"match\" only for delimited ones");

	/* By its name, since a parallel worker is set to the server's encoding. */
	if (options->values.encoding == NULL)
		options->values.encoding =
			pstrdup(GetConfigOption("client_encoding", false, false));

	if (options->filename != NULL && options->program != NULL)
		haul_argument_refuse(
			"options \"filename\" and \"program\" cannot both be given");
	if (haul_options_given(options, "reject_limit") &&
		(options->reject_limit <= 0 || !options->ignores_errors))
		haul_argument_refuse(
			"option \"reject_limit\" must be more than 0, and needs \"on_error\" to be \"ignore\"");

	check_value_options(options, &options->values);
	foreach(cell, options->column_settings)
	{
		const ColumnSetting *setting = lfirst(cell);
		HaulValueOptions values = haul_options_for_column(options, setting->column);

		check_suits_format(options, setting->option);
		check_value_options(options, &values);
	}
	return options;
}

static HaulOptions *
begin_options(void)
{
	HaulOptions *options = palloc(sizeof(HaulOptions));

	*options = (HaulOptions){.pad_lines = true,
							 .odo_slide = true,
							 .length_includes_itself = true,
							 .manifest = true};
	return options;
}

/* "column" is NULL for those of the table. */
static void
read_definitions(HaulOptions *options, List *definitions, char *column)
{
	ListCell *cell;

	foreach(cell, definitions)
	{
		DefElem *definition = lfirst_node(DefElem, cell);
		const OptionInfo *option = option_named(definition->defname);

		if (column != NULL)
			add_column_setting(options, column, option, defGetString(definition));
		else
			set_file_option(options, option, defGetString(definition));
	}
}

static void
read_object(HaulOptions *options, Jsonb *object)
{
	JsonbIterator *members = JsonbIteratorInit(&object->root);
	JsonbValue value;
	char *name = NULL;

	if (!JB_ROOT_IS_OBJECT(object))
		haul_argument_refuse("\"options\" must be a JSON object");

	while (next_member(&members, &name, &value))
	{
		const OptionInfo *option = find_json_option(name);

		if (option->type == OPTION_COLUMN_FLAG)
			set_column_flag(options, option, &value);
		else if (option->type == OPTION_COLUMN_OPTIONS && is_object(&value))
			set_column_options(options, option, &value);
		else if (option->type == OPTION_LIST && value.type == jbvBinary &&
				 !is_object(&value))
			set_file_option(options, option, list_to_string(option, &value));
		else
			set_file_option(options, option, scalar_to_string(option, &value));
	}
}

static void
read_table(HaulOptions *options, Relation foreign_table)
{
	Oid relid = RelationGetRelid(foreign_table);
	TupleDesc desc = RelationGetDescr(foreign_table);

	read_definitions(options, GetForeignTable(relid)->options, NULL);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			read_definitions(options,
							 GetForeignColumnOptions(relid, (AttrNumber) (i + 1)),
							 pstrdup(NameStr(TupleDescAttr(desc, i)->attname)));
	}
}

HaulOptions *
haul_options_read(Relation foreign_table, Jsonb *object)
{
	HaulOptions *options = begin_options();

	if (foreign_table != NULL)
		read_table(options, foreign_table);
	if (object != NULL)
		read_object(options, object);
	return complete_options(options);
}

HaulOptions *
haul_options_read_over(Jsonb *defaults, Relation foreign_table)
{
	HaulOptions *options = begin_options();

	read_object(options, defaults);
	read_table(options, foreign_table);
	return complete_options(options);
}

HaulOptions *
haul_options_read_for_writing(Jsonb *object)
{
	HaulOptions *options = begin_options();

	options->is_for_writing = true;
	read_object(options, object);
	return complete_options(options);
}

HaulOptions *
haul_options_validate(List *definitions, bool of_column)
{
	HaulOptions *options = begin_options();

	/* A column's options are shown to us without the table's. */
	read_definitions(options, definitions, of_column ? "" : NULL);
	return of_column ? options : complete_options(options);
}

HaulOptionSide
haul_options_side(const char *name)
{
	int uses = find_json_option(name)->uses;

	return uses & READING_ONLY ? HAUL_FOR_READING :
		   uses & WRITING_ONLY ? HAUL_FOR_WRITING :
								 HAUL_FOR_BOTH;
}

bool
haul_options_given(const HaulOptions *options, const char *name)
{
	return (options->given & bit_of(option_named(name))) != 0;
}

bool
haul_options_are_exact(const HaulOptions *options)
{
	return options->empty_rows == HAUL_EMPTY_ROWS_KEEP &&
		   options->header != HAUL_HEADER_AUTO &&
		   (options->format != HAUL_FORMAT_CSV ||
			haul_options_given(options, "delimiter"));
}

List *
haul_options_columns(const HaulOptions *options)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, options->column_settings)
		columns = lappend(columns, ((ColumnSetting *) lfirst(cell))->column);
	return columns;
}

HaulValueOptions
haul_options_for_column(const HaulOptions *options, const char *column)
{
	HaulOptions own = *options;
	ListCell *cell;

	/* The file's is only for the columns whose type suggests a LOB. */
	own.values.lob_mode = HAUL_LOB_AUTO;
	foreach(cell, options->column_settings)
	{
		const ColumnSetting *setting = lfirst(cell);

		if (strcmp(setting->column, column) == 0)
			set_option(&own, setting->option, setting->value);
	}
	return own.values;
}
