/*
 * verify.c
 *		The SQL function haul.verify_feed().
 *
 * The source's rows go through the mapping, as they did to get here, and are compared
 * with the target's by the bytes of their values.  Both sides are summed into buckets
 * by key. Only if some differ are they read again, for the keys in the first few of
 * those.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "feed/channel.h"
#include "feed/publisher.h"
#include "keyed/place.h"
#include "value/key_text.h"

#define BUCKETS 65536
#define MAX_KEYS 100

typedef enum Side
{
	SIDE_SOURCE,
	SIDE_TARGET
} Side;

typedef enum ResultColumn
{
	RESULT_SOURCE,
	RESULT_TARGET,
	RESULT_MATCHES,
	RESULT_ROWS, /* and hashes, for each side */
	RESULT_HASHES = RESULT_ROWS + 2,
	RESULT_KEYS = RESULT_HASHES + 2,
	RESULT_NOTE,
	RESULT_COLUMNS
} ResultColumn;

/* Of a key in a bucket that differs. */
typedef struct Balance
{
	uint64 key;
	uint64 sum;
	char *text;
} Balance;

typedef struct Comparison
{
	HaulRemote *remote;
	const HaulShapes *shapes;
	const HaulPublished *table;
	HaulChannel *channel;
	Snapshot snapshot;
	MemoryContext memory;

	Bitmapset *columns; /* those that are compared */
	Bitmapset *key;

	int64 rows[2];
	uint64 hashes[2];
	uint64 *buckets; /* the source's sum less the target's */
	HTAB *balances;	 /* the second time round */
} Comparison;

static uint64
hash_columns(TupleDesc desc, const Bitmapset *columns, HaulRow row)
{
	uint64 hash = 0;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		Datum value = row.values[i];
		const void *bytes = DatumGetPointer(value);
		int len = column->attlen;
		int64 word = 0;

		if (row.isnull[i])
		{
			hash = hash_bytes_uint32_extended(i, hash);
			continue;
		}
		if (column->attbyval)
		{
			store_att_byval(&word, value, len);
			bytes = &word;
		}
		else if (len == -1)
		{
			const struct varlena *whole = PG_DETOAST_DATUM_PACKED(value);

			bytes = VARDATA_ANY(whole);
			len = (int) VARSIZE_ANY_EXHDR(whole);
		}
		hash = hash_bytes_extended(bytes, len, hash + 1);
	}
	return hash;
}

static char *
spell_key(TupleDesc desc, const Bitmapset *key, HaulRow row)
{
	HaulKeyText text = {.is_whole = true};

	for (int i = -1; (i = bms_next_member(key, i)) >= 0;)
		haul_key_text_add(&text, "", TupleDescAttr(desc, i)->atttypid, row.values[i],
						  row.isnull[i]);
	return bms_num_members(key) == 1 ? text.values : psprintf("(%s)", text.values);
}

static void
take_row(Comparison *comparison, Side side, HaulRow row)
{
	TupleDesc desc = RelationGetDescr(haul_keyed_relation(comparison->channel->table));
	uint64 key = hash_columns(desc, comparison->key, row);
	uint64 *bucket = &comparison->buckets[key % BUCKETS];
	uint64 hash;
	Balance *balance;
	bool found;

	if (comparison->balances != NULL && *bucket == 0)
		return;
	hash = hash_columns(desc, comparison->columns, row);

	if (comparison->balances == NULL)
	{
		comparison->rows[side]++;
		comparison->hashes[side] += hash;
		*bucket += side == SIDE_SOURCE ? hash : -hash;
		return;
	}

	balance = hash_search(comparison->balances, &key, HASH_ENTER, &found);
	if (!found)
		*balance =
			(Balance){key, 0,
					  MemoryContextStrdup(comparison->memory,
										  spell_key(desc, comparison->key, row))};
	balance->sum += side == SIDE_SOURCE ? hash : -hash;
}

/* Not a column that gets the time, say. */
static void
choose_columns(Comparison *comparison, const HaulChange *change)
{
	MemoryContext old_context = MemoryContextSwitchTo(comparison->memory);
	HaulBinding *binding = haul_channel_bind(comparison->channel, change->shape);

	for (const HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		if (column->computed == NULL ||
			haul_computed_is_repeatable(column->computed, change))
			comparison->columns = bms_add_member(comparison->columns, column->number);
	}
	comparison->key = haul_binding_stated_key(binding->mapping, binding->scope.target);
	if (comparison->key == NULL || !bms_is_subset(comparison->key, comparison->columns))
		comparison->key = comparison->columns;
	MemoryContextSwitchTo(old_context);
}

