/*
 * scan.h
 *		Turn a foreign table's files into rows.
 */
#ifndef HAUL_FDW_SCAN_H
#define HAUL_FDW_SCAN_H

#include "fdw/files.h"
#include "fdw/filter.h"
#include "fdw/table.h"

typedef struct HaulRowScan HaulRowScan;

/* "columns" are those to fill in.  Filters on the file name skip files. */
extern HaulRowScan *haul_row_scan_begin(const HaulForeignTable *table,
										HaulSources *sources, const Bitmapset *columns,
										List *filters);

/* Moves to the next row that passes the filters, or returns false. */
extern bool haul_row_scan_advance(HaulRowScan *scan);

/*
 * Sets the columns that were asked for, with values that last until the next move.
 * Returns false if the row turns out to be bad, and the table's options skip it.
 */
extern bool haul_row_scan_fill(HaulRowScan *scan, Datum *values, bool *isnull);

/* May skipping a bad value take a subtransaction? */
extern bool haul_row_scan_uses_subtransactions(const HaulRowScan *scan);

extern HaulFiles *haul_row_scan_files(HaulRowScan *scan);

/* How many rows the filters have removed since this was last asked. */
extern int64 haul_row_scan_take_filtered(HaulRowScan *scan);

extern void haul_row_scan_restart(HaulRowScan *scan);
extern void haul_row_scan_end(HaulRowScan *scan);

#endif /* HAUL_FDW_SCAN_H */
