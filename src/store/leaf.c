/*
 * leaf.c
 *		Hold finished rows for one table or partition, and store them.
 *
 * Rows go on new pages where they can.  The server's multi-insert takes the
 * rest: rows that need TOAST, loads of less than a page, other access methods,
 * and free space inside the table, which would otherwise never be used again.
 */
#include "postgres.h"

#include "access/hio.h"
#include "storage/freespace.h"
#include "storage/smgr.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "store/leaf.h"
#include "store/packed.h"
#include "store/pages.h"

/* Pages with less room than this are not worth going back to. */
#define USEFUL_FREE_SPACE (BLCKSZ / 8)

#define MAX_SERVER_ROWS 1000

void
haul_leaf_init(HaulLeaf *leaf, HaulLeafCommon *common, ResultRelInfo *info,
			   bool sparing)
{
	const TriggerDesc *triggers = info->ri_TrigDesc;
	Relation rel = info->ri_RelationDesc;

	*leaf =
		(HaulLeaf){.common = common,
				   .info = info,
				   .desc = CreateTupleDescCopy(RelationGetDescr(rel)),
				   .method = haul_pages_suit(rel) && !sparing ? HAUL_LEAF_FREE_SPACE :
																HAUL_LEAF_SERVER};
	leaf->per_row_work = info->ri_NumIndices > 0 ||
						 common->transition_capture != NULL ||
						 (triggers != NULL && triggers->trig_insert_after_row);
	initStringInfo(&leaf->rows);
	common->memory_held += leaf->rows.maxlen;
	if (leaf->per_row_work)
		initStringInfo(&leaf->origins);
}

/* Returns where up to size bytes of rows can go. */
static inline char *
make_room(HaulLeaf *leaf, Size size, int nrows, bool needs_toast)
{
	const HaulPosition *position = leaf->common->position;

	if (unlikely(leaf->rows.len + size >= (Size) leaf->rows.maxlen))
	{
		int before = leaf->rows.maxlen;

		enlargeStringInfo(&leaf->rows, (int) size);
		leaf->common->memory_held += leaf->rows.maxlen - before;
	}

	/* For good, since each change of method leaves a page partly empty. */
	if (needs_toast)
		leaf->method = HAUL_LEAF_SERVER;

	for (int i = 0; leaf->per_row_work && i < nrows; i++)
	{
		HaulOrigin origin = {position->source, position->line + i};

		appendBinaryStringInfoNT(&leaf->origins, (char *) &origin, sizeof(origin));
	}
	leaf->nrows += nrows;
	return leaf->rows.data + leaf->rows.len;
}

void
haul_leaf_add_rows(HaulLeaf *leaf, const char *rows, int size, int nrows,
				   bool needs_toast)
{
	memcpy(make_room(leaf, size, nrows, needs_toast), rows, size);
	leaf->rows.len += size;
}

/* A dropped column is a NULL, so only the bitmap changes and the data does not. */
static char *
renumber(HaulLeaf *leaf, const HaulPackedRow *row, const AttrNumber *sources, char *out)
{
	int ncolumns = leaf->desc->natts;
	bool had_nulls = row->header->t_infomask & HEAP_HASNULL;
	const char *data = haul_packed_data(row);
	int data_len = (int) (row->body + row->body_len - data);
	bool isnull[MaxHeapAttributeNumber];
	uint16 infomask = row->header->t_infomask & ~HEAP_HASNULL;

	for (int i = 0; i < ncolumns; i++)
	{
		isnull[i] = sources[i] == InvalidAttrNumber ||
					(had_nulls && att_isnull(sources[i] - 1, (bits8 *) row->body));
		infomask |= isnull[i] ? HEAP_HASNULL : 0;
	}

	if (haul_packed_needs_toast(ncolumns, infomask, data_len))
		leaf->method = HAUL_LEAF_SERVER;
	out = haul_packed_begin_row(out, ncolumns, infomask, isnull, data_len);
	memcpy(out, data, data_len);
	return haul_packed_end(out + data_len);
}

void
haul_leaf_add_renumbered(HaulLeaf *leaf, char *rows, int size, int nrows,
						 const AttrNumber *sources)
{
	int growth = HAUL_PACKED_OVERHEAD + MAXALIGN(BITMAPLEN(leaf->desc->natts));
	char *out = make_room(leaf, size + nrows * growth, nrows, false);

	for (int i = 0; i < nrows; i++)
	{
		HaulPackedRow row = haul_packed_next(&rows);

		out = renumber(leaf, &row, sources, out);
	}
	leaf->rows.len = (int) (out - leaf->rows.data);
}

