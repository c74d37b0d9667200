/*
 * foreign_key.c
 *		Check a table's foreign keys, once for each value.
 *
 * The server checks each row at the end of the statement, and locks its parent.  If
 * nothing in between could supply the parent, that check can as well run when the row
 * is stored.  The parent then stays locked, and further rows with the same values
 * need none.
 *
 * A reject must be decided earlier still, under a guard.  A lock would not outlast
 * the guard, so that check only looks.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/statement.h"
#include "index/key.h"
#include "store/foreign_key.h"
#include "store/parent.h"
#include "store/rules.h"
#include "value/key_text.h"

/* For fewer values, examining the index would not pay. */
#define QUERIES_BEFORE_INDEX 4

#define FIRST_CACHE_SLOTS 256
#define MAX_CACHE_BYTES ((Size) 16 * 1024 * 1024)

/* Keys that have passed, as bytes.  A new one takes the slot of any other. */
typedef struct Cache
{
	char *slots;
	Size nslots;
	Size slot_size;
	Size additions; /* since it last grew */
} Cache;

/* What the partitions of a table have in common. */
typedef struct HaulSharedKey
{
	Oid root;
	MemoryContext memory;
	SPIPlanPtr lookup;
	HaulParentIndex *index; /* NULL if it cannot be used, or not yet */
	int64 nlookups;
	bool server_has_locked;
	Cache seen;
	Cache locked;
} SharedKey;

static bool
fires_after_insert(const Trigger *trigger)
{
	return TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_AFTER,
								TRIGGER_TYPE_INSERT) &&
		   haul_rules_trigger_fires(trigger);
}

static bool
is_key_check(const Trigger *trigger)
{
	return trigger->tgfoid == F_RI_FKEY_CHECK_INS && fires_after_insert(trigger);
}

/* A period is checked against several parents at once, through an exclusion index. */
static bool
is_plain(const Trigger *trigger)
{
	HeapTuple row = haul_catalog_lookup(INDEXRELID, trigger->tgconstrindid);
	bool has_period = ((Form_pg_index) GETSTRUCT(row))->indisexclusion;

	ReleaseSysCache(row);
	return !trigger->tgdeferrable && !has_period;
}

static Oid
topmost_table(Oid table)
{
	List *ancestors = get_partition_ancestors(table);

	return ancestors != NIL ? llast_oid(ancestors) : table;
}

static bool
refers_to_itself(Relation table, const Trigger *trigger)
{
	return topmost_table(trigger->tgconstrrelid) ==
		   topmost_table(RelationGetRelid(table));
}

bool
haul_foreign_keys_may_be_helped(Relation table)
{
	const TriggerDesc *triggers = table->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (!triggers->triggers[i].tgisinternal &&
			fires_after_insert(&triggers->triggers[i]))
			return true;
	}
	return false;
}

int
haul_foreign_keys_count(Relation table)
{
	const TriggerDesc *triggers = table->trigdesc;
	int count = 0;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		count += is_key_check(&triggers->triggers[i]) &&
				 !triggers->triggers[i].tginitdeferred;
	return count;
}

static Oid
root_constraint(Oid constraint)
{
	HeapTuple row = haul_catalog_lookup(CONSTROID, constraint);
	Oid parent = ((Form_pg_constraint) GETSTRUCT(row))->conparentid;

	ReleaseSysCache(row);
	return OidIsValid(parent) ? root_constraint(parent) : constraint;
}

static SharedKey *
find_constraint(HaulForeignKeys *all, Oid own)
{
	Oid root = root_constraint(own);
	SharedKey *constraint;
	ListCell *cell;

	foreach(cell, all->known)
	{
		if (((SharedKey *) lfirst(cell))->root == root)
			return lfirst(cell);
	}

	constraint = palloc(sizeof(SharedKey));
	*constraint = (SharedKey){.root = root, .memory = all->memory};
	all->known = lappend(all->known, constraint);
	return constraint;
}

static HaulForeignKey *
make_key(HaulForeignKeys *all, Relation table, Trigger *trigger)
{
	HaulForeignKey *key = palloc0(sizeof(HaulForeignKey));
	HeapTuple row = haul_catalog_lookup(CONSTROID, trigger->tgconstraint);

	key->table = table;
	key->trigger = trigger;
	memcpy(&key->form, GETSTRUCT(row), sizeof(FormData_pg_constraint));
	DeconstructFkConstraintRow(row, &key->ncolumns, key->columns, key->parent_columns,
							   key->operators, NULL, NULL, NULL, NULL);
	ReleaseSysCache(row);

	key->constraint = find_constraint(all, trigger->tgconstraint);
	haul_key_shape_of_columns(RelationGetDescr(table), key->columns, key->ncolumns,
							  &key->shape);
	key->stored_row = MakeSingleTupleTableSlot(
		CreateTupleDescCopy(RelationGetDescr(table)), table_slot_callbacks(table));
	return key;
}

static List *
find_keys(HaulForeignKeys *all, Relation table, const TriggerDesc *triggers,
		  bool to_itself)
{
	List *keys = NIL;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (is_key_check(trigger) && is_plain(trigger) &&
			refers_to_itself(table, trigger) == to_itself)
			keys = lappend(keys, make_key(all, table, trigger));
	}
	return keys;
}

