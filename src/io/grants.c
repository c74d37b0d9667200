/*
 * grants.c
 *		Keep the granted directories, and the SQL functions that grant and revoke them.
 *
 * A directory with one kind of access is a foreign server of the wrapper
 * haul_directory, and a grant is USAGE on that server.  So membership, renaming, DROP
 * ROLE, pg_dump and pg_upgrade treat it as any other privilege, which they would not a
 * row in a table. What a grant allows is decided in rights.c.
 */
#include "postgres.h"

#include <limits.h>
#include <sys/stat.h>

#include "access/genam.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "catalog/pg_foreign_data_wrapper.h"
#include "catalog/pg_foreign_server.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "common/names.h"
#include "common/statement.h"
#include "io/grants.h"

#define WRAPPER "haul_directory"

typedef enum Argument
{
	ARG_PATH,
	ARG_ROLE,
	ARG_ACCESS
} Argument;

/* In the order of HaulAccess. */
static const char *const access_names[] = {"read", "write", "read_write", NULL};

/* The arguments of either function. */
typedef struct Request
{
	char *path;
	char *role_name;
	Oid role;
	HaulAccess access;
	const ForeignDataWrapper *wrapper;
} Request;

static HaulAccess
read_access(const char *name)
{
	return haul_names_choose("access", name, access_names) + HAUL_READ;
}

static HaulGrant *
read_options(List *options)
{
	static const char *const known[] = {"path", "real_path", "access", NULL};
	const char *values[lengthof(known)] = {0};
	HaulGrant *grant = palloc(sizeof(HaulGrant));
	ListCell *cell;

	foreach(cell, options)
		values[haul_names_choose("option", lfirst_node(DefElem, cell)->defname,
								 known)] = defGetString(lfirst(cell));
	if (values[0] == NULL || !is_absolute_path(values[0]) || values[1] == NULL ||
		!is_absolute_path(values[1]) || values[2] == NULL)
		haul_argument_refuse("servers of " WRAPPER
							 " are made by haul.grant_directory()");

	*grant = (HaulGrant){InvalidOid, read_access(values[2]), values[0], values[1]};
	return grant;
}

static List *
list_grants(HaulAccess access)
{
	Oid wrapper = get_foreign_data_wrapper_oid(WRAPPER, true);
	Relation rel = table_open(ForeignServerRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	List *grants = NIL;
	HeapTuple row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_foreign_server server = (Form_pg_foreign_server) GETSTRUCT(row);
		HaulGrant *grant;
		bool isnull;
		Datum options;

		if (server->srvfdw != wrapper)
			continue;
		options = heap_getattr(row, Anum_pg_foreign_server_srvoptions,
							   RelationGetDescr(rel), &isnull);
		grant = read_options(isnull ? NIL : untransformRelOptions(options));
		grant->server = server->oid;
		if (grant->access & access)
			grants = lappend(grants, grant);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return grants;
}

/* NULL if it has just been dropped, or has never been granted. */
static const Acl *
privileges_of(const HaulGrant *grant)
{
	HeapTuple row = SearchSysCache1(FOREIGNSERVEROID, ObjectIdGetDatum(grant->server));
	const Acl *acl;
	bool isnull;
	Datum value;

	if (row == NULL)
		return NULL;
	value =
		SysCacheGetAttr(FOREIGNSERVEROID, row, Anum_pg_foreign_server_srvacl, &isnull);
	acl = isnull ? NULL : DatumGetAclPCopy(value);
	ReleaseSysCache(row);
	return acl;
}

List *
haul_grants_held(Oid role, HaulAccess access)
{
	List *held = NIL;
	ListCell *cell;

	foreach(cell, list_grants(access))
	{
		const Acl *acl = privileges_of(lfirst(cell));

		if (acl != NULL && aclmask(acl, role, InvalidOid, ACL_USAGE, ACLMASK_ANY) != 0)
			held = lappend(held, lfirst(cell));
	}
	return held;
}

static void
require_superuser(void)
{
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to grant or revoke a directory")));
}

static Request
read_request(FunctionCallInfo fcinfo)
{
	Request request = {haul_argument_string(fcinfo, ARG_PATH),
					   haul_argument_string(fcinfo, ARG_ROLE)};

	require_superuser();
	if (request.path == NULL || request.role_name == NULL || PG_ARGISNULL(ARG_ACCESS))
		haul_argument_refuse("\"path\", \"role\" and \"access\" cannot be null");
	if (!is_absolute_path(request.path) ||
		strstr(psprintf("%s/", request.path), "/../") != NULL)
		haul_argument_refuse(
			"\"path\" must be a path from the root directory, without \"..\"");

	canonicalize_path(request.path);
	request.role = get_role_oid_or_public(request.role_name);
	request.access = read_access(haul_argument_string(fcinfo, ARG_ACCESS));
	request.wrapper = GetForeignDataWrapperByName(WRAPPER, false);

	/* Or one session could drop a server on which another is granting. */
	LockDatabaseObject(ForeignDataWrapperRelationId, request.wrapper->fdwid, 0,
					   ShareUpdateExclusiveLock);
	return request;
}

static char *
find_real_path(const char *path)
{
	char real_path[PATH_MAX];
	char data_directory[PATH_MAX];
	struct stat status;

	if (realpath(path, real_path) == NULL || stat(real_path, &status) != 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not open directory \"%s\": %m", path)));
	if (!S_ISDIR(status.st_mode))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a directory", path)));
	if (strcmp(real_path, "/") == 0 ||
		(realpath(DataDir, data_directory) != NULL &&
		 path_is_prefix_of_path(real_path, data_directory)))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("cannot grant \"%s\", which holds the server's own files", path),
			 errhint("Grant a directory that is only for the files to be moved.")));

	pg_verifymbstr(real_path, (int) strlen(real_path), false);
	return pstrdup(real_path);
}

