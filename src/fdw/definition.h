/*
 * definition.h
 *		Name and spell the columns of a table that fits a file.
 */
#ifndef HAUL_FDW_DEFINITION_H
#define HAUL_FDW_DEFINITION_H

#include "format/told.h"

typedef struct HaulDefinedColumn
{
	char *name;
	Oid type;
	int32 typmod;
	const char *note; /* or NULL */
	bool not_null;
} HaulDefinedColumn;

/* A name that a header's would still match: in lower case, and with underscores. */
extern char *haul_definition_plain_name(const char *name, const char *if_empty);

extern bool haul_definition_is_taken(const char *name, List *columns);

/* With text for each type that this database lacks. */
extern List *haul_definition_of_told(const HaulTold *told);

/* As CREATE TABLE has it, with the parentheses. */
extern char *haul_definition_column_list(List *columns);

#endif /* HAUL_FDW_DEFINITION_H */
