/*
 * call.c
 *		The SQL function haul.load(): its arguments and its result.
 */
#include "postgres.h"

#include <unistd.h>

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "portability/instr_time.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/names.h"
#include "load/load.h"

/* One process writes, and seldom keeps up with more than three that parse. */
#define MAX_DEFAULT_WORKERS 4
#define MAX_WORKERS 32

#define DEFAULT_BATCH_PAGES 64
#define MAX_BATCH_PAGES 4096

/* In the order of the function's declaration. */
typedef enum Argument
{
	ARG_TARGET,
	ARG_SOURCE,
	ARG_MODE,
	ARG_WORKERS,
	ARG_COLUMNS,
	ARG_MAX_REJECTS,
	ARG_REJECT_FILE,
	ARG_MIN_ROWS,
	ARG_LOG_MODE,
	ARG_BATCH_PAGES,
	ARG_PROGRAM,
	ARG_OPTIONS
} Argument;

/* The first of each is the default. */
static const char *const modes[] = {"append", "replace", NULL};
static const char *const log_modes[] = {"full", "none", NULL};

static void
refuse(const char *message)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg_internal("%s", message)));
}

static char *
string_argument(FunctionCallInfo fcinfo, Argument argument)
{
	return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

static int
choice_argument(FunctionCallInfo fcinfo, Argument argument, const char *name,
				const char *const *choices)
{
	char *value = string_argument(fcinfo, argument);

	return value == NULL ? 0 : haul_names_choose(name, value, choices);
}

static int
count_argument(FunctionCallInfo fcinfo, Argument argument, const char *name, int usual,
			   int max)
{
	int value = PG_ARGISNULL(argument) ? usual : PG_GETARG_INT32(argument);

	if (value < 1 || value > max)
		refuse(psprintf("\"%s\" must be between 1 and %d", name, max));
	return value;
}

/* A list of C strings, with NULL for each null element. */
static List *
strings_argument(FunctionCallInfo fcinfo, Argument argument)
{
	List *strings = NIL;
	Datum *elements;
	bool *isnull;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(argument), TEXTOID, -1, false, TYPALIGN_INT,
					  &elements, &isnull, &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, isnull[i] ? NULL : TextDatumGetCString(elements[i]));
	return strings;
}

static HaulSources *
read_sources(FunctionCallInfo fcinfo, bool source_is_array)
{
	List *names;

	if (PG_ARGISNULL(ARG_SOURCE) == PG_ARGISNULL(ARG_PROGRAM))
		refuse("exactly one of \"source\" and \"program\" must be given");
	if (!PG_ARGISNULL(ARG_PROGRAM))
		return haul_sources_from_program(string_argument(fcinfo, ARG_PROGRAM));

	names = source_is_array ? strings_argument(fcinfo, ARG_SOURCE) :
							  list_make1(string_argument(fcinfo, ARG_SOURCE));
	if (list_member_ptr(names, NULL))
		refuse("\"source\" cannot hold a null");
	return haul_sources_from_names(names);
}

static HaulLoadRequest
read_request(FunctionCallInfo fcinfo, bool source_is_array)
{
	int processors = (int) Max(sysconf(_SC_NPROCESSORS_ONLN), 1);
	HaulLoadRequest request = {0};

	if (PG_ARGISNULL(ARG_TARGET))
		refuse("\"target\" cannot be null");
	request.target = PG_GETARG_OID(ARG_TARGET);
	request.options = haul_options_from_jsonb(
		PG_ARGISNULL(ARG_OPTIONS) ? NULL : PG_GETARG_JSONB_P(ARG_OPTIONS));

	request.replace = choice_argument(fcinfo, ARG_MODE, "mode", modes) == 1;
	request.unlogged =
		choice_argument(fcinfo, ARG_LOG_MODE, "log_mode", log_modes) == 1;
	if (request.unlogged && !request.replace)
		refuse(
			"log_mode \"none\" needs mode \"replace\", since a crash would also take the rows that the table has now");

	request.workers = count_argument(fcinfo, ARG_WORKERS, "workers",
									 Min(processors, MAX_DEFAULT_WORKERS), MAX_WORKERS);
	request.batch_pages = count_argument(fcinfo, ARG_BATCH_PAGES, "batch_pages",
										 DEFAULT_BATCH_PAGES, MAX_BATCH_PAGES);

	request.max_rejects =
		PG_ARGISNULL(ARG_MAX_REJECTS) ? 0 : PG_GETARG_INT64(ARG_MAX_REJECTS);
	if (request.max_rejects < -1)
		refuse("\"max_rejects\" must be a number of records, or -1 for no limit");
	request.min_rows =
		PG_ARGISNULL(ARG_MIN_ROWS) ? request.replace : PG_GETARG_INT64(ARG_MIN_ROWS);
	if (request.min_rows < 0)
		refuse("\"min_rows\" cannot be negative");
	request.reject_file = string_argument(fcinfo, ARG_REJECT_FILE);

	if (!PG_ARGISNULL(ARG_COLUMNS) &&
		(request.columns = strings_argument(fcinfo, ARG_COLUMNS)) == NIL)
		refuse("\"columns\" cannot be empty");

	request.sources = read_sources(fcinfo, source_is_array);
	return request;
}

static Datum
join_notes(List *notes)
{
	StringInfoData joined;
	ListCell *cell;

	initStringInfo(&joined);
	foreach(cell, notes)
		appendStringInfo(&joined, "%s%s", joined.len > 0 ? "; " : "",
						 (char *) lfirst(cell));
	return CStringGetTextDatum(joined.data);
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
					  Int32GetDatum(0), /* indexes are kept up to date row by row */
					  Int32GetDatum(result->workers),
					  CStringGetTextDatum(result->writer),
					  join_notes(result->notes),
					  IntervalPGetDatum(&interval)};
	bool isnull[lengthof(values)] = {[8] = result->notes == NIL};

	if (set->setDesc->natts != lengthof(values))
		elog(ERROR, "haul.load() is declared with the wrong result type");
	tuplestore_putvalues(set->setResult, set->setDesc, values, isnull);
}

static Datum
load(FunctionCallInfo fcinfo, bool source_is_array)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul load",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory);
	HaulLoadRequest request;
	HaulLoadResult result;
	instr_time start;
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(start);
	InitMaterializedSRF(fcinfo, 0);
	request = read_request(fcinfo, source_is_array);
	result = haul_load_run(&request);

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	return_result(fcinfo, &result, elapsed);

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(memory);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(haul_load);
PG_FUNCTION_INFO_V1(haul_load_array);

Datum
haul_load(PG_FUNCTION_ARGS)
{
	return load(fcinfo, false);
}

Datum
haul_load_array(PG_FUNCTION_ARGS)
{
	return load(fcinfo, true);
}
