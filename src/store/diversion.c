/*
 * diversion.c
 *		Take the rows that a statement would give postgres_fdw, and send them by COPY.
 *
 * The server runs the INSERT, and so sees to rights, rules, views and triggers.  We
 * replace the wrapper's function in the statement's own copy of its routines.  The rows
 * that we hold are sent before any statement that could read them, and before AFTER
 * triggers fire.
 *
 * The server checks no policy for a row of a foreign partition, so that is done here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "executor/execPartition.h"
#include "foreign/fdwapi.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"

#include "common/compat.h"
#include "common/guard.h"
#include "shard/citus.h"
#include "shard/shard.h"
#include "shard/watch.h"
#include "store/diversion.h"
#include "store/sender.h"

/* The statement whose rows are being taken.  It is in that statement's memory. */
typedef struct Flow
{
	ModifyTableState *state;
	ExecProcNodeMtd next_row; /* of the plan below that */
	SubTransactionId subtransaction;
	HaulRouter *router;
	HaulSender *sender; /* NULL if it takes no rows */
	bool holds_rows;
} Flow;

struct HaulDiversion
{
	HaulWatch watch;
	HaulPosition *position; /* NULL if it only checks policies */
	const char *statement;
	void (*work)(void *arg);
	void *arg;

	Flow *flow;
	int64 dropped;
	bool is_given_up;
	bool is_spoiled; /* has a query missed the rows that were held? */
	const char *note;
};

typedef struct Tap
{
	FdwRoutine routine; /* first, so that the relation leads here */
	FdwRoutine *wrapper;
	HaulDiversion *diversion;
	int leaf; /* HAUL_NO_LEAF if its rows are left to the wrapper */

	/* For each column that the sender takes. */
	List *columns;
	Datum *values;
	bool *isnull;
} Tap;

static void
drain(HaulDiversion *diversion)
{
	Flow *flow = diversion->flow;
	int64 stored = 0;
	int64 dropped = 0;

	haul_sender_drain(flow->sender, &stored, &dropped);
	flow->holds_rows = false;
	if (flow->state->canSetTag)
		diversion->dropped += dropped;
}

/* Rows that were sent within a trigger's exception block could be undone with it. */
static void
before_reading(HaulWatch *watch)
{
	HaulDiversion *diversion = (HaulDiversion *) watch;
	const Flow *flow = diversion->flow;

	if (flow == NULL || flow->sender == NULL)
		return;
	if (flow->subtransaction != GetCurrentSubTransactionId())
	{
		diversion->is_given_up = true;
		diversion->is_spoiled |= flow->holds_rows;
	}
	else if (flow->holds_rows)
		drain(diversion);
	diversion->note =
		"a trigger or a policy reads foreign tables, so rows were sent before each such query";
}

static void
check_unspoiled(const HaulDiversion *diversion)
{
	if (diversion->is_spoiled)
		elog(ERROR, "a query has missed rows that were held for shards");
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *info, TupleTableSlot *row,
		   TupleTableSlot *plan_row)
{
	Tap *tap = (Tap *) info->ri_FdwRoutine;
	HaulDiversion *diversion = tap->diversion;
	ListCell *cell;

	ExecWithCheckOptions(WCO_RLS_INSERT_CHECK, info, row, estate);
	check_unspoiled(diversion);
	if (tap->leaf == HAUL_NO_LEAF || diversion->is_given_up)
		return tap->wrapper->ExecForeignInsert(estate, info, row, plan_row);

	slot_getallattrs(row);
	foreach(cell, tap->columns)
	{
		tap->values[foreach_current_index(cell)] = row->tts_values[lfirst_int(cell)];
		tap->isnull[foreach_current_index(cell)] = row->tts_isnull[lfirst_int(cell)];
	}
	diversion->flow->holds_rows = true;
	if (haul_sender_add(
			diversion->flow->sender, tap->leaf, tap->values, tap->isnull,
			(HaulOrigin){diversion->position->source, diversion->position->line}))
		haul_sender_send(diversion->flow->sender);
	return row;
}

