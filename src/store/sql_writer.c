/*
 * sql_writer.c
 *		The writer that hands rows to an INSERT statement.
 *
 * It serves every target for which more than the table's own heap has a say.
 * The rows reach the statement as a named tuplestore, each with its file and
 * line.  With no rejects allowed there is one statement for the whole load.
 * Otherwise each batch has its own, in a subtransaction, and a batch that fails
 * is tried again in parts until the row at fault stands alone.
 *
 * Rows for the shards of postgres_fdw go to a sender instead, in the same batches.
 * Those that need the statement are diverted to one from within it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "common/compat.h"
#include "common/guard.h"
#include "index/pending.h"
#include "shard/citus.h"
#include "store/diversion.h"
#include "store/sender.h"
#include "store/writer.h"

#define ROWS_NAME "pg_haul_rows"

/* A row of the tuplestore is its file, its line, and then the values. */
#define ORIGIN_COLUMNS 2

/* Citus stores them twice more before it sends any. */
#define CITUS_ROWS_PER_STATEMENT 100000

typedef struct HeldRow
{
	int shard; /* its leaf, or HAUL_NO_LEAF if it is for the statement */
	MinimalTuple tuple;
	ErrorData *error; /* in place of the tuple, if the record is bad already */
	int source;
	int64 line;
	const char *column;
	HaulText record;
} HeldRow;

typedef struct SqlWriter
{
	HaulWriter base;
	const HaulTarget *target;
	HaulPosition *position;
	HaulRejectHandler *rejects;
	MemoryContext memory;
	Size batch_size;

	HaulSender *sender;		  /* NULL if the target has no shards */
	HaulDiversion *diversion; /* NULL if the statement can reach none */
	bool is_citus;

	Bitmapset *columns;
	SPIPlanPtr statement;
	char *for_one_row; /* for Citus, with the slot's values as parameters */
	EphemeralNamedRelationData relation;
	TupleTableSlot *slot;
	ExprContext *context;

	/* The next statement's rows. */
	Tuplestorestate *rows;
	int64 nrows;
	bool is_full; /* should they be stored before the end? */
	bool has_run; /* since a shard last got a row? */

	/* With rejects allowed: the batch. */
	MemoryContext batch_memory;
	List *held;
	Size held_size;
} SqlWriter;

/* That of the innermost load whose statement is running. */
static SqlWriter *running = NULL;

PG_FUNCTION_INFO_V1(haul_at_row);
PG_FUNCTION_INFO_V1(haul_held_rows);

/* The statement's WHERE clause.  A last row with line 0 says that all are done. */
Datum
haul_at_row(PG_FUNCTION_ARGS)
{
	int32 source = PG_GETARG_INT32(0);
	int64 line = PG_GETARG_INT64(1);

	if (running != NULL && source >= 0 && source < running->position->sources->count)
		haul_position_set_line(running->position, source, line);
	PG_RETURN_BOOL(line != 0);
}

/* Citus runs the statement's query apart, where no named tuplestore can be found. */
Datum
haul_held_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	TupleTableSlot *row;

	if (running == NULL || !running->is_citus)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("haul.held_rows() is only for a load's own statement")));

	/* The executor compares the description with what the query expects. */
	InitMaterializedSRF(fcinfo, 0);
	set->setDesc = CreateTupleDescCopy(running->relation.md.tupdesc);
	row = MakeSingleTupleTableSlot(set->setDesc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(running->rows, true, false, row))
		tuplestore_puttupleslot(set->setResult, row);
	ExecDropSingleTupleTableSlot(row);
	return (Datum) 0;
}

static void
begin_rows(SqlWriter *writer)
{
	MemoryContext old_context = MemoryContextSwitchTo(writer->memory);

	writer->rows = tuplestore_begin_heap(false, false, work_mem);
	writer->nrows = 0;
	writer->is_full = false;
	MemoryContextSwitchTo(old_context);
}

