/*
 * writer.c
 *		The writer for the keyed modes of a load.
 *
 * Records are collected in batches, whose bounds depend only on the input.  A batch is
 * applied under a guard, folded if it can be.  The usual faults, such as a missing row,
 * come back as outcomes.  After any other the batch is tried again in parts, and in the
 * end unfolded, so that the error is known to be that of one record.  Outcomes are
 * counted and reported afterwards, in the order of the input.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/guard.h"
#include "index/pending.h"
#include "io/spool.h"
#include "keyed/applier.h"
#include "keyed/writer.h"
#include "value/key_text.h"

#define MAX_BATCH_SIZE ((Size) 512 * 1024 * 1024)

/* What applying a record takes beyond the record and its values. */
#define CHANGE_SIZE (sizeof(HaulRowChange) + 4 * sizeof(void *))

/* Once folding has failed, it is not tried on fewer. */
#define MIN_FOLDED 1024

typedef struct KeyedWriter
{
	HaulWriter base;
	HaulWriterConfig config;
	const HaulShaping *shaping;
	HaulApplier *applier;
	MemoryContext memory;
	MemoryContext scratch;
	HaulSpool *stage; /* NULL unless records wait there for the end of the input */
	bool has_begun;

	List *layouts; /* for each, the set of columns that an insert gives */

	/* The batch, whose records all have one layout. */
	HaulRoom room;
	List *records;
	Size size;
	Size max_size;
	HaulAttempt attempt;
} KeyedWriter;

typedef struct Fault
{
	const KeyedWriter *writer;
	const HaulKeyedRecord *record;
} Fault;

/* As UPDATE has it, a column that is always generated keeps its value. */
static Bitmapset *
updated_columns(const KeyedWriter *writer, const Bitmapset *inserted)
{
	Bitmapset *updated =
		bms_difference(inserted, haul_keyed_columns(writer->shaping->key));

	for (int i = 0; i < writer->shaping->nstored; i++)
	{
		if (TupleDescAttr(writer->shaping->desc, i)->attidentity ==
			ATTRIBUTE_IDENTITY_ALWAYS)
			updated = bms_del_member(updated, i);
	}
	return updated;
}

static char *
describe_key(const HaulShaping *shaping, const HaulKeyedRecord *record)
{
	HaulRow row = {palloc(sizeof(Datum) * shaping->desc->natts),
				   palloc(sizeof(bool) * shaping->desc->natts)};
	HaulKeyText key = {0};
	ListCell *cell;

	haul_record_deform(record, shaping->desc, row);
	foreach(cell, shaping->key)
	{
		int i = lfirst_int(cell) - 1;
		Form_pg_attribute column = TupleDescAttr(shaping->desc, i);

		haul_key_text_add(&key, quote_identifier(NameStr(column->attname)),
						  column->atttypid, row.values[i], row.isnull[i]);
	}
	return haul_key_text(&key);
}

static void
raise_fault(void *arg)
{
	const Fault *fault = arg;
	Relation rel = fault->writer->config.target->rel;
	const char *constraint = fault->writer->applier->constraint;
	char *key = describe_key(fault->writer->shaping, fault->record);

	if (fault->record->outcome == HAUL_CHANGE_NO_ROW)
		haul_keyed_report_missing_row(rel, fault->record->op == HAUL_OP_UPDATE, key);
	ereport(ERROR,
			(errcode(ERRCODE_UNIQUE_VIOLATION),
			 constraint != NULL ?
				 errmsg("duplicate key value violates unique constraint \"%s\"",
						constraint) :
				 errmsg("duplicate key value violates a unique constraint of \"%s\"",
						RelationGetRelationName(rel)),
			 errdetail("Key %s already exists.", key),
			 constraint != NULL ? errtableconstraint(rel, constraint) : errtable(rel)));
}

