/*
 * mode.h
 *		What a load does with its records.
 */
#ifndef HAUL_LOAD_MODE_H
#define HAUL_LOAD_MODE_H

#include "nodes/parsenodes.h"

typedef enum HaulLoadMode
{
	HAUL_LOAD_APPEND,
	HAUL_LOAD_REPLACE,
	HAUL_LOAD_UPSERT,
	HAUL_LOAD_UPDATE,
	HAUL_LOAD_DELETE,
	HAUL_LOAD_CHANGES
} HaulLoadMode;

static inline bool
haul_mode_is_keyed(HaulLoadMode mode)
{
	return mode >= HAUL_LOAD_UPSERT;
}

/* The privileges that it may use, which also say what it may do to rows. */
static inline AclMode
haul_mode_rights(HaulLoadMode mode)
{
	static const AclMode rights[] = {
		[HAUL_LOAD_APPEND] = ACL_INSERT,
		[HAUL_LOAD_REPLACE] = ACL_INSERT | ACL_TRUNCATE,
		[HAUL_LOAD_UPSERT] = ACL_SELECT | ACL_INSERT | ACL_UPDATE,
		[HAUL_LOAD_UPDATE] = ACL_SELECT | ACL_UPDATE,
		[HAUL_LOAD_DELETE] = ACL_SELECT | ACL_DELETE,
		[HAUL_LOAD_CHANGES] = ACL_SELECT | ACL_INSERT | ACL_UPDATE | ACL_DELETE};

	return rights[mode];
}

/* These count records.  Any other that is loaded is an insert. */
typedef struct HaulChangeCounts
{
	int64 updated;
	int64 unchanged; /* among those */
	int64 deleted;
} HaulChangeCounts;

#endif /* HAUL_LOAD_MODE_H */
