/*
 * shard.c
 *		A table of postgres_fdw, and the wrapper's own connection to its server.
 *
 * On that connection, our work is part of the wrapper's remote transaction.  So the
 * caller's queries see it, its savepoints undo it, and it cannot wait for the caller's
 * own locks.  None of that would hold on a connection of ours.
 *
 * The wrapper has exported no function for this since 16.  It is thus asked to begin an
 * insert or a scan, and the connection is read from the start of its state, which is
 * the same in all releases that compat.h accepts.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "shard/shard.h"

typedef struct InsertState
{
	Relation rel;
	void *conversions;
	PGconn *connection;
} InsertState;

typedef struct ScanHead
{
	Relation rel;
	TupleDesc desc;
	void *conversions;
	char *query;
	List *columns;
	PGconn *connection;
} ScanHead;

static ForeignServer *
server_of(Oid relid)
{
	return GetForeignServer(GetForeignServerIdByRelId(relid));
}

bool
haul_shard_is(Oid relid)
{
	Oid extension;

	if (get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE)
		return false;
	extension = getExtensionOfObject(
		ProcedureRelationId,
		GetForeignDataWrapper(server_of(relid)->fdwid)->fdwhandler);
	return OidIsValid(extension) &&
		   extension == get_extension_oid("postgres_fdw", true);
}

bool
haul_shard_is_plain(Relation rel, Relation whole)
{
	if (!haul_shard_is(RelationGetRelid(rel)) ||
		GetFdwRoutineForRelation(rel, false)->IsForeignRelUpdatable(rel) == 0)
		return false;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute own = TupleDescAttr(RelationGetDescr(rel), i);
		AttrNumber number = get_attnum(RelationGetRelid(whole), NameStr(own->attname));

		if (!own->attisdropped &&
			own->attgenerated !=
				TupleDescAttr(RelationGetDescr(whole), number - 1)->attgenerated)
			return false;
	}
	return true;
}

static char *
option_or(List *options, const char *name, const char *otherwise)
{
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	}
	return pstrdup(otherwise);
}

HaulShard *
haul_shard_describe(Oid relid, TupleDesc whole)
{
	HaulShard *shard = palloc(sizeof(HaulShard));
	const ForeignTable *table = GetForeignTable(relid);
	char *name = option_or(table->options, "table_name", get_rel_name(relid));
	char *schema = option_or(table->options, "schema_name",
							 get_namespace_name(get_rel_namespace(relid)));

	*shard =
		(HaulShard){relid, table->serverid, quote_qualified_identifier(schema, name),
					name, palloc0(sizeof(char *) * whole->natts)};
	for (int i = 0; i < whole->natts; i++)
	{
		const char *column = NameStr(TupleDescAttr(whole, i)->attname);

		if (!TupleDescAttr(whole, i)->attisdropped)
			shard->columns[i] = pstrdup(quote_identifier(
				option_or(GetForeignColumnOptions(relid, get_attnum(relid, column)),
						  "column_name", column)));
	}
	return shard;
}

static void
require_known_state(bool is_known)
{
	if (!is_known)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("this build of postgres_fdw is not one that pg_haul knows")));
}

HaulRemote *
haul_shard_connect(const HaulShard *shard)
{
	Relation rel = table_open(shard->relid, NoLock);
	EState *estate = CreateExecutorState();
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);
	ModifyTableState *statement = makeNode(ModifyTableState);
	ResultRelInfo *info = makeNode(ResultRelInfo);
	const InsertState *state;
	PGconn *connection;

	haul_compat_init_insert_target(estate, rel);
	InitResultRelInfo(info, rel, 1, NULL, 0);
	statement->ps.state = estate;
	statement->operation = CMD_INSERT;
	statement->resultRelInfo = statement->rootResultRelInfo = info;

	info->ri_FdwRoutine->BeginForeignInsert(statement, info);
	state = info->ri_FdwState;
	require_known_state(state != NULL && state->rel == rel);
	connection = state->connection;
	info->ri_FdwRoutine->EndForeignInsert(estate, info);

	MemoryContextSwitchTo(old_context);
	FreeExecutorState(estate);
	table_close(rel, NoLock);
	return haul_remote_borrow(connection, GetForeignServer(shard->server)->servername);
}

HaulShardQuery
haul_shard_query_of(const ForeignScanState *scan)
{
	const ScanHead *state = scan->fdw_state;
	Relation rel = scan->ss.ss_currentRelation;

	require_known_state(
		state != NULL && state->rel == rel &&
		state->query ==
			strVal(linitial(castNode(ForeignScan, scan->ss.ps.plan)->fdw_private)));
	return (HaulShardQuery){
		haul_remote_borrow(state->connection,
						   server_of(RelationGetRelid(rel))->servername),
		state->query, state->columns};
}
