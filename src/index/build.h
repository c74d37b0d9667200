/*
 * build.h
 *		Give an index new storage, and fill it.
 *
 * The caller holds an exclusive lock on the index, and keeps writers off its table.
 * Nothing is ever built in place: a build that failed would leave pages there that
 * belong to no tree, and VACUUM reads every page.
 */
#ifndef HAUL_BUILD_H
#define HAUL_BUILD_H

#include "storage/bufmgr.h"

#include "index/merge.h"

/*
 * From the bottom up, out of the keys of all the table's rows.  Filling writes no
 * catalog, and returns the number of rows that the tree points to.
 */
extern void haul_build_begin(Relation index);
extern int64 haul_build_fill(Relation index, HaulMerge *keys,
							 BufferAccessStrategy strategy);
extern void haul_build_end(Relation index, int64 nrows);

/* As REINDEX does, which also makes it valid.  The index must not be open. */
extern void haul_build_by_server(Oid index, int workers);

/* For the server's builds, until the current level of settings is left. */
extern void haul_build_limit_workers(int workers);

#endif /* HAUL_BUILD_H */
