/*
 * target.h
 *		Open the table to be loaded, and choose the writer for it.
 */
#ifndef HAUL_TARGET_H
#define HAUL_TARGET_H

#include "storage/lockdefs.h"

#include "index/key.h"
#include "index/mode.h"
#include "store/mode.h"
#include "store/router.h"

typedef struct HaulTarget
{
	Relation rel;
	HaulIndexMode index_mode;
	bool allows_rejects;
	bool streams;	 /* do rows go to the writer as they come, and only once? */
	bool is_edited;	 /* have they been through the BEFORE ROW triggers? */
	bool edits_rows; /* is the bulk writer to fire a BEFORE ROW trigger on any leaf? */
	bool may_add_parents;	/* has any leaf an AFTER ROW trigger of the user's? */
	int keys_to_itself;		/* the foreign keys that orphans.c is to see to */
	char *name;				/* qualified and quoted */
	const char *sql_reason; /* why the bulk writer will not do, or NULL */
	HaulRouter *router;		/* for the bulk writer, and if checks_bound */

	/*
	 * An INSERT into a foreign partition leaves its bound unchecked.  So we check
	 * it, and for that apply the defaults, before the rows go to the statement.
	 */
	bool checks_bound;

	/*
	 * The leaves whose rows go by COPY to their own servers.  Those too need defaults.
	 */
	Bitmapset *shards;

	/* The B-trees whose keys builders can make: all that need any, or none. */
	int nshapes;
	HaulKeyShape *shapes;
} HaulTarget;

/* Checks that the user may load the relation at all. */
extern void haul_target_check(Oid relid, HaulLoadMode mode, HaulIndexMode index_mode);

/* Has the role all the rights that the mode may need, and for all columns? */
extern bool haul_target_grants_all(Relation rel, Oid role, HaulLoadMode mode);

/* An installed extension that may keep the table's rows outside it, or NULL. */
extern const char *haul_target_diverting_extension(Oid relid);

/* Is it a table of Citus, or is it or any partition a foreign table? */
extern bool haul_target_is_distant(Oid relid);

/* Locks it, and for a lock that conflicts with itself, all its partitions too. */
extern void haul_target_lock(Oid relid, LOCKMODE lock);

extern HaulTarget *haul_target_open(Oid relid, HaulIndexMode index_mode,
									bool allows_rejects, bool streams);

/*
 * For rows that another has held to the policies and shown to BEFORE ROW triggers, and
 * that no rule is to rewrite.
 */
extern HaulTarget *haul_target_open_part(Oid relid);

/* The table under that view, or the same without its policies, on the same terms. */
extern HaulTarget *haul_target_open_behind(Oid relid, const HaulTarget *front);

/*
 * Why it can be changed only by a statement on itself, wherever its rows are; or NULL.
 */
extern const char *haul_target_needs_statement(const HaulTarget *target);

/* While it is closed it can be emptied.  Locks are kept. */
extern void haul_target_close(HaulTarget *target);
extern void haul_target_reopen(HaulTarget *target, Oid relid);

/* Does nothing unless checks_bound. */
extern void haul_target_check_bound(const HaulTarget *target, TupleTableSlot *row,
									ExprContext *context);

/* Would the table, or partitions like it, shrink rows as a builder does? */
extern bool haul_target_has_usual_toast(Relation rel);

#endif /* HAUL_TARGET_H */
