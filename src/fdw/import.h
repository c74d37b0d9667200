/*
 * import.h
 *		IMPORT FOREIGN SCHEMA: a foreign table for each manifest in a directory.
 */
#ifndef HAUL_IMPORT_H
#define HAUL_IMPORT_H

#include "nodes/parsenodes.h"

#include "format/told.h"

extern List *haul_import_schema(ImportForeignSchemaStmt *statement, Oid server);

/* HaulSurveyedColumns, with text for each type that this database lacks. */
extern List *haul_import_columns(const HaulTold *told);

#endif /* HAUL_IMPORT_H */
