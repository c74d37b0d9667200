/*
 * direct.c
 *		Apply a load's records through a keyed table, as the user who loads.
 *
 * Where approach.c has set terms, it gives up at the first record that does not meet
 * them.  The writer then narrows that down, and statements decide on those records.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "keyed/approach.h"
#include "store/portable.h"
#include "store/rules.h"

/* Each holds memory until its attempt is over. */
#define MAX_REFUSALS 10000

typedef struct Computed
{
	int column;
	bool is_varlena;
	ExprState *on_insert;
	ExprState *on_update;
} Computed;

typedef struct Direct
{
	HaulApplier base;
	HaulKeyedClient client;
	const HaulShaping *shaping;
	Relation rel;
	HaulPosition *position;
	List *computed;
	ExprContext *context;
	bool may_query;

	HaulApproach approach;
	Relation table;			 /* open, so that no expression can alter it under a view */
	HaulApplier *statements; /* NULL unless it needs a fallback */
	ExprContext *inspection;
	ExprState *test; /* of its conditions, for one attempt */
	bool hides_sameness;

	/* Through a view, a change has the table's columns and then the work row. */
	int work_start;
	HaulRow shown; /* what the view has of a row */

	HaulAttempt *attempt;
	bool *inserted;
	bool *updated;
	int nrefusals;
} Direct;

static inline Direct *
direct_of(HaulKeyedClient *client)
{
	return (Direct *) ((char *) client - offsetof(Direct, client));
}

static void
inspect(HaulKeyedClient *client, HaulRow row)
{
	Direct *direct = direct_of(client);

	haul_rows_point_slot(direct->inspection->ecxt_scantuple, row);
	if (!ExecQualAndReset(direct->test, direct->inspection))
		haul_keyed_give_up();
}

static inline HaulRow
work_row(const Direct *direct, const HaulRowChange *change)
{
	return (HaulRow){change->new.values + direct->work_start,
					 change->new.isnull + direct->work_start};
}

static inline void
copy_column(HaulRow to, int to_column, HaulRow from, int from_column)
{
	to.values[to_column] = from.values[from_column];
	to.isnull[to_column] = from.isnull[from_column];
}

/* Gives the table's columns what the first so many of the work row have for them. */
static inline void
pass_view(const Direct *direct, HaulRowChange *change, int count)
{
	for (int i = 0; direct->approach.columns != NULL && i < count; i++)
		copy_column(change->new, direct->approach.columns[i], work_row(direct, change),
					i);
}

static inline HaulRow
as_in_target(const Direct *direct, HaulRow row)
{
	if (direct->approach.columns == NULL)
		return row;
	for (int i = 0; i < direct->shaping->nstored; i++)
		copy_column(direct->shown, i, row, direct->approach.columns[i]);
	return direct->shown;
}

static void
complete(HaulKeyedClient *client, HaulRowChange *change, const HaulRow *row)
{
	Direct *direct = direct_of(client);
	HaulRow new = work_row(direct, change);
	ListCell *cell;

	if (client->error_memory != NULL)
		haul_record_visit(change->data, direct->position);
	change->given = row != NULL ? direct->updated : direct->inserted;
	if (direct->computed == NIL)
		return;

	haul_rows_point_slot(direct->context->ecxt_scantuple, new);
	if (row != NULL)
		haul_rows_point_slot(direct->context->ecxt_innertuple,
							 as_in_target(direct, *row));

	foreach(cell, direct->computed)
	{
		const Computed *computed = lfirst(cell);
		int i = computed->column;

		new.values[i] =
			ExecEvalExpr(row != NULL ? computed->on_update : computed->on_insert,
						 direct->context, &new.isnull[i]);

		/* The next change could alter an expanded array in its place. */
		if (computed->is_varlena && !new.isnull[i])
			new.values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(new.values[i]));
	}
	pass_view(direct, change, direct->shaping->nstored);
}

static void
report(HaulKeyedClient *client, const HaulRowChange *change, HaulChangeOutcome outcome,
	   ErrorData *error)
{
	Direct *direct = direct_of(client);
	HaulKeyedRecord *record = change->data;

	/* Its record says so already, and is no longer in the processor's cache. */
	if (outcome == HAUL_CHANGE_DELETED)
		return;

	/* An update is unchanged only if each of its rows is, and dropped only if none
	 * changes. */
	if (client->shares_key &&
		(outcome == HAUL_CHANGE_UNCHANGED ||
		 (outcome == HAUL_CHANGE_DROPPED && record->outcome == HAUL_CHANGE_UPDATED)))
		return;

	record->outcome = outcome == HAUL_CHANGE_UNCHANGED && direct->hides_sameness ?
						  HAUL_CHANGE_UPDATED :
						  outcome;
	record->error = error;
	if (direct->attempt->holds)
		direct->position->line = 0;
	if (error != NULL && ++direct->nrefusals > MAX_REFUSALS)
		ReThrowError(error);
}

