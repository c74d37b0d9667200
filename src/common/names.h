/*
 * names.h
 *		Look up a word that a user typed, and suggest one when it is unknown.
 */
#ifndef HAUL_NAMES_H
#define HAUL_NAMES_H

#include "nodes/pg_list.h"

/* The candidate (a C string) that word is most likely a misspelling of, or NULL. */
extern const char *haul_names_nearest(const char *word, const List *candidates);

/*
 * The index of value among the NULL-terminated choices, ignoring case.  Raises
 * an error that lists the choices for "name" if it is none of them.
 */
extern int haul_names_choose(const char *name, const char *value,
							 const char *const *choices);

#endif /* HAUL_NAMES_H */
