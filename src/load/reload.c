/*
 * reload.c
 *		The SQL function haul.reload_rejects().
 *
 * The records of haul.rejects are written to a temporary file for each source, below
 * what that source began with, and loaded like any others.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "common/arguments.h"
#include "common/run.h"
#include "common/settings.h"
#include "io/paths.h"
#include "load/reject_run.h"
#include "load/request.h"
#include "store/writer.h"

#define VIEW_NAME "haul.rejects"
#define FETCH_COUNT 1000

typedef enum Argument
{
	ARG_RUN_ID,
	ARG_SOURCE,
	ARG_MAX_REJECTS,
	ARG_DRY_RUN,
	NUMBER_OF_ARGUMENTS
} Argument;

typedef struct Copy
{
	File file;
	off_t size;
	char line_end; /* 0 if the format has no lines */
	int64 lines;   /* or else records */
} Copy;

static int
count_lines(const Copy *copy, const char *bytes, int len)
{
	bool is_ebcdic = copy->line_end == HAUL_EBCDIC_NEW_LINE;
	int count = 0;

	for (int i = 0; i < len && copy->line_end != 0; i++)
		count += bytes[i] == copy->line_end ||
				 (is_ebcdic ? bytes[i] == HAUL_EBCDIC_LINE_FEED :
							  bytes[i] == '\r' && bytes[len - 1] == '\r' &&
								  (i == len - 1 || bytes[i + 1] != '\n'));
	return count;
}

static void
append_bytes(Copy *copy, char *bytes, int len)
{
	if (len > 0 &&
		FileWrite(copy->file, bytes, len, copy->size, WAIT_EVENT_BUFFILE_WRITE) != len)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not write to file \"%s\": %m",
												   FilePathName(copy->file))));
	copy->size += len;
	copy->lines += count_lines(copy, bytes, len);
}

static void
append_hex(Copy *copy, const char *digits)
{
	char *bytes = palloc(strlen(digits));

	append_bytes(copy, bytes, (int) hex_decode(digits, strlen(digits), bytes));
	pfree(bytes);
}

static bool
lacks_line_end(const Copy *copy, const char *record, int len)
{
	return copy->line_end != 0 &&
		   (len == 0 || (record[len - 1] != copy->line_end && record[len - 1] != '\r' &&
						 record[len - 1] != '\n'));
}

static void
copy_reject(Copy *copies, HaulProvenance *provenance, HeapTuple row)
{
	bool isnull;
	int source =
		DatumGetInt32(SPI_getbinval(row, SPI_tuptable->tupdesc, 1, &isnull)) - 1;
	Copy *copy = &copies[source];
	HaulCopiedRecord copied = {
		copy->lines + 1,
		DatumGetInt64(SPI_getbinval(row, SPI_tuptable->tupdesc, 3, &isnull))};
	Datum stored = SPI_getbinval(row, SPI_tuptable->tupdesc, 2, &isnull);
	bytea *record = DatumGetByteaPCopy(stored);
	int len = (int) VARSIZE_ANY_EXHDR(record);

	append_bytes(copy, VARDATA(record), len);
	if (lacks_line_end(copy, VARDATA(record), len))
		append_bytes(copy, &copy->line_end, 1);
	copy->lines += copy->line_end == 0 && len > 0;
	appendBinaryStringInfo(&provenance[source].records, (char *) &copied,
						   sizeof(copied));
	pfree(record);
}

/* In the order of the input, which a keyed mode depends on. */
static void
copy_rejects(const HaulRejectRun *run, Copy *copies, HaulProvenance *provenance)
{
	Oid types[] = {INT8OID, TEXTARRAYOID};
	Datum values[] = {Int64GetDatum(run->run_id),
					  haul_argument_array_of_strings(run->files)};
	Portal cursor;

	SPI_connect();
	cursor = SPI_cursor_open_with_args(
		NULL,
		"SELECT place, record, line FROM " VIEW_NAME
		", pg_catalog.array_position($2, file) place"
		" WHERE run_id OPERATOR(pg_catalog.=) $1 AND place IS NOT NULL"
		" ORDER BY line, reject_number",
		lengthof(types), types, values, NULL, false, 0);
	for (SPI_cursor_fetch(cursor, true, FETCH_COUNT); SPI_processed > 0;
		 SPI_cursor_fetch(cursor, true, FETCH_COUNT))
	{
		for (uint64 i = 0; i < SPI_processed; i++)
			copy_reject(copies, provenance, SPI_tuptable->vals[i]);
		SPI_freetuptable(SPI_tuptable);
	}
	SPI_cursor_close(cursor);
	SPI_finish();
}

/*
 * There is a copy for each source.  They last until they are closed, or the statement
 * fails.
 */
static void
set_sources_from_view(HaulLoadRequest *request, const HaulRejectRun *run, Copy *copies)
{
	int count = list_length(run->files);
	HaulProvenance *provenance = palloc(sizeof(HaulProvenance) * count);
	HaulSources *sources = palloc(sizeof(HaulSources));

	*sources =
		(HaulSources){count, palloc(sizeof(HaulSource) * count), .all_files = true};
	for (int i = 0; i < count; i++)
	{
		copies[i].file = OpenTemporaryFile(false);
		hex_decode(run->line_end, Min(strlen(run->line_end), 2), &copies[i].line_end);
		append_hex(&copies[i], list_nth(run->tops, i));
		provenance[i].file = list_nth(run->files, i);
		initStringInfo(&provenance[i].records);
	}
	copy_rejects(run, copies, provenance);

	for (int i = 0; i < count; i++)
	{
		append_hex(&copies[i], run->trailer);
		sources->items[i] = haul_sources_from_path(haul_rights_unlimited(),
												   FilePathName(copies[i].file), false)
								->items[0];
		sources->items[i].label =
			psprintf("rejects of %s", (char *) list_nth(run->files, i));
		sources->total_size += copies[i].size;
	}
	request->sources = sources;
	request->provenance = provenance;
}

