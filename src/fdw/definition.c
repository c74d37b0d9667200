/*
 * definition.c
 *		Name and spell the columns of a table that fits a file.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "common/names.h"
#include "fdw/definition.h"

char *
haul_definition_plain_name(const char *name, const char *if_empty)
{
	char *plain = haul_names_fold(name);
	int length = 0;

	for (const char *in = plain; *in != '\0'; in++)
	{
		bool is_gap = strchr(HAUL_NAME_GAPS, *in) != NULL;

		if (!is_gap || (length > 0 && plain[length - 1] != '_'))
			plain[length++] = (char) (is_gap ? '_' : *in);
	}
	length -= length > 0 && plain[length - 1] == '_';
	return length > 0 ? pnstrdup(plain, pg_mbcliplen(plain, length, NAMEDATALEN - 1)) :
						pstrdup(if_empty);
}

bool
haul_definition_is_taken(const char *name, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (strcmp(((HaulDefinedColumn *) lfirst(cell))->name, name) == 0)
			return true;
	}
	return false;
}

List *
haul_definition_of_told(const HaulTold *told)
{
	List *columns = NIL;
	ListCell *cell;

	for (int i = 0; i < told->fields.desc->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(told->fields.desc, i);
		HaulDefinedColumn *column = palloc(sizeof(HaulDefinedColumn));
		bool is_known = field->atttypid != UNKNOWNOID;

		*column = (HaulDefinedColumn){
			NameStr(field->attname), is_known ? field->atttypid : TEXTOID,
			field->atttypmod, is_known ? NULL : "of a type that this database lacks",
			field->attnotnull};
		columns = lappend(columns, column);
	}

	/* A query can have a column named ctid, but a table cannot. */
	foreach(cell, columns)
	{
		HaulDefinedColumn *column = lfirst(cell);
		char *name = haul_names_for_column(column->name);

		while (name != column->name && haul_definition_is_taken(name, columns))
			name = psprintf("%s_", name);
		column->name = name;
	}
	return columns;
}

char *
haul_definition_column_list(List *columns)
{
	StringInfoData list;
	ListCell *cell;

	initStringInfo(&list);
	appendStringInfoChar(&list, '(');
	foreach(cell, columns)
	{
		const HaulDefinedColumn *column = lfirst(cell);

		appendStringInfo(&list, "\n    %s %s%s%s", quote_identifier(column->name),
						 format_type_with_typemod(column->type, column->typmod),
						 column->not_null ? " NOT NULL" : "",
						 lnext(columns, cell) != NULL ? "," : "");
		if (column->note != NULL)
			appendStringInfo(&list, " -- %s", column->note);
	}
	appendStringInfoString(&list, "\n)");
	return list.data;
}
