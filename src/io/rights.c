/*
 * rights.c
 *		Who may use which of the server's files, and its programs.
 *
 * For a role with granted directories, the kernel never follows a link or "..".  The
 * path is opened here a name at a time, and each of those makes a new path, which must
 * again start with a granted directory.  So:
 *
 * - Nothing outside is looked at, and a refusal cannot depend on what is there.
 * - The file is used through the directory that was opened, and a link that is made
 *   after the check leads nowhere.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "io/rights.h"
#include "value/charset.h"

/* Links and runs of ".." in one path. */
#define MAX_DETOURS 64

/*
 * To pass through a directory takes no permission to list it, where the system allows.
 */
#ifdef O_PATH
#define PASSAGE_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#else
#define PASSAGE_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#endif

/* It holds no pointer, and a refusal needs nothing else, not even a transaction. */
struct HaulRights
{
	Size size;
	bool is_unlimited;
	bool writes;
	bool is_owners; /* and not the current user's */
	NameData role;

	/* Any alternative, and then each grant's path and real path. */
	char strings[FLEXIBLE_ARRAY_MEMBER];
};

typedef enum Outcome
{
	ARRIVED,
	DETOURED,
	FAILED
} Outcome;

static const HaulRights unlimited_reading = {sizeof(HaulRights), true};
static const HaulRights unlimited_writing = {sizeof(HaulRights), true, true};

static void
append_string(StringInfo buffer, const char *string)
{
	appendBinaryStringInfo(buffer, string, (int) strlen(string) + 1);
}

static const char *
next_string(const char *string)
{
	return string + strlen(string) + 1;
}

const HaulRights *
haul_rights_of(Oid role, HaulAccess access, const char *alternative)
{
	HaulRights head = {.writes = access == HAUL_WRITE,
					   .is_owners = role != GetUserId()};
	StringInfoData rights;
	ListCell *cell;

	if ((access & HAUL_READ) && has_privs_of_role(role, ROLE_PG_READ_SERVER_FILES))
		return &unlimited_reading;
	if ((access & HAUL_WRITE) && has_privs_of_role(role, ROLE_PG_WRITE_SERVER_FILES))
		return &unlimited_writing;

	strlcpy(NameStr(head.role), GetUserNameFromId(role, false), NAMEDATALEN);
	initStringInfo(&rights);
	appendBinaryStringInfo(&rights, (char *) &head, offsetof(HaulRights, strings));
	append_string(&rights, alternative != NULL ? alternative : "");
	foreach(cell, haul_grants_held(role, access))
	{
		append_string(&rights, ((HaulGrant *) lfirst(cell))->path);
		append_string(&rights, ((HaulGrant *) lfirst(cell))->real_path);
	}
	append_string(&rights, "");
	((HaulRights *) rights.data)->size = rights.len;
	return (HaulRights *) rights.data;
}

const HaulRights *
haul_rights_unlimited(void)
{
	return &unlimited_reading;
}

const HaulRights *
haul_rights_copy(const HaulRights *rights)
{
	return memcpy(palloc(rights->size), rights, rights->size);
}

void
haul_rights_archive(HaulArchive *archive, const HaulRights **rights)
{
	Size size = archive->cursor == NULL && *rights != NULL ? (*rights)->size : 0;

	haul_archive_bytes(archive, &size, sizeof(size));
	haul_archive_array(archive, (void *) rights, size);
}

/* Passes over slashes and ".". */
static const char *
next_name(const char *path)
{
	while (path[0] == '/' || (path[0] == '.' && (path[1] == '/' || path[1] == '\0')))
		path++;
	return path;
}

static bool
starts_with_parent(const char *path)
{
	return strncmp(path, "..", 2) == 0 && (path[2] == '/' || path[2] == '\0');
}

/* What follows the directory in the path, or NULL if it does not start so. */
static const char *
path_below(const char *path, const char *directory)
{
	for (;;)
	{
		Size len;

		path = next_name(path);
		directory = next_name(directory);
		if ((len = strcspn(directory, "/")) == 0)
			return path;
		if (strcspn(path, "/") != len || memcmp(path, directory, len) != 0)
			return NULL;
		path += len;
		directory += len;
	}
}

/* Returns what follows the innermost granted directory in the path, or NULL. */
static const char *
find_grant(const HaulRights *rights, const char *path, const char **real_directory)
{
	const char *found = NULL;

	for (const char *given = next_string(rights->strings);
		 *given != '\0' && is_absolute_path(path);
		 given = next_string(next_string(given)))
	{
		const char *real = next_string(given);
		const char *rests[] = {path_below(path, given), path_below(path, real)};

		for (size_t i = 0; i < lengthof(rests); i++)
		{
			if (rests[i] != NULL && (found == NULL || rests[i] > found))
			{
				found = rests[i];
				*real_directory = real;
			}
		}
	}
	return found;
}

static Outcome
fail(int error)
{
	errno = error;
	return FAILED;
}

static Outcome
detour(char *path, const char *directory, const char *target, const char *rest)
{
	return snprintf(path, PATH_MAX, "%s/%s%s", directory, target, rest) < PATH_MAX ?
			   DETOURED :
			   fail(ENAMETOOLONG);
}

