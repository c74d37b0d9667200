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

/* No longer field can be a column's name, however it is spaced. */
#define HAUL_MAX_NAME_LEN (4 * NAMEDATALEN)

/* In lower case, and with each accented letter and each space spelled in one way. */
extern char *haul_names_fold(const char *name);

/* What stands between the words of a name. */
#define HAUL_NAME_GAPS " \t\r\n_-"

/* "Order ID", "order-id" and "order_id" all become "orderid". */
extern char *haul_names_loose_form(const char *name);

/* With an underscore, xmin is no system column, and has the same loose form. */
extern char *haul_names_for_column(char *name);

/* Orders a list of C strings by their bytes. */
extern int haul_names_compare(const ListCell *a, const ListCell *b);

/* The list may have NULLs. */
extern bool haul_names_contain(const List *names, const char *name);

/* The words end with a NULL. */
extern bool haul_names_is_among(const char *word, const char *const *words);

#endif /* HAUL_NAMES_H */