static void
reject_record(KeyedWriter *writer, const HaulKeyedRecord *record)
{
	HaulPosition *position = writer->config.position;
	ErrorData *error = record->error;

	haul_record_visit(record, position);
	if (record->outcome != HAUL_CHANGE_REFUSED)
		error = haul_guard_run_pure_in(writer->scratch, raise_fault,
									   &(Fault){writer, record});
	if (!writer->config.rejects->tolerant ||
		(record->tuple_len > 0 && !haul_guard_is_refusal(error)))
		ReThrowError(error);

	position->column = record->column;
	position->value.data = NULL;
	writer->config.rejects->reject(writer->config.rejects, position, error);
	haul_position_set_line(position, record->source, 0);
	MemoryContextReset(writer->scratch);
}

static void
report_outcomes(KeyedWriter *writer, HaulKeyedRecord **records, int count)
{
	HaulWriter *counts = &writer->base;
	MemoryContext old_context = MemoryContextSwitchTo(writer->scratch);

	for (int i = 0; i < count; i++)
	{
		HaulChangeOutcome outcome = records[i]->outcome;

		CHECK_FOR_INTERRUPTS();
		counts->rows_loaded += outcome < HAUL_CHANGE_DROPPED;
		counts->rows_filtered += outcome == HAUL_CHANGE_DROPPED;
		counts->changes.updated +=
			outcome == HAUL_CHANGE_UPDATED || outcome == HAUL_CHANGE_UNCHANGED;
		counts->changes.unchanged += outcome == HAUL_CHANGE_UNCHANGED;
		counts->changes.deleted += outcome == HAUL_CHANGE_DELETED;
		if (outcome >= HAUL_CHANGE_NO_ROW)
			reject_record(writer, records[i]);
	}
	MemoryContextSwitchTo(old_context);
}

static void
run_attempt(void *arg)
{
	KeyedWriter *writer = arg;

	writer->applier->apply(writer->applier, &writer->attempt);
}

/* Returns how many of the records are done with.  It may set how many to try next. */
static int
recover(KeyedWriter *writer, ErrorData *error, const HaulKeyedRecord **suspect,
		int *size)
{
	const HaulAttempt *attempt = &writer->attempt;
	HaulKeyedRecord *record = attempt->records[attempt->reached];

	/* Another session may have inserted the key since it was looked for. */
	bool is_certain = record == *suspect || record->op != HAUL_OP_UPSERT ||
					  error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION;

	if (attempt->holds)
	{
		*size = attempt->count < MIN_FOLDED ? attempt->count : attempt->count / 4;
		return 0;
	}

	if (is_certain && (attempt->reached == 0 || !writer->config.rejects->tolerant))
	{
		record->outcome = HAUL_CHANGE_REFUSED;
		record->error = error;
		return attempt->reached + 1;
	}

	*suspect = record;
	*size = Max(attempt->reached, 1);
	return 0;
}

