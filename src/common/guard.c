/*
 * guard.c
 *		Run code whose errors may be the fault of the input.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "common/guard.h"
#include "common/progress.h"

/* Some causes can be told apart only by where in the server they were found. */
static bool
was_raised_in(const ErrorData *error, const char *function)
{
	return error->funcname != NULL && strcmp(error->funcname, function) == 0;
}

/* It has the same SQLSTATE as a missing privilege. */
static bool
is_policy_refusal(const ErrorData *error)
{
	return was_raised_in(error, "ExecWithCheckOptions");
}

/*
 * Input functions report bad values under all kinds of SQLSTATE (hstore and
 * tsquery as syntax errors, regclass as an undefined table), so this lists
 * what is certainly not a bad value.
 */
static bool
is_trouble_in_server(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return true;
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
			/* Such as a faulty query in a function that a domain calls. */
			return error->internalquery != NULL ||
				   (error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE &&
					!is_policy_refusal(error));
		default:
			return error->sqlerrcode == ERRCODE_DATA_CORRUPTED ||
				   error->sqlerrcode == ERRCODE_INDEX_CORRUPTED ||
				   error->sqlerrcode == ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED;
	}
}

static ErrorData *
run_in_subtransaction(void (*work)(void *arg), void *arg, void (*end)(void))
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;
	HaulSavedProgress progress;

	haul_progress_save(&progress);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);

	PG_TRY();
	{
		work(arg);
		end();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(
			AllocSetContextCreate(context, "pg_haul error", ALLOCSET_SMALL_SIZES));
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		haul_progress_restore(&progress);
	}
	PG_END_TRY();

	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
haul_guard_catch(void (*work)(void *arg), void *arg)
{
	return run_in_subtransaction(work, arg, ReleaseCurrentSubTransaction);
}

void
haul_guard_undo(void (*work)(void *arg), void *arg)
{
	ErrorData *error =
		run_in_subtransaction(work, arg, RollbackAndReleaseCurrentSubTransaction);

	if (error != NULL)
		ReThrowError(error);
}

ErrorData *
haul_guard_run(void (*work)(void *arg), void *arg)
{
	ErrorData *error = haul_guard_catch(work, arg);

	if (error != NULL && is_trouble_in_server(error))
		ReThrowError(error);
	return error;
}

ErrorData *
haul_guard_run_pure(void (*work)(void *arg), void *arg)
{
	return haul_guard_run_pure_in(NULL, work, arg);
}

ErrorData *
haul_guard_run_pure_in(MemoryContext parent, void (*work)(void *arg), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(
			parent != NULL ?
				AllocSetContextCreate(parent, "pg_haul error", ALLOCSET_SMALL_SIZES) :
				context);
		error = CopyErrorData();
		MemoryContextSwitchTo(context);

		/* After an internal error there is no telling what is still held. */
		if (is_trouble_in_server(error) || error->sqlerrcode == ERRCODE_INTERNAL_ERROR)
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	return error;
}

void
haul_guard_forget(ErrorData *error)
{
	MemoryContextDelete(GetMemoryChunkContext(error));
}

bool
haul_guard_is_refusal(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION:
		case ERRCODE_WITH_CHECK_OPTION_VIOLATION:
		case ERRCODE_PLPGSQL_ERROR:
			return true;
		default:
			return error->sqlerrcode == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
				   is_policy_refusal(error) || was_raised_in(error, "exec_stmt_raise");
	}
}
