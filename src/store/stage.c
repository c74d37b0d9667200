/*
 * stage.c
 *		The writer that only checks rows and sets them aside, for another to store.
 *
 * For the bulk writer, rows are held to all the table's rules here, in the order of
 * the input.  An INSERT statement applies its own, so for the SQL writer a row keeps
 * its record's text in case it is rejected then.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "io/spool.h"
#include "store/orphans.h"
#include "store/row_sort.h"
#include "store/stage.h"

#define FLUSH_SIZE (256 * 1024)

/* Packed rows of the target follow, and then any text. */
typedef struct Entry
{
	int size; /* of it all, aligned */
	int layout;
	int64 line;
	int source;
	int leaf; /* -1 if the rows must go through add_row() */
	int rows_size;
	int text_len;
	uint8 count;
	bool needs_toast;
	bool cr_ends_line;
} Entry;

typedef struct Stage
{
	HaulWriter base;
	HaulWriterConfig config;
	MemoryContext memory;
	HaulChecker *checker; /* NULL for the SQL writer */
	HaulOrphans *orphans; /* NULL unless rows may refer to each other */
	ExprContext *context;
	bool keeps_text;
	List *layouts;
	TupleTableSlot *row;
	TupleTableSlot *replayed; /* a virtual one, as writers expect */

	StringInfoData held; /* entries, since the last flush */
	HaulSpool *spool;

	HaulRowSort *sort; /* in place of the spool, if rows are to be put in order */
} Stage;

static char *
rows_of(const Entry *entry)
{
	return (char *) (entry + 1);
}

static Entry *
next_entry(HaulSpoolReader *reader)
{
	Entry *header = haul_spool_peek(reader, sizeof(Entry));

	return header != NULL ? haul_spool_take(reader, header->size) : NULL;
}

/* The next row of an entry, good until the next call.  It is not deformed yet. */
static TupleTableSlot *
unpack(Stage *stage, char **rows)
{
	HaulPackedRow packed = haul_packed_next(rows);
	MemoryContext old_context = MemoryContextSwitchTo(stage->memory);

	ExecStoreHeapTuple(haul_packed_to_tuple(&packed), stage->row, true);
	MemoryContextSwitchTo(old_context);
	return stage->row;
}

static TupleTableSlot *
unpack_first(Stage *stage, const Entry *entry)
{
	char *rows = rows_of(entry);

	return unpack(stage, &rows);
}

static void
hold(Stage *stage, const HaulRows *rows)
{
	HaulPosition *position = stage->config.position;
	HaulRecord record = {0};
	Entry *entry;
	int size;

	if (stage->keeps_text)
		record = haul_position_record(position);
	size = (int) MAXALIGN(sizeof(Entry) + rows->size + record.len);

	enlargeStringInfo(&stage->held, size);
	entry = (Entry *) (stage->held.data + stage->held.len);
	memset((char *) entry + size - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);
	*entry = (Entry){.size = size,
					 .layout = list_length(stage->layouts) - 1,
					 .line = position->line,
					 .source = position->source,
					 .leaf = rows->leaf,
					 .rows_size = rows->size,
					 .text_len = record.len,
					 .count = rows->count,
					 .needs_toast = rows->needs_toast,
					 .cr_ends_line = position->text.cr_ends_line};
	memcpy(rows_of(entry), rows->data, rows->size);
	if (stage->keeps_text)
		memcpy(rows_of(entry) + rows->size, record.data, record.len);

	stage->held.len += size;
	stage->base.flush_due = stage->held.len >= FLUSH_SIZE;
}

