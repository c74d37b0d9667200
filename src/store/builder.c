/*
 * builder.c
 *		Turn records into packed rows, by a plan.  Any process can do this.
 *
 * Records are taken in groups.  Each row of a group has a slice of a work area,
 * in which its data is laid out as the group is parsed, a column at a time.  Then
 * the rows are checked, routed and packed one by one.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/guard.h"
#include "format/field.h"
#include "store/builder.h"
#include "store/packed.h"
#include "store/toast.h"
#include "value/codec.h"
#include "value/word.h"

/* Keeps it cheap to find the text of a run's last record again. */
#define MAX_RUN_ROWS 64

/* A set of rows is one word, and a group's fields should stay in the cache. */
#define MAX_GROUP_ROWS 64
#define MAX_GROUP_CELLS 1024

/* Most of it is never touched, as slices allow for the worst case. */
#define WORK_AREA_SIZE (8 * HAUL_MAX_CHUNK_SIZE)

/* In each slice, for values that are far larger than their text. */
#define SPARE_ROOM 1024

#define ROW_BIT(number) (UINT64CONST(1) << (number))

typedef struct Column
{
	const HaulColumnPlan *plan;
	HaulCodec codec;
	HaulCells cells;
	ExprState *expression;
} Column;

typedef struct RowGroup
{
	int nrows;
	int next_row;	 /* the first that is not in the batch yet */
	int current_row; /* the one to blame for an error */

	/* Sets of rows. */
	uint64 alive; /* not deferred */
	uint64 with_nulls;
	uint64 with_varlenas;

	HaulRecord records[MAX_GROUP_ROWS];
	char *starts[MAX_GROUP_ROWS];
	char *ends[MAX_GROUP_ROWS];
	char *limits[MAX_GROUP_ROWS]; /* beyond which there is room for native parsers */
	int sequence_offsets[MAX_GROUP_ROWS];
	Datum *values; /* row after row */
	bool *isnull;
} RowGroup;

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
	Column *columns;
	List *checks; /* ExprStates */
	bool has_generated;
	bool has_rules; /* anything to do between parsing and packing? */

	int group_capacity;
	int growth; /* of the record, in the worst case of native parsing */
	int slack;
	char *work_area;
	char *second_area; /* for laying a row out again */

	HaulDecoder decoder;
	ExprContext *context;
	RowGroup group;

	HaulBatch *batch;
	char *rows_end;
	char *keys; /* which join the batch at the end */
	Size keys_size;
	HaulRun *open_run; /* the last run, if it can take more rows */
	HaulSplitter splitter;
};

typedef enum Outcome
{
	OUTCOME_BUILT,
	OUTCOME_DEFERRED,
	OUTCOME_BATCH_FULL
} Outcome;

static void
prepare_group(HaulBuilder *builder)
{
	RowGroup *group = &builder->group;
	int nfields = builder->plan->nfields;
	int capacity = MAX_GROUP_CELLS / Max(nfields, builder->ncolumns);
	HaulField *fields;

	builder->group_capacity = capacity = Min(Max(capacity, 1), MAX_GROUP_ROWS);
	fields = palloc(sizeof(HaulField) * nfields * capacity);
	for (int i = 0; i < capacity; i++, fields += nfields)
		group->records[i] = (HaulRecord){.fields = fields, .max_fields = nfields};
	group->values = palloc0(sizeof(Datum) * builder->ncolumns * capacity);
	group->isnull = palloc(sizeof(bool) * builder->ncolumns * capacity);
}

