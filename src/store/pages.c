/*
 * pages.c
 *		Put packed rows on new pages at the end of a heap.
 *
 * The pages and their WAL are those that a multi-insert into empty pages would
 * give, so recovery, standbys and logical decoding need to know nothing about
 * us.  Only pages that nobody has used are written.  They cannot be marked
 * all-visible, so the visibility map never has to change.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/catalog.h"
#include "pgstat.h"
#include "storage/predicate.h"

#include "common/compat.h"
#include "store/packed.h"
#include "store/pages.h"

/*
 * A gap this large at the end of a page is worth taking a row out of turn for,
 * as the server does through the free space map.  Shorter rows never leave one,
 * and so stay in order.
 */
#define GAP_WORTH_FILLING (BLCKSZ / 32)
#define MAX_ROWS_AHEAD 8

bool
haul_pages_suit(Relation rel)
{
	/* A table that decoding reads as a catalog needs command IDs logged too. */
	return rel->rd_tableam == GetHeapamTableAmRoutine() &&
		   !RelationIsUsedAsCatalogTable(rel);
}

/* The room that the next row takes on a page.  Advances *rows. */
static inline int
measure_next(char **rows)
{
	HaulPackedRow row = haul_packed_next(rows);

	return (int) (MAXALIGN(haul_packed_tuple_len(&row)) + sizeof(ItemIdData));
}

/* Moves the size bytes at "from" back to "to", and those in between up. */
static void
move_ahead(void *to, void *from, Size size)
{
	char moved[BLCKSZ];

	memcpy(moved, from, size);
	memmove((char *) to + size, to, (char *) from - (char *) to);
	memcpy(to, moved, size);
}

/* Brings one of the next few rows that fits in "room" to the front, if any does. */
static pg_noinline bool
fill_gap(char *rows, const char *end, HaulRowTag *tags, int room)
{
	char *next = rows;

	for (int i = 0; i < MAX_ROWS_AHEAD && next < end; i++)
	{
		char *row = next;

		if (measure_next(&next) <= room)
		{
			move_ahead(rows, row, next - row);
			if (tags != NULL)
				move_ahead(tags, tags + i, sizeof(HaulRowTag));
			return true;
		}
	}
	return false;
}

int
haul_pages_plan(Relation rel, char *rows, const char *end, HaulRowTag *tags,
				bool partial, bool in_order, HaulPage *pages, int max_pages)
{
	int usable = BLCKSZ - SizeOfPageHeaderData -
				 RelationGetTargetPageFreeSpace(rel, HEAP_DEFAULT_FILLFACTOR);
	int npages = 0;

	while (rows < end && npages < max_pages)
	{
		HaulPage page = {.rows = rows};

		/* Each row takes more room than would let a page run out of line pointers. */
		for (int room = usable; rows < end;)
		{
			char *next = rows;
			int needed = measure_next(&next);

			if (likely(needed <= room) || page.nrows == 0)
			{
				room -= needed;
				rows = next;
				page.nrows++;
			}
			else if (room < GAP_WORTH_FILLING || in_order ||
					 !fill_gap(rows, end, tags ? tags + page.nrows : NULL, room))
				break;
		}

		if (rows == end && !partial)
			break;
		if (tags != NULL)
			tags += page.nrows;
		page.rows_end = rows;
		pages[npages++] = page;
	}
	return npages;
}

