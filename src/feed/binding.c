/*
 * binding.c
 *		Which of a source's columns fills each of a target's, for one shape of change.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "feed/binding.h"
#include "format/header.h"

/* The columns that a history table has filled without being told. */
static const struct
{
	const char *column;
	const char *expression;
} history_columns[] = {{"change_kind", "change.kind"},
					   {"change_number", "change.number"},
					   {"source_time", "change.source_time"},
					   {"apply_time", "change.apply_time"}};

HaulFormula
haul_binding_formula(const HaulJson *member)
{
	if (member->type > HAUL_JSON_STRING)
		haul_argument_refuse(psprintf("\"map\" must have an SQL expression for \"%s\"",
									  haul_json_name(member)));
	return haul_formula_parse(pnstrdup(member->text, member->len));
}

static HaulFormula
call_editor(const char *name)
{
	if (name[0] != '\0' && name[strlen(name) - 1] == ')')
		haul_argument_refuse(psprintf(
			"editor \"%s\" must be the name of a function alone, with no arguments",
			name));
	return haul_formula_call(name);
}

HaulExpression *
haul_binding_compile_editor(const HaulJson *member, Relation target, HaulAuthor author)
{
	Form_pg_attribute column =
		TupleDescAttr(RelationGetDescr(target),
					  haul_header_find_column(target, haul_json_name(member)) - 1);
	int32 typmod = column->atttypmod;
	Oid type = column->atttypid;
	Oid argument;
	HaulFormula call;

	if (member->type != HAUL_JSON_STRING)
		haul_argument_refuse(
			"\"column_editors\" must have the name of a function for each column");
	if (OidIsValid(get_base_element_type(type)))
		type = get_element_type(getBaseTypeAndTypmod(type, &typmod));

	argument = getBaseType(type);
	call = call_editor(pnstrdup(member->text, member->len));
	return haul_expression_compile(&call, &argument, author, type, typmod,
								   psprintf("column \"%s\"", NameStr(column->attname)));
}

HaulExpression *
haul_binding_compile_row_editor(const HaulTableMap *mapping, HaulAuthor author)
{
	HaulFormula call = call_editor(mapping->row_editor);

	return haul_expression_compile(&call, &(Oid){JSONBOID}, author, JSONBOID, -1,
								   "the result of a row editor");
}

static const HaulJson *
find_member(const HaulJson *member, const char *name)
{
	while (member != NULL && strcmp(haul_json_name(member), name) != 0)
		member = member->next;
	return member;
}

/* Returns false if the column takes the field of its own name, if there is one. */
static bool
find_formula(const HaulBinding *binding, const HaulJson *map, const char *name,
			 HaulFormula *formula)
{
	const HaulJson *member = find_member(map, name);

	if (member != NULL)
	{
		*formula = haul_binding_formula(member);
		return true;
	}

	for (size_t i = 0;
		 binding->mapping->kind == HAUL_MAP_HISTORY && i < lengthof(history_columns);
		 i++)
	{
		if (strcmp(name, history_columns[i].column) == 0 &&
			haul_shape_find_column(binding->scope.shape, name) < 0)
		{
			*formula = haul_formula_parse(history_columns[i].expression);
			return true;
		}
	}
	return false;
}

static bool
is_ignored(const HaulTableMap *mapping, const char *name)
{
	ListCell *cell;

	foreach(cell, mapping->ignore)
	{
		if (pg_strcasecmp(lfirst(cell), name) == 0)
			return true;
	}
	return false;
}

/* A field that differs in case is another column's, if that has its very name. */
static int
find_namesake(const HaulBinding *binding, const char *name)
{
	const HaulShape *shape = binding->scope.shape;
	int field = haul_computed_find_field(shape, name);

	if (field < 0 || is_ignored(binding->mapping, name) ||
		(strcmp(shape->columns[field].name, name) != 0 &&
		 get_attnum(RelationGetRelid(binding->scope.target),
					shape->columns[field].name) != InvalidAttrNumber))
		return -1;
	return field;
}

static bool
holds_strings(Oid type)
{
	Oid element_type = get_base_element_type(type);

	return TypeCategory(OidIsValid(element_type) ? element_type : type) ==
		   TYPCATEGORY_STRING;
}

