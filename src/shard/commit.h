/*
 * commit.h
 *		Find out if a commit has reached shards of postgres_fdw, but not this server.
 */
#ifndef HAUL_SHARD_COMMIT_H
#define HAUL_SHARD_COMMIT_H

#include "shard/shard.h"

extern void haul_commit_install_hook(void);

/*
 * For a transaction whose work would be done again if it did not commit here.  It
 * raises the error if a shard has committed such a one.  The name is for users, and the
 * key is the number of the job or feed.
 */
extern void haul_commit_claim(int64 key, const char *name);
extern void haul_commit_claim_load(Oid target, const char *load_id);

/* As haul_shard_connect(), for one who is going to write. */
extern HaulRemote *haul_commit_connect(const HaulShard *shard);

#endif /* HAUL_SHARD_COMMIT_H */
