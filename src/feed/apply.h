/*
 * apply.h
 *		Apply changes to all their targets, within one transaction.
 */
#ifndef HAUL_APPLY_H
#define HAUL_APPLY_H

#include "feed/truncate.h"

typedef struct HaulApplierConfig
{
	const HaulSetup *setup;
	const HaulShapes *shapes;
	bool holds; /* as for keyed.h */

	/*
	 * Told that part of a change is left out; if it is NULL, that is an error.  For a
	 * change that was held this comes late, so "at" is what its blame had.
	 */
	void (*report_ignored)(void *argument, int64 at, int sqlerrcode,
						   const char *message);
	void *argument;

	/*
	 * If the caller keeps one, it is put back when a truncate that has waited is run.
	 */
	HaulBlame *blame;
} HaulApplierConfig;

typedef struct HaulApplier HaulApplier;

/* The current user must be the feed's owner. */
extern HaulApplier *haul_applier_begin(const HaulApplierConfig *config);
extern void haul_applier_end(HaulApplier *applier);

/* The change is good until the next is read. */
extern const HaulChange *haul_applier_read(HaulApplier *applier, const HaulEntry *entry,
										   const char *body);

/* The channels that the changes of a shape go through. */
extern List *haul_applier_channels(HaulApplier *applier, const HaulShape *shape);

/* Returns false if no target took it. */
extern bool haul_applier_apply(HaulApplier *applier, const HaulChange *change);

/* Truncates wait for any that follow, since foreign keys tie tables together. */
extern void haul_applier_end_truncates(HaulApplier *applier);

/* May a trigger have fired, or been deferred? */
extern bool haul_applier_has_fired(const HaulApplier *applier);

extern HaulKeyed *haul_applier_keyed(const HaulApplier *applier);

#endif /* HAUL_APPLY_H */
