/*
 * load.c
 *		Run one load, from checking the request to counting the rows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/progress.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/guard.h"
#include "common/names.h"
#include "common/notes.h"
#include "common/progress.h"
#include "format/description.h"
#include "index/pending.h"
#include "io/client.h"
#include "keyed/conduit.h"
#include "keyed/writer.h"
#include "load/formulas.h"
#include "load/identity.h"
#include "load/intake.h"
#include "load/load.h"
#include "load/load_id.h"
#include "load/pipeline.h"
#include "load/reject_run.h"
#include "load/rejects.h"
#include "store/order_by.h"
#include "store/orphans.h"
#include "store/replace.h"
#include "store/stage.h"
#include "store/store.h"

typedef struct Load
{
	const HaulLoadRequest *request;
	HaulDescription *description;
	HaulShaping *shaping;
	HaulTarget *target;
	HaulRejects *rejects;
	HaulWriterConfig writing;
	HaulWriter *stage;	 /* NULL if rows go straight to the table */
	HaulWriter *conduit; /* NULL unless it stands in for a statement */
	HaulWriter *started; /* the writer after the stage, if it is there from the start */
	bool left_unlogged;
	HaulStore *store;
	HaulPipeline *pipeline;
	HaulPosition position;
	HaulProgress progress;
	HaulLoadResult result;
} Load;

static int
progress_type(const HaulSources *sources)
{
	switch (sources->items[0].kind)
	{
		case HAUL_SOURCE_STDIN:
		case HAUL_SOURCE_SUPPLIED:
			return PROGRESS_COPY_TYPE_PIPE;
		case HAUL_SOURCE_PROGRAM:
			return PROGRESS_COPY_TYPE_PROGRAM;
		default:
			return PROGRESS_COPY_TYPE_FILE;
	}
}

static bool
needs_table_alone(const HaulLoadRequest *request)
{
	return request->mode == HAUL_LOAD_REPLACE ||
		   haul_mode_leaves_pending(request->index_mode);
}

/* Is the table taken only once the input is staged? */
static bool
takes_table_late(const HaulLoadRequest *request)
{
	return request->staging && needs_table_alone(request) &&
		   !haul_mode_is_keyed(request->mode);
}

/* Two loads that both went on from a shared lock to an exclusive one would deadlock. */
static LOCKMODE
first_lock(const HaulLoadRequest *request)
{
	return request->dry_run || !needs_table_alone(request) ? RowExclusiveLock :
		   takes_table_late(request)					   ? ShareUpdateExclusiveLock :
															 AccessExclusiveLock;
}

/* The target must not be open. */
static void
take_table(Load *load)
{
	const HaulLoadRequest *request = load->request;

	haul_target_lock(request->target, needs_table_alone(request) ? AccessExclusiveLock :
																   RowExclusiveLock);

	/* Rows of the first command would look like any that recovery has replayed. */
	GetCurrentCommandId(true);
	CommandCounterIncrement();

	if (request->mode == HAUL_LOAD_REPLACE)
		haul_replace_empty(request->target);

	/* Entries that are out of date would seem current once the indexes wait again. */
	if (haul_mode_leaves_pending(request->index_mode))
		haul_pending_list();
	load->left_unlogged =
		request->unlogged && haul_replace_stop_logging(request->target);
}

/* Is it a dry run in which the stage can do all the checking? */
static bool
only_stages(const Load *load)
{
	return load->request->dry_run && load->stage != NULL &&
		   load->target->sql_reason == NULL;
}

