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
#include "store/mode.h"

typedef enum HaulIdentity
{
	HAUL_IDENTITY_STORE,
	HAUL_IDENTITY_KEEP,
	HAUL_IDENTITY_GENERATE
} HaulIdentity;

typedef struct HaulCopiedRecord
{
	int64 line;
	int64 first_line; /* which it had in the file */
} HaulCopiedRecord;

/* Where the records of a source come from, if it is a copy of a file's rejects. */
typedef struct HaulProvenance
{
	char *file;
	StringInfoData records; /* HaulCopiedRecords, in order */
} HaulProvenance;

typedef struct HaulLoadRequest
{
	int64 run_id; /* 0 for the next */
	Oid target;
	HaulSources *sources;
	const HaulProvenance *provenance; /* for each of those, or NULL */
	Oid layout;						  /* a foreign table, or InvalidOid */
	const HaulRowType *fields;		  /* in place of one, if the source tells its own */
	Jsonb *options;					  /* or NULL */
	List *columns;					  /* C strings, or NULL for a field to leave out */
	HaulLoadMode mode;
	HaulIndexMode index_mode;
	const char *order_by;
	int workers;
	int batch_pages;
	int64 max_rejects;
	int64 min_rows;
	const char *reject_file;
	const char *exception_table;

	Jsonb *map; /* or NULL */
	const char *filter;
	const char *op;
	List *key; /* C strings; NIL for the primary key */
	HaulIdentity identity;
	const char *load_id;
	bool unlogged;
	bool staging;
	bool dry_run;
} HaulLoadRequest;

typedef struct HaulLoadResult
{
	int64 run_id;
	int64 rows_read;
	int64 rows_loaded;
	int64 rows_rejected;
	int64 rows_filtered;
	HaulChangeCounts changes;
	int indexes_pending;
	int workers;
	const char *writer;
	List *notes; /* C strings */
} HaulLoadResult;

extern HaulLoadResult haul_load_run(const HaulLoadRequest *asked);

/* Its first step, for a caller that has work to do before: the checks, and the lock. */
extern void haul_load_claim_target(const HaulLoadRequest *request);

/* Might a user get to see records as the input has them? */
extern bool haul_load_keeps_records(const HaulLoadRequest *request);

#endif /* HAUL_LOAD_H */
