/*
 * replay.c
 *		Apply the whole transactions of a backlog, and see to what fails.
 *
 * Many transactions of the source are applied as one, in the fastest way that works:
 *
 * - in lanes, if the feed has several workers;
 * - held and folded;
 * - with care: each change as it comes, so that an error is known to be that change's;
 * - singly: the same, with a commit for each transaction, to get out of deadlocks.
 *
 * With care, changes go in groups, each a subtransaction.  When one is to be skipped,
 * its group is rolled back and goes again without it.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/guard.h"
#include "feed/lanes.h"
#include "feed/process.h"
#include "feed/replay.h"
#include "feed/skips.h"
#include "feed/split.h"
#include "feed/status.h"

#define FIRST_GROUP_SIZE 16
#define MAX_GROUP_SIZE 4096

/* Other sessions slow down when a transaction has more than 64 subtransactions. */
#define MAX_GROUPS 32

/* Fewer are applied alone sooner than lanes commit. */
#define MIN_CHANGES_FOR_LANES 1000
#define MAX_BACKLOGS_WITHOUT_LANES 64

#define DEADLOCK_PAUSE_MILLISECONDS 50
#define MAX_DEADLOCKS 10

#define NO_ENTRY (-1)

typedef enum Method
{
	METHOD_LANES,
	METHOD_HELD,
	METHOD_CAREFUL,
	METHOD_SINGLY
} Method;

/* How far the work has got.  It is put back when that is rolled back. */
typedef struct Cursor
{
	int64 at;
	int64 transaction_at;
	bool skips_transaction;
	bool has_fired; /* in an earlier pass, since deferred triggers last did */
	HaulFeedProgress progress;
	int nwarnings;
} Cursor;

/* A change that has failed with one of "skip_sqlstates". */
typedef struct Doom
{
	int64 at;
	ErrorData *error;
} Doom;

struct HaulReplay
{
	HaulFeedSource *source;
	const HaulFeed *feed;
	MemoryContext skip_memory;
	HaulSkips *skips;
	HaulLanes *lanes;
	bool has_told_lanes; /* to commit */
	int lane_failures;
	int backlogs_without_lanes;
	bool may_have_fault; /* stored, from before */

	/* Of the backlog. */
	Method method;
	int64 end;
	bool is_behind;
	Cursor committed;
	Cursor cursor;
	List *warnings; /* to be logged once their changes are committed */

	/* What an error is blamed on. */
	HaulBlame blame;
	int64 current_transaction_at;
	bool blames_transaction;

	/* With care. */
	int group_size;
	bool should_commit;
	List *dooms; /* of this group, which cannot end among truncates */
	Doom doomed_transaction;
};

HaulReplay *
haul_replay_create(HaulFeedSource *source)
{
	HaulReplay *replay = MemoryContextAllocZero(source->memory, sizeof(HaulReplay));

	replay->source = source;
	replay->feed = source->setup->feed;
	replay->skip_memory =
		AllocSetContextCreate(source->memory, "pg_haul skips", ALLOCSET_SMALL_SIZES);
	replay->may_have_fault = true;
	return replay;
}

static void
describe_change(void *argument)
{
	const HaulReplay *replay = argument;
	const HaulBacklog *backlog = replay->source->backlog;
	const HaulEntry *entry = &replay->blame.entry;
	const char *file = haul_backlog_file(backlog, entry);
	const char *place =
		file != NULL ? psprintf("file \"%s\", line " INT64_FORMAT, file, entry->place) :
		haul_feed_is_queue(replay->feed) ?
					   psprintf("queued change " INT64_FORMAT, entry->number) :
					   psprintf("transaction at %X/%X",
								LSN_FORMAT_ARGS((XLogRecPtr) entry->place));

	if (replay->blame.at == NO_ENTRY)
		return;
	if (entry->kind == HAUL_ENTRY_UNREADABLE || replay->blames_transaction)
		errcontext("pg_haul feed \"%s\", %s", replay->feed->name, place);
	else
		errcontext("pg_haul feed \"%s\", %s, source %s", replay->feed->name, place,
				   haul_shape_name(haul_shapes_get(backlog->shapes, entry->shape)));
}

