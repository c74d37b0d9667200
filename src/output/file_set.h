/*
 * file_set.h
 *		The files of one destination with their manifest, and those that it had before.
 *
 * The old ones all go, even if there are fewer new ones, or a glob would mix the two.
 */
#ifndef HAUL_FILE_SET_H
#define HAUL_FILE_SET_H

#include "io/publication.h"
#include "output/spec.h"

#define HAUL_PART_FORMAT "%04d"

typedef struct HaulFileSet HaulFileSet;

extern HaulFileSet *haul_file_set_begin(HaulPublication *publication,
										const char *destination);

/* That of the part with this tag, or for NULL of the only file. */
extern const char *haul_file_set_path(const HaulFileSet *set, const char *tag);

/* Raises now any error that its manifest would, once all the rows were written. */
extern void haul_file_set_check_new(const HaulFileSet *set, const HaulSpec *spec);

/* Raises the error if there is an old manifest, and that is not allowed. */
extern void haul_file_set_check_old(const HaulFileSet *set);

extern void haul_file_set_list(HaulFileSet *set, const HaulManifestFile *file);

/* "old_lobs" is the folder to which the old LOB files have moved, or NULL. */
extern void haul_file_set_finish(HaulFileSet *set, const HaulSpec *spec,
								 const char *old_lobs);

#endif /* HAUL_FILE_SET_H */
