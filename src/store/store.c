/*
 * store.c
 *		Take records in file order, and see each loaded, filtered or rejected.
 *
 * A batch is gone through under one guard, in which rows are only checked and
 * set aside in memory.  When a record fails, rolling the guard back thus loses
 * nothing, and the work goes on from the next record.  Writing happens between
 * guards, so loaded rows carry the caller's own transaction ID.  If a user's
 * function writes while a row is checked, the guard ends with that row.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/guard.h"
#include "store/planner.h"
#include "store/store.h"

/* How far a batch has been gone through; it always points past what may fail. */
typedef struct Cursor
{
	HaulStore *store;
	HaulBatch *batch;
	int64 first_line;

	int next_run;
	char *next_row;
	char *next_key;
	const HaulRun *run;
	int rows_left;		  /* in the batch */
	int rows_left_in_run; /* when a run goes a row at a time */
	int pause_at;		  /* rows left when more LOB files must be awaited, or -1 */
} Cursor;

HaulStore *
haul_store_create(const HaulTarget *target, const HaulShaping *shaping,
				  const HaulFieldFormat *formats, HaulLobs *lobs, HaulWriter *writer,
				  HaulPosition *position, HaulRejectHandler *rejects)
{
	HaulStore *store = palloc0(sizeof(HaulStore));

	store->target = target;
	store->shaping = shaping;
	store->layouts = palloc0(sizeof(HaulLayout *) * position->sources->count);
	store->formats = formats;
	store->lobs = lobs;
	store->position = position;
	store->rejects = rejects;
	store->layout_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul layout",
												 ALLOCSET_DEFAULT_SIZES);
	store->own_batch = palloc(sizeof(HaulBatch));
	store->writer = writer;
	return store;
}

bool
haul_store_set_layout(HaulStore *store, const HaulLayout *of_input)
{
	MemoryContext outer = MemoryContextGetParent(store->layout_memory);
	MemoryContext old_context = MemoryContextSwitchTo(outer);
	HaulPosition *position = store->position;
	HaulLayout *layout = palloc(sizeof(HaulLayout));
	HaulLayout given;
	const char *reason;

	*layout = haul_shaping_layout(store->shaping, of_input, position->dialect,
								  &position->text);
	store->layouts[position->source] = layout;
	MemoryContextSwitchTo(old_context);
	if (store->mapping != NULL &&
		haul_header_same_fields(layout, &store->mapping->layout))
		return false;

	/* First, so that no default is evaluated for a user who may not insert. */
	given = haul_shaping_given_columns(store->shaping, layout);
	if (store->started != NULL && store->mapping == NULL)
		store->started->set_layout(store->started, &given);
	store->writer->set_layout(store->writer, &given);
	store->has_needed_fields = false;

	MemoryContextReset(store->layout_memory);
	old_context = MemoryContextSwitchTo(store->layout_memory);
	store->mapping = haul_mapping_create(store->target, store->shaping, layout,
										 store->formats, store->lobs, store->position);
	store->plan = haul_planner_make_plan(store->target, store->mapping, &reason);
	store->builder = haul_builder_create(store->plan);
	MemoryContextSwitchTo(old_context);

	if (store->mapping->may_query && store->writer->expect_queries != NULL)
		store->writer->expect_queries(store->writer);
	if (reason != NULL)
		store->slow_reason = MemoryContextStrdup(outer, reason);

	store->sequence = NULL;
	for (int i = 0; i < store->plan->desc->natts; i++)
	{
		if (store->is_dry && store->mapping->columns[i].sequence != NULL)
			haul_sequence_pretend(store->mapping->columns[i].sequence,
								  store->records_read);
		if (store->plan->columns[i].source == HAUL_COLUMN_SEQUENCE)
		{
			store->sequence = store->mapping->columns[i].sequence;
			store->sequence_column = i;
			store->sequence_len = store->mapping->columns[i].attribute->attlen;
		}
	}
	return true;
}