/* What is left out gets a row, a warning, both or neither. */
static void
report_left_out(HaulReplay *replay, const HaulEntry *entry, const ErrorData *error,
				HaulUnimportedStatus status, HaulSkipInfo info)
{
	if (info == HAUL_SKIP_INFO_BOTH || info == HAUL_SKIP_INFO_ROW)
		haul_status_store_unimported(
			haul_status_describe_change(replay->feed, replay->source->backlog, entry,
										error),
			status);

	if (info == HAUL_SKIP_INFO_BOTH || info == HAUL_SKIP_INFO_MESSAGE)
	{
		MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);
		ErrorData *warning = palloc0(sizeof(ErrorData));

		warning->sqlerrcode = error->sqlerrcode;
		warning->message =
			psprintf("feed \"%s\" %s a change: %s", replay->feed->name,
					 status == HAUL_UNIMPORTED_SKIPPED ? "skipped" : "ignored part of",
					 error->message);
		warning->detail = error->detail != NULL ? pstrdup(error->detail) : NULL;
		replay->warnings = lappend(
			list_truncate(replay->warnings, replay->cursor.nwarnings++), warning);
		MemoryContextSwitchTo(old_context);
	}
}

static void
report_ignored(void *argument, int64 at, int sqlerrcode, const char *message)
{
	HaulReplay *replay = argument;
	HaulSpoolReader reader;

	haul_spool_begin_read(&reader, haul_spool_from(replay->source->backlog->spool, at));

	/* A truncate that is left out must not pass in silence, whatever elements may. */
	report_left_out(
		replay, haul_backlog_read(replay->source->backlog, &reader),
		&(ErrorData){.sqlerrcode = sqlerrcode, .message = unconstify(char *, message)},
		HAUL_UNIMPORTED_IGNORED,
		sqlerrcode == ERRCODE_ARRAY_SUBSCRIPT_ERROR ? replay->feed->skip_info :
													  HAUL_SKIP_INFO_BOTH);
	haul_spool_end_read(&reader);
}

static const Doom *
find_doom(const HaulReplay *replay, int64 at)
{
	ListCell *cell;

	foreach(cell, replay->dooms)
	{
		if (((const Doom *) lfirst(cell))->at == at)
			return lfirst(cell);
	}
	return at == replay->doomed_transaction.at ? &replay->doomed_transaction : NULL;
}

static bool
skips(HaulReplay *replay, const HaulEntry *entry)
{
	Cursor *cursor = &replay->cursor;
	const Doom *doom = find_doom(replay, cursor->at);
	bool is_whole = false;
	bool is_asked = haul_skips_take(replay->skips, entry, &is_whole);

	/* Only one doomed transaction is remembered, so it is committed before the next. */
	if (doom == &replay->doomed_transaction)
		is_whole = replay->should_commit = true;
	cursor->skips_transaction |= is_whole;

	if (is_asked)
		return true;
	if (doom != NULL)
		report_left_out(replay, entry, doom->error, HAUL_UNIMPORTED_SKIPPED,
						replay->feed->skip_info);
	else if (cursor->skips_transaction)
		report_left_out(
			replay, entry,
			&(ErrorData){.sqlerrcode = ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
						 .message = "its transaction was skipped"},
			HAUL_UNIMPORTED_SKIPPED, HAUL_SKIP_INFO_ROW);
	return doom != NULL || cursor->skips_transaction;
}

static inline void
take_change(HaulReplay *replay, HaulApplier *applier, const HaulEntry *entry)
{
	HaulFeedCounts *counts = &replay->cursor.progress.counts;
	const HaulChange *change;

	replay->blame.at = replay->cursor.at;
	replay->current_transaction_at = replay->cursor.transaction_at;
	replay->blame.entry = *entry;

	if (haul_skips_was_applied(replay->skips, entry))
		return;
	if (unlikely(skips(replay, entry)))
	{
		counts->skipped++;
		haul_status_count(entry, counts);
		return;
	}

	change = haul_applier_read(applier, entry, haul_entry_body(entry));
	if (replay->method == METHOD_LANES &&
		haul_split_choose_lane(applier, change, haul_lanes_count(replay->lanes)) != 0)
		return;
	counts->filtered += !haul_applier_apply(applier, change);
	haul_status_count(entry, counts);
}

