/*
 * checker.c
 *		Find each row's partition, hold it to the table's rules, and make its keys.
 *
 * It runs the server's own constraint machinery, as one INSERT statement would.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "executor/execPartition.h"
#include "executor/nodeModifyTable.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rls.h"

#include "common/compat.h"
#include "store/checker.h"
#include "store/rules.h"
#include "store/toast.h"
#include "store/triggers.h"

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

static bool
has_shape(const HaulPartition *partition, const HaulBtree *btree,
		  const HaulKeyShape *shape)
{
	HaulKeyShape own = btree->shape;

	for (int i = 0; partition->map != NULL && i < own.ncolumns; i++)
		own.columns[i].source =
			(int16) (partition->map->attrMap->attnums[own.columns[i].source] - 1);
	return memcmp(&own, shape, sizeof(HaulKeyShape)) == 0;
}

/* Puts the B-trees in the order of the target's, if they are the same. */
static bool
match_shapes(HaulPartition *partition, const HaulTarget *target)
{
	List *left = list_copy(partition->btrees);
	List *matched = NIL;
	ListCell *cell;

	for (int i = 0; i < target->nshapes; i++)
	{
		foreach(cell, left)
		{
			if (has_shape(partition, lfirst(cell), &target->shapes[i]))
			{
				matched = lappend(matched, lfirst(cell));
				left = foreach_delete_current(left, cell);
				break;
			}
		}
	}

	if (left != NIL || list_length(matched) != target->nshapes)
		return false;
	partition->btrees = matched;
	return true;
}

static void
prepare_keys(HaulChecker *checker, HaulPartition *partition)
{
	ResultRelInfo *info = partition->info;

	for (int i = 0; i < info->ri_NumIndices; i++)
	{
		Relation index = info->ri_IndexRelationDescs[i];

		if (haul_mode_takes_keys(checker->target->index_mode, info->ri_RelationDesc,
								 index))
			partition->btrees = lappend(
				partition->btrees, haul_btree_create(info->ri_RelationDesc, index));
	}
	partition->takes_keys = match_shapes(partition, checker->target);

	if (checker->screening == HAUL_SCREEN_NOTHING)
		return;
	partition->unique =
		haul_unique_create(partition->btrees, checker->seen,
						   checker->screening == HAUL_SCREEN_KEYS_AS_IF_EMPTY,
						   !checker->target->allows_rejects);
	if (!checker->target->may_add_parents)
		partition->foreign_keys =
			haul_foreign_keys_to_screen(&checker->foreign_keys, info->ri_RelationDesc);
}

/* The server opens the partition, and so also confirms the router's choice. */
static HaulPartition *
open_partition(HaulChecker *checker, int number, TupleTableSlot *row)
{
	EState *estate = checker->estate;
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);
	ResourceOwner old_owner = CurrentResourceOwner;
	HaulPartition *partition = palloc(sizeof(HaulPartition));

	CurrentResourceOwner = checker->owner;
	*partition =
		(HaulPartition){.number = number, .info = checker->root, .like_target = true};
	if (checker->routing != NULL)
	{
		Relation rel;

		partition->info = ExecFindPartition(checker->modify_state, checker->root,
											checker->routing, row, estate);
		rel = partition->info->ri_RelationDesc;
		if (RelationGetRelid(rel) != checker->target->router->leaves[number])
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("the partitions of %s changed during the load",
								   checker->target->name)));
		partition->map = haul_compat_root_to_leaf_map(partition->info, estate);
		partition->like_target =
			is_like_target(rel, checker->target->rel, partition->map);
	}
	prepare_keys(checker, partition);

	/* An expression of the load may have created the trigger since that was decided. */
	if (checker->target->edits_rows &&
		haul_rules_any_trigger_fires(partition->info->ri_RelationDesc,
									 HAUL_BEFORE_ROW_INSERT))
		partition->edited = ExecInitExtraTupleSlot(
			estate, RelationGetDescr(partition->info->ri_RelationDesc),
			&TTSOpsHeapTuple);
	checker->partitions[number] = partition;

	CurrentResourceOwner = old_owner;
	MemoryContextSwitchTo(old_context);
	return partition;
}

