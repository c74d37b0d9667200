/*
 * target.h
 *		Open the table to be loaded, and choose the writer for it.
 */
#ifndef HAUL_TARGET_H
#define HAUL_TARGET_H

#include "store/router.h"

typedef struct HaulTarget
{
	Relation rel;
	char *name;				/* qualified and quoted */
	const char *sql_reason; /* why the bulk writer will not do, or NULL */
	HaulRouter *router;		/* for the bulk writer, and if checks_bound */

	/*
	 * An INSERT into a foreign partition leaves its bound unchecked.  So we check
	 * it, and for that apply the defaults, before the rows go to the statement.
	 */
	bool checks_bound;
} HaulTarget;

/* Checks that the user may load the relation at all, and then locks it. */
extern void haul_target_lock(Oid relid, bool replace);

extern HaulTarget *haul_target_open(Oid relid);
extern void haul_target_close(HaulTarget *target);

extern char *haul_target_name(Oid relid);

/* Would the table, or partitions like it, shrink rows as a builder does? */
extern bool haul_target_has_usual_toast(Relation rel);

#endif /* HAUL_TARGET_H */