/* Returns whether the pass should end here. */
static inline bool
take_commit(HaulReplay *replay, HaulApplier *applier, const HaulEntry *entry)
{
	Cursor *cursor = &replay->cursor;
	HaulFeedProgress *progress = &cursor->progress;
	bool has_fired = cursor->has_fired || haul_applier_has_fired(applier);

	if (cursor->at > cursor->transaction_at)
	{
		progress->counts.transactions++;
		progress->source_time = entry->time;
		progress->apply_time = 0;
	}
	progress->file = haul_backlog_file(replay->source->backlog, entry);
	progress->place = entry->place;
	progress->changes_read = entry->number;
	cursor->transaction_at = cursor->at + (int64) haul_entry_size(entry);
	cursor->skips_transaction = false;

	if (replay->method == METHOD_LANES)
	{
		haul_lanes_end_transaction(applier);
		return false;
	}
	if (replay->method == METHOD_HELD && has_fired)
		AfterTriggerFireDeferred();

	replay->should_commit |= haul_keyed_is_worn(haul_applier_keyed(applier));
	return replay->should_commit || (replay->method > METHOD_HELD && has_fired);
}

static void
run_pass(void *argument)
{
	HaulReplay *replay = argument;
	const HaulFeedSource *source = replay->source;
	bool is_careful = replay->method >= METHOD_CAREFUL;
	Cursor *cursor = &replay->cursor;
	HaulSpoolReader reader;
	const HaulEntry *entry;
	HaulApplier *applier;
	bool has_met_doom = false;
	bool is_done = false;

	applier = haul_applier_begin(
		&(HaulApplierConfig){source->setup, source->backlog->shapes,
							 !is_careful && source->setup->options.batches,
							 replay->method != METHOD_LANES ? report_ignored : NULL,
							 replay, &replay->blame});
	haul_spool_begin_read(
		&reader, (HaulSpoolRange){source->backlog->spool, cursor->at, replay->end});

	for (int64 count = 1;
		 !is_done && (entry = haul_backlog_read(source->backlog, &reader)) != NULL;
		 count++)
	{
		if (entry->kind != HAUL_ENTRY_TRUNCATE)
			haul_applier_end_truncates(applier);
		if (replay->method == METHOD_LANES)
			haul_lanes_send(replay->lanes, entry);

		if (entry->kind == HAUL_ENTRY_COMMIT)
			is_done = take_commit(replay, applier, entry);
		else
			take_change(replay, applier, entry);

		has_met_doom |= find_doom(replay, cursor->at) != NULL;
		is_done |= is_careful && entry->kind != HAUL_ENTRY_TRUNCATE &&
				   (has_met_doom || count >= replay->group_size);
		cursor->at += (int64) haul_entry_size(entry);
		if (count % HAUL_CHANGES_PER_PULSE == 0)
			haul_process_pulse();
	}

	if (replay->method == METHOD_LANES)
		haul_lanes_end(replay->lanes);
	cursor->has_fired |= haul_applier_has_fired(applier);
	haul_spool_end_read(&reader);
	haul_applier_end(applier);
}

/* A deferred constraint is no one change's fault. */
static void
fire_deferred(HaulReplay *replay)
{
	replay->blames_transaction = true;
	AfterTriggerFireDeferred();
	replay->blames_transaction = replay->cursor.has_fired = false;
}

static void
add_doom(HaulReplay *replay, ErrorData *error)
{
	Doom *doom = MemoryContextAlloc(GetMemoryChunkContext(error), sizeof(Doom));

	*doom = (Doom){replay->blame.at, error};
	replay->dooms = lappend(replay->dooms, doom);
}

static void
forget_dooms(HaulReplay *replay)
{
	ListCell *cell;

	foreach(cell, replay->dooms)
		haul_guard_forget(((Doom *) lfirst(cell))->error);
	list_free(replay->dooms);
	replay->dooms = NIL;
}

