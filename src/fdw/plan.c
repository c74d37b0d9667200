/*
 * plan.c
 *		Plan the scan of a foreign table.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "mb/pg_wchar.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "fdw/plan.h"
#include "fdw/table.h"
#include "store/portable.h"

/* Where there is nothing to measure. */
#define ASSUMED_PAGES 10
#define ASSUMED_RECORD_SIZE 100

/* In units of cpu_operator_cost, as timed against a scan of a table. */
#define FIELD_SPLIT_COST 0.15
#define FIELD_PARSE_COST 0.8
#define INFLATE_COST_PER_PAGE 13000

typedef struct Estimate
{
	HaulForeignTable *table; /* its relation is open only during a callback */
	double records;
	int nfiles;
	bool can_split;
	bool is_compressed;
} Estimate;

/* The bytes that a record takes, going by the top of the first file. */
static double
sample_record_size(Estimate *estimate, const HaulSources *sources)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul sample", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(scratch);
	HaulReaderConfig config = haul_table_describe(estimate->table)->reading;
	HaulSources first = {.count = 1, .items = sources->items};
	HaulReader *reader;
	HaulRecord record = {0};
	HaulSpan span;
	double records = 0;
	double bytes = 0;

	config.chunk_size = Min(config.chunk_size, 32 * 1024);
	config.search.is_needed = false;
	reader = haul_reader_create(&config, &first);
	for (int i = 0; i < (estimate->can_split || i == 0 ? 2 : 32) &&
					haul_reader_next(reader, &span) && span.kind != HAUL_SPAN_TOO_LONG;
		 i++)
	{
		estimate->can_split = haul_reader_can_seek(reader);
		estimate->is_compressed = !estimate->can_split && !config.dialect.is_recoded;
		bytes = (double) (estimate->can_split ? span.text.position - 1 + span.text.len :
												span.bytes_read);
		for (int at = 0; at < span.text.len; at += record.len, records++)
			haul_split_record(&config.dialect, &span.text, at, &record);
	}

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(scratch);
	return records > 0 ? bytes / records : ASSUMED_RECORD_SIZE;
}

/* The files are looked for once, by whichever callback comes first. */
static Estimate *
open_table(RelOptInfo *baserel, Oid relid)
{
	Estimate *estimate = baserel->fdw_private;
	Relation rel = table_open(relid, NoLock);

	if (estimate == NULL)
	{
		estimate = baserel->fdw_private = palloc0(sizeof(Estimate));
		estimate->table = haul_table_read(rel);
	}
	estimate->table->rel = rel;
	return estimate;
}

static void
estimate_size(PlannerInfo *root, RelOptInfo *baserel, Oid relid)
{
	Estimate *estimate = open_table(baserel, relid);
	const HaulSources *sources;
	double record_size = ASSUMED_RECORD_SIZE;
	double bytes;

	sources = haul_table_sources(estimate->table, true);
	if (sources->all_files)
	{
		estimate->nfiles = sources->count;
		record_size = sample_record_size(estimate, sources);
	}
	table_close(estimate->table->rel, NoLock);

	/* What ANALYZE found counts, in proportion to the size now. */
	bytes = sources->all_files ? (double) sources->total_size : ASSUMED_PAGES * BLCKSZ;
	if (baserel->pages > 0 && baserel->tuples >= 0)
		estimate->records =
			baserel->tuples *
			(sources->all_files ? ceil(bytes / BLCKSZ) / baserel->pages : 1);
	else
		estimate->records = bytes / record_size;

	baserel->pages = (BlockNumber) Min(Max(ceil(bytes / BLCKSZ), 1), MaxBlockNumber);
	baserel->tuples = clamp_row_est(estimate->records);
	set_baserel_size_estimates(root, baserel);
}

static Bitmapset *
needed_columns(const HaulForeignTable *table, const RelOptInfo *baserel)
{
	return haul_table_columns_in(
		table,
		(Node *) list_make2(baserel->reltarget->exprs,
							extract_actual_clauses(baserel->baserestrictinfo, false)),
		baserel->relid);
}

