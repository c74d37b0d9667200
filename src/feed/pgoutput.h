/*
 * pgoutput.h
 *		Put the messages of pgoutput in a backlog.
 */
#ifndef HAUL_PGOUTPUT_H
#define HAUL_PGOUTPUT_H

#include "access/xlogdefs.h"
#include "nodes/bitmapset.h"
#include "utils/hsearch.h"

#include "feed/backlog.h"
#include "feed/publisher.h"

typedef struct HaulPgoutput
{
	const HaulFeed *feed;
	HaulRemote *inquirer; /* a second connection, once one has been needed */
	HaulBacklog *backlog;
	XLogRecPtr position;	 /* the end of the last transaction in the backlog */
	TimestampTz commit_time; /* of that */
	List *new_shapes; /* those of changes that have committed, for the caller to take */
	Bitmapset *used_shapes;

	MemoryContext memory; /* for one run of the plugin */
	MemoryContext scratch;
	HTAB *relations;
	List *streams; /* of transactions that are sent before they commit */

	struct HaulStreamed *streaming; /* that whose messages are coming */
	struct HaulStreamed *committed; /* one that has yet to be put in the backlog */
	bool in_transaction;
	bool is_repeat; /* of a transaction that we have had */
	HaulEntry begin;
} HaulPgoutput;

extern HaulPgoutput *haul_pgoutput_create(const HaulFeed *feed, HaulBacklog *backlog,
										  XLogRecPtr position);

/*
 * For when the plugin starts again, and so will send again all that has not committed.
 */
extern void haul_pgoutput_reset(HaulPgoutput *decoder);

extern void haul_pgoutput_take(HaulPgoutput *decoder, StringInfo message);

/*
 * To be called before the next message is taken, if decoder->committed is set.  Returns
 * false if the backlog must be applied first.
 */
extern bool haul_pgoutput_deliver(HaulPgoutput *decoder);

static inline bool
haul_pgoutput_is_between(const HaulPgoutput *decoder)
{
	return !decoder->in_transaction && decoder->streaming == NULL;
}

/* Notes that nothing else has committed before there. */
extern void haul_pgoutput_advance(HaulPgoutput *decoder, XLogRecPtr position);

#endif /* HAUL_PGOUTPUT_H */