static void
run_groups(HaulReplay *replay)
{
	Cursor *cursor = &replay->cursor;

	for (int groups = 1;; groups++)
	{
		Cursor before = *cursor;
		ErrorData *error = haul_guard_run(run_pass, replay);

		if (error != NULL)
		{
			if (replay->blame.at < before.at ||
				find_doom(replay, replay->blame.at) != NULL ||
				!haul_skips_allows(replay->feed, error))
				ReThrowError(error);
			add_doom(replay, error);
			*cursor = before;
			continue;
		}

		replay->group_size = replay->dooms != NIL ?
								 FIRST_GROUP_SIZE :
								 Min(2 * replay->group_size, MAX_GROUP_SIZE);
		forget_dooms(replay);
		replay->should_commit |= groups >= MAX_GROUPS;
		if (cursor->at != cursor->transaction_at)
			continue;
		fire_deferred(replay);
		if (replay->should_commit || cursor->at == replay->end)
			return;
	}
}

static void
store_progress(HaulReplay *replay)
{
	HaulFeedSource *source = replay->source;
	HaulFeedProgress *progress = &replay->cursor.progress;

	if (progress->apply_time == 0 && progress->counts.transactions > 0)
		progress->apply_time = GetCurrentTimestamp();
	progress->is_behind =
		replay->is_behind || replay->cursor.at < source->backlog->whole;
	if (source->save != NULL)
		source->save(source, progress);
	if (replay->method == METHOD_LANES || haul_skips_any(replay->skips))
		haul_skips_tidy(replay->feed, progress, replay->method == METHOD_LANES);
	haul_status_store_progress(source->progress, progress);

	if (replay->may_have_fault)
		haul_status_forget_faults(replay->feed->id);
}

static void
log_warnings(const HaulReplay *replay)
{
	for (int i = 0; i < replay->cursor.nwarnings; i++)
	{
		const ErrorData *warning = list_nth(replay->warnings, i);

		ereport(
			WARNING,
			(errcode(warning->sqlerrcode), errmsg_internal("%s", warning->message),
			 warning->detail != NULL ? errdetail_internal("%s", warning->detail) : 0));
	}
}

/* Commits at least one transaction of the source. */
static void
run_transaction(void *argument)
{
	HaulReplay *replay = argument;
	HaulFeedSource *source = replay->source;
	ErrorContextCallback describer = {error_context_stack, describe_change, replay};

	replay->cursor = replay->committed;
	replay->blame.at = NO_ENTRY;
	replay->dooms = NIL;
	replay->warnings = NIL;
	replay->blames_transaction = false;
	replay->should_commit = replay->method == METHOD_SINGLY;

	haul_process_begin_locked();
	haul_feed_claim_commit(replay->feed);
	if (replay->method == METHOD_LANES)
		haul_lanes_begin(replay->lanes, source->backlog->shapes);

	error_context_stack = &describer;
	if (replay->method >= METHOD_CAREFUL)
		run_groups(replay);
	else
		run_pass(replay);
	error_context_stack = describer.previous;
	replay->blame.at = NO_ENTRY;

	if (replay->method == METHOD_LANES)
	{
		haul_lanes_await(replay->lanes);
		replay->has_told_lanes = true;

		/* A feed that is stopped must not be left with only the helpers' shares. */
		HOLD_CANCEL_INTERRUPTS();
		haul_lanes_commit(replay->lanes);
	}
	store_progress(replay);
	log_warnings(replay);
	haul_process_commit();
	if (replay->method == METHOD_LANES)
		RESUME_CANCEL_INTERRUPTS();

	replay->cursor.nwarnings = 0;
	replay->committed = replay->cursor;
	replay->may_have_fault = false;
	*source->progress = replay->cursor.progress;
	if (source->confirm != NULL)
		source->confirm(source);
}

/* They last for one backlog, and are loaded again only if there were any. */
static void
load_skips(HaulReplay *replay)
{
	MemoryContextReset(replay->skip_memory);
	haul_process_begin_locked();
	MemoryContextSwitchTo(replay->skip_memory);
	replay->skips = haul_skips_load(replay->feed, replay->source->backlog);
	haul_process_commit();
}

