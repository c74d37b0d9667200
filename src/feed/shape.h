/*
 * shape.h
 *		The table and the columns that a change has, described once for many changes.
 */
#ifndef HAUL_SHAPE_H
#define HAUL_SHAPE_H

#include "access/transam.h"
#include "lib/stringinfo.h"

/* How values are written. */
typedef enum HaulSpelling
{
	HAUL_SPELLING_TEXT, /* a string is what the type's input function takes */
	HAUL_SPELLING_JSON, /* as to_jsonb() writes them */
	HAUL_SPELLING_WAL2JSON,
	HAUL_SPELLING_DEBEZIUM /* with no schema to say what they are */
} HaulSpelling;

typedef struct HaulShapeTraits
{
	Oid source; /* the table's, if it is published */
	HaulSpelling spelling;
	bool is_complete;		 /* has the table no other columns? */
	bool identity_is_row;	 /* may it fit several rows that are all the same? */
	bool identity_is_padded; /* may a zero or an empty string in it mean nothing? */
} HaulShapeTraits;

typedef struct HaulShapeColumn
{
	const char *name;
	bool is_identity;	   /* is it among those that say which row is meant? */
	Oid type;			   /* a built-in one, or InvalidOid */
	const char *type_name; /* or that, or NULL */
} HaulShapeColumn;

typedef struct HaulShape
{
	int number;
	StringInfoData description;

	HaulShapeTraits traits;
	const char *schema;
	const char *table;
	int ncolumns;
	HaulShapeColumn *columns;
} HaulShape;

/* Another server's type, if it has the same number here. */
static inline Oid
haul_shape_portable_type(Oid type)
{
	return type < FirstGenbkiObjectId ? type : InvalidOid;
}

extern void haul_shape_describe(StringInfo description, const char *schema,
								const char *table, HaulShapeTraits traits);
extern void haul_shape_describe_column(StringInfo description, HaulShapeColumn column);

/* Qualified and quoted. */
extern char *haul_shape_name(const HaulShape *shape);

/* The column with just that name, or -1. */
extern int haul_shape_find_column(const HaulShape *shape, const char *name);

/* Each shape once, numbered in the order in which they came. */
typedef struct HaulShapes HaulShapes;

extern HaulShapes *haul_shapes_create(void);
extern const HaulShape *haul_shapes_add(HaulShapes *shapes,
										const StringInfoData *description);
extern const HaulShape *haul_shapes_get(const HaulShapes *shapes, int number);
extern int haul_shapes_count(const HaulShapes *shapes);

#endif /* HAUL_SHAPE_H */
