/*
 * request.c
 *		The arguments and the result that haul.load() and haul.transfer() share.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/names.h"
#include "common/notes.h"
#include "common/run.h"
#include "common/settings.h"
#include "load/request.h"
#include "store/writer.h"

#define MAX_BATCH_PAGES 4096

/* The first of each is the default. */
const char *const haul_request_modes[] = {[HAUL_LOAD_APPEND] = "append",
										  [HAUL_LOAD_REPLACE] = "replace",
										  [HAUL_LOAD_UPSERT] = "upsert",
										  [HAUL_LOAD_UPDATE] = "update",
										  [HAUL_LOAD_DELETE] = "delete",
										  [HAUL_LOAD_CHANGES] = "changes",
										  NULL};
const char *const haul_request_identities[] = {[HAUL_IDENTITY_STORE] = "store",
											   [HAUL_IDENTITY_KEEP] = "keep",
											   [HAUL_IDENTITY_GENERATE] = "generate",
											   NULL};
static const char *const log_modes[] = {"full", "none", NULL};
static const char *const index_modes[] = {[HAUL_INDEX_BATCH] = "batch",
										  [HAUL_INDEX_UPDATE] = "update",
										  [HAUL_INDEX_INFO_OUTPUT] = "info-output",
										  [HAUL_INDEX_SUPPRESS] = "suppress",
										  NULL};

/* It may be of any type, so that numbers and dates need no quotes. */
static char *
read_load_id(FunctionCallInfo fcinfo)
{
	int settings;
	char *id;

	if (PG_ARGISNULL(HAUL_ARG_LOAD_ID))
		return NULL;

	/* A rerun must spell it the same, whatever its session's settings. */
	settings = NewGUCNestLevel();
	haul_settings_set("datestyle", "ISO", GUC_ACTION_SAVE);
	haul_settings_set("timezone", "UTC", GUC_ACTION_SAVE);
	id = haul_argument_any(fcinfo, HAUL_ARG_LOAD_ID);
	AtEOXact_GUC(true, settings);
	return id;
}

static void
read_shaping(FunctionCallInfo fcinfo, HaulLoadRequest *request)
{
	request->map = PG_ARGISNULL(HAUL_ARG_MAP) ? NULL : PG_GETARG_JSONB_P(HAUL_ARG_MAP);
	request->filter = haul_argument_string(fcinfo, HAUL_ARG_FILTER);
	request->identity = haul_argument_choice(fcinfo, HAUL_ARG_IDENTITY, "identity",
											 haul_request_identities);

	request->op = haul_argument_string(fcinfo, HAUL_ARG_OP);
	if (request->mode == HAUL_LOAD_CHANGES && request->op == NULL)
		haul_argument_refuse(
			"mode \"changes\" needs \"op\", an expression that gives I, U or D for each record");
	if (request->mode != HAUL_LOAD_CHANGES && request->op != NULL)
		haul_argument_refuse("\"op\" is only for mode \"changes\"");

	if (haul_mode_is_keyed(request->mode) && request->order_by != NULL)
		haul_argument_refuse(
			"\"order_by\" is only for the modes \"append\" and \"replace\"");
	if (PG_ARGISNULL(HAUL_ARG_KEY))
		return;
	if (!haul_mode_is_keyed(request->mode))
		haul_argument_refuse(
			"\"key\" is only for the modes \"upsert\", \"update\", \"delete\" and \"changes\"");
	request->key = haul_argument_strings(fcinfo, HAUL_ARG_KEY);
	if (request->key == NIL || list_member_ptr(request->key, NULL))
		haul_argument_refuse("\"key\" cannot be empty or hold a null");
}

int64
haul_request_max_rejects(FunctionCallInfo fcinfo, int number)
{
	int64 limit = PG_ARGISNULL(number) ? 0 : PG_GETARG_INT64(number);

	if (limit < -1)
		haul_argument_refuse(
			"\"max_rejects\" must be a number of records, or -1 for no limit");
	return limit;
}