static Method
choose_method(HaulReplay *replay)
{
	const HaulFeedSource *source = replay->source;
	const HaulBacklog *backlog = source->backlog;

	if (replay->feed->workers == 1 || backlog->has_truncate ||
		haul_skips_any(replay->skips) ||
		backlog->whole_changes - source->progress->changes_read < MIN_CHANGES_FOR_LANES)
		return METHOD_HELD;
	if (replay->backlogs_without_lanes > 0)
	{
		replay->backlogs_without_lanes--;
		return METHOD_HELD;
	}

	if (replay->lanes == NULL)
	{
		haul_process_begin();
		replay->lanes = haul_lanes_open(source->setup, source->memory);
		haul_process_commit();
	}
	return replay->lanes != NULL ? METHOD_LANES : METHOD_HELD;
}

static void
give_up_lanes(HaulReplay *replay, const ErrorData *error)
{
	elog(DEBUG1, "feed \"%s\" applies a backlog alone: %s", replay->feed->name,
		 error->message);
	haul_lanes_close(replay->lanes);
	replay->lanes = NULL;
	replay->backlogs_without_lanes = replay->lane_failures;
	replay->lane_failures =
		Min(2 * replay->lane_failures + 1, MAX_BACKLOGS_WITHOUT_LANES);

	/* Some may have committed, and we have to learn which changes they have applied. */
	if (replay->has_told_lanes)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("a helper of the feed failed as it committed")));
	replay->method = METHOD_HELD;
}

static HaulUnimported *
describe_fault(const HaulReplay *replay, const ErrorData *error)
{
	const HaulFeedSource *source = replay->source;
	MemoryContext context = CurrentMemoryContext;
	HaulSpoolReader reader;
	HaulUnimported *fault;

	haul_process_begin();
	MemoryContextSwitchTo(context);
	haul_spool_begin_read(&reader, haul_spool_from(source->backlog->spool,
												   replay->blames_transaction ?
													   replay->current_transaction_at :
													   replay->blame.at));
	fault =
		haul_status_describe_change(replay->feed, source->backlog,
									haul_backlog_read(source->backlog, &reader), error);
	fault->whole_transaction = replay->blames_transaction;
	haul_process_commit();
	return fault;
}

static bool
is_conflict(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

void
haul_replay_run(HaulReplay *replay, bool is_behind, HaulUnimported **fault)
{
	HaulFeedSource *source = replay->source;
	ErrorData *fatal = NULL;
	HaulUnimported *found = NULL;
	int conflicts = 0;

	if (replay->skips == NULL || haul_skips_any(replay->skips))
		load_skips(replay);
	replay->method = choose_method(replay);
	replay->end = source->backlog->whole;
	replay->is_behind = is_behind;
	replay->committed = (Cursor){.progress = *source->progress};
	replay->group_size = FIRST_GROUP_SIZE;
	replay->doomed_transaction.at = NO_ENTRY;
	replay->has_told_lanes = false;

	while (replay->committed.at < replay->end)
	{
		ErrorData *error = haul_process_attempt(run_transaction, replay);

		if (error == NULL)
			conflicts = 0;
		else if (replay->method == METHOD_LANES &&
				 error->sqlerrcode != ERRCODE_QUERY_CANCELED)
			give_up_lanes(replay, error);
		else if (is_conflict(error) && conflicts++ < MAX_DEADLOCKS)
		{
			replay->method = METHOD_SINGLY;
			haul_process_sleep(-1, DEADLOCK_PAUSE_MILLISECONDS);
		}
		else if (haul_process_may_pass(error) ||
				 (replay->method >= METHOD_CAREFUL && replay->blame.at == NO_ENTRY))
			ReThrowError(error);
		else if (replay->method == METHOD_HELD)
			replay->method = METHOD_CAREFUL;
		else if (replay->blames_transaction && haul_guard_is_refusal(error) &&
				 haul_skips_allows(replay->feed, error) &&
				 replay->doomed_transaction.at != replay->current_transaction_at)
			replay->doomed_transaction = (Doom){replay->current_transaction_at, error};
		else
		{
			fatal = error;
			found = describe_fault(replay, error);
			replay->end = replay->current_transaction_at;
		}
	}

	if (fatal != NULL)
	{
		*fault = found;
		ReThrowError(fatal);
	}
	if (replay->method == METHOD_LANES)
		replay->lane_failures = 0;
	haul_backlog_drop_whole(source->backlog);
}
