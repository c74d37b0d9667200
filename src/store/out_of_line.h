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
 * Buffers that are kept from call to call.  Freed, they would go back to the system,
 * and each of their pages would fault again.
 */
typedef struct HaulLongRoom
{
	StringInfoData tuple;
	StringInfoData chunks; /* packed */
} HaulLongRoom;

/* They grow in the current memory context. */
extern void haul_out_of_line_init_room(HaulLongRoom *room);

/*
 * Returns the packed rows as TOAST would leave them, with all that it moves stored and
 * indexed.  They must then go on new pages, or the server would store that again.
 * Compression is not tried again in the columns "compressed", which count from 0.
 */
extern StringInfoData haul_out_of_line_move(Relation rel, CommandId command,
											BufferAccessStrategy strategy,
											HaulLongRoom *room,
											const Bitmapset *compressed, char *rows,
											const char *end);

#endif /* HAUL_OUT_OF_LINE_H */
