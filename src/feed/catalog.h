/*
 * catalog.h
 *		What is stored of a feed, and the locks on it.
 */
#ifndef HAUL_FEED_CATALOG_H
#define HAUL_FEED_CATALOG_H

#include "datatype/timestamp.h"
#include "storage/lock.h"
#include "utils/jsonb.h"

#include "common/own_table.h"
#include "feed/shape.h"

typedef enum HaulTriggers
{
	HAUL_TRIGGERS_REPLICA,
	HAUL_TRIGGERS_ORIGIN
} HaulTriggers;

/* Whether what is skipped gets a warning, a row in haul.unimported, both or neither. */
typedef enum HaulSkipInfo
{
	HAUL_SKIP_INFO_BOTH,
	HAUL_SKIP_INFO_MESSAGE,
	HAUL_SKIP_INFO_ROW,
	HAUL_SKIP_INFO_NONE
} HaulSkipInfo;

typedef struct HaulFeed
{
	ItemPointerData address;
	int64 id;
	char *name;
	HaulOwner owner;
	char *publication;
	char *server;
	char *slot;
	char *directory;
	bool copy_data;
	int workers;
	HaulTriggers triggers;
	bool skips_elements;
	HaulSkipInfo skip_info;
	List *skip_sqlstates;
	Jsonb *options;
} HaulFeed;

static inline bool
haul_feed_is_queue(const HaulFeed *feed)
{
	return feed->publication == NULL && feed->directory == NULL;
}

typedef enum HaulMapKind
{
	HAUL_MAP_MIRROR,
	HAUL_MAP_MERGE,
	HAUL_MAP_HISTORY
} HaulMapKind;

typedef enum HaulOnDelete
{
	HAUL_ON_DELETE_ROW,
	HAUL_ON_DELETE_CLEAR
} HaulOnDelete;

typedef enum HaulOnTruncate
{
	HAUL_ON_TRUNCATE_DEFAULT,
	HAUL_ON_TRUNCATE_TRUNCATE,
	HAUL_ON_TRUNCATE_CLEAR,
	HAUL_ON_TRUNCATE_IGNORE,
	HAUL_ON_TRUNCATE_ERROR
} HaulOnTruncate;

typedef struct HaulTableMap
{
	ItemPointerData address;
	int64 feed;
	char *source_schema;
	char *source_table;
	Oid target; /* InvalidOid leaves the source out */
	List *key;
	Jsonb *map;
	char *filter;
	HaulMapKind kind;
	HaulOnDelete on_delete;
	HaulOnTruncate on_truncate;
	char *row_editor;
	Jsonb *column_editors;
	List *ignore;
	char *search_path;
} HaulTableMap;

typedef struct HaulFeedCounts
{
	int64 transactions;
	int64 inserts;
	int64 updates;
	int64 deletes;
	int64 truncates;
	int64 filtered;
	int64 skipped;
	int64 rows_copied;
} HaulFeedCounts;

/* It is written in the transaction that applies the changes up to it. */
typedef struct HaulFeedProgress
{
	ItemPointerData address;
	int64 feed;
	char *file;
	int64 place; /* a line of that, an LSN, or a queued change's number; 0 at first */
	int64 changes_read;
	HaulFeedCounts counts;
	TimestampTz source_time;
	TimestampTz apply_time;
	bool is_behind;
} HaulFeedProgress;

typedef enum HaulFeedPhase
{
	HAUL_FEED_STARTING,
	HAUL_FEED_COPYING,
	HAUL_FEED_RUNNING,
	HAUL_FEED_RETRYING,
	HAUL_FEED_ERROR
} HaulFeedPhase;

/* A feed that is stopped has none. */
typedef struct HaulFeedState
{
	ItemPointerData address;
	int64 feed;
	Oid database; /* in a copy of the database, the row does not count */
	Oid role;
	HaulFeedPhase phase;
	int pid;
	TimestampTz caught_up_at; /* all that was sent before then has been applied */
	TimestampTz error_time;
	char *sqlstate;
	char *message;
	char *detail;
	char *hint;
	char *context;
} HaulFeedState;

/* A target has what a published table held once all that committed before "lsn" had. */
typedef struct HaulFeedCopy
{
	ItemPointerData address;
	int64 feed;
	Oid source;
	Oid target;
	int64 lsn;
	bool has_lapsed; /* has it since been left out for a while? */
} HaulFeedCopy;

