/*
 * source.c
 *		Turn what the user named into a list of inputs, if they have the right.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "io/disk.h"
#include "io/glob.h"
#include "io/paths.h"
#include "io/source.h"
#include "value/charset.h"

static char *
printable(const char *name)
{
	return haul_charset_printable(name, (int) strlen(name), MAXPGPATH);
}

HaulSource *
haul_sources_add(HaulSources *sources, const HaulSource *source)
{
	/* The array is full whenever the count is a power of two. */
	if (sources->count == 0)
	{
		sources->items = palloc(sizeof(HaulSource));
		sources->all_files = true;
	}
	else if ((sources->count & (sources->count - 1)) == 0)
		sources->items =
			repalloc(sources->items, sizeof(HaulSource) * 2 * sources->count);

	sources->all_files &= source->kind == HAUL_SOURCE_FILE;
	sources->total_size += source->size;
	sources->items[sources->count] = *source;
	return &sources->items[sources->count++];
}

static HaulSource *
add_source(HaulSources *sources, HaulSourceKind kind, const char *name)
{
	return haul_sources_add(sources,
							&(HaulSource){.kind = kind,
										  .name = pstrdup(name),
										  .label = printable(name),
										  .offers_stdin = sources->offers_stdin});
}

/* Returns NULL, adding nothing, if path is a directory. */
static HaulSource *
add_path(HaulSources *sources, const HaulRights *rights, const char *path)
{
	struct stat status;
	HaulSource *source;
	const char *label = printable(path);

	if (haul_disk_stat(rights, path, &status) != 0)
		haul_source_report_open_failure(label, sources->offers_stdin);
	if (S_ISDIR(status.st_mode))
		return NULL;

	source = add_source(
		sources, S_ISREG(status.st_mode) ? HAUL_SOURCE_FILE : HAUL_SOURCE_PIPE, path);
	source->rights = rights;
	source->device = status.st_dev;
	source->inode = status.st_ino;
	if (source->kind == HAUL_SOURCE_FILE)
		sources->total_size += source->size = status.st_size;
	return source;
}

HaulSource *
haul_sources_add_file(HaulSources *sources, const HaulRights *rights, const char *path)
{
	HaulSource *source = add_path(sources, rights, path);

	if (source == NULL)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is a directory", path),
						errhint("To load the files in it, use \"%s/*\".", path)));
	return source;
}

static void
add_matches(HaulSources *sources, const HaulRights *rights, const char *pattern)
{
	ListCell *cell;

	foreach(cell, haul_glob(rights, pattern))
	{
		HaulSource *source;

		CHECK_FOR_INTERRUPTS();
		if (haul_path_is_manifest(lfirst(cell)) == haul_path_is_manifest(pattern) &&
			(source = add_path(sources, rights, lfirst(cell))) != NULL)
			source->is_match = true;
	}
}

static void
add_name(HaulSources *sources, const HaulRights *rights, const char *name,
		 bool missing_ok)
{
	int count_before = sources->count;
	struct stat status;
	bool exists = haul_disk_stat(rights, name, &status) == 0;

	if (!exists && haul_glob_is_pattern(name))
		add_matches(sources, rights, name);
	else if (exists || !missing_ok)
		haul_sources_add_file(sources, rights, name);

	if (sources->count == count_before && !missing_ok)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FILE),
						errmsg("no file matches \"%s\"", name)));
}

HaulSources *
haul_sources_from_path(const HaulRights *rights, const char *path, bool missing_ok)
{
	HaulSources *sources = palloc0(sizeof(HaulSources));

	add_name(sources, rights, path, missing_ok);
	return sources;
}

HaulSources *
haul_sources_from_names(List *names)
{
	HaulSources *sources = palloc0(sizeof(HaulSources));
	const HaulRights *rights =
		haul_rights_of(GetUserId(), HAUL_READ, "Anyone can load from stdin.");
	ListCell *cell;

	if (names == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the list of sources is empty")));

	sources->offers_stdin = true;
	foreach(cell, names)
	{
		const char *name = lfirst(cell);

		if (pg_strcasecmp(name, "stdin") == 0)
		{
			if (list_length(names) > 1)
				ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
								errmsg("stdin cannot be one of several sources")));
			add_source(sources, HAUL_SOURCE_STDIN, "stdin");
			continue;
		}

		add_name(sources, rights, name, false);
	}
	return sources;
}

HaulSources *
haul_sources_from_program(const char *command, Oid role)
{
	HaulSources *sources = palloc0(sizeof(HaulSources));

	haul_rights_check_program(role);
	add_source(sources, HAUL_SOURCE_PROGRAM, command);
	return sources;
}

HaulSources *
haul_sources_from_function(HaulReadFunction supply, void *supplier, const char *label)
{
	HaulSources *sources = palloc0(sizeof(HaulSources));
	HaulSource *source = add_source(sources, HAUL_SOURCE_SUPPLIED, label);

	source->supply = supply;
	source->supplier = supplier;
	return sources;
}

void
haul_sources_archive(HaulArchive *archive, HaulSources *sources)
{
	haul_archive_bytes(archive, sources, sizeof(HaulSources));
	haul_archive_array(archive, &sources->items, sizeof(HaulSource) * sources->count);
	haul_archive_string(archive, &sources->manifest);
	for (int i = 0; i < sources->count; i++)
	{
		haul_archive_string(archive, &sources->items[i].name);
		haul_archive_string(archive, &sources->items[i].label);
		haul_rights_archive(archive, &sources->items[i].rights);
	}
}

void
haul_source_check_not_replaced(const HaulSource *source)
{
	struct stat status;

	if (haul_disk_stat(source->rights, source->name, &status) != 0 ||
		status.st_dev != source->device || status.st_ino != source->inode)
		haul_source_report_replaced(source->label);
}

void
haul_source_report_replaced(const char *label)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("\"%s\" was replaced while it was being read", label),
					errhint("Run the statement again.")));
}

void
haul_source_report_damage(const HaulSource *source, const char *detail)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_DATA_CORRUPTED),
		 errmsg("\"%s\" has changed since it was written", source->label),
		 errdetail_internal("%s", detail),
		 errhint(
			 "If it was edited on purpose, remove its manifest, or set the option \"manifest\" to false.")));
}

void
haul_source_report_open_failure(const char *label, bool offers_stdin)
{
	int error = errno;

	ereport(
		ERROR,
		(haul_disk_errcode(),
		 errmsg("could not open file \"%s\" for reading: %m", label),
		 error != ENOENT && error != EACCES ?
			 0 :
		 offers_stdin ?
			 errhint(
				 "The server opens the file, as its own operating system user. To send a file from the client, use the source \"stdin\", or in psql \\copy with the option \"haul\".") :
			 errhint("The server opens the file, as its own operating system user.")));
}
