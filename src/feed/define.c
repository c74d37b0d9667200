/*
 * define.c
 *		The SQL functions that create, alter and drop a feed.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "common/names.h"
#include "feed/enqueue.h"
#include "feed/launch.h"
#include "feed/options.h"
#include "feed/publisher.h"
#include "io/disk.h"

/* In the order of the declarations. */
typedef enum CreateArgument
{
	CREATE_NAME,
	CREATE_PUBLICATION,
	CREATE_SERVER,
	CREATE_DIRECTORY,
	CREATE_QUEUE,
	CREATE_COPY_DATA,
	CREATE_SETTINGS
} CreateArgument;

typedef enum AlterArgument
{
	ALTER_NAME,
	ALTER_SERVER,
	ALTER_DIRECTORY,
	ALTER_OWNER,
	ALTER_SETTINGS
} AlterArgument;

/* Both end with these. */
typedef enum Setting
{
	SETTING_WORKERS,
	SETTING_TRIGGERS,
	SETTING_SKIP_MVCELMWARN,
	SETTING_SQLERR_SKIP_INFO,
	SETTING_SKIP_SQLSTATES,
	SETTING_OPTIONS
} Setting;

typedef void (*SlotAction)(HaulRemote *remote, const HaulFeed *feed);

/* What is done to a slot cannot be rolled back, and so is left until the commit. */
typedef struct Deferred
{
	SlotAction action;
	HaulRemote *remote;
	HaulFeed feed; /* only its server and its slot */
	SubTransactionId subtransaction;
} Deferred;

static List *deferred;

PG_FUNCTION_INFO_V1(haul_create_feed);
PG_FUNCTION_INFO_V1(haul_alter_feed);
PG_FUNCTION_INFO_V1(haul_drop_feed);

static List *
read_sqlstates(FunctionCallInfo fcinfo, int number)
{
	List *states = haul_argument_strings(fcinfo, number);
	ListCell *cell;

	foreach(cell, states)
	{
		char *state = lfirst(cell);

		for (char *letter = state; letter != NULL && *letter != '\0'; letter++)
			*letter = (char) pg_ascii_toupper(*letter);
		if (state == NULL || strlen(state) != 5 ||
			strspn(state, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != 5)
			haul_argument_refuse(
				"each of \"skip_sqlstates\" must be a code of five characters, such as 23505");
	}
	return states;
}

/* A null leaves a setting as it is. */
static void
read_settings(FunctionCallInfo fcinfo, int first, HaulFeed *feed)
{
	feed->workers = haul_argument_count(fcinfo, first + SETTING_WORKERS, "workers",
										feed->workers, HAUL_MAX_WORKERS);
	if (!PG_ARGISNULL(first + SETTING_TRIGGERS))
		feed->triggers = haul_argument_choice(fcinfo, first + SETTING_TRIGGERS,
											  "triggers", haul_triggers_names);
	if (!PG_ARGISNULL(first + SETTING_SKIP_MVCELMWARN))
		feed->skips_elements = PG_GETARG_BOOL(first + SETTING_SKIP_MVCELMWARN);
	if (!PG_ARGISNULL(first + SETTING_SQLERR_SKIP_INFO))
		feed->skip_info =
			haul_argument_choice(fcinfo, first + SETTING_SQLERR_SKIP_INFO,
								 "sqlerr_skip_info", haul_skip_info_names);
	if (!PG_ARGISNULL(first + SETTING_SKIP_SQLSTATES))
		feed->skip_sqlstates = read_sqlstates(fcinfo, first + SETTING_SKIP_SQLSTATES);
	if (!PG_ARGISNULL(first + SETTING_OPTIONS))
		feed->options = PG_GETARG_JSONB_P(first + SETTING_OPTIONS);
	haul_feed_options_read(feed->options);
}

static void
check_directory(const HaulFeed *feed)
{
	const HaulRights *rights = haul_rights_of(haul_feed_owner(feed), HAUL_READ, NULL);
	struct stat status;

	haul_rights_check(rights, feed->directory);
	if (!is_absolute_path(feed->directory))
		haul_argument_refuse("\"directory\" must be a path from the root directory");
	if (haul_disk_stat(rights, feed->directory, &status) != 0)
		ereport(ERROR,
				(haul_disk_errcode(),
				 errmsg("could not open directory \"%s\": %m", feed->directory)));
	if (!S_ISDIR(status.st_mode))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a directory", feed->directory)));
}

static void
check_publication(const HaulFeed *feed)
{
	HaulRemote *remote = haul_publisher_connect(feed, true, CurrentMemoryContext);

	haul_publisher_check(remote, feed);
	haul_remote_close(remote);
}

static void
check_name(const char *name)
{
	ListCell *cell;

	if (name == NULL || name[0] == '\0' || strlen(name) >= NAMEDATALEN)
		haul_argument_refuse(psprintf(
			"the name of a feed must have between 1 and %d bytes", NAMEDATALEN - 1));
	foreach(cell, haul_own_list(&haul_feed_definitions, HAUL_OWN_ALL))
	{
		if (strcmp(((HaulFeed *) lfirst(cell))->name, name) == 0)
			ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
							errmsg("feed \"%s\" already exists", name)));
	}
}

