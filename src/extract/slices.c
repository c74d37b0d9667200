/*
 * slices.c
 *		Have a running plan read only the slices of its leaves that this process claims.
 *
 * The plan runs once in each process, so a hash table is built once.  When a leaf is
 * asked for a row beyond its slice, all that came of the slice has been passed on.  The
 * exception is a hash join's later batches, whose rows are in no slice.
 *
 * Processes may see a table at different sizes.  Each is at least that at the time of
 * the snapshot, and later blocks have no row that it shows.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/settings.h"
#include "extract/proof.h"
#include "extract/slices.h"

#define CHUNKS_PER_SLICE 4

typedef struct Leaf
{
	PlanState *node;
	ExecProcNodeMtd run; /* the node's own */
	int partition;
	bool has_blocks;
	BlockNumber nblocks; /* 1 if it has none */
	BlockNumber step;
	int64 bytes;
} Leaf;

typedef struct Receiver
{
	DestReceiver methods;
	HaulPieces *pieces;
} Receiver;

struct HaulSlices
{
	QueryDesc *query;
	Bitmapset *leaf_ids;
	List *leaves; /* less those that were pruned at the start */

	HaulClaims *claims;
	HaulPieces *pieces;
	int next_leaf;
	Leaf *open; /* whose slice is being read, or NULL */
};

/* A node has no member to spare for this. */
static HaulSlices *running;

void
haul_claims_init(HaulClaims *claims)
{
	*claims = (HaulClaims){.leaf = -1};
	SpinLockInit(&claims->lock);
}

static int64
size_of_long_values(Relation rel)
{
	Relation toast;
	int64 blocks;

	if (!OidIsValid(rel->rd_rel->reltoastrelid))
		return 0;
	toast = table_open(rel->rd_rel->reltoastrelid, AccessShareLock);
	blocks = RelationGetNumberOfBlocks(toast);
	table_close(toast, AccessShareLock);
	return blocks * BLCKSZ;
}

static Leaf *
make_leaf(PlanState *node, int partition)
{
	Leaf *leaf = palloc(sizeof(Leaf));
	Relation rel =
		IsA(node, SeqScanState) ? ((ScanState *) node)->ss_currentRelation : NULL;

	*leaf = (Leaf){
		node,
		node->ExecProcNodeReal,
		partition,
		false,
		1,
		1,
		(int64) Min(node->plan->plan_rows * node->plan->plan_width, PG_INT32_MAX)};
	if (rel == NULL || rel->rd_tableam != GetHeapamTableAmRoutine())
		return leaf;

	leaf->has_blocks = true;
	leaf->nblocks = RelationGetNumberOfBlocks(rel);
	leaf->bytes = (int64) leaf->nblocks * BLCKSZ +
				  (leaf->nblocks > 0 ? size_of_long_values(rel) : 0);
	leaf->step = Max((int64) leaf->nblocks * CHUNKS_PER_SLICE * haul_chunk_size /
						 Max(leaf->bytes, 1),
					 1);
	return leaf;
}

static bool
find_leaves(PlanState *node, void *argument)
{
	HaulSlices *slices = argument;

	if (!bms_is_member(node->plan->plan_node_id, slices->leaf_ids))
		return planstate_tree_walker(node, find_leaves, slices);
	slices->leaves =
		lappend(slices->leaves, make_leaf(node, list_length(slices->leaves)));
	return false;
}

HaulSlices *
haul_slices_create(QueryDesc *query, bool by_partition)
{
	HaulSlices *slices = palloc0(sizeof(HaulSlices));
	ListCell *cell;

	slices->query = query;
	foreach(cell, haul_proof_leaves(query->plannedstmt->planTree, by_partition))
		slices->leaf_ids =
			bms_add_member(slices->leaf_ids, ((Plan *) lfirst(cell))->plan_node_id);
	find_leaves(query->planstate, slices);
	return slices;
}

List *
haul_slices_partitions(const HaulSlices *slices)
{
	List *names = NIL;
	Oid first_schema = InvalidOid;
	ListCell *cell;

	foreach(cell, slices->leaves)
	{
		const Plan *plan = ((Leaf *) lfirst(cell))->node->plan;
		Oid relid = haul_proof_scanned_table(slices->query->plannedstmt, plan);

		/* That is the plan if no partition could have a row. */
		if (IsA(plan, Result) && list_length(slices->leaves) == 1)
			break;
		if (!OidIsValid(relid))
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg(
					 "\"by_partition\" needs rows that come straight from the partitions"),
				 errhint(
					 "The query may select and filter, but not join, sort or aggregate.")));

		first_schema = names == NIL ? get_rel_namespace(relid) : first_schema;
		names = lappend(
			names, get_rel_namespace(relid) == first_schema ?
					   get_rel_name(relid) :
					   psprintf("%s-%s", get_namespace_name(get_rel_namespace(relid)),
								get_rel_name(relid)));
	}
	return names;
}

