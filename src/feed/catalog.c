/*
 * catalog.c
 *		What is stored of a feed, and the locks on it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "feed/catalog.h"
#include "shard/commit.h"

/* The advisory locks of SQL have 1 or 2 there. */
#define FIRST_LOCK_SPACE 0x6800

const char *const haul_triggers_names[] = {"replica", "origin", NULL};
const char *const haul_skip_info_names[] = {"output", "msgoutput", "sqloutput",
											"nooutput", NULL};
const char *const haul_map_kind_names[] = {"mirror", "merge", "history", NULL};
const char *const haul_on_delete_names[] = {"delete_row", "clear_columns", NULL};
const char *const haul_on_truncate_names[] = {"default", "truncate", "clear_columns",
											  "ignore",	 "error",	 NULL};
static const char *const phase_names[] = {"starting", "copying", "running",
										  "retrying", "error",	 NULL};
static const char *const status_names[] = {"stopped", "to skip", "skipped", "ignored",
										   NULL};
static const char *const spelling_names[] = {"text", "json", "wal2json", "debezium",
											 NULL};

static const HaulOwnColumn feed_definition_columns[] = {
	{INT8OID, offsetof(HaulFeed, id)},
	{TEXTOID, offsetof(HaulFeed, name)},
	{HAUL_OWNER_TYPE, offsetof(HaulFeed, owner)},
	{TEXTOID, offsetof(HaulFeed, publication)},
	{TEXTOID, offsetof(HaulFeed, server)},
	{TEXTOID, offsetof(HaulFeed, slot)},
	{TEXTOID, offsetof(HaulFeed, directory)},
	{BOOLOID, offsetof(HaulFeed, copy_data)},
	{INT4OID, offsetof(HaulFeed, workers)},
	{TEXTOID, offsetof(HaulFeed, triggers), haul_triggers_names},
	{BOOLOID, offsetof(HaulFeed, skips_elements)},
	{TEXTOID, offsetof(HaulFeed, skip_info), haul_skip_info_names},
	{TEXTARRAYOID, offsetof(HaulFeed, skip_sqlstates)},
	{JSONBOID, offsetof(HaulFeed, options)},
};
const HaulOwnTable haul_feed_definitions = HAUL_OWN_TABLE(feed_definition, HaulFeed);

static const HaulOwnColumn feed_mapping_columns[] = {
	{INT8OID, offsetof(HaulTableMap, feed)},
	{TEXTOID, offsetof(HaulTableMap, source_schema)},
	{TEXTOID, offsetof(HaulTableMap, source_table)},
	{REGCLASSOID, offsetof(HaulTableMap, target)},
	{TEXTARRAYOID, offsetof(HaulTableMap, key)},
	{JSONBOID, offsetof(HaulTableMap, map)},
	{TEXTOID, offsetof(HaulTableMap, filter)},
	{TEXTOID, offsetof(HaulTableMap, kind), haul_map_kind_names},
	{TEXTOID, offsetof(HaulTableMap, on_delete), haul_on_delete_names},
	{TEXTOID, offsetof(HaulTableMap, on_truncate), haul_on_truncate_names},
	{TEXTOID, offsetof(HaulTableMap, row_editor)},
	{JSONBOID, offsetof(HaulTableMap, column_editors)},
	{TEXTARRAYOID, offsetof(HaulTableMap, ignore)},
	{TEXTOID, offsetof(HaulTableMap, search_path)},
};
const HaulOwnTable haul_feed_mappings = HAUL_OWN_TABLE(feed_mapping, HaulTableMap);

