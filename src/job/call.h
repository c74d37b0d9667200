/*
 * call.h
 *		Turn a step into a call of its SQL function, with its values as parameters.
 */
#ifndef HAUL_JOB_CALL_H
#define HAUL_JOB_CALL_H

#include "job/definition.h"

/* With the parameters filled in.  NULL, or NIL, if the step does not give it. */
extern char *haul_call_text(const HaulStep *step, const char *name, const List *params);
extern List *haul_call_texts(const HaulStep *step, const char *name,
							 const List *params);

/* Does what the step gives for it depend on a parameter?  NULL stands for any. */
extern bool haul_call_uses(const HaulStep *step, const char *name, const char *param);

typedef struct HaulCall HaulCall;

extern HaulCall *haul_call_bind(const HaulStep *step, const List *params);
extern void haul_call_set(HaulCall *call, const char *name, Oid type, Datum value);

/* InvalidOid if its function has none. */
extern Oid haul_call_target(const HaulCall *call);

/* NULL if it has none. */
extern Jsonb *haul_call_options(const HaulCall *call);

/* What the function does is part of the run that is under way. */
extern void haul_call_run(const HaulCall *call);

/*
 * Raises any error that its arguments can be known to cause, whatever the parameters.
 */
extern void haul_call_check(const HaulStep *step, bool tables_exist);

#endif /* HAUL_JOB_CALL_H */
