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

/* The column's greatest value, or its least.  Returns false if it has none. */
extern bool haul_identity_last_value(Oid table, AttrNumber column, bool is_rising,
									 int64 *value);

#endif /* HAUL_IDENTITY_H */
