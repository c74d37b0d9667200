/*
 * top.h
 *		Find what the options leave open, from the top of a delimited source.
 */
#ifndef HAUL_TOP_H
#define HAUL_TOP_H

#include "format/split.h"

/* No more of a source is looked at. */
#define HAUL_TOP_SIZE (128 * 1024)

/* What is to be found, and what is known of the table. */
typedef struct HaulTopSearch
{
	bool is_needed;
	bool finds_delimiter;
	bool finds_titles;
	bool finds_spacing;
	bool keeps_empty_rows;
	char usual_delimiter; /* where the lines show none */
	HaulHeader header;

	int nfields;			 /* without a header; 0 if there is no table */
	bool is_listed;			 /* does that hold with a header too? */
	HaulSpellingKind *kinds; /* of each of those fields */
	char *
		*own_names; /* likewise, in their loose form; empty for one that is left out */
	int nnames;
	char **names; /* of the columns, in their loose form and sorted */
} HaulTopSearch;

/* Holds no pointers.  Lines count from the first that was looked at, which is 1. */
typedef struct HaulTop
{
	HaulSeparation separation;
	bool has_header;
	bool has_sep_line;
	int width; /* with no table: the fields of the records below a header, or 0 */

	int size; /* of what comes before the header or the first record */
	int lines;
	int title_lines; /* those of them from the first title on */

	/* If either is set, the source cannot be read without more options. */
	char rival_delimiter;
	int lines_to_late_header;
} HaulTop;

extern void haul_top_configure(HaulTopSearch *search, const HaulOptions *options);
extern void haul_top_archive(HaulArchive *archive, HaulTopSearch *search);

/*
 * "text" starts a line, and is all that is left of the source or at least HAUL_TOP_SIZE
 * bytes.  No fault in it is an error here.
 */
extern HaulTop haul_top_examine(const HaulTopSearch *search, const HaulDialect *dialect,
								const HaulText *text);

/* Raises the error if the top can be read in two ways.  It ends before "line". */
extern void haul_top_check(const HaulTop *top, int64 line);

/* Gives the notice, if titles were passed over. */
extern void haul_top_report_titles(const HaulTop *top, const char *label, int64 line);

#endif /* HAUL_TOP_H */
