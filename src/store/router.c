/*
 * router.c
 *		Find the leaf partition for a row, in a process that has no table open.
 *
 * The bounds are the server's own, and so is the search, but for keys that are
 * integers underneath.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/ruleutils.h"

#include "common/compat.h"
#include "store/portable.h"
#include "store/router.h"
#include "value/key_text.h"

/* A way leads to a leaf's number, to HAUL_NO_LEAF, or to a node. */
#define WAY_TO_NODE(number) (-2 - (number))
#define NODE_OF_WAY(way) (-2 - (way))

typedef struct RouteKey
{
	Expr *expression; /* over the target's columns */
	Oid function;	  /* compares, or hashes */
	int16 length;
	bool by_value;

	/* Made by each process for itself. */
	AttrNumber column; /* if the expression is no more than that */
	ExprState *state;
} RouteKey;

struct HaulRouteNode
{
	int nkeys;
	RouteKey *keys;
	Oid *collations;
	PartitionBoundInfoData bounds; /* all zeros if there is no partition */
	int nparts;
	int *ways; /* for each partition */

	/* Made by each process for itself. */
	FmgrInfo *functions;
	int64 *integers; /* the bounds, if the key is an integer */
	int nintegers;
};

static inline int64
integer_of(Datum value, int length)
{
	return length == sizeof(int64) ? DatumGetInt64(value) :
		   length == sizeof(int32) ? DatumGetInt32(value) :
									 DatumGetInt16(value);
}

static void
prepare_integers(HaulRouteNode *node)
{
	Oid function = node->keys[0].function;
	PartitionBoundInfo bounds = &node->bounds;

	node->integers = NULL;
	node->nintegers = 0;
	if (node->nkeys != 1 ||
		(function != F_BTINT2CMP && function != F_BTINT4CMP &&
		 function != F_BTINT8CMP && function != F_DATE_CMP &&
		 function != F_TIMESTAMP_CMP && function != F_TIMESTAMPTZ_CMP))
		return;

	node->integers = palloc(sizeof(int64) * bounds->ndatums);
	for (int i = 0; i < bounds->ndatums; i++)
	{
		PartitionRangeDatumKind kind =
			bounds->kind != NULL ? bounds->kind[i][0] : PARTITION_RANGE_DATUM_VALUE;

		/* MAXVALUE can only come last, and no value is at or above it. */
		if (kind != PARTITION_RANGE_DATUM_MAXVALUE)
			node->integers[node->nintegers++] =
				kind == PARTITION_RANGE_DATUM_MINVALUE ?
					PG_INT64_MIN :
					integer_of(bounds->datums[i][0], node->keys[0].length);
	}
}

static void
prepare_node(HaulRouteNode *node)
{
	node->functions = palloc(sizeof(FmgrInfo) * node->nkeys);
	for (int i = 0; i < node->nkeys; i++)
	{
		RouteKey *key = &node->keys[i];

		fmgr_info(key->function, &node->functions[i]);
		key->column = 0;
		if (IsA(key->expression, Var))
			key->column = ((Var *) key->expression)->varattno;
		else
			key->state = ExecInitExpr(key->expression, NULL);
	}
	prepare_integers(node);
}

/* Adds a node for one partitioned table, with all its ways still leading nowhere. */
static int
add_node(HaulRouter *router, Relation target, Relation rel, PartitionDesc partitions)
{
	PartitionKey key = RelationGetPartitionKey(rel);
	ListCell *next_expression = list_head(key->partexprs);
	HaulRouteNode node = {.nkeys = key->partnatts, .nparts = partitions->nparts};

	node.keys = palloc0(sizeof(RouteKey) * node.nkeys);
	node.collations = palloc(sizeof(Oid) * node.nkeys);
	for (int i = 0; i < node.nkeys; i++)
	{
		void *expression;

		if (key->partattrs[i] != 0)
			expression = makeVar(1, key->partattrs[i], key->parttypid[i],
								 key->parttypmod[i], key->parttypcoll[i], 0);
		else
		{
			expression = lfirst(next_expression);
			next_expression = lnext(key->partexprs, next_expression);
		}

		node.keys[i] = (RouteKey){
			linitial(map_partition_varattnos(list_make1(expression), 1, target, rel)),
			key->partsupfunc[i].fn_oid, key->parttyplen[i], key->parttypbyval[i]};
		node.collations[i] = key->partcollation[i];
	}

	if (node.nparts > 0)
		node.bounds = *partition_bounds_copy(partitions->boundinfo, key);
	node.ways = palloc(sizeof(int) * node.nparts);
	for (int i = 0; i < node.nparts; i++)
		node.ways[i] = HAUL_NO_LEAF;
	prepare_node(&node);

	router->nodes =
		repalloc(router->nodes, sizeof(HaulRouteNode) * (router->nnodes + 1));
	router->nodes[router->nnodes] = node;
	return router->nnodes++;
}