List *
haul_foreign_keys_to_screen(HaulForeignKeys *all, Relation table)
{
	return find_keys(all, table, CopyTriggerDesc(table->trigdesc), false);
}

List *
haul_foreign_keys_to_itself(HaulForeignKeys *all, Relation table)
{
	return find_keys(all, table, CopyTriggerDesc(table->trigdesc), true);
}

List *
haul_foreign_keys_take_over(HaulForeignKeys *all, ResultRelInfo *table)
{
	List *keys = find_keys(all, table->ri_RelationDesc, table->ri_TrigDesc, false);
	ListCell *cell;

	/* These are the statement's own copies. */
	foreach(cell, keys)
		((HaulForeignKey *) lfirst(cell))->trigger->tgenabled = TRIGGER_DISABLED;
	return keys;
}

static char *
cache_slot(const Cache *cache, IndexTuple key)
{
	uint32 hash = hash_bytes((unsigned char *) key, (int) IndexTupleSize(key));

	return cache->slots + (hash & (cache->nslots - 1)) * cache->slot_size;
}

static bool
cache_has(const Cache *cache, IndexTuple key)
{
	return IndexTupleSize(key) <= cache->slot_size &&
		   memcmp(cache_slot(cache, key), key, IndexTupleSize(key)) == 0;
}

static void
cache_add(Cache *cache, IndexTuple key, MemoryContext memory)
{
	Cache old = *cache;

	cache->slot_size = Max(cache->slot_size, pg_nextpower2_size_t(IndexTupleSize(key)));
	if (++cache->additions > cache->nslots / 4)
		cache->nslots = Max(cache->nslots * 4, FIRST_CACHE_SLOTS);
	cache->nslots = Min(cache->nslots, MAX_CACHE_BYTES / cache->slot_size);

	if (cache->nslots != old.nslots || cache->slot_size != old.slot_size)
	{
		cache->slots = MemoryContextAllocZero(memory, cache->nslots * cache->slot_size);
		for (Size i = 0; i < old.nslots; i++)
		{
			IndexTuple kept = (IndexTuple) (old.slots + i * old.slot_size);

			memcpy(cache_slot(cache, kept), kept, IndexTupleSize(kept));
		}
		if (old.slots != NULL)
			pfree(old.slots);
	}
	memcpy(cache_slot(cache, key), key, IndexTupleSize(key));
}

static void
check_once(const HaulForeignKey *key, TupleTableSlot *row, Cache *cache,
		   void (*check)(const HaulForeignKey *key, TupleTableSlot *row))
{
	uint64 space[HAUL_QUICK_KEY_ROOM / sizeof(uint64)];
	bool fits;

	for (int i = 0; i < key->ncolumns; i++)
		slot_getsomeattrs(row, key->columns[i]);
	fits =
		key->shape.ncolumns > 0 && haul_key_form(&key->shape, row->tts_values,
												 row->tts_isnull, (char *) space) > 0;

	if (fits && cache_has(cache, (IndexTuple) space))
		return;
	check(key, row);
	if (fits)
		cache_add(cache, (IndexTuple) space, key->constraint->memory);
}

static void
free_lookup(void *constraint)
{
	SPI_freeplan(((SharedKey *) constraint)->lookup);
}

static void
prepare_lookup(const HaulForeignKey *key)
{
	SharedKey *constraint = key->constraint;
	MemoryContextCallback *callback =
		MemoryContextAlloc(constraint->memory, sizeof(MemoryContextCallback));
	Oid parent = key->form.confrelid;
	Oid types[INDEX_MAX_KEYS];
	StringInfoData query;
	SPIPlanPtr plan;

	initStringInfo(&query);
	appendStringInfo(&query, "SELECT FROM %s%s p",
					 get_rel_relkind(parent) == RELKIND_PARTITIONED_TABLE ? "" :
																			"ONLY ",
					 haul_catalog_relation_name(parent));
	for (int i = 0; i < key->ncolumns; i++)
	{
		AttrNumber column = key->parent_columns[i];

		types[i] =
			TupleDescAttr(RelationGetDescr(key->table), key->columns[i] - 1)->atttypid;
		appendStringInfoString(&query, i == 0 ? " WHERE" : " AND");
		generate_operator_clause(
			&query,
			psprintf(" p.%s", quote_identifier(get_attname(parent, column, false))),
			get_atttype(parent, column), key->operators[i], psprintf("$%d", i + 1),
			types[i]);
	}

	plan = SPI_prepare(query.data, key->ncolumns, types);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\"", query.data);
	constraint->lookup = plan;
	*callback = (MemoryContextCallback){.func = free_lookup, .arg = constraint};
	MemoryContextRegisterResetCallback(constraint->memory, callback);
}

