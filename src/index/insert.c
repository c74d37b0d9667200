/*
 * insert.c
 *		Add sorted keys to a B-tree that others are using.
 *
 * One descent finds a leaf, and all the keys that belong there and fit go in under
 * one lock.  Anything harder is left to the server's own insertion: a full page, a
 * key that a unique index seems to have, an address inside an existing posting list.
 * So no page is ever split here, and no tuple leaves its page.
 *
 * For a unique key the leaf is the first on which the key could be, and locking that
 * one is how the server's insertions exclude each other too.
 */
#include "postgres.h"

#include "access/nbtxlog.h"
#include "access/xloginsert.h"
#include "storage/predicate.h"

#include "common/compat.h"
#include "index/insert.h"
#include "index/posting.h"

/* Keys are read ahead, as no file should be read while a page is locked. */
#define WINDOW_SIZE (8 * BLCKSZ)

/* From so many new tuples on, an image of the page is the cheaper log record. */
#define MANY_TUPLES 64

typedef struct Insertion
{
	const HaulBtree *btree;
	HaulMerge *keys;
	int posting_limit;

	char *window;
	char *next;
	char *end;

	/* What is about to go on the locked leaf, and where among its present tuples. */
	int count;
	IndexTuple tuples[MaxIndexTuplesPerPage];
	OffsetNumber places[MaxIndexTuplesPerPage];
	PGAlignedBlock part; /* a tuple with the first few addresses of a longer one */
} Insertion;

typedef enum Obstacle
{
	OBSTACLE_NONE,
	OBSTACLE_OTHER_PAGE,
	OBSTACLE_NO_ROOM,
	OBSTACLE_SAME_KEY /* in a unique index, or with addresses on both sides of ours */
} Obstacle;

/* Returns false if no key is left. */
static bool
fill_window(Insertion *insertion)
{
	Size kept = insertion->end - insertion->next;
	IndexTuple tuple;

	if (kept >= BLCKSZ)
		return true;

	insertion->next = memmove(insertion->window, insertion->next, kept);
	insertion->end = insertion->next + kept;
	while (insertion->end < insertion->window + WINDOW_SIZE - BLCKSZ &&
		   (tuple = haul_merge_next(insertion->keys, insertion->posting_limit)) != NULL)
	{
		haul_key_copy(insertion->end, tuple, IndexTupleSize(tuple));
		insertion->end += IndexTupleSize(tuple);
	}
	return insertion->next < insertion->end;
}

/* Takes the first few addresses off the next tuple, and returns them as a tuple. */
static IndexTuple
take_part(Insertion *insertion, int ntids)
{
	HaulPosting whole = haul_posting_of((IndexTuple) insertion->next);
	IndexTuple part = (IndexTuple) insertion->part.data;
	char *after = insertion->next + IndexTupleSize(whole.key);
	Size rest_size = (whole.ntids - ntids) * sizeof(ItemPointerData);

	memcpy(part, whole.key, whole.key_size);
	memcpy((char *) part + whole.key_size, whole.tids, ntids * sizeof(ItemPointerData));
	haul_posting_seal(part, whole.key_size, ntids);

	/* What is left must still end where the tuple after it starts. */
	insertion->next = after;
	if (rest_size > 0)
	{
		memmove(whole.tids, whole.tids + ntids, rest_size);
		haul_posting_seal(whole.key, whole.key_size, whole.ntids - ntids);
		insertion->next -= IndexTupleSize(whole.key);
		memmove(insertion->next, whole.key, IndexTupleSize(whole.key));
	}
	return part;
}

static inline IndexTuple
tuple_at(Page page, OffsetNumber offset)
{
	return (IndexTuple) PageGetItem(page, PageGetItemId(page, offset));
}

static inline uint64
first_address(IndexTuple tuple)
{
	return haul_order_address(BTreeTupleGetHeapTID(tuple));
}

static inline uint64
last_address(IndexTuple tuple)
{
	return haul_order_address(BTreeTupleGetMaxHeapTID(tuple));
}

