/*
 * identity.h
 *		The sequences of a table's identity and serial columns.
 */
#ifndef HAUL_IDENTITY_H
#define HAUL_IDENTITY_H

#include "access/attnum.h"
#include "utils/relcache.h"

/* InvalidOid if the column is neither. */
extern Oid haul_identity_sequence(Relation rel, AttrNumber column);

/* Raises the error if there is no such column, or the user could not do the next. */
extern void haul_identity_check(Relation rel, bool will_advance);

/* Moves each sequence past its column's values, but never back. */
extern void haul_identity_advance(Relation rel);

#endif /* HAUL_IDENTITY_H */
