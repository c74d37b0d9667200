/*
 * leaf.c
 *		Hold finished rows for one table or partition, and store them.
 *
 * Rows go on new pages where they can.  The server's multi-insert takes the
 * rest: rows that need TOAST (unless there are many, and long), loads of less than
 * a page, other access methods, and free space inside the table, which would
 * otherwise never be used again.
 */
#include "postgres.h"

#include "access/hio.h"
#include "access/table.h"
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

/* After this many bytes, one more page that is partly empty is of no account. */
#define MIN_LONG_VALUES_SIZE ((Size) 128 * BLCKSZ)

static bool
has_after_row_trigger(const TriggerDesc *triggers)
{
	return triggers != NULL && triggers->trig_insert_after_row;
}

void
haul_leaf_init(HaulLeaf *leaf, HaulLeafCommon *common, const HaulPartition *partition,
			   bool sparing)
{
	ResultRelInfo *info = partition->info;
	Relation rel = info->ri_RelationDesc;

	*leaf = (HaulLeaf){.common = common,
					   .info = info,
					   .desc = CreateTupleDescCopy(RelationGetDescr(rel)),
					   .keys_per_row = list_length(partition->btrees),
					   .method = !haul_pages_suit(rel) || sparing ? HAUL_LEAF_SERVER :
								 common->in_order ? HAUL_LEAF_NEW_PAGES :
													HAUL_LEAF_FREE_SPACE};
	if (partition->like_target && partition->map == NULL)
		leaf->compressed = common->indexing->config->compressed;
	if (info->ri_NumIndices > 0)
		leaf->indexes = haul_indexing_open(common->indexing, info, partition->btrees);
	if (!common->indexing->is_watched &&
		!common->indexing->config->target->may_add_parents)
		leaf->foreign_keys = haul_foreign_keys_take_over(common->foreign_keys, info);
	leaf->per_row_work =
		common->transition_capture != NULL || has_after_row_trigger(info->ri_TrigDesc);

	initStringInfo(&leaf->rows);
	common->memory_held += leaf->rows.maxlen;
	if (leaf->per_row_work || leaf->indexes != NULL)
	{
		initStringInfo(&leaf->tags);
		initStringInfo(&leaf->keys);
		common->memory_held += leaf->tags.maxlen + leaf->keys.maxlen;
	}
}

/* Returns where up to size more bytes can go. */
static inline char *
reserve(const HaulLeaf *leaf, StringInfo buffer, Size size)
{
	if (unlikely(buffer->len + size >= (Size) buffer->maxlen))
	{
		int before = buffer->maxlen;

		enlargeStringInfo(buffer, (int) size);
		leaf->common->memory_held += buffer->maxlen - before;
	}
	return buffer->data + buffer->len;
}

static inline void
add_tags(HaulLeaf *leaf, const HaulRows *rows)
{
	const HaulPosition *position = leaf->common->position;
	HaulRowTag *tags =
		(HaulRowTag *) reserve(leaf, &leaf->tags, rows->count * sizeof(HaulRowTag));
	IndexTuple key = (IndexTuple) rows->keys;

	for (int i = 0; i < rows->count; i++)
	{
		tags[i] = (HaulRowTag){position->line + i, position->source,
							   leaf->keys.len + (int) ((char *) key - rows->keys)};
		for (int k = 0; k < leaf->keys_per_row; k++)
			key = haul_key_after(key);
	}
	leaf->tags.len += rows->count * (int) sizeof(HaulRowTag);

	if (leaf->keys_per_row > 0)
	{
		memcpy(reserve(leaf, &leaf->keys, rows->keys_size), rows->keys,
			   rows->keys_size);
		leaf->keys.len += rows->keys_size;
	}
}

/* For good, since each change of method leaves a page partly empty. */
static inline void
expect_toast(HaulLeaf *leaf)
{
	if (leaf->method == HAUL_LEAF_FREE_SPACE || leaf->method == HAUL_LEAF_NEW_PAGES)
		leaf->method = HAUL_LEAF_TOAST;
}

/*
 * Takes all that goes with the rows, and returns where up to size bytes of them can go.
 */
static inline char *
make_room(HaulLeaf *leaf, const HaulRows *rows, Size size)
{
	if (rows->needs_toast)
		expect_toast(leaf);
	if (leaf->tags.data != NULL)
		add_tags(leaf, rows);
	leaf->nrows += rows->count;
	return reserve(leaf, &leaf->rows, size);
}

