/*
 * fold.c
 *		Apply a run of changes to one row, and write only what comes of them.
 *
 * The row is read once, and each change is made to a version of it in memory.  Every
 * version is held to the table's constraints, so a run fails if any of its changes
 * would.  A single change is a run like any other.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/guard.h"
#include "keyed/edits.h"
#include "keyed/state.h"
#include "store/rules.h"

#define PREFETCH_GROUP 16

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

void
haul_keyed_report_missing_row(Relation rel, bool is_update, const char *key)
{
	ereport(ERROR,
			(errcode(ERRCODE_NO_DATA_FOUND),
			 errmsg("there is no row of \"%s\" to %s", RelationGetRelationName(rel),
					is_update ? "update" : "delete"),
			 errdetail("The key is %s.", key), errtable(rel)));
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
			haul_keyed_report_missing_row(
				table->rows->rel, change->action == HAUL_ROW_UPDATE,
				haul_search_describe(change->key->search, change->old));
		return false;
	}

	if (change->action == HAUL_ROW_DELETE)
		forget_arrays(table);
	else
		take_values(table, change, !exists);
	return change->action != HAUL_ROW_DELETE;
}

/* A client's change, on its way into the version. */
typedef struct Step
{
	HaulKeyedTable *table;
	HaulRowChange *change;
	bool exists;
	bool differs;
} Step;

void
haul_fold_copy_row(const HaulKeyedTable *table, HaulRow to, HaulRow from)
{
	memcpy(to.values, from.values, sizeof(Datum) * table->ncolumns);
	memcpy(to.isnull, from.isnull, sizeof(bool) * table->ncolumns);
}

/* A value that is the same stays where it is, which may be in the TOAST table. */
static void
take_client_values(void *arg)
{
	Step *step = arg;
	HaulKeyedTable *table = step->table;
	const HaulRowChange *change = step->change;
	HaulRow version = table->version;

	table->client->complete(table->client, step->change,
							step->exists ? &table->version : NULL);
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!change->given[i] ||
			(step->exists &&
			 haul_rows_is_same(table->rows->desc, i, change->new, version)))
			continue;
		version.values[i] = change->new.values[i];
		version.isnull[i] = change->new.isnull[i];
		step->differs = true;
	}
}

static void
check_version(void *table)
{
	haul_rows_check(((HaulKeyedTable *) table)->rows,
					((HaulKeyedTable *) table)->version);
}

static ErrorData *
attempt(const HaulKeyedTable *table, bool is_pure, void (*work)(void *arg), void *arg)
{
	if (is_pure && table->client->error_memory != NULL)
		return haul_guard_run_pure_in(table->client->error_memory, work, arg);
	work(arg);
	return NULL;
}

/* Returns false if a trigger drops the change. */
static bool
edit_version(HaulKeyedTable *table, bool exists)
{
	HaulRowTable *rows = table->rows;
	HeapTuple old = exists ? heap_form_tuple(rows->desc, table->previous.values,
											 table->previous.isnull) :
							 NULL;
	HaulEdit edit;

	if (exists)
		old->t_tableOid = RelationGetRelid(rows->rel);
	edit = haul_edits_fire(
		rows, haul_rows_place(rows, table->version), old, table->version,
		exists ? bms_union(table->client->key, table->tied) : table->client->key);
	if (edit == HAUL_EDIT_OVERSTEPS)
		haul_keyed_give_up();
	return edit == HAUL_EDIT_KEPT;
}

/* A change that is at fault or dropped leaves the version as it was. */
static HaulChangeOutcome
make_client_change(HaulKeyedTable *table, HaulRowChange *change, bool exists,
				   bool is_last, ErrorData **error)
{
	bool catches = table->client->error_memory != NULL;
	Step step = {table, change, exists};

	if (exists && table->client->inspect != NULL)
		table->client->inspect(table->client, table->version);
	if (exists && haul_change_always_inserts(change) && table->client->edits_inserts)
		haul_keyed_give_up();
	if (!change->merges && exists == (change->action == HAUL_ROW_INSERT))
		return exists ? HAUL_CHANGE_KEY_TAKEN : HAUL_CHANGE_NO_ROW;
	if (change->action == HAUL_ROW_DELETE)
		return HAUL_CHANGE_DELETED;

	if (catches || table->edits)
		haul_fold_copy_row(table, table->previous, table->version);
	*error = attempt(table, table->client->computes_purely, take_client_values, &step);
	if (*error == NULL && exists && !step.differs)
		return HAUL_CHANGE_UNCHANGED;
	if (*error == NULL && !exists)
		haul_fold_fill_defaults(table, change, table->version);
	if (*error == NULL && table->edits && !edit_version(table, exists))
	{
		haul_fold_copy_row(table, table->version, table->previous);
		return HAUL_CHANGE_DROPPED;
	}
	if (*error == NULL && table->client->inspect != NULL)
		table->client->inspect(table->client, table->version);
	if (*error == NULL && (!is_last || (catches && table->checks_purely)))
		*error = attempt(table, table->checks_purely, check_version, table);

	if (*error == NULL)
		return exists ? HAUL_CHANGE_UPDATED : HAUL_CHANGE_INSERTED;
	haul_fold_copy_row(table, table->version, table->previous);
	return HAUL_CHANGE_REFUSED;
}

