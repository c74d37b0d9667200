/*
 * statements.c
 *		Apply a load's records by SQL statements, one record at a time.
 *
 * This serves every target, since the server does all the checking.  A query first
 * tells whether the key is there, and whether an update would change anything.  The
 * work row's columns are the parameters.  A map that reads the row is part of the
 * UPDATE itself, so that no other session's change can come between.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_expr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"

#include "common/compat.h"
#include "keyed/applier.h"
#include "store/diversion.h"

typedef enum Kind
{
	KIND_FIND,
	KIND_COMPARE,
	KIND_INSERT,
	KIND_UPDATE,
	KIND_DELETE,
	NUMBER_OF_KINDS
} Kind;

typedef enum Finding
{
	FOUND_NOTHING,
	FOUND_SAME,
	FOUND_OTHER
} Finding;

typedef struct Statements
{
	HaulApplier base;
	const HaulShaping *shaping;
	const HaulTarget *target;
	HaulPosition *position;
	bool has_policies;
	bool is_distant;

	const Bitmapset *inserted; /* that the plans are for */
	const Bitmapset *updated;
	SPIPlanPtr plans[NUMBER_OF_KINDS]; /* each is made when it is first needed */
	MemoryContextCallback forgetter;

	ExprState **on_insert;
	ExprContext *context;
	ExprContext *routing;
	ParamListInfo parameters;
} Statements;

static Form_pg_attribute
attribute_of(const Statements *statements, int column)
{
	return TupleDescAttr(statements->shaping->desc, column);
}

static const char *
name_of(const Statements *statements, int column)
{
	return quote_identifier(NameStr(attribute_of(statements, column)->attname));
}

static Node *
make_parameter(const Statements *statements, int number)
{
	Form_pg_attribute attribute = attribute_of(statements, number - 1);
	Param *parameter = makeNode(Param);

	parameter->paramkind = PARAM_EXTERN;
	parameter->paramid = number;
	parameter->paramtype = attribute->atttypid;
	parameter->paramtypmod = attribute->atttypmod;
	parameter->paramcollid = attribute->attcollation;
	parameter->location = -1;
	return (Node *) parameter;
}

/* The parser is to find the target's columns, so that it asks for the right to them. */
static Node *
bind_variables(Node *node, void *argument)
{
	ParseState *state = argument;
	const Statements *statements = state->p_ref_hook_state;
	const Var *variable = (const Var *) node;
	ColumnRef *reference;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, bind_variables, state);
	if (variable->varno != INNER_VAR)
		return make_parameter(statements, variable->varattno);

	reference = makeNode(ColumnRef);
	reference->fields =
		list_make2(makeString("target"),
				   makeString(pstrdup(NameStr(
					   attribute_of(statements, variable->varattno - 1)->attname))));
	reference->location = -1;
	return transformExpr(state, (Node *) reference, state->p_expr_kind);
}

/* The numbers past the work row's stand for the maps of its columns. */
static Node *
resolve_number(ParseState *state, ParamRef *node)
{
	const Statements *statements = state->p_ref_hook_state;
	int column = node->number - statements->shaping->desc->natts - 1;

	return column < 0 ?
			   make_parameter(statements, node->number) :
			   bind_variables(statements->shaping->columns[column].unplanned, state);
}

static void
set_up_parser(ParseState *state, void *statements)
{
	state->p_paramref_hook = resolve_number;
	state->p_ref_hook_state = statements;
}

