/*
 * files.c
 *		Find a task's input files, and move them away once they are loaded.
 *
 * A move cannot be part of a commit.  So the load's transaction stores a row that asks
 * for it, which is deleted once the move is on disk.  Whoever finds such a row makes
 * the move before looking for input.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "port/pg_crc32c.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "io/disk.h"
#include "io/glob.h"
#include "io/manifest.h"
#include "io/paths.h"
#include "job/files.h"
#include "job/transaction.h"
#include "value/charset.h"

#define NANOSECONDS_PER_SECOND INT64CONST(1000000000)

static bool
examine(const HaulRights *rights, const char *path, HaulFile *file)
{
	struct stat status;

	if (haul_disk_stat(rights, path, &status) != 0)
	{
		if (errno != ENOENT && errno != ENOTDIR)
			ereport(ERROR, (haul_disk_errcode(),
							errmsg("could not stat file \"%s\": %m", path)));
		return false;
	}
	*file = (HaulFile){
		pstrdup(path), S_ISREG(status.st_mode), (int64) status.st_ino, status.st_size,
		status.st_mtim.tv_sec * NANOSECONDS_PER_SECOND + status.st_mtim.tv_nsec};
	return true;
}

bool
haul_files_examine(const char *path, HaulFile *file)
{
	return examine(haul_rights_of(GetUserId(), HAUL_READ, NULL), path, file);
}

bool
haul_files_has_changed(const HaulFile *file)
{
	HaulFile now;

	return haul_files_examine(file->path, &now) &&
		   (now.size != file->size || now.modified != file->modified);
}

static bool
has_own_markers(const HaulTask *task)
{
	return task->settings.ready_file != NULL &&
		   !is_absolute_path(task->settings.ready_file);
}

/* NULL if the file needs none. */
static char *
marker_of(const HaulTask *task, const char *path)
{
	return has_own_markers(task) ? psprintf("%s%s", path, task->settings.ready_file) :
								   task->settings.ready_file;
}

static bool
is_ready(const HaulRights *rights, const HaulTask *task, const char *path)
{
	const char *marker = marker_of(task, path);

	return marker == NULL || examine(rights, marker, &(HaulFile){0});
}

List *
haul_files_list(const HaulTask *task, char **missing)
{
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	List *files = NIL;
	ListCell *cell;

	*missing = NULL;
	foreach(cell, task->settings.sources)
	{
		const char *name = lfirst(cell);
		const HaulSources *sources;
		int before = list_length(files);

		haul_rights_check(rights, name);

		/*
		 * Before the listing, which could otherwise miss the last files that it is for.
		 */
		if (!has_own_markers(task) && !is_ready(rights, task, name))
		{
			*missing =
				psprintf("ready_file \"%s\" does not exist", marker_of(task, name));
			return NIL;
		}

		sources = haul_sources_from_path(rights, name, true);
		for (int i = 0; i < sources->count; i++)
		{
			const HaulSource *source = &sources->items[i];
			HaulFile *file = palloc(sizeof(HaulFile));

			/* It would be stored as text. */
			if (!pg_verifymbstr(source->name, (int) strlen(source->name), true))
				ereport(
					ERROR,
					(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
					 errmsg("the name of file \"%s\" is not in the database's encoding",
							source->label),
					 errhint("Rename it.")));
			if (is_ready(rights, task, source->name) &&
				examine(rights, source->name, file))
				files = lappend(files, file);
		}
		if (list_length(files) == before)
			*missing = psprintf(sources->count > 0 ?
									"no file that matches \"%s\" has its ready_file" :
									"no file matches \"%s\"",
								name);
	}
	return files;
}

/* The load is given the files by name, and so takes any that are left out as meant. */
void
haul_files_check_parts(const HaulTask *task)
{
	const HaulTaskSettings *settings = &task->settings;
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	ListCell *cell;

	/* With a marker each, they come one by one. */
	if (has_own_markers(task) ||
		!haul_manifest_is_wanted(haul_call_options(task->call)) ||
		(settings->archive_dir == NULL && settings->ready_file == NULL &&
		 settings->commit_every == 0 && !settings->skips_missing))
		return;
	foreach(cell, settings->sources)
		haul_manifest_find(haul_sources_from_path(rights, lfirst(cell), true));
}

char *
haul_files_find_absent_directory(const HaulTask *task)
{
	ListCell *cell;

	foreach(cell, task->settings.sources)
	{
		char *root = haul_glob_root(lfirst(cell));

		if (*root != '\0' && !haul_files_examine(root, &(HaulFile){0}))
			return root;
	}
	return NULL;
}

int64
haul_files_find_device(const char *path)
{
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	char *directory = pstrdup(path);
	struct stat status;

	do
	{
		CHECK_FOR_INTERRUPTS();
		get_parent_directory(directory);
	} while (haul_disk_stat(rights, *directory != '\0' ? directory : ".", &status) !=
			 0);
	return (int64) status.st_dev;
}

