/*
 * rows.c
 *		Insert, update and delete single rows of a table or its partitions.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/nodeModifyTable.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "keyed/keyed.h"
#include "keyed/row_hash.h"
#include "keyed/rows.h"
#include "shard/citus.h"
#include "shard/shard.h"
#include "store/rules.h"
#include "store/target.h"

bool
haul_rows_is_catalog(Relation rel)
{
	return IsCatalogRelation(rel) ||
		   RelationGetNamespace(rel) == get_namespace_oid("haul", false);
}

void
haul_rows_check_relation(Relation rel)
{
	char kind = rel->rd_rel->relkind;
	const char *name = RelationGetRelationName(rel);

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		!haul_shard_is(RelationGetRelid(rel)))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot apply changes to \"%s\"", name),
						errdetail_relkind_not_supported(kind)));
	if (haul_rows_is_catalog(rel))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot apply changes to \"%s\", which is a catalog", name)));
}

HaulRowTable *
haul_rows_open(Oid relid)
{
	HaulRowTable *table = palloc0(sizeof(HaulRowTable));
	const char *extension;

	table->rel = relation_open(relid, RowExclusiveLock);
	haul_rows_check_relation(table->rel);
	extension = haul_target_diverting_extension(relid);
	if (extension != NULL && !haul_citus_has(relid))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot apply changes to \"%s\"",
						RelationGetRelationName(table->rel)),
				 errdetail("Extension %s may keep its rows elsewhere.", extension)));

	table->desc = CreateTupleDescCopyConstr(RelationGetDescr(table->rel));
	table->memory = CurrentMemoryContext;
	table->router = haul_router_create(table->rel);
	table->is_distant = haul_target_is_distant(relid);
	table->leaves = palloc0(sizeof(HaulRowLeaf *) * table->router->nleaves);
	table->context = CreateStandaloneExprContext();
	table->context->ecxt_scantuple =
		ExecStoreVirtualTuple(MakeSingleTupleTableSlot(table->desc, &TTSOpsVirtual));
	return table;
}

static void
match_columns(const HaulRowTable *table, HaulRowLeaf *leaf)
{
	Bitmapset **updated = haul_compat_updated_columns(leaf->estate);

	leaf->columns = palloc(sizeof(int) * table->desc->natts);
	for (int i = 0; i < table->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(table->desc, i);
		int number = column->attnum;

		if (leaf->rel != table->rel)
			number = get_attnum(RelationGetRelid(leaf->rel), NameStr(column->attname));
		leaf->columns[i] = column->attisdropped ? -1 : number - 1;
		if (!column->attisdropped && !column->attgenerated &&
			(table->updated == NULL || bms_is_member(i, table->updated)))
			*updated =
				bms_add_member(*updated, number - FirstLowInvalidHeapAttributeNumber);
	}
}

static HaulRowLeaf *
open_leaf(HaulRowTable *table, int number)
{
	MemoryContext old_context = MemoryContextSwitchTo(table->memory);
	HaulRowLeaf *leaf = palloc0(sizeof(HaulRowLeaf));

	leaf->number = number;
	leaf->rel = table_open(table->router->leaves[number], NoLock);
	haul_rows_check_relation(leaf->rel);

	leaf->estate = CreateExecutorState();
	haul_compat_init_insert_target(leaf->estate, leaf->rel);
	haul_compat_init_recheck(&leaf->recheck, leaf->estate);
	leaf->info = makeNode(ResultRelInfo);
	ExecInitResultRelation(leaf->estate, leaf->info, 1);
	ExecOpenIndices(leaf->info, false);

	/*
	 * An update may stand for a delete and an insert, so it must compute all generated
	 * columns.  The executor plans for that while it knows of no updated column.
	 */
	ExecGetExtraUpdatedCols(leaf->info, leaf->estate);
	match_columns(table, leaf);

	leaf->has_triggers = haul_rules_any_trigger_fires(leaf->rel, TRIGGER_TYPE_ROW);
	leaf->has_before_triggers =
		haul_rules_any_trigger_fires(leaf->rel, TRIGGER_TYPE_ROW | TRIGGER_TYPE_BEFORE);

	/* Else the executor would lock each row for them, and recheck it with no plan. */
	if (!leaf->has_triggers)
		leaf->info->ri_TrigDesc = NULL;
	leaf->found = table_slot_create(leaf->rel, &leaf->estate->es_tupleTable);
	leaf->row = ExecInitExtraTupleSlot(leaf->estate, RelationGetDescr(leaf->rel),
									   &TTSOpsVirtual);
	MemoryContextSwitchTo(old_context);
	return leaf;
}

