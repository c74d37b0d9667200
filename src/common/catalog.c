/*
 * catalog.c
 *		Write the extension's own tables, which users cannot, and read the server's.
 *
 * Rows go straight into the heap and its indexes, so that no SQL has to run
 * with the rights of the extension's owner.
 */
#include "postgres.h"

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

#include "common/catalog.h"
#include "common/compat.h"
#include "common/owner.h"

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
haul_catalog_require_reachable(Oid relid)
{
	haul_catalog_require_relation(relid);
	LookupExplicitNamespace(get_namespace_name(get_rel_namespace(relid)), false);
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

Oid
haul_catalog_type(const char *name)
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
				 (types[i] == HAUL_OWNER_TYPE ? haul_catalog_type("owner") : types[i]);
	if (!intact)
		haul_catalog_report_altered(name);
	return rel;
}

void
haul_catalog_insert(Relation rel, Datum *values, bool *isnull)
{
	haul_catalog_insert_as(rel, values, isnull, false);
}

ItemPointerData
haul_catalog_insert_as(Relation rel, Datum *values, bool *isnull, bool is_frozen)
{
	ItemPointerData address;
	EState *estate = CreateExecutorState();
	ResultRelInfo *info = makeNode(ResultRelInfo);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(rel), values, isnull);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsHeapTuple);

	heap_insert(rel, tuple, GetCurrentCommandId(true),
				HEAP_INSERT_NO_LOGICAL | (is_frozen ? HEAP_INSERT_FROZEN : 0), NULL);
	address = tuple->t_self;

	InitResultRelInfo(info, rel, 0, NULL, 0);
	ExecOpenIndices(info, false);
	ExecStoreHeapTuple(tuple, slot, true);
	haul_compat_insert_index_tuples(info, slot, estate);
	ExecCloseIndices(info);

	ExecDropSingleTupleTableSlot(slot);
	FreeExecutorState(estate);
	return address;
}

bool
haul_catalog_delete(const char *name, ItemPointer address, bool waits)
{
	Relation rel = table_open(haul_catalog_find(name), RowExclusiveLock);
	TM_FailureData failure;
	TM_Result result = heap_delete(rel, address, GetCurrentCommandId(true),
								   InvalidSnapshot, waits, &failure, false);

	table_close(rel, NoLock);
	return result == TM_Ok;
}

PG_FUNCTION_INFO_V1(haul_delete_row);

/* For triggers.  DELETE is refused if a table that has no key is in a publication. */
Datum
haul_delete_row(PG_FUNCTION_ARGS)
{
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));

	haul_catalog_require_owner(haul_catalog_find(name));
	PG_RETURN_BOOL(haul_catalog_delete(name, (ItemPointer) PG_GETARG_POINTER(1), true));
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
