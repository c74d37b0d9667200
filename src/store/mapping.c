/*
 * mapping.c
 *		Fill a row of the target from a record or a draft, in the caller.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "store/mapping.h"
#include "store/rules.h"

/* A default such as now() has one value for the whole statement. */
static Expr *
evaluate_once(HaulMapping *mapping, Form_pg_attribute attribute, Expr *expression)
{
	bool isnull;
	Datum value = ExecEvalExprSwitchContext(ExecInitExpr(expression, NULL),
											mapping->context, &isnull);

	if (!isnull && attribute->attlen == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	else if (!isnull)
		value = datumCopy(value, attribute->attbyval, attribute->attlen);
	return (Expr *) makeConst(attribute->atttypid, attribute->atttypmod,
							  attribute->attcollation, attribute->attlen, value, isnull,
							  attribute->attbyval);
}

static void
prepare_default(HaulMapping *mapping, HaulMappedColumn *column)
{
	Expr *expression = haul_rules_plan_default(mapping->rel, column->attribute);

	if (expression == NULL)
		return;
	if (column->field < 0 && !contain_volatile_functions((Node *) expression))
		expression = evaluate_once(mapping, column->attribute, expression);

	column->default_value = expression;
	column->default_state = ExecInitExpr(expression, NULL);
	column->sequence = haul_sequence_from_default(expression);
	mapping->row_at_a_time |= haul_rules_may_query(expression);
}

static ExprState *
prepare_expression(HaulMapping *mapping, Expr *expression)
{
	mapping->row_at_a_time |= haul_rules_may_query(expression);
	return ExecInitExpr(expression, NULL);
}

static void
prepare_column(HaulMapping *mapping, HaulMappedColumn *column, const HaulTarget *target,
			   const HaulFieldFormat *format)
{
	Form_pg_attribute attribute = column->attribute;
	bool is_stored = attribute->attnum <= mapping->shaping->nstored;

	column->is_domain = get_typtype(attribute->atttypid) == TYPTYPE_DOMAIN;
	mapping->may_query |= haul_rules_type_may_query(attribute->atttypid);
	if (column->shaped->value != NULL)
	{
		column->value = prepare_expression(mapping, column->shaped->value);
		mapping->mapped = lappend(mapping->mapped, column);
		return;
	}
	if (column->field < 0)
	{
		/* An INSERT statement supplies the defaults itself, and so do keyed changes. */
		if (is_stored && !haul_mode_is_keyed(mapping->shaping->mode) &&
			(target->sql_reason == NULL || target->checks_bound ||
			 target->shards != NULL))
			prepare_default(mapping, column);
		return;
	}

	haul_decoder_init(&column->decoder, mapping->position->dialect, format);
	haul_input_init(&column->input, format, attribute->atttypid, attribute->atttypmod);

	mapping->has_fields = true;
	mapping->filter_has_fields |= column->shaped->turn == HAUL_TURN_FILTER;

	if (format->default_marker == NULL || !is_stored)
		return;
	if (mapping->rel->rd_rel->relkind == RELKIND_VIEW)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("option \"default\" cannot be used with a view"),
						errhint("Load the view's table, or leave the column out.")));
	prepare_default(mapping, column);
}

/* Even a stable function, which sees none of the load's rows, may need their shard. */
static bool
may_read_tables(const HaulMapping *mapping)
{
	List *expressions = list_make1(mapping->shaping->filter);

	for (int i = 0; i < mapping->shaping->desc->natts; i++)
	{
		const HaulMappedColumn *column = &mapping->columns[i];

		expressions = lappend(expressions, column->shaped->value);
		if (column->sequence == NULL)
			expressions = lappend(expressions, column->default_value);
	}
	return contain_mutable_functions((Node *) expressions);
}