/* Returns the fields that it accounts for. */
static Bitmapset *
bind_column(HaulBinding *binding, Form_pg_attribute attribute, const HaulJson *map,
			const HaulJson *editors)
{
	const HaulScope *scope = &binding->scope;
	const char *name = NameStr(attribute->attname);
	HaulBoundColumn column = {attribute->attnum - 1, find_namesake(binding, name)};
	Bitmapset *used = column.field >= 0 ? bms_make_singleton(column.field) : NULL;
	const HaulJson *editor = find_member(editors, name);
	Oid type = attribute->atttypid;
	int32 typmod = attribute->atttypmod;
	HaulFormula formula;

	if (attribute->attgenerated)
		return used;

	/* An editor may be there to make a string fit the column. */
	if (editor != NULL && holds_strings(type))
	{
		type = getBaseType(type);
		typmod = -1;
	}

	if (find_formula(binding, map, name, &formula))
	{
		column.computed = haul_computed_create(scope, formula, type, typmod,
											   psprintf("column \"%s\"", name));
		used = bms_add_members(used, haul_computed_fields(column.computed));

		/* A column that is only renamed is read as the target's type. */
		column.field = -1;
		if (haul_formula_is_reference(&formula) &&
			haul_computed_lacks_field(column.computed))
			return used;
		if (haul_formula_is_reference(&formula) &&
			bms_get_singleton_member(haul_computed_fields(column.computed),
									 &column.field))
			column.computed = NULL;
	}
	else if (column.field < 0)
		return used;

	column.element_type = get_base_element_type(attribute->atttypid);
	if (editor != NULL)
		column.editor =
			haul_binding_compile_editor(editor, scope->target, scope->author);
	if (column.field >= 0)
		column.converter = haul_converter_create(
			scope->options, scope->shape->traits.spelling, type, typmod);
	binding->columns[binding->ncolumns++] = column;
	return used;
}

static bool
takes_column(const HaulTableMap *mapping, const char *name)
{
	HaulFormula formula;

	for (const HaulJson *member = haul_options_members(mapping->map, "map");
		 member != NULL; member = member->next)
	{
		formula = haul_binding_formula(member);
		if (haul_computed_refers_to(&formula, name))
			return true;
	}
	return mapping->row_editor != NULL || get_attnum(mapping->target, name) > 0 ||
		   get_attnum(mapping->target,
					  downcase_identifier(name, (int) strlen(name), false, true)) > 0;
}

/* A column that goes nowhere would be lost in silence. */
static void
require_place(const HaulSetup *setup, const HaulBinding *binding, const char *name)
{
	const HaulTableMap *own = binding->mapping;
	ListCell *cell;

	foreach(cell, setup->mappings)
	{
		const HaulTableMap *other = lfirst(cell);

		if (haul_setup_is_for(other, own->source_schema, own->source_table) &&
			(is_ignored(other, name) || (other != own && takes_column(other, name))))
			return;
	}
	ereport(
		ERROR,
		(errcode(ERRCODE_UNDEFINED_COLUMN),
		 errmsg("source %s has a column \"%s\" that table \"%s\" lacks",
				haul_shape_name(binding->scope.shape), name,
				RelationGetRelationName(binding->scope.target)),
		 errhint(
			 "Add the column, and the feed goes on.  Or name it in \"map\" or \"ignore\" of haul.map_table.")));
}

