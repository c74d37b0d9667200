/*
 * told.h
 *		Fit the fields that an input tells of, by a manifest or as a query, to a table.
 */
#ifndef HAUL_TOLD_H
#define HAUL_TOLD_H

#include "format/header.h"
#include "io/manifest.h"

typedef struct HaulTold
{
	HaulRowType fields; /* UNKNOWNOID stands for a type that this database lacks */
	Jsonb *options;
	List *chosen; /* once they are fitted: the names of those to load, or NIL for all */
} HaulTold;

/* Returns NULL if the sources have no manifest; see haul_manifest_find(). */
extern HaulTold *haul_told_by_sources(HaulSources *sources);
extern HaulTold *haul_told_by_manifest(const HaulManifest *manifest);

typedef struct HaulFitting
{
	const HaulRowType *row;
	List *columns;		 /* as a load's argument of that name, or NIL */
	Bitmapset *computed; /* the columns, from 0, that take no field */
	bool may_leave_out;	 /* is it enough that each column has a field? */

	List *read; /* the names of fields that are of use, even if they are no columns */
} HaulFitting;

/*
 * Gives each field the name of its column, in the options too, and a known type.  They
 * go by name if all can, and else by position unless a name says otherwise.
 */
extern void haul_told_fit(HaulTold *told, const HaulFitting *fitting);

#endif /* HAUL_TOLD_H */
