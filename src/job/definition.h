/*
 * definition.h
 *		Read a job's definition into steps, and match those with the SQL functions.
 */
#ifndef HAUL_DEFINITION_H
#define HAUL_DEFINITION_H

#include "utils/jsonb.h"

#include "common/run_record.h"
#include "feed/json.h"
#include "job/template.h"

#define HAUL_PARTITION_PARAM "partition"

typedef struct HaulSignature
{
	const char *function;
	int count;
	int required; /* so many of the first */
	char **names;
	Oid *types;
} HaulSignature;

typedef struct HaulStep
{
	int number; /* in the list */
	int stage;	/* the same for steps that run side by side */
	char *name;
	HaulRunKind kind;
	HaulSignature signature;
	const HaulJson *body;
	const HaulJson *defaults; /* or NULL */
	bool is_per_partition;
} HaulStep;

typedef struct HaulDefinition
{
	List *steps;
	int max_parallel;
	const HaulJson *params; /* their defaults, or NULL */
} HaulDefinition;

extern HaulDefinition *haul_definition_read(Jsonb *jsonb);

/*
 * The list of HaulParams for a run, which must give those that have no default.  *text
 * is the same for any two runs with the same values.
 */
extern List *haul_definition_params(const HaulDefinition *definition, Jsonb *given,
									char **text);

/* What the step or the defaults give for an argument or a setting, or NULL. */
extern const HaulJson *haul_step_value(const HaulStep *step, const char *name);

/* An error context callback, whose argument is the step's name. */
extern void haul_step_describe(void *name);

#endif /* HAUL_DEFINITION_H */
