/*
 * analyze.c
 *		Take a sample of a foreign table's rows for ANALYZE.
 *
 * Every record is read, but only those that enter the sample get their values, and
 * with that their LOB files.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/sampling.h"

#include "common/compat.h"
#include "fdw/analyze.h"
#include "fdw/scan.h"

/* Well over the width beyond which ANALYZE takes nothing from a value but its width. */
#define MAX_SAMPLED_BYTES 2048

/* A sample is held in memory, and a value may be a whole LOB file. */
static HeapTuple
form_clipped_row(TupleDesc desc, Datum *values, bool *isnull)
{
	List *copies = NIL;
	HeapTuple row;

	for (int i = 0; i < desc->natts; i++)
	{
		Oid type = TupleDescAttr(desc, i)->atttypid;
		const char *data;
		int len = MAX_SAMPLED_BYTES;

		if (isnull[i] || (type != BYTEAOID && type != TEXTOID && type != VARCHAROID) ||
			VARATT_IS_EXTENDED(DatumGetPointer(values[i])) ||
			VARSIZE(DatumGetPointer(values[i])) <= VARHDRSZ + MAX_SAMPLED_BYTES)
			continue;

		data = VARDATA(DatumGetPointer(values[i]));
		if (type != BYTEAOID)
			len = pg_mbcliplen(data, len, len);
		copies = lappend(copies, cstring_to_text_with_len(data, len));
		values[i] = PointerGetDatum(llast(copies));
	}
	row = heap_form_tuple(desc, values, isnull);
	list_free_deep(copies);
	return row;
}

static int
take_sample(Relation rel, int level, HeapTuple *sample, int wanted, double *rows,
			double *dead_rows)
{
	const HaulForeignTable *table = haul_table_read(rel);
	TupleDesc desc = RelationGetDescr(rel);
	Datum *values = palloc0(sizeof(Datum) * desc->natts);
	bool *isnull =
		memset(palloc(sizeof(bool) * desc->natts), true, sizeof(bool) * desc->natts);
	HaulRowScan *scan =
		haul_row_scan_begin(table, haul_table_sources(table, false),
							bms_add_range(NULL, 0, desc->natts - 1), NIL);
	ReservoirStateData reservoir;
	double to_pass = 0;
	int count = 0;

	reservoir_init_selection_state(&reservoir, wanted);
	for (*rows = *dead_rows = 0; haul_row_scan_advance(scan); ++*rows)
	{
		int place = count;

		if (to_pass > 0)
		{
			to_pass--;
			continue;
		}
		if (!haul_row_scan_fill(scan, values, isnull))
		{
			--*rows;
			continue;
		}

		if (count < wanted)
			count++;
		else
		{
			place = (int) (wanted * sampler_random_fract(&reservoir.randstate));
			heap_freetuple(sample[place]);
		}
		sample[place] = form_clipped_row(desc, values, isnull);
		if (count == wanted)
			to_pass = reservoir_get_next_S(&reservoir, *rows + 1, wanted);
	}
	haul_row_scan_end(scan);

	ereport(level, (errmsg("\"%s\": read %.0f rows, of which %d are in the sample",
						   RelationGetRelationName(rel), *rows, count)));
	return count;
}

bool
haul_analyze_table(Relation rel, AcquireSampleRowsFunc *sampler, BlockNumber *pages)
{
	const HaulForeignTable *table = haul_table_read(rel);
	const HaulSources *sources;

	/* A program or a pipe may not give the same again. */
	if (table->options->filename == NULL ||
		!(sources = haul_table_sources(table, false))->all_files)
		return false;

	*pages = (BlockNumber) Min(Max((sources->total_size + BLCKSZ - 1) / BLCKSZ, 1),
							   MaxBlockNumber);
	*sampler = take_sample;
	return true;
}