static int
add_leaf(List **leaves, Oid relid)
{
	*leaves = lappend_oid(*leaves, relid);
	return list_length(*leaves) - 1;
}

/* Returns the way to rel, which is a partitioned table. */
static int
add_subtree(HaulRouter *router, Relation target, Relation rel, List **leaves)
{
	Oid default_partition = get_default_partition_oid(RelationGetRelid(rel));
	PartitionDesc partitions;
	List *children = NIL;
	ListCell *cell;
	int node;

	check_stack_depth();

	/* First, so that no partition can be attached that would narrow it. */
	if (OidIsValid(default_partition))
		LockRelationOid(default_partition, RowExclusiveLock);

	partitions = RelationGetPartitionDesc(rel, !IsolationUsesXactSnapshot());
	node = add_node(router, target, rel, partitions);
	for (int i = 0; i < partitions->nparts; i++)
		children = lappend_oid(children, partitions->oids[i]);

	foreach(cell, children)
	{
		Oid child = lfirst_oid(cell);
		int way;

		LockRelationOid(child, RowExclusiveLock);
		if (get_rel_relkind(child) == RELKIND_PARTITIONED_TABLE)
		{
			Relation child_rel = table_open(child, NoLock);

			way = add_subtree(router, target, child_rel, leaves);
			table_close(child_rel, NoLock);
		}
		else
			way = add_leaf(leaves, child);
		router->nodes[node].ways[foreach_current_index(cell)] = way;
	}
	return WAY_TO_NODE(node);
}

static void
add_ancestors(HaulRouter *router, Relation target)
{
	Oid child = RelationGetRelid(target);

	/* A partition that is being detached still has its bound. */
	while (get_rel_relispartition(child))
	{
		Relation parent =
			table_open(get_partition_parent(child, true), AccessShareLock);
		PartitionDesc partitions = RelationGetPartitionDesc(parent, false);
		int node = add_node(router, target, parent, partitions);

		for (int i = 0; i < partitions->nparts; i++)
		{
			if (partitions->oids[i] == child)
				router->nodes[node].ways[i] = router->start;
		}
		router->start = WAY_TO_NODE(node);

		child = RelationGetRelid(parent);
		table_close(parent, NoLock);
	}
}

HaulRouter *
haul_router_create(Relation rel)
{
	HaulRouter *router = palloc0(sizeof(HaulRouter));
	List *leaves = NIL;
	ListCell *cell;

	router->nodes = palloc(0);
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		router->start = add_subtree(router, rel, rel, &leaves);
	else
		router->start = add_leaf(&leaves, RelationGetRelid(rel));
	add_ancestors(router, rel);

	router->leaves = palloc(sizeof(Oid) * list_length(leaves));
	foreach(cell, leaves)
		router->leaves[router->nleaves++] = lfirst_oid(cell);
	return router;
}

bool
haul_router_is_portable(const HaulRouter *router, const Bitmapset *late)
{
	for (const HaulRouteNode *node = router->nodes;
		 node < router->nodes + router->nnodes; node++)
	{
		for (int i = 0; i < node->nkeys; i++)
		{
			if (!haul_portable_object(node->keys[i].function) ||
				!haul_portable_object(node->collations[i]) ||
				!haul_portable_expression((Node *) node->keys[i].expression, late))
				return false;
		}
	}
	return true;
}

Bitmapset *
haul_router_columns(const HaulRouter *router)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	for (int n = 0; n < router->nnodes; n++)
	{
		for (int i = 0; i < router->nodes[n].nkeys; i++)
		{
			foreach(cell,
					pull_var_clause((Node *) router->nodes[n].keys[i].expression, 0))
				columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno - 1);
		}
	}
	return columns;
}

static void
archive_bounds(HaulArchive *archive, HaulRouteNode *node)
{
	PartitionBoundInfo bounds = &node->bounds;

	haul_archive_array(archive, &bounds->indexes, sizeof(int) * bounds->nindexes);
	if (bounds->strategy == PARTITION_STRATEGY_HASH)
		return; /* the indexes are all that a search needs */

	haul_archive_array(archive, &bounds->datums, sizeof(Datum *) * bounds->ndatums);
	haul_archive_array(archive, &bounds->kind, sizeof(void *) * bounds->ndatums);
	for (int i = 0; i < bounds->ndatums; i++)
	{
		haul_archive_array(archive, &bounds->datums[i], sizeof(Datum) * node->nkeys);
		if (bounds->kind != NULL)
			haul_archive_array(archive, &bounds->kind[i],
							   sizeof(PartitionRangeDatumKind) * node->nkeys);

		for (int k = 0; k < node->nkeys; k++)
		{
			if (bounds->kind == NULL ||
				bounds->kind[i][k] == PARTITION_RANGE_DATUM_VALUE)
				haul_archive_datum(archive, &bounds->datums[i][k],
								   node->keys[k].by_value, node->keys[k].length);
		}
	}
}