/* What a high key has been truncated to lack counts as less than any value. */
static Obstacle
check_high_key(const HaulBtree *btree, Page page, IndexTuple tuple, bool unique)
{
	IndexTuple high_key = tuple_at(page, P_HIKEY);
	int result = haul_order_compare_columns(btree->order, tuple, high_key, 0,
											BTreeTupleGetNAtts(high_key, btree->index));

	if (result < 0)
		return OBSTACLE_NONE;
	if (result > 0 || BTreeTupleGetHeapTID(high_key) == NULL ||
		(!unique && first_address(tuple) > first_address(high_key)))
		return OBSTACLE_OTHER_PAGE;
	return unique || last_address(tuple) > first_address(high_key) ? OBSTACLE_SAME_KEY :
																	 OBSTACLE_NONE;
}

/* Advances *place to the first of the page's tuples that must follow this one. */
static Obstacle
find_place(const HaulBtree *btree, Page page, IndexTuple tuple, OffsetNumber *place)
{
	bool unique = btree->info->ii_Unique && haul_btree_key_is_unique(btree, tuple);
	OffsetNumber low = *place;
	OffsetNumber high = PageGetMaxOffsetNumber(page) + 1;

	/* A tuple that is in the way is on neither side, so the search must meet it. */
	while (low < high)
	{
		OffsetNumber middle = low + (high - low) / 2;
		IndexTuple other = tuple_at(page, middle);
		int result = haul_order_compare(btree->order, tuple, other);

		if (result == 0 && !unique)
			result = (first_address(tuple) > last_address(other)) -
					 (last_address(tuple) < first_address(other));
		if (result == 0)
			return OBSTACLE_SAME_KEY;

		if (result > 0)
			low = middle + 1;
		else
			high = middle;
	}

	*place = low;
	if (low <= PageGetMaxOffsetNumber(page) || P_RIGHTMOST(BTPageGetOpaque(page)))
		return OBSTACLE_NONE;
	return check_high_key(btree, page, tuple, unique);
}

/* Chooses tuples for the page, and returns what keeps out the one after them. */
static Obstacle
plan_additions(Insertion *insertion, Page page)
{
	OffsetNumber place = P_FIRSTDATAKEY(BTPageGetOpaque(page));
	int room = (int) PageGetFreeSpace(page);

	for (insertion->count = 0; insertion->next < insertion->end;)
	{
		IndexTuple tuple = (IndexTuple) insertion->next;
		HaulPosting posting = haul_posting_of(tuple);
		int size = (int) IndexTupleSize(tuple);
		Obstacle obstacle = find_place(insertion->btree, page, tuple, &place);

		if (obstacle != OBSTACLE_NONE)
			return obstacle;
		if (posting.key_size > room)
			return OBSTACLE_NO_ROOM;

		insertion->places[insertion->count] = place;
		if (size > room)
		{
			insertion->tuples[insertion->count++] =
				take_part(insertion, haul_posting_capacity(posting.key_size, room));
			return OBSTACLE_NO_ROOM;
		}
		insertion->tuples[insertion->count++] = tuple;
		insertion->next += size;
		room -= size + (int) sizeof(ItemIdData);
	}
	return OBSTACLE_NONE;
}

static void
log_tuple(Buffer buffer, IndexTuple tuple, OffsetNumber offset)
{
	xl_btree_insert record = {.offnum = offset};
	XLogRecPtr end_of_record;

	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfBtreeInsert);
	XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
	XLogRegisterBufData(0, (char *) tuple, (int) IndexTupleSize(tuple));
	end_of_record = XLogInsert(RM_BTREE_ID, XLOG_BTREE_INSERT_LEAF);
	PageSetLSN(BufferGetPage(buffer), end_of_record);
}