static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *info, TupleTableSlot *row,
		   TupleTableSlot *plan_row)
{
	ExecWithCheckOptions(WCO_RLS_UPDATE_CHECK, info, row, estate);
	return ((Tap *) info->ri_FdwRoutine)
		->wrapper->ExecForeignUpdate(estate, info, row, plan_row);
}

/* The wrapper would fetch it back for these. */
static bool
needs_stored_row(const ResultRelInfo *info)
{
	ListCell *cell;

	foreach(cell, info->ri_WithCheckOptions)
	{
		if (lfirst_node(WithCheckOption, cell)->kind == WCO_VIEW_CHECK)
			return true;
	}
	return info->ri_TrigDesc != NULL && info->ri_TrigDesc->trig_insert_after_row;
}

static void
lead_to_sender(Tap *tap, ResultRelInfo *info, const Flow *flow)
{
	Relation root = flow->state->rootResultRelInfo->ri_RelationDesc;
	Oid relid = RelationGetRelid(info->ri_RelationDesc);
	TupleDesc whole = RelationGetDescr(root);
	List *columns = haul_sender_columns(whole);
	int leaf = 0;
	ListCell *cell;

	/* It may have been attached since the statement began. */
	while (leaf < flow->router->nleaves && flow->router->leaves[leaf] != relid)
		leaf++;
	if (leaf == flow->router->nleaves || columns == NIL ||
		!haul_shard_is_plain(info->ri_RelationDesc, root))
		return;
	if (needs_stored_row(info) &&
		!haul_shard_stores_as_sent(
			haul_shard_describe(relid, whole,
								haul_compat_result_user(info, flow->state->ps.state)),
			whole))
	{
		tap->diversion->note =
			"a shard may alter the rows that an AFTER trigger or a view must see, so they went one at a time";
		return;
	}

	tap->leaf = leaf;
	foreach(cell, columns)
		tap->columns = lappend_int(
			tap->columns,
			get_attnum(relid,
					   NameStr(TupleDescAttr(whole, lfirst_int(cell))->attname)) -
				1);
	tap->values = palloc(sizeof(Datum) * list_length(columns));
	tap->isnull = palloc(sizeof(bool) * list_length(columns));
	info->ri_BatchSize = 1;
}

static void
put_tap(HaulDiversion *diversion, ModifyTableState *state, ResultRelInfo *info)
{
	MemoryContext old_context;
	Tap *tap;

	if (info->ri_FdwRoutine == NULL ||
		info->ri_FdwRoutine->ExecForeignInsert == insert_row)
		return;

	old_context = MemoryContextSwitchTo(state->ps.state->es_query_cxt);
	tap = palloc(sizeof(Tap));
	*tap = (Tap){*info->ri_FdwRoutine, info->ri_FdwRoutine, diversion, HAUL_NO_LEAF};
	tap->routine.ExecForeignInsert = insert_row;
	tap->routine.ExecForeignUpdate = update_row;
	if (diversion->flow != NULL && diversion->flow->sender != NULL)
		lead_to_sender(tap, info, diversion->flow);
	info->ri_FdwRoutine = &tap->routine;
	MemoryContextSwitchTo(old_context);
}

/* A partition is opened for its first row, and must be tapped before it gets that. */
static TupleTableSlot *
next_row(PlanState *source)
{
	HaulDiversion *diversion = (HaulDiversion *) haul_watch_innermost();
	ModifyTableState *state = diversion->flow->state;
	TupleTableSlot *row = diversion->flow->next_row(source);

	if (TupIsNull(row))
	{
		check_unspoiled(diversion);
		if (diversion->flow->holds_rows)
			drain(diversion);
		diversion->flow = NULL;
	}
	else if (state->mt_partition_tuple_routing != NULL)
		put_tap(diversion, state,
				ExecFindPartition(state, state->rootResultRelInfo,
								  state->mt_partition_tuple_routing, row,
								  state->ps.state));
	return row;
}

