/*
 * first_copy.c
 *		Fill the targets with what the published tables hold, as of a slot's start.
 *
 * All are filled in one transaction, so that after a failure there is nothing to undo.
 * A table that comes later is copied as of a temporary slot's start, and the feed then
 * passes over its changes up to there.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "common/document.h"
#include "common/settings.h"
#include "feed/channel.h"
#include "feed/first_copy.h"
#include "feed/process.h"
#include "feed/status.h"
#include "format/conversion.h"
#include "keyed/place.h"
#include "load/load.h"
#include "store/writer.h"

typedef struct Task
{
	const HaulPublished *table;
	const HaulTableMap *mapping;
	bool refills;	/* has the target missed changes, so that it must start empty? */
	bool is_placed; /* in the order of copying */
} Task;

typedef struct Copier
{
	HaulFeedSource *source;
	HaulRemote *remote;
	HaulShapes *shapes;
	Task *task;
	List *followed; /* the HaulFeedCopy of each target that still gets its changes */
} Copier;

/* If a target has missed changes, it needs a copy as much as a new one. */
static bool
needs_copy(const HaulSetup *setup, Oid source, Oid target)
{
	const HaulFeedCopy *copy = haul_setup_find_copy(setup, source, target);

	return copy == NULL || copy->has_lapsed;
}

static HaulFeedCopy *
last_copy(const Copier *copier, const Task *task)
{
	return haul_setup_find_copy(copier->source->setup,
								task->table->shape->traits.source,
								task->mapping->target);
}

/*
 * Was the target copied from another table, whose place as its only source this takes?
 */
static bool
replaces_source(const Copier *copier, const HaulTableMap *mapping)
{
	const HaulSetup *setup = copier->source->setup;
	bool found = false;
	ListCell *cell;

	foreach(cell, setup->mappings)
	{
		const HaulTableMap *other = lfirst(cell);

		if (other->target == mapping->target && other != mapping)
			return false;
	}
	foreach(cell, setup->copies)
	{
		const HaulFeedCopy *copy = lfirst(cell);

		if (copy->target == mapping->target && list_member_ptr(copier->followed, copy))
			return false;
		found |= copy->target == mapping->target;
	}
	return found;
}

static List *
list_tasks(Copier *copier)
{
	const HaulSetup *setup = copier->source->setup;
	List *tasks = NIL;
	List *others = NIL;
	List *refilled = NIL;
	ListCell *cell;
	ListCell *target;

	foreach(cell, haul_publisher_tables(copier->remote, setup->feed, copier->shapes))
	{
		const HaulPublished *table = lfirst(cell);

		foreach(target, haul_setup_targets(setup, table->shape, false))
		{
			Task *task = palloc(sizeof(Task));

			*task = (Task){table, lfirst(target)};
			if (needs_copy(setup, table->shape->traits.source, task->mapping->target))
				tasks = lappend(tasks, task);
			else
			{
				others = lappend(others, task);
				copier->followed = lappend(copier->followed, last_copy(copier, task));
			}
		}
	}

	foreach(cell, tasks)
	{
		Task *task = lfirst(cell);

		task->refills =
			task->mapping->kind == HAUL_MAP_MIRROR &&
			(last_copy(copier, task) != NULL || replaces_source(copier, task->mapping));
		if (task->refills)
			refilled = lappend_oid(refilled, task->mapping->target);
	}

	/* A target that has been emptied has lost the rows of its other sources too. */
	foreach(cell, others)
	{
		if (list_member_oid(refilled, ((Task *) lfirst(cell))->mapping->target))
			tasks = lappend(tasks, lfirst(cell));
	}
	return tasks;
}

static bool
is_part_of(Oid relid, Oid other)
{
	return relid == other || (get_rel_relispartition(relid) &&
							  list_member_oid(get_partition_ancestors(relid), other));
}

/* Appends it to "ordered", after those that fill the tables that its own refers to. */
static List *
place_task(List *ordered, Task *task, List *tasks)
{
	Relation target;
	List *keys;
	ListCell *key;
	ListCell *other;

	if (task->is_placed)
		return ordered;
	task->is_placed = true;
	check_stack_depth();

	target = relation_open(task->mapping->target, AccessShareLock);
	keys = copyObjectImpl(RelationGetFKeyList(target));
	relation_close(target, NoLock);

	foreach(key, keys)
	{
		foreach(other, tasks)
		{
			if (is_part_of(((Task *) lfirst(other))->mapping->target,
						   lfirst_node(ForeignKeyCacheInfo, key)->confrelid))
				ordered = place_task(ordered, lfirst(other), tasks);
		}
	}
	return lappend(ordered, task);
}