static void
set_origin(TupleTableSlot *slot, int source, int64 line)
{
	ExecClearTuple(slot);
	slot->tts_values[0] = Int32GetDatum(source);
	slot->tts_values[1] = Int64GetDatum(line);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	memset(slot->tts_isnull, false, ORIGIN_COLUMNS);
}

static void
execute_statement(void *arg)
{
	if (SPI_execute_plan(((SqlWriter *) arg)->statement, NULL, NULL, false, 0) < 0)
		elog(ERROR, "could not run the INSERT statement");
}

static int64
execute_diverted(SqlWriter *writer)
{
	int64 dropped = haul_diversion_run(writer->diversion, writer->statement,
									   execute_statement, writer);

	writer->base.note = haul_diversion_note(writer->diversion);
	return dropped;
}

/* Returns how many rows it inserted. */
static int64
run_statement(SqlWriter *writer)
{
	MemoryContext context = CurrentMemoryContext;
	SqlWriter *outer = running;
	volatile int64 dropped = 0;

	set_origin(writer->slot, 0, 0);
	tuplestore_puttupleslot(writer->rows, ExecStoreVirtualTuple(writer->slot));
	writer->relation.reldata = writer->rows;
	running = writer;
	PG_TRY();
	{
		if (writer->diversion != NULL)
			dropped = execute_diverted(writer);
		else
			execute_statement(writer);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);

	/* A rule can make the statement count any number of rows. */
	return Min((int64) SPI_processed - dropped, writer->nrows);
}

/* Citus passes on a worker's SQLSTATE for this, but not for its COPY. */
static int64
run_for_one_row(SqlWriter *writer)
{
	MemoryContext context = CurrentMemoryContext;
	TupleTableSlot *row = writer->slot;
	int count = row->tts_tupleDescriptor->natts;
	Oid *types = palloc(sizeof(Oid) * count);
	char *nulls = palloc(count);

	for (int i = 0; i < count; i++)
	{
		types[i] = TupleDescAttr(row->tts_tupleDescriptor, i)->atttypid;
		nulls[i] = row->tts_isnull[i] ? 'n' : ' ';
	}
	if (SPI_execute_with_args(writer->for_one_row, count, types, row->tts_values, nulls,
							  false, 0) < 0)
		elog(ERROR, "could not run the INSERT statement");
	MemoryContextSwitchTo(context);
	return (int64) SPI_processed;
}

/* Nothing is counted until nothing can fail. */
static void
store_rows(void *arg)
{
	SqlWriter *writer = arg;
	int64 stored = 0;
	int64 dropped = 0;
	int64 inserted = 0;

	writer->position->line = 0;
	if (writer->sender != NULL)
		haul_sender_drain(writer->sender, &stored, &dropped);
	if (writer->nrows == 1 && writer->is_citus && writer->held != NIL)
		inserted = run_for_one_row(writer);
	else if (writer->nrows > 0)
		inserted = run_statement(writer);

	writer->base.rows_loaded += stored + inserted;
	writer->base.rows_filtered += dropped + writer->nrows - inserted;
	if (writer->nrows + stored + dropped > 0)
		writer->has_run = writer->nrows > 0;
}

static bool
may_be_refusal(const SqlWriter *writer, const ErrorData *error)
{
	if (writer->is_citus && writer->nrows > 1 &&
		error->sqlerrcode == ERRCODE_INTERNAL_ERROR)
		return true;
	return haul_guard_is_refusal(error);
}

/* Stores the rows so far, and starts on new ones.  Only if guarded can it fail. */
static ErrorData *
insert_rows(SqlWriter *writer, bool guarded)
{
	ErrorData *error = NULL;

	if (guarded)
		error =
			(writer->is_citus ? haul_guard_catch : haul_guard_run)(store_rows, writer);
	else
		store_rows(writer);
	if (error != NULL && !may_be_refusal(writer, error))
		ReThrowError(error);
	if (error != NULL && writer->sender != NULL)
		haul_sender_forget(writer->sender);

	tuplestore_end(writer->rows);
	begin_rows(writer);
	return error;
}

