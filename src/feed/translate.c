/*
 * translate.c
 *		Make a change to a target's row of a change to the source's.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "feed/translate.h"

/* What a change has of the source's columns that an expression takes. */
typedef struct Supply
{
	bool any_new;
	bool any_lacking;
	bool any_unchanged; /* among those that are lacking */
} Supply;

static Form_pg_attribute
attribute_of(const HaulBinding *binding, int column)
{
	return TupleDescAttr(RelationGetDescr(binding->scope.target), column);
}

static bool
is_insert(const HaulChange *change)
{
	return change->entry.kind == HAUL_ENTRY_INSERT ||
		   change->entry.kind == HAUL_ENTRY_SNAPSHOT;
}

static Supply
measure_supply(const HaulComputed *computed, const HaulChange *change)
{
	Supply supply = {.any_lacking = haul_computed_lacks_field(computed)};

	for (int i = -1; (i = bms_next_member(haul_computed_fields(computed), i)) >= 0;)
	{
		HaulCell cell = haul_change_after(change, i);

		supply.any_new |= haul_cell_is_given(change->new[i]);
		supply.any_lacking |= !haul_cell_is_given(cell);
		supply.any_unchanged |= cell.kind == HAUL_CELL_UNCHANGED;
	}
	return supply;
}

static Datum
edit_value(const HaulBinding *binding, HaulExpression *editor, Datum value,
		   bool *isnull)
{
	if (editor->may_query)
		haul_keyed_show(binding->scope.keyed);
	editor->inputs->params[0].value = value;
	editor->inputs->params[0].isnull = *isnull;
	return haul_expression_evaluate(editor, isnull);
}

static Datum
edit_array(const HaulBinding *binding, const HaulBoundColumn *column, Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	Datum *values;
	bool *isnull;
	int count;
	int16 length;
	bool by_value;
	char alignment;

	get_typlenbyvalalign(column->element_type, &length, &by_value, &alignment);
	deconstruct_array(array, column->element_type, length, by_value, alignment, &values,
					  &isnull, &count);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		values[i] = edit_value(binding, column->editor, values[i], &isnull[i]);
	}
	return PointerGetDatum(construct_md_array(
		values, isnull, ARR_NDIM(array), ARR_DIMS(array), ARR_LBOUND(array),
		column->element_type, length, by_value, alignment));
}

static Datum
edit(const HaulBinding *binding, const HaulBoundColumn *column, Datum value,
	 bool *isnull)
{
	Oid type = attribute_of(binding, column->number)->atttypid;

	if (!OidIsValid(column->element_type))
		return edit_value(binding, column->editor, value, isnull);

	if (!*isnull)
		value = edit_array(binding, column, value);
	if (get_typtype(type) == TYPTYPE_DOMAIN)
		domain_check(value, *isnull, type, NULL, NULL);
	return value;
}

static inline void
make_value(HaulBinding *binding, const HaulBoundColumn *column,
		   const HaulChange *change, bool before, HaulRow row)
{
	Datum *value = &row.values[column->number];
	bool *isnull = &row.isnull[column->number];

	binding->current = column;
	if (likely(column->field >= 0))
		*value = haul_convert(column->converter,
							  before ? haul_change_before(change, column->field) :
									   haul_change_after(change, column->field),
							  haul_keyed_room(binding->scope.keyed), isnull);
	else
		*value = haul_computed_evaluate(column->computed, change, before, isnull);

	if (unlikely(column->editor != NULL))
		*value = edit(binding, column, *value, isnull);
	binding->current = NULL;
}

void
haul_translate_clear(const HaulBinding *binding, HaulRowChange *result, int column)
{
	Oid type = attribute_of(binding, column)->atttypid;

	if (type >= FirstGenbkiObjectId && get_typtype(type) == TYPTYPE_DOMAIN)
		domain_check((Datum) 0, true, type, NULL, NULL);
	result->new.isnull[column] = result->given[column] = true;
}

static void
report_lacking(const HaulBinding *binding, const HaulBoundColumn *column)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_DATA_EXCEPTION),
		 errmsg("the change lacks a value that column \"%s\" needs",
				NameStr(attribute_of(binding, column->number)->attname)),
		 errhint(
			 "The source must send it even where it has not changed, as with REPLICA IDENTITY FULL.")));
}

/* With "wants_whole", an unchanged value is taken from the old row if that has it. */
static bool
gets_value(const HaulBinding *binding, const HaulBoundColumn *column,
		   const HaulChange *change, bool wants_whole, bool *is_partial)
{
	Supply supply;

	if (likely(column->field >= 0))
	{
		HaulCell cell = wants_whole ? haul_change_after(change, column->field) :
									  change->new[column->field];

		*is_partial |= cell.kind == HAUL_CELL_UNCHANGED;
		return haul_cell_is_given(cell);
	}

	supply = measure_supply(column->computed, change);
	*is_partial |= supply.any_unchanged;
	if (!supply.any_lacking || (is_insert(change) && !supply.any_unchanged))
		return true;
	if (supply.any_new && binding->mapping->kind != HAUL_MAP_HISTORY)
		report_lacking(binding, column);
	return false;
}

