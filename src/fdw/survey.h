/*
 * survey.h
 *		Find the names and types of a delimited file's columns, from all its records.
 */
#ifndef HAUL_SURVEY_H
#define HAUL_SURVEY_H

#include "fdw/definition.h"

#include "common/options.h"
#include "io/source.h"

/* Returns HaulDefinedColumns. */
extern List *haul_survey_delimited(const HaulSources *sources,
								   const HaulOptions *options);

#endif /* HAUL_SURVEY_H */
