/*
 * btree.c
 *		A B-tree whose keys we make ourselves, and what makes two of them conflict.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/nbtree.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "index/btree.h"

bool
haul_btree_suits(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indimmediate &&
		   !index->rd_index->indisexclusion;
}

/* A replica identity is unique as well. */
bool
haul_btree_enforces(Relation index)
{
	return index->rd_index->indisunique || index->rd_index->indisexclusion;
}

HaulBtree *
haul_btree_create(Relation table, Relation index)
{
	HaulBtree *btree = palloc0(sizeof(HaulBtree));

	btree->table = table;
	btree->index = index;
	btree->info = BuildIndexInfo(index);
	btree->order = haul_order_create(index);
	haul_key_shape(table, index, &btree->shape);
	if (btree->info->ii_Unique)
		BuildSpeculativeIndexInfo(index, btree->info);
	return btree;
}

bool
haul_btree_compares_safely(const HaulBtree *btree)
{
	for (int i = 1; i <= btree->order->ncolumns; i++)
	{
		if (func_parallel(index_getprocid(btree->index, (AttrNumber) i,
										  BTORDER_PROC)) != PROPARALLEL_SAFE)
			return false;
	}
	return true;
}

static IndexTuple
compute_key(const HaulBtree *btree, TupleTableSlot *row, EState *estate)
{
	static IndexTupleData absent = {.t_info = MAXALIGN(sizeof(IndexTupleData))};
	IndexInfo *info = btree->info;
	ExprContext *context = GetPerTupleExprContext(estate);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	IndexTuple key;

	context->ecxt_scantuple = row;
	if (info->ii_Predicate != NIL && info->ii_PredicateState == NULL)
		info->ii_PredicateState = ExecPrepareQual(info->ii_Predicate, estate);
	if (!ExecQual(info->ii_PredicateState, context))
		return &absent;

	FormIndexDatum(info, row, estate, values, isnull);
	key = index_form_tuple(RelationGetDescr(btree->index), values, isnull);
	if (IndexTupleSize(key) > haul_compat_max_btree_item())
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("the row's key is too long for index \"%s\"",
							   RelationGetRelationName(btree->index)),
						errdetail("It takes %zu bytes, and a B-tree holds at most %zu.",
								  IndexTupleSize(key), haul_compat_max_btree_item()),
						errhint("Index a hash of the value instead."),
						errtableconstraint(btree->table,
										   RelationGetRelationName(btree->index))));
	return key;
}

void
haul_btree_form_key(const HaulBtree *btree, TupleTableSlot *row, EState *estate,
					StringInfo keys)
{
	const HaulKeyShape *shape = &btree->shape;
	MemoryContext old_context;
	IndexTuple key;

	if (shape->ncolumns > 0)
	{
		int size;

		for (int i = 0; i < shape->ncolumns; i++)
			slot_getsomeattrs(row, shape->columns[i].source + 1);
		if (keys->maxlen - keys->len <= HAUL_QUICK_KEY_ROOM)
			enlargeStringInfo(keys, HAUL_QUICK_KEY_ROOM);
		size = haul_key_form(shape, row->tts_values, row->tts_isnull,
							 keys->data + keys->len);
		keys->len += size;
		if (size > 0)
			return;
	}

	old_context = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	key = compute_key(btree, row, estate);
	appendBinaryStringInfoNT(keys, (char *) key, (int) IndexTupleSize(key));
	MemoryContextSwitchTo(old_context);
}

bool
haul_btree_key_is_unique(const HaulBtree *btree, IndexTuple key)
{
	if (IndexTupleHasNulls(key) && !btree->info->ii_NullsNotDistinct)
	{
		for (int i = 0; i < btree->order->ncolumns; i++)
		{
			if (haul_order_is_null(key, i))
				return false;
		}
	}
	return btree->info->ii_Unique;
}

/* Sets *undecided to a running transaction that has added or deleted the row. */
static bool
scan_for_row(const HaulBtree *btree, ScanKey conditions, ItemPointer found,
			 TransactionId *undecided)
{
	TupleTableSlot *row = table_slot_create(btree->table, NULL);
	SnapshotData snapshot;
	IndexScanDesc scan;
	bool exists;

	InitDirtySnapshot(snapshot);
	scan = haul_compat_begin_index_scan(btree->table, btree->index, &snapshot,
										btree->order->ncolumns);
	index_rescan(scan, conditions, btree->order->ncolumns, NULL, 0);
	exists = index_getnext_slot(scan, ForwardScanDirection, row);

	*found = row->tts_tid;
	*undecided = !exists							 ? InvalidTransactionId :
				 TransactionIdIsValid(snapshot.xmin) ? snapshot.xmin :
													   snapshot.xmax;
	index_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	return exists;
}

bool
haul_btree_find_row(const HaulBtree *btree, IndexTuple key, ItemPointer found)
{
	ScanKeyData conditions[INDEX_MAX_KEYS];
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	index_deform_tuple(key, RelationGetDescr(btree->index), values, isnull);
	for (int i = 0; i < btree->order->ncolumns; i++)
		ScanKeyEntryInitialize(&conditions[i],
							   isnull[i] ? SK_ISNULL | SK_SEARCHNULL : 0,
							   (AttrNumber) (i + 1), BTEqualStrategyNumber, InvalidOid,
							   btree->index->rd_indcollation[i],
							   btree->info->ii_UniqueProcs[i], values[i]);

	for (;;)
	{
		TransactionId undecided;
		bool exists = scan_for_row(btree, conditions, found, &undecided);

		if (!TransactionIdIsValid(undecided))
			return exists;
		XactLockTableWait(undecided, btree->table, found, XLTW_InsertIndexUnique);
	}
}

void
haul_btree_raise_duplicate(const HaulBtree *btree, IndexTuple key, const char *places,
						   bool suggest_rejects)
{
	const char *name = RelationGetRelationName(btree->index);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	char *shown;

	/* It is NULL if the user may not read those columns. */
	index_deform_tuple(key, RelationGetDescr(btree->index), values, isnull);
	shown = BuildIndexValueDescription(btree->index, values, isnull);

	ereport(
		ERROR,
		(errcode(ERRCODE_UNIQUE_VIOLATION),
		 errmsg("duplicate key value violates unique constraint \"%s\"", name),
		 shown != NULL ? errdetail("Key %s is %s.", shown, places) :
						 errdetail("The key is %s.", places),
		 suggest_rejects ?
			 errhint(
				 "To keep the first row with each key and set the others aside, use \"max_rejects\".") :
			 0,
		 errtableconstraint(btree->table, name)));
}
