/*
 * disk.c
 *		The system's calls on a path, within a role's rights.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "io/disk.h"

int
haul_disk_errcode(void)
{
	errcode_for_file_access();
	return geterrcode() == ERRCODE_INTERNAL_ERROR ? errcode(ERRCODE_SYSTEM_ERROR) : 0;
}

static bool
locate_or_refuse(const HaulRights *rights, const char *path, bool follows,
				 HaulLocation *location)
{
	if (haul_rights_locate(rights, path, follows, location))
		return true;
	if (errno == HAUL_EOUTSIDE)
		haul_rights_refuse(rights, path);
	return false;
}

static bool
locate_quietly(const HaulRights *rights, const char *path, bool follows,
			   HaulLocation *location)
{
	if (haul_rights_locate(rights, path, follows, location))
		return true;
	if (errno == HAUL_EOUTSIDE)
		errno = EACCES;
	return false;
}

/* Passes on the result of the call that was made there. */
static int
leave(const HaulLocation *location, int result)
{
	haul_rights_leave(location);
	return result;
}

static int
close_after(int descriptor, int result)
{
	int error = errno;

	close(descriptor);
	errno = error;
	return result;
}

static int
open_at(const HaulLocation *location, int flags)
{
	return leave(location,
				 openat(location->directory, location->name,
						flags | O_CLOEXEC | (location->is_confined ? O_NOFOLLOW : 0),
						S_IRUSR | S_IWUSR));
}

int
haul_disk_open(const HaulRights *rights, const char *path, int flags)
{
	HaulLocation location;

	if (!locate_or_refuse(rights, path, !(flags & (O_NOFOLLOW | O_EXCL)), &location))
		return -1;
	return open_at(&location, flags);
}

/* It must not wait if the file turns out to be a pipe. */
static int
open_quietly(const HaulRights *rights, const char *path, int flags)
{
	HaulLocation location;

	if (!locate_quietly(rights, path, true, &location))
		return -1;
	return open_at(&location, O_RDONLY | O_NONBLOCK | flags);
}

static int
examine(const HaulRights *rights, const char *path, bool follows, struct stat *status)
{
	HaulLocation location;

	if (!locate_or_refuse(rights, path, follows, &location))
		return -1;
	return leave(&location,
				 fstatat(location.directory, location.name, status,
						 follows && !location.is_confined ? 0 : AT_SYMLINK_NOFOLLOW));
}

int
haul_disk_stat(const HaulRights *rights, const char *path, struct stat *status)
{
	return examine(rights, path, true, status);
}

int
haul_disk_lstat(const HaulRights *rights, const char *path, struct stat *status)
{
	return examine(rights, path, false, status);
}

int
haul_disk_check_writable(const HaulRights *rights, const char *directory)
{
	HaulLocation location;

	if (!locate_or_refuse(rights, psprintf("%s/.", directory), true, &location))
		return -1;
	return leave(&location, faccessat(location.directory, location.name, W_OK, 0));
}

DIR *
haul_disk_opendir(const HaulRights *rights, const char *path)
{
	int descriptor = open_quietly(rights, path, O_DIRECTORY);
	DIR *listing = descriptor >= 0 ? fdopendir(descriptor) : NULL;

	if (descriptor >= 0 && listing == NULL)
		close_after(descriptor, -1);
	return listing;
}

/* Returns errno, which is 0 if it got to the end. */
static int
read_names(DIR *listing, List **names)
{
	const struct dirent *entry;

	while ((errno = 0, entry = readdir(listing)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			*names = lappend(*names, pstrdup(entry->d_name));
	}
	return errno;
}

bool
haul_disk_list(const HaulRights *rights, const char *path, List **names)
{
	DIR *listing;
	volatile int error;

	*names = NIL;
	if (!haul_rights_cover(rights, path))
		haul_rights_refuse(rights, path);
	if ((listing = haul_disk_opendir(rights, path)) == NULL)
		return false;

	PG_TRY();
	{
		error = read_names(listing, names);
	}
	PG_FINALLY();
	{
		closedir(listing);
	}
	PG_END_TRY();
	errno = error;
	return error == 0;
}

List *
haul_disk_names(const HaulRights *rights, const char *path)
{
	List *names;

	if (!haul_disk_list(rights, path, &names))
		ereport(ERROR, (haul_disk_errcode(),
						errmsg("could not open directory \"%s\": %m", path)));
	return names;
}

int
haul_disk_mkdir(const HaulRights *rights, const char *path, mode_t mode)
{
	HaulLocation location;

	if (!locate_quietly(rights, path, false, &location))
		return -1;
	return leave(&location, mkdirat(location.directory, location.name, mode));
}

static int
remove_name(const HaulRights *rights, const char *path, int flags)
{
	HaulLocation location;

	if (!locate_quietly(rights, path, false, &location))
		return -1;
	return leave(&location, unlinkat(location.directory, location.name, flags));
}

int
haul_disk_rmdir(const HaulRights *rights, const char *path)
{
	return remove_name(rights, path, AT_REMOVEDIR);
}

int
haul_disk_unlink(const HaulRights *rights, const char *path)
{
	return remove_name(rights, path, 0);
}

static int
give_name(const HaulRights *rights, const char *from, const char *to, bool keeps)
{
	HaulLocation old;
	HaulLocation new;

	if (!locate_quietly(rights, from, false, &old))
		return -1;
	if (!locate_quietly(rights, to, false, &new))
		return leave(&old, -1);
	return leave(&old, leave(&new, keeps ? linkat(old.directory, old.name,
												  new.directory, new.name, 0) :
										   renameat(old.directory, old.name,
													new.directory, new.name)));
}

int
haul_disk_link(const HaulRights *rights, const char *from, const char *to)
{
	return give_name(rights, from, to, true);
}

int
haul_disk_rename(const HaulRights *rights, const char *from, const char *to)
{
	return give_name(rights, from, to, false);
}

int
haul_disk_chmod(const HaulRights *rights, const char *path, mode_t mode)
{
	int descriptor = open_quietly(rights, path, O_NOFOLLOW);

	return descriptor < 0 ? -1 : close_after(descriptor, fchmod(descriptor, mode));
}

int
haul_disk_sync(const HaulRights *rights, const char *path)
{
	int descriptor = open_quietly(rights, path, 0);

	if (descriptor < 0)
		return -1;
	return close_after(
		descriptor,
		pg_fsync_no_writethrough(descriptor) == 0 || errno == EINVAL ? 0 : -1);
}

bool
haul_disk_realpath(const HaulRights *rights, const char *path, char *real_path)
{
	HaulLocation location;

	if (!haul_rights_locate(rights, path, true, &location))
		return false;
	if (!location.is_confined)
		return realpath(path, real_path) != NULL;

	strlcpy(real_path, location.real_path, PATH_MAX);
	haul_rights_leave(&location);
	return true;
}