HaulMapping *
haul_mapping_create(const HaulTarget *target, const HaulShaping *shaping,
					const HaulLayout *layout, const HaulFieldFormat *formats,
					HaulLobs *lobs, HaulPosition *position)
{
	HaulMapping *mapping = palloc0(sizeof(HaulMapping));
	TupleDesc stored = CreateTupleDescCopyConstr(RelationGetDescr(target->rel));
	TupleDesc desc = shaping->desc;

	mapping->rel = target->rel;
	mapping->shaping = shaping;
	mapping->layout = haul_header_copy_layout(layout);
	mapping->lobs = lobs;
	mapping->position = position;
	mapping->record.fields = palloc(sizeof(HaulField) * layout->nfields);
	mapping->record.max_fields = layout->nfields;
	mapping->context = CreateStandaloneExprContext();
	mapping->row = mapping->work = mapping->context->ecxt_scantuple =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	if (!haul_mode_is_keyed(shaping->mode))
	{
		mapping->row = MakeSingleTupleTableSlot(stored, &TTSOpsVirtual);
		mapping->row->tts_values = mapping->work->tts_values;
		mapping->row->tts_isnull = mapping->work->tts_isnull;
	}
	mapping->filter = prepare_expression(mapping, shaping->filter);
	mapping->op = prepare_expression(mapping, shaping->op);

	mapping->columns = palloc(sizeof(HaulMappedColumn) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		mapping->columns[i] = (HaulMappedColumn){.attribute = TupleDescAttr(desc, i),
												 .shaped = &shaping->columns[i],
												 .field = -1};
	for (int field = 0; field < layout->nfields; field++)
	{
		if (layout->columns[field] != InvalidAttrNumber)
			mapping->columns[layout->columns[field] - 1].field = field;
	}

	for (HaulMappedColumn *column = mapping->columns;
		 column < mapping->columns + desc->natts; column++)
	{
		if (!column->attribute->attisdropped && !column->attribute->attgenerated)
			prepare_column(mapping, column, target,
						   &formats[column - mapping->columns]);
	}
	mapping->may_query |= mapping->row_at_a_time ||
						  haul_rules_checks_may_query(stored) ||
						  (target->shards != NULL && may_read_tables(mapping));
	return mapping;
}

static void
set_default(HaulMapping *mapping, int index)
{
	const HaulMappedColumn *column = &mapping->columns[index];
	Datum *value = &mapping->work->tts_values[index];
	bool *isnull = &mapping->work->tts_isnull[index];

	*isnull = column->default_state == NULL;

	/* Through the block, if builders' rows have one, to keep the values in order. */
	if (column->sequence != NULL)
	{
		int64 number = haul_sequence_next(column->sequence, 1);

		*value = column->attribute->attlen == sizeof(int64) ?
					 Int64GetDatum(number) :
					 Int32GetDatum((int32) number);
	}
	else if (column->default_state != NULL)
		*value = ExecEvalExpr(column->default_state, mapping->context, isnull);
}

static void
enter_column(HaulMapping *mapping, const HaulMappedColumn *column, HaulField value)
{
	haul_position_enter_field(mapping->position, NameStr(column->attribute->attname),
							  value);
}

/* The position's value is the text, or has no data for NULL. */
static void
call_input_function(HaulMapping *mapping, int index)
{
	const HaulPosition *position = mapping->position;
	const HaulField *text = &position->value;
	HaulInput *input = &mapping->columns[index].input;

	mapping->work->tts_isnull[index] = text->data == NULL;
	mapping->work->tts_values[index] =
		text->data != NULL && haul_lobs_has_column(mapping->lobs, index) ?
			haul_lobs_value(mapping->lobs, index, text) :
			haul_input_call(input, text);
	if (input->format->makes_large_object && text->data != NULL &&
		position->objects != NULL)
		haul_objects_note(position->objects, position->source, position->line,
						  DatumGetObjectId(mapping->work->tts_values[index]));
}

static void
check_domain(HaulMapping *mapping, int index)
{
	HaulMappedColumn *column = &mapping->columns[index];

	domain_check(mapping->work->tts_values[index], mapping->work->tts_isnull[index],
				 column->attribute->atttypid, &column->domain_cache,
				 mapping->context->ecxt_per_query_memory);
}

static void
convert_field(HaulMapping *mapping, int index, Bitmapset **marked_default)
{
	HaulMappedColumn *column = &mapping->columns[index];
	HaulField field = mapping->record.fields[column->field];
	HaulFieldMeaning meaning;

	enter_column(mapping, column, field);
	meaning = haul_field_decode(&column->decoder, &field);
	mapping->position->value = meaning == HAUL_FIELD_VALUE ? field : (HaulField){0};
	if (meaning != HAUL_FIELD_DEFAULT)
		call_input_function(mapping, index);
	else if (column->shaped->is_needed)
		set_default(mapping, index);
	else
		*marked_default = bms_add_member(*marked_default, index);
}

static inline void
convert_drafted(HaulMapping *mapping, int index)
{
	const HaulMappedColumn *column = &mapping->columns[index];
	HaulField text = {0};

	if (column->drafted_as_text)
	{
		const char *value = DatumGetPointer(mapping->work->tts_values[index]);

		if (!mapping->work->tts_isnull[index])
			text = (HaulField){VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
		enter_column(mapping, column, text);
		mapping->position->raw_field = NULL;
		call_input_function(mapping, index);
	}
	else if (column->is_domain)
	{
		enter_column(mapping, column, text);
		check_domain(mapping, index);
	}
}

/* Makes the values of a turn, from the split record or else from the draft. */
static inline void
take_turn(HaulMapping *mapping, HaulTurn turn, bool is_draft,
		  Bitmapset **marked_default)
{
	ListCell *cell;

	for (int i = 0; mapping->has_fields && i < mapping->layout.nfields; i++)
	{
		int index = mapping->layout.columns[i] - 1;

		if (index < 0 || mapping->columns[index].shaped->turn != turn)
			continue;
		if (is_draft)
			convert_drafted(mapping, index);
		else
			convert_field(mapping, index, marked_default);
	}
	mapping->position->column = NULL;

	foreach(cell, mapping->mapped)
	{
		const HaulMappedColumn *column = lfirst(cell);
		int index = column->attribute->attnum - 1;

		if (column->shaped->turn != turn)
			continue;
		mapping->computing = NameStr(column->attribute->attname);
		mapping->work->tts_values[index] = ExecEvalExpr(
			column->value, mapping->context, &mapping->work->tts_isnull[index]);
		if (column->is_domain)
			check_domain(mapping, index);
		mapping->computing = NULL;
	}
}

static bool
passes_filter(HaulMapping *mapping, bool is_draft)
{
	bool isnull;

	take_turn(mapping, HAUL_TURN_FILTER, is_draft, NULL);
	return DatumGetBool(ExecEvalExpr(mapping->filter, mapping->context, &isnull)) &&
		   !isnull;
}

/* Returns whether the record deletes a row. */
static bool
read_key_and_op(HaulMapping *mapping, bool is_draft)
{
	int index = mapping->shaping->op_column - 1;
	bool isnull;
	Datum op;

	take_turn(mapping, HAUL_TURN_KEY, is_draft, NULL);
	if (mapping->op == NULL)
		return mapping->shaping->mode == HAUL_LOAD_DELETE;

	op = ExecEvalExpr(mapping->op, mapping->context, &isnull);
	mapping->work->tts_values[index] = CharGetDatum(haul_shaping_read_op(op, isnull));
	mapping->work->tts_isnull[index] = false;
	return DatumGetChar(mapping->work->tts_values[index]) == HAUL_OP_DELETE;
}

static void
finish_row(HaulMapping *mapping, bool is_draft)
{
	const HaulShaping *shaping = mapping->shaping;
	Bitmapset *marked_default = NULL;

	if (haul_mode_is_keyed(shaping->mode) && read_key_and_op(mapping, is_draft))
	{
		for (int i = 0; i < shaping->desc->natts; i++)
			mapping->work->tts_isnull[i] |= shaping->columns[i].turn == HAUL_TURN_REST;
		return;
	}

	/* Defaults come last, so that a record that is rejected uses none up. */
	take_turn(mapping, HAUL_TURN_REST, is_draft, &marked_default);
	for (int i = 0; i < shaping->desc->natts; i++)
	{
		if ((mapping->columns[i].field < 0 && mapping->columns[i].value == NULL &&
			 i < shaping->nstored) ||
			(marked_default != NULL && bms_is_member(i, marked_default)))
			set_default(mapping, i);
	}
}

/* The last row may have been materialized. */
static void
begin_row(HaulMapping *mapping)
{
	ExecStoreVirtualTuple(ExecClearTuple(mapping->row));
}

static void
give_record(HaulMapping *mapping, HaulRecord record)
{
	int index = mapping->shaping->record_column - 1;

	mapping->work->tts_values[index] = haul_shaping_record_value(&record);
	mapping->work->tts_isnull[index] = false;
}

/* A draft has this already. */
static void
give_doubt(HaulMapping *mapping)
{
	int index = mapping->shaping->doubt_column - 1;

	mapping->work->tts_values[index] =
		BoolGetDatum(haul_dialect_doubts_point(mapping->position->dialect));
	mapping->work->tts_isnull[index] = false;
}

HaulRecordFate
haul_mapping_from_record(HaulMapping *mapping)
{
	HaulPosition *position = mapping->position;
	HaulRecord *record = &mapping->record;
	bool is_whole;
	bool filters_first;

	haul_split_record(position->dialect, &position->text, position->offset, record);
	begin_row(mapping);
	if (mapping->shaping->record_column != InvalidAttrNumber)
		give_record(mapping, *record);
	if (mapping->shaping->doubt_column != InvalidAttrNumber)
		give_doubt(mapping);

	/* What reads only the record's bytes does not mind how many fields it has. */
	is_whole = record->fault == HAUL_FAULT_NONE && record->text_len > 0 &&
			   mapping->shaping->record_column != InvalidAttrNumber;
	filters_first = is_whole && mapping->filter != NULL && !mapping->filter_has_fields;
	if (filters_first && !passes_filter(mapping, false))
		return HAUL_RECORD_IS_FILTERED;

	if ((mapping->has_fields || !is_whole) &&
		!haul_position_check_record(position, record, &mapping->layout,
									mapping->shaping->desc))
		return HAUL_RECORD_IS_BLANK;
	if (!filters_first && mapping->filter != NULL && !passes_filter(mapping, false))
		return HAUL_RECORD_IS_FILTERED;

	finish_row(mapping, false);
	return HAUL_RECORD_IS_ROW;
}

static void
deform(HaulMapping *mapping, TupleDesc desc, const HaulPackedRow *packed)
{
	begin_row(mapping);
	heap_deform_tuple(haul_packed_to_tuple(packed), desc, mapping->work->tts_values,
					  mapping->work->tts_isnull);
}

HaulRecordFate
haul_mapping_from_draft(HaulMapping *mapping, TupleDesc draft_desc,
						const HaulPackedRow *draft)
{
	deform(mapping, draft_desc, draft);
	if (mapping->shaping->record_column != InvalidAttrNumber)
		give_record(mapping, haul_position_record(mapping->position));
	if (mapping->filter != NULL && !passes_filter(mapping, true))
		return HAUL_RECORD_IS_FILTERED;

	finish_row(mapping, true);
	return HAUL_RECORD_IS_ROW;
}

void
haul_mapping_from_finished(HaulMapping *mapping, const HaulPackedRow *row)
{
	deform(mapping, mapping->row->tts_tupleDescriptor, row);
}
