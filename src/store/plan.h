/*
 * plan.h
 *		All that a process needs to turn records into rows.
 *
 * A plan that "finishes" rows also applies the table's defaults and rules, and
 * finds each row's partition.  Any other plan makes drafts, in which only the
 * columns that have a field are set, and the caller does the rest.
 */
#ifndef HAUL_PLAN_H
#define HAUL_PLAN_H

#include "format/dialect.h"
#include "index/key.h"
#include "store/router.h"

typedef enum HaulColumnSource
{
	HAUL_COLUMN_NULL,
	HAUL_COLUMN_FIELD,
	HAUL_COLUMN_DEFAULT,
	HAUL_COLUMN_SEQUENCE, /* a placeholder, which the caller fills in */
	HAUL_COLUMN_MAPPED,
	HAUL_COLUMN_GENERATED
} HaulColumnSource;

typedef struct HaulColumnPlan
{
	HaulColumnSource source;
	bool not_null;
	Expr *expression; /* of a default, or a mapped or generated column */

	/* For a field; the last three are as for haul_codec_init(). */
	int field;
	HaulFieldFormat format;
	bool is_raw; /* is it kept as text for the caller, whatever its format says? */
	Oid type;
	int32 typmod;
	List *labels;
} HaulColumnPlan;

typedef struct HaulPlan
{
	HaulDialect dialect;
	int nfields;

	/* The work row's, but with text for each column whose type is not portable. */
	TupleDesc desc;
	HaulColumnPlan *columns;
	int nstored; /* how many of them a packed row has */

	bool finishes;
	bool compresses; /* large values, as TOAST would */
	Expr *filter;
	List *checks;		/* expressions that must not be false */
	HaulRouter *router; /* NULL if all rows go to leaf 0 */
	int nshapes;		/* of the keys to make for each row */
	HaulKeyShape *shapes;
} HaulPlan;

extern void haul_plan_archive(HaulArchive *archive, HaulPlan *plan);

#endif /* HAUL_PLAN_H */
