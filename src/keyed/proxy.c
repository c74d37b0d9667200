/*
 * proxy.c
 *		See to rights, policies and triggers for changes that go to shards in batches.
 *
 * It serves the usual change, which is allowed, and whose triggers and policies do not
 * read the table.  They then cannot tell that it has not been written yet.  Anything
 * else is an error here, upon which the batch is undone, and goes again by statements.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "keyed/edits.h"
#include "keyed/policies.h"
#include "keyed/proxy.h"
#include "shard/shard.h"
#include "shard/watch.h"
#include "store/rules.h"

struct HaulProxy
{
	HaulWatch watch;
	Oid relid;
	Bitmapset *key;
	bool may_read;			/* the key, and what the maps take of the row? */
	HaulPolicies *policies; /* or NULL */
	bool has_triggers;
	bool is_read;

	/* The change under review. */
	HaulRowTable *table;
	HaulRow old;
	HaulRow new;
	bool deletes;
	bool is_kept;
};

static bool
has_right(Oid relid, AclMode right, const Bitmapset *columns)
{
	if (pg_class_aclcheck(relid, GetUserId(), right) == ACLCHECK_OK)
		return true;
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		if (pg_attribute_aclcheck(relid, (AttrNumber) (i + 1), GetUserId(), right) !=
			ACLCHECK_OK)
			return false;
	}
	return !bms_is_empty(columns);
}

bool
haul_proxy_may_compare(const HaulProxy *proxy, const Bitmapset *columns)
{
	return bms_is_empty(columns) || has_right(proxy->relid, ACL_SELECT, columns);
}

bool
haul_proxy_permits(const HaulProxy *proxy, const HaulAttempt *attempt)
{
	bool may_insert = has_right(proxy->relid, ACL_INSERT, attempt->inserted);
	bool may_update = has_right(proxy->relid, ACL_UPDATE, attempt->updated);
	bool may_delete = has_right(proxy->relid, ACL_DELETE, NULL);

	for (int i = 0; i < attempt->count; i++)
	{
		char op = attempt->records[i]->op;

		if (attempt->records[i]->tuple_len > 0 &&
			!(op == HAUL_OP_INSERT ? may_insert :
			  op == HAUL_OP_UPDATE ? may_update :
			  op == HAUL_OP_DELETE ? may_delete :
									 may_insert && may_update))
			return false;
	}
	return proxy->may_read;
}

static void
fire_after(HaulRowLeaf *leaf, HeapTuple old, bool has_new)
{
	AfterTriggerBeginQuery();
	if (old == NULL)
		ExecARInsertTriggers(leaf->estate, leaf->info, leaf->row, NIL, NULL);
	else if (has_new)
		ExecARUpdateTriggers(leaf->estate, leaf->info, NULL, NULL, NULL, old, leaf->row,
							 NIL, NULL, false);
	else
		ExecARDeleteTriggers(leaf->estate, leaf->info, NULL, old, NULL, false);
	AfterTriggerEndQuery(leaf->estate);
}

/* Returns false if a trigger drops the change. */
static bool
fire_before(const HaulProxy *proxy, HaulRowLeaf *leaf, HeapTuple old)
{
	HaulEdit edit = haul_edits_fire(proxy->table, leaf, old, proxy->new, proxy->key);

	if (edit == HAUL_EDIT_OVERSTEPS ||
		(edit == HAUL_EDIT_KEPT &&
		 proxy->new.values != NULL &&haul_rows_check(proxy->table, proxy->new) != leaf))
		haul_keyed_give_up();
	return edit == HAUL_EDIT_KEPT;
}

static void
check_new_row(const HaulProxy *proxy)
{
	if (proxy->policies != NULL && proxy->new.values != NULL &&
		!haul_policies_accept(proxy->policies, proxy->new, proxy->old.values == NULL))
		haul_keyed_give_up();
}

static void
review_with_triggers(HaulProxy *proxy)
{
	MemoryContext memory = CurrentMemoryContext;
	bool has_old = proxy->old.values != NULL;
	bool has_new = proxy->new.values != NULL;
	HaulRowLeaf *leaf =
		haul_rows_check(proxy->table, has_old ? proxy->old : proxy->new);
	HeapTuple old = has_old ? ExecCopySlotHeapTuple(leaf->row) : NULL;

	if (has_old && has_new && haul_rows_check(proxy->table, proxy->new) != leaf)
		haul_keyed_give_up();

	/* A partition here has only those of foreign keys, which its statement fires. */
	if (leaf->rel->rd_rel->relkind != RELKIND_FOREIGN_TABLE)
	{
		check_new_row(proxy);
		return;
	}

	proxy->is_kept = !leaf->has_before_triggers || fire_before(proxy, leaf, old);

	/* A trigger keeps what it makes in the current context for later rows. */
	MemoryContextSwitchTo(leaf->estate->es_query_cxt);
	if (proxy->is_kept)
	{
		check_new_row(proxy);
		fire_after(leaf, old, has_new);
	}
	MemoryContextSwitchTo(memory);
	ResetPerTupleExprContext(leaf->estate);
}

