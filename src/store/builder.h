/*
 * builder.h
 *		Turn records into packed rows, by a plan.  Any process can do this.
 *
 * A builder reports no error in the data.  A record that it cannot make into a
 * row, for whatever reason, is deferred: the caller takes it through the
 * server's own functions when its turn comes.  So errors and rejects come from
 * one place, in file order, however many processes there are.
 */
#ifndef HAUL_BUILDER_H
#define HAUL_BUILDER_H

#include "common/settings.h"
#include "format/split.h"
#include "store/plan.h"

#define HAUL_BATCH_CAPACITY (4 * HAUL_MAX_CHUNK_SIZE)

/* In place of a leaf: the run is one deferred record, and has no row. */
#define HAUL_DEFERRED (-1)

/* Records in a row that go to one leaf; all but the last take one line each. */
typedef struct HaulRun
{
	int32 leaf;
	int32 offset;		   /* of the first record, in the text */
	int32 line;			   /* lines before it in the text */
	int32 size;			   /* of the packed rows */
	int32 keys_size;	   /* 0 if the rows have none */
	int32 sequence_offset; /* of the placeholder, in each row's data */
	uint8 nrows;
	bool needs_toast;
} HaulRun;

/*
 * Holds no pointers.  Rows and then keys fill the space from its start, runs from its
 * end.
 */
typedef struct HaulBatch
{
	int consumed; /* how much of the text it covers */
	int lines;
	int nrows;
	int nfiltered; /* records, which are in no run */
	int nruns;
	int keys_offset;
	union
	{
		double alignment;
		char rows[HAUL_BATCH_CAPACITY];
		HaulRun runs[HAUL_BATCH_CAPACITY / sizeof(HaulRun)];
	};
} HaulBatch;

static inline HaulRun *
haul_batch_run(HaulBatch *batch, int number)
{
	return &batch->runs[lengthof(batch->runs) - 1 - number];
}

typedef struct HaulBuilder HaulBuilder;

extern HaulBuilder *haul_builder_create(const HaulPlan *plan);

/* Covers as many of the records in text as the batch has room for: at least one. */
extern void haul_builder_run(HaulBuilder *builder, const HaulText *text,
							 HaulBatch *batch);

#endif /* HAUL_BUILDER_H */