static inline void
fill_placeholder(char *placeholder, int len, int64 value)
{
	int32 value32 = (int32) value;
	int16 value16 = (int16) value;

	if (len == sizeof(value))
		memcpy(placeholder, &value, sizeof(value));
	else if (len == sizeof(value32))
		memcpy(placeholder, &value32, sizeof(value32));
	else
		memcpy(placeholder, &value16, sizeof(value16));
}

static void
fill_placeholders(const Cursor *cursor, const HaulRun *run)
{
	const HaulStore *store = cursor->store;
	int nkeys = run->keys_size > 0 ? store->plan->nshapes : 0;
	char *rows = cursor->next_row;
	IndexTuple key = (IndexTuple) cursor->next_key;

	for (int i = 0; i < run->nrows; i++)
	{
		HaulPackedRow row = haul_packed_next(&rows);
		int64 value = haul_sequence_next(store->sequence, cursor->rows_left - i);

		fill_placeholder(haul_packed_data(&row) + run->sequence_offset,
						 store->sequence_len, value);
		for (int k = 0; k < nkeys; k++, key = haul_key_after(key))
		{
			if (store->plan->shapes[k].columns[0].source == store->sequence_column)
				fill_placeholder((char *) key + IndexInfoFindDataOffset(key->t_info),
								 store->sequence_len, value);
		}
	}
}

static inline void
meet_fate(HaulStore *store, HaulRecordFate fate)
{
	if (fate == HAUL_RECORD_IS_ROW)
		store->writer->add_row(store->writer, store->mapping->row);
	else if (fate == HAUL_RECORD_IS_FILTERED)
		store->filtered++;
	else
		store->blank_lines++;
}

static void
store_deferred_record(const Cursor *cursor)
{
	HaulStore *store = cursor->store;

	store->records_read++;
	ResetExprContext(store->mapping->context);
	meet_fate(store, haul_mapping_from_record(store->mapping));
}

static inline HaulRows
run_as_rows(const Cursor *cursor)
{
	const HaulRun *run = cursor->run;

	return (HaulRows){run->leaf,		run->nrows,		  cursor->next_row, run->size,
					  run->needs_toast, cursor->next_key, run->keys_size};
}

static void
store_next_row(Cursor *cursor)
{
	HaulStore *store = cursor->store;
	HaulRows single = run_as_rows(cursor);
	HaulPackedRow row = haul_packed_next(&cursor->next_row);

	for (int k = 0; single.keys_size > 0 && k < store->plan->nshapes; k++)
		cursor->next_key += IndexTupleSize((IndexTuple) cursor->next_key);
	single.count = 1;
	single.size = (int) (cursor->next_row - single.data);
	single.keys_size = (int) (cursor->next_key - single.keys);

	cursor->rows_left--;
	cursor->rows_left_in_run--;
	store->records_read++;
	ResetExprContext(store->mapping->context);
	if (!store->plan->finishes)
		meet_fate(store,
				  haul_mapping_from_draft(store->mapping, store->plan->desc, &row));
	else if (!store->writer->add_rows(store->writer, &single))
	{
		haul_mapping_from_finished(store->mapping, &row);
		meet_fate(store, HAUL_RECORD_IS_ROW);
	}
}

static inline void
start_run(Cursor *cursor)
{
	HaulStore *store = cursor->store;
	const HaulRun *run = cursor->run =
		haul_batch_run(cursor->batch, cursor->next_run++);
	HaulRows rows = run_as_rows(cursor);

	store->position->line = cursor->first_line + run->line;
	store->position->offset = run->offset;
	store->position->records_ahead = 0;

	if (unlikely(run->leaf == HAUL_DEFERRED))
	{
		store_deferred_record(cursor);
		return;
	}

	if (store->sequence != NULL)
		fill_placeholders(cursor, run);

	/* A single row can fail, and for that the cursor must be past it. */
	if (store->plan->finishes && run->nrows > 1 &&
		store->writer->add_rows(store->writer, &rows))
	{
		cursor->next_key += run->keys_size;
		cursor->next_row += run->size;
		cursor->rows_left -= run->nrows;
		store->records_read += run->nrows;
		return;
	}

	cursor->rows_left_in_run = run->nrows;
	store_next_row(cursor);
}

