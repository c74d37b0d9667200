/*
 * expression.c
 *		Run a user's SQL expression over values that are in no table.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "common/compat.h"
#include "common/settings.h"
#include "common/statement.h"
#include "keyed/expression.h"
#include "store/rules.h"

typedef struct Typing
{
	const List *references;
	const Oid *types;
} Typing;

HaulReference
haul_formula_read_reference(const ColumnRef *column)
{
	List *names = column->fields;

	if (list_length(names) > 2 || !IsA(llast(names), String))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("\"%s\" does not name a column", NameListToString(names)),
				 errhint("Write source.name.")));
	return (HaulReference){list_length(names) > 1 ? strVal(linitial(names)) : NULL,
						   strVal(llast(names))};
}

static int
find_reference(const List *references, HaulReference wanted)
{
	for (int i = 0; i < list_length(references); i++)
	{
		const HaulReference *reference = list_nth(references, i);

		if (strcmp(reference->name, wanted.name) == 0 &&
			strcmp(reference->qualifier ? reference->qualifier : "",
				   wanted.qualifier ? wanted.qualifier : "") == 0)
			return i;
	}
	return -1;
}

static bool
collect_references(Node *node, void *argument)
{
	List **references = argument;

	if (node != NULL && IsA(node, SubLink))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot use a subquery in an expression of pg_haul"),
						errhint("Put it in a function.")));
	if (node != NULL && IsA(node, ColumnRef))
	{
		HaulReference *reference = palloc(sizeof(HaulReference));

		*reference = haul_formula_read_reference((ColumnRef *) node);
		if (find_reference(*references, *reference) < 0)
			*references = lappend(*references, reference);
	}
	return raw_expression_tree_walker(node, collect_references, references);
}

static HaulFormula
make_formula(Node *raw)
{
	HaulFormula formula = {raw};

	collect_references(raw, &formula.references);
	return formula;
}

void
haul_formula_describe(void *text)
{
	/* It would point into the statement that the client sent. */
	errposition(0);
	errcontext("expression \"%s\"", (char *) text);
}

HaulFormula
haul_formula_parse(const char *text)
{
	ErrorContextCallback callback = {error_context_stack, haul_formula_describe,
									 unconstify(char *, text)};
	SelectStmt bare = {.type = T_SelectStmt};
	SelectStmt *select;
	HaulFormula formula;

	error_context_stack = &callback;
	select = castNode(
		SelectStmt,
		linitial_node(RawStmt, raw_parser(text, RAW_PARSE_PLPGSQL_EXPR))->stmt);

	/* That grammar takes the rest of a SELECT too. */
	bare.targetList = select->targetList;
	bare.limitOption = select->limitOption;
	if (list_length(bare.targetList) != 1 ||
		linitial_node(ResTarget, bare.targetList)->name != NULL ||
		!equal(select, &bare))
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("a single SQL expression is expected")));

	formula = make_formula(linitial_node(ResTarget, bare.targetList)->val);
	error_context_stack = callback.previous;
	return formula;
}

HaulFormula
haul_formula_call(const char *function)
{
	ColumnRef *argument = makeNode(ColumnRef);

	argument->fields = list_make1(makeString("value"));
	argument->location = -1;
	return make_formula(
		(Node *) makeFuncCall(textToQualifiedNameList(cstring_to_text(function)),
							  list_make1(argument), COERCE_EXPLICIT_CALL, -1));
}

bool
haul_formula_is_reference(const HaulFormula *formula)
{
	return IsA(formula->raw, ColumnRef);
}

bool
haul_formula_is_null(const HaulFormula *formula)
{
	Node *node = formula->raw;

	while (IsA(node, TypeCast))
		node = ((TypeCast *) node)->arg;
	return IsA(node, A_Const) && ((A_Const *) node)->isnull;
}

static Node *
make_input(ParseState *state, ColumnRef *column)
{
	const Typing *typing = state->p_ref_hook_state;
	int number =
		find_reference(typing->references, haul_formula_read_reference(column));
	Param *input = makeNode(Param);

	if (typing->types[number] == UNKNOWNOID)
		return (Node *) makeConst(UNKNOWNOID, -1, InvalidOid, -2, (Datum) 0, true,
								  false);

	input->paramkind = PARAM_EXTERN;
	input->paramid = number + 1;
	input->paramtype = typing->types[number];
	input->paramtypmod = -1;
	input->paramcollid = get_typcollation(input->paramtype);
	input->location = -1;
	return (Node *) input;
}