/* Other clusters may have feeds from the same source, copies of this one among them. */
static char *
choose_slot_name(const char *feed_name)
{
	char *name = pnstrdup(feed_name, NAMEDATALEN / 2);
	uint64 random;

	for (char *letter = name; *letter != '\0'; letter++)
		*letter = (char) (isalnum((unsigned char) *letter) && !IS_HIGHBIT_SET(*letter) ?
							  pg_ascii_tolower(*letter) :
							  '_');
	if (!pg_strong_random(&random, sizeof(random)))
		elog(ERROR, "could not generate a name for a replication slot");
	return psprintf("pg_haul_%s_%016llx", name, (unsigned long long) random);
}

static void
run_deferred(XactEvent event, void *unused)
{
	List *items = deferred;
	ListCell *cell;

	deferred = NIL;
	if (event == XACT_EVENT_PRE_PREPARE && items != NIL)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot PREPARE a transaction that creates or drops a feed's replication slot")));

	foreach(cell, event == XACT_EVENT_PRE_COMMIT ? items : NIL)
	{
		const Deferred *item = lfirst(cell);

		item->action(item->remote, &item->feed);
		haul_remote_close(item->remote);
	}
}

static void
forget_deferred(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
				void *unused)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && deferred != NIL &&
		   ((Deferred *) llast(deferred))->subtransaction >= id)
		deferred = list_delete_last(deferred);
}

/* Returns the connection that it will use. */
static HaulRemote *
defer(SlotAction action, const HaulFeed *feed, bool replicates)
{
	static bool has_callbacks;
	HaulRemote *remote =
		haul_publisher_connect(feed, replicates, TopTransactionContext);
	MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);
	Deferred *item = palloc(sizeof(Deferred));

	if (!has_callbacks)
	{
		RegisterXactCallback(run_deferred, NULL);
		RegisterSubXactCallback(forget_deferred, NULL);
		has_callbacks = true;
	}

	*item = (Deferred){action,
					   remote,
					   {.server = pstrdup(feed->server), .slot = pstrdup(feed->slot)},
					   GetCurrentSubTransactionId()};
	deferred = lappend(deferred, item);
	MemoryContextSwitchTo(old_context);
	return remote;
}

/*
 * With nothing to copy, the feed should have all changes from now on.  But a new slot
 * waits for transactions that have written, and it may be in this cluster.
 */
static bool
creates_slot_now(const HaulFeed *feed)
{
	return !feed->copy_data && !TransactionIdIsValid(GetTopTransactionIdIfAny());
}