/* Returns the writer that records go to first. */
static HaulWriter *
create_writer(Load *load, List *order_by)
{
	const HaulLoadRequest *request = load->request;
	HaulScreening screening = HAUL_SCREEN_KEYS;

	if (haul_mode_is_keyed(request->mode))
		return haul_keyed_writer_create(&load->writing, load->shaping,
										request->staging);
	if (!request->staging && order_by == NIL &&
		!haul_orphans_are_possible(load->target))
	{
		load->conduit = haul_conduit_create(&load->writing, load->shaping);
		return load->conduit != NULL ? load->conduit :
									   haul_writer_create(&load->writing);
	}

	if (request->staging && request->mode == HAUL_LOAD_REPLACE)
		screening = HAUL_SCREEN_KEYS_AS_IF_EMPTY;
	else if (!request->staging && request->max_rejects == 0)
		screening = HAUL_SCREEN_NOTHING;

	/* So that BEFORE statement triggers have fired when keys are screened. */
	load->writing.screened = true;
	if (!request->staging && load->target->sql_reason == NULL)
		load->started = haul_writer_create(&load->writing);
	return load->stage = haul_stage_create(&load->writing, screening, order_by);
}

/* Returns the writer that now has the staged rows. */
static HaulWriter *
store_staged(Load *load)
{
	HaulWriter *writer;

	load->stage->finish(load->stage);
	if (takes_table_late(load->request))
	{
		haul_target_close(load->target);
		take_table(load);
		haul_target_reopen(load->target, load->request->target);
	}

	writer = load->started != NULL ? load->started : haul_writer_create(&load->writing);
	haul_stage_replay(load->stage, writer);
	return writer;
}

static void
describe_input(Load *load)
{
	const HaulLoadRequest *request = load->request;
	Relation layout = OidIsValid(request->layout) ?
						  relation_open(request->layout, AccessShareLock) :
						  NULL;
	const HaulRowType *declared;
	HaulOptions *options;

	if (layout != NULL &&
		(layout->rd_rel->relkind != RELKIND_FOREIGN_TABLE ||
		 strcmp(GetForeignDataWrapper(
					GetForeignServer(GetForeignTable(request->layout)->serverid)->fdwid)
					->fdwname,
				"haul_fdw") != 0))
		ereport(
			ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("\"layout\" must be a foreign table of the server haul_files")));

	declared = layout != NULL ? haul_header_row_type(layout) : request->fields;
	options = haul_options_read(layout, request->options);

	/* Even where a key is the only field, a blank line names no row. */
	if (haul_mode_is_keyed(request->mode) &&
		options->empty_rows == HAUL_EMPTY_ROWS_AUTO)
		options->empty_rows = HAUL_EMPTY_ROWS_SKIP;
	load->shaping =
		haul_formulas_compile(request, load->target->rel, declared, options);
	load->description = haul_description_create(
		&load->shaping->input, declared, options,
		load->shaping->reads_only_record ? list_make1(NULL) : request->columns,
		GetUserId());
	if (layout != NULL)
		relation_close(layout, NoLock);
}

static void
prepare(Load *load)
{
	const HaulLoadRequest *request = load->request;
	const HaulSources *sources = request->sources;
	bool allows_rejects = load->rejects->handler.tolerant;
	const HaulReaderConfig *reading;
	const HaulFieldFormat *formats;
	HaulLobs *lobs;
	List *order_by = NIL;

	load->target =
		haul_target_open(request->target, request->index_mode, allows_rejects,
						 !request->staging && request->order_by == NULL &&
							 !haul_mode_is_keyed(request->mode));
	if (request->order_by != NULL)
		order_by = haul_order_by_parse(load->target, request->order_by);
	if (request->identity != HAUL_IDENTITY_STORE)
		haul_identity_check(load->target->rel, request->identity == HAUL_IDENTITY_KEEP);
	describe_input(load);
	reading = &load->description->reading;
	formats = haul_shaping_formats(load->shaping, load->description->formats);
	lobs = haul_lobs_create(load->target, formats);

	load->position =
		(HaulPosition){.sources = sources,
					   .dialect = &reading->dialect,
					   .activity = "load",
					   .objects = allows_rejects ? haul_objects_create() : NULL};
	load->progress =
		(HaulProgress){.relid = request->target,
					   .type = progress_type(sources),
					   .bytes_total = sources->all_files ? sources->total_size : 0};

	haul_rejects_open(load->rejects, reading);
	load->pipeline =
		haul_pipeline_create(reading, request->sources, lobs, request->workers - 1);
	load->writing = (HaulWriterConfig){.target = load->target,
									   .position = &load->position,
									   .rejects = &load->rejects->handler,
									   .run_id = load->result.run_id,
									   .is_dry = request->dry_run,
									   .batch_pages = request->batch_pages,
									   .workers = request->workers,
									   .in_order = order_by != NIL};
	if (lobs != NULL)
		load->writing.compressed = haul_lobs_compressed_columns(lobs);
	load->store = haul_store_create(load->target, load->shaping, formats, lobs,
									create_writer(load, order_by), &load->position,
									&load->rejects->handler);
	load->store->started = load->started;
	load->store->is_dry = request->dry_run;
	haul_rejects_attach(load->rejects, load->store);
}