int64
haul_slices_count(const HaulSlices *slices, int64 *bytes)
{
	int64 count = 0;
	ListCell *cell;

	*bytes = 0;
	foreach(cell, slices->leaves)
	{
		const Leaf *leaf = lfirst(cell);

		count += ((int64) leaf->nblocks + leaf->step - 1) / leaf->step;
		*bytes += leaf->bytes;
	}
	return count;
}

/*
 * Returns the slice's number, or -1 if the leaf has no more.  What is unclaimed of an
 * earlier leaf is not needed, since this process had no use for it.
 */
static int64
claim(HaulClaims *claims, const Leaf *leaf, BlockNumber *first)
{
	int id = leaf->node->plan->plan_node_id;
	int64 slice = -1;

	SpinLockAcquire(&claims->lock);
	if (claims->leaf < id)
	{
		claims->leaf = id;
		claims->block = 0;
	}
	if (claims->leaf == id && claims->block < leaf->nblocks)
	{
		*first = (BlockNumber) claims->block;
		claims->block += leaf->step;
		slice = claims->slice++;
	}
	SpinLockRelease(&claims->lock);
	return slice;
}

/* It is not a synchronized scan, which could start anywhere. */
static void
limit_scan(const Leaf *leaf, BlockNumber first)
{
	ScanState *scan = (ScanState *) leaf->node;

	if (scan->ss_currentScanDesc == NULL)
		scan->ss_currentScanDesc =
			table_beginscan_strat(scan->ss_currentRelation, scan->ps.state->es_snapshot,
								  0, NULL, true, false);
	else
		table_rescan(scan->ss_currentScanDesc, NULL);
	heap_setscanlimits(scan->ss_currentScanDesc, first,
					   Min(leaf->step, leaf->nblocks - first));
}

static pg_noinline TupleTableSlot *
first_row_of_next_slice(HaulSlices *slices, const PlanState *node)
{
	Leaf *leaf;

	while ((leaf = list_nth(slices->leaves, slices->next_leaf))->node != node)
		slices->next_leaf++;

	for (;;)
	{
		BlockNumber first = 0;
		TupleTableSlot *row;
		int64 slice;

		haul_pieces_end_slice(slices->pieces);
		slices->open = NULL;
		if ((slice = claim(slices->claims, leaf, &first)) < 0)
			return NULL;

		haul_pieces_begin_slice(slices->pieces, slice, leaf->partition);
		slices->open = leaf;
		if (leaf->has_blocks)
			limit_scan(leaf, first);
		row = leaf->run(leaf->node);
		if (!TupIsNull(row))
			return row;
	}
}

static TupleTableSlot *
next_row(PlanState *node)
{
	HaulSlices *slices = running;

	if (likely(slices->open != NULL && slices->open->node == node))
	{
		TupleTableSlot *row = slices->open->run(node);

		if (likely(!TupIsNull(row)))
			return row;
	}
	return first_row_of_next_slice(slices, node);
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *receiver)
{
	slot_getallattrs(row);
	haul_pieces_add(((Receiver *) receiver)->pieces, row->tts_values, row->tts_isnull);
	return true;
}

DestReceiver *
haul_slices_receiver(void)
{
	Receiver *receiver = palloc0(sizeof(Receiver));

	receiver->methods = *None_Receiver;
	receiver->methods.receiveSlot = receive_row;
	receiver->methods.mydest = DestCopyOut;
	return &receiver->methods;
}

void
haul_slices_run(HaulSlices *slices, HaulClaims *claims, HaulPieces *pieces)
{
	ErrorContextCallback callback = {error_context_stack, haul_formatter_describe,
									 pieces->formatter};
	HaulSlices *outer = running;
	ListCell *cell;

	slices->claims = claims;
	slices->pieces = ((Receiver *) slices->query->dest)->pieces = pieces;
	foreach(cell, slices->leaves)
		ExecSetExecProcNode(((Leaf *) lfirst(cell))->node, next_row);

	running = slices;
	PG_TRY();
	{
		error_context_stack = &callback;
		haul_compat_run_executor(slices->query);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
	haul_pieces_end_slice(pieces);
}
