/*
 * parent.c
 *		Find the parent of a row through its index, without a query.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "store/parent.h"

struct HaulParentIndex
{
	Oid table;
	Oid index;
	int ncolumns;
	int sources[INDEX_MAX_KEYS]; /* which of the key's values each of its columns has */
	ScanKeyData conditions[INDEX_MAX_KEYS];
};

static bool
make_condition(HaulParentIndex *parent, const HaulForeignKey *key, Relation index,
			   int place)
{
	Oid collation = index->rd_indcollation[place];
	int source = 0;
	Oid left;
	Oid right;

	while (source < key->ncolumns &&
		   key->parent_columns[source] != index->rd_index->indkey.values[place])
		source++;
	if (source == key->ncolumns ||
		get_op_opfamily_strategy(key->operators[source], index->rd_opfamily[place]) !=
			BTEqualStrategyNumber)
		return false;

	op_input_types(key->operators[source], &left, &right);
	parent->sources[place] = source;
	ScanKeyEntryInitialize(&parent->conditions[place], 0, (AttrNumber) (place + 1),
						   BTEqualStrategyNumber, right, collation,
						   get_opcode(key->operators[source]), (Datum) 0);

	/* What is equal in a deterministic collation is so in any. */
	return left == index->rd_opcintype[place] &&
		   IsBinaryCoercible(
			   TupleDescAttr(RelationGetDescr(key->table), key->columns[source] - 1)
				   ->atttypid,
			   right) &&
		   (!OidIsValid(collation) || get_collation_isdeterministic(collation));
}

HaulParentIndex *
haul_parent_index(const HaulForeignKey *key)
{
	HaulParentIndex *parent = palloc(sizeof(HaulParentIndex));
	Relation table = table_open(key->form.confrelid, RowShareLock);
	Relation index = index_open(key->form.conindid, AccessShareLock);
	bool suits = table->rd_rel->relkind == RELKIND_RELATION &&
				 index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
				 index->rd_index->indnkeyatts == key->ncolumns;

	parent->table = key->form.confrelid;
	parent->index = key->form.conindid;
	parent->ncolumns = key->ncolumns;
	for (int place = 0; suits && place < key->ncolumns; place++)
		suits = make_condition(parent, key, index, place);
	index_close(index, NoLock);
	table_close(table, NoLock);
	return suits ? parent : NULL;
}

static bool
lock_row(Relation table, TupleTableSlot *row)
{
	ItemPointerData address = row->tts_tid;
	TM_FailureData failure;

	return table_tuple_lock(table, &address, GetActiveSnapshot(), row,
							GetCurrentCommandId(true), LockTupleKeyShare, LockWaitBlock,
							TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS, &failure) == TM_Ok;
}

/* Nothing stays open, since the next call may be under another guard. */
bool
haul_parent_confirm(HaulParentIndex *parent, const Datum *values, bool locks)
{
	Relation table = table_open(parent->table, RowShareLock);
	Relation index = index_open(parent->index, AccessShareLock);
	TupleTableSlot *row = table_slot_create(table, NULL);
	IndexScanDesc scan;
	bool found;

	for (int place = 0; place < parent->ncolumns; place++)
		parent->conditions[place].sk_argument = values[parent->sources[place]];

	PushActiveSnapshot(GetTransactionSnapshot());
	scan = haul_compat_begin_index_scan(table, index, GetActiveSnapshot(),
										parent->ncolumns);
	index_rescan(scan, parent->conditions, parent->ncolumns, NULL, 0);
	found = index_getnext_slot(scan, ForwardScanDirection, row) &&
			(!locks || lock_row(table, row));
	index_endscan(scan);
	PopActiveSnapshot();

	ExecDropSingleTupleTableSlot(row);
	index_close(index, NoLock);
	table_close(table, NoLock);
	return found;
}
