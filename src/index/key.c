/*
 * key.c
 *		Make a row's B-tree keys, in any process.
 */
#include "postgres.h"

#include "access/tupmacs.h"

#include "common/compat.h"
#include "index/key.h"

bool
haul_key_shape_of_columns(TupleDesc table, const AttrNumber *columns, int ncolumns,
						  HaulKeyShape *shape)
{
	/* All of it, so that shapes can be compared as bytes. */
	memset(shape, 0, sizeof(HaulKeyShape));
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(table, columns[i] - 1);

		if (attribute->attlen > HAUL_MAX_QUICK_KEY / 2)
			return false;
		shape->columns[i] = (HaulKeyColumn){
			.source = (int16) (columns[i] - 1),
			.length = attribute->attlen,
			.by_value = attribute->attbyval,
			.alignment =
				attribute->attlen < 0 ? 1 : att_align_nominal(1, attribute->attalign)};
	}
	shape->ncolumns = ncolumns;
	return true;
}

bool
haul_key_shape(Relation table, Relation index, HaulKeyShape *shape)
{
	const AttrNumber *columns = index->rd_index->indkey.values;
	int ncolumns = IndexRelationGetNumberOfAttributes(index);
	bool plain = RelationGetIndexPredicate(index) == NIL;

	/* An operator class can store another type, as that for "name" does. */
	for (int i = 0; plain && i < ncolumns; i++)
		plain = columns[i] > 0 &&
				TupleDescAttr(RelationGetDescr(index), i)->attlen ==
					TupleDescAttr(RelationGetDescr(table), columns[i] - 1)->attlen;

	return haul_key_shape_of_columns(RelationGetDescr(table), columns,
									 plain ? ncolumns : 0, shape) &&
		   plain;
}

static pg_noinline int
put_null_bitmap(const HaulKeyShape *shape, const bool *isnull, char *out)
{
	int data_offset = (int) IndexInfoFindDataOffset(INDEX_NULL_MASK);

	memset(out, 0, data_offset);
	out += sizeof(IndexTupleData);
	for (int i = 0; i < shape->ncolumns; i++)
		out[i / BITS_PER_BYTE] |=
			(char) (!isnull[shape->columns[i].source] << i % BITS_PER_BYTE);
	return data_offset;
}

int
haul_key_form(const HaulKeyShape *shape, const Datum *values, const bool *isnull,
			  char *out)
{
	const HaulKeyColumn *end = shape->columns + shape->ncolumns;
	Size size = MAXALIGN(sizeof(IndexTupleData));
	uint16 flags = 0;

	for (const HaulKeyColumn *column = shape->columns; column < end; column++)
		flags |= isnull[column->source] ? INDEX_NULL_MASK : 0;
	if (unlikely(flags != 0))
		size = put_null_bitmap(shape, isnull, out);

	/* Padding is zeroed ahead, since keys are compared as bytes. */
	for (const HaulKeyColumn *column = shape->columns; column < end; column++)
	{
		Datum value = values[column->source];
		int length = column->length;

		if (unlikely(isnull[column->source]))
			continue;

		memset(out + size, 0, MAXIMUM_ALIGNOF);
		size = TYPEALIGN(column->alignment, size);
		if (column->by_value)
			store_att_byval(out + size, value, length);
		else
		{
			const char *bytes = DatumGetPointer(value);

			if (length < 0)
			{
				if (!VARATT_IS_SHORT(bytes) || VARATT_IS_EXTERNAL(bytes))
					return 0;
				length = VARSIZE_SHORT(bytes);
				flags |= INDEX_VAR_MASK;
			}
			memcpy(out + size, bytes, length);
		}

		size += length;
		if (unlikely(size > HAUL_MAX_QUICK_KEY))
			return 0;
	}

	memset(out + size, 0, MAXIMUM_ALIGNOF);
	size = MAXALIGN(size);
	*(IndexTuple) out = (IndexTupleData){.t_info = flags | size};
	return (int) size;
}