static List *
order_tasks(const Copier *copier, List *tasks)
{
	List *ordered = NIL;
	ListCell *cell;

	/* Otherwise foreign keys are not checked. */
	if (copier->source->setup->feed->triggers != HAUL_TRIGGERS_ORIGIN)
		return tasks;
	foreach(cell, tasks)
		ordered = place_task(ordered, lfirst(cell), tasks);
	return ordered;
}

/* Fills in the request, and returns the statement that sends its input. */
static char *
plan_load(const HaulPublished *table, const HaulBinding *binding,
		  HaulLoadRequest *request)
{
	TupleDesc desc = RelationGetDescr(binding->scope.target);
	const HaulValueOptions *values = &binding->scope.options->values;
	Bitmapset *fields = NULL;
	bool is_binary = true;
	StringInfoData names;

	initStringInfo(&names);
	for (const HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 quote_identifier(table->shape->columns[column->field].name));
		request->columns =
			lappend(request->columns,
					pstrdup(NameStr(TupleDescAttr(desc, column->number)->attname)));
		is_binary &= table->shape->columns[column->field].type ==
						 TupleDescAttr(desc, column->number)->atttypid &&
					 haul_conversion_has_plain_binary(
						 TupleDescAttr(desc, column->number)->atttypid);
		fields = bms_add_member(fields, column->field);
	}

	request->options = haul_document_parse(psprintf(
		"{\"format\": \"%s\", \"compression\": \"none\", \"encoding\": \"%s\"%s}",
		is_binary ? "binary" : "text", GetDatabaseEncodingName(),
		is_binary ? "" : ", \"header\": false, \"empty_rows\": \"keep\""));

	if (!is_binary && values->date_format != NULL)
		request->options = haul_document_with_string(request->options, "date_format",
													 values->date_format);
	if (!is_binary && values->timestamp_format != NULL)
		request->options = haul_document_with_string(
			request->options, "timestamp_format", values->timestamp_format);

	/* The source is a little faster without a query. */
	if (table->is_whole && bms_num_members(fields) == binding->ncolumns)
		return psprintf("COPY %s (%s) TO STDOUT (FORMAT %s)",
						haul_shape_name(table->shape), names.data,
						is_binary ? "binary" : "text");
	return psprintf("COPY (SELECT %s FROM %s) TO STDOUT (FORMAT %s)", names.data,
					table->rows, is_binary ? "binary" : "text");
}

static int64
load_rows(const Copier *copier, HaulLoadRequest *request, const char *statement,
		  Oid owner)
{
	HaulSavedRole caller = haul_statement_become_if_other(owner);
	int64 count;

	haul_settings_allow_largest_records(GUC_ACTION_LOCAL);
	haul_remote_run(copier->remote, statement);
	request->sources = haul_sources_from_function(
		haul_remote_read, copier->remote, haul_shape_name(copier->task->table->shape));

	PushActiveSnapshot(GetTransactionSnapshot());
	count = haul_load_run(request).rows_loaded;
	PopActiveSnapshot();
	haul_statement_revert(caller);
	return count;
}

static int64
apply_rows(const Copier *copier, HaulChannel *channel)
{
	const HaulPublished *table = copier->task->table;
	HaulChange *change = haul_change_create();
	HaulEntry entry;
	StringInfoData body;
	int64 count = 0;

	initStringInfo(&body);
	haul_publisher_begin_rows(copier->remote, table);
	while (haul_publisher_next_row(copier->remote, table, &entry, &body))
	{
		MemoryContext old_context =
			MemoryContextSwitchTo(haul_keyed_room(channel->keyed)->memory);
		const HaulChange *admitted;

		haul_change_read(change, &entry, body.data, copier->shapes);
		if ((admitted = haul_channel_admit(channel, change)) != NULL)
			haul_keyed_apply(channel->table, haul_channel_translate(channel, admitted));
		count += admitted != NULL;

		MemoryContextSwitchTo(old_context);
		haul_keyed_settle(channel->keyed);
		haul_process_pulse();
	}
	return count;
}

/* Raises the error that it would meet before its first row. */
static void
check_task(const Copier *copier)
{
	HaulKeyed *keyed = haul_keyed_begin(&(HaulKeyedConfig){0});
	HaulChannel *channel =
		haul_channel_open(copier->source->setup, copier->task->mapping, keyed);
	HaulSavedRole caller = haul_keyed_become_owner(channel->table);

	if (channel->editor == NULL)
		haul_channel_bind(channel, copier->task->table->shape);
	haul_statement_revert(caller);
	haul_keyed_end(keyed);
}

