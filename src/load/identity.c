/*
 * identity.c
 *		The sequences of a table's identity and serial columns.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/compat.h"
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

static void
advance(Relation rel, AttrNumber column, Oid sequence)
{
	int64 increment;
	int64 next;
	bool isnull;
	Datum last;

	haul_sequence_peek(sequence, &increment);
	if (SPI_execute(psprintf("SELECT pg_catalog.%s(%s)::pg_catalog.int8 FROM %s",
							 increment > 0 ? "max" : "min",
							 quote_identifier(
								 get_attname(RelationGetRelid(rel), column, false)),
							 haul_catalog_relation_name(RelationGetRelid(rel))),
					false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find a column's last value");
	last = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull);

	/* Again, since others may have taken values while the table was read. */
	next = haul_sequence_peek(sequence, &increment);
	if (!isnull &&
		(increment > 0 ? DatumGetInt64(last) >= next : DatumGetInt64(last) <= next))
		DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence), last);
}

void
haul_identity_advance(Relation rel)
{
	SPI_connect();
	for (AttrNumber column = 1; column <= RelationGetNumberOfAttributes(rel); column++)
	{
		Oid sequence = haul_identity_sequence(rel, column);

		if (OidIsValid(sequence))
			advance(rel, column, sequence);
	}
	SPI_finish();
}
