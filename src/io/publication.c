/*
 * publication.c
 *		Write files under temporary names, and give them their own only once all are
 *		whole.
 *
 * An old file gets a second name before a new one is renamed over it, so readers always
 * find one of the two, and a failure can put the old one back.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgtime.h"

#include "io/paths.h"
#include "io/publication.h"

const char *const haul_if_exists_choices[] = {[HAUL_EXISTS_ERROR] = "error",
											  [HAUL_EXISTS_OVERWRITE] = "overwrite",
											  [HAUL_EXISTS_RENAME_OLD] = "rename_old",
											  NULL};

typedef struct Change
{
	char *path;
	char *temporary; /* NULL if the old file only goes */
	char *aside;	 /* the old file's name for now; NULL if there is none */
	bool keeps_old;
	bool is_placed;
	bool stands_for_old; /* the new file is the old one's next version, renamed */
} Change;

static void
undo(void *argument)
{
	const HaulPublication *publication = argument;

	for (int i = list_length(publication->changes) - 1;
		 i >= 0 && !publication->is_committed; i--)
	{
		const Change *change = list_nth(publication->changes, i);

		if (change->temporary != NULL)
			haul_disk_unlink(publication->rights, change->temporary);
		if (change->aside == NULL && change->is_placed)
			haul_disk_unlink(publication->rights, change->path);
		else if (change->aside != NULL &&
				 haul_disk_rename(publication->rights, change->aside, change->path) ==
					 0)
			haul_disk_unlink(
				publication->rights,
				change->aside); /* which is still there if both were one file */
	}
}

HaulPublication *
haul_publication_begin(HaulIfExists if_exists, bool is_durable)
{
	HaulPublication *publication = palloc(sizeof(HaulPublication));

	*publication =
		(HaulPublication){.if_exists = if_exists,
						  .is_durable = is_durable,
						  .rights = haul_rights_of(GetUserId(), HAUL_WRITE, NULL),
						  .memory = CurrentMemoryContext,
						  .undoer = {undo, publication}};
	snprintf(publication->token, sizeof(publication->token), "%d-%08x", MyProcPid,
			 pg_prng_uint32(&pg_global_prng_state));
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &publication->undoer);
	return publication;
}

char *
haul_publication_temporary(const HaulPublication *publication, const char *path,
						   const char *purpose)
{
	return MemoryContextStrdup(
		publication->memory,
		haul_path_beside(path, psprintf(".%s.%s.%s", haul_path_name(path),
										publication->token, purpose)));
}

/* A manifest keeps its suffix last, and so still goes with its files. */
char *
haul_publication_renamed(const HaulPublication *publication, const char *path)
{
	int len = (int) (strlen(path) -
					 (haul_path_is_manifest(path) ? strlen(HAUL_MANIFEST_SUFFIX) : 0));

	return MemoryContextStrdup(
		publication->memory,
		psprintf("%.*s.%s%s", len, path, publication->stamp, path + len));
}

static void
report_existing(const char *path)
{
	ereport(ERROR, (errcode(ERRCODE_DUPLICATE_FILE),
					errmsg("file \"%s\" already exists", path),
					errhint("Set \"if_exists\" to \"overwrite\" or \"rename_old\".")));
}

static bool
exists(const HaulPublication *publication, const char *path)
{
	struct stat status;

	return haul_disk_lstat(publication->rights, path, &status) == 0;
}

void
haul_publication_note_old(HaulPublication *publication, const char *path,
						  const struct stat *status)
{
	pg_time_t modified = status->st_mtime;
	char time[64];

	if (S_ISDIR(status->st_mode))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is a directory", path), errhint("Name a file in it.")));
	if (publication->if_exists == HAUL_EXISTS_ERROR)
		report_existing(path);
	if (publication->stamp != NULL)
		return;

	/* Several files may have been written within one second. */
	pg_strftime(time, sizeof(time), "%Y%m%dT%H%M%SZ", pg_gmtime(&modified));
	for (int number = 1;
		 number == 1 ||
		 exists(publication, haul_publication_renamed(publication, path));
		 number++)
		publication->stamp = MemoryContextStrdup(
			publication->memory, number == 1 ? time : psprintf("%s-%d", time, number));
}

/* Returns whether there is an old file. */
static bool
look_for_old(HaulPublication *publication, const char *path, struct stat *status)
{
	if (haul_disk_lstat(publication->rights, path, status) != 0)
		return false;
	haul_publication_note_old(publication, path, status);
	return true;
}

static Change *
add_change(HaulPublication *publication, const char *path)
{
	MemoryContext old_context = MemoryContextSwitchTo(publication->memory);
	Change *change = palloc0(sizeof(Change));

	change->path = pstrdup(path);
	change->keeps_old = publication->if_exists == HAUL_EXISTS_RENAME_OLD;
	publication->changes = lappend(publication->changes, change);
	MemoryContextSwitchTo(old_context);
	return change;
}

