/*
 * options.c
 *		The options of a feed, and JSON objects whose members are settings.
 */
#include "postgres.h"

#include "common/arguments.h"
#include "common/names.h"
#include "feed/options.h"
#include "value/spelling.h"

/* The source starts to decode anew in about the time it takes to stream so much. */
#define DEFAULT_CATCH_UP_SIZE ((int64) 4 * 1024 * 1024)

static const char *const option_names[] = {
	"batch",	   "catch_up_size",	   "order",
	"time_unit",   "decimals",		   "unavailable_value",
	"date_format", "timestamp_format", NULL};
static const char *const orders[] = {"name", "number", NULL};
static const char *const time_units[] = {"adaptive", "milliseconds", "microseconds",
										 "nanoseconds", NULL};
static const char *const decimals[] = {"text", "bytes", NULL};

static const HaulJson *
parse_object(Jsonb *object, const char *what)
{
	const HaulJson *tree = object != NULL ? haul_json_of_jsonb(&object->root, 0) :
											haul_json_parse("{}", 2);

	if (tree->type != HAUL_JSON_OBJECT)
		haul_argument_refuse(psprintf("\"%s\" must be a JSON object", what));
	return tree;
}

const HaulJson *
haul_options_members(Jsonb *object, const char *what)
{
	return object != NULL ? parse_object(object, what)->first : NULL;
}

static void
report_unknown(const char *name, const char *const *names, const char *what)
{
	List *known = NIL;
	const char *nearest;

	for (; *names != NULL; names++)
		known = lappend(known, unconstify(char *, *names));
	nearest = haul_names_nearest(name, known);
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("unknown %s \"%s\"", what, name),
			 nearest != NULL ? errhint("Perhaps you meant \"%s\".", nearest) : 0));
}

void
haul_options_check_names(const HaulJson *object, const char *const *names,
						 const char *what)
{
	for (const HaulJson *member = object->first; member != NULL; member = member->next)
	{
		const char *const *name = names;

		while (*name != NULL && !haul_json_is_named(member, *name))
			name++;
		if (*name == NULL)
			report_unknown(haul_json_name(member), names, what);
	}
}

/* -1 if it is not given. */
static int
choose(const HaulJson *options, const char *name, const char *const *choices)
{
	char *value = haul_json_string_member(options, name);

	return value != NULL ? haul_names_choose(name, value, choices) : -1;
}

HaulFeedOptions
haul_feed_options_read(Jsonb *object)
{
	const HaulJson *options = parse_object(object, "options");
	const HaulJson *batch = haul_json_typed_member(options, "batch", HAUL_JSON_BOOLEAN);
	const HaulJson *size =
		haul_json_typed_member(options, "catch_up_size", HAUL_JSON_NUMBER);
	const char *unavailable = haul_json_string_member(options, "unavailable_value");

	HaulValueOptions values = {
		.date_format = haul_json_string_member(options, "date_format"),
		.timestamp_format = haul_json_string_member(options, "timestamp_format")};

	haul_options_check_names(options, option_names, "option of a feed");
	haul_spelling_check(&values);
	if (unavailable != NULL && unavailable[0] == '\0')
		haul_argument_refuse("\"unavailable_value\" cannot be empty");

	return (HaulFeedOptions){
		.batches = batch == NULL || batch->text[0] == 't',
		.catch_up_size = size != NULL ? haul_json_integer(size) : DEFAULT_CATCH_UP_SIZE,
		.orders_by_number = choose(options, "order", orders) == 1,
		.time_unit = HAUL_TIME_ADAPTIVE + choose(options, "time_unit", time_units),
		.decimals = HAUL_DECIMALS_TEXT + choose(options, "decimals", decimals),
		.unavailable_value =
			unavailable != NULL ? unavailable : "__debezium_unavailable_value",
		.values = values};
}