static void
prepare_column(HaulBuilder *builder, int index)
{
	const HaulPlan *plan = builder->plan;
	const HaulColumnPlan *source = &plan->columns[index];
	Column *column = &builder->columns[index];
	RowGroup *group = &builder->group;

	column->plan = source;
	column->expression = ExecInitExpr(source->expression, NULL);
	column->cells = (HaulCells){.fields = group->records[0].fields + source->field,
								.fields_stride = plan->nfields,
								.values = group->values + index,
								.values_stride = builder->ncolumns,
								.ends = group->ends,
								.special_lengths = haul_field_special_lengths(
									&plan->dialect, &source->options)};
	haul_codec_init(&column->codec, TupleDescAttr(plan->desc, index), source->type,
					source->typmod, source->labels);

	if (source->expression != NULL && IsA(source->expression, Const))
	{
		const Const *constant = (Const *) source->expression;

		if (!constant->constisnull)
			column->codec.slack += (int) datumGetSize(
				constant->constvalue, constant->constbyval, constant->constlen);
	}

	builder->has_generated |= source->source == HAUL_COLUMN_GENERATED;
	builder->growth = Max(builder->growth, column->codec.growth);
	builder->slack = Min(builder->slack + column->codec.slack, WORK_AREA_SIZE);
}

HaulBuilder *
haul_builder_create(const HaulPlan *plan)
{
	HaulBuilder *builder = palloc0(sizeof(HaulBuilder));

	builder->plan = plan;
	builder->ncolumns = plan->desc->natts;
	builder->columns = palloc0(sizeof(Column) * builder->ncolumns);
	prepare_group(builder);
	for (int i = 0; i < builder->ncolumns; i++)
		prepare_column(builder, i);
	builder->checks = ExecInitExprList(plan->checks, NULL);
	builder->has_rules =
		builder->has_generated || builder->checks != NIL || plan->router != NULL;

	haul_decoder_init(&builder->decoder, &plan->dialect);
	builder->context = CreateStandaloneExprContext();
	builder->context->ecxt_scantuple =
		ExecStoreVirtualTuple(MakeSingleTupleTableSlot(plan->desc, &TTSOpsVirtual));
	builder->work_area = palloc(WORK_AREA_SIZE);
	if (builder->has_generated || plan->compresses)
		builder->second_area = palloc(HAUL_BATCH_CAPACITY);
	if (plan->nshapes > 0)
		builder->keys =
			palloc(HAUL_BATCH_CAPACITY + (Size) plan->nshapes * HAUL_QUICK_KEY_ROOM);
	return builder;
}

/* Splits the next records, and gives each that may make a row its slice. */
static void
start_group(HaulBuilder *builder)
{
	HaulSplitter *splitter = &builder->splitter;
	RowGroup *group = &builder->group;
	Size used = 0;
	uint64 alive = 0;
	int count = 0;

	/* Stopping at half, a record is deferred only if it needs the other half. */
	for (; count < builder->group_capacity && splitter->offset < splitter->text.len &&
		   used < WORK_AREA_SIZE / 2;
		 count++)
	{
		HaulRecord *record = &group->records[count];
		Size native;

		haul_splitter_next(splitter, record);
		native = MAXALIGN((Size) record->len * builder->growth + builder->slack);
		if (unlikely(record->fault != HAUL_FAULT_NONE ||
					 record->nfields != record->max_fields ||
					 used + 2 * native + SPARE_ROOM > WORK_AREA_SIZE ||
					 ((record->pending & HAUL_FIELD_UNVERIFIED) &&
					  !haul_field_verify_record(&builder->decoder, record))))
			continue;

		alive |= ROW_BIT(count);
		group->starts[count] = builder->work_area + used;
		group->limits[count] = group->starts[count] + native + SPARE_ROOM;
		used += 2 * native + SPARE_ROOM;
	}

	group->nrows = count;
	group->next_row = 0;
	group->alive = alive;
}

/* The put_* functions extend a row by one value, or return false to defer it. */

static bool
put_value(RowGroup *group, const Column *column, int row)
{
	Datum value = column->cells.values[(Size) row * column->cells.values_stride];

	group->ends[row] =
		haul_codec_append(&column->codec, value, group->ends[row], group->limits[row]);
	return group->ends[row] != NULL;
}

/* The text has been decoded, and so may be longer than its field. */
static bool
put_text(RowGroup *group, Column *column, int row, const HaulField *text)
{
	Datum *value = &column->cells.values[(Size) row * column->cells.values_stride];
	HaulCells cell = {.fields = text, .values = value, .ends = &group->ends[row]};

	if (group->ends[row] + haul_codec_room(&column->codec, text->len) <=
			group->limits[row] &&
		column->codec.parse(&column->codec, 1, &cell) == 0)
		return true;
	return haul_codec_input(&column->codec, text->data, text->len, value) &&
		   put_value(group, column, row);
}

