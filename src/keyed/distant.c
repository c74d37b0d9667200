/*
 * distant.c
 *		Apply changes to a table whose rows are on other servers.
 *
 * One query for each shard reads the rows that the changes name.  The changes are then
 * made in memory, in their order, and a statement each deletes, updates and inserts
 * what has come of them.  To us a table of Citus is a single shard.
 *
 * A change of key is held with a second entry, which has the new key.  Sorting then
 * tells which changes name that key too.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "keyed/place.h"
#include "keyed/state.h"
#include "shard/citus.h"
#include "store/rules.h"

/* So many changes make a batch, all of whose rows are in memory. */
#define MAX_CHANGES 5000

/* A key that changes name. */
typedef struct Seat
{
	HaulRowFate *fate; /* of the row that has it now, or had it last */
	int64 vacated_in;  /* the round in which an UPDATE takes a row away from it */
} Seat;

/* The fate comes first, so that it leads here. */
typedef struct Subject
{
	HaulRowFate fate;
	int64 changed_in; /* the latest such round */
} Subject;

typedef struct Work
{
	HaulRowPlace *place; /* NULL until it is needed */
	List *finds;
	List *deletes;
	List *updates;
	List *inserts;
} Work;

typedef struct Batch
{
	HaulKeyedTable *table;
	const HaulKey *key; /* NULL if no change has one */
	bool is_citus;
	int fixed_column; /* that no UPDATE may change, or -1 */
	int nleaves;
	Work *work; /* for each leaf */

	int64 round;   /* of statements, from 1 */
	List *changed; /* the fates that it is to write */
} Batch;

/* Has it a row trigger that fires, on that side of a foreign key or on none? */
static bool
has_trigger(Relation rel, int side)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) &&
			RI_FKey_trigger_type(trigger->tgfoid) == side &&
			(side != RI_TRIGGER_NONE || haul_rules_trigger_fires(trigger)))
			return true;
	}
	return false;
}

static bool
is_reviewed(const HaulKeyedTable *table)
{
	return table->client != NULL && table->client->review != NULL;
}

void
haul_distant_examine(HaulKeyedTable *table)
{
	HaulRowTable *rows = table->rows;

	table->freedom = HAUL_FREEDOM_INSERTS;
	for (int i = 0; i < rows->router->nleaves; i++)
	{
		Relation leaf = table_open(rows->router->leaves[i], NoLock);

		haul_rows_check_relation(leaf);
		if ((has_trigger(leaf, RI_TRIGGER_NONE) && !is_reviewed(table)) ||
			haul_rules_checks_may_query(RelationGetDescr(leaf)))
			table->freedom = HAUL_FREEDOM_NONE;
		table_close(leaf, NoLock);
	}
}

void
haul_distant_adopt_key(HaulKeyedTable *table, HaulKey *key)
{
	for (int i = -1; (i = bms_next_member(key->columns, i)) >= 0;)
	{
		if (!OidIsValid(lookup_type_cache(TupleDescAttr(table->rows->desc, i)->atttypid,
										  TYPECACHE_LT_OPR)
							->lt_opr))
			return;
	}
	haul_flush_table(table);
	table->freedom = HAUL_FREEDOM_BY_KEY;
	table->free_key = key;
	key->folds = true;
}

static inline bool
changes_key(const HaulRowChange *change)
{
	return change->old.values != change->new.values;
}

void
haul_distant_hold(HaulKeyedTable *table, HaulRowChange *change)
{
	haul_flush_hold(table, change);
	if (changes_key(change))
	{
		HaulRowChange *destination = haul_keyed_new_change(table, HAUL_ROW_UPDATE);

		destination->key = change->key;
		destination->old = destination->new = change->new;
		haul_flush_hold(table, destination);
	}
	if (table->nheld >= MAX_CHANGES)
		haul_flush_table(table);
}

static HaulRowPlace *
place_of(Batch *batch, int leaf)
{
	const HaulRowTable *rows = batch->table->rows;

	if (batch->work[leaf].place == NULL)
		batch->work[leaf].place = haul_place_open(
			rows,
			batch->is_citus ? RelationGetRelid(rows->rel) : rows->router->leaves[leaf],
			leaf, is_reviewed(batch->table));
	return batch->work[leaf].place;
}

static int
leaf_of(const Batch *batch, HaulRow row)
{
	const HaulRowLeaf *leaf;

	if (batch->is_citus)
		return 0;
	leaf = haul_rows_route(batch->table->rows, row);
	return leaf != NULL ? leaf->number : HAUL_NO_LEAF;
}

