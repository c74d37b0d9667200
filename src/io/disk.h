/*
 * disk.h
 *		The system's calls on a path, within a role's rights.
 *
 * Every path that comes from a user, or is made from one that does, goes through these.
 * Each returns what the call of that name does, and sets errno.
 */
#ifndef HAUL_DISK_H
#define HAUL_DISK_H

#include <dirent.h>
#include <sys/stat.h>

#include "io/rights.h"

/* As errcode_for_file_access(), to which a loop of links is an internal error. */
extern int haul_disk_errcode(void);

/* These raise the error for a path outside the rights. */

/* A new file is for the server's user alone.  The caller must see to closing it. */
extern int haul_disk_open(const HaulRights *rights, const char *path, int flags);
extern int haul_disk_stat(const HaulRights *rights, const char *path,
						  struct stat *status);
extern int haul_disk_lstat(const HaulRights *rights, const char *path,
						   struct stat *status);

/* Does the system let the server make and remove files in it? */
extern int haul_disk_check_writable(const HaulRights *rights, const char *directory);

/* The names in a directory but "." and "..", in no order; or false. */
extern bool haul_disk_list(const HaulRights *rights, const char *path, List **names);

/* The same, but any failure is an error. */
extern List *haul_disk_names(const HaulRights *rights, const char *path);

/* These raise no error, so that they can clean up after one.  They fail with EACCES. */

extern DIR *haul_disk_opendir(const HaulRights *rights, const char *path);
extern int haul_disk_mkdir(const HaulRights *rights, const char *path, mode_t mode);
extern int haul_disk_rmdir(const HaulRights *rights, const char *path);
extern int haul_disk_unlink(const HaulRights *rights, const char *path);
extern int haul_disk_link(const HaulRights *rights, const char *from, const char *to);
extern int haul_disk_rename(const HaulRights *rights, const char *from, const char *to);
extern int haul_disk_chmod(const HaulRights *rights, const char *path, mode_t mode);

/* Of a file or a directory.  It is no failure if the file system has no such call. */
extern int haul_disk_sync(const HaulRights *rights, const char *path);

/* "real_path" has room for PATH_MAX bytes.  This one fails with HAUL_EOUTSIDE. */
extern bool haul_disk_realpath(const HaulRights *rights, const char *path,
							   char *real_path);

#endif /* HAUL_DISK_H */
