/*
 * scan.c
 *		Turn a foreign table's files into rows.
 *
 * A group of records is parsed natively, a column at a time: first the columns that
 * filters test, and then the others for only the rows that pass.  Whatever the native
 * parsers decline waits until its row's turn.  So errors come in the order of the
 * file, and no LOB file is opened for a row that is not returned.
 */
#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/guard.h"
#include "fdw/scan.h"
#include "format/input.h"
#include "store/portable.h"
#include "store/position.h"

/* One that is asked for, and is in the file. */
typedef struct Column
{
	int number;
	int field;
	HaulColumn parser;
	HaulInput input;
	ExprState *default_value;
	bool is_pure;
	bool is_parsed;
	uint64 declined;
} Column;

struct HaulRowScan
{
	const HaulForeignTable *table;
	TupleDesc desc;
	HaulDescription *description;
	const Bitmapset *wanted;
	List *filters;
	List *name_filters;
	HaulFiles files;
	HaulPosition position;
	ExprContext *context; /* its memory is for one row */
	bool has_started;
	bool has_restarted;

	/* Generated columns, their expressions, and the row that those are given. */
	List *generated;
	List *generators;
	TupleTableSlot *slot;

	/* These change with the layout. */
	MemoryContext layout_memory;
	HaulLayout layout;
	HaulGroup group;
	int ncolumns;
	Column *columns;
	Column **by_number;
	Bitmapset *fieldless; /* metadata, and what the file's header does not name */

	HaulSpan span;
	Datum file_name;
	bool is_counted; /* if not, lines count from the start of the span */
	int64 next_line;
	int64 next_record;
	int64 lines[HAUL_MAX_GROUP_ROWS];
	int64 records[HAUL_MAX_GROUP_ROWS];
	uint64 left;	/* rows of the group that may yet be returned */
	uint64 awkward; /* those with anything declined or untested */
	int row;

	int64 filtered;
	int64 skipped;
};

/* What is to be done for the current row: a column, or if that is NULL the record. */
typedef struct Step
{
	HaulRowScan *scan;
	Column *column;
	bool is_row;
} Step;

static ExprState *
prepare_default(const HaulRowScan *scan, int number)
{
	return ExecInitExpr(
		expression_planner((Expr *) build_column_default(scan->table->rel, number + 1)),
		NULL);
}

/*
 * Is the server's input function all that runs, so that an error leaves nothing held?
 */
static bool
is_pure(const HaulRowScan *scan, int number)
{
	Oid type = TupleDescAttr(scan->desc, number)->atttypid;
	const HaulFieldFormat *format = &scan->description->formats[number];

	return format->default_marker == NULL && format->lob_dir == NULL &&
		   !OidIsValid(format->file_type) &&
		   (type < FirstNormalObjectId ? haul_portable_type(type) : type_is_enum(type));
}

static void
prepare_column(HaulRowScan *scan, int field)
{
	int number = scan->layout.columns[field] - 1;
	Form_pg_attribute attribute = TupleDescAttr(scan->desc, number);
	const HaulFieldFormat *format = &scan->description->formats[number];
	Column *column = scan->by_number[number] = &scan->columns[scan->ncolumns++];
	bool is_enum = type_is_enum(attribute->atttypid);

	if (format->makes_large_object)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("a query cannot create large objects for column \"%s\"",
							   NameStr(attribute->attname)),
						errhint("Declare the column as bytea, or use haul.load.")));

	column->number = number;
	column->field = field;
	column->is_pure = is_pure(scan, number);
	haul_input_init(&column->input, format, attribute->atttypid, attribute->atttypmod);
	haul_column_init(&column->parser, scan->position.dialect, format, attribute,
					 column->input.is_domain ? InvalidOid :
					 is_enum				 ? ANYENUMOID :
											   attribute->atttypid,
					 attribute->atttypmod,
					 is_enum ? haul_codec_enum_labels(attribute->atttypid) : NIL);
	haul_group_add_column(&scan->group, &column->parser, field, number);

	if (format->default_marker != NULL)
		column->default_value = prepare_default(scan, number);
}

