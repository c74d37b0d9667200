/*
 * fold.c
 *		Apply a run of changes to one row, and write only what comes of them.
 *
 * The row is read once, and each change is made to a version of it in memory.  Every
 * version is held to the table's constraints, so a run fails if any of its changes
 *would. A single change is a run like any other.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "keyed/state.h"
#include "store/rules.h"

#define PREFETCH_DISTANCE 8
#define PREFETCH_LINE 64
#define PREFETCH_SIZE 192

const HaulDefault *
haul_fold_default(HaulKeyedTable *table, int column)
{
	HaulDefault *value = &table->defaults[column];
	Form_pg_attribute attribute = TupleDescAttr(table->rows->desc, column);

	if (unlikely(!value->is_known) && !attribute->attisdropped &&
		!attribute->attgenerated)
	{
		MemoryContext old_context = MemoryContextSwitchTo(table->rows->memory);
		Expr *expression = haul_rules_plan_default(table->rows->rel, attribute);

		*value = (HaulDefault){true, ExecInitExpr(expression, NULL),
							   contain_volatile_functions((Node *) expression),
							   haul_rules_may_query(expression)};
		MemoryContextSwitchTo(old_context);
	}
	return value;
}

/* An array that is changed by element starts from nothing. */
static bool
has_element_change(const HaulRowChange *change, int column)
{
	for (int i = 0; i < change->nelements; i++)
	{
		if (change->elements[i].column == column)
			return true;
	}
	return false;
}

void
haul_fold_fill_defaults(HaulKeyedTable *table, const HaulRowChange *change, HaulRow row)
{
	for (int i = 0; i < table->ncolumns; i++)
	{
		ExprState *state;

		if (change->given[i])
			continue;
		state = haul_fold_default(table, i)->state;
		row.isnull[i] = true;
		if (state != NULL && !has_element_change(change, i))
			row.values[i] = ExecEvalExpr(state, table->rows->context, &row.isnull[i]);
	}
}

static void
report_missing_element(const HaulKeyedTable *table, const HaulRowChange *whole,
					   const HaulElementChange *change)
{
	const HaulKeyedConfig *config = &table->keyed->config;
	char *message =
		psprintf("cannot %s element %d of column \"%s\", which has %d",
				 change->action == HAUL_ELEMENT_SET ? "set" : "delete", change->index,
				 NameStr(TupleDescAttr(table->rows->desc, change->column)->attname),
				 haul_elements_count(table->edited[change->column]));

	if (config->skip_element == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR), errmsg_internal("%s", message),
				 errhint("To pass over such elements, set \"skip_mvcelmwarn\"."),
				 errtablecol(table->rows->rel, change->column + 1)));
	config->skip_element(config->argument, whole, message);
}

static void
change_elements(HaulKeyedTable *table, const HaulRowChange *change, bool is_new)
{
	for (int i = 0; i < change->nelements; i++)
	{
		const HaulElementChange *element = &change->elements[i];
		int column = element->column;

		if (table->edited[column] == NULL)
			table->edited[column] = haul_elements_open(
				get_base_element_type(
					TupleDescAttr(table->rows->desc, column)->atttypid),
				table->version.values[column], table->version.isnull[column]);
		table->any_edited = true;
		if (!haul_elements_change(table->edited[column], element, is_new))
			report_missing_element(table, change, element);
	}
}

/* Unless "for_good", only arrays that a constraint could refuse are made. */
static void
make_arrays(HaulKeyedTable *table, bool for_good)
{
	HaulRow version = table->version;

	for (int i = 0; table->any_edited && i < table->ncolumns; i++)
	{
		Oid type = TupleDescAttr(table->rows->desc, i)->atttypid;
		bool is_domain =
			table->edited[i] != NULL && get_typtype(type) == TYPTYPE_DOMAIN;

		if (table->edited[i] == NULL ||
			!(for_good || is_domain || table->computes || version.isnull[i]))
			continue;
		version.values[i] = haul_elements_array(table->edited[i], &version.isnull[i]);
		if (is_domain)
			domain_check(version.values[i], version.isnull[i], type, NULL, NULL);
	}
}

