/*
 * first_copy.h
 *		Fill the targets with what the published tables hold, as of a slot's start.
 */
#ifndef HAUL_FIRST_COPY_H
#define HAUL_FIRST_COPY_H

#include "feed/publisher.h"
#include "feed/source.h"

/* Creates the feed's slot anew, and stores its start as the feed's position. */
extern void haul_first_copy_all(HaulFeedSource *source, HaulRemote *remote);

/*
 * For the tables, and the targets, that have been added since.  The connection may be
 * NULL.
 */
extern void haul_first_copy_missing(HaulFeedSource *source, HaulRemote *remote);

/* The same, if any of these shapes of changes is for such a target. */
extern void haul_first_copy_for_shapes(HaulFeedSource *source, List *shapes);

#endif /* HAUL_FIRST_COPY_H */
