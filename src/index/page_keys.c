/*
 * page_keys.c
 *		Make the keys of the rows on some of a table's pages, in any process.
 *
 * A page is read here if its rows are simply there, and by the server if any has been
 * changed.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/transam.h"
#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "storage/procarray.h"

#include "common/compat.h"
#include "index/page_keys.h"

typedef struct Maker
{
	HaulPageKeys made;
	Relation table;
	List *btrees;
	BufferAccessStrategy strategy;
	IndexInfo *columns;		   /* as if for one index on all that are read */
	TransactionId lasting_xid; /* the last that was found committed, or our own */
	EState *estate;
	TupleTableSlot *row;
} Maker;

Bitmapset *
haul_page_keys_columns(Relation index)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		if (index->rd_index->indkey.values[i] != 0)
			columns = bms_add_member(columns, index->rd_index->indkey.values[i] -
												  FirstLowInvalidHeapAttributeNumber);
	}
	pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &columns);
	pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &columns);
	return columns;
}

static IndexInfo *
describe_columns(const List *btrees)
{
	IndexInfo *info = makeNode(IndexInfo);
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, btrees)
		columns = bms_join(columns,
						   haul_page_keys_columns(((HaulBtree *) lfirst(cell))->index));

	info->ii_NumIndexAttrs = info->ii_NumIndexKeyAttrs = bms_num_members(columns);
	for (int i = 0, member = -1; (member = bms_next_member(columns, member)) >= 0;)
		info->ii_IndexAttrNumbers[i++] =
			(AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);
	return info;
}

HaulPageKeys *
haul_page_keys_begin(List *btrees)
{
	Relation table = ((HaulBtree *) linitial(btrees))->table;
	Maker *maker = palloc(sizeof(Maker));

	*maker = (Maker){
		.table = table,
		.btrees = btrees,
		.strategy = GetAccessStrategy(BAS_BULKREAD),
		.columns = describe_columns(btrees),
		.estate = CreateExecutorState(),
		.row = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual)};
	initStringInfo(&maker->made.keys);
	ExecStoreAllNullTuple(maker->row);
	return &maker->made;
}

static inline void
form_keys(Maker *maker, const ItemPointerData *address)
{
	StringInfo keys = &maker->made.keys;
	ListCell *cell;

	foreach(cell, maker->btrees)
	{
		int start = keys->len;

		haul_btree_form_key(lfirst(cell), maker->row, maker->estate, keys);
		((IndexTuple) (keys->data + start))->t_tid = *address;
	}

	/* An expression may have detoasted a large value. */
	ResetPerTupleExprContext(maker->estate);
}

static void
add_judged_row(Relation unused, ItemPointer address, Datum *values, bool *isnull,
			   bool alive, void *argument)
{
	Maker *maker = argument;
	TupleTableSlot *row = maker->row;

	for (int i = 0; i < maker->columns->ii_NumIndexAttrs; i++)
	{
		row->tts_values[maker->columns->ii_IndexAttrNumbers[i] - 1] = values[i];
		row->tts_isnull[maker->columns->ii_IndexAttrNumbers[i] - 1] = isnull[i];
	}
	form_keys(maker, address);
}

static inline bool
was_inserted_for_good(Maker *maker, HeapTupleHeader tuple)
{
	TransactionId xid = HeapTupleHeaderGetRawXmin(tuple);

	if (HeapTupleHeaderXminCommitted(tuple))
		return true;
	if (HeapTupleHeaderXminInvalid(tuple) || !TransactionIdIsNormal(xid) ||
		(tuple->t_infomask & HEAP_MOVED))
		return false;

	if (xid != maker->lasting_xid &&
		(TransactionIdIsCurrentTransactionId(xid) ||
		 (!TransactionIdIsInProgress(xid) && TransactionIdDidCommit(xid))))
		maker->lasting_xid = xid;
	return xid == maker->lasting_xid;
}

/* Returns how many rows the page has, or -1 if the server must judge any of them. */
static int
list_simple_rows(Maker *maker, Buffer buffer, HeapTupleData *rows)
{
	Page page = BufferGetPage(buffer);
	BlockNumber block = BufferGetBlockNumber(buffer);
	int count = 0;

	for (int offset = FirstOffsetNumber; offset <= PageGetMaxOffsetNumber(page);
		 offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTuple row = &rows[count];

		if (!ItemIdIsNormal(item))
			continue;
		*row = (HeapTupleData){ItemIdGetLength(item),
							   .t_data = (HeapTupleHeader) PageGetItem(page, item)};
		ItemPointerSet(&row->t_self, block, (OffsetNumber) offset);
		if (!haul_page_row_stands_alone(row->t_data) ||
			!was_inserted_for_good(maker, row->t_data))
			return -1;
		count++;
	}
	return count;
}

/* The pin keeps the rows in their places. */
static bool
read_simple_page(Maker *maker, BlockNumber block)
{
	const IndexInfo *columns = maker->columns;
	Buffer buffer = ReadBufferExtended(maker->table, MAIN_FORKNUM, block, RBM_NORMAL,
									   maker->strategy);
	HeapTupleData rows[MaxHeapTuplesPerPage + 1];
	TupleTableSlot *row = maker->row;
	int count;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	count = list_simple_rows(maker, buffer, rows);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	for (int number = 0; number < count; number++)
	{
		for (int i = 0; i < columns->ii_NumIndexAttrs; i++)
		{
			AttrNumber column = columns->ii_IndexAttrNumbers[i];

			row->tts_values[column - 1] =
				heap_getattr(&rows[number], column, row->tts_tupleDescriptor,
							 &row->tts_isnull[column - 1]);
		}
		form_keys(maker, &rows[number].t_self);
	}
	ReleaseBuffer(buffer);
	return count >= 0;
}

void
haul_page_keys_make(HaulPageKeys *made, BlockNumber start, BlockNumber end)
{
	Maker *maker = (Maker *) made;

	made->keys.len = 0;
	for (; start < end && read_simple_page(maker, start); start++)
		CHECK_FOR_INTERRUPTS();

	/* Starting its scan costs about as much as a page, and changes come in groups. */
	if (start < end)
		table_index_build_range_scan(maker->table,
									 ((HaulBtree *) linitial(maker->btrees))->index,
									 maker->columns, false, false, false, start,
									 end - start, add_judged_row, maker, NULL);
	made->broken_hot_chains = maker->columns->ii_BrokenHotChain;
}

void
haul_page_keys_end(HaulPageKeys *made)
{
	Maker *maker = (Maker *) made;

	ExecDropSingleTupleTableSlot(maker->row);
	FreeExecutorState(maker->estate);
	pfree(made->keys.data);
}
