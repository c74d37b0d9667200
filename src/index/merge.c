/*
 * merge.c
 *		Read sorted runs of keys as one.
 */
#include "postgres.h"

#include "access/toast_compression.h"
#include "miscadmin.h"

#include "common/bits.h"
#include "index/merge.h"
#include "index/posting.h"

#define RUN_POSTING_SIZE (BLCKSZ / 4)
#define PREFETCH_DISTANCE 12

typedef struct Cursor
{
	uint64 summary;
	HaulPosting current; /* less the addresses that have been taken */

	/* In memory. */
	char *keys;
	const uint64 *next_entry;
	const uint64 *end_entry;

	/* In a spool. */
	HaulSpoolReader reader;
	const uint8 *blocks;
	BlockNumber nblocks;
	TupleDesc varying; /* the keys', unless each is one value that fits a word */
} Cursor;

struct HaulMerge
{
	const HaulOrder *order;
	const HaulBtree *unique;
	int ncursors;
	Cursor *cursors;

	/* Those that are not at their end, as a binary heap with the least on top. */
	int nactive;
	Cursor **heap;

	PGAlignedBlock output;
};

/* Returns -1 if no key could have that header in so much room. */
static inline int
size_of_varlena(const char *value, int room)
{
	if (room < 1 || VARATT_IS_EXTERNAL(value))
		return -1;
	if (VARATT_IS_SHORT(value))
		return VARSIZE_SHORT(value);
	if (room < VARHDRSZ || VARSIZE(value) < VARHDRSZ ||
		(VARATT_IS_COMPRESSED(value) &&
		 (room < (int) VARHDRSZ_COMPRESSED || VARSIZE(value) < VARHDRSZ_COMPRESSED ||
		  VARDATA_COMPRESSED_GET_COMPRESS_METHOD(value) > TOAST_LZ4_COMPRESSION_ID)))
		return -1;
	return (int) VARSIZE(value);
}

/* What is within a value is trusted, as it is on a page. */
static bool
holds_its_values(TupleDesc desc, IndexTuple key, int size)
{
	int end = (int) IndexInfoFindDataOffset(key->t_info);

	for (int i = 0; i < desc->natts && end <= size; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		int len = column->attlen;

		if (haul_order_is_null(key, i))
			continue;
		if (end == size || (len < 0 && !IndexTupleHasVarwidths(key)))
			return false;
		end = (int) att_align_pointer(end, column->attalign, len, (char *) key + end);
		if (len == -1)
			len = size_of_varlena((char *) key + end, size - end);
		else if (len < 0)
			len = (int) strnlen((char *) key + end, size - end) + 1;
		if (len < 0)
			return false;
		end += len;
	}
	return end <= size;
}

/* The keys of an information file, which is only as sound as its checksum. */
static void
keep_wanted_blocks(Cursor *cursor)
{
	HaulPosting *posting = &cursor->current;
	Size size = IndexTupleSize(posting->key);
	Size used = posting->key_size + (BTreeTupleIsPosting(posting->key) ?
										 posting->ntids * sizeof(ItemPointerData) :
										 0);
	int kept = 0;

	if (unlikely(posting->key_size <= (int) sizeof(IndexTupleData) ||
				 posting->key_size != (int) MAXALIGN(posting->key_size) ||
				 posting->key_size > BLCKSZ / 2 || MAXALIGN(used) != size ||
				 (cursor->varying != NULL &&
				  !holds_its_values(cursor->varying, posting->key, posting->key_size))))
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("an index information file holds a malformed key"),
						errhint("Complete the index with REINDEX.")));

	for (int i = 0; i < posting->ntids; i++)
	{
		BlockNumber block = ItemPointerGetBlockNumberNoCheck(&posting->tids[i]);

		if (block < cursor->nblocks && haul_bit_is_set(cursor->blocks, block))
			posting->tids[kept++] = posting->tids[i];
	}
	posting->ntids = kept;
}

static inline bool
read_next(Cursor *cursor)
{
	do
	{
		IndexTuple tuple = haul_merge_read_run(&cursor->reader);

		if (tuple == NULL)
			return false;
		cursor->current = haul_posting_of(tuple);
		if (cursor->blocks != NULL)
			keep_wanted_blocks(cursor);
	} while (cursor->current.ntids == 0);
	return true;
}