bool
haul_fold_change(HaulKeyedTable *table, HaulRowChange *change, bool exists)
{
	ErrorData *error = NULL;
	HaulChangeOutcome outcome;

	if (table->client == NULL)
	{
		exists = make_change(table, change, exists);
		make_arrays(table, true);
		forget_arrays(table);
		if (exists)
			check_version(table);
		return exists;
	}

	outcome = make_client_change(table, change, exists, false, &error);
	table->client->report(table->client, change, outcome, error);
	return outcome >= HAUL_CHANGE_NO_ROW ? exists : outcome != HAUL_CHANGE_DELETED;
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
	bool is_guarded = table->nheld > 0 && would_insert && !IsolationUsesXactSnapshot();
	HaulRowLeaf *leaf;

	do
		leaf = haul_search_find(key->search, row, locks);
	while (leaf == NULL && !is_guarded && haul_search_is_visible(key->search, row));
	return leaf;
}

/* A lone insert leaves it to the unique index whether the key is there. */
static HaulRowLeaf *
look_for_row(HaulKeyedTable *table, const HaulChangeRun *run, HaulWalk *walk)
{
	const HaulRowChange *first = run->changes[0].change;
	const HaulRowChange *last = run->changes[run->count - 1].change;
	const HaulKey *key =
		first->key != NULL || run->count == 1 ? first->key : table->free_key;
	HaulRowLeaf *leaf =
		key != NULL && walk != NULL ? haul_walk_find(walk, first->old) : NULL;

	if (leaf == NULL && key != NULL)
		leaf = search_for(table, key, first->old, last);

	/* Another source of a merge may have changed the key already. */
	if (leaf == NULL && key != NULL && key->is_single && first->merges &&
		first->old.values != first->new.values)
		leaf = search_for(table, key, first->new, last);
	return leaf;
}

static HaulRowLeaf *
find_row(HaulKeyedTable *table, const HaulChangeRun *run, HaulWalk *walk)
{
	HaulRowLeaf *leaf = run->is_located ? run->leaf : look_for_row(table, run, walk);

	if (leaf != NULL)
	{
		if (run->count > 1 || run->changes->change->action != HAUL_ROW_DELETE ||
			(table->client != NULL && table->client->inspect != NULL))
			haul_rows_read_found(table->rows, leaf, table->version);
		if (table->nheld == 0 && is_own_rewrite(leaf->found))
			table->keyed->rewrites++;
	}
	return leaf;
}

static bool
insert_version(HaulKeyedTable *table, HaulWriter *writer)
{
	TupleTableSlot *slot;

	if (writer == NULL)
		return haul_rows_insert(table->rows, table->version);

	slot = ExecClearTuple(table->inserted);
	haul_fold_copy_row(table, (HaulRow){slot->tts_values, slot->tts_isnull},
					   table->version);
	writer->add_row(writer, ExecStoreVirtualTuple(slot));
	return true;
}

/*
 * Sorting has scattered them.  Each is on another page, and the processor waits to find
 * that even for a prefetch, so it is asked for many at once.
 */
static pg_attribute_always_inline void
prefetch_ahead(const HaulKeyedTable *table, const HaulChangeRun *run, int number)
{
	const HaulHeldChange *held = run->changes + number;
	const HaulHeldChange *next = held + PREFETCH_GROUP;

	if (table->nheld == 0 || (run->is_located && number == 0) ||
		(held - table->held) % PREFETCH_GROUP != 0 ||
		table->held + table->nheld - next < (ptrdiff_t) 2 * PREFETCH_GROUP)
		return;

	for (int i = 0; i < PREFETCH_GROUP; i++)
		haul_fold_prefetch(next[PREFETCH_GROUP + i].change);

	/* Those were asked for the last time. */
	for (int i = 0; i < PREFETCH_GROUP; i++)
		haul_fold_prefetch_data(next[i].change);
}

