/*
 * setup.h
 *		A feed's definition, and where it sends the changes to each table.
 */
#ifndef HAUL_SETUP_H
#define HAUL_SETUP_H

#include "utils/guc.h"

#include "feed/catalog.h"
#include "feed/options.h"

typedef struct HaulSetup
{
	HaulFeed *feed;
	Oid owner;
	bool may_pass_triggers; /* has the owner the right to keep them from firing? */
	HaulFeedOptions options;
	List *mappings;
	List *copies;
} HaulSetup;

extern HaulSetup *haul_setup_load(HaulFeed *feed);

/* Those under which changes are applied. */
extern void haul_setup_apply_settings(const HaulSetup *setup, GucAction action);

/* A name with no schema is in "public". */
extern void haul_setup_split_name(const char *name, const char **schema,
								  const char **table);

extern bool haul_setup_is_for(const HaulTableMap *mapping, const char *schema,
							  const char *table);

/*
 * Its HaulTableMaps: those that are defined, or else one to the table of its own name.
 * If there is none of that name, that is an error unless "missing_ok".
 */
extern List *haul_setup_targets(const HaulSetup *setup, const HaulShape *shape,
								bool missing_ok);

/* NULL if the target has had no copy of that source. */
extern HaulFeedCopy *haul_setup_find_copy(const HaulSetup *setup, Oid source,
										  Oid target);

/* Raises the error unless the feed may write to the table and its partitions. */
extern void haul_setup_check_target(const HaulSetup *setup, Oid target);

#endif /* HAUL_SETUP_H */
