/*
 * column.h
 *		Parse one column of a group of records natively, whatever their format.
 */
#ifndef HAUL_COLUMN_H
#define HAUL_COLUMN_H

#include "format/nulls.h"

typedef struct HaulColumn HaulColumn;

struct HaulColumn
{
	HaulCodec codec;
	HaulCells cells;	 /* which its group sets */
	HaulDecoder decoder; /* its format is NULL if the column has no field */
	HaulUsualNull usual_null;

	/* As a HaulParser: it raises no error, and returns the rows that it declines. */
	uint64 (*parse)(HaulColumn *column, uint64 rows);
	uint64 (*parse_plain)(HaulColumn *column, uint64 rows); /* if that respells */
	HaulParser sent_parser; /* in format binary, for the types that have one */
	int64 min;				/* of numbers that are stored just as they come */
	int64 max;
	int64 unit; /* they must be multiples of this */
	int size;
};

/* The last three are as for haul_codec_init(). */
extern void haul_column_init(HaulColumn *column, const HaulDialect *dialect,
							 const HaulFieldFormat *format, Form_pg_attribute attribute,
							 Oid type, int32 typmod, List *labels);

/* The rows that have been given no value. */
typedef struct HaulParsed
{
	uint64 nulls;
	uint64 declined; /* these may be NULL too, but need decoding */
} HaulParsed;

/* Raises no error. */
extern HaulParsed haul_column_parse(HaulColumn *column, uint64 rows);

#endif /* HAUL_COLUMN_H */
