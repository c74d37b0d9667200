/*
 * paths.h
 *		How the files of one extract are named, so that each leads to the others.
 *
 *		/out/orders.csv.gz					the destination
 *		/out/orders.0001.csv.gz				a part of it
 *		/out/orders.csv.gz.haul-manifest	its manifest
 */
#ifndef HAUL_PATHS_H
#define HAUL_PATHS_H

#include "nodes/pg_list.h"

#define HAUL_GZIP_SUFFIX ".gz"
#define HAUL_MANIFEST_SUFFIX ".haul-manifest"

extern const char *haul_path_name(const char *path);

/* That of a file in the same directory. */
extern char *haul_path_beside(const char *path, const char *name);

/* In any letter case; a last ".gz" is passed over unless it is the one asked for. */
extern bool haul_path_has_extension(const char *path, const char *extension);

/* The file's name without its extensions. */
extern char *haul_path_stem(const char *path);

/* The tag may be any text. */
extern char *haul_path_of_part(const char *destination, const char *tag);

/*
 * The destinations that a file could be of: itself, and each that it could be part of.
 */
extern List *haul_path_destinations(const char *path);

/* Is it one of those? */
extern bool haul_path_belongs_to(const char *path, const char *destination);

extern bool haul_path_is_manifest(const char *path);
extern char *haul_path_of_manifest(const char *destination);
extern char *haul_path_of_destination(const char *manifest);

#define HAUL_RUN_ID_MARK "{run_id}"

/* The path, which may be NULL, with the number in place of each such mark. */
extern char *haul_path_for_run(const char *path, int64 run_id);

#endif /* HAUL_PATHS_H */