static inline bool
is_at_end(const Cursor *cursor)
{
	return cursor->next_run == cursor->batch->nruns && cursor->rows_left_in_run == 0;
}

static void
advance(void *arg)
{
	Cursor *cursor = arg;
	const HaulMapping *mapping = cursor->store->mapping;
	const HaulWriter *writer = cursor->store->writer;
	HaulPosition *position = cursor->store->position;

	MemoryContextSwitchTo(mapping->context->ecxt_per_tuple_memory);
	do
	{
		CHECK_FOR_INTERRUPTS();
		if (likely(cursor->rows_left_in_run == 0))
			start_run(cursor);
		else
		{
			position->line++;
			position->records_ahead++;
			store_next_row(cursor);
		}
	} while (!is_at_end(cursor) && !mapping->row_at_a_time && !writer->flush_due &&
			 cursor->rows_left > cursor->pause_at &&
			 !TransactionIdIsValid(GetCurrentTransactionIdIfAny()));
}

/* Writing moves the position, which the rest of the run still depends on. */
static void
flush_in_place(HaulStore *store, bool everything)
{
	HaulPosition saved = *store->position;

	store->position->line = 0;
	store->writer->flush(store->writer, everything);
	*store->position = saved;
}

static void
reject_record(HaulStore *store, ErrorData *error)
{
	HaulPosition *position = store->position;

	if (position->column == NULL && !haul_guard_is_refusal(error))
		ReThrowError(error);

	if (position->may_be_title && position->column != NULL && error->hint == NULL)
		error->hint = MemoryContextStrdup(
			GetMemoryChunkContext(error),
			"If this line is a title or a header with other names, pass over it with the option \"skip\".");

	if (store->mapping->computing != NULL)
		error->column_name = MemoryContextStrdup(GetMemoryChunkContext(error),
												 store->mapping->computing);
	store->mapping->computing = NULL;
	position->value.data = NULL; /* the error has it already */

	/* A fault that only writing finds in an earlier record comes first. */
	if (!store->rejects->tolerant)
		flush_in_place(store, true);

	if (store->rejects->tolerant && store->writer->add_reject != NULL)
		store->writer->add_reject(store->writer, error);
	else
		store->rejects->reject(store->rejects, position, error);
	position->column = NULL;
}

static void
store_batch(HaulStore *store, int source, int64 line, const HaulText *text,
			HaulBatch *batch)
{
	Cursor cursor = {.store = store,
					 .batch = batch,
					 .first_line = line,
					 .next_row = batch->rows,
					 .next_key = batch->rows + batch->keys_offset,
					 .rows_left = batch->nrows,
					 .pause_at = -1};

	haul_position_set_line(store->position, source, 0);
	store->position->text = *text;
	store->records_read += batch->nfiltered;
	store->filtered += batch->nfiltered;
	if (store->lobs != NULL)
		haul_lobs_begin_batch(store->lobs, store->plan, batch);

	while (!is_at_end(&cursor))
	{
		ErrorData *error;

		if (store->lobs != NULL)
			cursor.pause_at = haul_lobs_await(store->lobs, cursor.rows_left);
		error = haul_guard_run(advance, &cursor);
		if (error != NULL)
			reject_record(store, error);
		flush_in_place(store, store->mapping->row_at_a_time);
	}
	haul_position_set_line(store->position, source, 0);
}

int64
haul_store_text(HaulStore *store, int source, int64 line, HaulText text,
				HaulBatch *batch)
{
	/* Only now, since input with no records lacks nothing. */
	if (!store->has_needed_fields)
	{
		haul_position_set_line(store->position, source, line);
		haul_shaping_require_fields(store->shaping, &store->mapping->layout);
		store->has_needed_fields = true;
	}

	for (; text.len > 0; batch = NULL)
	{
		if (batch == NULL)
		{
			batch = store->own_batch;
			haul_builder_run(store->builder, &text, batch);
		}
		store_batch(store, source, line, &text, batch);

		line += batch->lines;
		text.data += batch->consumed;
		text.len -= batch->consumed;
		text.position += batch->consumed;
	}
	return line;
}