void
haul_leaf_add_rows(HaulLeaf *leaf, const HaulRows *rows)
{
	memcpy(make_room(leaf, rows, rows->size), rows->data, rows->size);
	leaf->rows.len += rows->size;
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
		expect_toast(leaf);
	out = haul_packed_begin_row(out, ncolumns, infomask, isnull, data_len);
	memcpy(out, data, data_len);
	return haul_packed_end(out + data_len);
}

void
haul_leaf_add_renumbered(HaulLeaf *leaf, const HaulRows *rows,
						 const AttrNumber *sources)
{
	int growth = HAUL_PACKED_OVERHEAD + MAXALIGN(BITMAPLEN(leaf->desc->natts));
	char *out = make_room(leaf, rows, rows->size + rows->count * growth);
	char *next = rows->data;

	for (int i = 0; i < rows->count; i++)
	{
		HaulPackedRow row = haul_packed_next(&next);

		out = renumber(leaf, &row, sources, out);
	}
	leaf->rows.len = (int) (out - leaf->rows.data);
}

void
haul_leaf_add_tuple(HaulLeaf *leaf, HeapTuple tuple, const StringInfoData *keys)
{
	HaulRows row = {.count = 1,
					.needs_toast = haul_packed_tuple_needs_toast(tuple),
					.keys = keys->data,
					.keys_size = keys->len};
	char *out = make_room(leaf, &row, HAUL_PACKED_OVERHEAD + tuple->t_len);

	leaf->rows.len = (int) (haul_packed_from_tuple(out, tuple) - leaf->rows.data);
}

static HaulRowTag *
tag_of(const HaulLeaf *leaf, int number)
{
	return leaf->tags.data != NULL ? (HaulRowTag *) leaf->tags.data + number : NULL;
}

static bool
needs_slots(const HaulLeaf *leaf)
{
	return leaf->per_row_work || (leaf->indexes != NULL && leaf->indexes->by_server);
}

