/*
 * import.c
 *		IMPORT FOREIGN SCHEMA: a foreign table for each manifest in a directory.
 *
 * A table names only its manifest, and so follows any later extract to the same place.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/names.h"
#include "fdw/definition.h"
#include "fdw/import.h"
#include "io/disk.h"
#include "io/paths.h"

/* The name of a schema is cut short at 63 bytes, so an option can stand for it. */
static const char *
find_directory(const ImportForeignSchemaStmt *statement)
{
	static const char *const known[] = {"directory", NULL};
	const char *directory = statement->remote_schema;
	ListCell *cell;

	foreach(cell, statement->options)
	{
		haul_names_choose("the option", lfirst_node(DefElem, cell)->defname, known);
		directory = defGetString(lfirst(cell));
	}
	if (statement->options == NIL && strlen(directory) >= NAMEDATALEN - 1)
		haul_argument_refuse(
			"the directory's path is too long for the name of a schema; give it as the option \"directory\"");
	return directory;
}

static List *
list_manifests(const HaulRights *rights, const char *directory)
{
	List *paths = NIL;
	ListCell *cell;

	foreach(cell, haul_disk_names(rights, directory))
	{
		const char *name = lfirst(cell);
		char path[MAXPGPATH];

		CHECK_FOR_INTERRUPTS();
		if (name[0] == '.' || !haul_path_is_manifest(name))
			continue;
		join_path_components(path, directory, name);
		paths = lappend(paths, pstrdup(path));
	}
	list_sort(paths, haul_names_compare);
	return paths;
}

static char *
plain_name(const char *file)
{
	char *spaced = pstrdup(file);

	for (char *period = spaced; (period = strchr(period, '.')) != NULL;)
		*period = ' ';
	return haul_definition_plain_name(spaced, "imported");
}

/*
 * That of the destination.  If it is taken, it gets its extensions, and then a number.
 */
static char *
name_table(const char *path, List **taken)
{
	char *destination = haul_path_of_destination(haul_path_name(path));
	char *whole = plain_name(destination);
	char *name = plain_name(haul_path_stem(destination));

	for (int number = 1; list_member(*taken, makeString(name)); number++)
		name =
			number == 1 ? whole : makeObjectName(whole, NULL, psprintf("%d", number));
	*taken = lappend(*taken, makeString(name));
	return name;
}

List *
haul_import_schema(ImportForeignSchemaStmt *statement, Oid server)
{
	const char *directory = find_directory(statement);
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	List *commands = NIL;
	List *taken = NIL;
	ListCell *cell;

	foreach(cell, list_manifests(rights, directory))
	{
		const char *name = name_table(lfirst(cell), &taken);
		const HaulManifest *manifest;

		if (IsImportableForeignTable(name, statement) &&
			(manifest = haul_manifest_read(rights, lfirst(cell))) != NULL)
			commands = lappend(
				commands,
				psprintf("CREATE FOREIGN TABLE %s %s SERVER %s OPTIONS (filename %s)",
						 quote_identifier(name),
						 haul_definition_column_list(
							 haul_definition_of_told(haul_told_by_manifest(manifest))),
						 quote_identifier(statement->server_name),
						 quote_literal_cstr(lfirst(cell))));
	}
	if (taken == NIL)
		ereport(
			ERROR,
			(errcode(ERRCODE_FDW_SCHEMA_NOT_FOUND),
			 errmsg("\"%s\" holds no manifest", directory),
			 errhint(
				 "For a file that haul.extract() did not write, haul.describe() gives the columns.")));
	return commands;
}