uint32
haul_files_checksum(const List *files)
{
	pg_crc32c checksum;
	const ListCell *cell;

	INIT_CRC32C(checksum);
	foreach(cell, files)
	{
		const HaulFile *file = lfirst(cell);

		if (!file->is_regular)
			continue;
		COMP_CRC32C(checksum, file->path, strlen(file->path));
		COMP_CRC32C(checksum, &file->size, sizeof(file->size));
		COMP_CRC32C(checksum, &file->modified, sizeof(file->modified));
	}
	return checksum;
}

HaulJobProgress
haul_files_progress(const HaulTask *task, const HaulFile *file, HaulJobState state)
{
	HaulJobProgress progress = task->blank;

	progress.state = state;
	progress.file = file->path;
	progress.inode = file->inode;
	progress.size = file->size;
	progress.modified = file->modified;
	progress.archive_dir = task->settings.archive_dir;
	return progress;
}

bool
haul_files_match(const HaulJobProgress *progress, const HaulFile *file)
{
	return progress->size == file->size && progress->modified == file->modified;
}

static char *
directory_of(const char *path)
{
	return haul_path_beside(path, ".");
}

void
haul_files_check_archive(const HaulTask *task, const List *files)
{
	const char *directory = task->settings.archive_dir;
	const HaulRights *rights;
	struct stat archive;
	const ListCell *cell;

	if (directory == NULL)
		return;
	rights = haul_rights_of(GetUserId(), HAUL_WRITE, NULL);
	haul_rights_check(rights, directory);
	if (task->settings.ready_file != NULL && !has_own_markers(task))
		haul_rights_check(rights, directory_of(task->settings.ready_file));
	if (haul_disk_stat(rights, directory, &archive) != 0 ||
		haul_disk_check_writable(rights, directory) != 0)
		ereport(ERROR, (haul_disk_errcode(),
						errmsg("could not use archive_dir \"%s\": %m", directory)));

	foreach(cell, files)
	{
		const HaulFile *file = lfirst(cell);
		struct stat home;

		if (haul_disk_stat(rights, directory_of(file->path), &home) != 0 ||
			haul_disk_check_writable(rights, directory_of(file->path)) != 0)
			ereport(ERROR,
					(haul_disk_errcode(),
					 errmsg("could not move \"%s\" to archive_dir: %m", file->path)));
		if (!file->is_regular || home.st_dev != archive.st_dev ||
			home.st_ino == archive.st_ino)
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot move \"%s\" to \"%s\"", file->path, directory),
				 errdetail(
					 "archive_dir is for regular files, and must be another directory of their file system.")));
	}
}

static void
plan_move(const HaulTask *task, const HaulFile *file, HaulJobState state)
{
	HaulJobProgress progress = haul_files_progress(task, file, state);

	haul_own_insert(&haul_job_progresses, &progress);

	/*
	 * Whatever synchronous_commit says, or a crash could undo the load but not the
	 * move.
	 */
	ForceSyncCommit();
}

static void
plan_with_marker(const HaulTask *task, const HaulFile *file)
{
	HaulFile marker;

	if (task->settings.ready_file != NULL &&
		haul_files_examine(marker_of(task, file->path), &marker))
	{
		marker.inode = 0;
		plan_move(task, &marker,
				  has_own_markers(task) ? HAUL_FILE_TO_ARCHIVE :
										  HAUL_MARKER_TO_ARCHIVE);
	}
	plan_move(task, file, HAUL_FILE_TO_ARCHIVE);
}

static List *
list_parts(const HaulManifest *manifest)
{
	List *parts = NIL;
	const ListCell *cell;

	foreach(cell, manifest->files)
		parts = lappend(
			parts, makeString(haul_path_beside(
					   manifest->path, ((HaulManifestFile *) lfirst(cell))->name)));
	return parts;
}

/*
 * Are those the last of its parts?  If not, they are noted.  One that is merely absent
 * may be still to come, and will need the manifest.
 */
static bool
completes(const HaulTask *task, const HaulManifest *manifest, const List *paths)
{
	List *parts = list_parts(manifest);
	List *left = list_difference(parts, paths);
	List *earlier = NIL;
	HaulFile own = {0};
	ListCell *cell;

	/* A single file may have been renamed. */
	if (list_length(parts) == 1)
		return true;

	haul_files_examine(manifest->path, &own);
	foreach(cell, haul_job_list_progress(&task->blank))
	{
		HaulJobProgress *row = lfirst(cell);

		if (row->state != HAUL_PART_ARCHIVED ||
			!list_member(parts, makeString(row->file)))
			continue;
		if (haul_files_match(row, &own) && list_member(left, makeString(row->file)))
		{
			left = list_delete(left, makeString(row->file));
			earlier = lappend(earlier, row);
		}
		else
			haul_own_delete(&haul_job_progresses, row);
	}

	foreach(cell, left == NIL ? earlier : NIL)
		haul_own_delete(&haul_job_progresses, lfirst(cell));
	foreach(cell, left != NIL ? list_intersection(parts, paths) : NIL)
	{
		HaulJobProgress row = haul_files_progress(task, &own, HAUL_PART_ARCHIVED);

		row.file = strVal(lfirst(cell));
		haul_own_insert(&haul_job_progresses, &row);
	}
	return left == NIL;
}

