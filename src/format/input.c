/*
 * input.c
 *		Make a value of a decoded field, through the server's own functions.
 */
#include "postgres.h"

#include "common/string.h"
#include "mb/pg_wchar.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/settings.h"
#include "format/input.h"
#include "io/file.h"
#include "value/zone.h"

#define OTHER_TYPE_HINT                                                                \
	"If the file has another type there, name it with the option \"type\"."

Expr *
haul_input_find_cast(Oid from, Oid to, int32 typmod)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);
	Node *cast;

	value->typeId = from;
	value->typeMod = -1;
	value->collation = get_typcollation(from);
	cast = coerce_to_target_type(NULL, (Node *) value, from, to, typmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	assign_expr_collations(NULL, cast);
	return (Expr *) cast;
}

static pg_tz *
zone_for(const HaulFieldFormat *format, Oid type)
{
	return format->time_zone != NULL && haul_zone_matters_to(type) ?
			   haul_zone_find(format->time_zone) :
			   NULL;
}

void
haul_input_init(HaulInput *input, const HaulFieldFormat *format, Oid type, int32 typmod)
{
	Oid read_as;
	Oid function;

	*input = (HaulInput){.format = format,
						 .type = type,
						 .is_domain = get_typtype(type) == TYPTYPE_DOMAIN,
						 .max_lob_size = haul_max_record_size * 1024,
						 .encoding = HAUL_FOREIGN_ENCODING,
						 .column_zone = zone_for(format, type)};

	/* A domain's constraints are for the session's zone, so they are checked apart. */
	if (input->column_zone != NULL)
		type = getBaseTypeAndTypmod(type, &typmod);
	read_as = OidIsValid(format->file_type) ? format->file_type : type;
	input->typmod = OidIsValid(format->file_type) ? format->file_typmod : typmod;
	input->field_zone = zone_for(format, read_as);

	if (haul_field_format_is_binary(format))
		getTypeBinaryInputInfo(read_as, &function, &input->parameter);
	else
		getTypeInputInfo(read_as, &function, &input->parameter);
	fmgr_info(function, &input->function);

	if (format->scalar.kind == HAUL_KIND_SENT && !get_typbyval(read_as) &&
		(format->scalar.encoding.id == pg_get_client_encoding() ||
		 PrepareClientEncoding(format->scalar.encoding.id) == 0))
		input->encoding = format->scalar.encoding.id;

	if (format->lob_is_text)
	{
		input->lob_charset = palloc(sizeof(HaulCharset));
		haul_charset_init(input->lob_charset, &format->lob_encoding);
	}

	if (format->makes_large_object)
		read_as = OIDOID;
	if (OidIsValid(format->file_type))
	{
		input->cast = ExecInitExpr(
			expression_planner(haul_input_find_cast(read_as, type, typmod)), NULL);
		input->context = CreateStandaloneExprContext();
	}
}

typedef struct Receipt
{
	HaulInput *input;
	StringInfo bytes;
} Receipt;

static Datum
call_receive(void *argument)
{
	HaulInput *input = ((Receipt *) argument)->input;

	return ReceiveFunctionCall(&input->function, ((Receipt *) argument)->bytes,
							   input->parameter, input->typmod);
}

/* Those of jsonb, tsvector and others refuse bad bytes with no SQLSTATE. */
static bool
is_raised_by_receive_function(MemoryContext context)
{
	MemoryContext old_context = MemoryContextSwitchTo(context);
	ErrorData *error = CopyErrorData();
	bool result = error->funcname != NULL && pg_str_endswith(error->funcname, "recv");

	FreeErrorData(error);
	MemoryContextSwitchTo(old_context);
	return result;
}

/* Bad or missing bytes are the record's fault, not the server's or a connection's. */
static void
blame_field(void *context)
{
	if (geterrcode() == ERRCODE_PROTOCOL_VIOLATION)
		errmsg("the field is shorter than a value of its type");
	else if (geterrcode() != ERRCODE_INTERNAL_ERROR ||
			 !is_raised_by_receive_function(context))
		return;
	errcode(ERRCODE_INVALID_BINARY_REPRESENTATION);
	errhint(OTHER_TYPE_HINT);
}

