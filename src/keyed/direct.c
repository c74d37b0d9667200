/*
 * direct.c
 *		Apply a load's records through a keyed table, as the user who loads.
 *
 * That checks no right, and finds one row for a key.  So it serves only a user who may
 * read and change all columns, and a key that an index keeps unique.
 *
 * Under row security it gives up at the first row about which a policy may have a say.
 * The writer then narrows that down, and statements decide on those records.
 *
 * On shards, where a statement for each record costs the most, a proxy does that, and
 * also sees to rights and triggers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "keyed/applier.h"
#include "keyed/expression.h"
#include "keyed/policies.h"
#include "keyed/proxy.h"
#include "shard/citus.h"
#include "shard/shard.h"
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
	bool is_distant;

	/* With policies' conditions or a proxy, statements are for what those will not do.
	 */
	List *conditions;
	ExprState *test; /* of them all, for one attempt */
	HaulProxy *proxy;
	HaulApplier *statements;
	bool hides_sameness;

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

	haul_rows_point_slot(direct->context->ecxt_scantuple, row);
	if (!ExecQualAndReset(direct->test, direct->context))
		elog(ERROR, "row security needs a statement for this record");
}

static void
complete(HaulKeyedClient *client, HaulRowChange *change, const HaulRow *row)
{
	Direct *direct = direct_of(client);
	HaulRow new = change->new;
	ListCell *cell;

	if (client->error_memory != NULL)
		haul_record_visit(change->data, direct->position);
	change->given = row != NULL ? direct->updated : direct->inserted;
	haul_rows_point_slot(direct->context->ecxt_scantuple, new);
	if (row != NULL)
		haul_rows_point_slot(direct->context->ecxt_innertuple, *row);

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
	haul_proxy_admit(direct_of(client)->proxy, row, deletes);
}

static bool
review(HaulKeyedClient *client, HaulRowTable *table, HaulRow old, HaulRow new)
{
	return haul_proxy_review(direct_of(client)->proxy, table, old, new);
}

static bool *
flags_of(const Bitmapset *columns, int count)
{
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
	HaulRowChange *change =
		haul_keyed_blank_change(table, action, desc->natts, direct->inserted);

	haul_record_deform(record, desc, change->new);
	change->data = record;
	if (action == HAUL_ROW_DELETE)
		record->outcome = HAUL_CHANGE_DELETED;
	change->merges = record->op == HAUL_OP_UPSERT;

	/* As in SQL, a NULL equals nothing. */
	change->key = has_null_key(direct, change->new) ? NULL : key;
	if (change->key != NULL || action == HAUL_ROW_INSERT)
		haul_keyed_apply(table, change);
	else
		record->outcome = HAUL_CHANGE_NO_ROW;
}

