/*
 * expression.h
 *		Run a user's SQL expression over values that are in no table.
 *
 * The expression runs as its author, with the search path it was written for.  Its
 * result is cast as the current user, since a cast or a domain is the table owner's
 * code.
 */
#ifndef HAUL_EXPRESSION_H
#define HAUL_EXPRESSION_H

#include "nodes/execnodes.h"
#include "parser/parse_node.h"

typedef struct HaulAuthor
{
	Oid role;
	const char *search_path;
} HaulAuthor;

typedef struct HaulReference
{
	const char *qualifier; /* or NULL */
	const char *name;
} HaulReference;

/* An expression whose inputs have no types yet. */
typedef struct HaulFormula
{
	Node *raw;
	List *references; /* each only once */
} HaulFormula;

extern HaulFormula haul_formula_parse(const char *text);

extern HaulReference haul_formula_read_reference(const ColumnRef *column);

/* An error context callback, whose argument is the expression's text. */
extern void haul_formula_describe(void *text);

/* A call of the named function, with one reference as its argument. */
extern HaulFormula haul_formula_call(const char *function);

extern bool haul_formula_is_reference(const HaulFormula *formula);
extern bool haul_formula_is_null(const HaulFormula *formula);

/* The state's hooks resolve the references. */
extern Node *haul_expression_transform(ParseState *state, Node *raw);

/* As for an assignment, but a string is read as a file's field would be. */
extern Node *haul_expression_coerce(Node *node, Oid type, int32 typmod,
									const char *what);

typedef struct HaulExpression
{
	HaulAuthor author;
	bool is_immutable;
	bool calls_users_function;
	bool may_query;

	ParamListInfo inputs; /* one for each reference, for the caller to fill */
	ExprContext *context;
	ExprState *state;
	ExprState *cast;
	bool is_varlena;
} HaulExpression;

/*
 * There is a type for each reference.  With UNKNOWNOID, the input can only be NULL.
 * "what" names the result in messages.
 */
extern HaulExpression *haul_expression_compile(const HaulFormula *formula,
											   const Oid *types, HaulAuthor author,
											   Oid result_type, int32 typmod,
											   const char *what);

/* The result is in the current memory context, an input, or the expression. */
extern Datum haul_expression_evaluate(HaulExpression *expression, bool *isnull);

#endif /* HAUL_EXPRESSION_H */