static HeldRow *
held_row(const SqlWriter *writer, int index)
{
	return list_nth(writer->held, index);
}

/* The row that the failed statement had reached, or if it was past all, "end". */
static int
find_suspect(const SqlWriter *writer, int start, int end)
{
	while (start < end && (held_row(writer, start)->line != writer->position->line ||
						   held_row(writer, start)->source != writer->position->source))
		start++;
	return start;
}

static void
reject_row(SqlWriter *writer, const HeldRow *row)
{
	HaulPosition *position = writer->position;

	haul_position_set_line(position, row->source, row->line);
	position->text = row->record;
	position->offset = position->records_ahead = 0;
	position->column = row->column;
	position->value.data = NULL;
	writer->rejects->reject(writer->rejects, position, row->error);
	position->line = 0;
}

/* Adds the slot's row to those that are stored next.  Returns whether it is time to. */
static bool
put_row(SqlWriter *writer, int shard)
{
	const Datum *values = writer->slot->tts_values;

	if (shard != HAUL_NO_LEAF)
		return haul_sender_add(
			writer->sender, shard, values + ORIGIN_COLUMNS,
			writer->slot->tts_isnull + ORIGIN_COLUMNS,
			(HaulOrigin){DatumGetInt32(values[0]), DatumGetInt64(values[1])});

	tuplestore_puttupleslot(writer->rows, writer->slot);
	writer->nrows++;
	writer->is_full |= writer->is_citus && writer->nrows >= CITUS_ROWS_PER_STATEMENT;
	return writer->is_full;
}

static ErrorData *
try_held_rows(SqlWriter *writer, int start, int end)
{
	bool has_any = false;

	for (int i = start; i < end; i++)
	{
		if (held_row(writer, i)->error != NULL)
			continue;
		ExecForceStoreMinimalTuple(held_row(writer, i)->tuple, writer->slot, false);
		put_row(writer, held_row(writer, i)->shard);
		has_any = true;
	}
	return has_any ? insert_rows(writer, true) : NULL;
}

/* Each try takes fewer rows after a failure, and more again after a success. */
static void
insert_held_rows(SqlWriter *writer)
{
	MemoryContext old_context = MemoryContextSwitchTo(writer->batch_memory);
	int count = list_length(writer->held);
	int size = count;

	for (int start = 0; start < count;)
	{
		int end = Min(start + size, count);
		ErrorData *error = try_held_rows(writer, start, end);

		if (error == NULL)
			size = 2 * (end - start);
		else if (end - start == 1)
			held_row(writer, start)->error = error;
		else
		{
			int suspect = find_suspect(writer, start, end);

			size = suspect == end ? (end - start) / 2 : Max(suspect - start, 1);
			haul_guard_forget(error);
			continue;
		}

		for (; start < end; start++)
		{
			if (held_row(writer, start)->error != NULL)
				reject_row(writer, held_row(writer, start));
		}
	}

	MemoryContextSwitchTo(old_context);
	MemoryContextReset(writer->batch_memory);
	writer->held = NIL;
	writer->held_size = 0;
}

static void
flush(HaulWriter *base, bool everything)
{
	SqlWriter *writer = (SqlWriter *) base;

	if (!everything && !base->flush_due)
		return;
	if (writer->held != NIL)
		insert_held_rows(writer);
	else if (everything || writer->is_full)
		insert_rows(writer, false);
	else
		haul_sender_send(writer->sender);
	base->flush_due = false;
}

static void
expect_queries(HaulWriter *base)
{
	flush(base, true);
	haul_sender_expect_queries(((SqlWriter *) base)->sender);
}