static void
make_new_row(HaulBinding *binding, const HaulChange *change, HaulRowChange *result)
{
	bool is_history = binding->mapping->kind == HAUL_MAP_HISTORY;

	for (const HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		bool has_value = gets_value(binding, column, change,
									result->merges || is_history, &result->is_partial);

		if (has_value)
			make_value(binding, column, change, false, result->new);
		else if (is_history)
			haul_translate_clear(binding, result, column->number);
		else if (result->is_partial && result->action == HAUL_ROW_INSERT &&
				 !result->merges)
			report_lacking(binding, column);
		result->given[column->number] = has_value || is_history;
	}
	result->is_partial &= !is_history;
}

static HaulKey *
find_key(HaulBinding *binding, const HaulChange *change)
{
	if (unlikely(!binding->has_chosen_key))
		haul_binding_choose_key(binding, change);
	return binding->key;
}

static void
report_no_key(const HaulBinding *binding)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_DATA_EXCEPTION),
		 errmsg("the change does not say which row of \"%s\" it is for",
				RelationGetRelationName(binding->scope.target)),
		 errhint(
			 "It needs the columns of the mapping's key, or for a table with no key the old row.  Look at the source's REPLICA IDENTITY.")));
}

static bool
is_known_before(const HaulBoundColumn *column, const HaulChange *change)
{
	if (column->field >= 0)
		return haul_cell_is_given(haul_change_before(change, column->field));
	for (int i = -1;
		 (i = bms_next_member(haul_computed_fields(column->computed), i)) >= 0;)
	{
		if (!haul_cell_is_given(haul_change_before(change, i)))
			return false;
	}
	return true;
}

static bool
is_as_before(const HaulBoundColumn *column, const HaulChange *change)
{
	const HaulCell *old = column->field >= 0 ? &change->old[column->field] : NULL;
	const HaulCell *new = column->field >= 0 ? &change->new[column->field] : NULL;

	return !change->has_old ||
		   (old != NULL &&
			(!haul_cell_is_given(*old) ||
			 (old->kind == new->kind && old->len == new->len &&
			  (old->len == 0 || memcmp(old->data, new->data, old->len) == 0))));
}

static void
make_key(HaulBinding *binding, const HaulChange *change, HaulRowChange *result)
{
	result->key = find_key(binding, change);
	if (result->key == NULL)
		report_no_key(binding);
	if (change->has_old && change->entry.kind == HAUL_ENTRY_UPDATE)
		result->old = haul_keyed_new_row(binding->table);

	for (const HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		int number = column->number;

		if (!bms_is_member(number, binding->key_columns))
			continue;
		if (result->given[number] && is_as_before(column, change))
		{
			result->old.values[number] = result->new.values[number];
			result->old.isnull[number] = result->new.isnull[number];
		}
		else if (is_known_before(column, change))
			make_value(binding, column, change, true, result->old);
		else
			report_no_key(binding);
	}
}

static HaulBoundColumn *
find_array(const HaulBinding *binding, int field, const HaulBoundColumn *after)
{
	for (HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		if (column->computed != NULL ?
				bms_is_member(field, haul_computed_fields(column->computed)) :
				column->field == field && !OidIsValid(column->element_type))
			ereport(ERROR,
					(errcode(ERRCODE_DATATYPE_MISMATCH),
					 errmsg("cannot change column \"%s\" by element",
							NameStr(attribute_of(binding, column->number)->attname)),
					 errdetail("It is no array, or is computed.")));
		if (column->field == field && (after == NULL || column > after))
			return column;
	}
	return NULL;
}

static HaulElementChange
make_element(HaulBinding *binding, HaulBoundColumn *column, const HaulElementCell *cell)
{
	const HaulScope *scope = &binding->scope;
	HaulElementChange element = {column->number, cell->action, cell->index, true};

	if (column->element_converter == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(scope->memory);

		column->element_converter = haul_converter_create(
			scope->options, scope->shape->traits.spelling, column->element_type,
			column->converter->codec.typmod);
		MemoryContextSwitchTo(old_context);
	}
	if (cell->action == HAUL_ELEMENT_DELETE)
		return element;

	binding->current = column;
	element.value = haul_convert(column->element_converter, cell->value,
								 haul_keyed_room(scope->keyed), &element.isnull);
	if (column->editor != NULL)
		element.value =
			edit_value(binding, column->editor, element.value, &element.isnull);
	binding->current = NULL;
	return element;
}

