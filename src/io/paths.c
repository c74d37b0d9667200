/*
 * paths.c
 *		How the files of one extract are named, so that each leads to the others.
 */
#include "postgres.h"

#include <ctype.h>

#include "catalog/pg_collation.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "io/paths.h"

const char *
haul_path_name(const char *path)
{
	const char *separator = last_dir_separator(path);

	return separator != NULL ? separator + 1 : path;
}

char *
haul_path_beside(const char *path, const char *name)
{
	return psprintf("%.*s%s", (int) (haul_path_name(path) - path), path, name);
}

static bool
ends_with(const char *start, const char *end, const char *suffix)
{
	Size len = strlen(suffix);

	return (Size) (end - start) > len && pg_strncasecmp(end - len, suffix, len) == 0;
}

static const char *
end_before_gzip(const char *name)
{
	const char *end = name + strlen(name);

	return end -
		   (ends_with(name, end, HAUL_GZIP_SUFFIX) ? strlen(HAUL_GZIP_SUFFIX) : 0);
}

bool
haul_path_has_extension(const char *path, const char *extension)
{
	const char *name = haul_path_name(path);

	return ends_with(name, name + strlen(name), extension) ||
		   ends_with(name, end_before_gzip(name), extension);
}

/* A date or a number after a period is part of the stem. */
static const char *
end_of_stem(const char *name)
{
	const char *end = end_before_gzip(name);
	const char *period = end;

	while (period > name && *--period != '.')
		;
	return period > name && isalpha((unsigned char) period[1]) ? period : end;
}

char *
haul_path_stem(const char *path)
{
	const char *name = haul_path_name(path);

	return pnstrdup(name, end_of_stem(name) - name);
}

char *
haul_path_of_part(const char *destination, const char *tag)
{
	const char *extensions = end_of_stem(haul_path_name(destination));
	StringInfoData path;

	initStringInfo(&path);
	appendStringInfo(&path, "%.*s.", (int) (extensions - destination), destination);
	for (; *tag != '\0'; tag++)
	{
		if (IS_HIGHBIT_SET(*tag) || isalnum((unsigned char) *tag) ||
			strchr("_-", *tag) != NULL)
			appendStringInfoChar(&path, *tag);
		else
			appendStringInfo(&path, "%%%02X", *tag);
	}
	appendStringInfoString(&path, extensions);
	return path.data;
}

List *
haul_path_destinations(const char *path)
{
	List *destinations = list_make1(pstrdup(path));

	for (const char *period = strchr(haul_path_name(path), '.'); period != NULL;
		 period = strchr(period + 1, '.'))
		destinations =
			lappend(destinations, psprintf("%.*s%s", (int) (period - path), path,
										   period + 1 + strcspn(period + 1, ".")));
	return destinations;
}

bool
haul_path_belongs_to(const char *path, const char *destination)
{
	ListCell *cell;

	foreach(cell, haul_path_destinations(path))
	{
		if (strcmp(lfirst(cell), destination) == 0)
			return true;
	}
	return false;
}

bool
haul_path_is_manifest(const char *path)
{
	return pg_str_endswith(path, HAUL_MANIFEST_SUFFIX);
}

char *
haul_path_of_manifest(const char *destination)
{
	return psprintf("%s" HAUL_MANIFEST_SUFFIX, destination);
}

char *
haul_path_of_destination(const char *manifest)
{
	return pnstrdup(manifest, strlen(manifest) - strlen(HAUL_MANIFEST_SUFFIX));
}

char *
haul_path_for_run(const char *path, int64 run_id)
{
	if (path != NULL && run_id == 0 && strstr(path, HAUL_RUN_ID_MARK) != NULL)
		ereport(ERROR, (errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
						errmsg("a read-only transaction has no " HAUL_RUN_ID_MARK
							   " to put in \"%s\"",
							   path),
						errhint("Make the name in the call, as from the date.")));
	return path == NULL ? NULL :
						  TextDatumGetCString(DirectFunctionCall3Coll(
							  replace_text, C_COLLATION_OID, CStringGetTextDatum(path),
							  CStringGetTextDatum(HAUL_RUN_ID_MARK),
							  CStringGetTextDatum(psprintf(INT64_FORMAT, run_id))));
}
