/*
 * filter.c
 *		Conditions on one column, which are tested before the rest of a row is parsed.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fdw/filter.h"

/* A scan does not change these. */
static bool
is_plain_operand(const Node *node)
{
	return IsA(node, Const) || IsA(node, Param);
}

static bool
is_column(Node *node)
{
	return IsA(IsA(node, RelabelType) ? (Node *) ((RelabelType *) node)->arg : node,
			   Var);
}

static void
prepare_call(HaulFilter *filter, OpExpr *comparison, PlanState *node)
{
	FmgrInfo *function;

	filter->column_argument = is_column(lsecond(comparison->args));
	if (!is_column(list_nth(comparison->args, filter->column_argument)) ||
		!is_plain_operand(list_nth(comparison->args, !filter->column_argument)) ||
		!func_strict(comparison->opfuncid))
		return;

	function = palloc(sizeof(FmgrInfo));
	fmgr_info(comparison->opfuncid, function);
	fmgr_info_set_expr((Node *) comparison, function);
	filter->call = palloc0(SizeForFunctionCallInfo(2));
	InitFunctionCallInfoData(*filter->call, function, 2, comparison->inputcollid, NULL,
							 NULL);
	filter->operand =
		ExecInitExpr(list_nth(comparison->args, !filter->column_argument), node);
}

HaulFilter *
haul_filter_create(Expr *clause, int column, ScanState *node)
{
	HaulFilter *filter = palloc0(sizeof(HaulFilter));
	TupleTableSlot *scanned = node->ss_ScanTupleSlot;

	filter->column = column;
	filter->context = CreateExprContext(node->ps.state);
	filter->context->ecxt_scantuple = ExecStoreAllNullTuple(ExecInitExtraTupleSlot(
		node->ps.state, scanned->tts_tupleDescriptor, scanned->tts_ops));
	filter->context->ecxt_scantuple->tts_tableOid =
		RelationGetRelid(node->ss_currentRelation);

	/* This also checks the right to call its functions. */
	filter->whole = ExecInitQual(list_make1(clause), &node->ps);
	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
		prepare_call(filter, (OpExpr *) clause, &node->ps);
	return filter;
}

void
haul_filter_restart(HaulFilter *filter)
{
	filter->has_operand = false;
	ResetExprContext(filter->context);
}

/* Not before a row needs it, as a parameter may stand for a subquery that fails. */
static void
fetch_operand(HaulFilter *filter)
{
	NullableDatum *operand;

	if (filter->call == NULL || filter->has_operand)
		return;
	operand = &filter->call->args[!filter->column_argument];
	operand->value =
		ExecEvalExprSwitchContext(filter->operand, filter->context, &operand->isnull);
	filter->has_operand = true;
}

static inline bool
passes(HaulFilter *filter, Datum value, bool isnull)
{
	FunctionCallInfo call = filter->call;

	if (call == NULL)
	{
		filter->context->ecxt_scantuple->tts_values[filter->column] = value;
		filter->context->ecxt_scantuple->tts_isnull[filter->column] = isnull;
		return ExecQualAndReset(filter->whole, filter->context);
	}

	if (isnull || call->args[!filter->column_argument].isnull)
		return false;
	call->args[filter->column_argument].value = value;
	call->isnull = false;
	value = FunctionCallInvoke(call);
	return DatumGetBool(value) & !call->isnull;
}

bool
haul_filter_passes(HaulFilter *filter, Datum value, bool isnull)
{
	fetch_operand(filter);
	return passes(filter, value, isnull);
}

uint64
haul_filter_test(HaulFilter *filter, const HaulGroup *group, uint64 rows)
{
	uint64 failed = 0;

	if (rows != 0)
		fetch_operand(filter);
	for (; rows != 0; rows &= rows - 1)
	{
		int row = pg_rightmost_one_pos64(rows);
		int cell = row * group->ncolumns + filter->column;

		failed |= (uint64) !passes(filter, group->values[cell], group->isnull[cell])
				  << row;
	}
	return failed;
}
