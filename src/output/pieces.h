/*
 * pieces.h
 *		Gather records into pieces, which are ready to be written as they are.
 *
 * Where a piece ends depends only on the rows of its slice, and not on who makes it.
 */
#ifndef HAUL_PIECES_H
#define HAUL_PIECES_H

#include "utils/memutils.h"

#include "io/deflate.h"
#include "output/formatter.h"
#include "output/spec.h"

/* For rows that have no place in the order. */
#define HAUL_NO_SLICE (-1)

/* Whole records; in gzip, a member. */
typedef struct HaulPiece
{
	int64 slice;
	int partition;
	int rows;
	bool ends_slice;
	int len;
	const char *data;
} HaulPiece;

/* The piece lasts only until it returns. */
typedef struct HaulPieceSink
{
	void (*take)(struct HaulPieceSink *sink, const HaulPiece *piece);
} HaulPieceSink;

/* Of pieces with several records, before any conversion. */
typedef struct HaulPieceSizes
{
	int max;
	int divisor; /* if set, none is more than this part of all before it */
} HaulPieceSizes;

typedef struct HaulPieces
{
	HaulFormatter *formatter;
	HaulDeflater *deflater; /* NULL if the sink sees to any compression */
	HaulPieceSink *sink;
	HaulPieceSizes sizes;

	int64 slice;
	int partition;
	int64 bytes_before; /* roughly */
	int limit;
	int rows;
	StringInfoData records;
	StringInfoData compressed;
	MemoryContext row_memory;
} HaulPieces;

/* The caller sets the sink and the sizes. */
extern HaulPieces *haul_pieces_create(const HaulSpec *spec);

extern void haul_pieces_begin_slice(HaulPieces *pieces, int64 slice, int partition);

/* The gzip level, or 0 for none. */
extern int haul_pieces_level(const HaulOptions *options);

/* What each file starts and ends with. */
extern HaulField haul_pieces_head(HaulPieces *pieces, const HaulSpec *spec);
extern HaulField haul_pieces_tail(HaulPieces *pieces);

/* Passes on all but the last record, which starts at that offset. */
extern void haul_pieces_pass_earlier(HaulPieces *pieces, int offset);

static inline void
haul_pieces_add(HaulPieces *pieces, const Datum *values, const bool *isnull)
{
	MemoryContext old_context = MemoryContextSwitchTo(pieces->row_memory);
	int offset = pieces->records.len;

	haul_formatter_add(pieces->formatter, values, isnull, &pieces->records);
	MemoryContextSwitchTo(old_context);
	if (!pieces->row_memory->isReset)
		MemoryContextReset(pieces->row_memory);

	if (unlikely(pieces->records.len > pieces->limit) && pieces->rows > 0)
		haul_pieces_pass_earlier(pieces, offset);
	pieces->rows++;
}

/* Passes on what is left; for a slice, even if that is nothing. */
extern void haul_pieces_end_slice(HaulPieces *pieces);

#endif /* HAUL_PIECES_H */