void
haul_router_archive(HaulArchive *archive, HaulRouter *router)
{
	haul_archive_array(archive, &router->leaves, sizeof(Oid) * router->nleaves);
	haul_archive_array(archive, &router->nodes, sizeof(HaulRouteNode) * router->nnodes);
	for (HaulRouteNode *node = router->nodes; node < router->nodes + router->nnodes;
		 node++)
	{
		haul_archive_array(archive, &node->keys, sizeof(RouteKey) * node->nkeys);
		for (int i = 0; i < node->nkeys; i++)
			haul_archive_node(archive, &node->keys[i].expression);
		haul_archive_array(archive, &node->collations, sizeof(Oid) * node->nkeys);
		haul_archive_array(archive, &node->ways, sizeof(int) * node->nparts);
		archive_bounds(archive, node);

		if (archive->cursor != NULL)
			prepare_node(node);
	}
}

/* Returns whether any key is null. */
static inline bool
evaluate_keys(const HaulRouteNode *node, ExprContext *context, Datum *values,
			  bool *isnull)
{
	const TupleTableSlot *row = context->ecxt_scantuple;
	bool any_null = false;
	int i = 0;

	do
	{
		const RouteKey *key = &node->keys[i];

		if (likely(key->column > 0))
		{
			values[i] = row->tts_values[key->column - 1];
			isnull[i] = row->tts_isnull[key->column - 1];
		}
		else
			values[i] = ExecEvalExpr(key->state, context, &isnull[i]);
		any_null |= isnull[i];
	} while (++i < node->nkeys);
	return any_null;
}

/* The last bound that is not above the key, or -1. */
static inline int
search_bounds(HaulRouteNode *node, Datum *values, bool *equal)
{
	const int64 *base = node->integers;
	int64 key;

	if (node->nintegers == 0)
		return node->bounds.strategy == PARTITION_STRATEGY_LIST ?
				   partition_list_bsearch(node->functions, node->collations,
										  &node->bounds, values[0], equal) :
				   partition_range_datum_bsearch(node->functions, node->collations,
												 &node->bounds, node->nkeys, values,
												 equal);

	/* No branch depends on the key, as scattered keys would defeat prediction. */
	key = integer_of(values[0], node->keys[0].length);
	for (int count = node->nintegers; count > 1; count -= count / 2)
		base += base[count / 2] <= key ? count / 2 : 0;

	*equal = *base == key;
	return (int) (base - node->integers) - (*base > key);
}

static inline int
choose_way(HaulRouteNode *node, ExprContext *context)
{
	PartitionBoundInfo bounds = &node->bounds;
	Datum values[PARTITION_MAX_KEYS];
	bool isnull[PARTITION_MAX_KEYS];
	bool any_null = evaluate_keys(node, context, values, isnull);
	bool equal = false;
	int part;

	if (node->nparts == 0)
		return HAUL_NO_LEAF;

	if (bounds->strategy == PARTITION_STRATEGY_HASH)
		part = bounds->indexes[compute_partition_hash_value(
								   node->nkeys, node->functions, node->collations,
								   values, isnull) %
							   bounds->nindexes];
	else if (any_null)
		part = bounds->null_index;
	else
	{
		int bound = search_bounds(node, values, &equal);

		if (bounds->strategy == PARTITION_STRATEGY_RANGE)
			part = bounds->indexes[bound + 1];
		else
			part = equal ? bounds->indexes[bound] : -1;
	}

	if (part < 0)
		part = bounds->default_index;
	return part < 0 ? HAUL_NO_LEAF : node->ways[part];
}

int
haul_router_route(HaulRouter *router, ExprContext *context)
{
	int way = router->start;

	while (way < HAUL_NO_LEAF)
		way = choose_way(&router->nodes[NODE_OF_WAY(way)], context);
	return way;
}

char *
haul_router_describe_miss(HaulRouter *router, Relation rel, ExprContext *context)
{
	List *names =
		deparse_context_for(RelationGetRelationName(rel), RelationGetRelid(rel));
	HaulRouteNode *node = &router->nodes[NODE_OF_WAY(router->start)];
	Datum values[PARTITION_MAX_KEYS];
	bool isnull[PARTITION_MAX_KEYS];
	HaulKeyText key = {0};
	int way;

	while ((way = choose_way(node, context)) < HAUL_NO_LEAF)
		node = &router->nodes[NODE_OF_WAY(way)];
	evaluate_keys(node, context, values, isnull);

	for (int i = 0; i < node->nkeys; i++)
	{
		Node *expression = (Node *) node->keys[i].expression;

		haul_key_text_add(&key, deparse_expression(expression, names, false, false),
						  exprType(expression), values[i], isnull[i]);
	}
	return psprintf("(%s) = (%s)", key.names, key.values);
}
