/*
 * options.c
 *		The options that say what a file looks like.
 *
 * Every value is set from a string, as a foreign table's OPTIONS would give it.
 * Where COPY has the option, its meaning and its limits are COPY's.
 */
#include "postgres.h"

#include <limits.h>

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "common/compat.h"
#include "common/names.h"
#include "common/options.h"

typedef enum OptionType
{
	OPTION_STRING,
	OPTION_COUNT,
	OPTION_CHOICE,
	OPTION_HEADER,
	OPTION_ENCODING,
	OPTION_COLUMN_FLAG,	  /* a boolean, or the columns it is true for */
	OPTION_COLUMN_OPTIONS /* an object of objects, by column */
} OptionType;

typedef struct OptionInfo
{
	const char *name;
	OptionType type;
	size_t offset; /* within HaulOptions */
	const char *const *choices;
} OptionInfo;

typedef struct ColumnSetting
{
	char *column;
	const OptionInfo *option;
	char *value;
} ColumnSetting;

static const char *const format_choices[] = {"csv", "text", NULL};
static const char *const header_choices[] = {"auto", "match", "true", "false", NULL};
static const char *const compression_choices[] = {"auto", "gzip", "none", NULL};
static const char *const empty_choices[] = {"store", "null", "reject", NULL};

#define FIELD(name) offsetof(HaulOptions, name)

static const OptionInfo option_table[] = {
	{"format", OPTION_CHOICE, FIELD(format), format_choices},
	{"delimiter", OPTION_STRING, FIELD(delimiter)},
	{"quote", OPTION_STRING, FIELD(quote)},
	{"escape", OPTION_STRING, FIELD(escape)},
	{"header", OPTION_HEADER, FIELD(header), header_choices},
	{"skip", OPTION_COUNT, FIELD(skip)},
	{"encoding", OPTION_ENCODING, FIELD(encoding)},
	{"compression", OPTION_CHOICE, FIELD(compression), compression_choices},
	{"null", OPTION_STRING, FIELD(values.null_marker)},
	{"default", OPTION_STRING, FIELD(values.default_marker)},
	{"empty", OPTION_CHOICE, FIELD(values.empty), empty_choices},
	{"force_null", OPTION_COLUMN_FLAG, FIELD(values.force_null)},
	{"force_not_null", OPTION_COLUMN_FLAG, FIELD(values.force_not_null)},
	{"column_options", OPTION_COLUMN_OPTIONS},
};

static const OptionInfo *
find_option(const char *name)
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
		 nearest ?
			 errhint("Perhaps you meant the option \"%s\".", nearest) :
			 errhint(
				 "Options describe the file. For what to do with it, there are arguments such as \"mode\" and \"max_rejects\"; COPY's FREEZE and ON_ERROR have no part in a load.")));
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
			*(char **) field = value;
			break;
		case OPTION_COUNT:
			if (!parse_int(value, field, 0, NULL) || *(int *) field < 0)
				invalid_value(option, "a number that is not negative");
			break;
		case OPTION_HEADER:
			if (parse_bool(value, &flag))
				value = flag ? "true" : "false";
			/* FALLTHROUGH */
		case OPTION_CHOICE:
			*(int *) field = haul_names_choose(option->name, value, option->choices);
			break;
		case OPTION_ENCODING:
			*(int *) field = pg_char_to_encoding(value);
			if (*(int *) field < 0)
				invalid_value(
					option,
					psprintf(
						"the name of an encoding that the server knows, not \"%s\"",
						value));
			break;
		case OPTION_COLUMN_FLAG:
			if (!parse_bool(value, field))
				invalid_value(option, "true or false");
			break;
		case OPTION_COLUMN_OPTIONS:
			invalid_value(option, "an object that holds an object for each column");
			break;
	}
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
			set_option(options, option, "true");
		else if (strcmp(string, "false") != 0 &&
				 !SplitIdentifierString(string, ',', &columns))
			invalid_value(option, "true, false or a list of columns");
	}

	foreach(cell, columns)
		add_column_setting(options, lfirst(cell), option, "true");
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
			const OptionInfo *inner = find_option(name);

			add_column_setting(options, column, inner, scalar_to_string(inner, &value));
		}
	}
}

