/*
 * lob_files.c
 *		Write each LOB to a file of its own, and put those in place with the records.
 *
 * There can be millions, so they are known by their names and kept in no list.
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "port/pg_crc32c.h"

#include "io/file.h"
#include "io/paths.h"
#include "output/lob_files.h"

struct HaulLobFiles
{
	HaulPublication *publication;
	char *directory;
	char *prefix;
	char *new_folder;
	char *old_folder; /* NULL unless there are old files to put back */
	bool are_placed;  /* is any in the directory a new one? */
	MemoryContextCallback undoer;
};

char *
haul_lob_file_write(const HaulLobNames *names, int column, HaulField mark,
					HaulField contents)
{
	HaulDescriptor *file = haul_descriptor_create();
	pg_crc32c checksum;
	char *path;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, mark.data, mark.len);
	COMP_CRC32C(checksum, contents.data, contents.len);
	FIN_CRC32C(checksum);
	path = psprintf("%s/%s" INT64_FORMAT "-" INT64_FORMAT "-%d" HAUL_LOB_SUFFIX_FORMAT,
					names->folder, names->prefix, names->slice + 1, names->row + 1,
					column + 1, checksum);

	if (!haul_descriptor_open(file, names->rights, path, O_WRONLY | O_CREAT | O_EXCL,
							  path))
		ereport(ERROR, (haul_disk_errcode(),
						errmsg("could not create LOB file \"%s\": %m", path)));
	(void) fchmod(file->number, HAUL_FILE_MODE);
	haul_descriptor_write(file, mark.data, mark.len);
	haul_descriptor_write(file, contents.data, contents.len);
	haul_descriptor_close(file);
	return unconstify(char *, haul_path_name(path));
}

static bool
is_ours(const HaulLobFiles *files, const char *name)
{
	Size len = strlen(files->prefix);
	uint32 checksum;

	return strncmp(name, files->prefix, len) == 0 &&
		   strlen(name + len + strspn(name + len, "0123456789-")) ==
			   HAUL_LOB_SUFFIX_LEN &&
		   haul_file_lob_checksum(name, &checksum);
}

/* Returns false with errno set; as it serves to clean up, it raises no error. */
typedef bool (*Action)(const HaulLobFiles *files, const char *path,
					   const char *argument);

static bool
for_each(const HaulLobFiles *files, const char *directory, Action action,
		 const char *argument)
{
	DIR *listing = haul_disk_opendir(files->publication->rights, directory);
	const struct dirent *entry;
	int error = listing == NULL ? errno : 0;

	while (error == 0 && listing != NULL &&
		   (errno = 0, entry = readdir(listing)) != NULL)
	{
		char path[MAXPGPATH];

		snprintf(path, sizeof(path), "%s/%s", directory, entry->d_name);
		if (is_ours(files, entry->d_name) && !action(files, path, argument))
			error = errno;
	}
	error = error != 0 ? error : errno;
	if (listing != NULL)
		closedir(listing);
	errno = error;
	return error == 0;
}

static bool
move_to(const HaulLobFiles *files, const char *path, const char *directory)
{
	char moved[MAXPGPATH];

	snprintf(moved, sizeof(moved), "%s/%s", directory, haul_path_name(path));
	return haul_disk_rename(files->publication->rights, path, moved) == 0;
}

static bool
remove_file(const HaulLobFiles *files, const char *path, const char *unused)
{
	return haul_disk_unlink(files->publication->rights, path) == 0;
}

/* This can take long, so it fails if there is a cancel to be served. */
static bool
sync_file(const HaulLobFiles *files, const char *path, const char *unused)
{
	errno = EINTR;
	if (QueryCancelPending || ProcDiePending)
		return false;
	return haul_disk_sync(files->publication->rights, path) == 0;
}

/* The argument has room for a path. */
static bool
stop_at_first(const HaulLobFiles *files, const char *path, const char *found)
{
	strlcpy(unconstify(char *, found), path, MAXPGPATH);
	errno = EEXIST;
	return false;
}

static void
remove_folder(const HaulLobFiles *files, const char *folder)
{
	for_each(files, folder, remove_file, NULL);
	haul_disk_rmdir(files->publication->rights, folder);
}

