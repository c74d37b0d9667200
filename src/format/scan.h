/*
 * scan.h
 *		Find the ends of fields and records with vector instructions.
 *
 * A scan starts at the start of a record and covers only regular text: it stops
 * short of a stray quote, an escaped separator or a lone carriage return.  The
 * record that holds one is left to split.c, which defines the format.
 *
 * HAUL_TEXT_PADDING bytes after the text must be readable.
 */
#ifndef HAUL_SCAN_H
#define HAUL_SCAN_H

#include "format/dialect.h"

/* More than the widest table has columns, and few enough to stay in the cache. */
#define HAUL_SCAN_CAPACITY 2048
#define HAUL_SCAN_BLOCK 64

/* Offsets in the text, in order. */
typedef struct HaulOffsets
{
	int count;
	int32 items[HAUL_SCAN_CAPACITY + 2 * HAUL_SCAN_BLOCK];
} HaulOffsets;

typedef struct HaulScan
{
	HaulOffsets separators; /* delimiters and line feeds that end a field */
	HaulOffsets marks;		/* escapes and quoted line feeds; then PG_INT32_MAX */
	bool ascii;				/* is it all ASCII, with no zero byte? */
} HaulScan;

extern bool haul_scan_has_avx2(void);

/* Scans text[from..len), as far as the result has room. */
extern void haul_scan_fields(const HaulDialect *dialect, const char *text, int from,
							 int len, HaulScan *result);

/* Returns where the last regular record of text[from..len) ends, or from. */
extern int haul_scan_records(const HaulDialect *dialect, const char *text, int from,
							 int len);

#endif /* HAUL_SCAN_H */