/* The parts of those that are manifests, and the manifests that have no other parts. */
static List *
list_companions(const HaulTask *task, const List *paths)
{
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	List *companions = NIL;
	List *known_parts = NIL;
	const ListCell *cell;

	foreach(cell, paths)
	{
		const char *path = strVal(lfirst(cell));
		HaulSources *sources;
		HaulManifest *manifest;

		if (list_member(known_parts, lfirst(cell)))
			continue;
		sources = haul_sources_from_path(rights, path, true);
		if ((manifest = haul_manifest_find(sources)) == NULL)
			continue;

		for (int i = 0; haul_path_is_manifest(path) && i < sources->count; i++)
			companions = lappend(companions, pstrdup(sources->items[i].name));
		if (!haul_path_is_manifest(path) && completes(task, manifest, paths))
			companions = lappend(companions, manifest->path);

		known_parts = list_parts(manifest);
	}
	return companions;
}

void
haul_files_plan_archive(const HaulTask *task, const List *files)
{
	List *paths = NIL;
	const ListCell *cell;
	HaulFile companion;

	foreach(cell, files)
	{
		plan_with_marker(task, lfirst(cell));
		paths = lappend(paths, makeString(((HaulFile *) lfirst(cell))->path));
	}
	if (!haul_manifest_is_wanted(haul_call_options(task->call)))
		return;
	foreach(cell, list_companions(task, paths))
	{
		if (haul_files_examine(lfirst(cell), &companion))
			plan_move(task, &companion, HAUL_FILE_TO_ARCHIVE);
	}
}

/* Yesterday's file of the same name is kept. */
static void
move(const HaulRights *rights, const char *path, const char *directory)
{
	char *first_choice = psprintf("%s/%s", directory, haul_path_name(path));
	char *destination = first_choice;
	Oid lock = haul_catalog_find(haul_job_progresses.name);

	/* Or steps that are side by side could choose the same name. */
	LockDatabaseObject(lock, 0, 0, ExclusiveLock);
	for (int number = 1; examine(rights, destination, &(HaulFile){0}); number++)
		destination = psprintf("%s.%d", first_choice, number);
	if (haul_disk_rename(rights, path, destination) != 0)
		ereport(ERROR,
				(haul_disk_errcode(),
				 errmsg("could not move \"%s\" to \"%s\": %m", path, destination),
				 errdetail("The file has been loaded, and will not be loaded again.")));
	UnlockDatabaseObject(lock, 0, 0, ExclusiveLock);
}

/* Another file of that name is the next one, and shows that this has been moved. */
static bool
awaits_move(const HaulJobProgress *row)
{
	HaulFile file;

	if (!haul_files_examine(row->file, &file))
		return false;
	if (!haul_files_match(row, &file) && file.inode == row->inode)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("\"%s\" has changed since it was loaded", row->file),
						errdetail("Its first " INT64_FORMAT
								  " bytes, as they were, have been committed.",
								  row->size),
						errhint("Move it away, and put what is new in another file.")));
	return haul_files_match(row, &file);
}

static List *
add_directory(List *directories, char *path)
{
	return list_append_unique(directories, makeString(path));
}

void
haul_files_archive(const List *progress, HaulJobState state)
{
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_WRITE, NULL);
	List *directories = NIL;
	const ListCell *cell;

	foreach(cell, progress)
	{
		HaulJobProgress *row = lfirst(cell);

		if (row->state != state)
			continue;

		haul_rights_check(rights, row->archive_dir);
		if (awaits_move(row))
			move(rights, row->file, row->archive_dir);
		directories = add_directory(directories, row->archive_dir);
		directories = add_directory(directories, directory_of(row->file));
		haul_own_delete(&haul_job_progresses, row);
	}

	/* A directory may be gone, which is no reason to fail. */
	foreach(cell, directories)
	{
		if (haul_disk_sync(rights, strVal(lfirst(cell))) != 0)
			ereport(LOG, (haul_disk_errcode(),
						  errmsg("could not sync \"%s\": %m", strVal(lfirst(cell)))));
	}
}

void
haul_files_commit_and_archive(const HaulTask *task)
{
	haul_transaction_commit();
	haul_transaction_begin(task->run->job);
	haul_files_archive(haul_job_list_progress(&task->blank), HAUL_FILE_TO_ARCHIVE);
	haul_transaction_commit();
}