static HaulRejectRun *
claim_run(int64 run_id)
{
	HaulRejectRun *run = haul_reject_run_claim(run_id);

	if (run == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("run " INT64_FORMAT " has no rejects to reload", run_id),
			 errdetail(
				 "It must be a load that succeeded with rejects, and not a dry run.")));

	/* Not even a superuser, with whose rights the expressions would then run. */
	if (run->owner.role != GetUserId())
		ereport(
			ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg(
				 "only the role that ran it can reload the rejects of run " INT64_FORMAT,
				 run_id)));
	if (haul_run_is_at_work(run_id))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("run " INT64_FORMAT " has not ended", run_id),
						errhint("Stop it with haul.stop, or wait for it to end.")));
	if (run->reloaded_by != 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the rejects of run " INT64_FORMAT " have already been reloaded",
					run_id),
			 errhint("Any that were rejected again are now those of run " INT64_FORMAT
					 ".",
					 run->reloaded_by)));
	return run;
}

static bool
has_own_reject_file(const HaulRejectRun *run)
{
	return run->request.reject_file != NULL &&
		   strstr(run->request.reject_file, HAUL_RUN_ID_MARK) != NULL;
}

/* The files to load, or NIL for the view. */
static List *
choose_files(const HaulRejectRun *run, const char *source)
{
	if (source != NULL)
		return strcmp(source, VIEW_NAME) == 0 ? NIL : list_make1(pstrdup(source));
	if (!haul_reject_run_file_changed(run))
		return NIL;
	if (!has_own_reject_file(run))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("reject file \"%s\" has changed since run " INT64_FORMAT,
					run->request.reject_file, run->run_id),
			 errdetail("It may have been corrected, or written again by a later load."),
			 errhint(
				 "To load that file, add source => %s. To load the records that the database has, add source => '" VIEW_NAME
				 "'.",
				 quote_literal_cstr(run->request.reject_file))));
	return run->written;
}

static void
override_options(HaulLoadRequest *request, const char *object)
{
	Datum added = DirectFunctionCall1(jsonb_in, CStringGetDatum(object));

	request->options = DatumGetJsonbP(
		request->options == NULL ?
			added :
			DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(request->options), added));
}

static HaulLoadRequest
make_request(FunctionCallInfo fcinfo, const HaulRejectRun *run)
{
	HaulLoadRequest request = run->request;

	if (request.mode == HAUL_LOAD_REPLACE)
		request.mode = HAUL_LOAD_APPEND;
	if (!has_own_reject_file(run))
		request.reject_file = NULL;
	if (!PG_ARGISNULL(ARG_MAX_REJECTS))
		request.max_rejects = haul_request_max_rejects(fcinfo, ARG_MAX_REJECTS);
	request.dry_run = !PG_ARGISNULL(ARG_DRY_RUN) && PG_GETARG_BOOL(ARG_DRY_RUN);
	request.index_mode = HAUL_INDEX_BATCH;
	request.workers = haul_argument_usual_workers();
	request.batch_pages = HAUL_DEFAULT_BATCH_PAGES;

	override_options(&request, "{\"compression\": \"auto\"}");
	if (run->has_no_header)
		override_options(&request, "{\"header\": false}");
	return request;
}

static HaulLoadResult
load(FunctionCallInfo fcinfo, HaulLoadRequest *request)
{
	return haul_load_run(request);
}

static HaulLoadResult
reload(FunctionCallInfo fcinfo, void *unused)
{
	HaulRejectRun *run;
	HaulLoadRequest request;
	HaulLoadResult result;
	List *files;
	Copy *copies;
	int settings;

	if (PG_ARGISNULL(ARG_RUN_ID))
		haul_argument_refuse("\"run_id\" cannot be null");
	run = claim_run(PG_GETARG_INT64(ARG_RUN_ID));
	request = make_request(fcinfo, run);
	files = choose_files(run, haul_argument_string(fcinfo, ARG_SOURCE));
	copies = palloc0(sizeof(Copy) * list_length(run->files));
	if (files != NIL)
		request.sources = haul_sources_from_names(files);
	else
		set_sources_from_view(&request, run, copies);
	if (files == NIL && run->is_recoded)
		override_options(&request, "{\"encoding\": \"UTF8\"}");

	settings = NewGUCNestLevel();
	haul_settings_set("search_path", run->search_path, GUC_ACTION_SAVE);
	result = haul_request_run(fcinfo, "load", request, load);
	AtEOXact_GUC(true, settings);

	for (int i = 0; files == NIL && i < list_length(run->files); i++)
		FileClose(copies[i].file);
	if (!request.dry_run)
		haul_reject_run_close(run, result.run_id);
	return result;
}

PG_FUNCTION_INFO_V1(haul_reload_rejects);

Datum
haul_reload_rejects(PG_FUNCTION_ARGS)
{
	return haul_request_answer(fcinfo, "reload_rejects", NUMBER_OF_ARGUMENTS, reload,
							   NULL);
}
