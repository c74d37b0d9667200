/*
 * flush.c
 *		Hold a table's changes, and apply them in the order of their rows or keys.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/statement.h"
#include "keyed/sharing.h"
#include "keyed/sweep.h"

#define FIRST_CAPACITY 64

/* Fewer rows are written one by one sooner than anything better is set up. */
#define MIN_BULK_ROWS 200

#define RUNS_PER_WAKING 512

typedef struct Bulk
{
	HaulTarget *target;
	HaulPosition position;
	HaulRejectHandler rejects;
	HaulWriter *writer;
} Bulk;

/* Over all that a table holds. */
typedef struct Pass
{
	HaulKeyedTable *table;
	Bulk bulk;
	HaulBulkMeans means;
	HaulSharing *sharing; /* NULL if the key is unique */
	bool commutes;
	int nruns;
	HaulChangeRun searched;
	HaulHeldChange *put_off;
	int nput_off;
} Pass;

static inline int
compare_keys(const HaulHeldChange *a, const HaulHeldChange *b, HaulKeyOrder *order)
{
	if (a->prefix != b->prefix)
		return a->prefix < b->prefix ? -1 : 1;
	return haul_rows_compare(order, a->change->old, b->change->old);
}

static inline int
compare_changes(const HaulHeldChange *a, const HaulHeldChange *b, HaulKeyOrder *order)
{
	int result = compare_keys(a, b, order);

	return result != 0 ? result : (a->number > b->number) - (a->number < b->number);
}

#define ST_SORT sort_changes
#define ST_ELEMENT_TYPE HaulHeldChange
#define ST_COMPARE(a, b, order) compare_changes(a, b, order)
#define ST_COMPARE_ARG_TYPE HaulKeyOrder
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
haul_flush_hold(HaulKeyedTable *table, HaulRowChange *change)
{
	if (table->nheld == table->held_capacity)
	{
		table->held_capacity = Max(2 * table->held_capacity, FIRST_CAPACITY);
		table->held =
			table->held == NULL ?
				MemoryContextAlloc(table->rows->memory,
								   sizeof(HaulHeldChange) * table->held_capacity) :
				repalloc(table->held, sizeof(HaulHeldChange) * table->held_capacity);
	}
	table->held[table->nheld] = (HaulHeldChange){0, table->nheld, change};
	table->nheld++;
	table->keyed->nheld++;
	table->held_inserts += change->key == NULL;
	table->held_merges += change->merges;
	table->held_deletes += change->action == HAUL_ROW_DELETE;
}

static inline int64
integer_of(const HaulHeldChange *held, Form_pg_attribute attribute)
{
	Datum value = held->change->old.values[attribute->attnum - 1];

	return attribute->attlen == sizeof(int64) ? DatumGetInt64(value) :
												DatumGetInt32(value);
}

/*
 * Makes the column the next digit of the prefixes, of which there can be *limit.
 * Returns false if it is no integer, or its values lie too far apart to follow
 * another's.
 */
static bool
extend_prefixes(HaulKeyedTable *table, int count, int column, int64 *limit)
{
	Form_pg_attribute attribute = TupleDescAttr(table->rows->desc, column);
	Oid type = attribute->atttypid;
	HaulHeldChange *end = table->held + count;
	int64 least = PG_INT64_MAX;
	int64 most = PG_INT64_MIN;
	int64 before = *limit;
	int64 base;

	if (type != INT4OID && type != INT8OID && type != DATEOID && type != TIMESTAMPOID &&
		type != TIMESTAMPTZOID)
		return false;

	for (const HaulHeldChange *held = table->held; held < end; held++)
	{
		least = Min(least, integer_of(held, attribute));
		most = Max(most, integer_of(held, attribute));
	}
	if (pg_sub_s64_overflow(most, least, &base) ||
		pg_add_s64_overflow(base, 1, &base) || pg_mul_s64_overflow(before, base, limit))
	{
		if (before > 1)
			return false;
		least = base = 0;
		*limit = PG_INT64_MAX;
	}

	for (HaulHeldChange *held = table->held; held < end; held++)
		held->prefix = held->prefix * base + (integer_of(held, attribute) - least);
	return true;
}

/* Makes the server's abbreviated values the prefixes, where those are mere numbers. */
static void
abbreviate(HaulKeyedTable *table, int count, int column)
{
	SortSupportData support;

	haul_rows_prepare_order(table->rows, column, true, &support);
	if (support.abbrev_converter == NULL ||
		support.comparator != ssup_datum_unsigned_cmp)
		return;
	for (HaulHeldChange *held = table->held; held < table->held + count; held++)
		held->prefix = (int64) ((uint64) support.abbrev_converter(
									held->change->old.values[column], &support) >>
								1);
}

/* Sorts so many of the first changes, and sets what tells apart those with one prefix.
 */