static void
set_layout(HaulRowScan *scan, const HaulLayout *layout)
{
	HaulSplitter *splitter = &scan->group.splitter;
	MemoryContext old_context;

	if (scan->columns != NULL && haul_header_same_fields(layout, &scan->layout))
		return;

	MemoryContextReset(scan->layout_memory);
	old_context = MemoryContextSwitchTo(scan->layout_memory);
	scan->layout = haul_header_copy_layout(layout);
	scan->ncolumns = 0;
	scan->columns = palloc0(sizeof(Column) * bms_num_members(scan->wanted));
	scan->by_number = palloc0(sizeof(Column *) * scan->desc->natts);
	scan->fieldless = bms_copy(scan->wanted);
	haul_group_init(&scan->group, scan->position.dialect, layout->nfields,
					scan->desc->natts);

	for (int field = 0; field < layout->nfields; field++)
	{
		int number = layout->columns[field] - 1;

		if (number < 0 || !bms_is_member(number, scan->wanted) ||
			scan->table->metadata[number] != HAUL_METADATA_NONE)
			continue;
		prepare_column(scan, field);
		scan->fieldless = bms_del_member(scan->fieldless, number);
	}

	/* Spare fields are always looked at, to see that they are blank. */
	splitter->nwanted = scan->ncolumns + layout->separation.spare_fields;
	splitter->wanted = splitter->nwanted <= layout->nfields / 2 ?
						   palloc(sizeof(int) * splitter->nwanted) :
						   NULL;
	for (int i = 0; splitter->wanted != NULL && i < splitter->nwanted; i++)
		splitter->wanted[i] = i < scan->ncolumns ?
								  scan->columns[i].field :
								  layout->nfields - splitter->nwanted + i;
	MemoryContextSwitchTo(old_context);
}

/* In a file that is split, the lines before a span are counted only for an error. */
static void
run_at_position(HaulRowScan *scan, void (*work)(void *argument), void *argument)
{
	HaulPosition *position = &scan->position;
	ErrorContextCallback callback = {error_context_stack, haul_position_describe,
									 position};
	MemoryContext context = CurrentMemoryContext;
	ErrorData *error;

	if (scan->is_counted)
	{
		error_context_stack = &callback;
		work(argument);
		error_context_stack = callback.previous;
		return;
	}

	PG_TRY();
	{
		work(argument);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		if (error->sqlerrcode != ERRCODE_QUERY_CANCELED)
		{
			position->line +=
				haul_files_count_lines(&scan->files, position->text.position);
			error->context = psprintf("%s%s%s", haul_position_text(position),
									  error->context != NULL ? "\n" : "",
									  error->context != NULL ? error->context : "");
		}
		ReThrowError(error);
	}
	PG_END_TRY();
}

static void
read_header(void *argument)
{
	HaulRowScan *scan = argument;
	HaulLayout layout = haul_description_begin_source(scan->description, &scan->span);

	set_layout(scan, &layout);
	scan->layout.has_header = layout.has_header;
}

static void
report_too_long(void *argument)
{
	HaulRowScan *scan = argument;

	haul_position_report_too_long(&scan->position, &scan->span, scan->files.source,
								  scan->next_line);
}

/* A rescan would say the same again. */
static bool
tells_of_lines(const HaulRowScan *scan)
{
	return !scan->has_restarted &&
		   scan->table->options->log_verbosity != HAUL_LOG_SILENT;
}