static void
read_source(Comparison *comparison)
{
	HaulChannel *channel = comparison->channel;
	HaulChange *change = haul_change_create();
	HaulEntry entry;
	StringInfoData body;

	initStringInfo(&body);
	haul_publisher_begin_rows(comparison->remote, comparison->table);
	while (
		haul_publisher_next_row(comparison->remote, comparison->table, &entry, &body))
	{
		MemoryContext old_context =
			MemoryContextSwitchTo(haul_keyed_room(channel->keyed)->memory);
		const HaulChange *admitted;

		haul_change_read(change, &entry, body.data, comparison->shapes);
		admitted = haul_channel_admit(channel, change);
		if (admitted != NULL && comparison->columns == NULL)
			choose_columns(comparison, admitted);
		if (admitted != NULL)
			take_row(comparison, SIDE_SOURCE,
					 haul_channel_translate(channel, admitted)->new);

		MemoryContextSwitchTo(old_context);
		haul_keyed_settle(channel->keyed);
	}
}

/* With no row from the source, only the key is known to be the mapping's. */
static void
choose_columns_alone(Comparison *comparison)
{
	Relation target = haul_keyed_relation(comparison->channel->table);

	comparison->key = haul_binding_stated_key(comparison->channel->mapping, target);
	for (int i = 0; i < RelationGetNumberOfAttributes(target); i++)
	{
		if (!TupleDescAttr(RelationGetDescr(target), i)->attisdropped)
			comparison->columns = bms_add_member(comparison->columns, i);
	}
	if (comparison->key == NULL)
		comparison->key = comparison->columns;
}

static bool
take_distant_row(void *comparison, HaulRow row)
{
	take_row(comparison, SIDE_TARGET, row);
	return true;
}

static void
read_target(Comparison *comparison)
{
	HaulRowTable *rows = haul_keyed_rows(comparison->channel->table);
	HaulRow row = {palloc(sizeof(Datum) * rows->desc->natts),
				   palloc(sizeof(bool) * rows->desc->natts)};
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul row",
												  ALLOCSET_DEFAULT_SIZES);

	if (rows->is_distant)
		haul_place_scan(rows->rel, take_distant_row, comparison);
	for (int i = 0; !rows->is_distant && i < rows->router->nleaves; i++)
	{
		HaulRowLeaf *leaf = haul_rows_leaf(rows, i);
		TableScanDesc scan = table_beginscan(leaf->rel, comparison->snapshot, 0, NULL);

		while (table_scan_getnextslot(scan, ForwardScanDirection, leaf->found))
		{
			MemoryContext old_context = MemoryContextSwitchTo(scratch);

			haul_rows_read_found(rows, leaf, row);
			take_row(comparison, SIDE_TARGET, row);
			MemoryContextSwitchTo(old_context);
			MemoryContextReset(scratch);
		}
		table_endscan(scan);
	}
}

/* Leaves only the first few that differ.  Returns how many did. */
static int
narrow_buckets(Comparison *comparison)
{
	int count = 0;

	for (int i = 0; i < BUCKETS; i++)
	{
		if (comparison->buckets[i] != 0 && count++ >= MAX_KEYS)
			comparison->buckets[i] = 0;
	}
	return count;
}

static int
compare_texts(const ListCell *a, const ListCell *b)
{
	Size first = strlen(lfirst(a));
	Size second = strlen(lfirst(b));

	/* So that whole numbers are in order. */
	return first != second ? (first > second) - (first < second) :
							 strcmp(lfirst(a), lfirst(b));
}

static List *
find_keys(Comparison *comparison)
{
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(Balance),
					   .hcxt = comparison->memory};
	HASH_SEQ_STATUS scan;
	const Balance *balance;
	List *keys = NIL;

	comparison->balances = hash_create("pg_haul keys", MAX_KEYS, &control,
									   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	read_source(comparison);
	read_target(comparison);
	for (hash_seq_init(&scan, comparison->balances);
		 (balance = hash_seq_search(&scan)) != NULL;)
	{
		if (balance->sum != 0)
			keys = lappend(keys, balance->text);
	}
	list_sort(keys, compare_texts);
	return keys;
}

static void
compare(Comparison *comparison, Datum *values, bool *isnull)
{
	HaulSavedRole caller = haul_keyed_become_owner(comparison->channel->table);
	List *keys = NIL;
	int differing;

	comparison->buckets = palloc0(sizeof(uint64) * BUCKETS);
	read_source(comparison);
	if (comparison->columns == NULL)
		choose_columns_alone(comparison);
	read_target(comparison);

	differing = narrow_buckets(comparison);
	if (differing > 0)
		keys = find_keys(comparison);
	haul_statement_revert(caller);

	memset(isnull, false, RESULT_NOTE);
	values[RESULT_MATCHES] =
		BoolGetDatum(differing == 0 &&
					 comparison->rows[SIDE_SOURCE] == comparison->rows[SIDE_TARGET]);
	for (Side side = SIDE_SOURCE; side <= SIDE_TARGET; side++)
	{
		values[RESULT_ROWS + side] = Int64GetDatum(comparison->rows[side]);
		values[RESULT_HASHES + side] = Int64GetDatum((int64) comparison->hashes[side]);
	}

	isnull[RESULT_NOTE] = differing <= MAX_KEYS && list_length(keys) <= MAX_KEYS;
	values[RESULT_NOTE] = CStringGetTextDatum("more keys differ than are listed");
	values[RESULT_KEYS] = haul_argument_array_of_strings(list_truncate(keys, MAX_KEYS));
}

