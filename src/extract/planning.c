/*
 * planning.c
 *		Get a plan that can be shared out, or else the one that COPY would have.
 *
 * The planner is only steered here.  Whatever it makes is then put to the proof.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "optimizer/plancat.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/settings.h"
#include "extract/planning.h"
#include "extract/proof.h"
#include "extract/shard_scan.h"

/*
 * How much larger a driving table is made to seem, so that it is never the one hashed.
 */
#define DRIVING_WEIGHT 10000.0

/* How much dearer a plan may be for having no merge join. */
#define MAX_COST_RATIO 2

/* NIL but while such a plan is being made. */
static List *driving_tables;

static get_relation_info_hook_type next_hook;

static void
enlarge_if_driving(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	if (next_hook != NULL)
		next_hook(root, relid, is_parent, rel);
	if (!list_member_oid(driving_tables, relid))
		return;
	rel->tuples = Max(rel->tuples, 1) * DRIVING_WEIGHT;
	rel->indexlist = NIL;
}

static PlannedStmt *
plan_as_usual(const HaulQuery *query)
{
	return pg_plan_query(copyObject(query->tree), query->text, CURSOR_OPT_PARALLEL_OK,
						 NULL);
}

/* It has no Gather, but says of each node whether a worker could run it. */
static PlannedStmt *
plan_for_one(const HaulQuery *query, bool may_merge)
{
	int level = NewGUCNestLevel();
	PlannedStmt *statement;

	haul_settings_set("max_parallel_workers_per_gather", "1", GUC_ACTION_SAVE);
	haul_settings_set("parallel_setup_cost", "1e100", GUC_ACTION_SAVE);
	haul_settings_set("enable_async_append", "off", GUC_ACTION_SAVE);
	haul_settings_set(HAUL_COMPAT_FORCE_PARALLEL, "off", GUC_ACTION_SAVE);
	if (!may_merge)
		haul_settings_set("enable_mergejoin", "off", GUC_ACTION_SAVE);
	statement = plan_as_usual(query);
	AtEOXact_GUC(true, level);
	return statement;
}

static PlannedStmt *
plan_driven(const HaulQuery *query, List *tables)
{
	static bool is_hooked;
	PlannedStmt *volatile statement;

	if (!is_hooked)
	{
		next_hook = get_relation_info_hook;
		get_relation_info_hook = enlarge_if_driving;
		is_hooked = true;
	}

	driving_tables = tables;
	PG_TRY();
	{
		statement = plan_for_one(query, false);
	}
	PG_FINALLY();
	{
		driving_tables = NIL;
	}
	PG_END_TRY();
	return statement;
}

/* It and its partitions. */
static List *
find_driving_tables(Oid relid, const PlannedStmt *statement)
{
	if (!OidIsValid(relid))
		return NIL;
	if (!list_member_oid(statement->relationOids, relid))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the query does not read the \"driving_table\" %s",
							   get_rel_name(relid))));
	return find_all_inheritors(relid, NoLock, NULL);
}

/* Returns NULL if a second try does no better. */
static PlannedStmt *
plan_again(const HaulQuery *query, const PlannedStmt *first, List *tables)
{
	PlannedStmt *second;

	if (tables == NIL &&
		!IsA(linitial(haul_proof_leaves(first->planTree, false)), MergeJoin))
		return NULL;

	second = tables != NIL ? plan_driven(query, tables) : plan_for_one(query, false);
	second->jitFlags = first->jitFlags;
	if (haul_proof_obstacle(second, tables) != NULL ||
		(tables == NIL &&
		 second->planTree->total_cost > MAX_COST_RATIO * first->planTree->total_cost))
		return NULL;
	return second;
}

PlannedStmt *
haul_planning_run(const HaulPlanning *planning, const char **reason)
{
	const HaulQuery *query = planning->query;
	PlannedStmt *statement = plan_for_one(query, true);
	List *tables = find_driving_tables(planning->driving_table, statement);
	PlannedStmt *second;

	*reason = haul_proof_hazard(query, statement);
	if (*reason == NULL && (*reason = haul_proof_obstacle(statement, tables)) != NULL &&
		(second = plan_again(query, statement, tables)) != NULL)
	{
		statement = second;
		*reason = haul_proof_hazard(query, statement);
	}

	/* The server may yet share out the work below a sort or an aggregate. */
	return *reason == NULL || planning->by_partition || planning->workers == 1 ||
				   haul_shard_scan_suits(statement) ?
			   statement :
			   plan_as_usual(query);
}
