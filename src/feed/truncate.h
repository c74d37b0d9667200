/*
 * truncate.h
 *		What becomes of a target when its source is emptied.
 */
#ifndef HAUL_TRUNCATE_H
#define HAUL_TRUNCATE_H

#include "feed/channel.h"

/* Adds to the list what is to be done.  Returns why nothing can be, or NULL. */
extern const char *haul_truncate_plan(HaulChannel *channel, const HaulChange *change,
									  List **truncations);

/* The tables must not be open. */
extern void haul_truncate_run(List *truncations);

#endif /* HAUL_TRUNCATE_H */
