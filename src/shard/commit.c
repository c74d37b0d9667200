/*
 * commit.c
 *		Find out if a commit has reached shards of postgres_fdw, but not this server.
 *
 * The wrapper commits on each shard in turn, and then we do.  Just before that, a note
 * of each shard's transaction id goes to disk.  It is inserted frozen, which no
 * rollback undoes, and deleted again.  So it is there just if our transaction has not
 * committed, and whoever would do the work again first asks the shards about theirs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/own_table.h"
#include "shard/commit.h"

/* A deferred constraint should fail now, while no shard has committed. */
#define ASK_FOR_ID                                                                     \
	"SET CONSTRAINTS ALL IMMEDIATE; SELECT pg_catalog.txid_current_if_assigned()"

/* A crash can make a server forget that it has given out the number. */
#define ASK_FOR_STATUS                                                                 \
	"SELECT CASE WHEN id >= pg_catalog.txid_current() THEN 'aborted' "                 \
	"ELSE pg_catalog.txid_status(id) END FROM CAST(" INT64_FORMAT " AS bigint) AS id"

typedef struct Note
{
	ItemPointerData address;
	int64 key;
	const char *name;
	Oid owner;
	Oid shard;
	Oid user; /* whose mapping leads there */
	int64 id;
} Note;

static const HaulOwnColumn shard_commit_columns[] = {
	{INT8OID, offsetof(Note, key)},	 {TEXTOID, offsetof(Note, name)},
	{OIDOID, offsetof(Note, owner)}, {REGCLASSOID, offsetof(Note, shard)},
	{OIDOID, offsetof(Note, user)},	 {INT8OID, offsetof(Note, id)}};

static const HaulOwnTable notes = HAUL_OWN_TABLE(shard_commit, Note);

/* It is in the transaction's memory. */
typedef struct Stakes
{
	MemoryContextCallback forgetter;
	List *claims; /* each a Note that has no shard yet */
	List *shards; /* one for each connection */
} Stakes;

static Stakes *stakes;
static ExecutorEnd_hook_type next_end_hook;
static ProcessUtility_hook_type next_utility_hook;

PG_FUNCTION_INFO_V1(haul_forget_commit);

/* NULL if the table or the role has been dropped. */
static HaulRemote *
reconnect(Oid relid, Oid user)
{
	LockRelationOid(relid, RowExclusiveLock);
	if (!haul_shard_is(relid) ||
		!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(user)))
		return NULL;
	return haul_shard_connect(haul_shard_locate(relid, user));
}

/* Writing notes */

static void
note_shard(const HaulShard *shard)
{
	HaulRemote *remote = reconnect(shard->relid, shard->user);
	char *id = remote != NULL ? haul_remote_value(remote, ASK_FOR_ID) : NULL;
	ListCell *cell;

	foreach(cell, id != NULL ? stakes->claims : NIL)
	{
		Note note = *(Note *) lfirst(cell);

		note.shard = shard->relid;
		note.user = shard->user;
		note.id = pg_strtoint64(id);
		haul_own_insert_until_commit(&notes, &note);
	}
}

static void
at_transaction(XactEvent event, void *unused)
{
	ListCell *cell;

	if (stakes == NULL || stakes->shards == NIL)
		return;
	if (event == XACT_EVENT_COMMIT)
		RESUME_CANCEL_INTERRUPTS();
	if (event != XACT_EVENT_PRE_COMMIT)
		return;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, stakes->shards)
		note_shard(lfirst(cell));
	PopActiveSnapshot();
	XLogFlush(XactLastRecEnd);

	/* Neither of these should be enough to split a commit.  An error ends the hold. */
	ForceSyncCommit();
	HOLD_CANCEL_INTERRUPTS();
}

/*
 * The wrapper must have connected by now, so that our callback runs before its own.
 * Otherwise ours would begin a transaction there that nobody commits.
 */