static void
apply_additions(const Insertion *insertion, Buffer buffer)
{
	Relation index = insertion->btree->index;
	bool logged = RelationNeedsWAL(index);
	bool as_image = insertion->count >= MANY_TUPLES;

	CheckForSerializableConflictIn(index, NULL, BufferGetBlockNumber(buffer));

	START_CRIT_SECTION();
	MarkBufferDirty(buffer);
	for (int i = 0; i < insertion->count; i++)
	{
		IndexTuple tuple = insertion->tuples[i];
		OffsetNumber offset = insertion->places[i] + i;

		if (PageAddItem(BufferGetPage(buffer), (Item) tuple, IndexTupleSize(tuple),
						offset, false, false) == InvalidOffsetNumber)
			elog(PANIC, "could not add a tuple to block %u of index \"%s\"",
				 BufferGetBlockNumber(buffer), RelationGetRelationName(index));
		if (logged && !as_image)
			log_tuple(buffer, tuple, offset);
	}
	if (logged && as_image)
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
}

static Obstacle
add_to_leaf(Insertion *insertion)
{
	const HaulBtree *btree = insertion->btree;
	BTScanInsert key = _bt_mkscankey(btree->index, (IndexTuple) insertion->next);
	Obstacle obstacle;
	Buffer buffer;

	if (btree->info->ii_Unique && !key->anynullkeys)
		key->scantid = NULL;
	buffer = haul_compat_find_leaf(btree->table, btree->index, key, BT_WRITE);
	pfree(key);

	obstacle = plan_additions(insertion, BufferGetPage(buffer));
	if (insertion->count > 0)
		apply_additions(insertion, buffer);
	_bt_relbuf(btree->index, buffer);

	/*
	 * Only a faulty comparison could disown the leaf; going round again would not end.
	 */
	return insertion->count == 0 && obstacle == OBSTACLE_OTHER_PAGE ?
			   OBSTACLE_SAME_KEY :
			   obstacle;
}

static void
add_by_server(Insertion *insertion, Obstacle obstacle)
{
	const HaulBtree *btree = insertion->btree;
	int ntids = obstacle == OBSTACLE_NO_ROOM ?
					1 :
					haul_posting_of((IndexTuple) insertion->next).ntids;

	while (ntids-- > 0)
	{
		IndexTuple tuple = take_part(insertion, 1);
		ItemPointerData other;

		/* The server would not say where the other row is. */
		if (obstacle == OBSTACLE_SAME_KEY && haul_btree_key_is_unique(btree, tuple) &&
			haul_btree_find_row(btree, tuple, &other))
			btree->report_duplicate(btree, tuple, other, tuple->t_tid);

		_bt_doinsert(btree->index, tuple,
					 btree->info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO,
					 btree->gets_versions, btree->table);
	}
}

void
haul_insert_keys(const HaulBtree *btree, HaulMerge *keys)
{
	Insertion *insertion = palloc(sizeof(Insertion));
	bool ordered_by_address;
	bool all_equal_image;

	/* An index from before PostgreSQL 12, kept by pg_upgrade, is neither. */
	_bt_metaversion(btree->index, &ordered_by_address, &all_equal_image);

	insertion->btree = btree;
	insertion->keys = keys;
	insertion->posting_limit = haul_posting_limit(btree->index, all_equal_image);
	insertion->next = insertion->end = insertion->window = palloc(WINDOW_SIZE);

	while (fill_window(insertion))
	{
		Obstacle obstacle =
			ordered_by_address ? add_to_leaf(insertion) : OBSTACLE_SAME_KEY;

		CHECK_FOR_INTERRUPTS();
		if (obstacle == OBSTACLE_NO_ROOM || obstacle == OBSTACLE_SAME_KEY)
			add_by_server(insertion, obstacle);
	}
	pfree(insertion->window);
	pfree(insertion);
}

void
haul_insert_held_keys(HaulSorter *sorter)
{
	HaulMerge *keys;

	if (sorter->count == 0 && sorter->runs == NIL)
		return;
	sorter->has_guessed = true;
	keys = haul_sorter_drain(sorter);
	haul_insert_keys(sorter->btree, keys);
	haul_merge_end(keys);
}
