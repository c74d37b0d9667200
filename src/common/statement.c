/*
 * statement.c
 *		Run statements, and act as another role.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "common/statement.h"

void
haul_statement_run(const char *statement)
{
	SPI_connect();
	if (SPI_execute(statement, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", statement);
	SPI_finish();
}

bool
haul_statement_number(const char *query, int64 *number)
{
	bool isnull = true;

	SPI_connect();
	if (SPI_execute(query, false, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", query);
	if (SPI_processed > 0)
		*number = DatumGetInt64(
			SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
	SPI_finish();
	return !isnull;
}

static HaulSavedRole
become(Oid role, int flags)
{
	HaulSavedRole saved;

	GetUserIdAndSecContext(&saved.user, &saved.security);
	SetUserIdAndSecContext(role, saved.security | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION | flags);
	saved.settings = NewGUCNestLevel();
	return saved;
}

HaulSavedRole
haul_statement_become(Oid role)
{
	return become(role, 0);
}

HaulSavedRole
haul_statement_become_unforced(Oid owner)
{
	return become(owner, SECURITY_NOFORCE_RLS);
}

HaulSavedRole
haul_statement_become_if_other(Oid role)
{
	return role != GetUserId() ? haul_statement_become(role) : (HaulSavedRole){0};
}

void
haul_statement_revert(HaulSavedRole saved)
{
	if (!OidIsValid(saved.user))
		return;
	AtEOXact_GUC(false, saved.settings);
	SetUserIdAndSecContext(saved.user, saved.security);
}
