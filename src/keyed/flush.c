/*
 * flush.c
 *		Hold a table's changes, and apply them in the order of their keys.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/statement.h"
#include "keyed/state.h"

#define FIRST_CAPACITY 64

/* Fewer rows are written one by one sooner than anything better is set up. */
#define MIN_BULK_ROWS 200

#define RUNS_PER_WAKING 512

typedef struct KeyOrder
{
	int ncolumns;
	int columns[INDEX_MAX_KEYS];
	SortSupportData support[INDEX_MAX_KEYS];
} KeyOrder;

typedef struct Bulk
{
	HaulTarget *target;
	HaulPosition position;
	HaulRejectHandler rejects;
	HaulWriter *writer;
} Bulk;

static inline int
compare_keys(const HaulHeldChange *a, const HaulHeldChange *b, KeyOrder *order)
{
	if (a->prefix != b->prefix)
		return a->prefix < b->prefix ? -1 : 1;

	for (int i = 0; i < order->ncolumns; i++)
	{
		int column = order->columns[i];
		int result = ApplySortComparator(a->change->old.values[column], false,
										 b->change->old.values[column], false,
										 &order->support[i]);

		if (result != 0)
			return result;
	}
	return 0;
}

static inline int
compare_changes(const HaulHeldChange *a, const HaulHeldChange *b, KeyOrder *order)
{
	int result = compare_keys(a, b, order);

	return result != 0 ? result : (a->number > b->number) - (a->number < b->number);
}

#define ST_SORT sort_changes
#define ST_ELEMENT_TYPE HaulHeldChange
#define ST_COMPARE(a, b, order) compare_changes(a, b, order)
#define ST_COMPARE_ARG_TYPE KeyOrder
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
extend_prefixes(HaulKeyedTable *table, int column, int64 *limit)
{
	Form_pg_attribute attribute = TupleDescAttr(table->rows->desc, column);
	Oid type = attribute->atttypid;
	HaulHeldChange *end = table->held + table->nheld;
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

static void
sort_by_key(HaulKeyedTable *table, KeyOrder *order)
{
	int64 limit = 1;

	for (int column = -1;
		 (column = bms_next_member(table->free_key->columns, column)) >= 0;)
	{
		if (order->ncolumns == 0 && extend_prefixes(table, column, &limit))
			continue;
		haul_rows_prepare_order(table->rows, column, &order->support[order->ncolumns]);
		order->columns[order->ncolumns++] = column;
	}
	sort_changes(table->held, table->nheld, order);
}

static void
begin_bulk(const HaulKeyedTable *table, Bulk *bulk)
{
	bulk->target = haul_target_open(RelationGetRelid(table->rows->rel),
									HAUL_INDEX_BATCH, false, false);
	if (bulk->target->sql_reason != NULL)
		return;

	bulk->writer = haul_bulk_writer_create(
		&(HaulWriterConfig){.target = bulk->target,
							.position = &bulk->position,
							.rejects = &bulk->rejects,
							.batch_pages = HAUL_DEFAULT_BATCH_PAGES,
							.workers = 1,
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
apply_run(HaulKeyedTable *table, const HaulHeldChange *run, int count,
		  const HaulBulkMeans *means, Bulk *bulk)
{
	bulk->position.line++;
	haul_fold_apply(table, run, count, means);
	if (bulk->writer != NULL && bulk->writer->flush_due)
		bulk->writer->flush(bulk->writer, false);
}

static void
apply_in_order(HaulKeyedTable *table, const HaulHeldChange *changes, int count)
{
	for (int first = 0, end; first < count; first = end)
	{
		Bulk bulk = {0};

		for (end = first + 1; end < count && changes[first].change->key == NULL &&
							  changes[end].change->key == NULL;)
			end++;
		if (end - first >= MIN_BULK_ROWS)
			begin_bulk(table, &bulk);
		for (int i = first; i < end; i++)
			apply_run(table, &changes[i], 1, &(HaulBulkMeans){.writer = bulk.writer},
					  &bulk);
		end_bulk(&bulk);
	}
}

/*
 * They go back among the changes that the sort has done with, to be sorted by number.
 */
static void
put_off(HaulKeyedTable *table, const HaulHeldChange *run, int count, int *nput_off)
{
	/* The caller would have ended the transaction before so many versions piled up. */
	if (count > HAUL_MAX_REWRITES)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("too many changes to one row cannot be folded")));
	for (int i = 0; i < count; i++)
		table->held[(*nput_off)++] = (HaulHeldChange){0, run[i].number, run[i].change};
}

/* Returns how many must keep their order, and are now the first that are held. */
static int
apply_by_key(HaulKeyedTable *table)
{
	bool all_commute = table->tied == NULL && !table->inserts_in_order;
	KeyOrder order = {0};
	Bulk bulk = {0};
	HaulBulkMeans means = {0};
	int nput_off = 0;
	int runs = 0;
	int count;

	sort_by_key(table, &order);
	if (table->nheld - table->held_inserts >= MIN_BULK_ROWS)
	{
		haul_rows_advance();
		means.walk = haul_walk_begin(table->rows, table->free_key->columns);
		means.versions = haul_versions_begin(table->rows, table->client != NULL);
	}
	if (all_commute && table->held_inserts + table->held_merges >= MIN_BULK_ROWS)
		begin_bulk(table, &bulk);
	means.writer = bulk.writer;

	for (int first = 0; first < table->nheld; first += count)
	{
		const HaulHeldChange *run = &table->held[first];

		for (count = 1; first + count < table->nheld &&
						compare_keys(run, run + count, &order) == 0;)
			count++;

		/* Wakes the WAL writer, so that another process waits for the disk. */
		if (++runs % RUNS_PER_WAKING == 0)
			XLogSetAsyncXactLSN(XactLastRecEnd);

		if (all_commute)
			apply_run(table, run, count, &means, &bulk);
		else if (!haul_fold_apply_untied(table, run, count, &means))
			put_off(table, run, count, &nput_off);
	}

	if (means.walk != NULL)
	{
		haul_walk_end(means.walk);
		haul_versions_end(means.versions);
	}
	end_bulk(&bulk);
	sort_changes(table->held, nput_off, &(KeyOrder){0});
	return nput_off;
}

static void
apply_at_distance(HaulKeyedTable *table)
{
	bool *repeats_key = palloc0(sizeof(bool) * (table->nheld + 1));
	KeyOrder order = {0};

	if (table->held_inserts < table->nheld)
	{
		sort_by_key(table, &order);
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

	if (table->nheld == 0)
		return;

	memory = AllocSetContextCreate(table->keyed->memory, "pg_haul flush",
								   ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(memory);
	caller = haul_keyed_become_owner(table);
	if (table->rows->is_distant)
		apply_at_distance(table);
	else
		apply_in_order(table, table->held,
					   table->held_inserts < table->nheld ? apply_by_key(table) :
															table->nheld);
	haul_statement_revert(caller);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(memory);

	table->keyed->nheld -= table->nheld;
	table->nheld = table->held_inserts = table->held_merges = 0;
}
