/*
 * casts.c
 *		Make an expression's casts from text read numbers and dates as a field is read.
 *
 * The server's cast would take 03/04/2026 by DateStyle, whatever "date_format" says,
 * and 1.250 for 1.25 in any file.  So it is replaced by a call of haul.read_number() or
 * haul.read_spelled(), with the field's options.  Only the first is portable, since a
 * date can be "today".
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "format/split.h"
#include "load/casts.h"
#include "value/spelling.h"
#include "value/zone.h"

typedef enum Argument
{
	ARG_VALUE,
	ARG_LIKE,
	ARG_DECIMAL,
	ARG_THOUSANDS,
	ARG_DATE_FORMAT,
	ARG_TIMESTAMP_FORMAT,
	ARG_TIME_ZONE,
	ARG_DOUBTS_POINT = ARG_DATE_FORMAT /* for a number, in place of those three */
} Argument;

typedef struct Rewriting
{
	const HaulScope *scope;
	const HaulOptions *options;
	HaulShaping *shaping;
} Rewriting;

typedef struct Reading
{
	HaulSpeller spelling;
	bool always_doubts; /* its doubts_point, whatever the input */
	pg_tz *zone;		/* or NULL */
	HaulCodec codec;
	StringInfoData text; /* padded, as the codec needs */
	StringInfoData respelled;
} Reading;

/*
 * The first that the expression reads, of those that are still as the input has them.
 */
static const HaulSourceField *
find_text_field(const HaulScope *scope, Node *node)
{
	ListCell *used;
	ListCell *cell;

	foreach(used, pull_var_clause(node, 0))
	{
		const Var *variable = lfirst(used);

		foreach(cell, variable->varno != INNER_VAR ? scope->fields : NIL)
		{
			const HaulSourceField *field = lfirst(cell);

			if (field->place == variable->varattno &&
				(field->type == BYTEAOID ||
				 TypeCategory(field->type) == TYPCATEGORY_STRING))
				return field;
		}
	}
	return NULL;
}

static bool
only_cuts(Oid function)
{
	static const Oid cutters[] = {F_BTRIM_TEXT,
								  F_BTRIM_TEXT_TEXT,
								  F_LTRIM_TEXT,
								  F_LTRIM_TEXT_TEXT,
								  F_RTRIM_TEXT,
								  F_RTRIM_TEXT_TEXT,
								  F_SUBSTR_TEXT_INT4,
								  F_SUBSTR_TEXT_INT4_INT4,
								  F_SUBSTRING_TEXT_INT4,
								  F_SUBSTRING_TEXT_INT4_INT4,
								  F_LEFT,
								  F_RIGHT,
								  F_SPLIT_PART};

	for (size_t i = 0; i < lengthof(cutters); i++)
	{
		if (function == cutters[i])
			return true;
	}
	return false;
}

/* Anything else, such as replace(), may have put a number in the server's spelling. */
static bool
may_change_marks(Node *node, void *unused)
{
	if (node == NULL || IsA(node, Var) || IsA(node, Const))
		return false;
	if (IsA(node, FuncExpr))
		return !only_cuts(((FuncExpr *) node)->funcid) ||
			   may_change_marks(linitial(((FuncExpr *) node)->args), NULL);
	if (IsA(node, CaseExpr))
	{
		ListCell *cell;

		foreach(cell, ((CaseExpr *) node)->args)
		{
			if (may_change_marks((Node *) lfirst_node(CaseWhen, cell)->result, NULL))
				return true;
		}
		return may_change_marks((Node *) ((CaseExpr *) node)->defresult, NULL);
	}
	return !(IsA(node, RelabelType) || IsA(node, CoalesceExpr) ||
			 IsA(node, NullIfExpr)) ||
		   expression_tree_walker(node, may_change_marks, NULL);
}

static Const *
make_option(const char *value)
{
	return makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
					 value != NULL ? CStringGetTextDatum(value) : (Datum) 0,
					 value == NULL, false);
}

/* The input's dialect is not known yet, and may differ from one source to the next. */
static Node *
make_doubt(HaulShaping *shaping, const HaulSpeller *spelling)
{
	if (spelling->doubts_point || spelling->marks_are_stated)
		return makeBoolConst(false, false);
	shaping->doubt_column = (AttrNumber) (shaping->desc->natts + 1);
	return (Node *) makeVar(1, shaping->doubt_column, BOOLOID, -1, InvalidOid, 0);
}

