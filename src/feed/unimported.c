/*
 * unimported.c
 *		The SQL functions that deal with changes that a feed could not apply.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/guard.h"
#include "feed/apply.h"
#include "feed/launch.h"
#include "feed/process.h"
#include "feed/status.h"

typedef struct Retry
{
	const HaulSetup *setup;
	HaulUnimported *row;
} Retry;

PG_FUNCTION_INFO_V1(haul_skip_change);
PG_FUNCTION_INFO_V1(haul_retry_unimported);
PG_FUNCTION_INFO_V1(haul_discard_unimported);

/* Those with that status, or of them the one that the second argument names. */
static List *
list_chosen(FunctionCallInfo fcinfo, const HaulFeed *feed, HaulUnimportedStatus status)
{
	HaulUnimported *row;

	if (PG_ARGISNULL(1))
		return haul_status_list_unimported(feed->id, status);

	row = haul_status_find_unimported(feed->id, PG_GETARG_INT64(1));
	if (row == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("feed \"%s\" has no unimported change " INT64_FORMAT,
							   feed->name, PG_GETARG_INT64(1))));
	return row->status == status ? list_make1(row) : NIL;
}

/* A change may have been skipped alone before its transaction failed as a whole. */
static void
forget_earlier_request(const HaulUnimported *row)
{
	ListCell *cell;

	foreach(cell, haul_status_list_unimported(row->feed, HAUL_UNIMPORTED_TO_SKIP))
	{
		HaulUnimported *earlier = lfirst(cell);

		if (earlier->number == row->number && earlier->place == row->place)
			haul_own_delete(&haul_feed_unimported, earlier);
	}
}

Datum
haul_skip_change(PG_FUNCTION_ARGS)
{
	HaulFeed *feed = haul_launch_take_over(haul_argument_string(fcinfo, 0));
	List *rows = list_chosen(fcinfo, feed, HAUL_UNIMPORTED_STOPPED);
	HaulUnimported *row;

	if (rows == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg(PG_ARGISNULL(1) ? "feed \"%s\" has not stopped at a change" :
										  "feed \"%s\" has not stopped at that change",
						feed->name),
				 errhint("See haul.feed_status and haul.unimported.")));

	row =
		haul_status_find_unimported(feed->id, ((HaulUnimported *) linitial(rows))->id);
	forget_earlier_request(row);
	row->status = HAUL_UNIMPORTED_TO_SKIP;
	haul_own_replace(&haul_feed_unimported, row);
	haul_launch_resume(feed);
	PG_RETURN_VOID();
}

static void
warn_of_ignored(void *unused, int64 at, int sqlerrcode, const char *message)
{
	ereport(WARNING,
			(errcode(sqlerrcode), errmsg("ignored part of a change: %s", message)));
}

static void
apply_again(void *argument)
{
	const Retry *retry = argument;
	HaulShapes *shapes = haul_shapes_create();
	HaulEvent *event = haul_event_create(NULL, shapes);
	HaulApplier *applier;

	if (retry->row->source_table == NULL)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
						errmsg("the change could not be read")));
	haul_event_read_own(event, retry->row->change, retry->row->spelling, NULL);
	event->entry.number = retry->row->number;
	event->entry.time = retry->row->source_time;

	applier = haul_applier_begin(
		&(HaulApplierConfig){retry->setup, shapes, false, warn_of_ignored});
	haul_applier_apply(applier,
					   haul_applier_read(applier, &event->entry, event->body.data));
	haul_applier_end(applier);
}

/* As the worker would.  Returns the error, or NULL. */
static ErrorData *
retry_row(const HaulSetup *setup, HaulUnimported *row)
{
	HaulSavedRole caller = haul_statement_become_if_other(setup->owner);
	int settings = NewGUCNestLevel();
	ErrorData *error;

	haul_setup_apply_settings(setup, GUC_ACTION_SAVE);
	error = haul_guard_catch(apply_again, &(Retry){setup, row});
	if (error != NULL && haul_process_may_pass(error))
		ReThrowError(error);
	AtEOXact_GUC(false, settings);
	haul_statement_revert(caller);

	haul_own_delete(&haul_feed_unimported, row);
	if (error != NULL && row->source_table != NULL)
	{
		row->logged_at = GetCurrentTimestamp();
		row->sqlstate = pstrdup(unpack_sql_state(error->sqlerrcode));
		row->message = error->message;
		row->detail = error->detail;
	}
	if (error != NULL)
		haul_own_insert(&haul_feed_unimported, row);
	return error;
}

Datum
haul_retry_unimported(PG_FUNCTION_ARGS)
{
	HaulFeed *feed = haul_launch_take_over(haul_argument_string(fcinfo, 0));
	const HaulSetup *setup = haul_setup_load(feed);
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul retry",
												  ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, list_chosen(fcinfo, feed, HAUL_UNIMPORTED_SKIPPED))
	{
		MemoryContext old_context = MemoryContextSwitchTo(scratch);
		HaulUnimported *row = haul_status_find_unimported(
			feed->id, ((HaulUnimported *) lfirst(cell))->id);
		const ErrorData *error = retry_row(setup, row);

		tuplestore_putvalues(
			set->setResult, set->setDesc,
			(Datum[]){Int64GetDatum(row->id), BoolGetDatum(error == NULL),
					  CStringGetTextDatum(error != NULL ? error->message : "")},
			(bool[]){false, false, error == NULL});
		MemoryContextSwitchTo(old_context);
		MemoryContextReset(scratch);
	}

	/* The change that it has stopped at is for the worker, with its transaction. */
	haul_launch_resume(feed);
	return (Datum) 0;
}

Datum
haul_discard_unimported(PG_FUNCTION_ARGS)
{
	HaulFeed *feed = haul_feed_find(haul_argument_string(fcinfo, 0));
	List *rows = list_concat(list_chosen(fcinfo, feed, HAUL_UNIMPORTED_SKIPPED),
							 list_chosen(fcinfo, feed, HAUL_UNIMPORTED_IGNORED));
	ListCell *cell;

	PreventCommandIfReadOnly("haul.discard_unimported()");
	foreach(cell, rows)
		haul_own_delete(&haul_feed_unimported, lfirst(cell));
	PG_RETURN_INT64(list_length(rows));
}
