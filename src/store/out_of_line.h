/*
 * out_of_line.h
 *		Store long values in a table's TOAST table, a page at a time.
 */
#ifndef HAUL_OUT_OF_LINE_H
#define HAUL_OUT_OF_LINE_H

#include "lib/stringinfo.h"
#include "storage/bufmgr.h"
#include "utils/relcache.h"

/* May its rows come here?  haul_pages_suit() must hold too. */
extern bool haul_out_of_line_suits(Relation rel);

/*
 * Returns the packed rows as TOAST would leave them, with all that it moves stored and
 * indexed.  They must then go on new pages, or the server would store that again.
 */
extern StringInfoData haul_out_of_line_move(Relation rel, CommandId command,
											BufferAccessStrategy strategy, char *rows,
											const char *end);

#endif /* HAUL_OUT_OF_LINE_H */
