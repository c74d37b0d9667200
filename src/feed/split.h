/*
 * split.h
 *		Say which lane applies a change.
 */
#ifndef HAUL_SPLIT_H
#define HAUL_SPLIT_H

#include "feed/apply.h"

/* All lanes get the same answer.  It is an error if none can apply it by itself. */
extern int haul_split_choose_lane(HaulApplier *applier, const HaulChange *change,
								  int nlanes);

#endif /* HAUL_SPLIT_H */
