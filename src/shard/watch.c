/*
 * watch.c
 *		Learn of the statements that start while rows for shards are held back.
 *
 * A trigger or a policy may read the rows before its own.  Few do, and no catalog says
 * which, so rows are held until one is seen to.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"

#include "shard/watch.h"

static HaulWatch *innermost;
static ExecutorStart_hook_type next_hook;

static bool
may_read(const PlannedStmt *statement, const HaulWatch *watch)
{
	const ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION &&
			(entry->relkind == RELKIND_FOREIGN_TABLE ||
			 list_member_oid(watch->relids, entry->relid)))
			return true;
	}
	return false;
}

static void
start_executor(QueryDesc *query, int flags)
{
	for (HaulWatch *watch = innermost; watch != NULL; watch = watch->outer)
	{
		if (may_read(query->plannedstmt, watch))
			watch->before_reading(watch);
	}
	(next_hook != NULL ? next_hook : standard_ExecutorStart)(query, flags);
	if (innermost != NULL && innermost->after_starting != NULL &&
		(flags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
		innermost->after_starting(innermost, query);
}

void
haul_watch_install_hook(void)
{
	next_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

void
haul_watch_run(HaulWatch *watch, void (*work)(void *arg), void *arg)
{
	watch->outer = innermost;
	innermost = watch;
	PG_TRY();
	{
		work(arg);
	}
	PG_FINALLY();
	{
		innermost = watch->outer;
	}
	PG_END_TRY();
}

HaulWatch *
haul_watch_innermost(void)
{
	return innermost;
}