static void
enlist(Oid relid, Oid user)
{
	static bool is_registered;
	const HaulShard *shard = haul_shard_locate(relid, user);
	MemoryContext old_context;
	ListCell *cell;

	if (!is_registered)
		RegisterXactCallback(at_transaction, NULL);
	is_registered = true;

	foreach(cell, stakes->shards)
	{
		const HaulShard *other = lfirst(cell);

		if (other->server == shard->server && other->user == user)
			return;
	}
	old_context = MemoryContextSwitchTo(TopTransactionContext);
	stakes->shards = lappend(stakes->shards, haul_shard_locate(relid, user));
	MemoryContextSwitchTo(old_context);
}

HaulRemote *
haul_commit_connect(const HaulShard *shard)
{
	HaulRemote *remote = haul_shard_connect(shard);

	if (stakes != NULL)
		enlist(shard->relid, shard->user);
	return remote;
}

static void
enlist_result(EState *estate, ResultRelInfo *info)
{
	Oid relid = RelationGetRelid(info->ri_RelationDesc);

	if (haul_shard_is(relid))
		enlist(relid, haul_compat_result_user(info, estate));
}

static void
enlist_results(EState *estate, List *results)
{
	ListCell *cell;

	foreach(cell, results)
	{
		if (lfirst_node(ResultRelInfo, cell)->ri_FdwState != NULL)
			enlist_result(estate, lfirst(cell));
	}
}

/* A scan can write by itself.  One that has been pruned is not in the tree. */
static bool
enlist_scans(PlanState *node, void *unused)
{
	if (IsA(node, ForeignScanState) &&
		((ForeignScanState *) node)->resultRelInfo != NULL)
		enlist_result(node->state, ((ForeignScanState *) node)->resultRelInfo);
	return planstate_tree_walker(node, enlist_scans, NULL);
}

/* For what the wrapper writes itself: in a step's SQL, a trigger, or our statements. */
static void
end_executor(QueryDesc *query)
{
	EState *estate = query->estate;

	if (stakes != NULL && (estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
	{
		MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);

		enlist_results(estate, estate->es_opened_result_relations);
		enlist_results(estate, estate->es_tuple_routing_result_relations);
		enlist_scans(query->planstate, NULL);
		MemoryContextSwitchTo(old_context);
	}
	(next_end_hook != NULL ? next_end_hook : standard_ExecutorEnd)(query);
}

/* COPY and TRUNCATE run no plan, but they lock just the partitions that they change. */
static void
enlist_locked(const RangeVar *table, LOCKMODE lock)
{
	Oid relid = RangeVarGetRelid(table, NoLock, false);
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
		if (haul_compat_holds_lock(&tag, lock) && haul_shard_is(lfirst_oid(cell)))
			haul_commit_connect(haul_shard_locate(lfirst_oid(cell), GetUserId()));
	}
}

static void
process_utility(PlannedStmt *statement, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	const CopyStmt *copy = (CopyStmt *) statement->utilityStmt;
	const TruncateStmt *truncate = (TruncateStmt *) statement->utilityStmt;
	ListCell *cell;

	/* After any other, such as a CALL that commits, the statement may be gone. */
	bool is_copy = stakes != NULL && IsA(copy, CopyStmt) && copy->is_from;
	bool is_truncate = stakes != NULL && IsA(truncate, TruncateStmt);

	(next_utility_hook != NULL ? next_utility_hook : standard_ProcessUtility)(
		statement, query, read_only_tree, context, parameters, environment, destination,
		completion);
	if (is_copy)
		enlist_locked(copy->relation, RowExclusiveLock);
	foreach(cell, is_truncate ? truncate->relations : NIL)
		enlist_locked(lfirst(cell), AccessExclusiveLock);
}

void
haul_commit_install_hook(void)
{
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	next_end_hook = ExecutorEnd_hook;
	ExecutorEnd_hook = end_executor;
}

/* Reading them */

