/*
 * reference.h
 *		The SQL type haul.index_reference, by which a pending index is remembered.
 */
#ifndef HAUL_REFERENCE_H
#define HAUL_REFERENCE_H

#include "utils/snapshot.h"

typedef struct HaulReferent
{
	Oid table;
	char *name;
	Oid index;	  /* InvalidOid if a restore has left it out; then these make it: */
	char *script; /* to be run between haul_reference_fix_settings() and its undoing */
	bool
		awaits_parent; /* is it not pending only because its parent index is missing? */
	Oid parent;		   /* the partitioned index to attach it to, if any */
} HaulReferent;

extern Datum haul_reference_create(Oid index);

/* Returns false if, in the snapshot, the index is complete or has been dropped. */
extern bool haul_reference_resolve(Datum reference, Snapshot snapshot,
								   HaulReferent *referent);

/* Those under which scripts are written.  Returns the level for AtEOXact_GUC(). */
extern int haul_reference_fix_settings(void);

#endif /* HAUL_REFERENCE_H */
