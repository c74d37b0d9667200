/*
 * extract.h
 *		Run one extract, from its query to its finished files.
 */
#ifndef HAUL_EXTRACT_H
#define HAUL_EXTRACT_H

#include "extract/query.h"
#include "output/outputs.h"

typedef struct HaulExtractRequest
{
	const HaulQuery *query;
	Oid driving_table; /* or InvalidOid */
	int workers;
	HaulDestination destination;

	/* Says what is to be made of rows like these. */
	HaulSpec *(*specify)(void *argument, TupleDesc values);
	void *argument;
} HaulExtractRequest;

typedef struct HaulExtractResult
{
	HaulSpec *spec;
	HaulOutputs *outputs;
	List *written; /* HaulWrittens */
	int workers;
	List *notes; /* C strings */
} HaulExtractResult;

/* The request must last as long as the current memory context. */
extern HaulExtractResult haul_extract_run(const HaulExtractRequest *request);

#endif /* HAUL_EXTRACT_H */