static Node *
make_call(char *function, const CoerceViaIO *cast, const HaulValueOptions *options,
		  List *more)
{
	List *arguments = list_concat(
		list_make4(coerce_to_specific_type(NULL, (Node *) cast->arg, TEXTOID, "a cast"),
				   makeNullConst(cast->resulttype, -1, InvalidOid),
				   make_option(options->decimal), make_option(options->thousands)),
		more);
	Oid types[FUNC_MAX_ARGS];
	Oid found;

	for (int i = 0; i < list_length(arguments); i++)
		types[i] = i == ARG_LIKE ? ANYELEMENTOID : exprType(list_nth(arguments, i));
	found = LookupFuncName(list_make2(makeString("haul"), makeString(function)),
						   list_length(arguments), types, true);
	if (!OidIsValid(found))
		haul_catalog_report_altered(function);
	return (Node *) makeFuncExpr(found, cast->resulttype, arguments, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

static Node *
rewrite(Node *node, void *argument)
{
	const Rewriting *rewriting = argument;
	const CoerceViaIO *cast;
	const HaulSourceField *field;
	HaulValueOptions options;
	HaulSpeller spelling;

	node = expression_tree_mutator(node, rewrite, argument);
	if (node == NULL || !IsA(node, CoerceViaIO))
		return node;
	cast = (CoerceViaIO *) node;
	if (TypeCategory(exprType((Node *) cast->arg)) != TYPCATEGORY_STRING ||
		(field = find_text_field(rewriting->scope, (Node *) cast->arg)) == NULL)
		return node;

	options = haul_options_for_column(rewriting->options, field->name);
	haul_spelling_init(&spelling, cast->resulttype, &options);
	if (spelling.kind == HAUL_SPELLS_NOTHING)
		return node;

	if (!haul_spelling_is_number(spelling.kind))
		return make_call("read_spelled", cast, &options,
						 list_make3(make_option(options.date_format),
									make_option(options.timestamp_format),
									make_option(options.time_zone)));
	if (may_change_marks((Node *) cast->arg, NULL))
		return node;
	return make_call("read_number", cast, &options,
					 list_make1(make_doubt(rewriting->shaping, &spelling)));
}

Node *
haul_casts_follow_options(Node *expression, const HaulScope *scope,
						  const HaulOptions *options, HaulShaping *shaping)
{
	return rewrite(expression, &(Rewriting){scope, options, shaping});
}

/* A load gives constants for the options, so this is done once. */
static Reading *
prepare_reading(FunctionCallInfo fcinfo, Argument last_option)
{
	FmgrInfo *call = fcinfo->flinfo;
	Oid type = get_fn_expr_rettype(call);
	char *given[ARG_TIME_ZONE + 1] = {0};
	bool lasts = true;
	MemoryContext old_context;
	Reading *reading;
	TupleDesc desc;

	for (int i = ARG_DECIMAL; i <= (int) last_option; i++)
	{
		given[i] = haul_argument_string(fcinfo, i);
		lasts &= call->fn_expr != NULL && IsA(call->fn_expr, FuncExpr) &&
				 IsA(list_nth(((FuncExpr *) call->fn_expr)->args, i), Const);
	}

	old_context = MemoryContextSwitchTo(lasts ? call->fn_mcxt : CurrentMemoryContext);
	reading = palloc0(sizeof(Reading));
	haul_spelling_init(
		&reading->spelling, type,
		&(HaulValueOptions){.decimal = given[ARG_DECIMAL],
							.thousands = given[ARG_THOUSANDS],
							.date_format = given[ARG_DATE_FORMAT],
							.timestamp_format = given[ARG_TIMESTAMP_FORMAT]});
	if (reading->spelling.kind == HAUL_SPELLS_NOTHING)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("type %s is neither a number nor a date",
							   format_type_be(type))));

	reading->always_doubts = reading->spelling.doubts_point;
	if (given[ARG_TIME_ZONE] != NULL)
		reading->zone = haul_zone_find(given[ARG_TIME_ZONE]);
	desc = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(desc, 1, NULL, type, -1, 0);
	TupleDescAttr(desc, 0)->attstorage = TYPSTORAGE_PLAIN;
	haul_codec_init(&reading->codec, TupleDescAttr(desc, 0), type, -1, NIL);
	initStringInfo(&reading->text);
	initStringInfo(&reading->respelled);
	MemoryContextSwitchTo(old_context);
	call->fn_extra = lasts ? reading : NULL;
	return reading;
}

static Datum
read_value(FunctionCallInfo fcinfo, Argument last_option, bool doubts_point)
{
	Reading *reading = fcinfo->flinfo->fn_extra != NULL ?
						   fcinfo->flinfo->fn_extra :
						   prepare_reading(fcinfo, last_option);
	HaulCodec *codec = &reading->codec;
	const text *given;
	HaulField field;
	Datum value;

	if (PG_ARGISNULL(ARG_VALUE))
		PG_RETURN_NULL();

	given = PG_GETARG_TEXT_PP(ARG_VALUE);
	resetStringInfo(&reading->text);
	appendBinaryStringInfo(&reading->text, VARDATA_ANY(given),
						   (int) VARSIZE_ANY_EXHDR(given));
	enlargeStringInfo(&reading->text, HAUL_TEXT_PADDING);
	field = (HaulField){reading->text.data, reading->text.len};
	haul_split_trim(&field, HAUL_TRIM_BOTH);
	reading->spelling.doubts_point = reading->always_doubts || doubts_point;
	haul_spelling_apply(&reading->spelling, &field, &reading->respelled);

	if (haul_spelling_is_number(reading->spelling.kind) && field.len > 0)
	{
		char *end = palloc(haul_codec_room(codec, field.len));

		if (codec->parse(codec, 1, &(HaulCells){&field, 1, &value, 1, &end}) == 0)
			return value;
	}
	return haul_zone_input(reading->zone, &codec->input,
						   pnstrdup(field.data, field.len), codec->input_param, -1);
}

PG_FUNCTION_INFO_V1(haul_read_spelled);

Datum
haul_read_spelled(PG_FUNCTION_ARGS)
{
	return read_value(fcinfo, ARG_TIME_ZONE, false);
}

PG_FUNCTION_INFO_V1(haul_read_number);

Datum
haul_read_number(PG_FUNCTION_ARGS)
{
	return read_value(fcinfo, ARG_THOUSANDS,
					  !PG_ARGISNULL(ARG_DOUBTS_POINT) &&
						  PG_GETARG_BOOL(ARG_DOUBTS_POINT));
}
