/*
 * elements.c
 *		Set, add and delete the elements of an array, any number at a time.
 *
 * Deleted elements leave one gap, which moves to wherever the next is deleted.  So a
 * sweep in either direction takes time by the array's length, and not by its square.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "keyed/elements.h"

#define MIN_CAPACITY 16

struct HaulElements
{
	Oid type;
	int16 length;
	bool by_value;
	char alignment;

	bool isnull;
	int lower_bound;
	Datum *values;
	bool *nulls;
	int used; /* with the gap */
	int capacity;
	int gap_start;
	int gap_len;
};

HaulElements *
haul_elements_open(Oid element_type, Datum array, bool isnull)
{
	HaulElements *elements = palloc(sizeof(HaulElements));
	ArrayType *source =
		isnull ? construct_empty_array(element_type) : DatumGetArrayTypeP(array);

	if (ARR_NDIM(source) > 1)
		ereport(ERROR,
				(errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				 errmsg("cannot change one element of an array with %d dimensions",
						ARR_NDIM(source)),
				 errhint("Send the whole array.")));

	*elements =
		(HaulElements){.type = element_type,
					   .isnull = isnull,
					   .lower_bound = ARR_NDIM(source) > 0 ? ARR_LBOUND(source)[0] : 1};
	get_typlenbyvalalign(element_type, &elements->length, &elements->by_value,
						 &elements->alignment);
	deconstruct_array(source, element_type, elements->length, elements->by_value,
					  elements->alignment, &elements->values, &elements->nulls,
					  &elements->used);
	elements->capacity = elements->used;
	return elements;
}

int
haul_elements_count(const HaulElements *elements)
{
	return elements->used - elements->gap_len;
}

static void
move_gap(HaulElements *elements, int start)
{
	int low = Min(start, elements->gap_start);
	Size count = elements->gap_len > 0 ? abs(start - elements->gap_start) : 0;
	int from = start < elements->gap_start ? low : low + elements->gap_len;
	int to = start < elements->gap_start ? low + elements->gap_len : low;

	memmove(elements->values + to, elements->values + from, count * sizeof(Datum));
	memmove(elements->nulls + to, elements->nulls + from, count * sizeof(bool));
	elements->gap_start = start;
}

static void
append(HaulElements *elements, Datum value, bool isnull)
{
	if (elements->used == elements->capacity)
	{
		elements->capacity = Max(2 * elements->capacity, MIN_CAPACITY);
		elements->values =
			repalloc(elements->values, elements->capacity * sizeof(Datum));
		elements->nulls = repalloc(elements->nulls, elements->capacity * sizeof(bool));
	}
	elements->values[elements->used] = value;
	elements->nulls[elements->used++] = isnull;
	elements->isnull = false;
}

bool
haul_elements_change(HaulElements *elements, const HaulElementChange *change, bool pads)
{
	int place = change->index - 1;

	CHECK_FOR_INTERRUPTS();
	if (change->action == HAUL_ELEMENT_ADD)
	{
		append(elements, change->value, change->isnull);
		return true;
	}

	while (pads && change->action == HAUL_ELEMENT_SET &&
		   place >= haul_elements_count(elements))
		append(elements, (Datum) 0, true);
	if (place >= haul_elements_count(elements))
		return pads;

	if (change->action == HAUL_ELEMENT_DELETE)
	{
		move_gap(elements, place);
		elements->gap_len++;
		return true;
	}

	place += place >= elements->gap_start ? elements->gap_len : 0;
	elements->values[place] = change->value;
	elements->nulls[place] = change->isnull;
	return true;
}

Datum
haul_elements_array(HaulElements *elements, bool *isnull)
{
	int count = haul_elements_count(elements);

	*isnull = elements->isnull;
	move_gap(elements, count);
	return PointerGetDatum(construct_md_array(
		elements->values, elements->nulls, 1, &count, &elements->lower_bound,
		elements->type, elements->length, elements->by_value, elements->alignment));
}