static void
apply(HaulApplier *base, HaulAttempt *attempt)
{
	Direct *direct = (Direct *) base;
	int natts = direct->shaping->desc->natts;
	HaulKeyed *keyed;
	HaulKeyedTable *table;
	HaulKey *key;

	if (direct->conditions != NIL && !attempt->holds)
	{
		base->note = "row security left some records to statements";
		direct->statements->apply(direct->statements, attempt);
		return;
	}
	if (direct->conditions != NIL)
		direct->test = ExecInitQual(
			(List *) expression_planner((Expr *) direct->conditions), NULL);
	if (direct->proxy != NULL &&
		!(attempt->holds && haul_proxy_permits(direct->proxy, attempt)))
	{
		base->note = "some records needed a statement each";
		direct->statements->apply(direct->statements, attempt);
		return;
	}

	direct->attempt = attempt;
	direct->nrefusals = 0;
	direct->inserted = flags_of(attempt->inserted, natts);
	direct->updated = flags_of(attempt->updated, natts);
	direct->client.updated = attempt->updated;
	direct->hides_sameness = direct->proxy != NULL &&
							 !haul_proxy_may_compare(direct->proxy, attempt->updated);

	/* A partition's errors would show values that the parent's rules keep out. */
	direct->client.error_memory =
		direct->statements == NULL ? attempt->error_memory : NULL;

	keyed = haul_keyed_begin(&(HaulKeyedConfig){&direct->client, attempt->holds});
	table = haul_keyed_open(keyed, RelationGetRelid(direct->rel));
	key = haul_keyed_key(table, direct->client.key, true);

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

static bool
has_all_rights(const Direct *direct, Relation rel)
{
	AclMode rights = haul_mode_rights(direct->shaping->mode);

	return pg_class_aclmask(RelationGetRelid(rel), GetUserId(), rights, ACLMASK_ALL) ==
		   rights;
}

static const char *
target_needs_statements(const Direct *direct, const HaulTarget *target)
{
	Relation rel = target->rel;

	if (rel->rd_rel->relkind == RELKIND_VIEW)
		return haul_target_needs_statement(target);
	if (haul_target_diverting_extension(RelationGetRelid(rel)) != NULL &&
		!haul_citus_has(RelationGetRelid(rel)))
		return target->sql_reason;
	if (rel->rd_rules != NULL)
		return psprintf("%s has a rule", target->name);
	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE &&
		find_inheritance_children(RelationGetRelid(rel), NoLock) != NIL)
		return psprintf("%s has children by inheritance", target->name);
	if (!has_all_rights(direct, rel))
		return psprintf("the user's rights to %s are limited", target->name);

	/* A search takes no predicate lock. */
	if (IsolationIsSerializable() && !direct->is_distant)
		return "the transaction is SERIALIZABLE";
	return NULL;
}

/* A BEFORE trigger could keep a row from being deleted, or send it to another leaf. */
static const char *
table_needs_statements(Direct *direct, Relation rel)
{
	char *name = haul_catalog_relation_name(RelationGetRelid(rel));

	if (rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
		(!haul_shard_is_plain(rel, direct->rel) ||
		 haul_rules_any_trigger_fires(rel, TRIGGER_TYPE_ROW)))
		return psprintf("%s is a foreign table", name);

	/* Beside shards, a partition here is changed by statements on itself. */
	if (direct->is_distant && rel->rd_rel->relkind == RELKIND_RELATION &&
		!haul_citus_has(RelationGetRelid(rel)) &&
		(!has_all_rights(direct, rel) || rel->rd_rel->relrowsecurity ||
		 rel->rd_rules != NULL))
		return psprintf("%s has rights or rules of its own", name);

	if (IsolationUsesXactSnapshot() && rel->rd_rel->relkind == RELKIND_RELATION &&
		!direct->is_distant && rel->rd_tableam != GetHeapamTableAmRoutine())
		return psprintf("%s is not a heap, and the transaction is REPEATABLE READ",
						name);

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];
		int type = trigger->tgtype;

		if (!haul_rules_trigger_fires(trigger))
			continue;
		if (trigger->tgoldtable != NULL || trigger->tgnewtable != NULL)
			return psprintf("a trigger of %s has a transition table", name);
		if (TRIGGER_FOR_ROW(type) && TRIGGER_FOR_BEFORE(type) &&
			(rel->rd_rel->relispartition ||
			 (TRIGGER_FOR_DELETE(type) && direct->client.deletes)))
			return psprintf("%s has a BEFORE ROW trigger", name);
		if (TRIGGER_FOR_ROW(type) &&
			RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_NONE)
			direct->base.can_hold = false;
	}
	return NULL;
}

