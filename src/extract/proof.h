/*
 * proof.h
 *		Tell whether processes that each run a plan over part of a table make its rows.
 *
 * They do if each row of the result comes from one row of that table, whatever others
 * it has.  So the plan is followed down from the top for as long as that holds.  The
 * nodes at which it ends are the "leaves", and only those are shared out.
 */
#ifndef HAUL_PROOF_H
#define HAUL_PROOF_H

#include "nodes/execnodes.h"

#include "extract/query.h"

/*
 * The leaves, in the order in which they are run.  With "in_step", no node above them
 * may hold a row back until a later leaf.
 */
extern List *haul_proof_leaves(Plan *plan, bool in_step);

/* The table that a leaf scans, or InvalidOid. */
extern Oid haul_proof_scanned_table(const PlannedStmt *statement, const Plan *leaf);

/* Each process would draw its own.  Only a started plan can be searched for one. */
extern bool haul_proof_takes_sample(PlanState *node, void *unused);

/* These give a reason for running it once, or NULL. */

/* Could two processes get different rows from it, or could only one run it? */
extern const char *haul_proof_hazard(const HaulQuery *query,
									 const PlannedStmt *statement);

/* Has it nothing to share out?  "tables" are those to divide, or NIL for any. */
extern const char *haul_proof_obstacle(const PlannedStmt *statement, List *tables);

#endif /* HAUL_PROOF_H */