/* Returns false if a trigger dropped it. */
static bool
write_version(HaulKeyedTable *table, HaulRowLeaf *leaf, bool exists,
			  const HaulBulkMeans *means)
{
	if (leaf == NULL)
		return !exists || insert_version(table, means->writer);

	/* A delete and an insert would not be what other sessions and foreign keys expect.
	 */
	if (exists && haul_keyed_is_shared(table) &&
		haul_rows_route(table->rows, table->version) != leaf)
		haul_keyed_give_up();

	if (!exists)
		haul_rows_delete(leaf);
	else if (means->versions != NULL)
		haul_versions_update(means->versions, leaf, table->version);
	else
		return haul_rows_update(table->rows, leaf, table->version);
	return true;
}

static void
apply_for_client(HaulKeyedTable *table, HaulRowLeaf *leaf, const HaulChangeRun *run,
				 const HaulBulkMeans *means)
{
	bool exists = leaf != NULL;
	bool has_changed = false;

	for (int i = 0; i < run->count; i++)
	{
		ErrorData *error = NULL;
		HaulChangeOutcome outcome;

		CHECK_FOR_INTERRUPTS();
		prefetch_ahead(table, run, i);
		outcome = make_client_change(table, run->changes[i].change, exists,
									 i == run->count - 1, &error);
		table->client->report(table->client, run->changes[i].change, outcome, error);
		if (outcome == HAUL_CHANGE_UNCHANGED || outcome >= HAUL_CHANGE_DROPPED)
			continue;
		exists = outcome != HAUL_CHANGE_DELETED;
		has_changed = true;
	}

	/* With such triggers, each change is a run. */
	if (has_changed && !write_version(table, leaf, exists, means))
		table->client->report(table->client, run->changes->change, HAUL_CHANGE_DROPPED,
							  NULL);
}

static void
apply_to_found(HaulKeyedTable *table, HaulRowLeaf *leaf, const HaulChangeRun *run,
			   const HaulBulkMeans *means)
{
	bool exists = leaf != NULL;

	if (table->client != NULL)
	{
		apply_for_client(table, leaf, run, means);
		return;
	}

	for (int i = 0; i < run->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		prefetch_ahead(table, run, i);
		exists = make_change(table, run->changes[i].change, exists);
		make_arrays(table, i == run->count - 1);
		if (exists && i < run->count - 1)
			haul_rows_check(table->rows, table->version);
	}
	forget_arrays(table);
	write_version(table, leaf, exists, means);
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
haul_fold_apply(HaulKeyedTable *table, const HaulChangeRun *run,
				const HaulBulkMeans *means)
{
	MemoryContext old_context = MemoryContextSwitchTo(table->keyed->run_memory);
	HaulRowLeaf *leaf = find_row(table, run, means->walk);

	apply_to_found(table, leaf, run, means);
	end_run(table, leaf, old_context);
}

static bool
keeps_tied_columns(const HaulKeyedTable *table, const HaulRowChange *change)
{
	for (int i = -1; (i = bms_next_member(table->tied, i)) >= 0;)
	{
		if (has_element_change(change, i) ||
			(table->client != NULL && bms_is_member(i, table->client->computed)) ||
			(change->given[i] &&
			 !haul_rows_is_same(table->rows->desc, i, change->new, table->version)))
			return false;
	}
	return true;
}

bool
haul_fold_apply_untied(HaulKeyedTable *table, const HaulChangeRun *run,
					   const HaulBulkMeans *means)
{
	MemoryContext old_context = MemoryContextSwitchTo(table->keyed->run_memory);
	HaulRowLeaf *leaf = NULL;
	bool is_untied = true;
	bool may_go_plain = table->client != NULL && run->count == 1 &&
						run->changes->change->action == HAUL_ROW_INSERT;

	for (int i = 0; is_untied && i < run->count; i++)
		is_untied = run->changes[i].change->action == HAUL_ROW_UPDATE ||
					run->changes[i].change->merges;
	if (is_untied || may_go_plain)
		leaf = find_row(table, run, means->walk);

	/* It need not be looked for again, and can go to the bulk writer. */
	if (may_go_plain && (leaf == NULL || (!is_untied && haul_keyed_is_shared(table))))
		run->changes->change->key = NULL;

	is_untied = is_untied && leaf != NULL;
	for (int i = 0; is_untied && i < run->count; i++)
		is_untied = keeps_tied_columns(table, run->changes[i].change);

	if (is_untied)
		apply_to_found(table, leaf, run, means);
	end_run(table, leaf, old_context);
	return is_untied;
}
