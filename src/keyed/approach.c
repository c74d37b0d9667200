/*
 * approach.c
 *		Decide whether a load's records can go to a keyed table, and on what terms.
 *
 * That checks no right, so it serves only a user who may read and change all columns.
 * If no index keeps the key unique, it serves only changes that can be held.
 *
 * Policies and the WHERE clause of a view become conditions.  No statement objects to a
 * row that meets them all, and any other row is left to one.  On shards, where a
 * statement for each record costs the most, a proxy does that, and also sees to rights
 * and triggers.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "keyed/approach.h"
#include "keyed/policies.h"
#include "keyed/view.h"
#include "shard/citus.h"
#include "shard/shard.h"
#include "store/rules.h"
#include "store/triggers.h"

typedef struct Inquiry
{
	HaulApproach *approach;
	const HaulTarget *target;
	const HaulShaping *shaping;
	Relation rel;
	const char *name;
	bool has_row_triggers; /* but for those of foreign keys, and that fire in memory */
} Inquiry;

Bitmapset *
haul_approach_columns(const HaulApproach *approach, const Bitmapset *columns)
{
	Bitmapset *own = NULL;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		own = bms_add_member(own, approach->columns != NULL ? approach->columns[i] : i);
	return own;
}

static const char *
whole_needs_statements(const Inquiry *inquiry)
{
	Relation rel = inquiry->rel;

	if (haul_target_diverting_extension(RelationGetRelid(rel)) != NULL &&
		!haul_citus_has(RelationGetRelid(rel)))
		return inquiry->target->sql_reason;
	if (rel->rd_rules != NULL)
		return psprintf("%s has a rule", inquiry->name);
	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE &&
		find_inheritance_children(RelationGetRelid(rel), NoLock) != NIL)
		return psprintf("%s has children by inheritance", inquiry->name);
	if (!haul_target_grants_all(inquiry->target->rel, GetUserId(),
								inquiry->shaping->mode))
		return psprintf("the user's rights to %s are limited", inquiry->target->name);
	return NULL;
}

/* A BEFORE trigger could keep a row from being deleted, or send it to another leaf. */
static const char *
part_needs_statements(Inquiry *inquiry, Relation rel)
{
	char *name = haul_catalog_relation_name(RelationGetRelid(rel));
	HaulLoadMode mode = inquiry->shaping->mode;
	bool is_distant = inquiry->approach->is_distant;

	if (rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
		(!haul_shard_is_plain(rel, inquiry->rel) ||
		 haul_rules_any_trigger_fires(rel, TRIGGER_TYPE_ROW)))
		return psprintf("%s is a foreign table", name);

	/* Beside shards, a partition here is changed by statements on itself. */
	if (is_distant && rel->rd_rel->relkind == RELKIND_RELATION &&
		!haul_citus_has(RelationGetRelid(rel)) &&
		(!haul_target_grants_all(rel, GetUserId(), mode) ||
		 rel->rd_rel->relrowsecurity || rel->rd_rules != NULL))
		return psprintf("%s has rights or rules of its own", name);

	if (IsolationUsesXactSnapshot() && rel->rd_rel->relkind == RELKIND_RELATION &&
		!is_distant && rel->rd_tableam != GetHeapamTableAmRoutine())
		return psprintf("%s is not a heap, and the transaction has one snapshot", name);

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
			 (TRIGGER_FOR_DELETE(type) && (haul_mode_rights(mode) & ACL_DELETE))))
			return psprintf("%s has a BEFORE ROW trigger", name);
		if (TRIGGER_FOR_ROW(type) &&
			RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_NONE &&
			(is_distant || !haul_triggers_only_edits(rel, trigger)))
			inquiry->has_row_triggers = true;
	}
	return NULL;
}

static const char *
parts_need_statements(Inquiry *inquiry)
{
	const char *reason = NULL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(inquiry->approach->relid, RowExclusiveLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		inquiry->approach->edits_inserts |=
			haul_rules_any_trigger_fires(rel, HAUL_BEFORE_ROW_INSERT);
		reason = reason != NULL ? reason : part_needs_statements(inquiry, rel);
		table_close(rel, NoLock);
	}
	return reason;
}

/* Statements fire a statement's triggers each time, and nothing else would. */
static bool
allow_fallback(const Inquiry *inquiry)
{
	const TriggerDesc *triggers = inquiry->rel->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (!TRIGGER_FOR_ROW(triggers->triggers[i].tgtype))
			return false;
	}
	inquiry->approach->needs_fallback = true;
	return inquiry->approach->can_hold;
}

