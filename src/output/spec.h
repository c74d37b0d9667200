/*
 * spec.h
 *		Settle what a file that is to be written looks like.
 */
#ifndef HAUL_SPEC_H
#define HAUL_SPEC_H

#include "common/archive.h"
#include "common/options.h"
#include "io/manifest.h"

typedef struct HaulSpec
{
	TupleDesc values; /* as the rows have them */
	TupleDesc fields; /* as the file has them: with no domains, and no name twice */
	Jsonb *object; /* the options, with nothing left to a default that could differ */
	HaulOptions *options;
} HaulSpec;

/* The types that a file gives these values, unless told otherwise. */
extern TupleDesc haul_spec_usual_fields(TupleDesc values);

extern void haul_spec_set_field(TupleDesc fields, int index, const char *name, Oid type,
								int32 typmod);

/* "path" suggests a format, and may be NULL. */
extern HaulSpec *haul_spec_create(TupleDesc values, TupleDesc fields, Jsonb *options,
								  const char *path);

/* It leaves out the values. */
extern void haul_spec_archive(HaulArchive *archive, HaulSpec *spec);

/* Those of the options, for columns too, that are for any of these HaulOptionSides. */
extern Jsonb *haul_spec_select_options(Jsonb *options, int sides);

/* Gives these columns the option "type", unless they have it. */
extern Jsonb *haul_spec_with_stored_type(Jsonb *options, List *columns,
										 const char *type);

/* One with no files yet. */
extern HaulManifest *haul_spec_manifest(const HaulSpec *spec, const char *destination);

#endif /* HAUL_SPEC_H */