static void
check_min_rows(const HaulLoadRequest *request, const HaulLoadResult *result)
{
	if (result->rows_loaded < request->min_rows)
		ereport(
			request->dry_run ? WARNING : ERROR,
			(errcode(ERRCODE_NO_DATA_FOUND),
			 errmsg("fewer rows were loaded (" INT64_FORMAT
					") than min_rows (" INT64_FORMAT ") demands",
					result->rows_loaded, request->min_rows),
			 errdetail("Records read: " INT64_FORMAT ", rejected: " INT64_FORMAT
					   ", filtered: " INT64_FORMAT ". The table is left as it was.",
					   result->rows_read, result->rows_rejected, result->rows_filtered),
			 errhint("If so few rows are expected, lower \"min_rows\".")));
}

static void
warn_of_unlogged(HaulLoadResult *result, const char *name)
{
	char *note = psprintf("%s is left UNLOGGED", name);

	haul_notes_add(&result->notes, note);
	ereport(
		WARNING,
		(errmsg_internal("%s", note),
		 errdetail(
			 "A crash empties it, and its rows reach no standby, subscriber or WAL archive."),
		 errhint(
			 "To make it safe, run ALTER TABLE ... SET LOGGED on it, or on each of its partitions.")));
}

static void
warn_of_pending(const HaulLoadResult *result, const char *name)
{
	ereport(WARNING,
			(errmsg_plural("%d index of %s is out of use until it is built",
						   "%d indexes of %s are out of use until they are built",
						   result->indexes_pending, result->indexes_pending, name),
			 errhint("Run SELECT * FROM haul.build_indexes(%s).",
					 quote_literal_cstr(name))));
}

/* A dry run has no limit, and must not fail, or its rejects would go with it. */
static void
warn_of_failure(const HaulLoadRequest *request, const HaulLoadResult *result)
{
	if (request->max_rejects >= 0 && result->rows_rejected > request->max_rejects)
		ereport(WARNING,
				(errmsg("the load would fail, since more records are bad (" INT64_FORMAT
						") than max_rejects (" INT64_FORMAT ") allows",
						result->rows_rejected, request->max_rejects),
				 errhint("They are in haul.rejects, with run_id " INT64_FORMAT ".",
						 result->run_id)));
}

/* Returns the writer that got the rows in the end. */
static HaulWriter *
finish_writing(Load *load)
{
	HaulWriter *writer = load->store->writer;

	if (load->stage != NULL && !only_stages(load))
		writer = store_staged(load);
	writer->finish(writer);
	return writer;
}

static void
count_rows(const Load *load, const HaulWriter *writer, HaulLoadResult *result)
{
	result->rows_read = load->store->records_read;
	result->rows_rejected = load->rejects->count;
	result->rows_filtered =
		load->store->blank_lines + load->store->filtered + writer->rows_filtered;
	result->rows_loaded =
		only_stages(load) ?
			result->rows_read - result->rows_rejected - result->rows_filtered :
			writer->rows_loaded;
	result->changes = writer->changes;
	result->writer = only_stages(load) ? "bulk" : writer->name;

	if (!haul_mode_is_keyed(load->request->mode) && load->conduit == NULL)
		haul_notes_add(&result->notes, load->target->sql_reason);
	haul_notes_add(&result->notes, load->store->slow_reason);
	haul_notes_add(&result->notes, writer->note);
}

