/*
 * nulls.c
 *		Find the NULLs in one column of a group of records, without decoding them.
 *
 * Where NULLs come at random, each branch on whether a field is one costs more than
 * parsing it would.  Formats and options have many ways to say NULL, but a column
 * mostly keeps to one, and equal fields mean the same.  So one that was found to be
 * NULL is kept, and the rest are compared with it, which takes no such branch.
 */
#include "postgres.h"

#include "format/nulls.h"
#include "format/scalar.h"

StaticAssertDecl(sizeof(HaulField) == offsetof(HaulField, len) + sizeof(uint64),
				 "all of a field but its data is compared as one word");

static inline uint64
shape_of(const HaulField *field)
{
	return haul_word_load((const char *) field + offsetof(HaulField, len));
}

static inline const HaulField *
field_of(const HaulCells *cells, int row)
{
	return &cells->fields[(Size) row * cells->fields_stride];
}

/* Other rows' fields may be stale, but their data is not looked at. */
static inline uint64
find_empty(uint64 shape, const HaulCells *cells, uint64 rows)
{
	Size stride = cells->fields_stride;
	uint64 found = 0;

	for (Size end = (pg_leftmost_one_pos64(rows) + 1) * stride; end > 0; end -= stride)
		found = 2 * found + (shape_of(&cells->fields[end - stride]) == shape);
	return found & rows;
}

uint64
haul_nulls_find_usual(const HaulUsualNull *usual, const HaulCells *cells, uint64 rows)
{
	int len = usual->field.len;
	uint64 shape = shape_of(&usual->field);
	uint64 start = haul_word_load(usual->bytes);
	uint64 within = haul_word_first_mask(Min(len, 8));
	uint64 nulls = 0;

	if (!usual->is_known || rows == 0)
		return 0;
	if (len == 0)
		return find_empty(shape, cells, rows);

	for (; rows != 0; rows &= rows - 1)
	{
		int row = pg_rightmost_one_pos64(rows);
		const HaulField *field = field_of(cells, row);
		uint64 difference = (shape_of(field) ^ shape) |
							((haul_word_load(field->data) ^ start) & within);

		nulls |= (uint64) (difference == 0) << row;
	}

	for (rows = len > 8 ? nulls : 0; rows != 0; rows &= rows - 1)
	{
		int row = pg_rightmost_one_pos64(rows);

		nulls ^= (uint64) (memcmp(field_of(cells, row)->data, usual->bytes, len) != 0)
				 << row;
	}
	return nulls;
}

static bool
is_null(const HaulDecoder *decoder, HaulField field)
{
	const HaulFieldFormat *format = decoder->format;

	if (format->scalar.kind == HAUL_KIND_DELIMITED)
	{
		if (!haul_field_is_marker(&field, format->null_marker))
			return false;
		if (field.quoted)
			return format->force_null && field.len == 0;
		return !format->force_not_null && haul_field_is_ascii(&field) &&
			   (field.len == 0 || decoder->charset.conversion_to_utf8 == NULL);
	}

	if (field.pending != 0 || format->repetition.ndims > 0)
		return field.pending == HAUL_FIELD_ABSENT;
	return haul_scalar_prepare(&format->scalar, &field) ||
		   (field.len == 0 && format->scalar.kind == HAUL_KIND_CHARACTERS &&
			haul_field_is_marker(&field, format->null_marker));
}

uint64
haul_nulls_find_others(HaulUsualNull *usual, const HaulDecoder *decoder,
					   const HaulCells *cells, uint64 rows, uint64 found)
{
	uint64 nulls = 0;

	for (; rows != 0; rows &= rows - 1)
	{
		int row = pg_rightmost_one_pos64(rows);

		nulls |= (uint64) is_null(decoder, *field_of(cells, row)) << row;
	}

	/* A column that has no NULLs is spared the search. */
	if (nulls == 0)
		usual->is_known = found != 0;
	else if (pg_popcount64(nulls) >= pg_popcount64(found))
	{
		usual->field = *field_of(cells, pg_rightmost_one_pos64(nulls));
		usual->is_known = usual->field.len <= HAUL_MAX_USUAL_NULL_LEN;
		if (usual->is_known)
			memcpy(usual->bytes, usual->field.data, usual->field.len);
	}
	return nulls;
}