static const char *
name_of(const HaulGrant *grant)
{
	return quote_identifier(GetForeignServer(grant->server)->servername);
}

/* Returns its name.  A path can be too long to be that. */
static const char *
provide_server(const Request *request, HaulAccess access, const char *real_path)
{
	const char *access_name = access_names[access - HAUL_READ];
	const char *owner =
		quote_identifier(GetUserNameFromId(request->wrapper->owner, false));
	const char *name;
	ListCell *cell;

	foreach(cell, list_grants(access))
	{
		const HaulGrant *grant = lfirst(cell);

		if (grant->access != access || strcmp(grant->path, request->path) != 0)
			continue;
		if (strcmp(grant->real_path, real_path) != 0)
			haul_statement_run(psprintf("ALTER SERVER %s OPTIONS (SET real_path %s)",
										name_of(grant), quote_literal_cstr(real_path)));
		return name_of(grant);
	}

	name =
		psprintf("haul_%s_%016llx", access_name,
				 (unsigned long long) hash_bytes_extended(
					 (unsigned char *) request->path, (int) strlen(request->path), 0));
	haul_statement_run(psprintf("CREATE SERVER %s FOREIGN DATA WRAPPER " WRAPPER
								" OPTIONS (path %s, real_path %s, access '%s')",
								name, quote_literal_cstr(request->path),
								quote_literal_cstr(real_path), access_name));

	/* It must outlast the superuser who is granting, and give its owner nothing. */
	haul_statement_run(psprintf("ALTER SERVER %s OWNER TO %s", name, owner));
	haul_statement_run(
		psprintf("REVOKE USAGE ON FOREIGN SERVER %s FROM %s", name, owner));
	return name;
}

PG_FUNCTION_INFO_V1(haul_grant_directory);

Datum
haul_grant_directory(PG_FUNCTION_ARGS)
{
	Request request = read_request(fcinfo);
	const char *real_path = find_real_path(request.path);

	for (HaulAccess access = HAUL_READ; access <= HAUL_WRITE; access++)
	{
		if (request.access & access)
			haul_statement_run(psprintf("GRANT USAGE ON FOREIGN SERVER %s TO %s",
										provide_server(&request, access, real_path),
										quote_identifier(request.role_name)));
	}
	PG_RETURN_VOID();
}

static bool
is_granted_to(const HaulGrant *grant, Oid role)
{
	const Acl *acl = privileges_of(grant);

	for (int i = 0; acl != NULL && i < ACL_NUM(acl); i++)
	{
		if (ACL_DAT(acl)[i].ai_grantee == role)
			return true;
	}
	return false;
}

PG_FUNCTION_INFO_V1(haul_revoke_directory);

/* The directory need not exist any more. */
Datum
haul_revoke_directory(PG_FUNCTION_ARGS)
{
	Request request = read_request(fcinfo);
	bool found = false;
	ListCell *cell;

	foreach(cell, list_grants(request.access))
	{
		const HaulGrant *grant = lfirst(cell);

		if ((strcmp(grant->path, request.path) != 0 &&
			 strcmp(grant->real_path, request.path) != 0) ||
			!is_granted_to(grant, request.role))
			continue;

		found = true;
		haul_statement_run(psprintf("REVOKE USAGE ON FOREIGN SERVER %s FROM %s CASCADE",
									name_of(grant),
									quote_identifier(request.role_name)));
		if (ACL_NUM(privileges_of(grant)) == 0)
			haul_statement_run(psprintf("DROP SERVER %s", name_of(grant)));
	}

	/* A slip of the pen must not pass for a right taken away. */
	if (!found)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("role \"%s\" has no such grant of directory \"%s\"",
							   request.role_name, request.path),
						errhint("The grants are in haul.granted_directories.")));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(haul_directory_validator);

/* The directory need not exist yet, as when a dump is restored. */
Datum
haul_directory_validator(PG_FUNCTION_ARGS)
{
	Oid catalog = PG_GETARG_OID(1);

	if (catalog == ForeignDataWrapperRelationId)
		PG_RETURN_VOID();
	if (catalog != ForeignServerRelationId)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("a granted directory has no tables or user mappings"),
						errhint("To query its files, use the server haul_files.")));

	require_superuser();
	read_options(untransformRelOptions(PG_GETARG_DATUM(0)));
	PG_RETURN_VOID();
}
