/*
 * call.c
 *		The SQL function haul.load(): where its input comes from.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/arguments.h"
#include "load/portion.h"
#include "load/request.h"
#include "load/told_input.h"

typedef enum Argument
{
	ARG_SOURCE = HAUL_ARG_INPUT,
	ARG_PROGRAM = HAUL_FIRST_OWN_ARGUMENT,
	ARG_LAYOUT,
	NUMBER_OF_ARGUMENTS
} Argument;

static HaulSources *
read_sources(FunctionCallInfo fcinfo, bool source_is_array)
{
	List *names;

	if (haul_portion_offered_sources() != NULL)
		return haul_portion_offered_sources();
	if (PG_ARGISNULL(ARG_SOURCE) == PG_ARGISNULL(ARG_PROGRAM))
		haul_argument_refuse("exactly one of \"source\" and \"program\" must be given");
	if (!PG_ARGISNULL(ARG_PROGRAM))
		return haul_sources_from_program(haul_argument_string(fcinfo, ARG_PROGRAM),
										 GetUserId());

	names = source_is_array ? haul_argument_strings(fcinfo, ARG_SOURCE) :
							  list_make1(haul_argument_string(fcinfo, ARG_SOURCE));
	if (list_member_ptr(names, NULL))
		haul_argument_refuse("\"source\" cannot hold a null");
	return haul_sources_from_names(names);
}

static HaulLoadResult
load(FunctionCallInfo fcinfo, HaulLoadRequest *request, bool source_is_array)
{
	request->layout = PG_ARGISNULL(ARG_LAYOUT) ? InvalidOid : PG_GETARG_OID(ARG_LAYOUT);
	request->sources = read_sources(fcinfo, source_is_array);
	haul_told_input_use_manifest(request);
	return haul_load_run(request);
}

static HaulLoadResult
load_one(FunctionCallInfo fcinfo, HaulLoadRequest *request)
{
	return load(fcinfo, request, false);
}

static HaulLoadResult
load_several(FunctionCallInfo fcinfo, HaulLoadRequest *request)
{
	return load(fcinfo, request, true);
}

PG_FUNCTION_INFO_V1(haul_load);
PG_FUNCTION_INFO_V1(haul_load_array);

Datum
haul_load(PG_FUNCTION_ARGS)
{
	return haul_request_serve(fcinfo, "load", NUMBER_OF_ARGUMENTS, load_one);
}

Datum
haul_load_array(PG_FUNCTION_ARGS)
{
	return haul_request_serve(fcinfo, "load", NUMBER_OF_ARGUMENTS, load_several);
}
