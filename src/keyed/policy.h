/*
 * policy.h
 *		Tell whether row security is sure to have no say about a row.
 */
#ifndef HAUL_POLICY_H
#define HAUL_POLICY_H

#include "keyed/rows.h"

typedef struct HaulPolicy HaulPolicy;

/*
 * For the current user, and the commands that take those rights.  Returns NULL if the
 * conditions could read more than the row's stored values.
 */
extern HaulPolicy *haul_policy_create(Relation rel, AclMode rights);

/* It can then be asked for as long as the current memory context lasts. */
extern void haul_policy_prepare(HaulPolicy *policy);

/* Does the row meet every condition, both of USING and of WITH CHECK? */
extern bool haul_policy_admits(HaulPolicy *policy, HaulRow row);

#endif /* HAUL_POLICY_H */