HaulRowLeaf *
haul_rows_leaf(HaulRowTable *table, int number)
{
	if (unlikely(table->leaves[number] == NULL))
		table->leaves[number] = open_leaf(table, number);
	return table->leaves[number];
}

void
haul_rows_close(HaulRowTable *table)
{
	for (int i = 0; i < table->router->nleaves; i++)
	{
		HaulRowLeaf *leaf = table->leaves[i];

		if (leaf == NULL)
			continue;
		EvalPlanQualEnd(&leaf->recheck);
		ExecResetTupleTable(leaf->estate->es_tupleTable, false);
		ExecCloseResultRelations(leaf->estate);
		ExecCloseRangeTableRelations(leaf->estate);
		FreeExecutorState(leaf->estate);
		table_close(leaf->rel, NoLock);
	}
	table_close(table->rel, NoLock);
}

HaulRowLeaf *
haul_rows_route(HaulRowTable *table, HaulRow row)
{
	ExprContext *context = table->context;
	int number;

	haul_rows_point_slot(context->ecxt_scantuple, row);
	number = haul_router_route(table->router, context);
	return number == HAUL_NO_LEAF ? NULL : haul_rows_leaf(table, number);
}

void
haul_rows_prepare_order(const HaulRowTable *table, int column, bool abbreviates,
						SortSupport support)
{
	Form_pg_attribute attribute = TupleDescAttr(table->desc, column);

	*support = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
								 .ssup_collation = attribute->attcollation,
								 .abbreviate = abbreviates};
	PrepareSortSupportFromOrderingOp(
		lookup_type_cache(attribute->atttypid, TYPECACHE_LT_OPR)->lt_opr, support);
}

void
haul_rows_prepare_key(const HaulRowTable *table, const Bitmapset *columns,
					  HaulKeyOrder *order)
{
	order->ncolumns = 0;
	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
	{
		haul_rows_prepare_order(table, column, false, &order->support[order->ncolumns]);
		order->columns[order->ncolumns++] = column;
	}
}

static inline bool
is_short(Datum value)
{
	return VARATT_IS_SHORT(DatumGetPointer(value)) &&
		   !VARATT_IS_EXTERNAL(DatumGetPointer(value));
}

Oid
haul_rows_equality(TupleDesc desc, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, column);
	Oid equality = lookup_type_cache(attribute->atttypid, TYPECACHE_EQ_OPR)->eq_opr;

	if (!OidIsValid(equality))
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_FUNCTION),
			 errmsg(
				 "column %s cannot be part of the key, since type %s has no equality",
				 quote_identifier(NameStr(attribute->attname)),
				 format_type_be(attribute->atttypid))));
	return equality;
}

HaulRow
haul_rows_null_row(TupleDesc desc)
{
	Datum *values = palloc0((sizeof(Datum) + sizeof(bool)) * desc->natts);

	return (HaulRow){values, memset(values + desc->natts, true, desc->natts)};
}

bool
haul_rows_is_same(TupleDesc desc, int column, HaulRow a, HaulRow b)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, column);

	if (a.isnull[column] || b.isnull[column])
		return a.isnull[column] == b.isnull[column];
	if (attribute->attlen == -1 && is_short(a.values[column]) &&
		is_short(b.values[column]))
	{
		const char *first = DatumGetPointer(a.values[column]);
		const char *second = DatumGetPointer(b.values[column]);

		return *first == *second && memcmp(first, second, VARSIZE_SHORT(first)) == 0;
	}
	return datum_image_eq(a.values[column], b.values[column], attribute->attbyval,
						  attribute->attlen);
}

void
haul_rows_read_found(const HaulRowTable *table, const HaulRowLeaf *leaf, HaulRow row)
{
	slot_getallattrs(leaf->found);
	for (int i = 0; i < table->desc->natts; i++)
	{
		int own = leaf->columns[i];

		row.isnull[i] = own < 0 || leaf->found->tts_isnull[own];
		row.values[i] = own < 0 ? (Datum) 0 : leaf->found->tts_values[own];
	}
}