/* Returns false if the span has no record for us. */
static bool
begin_file(HaulRowScan *scan)
{
	HaulPosition *position = &scan->position;
	MemoryContext old_context = MemoryContextSwitchTo(scan->files.memory);

	scan->file_name = CStringGetTextDatum(scan->files.current.items->label);
	MemoryContextSwitchTo(old_context);

	scan->next_record = 0;
	run_at_position(scan, read_header, scan);
	if (scan->files.is_claimed && tells_of_lines(scan))
		haul_top_report_titles(&scan->span.top, scan->files.current.items->label,
							   scan->next_line);
	if (scan->layout.has_header && haul_dialect_has_lines(position->dialect))
		scan->next_line += 1 + haul_position_record(position).inner_lines;
	return !scan->layout.has_header && scan->files.is_claimed;
}

static bool
next_span(HaulRowScan *scan)
{
	HaulPosition *position = &scan->position;
	HaulSpan *span = &scan->span;

	while (haul_files_next(&scan->files, span))
	{
		scan->is_counted = span->kind == HAUL_SPAN_FIRST || !scan->files.is_split;
		if (span->kind == HAUL_SPAN_FIRST || span->text.position == 1 ||
			!scan->is_counted)
			scan->next_line = span->lines_skipped + 1;

		haul_position_set_line(position, scan->files.source, scan->next_line);
		position->text = span->text;
		position->offset = 0;
		if (span->kind == HAUL_SPAN_TOO_LONG)
			run_at_position(scan, report_too_long, scan);
		if (span->kind != HAUL_SPAN_FIRST || begin_file(scan))
		{
			haul_group_begin(&scan->group, &span->text);
			return true;
		}
		ResetExprContext(scan->context);
	}
	return false;
}

static void
parse_column(HaulRowScan *scan, Column *column)
{
	HaulGroup *group = &scan->group;
	HaulParsed parsed = haul_column_parse(&column->parser, scan->left & group->regular);

	/* A domain has its say on a NULL too. */
	if (column->input.is_domain)
		parsed.declined |= parsed.nulls;
	else
		haul_group_set_nulls(group, column->number, parsed.nulls);

	column->is_parsed = true;
	column->declined = parsed.declined | ~group->regular;
	scan->awkward |= column->declined;
}

static bool
is_numbered(const HaulRowScan *scan, const HaulRecord *record)
{
	const HaulDialect *dialect = scan->position.dialect;

	return dialect->framing == HAUL_FRAMING_DELIMITED ?
			   !haul_split_is_skipped(dialect, record, scan->layout.nfields) :
			   record->text_len > 0 || record->fault != HAUL_FAULT_LEFT_OUT;
}

static void
number_rows(HaulRowScan *scan)
{
	const HaulGroup *group = &scan->group;

	for (int row = 0; row < group->nrows; row++)
	{
		const HaulRecord *record = &group->records[row];

		scan->lines[row] = scan->next_line;
		scan->next_line += 1 + record->inner_lines;
		scan->next_record +=
			(group->regular & HAUL_ROW_BIT(row)) != 0 || is_numbered(scan, record);
		scan->records[row] = scan->next_record;
	}
}

static void
parse_group(HaulRowScan *scan)
{
	HaulGroup *group = &scan->group;
	ListCell *cell;

	haul_group_next(group);
	haul_group_clear(group);
	number_rows(scan);
	scan->left = PG_UINT64_MAX >> (HAUL_MAX_GROUP_ROWS - group->nrows);
	scan->awkward = ~group->regular;
	for (int i = 0; i < scan->ncolumns; i++)
		scan->columns[i].is_parsed = false;

	/* A row that one filter must wait for is not shown to the next. */
	foreach(cell, scan->filters)
	{
		HaulFilter *filter = lfirst(cell);
		Column *column = scan->by_number[filter->column];
		uint64 failed;

		if (column == NULL)
			scan->awkward = PG_UINT64_MAX;
		else if (!column->is_parsed)
			parse_column(scan, column);

		filter->untested = scan->awkward;
		failed = haul_filter_test(filter, group, scan->left & ~filter->untested);
		scan->left &= ~failed;
		scan->filtered += pg_popcount64(failed);
	}

	for (int i = 0; i < scan->ncolumns && scan->left != 0; i++)
	{
		if (!scan->columns[i].is_parsed)
			parse_column(scan, &scan->columns[i]);
	}
}