/* Adds the record at the position to the batch, with the slot's row or an error. */
static void
hold(SqlWriter *writer, int shard, ErrorData *error)
{
	MemoryContext old_context = MemoryContextSwitchTo(writer->batch_memory);
	HaulRecord record = haul_position_record(writer->position);
	HeldRow *row = palloc(sizeof(HeldRow) + record.len);

	*row = (HeldRow){.shard = shard,
					 .tuple =
						 error == NULL ? ExecCopySlotMinimalTuple(writer->slot) : NULL,
					 .error = error,
					 .source = writer->position->source,
					 .line = writer->position->line,
					 .column = writer->position->column,
					 .record = {memcpy(row + 1, record.data, record.len), record.len,
								writer->position->text.cr_ends_line}};
	if (row->column != NULL)
		row->column = pstrdup(row->column);
	writer->held = lappend(writer->held, row);
	MemoryContextSwitchTo(old_context);

	writer->held_size += sizeof(HeldRow) + record.len +
						 (error == NULL ? row->tuple->t_len : ALLOCSET_SMALL_INITSIZE);
	writer->base.flush_due = writer->held_size >= writer->batch_size;
}

static void
add_reject(HaulWriter *base, ErrorData *error)
{
	SqlWriter *writer = (SqlWriter *) base;

	MemoryContextSetParent(GetMemoryChunkContext(error), writer->batch_memory);
	hold(writer, HAUL_NO_LEAF, error);
}

/* A row that has no partition is left for the statement to report, and soon. */
static int
find_shard(SqlWriter *writer, TupleTableSlot *row)
{
	int leaf;

	if (writer->sender == NULL)
		return HAUL_NO_LEAF;
	ResetExprContext(writer->context);
	writer->context->ecxt_scantuple = row;
	leaf = haul_router_route(writer->target->router, writer->context);
	writer->is_full |= leaf == HAUL_NO_LEAF;
	return leaf != HAUL_NO_LEAF && bms_is_member(leaf, writer->target->shards) ?
			   leaf :
			   HAUL_NO_LEAF;
}

static void
add_row(HaulWriter *base, TupleTableSlot *row)
{
	SqlWriter *writer = (SqlWriter *) base;
	TupleTableSlot *slot = writer->slot;
	int next = ORIGIN_COLUMNS;

	haul_target_check_bound(writer->target, row, writer->context);

	set_origin(slot, writer->position->source, writer->position->line);
	for (int column = -1; (column = bms_next_member(writer->columns, column)) >= 0;
		 next++)
	{
		slot->tts_values[next] = row->tts_values[column - 1];
		slot->tts_isnull[next] = row->tts_isnull[column - 1];
	}
	ExecStoreVirtualTuple(slot);

	if (writer->rejects->tolerant)
		hold(writer, find_shard(writer, row), NULL);
	else if (put_row(writer, find_shard(writer, row)))
		base->flush_due = true;
}

static void
prepare_statement(SqlWriter *writer)
{
	TupleDesc target_desc = RelationGetDescr(writer->target->rel);
	TupleDesc desc =
		CreateTemplateTupleDesc(ORIGIN_COLUMNS + bms_num_members(writer->columns));
	AttrNumber next = ORIGIN_COLUMNS;
	StringInfoData names;
	StringInfoData values;
	StringInfoData types;
	StringInfoData parameters;
	char *head;
	char *query;

	TupleDescInitEntry(desc, 1, "file", INT4OID, -1, 0);
	TupleDescInitEntry(desc, 2, "line", INT8OID, -1, 0);
	initStringInfo(&names);
	initStringInfo(&values);
	initStringInfo(&types);
	initStringInfo(&parameters);
	for (int column = -1; (column = bms_next_member(writer->columns, column)) >= 0;)
	{
		Form_pg_attribute attribute = TupleDescAttr(target_desc, column - 1);
		const char *comma = next > ORIGIN_COLUMNS ? ", " : "";
		char *alias = psprintf("c%d", column);

		TupleDescInitEntry(desc, ++next, alias, attribute->atttypid,
						   attribute->atttypmod, 0);
		appendStringInfo(&names, "%s%s", comma,
						 quote_identifier(NameStr(attribute->attname)));
		appendStringInfo(&values, "%s%s", comma, alias);
		appendStringInfo(&parameters, "%s$%d", comma, next);
		appendStringInfo(&types, ", %s %s", alias,
						 format_type_extended(attribute->atttypid, attribute->atttypmod,
											  FORMAT_TYPE_TYPEMOD_GIVEN |
												  FORMAT_TYPE_FORCE_QUALIFY));
	}

	/* As with COPY, a field wins over an identity column's own values. */
	head = psprintf(
		"INSERT INTO %s %s", writer->target->name,
		names.len > 0 ? psprintf("(%s) OVERRIDING SYSTEM VALUE", names.data) : "");
	writer->for_one_row = names.len > 0 ?
							  psprintf("%s VALUES (%s)", head, parameters.data) :
							  psprintf("%s DEFAULT VALUES", head);
	query = psprintf(
		"%s SELECT %s FROM %s WHERE haul.at_row(file, line)", head, values.data,
		writer->is_citus ?
			psprintf("haul.held_rows() AS (file int, line bigint%s)", types.data) :
			ROWS_NAME);

	writer->slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	writer->relation.md.tupdesc = desc;
	if (writer->statement != NULL)
		SPI_freeplan(writer->statement);
	writer->statement = SPI_prepare(query, 0, NULL);
	if (writer->statement == NULL)
		elog(ERROR, "could not prepare \"%s\"", query);
}