/* A cast would cut a string short, where an assignment refuses it. */
static char *
cast_for(const Statements *statements, int column, const char *value)
{
	int32 typmod = attribute_of(statements, column)->atttypmod;
	Oid type =
		getBaseTypeAndTypmod(attribute_of(statements, column)->atttypid, &typmod);
	char category = TypeCategory(type);

	if (category == TYPCATEGORY_STRING || category == TYPCATEGORY_BITSTRING ||
		category == TYPCATEGORY_ARRAY)
		typmod = -1;

	return psprintf(
		"CAST(%s AS %s)", value,
		format_type_extended(type, typmod,
							 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

static char *
new_value(const Statements *statements, int column)
{
	const HaulShaping *shaping = statements->shaping;
	int first =
		shaping->columns[column].on_update != NULL ? shaping->desc->natts + 1 : 1;

	return cast_for(statements, column, psprintf("$%d", first + column));
}

static bool
may_compare(const Statements *statements, int column)
{
	Oid relid = RelationGetRelid(statements->target->rel);

	return !contain_volatile_functions(
			   (Node *) statements->shaping->columns[column].on_update) &&
		   (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
			pg_attribute_aclcheck(relid, (AttrNumber) (column + 1), GetUserId(),
								  ACL_SELECT) == ACLCHECK_OK);
}

/* Is the row known to have the very bytes that the update would give it? */
static char *
is_unchanged(const Statements *statements)
{
	StringInfoData old;
	StringInfoData new;

	initStringInfo(&old);
	initStringInfo(&new);
	for (int i = -1; (i = bms_next_member(statements->updated, i)) >= 0;)
	{
		const char *comma = old.len > 0 ? ", " : "";

		if (!may_compare(statements, i))
			return "false";
		appendStringInfo(
			&old, "%s%s", comma,
			cast_for(statements, i, psprintf("target.%s", name_of(statements, i))));
		appendStringInfo(&new, "%s%s", comma, new_value(statements, i));
	}
	return psprintf("pg_catalog.record_image_eq(ROW(%s), ROW(%s))", old.data, new.data);
}

static char *
has_key(const Statements *statements)
{
	StringInfoData clause;
	ListCell *cell;

	initStringInfo(&clause);
	foreach(cell, statements->shaping->key)
	{
		int column = lfirst_int(cell) - 1;
		Oid type = attribute_of(statements, column)->atttypid;
		Oid equality = haul_rows_equality(statements->shaping->desc, column);

		appendStringInfoString(&clause, clause.len > 0 ? " AND " : "");
		generate_operator_clause(&clause,
								 psprintf("target.%s", name_of(statements, column)),
								 type, equality, psprintf("$%d", column + 1), type);
	}
	return clause.data;
}

static char *
write_insert(const Statements *statements)
{
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = -1; (i = bms_next_member(statements->inserted, i)) >= 0;)
	{
		appendStringInfo(&values, "%s$%d", names.len > 0 ? ", " : "", i + 1);
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 name_of(statements, i));
	}
	return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)",
					statements->target->name, names.data, values.data);
}

static char *
write_update(const Statements *statements)
{
	StringInfoData assignments;

	initStringInfo(&assignments);
	for (int i = -1; (i = bms_next_member(statements->updated, i)) >= 0;)
		appendStringInfo(&assignments, "%s%s = %s", assignments.len > 0 ? ", " : "",
						 name_of(statements, i), new_value(statements, i));
	return psprintf("UPDATE %s AS target SET %s WHERE %s AND NOT %s",
					statements->target->name, assignments.data, has_key(statements),
					is_unchanged(statements));
}

static char *
write_statement(const Statements *statements, Kind kind)
{
	const char *table = statements->target->name;

	if (kind == KIND_INSERT)
		return write_insert(statements);
	if (kind == KIND_UPDATE)
		return write_update(statements);
	if (kind == KIND_DELETE)
		return psprintf("DELETE FROM %s AS target WHERE %s", table,
						has_key(statements));
	return psprintf("SELECT pg_catalog.bool_and(%s) FROM %s AS target WHERE %s",
					kind == KIND_COMPARE ? is_unchanged(statements) : "false", table,
					has_key(statements));
}

typedef struct Execution
{
	SPIPlanPtr plan;
	ParamListInfo parameters;
} Execution;

static void
execute(void *arg)
{
	const Execution *execution = arg;

	if (SPI_execute_plan_with_paramlist(execution->plan, execution->parameters, false,
										0) < 0)
		elog(ERROR, "could not run a statement of a keyed load");
}

/* Returns whether it met any row. */
static bool
run(Statements *statements, Kind kind)
{
	MemoryContext context = CurrentMemoryContext;
	Execution execution;

	if (statements->plans[kind] == NULL)
	{
		SPIPlanPtr plan = SPI_prepare_params(write_statement(statements, kind),
											 set_up_parser, statements, 0);

		if (plan == NULL || SPI_keepplan(plan) != 0)
			elog(ERROR, "could not prepare a statement of a keyed load");
		statements->plans[kind] = plan;
	}
	execution = (Execution){statements->plans[kind], statements->parameters};
	if (statements->has_policies && statements->is_distant)
		haul_diversion_check(execution.plan, execute, &execution);
	else
		execute(&execution);
	MemoryContextSwitchTo(context);
	return SPI_processed > 0;
}

