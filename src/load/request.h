/*
 * request.h
 *		The arguments and the result that haul.load() and haul.transfer() share.
 */
#ifndef HAUL_REQUEST_H
#define HAUL_REQUEST_H

#include "fmgr.h"

#include "load/load.h"

/* In the order of the declarations.  Each function's own arguments follow. */
typedef enum HaulLoadArgument
{
	HAUL_ARG_TARGET,
	HAUL_ARG_INPUT,
	HAUL_ARG_MODE,
	HAUL_ARG_WORKERS,
	HAUL_ARG_COLUMNS,
	HAUL_ARG_MAX_REJECTS,
	HAUL_ARG_REJECT_FILE,
	HAUL_ARG_MIN_ROWS,
	HAUL_ARG_LOG_MODE,
	HAUL_ARG_BATCH_PAGES,
	HAUL_ARG_OPTIONS,
	HAUL_ARG_INDEX_MODE,
	HAUL_ARG_ORDER_BY,
	HAUL_ARG_STAGING,
	HAUL_ARG_MAP,
	HAUL_ARG_FILTER,
	HAUL_ARG_KEY,
	HAUL_ARG_OP,
	HAUL_ARG_IDENTITY,
	HAUL_ARG_EXCEPTION_TABLE,
	HAUL_ARG_LOAD_ID,
	HAUL_ARG_DRY_RUN,
	HAUL_FIRST_OWN_ARGUMENT
} HaulLoadArgument;

/* The names of each HaulLoadMode and HaulIdentity, and then NULL. */
extern const char *const haul_request_modes[];
extern const char *const haul_request_identities[];

extern int64 haul_request_max_rejects(FunctionCallInfo fcinfo, int number);

/* Gives the request its input, and runs it. */
typedef HaulLoadResult (*HaulLoadDriver)(FunctionCallInfo fcinfo,
										 HaulLoadRequest *request);

/* Raises the error that those arguments would get, where a null is the default. */
extern void haul_request_check(FunctionCallInfo fcinfo);

/* The whole of the SQL function of that name, which has so many arguments. */
extern Datum haul_request_serve(FunctionCallInfo fcinfo, const char *name,
								int narguments, HaulLoadDriver driver);

/* The two halves of that, for a function that makes its own request. */
extern HaulLoadResult haul_request_run(FunctionCallInfo fcinfo, const char *kind,
									   HaulLoadRequest request, HaulLoadDriver driver);

typedef HaulLoadResult (*HaulLoadWork)(FunctionCallInfo fcinfo, void *arg);

extern Datum haul_request_answer(FunctionCallInfo fcinfo, const char *name,
								 int narguments, HaulLoadWork work, void *arg);

#endif /* HAUL_REQUEST_H */
