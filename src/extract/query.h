/*
 * query.h
 *		Make a query of what the user named: a table, or the text of one.
 */
#ifndef HAUL_QUERY_H
#define HAUL_QUERY_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

typedef struct HaulQuery
{
	const char *text;
	Query *tree;		 /* with views and row security written out */
	Bitmapset *not_null; /* of a table: its columns that are so, from 0 */
	const char *note;	 /* or NULL */
} HaulQuery;

/* Is it a name, which may be quoted and have a schema? */
extern bool haul_query_is_name(const char *source);

/* Such a name as it must stand in SQL, where it could be a key word. */
extern char *haul_query_quote_name(const char *name);

extern HaulQuery *haul_query_read(const char *source);

static inline bool
haul_query_changes_data(const HaulQuery *query)
{
	return query->tree->commandType != CMD_SELECT || query->tree->hasModifyingCTE;
}

#endif /* HAUL_QUERY_H */
