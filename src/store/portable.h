/*
 * portable.h
 *		Tell what would come out the same in any process.
 *
 * A helper has its own transaction: it cannot see what the caller has created or
 * changed, and its now() is another.  It is given only work that is portable.
 */
#ifndef HAUL_PORTABLE_H
#define HAUL_PORTABLE_H

#include "nodes/bitmapset.h"
#include "nodes/nodes.h"

/* Can any process call the input function of this type, which is not a domain? */
extern bool haul_portable_type(Oid type);

/* Can any process evaluate this planned expression, without the columns in "late"? */
extern bool haul_portable_expression(Node *expression, const Bitmapset *late);

extern bool haul_portable_object(Oid object);

#endif /* HAUL_PORTABLE_H */
