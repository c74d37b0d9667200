/*
 * manifest.c
 *		Read and write manifests, and find the one for a statement's files.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/compat.h"
#include "common/document.h"
#include "io/disk.h"
#include "io/file.h"
#include "io/manifest.h"
#include "io/paths.h"

#define VERSION_KEY "pg_haul_manifest"
#define VERSION "1"

/* Enough for half a million files. */
#define MAX_SIZE (64 * 1024 * 1024)

#define WITHOUT_HINT "set the option \"manifest\" to false."

/* The search for the manifests of a list of sources. */
typedef struct Search
{
	HaulManifest *first; /* which all others must be like */
	const char *first_source;
	HaulManifest *last;
	int next_file; /* where to start looking in that */
	HaulManifest *checked;
} Search;

/* Any other value is refused when the options are read. */
bool
haul_manifest_is_wanted(Jsonb *options)
{
	const char *value =
		haul_document_string(haul_document_options(options), "manifest");
	bool is_wanted = true;

	return value == NULL || !parse_bool(value, &is_wanted) || is_wanted;
}

void
haul_manifest_describe(void *path)
{
	errcontext("pg_haul manifest \"%s\"", (const char *) path);
}

static void __attribute__((noreturn)) report_invalid(const char *key)
{
	ereport(ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("the manifest has no valid \"%s\"", key),
			 errhint("Restore it, or to read the files without it, " WITHOUT_HINT)));
}

static void
require(bool is_sound, const char *key)
{
	if (!is_sound)
		report_invalid(key);
}

static char *
required_string(Jsonb *object, const char *key)
{
	char *string = haul_document_string(object, key);

	if (string == NULL || string[0] == '\0')
		report_invalid(key);
	return string;
}

static HaulManifestColumn *
read_column(Jsonb *object)
{
	HaulManifestColumn *column = palloc(sizeof(HaulManifestColumn));

	*column = (HaulManifestColumn){
		required_string(object, "name"), required_string(object, "type"),
		strcmp(required_string(object, "not_null"), "true") == 0};
	require(strlen(column->name) < NAMEDATALEN, "name");
	return column;
}

static HaulManifestFile *
read_file(Jsonb *object)
{
	HaulManifestFile *file = palloc(sizeof(HaulManifestFile));
	char *end;

	*file = (HaulManifestFile){
		required_string(object, "name"), pg_strtoint64(required_string(object, "rows")),
		pg_strtoint64(required_string(object, "bytes")),
		(uint32) strtoul(required_string(object, "crc32c"), &end, 16)};
	require(*end == '\0', "crc32c");
	require(first_dir_separator(file->name) == NULL, "name");
	return file;
}

static void
read_members(HaulManifest *manifest, Jsonb *object)
{
	ListCell *cell;

	if (strcmp(required_string(object, VERSION_KEY), VERSION) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("the manifest is of version %s, which this release cannot read",
						required_string(object, VERSION_KEY)),
				 errhint("Upgrade pg_haul.")));

	manifest->options = haul_document_member(object, "options");
	required_string(manifest->options, "format");
	foreach(cell, haul_document_elements(haul_document_member(object, "columns")))
		manifest->columns = lappend(manifest->columns, read_column(lfirst(cell)));
	require(list_length(manifest->columns) <= MaxTupleAttributeNumber, "columns");
	foreach(cell, haul_document_elements(haul_document_member(object, "files")))
		manifest->files = lappend(manifest->files, read_file(lfirst(cell)));
	require(manifest->files != NIL, "files");
}

