/*
 * shard_scan.c
 *		Have a plan's scans of postgres_fdw read their rows by COPY.
 *
 * The wrapper fetches from a cursor, so each server waits while the other works.  Here
 * the shard runs the wrapper's own query, in its transaction, and sends rows for as
 * long as they are taken.  The rest of the plan is as it was.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "extract/proof.h"
#include "extract/shard_copies.h"
#include "extract/shard_scan.h"
#include "value/codec.h"

typedef struct ShardScan
{
	FdwRoutine routine; /* first, so that the node leads here */
	HaulShardQuery query;
	HaulShardCopy *copy;

	AttInMetadata *input;
	HaulCodec *codecs; /* for each column that the query returns */
	int growth;		   /* the most of any */
	int slack;		   /* that of all */
	StringInfoData line;
	StringInfoData data;
} ShardScan;

static bool
may_query(const Plan *plan)
{
	return contain_mutable_functions((Node *) list_make2(plan->targetlist, plan->qual));
}

static bool
is_shard_scan(const PlannedStmt *statement, const Plan *plan)
{
	const ForeignScan *scan = (const ForeignScan *) plan;

	return IsA(plan, ForeignScan) && scan->scan.scanrelid > 0 &&
		   scan->fdw_exprs == NIL && !scan->fsSystemCol && !plan->async_capable &&
		   outerPlan(plan) == NULL &&
		   haul_shard_is(haul_proof_scanned_table(statement, plan));
}

bool
haul_shard_scan_suits(const PlannedStmt *statement)
{
	Plan *top = statement->planTree;
	bool has_shard = false;
	ListCell *cell;

	if (statement->commandType != CMD_SELECT || statement->subplans != NIL)
		return false;
	foreach(cell,
			IsA(top, Append) ? castNode(Append, top)->appendplans : list_make1(top))
	{
		const Plan *plan = lfirst(cell);
		bool is_shard = is_shard_scan(statement, plan);

		if (may_query(plan) ||
			(!is_shard && (IsA(plan, ForeignScan) ||
						   !OidIsValid(haul_proof_scanned_table(statement, plan)))))
			return false;
		has_shard |= is_shard;
	}
	return has_shard;
}

/* Undoes the escapes that COPY writes, in place, and advances past the field's end. */
static HaulField
next_field(char **at)
{
	static const char letters[] = "bfnrtv";
	char *start = *at;
	char *from = start;
	char *to;

	while (*from != '\t' && *from != '\n' && *from != '\\')
		from++;
	for (to = from; *from != '\t' && *from != '\n'; from++)
	{
		const char *letter = *from == '\\' ? strchr(letters, *++from) : NULL;

		*to++ = letter != NULL ? "\b\f\n\r\t\v"[letter - letters] : *from;
	}
	*at = from + 1;
	return (HaulField){start, (int) (to - start)};
}

static void
parse_line(ShardScan *scan, TupleTableSlot *row)
{
	char *at = scan->line.data;
	char *end = scan->data.data;
	ListCell *cell;

	memset(row->tts_isnull, true, row->tts_tupleDescriptor->natts);
	foreach(cell, scan->query.columns)
	{
		int i = lfirst_int(cell) - 1;
		const HaulCodec *codec = &scan->codecs[foreach_current_index(cell)];
		HaulField field;

		if (at >= scan->line.data + scan->line.len)
			elog(ERROR, "a shard sent a row with too few fields");
		row->tts_isnull[i] = at[0] == '\\' && at[1] == 'N';
		field = next_field(&at);
		if (!row->tts_isnull[i] &&
			codec->parse(codec, 1,
						 &(HaulCells){&field, 1, &row->tts_values[i], 1, &end}) != 0)
			row->tts_values[i] = InputFunctionCall(
				&scan->input->attinfuncs[i], pnstrdup(field.data, field.len),
				scan->input->attioparams[i], scan->input->atttypmods[i]);
	}
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	ShardScan *scan = (ShardScan *) node->fdwroutine;
	TupleTableSlot *row = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	StringInfoData message;

	if (!haul_shard_copy_next(scan->copy, &message))
		return row;

	/* The line ends close a last field, whatever has been sent. */
	resetStringInfo(&scan->line);
	enlargeStringInfo(&scan->line, message.len + HAUL_TEXT_PADDING);
	appendBinaryStringInfoNT(&scan->line, message.data, message.len);
	memset(scan->line.data + message.len, '\n', HAUL_TEXT_PADDING);
	enlargeStringInfo(
		&scan->data,
		(int) Min((int64) message.len * scan->growth + scan->slack, PG_INT32_MAX));
	parse_line(scan, row);
	return ExecStoreVirtualTuple(row);
}

static bool
take_over(PlanState *node, void *copies)
{
	ForeignScanState *state = (ForeignScanState *) node;
	ShardScan *scan;
	TupleDesc desc;
	ListCell *cell;

	if (!IsA(node, ForeignScanState))
		return planstate_tree_walker(node, take_over, copies);

	desc = CreateTupleDescCopy(RelationGetDescr(state->ss.ss_currentRelation));
	scan = palloc(sizeof(ShardScan));
	*scan = (ShardScan){*state->fdwroutine, haul_shard_query_of(state),
						.input = TupleDescGetAttInMetadata(desc),
						.codecs = palloc(sizeof(HaulCodec) * desc->natts)};
	foreach(cell, scan->query.columns)
	{
		Form_pg_attribute column = TupleDescAttr(desc, lfirst_int(cell) - 1);
		HaulCodec *codec = &scan->codecs[foreach_current_index(cell)];
		int32 typmod = column->atttypmod;
		Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);

		haul_codec_init(codec, column, type, typmod, NIL);
		scan->growth = Max(scan->growth, codec->growth);
		scan->slack += codec->slack;
	}
	scan->copy = haul_shard_copies_add(copies, &scan->query);
	initStringInfo(&scan->line);
	initStringInfo(&scan->data);
	scan->routine.IterateForeignScan = next_row;
	state->fdwroutine = &scan->routine;
	return false;
}

void
haul_shard_scan_take_over(const QueryDesc *query)
{
	MemoryContext old_context = MemoryContextSwitchTo(query->estate->es_query_cxt);

	if (haul_shard_scan_suits(query->plannedstmt))
		take_over(query->planstate, haul_shard_copies_create());
	MemoryContextSwitchTo(old_context);
}