static void
report_second_row(const Batch *batch, const HaulRowFate *fate)
{
	Relation rel = batch->table->rows->rel;

	ereport(ERROR,
			(errcode(ERRCODE_CARDINALITY_VIOLATION),
			 errmsg("more than one row of \"%s\" has the key %s",
					RelationGetRelationName(rel),
					haul_search_describe(batch->key->search, fate->key)),
			 errhint("On shards, rows can be changed only by a key that is unique."),
			 errtable(rel)));
}

/* A key that does not tell the shard is looked for on all. */
static void
find_rows(Batch *batch, List *fates)
{
	bool routes = bms_is_subset(haul_router_columns(batch->table->rows->router),
								batch->key->columns);
	ListCell *cell;

	foreach(cell, routes ? fates : NIL)
	{
		int leaf = leaf_of(batch, ((HaulRowFate *) lfirst(cell))->key);

		if (leaf != HAUL_NO_LEAF)
			batch->work[leaf].finds = lappend(batch->work[leaf].finds, lfirst(cell));
	}

	for (int leaf = 0; leaf < batch->nleaves; leaf++)
	{
		List *sought = routes ? batch->work[leaf].finds : fates;
		const HaulRowFate *twice =
			sought != NIL ?
				haul_place_find(place_of(batch, leaf), batch->key->columns, sought) :
				NULL;

		if (twice != NULL)
			report_second_row(batch, twice);
		batch->work[leaf].finds = NIL;
	}
	foreach(cell, fates)
		((HaulRowFate *) lfirst(cell))->new = ((HaulRowFate *) lfirst(cell))->old;
}

static bool
differ(TupleDesc desc, HaulRow old, HaulRow new)
{
	if (old.values == NULL || new.values == NULL)
		return old.values != new.values;
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			!TupleDescAttr(desc, i)->attgenerated &&
			!haul_rows_is_same(desc, i, old, new))
			return true;
	}
	return false;
}

static void
make_change(Batch *batch, HaulRowChange *change, HaulRowFate *fate)
{
	HaulKeyedTable *table = batch->table;
	HaulKeyedClient *client = table->client;
	bool exists = fate->new.values != NULL;
	HaulRow new = {0};

	if (exists && is_reviewed(table))
		client->admit(client, fate->new, change->action == HAUL_ROW_DELETE);
	if (exists)
		haul_fold_copy_row(table, table->version, fate->new);
	if (haul_fold_change(table, change, exists))
	{
		new = haul_rows_null_row(table->rows->desc);
		haul_fold_copy_row(table, new, table->version);
	}
	if (is_reviewed(table) && differ(table->rows->desc, fate->new, new) &&
		!client->review(client, table->rows, fate->new, new))
	{
		client->report(client, change, HAUL_CHANGE_DROPPED, NULL);
		return;
	}

	/* A load's delete sets off the actions of foreign keys.  A feed's source has. */
	fate->new = new;
	fate->is_deleted |= new.values == NULL &&client != NULL;
	if (((Subject *) fate)->changed_in != batch->round)
		batch->changed = lappend(batch->changed, fate);
	((Subject *) fate)->changed_in = batch->round;
}

static void
plan_write(Batch *batch, HaulRowFate *fate)
{
	TupleDesc desc = batch->table->rows->desc;
	int from = fate->old.values != NULL ? fate->leaf : HAUL_NO_LEAF;
	int to = fate->new.values != NULL ? leaf_of(batch, fate->new) : HAUL_NO_LEAF;

	if (from != HAUL_NO_LEAF && from == to && !fate->is_deleted &&
		(batch->fixed_column < 0 ||
		 haul_rows_is_same(desc, batch->fixed_column, fate->old, fate->new)))
	{
		if (differ(desc, fate->old, fate->new))
			batch->work[to].updates = lappend(batch->work[to].updates, fate);
		return;
	}
	if (from != HAUL_NO_LEAF)
		batch->work[from].deletes = lappend(batch->work[from].deletes, fate);
	if (to != HAUL_NO_LEAF)
		batch->work[to].inserts = lappend(batch->work[to].inserts, fate);
}

static void
write_rows(Batch *batch)
{
	const Bitmapset *key = batch->key != NULL ? batch->key->columns : NULL;
	ListCell *cell;

	foreach(cell, batch->changed)
		plan_write(batch, lfirst(cell));
	for (int leaf = 0; leaf < batch->nleaves; leaf++)
	{
		Work *work = &batch->work[leaf];

		if (work->deletes != NIL)
			haul_place_delete(place_of(batch, leaf), key, work->deletes);
		if (work->updates != NIL)
			haul_place_update(place_of(batch, leaf), key, work->updates);
		if (work->inserts != NIL)
			haul_place_insert(place_of(batch, leaf), work->inserts);
		*work = (Work){work->place};
	}
}