static void
apply_records(KeyedWriter *writer, HaulKeyedRecord **records, int count)
{
	HaulAttempt *attempt = &writer->attempt;
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul attempt", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory);
	const HaulKeyedRecord *suspect = NULL;
	bool has_failed = false;
	int size = count;

	attempt->error_memory = writer->config.rejects->tolerant ? memory : NULL;
	for (int start = 0, done; start < count; start += done)
	{
		ErrorData *error;

		attempt->records = records + start;
		attempt->count = done = Min(size, count - start);
		attempt->holds =
			writer->applier->can_hold && (!has_failed || done >= MIN_FOLDED);
		attempt->reached = 0;
		error = haul_guard_run(run_attempt, writer);
		haul_position_set_line(writer->config.position, records[start]->source, 0);

		has_failed |= error != NULL;
		if (error != NULL)
			done = recover(writer, error, &suspect, &size);
		else
			size = 2 * done;
		report_outcomes(writer, attempt->records, done);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(memory);
}

static void
begin_statement(KeyedWriter *writer)
{
	if (!writer->has_begun && writer->applier->fire != NULL)
		writer->applier->fire(writer->applier,
							  updated_columns(writer, linitial(writer->layouts)), true);
	writer->has_begun = true;
}

static inline Size
record_size(const HaulKeyedRecord *record)
{
	return MAXALIGN(sizeof(HaulKeyedRecord)) +
		   MAXALIGN(record->tuple_len + record->text_len);
}

static void
apply_batch(KeyedWriter *writer)
{
	HaulKeyedRecord *first = linitial(writer->records);

	StaticAssertStmt(sizeof(ListCell) == sizeof(void *),
					 "a list is not an array of pointers");
	writer->attempt.inserted = list_nth(writer->layouts, first->layout);
	writer->attempt.updated = updated_columns(writer, writer->attempt.inserted);
	apply_records(writer, (HaulKeyedRecord **) list_head(writer->records),
				  list_length(writer->records));
}

static void
flush(HaulWriter *base, bool everything)
{
	KeyedWriter *writer = (KeyedWriter *) base;
	MemoryContext old_context;
	ListCell *cell;

	if (writer->records == NIL || !(everything || base->flush_due))
		return;

	old_context = MemoryContextSwitchTo(writer->room.memory);
	if (writer->stage == NULL)
		apply_batch(writer);
	foreach(cell, writer->stage != NULL ? writer->records : NIL)
		haul_spool_append(writer->stage, lfirst(cell), record_size(lfirst(cell)));
	MemoryContextSwitchTo(old_context);

	MemoryContextReset(writer->room.memory);
	writer->room.next = writer->room.end = NULL;
	writer->records = NIL;
	writer->size = 0;
	base->flush_due = false;
}

/* Returns a copy that is in the batch, with room for what follows it. */
static HaulKeyedRecord *
hold(KeyedWriter *writer, const HaulKeyedRecord *header)
{
	Size size = record_size(header);
	HaulKeyedRecord *record =
		(HaulKeyedRecord *) haul_room_reserve(&writer->room, size);
	MemoryContext old_context = MemoryContextSwitchTo(writer->room.memory);

	writer->room.next += size;
	writer->records = lappend(writer->records, record);
	MemoryContextSwitchTo(old_context);

	writer->size +=
		size +
		(header->error != NULL ?
			 ALLOCSET_DEFAULT_INITSIZE / 2 :
			 CHANGE_SIZE + (sizeof(Datum) + 1) *
							   haul_record_desc(writer->shaping, header->op)->natts);
	writer->base.flush_due = writer->size >= writer->max_size;
	return memcpy(record, header, sizeof(HaulKeyedRecord));
}

static void
hold_at_position(KeyedWriter *writer, HaulKeyedRecord header, HeapTuple tuple)
{
	HaulPosition *position = writer->config.position;
	HaulRecord text = {0};
	char *data;

	if (writer->config.rejects->tolerant)
		text = haul_position_record(position);
	header.line = position->line;
	header.source = position->source;
	header.layout = list_length(writer->layouts) - 1;
	header.tuple_len = tuple != NULL ? (int) tuple->t_len : 0;
	header.text_len = text.len;
	header.cr_ends_line = position->text.cr_ends_line;

	data = haul_record_tuple(hold(writer, &header));
	if (tuple != NULL)
		memcpy(data, tuple->t_data, tuple->t_len);
	if (text.len > 0)
		memcpy(data + header.tuple_len, text.data, text.len);
}

static void
add_row(HaulWriter *base, TupleTableSlot *row)
{
	static const char ops[] = {[HAUL_LOAD_UPSERT] = HAUL_OP_UPSERT,
							   [HAUL_LOAD_UPDATE] = HAUL_OP_UPDATE,
							   [HAUL_LOAD_DELETE] = HAUL_OP_DELETE};
	KeyedWriter *writer = (KeyedWriter *) base;
	const HaulShaping *shaping = writer->shaping;
	HaulKeyedRecord header = {
		.op = shaping->mode == HAUL_LOAD_CHANGES ?
				  DatumGetChar(row->tts_values[shaping->op_column - 1]) :
				  ops[shaping->mode]};
	TupleDesc desc = haul_record_desc(shaping, header.op);
	HeapTuple tuple = heap_form_tuple(desc, row->tts_values, row->tts_isnull);

	/* An expression's value may point into a row that an earlier record replaces. */
	if (HeapTupleHasExternal(tuple))
		tuple = toast_flatten_tuple(tuple, desc);
	hold_at_position(writer, header, tuple);
}

static void
add_reject(HaulWriter *base, ErrorData *error)
{
	KeyedWriter *writer = (KeyedWriter *) base;
	const char *column = writer->config.position->column;

	MemoryContextSetParent(GetMemoryChunkContext(error), writer->room.memory);
	hold_at_position(writer,
					 (HaulKeyedRecord){.error = error,
									   .column = column != NULL ?
													 MemoryContextStrdup(
														 writer->room.memory, column) :
													 NULL,
									   .outcome = HAUL_CHANGE_REFUSED},
					 NULL);
}

static void
set_layout(HaulWriter *base, const HaulLayout *layout)
{
	KeyedWriter *writer = (KeyedWriter *) base;
	MemoryContext old_context = MemoryContextSwitchTo(writer->memory);
	Bitmapset *inserted = NULL;

	for (int i = 0; i < layout->nfields; i++)
		inserted = bms_add_member(inserted, layout->columns[i] - 1);
	if (writer->layouts == NIL || !bms_equal(inserted, llast(writer->layouts)))
	{
		flush(base, true);
		writer->layouts = lappend(writer->layouts, inserted);
	}
	MemoryContextSwitchTo(old_context);

	if (writer->stage == NULL)
		begin_statement(writer);
}

static void
replay_stage(KeyedWriter *writer)
{
	HaulSpool *stage = writer->stage;
	HaulSpoolReader reader;
	const HaulKeyedRecord *record;

	writer->stage = NULL;
	begin_statement(writer);
	haul_spool_begin_read(&reader, haul_spool_from(stage, 0));
	while ((record = haul_spool_peek(&reader, sizeof(HaulKeyedRecord))) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		record = haul_spool_take(&reader, record_size(record));
		flush(&writer->base,
			  writer->records != NIL &&
				  record->layout !=
					  ((HaulKeyedRecord *) linitial(writer->records))->layout);
		memcpy(hold(writer, record), record, record_size(record));
	}
	flush(&writer->base, true);
	haul_spool_end_read(&reader);
	haul_spool_close(stage);
}

static void
finish(HaulWriter *base)
{
	KeyedWriter *writer = (KeyedWriter *) base;

	flush(base, true);
	if (writer->stage != NULL)
		replay_stage(writer);
	if (writer->applier->note != NULL)
		base->note = writer->applier->note;
	if (writer->applier->fire != NULL)
		writer->applier->fire(
			writer->applier, updated_columns(writer, linitial(writer->layouts)), false);
	if (writer->applier->end != NULL)
		writer->applier->end(writer->applier);
}

HaulWriter *
haul_keyed_writer_create(const HaulWriterConfig *config, const HaulShaping *shaping,
						 bool staging)
{
	KeyedWriter *writer = palloc0(sizeof(KeyedWriter));
	const char *reason = NULL;

	if (haul_mode_leaves_pending(config->target->index_mode))
		haul_pending_begin_all(RelationGetRelid(config->target->rel), config->run_id);

	writer->applier = haul_direct_create(config, shaping, &reason);
	if (writer->applier == NULL)
		writer->applier = haul_statements_create(config, shaping);

	writer->base = (HaulWriter){.name = writer->applier->name,
								.note = reason,
								.set_layout = set_layout,
								.add_row = add_row,
								.add_reject = staging ? NULL : add_reject,
								.flush = flush,
								.finish = finish};
	writer->config = *config;
	writer->shaping = shaping;
	writer->memory = CurrentMemoryContext;
	writer->scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul reject",
											ALLOCSET_DEFAULT_SIZES);
	writer->room.memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul batch",
												ALLOCSET_DEFAULT_SIZES);
	writer->max_size = Min((Size) maintenance_work_mem * 1024, MAX_BATCH_SIZE);
	writer->stage = staging ? haul_spool_create() : NULL;
	return &writer->base;
}
