/*
 * builder.c
 *		Turn records into packed rows, by a plan.  Any process can do this.
 *
 * Each row's data is laid out as its group is parsed, a column at a time.  Then the
 * rows are checked, routed and packed one by one.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/guard.h"
#include "format/group.h"
#include "format/input.h"
#include "store/builder.h"
#include "store/packed.h"
#include "store/toast.h"
#include "value/codec.h"
#include "value/word.h"

/* Keeps it cheap to find the text of a run's last record again. */
#define MAX_RUN_ROWS 64

typedef struct Column
{
	const HaulColumnPlan *plan;
	HaulColumn parser;
	HaulInput *input; /* for a field that the codec's own input function cannot take */
	ExprState *expression;
} Column;

/* How far the rows of the group have got. */
typedef struct Progress
{
	int next_row;	 /* the first that is not in the batch yet */
	int current_row; /* the one to blame for an error */

	/* Sets of rows. */
	uint64 alive; /* not deferred */
	uint64 with_nulls;
	uint64 with_varlenas;

	int sequence_offsets[HAUL_MAX_GROUP_ROWS];
} Progress;

/* One row of the group, once it is parsed. */
typedef struct Row
{
	Datum *values;
	bool *isnull;
	char *data;
	char *end;
	uint16 infomask;
	int sequence_offset;
	int leaf;
} Row;

struct HaulBuilder
{
	const HaulPlan *plan;
	int ncolumns;
	int nstored;
	TupleDesc stored_desc;
	Column *columns;
	ExprState *filter;
	List *computed; /* the Columns that are mapped, and then those that are generated */
	List *checks;	/* ExprStates */
	bool rearranges; /* is a stored row not the same as a parsed one? */
	bool has_rules;	 /* anything to do between parsing and packing? */

	char *second_area; /* for laying a row out again */

	ExprContext *context;
	HaulGroup group;
	Progress progress;

	HaulBatch *batch;
	char *rows_end;
	char *keys; /* which join the batch at the end */
	Size keys_size;
	HaulRun *open_run; /* the last run, if it can take more rows */
};

typedef enum Outcome
{
	OUTCOME_BUILT,
	OUTCOME_FILTERED,
	OUTCOME_DEFERRED,
	OUTCOME_BATCH_FULL
} Outcome;

static void
prepare_column(HaulBuilder *builder, int index)
{
	const HaulPlan *plan = builder->plan;
	const HaulColumnPlan *source = &plan->columns[index];
	Column *column = &builder->columns[index];
	bool has_field = source->source == HAUL_COLUMN_FIELD;

	column->plan = source;
	column->expression = ExecInitExpr(source->expression, NULL);
	haul_column_init(
		&column->parser, &plan->dialect, has_field ? &source->format : NULL,
		TupleDescAttr(plan->desc, index), source->type, source->typmod, source->labels);

	if (has_field && !source->is_raw &&
		(OidIsValid(source->format.file_type) ||
		 haul_field_format_is_binary(&source->format)))
	{
		column->input = palloc(sizeof(HaulInput));
		haul_input_init(column->input, &source->format, source->type, source->typmod);
	}

	if (source->expression != NULL && IsA(source->expression, Const))
	{
		const Const *constant = (Const *) source->expression;

		if (!constant->constisnull)
			column->parser.codec.slack += (int) datumGetSize(
				constant->constvalue, constant->constbyval, constant->constlen);
	}

	if (source->source == HAUL_COLUMN_MAPPED)
		builder->computed = lcons(column, builder->computed);
	else if (source->source == HAUL_COLUMN_GENERATED)
		builder->computed = lappend(builder->computed, column);
	haul_group_add_column(&builder->group, &column->parser, source->field, index);
}

HaulBuilder *
haul_builder_create(const HaulPlan *plan)
{
	HaulBuilder *builder = palloc0(sizeof(HaulBuilder));

	builder->plan = plan;
	builder->ncolumns = plan->desc->natts;
	builder->nstored = plan->nstored;
	builder->stored_desc = CreateTemplateTupleDesc(plan->nstored);
	for (AttrNumber number = 1; number <= plan->nstored; number++)
		TupleDescCopyEntry(builder->stored_desc, number, plan->desc, number);
	builder->columns = palloc0(sizeof(Column) * builder->ncolumns);
	haul_group_init(&builder->group, &plan->dialect, plan->nfields, builder->ncolumns);
	for (int i = 0; i < builder->ncolumns; i++)
		prepare_column(builder, i);
	builder->checks = ExecInitExprList(plan->checks, NULL);
	builder->filter = ExecInitExpr(plan->filter, NULL);
	builder->rearranges =
		builder->computed != NIL || builder->nstored < builder->ncolumns;
	builder->has_rules =
		builder->rearranges || builder->checks != NIL || plan->router != NULL;

	builder->context = CreateStandaloneExprContext();
	builder->context->ecxt_scantuple =
		ExecStoreVirtualTuple(MakeSingleTupleTableSlot(plan->desc, &TTSOpsVirtual));
	if (builder->rearranges || plan->compresses)
		builder->second_area = palloc(HAUL_BATCH_CAPACITY);
	if (plan->nshapes > 0)
		builder->keys =
			palloc(HAUL_BATCH_CAPACITY + (Size) plan->nshapes * HAUL_QUICK_KEY_ROOM);
	return builder;
}

