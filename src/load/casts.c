/*
 * casts.c
 *		Make an expression's casts from text read numbers and dates as a field is read.
 *
 * The server's cast would take 03/04/2026 by DateStyle, whatever "date_format" says.
 * So it is replaced by a call of haul.read_spelled(), with the field's options.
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
	NUMBER_OF_ARGUMENTS
} Argument;

typedef struct Rewriting
{
	const HaulScope *scope;
	const HaulOptions *options;
} Rewriting;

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

static Node *
make_call(const CoerceViaIO *cast, const HaulValueOptions *options)
{
	const Oid types[NUMBER_OF_ARGUMENTS] = {TEXTOID, ANYELEMENTOID, TEXTOID, TEXTOID,
											TEXTOID, TEXTOID,		TEXTOID};
	List *arguments =
		list_make2(coerce_to_specific_type(NULL, (Node *) cast->arg, TEXTOID, "a cast"),
				   makeNullConst(cast->resulttype, -1, InvalidOid));

	return (Node *) makeFuncExpr(
		LookupFuncName(list_make2(makeString("haul"), makeString("read_spelled")),
					   NUMBER_OF_ARGUMENTS, types, false),
		cast->resulttype,
		list_concat(arguments, list_make5(make_option(options->decimal),
										  make_option(options->thousands),
										  make_option(options->date_format),
										  make_option(options->timestamp_format),
										  make_option(options->time_zone))),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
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

	/* Helpers can make the server's cast of a number, but not this call. */
	if (haul_spelling_is_number(spelling.kind) &&
		(!spelling.marks_are_stated || may_change_marks((Node *) cast->arg, NULL)))
		return node;
	return make_call(cast, &options);
}

Node *
haul_casts_follow_options(Node *expression, const HaulScope *scope,
						  const HaulOptions *options)
{
	return rewrite(expression, &(Rewriting){scope, options});
}

PG_FUNCTION_INFO_V1(haul_read_spelled);

Datum
haul_read_spelled(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_rettype(fcinfo->flinfo);
	char *value = haul_argument_string(fcinfo, ARG_VALUE);
	HaulValueOptions options = {
		.decimal = haul_argument_string(fcinfo, ARG_DECIMAL),
		.thousands = haul_argument_string(fcinfo, ARG_THOUSANDS),
		.date_format = haul_argument_string(fcinfo, ARG_DATE_FORMAT),
		.timestamp_format = haul_argument_string(fcinfo, ARG_TIMESTAMP_FORMAT),
		.time_zone = haul_argument_string(fcinfo, ARG_TIME_ZONE)};
	HaulSpeller spelling;
	HaulField field;
	StringInfoData room;
	FmgrInfo input;
	Oid function;
	Oid parameter;

	haul_spelling_init(&spelling, type, &options);
	if (spelling.kind == HAUL_SPELLS_NOTHING)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("type %s is neither a number nor a date",
							   format_type_be(type))));
	if (value == NULL)
		PG_RETURN_NULL();

	field = (HaulField){value, (int) strlen(value)};
	haul_split_trim(&field, HAUL_TRIM_BOTH);
	initStringInfo(&room);
	haul_spelling_apply(&spelling, &field, &room);

	getTypeInputInfo(type, &function, &parameter);
	fmgr_info(function, &input);
	return haul_zone_input(
		options.time_zone != NULL ? haul_zone_find(options.time_zone) : NULL, &input,
		pnstrdup(field.data, field.len), parameter, -1);
}
