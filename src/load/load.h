/*
 * load.h
 *		Run one load, from checking the request to counting the rows.
 */
#ifndef HAUL_LOAD_H
#define HAUL_LOAD_H

#include "common/options.h"
#include "format/header.h"
#include "index/mode.h"
#include "io/source.h"

typedef struct HaulLoadRequest
{
	Oid target;
	HaulSources *sources;
	Oid layout;				   /* a foreign table, or InvalidOid */
	const HaulRowType *fields; /* in place of one, if the source tells its own */
	Jsonb *options;			   /* or NULL */
	List *columns;			   /* C strings, or NULL for a field to leave out */
	bool replace;
	bool unlogged;
	HaulIndexMode index_mode;
	const char *order_by;
	bool staging;
	int workers;
	int batch_pages;
	int64 max_rejects;
	int64 min_rows;
	const char *reject_file;
} HaulLoadRequest;

typedef struct HaulLoadResult
{
	int64 run_id;
	int64 rows_read;
	int64 rows_loaded;
	int64 rows_rejected;
	int64 rows_filtered;
	int indexes_pending;
	int workers;
	const char *writer;
	List *notes; /* C strings */
} HaulLoadResult;

extern HaulLoadResult haul_load_run(const HaulLoadRequest *request);

#endif /* HAUL_LOAD_H */
