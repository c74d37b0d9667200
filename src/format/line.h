/*
 * line.h
 *		Size up one line at the top of a source, as split by one delimiter.
 */
#ifndef HAUL_LINE_H
#define HAUL_LINE_H

#include "format/field.h"
#include "format/top.h"

typedef struct HaulLine
{
	int offset;
	int len;
	bool is_whole; /* well-formed, and not cut off by the end of the top? */
	bool is_empty;
	bool is_spaced; /* does a space follow each delimiter that no quote follows? */

	int nfields;
	int last_filled; /* the number of fields, less the blank ones at the end */
	int filled;
	int words; /* filled ones that do not start as a number does */

	/* Fields where a number or a date is expected, and is there or is not. */
	int agreeing;
	int clashing;
	bool first_agrees;

	/* Fields that are names of columns, and others that nearly are. */
	int known;
	int near;
	bool has_own_name; /* is one the name of the very column that it would go to? */
} HaulLine;

typedef struct HaulLineReader
{
	const HaulTopSearch *search;
	HaulText text;
	bool is_all; /* does the source end with the text? */

	HaulDialect dialect;
	HaulFieldFormat format;
	HaulDecoder decoder;
	HaulRecord record;
} HaulLineReader;

extern void haul_line_begin(HaulLineReader *reader, const HaulTopSearch *search,
							const HaulDialect *dialect, const HaulText *text);

/* A delimiter of 0 is the dialect's own.  This leaves the names uncounted. */
extern HaulLine haul_line_read(HaulLineReader *reader, int offset, char delimiter);

/* For the line that was read last.  It gives up once there cannot be "least" names. */
extern void haul_line_count_names(HaulLineReader *reader, HaulLine *line, int least);

/* Has it this many fields, and perhaps blank ones after them? */
static inline bool
haul_line_fits(const HaulLine *line, int nfields)
{
	return line->is_whole && line->nfields >= nfields && line->last_filled <= nfields;
}

#endif /* HAUL_LINE_H */