HaulBinding *
haul_binding_create(const HaulSetup *setup, const HaulTableMap *mapping,
					HaulKeyed *keyed, HaulKeyedTable *table, const HaulShape *shape)
{
	HaulBinding *binding = palloc0(sizeof(HaulBinding));
	Relation target = haul_keyed_relation(table);
	TupleDesc desc = RelationGetDescr(target);
	const HaulJson *map = haul_options_members(mapping->map, "map");
	const HaulJson *editors =
		haul_options_members(mapping->column_editors, "column_editors");
	Bitmapset *used = NULL;

	binding->scope = (HaulScope){
		&setup->options,
		shape,
		target,
		{setup->owner, mapping->search_path != NULL ? mapping->search_path : ""},
		keyed,
		CurrentMemoryContext};
	binding->mapping = mapping;
	binding->table = table;
	binding->columns = palloc(sizeof(HaulBoundColumn) * desc->natts);

	/* They may have been dropped or renamed since. */
	for (const HaulJson *member = map; member != NULL; member = member->next)
		haul_header_find_column(target, haul_json_name(member));
	for (const HaulJson *member = editors; member != NULL; member = member->next)
		haul_header_find_column(target, haul_json_name(member));

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			used = bms_join(used,
							bind_column(binding, TupleDescAttr(desc, i), map, editors));
	}
	if (mapping->filter != NULL)
	{
		binding->filter =
			haul_computed_create(&binding->scope, haul_formula_parse(mapping->filter),
								 BOOLOID, -1, "\"filter\"");
		used = bms_add_members(used, haul_computed_fields(binding->filter));
	}

	for (int i = 0; i < shape->ncolumns; i++)
	{
		if (!bms_is_member(i, used))
			require_place(setup, binding, shape->columns[i].name);
	}
	return binding;
}

bool
haul_binding_is_plain(const HaulBinding *binding)
{
	for (int i = 0; i < binding->ncolumns; i++)
	{
		if (binding->columns[i].field < 0 || binding->columns[i].editor != NULL)
			return false;
	}
	return binding->filter == NULL && binding->mapping->kind == HAUL_MAP_MIRROR;
}

Bitmapset *
haul_binding_stated_key(const HaulTableMap *mapping, Relation target)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (mapping->key == NIL && mapping->kind != HAUL_MAP_HISTORY)
		return haul_keyed_primary_key(target);
	foreach(cell, mapping->key)
		columns =
			bms_add_member(columns, haul_header_find_column(target, lfirst(cell)) - 1);
	return columns;
}

static bool
is_of_identity(const HaulBinding *binding, const HaulBoundColumn *column)
{
	const HaulShapeColumn *fields = binding->scope.shape->columns;

	if (column->field >= 0)
		return fields[column->field].is_identity;
	for (int i = -1;
		 (i = bms_next_member(haul_computed_fields(column->computed), i)) >= 0;)
	{
		if (!fields[i].is_identity)
			return false;
	}
	return !haul_computed_lacks_field(column->computed);
}

/*
 * pgoutput says which columns identify a row, and any other may have changed.  A change
 * in JSON need not have an old row at all, and then its key is taken to be as it was.
 */
void
haul_binding_choose_key(HaulBinding *binding, const HaulChange *change)
{
	MemoryContext old_context = MemoryContextSwitchTo(binding->scope.memory);
	const HaulShapeTraits *traits = &binding->scope.shape->traits;
	Bitmapset *stated =
		haul_binding_stated_key(binding->mapping, binding->scope.target);
	bool takes_any = binding->mapping->key != NIL || !OidIsValid(traits->source) ||
					 binding->mapping->kind == HAUL_MAP_MERGE;
	Bitmapset *available = NULL;
	Bitmapset *identity = NULL;
	bool has_field = false;

	for (const HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		bool identifies = is_of_identity(binding, column);

		if (identifies || (takes_any && (column->field >= 0 ||
										 !haul_computed_lacks_field(column->computed))))
			available = bms_add_member(available, column->number);
		if (identifies && (column->field >= 0 ||
						   haul_computed_is_repeatable(column->computed, change)))
		{
			identity = bms_add_member(identity, column->number);
			has_field |= column->field >= 0 ||
						 !bms_is_empty(haul_computed_fields(column->computed));
		}
	}

	if (stated != NULL && bms_is_subset(stated, available))
		binding->key_columns = stated;
	else if (has_field && binding->mapping->key == NIL &&
			 binding->mapping->kind != HAUL_MAP_MERGE)
		binding->key_columns = identity;

	if (binding->key_columns != NULL)
		binding->key = haul_keyed_key(binding->table, binding->key_columns,
									  binding->key_columns == stated ||
										  (stated != NULL && !traits->identity_is_row));
	binding->has_chosen_key = true;
	MemoryContextSwitchTo(old_context);
}