/* Returns the number of rows. */
static int64
run_task(const Copier *copier)
{
	const HaulSetup *setup = copier->source->setup;
	const Task *task = copier->task;
	HaulKeyed *keyed =
		haul_keyed_begin(&(HaulKeyedConfig){.holds = setup->options.batches});
	HaulChannel *channel = haul_channel_open(setup, task->mapping, keyed);
	HaulSavedRole caller = haul_keyed_become_owner(channel->table);
	Oid owner = GetUserId();
	const HaulBinding *binding =
		channel->editor == NULL ? haul_channel_bind(channel, task->table->shape) : NULL;
	HaulLoadRequest request = {.target = task->mapping->target,
							   .workers = haul_argument_usual_workers(),
							   .batch_pages = HAUL_DEFAULT_BATCH_PAGES};
	const char *statement = NULL;
	int64 count = 0;

	if (binding != NULL && binding->ncolumns > 0 && haul_binding_is_plain(binding))
		statement = plan_load(task->table, binding, &request);
	else
		count = apply_rows(copier, channel);
	haul_statement_revert(caller);

	/* A load builds only indexes that are not open. */
	haul_keyed_end(keyed);
	return statement != NULL ? load_rows(copier, &request, statement, owner) : count;
}

static void
describe_task(void *argument)
{
	const Copier *copier = argument;

	if (copier->task != NULL)
		errcontext("pg_haul feed \"%s\" copying %s", copier->source->setup->feed->name,
				   haul_shape_name(copier->task->table->shape));
}

static void
delete_stored(const HaulFeedCopy *copy)
{
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_feed_copies, copy->feed))
	{
		HaulFeedCopy *stored = lfirst(cell);

		if (stored->source == copy->source && stored->target == copy->target)
			haul_own_delete(&haul_feed_copies, stored);
	}
}

static void
note_copy(HaulSetup *setup, Oid source, Oid target, XLogRecPtr lsn, bool has_lapsed)
{
	HaulFeedCopy *copy = haul_setup_find_copy(setup, source, target);

	if (copy != NULL)
		delete_stored(copy);
	else
	{
		MemoryContext old_context = MemoryContextSwitchTo(GetMemoryChunkContext(setup));

		setup->copies = lappend(setup->copies, copy = palloc(sizeof(HaulFeedCopy)));
		MemoryContextSwitchTo(old_context);
	}
	*copy = (HaulFeedCopy){.feed = setup->feed->id,
						   .source = source,
						   .target = target,
						   .lsn = (int64) lsn,
						   .has_lapsed = has_lapsed};
	haul_own_insert(&haul_feed_copies, copy);
}

/* Of the tables that are no longer published, or no longer mapped to that target. */
static void
note_lapses(const Copier *copier)
{
	ListCell *cell;

	foreach(cell, copier->source->setup->copies)
	{
		HaulFeedCopy *copy = lfirst(cell);

		if (copy->has_lapsed || list_member_ptr(copier->followed, copy))
			continue;
		note_copy(copier->source->setup, copy->source, copy->target,
				  (XLogRecPtr) copy->lsn, true);

		/* So that its next change is looked into like its first. */
		copier->source->wants_reopening = true;
	}
}

/* What the target's former sources have yet to send is for rows that are gone. */
static void
note_refill(HaulSetup *setup, Oid target, XLogRecPtr lsn)
{
	ListCell *cell;

	foreach(cell, setup->copies)
	{
		const HaulFeedCopy *copy = lfirst(cell);

		if (copy->target == target && copy->has_lapsed)
			note_copy(setup, copy->source, target, lsn, true);
	}
}

static bool
stop_at_first(void *unused, HaulRow row)
{
	return false;
}

static bool
has_rows(Oid relid)
{
	bool found = false;
	ListCell *cell;

	if (haul_target_is_distant(relid))
	{
		Relation rel = table_open(relid, AccessShareLock);
		HaulSavedRole caller = haul_statement_become_if_other(rel->rd_rel->relowner);

		found = haul_place_scan(rel, stop_at_first, NULL);
		haul_statement_revert(caller);
		table_close(rel, NoLock);
		return found;
	}

	foreach(cell, haul_catalog_leaves(relid, AccessShareLock))
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);
		TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
		TupleTableSlot *row = table_slot_create(rel, NULL);

		found |= table_scan_getnextslot(scan, ForwardScanDirection, row);
		ExecDropSingleTupleTableSlot(row);
		table_endscan(scan);
		table_close(rel, NoLock);
	}
	return found;
}

/* A copy cannot tell which of the rows from before have been deleted since. */
static void
check_not_stale(const Task *task)
{
	if (task->refills && has_rows(task->mapping->target))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("table \"%s\" has missed changes",
					get_rel_name(task->mapping->target)),
			 errdetail(
				 "Its source has been replaced, or for a while was not published or not mapped."),
			 errhint(
				 "Empty it, but no table that refers to it, and start the feed, which then copies it again.")));
}

/*
 * So that a column that the last table lacks costs no slot, and no copy of the others.
 * Returns false if there is nothing to copy.
 */