static char *
ask_for_status(const Note *note)
{
	HaulRemote *remote = reconnect(note->shard, note->user);
	char *status = remote != NULL ?
					   haul_remote_value(remote, psprintf(ASK_FOR_STATUS, note->id)) :
					   NULL;

	return status != NULL ? status : "unknown";
}

static const char *
server_of(const Note *note)
{
	return haul_shard_is(note->shard) ? haul_shard_server_name(note->shard) : "?";
}

/* It goes by so many bytes of the name. */
static void
check_notes(int64 key, const char *name, Size len)
{
	StringInfoData fates = {0};
	bool is_split = false;
	ListCell *cell;

	foreach(cell, haul_own_list(&notes, key))
	{
		Note *note = lfirst(cell);
		const char *status;

		if (strncmp(note->name, name, len) != 0)
			continue;
		name = note->name;
		status = ask_for_status(note);
		if (strcmp(status, "in progress") == 0)
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_IN_USE),
					 errmsg("server \"%s\" has not ended the last transaction of %s",
							server_of(note), name),
					 errhint("Wait for its transaction " INT64_FORMAT
							 ", or end that session.",
							 note->id)));

		if (fates.data == NULL)
			initStringInfo(&fates);
		appendStringInfo(&fates, "%s" INT64_FORMAT " on server \"%s\" is %s",
						 fates.len > 0 ? ", " : "", note->id, server_of(note), status);
		is_split |= strcmp(status, "aborted") != 0;
		haul_own_delete(&notes, note);
	}

	if (is_split)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the last commit of %s has reached shards, but not this server",
					name),
			 errdetail("Transaction %s. To go on would apply its changes again.",
					   fates.data),
			 errhint(
				 "Undo them there, or see that they can be repeated. Then run SELECT haul.forget_commit(%s).",
				 quote_literal_cstr(name))));
}

static void
forget_stakes(void *unused)
{
	stakes = NULL;
}

static void
add_claim(int64 key, const char *name)
{
	MemoryContext old_context;
	Note *claim;
	ListCell *cell;

	foreach(cell, stakes != NULL ? stakes->claims : NIL)
	{
		claim = lfirst(cell);
		if (claim->key == key && strcmp(claim->name, name) == 0)
			return;
	}

	old_context = MemoryContextSwitchTo(TopTransactionContext);
	if (stakes == NULL)
	{
		stakes = palloc0(sizeof(Stakes));
		stakes->forgetter.func = forget_stakes;
		MemoryContextRegisterResetCallback(TopTransactionContext, &stakes->forgetter);
	}
	claim = palloc(sizeof(Note));
	*claim = (Note){.key = key, .name = pstrdup(name), .owner = GetUserId()};
	stakes->claims = lappend(stakes->claims, claim);
	MemoryContextSwitchTo(old_context);
}

void
haul_commit_claim(int64 key, const char *name)
{
	check_notes(key, name, strlen(name) + 1);
	add_claim(key, name);
}

/* Other tables may have the same id, and this one may have been renamed. */
void
haul_commit_claim_load(Oid target, const char *load_id)
{
	char *stem = psprintf("load_id \"%s\" of ", load_id);
	char *name = psprintf("%s%s", stem, haul_catalog_relation_name(target));

	check_notes(target, name, strlen(stem));
	add_claim(target, name);
}

Datum
haul_forget_commit(PG_FUNCTION_ARGS)
{
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	bool is_found = false;
	ListCell *cell;

	PreventCommandIfReadOnly("haul.forget_commit()");
	foreach(cell, haul_own_list(&notes, HAUL_OWN_ALL))
	{
		Note *note = lfirst(cell);

		if (strcmp(note->name, name) != 0 ||
			!has_privs_of_role(GetUserId(), note->owner))
			continue;
		haul_own_delete(&notes, note);
		is_found = true;
	}
	if (!is_found)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("you have no unfinished commit of %s", name),
						errhint("Spell it as the error about that commit does.")));
	PG_RETURN_VOID();
}
