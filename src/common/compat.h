/*
 * compat.h
 *		Differences between PostgreSQL majors.
 *
 * No other file tests PG_VERSION_NUM.  Each shim names the release that caused
 * it, and can go when that release is the oldest we support.
 */
#ifndef HAUL_COMPAT_H
#define HAUL_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "pg_haul supports PostgreSQL 15 to 18"
#endif

#include <fcntl.h>
#include <unistd.h>

#include "access/nbtree.h"
#include "catalog/index.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_proc.h"
#include "catalog/storage_xlog.h"
#include "commands/trigger.h"
#include "common/jsonapi.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/pathnode.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* 18 split the header for EXPLAIN. */
#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* 16 moved the varlena macros out of postgres.h. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/*
 * Makes rel the only entry of the executor's range table, as the target of an
 * INSERT, and returns where the set of inserted columns is kept.  16 moved
 * privileges out of the range table, and 18 added a set of unpruned entries.
 */
static inline Bitmapset **
haul_compat_init_insert_target(EState *estate, Relation rel)
{
	ParseState *pstate = make_parsestate(NULL);
	ParseNamespaceItem *item = addRangeTableEntryForRelation(
		pstate, rel, RowExclusiveLock, NULL, false, false);

#if PG_VERSION_NUM >= 180000
	ExecInitRangeTable(estate, pstate->p_rtable, pstate->p_rteperminfos,
					   bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
	ExecInitRangeTable(estate, pstate->p_rtable, pstate->p_rteperminfos);
#else
	ExecInitRangeTable(estate, pstate->p_rtable);
#endif

#if PG_VERSION_NUM >= 160000
	item->p_perminfo->requiredPerms = ACL_INSERT;
	return &item->p_perminfo->insertedCols;
#else
	item->p_rte->requiredPerms = ACL_INSERT;
	return &item->p_rte->insertedCols;
#endif
}

/* Where that entry keeps the set of updated columns.  Moved in 16 as well. */
static inline Bitmapset **
haul_compat_updated_columns(EState *estate)
{
#if PG_VERSION_NUM >= 160000
	return &linitial_node(RTEPermissionInfo, estate->es_rteperminfos)->updatedCols;
#else
	return &linitial_node(RangeTblEntry, estate->es_range_table)->updatedCols;
#endif
}

/* Gives a query the parser's only table, with the rights that it needs.  As above. */
static inline void
haul_compat_give_range_table(Query *query, ParseState *state, ParseNamespaceItem *item,
							 AclMode rights)
{
	query->rtable = state->p_rtable;
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = state->p_rteperminfos;
	item->p_perminfo->requiredPerms = rights;
#else
	item->p_rte->requiredPerms = rights;
#endif
}

/* Whose user mapping a statement's foreign table is written with.  As above. */
static inline Oid
haul_compat_result_user(ResultRelInfo *info, EState *estate)
{
#if PG_VERSION_NUM >= 160000
	return ExecGetResultRelCheckAsUser(info, estate);
#else
	const ResultRelInfo *listed =
		info->ri_RangeTableIndex != 0 ? info : info->ri_RootResultRelInfo;
	Oid user = exec_rt_fetch(listed->ri_RangeTableIndex, estate)->checkAsUser;

	return OidIsValid(user) ? user : GetUserId();
#endif
}

/*
 * Fires a foreign table's BEFORE ROW triggers for an update, or with no new row for a
 * delete.  16 added a result, and 18 a flag for MERGE.
 */
static inline bool
haul_compat_fire_before_foreign_change(EState *estate, EPQState *recheck,
									   ResultRelInfo *info, HeapTuple old,
									   TupleTableSlot *new)
{
#if PG_VERSION_NUM >= 180000
	return new != NULL ? ExecBRUpdateTriggers(estate, recheck, info, NULL, old, new,
											  NULL, NULL, false) :
						 ExecBRDeleteTriggers(estate, recheck, info, NULL, old, NULL,
											  NULL, NULL, false);
#elif PG_VERSION_NUM >= 160000
	return new != NULL ?
			   ExecBRUpdateTriggers(estate, recheck, info, NULL, old, new, NULL, NULL) :
			   ExecBRDeleteTriggers(estate, recheck, info, NULL, old, NULL, NULL, NULL);
#else
	return new != NULL ?
			   ExecBRUpdateTriggers(estate, recheck, info, NULL, old, new, NULL) :
			   ExecBRDeleteTriggers(estate, recheck, info, NULL, old, NULL);
#endif
}

/* What triggers want even where no row is ever checked again.  16 added a list. */
static inline void
haul_compat_init_recheck(EPQState *state, EState *estate)
{
#if PG_VERSION_NUM >= 160000
	EvalPlanQualInit(state, estate, NULL, NIL, -1, NIL);
#else
	EvalPlanQualInit(state, estate, NULL, NIL, -1);
#endif
}

/* 16 added a way to return errors. */
static inline TypeName *
haul_compat_parse_type_name(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return typeStringToTypeName(name, NULL);
#else
	return typeStringToTypeName(name);
#endif
}

/* 17 added orstronger. */
static inline bool
haul_compat_holds_lock(const LOCKTAG *tag, LOCKMODE mode)
{
#if PG_VERSION_NUM >= 170000
	return LockHeldByMe(tag, mode, false);
#else
	return LockHeldByMe(tag, mode);
#endif
}

/* 17 lets the caller bring the structure. */
static inline JsonLexContext *
haul_compat_json_lexer(const char *text, int len, bool unescapes)
{
#if PG_VERSION_NUM >= 170000
	return makeJsonLexContextCstringLen(NULL, text, len, GetDatabaseEncoding(),
										unescapes);
#else
	return makeJsonLexContextCstringLen(unconstify(char *, text), len,
										GetDatabaseEncoding(), unescapes);
#endif
}

/* 16 has one function for every kind of object, servers too. */
static inline AclResult
haul_compat_check_server_usage(Oid server, Oid role)
{
#if PG_VERSION_NUM >= 160000
	return object_aclcheck(ForeignServerRelationId, server, role, ACL_USAGE);
#else
	return pg_foreign_server_aclcheck(server, role, ACL_USAGE);
#endif
}

/* Checks the privileges that the range table asks for.  Renamed in 16. */
static inline void
haul_compat_check_permissions(EState *estate)
{
#if PG_VERSION_NUM >= 160000
	ExecCheckPermissions(estate->es_range_table, estate->es_rteperminfos, true);
#else
	ExecCheckRTPerms(estate->es_range_table, true);
#endif
}

/* The map from the root's columns to a partition's.  Made on demand since 16. */
static inline TupleConversionMap *
haul_compat_root_to_leaf_map(ResultRelInfo *leaf, EState *estate)
{
#if PG_VERSION_NUM >= 160000
	return ExecGetRootToChildMap(leaf, estate);
#else
	return leaf->ri_RootToPartitionMap;
#endif
}

/* Index entries for a new row.  16 added onlySummarizing. */
static inline List *
haul_compat_insert_index_tuples(ResultRelInfo *info, TupleTableSlot *slot,
								EState *estate)
{
#if PG_VERSION_NUM >= 160000
	return ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL, false);
#else
	return ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL);
