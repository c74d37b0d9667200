/*
 * findings.h
 *		Find the type that fits all the values of a column.
 */
#ifndef HAUL_FINDINGS_H
#define HAUL_FINDINGS_H

#include "value/spelling.h"

/* How a load would read the column, if it were of each kind of type. */
typedef struct HaulTypeTest
{
	int allowed; /* a set of types */
	bool blank_is_null;
	HaulSpeller number;
	HaulSpeller date;
	HaulSpeller timestamp;
	struct HaulCodec *codecs;
} HaulTypeTest;

/* What the values so far have in common. */
typedef struct HaulFindings
{
	int fitting;  /* a set of types */
	int doubtful; /* those that fit only with another option */
	bool has_value;
} HaulFindings;

extern void haul_findings_prepare(HaulTypeTest *test, const HaulValueOptions *options,
								  const HaulValueOptions *of_file, bool doubts_point);

extern HaulFindings haul_findings_of_nothing(void);
extern void haul_findings_add(HaulFindings *findings, const HaulTypeTest *test,
							  HaulField value);
extern HaulFindings haul_findings_join(HaulFindings a, HaulFindings b);

/* The type that loads with the same options, and that which might with more. */
extern Oid haul_findings_type(HaulFindings findings);
extern Oid haul_findings_likely_type(HaulFindings findings);

/* Names the option if those two differ; else NULL. */
extern const char *haul_findings_note(HaulFindings findings);

#endif /* HAUL_FINDINGS_H */