static void
add_row(HaulWriter *base, TupleTableSlot *row)
{
	Stage *stage = (Stage *) base;
	HaulRows packed = {.leaf = -1, .count = 1};
	HaulPartition *partition = NULL;
	HeapTuple tuple = NULL;

	if (stage->sort != NULL)
		haul_row_sort_check(stage->sort, row);
	if (stage->checker != NULL)
		tuple = haul_checker_check_row(stage->checker, row, &partition);
	else
		haul_target_check_bound(stage->config.target, row, stage->context);

	if (partition != NULL && partition->map == NULL)
		packed.leaf = partition->number;
	else
		tuple =
			heap_form_tuple(row->tts_tupleDescriptor, row->tts_values, row->tts_isnull);

	/* A default may point into the very table that is about to be emptied. */
	if (HeapTupleHasExternal(tuple))
		tuple = toast_flatten_tuple(tuple, row->tts_tupleDescriptor);

	packed.needs_toast = haul_packed_tuple_needs_toast(tuple);
	packed.data = palloc(HAUL_PACKED_OVERHEAD + tuple->t_len);
	packed.size = (int) (haul_packed_from_tuple(packed.data, tuple) - packed.data);
	hold(stage, &packed);
}

static bool
add_rows(HaulWriter *base, HaulRows *rows)
{
	Stage *stage = (Stage *) base;

	if (rows->count > 1 && (stage->sort != NULL || stage->keeps_text))
		return false;
	if (stage->sort != NULL)
		haul_row_sort_check(stage->sort, unpack(stage, &(char *){rows->data}));
	if (haul_checker_check_rows(stage->checker, rows) == NULL)
		return false;
	hold(stage, rows);
	return true;
}

static void
keep(Stage *stage, const Entry *entry)
{
	HaulPosition *position = stage->config.position;

	if (stage->config.is_dry && stage->checker != NULL)
		return;
	if (stage->sort == NULL)
	{
		haul_spool_append(stage->spool, entry, entry->size);
		return;
	}

	haul_position_set_line(position, entry->source, entry->line);
	haul_row_sort_add(stage->sort, unpack_first(stage, entry), entry, entry->size);
	position->line = 0;
}

static void
flush(HaulWriter *base, bool everything)
{
	Stage *stage = (Stage *) base;
	StringInfo held = &stage->held;

	if (!base->flush_due && !everything)
		return;

	for (char *next = held->data; next < held->data + held->len;
		 next += ((Entry *) next)->size)
	{
		if (stage->orphans == NULL)
			keep(stage, (Entry *) next);
		else
		{
			haul_orphans_add_row(stage->orphans, unpack_first(stage, (Entry *) next));
			haul_spool_append(stage->spool, next, ((Entry *) next)->size);
		}
	}
	held->len = 0;
	base->flush_due = false;
}

static void
move_to(const Stage *stage, const Entry *entry)
{
	HaulPosition *position = stage->config.position;

	haul_position_set_line(position, entry->source, entry->line);
	if (stage->keeps_text)
		position->text = (HaulText){rows_of(entry) + entry->rows_size, entry->text_len,
									entry->cr_ends_line};
	position->offset = position->records_ahead = 0;
}

static void
reject_orphans(Stage *stage)
{
	HaulSpool *all = stage->spool;
	HaulSpoolReader reader;
	const Entry *entry;

	while (haul_orphans_begin_pass(stage->orphans))
	{
		haul_spool_begin_read(&reader, haul_spool_from(all, 0));
		while ((entry = next_entry(&reader)) != NULL)
			haul_orphans_visit_row(stage->orphans, unpack_first(stage, entry));
		haul_spool_end_read(&reader);
	}

	stage->spool = haul_spool_create();
	haul_spool_begin_read(&reader, haul_spool_from(all, 0));
	for (int64 number = 0; (entry = next_entry(&reader)) != NULL; number++)
	{
		if (!haul_orphans_include(stage->orphans, number))
			keep(stage, entry);
		else
		{
			move_to(stage, entry);
			stage->config.rejects->reject(
				stage->config.rejects, stage->config.position,
				haul_orphans_make_error(stage->orphans, number,
										unpack_first(stage, entry)));
			haul_position_set_line(stage->config.position, entry->source, 0);
		}
	}
	haul_spool_end_read(&reader);
	haul_spool_close(all);
	haul_orphans_release(stage->orphans);
}

static void
finish(HaulWriter *base)
{
	Stage *stage = (Stage *) base;

	flush(base, true);
	if (stage->checker != NULL)
		haul_checker_close(stage->checker);
	if (stage->orphans != NULL)
		reject_orphans(stage);
	if (stage->sort != NULL)
		haul_row_sort_finish(stage->sort);
}