HaulManifest *
haul_manifest_read(const HaulRights *rights, const char *path)
{
	ErrorContextCallback callback = {error_context_stack, haul_manifest_describe,
									 unconstify(char *, path)};
	HaulManifest *manifest;
	struct stat status;
	bytea *contents;

	/* Any other failure is reported below, or the files would be read unchecked. */
	if (haul_disk_stat(rights, path, &status) != 0 &&
		(errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG))
		return NULL;

	manifest = palloc0(sizeof(HaulManifest));
	manifest->path = pstrdup(path);
	manifest->rights = rights;
	contents = haul_file_read(rights, path, "manifest", MAX_SIZE);

	error_context_stack = &callback;
	read_members(manifest,
				 haul_document_parse(pg_any_to_server(
					 VARDATA(contents), (int) VARSIZE_ANY_EXHDR(contents), PG_UTF8)));
	error_context_stack = callback.previous;
	return manifest;
}

char *
haul_manifest_text(const HaulManifest *manifest)
{
	StringInfoData text;
	int64 rows = 0;
	ListCell *cell;

	initStringInfo(&text);
	appendStringInfo(
		&text, "{\"" VERSION_KEY "\": " VERSION ",\n \"options\": %s,\n \"columns\": [",
		JsonbToCString(NULL, &manifest->options->root, 0));
	foreach(cell, manifest->columns)
	{
		const HaulManifestColumn *column = lfirst(cell);

		appendStringInfo(&text, "%s\n  {\"name\": %s, \"type\": %s, \"not_null\": %s}",
						 foreach_current_index(cell) > 0 ? "," : "",
						 haul_document_quote(column->name),
						 haul_document_quote(column->type),
						 column->not_null ? "true" : "false");
	}

	appendStringInfoString(&text, "],\n \"files\": [");
	foreach(cell, manifest->files)
	{
		const HaulManifestFile *file = lfirst(cell);

		appendStringInfo(&text,
						 "%s\n  {\"name\": %s, \"rows\": " INT64_FORMAT
						 ", \"bytes\": " INT64_FORMAT ", \"crc32c\": \"%08x\"}",
						 foreach_current_index(cell) > 0 ? "," : "",
						 haul_document_quote(file->name), file->rows, file->bytes,
						 file->checksum);
		rows += file->rows;
	}
	appendStringInfo(&text, "],\n \"rows\": " INT64_FORMAT "}\n", rows);

	if (GetDatabaseEncoding() == PG_SQL_ASCII &&
		!pg_verify_mbstr(PG_UTF8, text.data, text.len, true))
		ereport(ERROR,
				(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				 errmsg("a manifest cannot hold a name or an option that is not UTF-8"),
				 errhint("Name the columns and the file in ASCII, or " WITHOUT_HINT)));
	return pg_server_to_any(text.data, text.len, PG_UTF8);
}

/*
 * A single file can be renamed with its manifest.  But an only part may have a stranger
 * beside it.
 */
static char *
path_of_file(const HaulManifest *manifest, const HaulManifestFile *file)
{
	char *destination = haul_path_of_destination(manifest->path);
	char *listed = haul_path_beside(manifest->path, file->name);
	struct stat status;

	if (list_length(manifest->files) > 1 ||
		(haul_path_belongs_to(listed, destination) &&
		 haul_disk_stat(manifest->rights, listed, &status) == 0))
		return listed;
	return haul_disk_stat(manifest->rights, destination, &status) == 0 ? destination :
																		 listed;
}

static const HaulManifestFile *
find_in_last(Search *search, const char *path)
{
	for (int i = 0; search->last != NULL && i < list_length(search->last->files); i++)
	{
		const HaulManifestFile *file =
			list_nth(search->last->files,
					 search->next_file++ % list_length(search->last->files));

		if ((list_length(search->last->files) == 1 ||
			 strcmp(file->name, haul_path_name(path)) == 0) &&
			strcmp(path_of_file(search->last, file), path) == 0)
			return file;
	}
	return NULL;
}

/* Leaves the manifest that lists the file in search->last. */
static const HaulManifestFile *
find_listing(Search *search, const HaulRights *rights, const char *path)
{
	const HaulManifestFile *file = NULL;
	ListCell *cell;

	foreach(cell, haul_path_destinations(path))
	{
		char *candidate = haul_path_of_manifest(lfirst(cell));
		HaulManifest *manifest =
			search->last != NULL && strcmp(search->last->path, candidate) == 0 ?
				search->last :
				haul_manifest_read(rights, candidate);

		if (manifest == NULL)
			continue;
		search->last = manifest;
		if ((file = find_in_last(search, path)) != NULL)
			break;
	}
	return file;
}

