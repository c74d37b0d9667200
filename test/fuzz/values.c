/*
 * values.c
 *		Check the native parsers and printers against the server's own functions.
 *
 * Each gets exactly the room that it is promised, with a red zone after that.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"

#include "common/document.h"
#include "fuzz/harness.h"
#include "value/charset.h"
#include "value/print.h"
#include "value/spelling.h"

#define MAX_SHOWN_BYTES 200

typedef struct Subject
{
	Oid type;
	HaulCodec codec;
	HaulPrinter *printer;

	HaulValueOptions options;
	HaulSpeller speller;
	HaulField field;
	Datum value;
} Subject;

static const char *
shown(HaulField field)
{
	return haul_charset_printable(field.data, field.len, MAX_SHOWN_BYTES);
}

/* The setting's "type", with its codec and printer kept from case to case. */
static Subject *
subject_of(FunctionCallInfo fcinfo)
{
	Subject *subject = fcinfo->flinfo->fn_extra;
	FormData_pg_attribute column = {0};
	MemoryContext old_context;
	int32 typmod;

	if (subject != NULL)
		return subject;
	old_context = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	subject = fcinfo->flinfo->fn_extra = palloc0(sizeof(Subject));
	typenameTypeIdAndMod(
		NULL, typeStringToTypeName(haul_document_string(FUZZ_SETTING(), "type")),
		&subject->type, &typmod);
	get_typlenbyvalalign(subject->type, &column.attlen, &column.attbyval,
						 &column.attalign);
	column.attstorage = get_typstorage(subject->type);
	haul_codec_init(&subject->codec, &column, subject->type, typmod, NIL);
	subject->printer = haul_printer_create(subject->type);
	MemoryContextSwitchTo(old_context);
	return subject;
}

/* The bytes that the native parser makes of it, or none if that declines. */
static HaulField
parse_natively(const Subject *subject, HaulField field)
{
	char *start = fuzz_fenced(haul_codec_room(&subject->codec, field.len));
	char *end = start;
	Datum value;
	HaulCells cells = {&field, 1, &value, 1, &end};

	field.data = fuzz_fenced_copy(field.data, field.len, HAUL_TEXT_PADDING);
	if (subject->codec.parse(&subject->codec, 1, &cells) != 0)
		return (HaulField){NULL};
	return (HaulField){start, (int) (end - start)};
}

static void
call_input_function(void *argument)
{
	Subject *subject = argument;

	subject->value = InputFunctionCall(
		&subject->codec.input, pnstrdup(subject->field.data, subject->field.len),
		subject->codec.input_param, subject->codec.typmod);
}

static bool
is_same(HaulField a, HaulField b)
{
	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

/* Do these bytes stand for subject->field, by the input function? */
static void
confirm(Subject *subject, HaulField native)
{
	const HaulCodec *codec = &subject->codec;
	Size room = 2 * haul_codec_room(codec, native.len);
	char *start = palloc(room);
	const char *end;

	if (!fuzz_attempt(call_input_function, subject))
		elog(ERROR, "only the native parser takes \"%s\"", shown(subject->field));
	end = haul_codec_append(codec, subject->value, start, start + room);
	if (end == NULL || !is_same(native, (HaulField){start, (int) (end - start)}))
		elog(ERROR, "the native parser misreads \"%s\"", shown(subject->field));
}

static void
confirm_printer(Subject *subject)
{
	HaulField printed = haul_printer_text(subject->printer, subject->value);
	const char *expected =
		OutputFunctionCall(&subject->printer->output, subject->value);

	if (!is_same(printed, (HaulField){expected, (int) strlen(expected)}))
		elog(ERROR, "the native printer gives \"%s\" for \"%s\"", shown(printed),
			 expected);
}

PG_FUNCTION_INFO_V1(fuzz_value);

Datum
fuzz_value(PG_FUNCTION_ARGS)
{
	Subject *subject = subject_of(fcinfo);
	HaulField native;

	/* No parser gets text that has not been verified. */
	subject->field = FUZZ_DATA();
	if (!pg_verifymbstr(subject->field.data, subject->field.len, true))
		PG_RETURN_BOOL(false);

	native = parse_natively(subject, subject->field);
	if (native.data == NULL)
		PG_RETURN_BOOL(false);
	confirm(subject, native);
	confirm_printer(subject);
	PG_RETURN_BOOL(true);
}

/* Takes a line off the field.  NULL if that is empty. */
static char *
take_line(HaulField *field)
{
	const char *line = field->data;
	const char *end = memchr(line, '\n', field->len);

	if (end == NULL)
		return NULL;
	field->data = end + 1;
	field->len -= (int) (field->data - line);
	return end > line ? pnstrdup(line, end - line) : NULL;
}

static void
respell(void *argument)
{
	Subject *subject = argument;
	HaulField field = subject->field;
	StringInfo room = makeStringInfo();

	haul_spelling_check(&subject->options);
	haul_spelling_init(&subject->speller, subject->type, &subject->options);

	field.data = subject->field.data =
		fuzz_fenced_copy(field.data, field.len, HAUL_TEXT_PADDING);
	if (!subject->speller.is_container)
		haul_spelling_try(&subject->speller, &field,
						  fuzz_fenced(field.len + HAUL_SPELLING_GROWTH));
	haul_spelling_apply(&subject->speller, &subject->field, room);
}

PG_FUNCTION_INFO_V1(fuzz_spelling);

/* The data is a line for each of two options, and then the value. */
Datum
fuzz_spelling(PG_FUNCTION_ARGS)
{
	Subject *subject = subject_of(fcinfo);
	HaulField field = FUZZ_DATA();
	HaulField native;
	char *first;
	char *second;

	if (!pg_verifymbstr(field.data, field.len, true))
		PG_RETURN_BOOL(false);
	first = take_line(&field);
	second = take_line(&field);
	subject->field = field;
	subject->options =
		TypeCategory(subject->type) == TYPCATEGORY_NUMERIC ?
			(HaulValueOptions){.decimal = first, .thousands = second} :
			(HaulValueOptions){.date_format = first, .timestamp_format = second};
	if (!fuzz_attempt(respell, subject))
		PG_RETURN_BOOL(false);

	/* A load may skip the respelling of what the native parser takes as it is. */
	if (!haul_spelling_agrees_with_parser(&subject->speller) ||
		(native = parse_natively(subject, field)).data == NULL)
		native = parse_natively(subject, subject->field);
	if (native.data != NULL)
		confirm(subject, native);
	PG_RETURN_BOOL(native.data != NULL);
}
