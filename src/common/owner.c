/*
 * owner.c
 *		The SQL type haul.owner: whose a run, a reject, a load id, a job or a feed is.
 *
 * It holds the role's OID, so that it follows a renaming and means nothing to a later
 * role of the same name.  Its text is the role's name, so that it survives a dump.
 *
 * regrole does as much, but it prints a dropped role as a number, which in another
 * cluster is somebody else's, and it fails a whole table's restore for a missing role.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/compat.h"
#include "common/owner.h"

/* No role's name can start with "pg_". */
#define DROPPED_PREFIX "pg_dropped:"

StaticAssertDecl(sizeof(HaulOwner) == 68, "haul.owner is declared with this length");

PG_FUNCTION_INFO_V1(haul_owner_in);
PG_FUNCTION_INFO_V1(haul_owner_out);
PG_FUNCTION_INFO_V1(haul_owner_recv);
PG_FUNCTION_INFO_V1(haul_owner_send);
PG_FUNCTION_INFO_V1(haul_is_own);

static HaulOwner
make_owner(Oid role, const char *name)
{
	return (HaulOwner){
		role, *DatumGetName(DirectFunctionCall1(namein, CStringGetDatum(name)))};
}

HaulOwner
haul_owner_current(void)
{
	return make_owner(GetUserId(), GetUserNameFromId(GetUserId(), false));
}

/* Workers log in as the owner, which gives more than its privileges. */
HaulOwner
haul_owner_choose(const char *name)
{
	Oid role = get_role_oid(name, false);

	if (!has_privs_of_role(GetUserId(), role) || !haul_compat_may_set_role(role) ||
		(superuser_arg(role) && !superuser()))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must have the privileges of role \"%s\"", name)));
	return make_owner(role, name);
}

bool
haul_owner_is_own(const HaulOwner *owner)
{
	return has_privs_of_role(GetUserId(), owner->role);
}

void
haul_owner_require_own(const HaulOwner *owner, const char *kind, const char *name)
{
	if (!haul_owner_is_own(owner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of %s \"%s\"", kind, name)));
}

Oid
haul_owner_require_role(const HaulOwner *owner, const char *kind, const char *name)
{
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(owner->role)))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("role \"%s\", which owned %s \"%s\", has been dropped",
						NameStr(owner->name), kind, name),
				 errhint("Give the %s another owner with haul.alter_%s.", kind, kind)));
	return owner->role;
}

/* A table has many rows of one role. */
static void
warn_of_missing(const char *name, FmgrInfo *function)
{
	if (function->fn_extra != NULL && strcmp(function->fn_extra, name) == 0)
		return;
	function->fn_extra = MemoryContextStrdup(function->fn_mcxt, name);
	ereport(
		WARNING,
		(errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("role \"%s\" does not exist", name),
		 errdetail(
			 "What it owned in pg_haul is kept as a dropped role's, which only superusers see.")));
}

static Datum
from_text(const char *name, FmgrInfo *function)
{
	HaulOwner *owner = palloc(sizeof(HaulOwner));
	Size prefix_len = strlen(DROPPED_PREFIX);

	if (strncmp(name, DROPPED_PREFIX, prefix_len) == 0)
		*owner = make_owner(InvalidOid, name + prefix_len);
	else
	{
		*owner = make_owner(get_role_oid(name, true), name);
		if (!OidIsValid(owner->role))
			warn_of_missing(name, function);
	}
	return PointerGetDatum(owner);
}

static char *
to_text(const HaulOwner *owner)
{
	char *name = GetUserNameFromId(owner->role, true);

	return name != NULL ? name : psprintf(DROPPED_PREFIX "%s", NameStr(owner->name));
}

Datum
haul_owner_in(PG_FUNCTION_ARGS)
{
	return from_text(PG_GETARG_CSTRING(0), fcinfo->flinfo);
}

Datum
haul_owner_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(to_text((HaulOwner *) PG_GETARG_POINTER(0)));
}

Datum
haul_owner_recv(PG_FUNCTION_ARGS)
{
	return from_text(TextDatumGetCString(textrecv(fcinfo)), fcinfo->flinfo);
}

Datum
haul_owner_send(PG_FUNCTION_ARGS)
{
	return DirectFunctionCall1(
		textsend, CStringGetTextDatum(to_text((HaulOwner *) PG_GETARG_POINTER(0))));
}

Datum
haul_is_own(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(haul_owner_is_own((HaulOwner *) PG_GETARG_POINTER(0)));
}