#endif
}

/* Must follow any change to a descriptor's attribute: 18 keeps a compact copy. */
static inline void
haul_compat_attribute_changed(TupleDesc desc, int index)
{
#if PG_VERSION_NUM >= 180000
	populate_compact_attribute(desc, index);
#endif
}

/* The setting that puts a Gather on every plan, which was renamed in 16. */
#if PG_VERSION_NUM >= 160000
#define HAUL_COMPAT_FORCE_PARALLEL "debug_parallel_query"
#else
#define HAUL_COMPAT_FORCE_PARALLEL "force_parallel_mode"
#endif

/* Has no row a NULL there?  Since 18 a NOT NULL constraint can be NOT VALID. */
static inline bool
haul_compat_has_no_null(Relation rel, int index)
{
#if PG_VERSION_NUM >= 180000
	return TupleDescCompactAttr(rel->rd_att, index)->attnullability ==
		   ATTNULLABLE_VALID;
#else
	return TupleDescAttr(rel->rd_att, index)->attnotnull;
#endif
}

/* Has this transaction given the table new files?  The member was renamed in 16. */
static inline bool
haul_compat_has_new_storage(Relation rel)
{
#if PG_VERSION_NUM >= 160000
	return rel->rd_firstRelfilelocatorSubid != InvalidSubTransactionId;
#else
	return rel->rd_firstRelfilenodeSubid != InvalidSubTransactionId;
#endif
}

/* 18 added NOT ENFORCED constraints. */
static inline bool
haul_compat_check_is_enforced(const ConstrCheck *check)
{
#if PG_VERSION_NUM >= 180000
	return check->ccenforced;
#else
	return true;
#endif
}

/* 18 moved this into the locale. */
static inline bool
haul_compat_collates_as_bytes(Oid collation)
{
#if PG_VERSION_NUM >= 180000
	return pg_newlocale_from_collation(collation)->collate_is_c;
#else
	return lc_collate_is_c(collation);
#endif
}