static void
admit(HaulKeyedClient *client, HaulRow row, bool deletes)
{
	haul_proxy_admit(direct_of(client)->approach.proxy, row, deletes);
}

static bool
review(HaulKeyedClient *client, HaulRowTable *table, HaulRow old, HaulRow new)
{
	return haul_proxy_review(direct_of(client)->approach.proxy, table, old, new);
}

static bool *
flags_of(const Direct *direct, const Bitmapset *columns)
{
	int count = direct->approach.desc->natts;
	bool *flags = palloc(sizeof(bool) * count);

	for (int i = 0; i < count; i++)
		flags[i] = bms_is_member(i, columns);
	return flags;
}

static inline bool
has_null_key(const Direct *direct, HaulRow row)
{
	ListCell *cell;

	foreach(cell, direct->shaping->key)
	{
		if (row.isnull[lfirst_int(cell) - 1])
			return true;
	}
	return false;
}

static void
apply_record(Direct *direct, HaulKeyedTable *table, HaulKey *key,
			 HaulKeyedRecord *record)
{
	TupleDesc desc = haul_record_desc(direct->shaping, record->op);
	HaulRowAction action = record->op == HAUL_OP_UPDATE ? HAUL_ROW_UPDATE :
						   record->op == HAUL_OP_DELETE ? HAUL_ROW_DELETE :
														  HAUL_ROW_INSERT;
	HaulRowChange *change = haul_keyed_blank_change(
		table, action, direct->work_start + desc->natts, direct->inserted);

	haul_record_deform(record, desc, work_row(direct, change));
	pass_view(direct, change, Min(desc->natts, direct->shaping->nstored));
	change->data = record;
	record->outcome =
		action == HAUL_ROW_DELETE ? HAUL_CHANGE_DELETED : HAUL_CHANGE_UNCHANGED;
	change->merges = record->op == HAUL_OP_UPSERT;

	/* As in SQL, a NULL equals nothing. */
	change->key = has_null_key(direct, work_row(direct, change)) ? NULL : key;

	/* Only the unique index can judge the row that the trigger leaves. */
	if (record->op == HAUL_OP_INSERT && direct->client.edits_inserts &&
		!direct->attempt->holds)
		change->key = NULL;

	if (change->key != NULL || action == HAUL_ROW_INSERT)
		haul_keyed_apply(table, change);
	else
		record->outcome = HAUL_CHANGE_NO_ROW;
}

static void
fall_back(Direct *direct, HaulAttempt *attempt)
{
	/* That would tell a row that is hidden from one that is not there. */
	if (!direct->approach.hides_rows)
		direct->base.note = "some records needed a statement each";
	direct->statements->apply(direct->statements, attempt);
}

static void
apply(HaulApplier *base, HaulAttempt *attempt)
{
	Direct *direct = (Direct *) base;
	const HaulApproach *approach = &direct->approach;
	const HaulProxy *proxy = approach->proxy;
	HaulKeyed *keyed;
	HaulKeyedTable *table;
	HaulKey *key;

	if (approach->needs_fallback &&
		!(attempt->holds && (proxy == NULL || haul_proxy_permits(proxy, attempt))))
	{
		fall_back(direct, attempt);
		return;
	}
	direct->test =
		ExecInitQual((List *) expression_planner((Expr *) approach->conditions), NULL);

	direct->attempt = attempt;
	direct->nrefusals = 0;
	direct->client.updated = haul_approach_columns(approach, attempt->updated);
	direct->inserted =
		flags_of(direct, haul_approach_columns(approach, attempt->inserted));
	direct->updated = flags_of(direct, direct->client.updated);
	direct->hides_sameness =
		proxy != NULL && !haul_proxy_may_compare(proxy, attempt->updated);

	/* A partition's errors would show values that the parent's rules keep out. */
	direct->client.error_memory =
		direct->statements == NULL ? attempt->error_memory : NULL;

	keyed = haul_keyed_begin(&(HaulKeyedConfig){&direct->client, attempt->holds});
	table = haul_keyed_open(keyed, approach->relid);
	key = haul_keyed_key(table, direct->client.key, true);
	if (approach->shares_key && !haul_keyed_should_share(table, attempt->count))
	{
		haul_keyed_end(keyed);
		fall_back(direct, attempt);
		return;
	}

	for (int i = 0; i < attempt->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (attempt->records[i]->tuple_len == 0)
			continue;
		if (!attempt->holds)
		{
			attempt->reached = i;
			haul_record_visit(attempt->records[i], direct->position);
		}
		if (direct->may_query)
			haul_keyed_show(keyed);
		apply_record(direct, table, key, attempt->records[i]);
	}
	haul_keyed_end(keyed);
}

