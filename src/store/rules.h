/*
 * rules.h
 *		What a table's defaults, constraints and triggers will do to a row.
 */
#ifndef HAUL_RULES_H
#define HAUL_RULES_H

#include "nodes/primnodes.h"
#include "utils/rel.h"

/* Is there a function in it that could see the rows being stored? */
extern bool haul_rules_may_query(Expr *expression);

/* The same where it has a snapshot of its own, so that a stable function sees them. */
extern bool haul_rules_may_query_anew(Node *expression);
extern bool haul_rules_function_may_query_anew(Oid function);

extern bool haul_rules_calls_users_function(Node *expression);

/* As the first, for a table's CHECK constraints, and for those of the domains in a
 * type. */
extern bool haul_rules_checks_may_query(TupleDesc desc);
extern bool haul_rules_type_may_query(Oid type);

/* NULL if a column that is left out is simply NULL. */
extern Expr *haul_rules_plan_default(Relation rel, Form_pg_attribute attribute);

/* These heed session_replication_role.  A trigger must have all the bits of "type". */
extern bool haul_rules_trigger_fires(const Trigger *trigger);
extern bool haul_rules_any_trigger_fires(Relation rel, int type);

#endif /* HAUL_RULES_H */
