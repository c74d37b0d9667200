/*
 * bundle.h
 *		Many queued changes of one transaction, packed into one value.
 */
#ifndef HAUL_BUNDLE_H
#define HAUL_BUNDLE_H

#include "feed/event.h"

#define HAUL_MAX_BUNDLE_SHAPES 128

typedef struct HaulBundle
{
	StringInfoData bytes; /* with room for the header of a bytea */
	int nchanges;
	int nshapes;
	struct
	{
		int start;
		int len;
	} shapes[HAUL_MAX_BUNDLE_SHAPES];
} HaulBundle;

/* The buffer must have been initialized. */
extern void haul_bundle_reset(HaulBundle *bundle);

/* An empty one has room for any change. */
extern bool haul_bundle_has_room(const HaulBundle *bundle, const HaulEvent *event);
extern void haul_bundle_add(HaulBundle *bundle, const HaulEvent *event);
extern bytea *haul_bundle_value(HaulBundle *bundle);

typedef struct HaulBundleReader
{
	StringInfoData in;
	int encoding; /* of the database that it was written in */
	int nleft;	  /* changes */
	HaulShapes *shapes;
	int nshapes;
	int shape_numbers[HAUL_MAX_BUNDLE_SHAPES];
} HaulBundleReader;

/* As in any message, damage is a protocol violation. */
extern void haul_bundle_begin_read(HaulBundleReader *reader, bytea *value, int nchanges,
								   HaulShapes *shapes);

/* Returns the next change's body, or NULL.  The entry lacks only its place. */
extern const char *haul_bundle_read(HaulBundleReader *reader, HaulEntry *entry);

#endif /* HAUL_BUNDLE_H */
