/*
 * origins.h
 *		Remember which line each stored row came from, in case two turn out to clash.
 */
#ifndef HAUL_ORIGINS_H
#define HAUL_ORIGINS_H

#include "index/info.h"
#include "store/position.h"

/* Rows from consecutive lines that lie one after another on a page. */
typedef struct HaulStretch
{
	Oid table;
	int source;
	int64 line;
	HaulExtent extent;
} HaulStretch;

typedef struct HaulOrigins
{
	HaulSpool *spool;
	HaulStretch last; /* which is not in the spool yet */
} HaulOrigins;

static inline bool
haul_extent_is_before(const HaulExtent *extent, BlockNumber block, OffsetNumber offset)
{
	return extent->block == block && extent->first + extent->count == offset;
}

static inline void
haul_origins_add(HaulOrigins *origins, Oid table, BlockNumber block,
				 OffsetNumber offset, int source, int64 line)
{
	HaulStretch *last = &origins->last;

	if (last->line + last->extent.count == line && last->source == source &&
		last->table == table && haul_extent_is_before(&last->extent, block, offset))
		last->extent.count++;
	else
	{
		haul_spool_append(origins->spool, last, sizeof(HaulStretch));
		*last = (HaulStretch){table, source, line, {block, offset, 1}};
	}
}

/* Where a row is.  If it is not from this load, its origin has line 0. */
typedef struct HaulPlace
{
	HaulOrigin origin;
	ItemPointerData address;
} HaulPlace;

/* This reads them all, and so is for errors only. */
extern HaulPlace haul_origins_find(const HaulOrigins *origins, Oid table,
								   ItemPointerData address);

/* Says where two rows with one key are; the second is from this load. */
extern char *haul_origins_describe(Relation table, const HaulPosition *position,
								   HaulPlace earlier, HaulPlace later);

static inline int64
haul_origin_to_number(HaulOrigin origin, const HaulSources *sources)
{
	return origin.line * sources->count + origin.source;
}

static inline HaulOrigin
haul_origin_from_number(int64 number, const HaulSources *sources)
{
	return (HaulOrigin){(int) (number % sources->count), number / sources->count};
}

#endif /* HAUL_ORIGINS_H */