/* Those that more than one of the tables feeds. */
static List *
list_shared_targets(const HaulSetup *setup, List *tables)
{
	List *seen = NIL;
	List *shared = NIL;
	ListCell *table;
	ListCell *mapping;

	foreach(table, tables)
	{
		foreach(mapping, haul_setup_targets(
							 setup, ((HaulPublished *) lfirst(table))->shape, true))
		{
			Oid target = ((HaulTableMap *) lfirst(mapping))->target;

			if (list_member_oid(seen, target))
				shared = list_append_unique_oid(shared, target);
			else
				seen = lappend_oid(seen, target);
		}
	}
	return shared;
}

static void
verify_target(Comparison comparison, const HaulSetup *setup,
			  const HaulTableMap *mapping, const List *shared, ReturnSetInfo *set)
{
	Datum values[RESULT_COLUMNS] = {
		CStringGetTextDatum(haul_shape_name(comparison.table->shape))};
	bool isnull[RESULT_COLUMNS];
	const char *note = mapping == NULL ?
						   "it has no target" :
					   mapping->kind == HAUL_MAP_HISTORY ?
						   "a history table is not compared" :
					   mapping->kind == HAUL_MAP_MERGE ?
						   "a merge table has other sources, and is not compared" :
					   list_member_oid(shared, mapping->target) ?
						   "the target has other sources, and is not compared" :
						   NULL;

	memset(isnull, true, sizeof(isnull));
	isnull[RESULT_SOURCE] = false;
	isnull[RESULT_TARGET] = mapping == NULL;
	values[RESULT_TARGET] =
		ObjectIdGetDatum(mapping != NULL ? mapping->target : InvalidOid);

	if (note != NULL)
	{
		isnull[RESULT_NOTE] = false;
		values[RESULT_NOTE] = CStringGetTextDatum(note);
	}
	else
	{
		HaulKeyed *keyed = haul_keyed_begin(&(HaulKeyedConfig){0});

		comparison.channel = haul_channel_open(setup, mapping, keyed);
		compare(&comparison, values, isnull);
		haul_keyed_end(keyed);
	}
	tuplestore_putvalues(set->setResult, set->setDesc, values, isnull);
}

PG_FUNCTION_INFO_V1(haul_verify_feed);

Datum
haul_verify_feed(PG_FUNCTION_ARGS)
{
	HaulSetup *setup = haul_setup_load(haul_feed_find(haul_argument_string(fcinfo, 0)));
	HaulShapes *shapes = haul_shapes_create();
	Comparison comparison = {.shapes = shapes,
							 .memory = AllocSetContextCreate(CurrentMemoryContext,
															 "pg_haul verify",
															 ALLOCSET_DEFAULT_SIZES)};
	HaulSavedRole caller;
	List *tables;
	List *shared;
	ListCell *cell;
	ListCell *target;

	if (setup->feed->publication == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("feed \"%s\" has no tables to compare with", setup->feed->name),
				 errdetail("Only a publication has.")));

	InitMaterializedSRF(fcinfo, 0);
	comparison.remote =
		haul_publisher_connect(setup->feed, false, CurrentMemoryContext);
	haul_remote_run(comparison.remote,
					"BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
	comparison.snapshot = RegisterSnapshot(GetTransactionSnapshot());
	caller = haul_statement_become_if_other(setup->owner);

	tables = haul_publisher_tables(comparison.remote, setup->feed, shapes);
	shared = list_shared_targets(setup, tables);
	foreach(cell, tables)
	{
		List *mappings;

		comparison.table = lfirst(cell);
		mappings = haul_setup_targets(setup, comparison.table->shape, true);
		foreach(target, mappings != NIL ||
								strcmp(comparison.table->shape->schema, "haul") == 0 ?
							mappings :
							list_make1(NULL))
		{
			MemoryContext old_context = MemoryContextSwitchTo(comparison.memory);

			verify_target(comparison, setup, lfirst(target), shared,
						  (ReturnSetInfo *) fcinfo->resultinfo);
			MemoryContextSwitchTo(old_context);
			MemoryContextReset(comparison.memory);
		}
	}

	haul_statement_revert(caller);
	UnregisterSnapshot(comparison.snapshot);
	haul_remote_close(comparison.remote);
	return (Datum) 0;
}
