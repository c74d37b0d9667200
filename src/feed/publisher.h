/*
 * publisher.h
 *		Ask a feed's source about its publication, its tables and its slot.
 */
#ifndef HAUL_PUBLISHER_H
#define HAUL_PUBLISHER_H

#include "access/xlogdefs.h"

#include "feed/catalog.h"
#include "feed/change.h"
#include "io/remote.h"

/* As the feed's owner, in a transaction. */
extern HaulRemote *haul_publisher_connect(const HaulFeed *feed, bool replicates,
										  MemoryContext memory);

/* Raises the error unless it can serve the feed. */
extern void haul_publisher_check(HaulRemote *remote, const HaulFeed *feed);

typedef struct HaulSlot
{
	bool exists;
	bool is_active;
	XLogRecPtr restart;	  /* decoding has to read from here */
	XLogRecPtr confirmed; /* and sends nothing before here */
	XLogRecPtr wal_end;
} HaulSlot;

extern HaulSlot haul_publisher_slot(HaulRemote *remote, const HaulFeed *feed);

/* The same, after waiting a while for whoever had it last to let it go. */
extern HaulSlot haul_publisher_idle_slot(HaulRemote *remote, const HaulFeed *feed);
extern void haul_publisher_drop_slot(HaulRemote *remote, const HaulFeed *feed);

/*
 * Returns where its changes begin.  With "for_copy", a transaction is left open whose
 * snapshot has just those before.  A temporary slot goes with the connection.
 */
extern XLogRecPtr haul_publisher_create_slot(HaulRemote *remote, const HaulFeed *feed,
											 bool for_copy, bool is_temporary);

/* Makes the feed's slot from the connection's temporary one. */
extern void haul_publisher_keep_slot(HaulRemote *remote, const HaulFeed *feed);

/* A position after all that has committed, which decoding will soon get to. */
extern XLogRecPtr haul_publisher_mark(HaulRemote *remote);

/* The places in a list of transaction IDs, as OIDs, of those that have rolled back. */
extern Bitmapset *haul_publisher_rolled_back(HaulRemote *remote, const List *xids);

typedef struct HaulPublished
{
	const HaulShape *shape;
	char *rows;	   /* what follows FROM in a query for them */
	bool is_whole; /* has it no filter, partitions or generated columns? */
} HaulPublished;

extern List *haul_publisher_tables(HaulRemote *remote, const HaulFeed *feed,
								   HaulShapes *shapes);

/* For the transaction.  A table that is rewritten looks empty to an older snapshot. */
extern void haul_publisher_lock(HaulRemote *remote, const HaulPublished *table);

/* Each row comes as an insert.  At the end it returns false. */
extern void haul_publisher_begin_rows(HaulRemote *remote, const HaulPublished *table);
extern bool haul_publisher_next_row(HaulRemote *remote, const HaulPublished *table,
									HaulEntry *entry, StringInfo body);

#endif /* HAUL_PUBLISHER_H */
