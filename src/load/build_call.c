/*
 * build_call.c
 *		The SQL function haul.build_indexes(): its arguments and its result.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/run.h"
#include "index/complete.h"

PG_FUNCTION_INFO_V1(haul_build_indexes);

static void
build(void *argument)
{
	FunctionCallInfo fcinfo = argument;
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid target = haul_argument_target(fcinfo, 0);
	int workers = haul_argument_workers(fcinfo, 1);
	ListCell *cell;

	haul_run_enter(HAUL_PHASE_INDEXING);
	foreach(cell, haul_complete_indexes(target, workers))
	{
		const HaulCompleted *index = lfirst(cell);
		Datum values[] = {ObjectIdGetDatum(index->table),
						  DirectFunctionCall1(namein, CStringGetDatum(index->name)),
						  CStringGetTextDatum(index->source),
						  index->note != NULL ? CStringGetTextDatum(index->note) : 0};
		bool isnull[lengthof(values)] = {[3] = index->note == NULL};

		tuplestore_putvalues(set->setResult, set->setDesc, values, isnull);
	}
}

Datum
haul_build_indexes(PG_FUNCTION_ARGS)
{
	Oid target = haul_argument_target(fcinfo, 0);

	PreventCommandIfReadOnly("haul.build_indexes()");
	PreventCommandIfParallelMode("haul.build_indexes()");
	InitMaterializedSRF(fcinfo, 0);
	haul_catalog_require_reachable(target);
	haul_run_do(
		&(HaulRunHeading){HAUL_RUN_BUILD_INDEXES, haul_catalog_relation_name(target)},
		build, fcinfo);
	return (Datum) 0;
}
