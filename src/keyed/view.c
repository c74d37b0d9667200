/*
 * view.c
 *		Find the table whose rows a view shows as they are.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "access/relation.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/rls.h"

#include "common/compat.h"
#include "keyed/rows.h"
#include "keyed/view.h"
#include "store/target.h"

typedef struct Descent
{
	HaulView view;
	int ncolumns;
	Oid user; /* whose rights count for the relation that has been reached */
} Descent;

/* NULL unless each is a column of its own there.  A default would be the view's. */
static AttrMap *
map_columns(Relation view, const Query *query)
{
	AttrMap *map = make_attrmap(RelationGetDescr(view)->natts);
	Bitmapset *taken = NULL;

	for (int i = 0; i < map->maplen; i++)
	{
		const Var *column = (Var *) get_tle_by_resno(query->targetList, i + 1)->expr;

		if (!IsA(column, Var) || column->varattno <= 0 ||
			bms_is_member(column->varattno, taken) ||
			build_column_default(view, i + 1) != NULL)
			return NULL;
		map->attnums[i] = column->varattno;
		taken = bms_add_member(taken, column->varattno);
	}
	return map;
}

/* Goes on to what the view selects from.  Returns false if it does more than that. */
static bool
descend(Descent *descent, Relation view)
{
	Query *query = copyObject(get_view_query(view));
	bool reads_whole_row;
	AttrMap *map;
	int source;

	if (view->trigdesc != NULL || view->rd_rules->numLocks > 1 || query->hasSubLinks ||
		view_query_is_auto_updatable(query, false) != NULL ||
		(map = map_columns(view, query)) == NULL)
		return false;

	source = linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex;
	ChangeVarNodes(query->jointree->quals, source, 1, 0);
	descent->view.conditions =
		list_concat(make_ands_implicit((Expr *) query->jointree->quals),
					(List *) map_variable_attnos((Node *) descent->view.conditions, 1,
												 0, map, InvalidOid, &reads_whole_row));

	for (int i = 0; i < descent->ncolumns; i++)
		descent->view.columns[i] = map->attnums[descent->view.columns[i]] - 1;
	descent->view.has_check_option |= RelationHasCheckOption(view);
	descent->view.table = rt_fetch(source, query->rtable)->relid;
	descent->user =
		RelationHasSecurityInvoker(view) ? GetUserId() : view->rd_rel->relowner;
	return !reads_whole_row && rt_fetch(source, query->rtable)->inh;
}

/* The view's own description does not say that a statement may not set these. */
static bool
shows_generated(const Descent *descent, Relation table, const List *key)
{
	for (int i = 0; i < descent->ncolumns; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(RelationGetDescr(table), descent->view.columns[i]);

		if (column->attgenerated || (column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS &&
									 !list_member_int(key, i + 1)))
			return true;
	}
	return false;
}

static bool
is_plain_table(const Descent *descent, Relation rel, const List *key)
{
	Oid relid = RelationGetRelid(rel);

	return !haul_rows_is_catalog(rel) && !haul_target_is_distant(relid) &&
		   haul_target_diverting_extension(relid) == NULL &&
		   check_enable_rls(relid, descent->user, true) != RLS_ENABLED &&
		   !shows_generated(descent, rel, key);
}

HaulView *
haul_view_resolve(Oid relid, const HaulShaping *shaping)
{
	Descent *descent = palloc(sizeof(Descent));
	List *passed = NIL;
	bool suits = true;

	*descent = (Descent){
		{relid, palloc(sizeof(int) * shaping->nstored)}, shaping->nstored, GetUserId()};
	for (int i = 0; i < descent->ncolumns; i++)
		descent->view.columns[i] = i;

	for (bool is_view = true; suits && is_view;)
	{
		Relation rel = relation_open(descent->view.table, RowExclusiveLock);

		/* Views can be made to select from each other. */
		is_view = rel->rd_rel->relkind == RELKIND_VIEW;
		suits = !list_member_oid(passed, RelationGetRelid(rel)) &&
				haul_target_grants_all(rel, descent->user, shaping->mode) &&
				(is_view ? descend(descent, rel) :
						   is_plain_table(descent, rel, shaping->key));
		passed = lappend_oid(passed, RelationGetRelid(rel));
		relation_close(rel, NoLock);
	}
	return suits ? &descent->view : NULL;
}
