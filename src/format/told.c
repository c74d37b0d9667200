/*
 * told.c
 *		Fit the fields that an input tells of, by a manifest or as a query, to a table.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/document.h"
#include "common/names.h"
#include "format/told.h"
#include "io/paths.h"

static bool
is_binary(const HaulTold *told)
{
	const char *format = haul_document_string(told->options, "format");

	return format != NULL && strcmp(format, "binary") == 0;
}

static void
set_type(const HaulTold *told, int index, const HaulManifestColumn *column)
{
	TypeName *name = haul_compat_parse_type_name(column->type);
	int32 typmod = -1;
	Type type = LookupTypeName(NULL, name, &typmod, true);
	Oid found =
		name->arrayBounds != NIL && !is_binary(told) ? TEXTARRAYOID : UNKNOWNOID;

	if (type != NULL)
	{
		found = typeTypeId(type);
		ReleaseSysCache(type);
	}
	TupleDescInitEntry(told->fields.desc, (AttrNumber) (index + 1), column->name, found,
					   typmod, 0);
	TupleDescAttr(told->fields.desc, index)->attnotnull = column->not_null;
}

HaulTold *
haul_told_by_manifest(const HaulManifest *manifest)
{
	ErrorContextCallback callback = {error_context_stack, haul_manifest_describe,
									 manifest->path};
	HaulTold *told = palloc(sizeof(HaulTold));
	const char *lob_dir = haul_document_string(manifest->options, "lob_dir");
	ListCell *cell;

	*told = (HaulTold){{haul_path_name(manifest->path),
						CreateTemplateTupleDesc(list_length(manifest->columns))},
					   manifest->options};
	if (lob_dir != NULL && !is_absolute_path(lob_dir))
		told->options = haul_document_with_string(
			told->options, "lob_dir", haul_path_beside(manifest->path, lob_dir));

	error_context_stack = &callback;
	haul_options_read(NULL, told->options);
	foreach(cell, manifest->columns)
		set_type(told, foreach_current_index(cell), lfirst(cell));
	error_context_stack = callback.previous;
	return told;
}

HaulTold *
haul_told_by_sources(HaulSources *sources)
{
	const HaulManifest *manifest = haul_manifest_find(sources);

	return manifest != NULL ? haul_told_by_manifest(manifest) : NULL;
}

static const char *
name_of(TupleDesc desc, int index)
{
	return NameStr(TupleDescAttr(desc, index)->attname);
}

/* The names of the columns that could take a field. */
static List *
list_columns(const HaulFitting *fitting)
{
	TupleDesc desc = fitting->row->desc;
	List *names = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			!TupleDescAttr(desc, i)->attgenerated &&
			!bms_is_member(i, fitting->computed))
			names = lappend(names, unconstify(char *, name_of(desc, i)));
	}
	return names;
}

static int
find_name(List *names, const char *name)
{
	ListCell *cell;

	foreach(cell, name != NULL ? names : NIL)
	{
		if (lfirst(cell) != NULL && strcmp(lfirst(cell), name) == 0)
			return foreach_current_index(cell);
	}
	return -1;
}