static void
begin_next_round(Batch *batch)
{
	ListCell *cell;

	write_rows(batch);
	foreach(cell, batch->changed)
	{
		HaulRowFate *fate = lfirst(cell);

		*fate = (HaulRowFate){fate->new, fate->new, fate->new,
							  fate->new.values != NULL ? leaf_of(batch, fate->new) : 0};
	}
	batch->changed = NIL;
	batch->round++;
}

static void
change_key(Batch *batch, HaulRowChange *change, Seat *from, Seat *to)
{
	/* Another source of a merge may have changed it already. */
	if (from == to || from->fate->new.values == NULL)
	{
		make_change(batch, change, change->merges ? to->fate : from->fate);
		return;
	}

	/* The feed then goes a change at a time, and leaves it to the shard. */
	if (to->fate->new.values != NULL)
		ereport(ERROR, (errcode(ERRCODE_UNIQUE_VIOLATION),
						errmsg("a row is to get a key that another has")));

	/* An UPDATE takes its rows in any order, and a unique index checks each at once. */
	if (to->vacated_in == batch->round)
		begin_next_round(batch);
	make_change(batch, change, from->fate);
	to->fate = from->fate;
	*from = (Seat){palloc0(sizeof(Subject)), batch->round};
}

static Batch
begin_batch(HaulKeyedTable *table, const HaulKey *key)
{
	Relation rel = table->rows->rel;
	Batch batch = {table, key, haul_citus_has(RelationGetRelid(rel)), -1};

	/*
	 * Moving a row deletes it, which a foreign key could pass on.  Citus then refuses.
	 */
	if (batch.is_citus && !has_trigger(rel, RI_TRIGGER_PK))
		batch.fixed_column = haul_citus_distribution_column(RelationGetRelid(rel)) - 1;
	batch.nleaves = batch.is_citus ? 1 : table->rows->router->nleaves;
	batch.round = 1;
	batch.work = palloc0(sizeof(Work) * batch.nleaves);
	return batch;
}

void
haul_distant_apply_held(HaulKeyedTable *table, const bool *repeats_key)
{
	Batch batch = begin_batch(table, table->free_key);
	int count = table->nheld;
	Subject *subjects = palloc0(sizeof(Subject) * count);
	Seat *seats = palloc0(sizeof(Seat) * count);
	int *in_order = palloc(sizeof(int) * count);
	int *firsts = palloc(sizeof(int) * count);
	List *sought = NIL;

	for (int i = 0; i < count; i++)
	{
		const HaulRowChange *change = table->held[i].change;

		in_order[table->held[i].number] = i;
		firsts[i] = repeats_key[i] ? firsts[i - 1] : i;
		seats[i].fate = &subjects[i].fate;
		seats[i].fate->key = change->old;

		/*
		 * A lone insert leaves it to the shard's unique index whether the key is there.
		 */
		if (!repeats_key[i] && (change->key != NULL || repeats_key[i + 1]))
			sought = lappend(sought, seats[i].fate);
	}
	if (sought != NIL)
		find_rows(&batch, sought);

	for (int i = 0; i < count; i++)
	{
		HaulRowChange *change = table->held[in_order[i]].change;
		Seat *seat = &seats[firsts[in_order[i]]];

		CHECK_FOR_INTERRUPTS();
		if (changes_key(change))
			change_key(&batch, change, seat, &seats[firsts[in_order[++i]]]);
		else
			make_change(&batch, change, seat->fate);
	}
	write_rows(&batch);
}

void
haul_distant_apply(HaulKeyedTable *table, HaulRowChange *change)
{
	MemoryContext old_context = MemoryContextSwitchTo(table->keyed->run_memory);
	Batch batch = begin_batch(table, change->key);
	Subject subject = {{change->old}};
	HaulRowFate *fate = &subject.fate;

	if (change->key != NULL)
		find_rows(&batch, list_make1(fate));

	/* Another source of a merge may have changed the key already. */
	if (change->key != NULL && fate->old.values == NULL && change->key->is_single &&
		change->merges && changes_key(change))
	{
		fate->key = change->new;
		find_rows(&batch, list_make1(fate));
	}

	make_change(&batch, change, fate);
	write_rows(&batch);
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(table->keyed->run_memory);
}
