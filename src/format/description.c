/*
 * description.c
 *		Work out, from a table and options, all that it takes to read a file for it.
 */
#include "postgres.h"

#include "common/names.h"
#include "format/description.h"
#include "format/fields.h"
#include "io/rights.h"

static HaulFileColumn *
make_column(const HaulOptions *options, Form_pg_attribute in_file,
			Form_pg_attribute target)
{
	HaulFileColumn *column = palloc0(sizeof(HaulFileColumn));

	column->options = options->values;
	if (in_file != NULL)
		*column = (HaulFileColumn){
			NameStr(in_file->attname),
			in_file->atttypid,
			in_file->atttypmod,
			in_file->attnotnull,
			target != NULL && !target->attgenerated ? target : NULL,
			haul_options_for_column(options, NameStr(in_file->attname))};
	return column;
}

static Form_pg_attribute
find_attribute(const HaulRowType *row, const char *name)
{
	return TupleDescAttr(row->desc, haul_header_column_number(row, name) - 1);
}

static List *
columns_of_layout(const HaulRowType *row, const HaulRowType *layout,
				  const HaulOptions *options, List *chosen)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, chosen)
	{
		if (lfirst(cell) != NULL)
			haul_header_column_number(layout, lfirst(cell));
	}

	for (int i = 0; i < layout->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(layout->desc, i);
		const char *name = NameStr(attribute->attname);

		if (!attribute->attisdropped && !attribute->attgenerated &&
			haul_options_for_column(options, name).metadata == HAUL_METADATA_NONE)
			columns = lappend(
				columns, make_column(options, attribute,
									 chosen == NIL || haul_names_contain(chosen, name) ?
										 find_attribute(row, name) :
										 NULL));
	}
	return columns;
}

/* A copybook need not have an item for a column that has a default. */
static List *
columns_of_table(const HaulRowType *row, const HaulFields *fields, List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		Form_pg_attribute attribute =
			lfirst(cell) != NULL ? find_attribute(row, lfirst(cell)) : NULL;

		if (attribute != NULL || fields->copybook == NULL)
			columns =
				lappend(columns, make_column(fields->options, attribute, attribute));
	}

	for (int i = 0; names == NIL && i < row->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row->desc, i);
		HaulFileColumn *column;

		if (attribute->attisdropped || attribute->attgenerated)
			continue;
		column = make_column(fields->options, attribute, attribute);
		if (fields->copybook == NULL || column->options.field != NULL ||
			!(attribute->atthasdef || attribute->attidentity) ||
			haul_copybook_find(fields->copybook, column->name, true) != NULL)
			columns = lappend(columns, column);
	}
	return columns;
}

/* A header can name any column, so each needs a format. */
static List *
add_other_columns(List *columns, const HaulRowType *row, const HaulOptions *options,
				  const HaulLayout *stated)
{
	Bitmapset *loaded = haul_header_loaded_columns(stated);

	for (int i = 0; i < row->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row->desc, i);

		if (!attribute->attisdropped && !bms_is_member(i + 1, loaded))
			columns = lappend(columns, make_column(options, attribute, attribute));
	}
	return columns;
}

static HaulLayout
state_layout(const HaulRowType *row, List *columns)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const HaulFileColumn *column = lfirst(cell);

		names = lappend(
			names, column->target != NULL ? NameStr(column->target->attname) : NULL);
	}
	return haul_header_stated_layout(row, names);
}

/* The reader may be in another process, which cannot see the table. */
static void
tell_of_columns(HaulDescription *description)
{
	HaulTopSearch *search = &description->reading.search;
	const HaulLayout *stated = &description->stated;
	TupleDesc desc = description->row->desc;

	search->nfields = stated->nfields;
	search->is_listed |= stated->named;
	search->kinds = palloc(sizeof(HaulSpellingKind) * stated->nfields);
	search->own_names = palloc(sizeof(char *) * stated->nfields);
	for (int i = 0; i < stated->nfields; i++)
	{
		int index = stated->columns[i] - 1;

		search->kinds[i] =
			index < 0 ? HAUL_SPELLS_NOTHING : description->formats[index].spelling.kind;
		search->own_names[i] = haul_names_loose_form(
			index < 0 ? "" : NameStr(TupleDescAttr(desc, index)->attname));
	}

	search->names = palloc(sizeof(char *) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			search->names[search->nnames++] =
				haul_names_loose_form(NameStr(TupleDescAttr(desc, i)->attname));
	}
	qsort(search->names, search->nnames, sizeof(char *), pg_qsort_strcmp);
}