/* The put_* functions extend a row by one value, or return false to defer it. */

static bool
put_value(HaulGroup *group, const Column *column, int row)
{
	Datum value =
		column->parser.cells.values[(Size) row * column->parser.cells.values_stride];

	group->ends[row] = haul_codec_append(&column->parser.codec, value, group->ends[row],
										 group->limits[row]);
	return group->ends[row] != NULL;
}

/* The text has been decoded, and so may be longer than its field. */
static bool
put_text(HaulGroup *group, Column *column, int row, const HaulField *text)
{
	Datum *value =
		&column->parser.cells.values[(Size) row * column->parser.cells.values_stride];
	HaulCells cell = {.fields = text, .values = value, .ends = &group->ends[row]};

	if (column->input != NULL)
	{
		*value = haul_input_call(column->input, text);
		return put_value(group, column, row);
	}

	if (group->ends[row] + haul_codec_room(&column->parser.codec, text->len) <=
			group->limits[row] &&
		column->parser.codec.parse(&column->parser.codec, 1, &cell) == 0)
		return true;
	if (column->plan->is_raw)
		*value = PointerGetDatum(cstring_to_text_with_len(text->data, text->len));
	return (column->plan->is_raw ||
			haul_codec_input(&column->parser.codec, text->data, text->len, value)) &&
		   put_value(group, column, row);
}

/* The column's NULLs are dealt with together. */
static bool
put_null(HaulBuilder *builder, int row)
{
	builder->progress.with_nulls |= HAUL_ROW_BIT(row);
	return true;
}

/* For any cell but one that the native parser took as it was. */
static bool
put_other(HaulBuilder *builder, int index, int row)
{
	HaulGroup *group = &builder->group;
	Column *column = &builder->columns[index];
	Datum *value = &group->values[row * builder->ncolumns + index];
	HaulFieldMeaning meaning;
	HaulField field;
	bool isnull;

	switch (column->plan->source)
	{
		case HAUL_COLUMN_FIELD:
			field = group->records[row].fields[column->plan->field];
			meaning = haul_field_decode(&column->parser.decoder, &field);
			if (meaning == HAUL_FIELD_NULL)
				return put_null(builder, row);
			return meaning == HAUL_FIELD_VALUE && put_text(group, column, row, &field);
		case HAUL_COLUMN_DEFAULT:
			*value = ExecEvalExpr(column->expression, builder->context, &isnull);
			return isnull ? put_null(builder, row) : put_value(group, column, row);
		case HAUL_COLUMN_SEQUENCE:
			*value = Int64GetDatum(0);
			if (!put_value(group, column, row))
				return false;
			builder->progress.sequence_offsets[row] =
				(int) (group->ends[row] - group->starts[row]) -
				column->parser.codec.length;
			return true;
		default:
			return put_null(builder, row);
	}
}

/* Parses the rows that are not in the batch yet; after an error, all over again. */
static void
parse_group(HaulBuilder *builder)
{
	HaulGroup *group = &builder->group;
	uint64 with_nulls = 0;

	builder->progress.alive &= ~(HAUL_ROW_BIT(builder->progress.next_row) - 1);
	builder->progress.with_varlenas = 0;
	haul_group_clear(group);

	for (int i = 0; i < builder->ncolumns; i++)
	{
		Column *column = &builder->columns[i];
		HaulParsed parsed = haul_column_parse(&column->parser, builder->progress.alive);

		builder->progress.with_nulls = parsed.nulls;
		for (uint64 left = parsed.declined; left != 0; left &= left - 1)
		{
			builder->progress.current_row = pg_rightmost_one_pos64(left);
			if (!put_other(builder, i, builder->progress.current_row))
				builder->progress.alive &= ~HAUL_ROW_BIT(builder->progress.current_row);
		}

		haul_group_set_nulls(group, i, builder->progress.with_nulls);
		if (column->plan->not_null && column->plan->source < HAUL_COLUMN_MAPPED)
			builder->progress.alive &= ~builder->progress.with_nulls;
		if (column->parser.codec.length < 0)
			builder->progress.with_varlenas |= ~builder->progress.with_nulls;
		with_nulls |= builder->progress.with_nulls;
	}
	builder->progress.with_nulls = with_nulls;
}

