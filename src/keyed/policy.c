/*
 * policy.c
 *		Tell whether row security is sure to have no say about a row.
 *
 * The conditions are those that the server's rewriter adds to statements on the table.
 * All are asked of each row, old or new, which is stricter than any statement is.  So a
 * row that passes can be changed without one, and any other needs one to decide.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "common/catalog.h"
#include "keyed/expression.h"
#include "keyed/policy.h"

struct HaulPolicy
{
	List *conditions;
	ExprState *state;
	ExprContext *context;
};

/* Returns false if any has a subquery. */
static bool
add_conditions(HaulPolicy *policy, const char *statement)
{
	Query *query = linitial(pg_analyze_and_rewrite_fixedparams(
		linitial(pg_parse_query(statement)), statement, NULL, 0, NULL));
	ListCell *cell;

	Assert(query->resultRelation == 1);
	policy->conditions = list_concat_unique(
		policy->conditions,
		rt_fetch(query->resultRelation, query->rtable)->securityQuals);
	foreach(cell, query->withCheckOptions)
		policy->conditions = list_append_unique(
			policy->conditions, lfirst_node(WithCheckOption, cell)->qual);
	return !query->hasSubLinks;
}

/* Not the whole row, nor a column that gets its value only when the row is stored. */
static bool
reads_only_values(Node *conditions, TupleDesc desc)
{
	Bitmapset *read = NULL;

	pull_varattnos(conditions, 1, &read);
	for (int i = -1; (i = bms_next_member(read, i)) >= 0;)
	{
		int number = i + FirstLowInvalidHeapAttributeNumber;

		if (number <= 0 || TupleDescAttr(desc, number - 1)->attgenerated)
			return false;
	}
	return true;
}

HaulPolicy *
haul_policy_create(Relation rel, AclMode rights)
{
	HaulPolicy *policy = palloc0(sizeof(HaulPolicy));
	TupleDesc desc = RelationGetDescr(rel);
	const char *name = haul_catalog_relation_name(RelationGetRelid(rel));
	const char *column;
	bool is_plain = true;
	int first = 0;

	while (TupleDescAttr(desc, first)->attisdropped)
		first++;
	column = quote_identifier(NameStr(TupleDescAttr(desc, first)->attname));

	/* Reading a column brings in the policies for SELECT. */
	if (rights & ACL_INSERT)
		is_plain &=
			add_conditions(policy, psprintf("INSERT INTO %s DEFAULT VALUES", name));
	if (rights & ACL_UPDATE)
		is_plain &= add_conditions(
			policy, psprintf("UPDATE %1$s SET %2$s = DEFAULT WHERE %2$s IS NULL", name,
							 column));
	if (rights & ACL_DELETE)
		is_plain &= add_conditions(
			policy, psprintf("DELETE FROM %s WHERE %s IS NULL", name, column));

	if (!is_plain || !reads_only_values((Node *) policy->conditions, desc) ||
		contain_volatile_functions((Node *) policy->conditions) ||
		haul_expression_may_query((Node *) policy->conditions))
		return NULL;

	policy->context = CreateStandaloneExprContext();
	policy->context->ecxt_scantuple = ExecStoreVirtualTuple(
		MakeSingleTupleTableSlot(CreateTupleDescCopy(desc), &TTSOpsVirtual));
	return policy;
}

void
haul_policy_prepare(HaulPolicy *policy)
{
	policy->state =
		ExecInitQual((List *) expression_planner((Expr *) policy->conditions), NULL);
}

bool
haul_policy_admits(HaulPolicy *policy, HaulRow row)
{
	haul_rows_point_slot(policy->context->ecxt_scantuple, row);
	return ExecQualAndReset(policy->state, policy->context);
}