static bool
put_null(HaulBuilder *builder, int index, int row)
{
	const HaulColumnPlan *plan = builder->columns[index].plan;

	builder->group.isnull[row * builder->ncolumns + index] = true;
	builder->group.with_nulls |= ROW_BIT(row);
	return !plan->not_null || plan->source == HAUL_COLUMN_GENERATED;
}

/* For any cell but one that the native parser took as it was. */
static bool
put_other(HaulBuilder *builder, int index, int row)
{
	RowGroup *group = &builder->group;
	Column *column = &builder->columns[index];
	Datum *value = &group->values[row * builder->ncolumns + index];
	HaulFieldMeaning meaning;
	HaulField field;
	bool isnull;

	switch (column->plan->source)
	{
		case HAUL_COLUMN_FIELD:
			field = group->records[row].fields[column->plan->field];
			meaning =
				haul_field_decode(&builder->decoder, &column->plan->options, &field);
			if (meaning == HAUL_FIELD_NULL)
				return put_null(builder, index, row);
			return meaning == HAUL_FIELD_VALUE && put_text(group, column, row, &field);
		case HAUL_COLUMN_DEFAULT:
			*value = ExecEvalExpr(column->expression, builder->context, &isnull);
			return isnull ? put_null(builder, index, row) :
							put_value(group, column, row);
		case HAUL_COLUMN_SEQUENCE:
			*value = Int64GetDatum(0);
			if (!put_value(group, column, row))
				return false;
			group->sequence_offsets[row] =
				(int) (group->ends[row] - group->starts[row]) - column->codec.length;
			return true;
		default:
			return put_null(builder, index, row);
	}
}

/* Parses the rows that are not in the batch yet; after an error, all over again. */
static void
parse_group(HaulBuilder *builder)
{
	RowGroup *group = &builder->group;
	uint64 with_nulls = 0;

	group->alive &= ~(ROW_BIT(group->next_row) - 1);
	group->with_varlenas = 0;
	memcpy(group->ends, group->starts, sizeof(char *) * group->nrows);
	memset(group->isnull, false, sizeof(bool) * builder->ncolumns * group->nrows);

	for (int i = 0; i < builder->ncolumns; i++)
	{
		Column *column = &builder->columns[i];
		uint64 left = column->codec.parse(&column->codec, group->alive, &column->cells);

		for (group->with_nulls = 0; left != 0; left &= left - 1)
		{
			group->current_row = pg_rightmost_one_pos64(left);
			if (!put_other(builder, i, group->current_row))
				group->alive &= ~ROW_BIT(group->current_row);
		}

		if (column->codec.length < 0)
			group->with_varlenas |= ~group->with_nulls;
		with_nulls |= group->with_nulls;
	}
	group->with_nulls = with_nulls;
}

/* Lays the row out anew from its values, none of which is in the second area. */
static bool
lay_out_again(HaulBuilder *builder, Row *row)
{
	row->data = row->end = builder->second_area;
	row->infomask = 0;
	for (int i = 0; i < builder->ncolumns; i++)
	{
		const Column *column = &builder->columns[i];

		if (row->isnull[i])
		{
			row->infomask |= HEAP_HASNULL;
			continue;
		}

		row->end = haul_codec_append(&column->codec, row->values[i], row->end,
									 row->data + HAUL_BATCH_CAPACITY);
		if (row->end == NULL)
			return false;
		if (column->codec.length < 0)
			row->infomask |= HEAP_HASVARWIDTH;
		if (column->plan->source == HAUL_COLUMN_SEQUENCE)
			row->sequence_offset = (int) (row->end - row->data) - column->codec.length;
	}
	return true;
}

static bool
generate_columns(HaulBuilder *builder, Row *row)
{
	for (int i = 0; i < builder->ncolumns; i++)
	{
		const Column *column = &builder->columns[i];

		if (column->plan->source != HAUL_COLUMN_GENERATED)
			continue;
		row->values[i] =
			ExecEvalExpr(column->expression, builder->context, &row->isnull[i]);
		if (row->isnull[i] && column->plan->not_null)
			return false;
	}
	return lay_out_again(builder, row);
}

