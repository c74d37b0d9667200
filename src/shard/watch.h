/*
 * watch.h
 *		Learn of the statements that start while rows for shards are held back.
 */
#ifndef HAUL_SHARD_WATCH_H
#define HAUL_SHARD_WATCH_H

#include "executor/execdesc.h"

typedef struct HaulWatch
{
	/* Before any that has a foreign table, or one of these, in its plan. */
	void (*before_reading)(struct HaulWatch *watch);
	List *relids;

	/* If not NULL, it gets each that is ready to run, unless an inner watch does. */
	void (*after_starting)(struct HaulWatch *watch, QueryDesc *query);

	struct HaulWatch *outer;
} HaulWatch;

extern void haul_watch_install_hook(void);
extern void haul_watch_run(HaulWatch *watch, void (*work)(void *arg), void *arg);
extern HaulWatch *haul_watch_innermost(void);

#endif /* HAUL_SHARD_WATCH_H */