char *
haul_publication_add(HaulPublication *publication, const char *path)
{
	char *temporary = haul_publication_temporary(publication, path, "tmp");
	HaulDescriptor *file = haul_descriptor_create();
	Change *change;
	struct stat status;

	look_for_old(publication, path, &status);
	change = add_change(publication, path);
	if (haul_descriptor_open(file, publication->rights, temporary,
							 O_WRONLY | O_CREAT | O_EXCL, change->path))
		change->temporary = temporary;
	else if (errno == EEXIST)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_FILE),
						errmsg("two outputs would both be \"%s\"", path)));
	else
		ereport(ERROR,
				(haul_disk_errcode(), errmsg("could not create file \"%s\": %m", path),
				 errhint("The server writes it, as its own operating system user.")));
	haul_descriptor_close(file);
	return temporary;
}

void
haul_publication_add_text(HaulPublication *publication, const char *path,
						  const char *text)
{
	HaulDescriptor *file = haul_descriptor_create();

	if (!haul_descriptor_open(file, publication->rights,
							  haul_publication_add(publication, path),
							  O_WRONLY | O_NOFOLLOW, path))
		ereport(ERROR,
				(haul_disk_errcode(), errmsg("could not open file \"%s\": %m", path)));
	haul_descriptor_write(file, text, strlen(text));
	haul_descriptor_close(file);
}

bool
haul_publication_retire(HaulPublication *publication, const char *path)
{
	struct stat status;

	if (!look_for_old(publication, path, &status))
		return false;
	if (!exists(publication, haul_publication_temporary(publication, path, "tmp")))
		add_change(publication, path);
	return true;
}

void
haul_publication_supersede(HaulPublication *publication, const char *path)
{
	const char *renamed = haul_publication_renamed(publication, path);
	ListCell *cell;

	foreach(cell, publication->changes)
	{
		Change *change = lfirst(cell);

		change->keeps_old &= strcmp(change->path, path) != 0;
		change->stands_for_old |= strcmp(change->path, renamed) == 0;
	}
}

void
haul_publication_sync(const HaulPublication *publication, const char *path)
{
	if (publication->is_durable && haul_disk_sync(publication->rights, path) != 0)
		ereport(ERROR,
				(haul_disk_errcode(), errmsg("could not sync \"%s\": %m", path)));
}

/*
 * Never over another file.  With "keeps", the old name stays if the file system allows.
 */
static void
give_name(const HaulPublication *publication, const char *from, const char *to,
		  bool keeps)
{
	if (haul_disk_link(publication->rights, from, to) == 0)
	{
		if (!keeps)
			haul_disk_unlink(publication->rights, from);
	}
	else if (exists(publication, to))
		report_existing(to);
	else if (haul_disk_rename(publication->rights, from, to) != 0)
		ereport(ERROR, (haul_disk_errcode(),
						errmsg("could not rename \"%s\" to \"%s\": %m", from, to)));
}

static void
apply(HaulPublication *publication, Change *change)
{
	struct stat status;
	bool has_old = look_for_old(publication, change->path, &status);

	if (has_old)
	{
		char *aside = change->keeps_old ?
						  haul_publication_renamed(publication, change->path) :
						  haul_publication_temporary(publication, change->path, "old");

		give_name(publication, change->path, aside, change->temporary != NULL);
		change->aside = aside;
	}
	if (change->temporary == NULL)
		return;

	/* A file that was kept from others stays so.  Some file systems have no modes. */
	(void) haul_disk_chmod(publication->rights, change->temporary,
						   has_old && S_ISREG(status.st_mode) ? status.st_mode & 0666 :
																HAUL_FILE_MODE);
	if (!has_old)
		give_name(publication, change->temporary, change->path, false);
	else if (haul_disk_rename(publication->rights, change->temporary, change->path) !=
			 0)
		ereport(ERROR, (haul_disk_errcode(),
						errmsg("could not replace \"%s\": %m", change->path)));
	change->is_placed = true;
}

void
haul_publication_commit(HaulPublication *publication)
{
	const char *synced = "";
	ListCell *cell;

	foreach(cell, publication->changes)
	{
		CHECK_FOR_INTERRUPTS();
		if (((Change *) lfirst(cell))->temporary != NULL)
			haul_publication_sync(publication, ((Change *) lfirst(cell))->temporary);
	}
	foreach(cell, publication->changes)
		apply(publication, lfirst(cell));
	foreach(cell, publication->changes)
	{
		char *directory = haul_path_beside(((Change *) lfirst(cell))->path, ".");

		if (strcmp(directory, synced) != 0)
			haul_publication_sync(publication, synced = directory);
	}

	publication->is_committed = true;
	foreach(cell, publication->changes)
	{
		Change *change = lfirst(cell);

		if (change->aside != NULL && !change->keeps_old)
			haul_disk_unlink(publication->rights, change->aside);
		change->aside = NULL;
	}
}

void
haul_publication_withdraw(HaulPublication *publication)
{
	ListCell *cell;

	foreach(cell, publication->changes)
	{
		Change *change = lfirst(cell);

		change->is_placed &= !change->stands_for_old;
	}
	publication->is_committed = false;
}