static bool
check_tasks(HaulFeedSource *source, HaulRemote *remote)
{
	Copier copier = {source, remote};
	ErrorContextCallback describer = {error_context_stack, describe_task, &copier};
	bool found;
	ListCell *cell;

	if (!source->setup->feed->copy_data)
		return false;

	haul_process_begin_locked();
	copier.shapes = haul_shapes_create();
	if (remote == NULL)
		copier.remote =
			haul_publisher_connect(source->setup->feed, false, CurrentMemoryContext);

	error_context_stack = &describer;
	foreach(cell, list_tasks(&copier))
	{
		copier.task = lfirst(cell);
		check_task(&copier);
		check_not_stale(copier.task);
		haul_process_pulse();
	}
	error_context_stack = describer.previous;

	note_lapses(&copier);
	found = copier.task != NULL;
	haul_process_commit();
	return found;
}

/* The remote transaction has the snapshot of that position. */
static int64
copy_tables(HaulFeedSource *source, HaulRemote *remote, XLogRecPtr lsn)
{
	Copier copier = {source, remote, haul_shapes_create()};
	ErrorContextCallback describer = {error_context_stack, describe_task, &copier};
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul copy",
												 ALLOCSET_DEFAULT_SIZES);
	List *tasks = list_tasks(&copier);
	int64 count = 0;
	ListCell *cell;

	error_context_stack = &describer;
	foreach(cell, tasks)
	{
		copier.task = lfirst(cell);
		haul_publisher_lock(remote, copier.task->table);
	}

	foreach(cell, order_tasks(&copier, tasks))
	{
		MemoryContext old_context = MemoryContextSwitchTo(memory);

		copier.task = lfirst(cell);
		count += run_task(&copier);
		note_copy(source->setup, copier.task->table->shape->traits.source,
				  copier.task->mapping->target, lsn, false);
		if (copier.task->refills)
			note_refill(source->setup, copier.task->mapping->target, lsn);
		MemoryContextSwitchTo(old_context);
		MemoryContextReset(memory);
	}
	error_context_stack = describer.previous;

	haul_remote_run(remote, "COMMIT");
	return count;
}

/* With no transaction ID here until the slot is there, as it may be in this cluster. */
static void
copy_as_of_slot(HaulFeedSource *source, HaulRemote *remote, bool is_first)
{
	const HaulFeed *feed = source->setup->feed;
	HaulFeedProgress progress = *source->progress;
	XLogRecPtr lsn;

	if (feed->copy_data)
		haul_status_set_phase(feed, HAUL_FEED_COPYING);
	haul_process_begin_locked();
	if (remote == NULL)
		remote = haul_publisher_connect(feed, true, CurrentMemoryContext);
	if (is_first)
		haul_publisher_drop_slot(remote, feed);

	lsn = haul_publisher_create_slot(remote, feed, feed->copy_data, !is_first);
	if (feed->copy_data)
	{
		haul_feed_claim_commit(feed);
		progress.counts.rows_copied += copy_tables(source, remote, lsn);
	}
	if (is_first)
		progress.place = (int64) lsn;
	haul_status_store_progress(source->progress, &progress);
	haul_process_commit();
	*source->progress = progress;
}

void
haul_first_copy_all(HaulFeedSource *source, HaulRemote *remote)
{
	check_tasks(source, remote);
	copy_as_of_slot(source, remote, true);
}

void
haul_first_copy_missing(HaulFeedSource *source, HaulRemote *remote)
{
	if (check_tasks(source, remote))
		copy_as_of_slot(source, NULL, false);
}

/* With "notes", it stores that they have lapsed.  Returns whether any had no copy. */
static bool
find_uncopied(HaulSetup *setup, List *shapes, bool notes)
{
	bool found = false;
	ListCell *cell;
	ListCell *target;

	haul_process_begin_locked();
	foreach(cell, shapes)
	{
		const HaulShape *shape = lfirst(cell);

		foreach(target, haul_setup_targets(setup, shape, true))
		{
			Oid relid = ((HaulTableMap *) lfirst(target))->target;

			found |= needs_copy(setup, shape->traits.source, relid);
			if (notes &&
				haul_setup_find_copy(setup, shape->traits.source, relid) == NULL)
				note_copy(setup, shape->traits.source, relid, InvalidXLogRecPtr, true);
		}
	}
	haul_process_commit();
	return found;
}

void
haul_first_copy_for_shapes(HaulFeedSource *source, List *shapes)
{
	if (!source->setup->feed->copy_data || !find_uncopied(source->setup, shapes, false))
		return;
	haul_first_copy_missing(source, NULL);

	/* A table that is no longer published has only its changes to give. */
	find_uncopied(source->setup, shapes, true);
}
