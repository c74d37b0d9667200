/*
 * pending.h
 *		Take indexes out of use, remember them, and put them back.
 *
 * A pending index is not valid, so no query uses it, and not ready, so nothing is
 * added to it.  It is still live, so no HOT update changes its columns.
 */
#ifndef HAUL_PENDING_H
#define HAUL_PENDING_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

#include "index/reference.h"

typedef struct HaulPendingIndex
{
	HaulReferent referent;
	List *files; /* the names of its information files */
} HaulPendingIndex;

/* Both need an exclusive lock on the table.  "file" may be NULL. */
extern void haul_pending_begin(Relation index, int64 run_id, const char *file);
extern void haul_pending_end(Relation index, bool broken_hot_chains);

/* For each index of the table and its partitions that can wait, with no file. */
extern void haul_pending_begin_all(Oid table, int64 run_id);

/*
 * The pending indexes of the whole database.  On the way it forgets those that are
 * pending no longer, and removes the files that belong to none.
 */
extern List *haul_pending_list(void);

/* Those of them that are on the table or its partitions. */
extern List *haul_pending_list_for(Oid table);

#endif /* HAUL_PENDING_H */