static Datum
receive(HaulInput *input, const HaulField *field)
{
	ErrorContextCallback callback = {error_context_stack, blame_field,
									 CurrentMemoryContext};
	StringInfoData bytes = {palloc(field->len + 1), field->len, field->len + 1};
	Datum value;

	memcpy(bytes.data, field->data, field->len);
	bytes.data[field->len] = '\0';
	error_context_stack = &callback;
	value =
		haul_encoding_call(input->encoding, call_receive, &(Receipt){input, &bytes});
	error_context_stack = callback.previous;
	if (bytes.cursor != bytes.len)
		ereport(ERROR, (errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
						errmsg("the field is longer than a value of its type"),
						errhint(OTHER_TYPE_HINT)));
	pfree(bytes.data);
	return value;
}

static void
suggest_null_option(void *text)
{
	static const char *const words[] = {"n/a", "#n/a", "na", "null", "none",
										"nil", "-",	   "?",	 "\\n"};

	for (size_t i = 0; i < lengthof(words); i++)
	{
		if (pg_strcasecmp(text, words[i]) == 0 &&
			geterrcode() != ERRCODE_QUERY_CANCELED)
			errhint("If that stands for no value, say so with the option \"null\".");
	}
}

static Datum
read_text(HaulInput *input, const HaulField *field)
{
	ErrorContextCallback callback = {error_context_stack, suggest_null_option,
									 pnstrdup(field->data, field->len)};
	Datum value;

	if (input->format->is_typed)
		error_context_stack = &callback;
	value = haul_zone_input(input->field_zone, &input->function, callback.arg,
							input->parameter, input->typmod);
	error_context_stack = callback.previous;
	return value;
}

static Datum
read_lob(HaulInput *input, const HaulField *name)
{
	bytea *contents =
		haul_file_read_lob(input->format->lob_rights, input->format->lob_dir,
						   pnstrdup(name->data, name->len), input->max_lob_size);
	StringInfoData text;

	if (!input->format->lob_is_text)
		return PointerGetDatum(contents);

	initStringInfo(&text);
	haul_charset_convert(input->lob_charset, VARDATA(contents),
						 (int) (VARSIZE(contents) - VARHDRSZ), &text);
	pfree(contents);
	return haul_zone_input(input->field_zone, &input->function, text.data,
						   input->parameter, input->typmod);
}

/* It needs the privilege that the same call in SQL would. */
static Datum
make_large_object(Datum contents)
{
	if (!haul_compat_may_execute(F_LO_FROM_BYTEA))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, "lo_from_bytea");
	return OidFunctionCall2(F_LO_FROM_BYTEA, ObjectIdGetDatum(InvalidOid), contents);
}

static void
check_domain(HaulInput *input, Datum value, bool isnull)
{
	if (input->is_domain)
		domain_check(value, isnull, input->type, &input->domain_cache,
					 input->function.fn_mcxt);
}

static Datum
run_cast(void *argument)
{
	HaulInput *input = argument;
	bool isnull;
	Datum value = ExecEvalExpr(input->cast, input->context, &isnull);

	if (isnull)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("the cast to type %s gave NULL", format_type_be(input->type))));
	return value;
}

Datum
haul_input_call(HaulInput *input, const HaulField *field)
{
	const HaulFieldFormat *format = input->format;
	Datum value;

	if (field->data == NULL)
	{
		check_domain(input, 0, true);
		return 0;
	}

	if (format->lob_dir != NULL)
		value = read_lob(input, field);
	else if (haul_field_format_is_binary(format))
		value = receive(input, field);
	else
		value = read_text(input, field);
	if (format->makes_large_object)
		value = make_large_object(value);

	if (input->cast != NULL)
	{
		input->context->caseValue_datum = value;
		input->context->caseValue_isNull = false;
		value = haul_zone_call(input->column_zone, run_cast, input);
	}
	if (input->column_zone != NULL)
		check_domain(input, value, false);
	return value;
}
