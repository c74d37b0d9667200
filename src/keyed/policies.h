/*
 * policies.h
 *		Ask whether a table's row security lets the user change a row that is in memory.
 */
#ifndef HAUL_KEYED_POLICIES_H
#define HAUL_KEYED_POLICIES_H

#include "keyed/rows.h"

typedef struct HaulPolicies HaulPolicies;

/* Can the conditions be evaluated on such a row with no query, and at any time? */
extern bool haul_policies_need_only_row(TupleDesc desc, Node *conditions);

/* WithCheckOption nodes, not yet planned. */
extern List *haul_policies_list_insert_checks(Relation rel);

/* Returns NULL if they cannot be tested. */
extern HaulPolicies *haul_policies_create(Relation rel);

/* Could a DELETE find the row, or else an UPDATE? */
extern bool haul_policies_reach(HaulPolicies *policies, HaulRow row, bool deletes);

/* Could an INSERT write it, or else an UPDATE? */
extern bool haul_policies_accept(HaulPolicies *policies, HaulRow row, bool inserts);

/*
 * All the conditions, on old rows and on new, of the commands that take those rights.
 * No such statement objects to a row that meets them.
 */
extern List *haul_policies_list_all(const HaulPolicies *policies, AclMode rights);

#endif /* HAUL_KEYED_POLICIES_H */