/* Lays the row out anew from its values, none of which is in the second area. */
static bool
lay_out_again(HaulBuilder *builder, Row *row)
{
	row->data = row->end = builder->second_area;
	row->infomask = 0;
	for (int i = 0; i < builder->nstored; i++)
	{
		const Column *column = &builder->columns[i];

		if (row->isnull[i])
		{
			row->infomask |= HEAP_HASNULL;
			continue;
		}

		row->end = haul_codec_append(&column->parser.codec, row->values[i], row->end,
									 row->data + HAUL_BATCH_CAPACITY);
		if (row->end == NULL)
			return false;
		if (column->parser.codec.length < 0)
			row->infomask |= HEAP_HASVARWIDTH;
		if (column->plan->source == HAUL_COLUMN_SEQUENCE)
			row->sequence_offset =
				(int) (row->end - row->data) - column->parser.codec.length;
	}
	return true;
}

static bool
compute_columns(HaulBuilder *builder, Row *row)
{
	ListCell *cell;

	foreach(cell, builder->computed)
	{
		const Column *column = lfirst(cell);
		int i = (int) (column - builder->columns);

		row->values[i] =
			ExecEvalExpr(column->expression, builder->context, &row->isnull[i]);
		if (row->isnull[i] && column->plan->not_null)
			return false;
	}
	return lay_out_again(builder, row);
}

static inline void
show_row(HaulBuilder *builder, const Row *row)
{
	builder->context->ecxt_scantuple->tts_values = row->values;
	builder->context->ecxt_scantuple->tts_isnull = row->isnull;
}

static inline bool
passes_filter(HaulBuilder *builder, const Row *row)
{
	bool isnull;

	show_row(builder, row);
	return DatumGetBool(ExecEvalExpr(builder->filter, builder->context, &isnull)) &&
		   !isnull;
}

static inline bool
apply_rules(HaulBuilder *builder, Row *row)
{
	ListCell *cell;

	show_row(builder, row);
	if (builder->rearranges && !compute_columns(builder, row))
		return false;

	foreach(cell, builder->checks)
	{
		bool isnull;
		Datum passed = ExecEvalExpr(lfirst(cell), builder->context, &isnull);

		if (!isnull && !DatumGetBool(passed))
			return false;
	}

	if (builder->plan->router != NULL)
		row->leaf = haul_router_route(builder->plan->router, builder->context);
	return row->leaf != HAUL_NO_LEAF;
}

static inline int
header_len(const HaulBuilder *builder, const Row *row)
{
	return haul_packed_header_len(builder->nstored, row->infomask);
}

static inline bool
needs_toast(const HaulBuilder *builder, const Row *row)
{
	return haul_packed_needs_toast(builder->nstored, row->infomask,
								   row->end - row->data);
}

/* Compresses a row that needs TOAST; returns false if no page could hold it. */
static pg_noinline bool
prepare_large_row(HaulBuilder *builder, Row *row)
{
	const HaulPlan *plan = builder->plan;

	if (plan->compresses)
	{
		haul_toast_compress(builder->stored_desc, row->values, row->isnull,
							(int) (row->end - row->data),
							(int) TOAST_TUPLE_TARGET - header_len(builder, row));
		if (!lay_out_again(builder, row))
			return false;
	}
	return !plan->finishes ||
		   haul_toast_row_fits(builder->stored_desc, row->values, row->isnull);
}

static inline bool
has_room(const HaulBuilder *builder, Size row_size)
{
	const char *runs_start =
		(char *) haul_batch_run(builder->batch, builder->batch->nruns);

	return builder->rows_end + row_size + MAXIMUM_ALIGNOF + builder->keys_size <=
		   runs_start;
}

static inline HaulRun *
start_run(HaulBuilder *builder, int leaf, int sequence_offset)
{
	HaulBatch *batch = builder->batch;
	HaulRun *run = haul_batch_run(batch, batch->nruns++);

	*run = (HaulRun){.leaf = leaf,
					 .offset = batch->consumed,
					 .line = batch->lines,
					 .sequence_offset = sequence_offset};
	return run;
}

/* Returns their size, or 0 if the caller has to make them. */
static inline int
form_keys(const HaulBuilder *builder, const Row *row)
{
	const HaulPlan *plan = builder->plan;
	int total = 0;

	for (int i = 0; i < plan->nshapes; i++)
	{
		int size = haul_key_form(&plan->shapes[i], row->values, row->isnull,
								 builder->keys + builder->keys_size + total);

		if (unlikely(size == 0))
			return 0;
		total += size;
	}
	return total;
}