/* As the parent's owner, like the server, so that no privilege or policy hides it. */
static bool
has_parent(const HaulForeignKey *key, Datum *values)
{
	HaulSavedRole caller = haul_statement_become_unforced(
		haul_catalog_relation_owner(key->form.confrelid));
	bool found;

	SPI_connect();
	if (key->constraint->lookup == NULL)
		prepare_lookup(key);
	if (SPI_execute_plan(key->constraint->lookup, values, NULL, false, 1) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not look for the parent of a row");
	found = SPI_processed > 0;
	SPI_finish();
	haul_statement_revert(caller);
	return found;
}

/* As "(a, b)=(1, 2)"; NULL if the user may not read those columns. */
static char *
show_values(const HaulForeignKey *key, const Datum *values)
{
	Oid table = RelationGetRelid(key->table);
	bool may_read = pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	HaulKeyText text = {.is_whole = true};

	if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		return NULL;
	for (int i = 0; i < key->ncolumns; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(RelationGetDescr(key->table), key->columns[i] - 1);
		if (!may_read && pg_attribute_aclcheck(table, column->attnum, GetUserId(),
											   ACL_SELECT) != ACLCHECK_OK)
			return NULL;
		haul_key_text_add(&text, NameStr(column->attname), column->atttypid, values[i],
						  false);
	}
	return psprintf(" %s", haul_key_text(&text));
}

/* Returns how many are NULL. */
static int
get_values(const HaulForeignKey *key, TupleTableSlot *row, Datum *values)
{
	int nulls = 0;

	for (int i = 0; i < key->ncolumns; i++)
	{
		bool isnull;

		values[i] = slot_getattr(row, key->columns[i], &isnull);
		nulls += isnull;
	}
	return nulls;
}

/* False says nothing. */
static bool
is_confirmed(const HaulForeignKey *key, const Datum *values, bool locks)
{
	SharedKey *constraint = key->constraint;

	if (constraint->nlookups++ == QUERIES_BEFORE_INDEX)
	{
		MemoryContext old_context = MemoryContextSwitchTo(constraint->memory);

		constraint->index = haul_parent_index(key);
		MemoryContextSwitchTo(old_context);
	}
	return constraint->index != NULL &&
		   haul_parent_confirm(constraint->index, values, locks);
}

bool
haul_foreign_key_holds(const HaulForeignKey *key, TupleTableSlot *row)
{
	Datum values[INDEX_MAX_KEYS];
	int nulls = get_values(key, row, values);

	if (nulls > 0)
		return nulls == key->ncolumns || key->form.confmatchtype != FKCONSTR_MATCH_FULL;
	return is_confirmed(key, values, false) || has_parent(key, values);
}

void
haul_foreign_key_raise(const HaulForeignKey *key, TupleTableSlot *row)
{
	const char *name = NameStr(key->form.conname);
	Datum values[INDEX_MAX_KEYS];
	int nulls = get_values(key, row, values);
	char *shown = nulls == 0 ? show_values(key, values) : NULL;

	ereport(
		ERROR,
		(errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
		 errmsg(
			 "insert or update on table \"%s\" violates foreign key constraint \"%s\"",
			 RelationGetRelationName(key->table), name),
		 nulls > 0 ?
			 errdetail("With MATCH FULL, all of the key must be null, or none.") :
			 errdetail("Key%s is not present in table \"%s\".",
					   shown != NULL ? shown : "", get_rel_name(key->form.confrelid)),
		 errtableconstraint(key->table, name)));
}

static void
look_for_parent(const HaulForeignKey *key, TupleTableSlot *row)
{
	if (!haul_foreign_key_holds(key, row))
		haul_foreign_key_raise(key, row);
}

void
haul_foreign_keys_screen(List *keys, TupleTableSlot *row)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		const HaulForeignKey *key = lfirst(cell);

		check_once(key, row, &key->constraint->seen, look_for_parent);
	}
}

static void
call_trigger(const HaulForeignKey *key, TupleTableSlot *row)
{
	TriggerData event = {.type = T_TriggerData,
						 .tg_event =
							 TRIGGER_EVENT_INSERT | TRIGGER_EVENT_ROW /* and after */,
						 .tg_relation = key->table,
						 .tg_trigger = key->trigger,
						 .tg_trigslot = key->stored_row};
	LOCAL_FCINFO(call, 0);

	if (!table_tuple_fetch_row_version(key->table, &row->tts_tid, SnapshotAny,
									   key->stored_row))
		elog(ERROR, "could not fetch a row that was just stored");
	InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, (Node *) &event, NULL);
	RI_FKey_check_ins(call);
	ExecClearTuple(key->stored_row);
}

static void
lock_parent(const HaulForeignKey *key, TupleTableSlot *row)
{
	Datum values[INDEX_MAX_KEYS];

	/* It stays the server's to say that the parent's owner may not lock it. */
	if (get_values(key, row, values) > 0)
		call_trigger(key, row);
	else if (!key->constraint->server_has_locked || !is_confirmed(key, values, true))
	{
		call_trigger(key, row);
		key->constraint->server_has_locked = true;
	}
}

void
haul_foreign_keys_enforce(List *keys, TupleTableSlot *row)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		const HaulForeignKey *key = lfirst(cell);

		check_once(key, row, &key->constraint->locked, lock_parent);
	}
}
