/*
 * zone.c
 *		Read times that carry no zone in another zone than the session's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "value/codec.h"
#include "value/zone.h"

typedef struct InputCall
{
	FmgrInfo *function;
	char *text;
	Oid parameter;
	int32 typmod;
} InputCall;

pg_tz *
haul_zone_find(const char *name)
{
	/* +09:00 is east of Greenwich in a value, but west of it as the name of a zone. */
	bool is_offset = strchr("+-0123456789", name[0]) != NULL;
	pg_tz *zone = is_offset ? NULL : pg_tzset(name);

	if (zone == NULL || !pg_tz_acceptable(zone))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for \"time_zone\": \"%s\"", name),
			 errhint("Give a name from pg_timezone_names, such as \"Asia/Tokyo\".")));
	return zone;
}

bool
haul_zone_matters_to(Oid type)
{
	Oid base = getBaseType(type);
	Oid inner = haul_codec_inner_type(base);

	return OidIsValid(inner) ? haul_zone_matters_to(inner) : base == TIMESTAMPTZOID;
}

Datum
haul_zone_call(pg_tz *zone, Datum (*function)(void *), void *argument)
{
	pg_tz *own = session_timezone;
	volatile Datum result;

	if (zone == NULL)
		return function(argument);

	/* The setting itself cannot be changed in a parallel query. */
	session_timezone = zone;
	PG_TRY();
	{
		result = function(argument);
	}
	PG_FINALLY();
	{
		session_timezone = own;
	}
	PG_END_TRY();
	return result;
}

static Datum
call_input(void *argument)
{
	const InputCall *call = argument;

	return InputFunctionCall(call->function, call->text, call->parameter, call->typmod);
}

Datum
haul_zone_input(pg_tz *zone, FmgrInfo *function, char *text, Oid parameter,
				int32 typmod)
{
	return haul_zone_call(zone, call_input,
						  &(InputCall){function, text, parameter, typmod});
}