static const char *
tables_need_statements(Direct *direct)
{
	const char *reason = NULL;
	ListCell *cell;

	foreach(cell,
			find_all_inheritors(RelationGetRelid(direct->rel), RowExclusiveLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		reason = reason != NULL ? reason : table_needs_statements(direct, rel);
		table_close(rel, NoLock);
	}
	return reason;
}

static const char *
key_needs_statements(Direct *direct, const HaulTarget *target)
{
	HaulKeyed *keyed = haul_keyed_begin(&(HaulKeyedConfig){&direct->client});
	bool is_unique = haul_keyed_is_unique(
		haul_keyed_open(keyed, RelationGetRelid(direct->rel)), direct->client.key);

	haul_keyed_end(keyed);
	return is_unique ?
			   NULL :
			   psprintf("no index of %s is sure to keep the key unique", target->name);
}

static const char *
find_constraint(const Direct *direct)
{
	const char *name = NULL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(direct->rel))
	{
		HeapTuple row = haul_catalog_lookup(INDEXRELID, lfirst_oid(cell));
		Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
		bool fits = name == NULL && index->indisunique;

		for (int i = 0; fits && i < index->indnkeyatts; i++)
			fits = list_member_int(direct->shaping->key, index->indkey.values[i]);
		if (fits)
			name = get_rel_name(lfirst_oid(cell));
		ReleaseSysCache(row);
	}
	return name;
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
	direct->may_query |= haul_expression_may_query(both);
	if (direct->may_query || contain_volatile_functions(both) ||
		reads_generated(both, direct->shaping->desc))
		direct->base.can_hold = false;
}

/* Returns false if only statements will do.  Those fire a statement's triggers too. */
static bool
take_on_policies(Direct *direct, const HaulWriterConfig *config)
{
	const TriggerDesc *triggers = direct->rel->trigdesc;
	const HaulPolicies *policies = haul_policies_create(direct->rel);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (!TRIGGER_FOR_ROW(triggers->triggers[i].tgtype))
			return false;
	}
	if (policies == NULL || !direct->base.can_hold || direct->is_distant)
		return false;

	direct->conditions =
		haul_policies_list_all(policies, haul_mode_rights(direct->shaping->mode));
	direct->statements = haul_statements_create(config, direct->shaping);
	direct->client.inspect = inspect;
	return direct->conditions != NIL;
}

HaulApplier *
haul_direct_create(const HaulWriterConfig *config, const HaulShaping *shaping,
				   const char **reason)
{
	Direct *direct = palloc(sizeof(Direct));
	const HaulTarget *target = config->target;
	bool has_policies = check_enable_rls(RelationGetRelid(target->rel), InvalidOid,
										 false) == RLS_ENABLED;

	*direct = (Direct){
		.base = {.name = "bulk", .can_hold = true, .apply = apply, .fire = fire},
		.client = {.key = haul_keyed_columns(shaping->key),
				   .deletes = (haul_mode_rights(shaping->mode) & ACL_DELETE) != 0,
				   .computes_purely = true,
				   .complete = complete,
				   .report = report},
		.shaping = shaping,
		.rel = target->rel,
		.is_distant = haul_target_is_distant(RelationGetRelid(target->rel)),
		.position = config->position,
		.context = CreateStandaloneExprContext()};

	*reason = target_needs_statements(direct, target);
	if (*reason == NULL)
		*reason = tables_need_statements(direct);
	if (*reason == NULL && !direct->is_distant)
		*reason = key_needs_statements(direct, target);
	if ((*reason != NULL || has_policies) && direct->is_distant &&
		haul_target_diverting_extension(RelationGetRelid(target->rel)) == NULL &&
		(direct->proxy = haul_proxy_create(target, shaping, reason)) != NULL)
	{
		direct->statements = haul_statements_create(config, shaping);
		direct->base.can_hold = true;
		direct->base.fire = NULL;
		direct->client.admit = admit;
		direct->client.review = review;
	}
	if (*reason != NULL)
		return NULL;

	direct->base.constraint = find_constraint(direct);
	direct->context->ecxt_scantuple =
		ExecStoreVirtualTuple(MakeSingleTupleTableSlot(shaping->desc, &TTSOpsVirtual));
	direct->context->ecxt_innertuple =
		ExecStoreVirtualTuple(MakeSingleTupleTableSlot(shaping->desc, &TTSOpsVirtual));
	for (int i = 0; i < shaping->nstored; i++)
	{
		if (shaping->columns[i].on_update != NULL)
			add_computed(direct, i);
	}

	if (has_policies && direct->proxy == NULL && !take_on_policies(direct, config))
		*reason = haul_target_needs_statement(target);
	return *reason == NULL ? &direct->base : NULL;
}
