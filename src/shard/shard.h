/*
 * shard.h
 *		A table of postgres_fdw, and the wrapper's own connection to its server.
 */
#ifndef HAUL_SHARD_H
#define HAUL_SHARD_H

#include "nodes/execnodes.h"

#include "io/remote.h"

typedef struct HaulShard
{
	Oid relid;
	Oid server;
	Oid user; /* whose mapping leads there */

	/* As that server knows them.  All but "bare_name" are quoted. */
	char *name;
	char *bare_name;
	char **columns; /* for each of the whole table's; NULL for a dropped one */
} HaulShard;

/* Is it a foreign table of postgres_fdw? */
extern bool haul_shard_is(Oid relid);

/*
 * Can its rows be written behind the wrapper's back?  "whole" is the table that it is a
 * partition of, or itself.
 */
extern bool haul_shard_is_plain(Relation rel, Relation whole);

extern const char *haul_shard_server_name(Oid relid);

/* The first has no names. */
extern HaulShard *haul_shard_locate(Oid relid, Oid user);
extern HaulShard *haul_shard_describe(Oid relid, TupleDesc whole, Oid user);

/* For the current subtransaction.  The result is in the current context. */
extern HaulRemote *haul_shard_connect(const HaulShard *shard);

/* Has it no rule, trigger or other type that could alter or drop a row? */
extern bool haul_shard_stores_as_sent(const HaulShard *shard, TupleDesc whole);

/* What the wrapper would run for a scan that has begun. */
typedef struct HaulShardQuery
{
	HaulRemote *remote;
	const PGconn *connection; /* which other scans may have too */
	const char *text;
	List *columns; /* the numbers of those that it returns */
} HaulShardQuery;

extern HaulShardQuery haul_shard_query_of(const ForeignScanState *scan);

#endif /* HAUL_SHARD_H */