HaulDescription *
haul_description_create(const HaulRowType *row, const HaulRowType *layout,
						const HaulOptions *options, List *names, Oid role)
{
	HaulDescription *description = palloc0(sizeof(HaulDescription));
	HaulLayout *stated = &description->stated;
	HaulDialect *dialect = &description->reading.dialect;
	HaulFields fields = {options, dialect};
	ListCell *cell;

	foreach(cell, haul_options_columns(options))
		haul_header_column_number(layout != NULL ? layout : row, lfirst(cell));
	if (options->lob_dir != NULL || options->copybook != NULL)
		fields.rights = haul_rights_of(role, HAUL_READ, NULL);
	if (options->lob_dir != NULL)
		haul_rights_check(fields.rights, options->lob_dir);
	if (options->copybook != NULL)
		fields.copybook = haul_copybook_read(fields.rights, options->copybook, options);

	fields.columns = layout != NULL ? columns_of_layout(row, layout, options, names) :
									  columns_of_table(row, &fields, names);
	if (fields.columns == NIL && names == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
						errmsg("relation \"%s\" has no column to load", row->name)));
	*stated = state_layout(row, fields.columns);

	/* As for file_fdw, a foreign table's header need not name its columns. */
	stated->named =
		names != NIL || (layout != NULL && options->header == HAUL_HEADER_TRUE);
	description->row = row;
	description->header = options->header;

	/* Where there is one field, a blank line is a record like any other. */
	haul_reader_configure(&description->reading, options, stated->nfields > 1);
	description->delimiters_may_be_strings = dialect->empty_rows != options->empty_rows;
	if (dialect->framing == HAUL_FRAMING_DELIMITED)
		fields.columns = add_other_columns(fields.columns, row, options, stated);

	description->formats = palloc0(sizeof(HaulFieldFormat) * row->desc->natts);
	haul_fields_describe(&fields, description->formats);

	if (dialect->nplaces > stated->nfields)
		haul_header_add_unloaded(stated, dialect->nplaces - stated->nfields);

	/* Only the options' delimiter is known not to split those columns' characters. */
	description->reading.search.finds_delimiter &= !dialect->columns_have_encodings;
	if (description->reading.search.is_needed)
		tell_of_columns(description);
	return description;
}

static bool
has_typed_field(const HaulDescription *description, const HaulLayout *layout)
{
	for (int i = 0; i < layout->nfields; i++)
	{
		if (layout->columns[i] != InvalidAttrNumber &&
			description->formats[layout->columns[i] - 1].is_typed)
			return true;
	}
	return false;
}

HaulLayout
haul_description_begin_source(HaulDescription *description, const HaulSpan *first)
{
	HaulDialect *dialect = &description->reading.dialect;
	HaulHeader header = description->header;
	HaulLayout layout = description->stated;
	bool has_header = first->top.has_header || header == HAUL_HEADER_TRUE ||
					  header == HAUL_HEADER_MATCH;

	if (dialect->framing == HAUL_FRAMING_DELIMITED)
	{
		haul_dialect_separate(dialect, first->top.separation);
		haul_top_check(&first->top, first->lines_skipped + 1);
		if (has_header)
			layout = haul_header_read(description->row, dialect, &first->text, header,
									  &layout);
		if (description->delimiters_may_be_strings)
			dialect->empty_rows = has_typed_field(description, &layout) ?
									  HAUL_EMPTY_ROWS_AUTO :
									  HAUL_EMPTY_ROWS_SKIP_BLANK;
		layout.separation = first->top.separation;
		haul_header_add_unloaded(&layout, layout.separation.spare_fields);
	}
	layout.has_header = has_header || dialect->framing == HAUL_FRAMING_COPY;
	return layout;
}
