/*
 * replay.h
 *		Apply the whole transactions of a backlog, and see to what fails.
 */
#ifndef HAUL_REPLAY_H
#define HAUL_REPLAY_H

#include "feed/source.h"

typedef struct HaulReplay HaulReplay;

/* It lives in the source's memory. */
extern HaulReplay *haul_replay_create(HaulFeedSource *source);

/*
 * Commits them, with the feed's progress.  If a change cannot be applied, it commits
 * the transactions before that one's, sets *fault, and raises the error.
 */
extern void haul_replay_run(HaulReplay *replay, bool is_behind, HaulUnimported **fault);

#endif /* HAUL_REPLAY_H */
