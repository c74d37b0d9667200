/*
 * template.h
 *		Put a run's parameters in place of each ${name}, so that they stay values.
 */
#ifndef HAUL_TEMPLATE_H
#define HAUL_TEMPLATE_H

#include "nodes/pg_list.h"

/* What will read the text. */
typedef enum HaulTemplateKind
{
	HAUL_TEMPLATE_VALUE,
	HAUL_TEMPLATE_PATH,
	HAUL_TEMPLATE_SQL,
	HAUL_TEMPLATE_COMMAND
} HaulTemplateKind;

typedef struct HaulParam
{
	char *name;
	char *value;
} HaulParam;

/* The names (C strings) that it uses. */
extern List *haul_template_names(const char *text);

/*
 * A parameter that is not in the list gets a stand-in, which serves to check the text.
 */
extern char *haul_template_fill(const char *text, HaulTemplateKind kind,
								const List *params);

#endif /* HAUL_TEMPLATE_H */
