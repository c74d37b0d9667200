/*
 * policies.c
 *		Ask whether a table's row security lets the user change a row that is in memory.
 *
 * A policy may have subqueries, so each test is a query with the row as parameters.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "rewrite/rowsecurity.h"

#include "common/compat.h"
#include "keyed/policies.h"
#include "store/rules.h"

typedef struct Test
{
	Node *condition;
	SPIPlanPtr plan; /* NULL until it is needed */
} Test;

struct HaulPolicies
{
	TupleDesc desc;
	Test inserted;
	Test to_update;
	Test updated;
	Test to_delete;
	ParamListInfo parameters;
	MemoryContextCallback forgetter;
};

/*
 * Those for the row that the statement finds, and for the one that it writes.  It
 * returns the latter as the executor has them.
 */
static List *
find_conditions(Relation rel, CmdType command, Test *before, Test *after)
{
	ParseState *state = make_parsestate(NULL);
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(state, rel, RowExclusiveLock, NULL, false, false);
	Query *query = makeNode(Query);
	List *filters;
	List *checks;
	List *conditions = NIL;
	ListCell *cell;

	query->commandType = command;
	query->resultRelation = 1;
	haul_compat_give_range_table(query, state, item,
								 command == CMD_INSERT ? ACL_INSERT :
								 command == CMD_UPDATE ? ACL_SELECT | ACL_UPDATE :
														 ACL_SELECT | ACL_DELETE);
	get_row_security_policies(query, item->p_rte, 1, &filters, &checks, &(bool){false},
							  &(bool){false});

	foreach(cell, checks)
		conditions = lappend(conditions, lfirst_node(WithCheckOption, cell)->qual);
	if (before != NULL)
		before->condition = (Node *) make_ands_explicit(filters);
	if (after != NULL)
		after->condition = (Node *) make_ands_explicit(conditions);
	return checks;
}

List *
haul_policies_list_insert_checks(Relation rel)
{
	return find_conditions(rel, CMD_INSERT, NULL, NULL);
}

/* False if the conditions are volatile, or read what a row in memory lacks. */
static bool
can_test(TupleDesc desc, Node *conditions)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level(conditions, 0))
	{
		AttrNumber number = lfirst_node(Var, cell)->varattno;

		if (number <= 0 || TupleDescAttr(desc, number - 1)->attgenerated)
			return false;
	}
	return !contain_volatile_functions(conditions);
}

bool
haul_policies_need_only_row(TupleDesc desc, Node *conditions)
{
	return !checkExprHasSubLink(conditions) && !haul_rules_may_query_anew(conditions) &&
		   can_test(desc, conditions);
}

static Node *
bind_column(Var *column, replace_rte_variables_context *unused)
{
	Param *parameter = makeNode(Param);

	*parameter = (Param){parameter->xpr,
						 PARAM_EXTERN,
						 column->varattno,
						 column->vartype,
						 column->vartypmod,
						 column->varcollid,
						 -1};
	return (Node *) parameter;
}

/* The tables of its subqueries must be locked, as if the parser had met them. */
static Node *
give_condition(ParseState *state, ParamRef *unused)
{
	const Test *test = state->p_ref_hook_state;
	Query *holder = makeNode(Query);

	holder->havingQual =
		replace_rte_variables(test->condition, 1, 0, bind_column, NULL, &(bool){false});
	holder->hasSubLinks = state->p_hasSubLinks =
		checkExprHasSubLink(holder->havingQual);
	AcquireRewriteLocks(holder, true, false);
	return holder->havingQual;
}

static void
set_up_parser(ParseState *state, void *test)
{
	state->p_paramref_hook = give_condition;
	state->p_ref_hook_state = test;
}

static bool
passes(HaulPolicies *policies, Test *test, HaulRow row)
{
	bool has_passed;

	for (int i = 0; i < policies->desc->natts; i++)
		policies->parameters->params[i] =
			(ParamExternData){row.values[i], row.isnull[i], 0,
							  TupleDescAttr(policies->desc, i)->atttypid};

	SPI_connect();
	if (test->plan == NULL)
	{
		SPIPlanPtr plan = SPI_prepare_params("SELECT WHERE $1", set_up_parser, test,
											 CURSOR_OPT_GENERIC_PLAN);

		if (plan == NULL || SPI_keepplan(plan) != 0)
			elog(ERROR, "could not prepare the test of a policy");
		test->plan = plan;
	}
	if (SPI_execute_plan_with_paramlist(test->plan, policies->parameters, false, 0) < 0)
		elog(ERROR, "could not run the test of a policy");
	has_passed = SPI_processed > 0;
	SPI_finish();
	return has_passed;
}

bool
haul_policies_reach(HaulPolicies *policies, HaulRow row, bool deletes)
{
	return passes(policies, deletes ? &policies->to_delete : &policies->to_update, row);
}

bool
haul_policies_accept(HaulPolicies *policies, HaulRow row, bool inserts)
{
	return passes(policies, inserts ? &policies->inserted : &policies->updated, row);
}

List *
haul_policies_list_all(const HaulPolicies *policies, AclMode rights)
{
	List *all = NIL;

	if (rights & ACL_INSERT)
		all = lappend(all, policies->inserted.condition);
	if (rights & ACL_UPDATE)
		all = list_concat_unique(all, list_make2(policies->to_update.condition,
												 policies->updated.condition));
	if (rights & ACL_DELETE)
		all = list_append_unique(all, policies->to_delete.condition);
	return all;
}

static void
forget_plans(void *arg)
{
	HaulPolicies *policies = arg;

	SPI_freeplan(policies->inserted.plan);
	SPI_freeplan(policies->to_update.plan);
	SPI_freeplan(policies->updated.plan);
	SPI_freeplan(policies->to_delete.plan);
}

HaulPolicies *
haul_policies_create(Relation rel)
{
	HaulPolicies *policies = palloc(sizeof(HaulPolicies));
	TupleDesc desc = RelationGetDescr(rel);

	*policies = (HaulPolicies){desc, .parameters = makeParamList(desc->natts),
							   .forgetter = {forget_plans, policies}};
	find_conditions(rel, CMD_INSERT, NULL, &policies->inserted);
	find_conditions(rel, CMD_UPDATE, &policies->to_update, &policies->updated);
	find_conditions(rel, CMD_DELETE, &policies->to_delete, NULL);
	if (!can_test(desc, (Node *) list_make4(policies->inserted.condition,
											policies->to_update.condition,
											policies->updated.condition,
											policies->to_delete.condition)))
		return NULL;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &policies->forgetter);
	return policies;
}
