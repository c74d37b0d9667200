/*
 * toast.h
 *		Foresee what TOAST will make of a row.
 */
#ifndef HAUL_TOAST_H
#define HAUL_TOAST_H

#include "access/tupdesc.h"
#include "utils/relcache.h"

/* Is it one of the columns that TOAST turns to first? */
extern bool haul_toast_comes_first(Form_pg_attribute column);

/* Returns the value as it is if it may not be compressed, or would not shrink. */
extern Datum haul_toast_try_compression(Form_pg_attribute column, Datum value);

/*
 * Compresses the values that the server would, given that they take "size" bytes
 * and should take no more than "room".  Moving values out of line is left to it.
 */
extern void haul_toast_compress(TupleDesc desc, Datum *values, const bool *isnull,
								int size, int room);

/* Will the row fit on a page, once TOAST has done all that it can? */
extern bool haul_toast_row_fits(TupleDesc desc, const Datum *values,
								const bool *isnull);

extern void haul_toast_report_too_big(Relation rel);

#endif /* HAUL_TOAST_H */
