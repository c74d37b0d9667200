/*
 * header.c
 *		Decide which column each field of a file goes to.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "common/names.h"
#include "format/field.h"
#include "format/header.h"

#define MAX_FIELDS MaxTupleAttributeNumber

#define BY_POSITION_HINT                                                               \
	"To load by position, list the columns in the argument \"columns\", with NULL for a field to leave out, and set the option \"header\" to true, or to false if this line is a record."

typedef struct Header
{
	const HaulRowType *row;
	const HaulDialect *dialect;
	HaulRecord record;
	char **names;
	AttrNumber *columns; /* InvalidAttrNumber where the name is unknown */
	int nknown;
} Header;

static const char *
column_name(const HaulRowType *row, AttrNumber column)
{
	return NameStr(TupleDescAttr(row->desc, column - 1)->attname);
}

static bool
is_generated(const HaulRowType *row, AttrNumber column)
{
	return TupleDescAttr(row->desc, column - 1)->attgenerated != '\0';
}

static List *
live_columns(const HaulRowType *row)
{
	List *columns = NIL;

	for (int i = 0; i < row->desc->natts; i++)
	{
		if (!TupleDescAttr(row->desc, i)->attisdropped)
			columns = lappend_int(columns, i + 1);
	}
	return columns;
}

static AttrNumber
find_exact(const HaulRowType *row, const char *name)
{
	for (int i = 0; i < row->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row->desc, i);

		if (!attribute->attisdropped && strcmp(NameStr(attribute->attname), name) == 0)
			return (AttrNumber) (i + 1);
	}
	return InvalidAttrNumber;
}

static const char *
nearest_column(const HaulRowType *row, const char *name)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, live_columns(row))
		names =
			lappend(names, pstrdup(column_name(row, (AttrNumber) lfirst_int(cell))));
	return haul_names_nearest(name, names);
}

AttrNumber
haul_header_column_number(const HaulRowType *row, const char *name)
{
	int column = find_exact(row, name);
	const char *nearest;

	if (column != InvalidAttrNumber)
		return (AttrNumber) column;

	nearest = nearest_column(row, name);
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("column \"%s\" of relation \"%s\" does not exist", name, row->name),
			 nearest ? errhint("Perhaps you meant the column \"%s\".", nearest) : 0));
}

HaulRowType *
haul_header_row_type(Relation rel)
{
	HaulRowType *row = palloc(sizeof(HaulRowType));

	*row = (HaulRowType){pstrdup(RelationGetRelationName(rel)), RelationGetDescr(rel),
						 rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE};
	return row;
}

AttrNumber
haul_header_find_column(Relation rel, const char *name)
{
	return haul_header_column_number(
		&(HaulRowType){RelationGetRelationName(rel), RelationGetDescr(rel)}, name);
}

/* The server computes a generated column, so a field for one is not loaded. */
static HaulLayout
make_layout(const HaulRowType *row, AttrNumber *columns, int nfields)
{
	Bitmapset *seen = NULL;

	for (int i = 0; i < nfields; i++)
	{
		if (columns[i] == InvalidAttrNumber)
			continue;
		if (bms_is_member(columns[i], seen))
			ereport(ERROR, (errcode(ERRCODE_DUPLICATE_COLUMN),
							errmsg("column \"%s\" is named more than once",
								   column_name(row, columns[i]))));
		seen = bms_add_member(seen, columns[i]);
		if (is_generated(row, columns[i]))
			columns[i] = InvalidAttrNumber;
	}
	return (HaulLayout){nfields, columns};
}

HaulLayout
haul_header_stated_layout(const HaulRowType *row, List *names)
{
	AttrNumber *columns = palloc(sizeof(AttrNumber) * list_length(names));
	ListCell *cell;

	if (list_length(names) > MAX_FIELDS)
		ereport(ERROR,
				(errcode(ERRCODE_TOO_MANY_COLUMNS),
				 errmsg("a record cannot have more than %d fields", MAX_FIELDS)));

	foreach(cell, names)
		columns[foreach_current_index(cell)] =
			(AttrNumber) (lfirst(cell) == NULL ?
							  InvalidAttrNumber :
							  haul_header_column_number(row, lfirst(cell)));
	return make_layout(row, columns, list_length(names));
}

