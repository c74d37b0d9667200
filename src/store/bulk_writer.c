/*
 * bulk_writer.c
 *		The writer that stores rows itself, as one INSERT statement would.
 *
 * It runs the server's own constraint and trigger machinery, and keeps a
 * HaulLeaf for each partition that gets a row.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/tupconvert.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "executor/execPartition.h"
#include "executor/nodeModifyTable.h"
#include "rewrite/rewriteHandler.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "common/compat.h"
#include "store/leaf.h"
#include "store/toast.h"
#include "store/writer.h"

/* For rows held in all partitions together; their buffers may take twice that. */
#define HELD_ROWS_BUDGET ((Size) 32 * 1024 * 1024)

/* A leaf must be able to hold more than a page, to write whole ones. */
#define MIN_LEAF_SHARE ((Size) 2 * BLCKSZ)

typedef struct Partition
{
	HaulLeaf leaf;
	TupleConversionMap *map; /* from the target's columns; NULL if the same */
	bool like_target;		 /* is a row finished for the target fit for it? */
	bool due;
} Partition;

typedef struct BulkWriter
{
	HaulWriter base;
	const HaulTarget *target;
	HaulLeafCommon common;
	ResourceOwner owner; /* the statement's, which outlives any guard's */

	ResultRelInfo *root;
	Bitmapset **inserted_columns;
	ModifyTableState *modify_state;
	PartitionTupleRouting *routing; /* NULL unless the target is partitioned */
	bool started;

	Partition **partitions; /* by leaf number; NULL until it gets a row */
	List *open;
	List *due;
	Size flush_size;
} BulkWriter;

static int
count_enforced_checks(TupleDesc desc)
{
	int count = 0;

	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
		count += haul_compat_check_is_enforced(&desc->constr->check[i]);
	return count;
}

/* A partition has all its parent's rules, so it is enough to look for more. */
static bool
is_like_target(Relation leaf, Relation root, const TupleConversionMap *map)
{
	TupleDesc leaf_desc = RelationGetDescr(leaf);
	TupleDesc root_desc = RelationGetDescr(root);
	int previous = 0;

	for (int i = 0; i < leaf_desc->natts; i++)
	{
		Form_pg_attribute own = TupleDescAttr(leaf_desc, i);
		Form_pg_attribute inherited;
		int number = map != NULL ? map->attrMap->attnums[i] : i + 1;

		if (own->attisdropped)
			continue;
		if (number < previous)
			return false;
		previous = number;

		inherited = TupleDescAttr(root_desc, number - 1);
		if (own->attnotnull != inherited->attnotnull ||
			own->attstorage != inherited->attstorage ||
			own->attcompression != inherited->attcompression ||
			own->attgenerated != inherited->attgenerated ||
			(own->attgenerated &&
			 !equal(map_partition_varattnos(
						list_make1(build_column_default(leaf, i + 1)), 1, root, leaf),
					list_make1(build_column_default(root, number)))))
			return false;
	}
	return count_enforced_checks(leaf_desc) == count_enforced_checks(root_desc) &&
		   haul_target_has_usual_toast(leaf);
}

/* The server opens the partition, and so also confirms the router's choice. */
static Partition *
open_partition(BulkWriter *writer, int number, TupleTableSlot *row)
{
	EState *estate = writer->common.estate;
	const HaulRouter *router = writer->target->router;
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);
	ResourceOwner old_owner = CurrentResourceOwner;
	Partition *partition = palloc0(sizeof(Partition));
	ResultRelInfo *info = writer->root;

	CurrentResourceOwner = writer->owner;
	partition->like_target = true;
	if (writer->routing != NULL)
	{
		info =
			ExecFindPartition(writer->modify_state, info, writer->routing, row, estate);
		if (RelationGetRelid(info->ri_RelationDesc) != router->leaves[number])
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("the partitions of %s changed during the load",
								   writer->target->name)));
		partition->map = haul_compat_root_to_leaf_map(info, estate);
		partition->like_target =
			is_like_target(info->ri_RelationDesc, writer->target->rel, partition->map);
	}
	haul_leaf_init(&partition->leaf, &writer->common, info,
				   router->nleaves * MIN_LEAF_SHARE > HELD_ROWS_BUDGET);

	writer->partitions[number] = partition;
	writer->open = lappend(writer->open, partition);
	writer->flush_size = Min((Size) writer->common.batch_pages * BLCKSZ,
							 HELD_ROWS_BUDGET / writer->open->length);

	CurrentResourceOwner = old_owner;
	MemoryContextSwitchTo(old_context);
	return partition;
}