static HaulSavedRole
become_author(HaulAuthor author, bool needs_path)
{
	HaulSavedRole caller;

	if (author.role == GetUserId() && !needs_path)
		return (HaulSavedRole){0};

	/* Not restricted, unless it is so already. */
	GetUserIdAndSecContext(&caller.user, &caller.security);
	SetUserIdAndSecContext(author.role,
						   (caller.security | SECURITY_LOCAL_USERID_CHANGE) &
							   ~SECURITY_NOFORCE_RLS);
	caller.settings = NewGUCNestLevel();
	if (needs_path)
		haul_settings_set("search_path", author.search_path, GUC_ACTION_SAVE);
	return caller;
}

Node *
haul_expression_transform(ParseState *state, Node *raw)
{
	Node *node = transformExpr(state, raw, EXPR_KIND_SELECT_TARGET);

	if (state->p_hasAggs || state->p_hasWindowFuncs || state->p_hasTargetSRFs)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot use an aggregate, window or set-returning function in an expression of pg_haul")));
	return node;
}

Node *
haul_expression_coerce(Node *node, Oid type, int32 typmod, const char *what)
{
	Oid from = exprType(node);
	Node *cast = coerce_to_target_type(NULL, node, from, type, typmod,
									   TypeCategory(from) == TYPCATEGORY_STRING ?
										   COERCION_PLPGSQL :
										   COERCION_ASSIGNMENT,
									   COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("%s must be of type %s, but its expression gives %s",
							   what, format_type_be(type), format_type_be(from)),
						errhint("Cast the expression.")));
	assign_expr_collations(NULL, cast);
	return cast;
}

/* Returns the type of its result. */
static Oid
compile_own(HaulExpression *expression, const HaulFormula *formula, const Oid *types)
{
	HaulSavedRole caller = become_author(expression->author, true);
	ParseState *state = make_parsestate(NULL);
	Typing typing = {formula->references, types};
	Node *node;

	state->p_pre_columnref_hook = make_input;
	state->p_ref_hook_state = &typing;
	node = haul_expression_transform(state, copyObject(formula->raw));
	if (exprType(node) == UNKNOWNOID)
		node = coerce_to_specific_type(state, node, TEXTOID, "expression");
	assign_expr_collations(state, node);

	expression->calls_users_function = haul_rules_calls_users_function(node);
	expression->may_query = haul_rules_may_query_anew(node);
	expression->is_immutable = !contain_mutable_functions(node);
	expression->state = ExecInitExpr(expression_planner((Expr *) node), NULL);
	haul_statement_revert(caller);
	return exprType(node);
}

static void
compile_cast(HaulExpression *expression, Oid from, Oid to, int32 typmod,
			 const char *what)
{
	CaseTestExpr *result = makeNode(CaseTestExpr);
	Node *cast;

	result->typeId = from;
	result->typeMod = -1;
	result->collation = get_typcollation(from);

	cast = haul_expression_coerce((Node *) result, to, typmod, what);
	expression->cast = ExecInitExpr(expression_planner((Expr *) cast), NULL);
	expression->is_varlena = get_typlen(to) == -1;
}

HaulExpression *
haul_expression_compile(const HaulFormula *formula, const Oid *types, HaulAuthor author,
						Oid result_type, int32 typmod, const char *what)
{
	HaulExpression *expression = palloc0(sizeof(HaulExpression));
	int count = list_length(formula->references);

	expression->author = author;
	expression->inputs = makeParamList(count);
	for (int i = 0; i < count; i++)
		expression->inputs->params[i] =
			(ParamExternData){.isnull = true, .ptype = types[i]};
	expression->context = CreateStandaloneExprContext();
	expression->context->ecxt_param_list_info = expression->inputs;
	compile_cast(expression, compile_own(expression, formula, types), result_type,
				 typmod, what);
	return expression;
}

Datum
haul_expression_evaluate(HaulExpression *expression, bool *isnull)
{
	ExprContext *context = expression->context;
	HaulSavedRole caller =
		become_author(expression->author, expression->calls_users_function);
	Datum value;

	context->caseValue_datum =
		ExecEvalExpr(expression->state, context, &context->caseValue_isNull);
	haul_statement_revert(caller);

	value = ExecEvalExpr(expression->cast, context, isnull);
	if (expression->is_varlena && !*isnull)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	return value;
}
