/*
 * table.h
 *		A foreign table's options, files and columns.
 */
#ifndef HAUL_TABLE_H
#define HAUL_TABLE_H

#include "format/description.h"
#include "format/told.h"

typedef struct HaulForeignTable
{
	Relation rel;
	HaulOptions *options;
	HaulMetadata *metadata; /* for each column */
	HaulSources *files; /* empty if there are none, or the owner may not read them */
	HaulTold *told;		/* NULL unless they have a manifest */
} HaulForeignTable;

extern HaulForeignTable *haul_table_read(Relation rel);

/* The same with the files that another process has found. */
extern HaulForeignTable *haul_table_read_with(Relation rel, HaulSources *files);

/* These check the rights of the table's owner. */
extern HaulSources *haul_table_sources(const HaulForeignTable *table, bool missing_ok);
extern HaulDescription *haul_table_describe(const HaulForeignTable *table);

/* Is the column, numbered from 0, one that a scan computes from the others? */
extern bool haul_table_is_generated(const HaulForeignTable *table, int column);

/* The columns that it takes to evaluate expressions.  A whole row takes all of them. */
extern Bitmapset *haul_table_columns_in(const HaulForeignTable *table,
										Node *expressions, Index relid);

/* Is one of them a record's number, for which a file must be read in order? */
extern bool haul_table_numbers_records(const HaulForeignTable *table,
									   const Bitmapset *columns);

#endif /* HAUL_TABLE_H */