void
haul_leaf_add_tuple(HaulLeaf *leaf, HeapTuple tuple)
{
	HeapTupleHeader header = tuple->t_data;
	uint32 body_len = tuple->t_len - SizeofHeapTupleHeader;
	char *out =
		make_room(leaf, HAUL_PACKED_OVERHEAD + body_len, 1,
				  tuple->t_len > TOAST_TUPLE_THRESHOLD || HeapTupleHasExternal(tuple));

	out = haul_packed_begin(out, body_len, header->t_infomask2, header->t_infomask,
							header->t_hoff);
	memcpy(out, header->t_bits, body_len);
	leaf->rows.len = (int) (haul_packed_end(out + body_len) - leaf->rows.data);
}

/* Indexes the row, which is the number'th held, and queues its AFTER triggers. */
static void
complete_row(HaulLeaf *leaf, TupleTableSlot *slot, int number)
{
	const HaulLeafCommon *common = leaf->common;
	const HaulOrigin *origin = (HaulOrigin *) leaf->origins.data + number;
	List *to_recheck = NIL;

	/* The executor keeps things that it makes here for later rows. */
	MemoryContext old_context = MemoryContextSwitchTo(common->estate->es_query_cxt);

	CHECK_FOR_INTERRUPTS();
	haul_position_set_line(common->position, origin->source, origin->line);
	if (leaf->info->ri_NumIndices > 0)
		to_recheck = haul_compat_insert_index_tuples(leaf->info, slot, common->estate);
	ExecARInsertTriggers(common->estate, leaf->info, slot, to_recheck,
						 common->transition_capture);

	common->position->line = 0;
	list_free(to_recheck);
	ResetPerTupleExprContext(common->estate);
	MemoryContextSwitchTo(old_context);
}

static TupleTableSlot *
make_slot(const HaulLeaf *leaf)
{
	return MakeSingleTupleTableSlot(leaf->desc,
									table_slot_callbacks(leaf->info->ri_RelationDesc));
}

static void
store_next_in_slot(char **rows, TupleTableSlot *slot)
{
	HaulPackedRow row = haul_packed_next(rows);

	ExecForceStoreHeapTuple(haul_packed_to_tuple(&row), slot, true);
}

static void
prepare_bulk_state(HaulLeaf *leaf)
{
	MemoryContext old_context =
		MemoryContextSwitchTo(GetMemoryChunkContext(leaf->desc));

	leaf->bulk_state = GetBulkInsertState();
	FreeAccessStrategy(leaf->bulk_state->strategy);
	leaf->bulk_state->strategy = leaf->common->strategy;
	MemoryContextSwitchTo(old_context);
}

/* The store_* functions store some of the rows from *rows on, and say how many. */

static int
store_by_server(HaulLeaf *leaf, char **rows, int first)
{
	Relation rel = leaf->info->ri_RelationDesc;
	int count = Min(leaf->nrows - first, MAX_SERVER_ROWS);
	TupleTableSlot **slots = palloc(sizeof(TupleTableSlot *) * count);

	/* Going back for scraps of room would only shuffle our own rows. */
	bool append = leaf->has_new_pages ||
				  rel->rd_createSubid != InvalidSubTransactionId ||
				  haul_compat_has_new_storage(rel);

	for (int i = 0; i < count; i++)
	{
		slots[i] = make_slot(leaf);
		store_next_in_slot(rows, slots[i]);
	}

	if (leaf->bulk_state == NULL)
		prepare_bulk_state(leaf);
	table_multi_insert(rel, slots, count, leaf->common->estate->es_output_cid,
					   append ? TABLE_INSERT_SKIP_FSM : 0, leaf->bulk_state);

	/*
	 * A pin for each of many partitions could exhaust the buffers.  The server's
	 * function for this would also forget the pages that it added in advance.
	 */
	if (BufferIsValid(leaf->bulk_state->current_buf))
		ReleaseBuffer(leaf->bulk_state->current_buf);
	leaf->bulk_state->current_buf = InvalidBuffer;

	for (int i = 0; i < count; i++)
	{
		if (leaf->per_row_work)
			complete_row(leaf, slots[i], first + i);
		ExecClearTuple(slots[i]);
	}
	return count;
}