Datum
haul_create_feed(PG_FUNCTION_ARGS)
{
	HaulFeed feed = {.name = haul_argument_string(fcinfo, CREATE_NAME),
					 .owner = haul_owner_current(),
					 .publication = haul_argument_string(fcinfo, CREATE_PUBLICATION),
					 .server = haul_argument_string(fcinfo, CREATE_SERVER),
					 .directory = haul_argument_string(fcinfo, CREATE_DIRECTORY),
					 .workers = 1};
	bool is_queue = !PG_ARGISNULL(CREATE_QUEUE) && PG_GETARG_BOOL(CREATE_QUEUE);
	HaulFeedProgress progress = {0};

	PreventCommandIfReadOnly("haul.create_feed()");
	check_name(feed.name);
	if ((feed.publication != NULL) + (feed.directory != NULL) + is_queue != 1 ||
		(feed.publication == NULL) != (feed.server == NULL))
		haul_argument_refuse(
			"a feed needs exactly one source: \"publication\" with \"server\", \"directory\", or queue => true");
	read_settings(fcinfo, CREATE_SETTINGS, &feed);

	if (feed.directory != NULL)
		check_directory(&feed);
	if (feed.publication != NULL)
	{
		check_publication(&feed);
		feed.copy_data =
			PG_ARGISNULL(CREATE_COPY_DATA) || PG_GETARG_BOOL(CREATE_COPY_DATA);
		feed.slot = choose_slot_name(feed.name);
		if (creates_slot_now(&feed))
			progress.place = (int64) haul_publisher_create_slot(
				defer(haul_publisher_keep_slot, &feed, true), &feed, false, true);
	}

	progress.feed = feed.id = haul_own_next_id(&haul_feed_definitions, "feed_id_seq");
	haul_own_insert(&haul_feed_definitions, &feed);
	haul_own_insert(&haul_feed_progresses, &progress);
	PG_RETURN_VOID();
}

static void
change_source(FunctionCallInfo fcinfo, int number, const char *name, char **value)
{
	if (PG_ARGISNULL(number))
		return;
	if (*value == NULL)
		haul_argument_refuse(psprintf("the feed has no \"%s\" to change", name));
	*value = haul_argument_string(fcinfo, number);
}

Datum
haul_alter_feed(PG_FUNCTION_ARGS)
{
	HaulFeed *feed = haul_launch_take_over(haul_argument_string(fcinfo, ALTER_NAME));

	read_settings(fcinfo, ALTER_SETTINGS, feed);
	change_source(fcinfo, ALTER_SERVER, "server", &feed->server);
	change_source(fcinfo, ALTER_DIRECTORY, "directory", &feed->directory);

	if (!PG_ARGISNULL(ALTER_OWNER))
		feed->owner = haul_owner_choose(haul_argument_string(fcinfo, ALTER_OWNER));
	if (!PG_ARGISNULL(ALTER_DIRECTORY))
		check_directory(feed);
	if (!PG_ARGISNULL(ALTER_SERVER))
		check_publication(feed);

	haul_own_replace(&haul_feed_definitions, feed);
	haul_launch_resume(feed);
	PG_RETURN_VOID();
}

static void
describe_drop(void *slot)
{
	errcontext(
		"pg_haul dropping replication slot \"%s\"; if the source is gone for good, use drop_slot => false",
		(char *) slot);
}

static void
drop_slot(const HaulFeed *feed)
{
	ErrorContextCallback describer = {error_context_stack, describe_drop, feed->slot};

	error_context_stack = &describer;
	defer(haul_publisher_drop_slot, feed, false);
	error_context_stack = describer.previous;
}

Datum
haul_drop_feed(PG_FUNCTION_ARGS)
{
	HaulFeed *feed = haul_launch_take_over(haul_argument_string(fcinfo, 0));

	haul_feed_lock(haul_feed_identity(feed->id), HAUL_LOCK_SENDERS, ExclusiveLock);
	haul_feed_lock(haul_feed_identity(feed->id), HAUL_LOCK_HELPERS, ExclusiveLock);
	haul_enqueue_forget();
	haul_feed_delete(feed);
	if (feed->slot != NULL && (PG_ARGISNULL(1) || PG_GETARG_BOOL(1)))
		drop_slot(feed);
	PG_RETURN_VOID();
}
