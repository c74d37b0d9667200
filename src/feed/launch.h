/*
 * launch.h
 *		Start the workers of feeds, and get their attention.
 */
#ifndef HAUL_LAUNCH_H
#define HAUL_LAUNCH_H

#include "feed/catalog.h"

/* If the library is being preloaded, has feeds started again along with the server. */
extern void haul_launch_register(void);

/*
 * Takes the lock on a feed's definition, and returns the feed as it is then.  Its
 * worker gives up what it was doing, and starts over once this transaction has ended.
 */
extern HaulFeed *haul_launch_take_over(const char *name);

/*
 * Under that lock.  The first sees that it runs; the second only if it is not stopped.
 */
extern void haul_launch_start(const HaulFeed *feed);
extern void haul_launch_resume(const HaulFeed *feed);

/* These do nothing unless that process is a feed's worker. */
extern bool haul_launch_is_alive(int pid);
extern void haul_launch_signal(int pid, int signal);
extern void haul_launch_wake(int pid);

#endif /* HAUL_LAUNCH_H */