static void
set_layout(HaulWriter *base, const HaulLayout *layout)
{
	Stage *stage = (Stage *) base;
	MemoryContext old_context = MemoryContextSwitchTo(stage->memory);
	HaulLayout *copy = palloc(sizeof(HaulLayout));

	*copy = haul_header_copy_layout(layout);
	stage->layouts = lappend(stage->layouts, copy);
	MemoryContextSwitchTo(old_context);

	if (stage->checker != NULL)
		haul_checker_set_layout(stage->checker, layout);
}

HaulWriter *
haul_stage_create(const HaulWriterConfig *config, HaulScreening screening,
				  List *order_by)
{
	Stage *stage = palloc0(sizeof(Stage));
	const HaulTarget *target = config->target;

	stage->base = (HaulWriter){.name = "stage",
							   .set_layout = set_layout,
							   .add_row = add_row,
							   .add_rows = add_rows,
							   .flush = flush,
							   .finish = finish};
	stage->config = *config;
	stage->memory = CurrentMemoryContext;
	stage->replayed = MakeSingleTupleTableSlot(
		CreateTupleDescCopyConstr(RelationGetDescr(target->rel)), &TTSOpsVirtual);
	stage->context = CreateStandaloneExprContext();
	stage->row = MakeSingleTupleTableSlot(
		CreateTupleDescCopyConstr(RelationGetDescr(target->rel)), &TTSOpsHeapTuple);
	initStringInfo(&stage->held);
	stage->spool = haul_spool_create();

	if (target->sql_reason == NULL)
		stage->checker = haul_checker_create(target, config->position, screening);
	if (haul_orphans_are_possible(target))
		stage->orphans =
			haul_orphans_create(target, screening == HAUL_SCREEN_KEYS_AS_IF_EMPTY);
	stage->keeps_text =
		stage->orphans != NULL || (stage->checker == NULL && config->rejects->tolerant);

	if (order_by != NIL)
		stage->sort = haul_row_sort_create(stage->row->tts_tupleDescriptor, order_by,
										   (Size) maintenance_work_mem * 1024 / 2);
	return &stage->base;
}

static void
replay_entry(Stage *stage, const Entry *entry, HaulWriter *writer)
{
	HaulRows rows = {entry->leaf, entry->count, rows_of(entry), entry->rows_size,
					 entry->needs_toast};
	char *next = rows.data;

	move_to(stage, entry);
	if (entry->leaf >= 0 && writer->add_rows(writer, &rows))
		return;

	for (int i = 0; i < entry->count; i++, stage->config.position->line++)
	{
		HaulRows single = {entry->leaf, 1, next, 0, entry->needs_toast};

		haul_packed_next(&next);
		single.size = (int) (next - single.data);
		if (entry->leaf < 0 || !writer->add_rows(writer, &single))
			writer->add_row(writer,
							ExecCopySlot(stage->replayed, unpack(stage, &single.data)));
	}
}

void
haul_stage_replay(HaulWriter *base, HaulWriter *writer)
{
	Stage *stage = (Stage *) base;
	HaulPosition *position = stage->config.position;
	MemoryContext scratch = stage->context->ecxt_per_tuple_memory;
	HaulSpoolReader reader;
	const Entry *entry;
	int layout = 0;

	writer->set_layout(writer, linitial(stage->layouts));
	haul_spool_begin_read(&reader, haul_spool_from(stage->spool, 0));

	while ((entry = stage->sort != NULL ? haul_row_sort_next(stage->sort) :
										  next_entry(&reader)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(scratch);
		if (entry->layout != layout)
			writer->set_layout(writer, list_nth(stage->layouts, entry->layout));
		layout = entry->layout;

		replay_entry(stage, entry, writer);
		haul_position_set_line(position, position->source, 0);
		writer->flush(writer, false);

		MemoryContextSwitchTo(stage->memory);
		MemoryContextReset(scratch);
	}

	haul_spool_end_read(&reader);
	haul_spool_close(stage->spool);
	if (stage->sort != NULL)
		haul_row_sort_release(stage->sort);
}