/* All that a dry run rolls back. */
static void
load_rows(void *arg)
{
	Load *load = arg;
	const HaulLoadRequest *request = load->request;
	ErrorContextCallback callback = {error_context_stack, haul_position_describe,
									 &load->position};
	HaulWriter *writer;
	int missing_helpers;

	if (takes_table_late(request))
		haul_target_lock(request->target, first_lock(request));
	else
		take_table(load);
	prepare(load);

	error_context_stack = &callback;
	haul_intake_run(&(HaulIntake){load->description, load->pipeline, load->store,
								  load->rejects, &load->position, &load->progress});
	load->result.workers = 1 + haul_pipeline_finish(load->pipeline, &missing_helpers);
	writer = finish_writing(load);
	error_context_stack = callback.previous;

	haul_rejects_close(load->rejects);
	count_rows(load, writer, &load->result);
	if (missing_helpers > 0)
		haul_notes_add(
			&load->result.notes,
			psprintf("max_worker_processes left no slot for %d of the helpers",
					 missing_helpers));
	check_min_rows(request, &load->result);

	if (request->identity == HAUL_IDENTITY_KEEP && !request->dry_run)
		haul_identity_advance(load->target->rel);
	haul_target_close(load->target);
	haul_progress_end();
}

/*
 * It is staged, so that the bulk writer need store nothing and a replace empty nothing.
 */
static HaulLoadRequest
as_dry_run(HaulLoadRequest request)
{
	request.staging = !haul_mode_is_keyed(request.mode);
	request.index_mode = HAUL_INDEX_BATCH;
	request.unlogged = false;
	return request;
}

static void
check_request(const HaulLoadRequest *request)
{
	PreventCommandIfReadOnly("haul.load()");
	PreventCommandIfParallelMode("haul.load()");
	haul_target_check(request->target, request->mode, request->index_mode);
	if (request->load_id != NULL)
		haul_load_id_check(request->target, request->load_id);
}

void
haul_load_claim_target(const HaulLoadRequest *request)
{
	check_request(request);
	haul_target_lock(request->target, first_lock(request));
}

bool
haul_load_keeps_records(const HaulLoadRequest *request)
{
	return request->max_rejects != 0 || request->dry_run ||
		   haul_names_contain(haul_formulas_list_fields(request), HAUL_RECORD_NAME);
}

HaulLoadResult
haul_load_run(const HaulLoadRequest *asked)
{
	HaulLoadRequest request = asked->dry_run ? as_dry_run(*asked) : *asked;
	Load load = {.request = &request};
	HaulLoadResult *result = &load.result;

	check_request(asked);
	result->run_id = request.run_id != 0 ? request.run_id : haul_catalog_next_run_id();
	load.rejects = haul_rejects_begin(&request, result->run_id);
	if (request.dry_run)
	{
		haul_guard_undo(load_rows, &load);
		warn_of_failure(&request, result);
		haul_notes_add(&result->notes, "this was a dry run, which stored nothing");
	}
	else
	{
		load_rows(&load);
		if (request.load_id != NULL)
			haul_load_id_record(request.target, request.load_id, result->run_id);
		if (result->rows_rejected > 0)
			haul_reject_run_record(&request, load.rejects);
	}
	haul_rejects_end(load.rejects);
	CommandCounterIncrement();

	result->indexes_pending = list_length(haul_pending_list_for(request.target));
	if (result->indexes_pending > 0 && haul_mode_leaves_pending(request.index_mode))
		warn_of_pending(result, load.target->name);
	if (load.left_unlogged)
		warn_of_unlogged(result, load.target->name);

	if (request.sources->items[0].kind == HAUL_SOURCE_STDIN)
		haul_client_end(result->rows_loaded);
	return *result;
}
