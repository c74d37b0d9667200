/*
 * truncate.h
 *		What becomes of a target when its source is emptied.
 */
#ifndef HAUL_TRUNCATE_H
#define HAUL_TRUNCATE_H

#include "feed/channel.h"

/* The change that an error is put down to. */
typedef struct HaulBlame
{
	int64 at; /* in the backlog */
	HaulEntry entry;
} HaulBlame;

/* Adds to the list what is to be done.  Returns why nothing can be, or NULL. */
extern const char *haul_truncate_plan(HaulChannel *channel, const HaulChange *change,
									  const HaulBlame *blame, List **truncations);

/*
 * The tables must not be open.  Each statement puts back the blame it was planned with.
 */
extern void haul_truncate_run(List *truncations, HaulBlame *blame);

#endif /* HAUL_TRUNCATE_H */