static void
take_step(void *argument)
{
	Step *step = argument;
	HaulRowScan *scan = step->scan;
	HaulGroup *group = &scan->group;
	HaulPosition *position = &scan->position;
	HaulRecord *record = &group->records[scan->row];
	Column *column = step->column;
	HaulFieldMeaning meaning;
	HaulField field;
	int cell;

	if (column == NULL)
	{
		step->is_row =
			haul_position_check_record(position, record, &scan->layout, scan->desc);
		return;
	}

	cell = scan->row * group->ncolumns + column->number;
	field = record->fields[column->field];
	haul_position_enter_field(
		position, NameStr(TupleDescAttr(scan->desc, column->number)->attname), field);
	meaning = haul_field_decode(&column->parser.decoder, &field);
	position->value = meaning == HAUL_FIELD_VALUE ? field : (HaulField){0};

	group->isnull[cell] = meaning != HAUL_FIELD_VALUE;
	if (meaning == HAUL_FIELD_DEFAULT && column->default_value != NULL)
		group->values[cell] =
			ExecEvalExpr(column->default_value, scan->context, &group->isnull[cell]);
	else
		group->values[cell] = haul_input_call(&column->input, &position->value);
}

static void
take_step_at_position(void *step)
{
	HaulRowScan *scan = ((Step *) step)->scan;
	HaulPosition *position = &scan->position;

	position->line = scan->lines[scan->row];
	position->offset =
		(int) (scan->group.records[scan->row].data - position->text.data);
	position->column = NULL;
	run_at_position(scan, take_step, step);
}

static void
skip_row(HaulRowScan *scan, ErrorData *error)
{
	const HaulOptions *options = scan->table->options;

	if (options->log_verbosity == HAUL_LOG_VERBOSE)
		ereport(NOTICE,
				(errmsg("skipping a row: %s", error->message),
				 errdetail_internal("%s", haul_position_text(&scan->position))));

	if (++scan->skipped > options->reject_limit && options->reject_limit > 0)
	{
		error->message = psprintf("more rows are bad than reject_limit (" INT64_FORMAT
								  ") allows: %s",
								  options->reject_limit, error->message);
		ReThrowError(error);
	}
}

/* Returns false if the value is bad, and the row is skipped for that. */
static bool
resolve(HaulRowScan *scan, Column *column)
{
	Step step = {scan, column};
	ErrorData *error = NULL;

	if (column == NULL || (column->declined & HAUL_ROW_BIT(scan->row)) == 0)
		return true;
	column->declined &= ~HAUL_ROW_BIT(scan->row);

	if (!scan->table->options->ignores_errors)
		take_step_at_position(&step);
	else if (column->is_pure)
		error = haul_guard_run_pure(take_step_at_position, &step);
	else
		error = haul_guard_run(take_step_at_position, &step);

	if (error != NULL)
		skip_row(scan, error);
	return error == NULL;
}

static Datum
fieldless_value(const HaulRowScan *scan, int number, bool *isnull)
{
	HaulMetadata metadata = scan->table->metadata[number];

	*isnull = metadata == HAUL_METADATA_NONE;
	return metadata == HAUL_METADATA_FILENAME ? scan->file_name :
												Int64GetDatum(scan->records[scan->row]);
}

