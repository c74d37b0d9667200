/*
 * call.c
 *		The SQL function haul.extract().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/notes.h"
#include "common/run.h"
#include "extract/extract.h"
#include "io/paths.h"

typedef enum Argument
{
	ARG_SOURCE,
	ARG_DESTINATION,
	ARG_WORKERS,
	ARG_DRIVING_TABLE,
	ARG_PARTS,
	ARG_BY_PARTITION,
	ARG_MAX_FILE_SIZE,
	ARG_IF_EXISTS,
	ARG_PROGRAM,
	ARG_OPTIONS,
	ARG_DURABLE,
	NUMBER_OF_ARGUMENTS
} Argument;

typedef struct Call
{
	HaulExtractRequest request;
	Jsonb *options;
	const char *source;
	bool says_if_durable;

	int64 run_id;
	HaulExtractResult result;
} Call;

/* A number of bytes, or text such as "2GB". */
static int64
read_max_file_size(FunctionCallInfo fcinfo)
{
	int64 size;

	if (PG_ARGISNULL(ARG_MAX_FILE_SIZE))
		return 0;
	size = DatumGetInt64(DirectFunctionCall1(
		pg_size_bytes,
		CStringGetTextDatum(haul_argument_any(fcinfo, ARG_MAX_FILE_SIZE))));
	if (size < 1)
		haul_argument_refuse("\"max_file_size\" must be at least one byte");
	return size;
}

static HaulDestination
read_destination(FunctionCallInfo fcinfo, bool is_array)
{
	HaulDestination destination = {
		.program = haul_argument_string(fcinfo, ARG_PROGRAM),
		.parts = PG_ARGISNULL(ARG_PARTS) ?
					 0 :
					 haul_argument_count(fcinfo, ARG_PARTS, "parts", 1, HAUL_MAX_PARTS),
		.by_partition =
			!PG_ARGISNULL(ARG_BY_PARTITION) && PG_GETARG_BOOL(ARG_BY_PARTITION),
		.max_file_size = read_max_file_size(fcinfo),
		.if_exists = haul_argument_choice(fcinfo, ARG_IF_EXISTS, "if_exists",
										  haul_if_exists_choices)};
	List *paths;
	ListCell *cell;

	if (PG_ARGISNULL(ARG_DESTINATION) == PG_ARGISNULL(ARG_PROGRAM))
		haul_argument_refuse(
			"exactly one of \"destination\" and \"program\" must be given");
	if (destination.program != NULL)
		return destination;

	paths = is_array ? haul_argument_strings(fcinfo, ARG_DESTINATION) :
					   list_make1(haul_argument_string(fcinfo, ARG_DESTINATION));
	if (paths == NIL || list_member_ptr(paths, NULL))
		haul_argument_refuse("\"destination\" cannot be empty or hold a null");
	foreach(cell, paths)
		destination.is_client |= pg_strcasecmp(lfirst(cell), "stdout") == 0;
	if (destination.is_client && list_length(paths) > 1)
		haul_argument_refuse("stdout cannot be one of several destinations");
	destination.paths = destination.is_client ? NIL : paths;
	return destination;
}

static HaulSpec *
specify(void *argument, TupleDesc values)
{
	const Call *call = argument;
	List *paths = call->request.destination.paths;

	return haul_spec_create(values, haul_spec_usual_fields(values), call->options,
							paths != NIL ? linitial(paths) : NULL);
}

static void
read_call(FunctionCallInfo fcinfo, bool is_array, Call *call)
{
	HaulExtractRequest *request = &call->request;

	if (PG_ARGISNULL(ARG_SOURCE))
		haul_argument_refuse("\"source\" cannot be null");
	call->options = PG_ARGISNULL(ARG_OPTIONS) ? NULL : PG_GETARG_JSONB_P(ARG_OPTIONS);
	*request =
		(HaulExtractRequest){.driving_table = PG_ARGISNULL(ARG_DRIVING_TABLE) ?
												  InvalidOid :
												  PG_GETARG_OID(ARG_DRIVING_TABLE),
							 .workers = haul_argument_workers(fcinfo, ARG_WORKERS),
							 .destination = read_destination(fcinfo, is_array),
							 .specify = specify,
							 .argument = call};
	call->source = haul_argument_string(fcinfo, ARG_SOURCE);
	call->says_if_durable = !PG_ARGISNULL(ARG_DURABLE);
	request->destination.is_durable =
		call->says_if_durable && PG_GETARG_BOOL(ARG_DURABLE);
}

static void
run(void *argument)
{
	Call *call = argument;
	ListCell *cell;

	call->run_id = haul_run_id();
	foreach(cell, call->request.destination.paths)
		lfirst(cell) = haul_path_for_run(lfirst(cell), call->run_id);
	call->request.query = haul_query_read(call->source);

	/* The file may then be all that is left of the rows. */
	if (!call->says_if_durable)
		call->request.destination.is_durable =
			haul_query_changes_data(call->request.query);
	call->result = haul_extract_run(&call->request);

	foreach(cell, call->result.written)
		haul_run_add_file(((HaulWritten *) lfirst(cell))->path, 0);
	haul_notes_record(call->result.notes);
}

static void
return_result(FunctionCallInfo fcinfo, int64 run_id, const HaulExtractResult *result,
			  TimestampTz start)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Interval elapsed = {.time = GetCurrentTimestamp() - start};
	Datum notes = CStringGetTextDatum(haul_notes_join(result->notes));
	ListCell *cell;

	foreach(cell, result->written)
	{
		const HaulWritten *written = lfirst(cell);
		Datum values[] = {
			Int64GetDatum(run_id),			CStringGetTextDatum(written->path),
			Int64GetDatum(written->rows),	Int64GetDatum(written->bytes),
			Int32GetDatum(result->workers), notes,
			IntervalPGetDatum(&elapsed)};
		bool isnull[lengthof(values)] = {[0] = run_id == 0, [5] = result->notes == NIL};

		if (set->setDesc->natts != lengthof(values))
			haul_catalog_report_altered("extract_result");
		tuplestore_putvalues(set->setResult, set->setDesc, values, isnull);
	}
}

static Datum
extract(FunctionCallInfo fcinfo, bool is_array)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul extract", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory);
	TimestampTz start = GetCurrentTimestamp();
	Call *call = palloc(sizeof(Call));

	InitMaterializedSRF(fcinfo, 0);
	if (PG_NARGS() != NUMBER_OF_ARGUMENTS)
		haul_catalog_report_altered("extract");
	read_call(fcinfo, is_array, call);
	haul_run_do(&(HaulRunHeading){HAUL_RUN_EXTRACT, haul_query_is_name(call->source) ?
														call->source :
														NULL},
				run, call);
	return_result(fcinfo, call->run_id, &call->result, start);

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(memory);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(haul_extract);
PG_FUNCTION_INFO_V1(haul_extract_array);

Datum
haul_extract(PG_FUNCTION_ARGS)
{
	return extract(fcinfo, false);
}

Datum
haul_extract_array(PG_FUNCTION_ARGS)
{
	return extract(fcinfo, true);
}