static HaulLoadRequest
read_request(FunctionCallInfo fcinfo)
{
	HaulLoadRequest request = {0};

	request.target = haul_argument_target(fcinfo, HAUL_ARG_TARGET);
	request.options =
		PG_ARGISNULL(HAUL_ARG_OPTIONS) ? NULL : PG_GETARG_JSONB_P(HAUL_ARG_OPTIONS);

	request.mode =
		haul_argument_choice(fcinfo, HAUL_ARG_MODE, "mode", haul_request_modes);
	request.unlogged =
		haul_argument_choice(fcinfo, HAUL_ARG_LOG_MODE, "log_mode", log_modes) == 1;
	if (request.unlogged && request.mode != HAUL_LOAD_REPLACE)
		haul_argument_refuse(
			"log_mode \"none\" needs mode \"replace\", since a crash would also take the rows that the table has now");

	request.index_mode =
		haul_argument_choice(fcinfo, HAUL_ARG_INDEX_MODE, "index_mode", index_modes);
	request.order_by = haul_argument_string(fcinfo, HAUL_ARG_ORDER_BY);
	request.staging =
		!PG_ARGISNULL(HAUL_ARG_STAGING) && PG_GETARG_BOOL(HAUL_ARG_STAGING);

	request.workers = haul_argument_workers(fcinfo, HAUL_ARG_WORKERS);
	request.batch_pages =
		haul_argument_count(fcinfo, HAUL_ARG_BATCH_PAGES, "batch_pages",
							HAUL_DEFAULT_BATCH_PAGES, MAX_BATCH_PAGES);

	request.max_rejects = haul_request_max_rejects(fcinfo, HAUL_ARG_MAX_REJECTS);
	request.min_rows = PG_ARGISNULL(HAUL_ARG_MIN_ROWS) ?
						   request.mode == HAUL_LOAD_REPLACE :
						   PG_GETARG_INT64(HAUL_ARG_MIN_ROWS);
	if (request.min_rows < 0)
		haul_argument_refuse("\"min_rows\" cannot be negative");
	request.reject_file = haul_argument_string(fcinfo, HAUL_ARG_REJECT_FILE);

	if (!PG_ARGISNULL(HAUL_ARG_COLUMNS) &&
		(request.columns = haul_argument_strings(fcinfo, HAUL_ARG_COLUMNS)) == NIL)
		haul_argument_refuse("\"columns\" cannot be empty");

	request.exception_table = haul_argument_string(fcinfo, HAUL_ARG_EXCEPTION_TABLE);
	request.load_id = read_load_id(fcinfo);
	request.dry_run =
		!PG_ARGISNULL(HAUL_ARG_DRY_RUN) && PG_GETARG_BOOL(HAUL_ARG_DRY_RUN);
	read_shaping(fcinfo, &request);
	return request;
}

static void
return_result(FunctionCallInfo fcinfo, const HaulLoadResult *result, instr_time elapsed)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Interval interval = {.time = (TimeOffset) INSTR_TIME_GET_MICROSEC(elapsed)};
	Datum values[] = {Int64GetDatum(result->run_id),
					  Int64GetDatum(result->rows_read),
					  Int64GetDatum(result->rows_loaded),
					  Int64GetDatum(result->rows_rejected),
					  Int64GetDatum(result->rows_filtered),
					  Int32GetDatum(result->indexes_pending),
					  Int32GetDatum(result->workers),
					  CStringGetTextDatum(result->writer),
					  CStringGetTextDatum(haul_notes_join(result->notes)),
					  IntervalPGetDatum(&interval),
					  Int64GetDatum(result->rows_loaded - result->changes.updated -
									result->changes.deleted),
					  Int64GetDatum(result->changes.updated),
					  Int64GetDatum(result->changes.deleted),
					  Int64GetDatum(result->changes.unchanged)};
	bool isnull[lengthof(values)] = {[8] = result->notes == NIL};

	if (set->setDesc->natts != lengthof(values))
		elog(ERROR, "haul.load() is declared with the wrong result type");
	tuplestore_putvalues(set->setResult, set->setDesc, values, isnull);
}

void
haul_request_check(FunctionCallInfo fcinfo)
{
	read_request(fcinfo);
}

typedef struct Call
{
	FunctionCallInfo fcinfo;
	HaulLoadDriver driver;
	HaulLoadRequest request;
	HaulLoadResult result;
} Call;

static void
drive(void *argument)
{
	Call *call = argument;
	const HaulLoadResult *result = &call->result;

	call->request.run_id = haul_run_id();
	call->result = call->driver(call->fcinfo, &call->request);

	haul_run_count(&(HaulRunCounts){result->rows_read, result->rows_loaded,
									result->rows_rejected, result->rows_filtered,
									haul_run_counted().bytes});
	haul_notes_record(result->notes);
}

HaulLoadResult
haul_request_run(FunctionCallInfo fcinfo, const char *kind, HaulLoadRequest request,
				 HaulLoadDriver driver)
{
	Call call = {fcinfo, driver, request};

	haul_catalog_require_reachable(request.target);
	haul_run_do(&(HaulRunHeading){haul_names_choose("kind", kind, haul_run_kind_names),
								  haul_catalog_relation_name(request.target)},
				drive, &call);
	return call.result;
}

Datum
haul_request_answer(FunctionCallInfo fcinfo, const char *name, int narguments,
					HaulLoadWork work, void *arg)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul load",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory);
	HaulLoadResult result;
	instr_time start;
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(start);
	InitMaterializedSRF(fcinfo, 0);
	if (PG_NARGS() != narguments)
		haul_catalog_report_altered(name);
	result = work(fcinfo, arg);

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	return_result(fcinfo, &result, elapsed);

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(memory);
	return (Datum) 0;
}

typedef struct Service
{
	const char *name;
	HaulLoadDriver driver;
} Service;

static HaulLoadResult
serve(FunctionCallInfo fcinfo, void *arg)
{
	const Service *service = arg;

	return haul_request_run(fcinfo, service->name, read_request(fcinfo),
							service->driver);
}

Datum
haul_request_serve(FunctionCallInfo fcinfo, const char *name, int narguments,
				   HaulLoadDriver driver)
{
	return haul_request_answer(fcinfo, name, narguments, serve,
							   &(Service){name, driver});
}
