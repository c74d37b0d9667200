/*
 * fields.h
 *		Say what each field of a file is, and in formats that need it, where.
 */
#ifndef HAUL_FIELDS_H
#define HAUL_FIELDS_H

#include "format/copybook.h"

/* A field of the file, and the column that it goes to. */
typedef struct HaulFileColumn
{
	const char *name; /* NULL if nothing is known of it */
	Oid type;		  /* in the file */
	int32 typmod;
	bool not_null;
	Form_pg_attribute target; /* NULL if it is left out */
	HaulValueOptions options;
} HaulFileColumn;

typedef struct HaulFields
{
	const HaulOptions *options;
	HaulDialect *dialect;
	const HaulCopybook *copybook;
	List *columns;			  /* HaulFileColumns, in the order of the file */
	const HaulRights *rights; /* for any LOB files that are read */
} HaulFields;

/* Fills in a format for each column that has a target, and completes the dialect. */
extern void haul_fields_describe(HaulFields *fields, HaulFieldFormat *formats);

/* What an item of a copybook is, under the options. */
extern HaulScalar haul_fields_item_scalar(const HaulItem *item,
										  const HaulValueOptions *options);

#endif /* HAUL_FIELDS_H */
