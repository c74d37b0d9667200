/*
 * rights.c
 *		Who may use the server's files and programs: those whom COPY allows.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "io/rights.h"

#define READING "read a file on the server"

/* "alternative" is a hint of what needs no such right, or NULL. */
static void
require_role(Oid user, Oid role, const char *action, const char *alternative)
{
	if (!has_privs_of_role(user, role))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to %s", action),
				 errdetail("Only roles with the privileges of \"%s\" may do that.",
						   GetUserNameFromId(role, false)),
				 user != GetUserId() ?
					 errhint("A foreign table has the rights of its owner, \"%s\".",
							 GetUserNameFromId(user, false)) :
				 alternative != NULL ? errhint("%s", alternative) :
									   0));
}

bool
haul_rights_may_read(Oid role)
{
	return has_privs_of_role(role, ROLE_PG_READ_SERVER_FILES);
}

void
haul_rights_check_read(Oid role)
{
	require_role(role, ROLE_PG_READ_SERVER_FILES, READING, NULL);
}

void
haul_rights_check_load(void)
{
	require_role(GetUserId(), ROLE_PG_READ_SERVER_FILES, READING,
				 "Anyone can load from stdin.");
}

void
haul_rights_check_write(const char *path, const char *alternative)
{
	require_role(GetUserId(), ROLE_PG_WRITE_SERVER_FILES, "write a file on the server",
				 alternative);

	/* It would lead into the data directory. */
	if (!is_absolute_path(path))
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME),
						errmsg("cannot write to the relative path \"%s\"", path),
						errhint("Give the path from the root directory.")));
}

void
haul_rights_check_program(Oid role)
{
	require_role(role, ROLE_PG_EXECUTE_SERVER_PROGRAM, "run a program on the server",
				 NULL);
}