static void
forget_arrays(HaulKeyedTable *table)
{
	if (table->any_edited)
		memset(table->edited, 0, sizeof(HaulElements *) * table->ncolumns);
	table->any_edited = false;
}

static void
take_values(HaulKeyedTable *table, const HaulRowChange *change, bool is_new)
{
	HaulRow version = table->version;

	if (is_new && change->is_partial)
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg(
				 "cannot insert into \"%s\" from a change that lacks its unchanged values",
				 RelationGetRelationName(table->rows->rel)),
			 errhint("Set REPLICA IDENTITY FULL on the source's table."),
			 errtable(table->rows->rel)));

	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!change->given[i])
			continue;
		version.values[i] = change->new.values[i];
		version.isnull[i] = change->new.isnull[i];
		table->edited[i] = NULL;
	}
	if (is_new)
		haul_fold_fill_defaults(table, change, version);
	change_elements(table, change, is_new);
}

static void
report_missing_row(const HaulKeyedTable *table, const HaulRowChange *change)
{
	ereport(ERROR, (errcode(ERRCODE_NO_DATA_FOUND),
					errmsg("there is no row of \"%s\" to %s",
						   RelationGetRelationName(table->rows->rel),
						   change->action == HAUL_ROW_UPDATE ? "update" : "delete"),
					errdetail("The key is %s.",
							  haul_search_describe(change->key->search, change->old)),
					errtable(table->rows->rel)));
}

/* Returns whether the row exists afterwards. */
static bool
make_change(HaulKeyedTable *table, const HaulRowChange *change, bool exists)
{
	if (change->action == HAUL_ROW_INSERT && exists && !change->merges)
		ereport(ERROR,
				(errcode(ERRCODE_UNIQUE_VIOLATION),
				 errmsg("a row of \"%s\" already has the key %s",
						RelationGetRelationName(table->rows->rel),
						haul_search_describe(table->free_key->search, change->new)),
				 errtable(table->rows->rel)));

	if (!exists && change->action != HAUL_ROW_INSERT && !change->merges)
	{
		if (!change->missing_ok)
			report_missing_row(table, change);
		return false;
	}

	if (change->action == HAUL_ROW_DELETE)
		forget_arrays(table);
	else
		take_values(table, change, !exists);
	return change->action != HAUL_ROW_DELETE;
}

static bool
is_own_rewrite(TupleTableSlot *slot)
{
	HeapTupleHeader tuple =
		TTS_IS_BUFFERTUPLE(slot) ? ((HeapTupleTableSlot *) slot)->tuple->t_data : NULL;

	return tuple != NULL && (tuple->t_infomask & HEAP_UPDATED) &&
		   TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(tuple));
}

/*
 * A second look can be saved where a row that was missed would be inserted, for then
 * the unique index fails the batch, and its changes are applied one by one.
 */
static HaulRowLeaf *
search_for(const HaulKeyedTable *table, const HaulKey *key, HaulRow row,
		   const HaulRowChange *last)
{
	bool locks = !table->keyed->config.holds;
	bool would_insert = last->action == HAUL_ROW_INSERT ||
						(last->action == HAUL_ROW_UPDATE && last->merges);
	bool is_guarded = table->nheld > 0 && would_insert;
	HaulRowLeaf *leaf;

	do
		leaf = haul_search_find(key->search, row, locks);
	while (leaf == NULL && !is_guarded && haul_search_is_visible(key->search, row));
	return leaf;
}

/* A lone insert leaves it to the unique index whether the key is there. */
static HaulRowLeaf *
find_row(HaulKeyedTable *table, const HaulHeldChange *run, int count, HaulWalk *walk)
{
	const HaulRowChange *first = run[0].change;
	const HaulRowChange *last = run[count - 1].change;
	const HaulKey *key =
		first->key != NULL || count == 1 ? first->key : table->free_key;
	HaulRowLeaf *leaf =
		key != NULL && walk != NULL ? haul_walk_find(walk, first->old) : NULL;

	if (leaf == NULL && key != NULL)
		leaf = search_for(table, key, first->old, last);

	/* Another source of a merge may have changed the key already. */
	if (leaf == NULL && key != NULL && key->is_single && first->merges &&
		first->old.values != first->new.values)
		leaf = search_for(table, key, first->new, last);

	if (leaf != NULL)
	{
		haul_rows_read_found(table->rows, leaf, table->version);
		if (table->nheld == 0 && is_own_rewrite(leaf->found))
			table->keyed->rewrites++;
	}
	return leaf;
}

