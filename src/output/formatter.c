/*
 * formatter.c
 *		Set up the columns of a file that is to be written, whatever its format.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "format/fields.h"
#include "format/header.h"
#include "io/rights.h"
#include "output/formatter.h"
#include "value/charset.h"

static HaulFieldFormat *
describe_fields(HaulFormatter *formatter, TupleDesc fields)
{
	const HaulOptions *options = formatter->options;
	HaulFields work = {.options = options, .dialect = &formatter->dialect};
	HaulFieldFormat *formats = palloc0(sizeof(HaulFieldFormat) * fields->natts);
	ListCell *cell;

	foreach(cell, haul_options_columns(options))
		haul_header_column_number(&(HaulRowType){"result", fields}, lfirst(cell));

	if (options->copybook != NULL)
		work.copybook = haul_copybook_read(haul_rights_of(GetUserId(), HAUL_READ, NULL),
										   options->copybook, options);

	for (int i = 0; i < fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);
		HaulFileColumn *column = palloc(sizeof(HaulFileColumn));

		*column =
			(HaulFileColumn){NameStr(field->attname),
							 field->atttypid,
							 field->atttypmod,
							 field->attnotnull,
							 field,
							 haul_options_for_column(options, NameStr(field->attname))};
		if (column->options.type != NULL && options->format <= HAUL_FORMAT_BINARY)
			haul_argument_refuse(
				"to write a column as another type in this format, cast it in the query");
		formatter->columns[i].force_quote = column->options.force_quote;
		work.columns = lappend(work.columns, column);
	}

	haul_dialect_init(&formatter->dialect, options);
	haul_fields_describe(&work, formats);
	return formats;
}

/* The reader joins a repeating field's elements with commas. */
static void
check_element(const HaulOutColumn *column)
{
	if (column->format->repetition.ndims > 0 &&
		!haul_print_is_delimited_by_commas(column->printer->type))
		haul_formatter_refuse(
			ERRCODE_FEATURE_NOT_SUPPORTED,
			psprintf(
				"column \"%s\" is an array of %s, which could not be read back from a repeating field",
				column->name, format_type_be(column->printer->type)),
			"Cast it to text in the query.");
}

HaulFormatter *
haul_formatter_create(TupleDesc values, TupleDesc fields, const HaulOptions *options)
{
	HaulFormatter *formatter = palloc0(sizeof(HaulFormatter));
	const HaulDialect *dialect = &formatter->dialect;
	const HaulFieldFormat *formats;
	int server = GetDatabaseEncoding();

	formatter->options = options;
	formatter->ncolumns = values->natts;
	formatter->columns = palloc0(sizeof(HaulOutColumn) * values->natts);
	formats = describe_fields(formatter, fields);

	for (int i = 0; i < values->natts; i++)
	{
		HaulOutColumn *column = &formatter->columns[i];
		const HaulFieldFormat *format = column->format = &formats[i];
		Oid type = TupleDescAttr(values, i)->atttypid;

		column->name = NameStr(TupleDescAttr(fields, i)->attname);
		column->printer = haul_printer_create(
			format->repetition.ndims > 0 ? get_base_element_type(type) : type);
		check_element(column);
		column->is_number = TypeCategory(column->printer->type) == TYPCATEGORY_NUMERIC;
		column->is_lob = format->lob_dir != NULL || format->makes_large_object;
		if (format->scalar.kind <= HAUL_KIND_CHARACTERS)
			column->transcoder =
				haul_transcoder_create(server, &format->scalar.encoding);
		if (format->lob_is_text)
			column->lob_transcoder =
				haul_transcoder_create(server, &format->lob_encoding);
	}
	if (dialect->is_recoded)
		formatter->recoder = haul_transcoder_create(PG_UTF8, &dialect->file_encoding);

	if (haul_format_is_delimited(options->format))
		haul_delimited_prepare(formatter);
	else if (options->format == HAUL_FORMAT_BINARY)
		haul_binary_prepare(formatter);
	else if (options->format == HAUL_FORMAT_FIXED)
		haul_positions_prepare(formatter);
	else
		haul_sequence_prepare(formatter);
	return formatter;
}

/* It needs the privilege that the same call in SQL would. */
static Datum
read_large_object(Datum object)
{
	if (!haul_compat_may_execute(F_LO_GET_OID))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, "lo_get");
	return OidFunctionCall1(F_LO_GET_OID, object);
}

static HaulField
write_lob_file(HaulFormatter *formatter, const HaulOutColumn *column, Datum value)
{
	HaulField contents = column->format->lob_is_text ?
							 haul_transcode(column->lob_transcoder,
											haul_printer_text(column->printer, value)) :
							 haul_print_contents(column->format->makes_large_object ?
													 read_large_object(value) :
													 value);
	char *name =
		haul_lob_file_write(&formatter->lobs, formatter->column,
							haul_transcoder_mark(column->lob_transcoder), contents);

	return (HaulField){name, (int) strlen(name)};
}

HaulField
haul_formatter_text(HaulFormatter *formatter, Datum value)
{
	const HaulOutColumn *column = &formatter->columns[formatter->column];
	char *text;

	if (likely(!column->is_lob))
		return haul_printer_text(column->printer, value);
	if (column->format->lob_dir != NULL)
		return write_lob_file(formatter, column, value);

	text = OidOutputFunctionCall(F_BYTEAOUT, read_large_object(value));
	return (HaulField){text, (int) strlen(text)};
}

HaulField
haul_formatter_bytes(HaulFormatter *formatter, Datum value)
{
	const HaulOutColumn *column = &formatter->columns[formatter->column];

	if (column->format->scalar.kind != HAUL_KIND_BYTES)
		return haul_transcode(column->transcoder,
							  haul_formatter_text(formatter, value));
	return haul_print_contents(column->is_lob ? read_large_object(value) : value);
}

void
haul_formatter_refuse(int code, const char *message, const char *hint)
{
	ereport(ERROR, (errcode(code), errmsg_internal("%s", message),
					hint != NULL ? errhint("%s", hint) : 0));
}

/* Only by means that cannot fail, since an error is being raised.  Else it is NULL. */
static const char *
show(const HaulFormatter *formatter, int number)
{
	HaulPrinter *printer = formatter->columns[number].printer;
	const char *bytes = DatumGetPointer(formatter->values[number]);
	char text[HAUL_PRINT_ROOM];
	char *end;

	if (formatter->isnull[number] ||
		formatter->columns[number].format->repetition.ndims > 0)
		return NULL;
	if (printer->is_string && !VARATT_IS_EXTERNAL(bytes) &&
		!VARATT_IS_COMPRESSED(bytes))
		return haul_charset_printable(
			VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes), HAUL_MAX_SHOWN_BYTES);
	if (printer->print_short != NULL &&
		(end = printer->print_short(printer, formatter->values[number], text)) != NULL)
		return pnstrdup(text, end - text);
	return NULL;
}

/* A process does not know the number of its row, so the first column stands for it. */
void
haul_formatter_describe(void *argument)
{
	const HaulFormatter *formatter = argument;
	const char *first;
	const char *value;

	if (formatter->values == NULL || formatter->column >= formatter->ncolumns)
		return;

	first = formatter->column > 0 ? show(formatter, 0) : NULL;
	value = show(formatter, formatter->column);
	errcontext("pg_haul extract%s, column %s%s",
			   first != NULL ? psprintf(" of the row with %s \"%s\"",
										formatter->columns[0].name, first) :
							   "",
			   formatter->columns[formatter->column].name,
			   value != NULL ? psprintf(": \"%s\"", value) : "");
}
