/*
 * header.h
 *		Decide which column each field of a file goes to.
 */
#ifndef HAUL_HEADER_H
#define HAUL_HEADER_H

#include "utils/relcache.h"

#include "format/split.h"

/* The columns of a table, or of rows that are in none. */
typedef struct HaulRowType
{
	const char *name; /* for messages */
	TupleDesc desc;
	bool is_foreign;
} HaulRowType;

/* It is good for as long as the relation is open. */
extern HaulRowType *haul_header_row_type(Relation rel);

typedef struct HaulLayout
{
	int nfields;
	AttrNumber *columns; /* InvalidAttrNumber for a field that is not loaded */
	bool named;			 /* did the user list the columns? */
	bool has_header;
	bool has_only_keys;		   /* was a file of rows to delete found to? */
	HaulSeparation separation; /* its spare fields are the last of nfields */
} HaulLayout;

/* The column with this exact name; an unknown one is an error with a hint. */
extern AttrNumber haul_header_column_number(const HaulRowType *row, const char *name);
extern AttrNumber haul_header_find_column(Relation rel, const char *name);

/*
 * An exact match wins; a loose one counts if it is the only one.  The list, NIL at
 * first, saves work for later calls.
 */
extern AttrNumber haul_header_match_name(const HaulRowType *row, const char *name,
										 List **loose_names);

/* The layout of these columns: C strings, or NULL for a field to skip. */
extern HaulLayout haul_header_stated_layout(const HaulRowType *row, List *names);

/*
 * The layout of the file whose header is "first".  Columns that the
 * user listed hold against a header, unless it gives them in another order.
 */
extern HaulLayout haul_header_read(const HaulRowType *row, const HaulDialect *dialect,
								   const HaulText *first, HaulHeader option,
								   const HaulLayout *stated);

/* Adds fields at the end that are not loaded, in a new array. */
extern void haul_header_add_unloaded(HaulLayout *layout, int count);

extern HaulLayout haul_header_copy_layout(const HaulLayout *layout);
extern Bitmapset *haul_header_loaded_columns(const HaulLayout *layout);
extern bool haul_header_same_fields(const HaulLayout *a, const HaulLayout *b);

/* A hint if the record, which has too few fields, may have another delimiter. */
extern int haul_header_delimiter_hint(const HaulDialect *dialect,
									  const HaulRecord *record);

#endif /* HAUL_HEADER_H */
