/*
 * rights.h
 *		Who may use which of the server's files, and its programs.
 *
 * A role may use every file if COPY would let it, and else those under its granted
 * directories.  Its rights are read once, and go with each path to the process that
 * uses it, so no helper needs the catalog.  disk.h has the calls that apply them.
 */
#ifndef HAUL_RIGHTS_H
#define HAUL_RIGHTS_H

#include <limits.h>

#include "common/archive.h"
#include "io/grants.h"

typedef struct HaulRights HaulRights;

/* The errno for a path that the rights do not cover.  No lookup fails so otherwise. */
#define HAUL_EOUTSIDE EXDEV

/* Where a path leads, as the arguments of openat() and its kin. */
typedef struct HaulLocation
{
	int directory;
	const char *name;
	bool is_confined; /* so that "name" must not be followed, were it a link by now */
	char real_path[PATH_MAX];
} HaulLocation;

/* Having none is no error yet.  "alternative" is a hint of what needs none, or NULL. */
extern const HaulRights *haul_rights_of(Oid role, HaulAccess access,
										const char *alternative);

/* For a file that pg_haul has named itself. */
extern const HaulRights *haul_rights_unlimited(void);

extern const HaulRights *haul_rights_copy(const HaulRights *rights);
extern void haul_rights_archive(HaulArchive *archive, const HaulRights **rights);

/*
 * Returns false with errno set, and neither raises an error nor allocates.  "follows"
 * is for a link at the end of the path.  Leaving the location keeps errno.
 */
extern bool haul_rights_locate(const HaulRights *rights, const char *path, bool follows,
							   HaulLocation *location);
extern void haul_rights_leave(const HaulLocation *location);

/* Raises the error for HAUL_EOUTSIDE. */
extern void haul_rights_refuse(const HaulRights *rights, const char *path)
	__attribute__((noreturn));

/*
 * These are for refusing early, and the file need not exist.  They take the place of no
 * check when the path is used.  A path to be written must also be absolute.
 */
extern bool haul_rights_cover(const HaulRights *rights, const char *path);
extern void haul_rights_check(const HaulRights *rights, const char *path);

extern void haul_rights_check_program(Oid role);

#endif /* HAUL_RIGHTS_H */
