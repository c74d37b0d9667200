/*
 * conduit.c
 *		Append through a view, or under row security, by the bulk writer.
 *
 * It does for each row what the server's rewriter would add to an INSERT: it moves the
 * view's columns to their places, fills in the defaults, and checks the policies.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rls.h"

#include "common/compat.h"
#include "keyed/conduit.h"
#include "keyed/policies.h"
#include "keyed/view.h"
#include "store/rules.h"

#define NOT_GIVEN (-1)

typedef struct Column
{
	int source;				  /* the target's column, from 0, or NOT_GIVEN */
	ExprState *default_state; /* NULL until it is needed, which takes rights */
} Column;

typedef struct Conduit
{
	HaulWriter base;
	HaulWriter *bulk;
	HaulTarget *table;
	const HaulView *view; /* or NULL */
	Column *columns;	  /* the table's */
	EState *estate;
	ResultRelInfo *checked; /* has the policies' checks */
	TupleTableSlot *row;
} Conduit;

static inline bool
takes_default(Form_pg_attribute attribute)
{
	return !attribute->attisdropped && !attribute->attgenerated;
}

static void
set_layout(HaulWriter *base, const HaulLayout *layout)
{
	Conduit *conduit = (Conduit *) base;
	MemoryContext old_context = MemoryContextSwitchTo(conduit->estate->es_query_cxt);
	Bitmapset *given = haul_header_loaded_columns(layout);
	Relation rel = conduit->table->rel;
	int natts = RelationGetNumberOfAttributes(rel);

	for (int i = 0; i < natts; i++)
		conduit->columns[i].source = NOT_GIVEN;
	for (int number = -1; (number = bms_next_member(given, number)) >= 0;)
		conduit
			->columns[conduit->view != NULL ? conduit->view->columns[number - 1] :
											  number - 1]
			.source = number - 1;

	for (int i = 0; i < natts; i++)
	{
		Column *column = &conduit->columns[i];
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), i);

		if (column->source == NOT_GIVEN && column->default_state == NULL &&
			takes_default(attribute))
			column->default_state =
				ExecInitExpr(haul_rules_plan_default(rel, attribute), NULL);
	}
	MemoryContextSwitchTo(old_context);
	conduit->bulk->set_layout(conduit->bulk, &(HaulLayout){0});
}

static void
take_state(Conduit *conduit)
{
	conduit->base.rows_loaded = conduit->bulk->rows_loaded;
	conduit->base.flush_due = conduit->bulk->flush_due;
}

static void
add_row(HaulWriter *base, TupleTableSlot *given)
{
	Conduit *conduit = (Conduit *) base;
	ExprContext *context = GetPerTupleExprContext(conduit->estate);
	TupleTableSlot *row = ExecClearTuple(conduit->row);

	ResetExprContext(context);
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		const Column *column = &conduit->columns[i];

		row->tts_isnull[i] =
			column->source == NOT_GIVEN || given->tts_isnull[column->source];
		if (column->source != NOT_GIVEN)
			row->tts_values[i] = given->tts_values[column->source];
		else if (column->default_state != NULL)
			row->tts_values[i] = ExecEvalExprSwitchContext(
				column->default_state, context, &row->tts_isnull[i]);
	}
	ExecStoreVirtualTuple(row);

	ExecWithCheckOptions(WCO_RLS_INSERT_CHECK, conduit->checked, row, conduit->estate);
	conduit->bulk->add_row(conduit->bulk, row);
	take_state(conduit);
}

static void
expect_queries(HaulWriter *base)
{
	HaulWriter *bulk = ((Conduit *) base)->bulk;

	bulk->expect_queries(bulk);
}

static void
flush(HaulWriter *base, bool everything)
{
	Conduit *conduit = (Conduit *) base;

	conduit->bulk->flush(conduit->bulk, everything);
	take_state(conduit);
}

/* The bulk writer's note stays behind, since it may tell of rows that are hidden. */
static void
finish(HaulWriter *base)
{
	Conduit *conduit = (Conduit *) base;

	conduit->bulk->finish(conduit->bulk);
	take_state(conduit);
	haul_target_close(conduit->table);
	FreeExecutorState(conduit->estate);
}