static void
insert_version(HaulKeyedTable *table, HaulWriter *writer)
{
	TupleTableSlot *slot;

	if (writer == NULL)
	{
		haul_rows_insert(table->rows, table->version);
		return;
	}

	slot = ExecClearTuple(table->inserted);
	memcpy(slot->tts_values, table->version.values, sizeof(Datum) * table->ncolumns);
	memcpy(slot->tts_isnull, table->version.isnull, sizeof(bool) * table->ncolumns);
	writer->add_row(writer, ExecStoreVirtualTuple(slot));
}

/* Sorting has scattered them. */
static inline void
prefetch_ahead(const HaulKeyedTable *table, const HaulHeldChange *held)
{
	if (table->nheld > 0 && held + PREFETCH_DISTANCE < table->held + table->nheld)
	{
		for (Size offset = 0; offset < PREFETCH_SIZE; offset += PREFETCH_LINE)
			__builtin_prefetch((const char *) held[PREFETCH_DISTANCE].change + offset);
	}
}

static void
apply_to_found(HaulKeyedTable *table, HaulRowLeaf *leaf, const HaulHeldChange *run,
			   int count, const HaulBulkMeans *means)
{
	bool exists = leaf != NULL;

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		prefetch_ahead(table, &run[i]);
		exists = make_change(table, run[i].change, exists);
		make_arrays(table, i == count - 1);
		if (exists && i < count - 1)
			haul_rows_check(table->rows, table->version);
	}
	forget_arrays(table);

	if (leaf != NULL && exists && means->versions != NULL)
		haul_versions_update(means->versions, leaf, table->version);
	else if (leaf != NULL && exists)
		haul_rows_update(table->rows, leaf, table->version);
	else if (leaf != NULL)
		haul_rows_delete(leaf);
	else if (exists)
		insert_version(table, means->writer);
}

static void
end_run(const HaulKeyedTable *table, HaulRowLeaf *leaf, MemoryContext old_context)
{
	if (leaf != NULL)
		ExecClearTuple(leaf->found);
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(table->keyed->run_memory);
}

void
haul_fold_apply(HaulKeyedTable *table, const HaulHeldChange *run, int count,
				const HaulBulkMeans *means)
{
	MemoryContext old_context = MemoryContextSwitchTo(table->keyed->run_memory);
	HaulRowLeaf *leaf = find_row(table, run, count, means->walk);

	apply_to_found(table, leaf, run, count, means);
	end_run(table, leaf, old_context);
}

static bool
keeps_tied_columns(const HaulKeyedTable *table, const HaulRowChange *change)
{
	for (int i = -1; (i = bms_next_member(table->tied, i)) >= 0;)
	{
		if (has_element_change(change, i) ||
			(change->given[i] &&
			 !haul_rows_is_same(table->rows, i, change->new, table->version)))
			return false;
	}
	return true;
}

bool
haul_fold_apply_untied(HaulKeyedTable *table, const HaulHeldChange *run, int count,
					   const HaulBulkMeans *means)
{
	MemoryContext old_context = MemoryContextSwitchTo(table->keyed->run_memory);
	HaulRowLeaf *leaf = NULL;
	bool is_untied = true;

	for (int i = 0; is_untied && i < count; i++)
		is_untied = run[i].change->action == HAUL_ROW_UPDATE || run[i].change->merges;
	is_untied = is_untied && (leaf = find_row(table, run, count, means->walk)) != NULL;
	for (int i = 0; is_untied && i < count; i++)
		is_untied = keeps_tied_columns(table, run[i].change);

	if (is_untied)
		apply_to_found(table, leaf, run, count, means);
	end_run(table, leaf, old_context);
	return is_untied;
}