static inline void
note_if_due(BulkWriter *writer, Partition *partition)
{
	if (unlikely(haul_leaf_held_size(&partition->leaf) >= writer->flush_size &&
				 !partition->due))
	{
		MemoryContext old_context =
			MemoryContextSwitchTo(writer->common.estate->es_query_cxt);

		partition->due = true;
		writer->due = lappend(writer->due, partition);
		MemoryContextSwitchTo(old_context);
	}
}

static void
report_no_partition(BulkWriter *writer, TupleTableSlot *row, ExprContext *context)
{
	Relation rel = writer->target->rel;

	/* A key can hold defaults, which the user may have no right to see. */
	bool readable = pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_SELECT) ==
					ACLCHECK_OK;

	if (rel->rd_rel->relispartition)
		ExecPartitionCheck(writer->root, row, writer->common.estate, true);

	ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("no partition of relation \"%s\" found for row",
						   RelationGetRelationName(rel)),
					readable ? errdetail("The row has %s.",
										 haul_router_describe_miss(
											 writer->target->router, rel, context)) :
							   0,
					errtable(rel)));
}

/* Undoes compression that followed the target's settings, not the partition's. */
static void
decompress_values(TupleTableSlot *row)
{
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		struct varlena *value = (struct varlena *) DatumGetPointer(row->tts_values[i]);

		if (!row->tts_isnull[i] &&
			TupleDescAttr(row->tts_tupleDescriptor, i)->attlen == -1 &&
			VARATT_IS_COMPRESSED(value))
			row->tts_values[i] = PointerGetDatum(detoast_attr(value));
	}
}

/* The server would find this only when it stores the row, among many others. */
static void
check_size(Relation rel, const TupleTableSlot *row)
{
	if (rel->rd_tableam == GetHeapamTableAmRoutine() &&
		!haul_toast_row_fits(row->tts_tupleDescriptor, row->tts_values,
							 row->tts_isnull))
		ereport(
			ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("the row is too big for a page of table \"%s\"",
					RelationGetRelationName(rel)),
			 errhint(
				 "Short values, values of fixed length, and those of columns with storage PLAIN, cannot be moved out of line.")));
}

static void
add_row(HaulWriter *base, TupleTableSlot *row)
{
	BulkWriter *writer = (BulkWriter *) base;
	EState *estate = writer->common.estate;
	ExprContext *context = GetPerTupleExprContext(estate);
	const TupleConstr *constraints;
	Partition *partition;
	ResultRelInfo *info;
	HeapTuple tuple;
	int number;

	ResetExprContext(context);
	context->ecxt_scantuple = row;
	number = haul_router_route(writer->target->router, context);
	if (number == HAUL_NO_LEAF)
		report_no_partition(writer, row, context);

	partition = writer->partitions[number];
	if (partition == NULL)
		partition = open_partition(writer, number, row);
	info = partition->leaf.info;

	if (!partition->like_target)
		decompress_values(row);
	if (partition->map != NULL)
		row = execute_attr_map_slot(partition->map->attrMap, row,
									info->ri_PartitionTupleSlot);
	row->tts_tableOid = RelationGetRelid(info->ri_RelationDesc);

	constraints = RelationGetDescr(info->ri_RelationDesc)->constr;
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(info, estate, row, CMD_INSERT);
	if (constraints != NULL)
		ExecConstraints(info, row, estate);

	slot_getallattrs(row);
	tuple = heap_form_tuple(row->tts_tupleDescriptor, row->tts_values, row->tts_isnull);
	if (unlikely(tuple->t_len > MaxHeapTupleSize))
		check_size(info->ri_RelationDesc, row);
	haul_leaf_add_tuple(&partition->leaf, tuple);

	/* Unlike a run, a row can be any number of times the size of its record. */
	note_if_due(writer, partition);
	base->flush_due = writer->due != NIL;
}

