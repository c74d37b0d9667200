/*
 * glob.h
 *		The paths that match a pattern, within a role's rights.
 */
#ifndef HAUL_GLOB_H
#define HAUL_GLOB_H

#include "io/rights.h"

static inline bool
haul_glob_is_pattern(const char *name)
{
	return strpbrk(name, "*?[") != NULL;
}

/* What comes before the first name with a wildcard, or before the last name. */
extern char *haul_glob_root(const char *pattern);

/*
 * C strings, by their bytes, so that the order of rows does not depend on the locale.
 */
extern List *haul_glob(const HaulRights *rights, const char *pattern);

#endif /* HAUL_GLOB_H */