/* Returns false at the run's end. */
static inline bool
advance(Cursor *cursor)
{
	IndexTuple key;

	if (cursor->keys == NULL)
		return read_next(cursor);
	if (cursor->next_entry == cursor->end_entry)
		return false;

	if (cursor->end_entry - cursor->next_entry > PREFETCH_DISTANCE)
		__builtin_prefetch(
			haul_order_key_at(cursor->keys, cursor->next_entry[PREFETCH_DISTANCE]));
	key = haul_order_key_at(cursor->keys, *cursor->next_entry++);
	cursor->current = (HaulPosting){key, (int) IndexTupleSize(key), 1, &key->t_tid};
	return true;
}

static inline int
compare_keys(const HaulMerge *merge, const Cursor *a, const Cursor *b)
{
	if (a->summary != b->summary)
		return a->summary < b->summary ? -1 : 1;
	return haul_order_compare(merge->order, a->current.key, b->current.key);
}

static inline bool
comes_first(const HaulMerge *merge, const Cursor *a, const Cursor *b)
{
	int result;

	if (likely(a->summary != b->summary))
		return a->summary < b->summary;
	result = compare_keys(merge, a, b);
	return result != 0 ? result < 0 :
						 haul_order_address(a->current.tids) <
							 haul_order_address(b->current.tids);
}

static inline int
lesser_child(const HaulMerge *merge, int parent)
{
	int child = 2 * parent + 1;

	return child + (child + 1 < merge->nactive &&
					comes_first(merge, merge->heap[child + 1], merge->heap[child]));
}

static inline void
sift_down(HaulMerge *merge)
{
	Cursor *moving = merge->heap[0];
	int place = 0;

	while (2 * place + 1 < merge->nactive)
	{
		int child = lesser_child(merge, place);

		if (comes_first(merge, moving, merge->heap[child]))
			break;
		merge->heap[place] = merge->heap[child];
		place = child;
	}
	merge->heap[place] = moving;
}

HaulMerge *
haul_merge_begin(const HaulOrder *order, const HaulBtree *unique, int max_runs)
{
	HaulMerge *merge = palloc(sizeof(HaulMerge));

	merge->unique = unique;
	merge->order = order;
	merge->ncursors = merge->nactive = 0;
	merge->cursors = palloc0(sizeof(Cursor) * max_runs);
	merge->heap = palloc(sizeof(Cursor *) * max_runs);
	return merge;
}

static void
activate(HaulMerge *merge, Cursor *cursor)
{
	int place;

	if (!advance(cursor))
		return;

	cursor->summary = haul_order_summary(merge->order, cursor->current.key);
	for (place = merge->nactive++;
		 place > 0 && comes_first(merge, cursor, merge->heap[(place - 1) / 2]);
		 place = (place - 1) / 2)
		merge->heap[place] = merge->heap[(place - 1) / 2];
	merge->heap[place] = cursor;
}

void
haul_merge_add_run(HaulMerge *merge, const HaulRunOfKeys *run)
{
	Cursor *cursor = &merge->cursors[merge->ncursors++];
	TupleDesc desc = merge->order->desc;

	if (desc->natts > 1 || !TupleDescAttr(desc, 0)->attbyval)
		cursor->varying = desc;
	haul_spool_begin_read(&cursor->reader, run->range);
	cursor->blocks = run->blocks;
	cursor->nblocks = run->nblocks;
	activate(merge, cursor);
}

void
haul_merge_add_entries(HaulMerge *merge, char *keys, const uint64 *entries, Size count)
{
	Cursor *cursor = &merge->cursors[merge->ncursors++];

	cursor->keys = keys;
	cursor->next_entry = entries;
	cursor->end_entry = entries + count;
	activate(merge, cursor);
}

