/*
 * map_table.c
 *		The SQL functions that say where a source's changes go.
 *
 * All is checked here that can be without knowing the source's columns.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "feed/binding.h"
#include "feed/launch.h"
#include "format/header.h"

/* In the order of the declarations, of which unmap_table has the first three. */
typedef enum Argument
{
	ARG_FEED,
	ARG_SOURCE,
	ARG_TARGET,
	ARG_KEY,
	ARG_MAP,
	ARG_FILTER,
	ARG_KIND,
	ARG_ON_DELETE,
	ARG_ON_TRUNCATE,
	ARG_ROW_EDITOR,
	ARG_COLUMN_EDITORS,
	ARG_IGNORE
} Argument;

PG_FUNCTION_INFO_V1(haul_map_table);
PG_FUNCTION_INFO_V1(haul_unmap_table);

static void
refuse(int code, const char *message, const char *hint)
{
	ereport(ERROR, (errcode(code), errmsg_internal("%s", message),
					hint != NULL ? errhint("%s", hint) : 0));
}

static List *
read_names(FunctionCallInfo fcinfo, int number, const char *name)
{
	List *names = PG_ARGISNULL(number) ? NIL : haul_argument_strings(fcinfo, number);

	if (list_member_ptr(names, NULL))
		haul_argument_refuse(psprintf("\"%s\" cannot hold a null", name));
	return names;
}

static HaulTableMap
read_source(FunctionCallInfo fcinfo, const HaulFeed *feed)
{
	const char *schema;
	const char *table;

	if (PG_ARGISNULL(ARG_SOURCE))
		haul_argument_refuse("\"source\" cannot be null");
	haul_setup_split_name(haul_argument_string(fcinfo, ARG_SOURCE), &schema, &table);
	return (HaulTableMap){
		.feed = feed->id,
		.source_schema = pstrdup(schema),
		.source_table = pstrdup(table),
		.target = PG_ARGISNULL(ARG_TARGET) ? InvalidOid : PG_GETARG_OID(ARG_TARGET)};
}

/* The schemas as they are now, since "$user" would be another for the worker. */
static char *
current_search_path(void)
{
	StringInfoData path;
	ListCell *cell;

	initStringInfo(&path);
	foreach(cell, fetch_search_path(false))
	{
		if (!isAnyTempNamespace(lfirst_oid(cell)))
			appendStringInfo(&path, "%s%s", path.len > 0 ? ", " : "",
							 quote_identifier(get_namespace_name(lfirst_oid(cell))));
	}
	return path.data;
}

static HaulTableMap
read_mapping(FunctionCallInfo fcinfo, const HaulFeed *feed)
{
	HaulTableMap mapping = read_source(fcinfo, feed);

	mapping.key = read_names(fcinfo, ARG_KEY, "key");
	mapping.map = PG_ARGISNULL(ARG_MAP) ? NULL : PG_GETARG_JSONB_P(ARG_MAP);
	mapping.filter = haul_argument_string(fcinfo, ARG_FILTER);
	mapping.kind = haul_argument_choice(fcinfo, ARG_KIND, "kind", haul_map_kind_names);
	mapping.on_delete =
		haul_argument_choice(fcinfo, ARG_ON_DELETE, "on_delete", haul_on_delete_names);
	mapping.on_truncate = haul_argument_choice(fcinfo, ARG_ON_TRUNCATE, "on_truncate",
											   haul_on_truncate_names);
	mapping.row_editor = haul_argument_string(fcinfo, ARG_ROW_EDITOR);
	mapping.column_editors =
		PG_ARGISNULL(ARG_COLUMN_EDITORS) ? NULL : PG_GETARG_JSONB_P(ARG_COLUMN_EDITORS);
	mapping.ignore = read_names(fcinfo, ARG_IGNORE, "ignore");
	mapping.search_path = current_search_path();
	return mapping;
}

static bool
is_array(Form_pg_attribute column)
{
	return !column->attisdropped && OidIsValid(get_base_element_type(column->atttypid));
}

static void
check_arrays(const HaulTableMap *mapping, Relation target, const Bitmapset *key)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(target); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(target), i);

		if (is_array(column) && bms_is_member(i, key))
			refuse(ERRCODE_INVALID_COLUMN_REFERENCE,
				   psprintf("column \"%s\" is an array, and so cannot be in the key",
							NameStr(column->attname)),
				   "Name other columns in \"key\".");
		if (is_array(column) && mapping->kind == HAUL_MAP_HISTORY)
			refuse(
				ERRCODE_INVALID_TABLE_DEFINITION,
				psprintf(
					"column \"%s\" is an array, and so cannot be in a history table",
					NameStr(column->attname)),
				"A change to one element would not say what the array was.  Use a column of type jsonb, or \"ignore\" the source's.");
	}
}

static void
check_formula(const HaulFormula *formula, HaulAuthor author, Oid type, int32 typmod,
			  const char *what)
{
	haul_computed_check(formula);
	if (formula->references == NIL)
		haul_expression_compile(formula, NULL, author, type, typmod, what);
}

