/*
 * identity.c
 *		The sequences of a table's identity and serial columns.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/statement.h"
#include "load/identity.h"
#include "store/rules.h"
#include "store/sequence.h"

Oid
haul_identity_sequence(Relation rel, AttrNumber column)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), column - 1);
	const HaulSequence *sequence;

	if (attribute->attisdropped || attribute->attgenerated ||
		!(attribute->atthasdef || attribute->attidentity))
		return InvalidOid;
	sequence = haul_sequence_from_default(haul_rules_plan_default(rel, attribute));
	return sequence != NULL ? sequence->relid : InvalidOid;
}

void
haul_identity_check(Relation rel, bool will_advance)
{
	bool found = false;

	for (AttrNumber column = 1; column <= RelationGetNumberOfAttributes(rel); column++)
	{
		Oid sequence = haul_identity_sequence(rel, column);

		found |= OidIsValid(sequence);
		if (OidIsValid(sequence) && will_advance &&
			pg_class_aclcheck(sequence, GetUserId(), ACL_UPDATE) != ACLCHECK_OK)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SEQUENCE, get_rel_name(sequence));
	}
	if (!found)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("\"%s\" has no identity or serial column",
							   RelationGetRelationName(rel)),
						errhint("Leave out the argument \"identity\".")));
}

bool
haul_identity_last_value(Oid table, AttrNumber column, bool is_rising, int64 *value)
{
	return haul_statement_number(
		psprintf("SELECT pg_catalog.%s(%s)::pg_catalog.int8 FROM %s",
				 is_rising ? "max" : "min",
				 quote_identifier(get_attname(table, column, false)),
				 haul_catalog_relation_name(table)),
		value);
}

/*
 * Moves *value on to the last that this transaction has stored, and returns true,
 * unless that comes before it.  Others' rows do not count, since the sequence would
 * give their keys away.  A shard does not say who has stored a row.
 */
static bool
pass_hidden_rows(Relation rel, AttrNumber column, bool is_rising, int64 *value)
{
	Oid relid = RelationGetRelid(rel);
	const char *name = quote_identifier(get_attname(relid, column, false));
	HaulSavedRole caller = haul_statement_become_unforced(rel->rd_rel->relowner);
	bool found = false;
	Portal cursor;

	SPI_connect();
	cursor = SPI_cursor_open_with_args(
		NULL,
		psprintf("SELECT t.%s::pg_catalog.int8, xmin FROM %s t WHERE t.%s IS NOT NULL"
				 " ORDER BY t.%s %s",
				 name, haul_catalog_relation_name(relid), name, name,
				 is_rising ? "DESC" : "ASC"),
		0, NULL, NULL, NULL, false, CURSOR_OPT_FAST_PLAN);
	for (SPI_cursor_fetch(cursor, true, 1); SPI_processed > 0 && !found;
		 SPI_cursor_fetch(cursor, true, 1))
	{
		Datum row[2];
		bool isnull[2];
		int64 key;
		TransactionId xmin;

		heap_deform_tuple(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, row, isnull);
		key = DatumGetInt64(row[0]);
		xmin = DatumGetTransactionId(row[1]);
		SPI_freetuptable(SPI_tuptable);
		if (is_rising ? key < *value : key > *value)
			break;
		found =
			!TransactionIdIsValid(xmin) || TransactionIdIsCurrentTransactionId(xmin);
		if (found)
			*value = key;
	}
	SPI_cursor_close(cursor);
	SPI_finish();
	haul_statement_revert(caller);
	return found;
}

static void
advance(Relation rel, AttrNumber column, Oid sequence)
{
	Oid relid = RelationGetRelid(rel);
	int64 increment;
	int64 next = haul_sequence_peek(sequence, &increment);
	int64 last;
	bool has_rows;

	has_rows = haul_identity_last_value(relid, column, increment > 0, &last);

	/* That has checked the user's privileges, but may have missed rows of the load. */
	if (check_enable_rls(relid, InvalidOid, false) == RLS_ENABLED)
	{
		if (!has_rows || (increment > 0 ? last < next : last > next))
		{
			has_rows = false;
			last = next;
		}
		has_rows |= pass_hidden_rows(rel, column, increment > 0, &last);
	}

	/* Again, since others may have taken values while the table was read. */
	next = haul_sequence_peek(sequence, &increment);
	if (has_rows && (increment > 0 ? last >= next : last <= next))
		DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence),
							Int64GetDatum(last));
}

void
haul_identity_advance(Relation rel)
{
	for (AttrNumber column = 1; column <= RelationGetNumberOfAttributes(rel); column++)
	{
		Oid sequence = haul_identity_sequence(rel, column);

		if (OidIsValid(sequence))
			advance(rel, column, sequence);
	}
}
