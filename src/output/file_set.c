/*
 * file_set.c
 *		The files of one destination with their manifest, and those that it had before.
 */
#include "postgres.h"

#include <limits.h>

#include "common/document.h"
#include "common/guard.h"
#include "io/paths.h"
#include "output/file_set.h"

struct HaulFileSet
{
	HaulPublication *publication;
	const char *destination;
	char *manifest_path;
	List *files;
	HaulManifest *old; /* NULL if there is none that can be read */
};

HaulFileSet *
haul_file_set_begin(HaulPublication *publication, const char *destination)
{
	HaulFileSet *set = palloc(sizeof(HaulFileSet));

	*set = (HaulFileSet){publication, destination, haul_path_of_manifest(destination)};
	return set;
}

const char *
haul_file_set_path(const HaulFileSet *set, const char *tag)
{
	return tag != NULL ? haul_path_of_part(set->destination, tag) : set->destination;
}

void
haul_file_set_check_new(const HaulFileSet *set, const HaulSpec *spec)
{
	HaulManifest *manifest = haul_spec_manifest(spec, set->destination);
	HaulManifestFile file = {unconstify(char *, haul_path_name(set->destination))};

	if (!spec->options->manifest)
		return;
	if (strlen(haul_path_name(haul_publication_temporary(
			set->publication, set->manifest_path, "tmp"))) > NAME_MAX)
		ereport(ERROR,
				(errcode(ERRCODE_NAME_TOO_LONG),
				 errmsg("the name \"%s\" is too long for its manifest to have one",
						file.name)));
	manifest->files = list_make1(&file);
	haul_manifest_text(manifest);
}

void
haul_file_set_check_old(const HaulFileSet *set)
{
	struct stat status;

	if (haul_disk_lstat(set->publication->rights, set->manifest_path, &status) == 0)
		haul_publication_note_old(set->publication, set->manifest_path, &status);
}

void
haul_file_set_list(HaulFileSet *set, const HaulManifestFile *file)
{
	set->files =
		lappend(set->files, memcpy(palloc(sizeof(*file)), file, sizeof(*file)));
}

static void
read_old(void *argument)
{
	HaulFileSet *set = argument;

	set->old = haul_manifest_read(set->publication->rights, set->manifest_path);
}

/* It also gives them the names that they are about to have. */
static void
retire_listed(HaulFileSet *set)
{
	ListCell *cell;

	foreach(cell, set->old->files)
	{
		HaulManifestFile *file = lfirst(cell);
		char *path = haul_path_beside(set->destination, file->name);

		/* A manifest that has been renamed or edited may list the files of another. */
		if (haul_path_belongs_to(path, set->destination) &&
			haul_publication_retire(set->publication, path))
			file->name = unconstify(char *, haul_path_name(haul_publication_renamed(
												set->publication, path)));
	}
}

/* Parts with no manifest are known only by their numbers. */
static void
retire_numbered(const HaulFileSet *set)
{
	const char *first = ((HaulManifestFile *) linitial(set->files))->name;
	int part = list_length(set->files) + 1;

	if (strcmp(first, haul_path_name(
						  haul_file_set_path(set, psprintf(HAUL_PART_FORMAT, 1)))) != 0)
		return;
	while (haul_publication_retire(
		set->publication, haul_file_set_path(set, psprintf(HAUL_PART_FORMAT, part))))
		part++;
}

/* The old manifest is written anew, since its files are not where it says. */
static void
rewrite_old(HaulFileSet *set, const char *old_lobs)
{
	const char *lob_dir = haul_document_string(set->old->options, "lob_dir");

	if (old_lobs != NULL && lob_dir != NULL)
		set->old->options = haul_document_with_string(
			set->old->options, "lob_dir",
			psprintf("%s/%s", lob_dir, haul_path_name(old_lobs)));
	haul_publication_add_text(
		set->publication,
		haul_publication_renamed(set->publication, set->manifest_path),
		haul_manifest_text(set->old));
	haul_publication_supersede(set->publication, set->manifest_path);
}

void
haul_file_set_finish(HaulFileSet *set, const HaulSpec *spec, const char *old_lobs)
{
	HaulManifest *manifest = haul_spec_manifest(spec, set->destination);

	haul_file_set_check_old(set);

	/* A damaged one is no reason to fail, when it is about to be replaced. */
	if (haul_guard_run_pure(read_old, set) == NULL && set->old != NULL)
		retire_listed(set);
	else
		retire_numbered(set);

	manifest->files = set->files;
	if (spec->options->manifest)
		haul_publication_add_text(set->publication, set->manifest_path,
								  haul_manifest_text(manifest));
	else
		haul_publication_retire(set->publication, set->manifest_path);

	if (set->old != NULL && set->publication->if_exists == HAUL_EXISTS_RENAME_OLD)
		rewrite_old(set, old_lobs);
}
