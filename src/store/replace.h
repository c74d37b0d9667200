/*
 * replace.h
 *		Empty a table that is about to be loaded anew.
 */
#ifndef HAUL_REPLACE_H
#define HAUL_REPLACE_H

/* The caller holds AccessExclusiveLock, and does not have the table open. */
extern void haul_replace_empty(Oid relid);

/* Makes the table, or each partition, UNLOGGED.  Returns false if none is now. */
extern bool haul_replace_stop_logging(Oid relid);

#endif /* HAUL_REPLACE_H */
