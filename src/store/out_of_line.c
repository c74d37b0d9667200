/*
 * out_of_line.c
 *		Store long values in a table's TOAST table, a page at a time.
 *
 * Only values longer than TOAST lets a whole row be are moved here, since the server
 * would move those whatever else the row holds.  It then has its say on the rest.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/insert.h"
#include "store/out_of_line.h"
#include "store/packed.h"
#include "store/pages.h"
#include "store/toast.h"

/* A row of a TOAST table, up to its third column. */
typedef struct ChunkHead
{
	Oid value;
	int32 number;
} ChunkHead;

#define CHUNK_COLUMNS 3

typedef struct ChunkKey
{
	IndexTupleData header;
	ChunkHead head;
} ChunkKey;

/* Chunks are written once this much is held. */
#define HELD_CHUNKS_SIZE ((HAUL_MAX_EXTENSION - 2) * BLCKSZ)

typedef struct Mover
{
	Relation rel;
	Relation toast;
	Relation *indexes;
	int nindexes;
	int valid_index;
	List *sorters; /* one for each index that takes keys */
	CommandId command;
	BufferAccessStrategy strategy;
	const Bitmapset *compressed;
	StringInfo tuple;
	char *chunks; /* packed */
	char *chunks_end;
} Mover;

bool
haul_out_of_line_suits(Relation rel)
{
	/* Decoding forgets all chunks at the end of each record with rows of the table. */
	return OidIsValid(rel->rd_rel->reltoastrelid) && !OidIsValid(rel->rd_toastoid) &&
		   !RelationIsLogicallyLogged(rel);
}

void
haul_out_of_line_init_room(HaulLongRoom *room)
{
	initStringInfo(&room->tuple);
	initStringInfo(&room->chunks);
}

static void
index_chunk(const Mover *mover, const HaulPackedRow *chunk, ItemPointerData place)
{
	ChunkKey key = {.header.t_info = MAXALIGN(sizeof(ChunkKey))};
	ListCell *cell;

	memcpy(&key.head, haul_packed_data(chunk), sizeof(ChunkHead));
	foreach(cell, mover->sorters)
		haul_sorter_add(lfirst(cell), &key.header, place);
}

/* Keeps those that do not fill a page. */
static void
write_chunks(Mover *mover)
{
	HaulPage pages[HAUL_MAX_EXTENSION];
	char *next = mover->chunks;
	int npages = haul_pages_plan(mover->toast, next, mover->chunks_end, NULL, false,
								 false, pages, HAUL_MAX_EXTENSION);

	if (npages > 0)
		haul_pages_write(mover->toast, mover->command, mover->strategy, pages, npages);
	for (const HaulPage *page = pages; page < pages + npages; page++)
	{
		for (int i = 0; i < page->nrows; i++)
		{
			HaulPackedRow chunk = haul_packed_next(&next);
			ItemPointerData place;

			ItemPointerSet(&place, page->block, FirstOffsetNumber + i);
			index_chunk(mover, &chunk, place);
		}
	}

	memmove(mover->chunks, next, mover->chunks_end - next);
	mover->chunks_end -= next - mover->chunks;
}

/* The server goes on filling one page from call to call. */
static void
insert_last_chunks(Mover *mover)
{
	for (char *next = mover->chunks; next < mover->chunks_end;)
	{
		HaulPackedRow chunk = haul_packed_next(&next);
		HeapTuple tuple = haul_packed_to_tuple(&chunk);

		heap_insert(mover->toast, tuple, mover->command, 0, NULL);
		index_chunk(mover, &chunk, tuple->t_self);
	}
}

static void
add_chunk(Mover *mover, ChunkHead head, const char *bytes, int size)
{
	char *out =
		haul_packed_begin_row(mover->chunks_end, CHUNK_COLUMNS, HEAP_HASVARWIDTH, NULL,
							  (int) sizeof(head) + VARHDRSZ + size);
	varattrib_4b length;

	/* A packed row is not aligned. */
	SET_VARSIZE(&length, VARHDRSZ + size);
	memcpy(out, &head, sizeof(head));
	memcpy(out + sizeof(head), &length, VARHDRSZ);
	out += sizeof(head) + VARHDRSZ;
	memcpy(out, bytes, size);
	mover->chunks_end = haul_packed_end(out + size);
	if (mover->chunks_end - mover->chunks >= HELD_CHUNKS_SIZE)
		write_chunks(mover);
}

/* Returns the pointer that takes the value's place. */
static Datum
move_value(Mover *mover, const char *value)
{
	int size = (int) (VARSIZE(value) - VARHDRSZ);
	char *pointer = palloc(TOAST_POINTER_SIZE);
	struct varatt_external external = {
		.va_rawsize = size + VARHDRSZ,
		.va_extinfo = size,
		.va_valueid = GetNewOidWithIndex(
			mover->toast, RelationGetRelid(mover->indexes[mover->valid_index]), 1),
		.va_toastrelid = RelationGetRelid(mover->toast)};

	if (VARATT_IS_COMPRESSED(value))
	{
		external.va_rawsize = (int32) VARDATA_COMPRESSED_GET_EXTSIZE(value) + VARHDRSZ;
		VARATT_EXTERNAL_SET_SIZE_AND_COMPRESS_METHOD(
			external, size, VARDATA_COMPRESSED_GET_COMPRESS_METHOD(value));
	}

	for (int done = 0, number = 0; done < size; done += (int) TOAST_MAX_CHUNK_SIZE)
		add_chunk(mover, (ChunkHead){external.va_valueid, number++},
				  VARDATA(value) + done, Min(size - done, (int) TOAST_MAX_CHUNK_SIZE));

	SET_VARTAG_EXTERNAL(pointer, VARTAG_ONDISK);
	memcpy(VARDATA_EXTERNAL(pointer), &external, sizeof(external));
	return PointerGetDatum(pointer);
}