static void
set_layout(HaulWriter *base, const HaulLayout *layout)
{
	SqlWriter *writer = (SqlWriter *) base;
	MemoryContext old_context = MemoryContextSwitchTo(writer->memory);
	TupleDesc desc = RelationGetDescr(writer->target->rel);
	Bitmapset *columns = haul_header_loaded_columns(layout);

	for (int i = 0;
		 (writer->target->checks_bound || writer->sender != NULL) && i < desc->natts;
		 i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			!TupleDescAttr(desc, i)->attgenerated)
			columns = bms_add_member(columns, i + 1);
	}

	if (writer->statement == NULL || !bms_equal(columns, writer->columns))
	{
		flush(base, true);
		writer->columns = columns;
		prepare_statement(writer);
	}
	MemoryContextSwitchTo(old_context);
}

static void
finish(HaulWriter *base)
{
	SqlWriter *writer = (SqlWriter *) base;
	MemoryContext context = CurrentMemoryContext;

	flush(base, true);

	/* Statement triggers fire and privileges are checked even for no rows. */
	if (!writer->has_run)
		run_statement(writer);

	tuplestore_end(writer->rows);
	SPI_finish();
	MemoryContextSwitchTo(context);
}

HaulWriter *
haul_sql_writer_create(const HaulWriterConfig *config)
{
	SqlWriter *writer = palloc0(sizeof(SqlWriter));

	writer->base = (HaulWriter){.name = "sql",
								.set_layout = set_layout,
								.add_row = add_row,
								.add_reject = add_reject,
								.flush = flush,
								.finish = finish};
	writer->target = config->target;
	writer->position = config->position;
	writer->rejects = config->rejects;
	writer->batch_size = (Size) config->batch_pages * BLCKSZ;
	writer->memory = CurrentMemoryContext;
	writer->context = CreateStandaloneExprContext();
	writer->batch_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul batch",
												 ALLOCSET_SMALL_SIZES);
	writer->relation.md = (EphemeralNamedRelationMetadataData){
		.name = ROWS_NAME, .enrtype = ENR_NAMED_TUPLESTORE, .enrtuples = 1000};
	begin_rows(writer);

	writer->is_citus = haul_citus_has(RelationGetRelid(config->target->rel));
	writer->diversion = haul_diversion_create(config->target, config->position);
	if (config->target->shards != NULL)
	{
		writer->sender = haul_sender_create(config->target->rel, config->target->router,
											GetUserId(), config->position);
		writer->base.expect_queries = expect_queries;
	}

	if (haul_mode_leaves_pending(config->target->index_mode))
		haul_pending_begin_all(RelationGetRelid(config->target->rel), config->run_id);

	SPI_connect();
	SPI_register_relation(&writer->relation);
	MemoryContextSwitchTo(writer->memory);
	return &writer->base;
}
