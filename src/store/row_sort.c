/*
 * row_sort.c
 *		Sort anything by the columns of a row, keeping equals in the order they came.
 *
 * It passes for an index's key: the columns come first, the row's number stands for
 * its address, and the item is like an included column.  A long item waits in a spool.
 */
#include "postgres.h"

#include "access/detoast.h"

#include "index/sorter.h"
#include "store/row_sort.h"

/* The most for the columns, and for those and an item together. */
#define MAX_KEY_SIZE (BLCKSZ / 2)

/* Ends each key. */
typedef struct Tail
{
	uint32 size;	 /* of the item */
	bool is_spooled; /* if so, its place there comes before this, and else the item */
} Tail;

struct HaulRowSort
{
	List *columns;
	HaulOrder *order;
	HaulKeyShape shape;
	HaulSortBudget *budget;
	HaulSorter *sorter;
	HaulMerge *merge;
	uint64 count;

	HaulSpool *long_items;
	StringInfoData long_item;
	PGAlignedBlock key;
};

HaulRowSort *
haul_row_sort_create(TupleDesc table, List *columns, Size budget)
{
	HaulRowSort *sort = palloc0(sizeof(HaulRowSort));
	AttrNumber numbers[INDEX_MAX_KEYS];

	for (int i = 0; i < list_length(columns); i++)
		numbers[i] = ((HaulSortColumn *) list_nth(columns, i))->column;
	haul_key_shape_of_columns(table, numbers, list_length(columns), &sort->shape);

	sort->columns = columns;
	sort->order = haul_order_of_columns(table, columns);
	sort->budget = haul_sort_budget_create(budget);
	sort->sorter = haul_sorter_create(sort->budget, sort->order, NULL);
	sort->long_items = haul_spool_create();
	initStringInfo(&sort->long_item);
	return sort;
}

static void
get_values(const HaulRowSort *sort, TupleTableSlot *row, Datum *values, bool *isnull)
{
	for (int i = 0; i < list_length(sort->columns); i++)
		values[i] = slot_getattr(
			row, ((HaulSortColumn *) list_nth(sort->columns, i))->column, &isnull[i]);
}

void
haul_row_sort_check(const HaulRowSort *sort, TupleTableSlot *row)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Size size = 0;

	get_values(sort, row, values, isnull);
	for (int i = 0; i < list_length(sort->columns); i++)
	{
		int length = TupleDescAttr(sort->order->desc, i)->attlen;

		if (!isnull[i])
			size += length == -1 ? toast_raw_datum_size(values[i]) : (Size) length;
	}
	if (size > MAX_KEY_SIZE)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("the columns in \"order_by\" take more than %d bytes",
							   MAX_KEY_SIZE),
						errhint("Order by shorter columns.")));
}

/* Returns its size. */
static Size
form_key(HaulRowSort *sort, TupleTableSlot *row)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	IndexTuple key;
	Size size = 0;

	get_values(sort, row, values, isnull);
	if (sort->shape.ncolumns > 0)
		size = haul_key_form(&sort->shape, row->tts_values, row->tts_isnull,
							 sort->key.data);
	if (size > 0)
		return size;

	haul_row_sort_check(sort, row);
	key = index_form_tuple(sort->order->desc, values, isnull);
	size = IndexTupleSize(key);
	memcpy(sort->key.data, key, size);
	pfree(key);
	return size;
}

void
haul_row_sort_add(HaulRowSort *sort, TupleTableSlot *row, const void *item, Size size)
{
	IndexTuple key = (IndexTuple) sort->key.data;
	Size used = form_key(sort, row);
	Tail tail = {size, used + size > MAX_KEY_SIZE};
	int64 place = haul_spool_size(sort->long_items);
	ItemPointerData number;

	if (tail.is_spooled)
	{
		haul_spool_append(sort->long_items, item, size);
		item = &place;
		size = sizeof(place);
	}
	memcpy(sort->key.data + used, item, size);
	memcpy(sort->key.data + used + size, &tail, sizeof(tail));
	key->t_info = (key->t_info & ~INDEX_SIZE_MASK) | (used + size + sizeof(tail));

	/* An offset is never 0. */
	ItemPointerSet(&number, sort->count / MaxOffsetNumber,
				   sort->count % MaxOffsetNumber + 1);
	sort->count++;
	haul_sorter_add(sort->sorter, key, number);
}

void
haul_row_sort_finish(HaulRowSort *sort)
{
	sort->merge = haul_sorter_drain(sort->sorter);
}

const void *
haul_row_sort_next(HaulRowSort *sort)
{
	IndexTuple key = haul_merge_next(sort->merge, 0);
	const Tail *tail;

	if (key == NULL)
		return NULL;

	tail = (Tail *) haul_key_after(key) - 1;
	if (!tail->is_spooled)
		return (const char *) tail - tail->size;

	enlargeStringInfo(&sort->long_item, (int) tail->size);
	haul_spool_read(sort->long_items, ((const int64 *) tail)[-1], sort->long_item.data,
					tail->size);
	return sort->long_item.data;
}

void
haul_row_sort_release(HaulRowSort *sort)
{
	haul_merge_end(sort->merge);
	haul_sort_budget_release(sort->budget);
	haul_spool_close(sort->long_items);
}
