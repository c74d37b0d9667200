/*
 * proxy.h
 *		See to rights, policies and triggers for changes that go to shards in batches.
 */
#ifndef HAUL_KEYED_PROXY_H
#define HAUL_KEYED_PROXY_H

#include "keyed/applier.h"

typedef struct HaulProxy HaulProxy;

/* Returns NULL, and sets *reason, if only statements would be right. */
extern HaulProxy *haul_proxy_create(const HaulTarget *target,
									const HaulShaping *shaping, const char **reason);

/* Has the user the rights that the records may need? */
extern bool haul_proxy_permits(const HaulProxy *proxy, const HaulAttempt *attempt);

/* May the user learn whether an update of those columns has changed them? */
extern bool haul_proxy_may_compare(const HaulProxy *proxy, const Bitmapset *columns);

/* As a client's functions of these names.  After any error, statements must decide. */
extern void haul_proxy_admit(HaulProxy *proxy, HaulRow row, bool deletes);
extern bool haul_proxy_review(HaulProxy *proxy, HaulRowTable *table, HaulRow old,
							  HaulRow new);

#endif /* HAUL_KEYED_PROXY_H */