static void
sort_by_key(HaulKeyedTable *table, int count, HaulKeyOrder *order)
{
	Bitmapset *columns = bms_copy(table->free_key->columns);
	int64 limit = 1;
	int column;

	for (int i = 0; i < count; i++)
		table->held[i].prefix = 0;
	while ((column = bms_next_member(columns, -1)) >= 0 &&
		   extend_prefixes(table, count, column, &limit))
		columns = bms_del_member(columns, column);
	if (column >= 0 && limit == 1)
		abbreviate(table, count, column);

	haul_rows_prepare_key(table->rows, columns, order);
	sort_changes(table->held, count, order);
}

static int
workers_for(const HaulKeyedTable *table)
{
	return table->client != NULL ? table->client->workers : 1;
}

static void
begin_bulk(const HaulKeyedTable *table, Bulk *bulk)
{
	bulk->target = haul_target_open_part(RelationGetRelid(table->rows->rel));
	if (bulk->target->sql_reason != NULL)
		return;

	bulk->writer = haul_bulk_writer_create(
		&(HaulWriterConfig){.target = bulk->target,
							.position = &bulk->position,
							.rejects = &bulk->rejects,
							.batch_pages = HAUL_DEFAULT_BATCH_PAGES,
							.workers = workers_for(table),
							.never_locks = true,
							.is_part = true});
	bulk->writer->set_layout(bulk->writer, &(HaulLayout){0});
}

static void
end_bulk(Bulk *bulk)
{
	if (bulk->writer != NULL)
		bulk->writer->finish(bulk->writer);
	if (bulk->target != NULL)
		haul_target_close(bulk->target);
}

static void
apply_run(HaulKeyedTable *table, const HaulChangeRun *run, const HaulBulkMeans *means,
		  Bulk *bulk)
{
	bulk->position.line++;
	haul_fold_apply(table, run, means);
	if (bulk->writer != NULL && bulk->writer->flush_due)
		bulk->writer->flush(bulk->writer, false);
}

static void
apply_in_order(HaulKeyedTable *table, int count, HaulSharing *sharing)
{
	const HaulHeldChange *changes = table->held;

	for (int first = 0, end; first < count; first = end)
	{
		Bulk bulk = {0};

		if (sharing != NULL && changes[first].change->key != NULL)
		{
			haul_sharing_apply(sharing, &changes[first]);
			end = first + 1;
			continue;
		}

		for (end = first + 1; end < count && changes[first].change->key == NULL &&
							  changes[end].change->key == NULL;)
			end++;
		if (end - first >= MIN_BULK_ROWS)
			begin_bulk(table, &bulk);
		for (int i = first; i < end; i++)
			apply_run(table, &(HaulChangeRun){&changes[i], 1},
					  &(HaulBulkMeans){.writer = bulk.writer}, &bulk);
		end_bulk(&bulk);
	}
}

static void
put_off(Pass *pass, const HaulChangeRun *run, HaulRowAddress row)
{
	if (pass->sharing != NULL && !haul_sharing_add(pass->sharing, run, row))
		return;

	/* The caller would have ended the transaction before so many versions piled up. */
	if (run->count > HAUL_MAX_REWRITES)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("too many changes to one row cannot be folded")));
	for (int i = 0; i < run->count; i++)
		pass->put_off[pass->nput_off++] =
			(HaulHeldChange){0, run->changes[i].number, run->changes[i].change};
}

/* Beside those that its key may have.  That cannot be folded into any of them. */
static bool
adds_row(const Pass *pass, const HaulChangeRun *run)
{
	for (int i = 0; pass->sharing != NULL && i < run->count; i++)
	{
		if (haul_change_always_inserts(run->changes[i].change))
			return true;
	}
	return false;
}

static void
take_run(Pass *pass, const HaulChangeRun *run)
{
	HaulRowAddress row = haul_rows_address(run->leaf);

	/* Wakes the WAL writer, so that another process waits for the disk. */
	if (++pass->nruns % RUNS_PER_WAKING == 0)
		XLogSetAsyncXactLSN(XactLastRecEnd);

	if (pass->commutes && !adds_row(pass, run))
		apply_run(pass->table, run, &pass->means, &pass->bulk);
	else if (!haul_fold_apply_untied(pass->table, run, &pass->means))
		put_off(pass, run, row);
}

static void
take_searched_row(void *argument, HaulRowLeaf *leaf)
{
	Pass *pass = argument;

	take_run(pass, &(HaulChangeRun){pass->searched.changes, pass->searched.count, true,
									leaf});
}

static void
take_run_by_search(Pass *pass, const HaulChangeRun *run)
{
	pass->searched = *run;
	if (pass->sharing == NULL)
		take_run(pass, run);
	else if (!haul_search_visit(
				 pass->table->free_key->search, run->changes->change->old,
				 haul_sharing_snapshot(pass->sharing), take_searched_row, pass))
		take_searched_row(pass, NULL);
}

