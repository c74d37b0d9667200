/*
 * fetch.h
 *		The rows of a query on another server, as one stream from several connections.
 */
#ifndef HAUL_FETCH_H
#define HAUL_FETCH_H

#include "access/tupdesc.h"

#include "io/source.h"

typedef struct HaulFetch HaulFetch;

/* What the rows are like. */
typedef struct HaulFetchedRow
{
	TupleDesc fields; /* with text for each type that is not built in */
	bool may_be_binary;
	const char *encoding; /* NULL if it is the database's */
} HaulFetchedRow;

/* Its connections are closed with the current memory context, at the latest. */
extern HaulFetch *haul_fetch_prepare(const char *server, const char *query,
									 HaulFetchedRow *row);

/* As COPY sends them, in its binary format or as CSV with a header. */
extern HaulSources *haul_fetch_start(HaulFetch *fetch, bool is_binary,
									 int max_connections);

/* Returns any notes for the result. */
extern List *haul_fetch_finish(HaulFetch *fetch);

#endif /* HAUL_FETCH_H */