static void
require_file(const HaulManifest *manifest, const char *path)
{
	struct stat status;

	if (haul_disk_stat(manifest->rights, path, &status) != 0)
		ereport(
			ERROR,
			(haul_disk_errcode(),
			 errmsg("could not find \"%s\", which \"%s\" lists: %m", path,
					manifest->path),
			 errhint(
				 "To read only the other files, name them in an array, or " WITHOUT_HINT)));
}

static bool
is_alike(const HaulManifest *a, const HaulManifest *b)
{
	if (a == NULL || b == NULL || a == b)
		return a == b;
	return strcmp(haul_manifest_text(&(HaulManifest){NULL, a->options, a->columns}),
				  haul_manifest_text(&(HaulManifest){NULL, b->options, b->columns})) ==
		   0;
}

/* The manifest and the file are NULL if it has none. */
static void
note_source(Search *search, HaulSource *source, HaulManifest *manifest,
			const HaulManifestFile *file)
{
	if (search->first_source == NULL)
	{
		search->first = manifest;
		search->first_source = source->label;
	}
	if (!is_alike(search->first, manifest))
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 manifest != NULL && search->first != NULL ?
				 errmsg(
					 "the manifests of \"%s\" and \"%s\" differ in their columns or options",
					 search->first_source, source->label) :
				 errmsg("only one of \"%s\" and \"%s\" has a manifest",
						search->first_source, source->label),
			 errhint("Read them one at a time, or " WITHOUT_HINT)));
	if (file == NULL)
		return;

	source->has_checksum = true;
	source->checksum = file->checksum;
	if (source->size != file->bytes)
		haul_source_report_damage(
			source, psprintf("It has " INT64_FORMAT
							 " bytes, but was written with " INT64_FORMAT ".",
							 source->size, file->bytes));
}

static void
add_listed_files(Search *search, HaulSources *sources, const HaulRights *rights,
				 const char *path)
{
	HaulManifest *manifest = haul_manifest_read(rights, path);
	ListCell *cell;

	if (manifest == NULL)
		haul_source_report_open_failure(path, false);
	foreach(cell, manifest != NULL ? manifest->files : NIL)
	{
		char *listed = path_of_file(manifest, lfirst(cell));

		require_file(manifest, listed);
		note_source(search, haul_sources_add_file(sources, rights, listed), manifest,
					lfirst(cell));
	}
}

static void
add_with_manifest(Search *search, HaulSources *sources, const HaulSource *source)
{
	const HaulManifestFile *file =
		source->kind == HAUL_SOURCE_FILE ?
			find_listing(search, source->rights, source->name) :
			NULL;
	ListCell *cell;

	note_source(search, haul_sources_add(sources, source),
				file != NULL ? search->last : NULL, file);

	/* A glob would pass over a lost part in silence. */
	if (file == NULL || !source->is_match || search->checked == search->last)
		return;
	search->checked = search->last;
	foreach(cell, search->checked->files)
		require_file(search->checked, path_of_file(search->checked, lfirst(cell)));
}

HaulManifest *
haul_manifest_find(HaulSources *sources)
{
	HaulSources named = *sources;
	Search search = {0};

	*sources = (HaulSources){.offers_stdin = named.offers_stdin};
	for (const HaulSource *source = named.items; source < named.items + named.count;
		 source++)
	{
		CHECK_FOR_INTERRUPTS();
		if (source->kind == HAUL_SOURCE_FILE && haul_path_is_manifest(source->name))
			add_listed_files(&search, sources, source->rights, source->name);
		else
			add_with_manifest(&search, sources, source);
	}
	sources->manifest = search.first != NULL ? search.first->path : NULL;
	return search.first;
}