static Finding
look(Statements *statements, Kind query)
{
	bool isnull;
	bool is_same;

	run(statements, query);
	is_same = DatumGetBool(
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
	SPI_freetuptable(SPI_tuptable);
	return isnull ? FOUND_NOTHING : is_same ? FOUND_SAME : FOUND_OTHER;
}

static HaulChangeOutcome
change_rows(Statements *statements, bool deletes)
{
	Kind query = deletes ? KIND_FIND : KIND_COMPARE;
	Finding finding = look(statements, query);

	if (finding == FOUND_OTHER)
	{
		if (run(statements, deletes ? KIND_DELETE : KIND_UPDATE))
			return deletes ? HAUL_CHANGE_DELETED : HAUL_CHANGE_UPDATED;

		/* Was it another session, or did a trigger or a policy keep the row? */
		finding = look(statements, query);
	}

	if (finding == FOUND_SAME)
		return HAUL_CHANGE_UNCHANGED;
	return finding == FOUND_NOTHING || statements->has_policies ? HAUL_CHANGE_NO_ROW :
																  HAUL_CHANGE_DROPPED;
}

static void
set_parameter(Statements *statements, int column)
{
	const TupleTableSlot *row = statements->context->ecxt_scantuple;

	statements->parameters->params[column] =
		(ParamExternData){row->tts_values[column], row->tts_isnull[column],
						  PARAM_FLAG_CONST, attribute_of(statements, column)->atttypid};
}

static HaulChangeOutcome
insert_row(Statements *statements)
{
	TupleTableSlot *row = statements->context->ecxt_scantuple;

	for (int i = 0; i < statements->shaping->nstored; i++)
	{
		if (statements->on_insert[i] == NULL)
			continue;
		row->tts_values[i] = ExecEvalExpr(statements->on_insert[i], statements->context,
										  &row->tts_isnull[i]);
		set_parameter(statements, i);
	}
	haul_target_check_bound(statements->target, row, statements->routing);
	return run(statements, KIND_INSERT) ? HAUL_CHANGE_INSERTED : HAUL_CHANGE_DROPPED;
}

static HaulChangeOutcome
apply_record(Statements *statements, const HaulKeyedRecord *record)
{
	const TupleTableSlot *row = statements->context->ecxt_scantuple;
	HaulChangeOutcome outcome;

	haul_record_deform(record, row->tts_tupleDescriptor,
					   (HaulRow){row->tts_values, row->tts_isnull});
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
		set_parameter(statements, i);

	if (record->op == HAUL_OP_INSERT)
		return insert_row(statements);
	outcome = change_rows(statements, record->op == HAUL_OP_DELETE);
	return outcome == HAUL_CHANGE_NO_ROW && record->op == HAUL_OP_UPSERT ?
			   insert_row(statements) :
			   outcome;
}

static void
forget_plans(void *arg)
{
	Statements *statements = arg;

	for (int kind = 0; kind < NUMBER_OF_KINDS; kind++)
	{
		if (statements->plans[kind] != NULL)
			SPI_freeplan(statements->plans[kind]);
		statements->plans[kind] = NULL;
	}
}

static void
apply(HaulApplier *base, HaulAttempt *attempt)
{
	Statements *statements = (Statements *) base;

	if (attempt->inserted != statements->inserted)
		forget_plans(statements);
	statements->inserted = attempt->inserted;
	statements->updated = attempt->updated;

	SPI_connect();
	MemoryContextSwitchTo(statements->context->ecxt_per_tuple_memory);
	for (int i = 0; i < attempt->count; i++)
	{
		HaulKeyedRecord *record = attempt->records[i];

		CHECK_FOR_INTERRUPTS();
		if (record->tuple_len == 0)
			continue;
		ResetExprContext(statements->context);
		attempt->reached = i;
		haul_record_visit(record, statements->position);
		record->outcome = apply_record(statements, record);
	}
	SPI_finish();
}

HaulApplier *
haul_statements_create(const HaulWriterConfig *config, const HaulShaping *shaping)
{
	Statements *statements = palloc(sizeof(Statements));
	Oid relid = RelationGetRelid(config->target->rel);

	*statements = (Statements){
		.base = {.name = "sql", .apply = apply},
		.shaping = shaping,
		.target = config->target,
		.position = config->position,
		.has_policies = check_enable_rls(relid, InvalidOid, false) == RLS_ENABLED,
		.is_distant = haul_target_is_distant(relid),
		.forgetter = {forget_plans, statements},
		.on_insert = palloc(sizeof(ExprState *) * shaping->nstored),
		.context = CreateStandaloneExprContext(),
		.routing = CreateStandaloneExprContext(),
		.parameters = makeParamList(shaping->desc->natts)};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &statements->forgetter);

	statements->context->ecxt_scantuple =
		ExecStoreVirtualTuple(MakeSingleTupleTableSlot(shaping->desc, &TTSOpsVirtual));
	for (int i = 0; i < shaping->nstored; i++)
		statements->on_insert[i] = ExecInitExpr(shaping->columns[i].on_insert, NULL);
	return &statements->base;
}
