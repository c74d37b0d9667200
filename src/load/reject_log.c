/*
 * reject_log.c
 *		Store the rows of haul.rejects.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "common/catalog.h"
#include "common/owner.h"
#include "load/reject_log.h"

static const Oid types[] = {INT8OID, INT8OID, HAUL_OWNER_TYPE, TEXTOID,
							TEXTOID, INT8OID, TEXTOID,		   TEXTOID,
							TEXTOID, TEXTOID, TEXTOID,		   BYTEAOID};

#define NCOLUMNS ((int) lengthof(types))

struct HaulRejectLog
{
	TupleDesc desc;
	Tuplestorestate *rows;
	HaulOwner owner;
};

HaulRejectLog *
haul_reject_log_begin(void)
{
	HaulRejectLog *log = palloc0(sizeof(HaulRejectLog));
	Relation rel = haul_catalog_open("reject_log", types, NCOLUMNS, AccessShareLock);

	log->desc = CreateTupleDescCopy(RelationGetDescr(rel));
	table_close(rel, AccessShareLock);
	log->rows = tuplestore_begin_heap(false, false, work_mem);
	log->owner = haul_owner_current();
	return log;
}

void
haul_reject_log_add(HaulRejectLog *log, const HaulRejectEntry *entry)
{
	const ErrorData *error = entry->error;
	Datum values[NCOLUMNS] = {
		Int64GetDatum(entry->run_id),
		Int64GetDatum(entry->number),
		PointerGetDatum(&log->owner),
		haul_catalog_text(entry->target),
		haul_catalog_text(entry->file),
		Int64GetDatum(entry->line),
		haul_catalog_text(entry->column),
		haul_catalog_text(error->constraint_name),
		haul_catalog_text(unpack_sql_state(error->sqlerrcode)),
		haul_catalog_text(error->message != NULL ? error->message : ""),
		haul_catalog_text(error->detail),
		PointerGetDatum(cstring_to_text_with_len(entry->record, entry->record_len))};
	bool isnull[NCOLUMNS];

	for (int i = 0; i < NCOLUMNS; i++)
		isnull[i] = types[i] == TEXTOID && values[i] == (Datum) 0;
	tuplestore_putvalues(log->rows, log->desc, values, isnull);
}

void
haul_reject_log_end(HaulRejectLog *log)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(log->desc, &TTSOpsMinimalTuple);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul reject", ALLOCSET_DEFAULT_SIZES);

	while (tuplestore_gettupleslot(log->rows, true, false, slot))
	{
		MemoryContext old_context = MemoryContextSwitchTo(scratch);
		Relation rel =
			haul_catalog_open("reject_log", types, NCOLUMNS, RowExclusiveLock);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		haul_catalog_insert(rel, slot->tts_values, slot->tts_isnull);
		table_close(rel, NoLock);
		MemoryContextSwitchTo(old_context);
		MemoryContextReset(scratch);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(log->rows);
}
