/*
 * pages.h
 *		Put packed rows on new pages at the end of a heap.
 */
#ifndef HAUL_PAGES_H
#define HAUL_PAGES_H

#include "storage/bufmgr.h"
#include "utils/relcache.h"

#include "common/compat.h"

/* What goes with a row that is held. */
typedef struct HaulRowTag
{
	int64 line;
	int source;
	int keys_offset;
} HaulRowTag;

typedef struct HaulPage
{
	char *rows;
	char *rows_end; /* with the last row's padding */
	int nrows;
	BlockNumber block;
} HaulPage;

/* Are the table's pages all that a row's insertion changes? */
extern bool haul_pages_suit(Relation rel);

/*
 * Shares out rows that need no more TOAST among at most max_pages pages, and returns
 * how many.  A last page that more rows could join counts only if "partial".
 * Unless "in_order", long rows may change places to fill a page, and their tags (if
 * any) with them.
 */
extern int haul_pages_plan(Relation rel, char *rows, const char *end, HaulRowTag *tags,
						   bool partial, bool in_order, HaulPage *pages, int max_pages);

/* Writes and logs up to HAUL_MAX_EXTENSION pages, and fills in their block numbers. */
extern void haul_pages_write(Relation rel, CommandId command,
							 BufferAccessStrategy strategy, HaulPage *pages,
							 int npages);

#endif /* HAUL_PAGES_H */