static bool
add_run(HaulWriter *base, const HaulRun *run, char *rows)
{
	BulkWriter *writer = (BulkWriter *) base;
	Partition *partition = writer->partitions[run->leaf];

	if (unlikely(partition == NULL || !partition->like_target))
		return false;

	if (partition->map == NULL)
		haul_leaf_add_rows(&partition->leaf, rows, run->size, run->nrows,
						   run->needs_toast);
	else
		haul_leaf_add_renumbered(&partition->leaf, rows, run->size, run->nrows,
								 partition->map->attrMap->attnums);
	note_if_due(writer, partition);
	return true;
}

static void
flush(HaulWriter *base, bool everything)
{
	BulkWriter *writer = (BulkWriter *) base;
	ListCell *cell;

	foreach(cell, everything ? writer->open : writer->due)
	{
		Partition *partition = lfirst(cell);

		base->rows_loaded += haul_leaf_flush(&partition->leaf, everything);
		partition->due = false;
		if (writer->common.memory_held > 2 * HELD_ROWS_BUDGET)
			haul_leaf_shrink(&partition->leaf);
	}
	list_free(writer->due);
	writer->due = NIL;
	base->flush_due = false;
}

static void
start_statement(BulkWriter *writer)
{
	EState *estate = writer->common.estate;
	Relation rel = writer->target->rel;

	AfterTriggerBeginQuery();
	writer->common.transition_capture = writer->modify_state->mt_transition_capture =
		MakeTransitionCaptureState(rel->trigdesc, RelationGetRelid(rel), CMD_INSERT);
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		writer->routing = ExecSetupPartitionTupleRouting(estate, rel);
	else
		open_partition(writer, 0, NULL);

	ExecBSInsertTriggers(estate, writer->root);
	writer->started = true;
}

static void
set_layout(HaulWriter *base, const HaulLayout *layout)
{
	BulkWriter *writer = (BulkWriter *) base;
	EState *estate = writer->common.estate;
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);

	for (int i = 0; i < layout->nfields; i++)
	{
		if (layout->columns[i] != InvalidAttrNumber)
			*writer->inserted_columns =
				bms_add_member(*writer->inserted_columns,
							   layout->columns[i] - FirstLowInvalidHeapAttributeNumber);
	}
	haul_compat_check_permissions(estate);

	if (!writer->started)
		start_statement(writer);
	MemoryContextSwitchTo(old_context);
}

static void
finish(HaulWriter *base)
{
	BulkWriter *writer = (BulkWriter *) base;
	EState *estate = writer->common.estate;
	ListCell *cell;

	flush(base, true);
	foreach(cell, writer->open)
		haul_leaf_finish(&((Partition *) lfirst(cell))->leaf);

	ExecASInsertTriggers(estate, writer->root, writer->common.transition_capture);
	AfterTriggerEndQuery(estate);

	ExecResetTupleTable(estate->es_tupleTable, false);
	if (writer->routing != NULL)
		ExecCleanupTupleRouting(writer->modify_state, writer->routing);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	FreeExecutorState(estate);
}

HaulWriter *
haul_bulk_writer_create(const HaulTarget *target, int batch_pages,
						HaulPosition *position)
{
	BulkWriter *writer = palloc0(sizeof(BulkWriter));
	EState *estate = CreateExecutorState();
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);

	writer->base = (HaulWriter){.name = "bulk",
								.set_layout = set_layout,
								.add_row = add_row,
								.add_run = add_run,
								.flush = flush,
								.finish = finish};
	writer->target = target;
	writer->owner = CurrentResourceOwner;
	writer->partitions = palloc0(sizeof(Partition *) * target->router->nleaves);
	writer->common = (HaulLeafCommon){
		.estate = estate,
		.strategy = GetAccessStrategy(BAS_BULKWRITE),
		.scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul flush",
										 ALLOCSET_DEFAULT_SIZES),
		.position = position,
		.batch_pages = batch_pages};

	estate->es_output_cid = GetCurrentCommandId(true);
	writer->inserted_columns = haul_compat_init_insert_target(estate, target->rel);
	writer->root = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, writer->root, 1);
	ExecOpenIndices(writer->root, false);

	writer->modify_state = makeNode(ModifyTableState);
	writer->modify_state->ps.state = estate;
	writer->modify_state->operation = CMD_INSERT;
	writer->modify_state->mt_nrels = 1;
	writer->modify_state->resultRelInfo = writer->root;
	writer->modify_state->rootResultRelInfo = writer->root;

	MemoryContextSwitchTo(old_context);
	return &writer->base;
}
