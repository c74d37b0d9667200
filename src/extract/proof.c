/*
 * proof.c
 *		Tell whether processes that each run a plan over part of a table make its rows.
 *
 * It goes by the plan and not by the text, so views, subqueries, inlined functions and
 * policies are all seen for what they are.  A node that is not known here is a leaf.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "extract/proof.h"

/* Is an inner row never returned by itself? */
static bool
is_led_by_outer(const Plan *plan)
{
	JoinType type = ((const Join *) plan)->jointype;

	return type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI ||
		   type == JOIN_ANTI;
}

/* The inputs whose rows a node takes one at a time; NIL for a leaf. */
static List *
leading_inputs(Plan *plan, bool in_step)
{
	switch (nodeTag(plan))
	{
		case T_Result:
		case T_ProjectSet:
			return outerPlan(plan) != NULL ? list_make1(outerPlan(plan)) : NIL;
		case T_SubqueryScan:
			return list_make1(castNode(SubqueryScan, plan)->subplan);
		case T_Append:
			return castNode(Append, plan)->nasyncplans == 0 ?
					   castNode(Append, plan)->appendplans :
					   NIL;
		case T_NestLoop:
			return list_make1(outerPlan(plan));
		case T_HashJoin:
			return is_led_by_outer(plan) && !in_step ? list_make1(outerPlan(plan)) :
													   NIL;
		default:
			return NIL;
	}
}

List *
haul_proof_leaves(Plan *plan, bool in_step)
{
	List *leaves = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, leading_inputs(plan, in_step))
		leaves = list_concat(leaves, haul_proof_leaves(lfirst(cell), in_step));
	return leaves != NIL ? leaves : list_make1(plan);
}

Oid
haul_proof_scanned_table(const PlannedStmt *statement, const Plan *leaf)
{
	switch (nodeTag(leaf))
	{
		case T_SeqScan:
		case T_SampleScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
		case T_ForeignScan:
			return ((const Scan *) leaf)->scanrelid > 0 ?
					   rt_fetch(((const Scan *) leaf)->scanrelid, statement->rtable)
						   ->relid :
					   InvalidOid;
		default:
			return InvalidOid;
	}
}

static const char *
hazard_of_entry(const RangeTblEntry *entry)
{
	if (entry->rtekind != RTE_RELATION)
		return NULL;
	if (entry->relkind == RELKIND_FOREIGN_TABLE)
		return "it reads a foreign table, which no snapshot holds still";
	return get_rel_persistence(entry->relid) == RELPERSISTENCE_TEMP ?
			   "it reads a temporary table, which only this session can" :
			   NULL;
}

const char *
haul_proof_hazard(const HaulQuery *query, const PlannedStmt *statement)
{
	ListCell *cell;

	if (haul_query_changes_data(query))
		return "it changes data";
	if (query->tree->hasForUpdate)
		return "it locks rows";
	if (contain_volatile_functions((Node *) query->tree))
		return "it calls a volatile function";
	foreach(cell, statement->rtable)
	{
		if (hazard_of_entry(lfirst(cell)) != NULL)
			return hazard_of_entry(lfirst(cell));
	}

	/* The server's own judgement of what a worker can run, to the same result. */
	if (!statement->planTree->parallel_safe &&
		haul_proof_obstacle(statement, NIL) == NULL)
		return "it has a function that is not PARALLEL SAFE, or a subquery whose result all would have to share";
	return NULL;
}

bool
haul_proof_takes_sample(PlanState *node, void *unused)
{
	return IsA(node, SampleScanState) ||
		   planstate_tree_walker(node, haul_proof_takes_sample, NULL);
}

static const char *
obstacle_of_leaf(const Plan *leaf)
{
	switch (nodeTag(leaf))
	{
		case T_Agg:
		case T_Group:
		case T_Unique:
		case T_SetOp:
			return "it aggregates rows or removes duplicates";
		case T_Limit:
			return "it has LIMIT or OFFSET";
		case T_WindowAgg:
			return "it has a window function";
		case T_Sort:
		case T_IncrementalSort:
		case T_MergeAppend:
			return "it sorts its rows";
		case T_HashJoin:
		case T_MergeJoin:
			return is_led_by_outer(leaf) ?
					   "its best plan is a merge join; name a \"driving_table\" to have another" :
					   "the table that it would be split on is on the nullable side of an outer join";
		default:
			return "its plan has no scan of a whole table to divide";
	}
}

const char *
haul_proof_obstacle(const PlannedStmt *statement, List *tables)
{
	List *leaves = haul_proof_leaves(statement->planTree, false);
	bool is_listed = tables == NIL;
	ListCell *cell;

	if (list_length(leaves) == 1 && !IsA(linitial(leaves), SeqScan))
		return obstacle_of_leaf(linitial(leaves));

	foreach(cell, leaves)
		is_listed =
			is_listed ||
			list_member_oid(tables, haul_proof_scanned_table(statement, lfirst(cell)));
	return is_listed ?
			   NULL :
			   "no plan was found in which each of its rows comes from one row of the \"driving_table\"";
}
