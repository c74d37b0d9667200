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

static void
prepare_column(HaulMapping *mapping, HaulMappedColumn *column, const HaulTarget *target,
			   const HaulFieldFormat *format)
{
	Form_pg_attribute attribute = column->attribute;

	column->is_domain = get_typtype(attribute->atttypid) == TYPTYPE_DOMAIN;
	mapping->may_query |= haul_rules_type_may_query(attribute->atttypid);
	if (column->field < 0)
	{
		/* An INSERT statement supplies the defaults itself. */
		if (target->sql_reason == NULL || target->checks_bound)
			prepare_default(mapping, column);
		return;
	}

	haul_decoder_init(&column->decoder, mapping->position->dialect, format);
	haul_input_init(&column->input, format, attribute->atttypid, attribute->atttypmod);

	if (format->default_marker == NULL)
		return;
	if (mapping->rel->rd_rel->relkind == RELKIND_VIEW)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("option \"default\" cannot be used with a view"),
						errhint("Load the view's table, or leave the column out.")));
	prepare_default(mapping, column);
}

HaulMapping *
haul_mapping_create(const HaulTarget *target, const HaulLayout *layout,
					const HaulFieldFormat *formats, HaulLobs *lobs,
					HaulPosition *position)
{
	HaulMapping *mapping = palloc0(sizeof(HaulMapping));
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(target->rel));

	mapping->rel = target->rel;
	mapping->layout = haul_header_copy_layout(layout);
	mapping->lobs = lobs;
	mapping->position = position;
	mapping->record.fields = palloc(sizeof(HaulField) * layout->nfields);
	mapping->record.max_fields = layout->nfields;
	mapping->context = CreateStandaloneExprContext();
	mapping->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);

	mapping->columns = palloc(sizeof(HaulMappedColumn) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		mapping->columns[i] =
			(HaulMappedColumn){.attribute = TupleDescAttr(desc, i), .field = -1};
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
	mapping->may_query |= mapping->row_at_a_time || haul_rules_checks_may_query(desc);
	return mapping;
}

static void
set_default(HaulMapping *mapping, int index)
{
	const HaulMappedColumn *column = &mapping->columns[index];
	Datum *value = &mapping->row->tts_values[index];
	bool *isnull = &mapping->row->tts_isnull[index];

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

/* Defaults come last, so that a record that is rejected uses none up. */
static void
finish_row(HaulMapping *mapping, const Bitmapset *marked_default)
{
	mapping->position->column = NULL;
	for (int i = 0; i < mapping->row->tts_tupleDescriptor->natts; i++)
	{
		if (mapping->columns[i].field < 0 ||
			(marked_default != NULL && bms_is_member(i, marked_default)))
			set_default(mapping, i);
	}
	ExecStoreVirtualTuple(mapping->row);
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

	mapping->row->tts_isnull[index] = text->data == NULL;
	mapping->row->tts_values[index] =
		text->data != NULL && haul_lobs_has_column(mapping->lobs, index) ?
			haul_lobs_value(mapping->lobs, index, text) :
			haul_input_call(input, text);
	if (input->format->makes_large_object && text->data != NULL &&
		position->objects != NULL)
		haul_objects_note(position->objects, position->source, position->line,
						  DatumGetObjectId(mapping->row->tts_values[index]));
}

bool
haul_mapping_from_record(HaulMapping *mapping)
{
	HaulPosition *position = mapping->position;
	HaulRecord *record = &mapping->record;
	Bitmapset *marked_default = NULL;

	haul_split_record(position->dialect, &position->text, position->offset, record);
	if (!haul_position_check_record(position, record, &mapping->layout,
									mapping->row->tts_tupleDescriptor))
		return false;

	ExecClearTuple(mapping->row);
	for (int i = 0; i < record->nfields; i++)
	{
		int index = mapping->layout.columns[i] - 1;
		HaulField field = record->fields[i];
		HaulFieldMeaning meaning;

		if (index < 0)
			continue;

		enter_column(mapping, &mapping->columns[index], field);
		meaning = haul_field_decode(&mapping->columns[index].decoder, &field);
		mapping->position->value = meaning == HAUL_FIELD_VALUE ? field : (HaulField){0};
		if (meaning == HAUL_FIELD_DEFAULT)
			marked_default = bms_add_member(marked_default, index);
		else
			call_input_function(mapping, index);
	}

	finish_row(mapping, marked_default);
	return true;
}

static void
deform(HaulMapping *mapping, TupleDesc desc, const HaulPackedRow *packed)
{
	ExecClearTuple(mapping->row);
	heap_deform_tuple(haul_packed_to_tuple(packed), desc, mapping->row->tts_values,
					  mapping->row->tts_isnull);
}

void
haul_mapping_from_draft(HaulMapping *mapping, TupleDesc draft_desc,
						const HaulPackedRow *draft)
{
	TupleTableSlot *row = mapping->row;

	deform(mapping, draft_desc, draft);
	for (int i = 0; i < mapping->layout.nfields; i++)
	{
		int index = mapping->layout.columns[i] - 1;
		HaulMappedColumn *column;
		HaulField text = {0};

		if (index < 0)
			continue;

		column = &mapping->columns[index];
		if (column->drafted_as_text)
		{
			const char *value = DatumGetPointer(row->tts_values[index]);

			if (!row->tts_isnull[index])
				text = (HaulField){VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
			enter_column(mapping, column, text);
			mapping->position->raw_field = NULL;
			call_input_function(mapping, index);
		}
		else if (column->is_domain)
		{
			enter_column(mapping, column, text);
			domain_check(row->tts_values[index], row->tts_isnull[index],
						 column->attribute->atttypid, &column->domain_cache,
						 mapping->context->ecxt_per_query_memory);
		}
	}
	finish_row(mapping, NULL);
}

void
haul_mapping_from_finished(HaulMapping *mapping, const HaulPackedRow *row)
{
	deform(mapping, mapping->row->tts_tupleDescriptor, row);
	ExecStoreVirtualTuple(mapping->row);
}
