/*
 * import.h
 *		IMPORT FOREIGN SCHEMA: a foreign table for each manifest in a directory.
 */
#ifndef HAUL_IMPORT_H
#define HAUL_IMPORT_H

#include "nodes/parsenodes.h"

#include "nodes/parsenodes.h"

extern List *haul_import_schema(ImportForeignSchemaStmt *statement, Oid server);

#endif /* HAUL_IMPORT_H */