static const char *
key_needs_statements(Inquiry *inquiry)
{
	HaulApproach *approach = inquiry->approach;
	HaulKeyedClient client = {
		approach->key, true,
		.deletes = (haul_mode_rights(inquiry->shaping->mode) & ACL_DELETE) != 0};
	HaulKeyed *keyed = haul_keyed_begin(&(HaulKeyedConfig){&client, true});
	HaulKeyedTable *table = haul_keyed_open(keyed, approach->relid);
	bool is_served;

	approach->shares_key = !haul_keyed_is_unique(table, approach->key);
	inquiry->has_row_triggers |= haul_keyed_edits_late(table);
	is_served = !approach->shares_key ||
				(haul_keyed_can_share(table) && allow_fallback(inquiry));
	haul_keyed_end(keyed);
	return is_served ?
			   NULL :
			   psprintf("no index of %s is sure to keep the key unique", inquiry->name);
}

static const char *
find_constraint(Relation rel, const Bitmapset *key)
{
	const char *name = NULL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		HeapTuple row = haul_catalog_lookup(INDEXRELID, lfirst_oid(cell));
		Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
		bool fits = name == NULL && index->indisunique;

		for (int i = 0; fits && i < index->indnkeyatts; i++)
			fits = index->indkey.values[i] > 0 &&
				   bms_is_member(index->indkey.values[i] - 1, key);
		if (fits)
			name = get_rel_name(lfirst_oid(cell));
		ReleaseSysCache(row);
	}
	return name;
}

/* Returns false if only statements will do. */
static bool
take_on_conditions(const Inquiry *inquiry, List *conditions)
{
	HaulApproach *approach = inquiry->approach;

	approach->conditions = conditions;
	approach->hides_rows = true;
	return allow_fallback(inquiry) && !approach->is_distant &&
		   haul_policies_need_only_row(approach->desc, (Node *) conditions);
}

static bool
take_on_policies(const Inquiry *inquiry)
{
	const HaulPolicies *policies = haul_policies_create(inquiry->rel);
	AclMode rights = haul_mode_rights(inquiry->shaping->mode);

	return policies != NULL &&
		   take_on_conditions(inquiry, haul_policies_list_all(policies, rights));
}

static const char *
inquire(Inquiry *inquiry, const HaulView *view)
{
	HaulApproach *approach = inquiry->approach;
	const char *reason = whole_needs_statements(inquiry);

	if (reason == NULL)
		reason = parts_need_statements(inquiry);
	if (reason == NULL && !approach->is_distant)
		reason = key_needs_statements(inquiry);

	approach->hides_rows = view == NULL && check_enable_rls(approach->relid, InvalidOid,
															false) == RLS_ENABLED;
	if ((reason != NULL || approach->hides_rows) && approach->is_distant &&
		haul_target_diverting_extension(approach->relid) == NULL)
	{
		approach->proxy = haul_proxy_create(inquiry->target, inquiry->shaping, &reason);
		approach->needs_fallback = true;
		return reason;
	}

	approach->can_hold &= !inquiry->has_row_triggers;
	if (reason == NULL &&
		!(view != NULL ? take_on_conditions(inquiry, view->conditions) :
						 !approach->hides_rows || take_on_policies(inquiry)))
		return haul_target_needs_statement(inquiry->target);
	return reason;
}

const char *
haul_approach_find(HaulApproach *approach, const HaulTarget *target,
				   const HaulShaping *shaping, bool can_hold)
{
	Oid relid = RelationGetRelid(target->rel);
	const HaulView *view = NULL;
	const char *reason;
	Relation rel;

	if (target->rel->rd_rel->relkind == RELKIND_VIEW)
	{
		if ((view = haul_view_resolve(relid, shaping)) == NULL)
			return haul_target_needs_statement(target);
		relid = view->table;
	}

	rel = table_open(relid, NoLock);
	*approach = (HaulApproach){relid, CreateTupleDescCopyConstr(RelationGetDescr(rel)),
							   view != NULL ? view->columns : NULL,
							   .is_distant = haul_target_is_distant(relid),
							   .can_hold = can_hold};
	approach->key = haul_approach_columns(approach, haul_keyed_columns(shaping->key));
	approach->constraint = find_constraint(rel, approach->key);
	reason = inquire(
		&(Inquiry){approach, target, shaping, rel, haul_catalog_relation_name(relid)},
		view);
	table_close(rel, NoLock);
	return reason;
}