/* Returns the end of the last row, without its padding. */
static char *
fill_page(Page page, const HaulPage *contents, TransactionId xid, CommandId command)
{
	PageHeader header = (PageHeader) page;
	HeapTupleHeaderData common = {0};
	HaulPackedRow row = {0};
	char *rows = contents->rows;
	int upper = BLCKSZ;

	HeapTupleHeaderSetXmin(&common, xid);
	HeapTupleHeaderSetCmin(&common, command);
	ItemPointerSet(&common.t_ctid, contents->block, FirstOffsetNumber);

	PageInit(page, BLCKSZ, 0);
	for (int i = 0; i < contents->nrows; i++)
	{
		HeapTupleHeader tuple;
		ItemIdData item;

		row = haul_packed_next(&rows);
		upper -= (int) MAXALIGN(haul_packed_tuple_len(&row));
		ItemIdSetNormal(&item, upper, haul_packed_tuple_len(&row));
		header->pd_linp[i] = item;

		tuple = (HeapTupleHeader) (page + upper);
		memcpy(tuple, &common, offsetof(HeapTupleHeaderData, t_ctid.ip_posid));
		tuple->t_ctid.ip_posid = FirstOffsetNumber + i;
		haul_packed_unpack(&row, tuple);
	}
	header->pd_lower += contents->nrows * sizeof(ItemIdData);
	header->pd_upper = upper;
	return row.body + row.body_len;
}

static XLogRecPtr
log_page(Relation rel, Buffer buffer, const HaulPage *contents, const char *rows_end)
{
	/* Logical decoding needs the rows themselves; it does not read page images. */
	bool decoded = RelationIsLogicallyLogged(rel);
	xl_heap_multi_insert record = {0};

	record.flags =
		XLH_INSERT_LAST_IN_MULTI | (decoded ? XLH_INSERT_CONTAINS_NEW_TUPLE : 0);
	record.ntuples = contents->nrows;

	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfHeapMultiInsert);
	XLogRegisterBuffer(0, buffer,
					   REGBUF_STANDARD | REGBUF_WILL_INIT |
						   (decoded ? REGBUF_KEEP_DATA : 0));
	XLogRegisterBufData(0, contents->rows, (int) (rows_end - contents->rows));
	XLogSetRecordFlags(XLOG_INCLUDE_ORIGIN);
	return XLogInsert(RM_HEAP2_ID, XLOG_HEAP2_MULTI_INSERT | XLOG_HEAP_INIT_PAGE);
}

/* Returns false if another session has got to the page first.  Drops the pin. */
static bool
write_page(Relation rel, Buffer buffer, HaulPage *contents, TransactionId xid,
		   CommandId command)
{
	Page page = BufferGetPage(buffer);
	bool unused;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	unused = PageIsNew(page);
	if (unused)
	{
		char *rows_end;

		contents->block = BufferGetBlockNumber(buffer);
		START_CRIT_SECTION();
		rows_end = fill_page(page, contents, xid, command);
		MarkBufferDirty(buffer);
		if (RelationNeedsWAL(rel))
		{
			/* Apart, since on 15 PageSetLSN() evaluates its argument twice. */
			XLogRecPtr end_of_record = log_page(rel, buffer, contents, rows_end);

			PageSetLSN(page, end_of_record);
		}
		END_CRIT_SECTION();
	}
	UnlockReleaseBuffer(buffer);
	return unused;
}

void
haul_pages_write(Relation rel, CommandId command, BufferAccessStrategy strategy,
				 HaulPage *pages, int npages)
{
	TransactionId xid = GetCurrentTransactionId();
	int nrows = 0;

	for (int done = 0; done < npages;)
	{
		Buffer buffers[HAUL_MAX_EXTENSION];
		int nbuffers;

		CHECK_FOR_INTERRUPTS();
		nbuffers = haul_compat_extend(rel, strategy, npages - done, buffers);
		for (int i = 0; i < nbuffers; i++)
		{
			if (write_page(rel, buffers[i], &pages[done], xid, command))
				nrows += pages[done++].nrows;
		}
	}

	/* Wakes the WAL writer, so that another process waits for the disk. */
	if (RelationNeedsWAL(rel))
		XLogSetAsyncXactLSN(XactLastRecEnd);

	/* After the rows are in place, or a scan that began meanwhile would be missed. */
	CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
	pgstat_count_heap_insert(rel, nrows);
}
