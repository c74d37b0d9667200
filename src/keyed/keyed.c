/*
 * keyed.c
 *		Decide for each change whether it can be held, or must be applied now.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "keyed/state.h"

#define MAX_HELD_SIZE ((Size) 32 * 1024 * 1024)
#define MAX_GARBAGE_SIZE ((Size) 1024 * 1024)
#define ROOM_SIZE ((Size) 64 * 1024)

/* Opening a partition to examine it costs about as much as so many changes. */
#define CHANGES_PER_LEAF 4

HaulKeyed *
haul_keyed_begin(const HaulKeyedConfig *config)
{
	HaulKeyed *keyed = palloc0(sizeof(HaulKeyed));

	keyed->config = *config;
	keyed->memory = CurrentMemoryContext;
	keyed->run_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul row",
											  ALLOCSET_DEFAULT_SIZES);
	keyed->room.memory =
		AllocSetContextCreate(CurrentMemoryContext, "pg_haul changes", 0,
							  ALLOCSET_DEFAULT_INITSIZE, MAX_GARBAGE_SIZE);
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	return keyed;
}

static void
flush_all(HaulKeyed *keyed)
{
	for (int i = 0; keyed->nheld > 0; i++)
		haul_flush_table(list_nth(keyed->tables, i));
}

void
haul_keyed_show(HaulKeyed *keyed)
{
	flush_all(keyed);
	haul_rows_advance();
}

void
haul_keyed_end(HaulKeyed *keyed)
{
	ListCell *cell;
	ListCell *key;

	flush_all(keyed);
	foreach(cell, keyed->tables)
	{
		HaulKeyedTable *table = lfirst(cell);

		foreach(key, table->keys)
			haul_search_end(((HaulKey *) lfirst(key))->search);
		haul_rows_close(table->rows);
	}
	PopActiveSnapshot();
	CommandCounterIncrement();
}

void
haul_keyed_check_rights(Relation rel)
{
	haul_rows_check_relation(rel);
	haul_catalog_require_owner(RelationGetRelid(rel));
	if (rel->rd_rel->relrowsecurity && rel->rd_rel->relforcerowsecurity &&
		!has_bypassrls_privilege(rel->rd_rel->relowner))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot apply changes to \"%s\", whose row security is forced on its owner",
				 RelationGetRelationName(rel))));
}

static bool
contains(const HaulRowTable *whole, const HaulRowTable *part)
{
	return whole->rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE &&
		   part->rel->rd_rel->relispartition &&
		   list_member_oid(get_partition_ancestors(RelationGetRelid(part->rel)),
						   RelationGetRelid(whole->rel));
}

/* A row may be changed both through its partition and through the parent. */
static void
keep_overlaps_in_order(HaulKeyedTable *table)
{
	ListCell *cell;

	foreach(cell, table->keyed->tables)
	{
		HaulKeyedTable *other = lfirst(cell);

		if (contains(table->rows, other->rows) || contains(other->rows, table->rows))
		{
			haul_flush_table(other);
			table->freedom = other->freedom = HAUL_FREEDOM_NONE;
			other->free_key = NULL;
		}
	}
}

HaulKeyedTable *
haul_keyed_open(HaulKeyed *keyed, Oid relid)
{
	MemoryContext old_context;
	HaulKeyedTable *table;
	ListCell *cell;

	foreach(cell, keyed->tables)
	{
		if (RelationGetRelid(haul_keyed_relation(lfirst(cell))) == relid)
			return lfirst(cell);
	}

	old_context = MemoryContextSwitchTo(keyed->memory);
	table = palloc0(sizeof(HaulKeyedTable));
	table->keyed = keyed;
	table->client = keyed->config.client;
	table->rows = haul_rows_open(relid);
	if (table->client != NULL)
	{
		table->rows->updated = table->client->updated;
		table->rows->hides_rows = table->client->inspect != NULL;
	}
	else
		haul_keyed_check_rights(table->rows->rel);

	table->ncolumns = table->rows->desc->natts;
	table->defaults = palloc0(sizeof(HaulDefault) * table->ncolumns);
	table->version = (HaulRow){palloc0(sizeof(Datum) * table->ncolumns),
							   palloc(sizeof(bool) * table->ncolumns)};
	table->previous = (HaulRow){palloc(sizeof(Datum) * table->ncolumns),
								palloc(sizeof(bool) * table->ncolumns)};
	table->edited = palloc0(sizeof(HaulElements *) * table->ncolumns);
	table->inserted = MakeSingleTupleTableSlot(table->rows->desc, &TTSOpsVirtual);
	if (table->rows->is_distant)
		haul_distant_examine(table);
	keep_overlaps_in_order(table);
	keyed->tables = lappend(keyed->tables, table);
	MemoryContextSwitchTo(old_context);
	return table;
}