AttrNumber
haul_header_match_name(const HaulRowType *row, const char *name, List **loose_names)
{
	int match = find_exact(row, name);
	List *columns;
	char *form;
	ListCell *cell;

	if (match != InvalidAttrNumber)
		return (AttrNumber) match;

	columns = live_columns(row);
	foreach(cell, *loose_names == NIL ? columns : NIL)
		*loose_names = lappend(*loose_names, haul_names_loose_form(column_name(
												 row, (AttrNumber) lfirst_int(cell))));

	form = haul_names_loose_form(name);
	foreach(cell, *form != '\0' ? *loose_names : NIL)
	{
		if (strcmp(form, lfirst(cell)) != 0)
			continue;
		if (match != InvalidAttrNumber)
			return InvalidAttrNumber;
		match = list_nth_int(columns, foreach_current_index(cell));
	}
	list_free(columns);
	return (AttrNumber) match;
}

static void
match_names(Header *header)
{
	const HaulFieldFormat plain_text = {.scalar.encoding = header->dialect->encoding};
	HaulDecoder decoder;
	List *loose_names = NIL;

	haul_field_report_fault(&header->record);
	if (header->record.nfields > MAX_FIELDS)
		ereport(ERROR,
				(errcode(ERRCODE_TOO_MANY_COLUMNS),
				 errmsg("a header cannot have more than %d fields", MAX_FIELDS)));

	haul_decoder_init(&decoder, header->dialect, &plain_text);
	for (int i = 0; i < header->record.nfields; i++)
	{
		HaulField field = header->record.fields[i];

		CHECK_FOR_INTERRUPTS();
		haul_field_decode(&decoder, &field);
		header->names[i] = pnstrdup(
			field.data, pg_mbcliplen(field.data, field.len, HAUL_MAX_NAME_LEN));
		header->columns[i] =
			haul_header_match_name(header->row, header->names[i], &loose_names);
		header->nknown += header->columns[i] != InvalidAttrNumber;
	}
}

static void
report_unknown_name(const Header *header, int field)
{
	const char *name = header->names[field];
	const char *nearest = nearest_column(header->row, haul_names_fold(name));

	if (header->row->is_foreign)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("header name \"%s\" matches no column of relation \"%s\"", name,
					header->row->name),
			 nearest ?
				 errhint(
					 "Perhaps it means the column \"%s\". To take the fields by position, set the option \"header\" to true.",
					 nearest) :
				 errhint(
					 "Add the column, or set the option \"header\" to true to take the fields by position.")));

	if (name[0] == '\0')
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("field %d of the header is empty", field + 1),
			 errhint(
				 "To leave the field out, list the columns in the argument \"columns\", with NULL for it.")));

	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("header name \"%s\" matches no column of relation \"%s\"", name,
					header->row->name),
			 header->record.nfields == 1 &&
					 haul_header_delimiter_hint(header->dialect, &header->record) ?
				 0 :
			 nearest ? errhint("Perhaps it means the column \"%s\". " BY_POSITION_HINT,
							   nearest) :
					   errhint(BY_POSITION_HINT)));
}

/* With header "match", the names only confirm the stated layout. */
static void
require_stated_order(const Header *header, const HaulLayout *stated)
{
	if (header->record.nfields != stated->nfields)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
						errmsg("the header has %d fields, but %d are expected",
							   header->record.nfields, stated->nfields),
						haul_header_delimiter_hint(header->dialect, &header->record)));

	for (int i = 0; i < stated->nfields; i++)
	{
		if (stated->columns[i] != InvalidAttrNumber &&
			stated->columns[i] != header->columns[i])
			ereport(ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg("field %d of the header is \"%s\", but \"%s\" is expected",
							i + 1, header->names[i],
							column_name(header->row, stated->columns[i]))));
	}
}

static Bitmapset *
column_set(const AttrNumber *columns, int count)
{
	Bitmapset *set = NULL;

	for (int i = 0; i < count; i++)
	{
		if (columns[i] != InvalidAttrNumber)
			set = bms_add_member(set, columns[i]);
	}
	return set;
}