static bool
is_long(const Mover *mover, Datum value)
{
	return VARSIZE_ANY(DatumGetPointer(value)) >
		   (Size) RelationGetToastTupleTarget(mover->rel, TOAST_TUPLE_TARGET);
}

static HeapTuple
shorten(Mover *mover, HeapTuple tuple)
{
	TupleDesc desc = RelationGetDescr(mover->rel);
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *isnull = palloc(sizeof(bool) * desc->natts);

	/* These point into other tables. */
	if (HeapTupleHasExternal(tuple))
		return heap_toast_insert_or_update(mover->rel, tuple, NULL, 0);

	heap_deform_tuple(tuple, desc, values, isnull);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (isnull[i] || !haul_toast_comes_first(column) || !is_long(mover, values[i]))
			continue;
		if (!bms_is_member(i, mover->compressed))
			values[i] = haul_toast_try_compression(column, values[i]);
		if (is_long(mover, values[i]))
			values[i] = move_value(mover, DatumGetPointer(values[i]));
	}

	/* As an update to itself, so that the server leaves our pointers alone. */
	tuple = heap_form_tuple(desc, values, isnull);
	return heap_toast_insert_or_update(mover->rel, tuple, tuple, 0);
}

static void
append_row(StringInfo rows, Mover *mover, const HaulPackedRow *row)
{
	HeapTuple tuple;

	enlargeStringInfo(mover->tuple, (int) haul_packed_tuple_room(row));
	tuple = haul_packed_to_tuple_in(row, mover->tuple->data);
	if (haul_packed_tuple_needs_toast(tuple))
		tuple = shorten(mover, tuple);
	if (MAXALIGN(tuple->t_len) > MaxHeapTupleSize)
		haul_toast_report_too_big(mover->rel);

	enlargeStringInfo(rows, (int) (HAUL_PACKED_OVERHEAD + tuple->t_len));
	rows->len =
		(int) (haul_packed_from_tuple(rows->data + rows->len, tuple) - rows->data);
}

/* It would take another session that drew the same OID meanwhile. */
static void
report_duplicate(const HaulBtree *btree, IndexTuple key, ItemPointerData a,
				 ItemPointerData b)
{
	haul_btree_raise_duplicate(btree, key, "that of two long values", false);
}

static void
open_indexes(Mover *mover, HaulSortBudget *budget)
{
	mover->valid_index = toast_open_indexes(mover->toast, RowExclusiveLock,
											&mover->indexes, &mover->nindexes);
	for (int i = 0; i < mover->nindexes; i++)
	{
		HaulBtree *btree = haul_btree_create(mover->toast, mover->indexes[i]);

		btree->report_duplicate = report_duplicate;
		if (btree->info->ii_ReadyForInserts)
			mover->sorters = lappend(mover->sorters,
									 haul_sorter_create(budget, btree->order, btree));
	}
}

static void
close_indexes(const Mover *mover)
{
	ListCell *cell;

	foreach(cell, mover->sorters)
		haul_insert_held_keys(lfirst(cell));
	toast_close_indexes(mover->indexes, mover->nindexes, NoLock);
}

StringInfoData
haul_out_of_line_move(Relation rel, CommandId command, BufferAccessStrategy strategy,
					  HaulLongRoom *room, const Bitmapset *compressed, char *rows,
					  const char *end)
{
	Mover mover = {.rel = rel,
				   .toast = table_open(rel->rd_rel->reltoastrelid, RowExclusiveLock),
				   .command = command,
				   .strategy = strategy,
				   .compressed = compressed,
				   .tuple = &room->tuple};
	MemoryContext per_row = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul long row", ALLOCSET_DEFAULT_SIZES);
	HaulSortBudget *budget =
		haul_sort_budget_create((Size) maintenance_work_mem * 1024);
	MemoryContext old_context;
	StringInfoData result;

	initStringInfo(&result);
	enlargeStringInfo(&room->chunks, HELD_CHUNKS_SIZE + BLCKSZ);
	mover.chunks = mover.chunks_end = room->chunks.data;
	open_indexes(&mover, budget);

	old_context = MemoryContextSwitchTo(per_row);
	while (rows < end)
	{
		HaulPackedRow row = haul_packed_next(&rows);

		append_row(&result, &mover, &row);
		MemoryContextReset(per_row);
	}
	MemoryContextSwitchTo(old_context);

	write_chunks(&mover);
	insert_last_chunks(&mover);
	close_indexes(&mover);
	haul_sort_budget_release(budget);
	table_close(mover.toast, NoLock);
	return result;
}