static void
make_elements(HaulBinding *binding, const HaulChange *change, HaulRowChange *result)
{
	const HaulElementCell *cells = (const HaulElementCell *) change->elements.data;
	StringInfoData elements = {palloc(sizeof(HaulElementChange) + 1), 0,
							   sizeof(HaulElementChange) + 1};

	for (int i = 0; i < haul_change_count_elements(change); i++)
	{
		for (HaulBoundColumn *column = NULL;
			 (column = find_array(binding, cells[i].column, column)) != NULL;
			 result->nelements++)
		{
			HaulElementChange element = make_element(binding, column, &cells[i]);

			appendBinaryStringInfoNT(&elements, (char *) &element, sizeof(element));
		}
	}
	result->elements = (HaulElementChange *) elements.data;
}

/* A row that is gone has only its key, and a table that was emptied not even that. */
static void
make_removal(HaulBinding *binding, const HaulChange *change, HaulRowChange *result)
{
	bool is_delete = change->entry.kind == HAUL_ENTRY_DELETE;

	if (is_delete && find_key(binding, change) == NULL)
		report_no_key(binding);

	for (const HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		bool is_constant = column->computed != NULL &&
						   bms_is_empty(haul_computed_fields(column->computed)) &&
						   !haul_computed_lacks_field(column->computed);

		result->given[column->number] = true;
		if (is_constant ||
			(is_delete && bms_is_member(column->number, binding->key_columns) &&
			 is_known_before(column, change)))
			make_value(binding, column, change, true, result->new);
		else
			haul_translate_clear(binding, result, column->number);
	}
}

static bool
may_be_padding(const HaulBinding *binding, int field, HaulCell cell)
{
	for (int i = 0; i < binding->ncolumns; i++)
	{
		if (binding->columns[i].field == field &&
			bms_is_member(binding->columns[i].number, binding->key_columns))
			return false;
	}
	return cell.kind == HAUL_CELL_NULL || cell.len == 0 ||
		   (cell.kind == HAUL_CELL_JSON &&
			(cell.data[0] == '0' || cell.data[0] == 'f'));
}

static bool
filter_can_tell(HaulBinding *binding, const HaulChange *change)
{
	if (is_insert(change))
		return true;
	if (measure_supply(binding->filter, change).any_lacking)
		return false;
	if (change->entry.kind != HAUL_ENTRY_DELETE ||
		!change->shape->traits.identity_is_padded)
		return true;

	find_key(binding, change);
	for (int i = -1;
		 (i = bms_next_member(haul_computed_fields(binding->filter), i)) >= 0;)
	{
		if (may_be_padding(binding, i, change->old[i]))
			return false;
	}
	return true;
}

bool
haul_translate_drops(HaulBinding *binding, const HaulChange *change)
{
	bool isnull;

	return binding->filter != NULL && filter_can_tell(binding, change) &&
		   (!DatumGetBool(
				haul_computed_evaluate(binding->filter, change, false, &isnull)) ||
			isnull);
}

/* Behind a filter, a row may be missing because its insert was dropped. */
static bool
merges(HaulBinding *binding, const HaulChange *change)
{
	if (change->entry.kind == HAUL_ENTRY_DELETE)
		return false;
	if (binding->mapping->kind == HAUL_MAP_MERGE)
		return true;
	if (change->entry.kind == HAUL_ENTRY_SNAPSHOT)
		return find_key(binding, change) != NULL;
	return change->entry.kind == HAUL_ENTRY_UPDATE && binding->filter != NULL &&
		   filter_can_tell(binding, change);
}

HaulRowChange *
haul_translate(HaulBinding *binding, const HaulChange *change)
{
	HaulMapKind kind = binding->mapping->kind;
	bool is_removal = change->entry.kind == HAUL_ENTRY_DELETE ||
					  change->entry.kind == HAUL_ENTRY_TRUNCATE;
	HaulRowChange *result = haul_keyed_new_change(
		binding->table, is_insert(change) || kind == HAUL_MAP_HISTORY ?
							HAUL_ROW_INSERT :
						is_removal ? HAUL_ROW_DELETE :
									 HAUL_ROW_UPDATE);

	result->merges = kind != HAUL_MAP_HISTORY && merges(binding, change);
	result->missing_ok = kind == HAUL_MAP_MERGE || binding->filter != NULL;

	if (!is_removal)
		make_new_row(binding, change, result);
	else if (kind == HAUL_MAP_HISTORY)
		make_removal(binding, change, result);

	if (result->action != HAUL_ROW_INSERT || result->merges)
		make_key(binding, change, result);
	if (unlikely(change->elements.len > 0) && !is_removal)
		make_elements(binding, change, result);
	return result;
}
