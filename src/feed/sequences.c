/*
 * sequences.c
 *		The SQL function haul.sync_sequences().
 *
 * Changes bring their values with them, and leave the sequences here where they were.
 * Each is advanced to where the source's is, and past what its column holds.  None goes
 * back.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "common/statement.h"
#include "feed/publisher.h"
#include "feed/setup.h"
#include "load/identity.h"

typedef struct Advance
{
	Oid sequence;
	bool is_rising;
	int64 value;
} Advance;

static void
want(List **advances, Oid sequence, int64 value)
{
	HeapTuple row = haul_catalog_lookup(SEQRELID, sequence);
	Advance *advance = palloc(sizeof(Advance));
	ListCell *cell;

	*advance = (Advance){sequence,
						 ((Form_pg_sequence) GETSTRUCT(row))->seqincrement > 0, value};
	ReleaseSysCache(row);

	foreach(cell, *advances)
	{
		Advance *other = lfirst(cell);

		if (other->sequence == sequence)
		{
			other->value =
				other->is_rising ? Max(other->value, value) : Min(other->value, value);
			return;
		}
	}
	*advances = lappend(*advances, advance);
}

/* Those with the same name here, and those of the same columns. */
static void
want_sources(const HaulSetup *setup, HaulRemote *remote, List **advances)
{
	const PGresult *result = haul_remote_run(
		remote,
		"SELECT schemaname, sequencename, last_value, has_sequence_privilege(format('%I.%I', schemaname, sequencename), 'SELECT, USAGE') "
		"FROM pg_sequences WHERE schemaname <> 'haul' AND has_schema_privilege(schemaname, 'USAGE') ORDER BY 1, 2");

	for (int row = 0; row < PQntuples(result); row++)
	{
		Oid sequence =
			get_relname_relid(PQgetvalue(result, row, 1),
							  get_namespace_oid(PQgetvalue(result, row, 0), true));

		if (get_rel_relkind(sequence) != RELKIND_SEQUENCE ||
			!haul_compat_owns_relation(sequence))
			continue;
		if (PQgetvalue(result, row, 3)[0] != 't')
			ereport(WARNING,
					(errmsg("cannot read sequence %s on server \"%s\"",
							haul_catalog_relation_name(sequence), setup->feed->server),
					 errhint("Grant SELECT on it there.")));
		if (!PQgetisnull(result, row, 2))
			want(advances, sequence, pg_strtoint64(PQgetvalue(result, row, 2)));
	}
}

static void
want_columns(Oid target, List **advances)
{
	Relation rel = try_relation_open(target, AccessShareLock);
	ListCell *cell;

	if (rel == NULL)
		return;
	foreach(cell, haul_compat_owns_relation(target) ? getOwnedSequences(target) : NIL)
	{
		HeapTuple row = haul_catalog_lookup(SEQRELID, lfirst_oid(cell));
		bool is_rising = ((Form_pg_sequence) GETSTRUCT(row))->seqincrement > 0;
		HaulSavedRole caller = haul_statement_become_unforced(rel->rd_rel->relowner);
		Oid table;
		int32 column;
		int64 value;

		ReleaseSysCache(row);
		if ((sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_AUTO, &table, &column) ||
			 sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_INTERNAL, &table, &column)) &&
			TypeCategory(get_atttype(table, (AttrNumber) column)) ==
				TYPCATEGORY_NUMERIC &&
			haul_identity_last_value(table, (AttrNumber) column, is_rising, &value))
			want(advances, lfirst_oid(cell), value);
		haul_statement_revert(caller);
	}
	relation_close(rel, NoLock);
}

static List *
list_targets(const HaulSetup *setup, HaulRemote *remote)
{
	List *mappings = list_copy(setup->mappings);
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, remote != NULL ?
					  haul_publisher_tables(remote, setup->feed, haul_shapes_create()) :
					  NIL)
		mappings = list_concat(
			mappings,
			haul_setup_targets(setup, ((HaulPublished *) lfirst(cell))->shape, true));
	foreach(cell, mappings)
	{
		Oid target = ((HaulTableMap *) lfirst(cell))->target;

		/* A partition takes its numbers from its parent's sequence. */
		targets = list_append_unique_oid(targets, target);
		if (get_rel_relispartition(target))
			targets = list_concat_unique_oid(targets, get_partition_ancestors(target));
	}
	foreach(cell, haul_own_list(&haul_feed_copies, setup->feed->id))
		targets =
			list_append_unique_oid(targets, ((HaulFeedCopy *) lfirst(cell))->target);
	return targets;
}

/* Returns the last value that it has given, or now counts as having. */
static int64
advance_sequence(const Advance *advance)
{
	int64 value = advance->value;

	haul_statement_number(
		psprintf("SELECT CASE WHEN last_value OPERATOR(pg_catalog.%s) '" INT64_FORMAT
				 "'::bigint THEN last_value "
				 "ELSE pg_catalog.setval(%u::pg_catalog.regclass, '" INT64_FORMAT
				 "') END FROM %s",
				 advance->is_rising ? ">" : "<", value, advance->sequence, value,
				 haul_catalog_relation_name(advance->sequence)),
		&value);
	return value;
}

PG_FUNCTION_INFO_V1(haul_sync_sequences);

Datum
haul_sync_sequences(PG_FUNCTION_ARGS)
{
	HaulSetup *setup = haul_setup_load(haul_feed_find(haul_argument_string(fcinfo, 0)));
	HaulRemote *remote =
		setup->feed->publication != NULL ?
			haul_publisher_connect(setup->feed, false, CurrentMemoryContext) :
			NULL;
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HaulSavedRole caller = haul_statement_become_if_other(setup->owner);
	List *advances = NIL;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (remote != NULL)
		want_sources(setup, remote, &advances);
	foreach(cell, list_targets(setup, remote))
		want_columns(lfirst_oid(cell), &advances);
	if (remote != NULL)
		haul_remote_close(remote);

	foreach(cell, advances)
	{
		const Advance *advance = lfirst(cell);

		tuplestore_putvalues(set->setResult, set->setDesc,
							 (Datum[]){ObjectIdGetDatum(advance->sequence),
									   Int64GetDatum(advance_sequence(advance))},
							 (bool[]){false, false});
	}
	haul_statement_revert(caller);
	return (Datum) 0;
}
