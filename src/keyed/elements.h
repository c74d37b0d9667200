/*
 * elements.h
 *		Set, add and delete the elements of an array, any number at a time.
 */
#ifndef HAUL_ELEMENTS_H
#define HAUL_ELEMENTS_H

#define HAUL_MAX_ELEMENT_INDEX 10000000

typedef enum HaulElementAction
{
	HAUL_ELEMENT_SET,
	HAUL_ELEMENT_ADD,
	HAUL_ELEMENT_DELETE
} HaulElementAction;

typedef struct HaulElementChange
{
	int column;
	HaulElementAction action;
	int index; /* the first element is 1, whatever its subscript */
	bool isnull;
	Datum value;
} HaulElementChange;

typedef struct HaulElements HaulElements;

extern HaulElements *haul_elements_open(Oid element_type, Datum array, bool isnull);
extern int haul_elements_count(const HaulElements *elements);

/*
 * Returns false if there is no such element.  With "pads", there is always one: NULLs
 * come before an element that is set, and none needs deleting.
 */
extern bool haul_elements_change(HaulElements *elements,
								 const HaulElementChange *change, bool pads);

/* A NULL array stays one until it gets an element. */
extern Datum haul_elements_array(HaulElements *elements, bool *isnull);

#endif /* HAUL_ELEMENTS_H */
