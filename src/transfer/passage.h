/*
 * passage.h
 *		Choose the form in which a query's rows go into a load.
 */
#ifndef HAUL_PASSAGE_H
#define HAUL_PASSAGE_H

#include "load/told_input.h"
#include "output/spec.h"

typedef struct HaulPassage
{
	HaulTold told;	/* fitted to the target */
	bool is_binary; /* COPY's format, or else CSV with a header */
} HaulPassage;

/*
 * "fields" are the query's columns, as they can be read here.  If the bytes
 * will be in another encoding than the database's, "encoding" names it.
 */
extern HaulPassage haul_passage_choose(const HaulLoadRequest *request, TupleDesc fields,
									   bool may_be_binary, const char *encoding);

/* The options to read either form with; "encoding" may be NULL. */
extern Jsonb *haul_passage_options(bool is_binary, const char *encoding);

/* For an output file, from which each value can be had again. */
extern HaulSpec *haul_passage_specify_file(TupleDesc values, Jsonb *options,
										   const char *path);

#endif /* HAUL_PASSAGE_H */
