/*
 * status.c
 *		What a feed's worker stores of its progress, its state and its faults.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/sequence.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/settings.h"
#include "feed/event.h"
#include "feed/process.h"
#include "feed/status.h"

/* Up to whole_transaction. */
#define IDENTIFYING_COLUMNS 7

/* What was last stored, to spare a commit where nothing changes. */
static HaulFeedPhase stored_phase = HAUL_FEED_STARTING;

/* Nobody waits for these to be durable, since a restart makes them void. */
static HaulFeedState *
begin_change(int64 feed)
{
	HaulFeedState *state;

	haul_process_begin_locked();
	haul_settings_set("synchronous_commit", "off", GUC_ACTION_LOCAL);
	state = haul_feed_state(feed);
	if (state == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_QUERY_CANCELED), errmsg("the feed has been stopped")));
	return state;
}

static void
end_change(HaulFeedState *state)
{
	HaulFeedPhase phase = state->phase;

	haul_own_replace(&haul_feed_states, state);
	haul_process_commit();
	stored_phase = phase;
}

void
haul_status_set_phase(const HaulFeed *feed, HaulFeedPhase phase)
{
	HaulFeedState *state = begin_change(feed->id);

	state->phase = phase;
	end_change(state);
}

void
haul_status_forget_faults(int64 feed)
{
	ListCell *cell;

	foreach(cell, haul_status_list_unimported(feed, HAUL_UNIMPORTED_STOPPED))
		haul_own_delete(&haul_feed_unimported, lfirst(cell));
}

void
haul_status_forget_phase(void)
{
	stored_phase = HAUL_FEED_STARTING;
}

void
haul_status_set_running(const HaulFeed *feed, TimestampTz caught_up_at)
{
	HaulFeedState *state;

	if (stored_phase == HAUL_FEED_RUNNING && caught_up_at == 0)
		return;

	state = begin_change(feed->id);
	*state = (HaulFeedState){state->address,
							 state->feed,
							 state->database,
							 state->role,
							 HAUL_FEED_RUNNING,
							 state->pid,
							 caught_up_at != 0 ? caught_up_at : state->caught_up_at};
	end_change(state);
}

/* The same change keeps its ID however often it is tried. */
static void
store_fault(HaulUnimported *fault)
{
	ListCell *cell;

	foreach(cell, haul_status_list_unimported(fault->feed, HAUL_UNIMPORTED_STOPPED))
	{
		const HaulUnimported *earlier = lfirst(cell);

		if (earlier->number == fault->number)
			fault->id = earlier->id;
	}
	haul_status_forget_faults(fault->feed);
	haul_status_store_unimported(fault, HAUL_UNIMPORTED_STOPPED);
}

void
haul_status_store_unimported(HaulUnimported *row, HaulUnimportedStatus status)
{
	row->status = status;
	if (row->id == 0)
		row->id = nextval_internal(haul_feed_change_sequence(), false);
	haul_own_insert(&haul_feed_unimported, row);
}

void
haul_status_set_error(int64 feed, HaulFeedPhase phase, const ErrorData *error,
					  HaulUnimported *fault, bool exits)
{
	HaulFeedState *state = begin_change(feed);

	state->phase = phase;
	state->error_time = GetCurrentTimestamp();
	state->sqlstate = pstrdup(unpack_sql_state(error->sqlerrcode));
	state->message = error->message;
	state->detail = error->detail;
	state->hint = error->hint;
	state->context = error->context;
	if (fault != NULL)
		store_fault(fault);
	if (exits)
	{
		state->pid = 0;
		haul_process_resign();
	}
	end_change(state);
}

void
haul_status_count(const HaulEntry *entry, HaulFeedCounts *counts)
{
	counts->inserts +=
		entry->kind == HAUL_ENTRY_INSERT || entry->kind == HAUL_ENTRY_SNAPSHOT;
	counts->updates += entry->kind == HAUL_ENTRY_UPDATE;
	counts->deletes += entry->kind == HAUL_ENTRY_DELETE;
	counts->truncates += entry->kind == HAUL_ENTRY_TRUNCATE;
}

void
haul_status_store_progress(const HaulFeedProgress *stored, HaulFeedProgress *progress)
{
	const HaulFeedProgress *row = haul_feed_row(&haul_feed_progresses, stored->feed);

	/*
	 * Locks see to it that there is one worker, but a user's function can release them.
	 */
	if (row == NULL || row->place != stored->place ||
		row->changes_read != stored->changes_read)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("another process has moved the feed's position")));

	/* The source is told of a position as soon as it is committed. */
	if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		haul_settings_set("synchronous_commit", "local", GUC_ACTION_LOCAL);
	progress->address = row->address;
	haul_own_replace(&haul_feed_progresses, progress);
}

HaulUnimported *
haul_status_describe_change(const HaulFeed *feed, const HaulBacklog *backlog,
							const HaulEntry *entry, const ErrorData *error)
{
	HaulUnimported *row = palloc(sizeof(HaulUnimported));

	*row = (HaulUnimported){.feed = feed->id,
							.number = entry->number,
							.file = haul_backlog_file(backlog, entry),
							.place = entry->place,
							.source_time = entry->time,
							.logged_at = GetCurrentTimestamp(),
							.sqlstate = pstrdup(unpack_sql_state(error->sqlerrcode)),
							.message = error->message,
							.detail = error->detail};

	if (entry->kind == HAUL_ENTRY_UNREADABLE)
	{
		StringInfoData text;

		initStringInfo(&text);
		escape_json(&text, haul_body_unreadable_text(entry, haul_entry_body(entry)));
		row->change = text.data;
	}
	else
	{
		HaulChange *change = haul_change_create();

		haul_change_read(change, entry, haul_entry_body(entry), backlog->shapes);
		row->source_table = haul_shape_name(change->shape);
		row->spelling = change->shape->traits.spelling;
		row->change = haul_event_write(change, true);
		pfree(change);
	}
	return row;
}

List *
haul_status_list_unimported(int64 feed, HaulUnimportedStatus status)
{
	HaulOwnScan *scan = haul_own_begin_scan(&haul_feed_unimported, 1);
	HaulUnimported row;
	List *rows = NIL;

	haul_own_seek(scan, &feed);
	while (haul_own_next(scan, &row, IDENTIFYING_COLUMNS))
	{
		if (row.status == status)
			rows = lappend(rows, memcpy(palloc(sizeof(row)), &row, sizeof(row)));
	}
	haul_own_end_scan(scan);
	return rows;
}

HaulUnimported *
haul_status_find_unimported(int64 feed, int64 id)
{
	HaulOwnScan *scan = haul_own_begin_scan(&haul_feed_unimported, 2);
	HaulUnimported *row = palloc(sizeof(HaulUnimported));
	bool found;

	haul_own_seek(scan, (int64[]){feed, id});
	found = haul_own_next(scan, row, haul_feed_unimported.ncolumns);
	haul_own_end_scan(scan);
	return found ? row : NULL;
}
