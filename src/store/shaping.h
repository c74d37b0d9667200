/*
 * shaping.h
 *		How a load makes rows of its records: by map, filter and op.
 *
 * Expressions read and fill a "work row".  It starts with the target's columns, and
 * goes on with the fields that go to none of them.  A load with no expressions has just
 * the former.  load/formulas.c makes all this of the user's arguments.
 */
#ifndef HAUL_SHAPING_H
#define HAUL_SHAPING_H

#include "nodes/primnodes.h"

#include "format/field_format.h"
#include "format/header.h"
#include "store/mode.h"

#define HAUL_RECORD_NAME "_record"

/* What op gives. */
#define HAUL_OP_INSERT 'I'
#define HAUL_OP_UPDATE 'U'
#define HAUL_OP_DELETE 'D'

/* When a value is made.  A record that is dropped or deletes a row needs only some. */
typedef enum HaulTurn
{
	HAUL_TURN_FILTER,
	HAUL_TURN_KEY, /* and op */
	HAUL_TURN_REST
} HaulTurn;

typedef struct HaulShapedColumn
{
	HaulTurn turn;
	bool is_needed; /* must the input have a field for it? */

	/* These are planned.  A mapped column has the first, or else the next three. */
	Expr *value;	 /* of the column's type, but for any domain */
	Expr *on_insert; /* of the type itself */
	Expr *on_update; /* which reads the row that is there as the inner tuple */
	Node *unplanned; /* the same, to go into a statement */
} HaulShapedColumn;

typedef struct HaulShaping
{
	HaulLoadMode mode;
	TupleDesc desc; /* of the work row */
	int nstored;	/* how many of its columns are the target's */
	HaulShapedColumn *columns;
	List *key;			/* the numbers of its columns */
	TupleDesc key_desc; /* the work row as far as the last of those, which is all that a
						   delete needs */

	Expr *filter;
	Expr *op;
	AttrNumber op_column;	  /* where its result goes */
	AttrNumber record_column; /* for "_record", or InvalidAttrNumber */
	AttrNumber doubt_column; /* for haul_dialect_doubts_point(), or InvalidAttrNumber */

	/* The fields that the input may have, as the format code is told of them. */
	HaulRowType input;
	AttrNumber *places;		/* in the work row, for each; InvalidAttrNumber if none */
	bool names_fields;		/* even with no header? */
	bool reads_only_record; /* so that no field needs a name or a column? */
} HaulShaping;

static inline bool
haul_shaping_is_mapped(const HaulShaping *shaping, int index)
{
	return shaping->columns[index].value != NULL ||
		   shaping->columns[index].on_update != NULL;
}

/* These turn what is said of the input's fields into the same for the work row. */
extern HaulFieldFormat *haul_shaping_formats(const HaulShaping *shaping,
											 const HaulFieldFormat *formats);
extern HaulLayout haul_shaping_layout(const HaulShaping *shaping,
									  const HaulLayout *layout,
									  const HaulDialect *dialect,
									  const HaulText *first);

/* The target's columns that get a value from a field or from the map. */
extern HaulLayout haul_shaping_given_columns(const HaulShaping *shaping,
											 const HaulLayout *layout);

/* Raises the error if a field that is needed is not in the layout. */
extern void haul_shaping_require_fields(const HaulShaping *shaping,
										const HaulLayout *layout);

/* What "_record" is for it. */
extern Datum haul_shaping_record_value(const HaulRecord *record);

/* Raises the error for anything but an operation's letter or name. */
extern char haul_shaping_read_op(Datum text, bool isnull);

#endif /* HAUL_SHAPING_H */