static inline Outcome
pack_row(HaulBuilder *builder, const Row *row)
{
	int keys_size = form_keys(builder, row);
	int data_len = (int) (row->end - row->data);
	HaulRun *run = builder->open_run;
	char *start = builder->rows_end;
	char *data;

	/* A row that no batch can hold is left to the caller. */
	if (unlikely(!has_room(builder, header_len(builder, row) + data_len +
										HAUL_SHORT_STRING + keys_size)))
		return builder->batch->nruns == 0 ? OUTCOME_DEFERRED : OUTCOME_BATCH_FULL;

	data = haul_packed_begin_row(start, builder->nstored, row->infomask, row->isnull,
								 data_len);
	builder->rows_end = haul_packed_end(haul_copy_padded(data, row->data, data_len));

	if (run == NULL || run->leaf != row->leaf || run->nrows == MAX_RUN_ROWS ||
		run->sequence_offset != row->sequence_offset ||
		(run->keys_size == 0) != (keys_size == 0))
		run = builder->open_run = start_run(builder, row->leaf, row->sequence_offset);
	run->nrows++;
	run->size += (int) (builder->rows_end - start);
	run->keys_size += keys_size;
	builder->keys_size += keys_size;
	run->needs_toast |= needs_toast(builder, row);
	builder->batch->nrows++;
	return OUTCOME_BUILT;
}

static inline Outcome
finish_row(HaulBuilder *builder, int number)
{
	const HaulGroup *group = &builder->group;
	Size first_cell = (Size) number * builder->ncolumns;
	Row row = {.values = group->values + first_cell,
			   .isnull = group->isnull + first_cell,
			   .data = group->starts[number],
			   .end = group->ends[number],
			   .infomask =
				   (builder->progress.with_nulls >> number & 1) * HEAP_HASNULL |
				   (builder->progress.with_varlenas >> number & 1) * HEAP_HASVARWIDTH,
			   .sequence_offset = builder->progress.sequence_offsets[number]};

	if (unlikely((builder->progress.alive & HAUL_ROW_BIT(number)) == 0))
		return OUTCOME_DEFERRED;
	if (builder->filter != NULL && !passes_filter(builder, &row))
		return OUTCOME_FILTERED;
	if ((builder->has_rules && !apply_rules(builder, &row)) ||
		(unlikely(needs_toast(builder, &row)) && !prepare_large_row(builder, &row)))
		return OUTCOME_DEFERRED;
	return pack_row(builder, &row);
}

/* Returns false if the batch fills up first. */
static bool
finish_group(HaulBuilder *builder)
{
	HaulGroup *group = &builder->group;

	for (; builder->progress.next_row < group->nrows; builder->progress.next_row++)
	{
		const HaulRecord *record = &group->records[builder->progress.next_row];
		Outcome outcome;

		builder->progress.current_row = builder->progress.next_row;
		outcome = finish_row(builder, builder->progress.next_row);
		if (outcome == OUTCOME_FILTERED)
			builder->batch->nfiltered++;
		else if (unlikely(outcome != OUTCOME_BUILT))
		{
			if (outcome == OUTCOME_BATCH_FULL || !has_room(builder, 0))
				return false;
			start_run(builder, HAUL_DEFERRED, 0);
		}

		if (unlikely(outcome != OUTCOME_BUILT || record->inner_lines > 0))
			builder->open_run = NULL;
		builder->batch->lines += 1 + record->inner_lines;
		builder->batch->consumed += record->len;
	}
	return true;
}

static void
build_rows(void *arg)
{
	HaulBuilder *builder = arg;
	HaulGroup *group = &builder->group;

	MemoryContextSwitchTo(builder->context->ecxt_per_tuple_memory);
	do
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(builder->context);
		if (builder->progress.next_row == group->nrows)
		{
			haul_group_next(group);
			builder->progress.next_row = 0;
			builder->progress.alive = group->regular;
		}
		parse_group(builder);
	} while (finish_group(builder) &&
			 builder->batch->consumed < builder->group.splitter.text.len);
}

void
haul_builder_run(HaulBuilder *builder, const HaulText *text, HaulBatch *batch)
{
	ErrorData *error;
	ErrorContextCallback *callbacks = error_context_stack;

	batch->consumed = batch->lines = batch->nrows = batch->nfiltered = batch->nruns = 0;
	builder->batch = batch;
	builder->rows_end = batch->rows;
	builder->keys_size = 0;
	builder->open_run = NULL;
	builder->progress.next_row = 0;
	haul_group_begin(&builder->group, text);

	/* The caller's position is that of other records. */
	error_context_stack = NULL;
	while ((error = haul_guard_run(build_rows, builder)) != NULL)
	{
		builder->progress.alive &= ~HAUL_ROW_BIT(builder->progress.current_row);
		haul_guard_forget(error);
	}
	error_context_stack = callbacks;

	batch->keys_offset = (int) MAXALIGN(builder->rows_end - batch->rows);
	if (builder->keys_size > 0)
		memcpy(batch->rows + batch->keys_offset, builder->keys, builder->keys_size);
}
