/*
 * packed.h
 *		The form in which rows travel from the parser to the table.
 *
 * A packed row is a heap tuple less the header fields that only the writer can
 * know.  It has the layout of a row in a multi-insert WAL record, so a page's
 * worth of them can be logged from where they lie.
 *
 * A row whose length does not fit that header has 0 there, and its length in
 * the next four bytes.  Such a row always needs TOAST, and so is never logged
 * as it is.
 */
#ifndef HAUL_PACKED_H
#define HAUL_PACKED_H

#include "access/heapam_xlog.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"

#include "value/word.h"

/* What a packed row can take beyond its body. */
#define HAUL_PACKED_OVERHEAD (SizeOfMultiInsertTuple + sizeof(uint32) + 1)

/* The body is what follows a tuple's fixed header: null bitmap, padding, data. */
typedef struct HaulPackedRow
{
	const xl_multi_insert_tuple *header;
	char *body;
	uint32 body_len;
} HaulPackedRow;

/* Finished rows from consecutive lines, all for one leaf. */
typedef struct HaulRows
{
	int leaf;
	int count;
	char *data;
	int size;
	bool needs_toast;

	/* For each row, a key for each of the leaf's B-trees; or none at all. */
	char *keys;
	int keys_size;
} HaulRows;

/* Starts a row at out, and returns where its body goes. */
static inline char *
haul_packed_begin(char *out, uint32 body_len, uint16 infomask2, uint16 infomask,
				  uint8 hoff)
{
	xl_multi_insert_tuple *header = (xl_multi_insert_tuple *) out;

	header->t_infomask2 = infomask2;
	header->t_infomask = infomask | HEAP_XMAX_INVALID;
	header->t_hoff = hoff;
	out += SizeOfMultiInsertTuple;

	if (likely(body_len <= PG_UINT16_MAX))
	{
		header->datalen = (uint16) body_len;
		return out;
	}
	header->datalen = 0;
	memcpy(out, &body_len, sizeof(body_len));
	return out + sizeof(body_len);
}

/* The length of a tuple's header, with its null bitmap if it has one. */
static inline int
haul_packed_header_len(int ncolumns, uint16 infomask)
{
	return (int) MAXALIGN(SizeofHeapTupleHeader +
						  (infomask & HEAP_HASNULL ? BITMAPLEN(ncolumns) : 0));
}

static inline bool
haul_packed_needs_toast(int ncolumns, uint16 infomask, Size data_len)
{
	return haul_packed_header_len(ncolumns, infomask) + data_len >
		   TOAST_TUPLE_THRESHOLD;
}

/* Starts a row and writes its null bitmap; returns where the data goes. */
static inline char *
haul_packed_begin_row(char *out, int ncolumns, uint16 infomask, const bool *isnull,
					  int data_len)
{
	int hoff = haul_packed_header_len(ncolumns, infomask);
	int prefix_len = hoff - (int) SizeofHeapTupleHeader;
	char *body =
		haul_packed_begin(out, prefix_len + data_len, ncolumns, infomask, hoff);

	body[0] = 0;
	if (infomask & HEAP_HASNULL)
	{
		int i = 0;

		/* The multiplication gathers the lowest bit of each byte in the top one. */
		memset(body, 0, prefix_len);
		for (; i + BITS_PER_BYTE <= ncolumns; i += BITS_PER_BYTE)
			body[i / BITS_PER_BYTE] =
				(char) ~(haul_word_load((const char *) isnull + i) *
							 UINT64CONST(0x0102040810204080) >>
						 56);
		for (; i < ncolumns; i++)
			body[i / BITS_PER_BYTE] |= (char) (!isnull[i] << i % BITS_PER_BYTE);
	}
	return body + prefix_len;
}

/* Given the end of a row's body, returns where the next row starts. */
static inline char *
haul_packed_end(char *body_end)
{
	*body_end = 0;
	return (char *) SHORTALIGN(body_end);
}

static inline bool
haul_packed_tuple_needs_toast(HeapTuple tuple)
{
	return tuple->t_len > TOAST_TUPLE_THRESHOLD || HeapTupleHasExternal(tuple);
}

/*
 * Returns where the next row starts.  The visibility bits are dropped: with them,
 * heap_form_tuple() may mark a tuple as a composite datum, which no page may hold.
 */
static inline char *
haul_packed_from_tuple(char *out, HeapTuple tuple)
{
	HeapTupleHeader header = tuple->t_data;
	uint32 body_len = tuple->t_len - SizeofHeapTupleHeader;

	out = haul_packed_begin(out, body_len, header->t_infomask2 & ~HEAP2_XACT_MASK,
							header->t_infomask & ~HEAP_XACT_MASK, header->t_hoff);
	memcpy(out, header->t_bits, body_len);
	return haul_packed_end(out + body_len);
}

/* Reads the row at *rows, and advances that to the next. */
static inline HaulPackedRow
haul_packed_next(char **rows)
{
	HaulPackedRow row = {.header = (xl_multi_insert_tuple *) *rows,
						 .body = *rows + SizeOfMultiInsertTuple};

	row.body_len = row.header->datalen;
	if (unlikely(row.body_len == 0))
	{
		memcpy(&row.body_len, row.body, sizeof(row.body_len));
		row.body += sizeof(row.body_len);
	}
	*rows = (char *) SHORTALIGN(row.body + row.body_len);
	return row;
}

static inline uint32
haul_packed_tuple_len(const HaulPackedRow *row)
{
	return SizeofHeapTupleHeader + row->body_len;
}

/* Where the first column's value is. */
static inline char *
haul_packed_data(const HaulPackedRow *row)
{
	return row->body + (row->header->t_hoff - SizeofHeapTupleHeader);
}

/* Fills in all of a tuple but its transaction fields and its own address. */
static inline void
haul_packed_unpack(const HaulPackedRow *row, HeapTupleHeader tuple)
{
	tuple->t_infomask2 = row->header->t_infomask2;
	tuple->t_infomask = row->header->t_infomask;
	tuple->t_hoff = row->header->t_hoff;
	memcpy(tuple->t_bits, row->body, row->body_len);
}

static inline Size
haul_packed_tuple_room(const HaulPackedRow *row)
{
	return HEAPTUPLESIZE + haul_packed_tuple_len(row);
}

/* The room must be aligned. */
static inline HeapTuple
haul_packed_to_tuple_in(const HaulPackedRow *row, void *room)
{
	HeapTuple tuple = room;

	memset(tuple, 0, HEAPTUPLESIZE + SizeofHeapTupleHeader);
	tuple->t_len = haul_packed_tuple_len(row);
	tuple->t_data = (HeapTupleHeader) ((char *) tuple + HEAPTUPLESIZE);
	ItemPointerSetInvalid(&tuple->t_self);
	haul_packed_unpack(row, tuple->t_data);
	return tuple;
}

/* A row for a slot or a table, but not one that can pass for a composite datum. */
static inline HeapTuple
haul_packed_to_tuple(const HaulPackedRow *row)
{
	return haul_packed_to_tuple_in(row, palloc(haul_packed_tuple_room(row)));
}

#endif /* HAUL_PACKED_H */