/* How many of the top run's addresses, up to "wanted", come before any other run's. */
static inline int
count_next_in_turn(const HaulMerge *merge, int wanted)
{
	const Cursor *top = merge->heap[0];
	int count = Min(top->current.ntids, wanted);

	if (count > 1 && merge->nactive > 1)
	{
		const Cursor *second = merge->heap[lesser_child(merge, 0)];
		uint64 limit = haul_order_address(second->current.tids);

		if (haul_order_address(&top->current.tids[count - 1]) > limit &&
			compare_keys(merge, top, second) == 0)
		{
			for (count = 1; haul_order_address(&top->current.tids[count]) < limit;)
				count++;
		}
	}
	return count;
}

/* Moves up to "wanted" addresses from the top run to "out", and says how many. */
static pg_attribute_always_inline int
take_addresses(HaulMerge *merge, ItemPointer out, int wanted)
{
	Cursor *top = merge->heap[0];
	int count = count_next_in_turn(merge, wanted);

	if (count == 1)
		*out = *top->current.tids;
	else
		memcpy(out, top->current.tids, count * sizeof(ItemPointerData));
	top->current.tids += count;
	top->current.ntids -= count;

	if (top->current.ntids == 0)
	{
		if (!advance(top))
			merge->heap[0] = merge->heap[--merge->nactive];
		else if (merge->nactive > 1)
			top->summary = haul_order_summary(merge->order, top->current.key);
	}
	if (merge->nactive > 1)
		sift_down(merge);
	return count;
}

static inline bool
has_same_bytes(const HaulPosting *posting, IndexTuple key, int key_size)
{
	const uint64 *a = (uint64 *) posting->key;
	const uint64 *b = (uint64 *) key;

	StaticAssertStmt(sizeof(IndexTupleData) == sizeof(uint64), "a header is one word");
	return posting->key_size == key_size &&
		   IndexTupleHasNulls(posting->key) == IndexTupleHasNulls(key) &&
		   (key_size == 2 * sizeof(uint64) ?
				a[1] == b[1] :
				memcmp(a + 1, b + 1, key_size - sizeof(uint64)) == 0);
}

static inline void
check_next_differs(const HaulMerge *merge, IndexTuple key)
{
	const HaulBtree *btree = merge->unique;
	const HaulPosting *next = &merge->heap[0]->current;

	if (unlikely(haul_order_compare(merge->order, key, next->key) == 0) &&
		haul_btree_key_is_unique(btree, key))
		btree->report_duplicate(btree, key, key->t_tid, *next->tids);
}

IndexTuple
haul_merge_next(HaulMerge *merge, int max_posting_size)
{
	IndexTuple tuple = (IndexTuple) merge->output.data;
	ItemPointer tids;
	int key_size;
	int capacity;
	int ntids = 0;

	CHECK_FOR_INTERRUPTS();
	if (merge->nactive == 0)
		return NULL;

	key_size = merge->heap[0]->current.key_size;
	haul_key_copy(tuple, merge->heap[0]->current.key, key_size);
	tids = (ItemPointer) ((char *) tuple + key_size);
	capacity = haul_posting_capacity(key_size, max_posting_size);

	do
		ntids += take_addresses(merge, tids + ntids, capacity - ntids);
	while (ntids < capacity && merge->nactive > 0 &&
		   has_same_bytes(&merge->heap[0]->current, tuple, key_size));
	haul_posting_seal(tuple, key_size, ntids);

	if (merge->unique != NULL && merge->nactive > 0)
		check_next_differs(merge, tuple);
	return tuple;
}

HaulSpoolRange
haul_merge_write(HaulMerge *merge, HaulSpool *spool)
{
	int max_posting_size = merge->unique != NULL ? 0 : RUN_POSTING_SIZE;
	int64 start = haul_spool_size(spool);
	IndexTuple tuple;

	while ((tuple = haul_merge_next(merge, max_posting_size)) != NULL)
		haul_key_copy(haul_spool_extend(spool, IndexTupleSize(tuple)), tuple,
					  IndexTupleSize(tuple));
	return haul_spool_from(spool, start);
}

void
haul_merge_end(HaulMerge *merge)
{
	for (int i = 0; i < merge->ncursors; i++)
	{
		if (merge->cursors[i].keys == NULL)
			haul_spool_end_read(&merge->cursors[i].reader);
	}
	pfree(merge->cursors);
	pfree(merge->heap);
	pfree(merge);
}
