/*
 * toast.c
 *		Foresee what TOAST will make of a row.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/toast_internals.h"
#include "catalog/pg_type.h"
#include "utils/rel.h"

#include "common/compat.h"
#include "store/packed.h"
#include "store/toast.h"

/* The server leaves a value alone if it is no larger than this. */
#define SMALL_VALUE MAXALIGN(TOAST_POINTER_SIZE)

static inline Size
size_of(Datum value)
{
	return VARSIZE_ANY(DatumGetPointer(value));
}

Datum
haul_toast_try_compression(Form_pg_attribute column, Datum value)
{
	Datum compressed;

	if (column->attstorage == TYPSTORAGE_EXTERNAL ||
		VARATT_IS_COMPRESSED(DatumGetPointer(value)) ||
		VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		return value;

	compressed = toast_compress_datum(value, column->attcompression);
	return DatumGetPointer(compressed) != NULL ? compressed : value;
}

bool
haul_toast_comes_first(Form_pg_attribute column)
{
	return column->attstorage == TYPSTORAGE_EXTENDED ||
		   column->attstorage == TYPSTORAGE_EXTERNAL;
}

/* The largest value that TOAST turns to first and that is not in "tried", or -1. */
static int
largest_value(TupleDesc desc, const Datum *values, const bool *isnull,
			  const Bitmapset *tried)
{
	Size largest_size = SMALL_VALUE;
	int largest = -1;

	for (int i = 0; i < desc->natts; i++)
	{
		if (!isnull[i] && haul_toast_comes_first(TupleDescAttr(desc, i)) &&
			!bms_is_member(i, tried) && size_of(values[i]) > largest_size)
		{
			largest = i;
			largest_size = size_of(values[i]);
		}
	}
	return largest;
}

void
haul_toast_compress(TupleDesc desc, Datum *values, const bool *isnull, int size,
					int room)
{
	Bitmapset *tried = NULL;
	int index;

	while (size > room && (index = largest_value(desc, values, isnull, tried)) >= 0)
	{
		int new_size;

		tried = bms_add_member(tried, index);
		size -= (int) size_of(values[index]);
		values[index] =
			haul_toast_try_compression(TupleDescAttr(desc, index), values[index]);
		new_size = (int) size_of(values[index]);
		size += new_size > room ? (int) TOAST_POINTER_SIZE : new_size;
	}
}

/*
 * Where a value ends that starts at "offset", once it has shrunk all it can.  Unless
 * "exact", this compresses nothing and assumes the worst.
 */
static Size
shrunk_end(Size offset, Form_pg_attribute column, Datum value, bool exact)
{
	if (column->attstorage != TYPSTORAGE_PLAIN)
	{
		const char *bytes = DatumGetPointer(value);
		Size size = VARATT_CAN_MAKE_SHORT(bytes) ? VARATT_CONVERTED_SHORT_SIZE(bytes) :
												   size_of(value);

		if (size <= SMALL_VALUE && !VARATT_IS_COMPRESSED(bytes))
			return offset + size;
		if (!exact)
			return offset + MAXIMUM_ALIGNOF + SMALL_VALUE;

		value = haul_toast_try_compression(column, value);
		if (size_of(value) > SMALL_VALUE)
			return offset + TOAST_POINTER_SIZE;
	}

	offset = att_align_nominal(offset, column->attalign);
	return att_addlength_datum(offset, column->attlen, value);
}

static Size
shrunk_size(TupleDesc desc, const Datum *values, const bool *isnull, bool exact)
{
	uint16 infomask = 0;
	Size size = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		if (isnull[i])
			infomask = HEAP_HASNULL;
		else
			size = shrunk_end(size, TupleDescAttr(desc, i), values[i], exact);
	}
	return haul_packed_header_len(desc->natts, infomask) + size;
}

bool
haul_toast_row_fits(TupleDesc desc, const Datum *values, const bool *isnull)
{
	return shrunk_size(desc, values, isnull, false) <= MaxHeapTupleSize ||
		   shrunk_size(desc, values, isnull, true) <= MaxHeapTupleSize;
}

void
haul_toast_report_too_big(Relation rel)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		 errmsg("the row is too big for a page of table \"%s\"",
				RelationGetRelationName(rel)),
		 errhint(
			 "Short values, values of fixed length, and those of columns with storage PLAIN, cannot be moved out of line.")));
}
