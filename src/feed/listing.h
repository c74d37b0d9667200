/*
 * listing.h
 *		The change files of a directory, in order, and which of them have been read.
 */
#ifndef HAUL_LISTING_H
#define HAUL_LISTING_H

#include <sys/stat.h>

#include "feed/source.h"
#include "io/rights.h"

typedef struct HaulListing HaulListing;

/* These need a transaction. */
extern HaulListing *haul_listing_create(const HaulFeedSource *source);

/* Raises the error if the feed's owner may no longer read the directory. */
extern void haul_listing_renew_rights(HaulListing *listing);

/*
 * Raises the error if a file has appeared that should have come before the current one.
 * That is NULL if none has been read yet.
 */
extern void haul_listing_refresh(HaulListing *listing, const char *current);

/* Might it have changed?  This needs none. */
extern bool haul_listing_is_stale(HaulListing *listing);
extern void haul_listing_wait(HaulListing *listing);

/* They are good until they are renewed. */
extern const HaulRights *haul_listing_rights(const HaulListing *listing);

/* The name that follows that one, or with NULL the first; or NULL. */
extern const char *haul_listing_next(const HaulListing *listing, const char *name);

/*
 * The path of a file, which may have been compressed or expanded since it was listed.
 * The status is all zeros if it is gone.
 */
extern char *haul_listing_locate(const HaulListing *listing, const char *name,
								 struct stat *status);

/* Is it there both plain and compressed? */
extern bool haul_listing_has_twin(const HaulListing *listing, const char *name);

/* It is remembered once a transaction that has saved it is confirmed. */
extern void haul_listing_note_read(HaulListing *listing, const char *name);
extern void haul_listing_save(HaulListing *listing);
extern void haul_listing_confirm(HaulListing *listing);

#endif /* HAUL_LISTING_H */
