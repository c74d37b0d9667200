/*
 * status.h
 *		What a feed's worker stores of its progress, its state and its faults.
 */
#ifndef HAUL_STATUS_H
#define HAUL_STATUS_H

#include "feed/backlog.h"
#include "feed/catalog.h"

/* These are transactions of their own.  "caught_up_at" is 0 to leave it as it is. */
extern void haul_status_set_phase(const HaulFeed *feed, HaulFeedPhase phase);
extern void haul_status_set_running(const HaulFeed *feed, TimestampTz caught_up_at);

/* For when another session may have changed it. */
extern void haul_status_forget_phase(void);

/* "fault" is the change that it has stopped at, or NULL.  With "exits", it resigns. */
extern void haul_status_set_error(int64 feed, HaulFeedPhase phase,
								  const ErrorData *error, HaulUnimported *fault,
								  bool exits);

/* The others are part of the caller's transaction. */

extern void haul_status_store_progress(const HaulFeedProgress *stored,
									   HaulFeedProgress *progress);

/* A row of haul.unimported for an entry, which is not stored yet. */
extern HaulUnimported *haul_status_describe_change(const HaulFeed *feed,
												   const HaulBacklog *backlog,
												   const HaulEntry *entry,
												   const ErrorData *error);
extern void haul_status_store_unimported(HaulUnimported *row,
										 HaulUnimportedStatus status);

/* Deletes the row for the change that the feed had stopped at. */
extern void haul_status_forget_faults(int64 feed);

/* The rows with that status, with only what says which change each is. */
extern List *haul_status_list_unimported(int64 feed, HaulUnimportedStatus status);
extern HaulUnimported *haul_status_find_unimported(int64 feed, int64 id);

/* Counts a change that this process has applied or skipped. */
extern void haul_status_count(const HaulEntry *entry, HaulFeedCounts *counts);

#endif /* HAUL_STATUS_H */
