/*
 * hirdb.h
 *		How HiRDB's binary files lay out the values of each type.
 */
#ifndef HAUL_HIRDB_H
#define HAUL_HIRDB_H

#include "format/field_format.h"

/* What a field is, before the options that only say how to read it are applied. */
typedef struct HaulStoredType
{
	HaulScalar scalar;
	int characters;	  /* that a string type declares */
	bool is_national; /* with two bytes for each? */
	bool is_lob;
} HaulStoredType;

/* From a name such as "DECIMAL(9,2)". */
extern HaulStoredType haul_hirdb_type_named(const char *name,
											const HaulValueOptions *options);

/* The type that stands for one of the server's. */
extern HaulStoredType haul_hirdb_type_for(Oid type, int32 typmod,
										  const HaulValueOptions *options);

/* The character that the type is padded with.  These two need its encoding set. */
extern const char *haul_hirdb_blank(const HaulStoredType *type);

/* What the option "sentinel" means for the type, or if NULL, what HiRDB uses. */
extern const char *haul_hirdb_sentinel(const HaulStoredType *type, const char *stated);

extern HaulRepetition haul_hirdb_repetition(const HaulScalar *element,
											const HaulValueOptions *options);

#endif /* HAUL_HIRDB_H */
