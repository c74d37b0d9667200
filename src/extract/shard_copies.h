/*
 * shard_copies.h
 *		Run the copies of several shards at once, and give out their rows in turn.
 */
#ifndef HAUL_SHARD_COPIES_H
#define HAUL_SHARD_COPIES_H

#include "shard/shard.h"

typedef struct HaulShardCopies HaulShardCopies;
typedef struct HaulShardCopy HaulShardCopy;

extern HaulShardCopies *haul_shard_copies_create(void);

/* They must be read in the order in which they are added, and each to its end. */
extern HaulShardCopy *haul_shard_copies_add(HaulShardCopies *copies,
											const HaulShardQuery *query);

/* Returns false at the end.  The row, as COPY's text, is good until the next. */
extern bool haul_shard_copy_next(HaulShardCopy *copy, StringInfo row);

#endif /* HAUL_SHARD_COPIES_H */