/* A record is not dropped as a header while part of it looks like data. */
static void
require_clear_header(const Header *header, const HaulLayout *stated)
{
	for (int i = 0; i < Min(header->record.nfields, stated->nfields); i++)
	{
		if (stated->columns[i] != InvalidAttrNumber &&
			header->columns[i] != stated->columns[i])
			ereport(
				ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("cannot tell whether the first record is a header"),
				 errdetail(
					 "Most of its fields are names of columns, but field %d, which is listed as \"%s\", is \"%s\".",
					 i + 1, column_name(header->row, stated->columns[i]),
					 header->names[i]),
				 errhint("Set the option \"header\" to true or false.")));
	}
}

HaulLayout
haul_header_copy_layout(const HaulLayout *layout)
{
	HaulLayout copy = *layout;
	Size size = sizeof(AttrNumber) * layout->nfields;

	copy.columns = memcpy(palloc(size), layout->columns, size);
	return copy;
}

Bitmapset *
haul_header_loaded_columns(const HaulLayout *layout)
{
	return column_set(layout->columns, layout->nfields);
}

/* Does the header name just the stated columns, in whatever order? */
static bool
names_same_columns(const Header *header, const HaulLayout *stated)
{
	return header->record.nfields == stated->nfields &&
		   header->nknown == stated->nfields &&
		   bms_equal(column_set(header->columns, stated->nfields),
					 haul_header_loaded_columns(stated));
}

/* A delimiter at the end of the header names nothing. */
static void
drop_empty_names(Header *header, int least)
{
	for (; header->record.nfields > least; header->record.nfields--)
	{
		const char *name = header->names[header->record.nfields - 1];

		if (name[strspn(name, " ")] != '\0')
			break;
	}
}

HaulLayout
haul_header_read(const HaulRowType *row, const HaulDialect *dialect,
				 const HaulText *first, HaulHeader option, const HaulLayout *stated)
{
	Header header = {.row = row, .dialect = dialect};
	HaulLayout layout = *stated;

	header.record.fields = palloc(sizeof(HaulField) * MAX_FIELDS);
	header.record.max_fields = MAX_FIELDS;
	header.names = palloc(sizeof(char *) * MAX_FIELDS);
	header.columns = palloc(sizeof(AttrNumber) * MAX_FIELDS);
	haul_split_record(dialect, first, 0, &header.record);
	match_names(&header);
	drop_empty_names(
		&header, stated->named || option == HAUL_HEADER_MATCH ? stated->nfields : 1);

	if (option == HAUL_HEADER_MATCH)
		require_stated_order(&header, stated);
	else if (!stated->named || names_same_columns(&header, stated))
	{
		for (int i = 0; i < header.record.nfields; i++)
		{
			if (header.columns[i] == InvalidAttrNumber)
				report_unknown_name(&header, i);
		}
		layout = make_layout(row, header.columns, header.record.nfields);
	}
	else if (option == HAUL_HEADER_AUTO)
		require_clear_header(&header, stated);
	return layout;
}

void
haul_header_add_unloaded(HaulLayout *layout, int count)
{
	AttrNumber *columns = palloc0(sizeof(AttrNumber) * (layout->nfields + count));

	layout->columns =
		memcpy(columns, layout->columns, sizeof(AttrNumber) * layout->nfields);
	layout->nfields += count;
}

bool
haul_header_same_fields(const HaulLayout *a, const HaulLayout *b)
{
	return a->nfields == b->nfields &&
		   haul_dialect_same_separation(a->separation, b->separation) &&
		   memcmp(a->columns, b->columns, sizeof(AttrNumber) * a->nfields) == 0;
}

int
haul_header_delimiter_hint(const HaulDialect *dialect, const HaulRecord *record)
{
	static const char *const usual[] = {";", "\t", "|", ","};

	for (size_t i = 0; i < lengthof(usual); i++)
	{
		char byte = usual[i][0];

		if (dialect->framing == HAUL_FRAMING_DELIMITED &&
			byte != dialect->delimiter[0] &&
			memchr(record->data, byte, record->text_len))
		{
			errhint(
				"If the fields are separated by \"%s\", say so with the option \"delimiter\".",
				byte == '\t' ? "\\t" : usual[i]);
			return 1;
		}
	}
	return 0;
}
