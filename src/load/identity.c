/*
 * identity.c
 *		The sequences of a table's identity and serial columns.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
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

static void
advance(Relation rel, AttrNumber column, Oid sequence)
{
	Oid relid = RelationGetRelid(rel);
	int64 increment;
	int64 next;
	int64 last;
	bool has_rows;

	haul_sequence_peek(sequence, &increment);
	has_rows = haul_identity_last_value(relid, column, increment > 0, &last);

	/* That has checked the user's privileges.  But the rows that it hid have keys too.
	 */
	if (check_enable_rls(relid, InvalidOid, false) == RLS_ENABLED)
	{
		HaulSavedRole caller = haul_statement_become(rel->rd_rel->relowner);

		has_rows = haul_identity_last_value(relid, column, increment > 0, &last);
		haul_statement_revert(caller);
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