static int
store_on_new_pages(HaulLeaf *leaf, char **rows, int first, bool everything)
{
	const HaulLeafCommon *common = leaf->common;
	Relation rel = leaf->info->ri_RelationDesc;
	HaulPage pages[HAUL_MAX_EXTENSION];
	TupleTableSlot *slot = leaf->per_row_work ? make_slot(leaf) : NULL;
	HaulOrigin *origins =
		leaf->per_row_work ? (HaulOrigin *) leaf->origins.data + first : NULL;
	int npages = haul_pages_plan(rel, *rows, leaf->rows.data + leaf->rows.len, origins,
								 everything && leaf->has_new_pages, pages,
								 Min(common->batch_pages, HAUL_MAX_EXTENSION));
	int count = 0;

	if (npages == 0)
		return 0;

	haul_pages_write(rel, common->estate->es_output_cid, common->strategy, pages,
					 npages);
	RelationSetTargetBlock(rel, pages[npages - 1].block);
	leaf->has_new_pages = true;

	for (const HaulPage *page = pages; page < pages + npages; page++)
	{
		for (int i = 0; slot != NULL && i < page->nrows; i++)
		{
			store_next_in_slot(rows, slot);
			slot->tts_tableOid = RelationGetRelid(rel);
			ItemPointerSet(&slot->tts_tid, page->block, FirstOffsetNumber + i);
			complete_row(leaf, slot, first + count + i);
		}
		*rows = page->rows_end;
		count += page->nrows;
	}
	return count;
}

static bool
has_free_space(Relation rel)
{
	Size wanted = RelationGetTargetPageFreeSpace(rel, HEAP_DEFAULT_FILLFACTOR) +
				  USEFUL_FREE_SPACE;
	BlockNumber block = GetPageWithFreeSpace(rel, Min(wanted, MaxHeapTupleSize));

	/* The last page is always partly empty; it alone is no reason to go slowly. */
	return block != InvalidBlockNumber && block != RelationGetTargetBlock(rel);
}

static int
store_some(HaulLeaf *leaf, char **rows, int first, bool everything)
{
	int count;

	if (leaf->method == HAUL_LEAF_FREE_SPACE &&
		!has_free_space(leaf->info->ri_RelationDesc))
		leaf->method = HAUL_LEAF_NEW_PAGES;
	if (leaf->method != HAUL_LEAF_NEW_PAGES)
		return store_by_server(leaf, rows, first);

	count = store_on_new_pages(leaf, rows, first, everything);
	if (count > 0 || !everything)
		return count;

	/* Less than a page in all: it may fit on the table's last one. */
	leaf->method = HAUL_LEAF_SERVER;
	return store_by_server(leaf, rows, first);
}

static void
drop_prefix(StringInfo buffer, Size len)
{
	buffer->len -= (int) len;
	memmove(buffer->data, buffer->data + len, buffer->len);
}

int
haul_leaf_flush(HaulLeaf *leaf, bool everything)
{
	MemoryContext old_context = MemoryContextSwitchTo(leaf->common->scratch);
	char *rows = leaf->rows.data;
	int stored = 0;

	leaf->common->position->line = 0;
	for (int count = 1; count > 0 && stored < leaf->nrows; stored += count)
	{
		count = store_some(leaf, &rows, stored, everything);
		MemoryContextReset(leaf->common->scratch);
	}
	MemoryContextSwitchTo(old_context);

	drop_prefix(&leaf->rows, rows - leaf->rows.data);
	if (leaf->per_row_work)
		drop_prefix(&leaf->origins, stored * sizeof(HaulOrigin));
	leaf->nrows -= stored;
	return stored;
}

static void
shrink(StringInfo buffer)
{
	char *old = buffer->data;

	buffer->maxlen = buffer->len + 1;
	buffer->data = MemoryContextAlloc(GetMemoryChunkContext(old), buffer->maxlen);
	memcpy(buffer->data, old, buffer->len);
	pfree(old);
}

void
haul_leaf_shrink(HaulLeaf *leaf)
{
	leaf->common->memory_held -= leaf->rows.maxlen;
	shrink(&leaf->rows);
	leaf->common->memory_held += leaf->rows.maxlen;
	if (leaf->per_row_work)
		shrink(&leaf->origins);
}

void
haul_leaf_finish(HaulLeaf *leaf)
{
	if (leaf->bulk_state != NULL)
		table_finish_bulk_insert(leaf->info->ri_RelationDesc, 0);
}
