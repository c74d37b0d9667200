/*
 * condition.c
 *		Read a condition that tells kinds of record apart.
 *
 * The server's grammar reads the text, but no statement is ever made of it.  Each
 * value is turned into what the field would hold, so that records need no decoding.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "format/condition.h"
#include "format/scalar.h"

typedef struct Reading
{
	HaulDialect *dialect;
	HaulFieldAdder add_field;
	void *argument;
} Reading;

static void
refuse(void)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		 errmsg("a condition must compare fields with constants"),
		 errhint(
			 "Use =, <>, IN and NOT IN, joined by AND, and underscores for the hyphens in names.")));
}

static void
describe_context(void *text)
{
	errposition(0); /* it would be one in another statement */
	errcontext("condition %s", (char *) text);
}

static char *
constant_text(const Node *node)
{
	const A_Const *constant = (const A_Const *) node;

	if (!IsA(node, A_Const) || constant->isnull)
		refuse();
	if (IsA(&constant->val, Integer))
		return psprintf("%d", constant->val.ival.ival);
	if (!IsA(&constant->val, Float) && !IsA(&constant->val, String))
		refuse();
	return IsA(&constant->val, Float) ? constant->val.fval.fval :
										constant->val.sval.sval;
}

static HaulField
as_in_field(const HaulScalar *scalar, const Node *constant)
{
	char *text = constant_text(constant);
	StringInfoData bytes;
	HaulField field;

	if (scalar->kind >= HAUL_KIND_INTEGER && scalar->kind <= HAUL_KIND_EDITED)
	{
		Datum number = DirectFunctionCall3(numeric_in, CStringGetDatum(text), 0,
										   Int32GetDatum(-1));
		Datum rounded = DirectFunctionCall2(numeric_round, number,
											Int32GetDatum(Max(scalar->scale, 0)));

		if (DatumGetBool(DirectFunctionCall2(numeric_eq, number, rounded)))
			text = DatumGetCString(DirectFunctionCall1(numeric_out, rounded));
	}
	if (scalar->kind >= HAUL_KIND_INTEGER)
		return (HaulField){text, (int) strlen(text)};

	/* Or 1 would pass over every record that has 01. */
	if (!IsA(&((const A_Const *) constant)->val, String))
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("a field of characters cannot be compared with the number %s",
						text),
				 errhint("Put the value in quotes, as the file spells it.")));

	bytes = haul_scalar_read_literal(scalar, text);
	enlargeStringInfo(&bytes, HAUL_TEXT_PADDING);
	field = (HaulField){bytes.data, bytes.len};
	haul_scalar_trim(scalar, &field);
	return field;
}

static void
read_comparison(const Reading *reading, const A_Expr *comparison)
{
	HaulDialect *dialect = reading->dialect;
	const char *symbol = strVal(llast(comparison->name));
	List *values = comparison->kind == AEXPR_IN ? (List *) comparison->rexpr :
												  list_make1(comparison->rexpr);
	ListCell *cell;
	int field;

	if ((comparison->kind != AEXPR_OP && comparison->kind != AEXPR_IN) ||
		comparison->lexpr == NULL || !IsA(comparison->lexpr, ColumnRef) ||
		(strcmp(symbol, "=") != 0 && strcmp(symbol, "<>") != 0))
		refuse();
	foreach(cell, ((ColumnRef *) comparison->lexpr)->fields)
	{
		if (!IsA(lfirst(cell), String))
			refuse();
	}

	field = reading->add_field(
		reading->argument, NameListToString(((ColumnRef *) comparison->lexpr)->fields));
	if (dialect->places[field].repetition.ndims > 0)
		refuse();
	dialect->terms = repalloc(
		dialect->terms, sizeof(HaulTerm) * (dialect->nterms + list_length(values)));

	foreach(cell, values)
	{
		HaulField value = as_in_field(&dialect->places[field].scalar, lfirst(cell));
		HaulTerm *term = &dialect->terms[dialect->nterms++];

		if (value.len > HAUL_MAX_CONDITION_VALUE)
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("a value in a condition cannot be longer than %d bytes",
							HAUL_MAX_CONDITION_VALUE)));
		*term =
			(HaulTerm){field, symbol[0] == '<', lnext(values, cell) != NULL, value.len};
		memcpy(term->value, value.data, value.len);
	}
}

HaulCondition
haul_condition_read(const char *text, HaulDialect *dialect, HaulFieldAdder add_field,
					void *argument)
{
	Reading reading = {dialect, add_field, argument};
	ErrorContextCallback callback = {error_context_stack, describe_context,
									 unconstify(char *, text)};
	int first = dialect->nterms;
	List *statements;
	SelectStmt *select;
	BoolExpr *joined;
	ListCell *cell;

	error_context_stack = &callback;
	statements = raw_parser(psprintf("SELECT WHERE (%s)", text), RAW_PARSE_DEFAULT);
	select = castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
	joined = (BoolExpr *) select->whereClause;
	if (list_length(statements) > 1 || joined == NULL)
		refuse();

	foreach(cell, IsA(joined, BoolExpr) && joined->boolop == AND_EXPR ?
					  joined->args :
					  list_make1(joined))
	{
		if (!IsA(lfirst(cell), A_Expr))
			refuse();
		read_comparison(&reading, lfirst(cell));
	}
	error_context_stack = callback.previous;
	return (HaulCondition){first, dialect->nterms - first};
}
