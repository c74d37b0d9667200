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
#include "common/statement.h"
#include "shard/shard.h"

/* The first two bits of a trigger's type say ROW and BEFORE. */
#define STORES_AS_SENT                                                                  \
	"SELECT relkind = 'r' AND NOT relhasrules "                                         \
	"AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 3 = 3) " \
	"AND ARRAY[%s]::text[] <@ ARRAY(SELECT format('%%I %%s', attname, "                 \
	"format_type(atttypid, atttypmod)) FROM pg_attribute WHERE attrelid = c.oid) "      \
	"FROM pg_class c WHERE oid = %s::regclass"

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

const char *
haul_shard_server_name(Oid relid)
{
	return server_of(relid)->servername;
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
haul_shard_locate(Oid relid, Oid user)
{
	HaulShard *shard = palloc(sizeof(HaulShard));

	*shard = (HaulShard){relid, GetForeignServerIdByRelId(relid), user};
	return shard;
}

HaulShard *
haul_shard_describe(Oid relid, TupleDesc whole, Oid user)
{
	HaulShard *shard = haul_shard_locate(relid, user);
	const ForeignTable *table = GetForeignTable(relid);
	char *name = option_or(table->options, "table_name", get_rel_name(relid));
	char *schema = option_or(table->options, "schema_name",
							 get_namespace_name(get_rel_namespace(relid)));

	shard->name = quote_qualified_identifier(schema, name);
	shard->bare_name = name;
	shard->columns = palloc0(sizeof(char *) * whole->natts);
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
	HaulSavedRole caller;

	haul_compat_init_insert_target(estate, rel);
	InitResultRelInfo(info, rel, 1, NULL, 0);
	statement->ps.state = estate;
	statement->operation = CMD_INSERT;
	statement->resultRelInfo = statement->rootResultRelInfo = info;

	caller = haul_statement_become_if_other(shard->user);
	info->ri_FdwRoutine->BeginForeignInsert(statement, info);
	haul_statement_revert(caller);
	state = info->ri_FdwState;
	require_known_state(state != NULL && state->rel == rel);
	connection = state->connection;
	info->ri_FdwRoutine->EndForeignInsert(estate, info);

	MemoryContextSwitchTo(old_context);
	FreeExecutorState(estate);
	table_close(rel, NoLock);
	return haul_remote_borrow(connection, haul_shard_server_name(shard->relid));
}

/* The wrapper's sessions have only pg_catalog in their search path. */
bool
haul_shard_stores_as_sent(const HaulShard *shard, TupleDesc whole)
{
	StringInfoData columns;

	initStringInfo(&columns);
	for (int i = 0; i < whole->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(whole, i);
		bits16 flags =
			FORMAT_TYPE_TYPEMOD_GIVEN |
			(column->atttypid >= FirstNormalObjectId ? FORMAT_TYPE_FORCE_QUALIFY : 0);

		if (!column->attisdropped)
			appendStringInfo(
				&columns, "%s%s", columns.len > 0 ? ", " : "",
				quote_literal_cstr(psprintf(
					"%s %s", shard->columns[i],
					format_type_extended(column->atttypid, column->atttypmod, flags))));
	}
	return *haul_remote_value(haul_shard_connect(shard),
							  psprintf(STORES_AS_SENT, columns.data,
									   quote_literal_cstr(shard->name))) == 't';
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
						   haul_shard_server_name(RelationGetRelid(rel))),
		state->connection, state->query, state->columns};
}
