/*
 * extract.c
 *		Run one extract, from its query to its finished files.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "common/notes.h"
#include "common/settings.h"
#include "extract/extract.h"
#include "extract/planning.h"
#include "extract/proof.h"
#include "extract/shard_scan.h"
#include "extract/team.h"
#include "output/compressors.h"

typedef struct Extract
{
	const HaulExtractRequest *request;
	const char *reason; /* for which only one process may run the query, or NULL */
	QueryDesc *query;
	HaulSlices *slices;
	int64 nslices;
	int64 bytes; /* that they read */
	HaulPieces *pieces;
	HaulExtractResult result;
} Extract;

/*
 * The snapshot is taken once the tables are locked.  An earlier one would find a table
 * empty if it had to wait while that was replaced.
 */
static void
start_query(Extract *extract)
{
	const HaulExtractRequest *request = extract->request;
	bool by_partition = request->destination.by_partition;
	PlannedStmt *statement =
		haul_planning_run(&(HaulPlanning){request->query, request->driving_table,
										  by_partition, request->workers},
						  &extract->reason);

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	extract->query =
		CreateQueryDesc(statement, request->query->text, GetActiveSnapshot(),
						InvalidSnapshot, haul_slices_receiver(), NULL, NULL, 0);
	ExecutorStart(extract->query, 0);
	haul_shard_scan_take_over(extract->query);
	if (haul_proof_takes_sample(extract->query->planstate, NULL))
		extract->reason = "it takes a sample of a table";
	extract->slices = haul_slices_create(extract->query, by_partition);
	extract->nslices = haul_slices_count(extract->slices, &extract->bytes);
}

static void
end_query(Extract *extract)
{
	ExecutorFinish(extract->query);
	ExecutorEnd(extract->query);
	FreeQueryDesc(extract->query);
	PopActiveSnapshot();
}

static TupleDesc
describe_values(const Extract *extract)
{
	TupleDesc values = CreateTupleDescCopy(extract->query->tupDesc);

	for (int i = 0; i < values->natts; i++)
		TupleDescAttr(values, i)->attnotnull =
			bms_is_member(i, extract->request->query->not_null);
	return values;
}

static bool
reads_large_objects(const HaulFormatter *formatter)
{
	for (int i = 0; i < formatter->ncolumns; i++)
	{
		if (formatter->columns[i].format->makes_large_object)
			return true;
	}
	return false;
}

static int
count_useful_workers(const Extract *extract)
{
	if (extract->reason != NULL ||
		extract->bytes < (int64) haul_min_parallel_input * 1024)
		return 0;
	return (int) Min(extract->request->workers, extract->nslices) - 1;
}

/* Returns how many helpers there were. */
static int
run_alone(Extract *extract)
{
	HaulPieces *pieces = extract->pieces;
	int level = haul_pieces_level(extract->result.spec->options);
	HaulClaims claims;

	if (level > 0)
	{
		pieces->deflater = NULL;
		pieces->sink =
			haul_compressors_create(pieces->sink, level, extract->request->workers - 1);
	}
	haul_claims_init(&claims);
	haul_slices_run(extract->slices, &claims, pieces);
	return level > 0 ? haul_compressors_finish(pieces->sink) : 0;
}

static int
run_with_workers(Extract *extract, int wanted)
{
	int count = haul_team_run(extract->query, extract->slices, extract->result.spec,
							  extract->pieces,
							  extract->request->destination.by_partition, wanted);

	if (count < wanted)
		haul_notes_add(
			&extract->result.notes,
			psprintf(
				"max_parallel_workers or max_worker_processes left no slot for %d of the workers",
				wanted - count));
	return count;
}

HaulExtractResult
haul_extract_run(const HaulExtractRequest *request)
{
	Extract extract = {request};
	HaulExtractResult *result = &extract.result;
	int nworkers;
	int settings;

	PreventCommandIfParallelMode("haul.extract()");
	haul_outputs_check(&request->destination);

	/*
	 * Else each process could start elsewhere in a joined table, and DISTINCT ON
	 * differ.
	 */
	settings = NewGUCNestLevel();
	haul_settings_set("synchronize_seqscans", "off", GUC_ACTION_SAVE);
	start_query(&extract);

	result->spec = request->specify(request->argument, describe_values(&extract));
	extract.pieces = haul_pieces_create(result->spec);
	if (extract.reason == NULL && reads_large_objects(extract.pieces->formatter))
		extract.reason = "it reads large objects, which a worker cannot";
	result->outputs = haul_outputs_begin(
		&request->destination, result->spec, extract.pieces,
		request->destination.by_partition ? haul_slices_partitions(extract.slices) :
											NIL,
		extract.nslices);

	haul_notes_add(&result->notes, request->query->note);
	if (extract.reason != NULL && request->workers > 1)
		haul_notes_add(&result->notes,
					   psprintf("the query ran once, since %s", extract.reason));
	nworkers = count_useful_workers(&extract);
	result->workers =
		1 + (nworkers > 0 ? run_with_workers(&extract, nworkers) : run_alone(&extract));

	/* Its triggers could yet fail. */
	end_query(&extract);
	AtEOXact_GUC(true, settings);
	result->written = haul_outputs_finish(result->outputs);
	return *result;
}
