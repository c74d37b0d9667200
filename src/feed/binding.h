/*
 * binding.h
 *		Which of a source's columns fills each of a target's, for one shape of change.
 */
#ifndef HAUL_BINDING_H
#define HAUL_BINDING_H

#include "feed/computed.h"
#include "feed/setup.h"

typedef struct HaulBoundColumn
{
	int number;				/* in the target */
	int field;				/* or -1 */
	HaulComputed *computed; /* if it has no field */
	HaulConverter *converter;
	HaulConverter *element_converter; /* made when it is first needed */
	HaulExpression *editor;
	Oid element_type; /* InvalidOid unless it is an array */
} HaulBoundColumn;

typedef struct HaulBinding
{
	HaulScope scope;
	const HaulTableMap *mapping;
	HaulKeyedTable *table;

	int ncolumns;
	HaulBoundColumn *columns; /* only those that get a value */
	HaulComputed *filter;
	const HaulBoundColumn *current; /* whose value is being made, for messages */

	/* Chosen when it is first needed. */
	bool has_chosen_key;
	Bitmapset *key_columns;
	HaulKey *key; /* NULL if the changes name no row */
} HaulBinding;

extern HaulBinding *haul_binding_create(const HaulSetup *setup,
										const HaulTableMap *mapping, HaulKeyed *keyed,
										HaulKeyedTable *table, const HaulShape *shape);

/* Sets binding->key. */
extern void haul_binding_choose_key(HaulBinding *binding, const HaulChange *change);

/* Is each value only parsed, as a load would do? */
extern bool haul_binding_is_plain(const HaulBinding *binding);

/* The columns that a mapping's "key" names, or else those of the primary key. */
extern Bitmapset *haul_binding_stated_key(const HaulTableMap *mapping, Relation target);

/* The expression for a column in "map", which JSON may also give as a bare constant. */
extern HaulFormula haul_binding_formula(const HaulJson *member);

/* For a column's editor, which takes the elements of an array one by one. */
extern HaulExpression *haul_binding_compile_editor(const HaulJson *member,
												   Relation target, HaulAuthor author);
extern HaulExpression *haul_binding_compile_row_editor(const HaulTableMap *mapping,
													   HaulAuthor author);

#endif /* HAUL_BINDING_H */
