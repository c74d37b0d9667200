/*
 * description.h
 *		Work out, from a table and options, all that it takes to read a file for it.
 */
#ifndef HAUL_DESCRIPTION_H
#define HAUL_DESCRIPTION_H

#include "format/header.h"
#include "format/reader.h"

typedef struct HaulDescription
{
	const HaulRowType *row;
	HaulReaderConfig reading;
	HaulHeader header;
	bool delimiters_may_be_strings; /* is a line of only those a row, if it can be? */
	HaulLayout stated;				/* unless a file's header says otherwise */
	HaulFieldFormat *formats; /* for each column of the table that can have a field */
} HaulDescription;

/*
 * The columns of "layout" are the file's fields; it may be "row"
 * itself, or NULL.  "names" is as for haul_header_stated_layout(), but with a layout it
 * only chooses among those.  "role" is whose right it is to read other files.
 */
extern HaulDescription *haul_description_create(const HaulRowType *row,
												const HaulRowType *layout,
												const HaulOptions *options, List *names,
												Oid role);

/* The layout of the source that begins with this span.  The dialect becomes its own. */
extern HaulLayout haul_description_begin_source(HaulDescription *description,
												const HaulSpan *first);

#endif /* HAUL_DESCRIPTION_H */
