/*
 * handler.c
 *		The wrapper's callbacks for the executor and for EXPLAIN.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"

#include "common/compat.h"
#include "fdw/analyze.h"
#include "fdw/import.h"
#include "fdw/plan.h"
#include "fdw/scan.h"

typedef struct State
{
	HaulForeignTable *table;
	HaulRowScan
		*scan; /* NULL if the plan is only explained, or a worker has yet to attach */
} State;

static ForeignScan *
plan_of(const ForeignScanState *node)
{
	return castNode(ForeignScan, node->ss.ps.plan);
}

static HaulFiles *
files_of(const ForeignScanState *node)
{
	return haul_row_scan_files(((State *) node->fdw_state)->scan);
}

static void
open_scan(ForeignScanState *node)
{
	const ForeignScan *plan = plan_of(node);
	State *state = node->fdw_state;
	Bitmapset *columns = NULL;
	List *filters = NIL;
	ListCell *clause;
	ListCell *cell;

	foreach(cell, (List *) linitial(plan->fdw_private))
		columns = bms_add_member(columns, lfirst_int(cell));
	forboth(clause, plan->fdw_exprs, cell, (List *) lsecond(plan->fdw_private))
		filters = lappend(
			filters, haul_filter_create(lfirst(clause), lfirst_int(cell), &node->ss));

	state->scan = haul_row_scan_begin(
		state->table, haul_table_sources(state->table, false), columns, filters);
	ExecStoreAllNullTuple(node->ss.ss_ScanTupleSlot);
	if (haul_row_scan_uses_subtransactions(state->scan))
		haul_compat_allow_subtransactions(node->ss.ps.state->es_plannedstmt);
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	State *state = node->fdw_state = palloc0(sizeof(State));

	/* It is about to be given the leader's files. */
	if (IsParallelWorker() && node->ss.ps.plan->parallel_aware)
		return;

	state->table = haul_table_read(node->ss.ss_currentRelation);
	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
		open_scan(node);
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	HaulRowScan *scan = ((State *) node->fdw_state)->scan;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	bool found;

	while ((found = haul_row_scan_advance(scan)) &&
		   !haul_row_scan_fill(scan, slot->tts_values, slot->tts_isnull))
		continue;

	InstrCountFiltered1(node, haul_row_scan_take_filtered(scan));
	return found ? ExecStoreVirtualTuple(slot) : slot;
}

static void
restart_scan(ForeignScanState *node)
{
	haul_row_scan_restart(((State *) node->fdw_state)->scan);
}

static void
end_scan(ForeignScanState *node)
{
	const State *state = node->fdw_state;

	if (state != NULL && state->scan != NULL)
		haul_row_scan_end(state->scan);
}

static Size
estimate_shared_size(ForeignScanState *node, ParallelContext *context)
{
	return haul_files_shared_size(files_of(node));
}

static void
share(ForeignScanState *node, ParallelContext *context, void *memory)
{
	haul_files_share(files_of(node), memory);
}

static void
reset_shares(ForeignScanState *node, ParallelContext *context, void *memory)
{
	haul_files_reset_shares(files_of(node));
}

static void
attach(ForeignScanState *node, shm_toc *contents, void *memory)
{
	MemoryContext old_context = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);

	((State *) node->fdw_state)->table = haul_table_read_with(
		node->ss.ss_currentRelation, haul_files_shared_sources(memory));
	open_scan(node);
	haul_files_attach(files_of(node), memory);
	MemoryContextSwitchTo(old_context);
}

/*
 * A wrapper is not told of the nodes above, where a parameter's source would be found.
 */
static bool
show_parameters_by_number(Node *node, void *context)
{
	if (node != NULL && IsA(node, Param))
		((Param *) node)->paramkind = PARAM_EXTERN;
	return expression_tree_walker(node, show_parameters_by_number, context);
}

static void
explain_filters(ForeignScanState *node, ExplainState *explain, const char *label,
				bool on_name)
{
	const ForeignScan *plan = plan_of(node);
	const HaulForeignTable *table = ((State *) node->fdw_state)->table;
	List *clauses = NIL;
	ListCell *clause;
	ListCell *column;

	forboth(clause, plan->fdw_exprs, column, (List *) lsecond(plan->fdw_private))
	{
		if ((table->metadata[lfirst_int(column)] == HAUL_METADATA_FILENAME) == on_name)
			clauses = lappend(clauses, copyObject((Expr *) lfirst(clause)));
	}
	show_parameters_by_number((Node *) clauses, NULL);
	if (clauses != NIL)
		ExplainPropertyText(
			label,
			deparse_expression(
				(Node *) make_ands_explicit(clauses),
				set_deparse_context_plan(explain->deparse_cxt, node->ss.ps.plan, NIL),
				explain->verbose, false),
			explain);
}

static void
explain_scan(ForeignScanState *node, ExplainState *explain)
{
	const State *state = node->fdw_state;
	const HaulOptions *options = state->table->options;
	const HaulSources *sources = haul_table_sources(state->table, true);
	TupleDesc desc = RelationGetDescr(state->table->rel);
	List *names = NIL;
	ListCell *cell;

	if (options->program != NULL || options->filename != NULL)
		ExplainPropertyText(
			options->program != NULL ? "Foreign Program" : "Foreign File",
			options->program != NULL ? options->program : options->filename, explain);
	if (sources->count > 1)
		ExplainPropertyInteger("Files", NULL, sources->count, explain);
	if (explain->costs && sources->all_files)
		ExplainPropertyInteger("Foreign File Size", "b", sources->total_size, explain);

	foreach(cell, (List *) linitial(plan_of(node)->fdw_private))
		names = lappend(
			names,
			unconstify(char *, quote_identifier(NameStr(
								   TupleDescAttr(desc, lfirst_int(cell))->attname))));
	if (names != NIL)
		ExplainPropertyList("Columns Read", names, explain);

	explain_filters(node, explain, "File Filter", true);
	explain_filters(node, explain, "Early Filter", false);
	if (!explain->analyze || node->ss.ps.instrument == NULL)
		return;

	/* The server shows the count only where it has a filter of its own. */
	if (node->ss.ps.plan->qual == NIL && node->ss.ps.instrument->nfiltered1 > 0)
		ExplainPropertyFloat("Rows Removed by Filter", NULL,
							 node->ss.ps.instrument->nfiltered1 /
								 Max(node->ss.ps.instrument->nloops, 1),
							 0, explain);
	if (!node->ss.ps.plan->parallel_aware && files_of(node)->files_skipped > 0)
		ExplainPropertyInteger("Files Skipped", NULL, files_of(node)->files_skipped,
							   explain);
}

PG_FUNCTION_INFO_V1(haul_fdw_handler);

Datum
haul_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	haul_plan_set_callbacks(routine);
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = restart_scan;
	routine->EndForeignScan = end_scan;
	routine->EstimateDSMForeignScan = estimate_shared_size;
	routine->InitializeDSMForeignScan = share;
	routine->ReInitializeDSMForeignScan = reset_shares;
	routine->InitializeWorkerForeignScan = attach;
	routine->ExplainForeignScan = explain_scan;
	routine->AnalyzeForeignTable = haul_analyze_table;
	routine->ImportForeignSchema = haul_import_schema;
	PG_RETURN_POINTER(routine);
}