/* Returns how many changes are left, which are now the first that are held. */
static int
take_swept_runs(Pass *pass)
{
	HaulSweep *sweep = haul_sweep_begin(pass->table);
	HaulChangeRun run;

	while (haul_sweep_next(sweep, &run))
		take_run(pass, &run);
	return haul_sweep_end(sweep);
}

static void
take_sorted_runs(Pass *pass, int count)
{
	HaulKeyedTable *table = pass->table;
	HaulKeyOrder order;
	HaulChangeRun run = {0};

	/* A walk does not ask whether the transaction's snapshot has the row. */
	if (pass->means.versions != NULL && pass->sharing == NULL &&
		!IsolationUsesXactSnapshot())
		pass->means.walk = haul_walk_begin(table->rows, table->free_key->columns);

	sort_by_key(table, count, &order);
	for (int first = 0; first < count; first += run.count)
	{
		run = (HaulChangeRun){&table->held[first], 1};
		while (first + run.count < count &&
			   compare_keys(run.changes, run.changes + run.count, &order) == 0)
			run.count++;
		take_run_by_search(pass, &run);
	}

	if (pass->means.walk != NULL)
		haul_walk_end(pass->means.walk);
}

/* Only with a shared key can those that have none have a NULL in its place. */
static void
put_off_keyless(Pass *pass)
{
	HaulKeyedTable *table = pass->table;
	int count = 0;

	for (int i = 0; i < table->nheld; i++)
	{
		if (table->held[i].change->key == NULL)
			pass->put_off[pass->nput_off++] = table->held[i];
		else
			table->held[count++] = table->held[i];
	}
	table->nheld = count;
}

static void
apply_by_key(HaulKeyedTable *table)
{
	int nsought = table->nheld - table->held_inserts;
	Pass pass = {table, .commutes = (table->tied == NULL && !table->inserts_in_order) ||
									table->held_deletes == table->nheld};
	bool is_shared = haul_keyed_is_shared(table);
	bool is_bulky = nsought >= MIN_BULK_ROWS;
	int left;

	if (!pass.commutes || is_shared)
		pass.put_off = palloc(sizeof(HaulHeldChange) * table->nheld);
	if (pass.commutes && table->held_inserts + table->held_merges >= MIN_BULK_ROWS)
		begin_bulk(table, &pass.bulk);
	pass.means.writer = pass.bulk.writer;

	if (is_bulky || is_shared)
		haul_rows_advance();
	if (is_bulky)
		pass.means.versions = haul_versions_begin(table->rows, table->client != NULL);
	if (is_shared)
	{
		pass.sharing = haul_sharing_begin(table);
		put_off_keyless(&pass);
	}

	left = table->nheld;
	if ((is_bulky || is_shared) &&
		haul_sweep_is_possible(table->rows, table->free_key->columns) &&
		haul_sweep_is_worth_it(table, nsought))
		left = take_swept_runs(&pass);
	if (left > 0)
		take_sorted_runs(&pass, left);

	if (pass.means.versions != NULL)
		haul_versions_end(pass.means.versions, workers_for(table));
	end_bulk(&pass.bulk);

	if (pass.nput_off > 0)
	{
		memcpy(table->held, pass.put_off, sizeof(HaulHeldChange) * pass.nput_off);
		sort_changes(table->held, pass.nput_off, &(HaulKeyOrder){0});
		apply_in_order(table, pass.nput_off, pass.sharing);
	}
	if (is_shared)
		haul_sharing_end(pass.sharing);
}

static void
apply_at_distance(HaulKeyedTable *table)
{
	bool *repeats_key = palloc0(sizeof(bool) * (table->nheld + 1));
	HaulKeyOrder order = {0};

	if (table->held_inserts < table->nheld)
	{
		sort_by_key(table, table->nheld, &order);
		for (int i = 1; i < table->nheld; i++)
			repeats_key[i] =
				compare_keys(&table->held[i - 1], &table->held[i], &order) == 0;
	}
	haul_distant_apply_held(table, repeats_key);
}

void
haul_flush_table(HaulKeyedTable *table)
{
	MemoryContext memory;
	MemoryContext old_context;
	HaulSavedRole caller;
	int count = table->nheld;

	if (count == 0)
		return;

	memory = AllocSetContextCreate(table->keyed->memory, "pg_haul flush",
								   ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(memory);
	caller = haul_keyed_become_owner(table);
	if (table->rows->is_distant)
		apply_at_distance(table);
	else if (table->held_inserts < table->nheld)
		apply_by_key(table);
	else
		apply_in_order(table, table->nheld, NULL);
	haul_statement_revert(caller);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(memory);

	table->keyed->nheld -= count;
	table->nheld = table->held_inserts = table->held_merges = table->held_deletes = 0;
}