static inline bool
apply_rules(HaulBuilder *builder, Row *row)
{
	ListCell *cell;

	builder->context->ecxt_scantuple->tts_values = row->values;
	builder->context->ecxt_scantuple->tts_isnull = row->isnull;
	if (builder->has_generated && !generate_columns(builder, row))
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
	return haul_packed_header_len(builder->ncolumns, row->infomask);
}

static inline bool
needs_toast(const HaulBuilder *builder, const Row *row)
{
	return haul_packed_needs_toast(builder->ncolumns, row->infomask,
								   row->end - row->data);
}

/* Compresses a row that needs TOAST; returns false if no page could hold it. */
static pg_noinline bool
prepare_large_row(HaulBuilder *builder, Row *row)
{
	const HaulPlan *plan = builder->plan;

	if (plan->compresses)
	{
		haul_toast_compress(plan->desc, row->values, row->isnull,
							(int) (row->end - row->data),
							(int) TOAST_TUPLE_TARGET - header_len(builder, row));
		if (!lay_out_again(builder, row))
			return false;
	}
	return !plan->finishes || haul_toast_row_fits(plan->desc, row->values, row->isnull);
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

	data = haul_packed_begin_row(start, builder->ncolumns, row->infomask, row->isnull,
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
	const RowGroup *group = &builder->group;
	Size first_cell = (Size) number * builder->ncolumns;
	Row row = {.values = group->values + first_cell,
			   .isnull = group->isnull + first_cell,
			   .data = group->starts[number],
			   .end = group->ends[number],
			   .infomask = (group->with_nulls >> number & 1) * HEAP_HASNULL |
						   (group->with_varlenas >> number & 1) * HEAP_HASVARWIDTH,
			   .sequence_offset = group->sequence_offsets[number]};

	if (unlikely((group->alive & ROW_BIT(number)) == 0) ||
		(builder->has_rules && !apply_rules(builder, &row)) ||
		(unlikely(needs_toast(builder, &row)) && !prepare_large_row(builder, &row)))
		return OUTCOME_DEFERRED;
	return pack_row(builder, &row);
}

/* Returns false if the batch fills up first. */
static bool
finish_group(HaulBuilder *builder)
{
	RowGroup *group = &builder->group;

	for (; group->next_row < group->nrows; group->next_row++)
	{
		const HaulRecord *record = &group->records[group->next_row];
		Outcome outcome;

		group->current_row = group->next_row;
		outcome = finish_row(builder, group->next_row);
		if (unlikely(outcome != OUTCOME_BUILT))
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
	const RowGroup *group = &builder->group;

	MemoryContextSwitchTo(builder->context->ecxt_per_tuple_memory);
	do
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(builder->context);
		if (group->next_row == group->nrows)
			start_group(builder);
		parse_group(builder);
	} while (finish_group(builder) &&
			 builder->batch->consumed < builder->splitter.text.len);
}

void
haul_builder_run(HaulBuilder *builder, const HaulText *text, HaulBatch *batch)
{
	ErrorData *error;
	ErrorContextCallback *callbacks = error_context_stack;

	batch->consumed = batch->lines = batch->nrows = batch->nruns = 0;
	builder->batch = batch;
	builder->rows_end = batch->rows;
	builder->keys_size = 0;
	builder->open_run = NULL;
	builder->group.next_row = builder->group.nrows = 0;
	haul_splitter_begin(&builder->splitter, &builder->plan->dialect, text);

	/* The caller's position is that of other records. */
	error_context_stack = NULL;
	while ((error = haul_guard_run(build_rows, builder)) != NULL)
	{
		builder->group.alive &= ~ROW_BIT(builder->group.current_row);
		haul_guard_forget(error);
	}
	error_context_stack = callbacks;

	batch->keys_offset = (int) MAXALIGN(builder->rows_end - batch->rows);
	if (builder->keys_size > 0)
		memcpy(batch->rows + batch->keys_offset, builder->keys, builder->keys_size);
}
