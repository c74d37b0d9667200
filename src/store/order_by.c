/*
 * order_by.c
 *		Read the list of columns that rows are to be stored in the order of.
 *
 * The server's grammar reads the text, but no statement is ever made of it.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "format/header.h"
#include "store/order_by.h"

#define PREFIX "SELECT ORDER BY "

static void
refuse(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("\"order_by\" must be a list of columns"),
			 errhint("Each can have COLLATE, ASC or DESC, and NULLS FIRST or LAST.")));
}

static void
describe_context(void *text)
{
	errposition(0); /* it would be one in another statement */
	errcontext("argument \"order_by\": %s", (char *) text);
}

static List *
parse_sort_clause(const char *text)
{
	List *statements = raw_parser(psprintf(PREFIX "%s", text), RAW_PARSE_DEFAULT);
	SelectStmt *select = castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);

	if (list_length(statements) > 1 || select->limitCount != NULL ||
		select->limitOffset != NULL || select->lockingClause != NIL)
		refuse();
	if (list_length(select->sortClause) > INDEX_MAX_KEYS)
		ereport(ERROR,
				(errcode(ERRCODE_TOO_MANY_COLUMNS),
				 errmsg("cannot order by more than %d columns", INDEX_MAX_KEYS)));
	return select->sortClause;
}

static Form_pg_attribute
find_column(const HaulTarget *target, Node *node)
{
	List *names = IsA(node, ColumnRef) ? ((ColumnRef *) node)->fields : NIL;
	Form_pg_attribute attribute;

	if (list_length(names) != 1 || !IsA(linitial(names), String))
		refuse();
	attribute = TupleDescAttr(
		RelationGetDescr(target->rel),
		haul_header_find_column(target->rel, strVal(linitial(names))) - 1);

	/* The SQL writer's rows get their generated values only as they are stored. */
	if (attribute->attgenerated &&
		(attribute->attgenerated != ATTRIBUTE_GENERATED_STORED ||
		 target->sql_reason != NULL))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot order by generated column \"%s\"",
							   NameStr(attribute->attname)),
						errhint("Order by the columns that it is computed from.")));
	return attribute;
}

static HaulSortColumn *
read_item(const HaulTarget *target, const SortBy *item)
{
	const CollateClause *collate =
		IsA(item->node, CollateClause) ? (CollateClause *) item->node : NULL;
	Form_pg_attribute attribute =
		find_column(target, collate != NULL ? collate->arg : item->node);
	bool descending = item->sortby_dir == SORTBY_DESC;
	HaulSortColumn *column = palloc(sizeof(HaulSortColumn));

	if (item->sortby_dir == SORTBY_USING)
		refuse();

	/* For its error, if the type has no order. */
	get_sort_group_operators(attribute->atttypid, true, false, false, NULL, NULL, NULL,
							 NULL);

	column->column = attribute->attnum;
	column->descending = descending;
	column->collation = collate != NULL ? get_collation_oid(collate->collname, false) :
										  attribute->attcollation;
	column->nulls_first = item->sortby_nulls == SORTBY_NULLS_DEFAULT ?
							  descending :
							  item->sortby_nulls == SORTBY_NULLS_FIRST;
	return column;
}

List *
haul_order_by_parse(const HaulTarget *target, const char *text)
{
	ErrorContextCallback callback = {error_context_stack, describe_context,
									 unconstify(char *, text)};
	List *columns = NIL;
	ListCell *cell;

	error_context_stack = &callback;
	foreach(cell, parse_sort_clause(text))
		columns = lappend(columns, read_item(target, lfirst_node(SortBy, cell)));
	error_context_stack = callback.previous;
	return columns;
}
