/*
 * view.h
 *		Find the table whose rows a view shows as they are.
 */
#ifndef HAUL_KEYED_VIEW_H
#define HAUL_KEYED_VIEW_H

#include "store/shaping.h"

typedef struct HaulView
{
	Oid table;
	int *columns;	  /* the table's for each of the view's, both from 0 */
	List *conditions; /* that its rows meet, innermost first */
	bool has_check_option;
} HaulView;

/*
 * Returns NULL unless a load's statements on the view would come to the same ones on
 * the table, and be allowed.  It locks the table as they would.
 */
extern HaulView *haul_view_resolve(Oid relid, const HaulShaping *shaping);

#endif /* HAUL_KEYED_VIEW_H */