static void
conflict(const char *message)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg_internal("%s", message)));
}

static void
check_marker(const HaulOptions *options, const char *name, const char *marker)
{
	if (strpbrk(marker, "\r\n") != NULL || strstr(marker, options->delimiter) != NULL ||
		(options->format == HAUL_FORMAT_CSV && marker[0] == options->quote[0]))
		conflict(psprintf(
			"option \"%s\" cannot hold a line end or the delimiter, or begin with the quote",
			name));
}

static void
check_value_options(const HaulOptions *options, const HaulValueOptions *values)
{
	check_marker(options, "null", values->null_marker);
	if (values->default_marker != NULL)
	{
		check_marker(options, "default", values->default_marker);
		if (strcmp(values->default_marker, values->null_marker) == 0)
			conflict("options \"default\" and \"null\" cannot be the same");
	}
	if (options->format != HAUL_FORMAT_CSV &&
		(values->force_null || values->force_not_null))
		conflict(
			"options \"force_null\" and \"force_not_null\" are only for format \"csv\"");
}

static bool
is_one_ascii_character(const char *string)
{
	return strlen(string) == 1 && !IS_HIGHBIT_SET(string[0]) &&
		   strchr("\r\n", string[0]) == NULL;
}

/* Fills in the defaults that depend on the format, and checks the whole. */
static void
complete_options(HaulOptions *options)
{
	bool csv = options->format == HAUL_FORMAT_CSV;
	ListCell *cell;

	if (!csv && (options->quote != NULL || options->escape != NULL))
		conflict("options \"quote\" and \"escape\" are only for format \"csv\"");

	if (options->delimiter == NULL)
		options->delimiter = csv ? "," : "\t";
	if (options->values.null_marker == NULL)
		options->values.null_marker = csv ? "" : "\\N";
	if (csv && options->quote == NULL)
		options->quote = "\"";
	if (options->escape == NULL)
		options->escape = csv ? options->quote : "\\";

	if (options->delimiter[0] == '\0' || strpbrk(options->delimiter, "\r\n") != NULL)
		conflict("option \"delimiter\" cannot be empty or hold a line end");
	if (csv && (!is_one_ascii_character(options->quote) ||
				!is_one_ascii_character(options->escape)))
		conflict(
			"options \"quote\" and \"escape\" must each be one ASCII character other than a line end");
	if (csv && strchr(options->delimiter, options->quote[0]) != NULL)
		conflict("option \"delimiter\" cannot hold the quote");
	/* A backslash before any of these would not mean "this character". */
	if (!csv &&
		(strchr(options->delimiter, '\\') != NULL ||
		 strchr(".abcdefghijklmnopqrstuvwxyz0123456789", options->delimiter[0])))
		conflict(
			"in format \"text\", option \"delimiter\" cannot hold a backslash, or begin with a period, a digit or a lower-case letter");

	check_value_options(options, &options->values);
	foreach(cell, options->column_settings)
	{
		HaulValueOptions values =
			haul_options_for_column(options, ((ColumnSetting *) lfirst(cell))->column);

		check_value_options(options, &values);
	}
}

HaulOptions *
haul_options_from_jsonb(Jsonb *object)
{
	HaulOptions *options = palloc0(sizeof(HaulOptions));

	options->encoding = pg_get_client_encoding();

	if (object != NULL)
	{
		JsonbIterator *members = JsonbIteratorInit(&object->root);
		JsonbValue value;
		char *name = NULL;

		if (!JB_ROOT_IS_OBJECT(object))
			conflict("\"options\" must be a JSON object");

		while (next_member(&members, &name, &value))
		{
			const OptionInfo *option = find_option(name);

			if (option->type == OPTION_COLUMN_FLAG)
				set_column_flag(options, option, &value);
			else if (option->type == OPTION_COLUMN_OPTIONS && is_object(&value))
				set_column_options(options, option, &value);
			else
				set_option(options, option, scalar_to_string(option, &value));
		}
	}

	complete_options(options);
	return options;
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

	foreach(cell, options->column_settings)
	{
		const ColumnSetting *setting = lfirst(cell);

		if (strcmp(setting->column, column) == 0)
			set_option(&own, setting->option, setting->value);
	}
	return own.values;
}