static void
report_no_partition(HaulChecker *checker, TupleTableSlot *row, ExprContext *context)
{
	Relation rel = checker->target->rel;

	/* A key can hold defaults, which the user may have no right to see. */
	bool readable =
		pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_SELECT) ==
			ACLCHECK_OK &&
		check_enable_rls(RelationGetRelid(rel), InvalidOid, true) != RLS_ENABLED;

	if (rel->rd_rel->relispartition)
		ExecPartitionCheck(checker->root, row, checker->estate, true);

	ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("no partition of relation \"%s\" found for row",
						   RelationGetRelationName(rel)),
					readable ? errdetail("The row has %s.",
										 haul_router_describe_miss(
											 checker->target->router, rel, context)) :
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
		haul_toast_report_too_big(rel);
}

static void
form_keys(HaulChecker *checker, const HaulPartition *partition, TupleTableSlot *row)
{
	ListCell *cell;

	checker->keys.len = 0;
	foreach(cell, partition->btrees)
		haul_btree_form_key(lfirst(cell), row, checker->estate, &checker->keys);
}

/* This comes last, since a row that passes takes its keys from later ones. */
static void
screen(const HaulChecker *checker, const HaulPartition *partition, TupleTableSlot *row,
	   char *keys)
{
	if (partition->unique != NULL)
		haul_unique_check(partition->unique, keys, checker->position);
	if (partition->foreign_keys != NIL)
		haul_foreign_keys_screen(partition->foreign_keys, row);
	if (partition->unique != NULL)
		haul_unique_accept(partition->unique, checker->position);
}

static void
copy_generated_back(const HaulPartition *partition, const TupleTableSlot *own_row,
					TupleTableSlot *row)
{
	for (int i = 0; i < own_row->tts_tupleDescriptor->natts; i++)
	{
		int column = partition->map->attrMap->attnums[i] - 1;

		if (column >= 0 && TupleDescAttr(own_row->tts_tupleDescriptor, i)->attgenerated)
		{
			row->tts_values[column] = own_row->tts_values[i];
			row->tts_isnull[column] = own_row->tts_isnull[i];
		}
	}
}

/* Returns the row as the triggers leave it, or NULL. */
static TupleTableSlot *
edit_row(const HaulChecker *checker, const HaulPartition *partition,
		 TupleTableSlot *row)
{
	/* The server keeps each trigger's function in the current context. */
	MemoryContext old_context = MemoryContextSwitchTo(checker->estate->es_query_cxt);
	ResultRelInfo *info = partition->info;
	bool is_kept;

	row = ExecCopySlot(partition->edited, row);
	is_kept = ExecBRInsertTriggers(checker->estate, info, row);
	MemoryContextSwitchTo(old_context);

	if (is_kept && info->ri_RelationDesc->rd_rel->relispartition)
		ExecPartitionCheck(info, row, checker->estate, true);
	return is_kept ? row : NULL;
}

HeapTuple
haul_checker_check_row(HaulChecker *checker, TupleTableSlot *row, HaulPartition **found)
{
	EState *estate = checker->estate;
	ExprContext *context = GetPerTupleExprContext(estate);
	TupleTableSlot *own_row = row;
	const TupleConstr *constraints;
	HaulPartition *partition;
	ResultRelInfo *info;
	HeapTuple tuple;
	int number;

	ResetExprContext(context);
	context->ecxt_scantuple = row;

	/* A leaf that is loaded by itself has its bound checked only after its triggers. */
	number = checker->routing == NULL && checker->target->edits_rows ?
				 0 :
				 haul_router_route(checker->target->router, context);
	if (number == HAUL_NO_LEAF)
		report_no_partition(checker, row, context);

	partition = checker->partitions[number];
	if (partition == NULL)
		partition = open_partition(checker, number, row);
	info = partition->info;

	if (!partition->like_target)
		decompress_values(row);
	if (partition->map != NULL)
		own_row = execute_attr_map_slot(partition->map->attrMap, row,
										info->ri_PartitionTupleSlot);
	if (partition->edited != NULL &&
		(own_row = edit_row(checker, partition, own_row)) == NULL)
		return NULL;
	own_row->tts_tableOid = RelationGetRelid(info->ri_RelationDesc);

	constraints = RelationGetDescr(info->ri_RelationDesc)->constr;
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(info, estate, own_row, CMD_INSERT);
	if (constraints != NULL)
		ExecConstraints(info, own_row, estate);

	slot_getallattrs(own_row);
	tuple = heap_form_tuple(own_row->tts_tupleDescriptor, own_row->tts_values,
							own_row->tts_isnull);
	if (unlikely(tuple->t_len > MaxHeapTupleSize))
		check_size(info->ri_RelationDesc, own_row);
	if (partition->map != NULL)
		copy_generated_back(partition, own_row, row);

	form_keys(checker, partition, own_row);
	screen(checker, partition, own_row, checker->keys.data);
	*found = partition;
	return tuple;
}

