/*
 * scope.h
 *		What the names in a load's expressions stand for, and of what types they are.
 */
#ifndef HAUL_SCOPE_H
#define HAUL_SCOPE_H

#include "keyed/expression.h"

typedef struct HaulSourceField
{
	const char *name;
	AttrNumber place;  /* in the work row */
	AttrNumber column; /* the target's of that name, or InvalidAttrNumber */

	Oid type; /* InvalidOid while it is left to its use */
	int32 typmod;
	bool is_inferred; /* from its use? */
	Oid cast_type;	  /* what it is cast to, if that has been all its use */
} HaulSourceField;

typedef struct HaulScope
{
	TupleDesc target;
	List *fields; /* each that any expression reads */

	/* For a row that is not there, "target" is NULL, but in this one place. */
	bool has_no_row;
	const Node *counter;
	Node *counter_start;
} HaulScope;

static inline bool
haul_scope_is_target(const HaulReference *reference)
{
	return reference->qualifier != NULL && strcmp(reference->qualifier, "target") == 0;
}

/* NULL if no expression reads it. */
extern HaulSourceField *haul_scope_find_field(const HaulScope *scope, const char *name);

/* Fields are the scan tuple's, and the target's row is the inner tuple. */
extern Node *haul_scope_transform(const HaulScope *scope, Node *raw);

/* Gives a type to each field whose use in the expression calls for one. */
extern void haul_scope_infer(const HaulScope *scope, Node *raw, Oid result_type);

/* Gives one to all the others. */
extern void haul_scope_settle(const HaulScope *scope);

/*
 * Raises the error if making that type of the expression would take a guess, or lose
 * something.
 */
extern void haul_scope_check_result(const HaulScope *scope, Node *node, Oid type);

#endif /* HAUL_SCOPE_H */
