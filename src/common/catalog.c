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
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/compat.h"

static const Oid reject_log_types[] = {INT8OID, INT8OID, NAMEOID, TEXTOID,
									   TEXTOID, INT8OID, TEXTOID, TEXTOID,
									   TEXTOID, TEXTOID, TEXTOID, BYTEAOID};

#define REJECT_LOG_COLUMNS ((int) lengthof(reject_log_types))

HeapTuple
haul_catalog_lookup(int cache, Oid object)
{
	HeapTuple row = SearchSysCache1(cache, ObjectIdGetDatum(object));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for object %u in cache %d", object, cache);
	return row;
}

static void
report_altered(const char *name)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("\"haul.%s\" is not as this version of pg_haul makes it", name),
		 errhint(
			 "Run ALTER EXTENSION pg_haul UPDATE, and undo any changes made by hand.")));
}

static Oid
find_relation(const char *name)
{
	Oid relid = get_relname_relid(name, get_namespace_oid("haul", false));

	if (!OidIsValid(relid))
		report_altered(name);
	return relid;
}

int64
haul_catalog_next_run_id(void)
{
	return nextval_internal(find_relation("run_id_seq"), false);
}

static Relation
open_reject_log(void)
{
	Relation rel = table_open(find_relation("reject_log"), RowExclusiveLock);
	TupleDesc desc = RelationGetDescr(rel);
	bool intact = desc->natts == REJECT_LOG_COLUMNS &&
				  rel->rd_tableam == GetHeapamTableAmRoutine();

	for (int i = 0; intact && i < REJECT_LOG_COLUMNS; i++)
		intact = TupleDescAttr(desc, i)->atttypid == reject_log_types[i];
	if (!intact)
		report_altered("reject_log");
	return rel;
}

/*
 * The row is hidden from logical decoding.  A publication FOR ALL TABLES would
 * send it otherwise, and stop any subscriber that does not have pg_haul.
 */
static void
insert_local_row(Relation rel, Datum *values, bool *isnull)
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

static Datum
text_or_null(const char *string)
{
	return string != NULL ? CStringGetTextDatum(string) : (Datum) 0;
}

void
haul_catalog_add_reject(const HaulRejectEntry *entry)
{
	Relation rel = open_reject_log();
	const ErrorData *error = entry->error;
	char *owner = GetUserNameFromId(GetUserId(), false);
	Datum values[REJECT_LOG_COLUMNS] = {
		Int64GetDatum(entry->run_id),
		Int64GetDatum(entry->number),
		DirectFunctionCall1(namein, CStringGetDatum(owner)),
		text_or_null(entry->target),
		text_or_null(entry->file),
		Int64GetDatum(entry->line),
		text_or_null(entry->column),
		text_or_null(error->constraint_name),
		text_or_null(unpack_sql_state(error->sqlerrcode)),
		text_or_null(error->message != NULL ? error->message : ""),
		text_or_null(error->detail),
		PointerGetDatum(cstring_to_text_with_len(entry->record, entry->record_len))};
	bool isnull[REJECT_LOG_COLUMNS];

	for (int i = 0; i < REJECT_LOG_COLUMNS; i++)
		isnull[i] = reject_log_types[i] == TEXTOID && values[i] == (Datum) 0;

	insert_local_row(rel, values, isnull);
	table_close(rel, NoLock);
}
