/*
 * runs.c
 *		The SQL functions that show and stop the runs under way.
 */
#include "postgres.h"

#include "funcapi.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/run_record.h"

PG_FUNCTION_INFO_V1(haul_recent_runs);
PG_FUNCTION_INFO_V1(haul_stop);

Datum
haul_recent_runs(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, haul_run_log_recent())
	{
		const HaulRunRecord *record = lfirst(cell);

		if (haul_owner_is_own(&record->owner))
			haul_own_return(&haul_run_log, record, set);
	}
	return (Datum) 0;
}

Datum
haul_stop(PG_FUNCTION_ARGS)
{
	HaulRunFile file = {haul_run_log_oid(), PG_GETARG_INT64(0)};
	bool is_in_use = false;
	const HaulRunRecord *record = haul_run_file_read(file, &is_in_use);

	if (record == NULL)
		record = haul_own_find(&haul_run_log, file.id);
	if (record == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("run " INT64_FORMAT " does not exist", file.id)));
	if (!haul_owner_is_own(&record->owner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of run " INT64_FORMAT, file.id)));

	PG_RETURN_BOOL(haul_run_file_cancel(file));
}