/* Does for the number'th row held what the server does once it has stored one. */
static void
complete_row(HaulLeaf *leaf, TupleTableSlot *slot, int number)
{
	const HaulLeafCommon *common = leaf->common;
	const HaulRowTag *tag = tag_of(leaf, number);
	List *to_recheck = NIL;

	/* The executor keeps things that it makes here for later rows. */
	MemoryContext old_context = MemoryContextSwitchTo(common->estate->es_query_cxt);

	CHECK_FOR_INTERRUPTS();
	haul_position_set_line(common->position, tag->source, tag->line);
	if (leaf->indexes != NULL && leaf->indexes->by_server)
		to_recheck = haul_compat_insert_index_tuples(leaf->info, slot, common->estate);
	haul_foreign_keys_enforce(leaf->foreign_keys, slot);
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
	bool append = leaf->has_new_pages || leaf->common->in_order ||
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
		if (leaf->indexes != NULL)
			haul_indexing_add(
				leaf->indexes, tag_of(leaf, first + i), leaf->keys.data,
				(HaulExtent){ItemPointerGetBlockNumber(&slots[i]->tts_tid),
							 ItemPointerGetOffsetNumber(&slots[i]->tts_tid), 1});
		if (needs_slots(leaf))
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
	TupleTableSlot *slot = needs_slots(leaf) ? make_slot(leaf) : NULL;
	int npages = haul_pages_plan(rel, *rows, leaf->rows.data + leaf->rows.len,
								 tag_of(leaf, first), everything && leaf->has_new_pages,
								 common->in_order, pages,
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
		if (leaf->indexes != NULL)
			haul_indexing_add(
				leaf->indexes, tag_of(leaf, first + count), leaf->keys.data,
				(HaulExtent){page->block, FirstOffsetNumber, page->nrows});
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

static bool
suits_long_values(Relation rel)
{
	Relation toast;
	bool has_room;

	if (!haul_out_of_line_suits(rel) || has_free_space(rel))
		return false;
	toast = table_open(rel->rd_rel->reltoastrelid, RowExclusiveLock);
	has_room = has_free_space(toast);
	table_close(toast, NoLock);
	return !has_room;
}

static void
consider_long_values(HaulLeaf *leaf)
{
	if (leaf->stored_with_toast >= MIN_LONG_VALUES_SIZE &&
		leaf->rows.len / (int) TOAST_TUPLE_THRESHOLD >= leaf->nrows &&
		suits_long_values(leaf->info->ri_RelationDesc))
	{
		/* So that the last rows get a page too, however few they are. */
		leaf->has_new_pages = true;
		leaf->method = HAUL_LEAF_LONG_VALUES;
	}
	leaf->stored_with_toast += leaf->rows.len;
}

static void
store_long_values(HaulLeaf *leaf)
{
	StringInfoData shortened = haul_out_of_line_move(
		leaf->info->ri_RelationDesc, leaf->common->estate->es_output_cid,
		leaf->common->strategy, &leaf->common->long_room, leaf->compressed,
		leaf->rows.data + leaf->shortened_len, leaf->rows.data + leaf->rows.len);

	leaf->rows.len = leaf->shortened_len;
	memcpy(reserve(leaf, &leaf->rows, shortened.len), shortened.data, shortened.len);
	leaf->rows.len += shortened.len;
}

static int
store_some(HaulLeaf *leaf, char **rows, int first, bool everything)
{
	int count;

	if (leaf->method == HAUL_LEAF_FREE_SPACE &&
		!has_free_space(leaf->info->ri_RelationDesc))
		leaf->method = HAUL_LEAF_NEW_PAGES;
	if (leaf->method != HAUL_LEAF_NEW_PAGES && leaf->method != HAUL_LEAF_LONG_VALUES)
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

/* The rows that are left may have changed places, but their keys have not. */
static void
drop_tags(HaulLeaf *leaf)
{
	int first_key = leaf->keys.len;

	drop_prefix(&leaf->tags, leaf->tags.len - leaf->nrows * sizeof(HaulRowTag));
	for (int i = 0; i < leaf->nrows; i++)
		first_key = Min(first_key, tag_of(leaf, i)->keys_offset);
	for (int i = 0; i < leaf->nrows; i++)
		tag_of(leaf, i)->keys_offset -= first_key;
	drop_prefix(&leaf->keys, first_key);
}

int
haul_leaf_flush(HaulLeaf *leaf, bool everything)
{
	MemoryContext old_context = MemoryContextSwitchTo(leaf->common->scratch);
	char *rows;
	int stored = 0;

	leaf->common->position->line = 0;
	if (leaf->method == HAUL_LEAF_TOAST && leaf->nrows > 0)
		consider_long_values(leaf);
	if (leaf->method == HAUL_LEAF_LONG_VALUES && leaf->rows.len > leaf->shortened_len)
		store_long_values(leaf);

	rows = leaf->rows.data;
	if (leaf->indexes != NULL && leaf->nrows > 0)
		haul_indexing_before_rows(leaf->indexes);
	for (int count = 1; count > 0 && stored < leaf->nrows; stored += count)
	{
		count = store_some(leaf, &rows, stored, everything);
		MemoryContextReset(leaf->common->scratch);
	}
	if (leaf->indexes != NULL)
		haul_indexing_after_rows(leaf->indexes);
	MemoryContextSwitchTo(old_context);

	drop_prefix(&leaf->rows, rows - leaf->rows.data);
	leaf->nrows -= stored;
	leaf->shortened_len = leaf->method == HAUL_LEAF_LONG_VALUES ? leaf->rows.len : 0;
	if (leaf->tags.data != NULL)
		drop_tags(leaf);
	return stored;
}

static void
shrink(const HaulLeaf *leaf, StringInfo buffer)
{
	char *old = buffer->data;

	if (old == NULL)
		return;

	leaf->common->memory_held -= buffer->maxlen - (buffer->len + 1);
	buffer->maxlen = buffer->len + 1;
	buffer->data = MemoryContextAlloc(GetMemoryChunkContext(old), buffer->maxlen);
	memcpy(buffer->data, old, buffer->len);
	pfree(old);
}

void
haul_leaf_shrink(HaulLeaf *leaf)
{
	shrink(leaf, &leaf->rows);
	shrink(leaf, &leaf->tags);
	shrink(leaf, &leaf->keys);
}

void
haul_leaf_finish(HaulLeaf *leaf)
{
	if (leaf->bulk_state != NULL)
		table_finish_bulk_insert(leaf->info->ri_RelationDesc, 0);
}
