/*
 * rules.c
 *		What a table's defaults, constraints and triggers will do to a row.
 */
#include "postgres.h"

#include "catalog/pg_language.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "store/rules.h"

/* The exception is for such as random() and uuid_generate_v4(). */
static bool
function_may_use_tables(Oid function, void *context)
{
	HeapTuple row = haul_catalog_lookup(PROCOID, function);
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(row);
	bool result =
		function != F_NEXTVAL && proc->provolatile == PROVOLATILE_VOLATILE &&
		(proc->proparallel == PROPARALLEL_UNSAFE ||
		 (proc->prolang != INTERNALlanguageId && proc->prolang != ClanguageId));

	ReleaseSysCache(row);
	return result;
}

static bool
may_use_tables(Node *node, void *context)
{
	return node != NULL &&
		   (check_functions_in_node(node, function_may_use_tables, NULL) ||
			expression_tree_walker(node, may_use_tables, NULL));
}

bool
haul_rules_may_query(Expr *expression)
{
	return may_use_tables((Node *) expression, NULL);
}

bool
haul_rules_type_may_query(Oid type)
{
	DomainConstraintRef *domain;
	bool found = false;
	ListCell *cell;

	if (type < FirstNormalObjectId)
		return false;
	check_stack_depth();

	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < desc->natts; i++)
			found |= haul_rules_type_may_query(TupleDescAttr(desc, i)->atttypid);
		return found;
	}
	if (get_typtype(type) != TYPTYPE_DOMAIN)
		return haul_rules_type_may_query(get_element_type(type)) ||
			   haul_rules_type_may_query(get_range_subtype(type)) ||
			   haul_rules_type_may_query(get_multirange_range(type));

	domain = palloc(sizeof(DomainConstraintRef));
	InitDomainConstraintRef(type, domain, CurrentMemoryContext, false);
	foreach(cell, domain->constraints)
		found |= may_use_tables(
			(Node *) ((DomainConstraintState *) lfirst(cell))->check_expr, NULL);
	return found || haul_rules_type_may_query(getBaseType(type));
}

bool
haul_rules_checks_may_query(TupleDesc desc)
{
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
	{
		if (may_use_tables(stringToNode(desc->constr->check[i].ccbin), NULL))
			return true;
	}
	return false;
}

Expr *
haul_rules_plan_default(Relation rel, Form_pg_attribute attribute)
{
	Node *expression = build_column_default(rel, attribute->attnum);

	/* As for INSERT, a domain's constraints apply to a column that is left out. */
	if (expression == NULL && get_typtype(attribute->atttypid) == TYPTYPE_DOMAIN)
		expression = coerce_to_target_type(
			NULL, (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid), UNKNOWNOID,
			attribute->atttypid, attribute->atttypmod, COERCION_ASSIGNMENT,
			COERCE_IMPLICIT_CAST, -1);
	return expression_planner((Expr *) expression);
}

bool
haul_rules_trigger_fires(const Trigger *trigger)
{
	bool replica = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;

	return trigger->tgenabled == TRIGGER_FIRES_ALWAYS ||
		   trigger->tgenabled ==
			   (replica ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ON_ORIGIN);
}

bool
haul_rules_any_trigger_fires(Relation rel, int type)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if ((trigger->tgtype & type) == type && haul_rules_trigger_fires(trigger))
			return true;
	}
	return false;
}
