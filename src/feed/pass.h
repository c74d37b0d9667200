/*
 * pass.h
 *		Go through entries in order, within one transaction or subtransaction.
 *
 * The worker and its helpers each do this, and differ in which changes they apply.
 */
#ifndef HAUL_PASS_H
#define HAUL_PASS_H

#include "feed/apply.h"

typedef struct HaulPass
{
	const HaulFeed *feed;
	HaulApplier *applier;
	HaulOwnScan *queue; /* if that is the source */
	int64 sender;		/* among whose changes that scan is */
} HaulPass;

extern void haul_pass_begin(HaulPass *pass, const HaulApplierConfig *config);
extern void haul_pass_end(HaulPass *pass);

/* Counts a change that this process has applied or skipped, and takes it off a queue.
 */
extern void haul_pass_dismiss(HaulPass *pass, const HaulEntry *entry,
							  HaulFeedCounts *counts);

/* Which of so many lanes applies the change.  It is an error if none can by itself. */
extern int haul_pass_choose_lane(HaulPass *pass, const HaulChange *change, int nlanes);

#endif /* HAUL_PASS_H */