/* The real path has no links, so its parents are those that its spelling shows. */
static Outcome
detour_upwards(char *path, char *real_path, const char *rest)
{
	for (; starts_with_parent(rest); rest = next_name(rest + 2))
	{
		if (*real_path != '\0')
			*strrchr(real_path, '/') = '\0';
	}
	return detour(path, real_path, "", rest);
}

/*
 * Goes from the root directory along the route, whose first granted_len bytes are the
 * granted directory.  For a detour, it puts the new path in "path".
 */
static Outcome
walk(const char *route, Size granted_len, bool follows, HaulLocation *location,
	 char *path)
{
	char *end = location->real_path;

	*end = '\0';
	for (const char *rest = next_name(route); *rest != '\0'; rest = next_name(rest))
	{
		Size len = strcspn(rest, "/");
		char target[PATH_MAX];
		ssize_t target_len;
		int next;
		int error;

		if (starts_with_parent(rest))
			return detour_upwards(path, location->real_path, rest);

		*end = '/';
		location->name = end + 1;
		strlcpy(end + 1, rest, len + 1);
		rest += len;

		if (*rest == '\0' && !follows)
			return ARRIVED;
		if (*rest != '\0' &&
			(next = openat(location->directory, location->name, PASSAGE_FLAGS)) >= 0)
		{
			close(location->directory);
			location->directory = next;
			end += len + 1;
			continue;
		}

		error = errno;
		target_len =
			readlinkat(location->directory, location->name, target, PATH_MAX - 1);
		if (target_len < 0)
			return *rest == '\0' ? ARRIVED : fail(error);

		/* The granted directory is no longer the one that was granted. */
		if (rest <= route + granted_len)
			return fail(HAUL_EOUTSIDE);
		target[target_len] = *end = '\0';
		return detour(path, is_absolute_path(target) ? "" : location->real_path, target,
					  rest);
	}
	location->name = ".";
	return ARRIVED;
}

bool
haul_rights_locate(const HaulRights *rights, const char *path, bool follows,
				   HaulLocation *location)
{
	char route[PATH_MAX];
	char new_path[PATH_MAX];

	location->directory = AT_FDCWD;
	location->name = path;
	location->is_confined = !rights->is_unlimited;
	if (rights->is_unlimited)
		return true;

	for (int detours = 0; detours <= MAX_DETOURS; detours++, path = new_path)
	{
		const char *directory = NULL;
		const char *rest = find_grant(rights, path, &directory);
		Outcome outcome =
			rest != NULL ? detour(route, directory, "", rest) : fail(HAUL_EOUTSIDE);

		if (outcome == FAILED || (location->directory = open("/", PASSAGE_FLAGS)) < 0)
			return false;
		outcome = walk(route, strlen(directory), follows, location, new_path);
		if (outcome == ARRIVED)
			return true;
		haul_rights_leave(location);
		if (outcome == FAILED)
			return false;
	}
	errno = ELOOP;
	return false;
}

void
haul_rights_leave(const HaulLocation *location)
{
	int error = errno;

	if (location->is_confined)
		close(location->directory);
	errno = error;
}

static int
hint_at_owner(const char *owner)
{
	return errhint("A foreign table has the rights of its owner, \"%s\".", owner);
}

void
haul_rights_refuse(const HaulRights *rights, const char *path)
{
	const char *alternative = rights->strings;
	bool has_grants = *next_string(rights->strings) != '\0';

	ereport(
		ERROR,
		(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		 errmsg("permission denied to %s a file on the server",
				rights->writes ? "write" : "read"),
		 has_grants ?
			 errdetail("\"%s\" leads outside the directories that role \"%s\" may %s.",
					   haul_charset_printable(path, (int) strlen(path), MAXPGPATH),
					   NameStr(rights->role), rights->writes ? "write" : "read") :
			 errdetail(
				 "Only roles with the privileges of \"%s\", or with a granted directory, may do that.",
				 rights->writes ? "pg_write_server_files" : "pg_read_server_files"),
		 rights->is_owners ?
			 hint_at_owner(NameStr(rights->role)) :
		 has_grants ?
			 errhint(
				 "Start the path with one of those in haul.granted_directories. Links must stay within them.") :
		 *alternative != '\0' ? errhint("%s", alternative) :
								0));
}

bool
haul_rights_cover(const HaulRights *rights, const char *path)
{
	HaulLocation location;

	if (!haul_rights_locate(rights, path, true, &location))
		return errno != HAUL_EOUTSIDE;
	haul_rights_leave(&location);
	return true;
}

void
haul_rights_check(const HaulRights *rights, const char *path)
{
	if (!haul_rights_cover(rights, path))
		haul_rights_refuse(rights, path);

	/* It would lead into the data directory. */
	if (rights->writes && !is_absolute_path(path))
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME),
						errmsg("cannot write to the relative path \"%s\"", path),
						errhint("Give the path from the root directory.")));
}

void
haul_rights_check_program(Oid role)
{
	if (!has_privs_of_role(role, ROLE_PG_EXECUTE_SERVER_PROGRAM))
		ereport(
			ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied to run a program on the server"),
			 errdetail(
				 "Only roles with the privileges of \"pg_execute_server_program\" may do that."),
			 role != GetUserId() ? hint_at_owner(GetUserNameFromId(role, false)) : 0));
}