static const HaulOwnColumn feed_progress_columns[] = {
	{INT8OID, offsetof(HaulFeedProgress, feed)},
	{TEXTOID, offsetof(HaulFeedProgress, file)},
	{INT8OID, offsetof(HaulFeedProgress, place)},
	{INT8OID, offsetof(HaulFeedProgress, changes_read)},
	{INT8OID, offsetof(HaulFeedProgress, counts.transactions)},
	{INT8OID, offsetof(HaulFeedProgress, counts.inserts)},
	{INT8OID, offsetof(HaulFeedProgress, counts.updates)},
	{INT8OID, offsetof(HaulFeedProgress, counts.deletes)},
	{INT8OID, offsetof(HaulFeedProgress, counts.truncates)},
	{INT8OID, offsetof(HaulFeedProgress, counts.filtered)},
	{INT8OID, offsetof(HaulFeedProgress, counts.skipped)},
	{INT8OID, offsetof(HaulFeedProgress, counts.rows_copied)},
	{TIMESTAMPTZOID, offsetof(HaulFeedProgress, source_time)},
	{TIMESTAMPTZOID, offsetof(HaulFeedProgress, apply_time)},
	{BOOLOID, offsetof(HaulFeedProgress, is_behind)},
};
const HaulOwnTable haul_feed_progresses =
	HAUL_OWN_TABLE(feed_progress, HaulFeedProgress);

static const HaulOwnColumn feed_state_columns[] = {
	{INT8OID, offsetof(HaulFeedState, feed)},
	{OIDOID, offsetof(HaulFeedState, database)},
	{OIDOID, offsetof(HaulFeedState, role)},
	{TEXTOID, offsetof(HaulFeedState, phase), phase_names},
	{INT4OID, offsetof(HaulFeedState, pid)},
	{TIMESTAMPTZOID, offsetof(HaulFeedState, caught_up_at)},
	{TIMESTAMPTZOID, offsetof(HaulFeedState, error_time)},
	{TEXTOID, offsetof(HaulFeedState, sqlstate)},
	{TEXTOID, offsetof(HaulFeedState, message)},
	{TEXTOID, offsetof(HaulFeedState, detail)},
	{TEXTOID, offsetof(HaulFeedState, hint)},
	{TEXTOID, offsetof(HaulFeedState, context)},
};
const HaulOwnTable haul_feed_states = HAUL_OWN_TABLE(feed_state, HaulFeedState);

static const HaulOwnColumn feed_copy_columns[] = {
	{INT8OID, offsetof(HaulFeedCopy, feed)},
	{OIDOID, offsetof(HaulFeedCopy, source)},
	{REGCLASSOID, offsetof(HaulFeedCopy, target)},
	{INT8OID, offsetof(HaulFeedCopy, lsn)},
	{BOOLOID, offsetof(HaulFeedCopy, has_lapsed)},
};
const HaulOwnTable haul_feed_copies = HAUL_OWN_TABLE(feed_copy, HaulFeedCopy);

static const HaulOwnColumn feed_column_columns[] = {
	{INT8OID, offsetof(HaulFeedColumn, feed)},
	{TEXTOID, offsetof(HaulFeedColumn, source_schema)},
	{TEXTOID, offsetof(HaulFeedColumn, source_table)},
	{REGCLASSOID, offsetof(HaulFeedColumn, target)},
	{TEXTOID, offsetof(HaulFeedColumn, name)},
};
const HaulOwnTable haul_feed_columns = HAUL_OWN_TABLE(feed_column, HaulFeedColumn);

static const HaulOwnColumn feed_file_columns[] = {
	{INT8OID, offsetof(HaulFeedFile, feed)},
	{TEXTOID, offsetof(HaulFeedFile, name)},
};
const HaulOwnTable haul_feed_files = HAUL_OWN_TABLE(feed_file, HaulFeedFile);

static const HaulOwnColumn feed_share_columns[] = {
	{INT8OID, offsetof(HaulFeedShare, feed)},
	{INT8OID, offsetof(HaulFeedShare, first_number)},
	{BYTEAOID, offsetof(HaulFeedShare, applied)},
	{INT8OID, offsetof(HaulFeedShare, counts.inserts)},
	{INT8OID, offsetof(HaulFeedShare, counts.updates)},
	{INT8OID, offsetof(HaulFeedShare, counts.deletes)},
	{INT8OID, offsetof(HaulFeedShare, counts.filtered)},
};
const HaulOwnTable haul_feed_shares = HAUL_OWN_TABLE(feed_share, HaulFeedShare);

