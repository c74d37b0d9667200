/*
 * sequence.c
 *		Values for a serial or identity column, taken a block at a time.
 *
 * The server has no call for a block, but nextval() followed by setval() is one
 * if nobody gets in between.  Every user of a sequence holds RowExclusiveLock on
 * it until its transaction ends, so a conflicting lock proves that nobody can.
 * That lock is never waited for, and is held only for the two calls.
 *
 * Blocks are only for finished rows.  Elsewhere a default or a constraint could
 * use the same sequence, or ask for its current value.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "common/int.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/statement.h"
#include "store/sequence.h"

/* Below this, single calls cost less than the lock. */
#define MIN_BLOCK 200

static Expr *
argument_of(Expr *expression, Oid function)
{
	if (IsA(expression, FuncExpr) && ((FuncExpr *) expression)->funcid == function)
		return linitial(((FuncExpr *) expression)->args);
	return NULL;
}

HaulSequence *
haul_sequence_from_default(Expr *expression)
{
	HaulSequence *sequence = palloc0(sizeof(HaulSequence));
	Expr *inner;

	sequence->type = exprType((Node *) expression);
	sequence->max = sequence->type == INT2OID ? PG_INT16_MAX :
					sequence->type == INT4OID ? PG_INT32_MAX :
												PG_INT64_MAX;
	sequence->min = -sequence->max - 1;

	if (IsA(expression, NextValueExpr))
	{
		sequence->relid = ((NextValueExpr *) expression)->seqid;
		return sequence;
	}

	if ((inner = argument_of(expression, F_INT4_INT8)) != NULL ||
		(inner = argument_of(expression, F_INT2_INT8)) != NULL)
		expression = inner;
	inner = argument_of(expression, F_NEXTVAL);
	if (inner == NULL || !IsA(inner, Const))
		return NULL;

	sequence->relid = DatumGetObjectId(((Const *) inner)->constvalue);
	sequence->check_permissions = true;
	return sequence;
}

static FormData_pg_sequence
read_parameters(Oid relid)
{
	HeapTuple row = haul_catalog_lookup(SEQRELID, relid);
	FormData_pg_sequence parameters = {0};

	memcpy(&parameters, GETSTRUCT(row), offsetof(FormData_pg_sequence, seqcycle));
	ReleaseSysCache(row);
	return parameters;
}

/* Takes the values that follow sequence->next too, if it can. */
static void
extend_block(HaulSequence *sequence, int wanted)
{
	Oid owner = haul_catalog_relation_owner(sequence->relid);
	FormData_pg_sequence parameters = read_parameters(sequence->relid);
	HaulSavedRole caller;
	int64 last;

	/* With a cache, the value just taken need not be the sequence's latest. */
	if (parameters.seqcache != 1 ||
		pg_mul_s64_overflow(parameters.seqincrement, wanted - 1, &last) ||
		pg_add_s64_overflow(sequence->next, last, &last) || last < parameters.seqmin ||
		last > parameters.seqmax ||
		pg_class_aclcheck(sequence->relid, owner, ACL_UPDATE) != ACLCHECK_OK)
		return;

	/* The user may not call setval(), but could call nextval() to the same end. */
	caller = haul_statement_become_if_other(owner);
	DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence->relid),
						Int64GetDatum(last));
	haul_statement_revert(caller);

	sequence->increment = parameters.seqincrement;
	sequence->remaining = wanted;
}

void
haul_sequence_take(HaulSequence *sequence, int wanted)
{
	bool alone = wanted >= MIN_BLOCK && sequence->singles_to_take == 0 &&
				 ConditionalLockRelationOid(sequence->relid, ShareLock);

	sequence->next = nextval_internal(sequence->relid, sequence->check_permissions);
	sequence->remaining = 1;
	if (alone)
	{
		extend_block(sequence, wanted);
		UnlockRelationOid(sequence->relid, ShareLock);
	}

	if (sequence->singles_to_take > 0)
		sequence->singles_to_take--;
	else if (sequence->remaining == 1)
		sequence->singles_to_take = wanted - 1;
}

int64
haul_sequence_peek(Oid relid, int64 *increment)
{
	Relation rel = relation_open(relid, AccessShareLock);
	TableScanDesc scan = table_beginscan(rel, SnapshotAny, 0, NULL);
	HeapTuple row = heap_getnext(scan, ForwardScanDirection);
	Form_pg_sequence_data state = (Form_pg_sequence_data) GETSTRUCT(row);
	int64 next = state->last_value;

	*increment = read_parameters(relid).seqincrement;
	if (state->is_called && pg_add_s64_overflow(state->last_value, *increment, &next))
		next = state->last_value;
	table_endscan(scan);
	relation_close(rel, NoLock);
	return next;
}

void
haul_sequence_pretend(HaulSequence *sequence, int64 taken)
{
	/* nextval() is to refuse such a user. */
	if (sequence->check_permissions &&
		pg_class_aclcheck(sequence->relid, GetUserId(), ACL_USAGE | ACL_UPDATE) !=
			ACLCHECK_OK)
		return;
	sequence->next = haul_sequence_peek(sequence->relid, &sequence->increment);
	sequence->next += taken * sequence->increment;
	sequence->remaining = PG_INT64_MAX;
}

void
haul_sequence_report_overflow(const HaulSequence *sequence)
{
	ereport(ERROR, (errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
					errmsg("value " INT64_FORMAT
						   " of sequence \"%s\" is out of range for type %s",
						   sequence->next, get_rel_name(sequence->relid),
						   format_type_be(sequence->type))));
}