Relation
haul_keyed_relation(const HaulKeyedTable *table)
{
	return table->rows->rel;
}

HaulRowTable *
haul_keyed_rows(const HaulKeyedTable *table)
{
	return table->rows;
}

HaulSavedRole
haul_keyed_become_owner(const HaulKeyedTable *table)
{
	return table->client != NULL ?
			   (HaulSavedRole){0} :
			   haul_statement_become_if_other(table->rows->rel->rd_rel->relowner);
}

HaulKey *
haul_keyed_key(HaulKeyedTable *table, const Bitmapset *columns, bool is_single)
{
	MemoryContext old_context;
	HaulKey *key;
	ListCell *cell;

	foreach(cell, table->keys)
	{
		key = lfirst(cell);
		if (key->is_single == is_single && bms_equal(key->columns, columns))
			return key;
	}

	old_context = MemoryContextSwitchTo(table->rows->memory);
	key = palloc(sizeof(HaulKey));
	*key = (HaulKey){bms_copy(columns), is_single,
					 table->free_key != NULL &&
						 bms_equal(columns, table->free_key->columns),
					 haul_search_create(table->rows, columns, is_single)};
	table->keys = lappend(table->keys, key);
	MemoryContextSwitchTo(old_context);
	return key;
}

/* The relation's cache knows neither of them for a partitioned table on 15. */
static List *
find_key_columns(Relation rel, bool is_for_replication)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		HeapTuple row = haul_catalog_lookup(INDEXRELID, lfirst_oid(cell));
		Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
		bool is_best = is_for_replication ? index->indisreplident : index->indisprimary;

		if ((index->indimmediate || !is_for_replication) &&
			(is_best ||
			 ((index->indisprimary || index->indisreplident) && columns == NIL)))
		{
			columns = NIL;
			for (int i = 0; i < index->indnkeyatts; i++)
				columns = lappend_int(columns, index->indkey.values[i]);
		}
		ReleaseSysCache(row);
	}
	return columns;
}

List *
haul_keyed_declared_key(Relation rel)
{
	return find_key_columns(rel, false);
}

Bitmapset *
haul_keyed_columns(List *numbers)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, numbers)
		columns = bms_add_member(columns, lfirst_int(cell) - 1);
	return columns;
}

Bitmapset *
haul_keyed_primary_key(Relation rel)
{
	return haul_keyed_columns(find_key_columns(rel, true));
}

const Bitmapset *
haul_keyed_free_key(HaulKeyedTable *table)
{
	if (table->freedom == HAUL_FREEDOM_UNKNOWN)
		haul_freedom_examine(table);
	return table->free_key != NULL && table->tied == NULL && !table->rows->is_distant ?
			   table->free_key->columns :
			   NULL;
}

HaulRoom *
haul_keyed_room(HaulKeyed *keyed)
{
	return &keyed->room;
}

void
haul_room_renew(HaulRoom *room, Size size)
{
	size = Max(size, ROOM_SIZE);
	room->next = MemoryContextAllocHuge(room->memory, size);
	room->end = room->next + size;
}

static inline void *
allocate(HaulRoom *room, Size size)
{
	char *bytes = (char *) MAXALIGN(haul_room_reserve(room, size + MAXIMUM_ALIGNOF));

	room->next = bytes + size;
	return bytes;
}

HaulRow
haul_keyed_new_row(HaulKeyedTable *table)
{
	Datum *values =
		allocate(&table->keyed->room, (sizeof(Datum) + sizeof(bool)) * table->ncolumns);

	return (HaulRow){values, memset(values + table->ncolumns, true, table->ncolumns)};
}

HaulRowChange *
haul_keyed_new_change(HaulKeyedTable *table, HaulRowAction action)
{
	HaulRowChange *change =
		allocate(&table->keyed->room, sizeof(HaulRowChange) + table->ncolumns);

	*change = (HaulRowChange){.action = action,
							  .given = memset(change + 1, false, table->ncolumns)};
	change->old = change->new = haul_keyed_new_row(table);
	return change;
}

HaulRowChange *
haul_keyed_blank_change(HaulKeyedTable *table, HaulRowAction action, int ncolumns,
						bool *given)
{
	HaulRowChange *change =
		allocate(&table->keyed->room,
				 sizeof(HaulRowChange) + (sizeof(Datum) + sizeof(bool)) * ncolumns);
	Datum *values = (Datum *) (change + 1);
	HaulRow row = {values, (bool *) (values + ncolumns)};

	*change = (HaulRowChange){.action = action, .old = row, .new = row, .given = given};
	return change;
}