static const HaulOwnColumn feed_queue_columns[] = {
	{INT8OID, offsetof(HaulQueuedChanges, feed)},
	{INT8OID, offsetof(HaulQueuedChanges, sender)},
	{INT8OID, offsetof(HaulQueuedChanges, number)},
	{TIMESTAMPTZOID, offsetof(HaulQueuedChanges, sent_at)},
	{JSONOID, offsetof(HaulQueuedChanges, change)},
	{INT4OID, offsetof(HaulQueuedChanges, count)},
	{BYTEAOID, offsetof(HaulQueuedChanges, bundle)},
};
const HaulOwnTable haul_feed_queue = HAUL_OWN_TABLE(feed_queue, HaulQueuedChanges);

static const HaulOwnColumn unimported_log_columns[] = {
	{INT8OID, offsetof(HaulUnimported, feed)},
	{INT8OID, offsetof(HaulUnimported, id)},
	{TEXTOID, offsetof(HaulUnimported, status), status_names},
	{INT8OID, offsetof(HaulUnimported, number)},
	{TEXTOID, offsetof(HaulUnimported, file)},
	{INT8OID, offsetof(HaulUnimported, place)},
	{BOOLOID, offsetof(HaulUnimported, whole_transaction)},
	{TEXTOID, offsetof(HaulUnimported, source_table)},
	{TIMESTAMPTZOID, offsetof(HaulUnimported, source_time)},
	{TIMESTAMPTZOID, offsetof(HaulUnimported, logged_at)},
	{TEXTOID, offsetof(HaulUnimported, sqlstate)},
	{TEXTOID, offsetof(HaulUnimported, message)},
	{TEXTOID, offsetof(HaulUnimported, detail)},
	{TEXTOID, offsetof(HaulUnimported, spelling), spelling_names},
	{JSONOID, offsetof(HaulUnimported, change)},
};
const HaulOwnTable haul_feed_unimported =
	HAUL_OWN_TABLE(unimported_log, HaulUnimported);

void *
haul_feed_row(const HaulOwnTable *table, int64 feed)
{
	return haul_own_find(table, feed);
}

HaulFeedState *
haul_feed_state(int64 feed)
{
	HaulFeedState *state = haul_feed_row(&haul_feed_states, feed);

	return state != NULL && state->database == MyDatabaseId ? state : NULL;
}

HaulFeed *
haul_feed_find(const char *name)
{
	ListCell *cell;

	if (name == NULL)
		haul_argument_refuse("the name of a feed cannot be null");

	foreach(cell, haul_own_list(&haul_feed_definitions, HAUL_OWN_ALL))
	{
		HaulFeed *feed = lfirst(cell);

		if (strcmp(feed->name, name) != 0)
			continue;
		haul_owner_require_own(&feed->owner, "feed", name);
		return feed;
	}
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("feed \"%s\" does not exist", name)));
}

Oid
haul_feed_owner(const HaulFeed *feed)
{
	return haul_owner_require_role(&feed->owner, "feed", feed->name);
}

void
haul_feed_delete(const HaulFeed *feed)
{
	const HaulOwnTable *tables[] = {&haul_feed_definitions, &haul_feed_mappings,
									&haul_feed_progresses,	&haul_feed_states,
									&haul_feed_copies,		&haul_feed_columns,
									&haul_feed_files,		&haul_feed_shares,
									&haul_feed_queue,		&haul_feed_unimported};

	for (size_t i = 0; i < lengthof(tables); i++)
		haul_own_delete_all(tables[i], feed->id);
}

Oid
haul_feed_change_sequence(void)
{
	return haul_catalog_find("change_id_seq");
}

HaulFeedIdentity
haul_feed_identity(int64 feed)
{
	return (HaulFeedIdentity){haul_catalog_find(haul_feed_definitions.name), feed};
}

/* An advisory lock, since a session keeps no other kind when a transaction fails. */
LOCKTAG
haul_feed_lock_tag(HaulFeedIdentity identity, HaulFeedLock which)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, identity.catalog, (uint32) identity.feed,
						 FIRST_LOCK_SPACE + which);
	return tag;
}

void
haul_feed_lock(HaulFeedIdentity identity, HaulFeedLock which, LOCKMODE mode)
{
	LOCKTAG tag = haul_feed_lock_tag(identity, which);

	LockAcquire(&tag, mode, false, false);
}

void
haul_feed_claim_commit(const HaulFeed *feed)
{
	haul_commit_claim(feed->id, psprintf("feed \"%s\"", feed->name));
}
