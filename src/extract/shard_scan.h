/*
 * shard_scan.h
 *		Have a plan's scans of postgres_fdw read their rows by COPY.
 */
#ifndef HAUL_SHARD_SCAN_H
#define HAUL_SHARD_SCAN_H

#include "executor/execdesc.h"

/* Does it read a shard, and nothing that could need a shard's connection meanwhile? */
extern bool haul_shard_scan_suits(const PlannedStmt *statement);

/* For a query that has been started.  It does nothing unless the plan suits. */
extern void haul_shard_scan_take_over(const QueryDesc *query);

#endif /* HAUL_SHARD_SCAN_H */
