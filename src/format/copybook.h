/*
 * copybook.h
 *		Work out where a copybook's items lie in a record.
 */
#ifndef HAUL_COPYBOOK_H
#define HAUL_COPYBOOK_H

#include "format/cobol.h"
#include "format/dialect.h"
#include "io/rights.h"

typedef struct HaulItem
{
	HaulCobolEntry *entry;
	struct HaulItem *parent;
	List *children;
	char *column; /* a name that no other item has; NULL for a FILLER */

	HaulFieldPlace place; /* its scalar has no encoding or byte order yet */
	int start;			  /* of all its occurrences */
	int alignment;
	bool is_overlaid; /* does it redefine an item, or another it? */
} HaulItem;

typedef struct HaulCopybook
{
	const char *path;
	List *items; /* groups too, in order */
	int record_length;

	int ntables;
	HaulTable *tables; /* with no counters yet */
	List *counters;	   /* their items */
} HaulCopybook;

extern HaulCopybook *haul_copybook_read(const HaulRights *rights, const char *path,
										const HaulOptions *options);

/* By its column's name, its own, or "GROUP.NAME". */
extern const HaulItem *haul_copybook_find(const HaulCopybook *copybook,
										  const char *name, bool missing_ok);

#endif /* HAUL_COPYBOOK_H */
