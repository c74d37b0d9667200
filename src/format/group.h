/*
 * group.h
 *		Take records a few dozen at a time, so that they can be parsed by columns.
 *
 * Each row of a group has a slice of a work area, in which its values are laid out.
 */
#ifndef HAUL_GROUP_H
#define HAUL_GROUP_H

#include "common/settings.h"
#include "format/column.h"

/* A set of rows is one word. */
#define HAUL_MAX_GROUP_ROWS 64
#define HAUL_ROW_BIT(number) (UINT64CONST(1) << (number))

/* Most of it is never touched, as slices allow for the worst case. */
#define HAUL_GROUP_AREA_SIZE (8 * HAUL_MAX_CHUNK_SIZE)

typedef struct HaulGroup
{
	int capacity;
	int ncolumns;
	int growth; /* of a record, in the worst case of native parsing */
	int slack;
	char *area;
	HaulCharset charset;
	HaulSplitter splitter;

	int nrows;
	uint64 regular; /* the rows that are well-formed, and have a slice */
	HaulRecord records[HAUL_MAX_GROUP_ROWS];
	char *starts[HAUL_MAX_GROUP_ROWS];
	char *ends[HAUL_MAX_GROUP_ROWS];
	char *
		limits[HAUL_MAX_GROUP_ROWS]; /* beyond which there is room for native parsers */
	Datum *values;					 /* row after row */
	bool *isnull;
} HaulGroup;

extern void haul_group_init(HaulGroup *group, const HaulDialect *dialect, int nfields,
							int ncolumns);

/*
 * Points the column at its field and its values, and makes room for it in each slice.
 */
extern void haul_group_add_column(HaulGroup *group, HaulColumn *column, int field,
								  int number);

static inline void
haul_group_begin(HaulGroup *group, const HaulText *text)
{
	haul_splitter_begin(&group->splitter, group->splitter.dialect, text);
	group->nrows = 0;
}

static inline bool
haul_group_has_more(const HaulGroup *group)
{
	return group->splitter.offset < group->splitter.text.len;
}

/* Splits the next records. */
extern void haul_group_next(HaulGroup *group);

/* Forgets all that has been parsed of them. */
static inline void
haul_group_clear(HaulGroup *group)
{
	memcpy(group->ends, group->starts, sizeof(char *) * group->nrows);
	memset(group->isnull, false, sizeof(bool) * group->ncolumns * group->nrows);
}

static inline void
haul_group_set_nulls(HaulGroup *group, int number, uint64 rows)
{
	bool *isnull = group->isnull + number;
	Size stride = group->ncolumns;

	for (; rows != 0; rows &= rows - 1)
		isnull[pg_rightmost_one_pos64(rows) * stride] = true;
}

#endif /* HAUL_GROUP_H */
