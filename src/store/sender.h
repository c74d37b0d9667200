/*
 * sender.h
 *		Send a load's rows to the shards of postgres_fdw, by COPY.
 */
#ifndef HAUL_SENDER_H
#define HAUL_SENDER_H

#include "store/position.h"
#include "store/router.h"

typedef struct HaulSender HaulSender;

/* Those, from 0, that are neither dropped nor generated. */
extern List *haul_sender_columns(TupleDesc desc);

/*
 * It connects by that user's mappings.  If a shard refuses a row, the position is set
 * to it where the shard says which.
 */
extern HaulSender *haul_sender_create(Relation rel, const HaulRouter *router, Oid user,
									  HaulPosition *position);

/*
 * Only holds the row, and so can run under a guard.  It has a value for each of those
 * columns.  Returns whether it is time to send.
 */
extern bool haul_sender_add(HaulSender *sender, int leaf, const Datum *values,
							const bool *isnull, HaulOrigin origin);

/* Sends what is due.  Nothing else can use the shards until they are drained. */
extern void haul_sender_send(HaulSender *sender);

/* From now on, no COPY stays open once it has sent.  It must have been drained. */
extern void haul_sender_expect_queries(HaulSender *sender);

/* Sends all, and adds to the counts what the shards have stored and dropped. */
extern void haul_sender_drain(HaulSender *sender, int64 *stored, int64 *dropped);

/* Drops all since the last drain, once the subtransaction that sent it is undone. */
extern void haul_sender_forget(HaulSender *sender);

#endif /* HAUL_SENDER_H */
