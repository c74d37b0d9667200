/*
 * router.h
 *		Find the leaf partition for a row, in a process that has no table open.
 *
 * A router is a copy of the target's partition tree.  If the target is itself a
 * partition, the tree starts at its topmost ancestor, and every way that does
 * not lead to the target leads nowhere.  A plain table is its own only leaf.
 */
#ifndef HAUL_ROUTER_H
#define HAUL_ROUTER_H

#include "nodes/execnodes.h"

#include "common/archive.h"

#define HAUL_NO_LEAF (-1)

typedef struct HaulRouteNode HaulRouteNode;

typedef struct HaulRouter
{
	int nnodes;
	HaulRouteNode *nodes;
	int start; /* the root node, or the only leaf */
	int nleaves;
	Oid *leaves;
} HaulRouter;

/* Takes RowExclusiveLock on every partition below rel. */
extern HaulRouter *haul_router_create(Relation rel);

extern bool haul_router_is_portable(const HaulRouter *router, const Bitmapset *late);
extern void haul_router_archive(HaulArchive *archive, HaulRouter *router);

/* Those of the target, counted from 0, that decide where a row goes. */
extern Bitmapset *haul_router_columns(const HaulRouter *router);

/* The row is the context's scan tuple, deformed, with the target's columns. */
extern int haul_router_route(HaulRouter *router, ExprContext *context);

/* The key values at which the row finds no way on, as "(a, b) = (1, 2)". */
extern char *haul_router_describe_miss(HaulRouter *router, Relation rel,
									   ExprContext *context);

#endif /* HAUL_ROUTER_H */
