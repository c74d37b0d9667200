/*
 * input.h
 *		Make a value of a decoded field, through the server's own functions.
 */
#ifndef HAUL_INPUT_H
#define HAUL_INPUT_H

#include "nodes/execnodes.h"

#include "format/field.h"

typedef struct HaulInput
{
	const HaulFieldFormat *format;
	Oid type;
	bool is_domain;
	void *domain_cache;
	HaulCharset *lob_charset;
	int max_lob_size; /* of a file, in bytes */

	FmgrInfo function; /* for input, or for receiving */
	Oid parameter;
	int32 typmod;
	int encoding;	 /* of text within a sent value, if the server can convert it */
	ExprState *cast; /* from what that gives; NULL if it is the column's type */
	ExprContext *context;

	/* The option "time_zone", if it matters to the type of each; else NULL. */
	pg_tz *field_zone;
	pg_tz *column_zone;
} HaulInput;

extern void haul_input_init(HaulInput *input, const HaulFieldFormat *format, Oid type,
							int32 typmod);

/* A field with no data is NULL, and so is the result then. */
extern Datum haul_input_call(HaulInput *input, const HaulField *field);

/* The assignment cast of a CaseTestExpr, or NULL if there is none. */
extern Expr *haul_input_find_cast(Oid from, Oid to, int32 typmod);

#endif /* HAUL_INPUT_H */
