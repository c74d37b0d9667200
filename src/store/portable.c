/*
 * portable.c
 *		Tell what would come out the same in any process.
 *
 * These are lists of what is known to be safe; all else stays with the caller.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "store/portable.h"

/* Was the object made by initdb? */
bool
haul_portable_object(Oid object)
{
	return object < FirstNormalObjectId;
}

static bool
is_committed(HeapTuple row)
{
	return !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data));
}

/* For an input function or one of ours: if immutable, it looks at no catalog. */
static bool
compiled_function_is_portable(Oid function)
{
	HeapTuple row = haul_catalog_lookup(PROCOID, function);
	Form_pg_proc proc;
	bool portable;

	proc = (Form_pg_proc) GETSTRUCT(row);
	portable =
		proc->provolatile == PROVOLATILE_IMMUTABLE &&
		(proc->prolang == INTERNALlanguageId ||
		 (proc->prolang == ClanguageId && proc->proparallel == PROPARALLEL_SAFE)) &&
		is_committed(row);
	ReleaseSysCache(row);
	return portable;
}

bool
haul_portable_type(Oid type)
{
	HeapTuple row = haul_catalog_lookup(TYPEOID, type);
	Form_pg_type form;
	bool portable;

	form = (Form_pg_type) GETSTRUCT(row);

	if (!is_committed(row) || form->typtype == TYPTYPE_COMPOSITE ||
		form->typtype == TYPTYPE_DOMAIN || form->typtype == TYPTYPE_ENUM)
		portable = false;
	else if (IsTrueArrayType(form))
		portable = haul_portable_type(form->typelem);
	else if (form->typtype == TYPTYPE_RANGE || form->typtype == TYPTYPE_MULTIRANGE)
		portable = haul_portable_object(type);
	else if (haul_portable_object(type) && (form->typcategory == TYPCATEGORY_DATETIME ||
											form->typcategory == TYPCATEGORY_TIMESPAN ||
											type == MONEYOID || type == XMLOID))
		portable = true; /* stable only because of settings, which helpers get */
	else
		portable = compiled_function_is_portable(form->typinput);

	ReleaseSysCache(row);
	return portable;
}

static bool
function_is_not_portable(Oid function, void *context)
{
	/* Usual defaults, which no order of evaluation would make predictable. */
	if (function == F_GEN_RANDOM_UUID || function == F_CLOCK_TIMESTAMP)
		return false;
	if (haul_portable_object(function))
		return func_volatile(function) != PROVOLATILE_IMMUTABLE;
	return get_func_namespace(function) != get_namespace_oid("haul", false) ||
		   !compiled_function_is_portable(function);
}

static bool
is_not_portable(Node *node, void *late)
{
	if (node == NULL)
		return false;
	check_stack_depth();

	switch (nodeTag(node))
	{
		case T_List:
			return expression_tree_walker(node, is_not_portable, late);
		case T_Var:
			if (((Var *) node)->varattno <= 0 ||
				bms_is_member(((Var *) node)->varattno, late))
				return true;
			break;
		case T_Const:
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_BoolExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_ArrayExpr:
		case T_CoalesceExpr:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_BooleanTest:
			break;
		default:
			return true;
	}

	return !haul_portable_object(getBaseType(exprType(node))) ||
		   !haul_portable_object(exprCollation(node)) ||
		   !haul_portable_object(exprInputCollation(node)) ||
		   check_functions_in_node(node, function_is_not_portable, NULL) ||
		   expression_tree_walker(node, is_not_portable, late);
}

bool
haul_portable_expression(Node *expression, const Bitmapset *late)
{
	return !is_not_portable(expression, unconstify(Bitmapset *, late));
}
