/*
 * manifest.h
 *		The file that says what an extract wrote.  docs/manifests.md has its format.
 */
#ifndef HAUL_MANIFEST_H
#define HAUL_MANIFEST_H

#include "utils/jsonb.h"

#include "io/source.h"

typedef struct HaulManifestColumn
{
	char *name;
	char *type;
	bool not_null;
} HaulManifestColumn;

typedef struct HaulManifestFile
{
	char *name; /* within the manifest's directory */
	int64 rows;
	int64 bytes;
	uint32 checksum;
} HaulManifestFile;

typedef struct HaulManifest
{
	char *path;
	Jsonb *options; /* to read the files with */
	List *columns;
	List *files;
	const HaulRights *rights; /* that it was read with */
} HaulManifest;

/* False if the argument "options" has "manifest" set so. */
extern bool haul_manifest_is_wanted(Jsonb *options);

/* An error context callback, whose argument is the path. */
extern void haul_manifest_describe(void *path);

/* NULL if there is no such file. */
extern HaulManifest *haul_manifest_read(const HaulRights *rights, const char *path);

/* The contents of its file. */
extern char *haul_manifest_text(const HaulManifest *manifest);

/*
 * Returns the manifest that describes the sources, or NULL, and sets the checksum that
 * each must have.  A source that is itself a manifest gives way to its files.
 */
extern HaulManifest *haul_manifest_find(HaulSources *sources);

#endif /* HAUL_MANIFEST_H */
