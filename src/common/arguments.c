/*
 * arguments.c
 *		Read and check the arguments of an SQL function.
 */
#include "postgres.h"

#include <unistd.h>

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/names.h"

/* One process writes, and seldom keeps up with more than three that parse. */
#define MAX_DEFAULT_WORKERS 4

void
haul_argument_refuse(const char *message)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg_internal("%s", message)));
}

char *
haul_argument_string(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

int
haul_argument_choice(FunctionCallInfo fcinfo, int number, const char *name,
					 const char *const *choices)
{
	char *value = haul_argument_string(fcinfo, number);

	return value == NULL ? 0 : haul_names_choose(name, value, choices);
}

int
haul_argument_count(FunctionCallInfo fcinfo, int number, const char *name, int usual,
					int max)
{
	int value = PG_ARGISNULL(number) ? usual : PG_GETARG_INT32(number);

	if (value < 1 || value > max)
		haul_argument_refuse(psprintf("\"%s\" must be between 1 and %d", name, max));
	return value;
}

char *
haul_argument_any(FunctionCallInfo fcinfo, int number)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(get_fn_expr_argtype(fcinfo->flinfo, number), &output,
					  &is_varlena);
	return OidOutputFunctionCall(output, PG_GETARG_DATUM(number));
}

List *
haul_argument_list_strings(Datum array)
{
	List *strings = NIL;
	Datum *elements;
	bool *isnull;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT,
					  &elements, &isnull, &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, isnull[i] ? NULL : TextDatumGetCString(elements[i]));
	return strings;
}

Datum
haul_argument_array_of_strings(List *strings)
{
	Datum *elements = palloc(sizeof(Datum) * list_length(strings));

	for (int i = 0; i < list_length(strings); i++)
		elements[i] = CStringGetTextDatum(list_nth(strings, i));
	return PointerGetDatum(construct_array(elements, list_length(strings), TEXTOID, -1,
										   false, TYPALIGN_INT));
}

List *
haul_argument_strings(FunctionCallInfo fcinfo, int number)
{
	return haul_argument_list_strings(PG_GETARG_DATUM(number));
}

Oid
haul_argument_target(FunctionCallInfo fcinfo, int number)
{
	if (PG_ARGISNULL(number))
		haul_argument_refuse("\"target\" cannot be null");
	return PG_GETARG_OID(number);
}

int
haul_argument_usual_workers(void)
{
	return (int) Min(Max(sysconf(_SC_NPROCESSORS_ONLN), 1), MAX_DEFAULT_WORKERS);
}

int
haul_argument_workers(FunctionCallInfo fcinfo, int number)
{
	return haul_argument_count(fcinfo, number, "workers", haul_argument_usual_workers(),
							   HAUL_MAX_WORKERS);
}