/* Does what the group's parsing had to leave, as far as it takes to keep the row. */
static bool
admit_awkward_row(HaulRowScan *scan)
{
	HaulGroup *group = &scan->group;
	uint64 bit = HAUL_ROW_BIT(scan->row);
	Step step = {scan, NULL, true};
	ListCell *cell;

	if ((group->regular & bit) == 0)
		take_step_at_position(&step);

	foreach(cell, step.is_row ? scan->filters : NIL)
	{
		HaulFilter *filter = lfirst(cell);
		int place = scan->row * group->ncolumns + filter->column;

		if ((filter->untested & bit) == 0)
			continue;
		if (!resolve(scan, scan->by_number[filter->column]))
			return false;
		if (scan->by_number[filter->column] == NULL)
			group->values[place] =
				fieldless_value(scan, filter->column, &group->isnull[place]);

		if (!haul_filter_passes(filter, group->values[place], group->isnull[place]))
		{
			scan->filtered++;
			return false;
		}
	}
	return step.is_row;
}

static void
report_skipped(HaulRowScan *scan)
{
	if (scan->skipped > 0 && scan->table->options->log_verbosity != HAUL_LOG_SILENT)
		ereport(NOTICE,
				(errmsg_plural("%lld row of \"%s\" was skipped for a bad value",
							   "%lld rows of \"%s\" were skipped for bad values",
							   scan->skipped, (long long) scan->skipped,
							   RelationGetRelationName(scan->table->rel))));
	scan->skipped = 0;

	if (tells_of_lines(scan))
		haul_position_report_empty_rows(&scan->position, scan->files.shares == NULL);
}

static bool
next_group(HaulRowScan *scan)
{
	if ((scan->has_started && haul_group_has_more(&scan->group)) || next_span(scan))
	{
		scan->has_started = true;
		parse_group(scan);
		return true;
	}
	report_skipped(scan);

	/* An append of many tables would keep a work area for each. */
	if (!scan->has_restarted)
	{
		MemoryContextReset(scan->layout_memory);
		scan->columns = NULL;
	}
	scan->has_started = false;
	return false;
}

bool
haul_row_scan_advance(HaulRowScan *scan)
{
	MemoryContext old_context =
		MemoryContextSwitchTo(scan->context->ecxt_per_tuple_memory);
	bool found = false;

	while (!found)
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->left == 0 || scan->awkward != 0)
			ResetExprContext(scan->context);
		if (scan->left == 0 && !next_group(scan))
			break;
		if (scan->left == 0)
			continue;

		scan->row = pg_rightmost_one_pos64(scan->left);
		scan->left &= scan->left - 1;
		found =
			(scan->awkward & HAUL_ROW_BIT(scan->row)) == 0 || admit_awkward_row(scan);
	}
	MemoryContextSwitchTo(old_context);
	return found;
}

static pg_noinline bool
resolve_all(HaulRowScan *scan)
{
	MemoryContext old_context =
		MemoryContextSwitchTo(scan->context->ecxt_per_tuple_memory);
	bool is_good = true;

	for (int i = 0; i < scan->ncolumns && is_good; i++)
		is_good = resolve(scan, &scan->columns[i]);
	MemoryContextSwitchTo(old_context);
	return is_good;
}

static pg_noinline void
generate(HaulRowScan *scan, Datum *values, bool *isnull)
{
	ListCell *number;
	ListCell *generator;

	memcpy(scan->slot->tts_values, values, sizeof(Datum) * scan->desc->natts);
	memcpy(scan->slot->tts_isnull, isnull, sizeof(bool) * scan->desc->natts);
	forboth(number, scan->generated, generator, scan->generators)
		values[lfirst_int(number)] = ExecEvalExprSwitchContext(
			lfirst(generator), scan->context, &isnull[lfirst_int(number)]);
}

bool
haul_row_scan_fill(HaulRowScan *scan, Datum *values, bool *isnull)
{
	const HaulGroup *group = &scan->group;
	int first_cell = scan->row * group->ncolumns;

	if (unlikely(scan->awkward & HAUL_ROW_BIT(scan->row)) && !resolve_all(scan))
		return false;

	for (const Column *column = scan->columns; column < scan->columns + scan->ncolumns;
		 column++)
	{
		values[column->number] = group->values[first_cell + column->number];
		isnull[column->number] = group->isnull[first_cell + column->number];
	}
	for (int number = -1; scan->fieldless != NULL &&
						  (number = bms_next_member(scan->fieldless, number)) >= 0;)
		values[number] = fieldless_value(scan, number, &isnull[number]);
	if (unlikely(scan->generated != NIL))
		generate(scan, values, isnull);
	return true;
}

