/*
 * catalog.c
 *		Write the extension's own tables, which users cannot, and read the server's.
 *
 * Rows go straight into the heap and its indexes, so that no SQL has to run
 * with the rights of the extension's owner.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/owner.h"

typedef enum IndexLogColumn
{
	INDEX_LOG_RUN_ID,
	INDEX_LOG_SINCE,
	INDEX_LOG_FILE,
	INDEX_LOG_REFERENCE,
	INDEX_LOG_COLUMNS
} IndexLogColumn;

HeapTuple
haul_catalog_lookup(int cache, Oid object)
{
	HeapTuple row = SearchSysCache1(cache, ObjectIdGetDatum(object));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for object %u in cache %d", object, cache);
	return row;
}

HeapTuple
haul_catalog_lookup_copy(int cache, Oid object)
{
	HeapTuple row = haul_catalog_lookup(cache, object);
	HeapTuple copy = heap_copytuple(row);

	ReleaseSysCache(row);
	return copy;
}

char *
haul_catalog_relation_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

Oid
haul_catalog_relation_owner(Oid relid)
{
	HeapTuple row = haul_catalog_lookup(RELOID, relid);
	Oid owner = ((Form_pg_class) GETSTRUCT(row))->relowner;

	ReleaseSysCache(row);
	return owner;
}

void
haul_catalog_require_relation(Oid relid)
{
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
}

void
haul_catalog_require_owner(Oid relid)
{
	haul_catalog_require_relation(relid);
	if (!haul_compat_owns_relation(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

List *
haul_catalog_leaves(Oid relid, LOCKMODE lock)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ?
					  find_all_inheritors(relid, lock, NULL) :
					  list_make1_oid(relid))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	}
	return leaves;
}

void
haul_catalog_report_altered(const char *name)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("\"haul.%s\" is not as this version of pg_haul makes it", name),
		 errhint(
			 "Run ALTER EXTENSION pg_haul UPDATE, and undo any changes made by hand.")));
}

Oid
haul_catalog_find(const char *name)
{
	Oid relid = get_relname_relid(name, get_namespace_oid("haul", false));

	if (!OidIsValid(relid))
		haul_catalog_report_altered(name);
	return relid;
}

int64
haul_catalog_next_run_id(void)
{
	return nextval_internal(haul_catalog_find("run_id_seq"), false);
}

static Oid
find_type(const char *name)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(get_namespace_oid("haul", false)));
}

Relation
haul_catalog_open(const char *name, const Oid *types, int ncolumns, LOCKMODE lock)
{
	Relation rel = table_open(haul_catalog_find(name), lock);
	TupleDesc desc = RelationGetDescr(rel);
	bool intact =
		desc->natts == ncolumns && rel->rd_tableam == GetHeapamTableAmRoutine();

	for (int i = 0; intact && i < ncolumns; i++)
		intact = TupleDescAttr(desc, i)->atttypid ==
				 (types[i] == HAUL_OWNER_TYPE ? find_type("owner") : types[i]);
	if (!intact)
		haul_catalog_report_altered(name);
	return rel;
}

void
haul_catalog_insert(Relation rel, Datum *values, bool *isnull)
{
	EState *estate = CreateExecutorState();
	ResultRelInfo *info = makeNode(ResultRelInfo);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(rel), values, isnull);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsHeapTuple);

	heap_insert(rel, tuple, GetCurrentCommandId(true), HEAP_INSERT_NO_LOGICAL, NULL);

	InitResultRelInfo(info, rel, 0, NULL, 0);
	ExecOpenIndices(info, false);
	ExecStoreHeapTuple(tuple, slot, true);
	haul_compat_insert_index_tuples(info, slot, estate);
	ExecCloseIndices(info);

	ExecDropSingleTupleTableSlot(slot);
	FreeExecutorState(estate);
}

Datum
haul_catalog_text(const char *string)
{
	return string != NULL ? CStringGetTextDatum(string) : (Datum) 0;
}

void
haul_catalog_lock_name(const char *table, const char *name)
{
	uint64 hash =
		hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0);

	LockDatabaseObject(haul_catalog_find(table), (Oid) hash, (uint16) (hash >> 32),
					   ExclusiveLock);
}

static Relation
open_index_log(LOCKMODE lock)
{
	Oid types[INDEX_LOG_COLUMNS] = {INT8OID, TIMESTAMPTZOID, TEXTOID,
									find_type("index_reference")};

	return haul_catalog_open("index_log", types, INDEX_LOG_COLUMNS, lock);
}

void
haul_catalog_add_index(const HaulIndexEntry *entry)
{
	Relation rel = open_index_log(RowExclusiveLock);
	Datum values[INDEX_LOG_COLUMNS] = {
		Int64GetDatum(entry->run_id), TimestampTzGetDatum(GetCurrentTimestamp()),
		haul_catalog_text(entry->file), entry->reference};
	bool isnull[INDEX_LOG_COLUMNS] = {[INDEX_LOG_FILE] = entry->file == NULL};

	haul_catalog_insert(rel, values, isnull);
	table_close(rel, NoLock);
}

List *
haul_catalog_list_indexes(void)
{
	Relation rel = open_index_log(AccessShareLock);

	/* This snapshot also keeps serializable loads from conflicting over the table. */
	TableScanDesc scan = table_beginscan(rel, SnapshotSelf, 0, NULL);
	List *entries = NIL;
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		HaulIndexEntry *entry = palloc0(sizeof(HaulIndexEntry));
		Datum values[INDEX_LOG_COLUMNS];
		bool isnull[INDEX_LOG_COLUMNS];

		heap_deform_tuple(row, RelationGetDescr(rel), values, isnull);
		if (isnull[INDEX_LOG_REFERENCE])
			haul_catalog_report_altered("index_log");
		if (!isnull[INDEX_LOG_FILE])
			entry->file = TextDatumGetCString(values[INDEX_LOG_FILE]);
		entry->reference =
			PointerGetDatum(PG_DETOAST_DATUM_COPY(values[INDEX_LOG_REFERENCE]));
		entry->address = row->t_self;
		entries = lappend(entries, entry);
	}
	table_endscan(scan);
	table_close(rel, NoLock);
	return entries;
}

void
haul_catalog_remove_index(HaulIndexEntry *entry)
{
	Relation rel = open_index_log(RowExclusiveLock);
	TM_FailureData failure;

	heap_delete(rel, &entry->address, GetCurrentCommandId(true), InvalidSnapshot, false,
				&failure, false);
	table_close(rel, NoLock);
}
