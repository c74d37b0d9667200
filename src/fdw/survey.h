/*
 * survey.h
 *		Find the names and types of a delimited file's columns, from all its records.
 */
#ifndef HAUL_SURVEY_H
#define HAUL_SURVEY_H

#include "common/options.h"
#include "io/source.h"

typedef struct HaulSurveyedColumn
{
	char *name;
	Oid type;
	int32 typmod;
	const char *note; /* or NULL */
	bool not_null;
} HaulSurveyedColumn;

extern List *haul_survey_delimited(const HaulSources *sources,
								   const HaulOptions *options);

/* A name that a header's would still match: in lower case, and with underscores. */
extern char *haul_survey_plain_name(const char *name, const char *if_empty);

/* As CREATE TABLE has it, with the parentheses. */
extern char *haul_survey_column_list(List *columns);

#endif /* HAUL_SURVEY_H */
