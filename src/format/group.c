/*
 * group.c
 *		Take records a few dozen at a time, so that they can be parsed by columns.
 */
#include "postgres.h"

#include "format/group.h"

/* A group's fields should stay in the cache. */
#define MAX_CELLS 1024

/* In each slice, for values that are far larger than their text. */
#define SPARE_ROOM 1024

void
haul_group_init(HaulGroup *group, const HaulDialect *dialect, int nfields, int ncolumns)
{
	int capacity = Min(Max(MAX_CELLS / Max(nfields, ncolumns), 1), HAUL_MAX_GROUP_ROWS);
	HaulField *fields = palloc0(sizeof(HaulField) * nfields * capacity);

	group->capacity = capacity;
	group->ncolumns = ncolumns;
	group->growth = group->slack = group->nrows = 0;
	group->area = palloc(HAUL_GROUP_AREA_SIZE);
	group->splitter.dialect = dialect;
	group->splitter.offset = group->splitter.text.len = 0;
	if (dialect->framing == HAUL_FRAMING_DELIMITED)
		haul_charset_init(&group->charset, &dialect->encoding);

	for (int i = 0; i < capacity; i++, fields += nfields)
		group->records[i] = (HaulRecord){.fields = fields, .max_fields = nfields};
	group->values = palloc0(sizeof(Datum) * ncolumns * capacity);
	group->isnull = palloc(sizeof(bool) * ncolumns * capacity);
}

void
haul_group_add_column(HaulGroup *group, HaulColumn *column, int field, int number)
{
	column->cells.fields = group->records[0].fields + field;
	column->cells.fields_stride = group->records[0].max_fields;
	column->cells.values = group->values + number;
	column->cells.values_stride = group->ncolumns;
	column->cells.ends = group->ends;

	group->growth = Max(group->growth, column->codec.growth);
	group->slack = Min(group->slack + column->codec.slack, HAUL_GROUP_AREA_SIZE);
}

/* Is it an empty row to be skipped, or is there a value in a spare field? */
static inline bool
is_no_row(const HaulDialect *dialect, const HaulRecord *record)
{
	char first = record->data[0];

	if (unlikely((uint8) first <= ' ' || first == dialect->delimiter[0]) &&
		dialect->framing == HAUL_FRAMING_DELIMITED &&
		haul_split_is_skipped(dialect, record, record->nfields))
		return true;
	return dialect->separation.spare_fields > 0 &&
		   haul_split_filled_spare(dialect, record) >= 0;
}

void
haul_group_next(HaulGroup *group)
{
	const HaulDialect *dialect = group->splitter.dialect;
	bool verifies = !dialect->columns_have_encodings;
	Size used = 0;
	uint64 regular = 0;
	int count = 0;

	/* Stopping at half, a record lacks a slice only if it needs the other half. */
	for (; count < group->capacity && haul_group_has_more(group) &&
		   used < HAUL_GROUP_AREA_SIZE / 2;
		 count++)
	{
		HaulRecord *record = &group->records[count];
		Size native;

		haul_splitter_next(&group->splitter, record);
		native = MAXALIGN((Size) record->len * group->growth + group->slack);
		if (unlikely(record->fault != HAUL_FAULT_NONE ||
					 record->nfields != record->max_fields ||
					 is_no_row(dialect, record) ||
					 used + 2 * native + SPARE_ROOM > HAUL_GROUP_AREA_SIZE ||
					 ((record->pending & HAUL_FIELD_UNVERIFIED) && verifies &&
					  !haul_field_verify_record(&group->charset, record))))
			continue;

		regular |= HAUL_ROW_BIT(count);
		group->starts[count] = group->area + used;
		group->limits[count] = group->starts[count] + native + SPARE_ROOM;
		used += 2 * native + SPARE_ROOM;
	}

	group->nrows = count;
	group->regular = regular;
}
