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
#include "store/portable.h"
#include "store/rules.h"

/*
 * A function in C says by its parallel label whether it runs queries.  Among volatile
 * ones, "restricted" is that of such as random().
 */
static bool
function_may_query(Oid function, bool if_stable)
{
	HeapTuple row = haul_catalog_lookup(PROCOID, function);
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(row);
	bool is_in_c = haul_portable_object(function) ||
				   proc->prolang == INTERNALlanguageId || proc->prolang == ClanguageId;
	bool result;

	/* An aggregate counts as immutable in the catalog, whatever its functions are. */
	if (proc->prokind == PROKIND_AGGREGATE)
		result = !haul_portable_object(function);
	else if (proc->provolatile == PROVOLATILE_VOLATILE)
		result = function != F_NEXTVAL &&
				 (!is_in_c || proc->proparallel == PROPARALLEL_UNSAFE);
	else
		result = if_stable && proc->provolatile == PROVOLATILE_STABLE &&
				 (!is_in_c || proc->proparallel != PROPARALLEL_SAFE);
	ReleaseSysCache(row);
	return result;
}

static bool
function_may_query_alone(Oid function)
{
	return function_may_query(function, false);
}

bool
haul_rules_function_may_query_anew(Oid function)
{
	return function_may_query(function, true);
}

static bool
is_users_function(Oid function)
{
	return !haul_portable_object(function);
}

typedef struct FunctionTest
{
	bool (*holds)(Oid function);
} FunctionTest;

static bool
test_function(Oid function, void *test)
{
	return ((FunctionTest *) test)->holds(function);
}

static bool
calls_any(Node *node, void *test)
{
	return node != NULL && (check_functions_in_node(node, test_function, test) ||
							expression_tree_walker(node, calls_any, test));
}

bool
haul_rules_may_query(Expr *expression)
{
	return calls_any((Node *) expression, &(FunctionTest){function_may_query_alone});
}

bool
haul_rules_may_query_anew(Node *expression)
{
	return calls_any(expression, &(FunctionTest){haul_rules_function_may_query_anew});
}

bool
haul_rules_calls_users_function(Node *expression)
{
	return calls_any(expression, &(FunctionTest){is_users_function});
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
		found |=
			haul_rules_may_query(((DomainConstraintState *) lfirst(cell))->check_expr);
	return found || haul_rules_type_may_query(getBaseType(type));
}

bool
haul_rules_checks_may_query(TupleDesc desc)
{
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
	{
		if (haul_rules_may_query(stringToNode(desc->constr->check[i].ccbin)))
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
