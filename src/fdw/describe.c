/*
 * describe.c
 *		The SQL function haul.describe(): the table that fits a file, manifest or
 *		copybook.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/document.h"
#include "fdw/survey.h"
#include "format/conversion.h"
#include "format/fields.h"
#include "io/paths.h"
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
survey_copybook(const HaulRights *rights, const HaulOptions *options)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, haul_copybook_read(rights, options->copybook, options)->items)
	{
		const HaulItem *item = lfirst(cell);
		HaulScalar scalar = haul_fields_item_scalar(item, &options->values);
		HaulDefinedColumn *column;

		if (item->column == NULL || item->children != NIL)
			continue;

		column = palloc(sizeof(HaulDefinedColumn));
		*column =
			(HaulDefinedColumn){.name = item->column, .note = redefinition_note(item)};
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
	const char *name = haul_path_name(path);

	return haul_definition_plain_name(pnstrdup(name, strcspn(name, ".*?[")), "loaded");
}

static List *
survey(const char *source, Jsonb *object)
{
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	HaulSources *sources = NULL;
	const HaulOptions *options;
	const HaulTold *told;

	if (is_named_as_copybook(source))
		object = haul_document_merge(
			haul_document_with_string(NULL, "copybook", source), object);
	if (haul_document_member(object, "copybook") == NULL)
	{
		sources = haul_sources_from_path(rights, source, false);
		if (haul_manifest_is_wanted(object) &&
			(told = haul_told_by_sources(sources)) != NULL)
			return haul_definition_of_told(told);
	}

	options = haul_options_read(NULL, object);
	if (sources == NULL)
		return survey_copybook(rights, options);
	if (!haul_format_is_delimited(options->format))
		haul_argument_refuse(
			"only a manifest, a copybook, or a file in format \"csv\" or \"text\", says what its columns are");
	return haul_survey_delimited(sources, options);
}

PG_FUNCTION_INFO_V1(haul_describe);

Datum
haul_describe(PG_FUNCTION_ARGS)
{
	char *source = haul_argument_string(fcinfo, 0);
	Jsonb *object =
		haul_document_options(PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1));

	if (source == NULL)
		haul_argument_refuse("\"source\" cannot be null");
	PG_RETURN_TEXT_P(cstring_to_text(
		psprintf("CREATE TABLE %s %s", quote_identifier(table_name(source)),
				 haul_definition_column_list(survey(source, object)))));
}