/* The first of the names that is free, and that a header could spell so; or NULL. */
static const char *
find_loosely(List *names, const char *name, List *taken)
{
	ListCell *cell;

	foreach(cell, names)
	{
		if (strcmp(haul_names_loose_form(lfirst(cell)), haul_names_loose_form(name)) ==
				0 &&
			find_name(taken, lfirst(cell)) < 0)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * What each field is known as, or NULL.  A column goes to the field that spells it
 * best.
 */
static List *
match_by_name(const HaulTold *told, const HaulFitting *fitting)
{
	TupleDesc fields = told->fields.desc;
	List *loose_names = NIL;
	List *own = NIL;
	List *names = NIL;

	for (int i = 0; i < fields->natts; i++)
		own = lappend(own, unconstify(char *, name_of(fields, i)));

	for (int i = 0; i < fields->natts; i++)
	{
		const char *name = name_of(fields, i);
		AttrNumber column = haul_header_match_name(fitting->row, name, &loose_names);
		const char *match = column != InvalidAttrNumber ?
								name_of(fitting->row->desc, column - 1) :
								NULL;
		bool is_taken = find_name(own, match) >= 0 || find_name(names, match) >= 0;
		bool is_metadata = match != NULL && fitting->may_leave_out &&
						   bms_is_member(column - 1, fitting->computed);

		if (find_name(fitting->read, name) >= 0)
			match = name;
		else if (match == NULL)
			match = find_loosely(fitting->read, name, list_concat_copy(own, names));
		else if (is_metadata || (strcmp(match, name) != 0 && is_taken))
			match = NULL;
		names = lappend(names, match != NULL ? pstrdup(match) : NULL);
	}
	return names;
}

static bool
has_all(List *names, List *wanted)
{
	ListCell *cell;

	foreach(cell, wanted)
	{
		if (find_name(names, lfirst(cell)) < 0)
			return false;
	}
	return true;
}

static bool
is_any_out_of_place(List *by_name, List *columns)
{
	ListCell *cell;

	foreach(cell, by_name)
	{
		if (lfirst(cell) != NULL &&
			find_name(columns, lfirst(cell)) != foreach_current_index(cell))
			return true;
	}
	return false;
}

static void
report_unfit(const HaulTold *told, const HaulFitting *fitting, List *by_name,
			 List *columns)
{
	int count = told->fields.desc->natts;
	int unknown = 0;

	if (fitting->columns != NIL)
		haul_argument_refuse(psprintf(
			"\"columns\" must name some of the input's columns, or have an entry for each of its %d",
			count));

	while (list_nth(by_name, unknown) != NULL)
		unknown++;
	ereport(
		ERROR,
		(errcode(ERRCODE_UNDEFINED_COLUMN),
		 errmsg("column \"%s\" of %s is not one of relation \"%s\"",
				name_of(told->fields.desc, unknown), told->fields.name,
				fitting->row->name),
		 count != list_length(columns) ?
			 errdetail(
				 "They cannot go by position, since the input has %d and the relation %d.",
				 count, list_length(columns)) :
			 errdetail(
				 "They cannot go by position, since others have the same names in other places."),
		 fitting->may_leave_out ?
			 errhint("Give the columns the names that haul.describe() shows.") :
			 errhint(
				 "With \"columns\", name those to load, or give each a column or NULL.")));
}

/* The new name of each field, or NULL to leave it out. */
static List *
choose_names(HaulTold *told, const HaulFitting *fitting)
{
	List *by_name = match_by_name(told, fitting);
	List *columns = fitting->columns != NIL ? fitting->columns : list_columns(fitting);
	bool is_listed = fitting->columns != NIL;
	ListCell *cell;

	if ((is_listed || fitting->may_leave_out) && has_all(by_name, columns))
	{
		told->chosen = columns;
		return by_name;
	}
	if (!is_listed && !list_member_ptr(by_name, NULL))
		return by_name;

	/* If expressions fill every column, no field is missed. */
	if (columns == NIL && fitting->computed != NULL)
	{
		told->chosen = by_name;
		return by_name;
	}
	if (list_length(columns) != list_length(by_name) ||
		(!is_listed && is_any_out_of_place(by_name, columns)))
		report_unfit(told, fitting, by_name, columns);

	foreach(cell, is_listed ? columns : NIL)
		told->chosen =
			lfirst(cell) != NULL ? lappend(told->chosen, lfirst(cell)) : told->chosen;
	if (is_listed && told->chosen == NIL)
		haul_argument_refuse("\"columns\" must name at least one column");
	return columns;
}

/* In format binary, only the column's own type could read the bytes. */
static void
settle_type(const HaulTold *told, Form_pg_attribute field, const HaulRowType *row)
{
	List *loose_names = NIL;
	AttrNumber column;

	if (field->atttypid != UNKNOWNOID)
		return;
	column = haul_header_match_name(row, NameStr(field->attname), &loose_names);
	field->atttypid = column != InvalidAttrNumber && is_binary(told) ?
						  TupleDescAttr(row->desc, column - 1)->atttypid :
						  TEXTOID;
}

void
haul_told_fit(HaulTold *told, const HaulFitting *fitting)
{
	List *names = choose_names(told, fitting);
	Jsonb *old_options = haul_document_member(told->options, HAUL_COLUMN_OPTIONS);
	bool has_copybook = haul_document_member(told->options, "copybook") != NULL;
	List *keys = NIL;
	List *values = NIL;

	told->fields.desc = CreateTupleDescCopyConstr(told->fields.desc);
	for (int i = 0; i < told->fields.desc->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(told->fields.desc, i);
		Jsonb *own = haul_document_member(old_options, NameStr(field->attname));
		const char *name = list_nth(names, i);

		if (has_copybook && haul_document_member(own, "field") == NULL)
			own = haul_document_with_string(own, "field", NameStr(field->attname));
		namestrcpy(&field->attname,
				   name != NULL ? name : psprintf("(field %d)", i + 1));
		settle_type(told, field, fitting->row);

		keys = own != NULL ? lappend(keys, NameStr(field->attname)) : keys;
		values = own != NULL ? lappend(values, own) : values;
	}
	if (old_options != NULL || has_copybook)
		told->options = haul_document_with(told->options, HAUL_COLUMN_OPTIONS,
										   haul_document_object(keys, values));
}