static void
review(void *arg)
{
	HaulProxy *proxy = arg;

	if (proxy->has_triggers)
		review_with_triggers(proxy);
	else
		check_new_row(proxy);
}

/* An error here could be caught by the trigger itself. */
static void
note_reading(HaulWatch *watch)
{
	((HaulProxy *) watch)->is_read = true;
}

static void
run_watched(HaulProxy *proxy, void (*work)(void *arg))
{
	proxy->is_read = false;
	haul_watch_run(&proxy->watch, work, proxy);
	if (proxy->is_read)
		haul_keyed_give_up();
}

static void
check_found_row(void *arg)
{
	const HaulProxy *proxy = arg;

	if (!haul_policies_reach(proxy->policies, proxy->old, proxy->deletes))
		haul_keyed_give_up();
}

void
haul_proxy_admit(HaulProxy *proxy, HaulRow row, bool deletes)
{
	proxy->old = row;
	proxy->deletes = deletes;
	if (proxy->policies != NULL)
		run_watched(proxy, check_found_row);
}

bool
haul_proxy_review(HaulProxy *proxy, HaulRowTable *table, HaulRow old, HaulRow new)
{
	proxy->table = table;
	proxy->old = old;
	proxy->new = new;
	proxy->is_kept = true;
	run_watched(proxy, review);
	return proxy->is_kept;
}

static bool
may_read(const HaulProxy *proxy, const HaulShaping *shaping)
{
	Bitmapset *columns = bms_copy(proxy->key);
	ListCell *cell;

	for (int i = 0; i < shaping->nstored; i++)
	{
		foreach(cell, pull_var_clause((Node *) shaping->columns[i].on_update, 0))
		{
			const Var *column = lfirst(cell);

			if (column->varno == INNER_VAR)
				columns = bms_add_member(columns, column->varattno - 1);
		}
	}
	return has_right(proxy->relid, ACL_SELECT, columns);
}

static const char *
examine_triggers(HaulProxy *proxy, Relation rel, Relation whole)
{
	Oid relid = RelationGetRelid(rel);
	char *name = haul_catalog_relation_name(relid);
	bool has_after = false;

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (!haul_rules_trigger_fires(trigger) ||
			RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE)
			continue;
		if (!TRIGGER_FOR_ROW(trigger->tgtype))
		{
			if (rel == whole && !TRIGGER_FOR_TRUNCATE(trigger->tgtype))
				return psprintf("%s has a statement trigger", name);
		}
		else if (rel->rd_rel->relkind == RELKIND_RELATION)
			return psprintf("%s, which is no shard, has a row trigger", name);
		else
		{
			proxy->has_triggers = true;
			has_after |= TRIGGER_FOR_AFTER(trigger->tgtype);
		}
	}

	if (has_after && rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
		!haul_shard_stores_as_sent(
			haul_shard_describe(relid, RelationGetDescr(whole), GetUserId()),
			RelationGetDescr(whole)))
		return psprintf("%s may alter the rows that its AFTER trigger must see", name);
	return NULL;
}

HaulProxy *
haul_proxy_create(const HaulTarget *target, const HaulShaping *shaping,
				  const char **reason)
{
	HaulProxy *proxy = palloc(sizeof(HaulProxy));
	Oid relid = RelationGetRelid(target->rel);
	ListCell *cell;

	*proxy =
		(HaulProxy){{note_reading, find_all_inheritors(relid, RowExclusiveLock, NULL)},
					relid,
					haul_keyed_columns(shaping->key)};
	proxy->may_read = may_read(proxy, shaping);

	*reason = NULL;
	foreach(cell, proxy->watch.relids)
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		if (rel->rd_rules != NULL)
			*reason =
				psprintf("%s has a rule", haul_catalog_relation_name(lfirst_oid(cell)));
		else if (rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
				 !haul_shard_is_plain(rel, target->rel))
			*reason = psprintf("%s is a foreign table",
							   haul_catalog_relation_name(lfirst_oid(cell)));
		else
			*reason = examine_triggers(proxy, rel, target->rel);
		table_close(rel, NoLock);
		if (*reason != NULL)
			return NULL;
	}

	if (check_enable_rls(relid, InvalidOid, false) == RLS_ENABLED &&
		(proxy->policies = haul_policies_create(target->rel)) == NULL)
	{
		*reason = psprintf(
			"a policy of %s is volatile, or needs more than a row's stored columns",
			target->name);
		return NULL;
	}
	return proxy;
}
