/*
 * event_writer.c
 *		Write a change in the form that haul.enqueue takes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/jsonapi.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "feed/event.h"

/* As a number or a boolean, if that is its type and JSON would not lose its sign. */
static HaulCell
natural_cell(const HaulShapeColumn *column, HaulCell cell)
{
	Oid type = column->type;

	if (cell.kind != HAUL_CELL_STRING)
		return cell;
	if (type == BOOLOID && cell.len == 1)
		cell = haul_cell_of_string(cell.data[0] == 't' ? "true" : "false");
	else if ((type != INT2OID && type != INT4OID && type != INT8OID &&
			  type != NUMERICOID && type != FLOAT4OID && type != FLOAT8OID) ||
			 !IsValidJsonNumber(cell.data, cell.len) ||
			 (cell.len == 2 && memcmp(cell.data, "-0", 2) == 0))
		return cell;
	cell.kind = HAUL_CELL_JSON;
	return cell;
}

/* Starts the member of the change, if this is its first item, and else adds a comma. */
static void
begin_item(StringInfo out, int *count, const char *member, char bracket)
{
	if ((*count)++ == 0)
		appendStringInfo(out, ", \"%s\": %c", member, bracket);
	else
		appendStringInfoString(out, ", ");
}

static void
write_row(StringInfo out, const HaulChange *change, bool is_key)
{
	int count = 0;

	for (int i = 0; i < change->shape->ncolumns; i++)
	{
		const HaulShapeColumn *column = &change->shape->columns[i];
		HaulCell cell = is_key ? haul_change_before(change, i) : change->new[i];

		if (!haul_cell_is_given(cell) || (is_key && !column->is_identity))
			continue;
		begin_item(out, &count, is_key ? "key" : "after", '{');
		escape_json(out, column->name);
		appendStringInfoString(out, ": ");
		haul_json_append_cell(out, natural_cell(column, cell));
	}

	/* A row of nothing but defaults must still be one when it is read again. */
	if (count == 0 && !is_key &&
		(change->entry.kind == HAUL_ENTRY_INSERT || change->shape->ncolumns == 0) &&
		change->entry.kind != HAUL_ENTRY_TRUNCATE)
		begin_item(out, &count, "after", '{');
	if (count > 0)
		appendStringInfoChar(out, '}');
}

static void
write_unchanged(StringInfo out, const HaulChange *change)
{
	int count = 0;

	for (int i = 0; i < change->shape->ncolumns; i++)
	{
		if (change->new[i].kind != HAUL_CELL_UNCHANGED)
			continue;
		begin_item(out, &count, "unchanged", '[');
		escape_json(out, change->shape->columns[i].name);
	}
	if (count > 0)
		appendStringInfoChar(out, ']');
}

static void
write_elements(StringInfo out, const HaulChange *change)
{
	int count = 0;

	while (count < haul_change_count_elements(change))
	{
		const HaulElementCell *element =
			(const HaulElementCell *) change->elements.data + count;

		begin_item(out, &count, "elements", '[');
		appendStringInfo(out, "{\"op\": \"%s\", \"column\": ",
						 haul_element_actions[element->action]);
		escape_json(out, change->shape->columns[element->column].name);
		if (element->action != HAUL_ELEMENT_ADD)
			appendStringInfo(out, ", \"index\": %d", element->index);
		if (element->action != HAUL_ELEMENT_DELETE)
		{
			appendStringInfoString(out, ", \"value\": ");
			haul_json_append_cell(out, element->value);
		}
		appendStringInfoChar(out, '}');
	}
	if (count > 0)
		appendStringInfoChar(out, ']');
}

static void
write_types(StringInfo out, const HaulShape *shape)
{
	int count = 0;

	for (const HaulShapeColumn *column = shape->columns;
		 column < shape->columns + shape->ncolumns; column++)
	{
		if (column->type_name == NULL && !OidIsValid(column->type))
			continue;
		begin_item(out, &count, "types", '{');
		escape_json(out, column->name);
		appendStringInfoString(out, ": ");
		escape_json(out, column->type_name != NULL ?
							 column->type_name :
							 format_type_extended(column->type, -1,
												  FORMAT_TYPE_TYPEMOD_GIVEN |
													  FORMAT_TYPE_ALLOW_INVALID));
	}
	if (count > 0)
		appendStringInfoChar(out, '}');
}

char *
haul_event_write(const HaulChange *change, bool with_types)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "{\"op\": \"%c\", \"table\": ", change->entry.kind);
	escape_json(&out, haul_shape_name(change->shape));
	if (change->entry.kind == HAUL_ENTRY_UPDATE ||
		change->entry.kind == HAUL_ENTRY_DELETE)
		write_row(&out, change, true);
	write_row(&out, change, false);
	write_unchanged(&out, change);
	write_elements(&out, change);
	if (with_types)
		write_types(&out, change->shape);
	appendStringInfoChar(&out, '}');
	return out.data;
}
