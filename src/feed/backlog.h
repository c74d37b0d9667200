/*
 * backlog.h
 *		The changes that have been read and not yet applied.
 *
 * Only whole transactions are applied.  They are kept until they have committed here,
 * so that after an error they can be gone through again without asking the source.
 */
#ifndef HAUL_BACKLOG_H
#define HAUL_BACKLOG_H

#include "feed/change.h"
#include "io/spool.h"
#include "nodes/pg_list.h"

typedef struct HaulBacklog
{
	HaulSpool *spool;
	HaulSpool *spare;
	HaulShapes *shapes;
	List *files; /* their names */

	int64 changes_read;
	int64 whole;		 /* the size of the whole transactions, which come first */
	int64 whole_changes; /* what changes_read was at their end */
	bool has_truncate;
	HaulEntry adopted; /* what the early entries lack */
} HaulBacklog;

/* Changes that have come before their transaction's commit, numbered from 1. */
typedef struct HaulEarlyChanges
{
	HaulSpool *spool;
	int64 count;
	bool has_truncate;
} HaulEarlyChanges;

/* Enough for many changes to one row to fold, and applied within a second or so. */
#define HAUL_BACKLOG_FULL_SIZE ((int64) 32 * 1024 * 1024)

/* It lasts as long as the current memory context. */
extern HaulBacklog *haul_backlog_create(int64 changes_read);

extern void haul_entry_write(HaulSpool *spool, const HaulEntry *entry,
							 const char *body);

/* Returns NULL at the end.  The body follows the entry. */
static inline HaulEntry *
haul_entry_read(HaulSpoolReader *reader)
{
	const HaulEntry *entry = haul_spool_peek(reader, sizeof(HaulEntry));

	return entry != NULL ? haul_spool_take(reader, haul_entry_size(entry)) : NULL;
}

/* The same, for a reader of the backlog's own spool. */
static inline const HaulEntry *
haul_backlog_read(const HaulBacklog *backlog, HaulSpoolReader *reader)
{
	HaulEntry *entry = haul_entry_read(reader);

	if (entry != NULL && entry->is_early)
	{
		entry->place = backlog->adopted.place;
		entry->time = backlog->adopted.time;
		entry->number += backlog->adopted.number;
	}
	return entry;
}

static inline const char *
haul_entry_body(const HaulEntry *entry)
{
	return (const char *) (entry + 1);
}

/* A change gets the next number, unless it has one. */
extern void haul_backlog_add(HaulBacklog *backlog, HaulEntry entry, const char *body);

/* Adds them to an empty backlog by taking their file.  Their commit must come next. */
extern void haul_backlog_adopt(HaulBacklog *backlog, const HaulEarlyChanges *changes,
							   int64 place, TimestampTz time);

/*
 * Ends a transaction.  With no change before it, this only moves the feed's position.
 */
extern void haul_backlog_commit(HaulBacklog *backlog, int file, int64 place,
								TimestampTz time);

/* Forgets the transaction that is not whole. */
extern void haul_backlog_roll_back(HaulBacklog *backlog);

extern bool haul_backlog_is_full(const HaulBacklog *backlog);
extern void haul_backlog_drop_whole(HaulBacklog *backlog);

/* NULL if the entry is from no file. */
extern char *haul_backlog_file(const HaulBacklog *backlog, const HaulEntry *entry);

#endif /* HAUL_BACKLOG_H */