static bool
is_wanted(void *argument, const HaulSource *source)
{
	HaulRowScan *scan = argument;
	ListCell *cell;

	foreach(cell, scan->name_filters)
	{
		if (!haul_filter_passes(lfirst(cell), CStringGetTextDatum(source->label),
								false))
			return false;
	}
	return true;
}

static void
prepare_generators(HaulRowScan *scan)
{
	for (int number = -1; (number = bms_next_member(scan->wanted, number)) >= 0;)
	{
		if (!haul_table_is_generated(scan->table, number))
			continue;
		scan->generated = lappend_int(scan->generated, number);
		scan->generators = lappend(scan->generators, prepare_default(scan, number));
	}
	if (scan->generated == NIL)
		return;

	/* A copy of the descriptor needs no releasing. */
	scan->slot = scan->context->ecxt_scantuple = ExecStoreAllNullTuple(
		MakeSingleTupleTableSlot(CreateTupleDescCopy(scan->desc), &TTSOpsVirtual));
	scan->slot->tts_tableOid = RelationGetRelid(scan->table->rel);
}

HaulRowScan *
haul_row_scan_begin(const HaulForeignTable *table, HaulSources *sources,
					const Bitmapset *columns, List *filters)
{
	HaulRowScan *scan = palloc0(sizeof(HaulRowScan));
	ListCell *cell;

	scan->table = table;
	scan->desc = RelationGetDescr(table->rel);
	scan->description = haul_table_describe(table);
	scan->wanted = columns;
	scan->context = CreateStandaloneExprContext();
	scan->layout_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul layout",
												ALLOCSET_DEFAULT_SIZES);
	scan->position = (HaulPosition){.sources = sources,
									.dialect = &scan->description->reading.dialect,
									.activity = "scan"};
	prepare_generators(scan);

	foreach(cell, filters)
	{
		bool on_name = table->metadata[((HaulFilter *) lfirst(cell))->column] ==
					   HAUL_METADATA_FILENAME;
		List **list = on_name ? &scan->name_filters : &scan->filters;

		*list = lappend(*list, lfirst(cell));
	}

	scan->files = (HaulFiles){.config = &scan->description->reading,
							  .sources = sources,
							  .may_split = !haul_table_numbers_records(table, columns),
							  .is_wanted = is_wanted,
							  .argument = scan};
	haul_files_begin(&scan->files);
	return scan;
}

bool
haul_row_scan_uses_subtransactions(const HaulRowScan *scan)
{
	for (int number = -1; (number = bms_next_member(scan->wanted, number)) >= 0;)
	{
		if (scan->table->options->ignores_errors && !is_pure(scan, number))
			return true;
	}
	return false;
}

HaulFiles *
haul_row_scan_files(HaulRowScan *scan)
{
	return &scan->files;
}

int64
haul_row_scan_take_filtered(HaulRowScan *scan)
{
	int64 count = scan->filtered;

	scan->filtered = 0;
	return count;
}

void
haul_row_scan_restart(HaulRowScan *scan)
{
	ListCell *cell;

	foreach(cell, scan->filters)
		haul_filter_restart(lfirst(cell));
	foreach(cell, scan->name_filters)
		haul_filter_restart(lfirst(cell));

	report_skipped(scan);
	haul_files_restart(&scan->files);
	scan->has_restarted = true;
	scan->has_started = false;
	scan->left = 0;
}

void
haul_row_scan_end(HaulRowScan *scan)
{
	report_skipped(scan);
	haul_files_close(&scan->files);
}