/* Before 18 the limit is read off a page. */
static inline Size
haul_compat_max_btree_item(void)
{
#if PG_VERSION_NUM >= 180000
	return BTMaxItemSize;
#else
	PageHeaderData page = {.pd_pagesize_version = BLCKSZ};

	return BTMaxItemSize((Page) &page);
#endif
}

/*
 * Returns the B-tree leaf for a key, locked.  16 added the table; 17 dropped the
 * snapshot.
 */
static inline Buffer
haul_compat_find_leaf(Relation table, Relation index, BTScanInsert key, int access)
{
	Buffer buffer;

#if PG_VERSION_NUM >= 170000
	_bt_freestack(_bt_search(index, table, key, &buffer, access));
#elif PG_VERSION_NUM >= 160000
	_bt_freestack(_bt_search(index, table, key, &buffer, access, NULL));
#else
	_bt_freestack(_bt_search(index, key, &buffer, access, NULL));
#endif
	return buffer;
}

/* Returns a B-tree's last leaf, locked, if it has any.  17 dropped the snapshot. */
static inline Buffer
haul_compat_last_leaf(Relation index)
{
#if PG_VERSION_NUM >= 170000
	return _bt_get_endpoint(index, 0, true);
#else
	return _bt_get_endpoint(index, 0, true, NULL);
#endif
}

/* 18 added instrumentation. */
static inline IndexScanDesc
haul_compat_begin_index_scan(Relation table, Relation index, Snapshot snapshot,
							 int nkeys)
{
#if PG_VERSION_NUM >= 180000
	return index_beginscan(table, index, snapshot, NULL, nkeys, 0);
#else
	return index_beginscan(table, index, snapshot, nkeys, 0);
#endif
}

/* 17 added the statement, for event triggers. */
static inline void
haul_compat_reindex(Oid index, char persistence)
{
	ReindexParams params = {0};

#if PG_VERSION_NUM >= 170000
	reindex_index(NULL, index, false, persistence, &params);
#else
	reindex_index(index, false, persistence, &params);
#endif
}

/* New, empty files for an index.  16 renamed their identifier. */
static inline void
haul_compat_renew_index_storage(Relation index)
{
#if PG_VERSION_NUM >= 160000
	const RelFileLocator *files = &index->rd_locator;

	RelationSetNewRelfilenumber(index, index->rd_rel->relpersistence);
#else
	const RelFileNode *files = &index->rd_node;

	RelationSetNewRelfilenode(index, index->rd_rel->relpersistence);
#endif

	if (index->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED)
	{
		smgrcreate(RelationGetSmgr(index), INIT_FORKNUM, false);
		log_smgrcreate(files, INIT_FORKNUM);
		index->rd_indam->ambuildempty(index);
	}
}

/* 16 has one function for every kind of object. */
static inline bool
haul_compat_owns_relation(Oid relid)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(RelationRelationId, relid, GetUserId());
#else
	return pg_class_ownercheck(relid, GetUserId());
#endif
}

/* Since 16 a member can be kept from becoming the role. */
static inline bool
haul_compat_may_set_role(Oid role)
{
#if PG_VERSION_NUM >= 160000
	return member_can_set_role(GetUserId(), role);
#else
	return is_member_of_role(GetUserId(), role);
#endif
}

/* 16 has one function for every kind of object here too. */
static inline bool
haul_compat_may_execute(Oid function)
{
#if PG_VERSION_NUM >= 160000
	return object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) ==
		   ACLCHECK_OK;
#else
	return pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
#endif
}

/* A path with no order.  17 added fdw_restrictinfo, and 18 disabled_nodes. */
static inline ForeignPath *
haul_compat_scan_path(PlannerInfo *root, RelOptInfo *rel, double rows, Cost startup,
					  Cost total)
{
#if PG_VERSION_NUM >= 180000
	return create_foreignscan_path(root, rel, NULL, rows, 0, startup, total, NIL,
								   rel->lateral_relids, NULL, NIL, NIL);
#elif PG_VERSION_NUM >= 170000
	return create_foreignscan_path(root, rel, NULL, rows, startup, total, NIL,
								   rel->lateral_relids, NULL, NIL, NIL);
#else
	return create_foreignscan_path(root, rel, NULL, rows, startup, total, NIL,
								   rel->lateral_relids, NULL, NIL);
#endif
}

/* 17 began to run maintenance with a safe search path. */
static inline void
haul_compat_restrict_search_path(void)
{
#if PG_VERSION_NUM >= 170000
	RestrictSearchPath();
#endif
}

