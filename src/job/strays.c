/*
 * strays.c
 *		Notice files that are named for a partition that does not exist.
 *
 * It is only a warning, since a file of another table can fit the same pattern.
 */
#include "postgres.h"

#include <fnmatch.h>

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "common/run.h"
#include "io/disk.h"
#include "io/paths.h"
#include "job/strays.h"
#include "value/charset.h"

/* It stands for the partition, and no path is likely to have it. */
#define MARK "\x1f"

/* A source, up to the end of the name that has the partition in it. */
typedef struct Pattern
{
	char *directory; /* empty, or with its last slash */
	const char *name;
} Pattern;

/* NULL if the source is the same for all partitions. */
static Pattern *
read_pattern(const char *source)
{
	const char *mark = strstr(source, MARK);
	Pattern *pattern;

	if (mark == NULL)
		return NULL;
	source = pnstrdup(source, mark - source + strcspn(mark, "/"));
	pattern = palloc(sizeof(Pattern));
	pattern->name = haul_path_name(source);
	pattern->directory = pnstrdup(source, pattern->name - source);
	return pattern;
}

static char *
fill(const Pattern *pattern, const char *partition)
{
	StringInfoData name;

	initStringInfo(&name);
	for (const char *c = pattern->name; *c != '\0'; c++)
	{
		if (*c == MARK[0])
			appendStringInfoString(&name, partition);
		else
			appendStringInfoChar(&name, *c);
	}
	return name.data;
}

/* Where partitions are named after their table, so are the files that are for it. */
static char *
any_partition(Oid target, const List *partitions)
{
	const char *table = get_rel_name(target);
	const ListCell *cell;

	foreach(cell, partitions)
	{
		if (strncmp(get_rel_name(lfirst_oid(cell)), table, strlen(table)) != 0)
			return "*";
	}
	return psprintf("%s*", table);
}

static bool
is_expected(const List *expected, const char *name)
{
	const ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, expected)
	{
		if (fnmatch(lfirst(cell), name, 0) == 0)
			return true;
	}
	return haul_path_is_manifest(name);
}

static void
warn_in_directory(const Pattern *pattern, const char *any, const List *expected)
{
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	const char *directory = psprintf("%s.", pattern->directory);
	const char *fitting = fill(pattern, any);
	List *names;
	ListCell *cell;

	/* The step itself may need no right to list it. */
	if (!haul_rights_cover(rights, directory) ||
		!haul_disk_list(rights, directory, &names))
		return;

	foreach(cell, names)
	{
		char *text;

		if (fnmatch(fitting, lfirst(cell), FNM_PERIOD) != 0 ||
			is_expected(expected, lfirst(cell)))
			continue;
		text = psprintf("%s%s", pattern->directory, (char *) lfirst(cell));
		text = psprintf("\"%s\" is named for no partition, and is not loaded",
						haul_charset_printable(text, (int) strlen(text), MAXPGPATH));
		haul_run_add_note(text);
		ereport(WARNING, (errmsg_internal("%s", text),
						  errhint("Create its partition, or move it away.")));
	}
}

void
haul_strays_warn(const HaulJobRun *run, const HaulStep *step, Oid target,
				 const List *partitions)
{
	HaulParam mark = {HAUL_PARTITION_PARAM, MARK};
	List *params = lcons(&mark, list_copy(run->params));
	const char *marker = haul_call_text(step, "ready_file", params);
	List *patterns = NIL;
	List *expected = NIL;
	const ListCell *cell;
	const ListCell *partition;

	foreach(cell, haul_call_texts(step, "source", params))
	{
		Pattern *pattern = read_pattern(lfirst(cell));

		if (pattern == NULL)
			continue;
		patterns = lappend(patterns, pattern);
		foreach(partition, partitions)
			expected =
				lappend(expected, fill(pattern, get_rel_name(lfirst_oid(partition))));
	}
	if (marker != NULL)
		expected = lappend(expected, psprintf("*%s", haul_path_name(marker)));

	foreach(cell, patterns)
		warn_in_directory(lfirst(cell), any_partition(target, partitions), expected);
}