static void
undo(void *argument)
{
	const HaulLobFiles *files = argument;

	if (files->publication->is_committed)
		return;
	if (files->are_placed)
		for_each(files, files->directory, remove_file, NULL);
	if (files->old_folder != NULL &&
		for_each(files, files->old_folder, move_to, files->directory))
		haul_disk_rmdir(files->publication->rights, files->old_folder);
	remove_folder(files, files->new_folder);
}

static void
check(const HaulLobFiles *files, bool succeeded)
{
	if (!succeeded && errno == EINTR)
		CHECK_FOR_INTERRUPTS();
	if (!succeeded)
		ereport(ERROR,
				(haul_disk_errcode(),
				 errmsg("could not write LOB files in \"%s\": %m", files->directory)));
}

static bool
look_for_old(const HaulLobFiles *files)
{
	char path[MAXPGPATH] = "";
	struct stat status;

	check(files,
		  for_each(files, files->directory, stop_at_first, path) || path[0] != '\0');
	if (path[0] == '\0' ||
		haul_disk_lstat(files->publication->rights, path, &status) != 0)
		return false;
	haul_publication_note_old(files->publication, path, &status);
	return true;
}

static char *
path_in(const HaulLobFiles *files)
{
	return psprintf("%s/%slobs", files->directory, files->prefix);
}

/*
 * Files of one name in several directories may share a "lob_dir" that is outside them.
 */
static char *
choose_prefix(const char *directory, const char *destination)
{
	char *home = haul_path_beside(destination, "");
	char *tidy = pstrdup(directory);
	pg_crc32c checksum;

	canonicalize_path(home);
	canonicalize_path(tidy);
	if (!is_absolute_path(home) || path_is_prefix_of_path(home, tidy))
		return psprintf("%s.", haul_path_name(destination));

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, home, strlen(home));
	FIN_CRC32C(checksum);
	return psprintf("%s.%08x.", haul_path_name(destination), checksum);
}

HaulLobFiles *
haul_lob_files_begin(HaulPublication *publication, const char *directory,
					 const char *destination, HaulLobNames *names)
{
	HaulLobFiles *files = palloc(sizeof(HaulLobFiles));

	*files =
		(HaulLobFiles){publication, pstrdup(directory),
					   choose_prefix(directory, destination), .undoer = {undo, files}};
	files->new_folder = haul_publication_temporary(publication, path_in(files), "tmp");
	look_for_old(files);
	check(files,
		  haul_disk_mkdir(files->publication->rights, files->new_folder, S_IRWXU) == 0);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &files->undoer);

	*names = (HaulLobNames){files->new_folder, files->prefix, publication->rights};
	return files;
}

const char *
haul_lob_files_place(HaulLobFiles *files)
{
	const HaulPublication *publication = files->publication;

	check(files, !publication->is_durable ||
					 for_each(files, files->new_folder, sync_file, NULL));
	CHECK_FOR_INTERRUPTS();

	/* They keep their names, which their records have. */
	if (look_for_old(files))
	{
		char *folder =
			publication->if_exists == HAUL_EXISTS_RENAME_OLD ?
				haul_publication_renamed(publication, path_in(files)) :
				haul_publication_temporary(publication, path_in(files), "old");

		check(files, haul_disk_mkdir(files->publication->rights, folder, S_IRWXU) == 0);
		(void) haul_disk_chmod(files->publication->rights, folder,
							   HAUL_FILE_MODE | S_IXUSR | S_IXGRP | S_IXOTH);
		files->old_folder = folder;
		check(files, for_each(files, files->directory, move_to, folder));
	}

	files->are_placed = true;
	check(files,
		  for_each(files, files->new_folder, move_to, files->directory) &&
			  haul_disk_rmdir(files->publication->rights, files->new_folder) == 0);
	haul_publication_sync(publication, files->directory);
	return files->old_folder;
}

void
haul_lob_files_finish(HaulLobFiles *files)
{
	if (files->old_folder != NULL &&
		files->publication->if_exists == HAUL_EXISTS_OVERWRITE)
		remove_folder(files, files->old_folder);
	files->old_folder = NULL;
}