/* A column's statistics target, or -1 if it has none.  17 made that a NULL. */
static inline int
haul_compat_statistics_target(Oid relid, AttrNumber column)
{
	HeapTuple row = SearchSysCacheAttNum(relid, column);
	bool isnull = true;
	int target = 0;

	if (HeapTupleIsValid(row))
	{
		target = DatumGetInt16(
			SysCacheGetAttr(ATTNUM, row, Anum_pg_attribute_attstattarget, &isnull));
		ReleaseSysCache(row);
	}
	return isnull ? -1 : target;
}

/* The most pages that a relation is extended by at once. */
#define HAUL_MAX_EXTENSION 64

#if PG_VERSION_NUM < 160000
/* Writes zeros over blocks that lie past the end of an existing segment file. */
static inline void
haul_compat_write_zeros(Relation rel, BlockNumber first, int count)
{
	static char zeros[HAUL_MAX_EXTENSION * BLCKSZ];
	char *base = relpathbackend(rel->rd_node, rel->rd_backend, MAIN_FORKNUM);
	char *path =
		first < RELSEG_SIZE ? base : psprintf("%s.%u", base, first / RELSEG_SIZE);
	int descriptor = OpenTransientFile(path, O_WRONLY);
	ssize_t size = (ssize_t) count * BLCKSZ;

	errno = descriptor < 0 ? errno : ENOSPC; /* a short write sets none */
	if (descriptor < 0 || pg_pwrite(descriptor, zeros, size,
									(off_t) (first % RELSEG_SIZE) * BLCKSZ) != size)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not extend file \"%s\": %m", path),
						errhint("Check free disk space.")));
	CloseTransientFile(descriptor);
}
#endif

/*
 * Adds between one and "wanted" zeroed pages to the end of rel, and returns
 * how many.  The buffers come back pinned but not locked, so other sessions
 * may use the pages first.
 *
 * 16 added extension by several pages.  On 15, one system call per page would be
 * a quarter of the writer's time, so the steps are taken here: the buffers first,
 * locked so that none can be written out meanwhile, and then the file.  The
 * storage manager writes the last block again, and so knows that the file needs a sync.
 */
static inline int
haul_compat_extend(Relation rel, BufferAccessStrategy strategy, int wanted,
				   Buffer *buffers)
{
#if PG_VERSION_NUM >= 160000
	uint32 added;

	ExtendBufferedRelBy(BMR_REL(rel), MAIN_FORKNUM, strategy, 0, wanted, buffers,
						&added);
	return (int) added;
#else
	BlockNumber first;
	int count;

	LockRelationForExtension(rel, ExclusiveLock);
	first = RelationGetNumberOfBlocks(rel);
	count = (int) Min((BlockNumber) Min(wanted, NBuffers / MaxBackends),
					  Min(RELSEG_SIZE - first % RELSEG_SIZE, MaxBlockNumber - first));

	if (count < 2 || first % RELSEG_SIZE == 0 || RelationUsesLocalBuffers(rel))
	{
		count = 1;
		buffers[0] = ReadBufferExtended(rel, MAIN_FORKNUM, P_NEW, RBM_NORMAL, strategy);
	}
	else
	{
		PGAlignedBlock zeros = {0};

		for (int i = 0; i < count; i++)
			buffers[i] = ReadBufferExtended(rel, MAIN_FORKNUM, first + i,
											RBM_ZERO_AND_LOCK, strategy);
		haul_compat_write_zeros(rel, first, count);
		smgrextend(RelationGetSmgr(rel), MAIN_FORKNUM, first + count - 1, zeros.data,
				   false);
		for (int i = 0; i < count; i++)
			LockBuffer(buffers[i], BUFFER_LOCK_UNLOCK);
	}

	UnlockRelationForExtension(rel, ExclusiveLock);
	return count;
#endif
}

/*
 * Before 17 there can be no subtransaction while any part of a plan runs in parallel.
 * Without this flag a Gather starts no workers; a cached plan is right to stay so.
 */
static inline void
haul_compat_allow_subtransactions(PlannedStmt *statement)
{
#if PG_VERSION_NUM < 170000
	statement->parallelModeNeeded = false;
#endif
}

/* All settings, those that pg_settings hides too.  16 returns their number as well. */
static inline struct config_generic **
haul_compat_list_settings(int *count)
{
#if PG_VERSION_NUM >= 160000
	return get_guc_variables(count);
#else
	*count = GetNumConfigOptions();
	return get_guc_variables();
#endif
}

/* Runs a query to its end.  18 dropped execute_once. */
static inline void
haul_compat_run_executor(QueryDesc *query)
{
#if PG_VERSION_NUM >= 180000
	ExecutorRun(query, ForwardScanDirection, 0);
#else
	ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
}

#endif /* HAUL_COMPAT_H */
