/*
 * glob.c
 *		The paths that match a pattern, within a role's rights.
 *
 * The C library's glob() would list the directories that links lead to, wherever they
 * are.
 */
#include "postgres.h"

#include <fnmatch.h>

#include "miscadmin.h"

#include "common/names.h"
#include "io/disk.h"
#include "io/glob.h"

static char *
without_escapes(const char *part)
{
	char *name = palloc0(strlen(part) + 1);

	for (char *end = name; *part != '\0'; part++)
	{
		if (part[0] == '\\' && part[1] != '\0')
			part++;
		*end++ = *part;
	}
	return name;
}

/* A directory that cannot be read is an error, since its files would be missed. */
static void
check_failure(const char *pattern)
{
	if (errno != ENOENT && errno != ENOTDIR)
		ereport(ERROR,
				(haul_disk_errcode(),
				 errmsg("could not list the files that match \"%s\": %m", pattern)));
}

/* The directory is empty or ends in a slash, and the part has none. */
static List *
matching_names(const HaulRights *rights, const char *directory, const char *part,
			   const char *pattern)
{
	List *matches = NIL;
	List *names;
	struct stat status;
	ListCell *cell;

	if (!haul_glob_is_pattern(part))
	{
		char *name = without_escapes(part);

		if (haul_disk_lstat(rights, psprintf("%s%s", directory, name), &status) == 0)
			return list_make1(name);
		check_failure(pattern);
		return NIL;
	}

	if (!haul_disk_list(rights, *directory != '\0' ? directory : ".", &names))
		check_failure(pattern);
	foreach(cell, names)
	{
		if (fnmatch(part, lfirst(cell), FNM_PERIOD) == 0)
			matches = lappend(matches, lfirst(cell));
		else
			pfree(lfirst(cell));
	}
	list_free(names);
	return matches;
}

static Size
root_length(const char *pattern)
{
	Size len = strcspn(pattern, "*?[");

	while (len > 0 && pattern[len - 1] != '/')
		len--;
	return len;
}

char *
haul_glob_root(const char *pattern)
{
	return without_escapes(pnstrdup(pattern, root_length(pattern)));
}

List *
haul_glob(const HaulRights *rights, const char *pattern)
{
	/* The directories above the root need not be within the rights. */
	const char *rest = pattern + root_length(pattern);
	List *paths = list_make1(haul_glob_root(pattern));

	for (bool is_last = false; !is_last && paths != NIL;)
	{
		const char *part = pnstrdup(rest, strcspn(rest, "/"));
		const char *slashes = rest + strlen(part);
		List *directories = paths;
		ListCell *directory;
		ListCell *name;

		rest = slashes + strspn(slashes, "/");
		is_last = rest == slashes;
		paths = NIL;
		foreach(directory, directories)
		{
			CHECK_FOR_INTERRUPTS();
			foreach(name, matching_names(rights, lfirst(directory), part, pattern))
				paths = lappend(paths, psprintf("%s%s%.*s", (char *) lfirst(directory),
												(char *) lfirst(name),
												(int) (rest - slashes), slashes));
		}
	}
	list_sort(paths, haul_names_compare);
	return paths;
}