/* The bulk writer fires only AFTER ROW triggers for a part of a statement. */
static bool
has_other_trigger(Relation rel)
{
	const TriggerDesc *triggers = rel->trigdesc;

	return triggers != NULL &&
		   (triggers->trig_insert_before_statement ||
			triggers->trig_insert_after_statement || triggers->trig_insert_new_table);
}

/* Planning may inline the function that seems to, but can fail where it is not needed.
 */
static bool
default_may_query(Relation rel, Form_pg_attribute attribute)
{
	return haul_rules_may_query(
			   (Expr *) build_column_default(rel, attribute->attnum)) &&
		   haul_rules_may_query(haul_rules_plan_default(rel, attribute));
}

/* Might a default or a constraint look at the rows that the load has so far? */
static bool
rules_may_query(Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	bool may_query = haul_rules_checks_may_query(desc);

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (takes_default(attribute))
			may_query |= default_may_query(rel, attribute) ||
						 haul_rules_type_may_query(attribute->atttypid);
	}
	return may_query;
}

/* Returns false if only a statement can check them. */
static bool
plan_policies(Conduit *conduit, Relation rel)
{
	ResultRelInfo *checked = conduit->checked;
	ListCell *cell;

	checked->ri_WithCheckOptions = haul_policies_list_insert_checks(rel);
	foreach(cell, checked->ri_WithCheckOptions)
	{
		Node *condition = lfirst_node(WithCheckOption, cell)->qual;

		if (!haul_policies_need_only_row(RelationGetDescr(rel), condition))
			return false;
		checked->ri_WithCheckOptionExprs = lappend(
			checked->ri_WithCheckOptionExprs,
			ExecInitQual(list_make1(expression_planner((Expr *) condition)), NULL));
	}
	return true;
}

static bool
suits(Conduit *conduit, const HaulShaping *shaping)
{
	const HaulTarget *table = conduit->table;
	Relation rel = table->rel;

	return table->sql_reason == NULL && table->keys_to_itself == 0 &&
		   rel->rd_rules == NULL && !has_other_trigger(rel) && !rules_may_query(rel) &&
		   (conduit->view != NULL ||
			(haul_target_grants_all(rel, GetUserId(), shaping->mode) &&
			 plan_policies(conduit, rel)));
}

HaulWriter *
haul_conduit_create(const HaulWriterConfig *config, const HaulShaping *shaping)
{
	Conduit *conduit = palloc0(sizeof(Conduit));
	HaulWriterConfig own = *config;
	Oid relid = RelationGetRelid(config->target->rel);

	if (config->target->rel->rd_rel->relkind == RELKIND_VIEW)
	{
		conduit->view = haul_view_resolve(relid, shaping);
		if (conduit->view == NULL || conduit->view->has_check_option)
			return NULL;
		relid = conduit->view->table;
	}
	else if (check_enable_rls(relid, InvalidOid, false) != RLS_ENABLED ||
			 haul_mode_leaves_pending(config->target->index_mode))
		return NULL;

	own.target = conduit->table = haul_target_open_behind(relid, config->target);
	conduit->checked = makeNode(ResultRelInfo);
	conduit->checked->ri_RelationDesc = conduit->table->rel;
	if (!suits(conduit, shaping))
	{
		haul_target_close(conduit->table);
		return NULL;
	}

	/* Whether it could lock the table would tell whether that is empty. */
	own.never_locks = own.is_part = true;
	conduit->bulk = haul_bulk_writer_create(&own);
	conduit->columns =
		palloc0(sizeof(Column) * RelationGetNumberOfAttributes(conduit->table->rel));
	conduit->estate = CreateExecutorState();
	conduit->row = MakeSingleTupleTableSlot(
		CreateTupleDescCopyConstr(RelationGetDescr(conduit->table->rel)),
		&TTSOpsVirtual);
	conduit->base = (HaulWriter){.name = conduit->bulk->name,
								 .set_layout = set_layout,
								 .expect_queries = expect_queries,
								 .add_row = add_row,
								 .flush = flush,
								 .finish = finish};
	return &conduit->base;
}
