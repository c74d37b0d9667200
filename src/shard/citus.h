/*
 * citus.h
 *		Tell which tables have their rows in the shards of Citus.
 */
#ifndef HAUL_CITUS_H
#define HAUL_CITUS_H

#include "access/attnum.h"
#include "nodes/pg_list.h"

/* The table must be locked, or it could be distributed next. */
extern bool haul_citus_has(Oid relid);

/* InvalidAttrNumber if it has none, as with a reference table. */
extern AttrNumber haul_citus_distribution_column(Oid relid);

/*
 * Runs a TRUNCATE of these tables, so that it reaches the shards of any that has them.
 */
extern void haul_citus_run_truncate(const char *statement, List *relids);

#endif /* HAUL_CITUS_H */
