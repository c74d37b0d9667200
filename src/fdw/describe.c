/*
 * describe.c
 *		The SQL function haul.describe(): the table that fits a file or a copybook.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "fdw/survey.h"
#include "format/conversion.h"
#include "format/fields.h"
#include "io/rights.h"

static bool
is_named_as_copybook(const char *path)
{
	static const char *const suffixes[] = {".cpy", ".cob", ".cbl", ".copy", ".cpb"};
	const char *suffix = strrchr(path, '.');

	for (size_t i = 0; suffix != NULL && i < lengthof(suffixes); i++)
	{
		if (pg_strcasecmp(suffix, suffixes[i]) == 0)
			return true;
	}
	return false;
}

static Jsonb *
with_copybook(Jsonb *options, const char *path)
{
	StringInfoData json;
	Datum added;

	initStringInfo(&json);
	appendStringInfoString(&json, "{\"copybook\":");
	escape_json(&json, path);
	appendStringInfoChar(&json, '}');
	added = DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data));
	return DatumGetJsonbP(
		options == NULL ?
			added :
			DirectFunctionCall2(jsonb_concat, added, JsonbPGetDatum(options)));
}

static const char *
redefinition_note(const HaulItem *item)
{
	for (; item != NULL; item = item->parent)
	{
		if (item->entry->redefines != NULL)
			return psprintf("redefines %s", item->entry->redefines);
	}
	return NULL;
}

static List *
survey_copybook(const HaulOptions *options)
{
	List *columns = NIL;
	ListCell *cell;

	haul_rights_check_read(GetUserId());
	foreach(cell, haul_copybook_read(options->copybook, options)->items)
	{
		const HaulItem *item = lfirst(cell);
		HaulScalar scalar = haul_fields_item_scalar(item, &options->values);
		HaulSurveyedColumn *column;

		if (item->column == NULL || item->children != NIL)
			continue;

		column = palloc(sizeof(HaulSurveyedColumn));
		*column =
			(HaulSurveyedColumn){.name = item->column, .note = redefinition_note(item)};
		column->type = haul_conversion_natural_type(&scalar, &column->typmod);
		if (item->place.repetition.ndims > 0)
			column->type = get_array_type(column->type);
		columns = lappend(columns, column);
	}
	return columns;
}

/* The file's name, up to its first period or wildcard. */
static char *
table_name(const char *path)
{
	const char *name =
		last_dir_separator(path) != NULL ? last_dir_separator(path) + 1 : path;

	return haul_survey_plain_name(pnstrdup(name, strcspn(name, ".*?[")), "loaded");
}

PG_FUNCTION_INFO_V1(haul_describe);

Datum
haul_describe(PG_FUNCTION_ARGS)
{
	char *source = haul_argument_string(fcinfo, 0);
	Jsonb *object = PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1);
	const HaulOptions *options;
	StringInfoData statement;
	List *columns;
	ListCell *cell;

	if (source == NULL)
		haul_argument_refuse("\"source\" cannot be null");
	options = haul_options_read(
		NULL, is_named_as_copybook(source) ? with_copybook(object, source) : object);
	if (options->copybook == NULL && !haul_format_is_delimited(options->format))
		haul_argument_refuse(
			"only a copybook, or a file in format \"csv\" or \"text\", says what its columns are");

	columns = options->copybook != NULL ?
				  survey_copybook(options) :
				  haul_survey_delimited(
					  haul_sources_from_path(source, GetUserId(), false), options);

	initStringInfo(&statement);
	appendStringInfo(&statement, "CREATE TABLE %s (",
					 quote_identifier(table_name(source)));
	foreach(cell, columns)
	{
		const HaulSurveyedColumn *column = lfirst(cell);

		appendStringInfo(&statement, "\n    %s %s%s", quote_identifier(column->name),
						 format_type_with_typemod(column->type, column->typmod),
						 lnext(columns, cell) != NULL ? "," : "");
		if (column->note != NULL)
			appendStringInfo(&statement, " -- %s", column->note);
	}
	appendStringInfoString(&statement, "\n)");
	PG_RETURN_TEXT_P(cstring_to_text(statement.data));
}