HaulRowLeaf *
haul_rows_place(HaulRowTable *table, HaulRow row)
{
	HaulRowLeaf *leaf = haul_rows_route(table, row);
	TupleTableSlot *slot;

	if (leaf == NULL)
		ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
						errmsg("no partition of relation \"%s\" found for row",
							   RelationGetRelationName(table->rel)),
						errdetail("The row has %s.",
								  haul_router_describe_miss(table->router, table->rel,
															table->context)),
						errtable(table->rel)));

	/* One that the load itself has created would edit the row after its inspection. */
	if (unlikely(leaf->has_before_triggers) && table->hides_rows)
		haul_keyed_give_up();

	slot = ExecClearTuple(leaf->row);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	for (int i = 0; i < table->desc->natts; i++)
	{
		if (leaf->columns[i] >= 0)
		{
			slot->tts_values[leaf->columns[i]] = row.values[i];
			slot->tts_isnull[leaf->columns[i]] = row.isnull[i];
		}
	}
	ExecStoreVirtualTuple(slot);
	slot->tts_tableOid = RelationGetRelid(leaf->rel);
	return leaf;
}

HaulRowLeaf *
haul_rows_check(HaulRowTable *table, HaulRow row)
{
	HaulRowLeaf *leaf = haul_rows_place(table, row);
	const TupleConstr *constraints = RelationGetDescr(leaf->rel)->constr;

	if (constraints == NULL)
		return leaf;
	if (constraints->has_generated_stored)
		ExecComputeStoredGenerated(leaf->info, leaf->estate, leaf->row, CMD_INSERT);
	ExecConstraints(leaf->info, leaf->row, leaf->estate);
	ResetPerTupleExprContext(leaf->estate);
	return leaf;
}

static MemoryContext
begin_write(HaulRowLeaf *leaf)
{
	leaf->estate->es_output_cid = GetCurrentCommandId(true);
	leaf->estate->es_snapshot = GetActiveSnapshot();
	if (leaf->has_triggers)
		AfterTriggerBeginQuery();

	/* A trigger keeps what it makes in the current context for later rows. */
	return MemoryContextSwitchTo(leaf->has_triggers ?
									 leaf->estate->es_query_cxt :
									 GetPerTupleMemoryContext(leaf->estate));
}

static void
end_write(HaulRowLeaf *leaf, MemoryContext old_context)
{
	if (leaf->has_triggers)
		AfterTriggerEndQuery(leaf->estate);
	MemoryContextSwitchTo(old_context);
	ResetPerTupleExprContext(leaf->estate);
	if (leaf->has_triggers)
		haul_rows_advance();
}

static bool
note_new_row(HaulRowTable *table, const HaulRowLeaf *leaf)
{
	ListCell *cell;

	/* A trigger may have kept it from being stored. */
	if (!ItemPointerIsValid(&leaf->row->tts_tid))
		return false;
	table->last_stored = (HaulRowAddress){leaf->number, leaf->row->tts_tid};
	foreach(cell, leaf->hashes)
		haul_row_hash_add(lfirst(cell), leaf->row);
	return true;
}

static bool
insert_placed(HaulRowTable *table, HaulRowLeaf *leaf)
{
	MemoryContext old_context = begin_write(leaf);
	bool is_stored;

	ExecSimpleRelationInsert(leaf->info, leaf->estate, leaf->row);
	is_stored = note_new_row(table, leaf);
	end_write(leaf, old_context);
	return is_stored;
}

bool
haul_rows_insert(HaulRowTable *table, HaulRow row)
{
	return insert_placed(table, haul_rows_place(table, row));
}

void
haul_rows_delete(HaulRowLeaf *leaf)
{
	MemoryContext old_context = begin_write(leaf);

	ExecSimpleRelationDelete(leaf->info, leaf->estate, &leaf->recheck, leaf->found);
	end_write(leaf, old_context);
}

bool
haul_rows_update(HaulRowTable *table, HaulRowLeaf *leaf, HaulRow row)
{
	HaulRowLeaf *destination = haul_rows_place(table, row);
	MemoryContext old_context;
	bool is_stored;

	if (destination != leaf)
	{
		haul_rows_delete(leaf);
		return insert_placed(table, destination);
	}

	old_context = begin_write(leaf);
	ExecSimpleRelationUpdate(leaf->info, leaf->estate, &leaf->recheck, leaf->found,
							 leaf->row);
	is_stored = note_new_row(table, leaf);
	end_write(leaf, old_context);
	return is_stored;
}

void
haul_rows_advance(void)
{
	CommandCounterIncrement();
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}