static void
begin_flow(HaulDiversion *diversion, ModifyTableState *state)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	ResultRelInfo *root = state->rootResultRelInfo;
	PlanState *source = outerPlanState(state);
	Flow *flow = diversion->flow = palloc(sizeof(Flow));

	*flow = (Flow){state, source->ExecProcNodeReal, GetCurrentSubTransactionId()};
	ExecSetExecProcNode(source, next_row);
	if (diversion->position == NULL || plan->onConflictAction != ONCONFLICT_NONE ||
		plan->returningLists != NIL)
		return;

	flow->router = haul_router_create(root->ri_RelationDesc);
	flow->sender = haul_sender_create(root->ri_RelationDesc, flow->router,
									  haul_compat_result_user(root, state->ps.state),
									  diversion->position);
	haul_sender_expect_queries(flow->sender);
}

/* Rules can make several statements of ours.  Those of triggers are left alone. */
static void
after_starting(HaulWatch *watch, QueryDesc *query)
{
	HaulDiversion *diversion = (HaulDiversion *) watch;
	ModifyTableState *state = (ModifyTableState *) query->planstate;
	MemoryContext old_context;

	if (!IsA(state, ModifyTableState) || diversion->flow != NULL ||
		strcmp(query->sourceText, diversion->statement) != 0 ||
		!haul_target_is_distant(
			RelationGetRelid(state->rootResultRelInfo->ri_RelationDesc)))
		return;

	old_context = MemoryContextSwitchTo(query->estate->es_query_cxt);
	if (state->operation == CMD_INSERT)
		begin_flow(diversion, state);
	for (int i = 0; i < state->mt_nrels; i++)
		put_tap(diversion, state, &state->resultRelInfo[i]);
	MemoryContextSwitchTo(old_context);
}

static const char *
text_of(SPIPlanPtr statement)
{
	return ((CachedPlanSource *) linitial(SPI_plan_get_plan_sources(statement)))
		->query_string;
}

static void
run_watched(void *arg)
{
	HaulDiversion *diversion = arg;

	diversion->flow = NULL;
	diversion->dropped = 0;
	diversion->is_spoiled = false;
	haul_watch_run(&diversion->watch, diversion->work, diversion->arg);
}

int64
haul_diversion_run(HaulDiversion *diversion, SPIPlanPtr statement,
				   void (*work)(void *arg), void *arg)
{
	ErrorData *error;

	diversion->statement = text_of(statement);
	diversion->work = work;
	diversion->arg = arg;
	if (!diversion->is_given_up)
	{
		if ((error = haul_guard_catch(run_watched, diversion)) == NULL)
			return diversion->dropped;
		if (!diversion->is_spoiled || error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		haul_guard_forget(error);
	}
	run_watched(diversion);
	return diversion->dropped;
}

const char *
haul_diversion_note(const HaulDiversion *diversion)
{
	return diversion->note;
}

void
haul_diversion_check(SPIPlanPtr statement, void (*work)(void *arg), void *arg)
{
	run_watched(&(HaulDiversion){{before_reading, NIL, after_starting},
								 .statement = text_of(statement),
								 .work = work,
								 .arg = arg});
}

HaulDiversion *
haul_diversion_create(const HaulTarget *target, HaulPosition *position)
{
	Oid relid = RelationGetRelid(target->rel);
	HaulDiversion *diversion;

	/* A view has a rule too. */
	if (!OidIsValid(get_extension_oid("postgres_fdw", true)) || haul_citus_has(relid) ||
		(target->rel->rd_rules == NULL && !haul_target_is_distant(relid)))
		return NULL;
	diversion = palloc(sizeof(HaulDiversion));
	*diversion = (HaulDiversion){{before_reading, NIL, after_starting}, position};
	return diversion;
}