static void
check_map(const HaulTableMap *mapping, Relation target, HaulAuthor author)
{
	for (const HaulJson *member = haul_options_members(mapping->map, "map");
		 member != NULL; member = member->next)
	{
		char *name = haul_json_name(member);
		Form_pg_attribute column = TupleDescAttr(
			RelationGetDescr(target), haul_header_find_column(target, name) - 1);
		HaulFormula formula = haul_binding_formula(member);

		if (column->attgenerated)
			refuse(
				ERRCODE_GENERATED_ALWAYS,
				psprintf("column \"%s\" is generated, and so cannot be mapped", name),
				NULL);
		if (is_array(column) && formula.references == NIL &&
			!haul_formula_is_null(&formula))
			refuse(
				ERRCODE_DATATYPE_MISMATCH,
				psprintf("column \"%s\" is an array, and so takes no constant but NULL",
						 name),
				NULL);
		check_formula(&formula, author, column->atttypid, column->atttypmod,
					  psprintf("column \"%s\"", name));
	}
}

static void
check_kind(const HaulTableMap *mapping, const Bitmapset *key)
{
	bool clears = mapping->on_delete == HAUL_ON_DELETE_CLEAR ||
				  mapping->on_truncate == HAUL_ON_TRUNCATE_CLEAR;

	if (clears && mapping->kind != HAUL_MAP_MERGE)
		haul_argument_refuse("\"clear_columns\" is only for kind \"merge\"");
	if (mapping->kind == HAUL_MAP_HISTORY &&
		mapping->on_truncate != HAUL_ON_TRUNCATE_DEFAULT)
		haul_argument_refuse(
			"a history table takes no \"on_truncate\", as it gets a row for that too");
	if (mapping->kind == HAUL_MAP_MERGE && key == NULL)
		refuse(ERRCODE_INVALID_TABLE_DEFINITION, "a merge table needs a key",
			   "Give it a primary key, or name the columns in \"key\".");
}

static void
check_mapping(const HaulFeed *feed, const HaulTableMap *mapping)
{
	HaulAuthor author = {haul_feed_owner(feed), mapping->search_path};
	HaulSavedRole caller = haul_statement_become_if_other(author.role);
	Relation target;
	Bitmapset *key;

	haul_setup_check_target(haul_setup_load(unconstify(HaulFeed *, feed)),
							mapping->target);
	target = relation_open(mapping->target, NoLock);
	if (target->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		refuse(ERRCODE_WRONG_OBJECT_TYPE,
			   "a feed's worker cannot write to a temporary table", NULL);
	haul_statement_revert(caller);

	key = haul_binding_stated_key(mapping, target);
	check_kind(mapping, key);
	check_arrays(mapping, target, key);

	/* Compiling may run the casts and domains of the table's owner. */
	caller = haul_statement_become_if_other(target->rd_rel->relowner);
	check_map(mapping, target, author);
	for (const HaulJson *member =
			 haul_options_members(mapping->column_editors, "column_editors");
		 member != NULL; member = member->next)
		haul_binding_compile_editor(member, target, author);
	if (mapping->row_editor != NULL)
		haul_binding_compile_row_editor(mapping, author);
	if (mapping->filter != NULL)
	{
		HaulFormula filter = haul_formula_parse(mapping->filter);

		check_formula(&filter, author, BOOLOID, -1, "\"filter\"");
	}
	haul_statement_revert(caller);
	relation_close(target, NoLock);
}

static void
forget_columns(const HaulTableMap *mapping)
{
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_feed_columns, mapping->feed))
	{
		HaulFeedColumn *column = lfirst(cell);

		if (column->target == mapping->target &&
			haul_setup_is_for(mapping, column->source_schema, column->source_table))
			haul_own_delete(&haul_feed_columns, column);
	}
}

static bool
has_same_columns(const HaulTableMap *a, const HaulTableMap *b)
{
	return a->ignore == NIL && b->ignore == NIL &&
		   (a->map == NULL || b->map == NULL ?
				a->map == b->map :
				datum_image_eq(PointerGetDatum(a->map), PointerGetDatum(b->map), false,
							   -1));
}

/* With no target, it removes all of the source's.  Returns how many there were. */
static int
remove_mappings(const HaulTableMap *wanted, bool replaces)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_feed_mappings, wanted->feed))
	{
		HaulTableMap *old = lfirst(cell);
		bool is_void = !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(old->target));

		if (!haul_setup_is_for(old, wanted->source_schema, wanted->source_table) ||
			(OidIsValid(wanted->target) && old->target != wanted->target &&
			 !(replaces && is_void)))
			continue;
		haul_own_delete(&haul_feed_mappings, old);
		if (!replaces || old->target != wanted->target ||
			!has_same_columns(old, wanted))
			forget_columns(old);
		count++;
	}
	return count;
}

Datum
haul_map_table(PG_FUNCTION_ARGS)
{
	const char *name = haul_argument_string(fcinfo, ARG_FEED);
	HaulTableMap mapping = read_mapping(fcinfo, haul_feed_find(name));
	HaulFeed *feed = haul_launch_take_over(name);

	mapping.feed = feed->id;
	if (OidIsValid(mapping.target))
		check_mapping(feed, &mapping);
	remove_mappings(&mapping, true);
	haul_own_insert(&haul_feed_mappings, &mapping);
	haul_launch_resume(feed);
	PG_RETURN_VOID();
}

Datum
haul_unmap_table(PG_FUNCTION_ARGS)
{
	HaulFeed *feed = haul_launch_take_over(haul_argument_string(fcinfo, ARG_FEED));
	HaulTableMap mapping = read_source(fcinfo, feed);

	if (remove_mappings(&mapping, false) == 0)
		refuse(ERRCODE_UNDEFINED_OBJECT,
			   psprintf("feed \"%s\" has no such mapping", feed->name),
			   "haul.feed_tables lists them.");
	haul_launch_resume(feed);
	PG_RETURN_VOID();
}