static ForeignPath *
make_path(PlannerInfo *root, RelOptInfo *baserel, int ncolumns, int workers)
{
	const Estimate *estimate = baserel->fdw_private;
	double share =
		1 / (workers + (parallel_leader_participation ? Max(1 - 0.3 * workers, 0) : 0) +
			 (workers == 0 && !parallel_leader_participation));
	double kept = baserel->rows / baserel->tuples;
	int tested = Min(list_length(baserel->baserestrictinfo), ncolumns);
	Cost per_record =
		cpu_tuple_cost + baserel->baserestrictcost.per_tuple +
		cpu_operator_cost * (FIELD_SPLIT_COST * baserel->max_attr +
							 FIELD_PARSE_COST * (tested + kept * (ncolumns - tested)));
	Cost inflating =
		estimate->is_compressed ? cpu_operator_cost * INFLATE_COST_PER_PAGE : 0;
	Cost startup = baserel->baserestrictcost.startup + baserel->reltarget->cost.startup;
	ForeignPath *path = haul_compat_scan_path(
		root, baserel, clamp_row_est(baserel->rows * share), startup,
		startup + seq_page_cost * baserel->pages +
			share * (inflating * baserel->pages + per_record * baserel->tuples +
					 baserel->reltarget->cost.per_tuple * baserel->rows));

	path->path.parallel_aware = workers > 0;
	path->path.parallel_workers = workers;
	return path;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *baserel, Oid relid)
{
	const Estimate *estimate = open_table(baserel, relid);
	const HaulForeignTable *table = estimate->table;
	int workers = compute_parallel_worker(baserel, baserel->pages, -1,
										  max_parallel_workers_per_gather);
	Bitmapset *columns = needed_columns(table, baserel);
	add_path(baserel, (Path *) make_path(root, baserel, bms_num_members(columns), 0));

	if (!estimate->can_split || haul_table_numbers_records(table, columns))
		workers = Min(workers, estimate->nfiles - parallel_leader_participation);
	if (baserel->consider_parallel && bms_is_empty(baserel->lateral_relids) &&
		workers > 0)
		add_partial_path(
			baserel,
			(Path *) make_path(root, baserel, bms_num_members(columns), workers));
	table_close(table->rel, NoLock);
}

/*
 * Returns the one column that the clause tests, or -1 if it cannot be a filter.  It
 * overtakes an earlier clause only if it cannot fail, as that one may be its guard.
 */
static int
filter_column(RelOptInfo *baserel, RestrictInfo *clause, bool overtakes)
{
	const HaulForeignTable *table = ((Estimate *) baserel->fdw_private)->table;
	Node *test = (Node *) clause->clause;
	Bitmapset *read = NULL;
	int column;

	pull_varattnos(test, baserel->relid, &read);
	if (!bms_equal(clause->clause_relids, baserel->relids) ||
		!bms_get_singleton_member(read, &column))
		return -1;

	column += FirstLowInvalidHeapAttributeNumber - 1;
	if (column < 0 || haul_table_is_generated(table, column) ||
		!restriction_is_securely_promotable(clause, baserel) ||
		contain_volatile_functions(test) || contain_subplans(test) ||
		(overtakes && table->metadata[column] != HAUL_METADATA_FILENAME &&
		 contain_leaked_vars(test)))
		return -1;
	return column;
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *baserel, Oid relid, ForeignPath *path,
		  List *targets, List *clauses, Plan *outer)
{
	const HaulForeignTable *table = open_table(baserel, relid)->table;
	Bitmapset *needed;
	List *columns = NIL;
	List *filters = NIL;
	List *filter_columns = NIL;
	List *others = NIL;
	ListCell *cell;

	needed = bms_union(
		needed_columns(table, baserel),
		haul_table_columns_in(table, (Node *) extract_actual_clauses(clauses, false),
							  baserel->relid));
	for (int column = -1; (column = bms_next_member(needed, column)) >= 0;)
		columns = lappend_int(columns, column);

	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst_node(RestrictInfo, cell);
		int column = filter_column(baserel, clause, others != NIL);

		if (clause->pseudoconstant)
			continue;
		if (column < 0)
			others = lappend(others, clause);
		else
		{
			filters = lappend(filters, clause->clause);
			filter_columns = lappend_int(filter_columns, column);
		}
	}
	table_close(table->rel, NoLock);

	return make_foreignscan(
		targets, extract_actual_clauses(others, false), baserel->relid, filters,
		list_make2(columns, filter_columns), NIL, copyObject(filters), outer);
}

/* Skipped rows are counted by one process, and a pipe can be read by only one. */
static bool
scan_is_parallel_safe(PlannerInfo *root, RelOptInfo *baserel, RangeTblEntry *entry)
{
	const HaulForeignTable *table = open_table(baserel, entry->relid)->table;
	Relation rel = table->rel;
	bool safe =
		!table->options->ignores_errors && haul_table_sources(table, true)->all_files;

	for (int i = 0; safe && i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);
		HaulValueOptions options =
			haul_options_for_column(table->options, NameStr(column->attname));

		safe =
			column->attisdropped ||
			((haul_portable_type(column->atttypid) || type_is_enum(column->atttypid)) &&
			 !haul_table_is_generated(table, i) &&
			 (options.default_marker == NULL || !column->atthasdef) &&
			 (table->options->format != HAUL_FORMAT_BINARY ||
			  pg_get_client_encoding() == GetDatabaseEncoding()));
	}
	table_close(rel, NoLock);
	return safe;
}

void
haul_plan_set_callbacks(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->IsForeignScanParallelSafe = scan_is_parallel_safe;
}