/* As for MERGE: those of each kind of change that there could be. */
static void
fire(HaulApplier *base, const Bitmapset *updated, bool before)
{
	Direct *direct = (Direct *) base;
	AclMode kinds = haul_mode_rights(direct->shaping->mode);
	EState *estate = CreateExecutorState();
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);
	ResultRelInfo *info = makeNode(ResultRelInfo);
	Bitmapset **columns;

	haul_compat_init_insert_target(estate, direct->rel);
	columns = haul_compat_updated_columns(estate);
	for (int i = -1; (i = bms_next_member(updated, i)) >= 0;)
		*columns = bms_add_member(*columns, i + 1 - FirstLowInvalidHeapAttributeNumber);
	ExecInitResultRelation(estate, info, 1);

	AfterTriggerBeginQuery();
	if (before && (kinds & ACL_INSERT))
		ExecBSInsertTriggers(estate, info);
	if (before && (kinds & ACL_UPDATE))
		ExecBSUpdateTriggers(estate, info);
	if (before && (kinds & ACL_DELETE))
		ExecBSDeleteTriggers(estate, info);
	if (!before && (kinds & ACL_DELETE))
		ExecASDeleteTriggers(estate, info, NULL);
	if (!before && (kinds & ACL_UPDATE))
		ExecASUpdateTriggers(estate, info, NULL);
	if (!before && (kinds & ACL_INSERT))
		ExecASInsertTriggers(estate, info, NULL);
	AfterTriggerEndQuery(estate);

	MemoryContextSwitchTo(old_context);
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	FreeExecutorState(estate);
}

static void
end(HaulApplier *base)
{
	table_close(((Direct *) base)->table, NoLock);
}

/* It is not computed again between changes that are folded. */
static bool
reads_generated(Node *node, void *desc)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varno == INNER_VAR &&
			   TupleDescAttr((TupleDesc) desc, ((Var *) node)->varattno - 1)
				   ->attgenerated;
	return expression_tree_walker(node, reads_generated, desc);
}

static void
add_computed(Direct *direct, int column)
{
	const HaulShapedColumn *shaped = &direct->shaping->columns[column];
	Node *both = (Node *) list_make2(shaped->on_insert, shaped->on_update);
	Computed *computed = palloc(sizeof(Computed));

	*computed = (Computed){
		column, TupleDescAttr(direct->shaping->desc, column)->attlen == -1,
		ExecInitExpr(shaped->on_insert, NULL), ExecInitExpr(shaped->on_update, NULL)};
	direct->computed = lappend(direct->computed, computed);
	direct->client.computed =
		bms_add_member(unconstify(Bitmapset *, direct->client.computed), column);
	direct->client.computes_purely &= haul_portable_expression(both, NULL);
	direct->may_query |= haul_rules_may_query_anew(both);
	if (direct->may_query || contain_volatile_functions(both) ||
		reads_generated(both, direct->shaping->desc))
		direct->base.can_hold = false;
}

static TupleTableSlot *
make_slot(TupleDesc desc)
{
	return ExecStoreVirtualTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
}

static void
take_approach(Direct *direct, const HaulWriterConfig *config)
{
	const HaulApproach *approach = &direct->approach;

	direct->table = table_open(approach->relid, NoLock);
	direct->base.can_hold = approach->can_hold;
	direct->base.constraint = approach->constraint;
	direct->client.key = approach->key;
	direct->client.shares_key = approach->shares_key;
	direct->client.edits_inserts = approach->edits_inserts;
	direct->client.computed = haul_approach_columns(approach, direct->client.computed);

	if (approach->needs_fallback)
		direct->statements = haul_statements_create(config, direct->shaping);
	else
		direct->base.fire = fire;

	if (approach->columns != NULL)
	{
		direct->work_start = approach->desc->natts;
		direct->shown = haul_rows_null_row(direct->shaping->desc);
	}
	if (approach->conditions != NIL)
	{
		direct->client.inspect = inspect;
		direct->inspection = CreateStandaloneExprContext();
		direct->inspection->ecxt_scantuple = make_slot(approach->desc);
	}
	if (approach->proxy != NULL)
	{
		direct->client.admit = admit;
		direct->client.review = review;
	}
}

HaulApplier *
haul_direct_create(const HaulWriterConfig *config, const HaulShaping *shaping,
				   const char **reason)
{
	Direct *direct = palloc(sizeof(Direct));

	*direct = (Direct){
		.base = {.name = "bulk", .can_hold = true, .apply = apply, .end = end},
		.client = {.deletes = (haul_mode_rights(shaping->mode) & ACL_DELETE) != 0,
				   .workers = config->workers,
				   .computes_purely = true,
				   .complete = complete,
				   .report = report},
		.shaping = shaping,
		.rel = config->target->rel,
		.position = config->position,
		.context = CreateStandaloneExprContext()};
	direct->context->ecxt_scantuple = make_slot(shaping->desc);
	direct->context->ecxt_innertuple = make_slot(shaping->desc);
	for (int i = 0; i < shaping->nstored; i++)
	{
		if (shaping->columns[i].on_update != NULL)
			add_computed(direct, i);
	}

	*reason = haul_approach_find(&direct->approach, config->target, shaping,
								 direct->base.can_hold);
	if (*reason != NULL)
		return NULL;
	take_approach(direct, config);
	return &direct->base;
}
