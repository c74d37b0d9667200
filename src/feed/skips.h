/*
 * skips.h
 *		The changes that a feed is not to apply: those that a user has skipped, and
 *		those that helpers had applied when their worker failed.
 */
#ifndef HAUL_SKIPS_H
#define HAUL_SKIPS_H

#include "feed/backlog.h"
#include "feed/catalog.h"

typedef struct HaulSkips HaulSkips;

extern HaulSkips *haul_skips_load(const HaulFeed *feed, const HaulBacklog *backlog);

extern bool haul_skips_any(const HaulSkips *skips);

extern bool haul_skips_was_applied(const HaulSkips *skips, const HaulEntry *entry);

/* If the change is to be skipped, this stores that it has been. */
extern bool haul_skips_take(HaulSkips *skips, const HaulEntry *entry,
							bool *whole_transaction);

/*
 * Deletes what helpers have stored of changes that the progress has passed, and adds
 * their counts to it.  The caller may know that it has passed all.
 */
extern void haul_skips_tidy(const HaulFeed *feed, HaulFeedProgress *progress,
							bool has_passed_all);

/* Do the feed's skip_sqlstates have that error? */
extern bool haul_skips_allows(const HaulFeed *feed, const ErrorData *error);

#endif /* HAUL_SKIPS_H */
