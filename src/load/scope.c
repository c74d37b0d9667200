/*
 * scope.c
 *		What the names in a load's expressions stand for, and of what types they are.
 *
 * A field that goes to no column has no type of its own.  It gets the first of a few
 * with which the operator or function that takes it makes sense.  The server's way with
 * an untyped parameter would not do: it makes an integer of x in "x > 0".
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/guard.h"
#include "load/scope.h"

static const Oid usual_types[] = {TEXTOID,	NUMERICOID,		INT4OID,
								  BOOLOID,	TIMESTAMPTZOID, INTERVALOID,
								  JSONBOID, BYTEAOID,		UUIDOID};

typedef struct Inference
{
	const HaulScope *scope;
	List *open; /* the untyped fields that the present node takes */
	int cases;	/* how many CASE expressions it is in */
} Inference;

typedef struct Trial
{
	const HaulScope *scope;
	Node *raw;
	Oid result_type; /* or InvalidOid for any */
} Trial;

HaulSourceField *
haul_scope_find_field(const HaulScope *scope, const char *name)
{
	ListCell *cell;

	foreach(cell, scope->fields)
	{
		if (strcmp(((HaulSourceField *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

static Node *
make_reference(const HaulScope *scope, const ColumnRef *node)
{
	HaulReference reference = haul_formula_read_reference(node);
	Form_pg_attribute column;

	if (!haul_scope_is_target(&reference))
	{
		const HaulSourceField *field = haul_scope_find_field(scope, reference.name);
		Oid type = OidIsValid(field->type) ? field->type : TEXTOID;

		return (Node *) makeVar(
			1, field->place, type, field->typmod,
			field->place == field->column ?
				TupleDescAttr(scope->target, field->column - 1)->attcollation :
				get_typcollation(type),
			0);
	}

	column = TupleDescAttr(scope->target, 0);
	while (strcmp(NameStr(column->attname), reference.name) != 0)
		column = TupleDescAttr(scope->target, column->attnum);

	if (!scope->has_no_row)
		return (Node *) makeVar(INNER_VAR, column->attnum, column->atttypid,
								column->atttypmod, column->attcollation, 0);
	return (const Node *) node == scope->counter ?
			   scope->counter_start :
			   (Node *) makeNullConst(column->atttypid, column->atttypmod,
									  column->attcollation);
}

static Node *
resolve_reference(ParseState *state, ColumnRef *node)
{
	return make_reference(state->p_ref_hook_state, node);
}

Node *
haul_scope_transform(const HaulScope *scope, Node *raw)
{
	ParseState *state = make_parsestate(NULL);

	state->p_pre_columnref_hook = resolve_reference;
	state->p_ref_hook_state = unconstify(HaulScope *, scope);
	return haul_expression_transform(state, raw);
}

static void
try_types(void *arg)
{
	const Trial *trial = arg;
	Node *node = haul_scope_transform(trial->scope, trial->raw);

	if (OidIsValid(trial->result_type))
		haul_expression_coerce(node, trial->result_type, -1, "it");
}

static Oid
type_of_column(const HaulScope *scope, const HaulSourceField *field)
{
	Oid type = getBaseType(TupleDescAttr(scope->target, field->column - 1)->atttypid);

	return type == VARCHAROID || type == BPCHAROID ? TEXTOID : type;
}

static bool
fits(Trial *trial, List *fields, Oid type, bool as_columns)
{
	ErrorData *error;
	ListCell *cell;

	foreach(cell, fields)
	{
		HaulSourceField *field = lfirst(cell);

		field->type = as_columns && field->column != InvalidAttrNumber ?
						  type_of_column(trial->scope, field) :
						  type;
	}
	error = haul_guard_run(try_types, trial);
	foreach(cell, fields)
		((HaulSourceField *) lfirst(cell))->is_inferred = true;
	if (error == NULL)
		return true;

	haul_guard_forget(error);
	foreach(cell, fields)
		((HaulSourceField *) lfirst(cell))->type = InvalidOid;
	return false;
}

/* If none fits, compiling the expression will say what is wrong. */
static void
choose_types(Trial trial, List *fields, Oid likely)
{
	for (int as_columns = 1; as_columns >= 0; as_columns--)
	{
		if (OidIsValid(likely) && fits(&trial, fields, likely, as_columns))
			return;
		for (size_t i = 0; i < lengthof(usual_types); i++)
		{
			if (fits(&trial, fields, usual_types[i], as_columns))
				return;
		}
	}
}

static bool
is_operator(const Node *node, const char *names)
{
	return IsA(node, A_Expr) && ((const A_Expr *) node)->kind == AEXPR_OP &&
		   strstr(names,
				  psprintf(" %s ", strVal(llast(((const A_Expr *) node)->name)))) !=
			   NULL;
}

/* What is compared with a column or added to it is like it, but may have a fraction. */
static Oid
type_of_other_operand(const HaulScope *scope, const Node *node)
{
	const Node *operands[2] = {0};

	if (is_operator(node, " + - = <> < <= > >= || "))
	{
		operands[0] = ((const A_Expr *) node)->lexpr;
		operands[1] = ((const A_Expr *) node)->rexpr;
	}

	for (size_t i = 0; i < lengthof(operands); i++)
	{
		const Var *column =
			operands[i] != NULL && IsA(operands[i], ColumnRef) ?
				(Var *) make_reference(scope, (ColumnRef *) operands[i]) :
				NULL;
		Oid type = column != NULL ? getBaseType(column->vartype) : TEXTOID;
		char category = TypeCategory(type);

		if (category == TYPCATEGORY_STRING ||
			(category == TYPCATEGORY_DATETIME && is_operator(node, " + ")) ||
			((type == INT2OID || type == INT4OID || type == INT8OID) &&
			 column->varno != INNER_VAR))
			continue;
		return type;
	}
	return InvalidOid;
}

/* What the node puts in order, or NIL. */
static List *
ordered_operands(const Node *node)
{
	const A_Expr *operation = (const A_Expr *) node;

	if (IsA(node, MinMaxExpr))
		return ((const MinMaxExpr *) node)->args;
	if (is_operator(node, " < <= > >= "))
		return list_make2(operation->lexpr, operation->rexpr);
	if (IsA(node, A_Expr) &&
		(operation->kind == AEXPR_BETWEEN || operation->kind == AEXPR_NOT_BETWEEN ||
		 operation->kind == AEXPR_BETWEEN_SYM ||
		 operation->kind == AEXPR_NOT_BETWEEN_SYM))
		return lcons(operation->lexpr, list_copy((List *) operation->rexpr));
	return NIL;
}

/* Is it a constant in quotes that could be a number or a date? */
static bool
is_quoted_figure(const Node *node)
{
	const A_Const *constant = (const A_Const *) node;

	return node != NULL && IsA(node, A_Const) && !constant->isnull &&
		   IsA(&constant->val, String) &&
		   strspn(constant->val.sval.sval, "+-.0123456789") > 0;
}

/* As text, 10 would silently be less than 9, and 03/04/2026 less than 2020-01-01. */
static void
refuse_blind_comparison(const Node *node, List *fields)
{
	const HaulSourceField *first = linitial(fields);
	const HaulSourceField *last = llast(fields);
	List *operands = ordered_operands(node);
	ListCell *cell;

	if (operands == NIL || first->type != TEXTOID ||
		first->column != InvalidAttrNumber || last->column != InvalidAttrNumber)
		return;
	if (first != last)
		ereport(
			ERROR,
			(errcode(ERRCODE_INDETERMINATE_DATATYPE),
			 errmsg(
				 "cannot tell as what type the fields \"%s\" and \"%s\" are to be compared",
				 first->name, last->name),
			 errhint("Cast them, as in source.%s::numeric.", first->name)));
	foreach(cell, operands)
	{
		if (is_quoted_figure(lfirst(cell)))
			ereport(
				ERROR,
				(errcode(ERRCODE_INDETERMINATE_DATATYPE),
				 errmsg("cannot tell as what type the field \"%s\" is to be compared",
						first->name),
				 errhint("Cast it, as in source.%s::date or source.%s::text.",
						 first->name, first->name)));
	}
}

static void
decide(const Inference *inference, Node *node)
{
	HaulSourceField *first = linitial(inference->open);

	if (IsA(node, TypeCast))
	{
		Oid type = getBaseType(typenameTypeId(NULL, ((TypeCast *) node)->typeName));
		bool differs = OidIsValid(first->cast_type) && first->cast_type != type;

		/* A cast that may be skipped must not be made while the field is read. */
		first->cast_type = inference->cases > 0 || differs ? TEXTOID : type;
	}
	else if (!IsA(node, NullTest))
	{
		choose_types((Trial){inference->scope, node}, inference->open,
					 type_of_other_operand(inference->scope, node));
		refuse_blind_comparison(node, inference->open);
	}
}

static bool
takes_operands(const Node *node)
{
	return IsA(node, A_Expr) || IsA(node, BoolExpr) || IsA(node, FuncCall) ||
		   IsA(node, CaseExpr) || IsA(node, CoalesceExpr) || IsA(node, MinMaxExpr) ||
		   IsA(node, BooleanTest) || IsA(node, NullTest) || IsA(node, A_Indirection) ||
		   (IsA(node, TypeCast) && IsA(((const TypeCast *) node)->arg, ColumnRef));
}

static bool
infer(Node *node, void *argument)
{
	Inference *inference = argument;
	List *outer = inference->open;
	List *open;
	ListCell *cell;

	if (node != NULL && IsA(node, ColumnRef))
	{
		HaulReference reference = haul_formula_read_reference((ColumnRef *) node);

		if (!haul_scope_is_target(&reference))
			inference->open = list_append_unique_ptr(
				outer, haul_scope_find_field(inference->scope, reference.name));
		return false;
	}
	if (node == NULL || !takes_operands(node))
		return raw_expression_tree_walker(node, infer, inference);

	inference->open = NIL;
	inference->cases += IsA(node, CaseExpr);
	raw_expression_tree_walker(node, infer, inference);
	inference->cases -= IsA(node, CaseExpr);

	open = inference->open;
	foreach(cell, open)
	{
		if (OidIsValid(((HaulSourceField *) lfirst(cell))->type))
			open = foreach_delete_current(open, cell);
	}
	if ((inference->open = open) != NIL)
		decide(inference, node);
	inference->open = outer;
	return false;
}

void
haul_scope_infer(const HaulScope *scope, Node *raw, Oid result_type)
{
	Inference inference = {scope};
	ListCell *cell;

	infer(raw, &inference);
	foreach(cell, inference.open)
	{
		if (!OidIsValid(((HaulSourceField *) lfirst(cell))->type))
			choose_types((Trial){scope, raw, result_type}, list_make1(lfirst(cell)),
						 IsA(raw, ColumnRef) &&
								 TypeCategory(result_type) != TYPCATEGORY_STRING ?
							 getBaseType(result_type) :
							 InvalidOid);
	}
}

void
haul_scope_settle(const HaulScope *scope)
{
	ListCell *cell;

	foreach(cell, scope->fields)
	{
		HaulSourceField *field = lfirst(cell);

		if (!OidIsValid(field->type))
			field->type = OidIsValid(field->cast_type) ? field->cast_type : TEXTOID;
	}
}

/*
 * Read as a number, "007" would come back as "7", and as a date a timestamp would lose
 * its time.
 */
static void
check_conversion(const HaulScope *scope, const Node *node, Oid type)
{
	ListCell *cell;

	foreach(cell, IsA(node, Var) && ((const Var *) node)->varno != INNER_VAR ?
					  scope->fields :
					  NIL)
	{
		const HaulSourceField *field = lfirst(cell);
		bool is_exact = TypeCategory(type) == TYPCATEGORY_NUMERIC &&
						TypeCategory(field->type) == TYPCATEGORY_NUMERIC &&
						field->type != FLOAT4OID && field->type != FLOAT8OID;

		if (field->place == ((const Var *) node)->varattno && field->is_inferred &&
			TypeCategory(field->type) != TYPCATEGORY_STRING &&
			field->type != getBaseType(type) && !is_exact)
			ereport(
				ERROR,
				(errcode(ERRCODE_AMBIGUOUS_PARAMETER),
				 errmsg("field \"%s\" is used both as %s and as %s", field->name,
						format_type_be(field->type), format_type_be(type)),
				 errhint(
					 "Cast it wherever it is not used as text, as in source.%s::%s.",
					 field->name, format_type_be(field->type))));
	}
}

/* Does it turn arguments of any type into text? */
static bool
prints_arguments(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid :
				   IsA(node, OpExpr)   ? get_opcode(((const OpExpr *) node)->opno) :
										 InvalidOid;

	return function == F_ANYTEXTCAT || function == F_TEXTANYCAT ||
		   function == F_CONCAT || function == F_CONCAT_WS ||
		   function == F_FORMAT_TEXT_ANY;
}

static bool
check_conversions(Node *node, void *scope)
{
	ListCell *cell;

	if (node != NULL && IsA(node, CoerceViaIO))
		check_conversion(scope, (Node *) ((CoerceViaIO *) node)->arg, exprType(node));
	else if (node != NULL && IsA(node, FuncExpr) &&
			 TypeCategory(exprType(node)) == TYPCATEGORY_STRING &&
			 ((FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CALL &&
			 ((FuncExpr *) node)->funcformat != COERCE_SQL_SYNTAX)
		check_conversion(scope, linitial(((FuncExpr *) node)->args), exprType(node));
	else if (node != NULL && prints_arguments(node))
	{
		foreach(cell,
				IsA(node, OpExpr) ? ((OpExpr *) node)->args : ((FuncExpr *) node)->args)
			check_conversion(scope, lfirst(cell), TEXTOID);
	}
	return expression_tree_walker(node, check_conversions, scope);
}

void
haul_scope_check_result(const HaulScope *scope, Node *node, Oid type)
{
	check_conversion(scope, node, type);
	check_conversions(node, unconstify(HaulScope *, scope));

	/* DateStyle would decide what 03/04/2026 is. */
	if (TypeCategory(exprType(node)) == TYPCATEGORY_STRING &&
		TypeCategory(type) == TYPCATEGORY_DATETIME)
		ereport(
			ERROR,
			(errcode(ERRCODE_DATATYPE_MISMATCH),
			 errmsg("the expression gives text, where %s is needed",
					format_type_be(type)),
			 errhint(
				 "Say how it is to be read, with to_date(), to_timestamp() or a cast.")));
}