HaulPartition *
haul_checker_check_closely(HaulChecker *checker, HaulPartition *partition,
						   HaulRows *rows)
{
	bool lacks_keys = partition->btrees != NIL && rows->keys_size == 0;
	TupleTableSlot *row = checker->unpacked;

	if (lacks_keys || partition->foreign_keys != NIL)
	{
		char *data = rows->data;
		HaulPackedRow packed = haul_packed_next(&data);

		if (partition->map != NULL)
			return NULL;
		ExecStoreHeapTuple(haul_packed_to_tuple(&packed), row, false);
	}

	if (lacks_keys)
	{
		ResetPerTupleExprContext(checker->estate);
		form_keys(checker, partition, row);
		rows->keys = checker->keys.data;
		rows->keys_size = checker->keys.len;
	}
	screen(checker, partition, row, rows->keys);
	return partition;
}

void
haul_checker_set_layout(HaulChecker *checker, const HaulLayout *layout)
{
	MemoryContext old_context = MemoryContextSwitchTo(checker->estate->es_query_cxt);

	for (int i = 0; i < layout->nfields; i++)
	{
		if (layout->columns[i] != InvalidAttrNumber)
			*checker->inserted_columns =
				bms_add_member(*checker->inserted_columns,
							   layout->columns[i] - FirstLowInvalidHeapAttributeNumber);
	}
	haul_compat_check_permissions(checker->estate);
	MemoryContextSwitchTo(old_context);
}

HaulChecker *
haul_checker_create(const HaulTarget *target, const HaulPosition *position,
					HaulScreening screening)
{
	EState *estate = CreateExecutorState();
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);
	HaulChecker *checker = palloc0(sizeof(HaulChecker));

	checker->target = target;
	checker->position = position;
	checker->screening = screening;
	checker->owner = CurrentResourceOwner;
	checker->estate = estate;
	checker->partitions = palloc0(sizeof(HaulPartition *) * target->router->nleaves);
	checker->foreign_keys.memory = estate->es_query_cxt;
	checker->unpacked = MakeSingleTupleTableSlot(
		CreateTupleDescCopyConstr(RelationGetDescr(target->rel)), &TTSOpsHeapTuple);
	initStringInfo(&checker->keys);
	if (screening != HAUL_SCREEN_NOTHING)
		checker->seen = haul_keyset_create((Size) maintenance_work_mem * 1024 / 2);

	estate->es_output_cid = GetCurrentCommandId(true);
	checker->inserted_columns = haul_compat_init_insert_target(estate, target->rel);
	checker->root = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, checker->root, 1);
	ExecOpenIndices(checker->root, false);

	checker->modify_state = makeNode(ModifyTableState);
	checker->modify_state->ps.state = estate;
	checker->modify_state->operation = CMD_INSERT;
	checker->modify_state->mt_nrels = 1;
	checker->modify_state->resultRelInfo = checker->root;
	checker->modify_state->rootResultRelInfo = checker->root;
	if (target->rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		checker->routing = ExecSetupPartitionTupleRouting(estate, target->rel);

	MemoryContextSwitchTo(old_context);
	return checker;
}

void
haul_checker_end_rows(HaulChecker *checker)
{
	if (checker->seen != NULL)
		haul_keyset_release(checker->seen);
	checker->seen = NULL;
}

void
haul_checker_close(HaulChecker *checker)
{
	EState *estate = checker->estate;

	haul_checker_end_rows(checker);
	ExecResetTupleTable(estate->es_tupleTable, false);
	if (checker->routing != NULL)
		ExecCleanupTupleRouting(checker->modify_state, checker->routing);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	FreeExecutorState(estate);
}