/* Most sources send the old key with every update. */
static void
drop_unchanged_key(const HaulKeyedTable *table, HaulRowChange *change)
{
	HaulRow old = change->old;
	HaulRow new = change->new;
	bool is_same = true;

	if (old.values == new.values)
		return;

	for (int i = -1; (i = bms_next_member(change->key->columns, i)) >= 0;)
	{
		if (!change->given[i])
		{
			new.values[i] = old.values[i];
			new.isnull[i] = old.isnull[i];
			change->given[i] = true;
		}
		else if (!haul_rows_is_same(table->rows->desc, i, old, new))
			is_same = false;
	}
	if (is_same)
		change->old = new;
}

static bool
has_null_key(const HaulKeyedTable *table, HaulRow row)
{
	for (int i = -1; (i = bms_next_member(table->free_key->columns, i)) >= 0;)
	{
		if (row.isnull[i])
			return true;
	}
	return false;
}

static bool
can_hold(const HaulKeyedTable *table, const HaulRowChange *change)
{
	if (!table->keyed->config.holds || table->freedom < HAUL_FREEDOM_INSERTS)
		return false;
	if (haul_keyed_is_shared(table))
		return true;
	if (table->freedom == HAUL_FREEDOM_INSERTS)
		return change->key == NULL;
	return (change->key == NULL || change->key->folds) &&
		   (change->old.values == change->new.values ||
			(table->rows->is_distant && change->key != NULL &&
			 (change->key->is_single || !change->merges) &&
			 !has_null_key(table, change->new))) &&
		   !has_null_key(table, change->old);
}

/* What the defaults would do that the change may need. */
static HaulDefault
sum_up_defaults(HaulKeyedTable *table, const HaulRowChange *change)
{
	HaulDefault all = {0};

	for (int i = 0;
		 (change->action == HAUL_ROW_INSERT || change->merges) && i < table->ncolumns;
		 i++)
	{
		if (!change->given[i])
		{
			all.is_volatile |= haul_fold_default(table, i)->is_volatile;
			all.may_query |= haul_fold_default(table, i)->may_query;
		}
	}
	return all;
}

void
haul_keyed_apply(HaulKeyedTable *table, HaulRowChange *change)
{
	HaulKeyed *keyed = table->keyed;
	HaulDefault defaults = sum_up_defaults(table, change);
	int nleaves = table->rows->router->nleaves;

	if (table->freedom == HAUL_FREEDOM_UNKNOWN &&
		table->nchanges++ >= (int64) (nleaves - 1) * CHANGES_PER_LEAF)
		haul_freedom_examine(table);
	if (table->rows->is_distant && table->freedom == HAUL_FREEDOM_INSERTS &&
		change->key != NULL)
		haul_distant_adopt_key(table, change->key);
	if (defaults.may_query)
		haul_keyed_show(keyed);

	/* Now, so that a sequence gives its numbers in the order of the changes. */
	if (change->key == NULL && table->client == NULL)
	{
		haul_fold_fill_defaults(table, change, change->new);
		memset(change->given, true, table->ncolumns);
	}
	else if (change->key != NULL)
		drop_unchanged_key(table, change);

	if (can_hold(table, change) &&
		(table->client != NULL ? !defaults.may_query :
								 change->key == NULL || !defaults.is_volatile))
	{
		table->inserts_in_order |= defaults.is_volatile && table->client != NULL;
		if (table->rows->is_distant)
			haul_distant_hold(table, change);
		else
			haul_flush_hold(table, change);
		return;
	}

	if (haul_keyed_is_shared(table))
		haul_keyed_give_up();
	if (table->freedom < HAUL_FREEDOM_INSERTS)
	{
		haul_keyed_show(keyed);
		keyed->has_fired = true;
	}
	else
		haul_flush_table(table);
	if (table->rows->is_distant)
		haul_distant_apply(table, change);
	else
		haul_fold_apply(table, &(HaulChangeRun){&(HaulHeldChange){.change = change}, 1},
						&(HaulBulkMeans){0});
}

void
haul_keyed_give_up(void)
{
	elog(ERROR, "this change needs a statement");
}

void
haul_keyed_settle(HaulKeyed *keyed)
{
	HaulRoom *room = &keyed->room;

	if (MemoryContextMemAllocated(room->memory, true) <
		(keyed->nheld > 0 ? MAX_HELD_SIZE : MAX_GARBAGE_SIZE))
		return;
	flush_all(keyed);
	MemoryContextReset(room->memory);
	room->next = room->end = NULL;
}

bool
haul_keyed_has_fired(const HaulKeyed *keyed)
{
	return keyed->has_fired;
}

bool
haul_keyed_is_worn(const HaulKeyed *keyed)
{
	return keyed->rewrites >= HAUL_MAX_REWRITES;
}
