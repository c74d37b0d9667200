/*
 * passage.c
 *		Choose the form in which a query's rows go into a load.
 *
 * Binary is quickest on both sides.  CSV is for where a type has no binary form that
 * the target could take, and where a user may have to read a record or its options.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/document.h"
#include "format/conversion.h"
#include "format/input.h"
#include "transfer/passage.h"

static bool
can_be_binary(TupleDesc fields, Oid target)
{
	for (int i = 0; i < fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);
		AttrNumber column = get_attnum(target, NameStr(field->attname));

		if (!haul_conversion_has_plain_binary(field->atttypid) ||
			(column > 0 && field->atttypid != TEXTOID &&
			 field->atttypid != VARCHAROID &&
			 haul_input_find_cast(field->atttypid, get_atttype(target, column), -1) ==
				 NULL))
			return false;
	}
	return true;
}

/* Those that say how records are written are ours to set. */
static void
check_options(Jsonb *given)
{
	static const char *const ours[] = {
		"format", "delimiter", "quote",		 "escape",		"null",
		"header", "skip",	   "empty_rows", "compression", "lob_dir"};

	for (size_t i = 0; i < lengthof(ours); i++)
	{
		if (haul_document_member(given, ours[i]) != NULL)
			haul_argument_refuse(psprintf(
				"option \"%s\" is for a file, and the transfer has no \"output_file\"",
				ours[i]));
	}
}

HaulPassage
haul_passage_choose(const HaulLoadRequest *request, TupleDesc fields,
					bool may_be_binary, const char *encoding)
{
	Jsonb *given = haul_document_options(request->options);
	HaulPassage passage = {{{"the query", fields}}};

	check_options(given);
	haul_told_input_fit(request, &passage.told);
	passage.is_binary = may_be_binary && encoding == NULL &&
						haul_document_keys(given) == NIL &&
						!haul_load_keeps_records(request) &&
						can_be_binary(passage.told.fields.desc, request->target);
	passage.told.options = haul_passage_options(passage.is_binary, encoding);
	return passage;
}

Jsonb *
haul_passage_options(bool is_binary, const char *encoding)
{
	return haul_document_with_string(
		haul_document_parse(
			is_binary ?
				"{\"format\": \"binary\", \"compression\": \"none\"}" :
				"{\"format\": \"csv\", \"compression\": \"none\", \"header\": true, \"delimiter\": \",\", \"empty_rows\": \"keep\"}"),
		"encoding", encoding != NULL ? encoding : GetDatabaseEncodingName());
}

static bool
fits_natively(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID ||
		   type == FLOAT8OID || type == BYTEAOID;
}

/*
 * A DATE has no infinity, a DECIMAL no NaN and a VARCHAR only 64 kB, so text stands in.
 */
HaulSpec *
haul_passage_specify_file(TupleDesc values, Jsonb *options, const char *path)
{
	TupleDesc fields = haul_spec_usual_fields(values);
	Jsonb *given = haul_document_member(options, HAUL_COLUMN_OPTIONS);
	const char *format = haul_document_string(options, "format");
	bool is_hirdb = format == NULL || pg_strcasecmp(format, "hirdb") == 0;
	List *names = NIL;
	Jsonb *usual;

	for (int i = 0; is_hirdb && i < fields->natts; i++)
	{
		char *name = pstrdup(NameStr(TupleDescAttr(fields, i)->attname));
		Oid type = TupleDescAttr(fields, i)->atttypid;

		if (fits_natively(type) ||
			haul_document_keys(haul_document_member(given, name)) != NIL)
			continue;
		if (type_is_array(type))
			haul_spec_set_field(fields, i, name, TEXTOID, -1);
		names = lappend(names, name);
	}

	usual =
		haul_document_with_string(haul_document_with_string(NULL, "format", "hirdb"),
								  "encoding", GetDatabaseEncodingName());
	return haul_spec_create(values, fields,
							haul_spec_with_stored_type(
								haul_document_merge(usual, options), names, "BINARY"),
							path);
}