/* A column of a merge table that a source has written, and so may clear. */
typedef struct HaulFeedColumn
{
	ItemPointerData address;
	int64 feed;
	char *source_schema;
	char *source_table;
	Oid target;
	char *name;
} HaulFeedColumn;

/* A file that has been read in its turn. */
typedef struct HaulFeedFile
{
	ItemPointerData address;
	int64 feed;
	char *name;
} HaulFeedFile;

/*
 * Changes beyond the feed's progress that a helper has applied: a bit for each.
 * The counts join the feed's when the row is deleted.
 */
typedef struct HaulFeedShare
{
	ItemPointerData address;
	int64 feed;
	int64 first_number;
	bytea *applied;
	HaulFeedCounts counts;
} HaulFeedShare;

/* Changes that one transaction sent in a row: a bundle of them, or one as JSON. */
typedef struct HaulQueuedChanges
{
	ItemPointerData address;
	int64 feed;
	int64 sender; /* the number of the first change of its transaction */
	int64 number; /* this and the time are the last change's */
	TimestampTz sent_at;
	char *change;
	int count;
	bytea *bundle;
} HaulQueuedChanges;

/* The feed, the sender and the number. */
#define HAUL_QUEUE_KEY_COLUMNS 3

typedef enum HaulUnimportedStatus
{
	HAUL_UNIMPORTED_STOPPED,
	HAUL_UNIMPORTED_TO_SKIP,
	HAUL_UNIMPORTED_SKIPPED,
	HAUL_UNIMPORTED_IGNORED /* in part, so it must not be applied again */
} HaulUnimportedStatus;

typedef struct HaulUnimported
{
	ItemPointerData address;
	int64 feed;
	int64 id;
	HaulUnimportedStatus status;
	int64 number;
	char *file;
	int64 place;
	bool whole_transaction; /* does it stand for all of the one that it begins? */
	char *source_table;
	TimestampTz source_time;
	TimestampTz logged_at;
	char *sqlstate;
	char *message;
	char *detail;
	HaulSpelling spelling;
	char *change;
} HaulUnimported;

extern const HaulOwnTable haul_feed_definitions;
extern const HaulOwnTable haul_feed_mappings;
extern const HaulOwnTable haul_feed_progresses;
extern const HaulOwnTable haul_feed_states;
extern const HaulOwnTable haul_feed_copies;
extern const HaulOwnTable haul_feed_columns;
extern const HaulOwnTable haul_feed_files;
extern const HaulOwnTable haul_feed_shares;
extern const HaulOwnTable haul_feed_queue;
extern const HaulOwnTable haul_feed_unimported;

/* The names of the enums' values. */
extern const char *const haul_triggers_names[];
extern const char *const haul_skip_info_names[];
extern const char *const haul_map_kind_names[];
extern const char *const haul_on_delete_names[];
extern const char *const haul_on_truncate_names[];

/* The feed's only row of a table, or NULL. */
extern void *haul_feed_row(const HaulOwnTable *table, int64 feed);

/* NULL if it is stopped. */
extern HaulFeedState *haul_feed_state(int64 feed);

/* Raises the error unless it exists, and the current user has its owner's rights. */
extern HaulFeed *haul_feed_find(const char *name);
extern Oid haul_feed_owner(const HaulFeed *feed);
extern void haul_feed_delete(const HaulFeed *feed);

/* It numbers queued changes and unimported ones. */
extern Oid haul_feed_change_sequence(void);

/* Numbers start again if the extension is created anew, but its tables' OIDs do not. */
typedef struct HaulFeedIdentity
{
	Oid catalog;
	int64 feed;
} HaulFeedIdentity;

extern HaulFeedIdentity haul_feed_identity(int64 feed);

typedef enum HaulFeedLock
{
	/* By the worker for each of its transactions, and by whoever changes the feed. */
	HAUL_LOCK_DEFINITION,

	/* By the worker for its lifetime.  It is taken and released under the first. */
	HAUL_LOCK_WORKER,

	/* Shared by helpers that might still commit. */
	HAUL_LOCK_HELPERS,

	/* Shared by transactions that have queued a change. */
	HAUL_LOCK_SENDERS
} HaulFeedLock;

extern LOCKTAG haul_feed_lock_tag(HaulFeedIdentity identity, HaulFeedLock which);

/* Until the transaction ends. */
extern void haul_feed_lock(HaulFeedIdentity identity, HaulFeedLock which,
						   LOCKMODE mode);

/* For a transaction that applies changes.  See shard/commit.h. */
extern void haul_feed_claim_commit(const HaulFeed *feed);

#endif /* HAUL_FEED_CATALOG_H */
