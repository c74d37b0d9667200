/*
 * crew.c
 *		Perform tasks side by side, in background workers.
 *
 * Unlike a load's helpers, these are sessions in their own right: they log in as the
 * job's owner, take their own locks and commit.  Their notices and errors come back
 * through a queue, as those of the server's parallel workers do.
 *
 * Starting one takes longer than loading a small partition.  So one that succeeds is
 * given the next partition of its step.  One that fails exits.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "libpq/pqmq.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/archive.h"
#include "common/compat.h"
#include "common/document.h"
#include "common/run.h"
#include "feed/launch.h"
#include "feed/process.h"
#include "job/crew.h"
#include "job/transaction.h"
#include "parallel/worker.h"

#define WORKER_TYPE "pg_haul step"
#define SEGMENT_MAGIC UINT64CONST(0x70675f6861756c32)
#define QUEUE_SIZE 16384

#define PAUSE_MILLISECONDS 100
#define SLOT_WAIT_MILLISECONDS 30000

/* A worker that has not heeded a cancel by then is terminated. */
#define CANCEL_MILLISECONDS 5000

/* The queue follows, and then the archive. */
typedef struct Shared
{
	uint64 magic;
	int caller_pid;
	volatile bool is_wanted;
	int step;
	Oid partition;
	int workers;

	/* Set by the worker when it has succeeded, and cleared with a new partition. */
	volatile bool is_idle;
	HaulRunCounts counts;
} Shared;

#define QUEUE_OFFSET MAXALIGN(sizeof(Shared))
#define ARCHIVE_OFFSET (QUEUE_OFFSET + QUEUE_SIZE)

typedef struct Member
{
	HaulTask *task;
	bool is_dismissed; /* having done that task */
	dsm_segment *segment;
	BackgroundWorkerHandle *handle;
	shm_mq_handle *queue;
	ErrorData *error;
} Member;

typedef struct Crew
{
	const HaulCrewOrders *orders;
	HaulArchive archive;
	Oid owner;
	List *members;
	int next_task;
	TimestampTz last_start;

	ErrorData *chief_error;
	int failures;
} Crew;

/*
 * A worker goes by the definition that its run has, which may have been replaced since.
 */
static void
archive_run(HaulArchive *archive, HaulJobRun *run)
{
	HaulJob *job = run->job;
	Size size = job->definition != NULL ? VARSIZE(job->definition) : 0;

	haul_archive_bytes(archive, &run->id, sizeof(run->id));
	haul_archive_string(archive, &run->params_text);
	haul_archive_bytes(archive, &job->id, sizeof(job->id));
	haul_archive_string(archive, &job->name);
	haul_archive_bytes(archive, &job->owner, sizeof(job->owner));
	haul_archive_string(archive, &job->search_path);
	haul_archive_bytes(archive, &size, sizeof(size));
	haul_archive_array(archive, &job->definition, size);
}

/* A worker's side */

static void
take_settings(HaulArchive *archive)
{
	for (;;)
	{
		char *name = NULL;
		char *value = NULL;

		haul_archive_string(archive, &name);
		if (name == NULL)
			return;
		haul_archive_string(archive, &value);
		SetConfigOption(name, value, superuser() ? PGC_SUSET : PGC_USERSET,
						PGC_S_SESSION);
	}
}

/* Returns false if there is none. */
static bool
await_next_partition(Shared *shared, HaulRunCounts counts)
{
	shared->counts = counts;
	pg_write_barrier();
	shared->is_idle = true;
	haul_launch_wake(shared->caller_pid);

	while (shared->is_idle && shared->is_wanted)
		haul_process_sleep(-1, PAUSE_MILLISECONDS);
	pg_read_barrier();
	return shared->is_wanted;
}

static void
work(Shared *shared)
{
	HaulJob job = {0};
	HaulJobRun run = {&job};
	HaulTask task = {&run, .workers = shared->workers};
	HaulArchive archive;
	LOCKTAG tag;

	haul_transaction_start_worker();
	haul_archive_begin_read(&archive, (char *) shared + ARCHIVE_OFFSET);
	archive_run(&archive, &run);

	/* If the run's own process has gone, another run may have begun. */
	tag = haul_job_lock_tag(&job);
	LockAcquire(&tag, ShareLock, true, false);
	if (!shared->is_wanted)
		return;

	take_settings(&archive);
	run.definition = haul_definition_read(job.definition);
	run.params = haul_definition_params(
		run.definition, haul_document_parse(run.params_text), &run.params_text);
	task.step = list_nth(run.definition->steps, shared->step);
	pgstat_report_appname(psprintf("pg_haul job %s", job.name));
	pgstat_report_activity(STATE_RUNNING, task.step->name);

	do
	{
		task.partition = shared->partition;
		haul_task_perform(&task);
	} while (await_next_partition(shared, task.counts));
	CommitTransactionCommand();
}

extern PGDLLEXPORT void haul_step_worker_main(Datum argument);

void
haul_step_worker_main(Datum argument)
{
	dsm_segment *segment = dsm_attach(DatumGetUInt32(argument));
	Shared *shared = segment != NULL ? dsm_segment_address(segment) : NULL;
	shm_mq *queue;

	/* The caller may have gone, and the handle been used again, by now. */
	if (shared == NULL || dsm_segment_map_length(segment) < ARCHIVE_OFFSET ||
		shared->magic != SEGMENT_MAGIC ||
		shared->caller_pid != MyBgworkerEntry->bgw_notify_pid)
		return;

	queue = (shm_mq *) ((char *) shared + QUEUE_OFFSET);
	shm_mq_set_sender(queue, MyProc);
	pq_redirect_to_shm_mq(segment, shm_mq_attach(queue, segment, NULL));
	haul_process_connect();
	work(shared);
}

/* The caller's side */

/* An application's own settings may be secrets, and so stay with their role. */
static bool
goes_to_workers(const struct config_generic *setting, bool is_owners)
{
	if ((setting->source != PGC_S_CLIENT && setting->source != PGC_S_SESSION) ||
		(setting->flags & GUC_NO_RESET_ALL) != 0 ||
		strcmp(setting->name, "client_encoding") == 0 ||
		strcmp(setting->name, "search_path") == 0 ||
		strcmp(setting->name, "transaction_timeout") == 0)
		return false;
	if (setting->context == PGC_SUSET)
		return pg_parameter_aclcheck(setting->name, GetUserId(), ACL_SET) ==
			   ACLCHECK_OK;
	return setting->context == PGC_USERSET &&
		   (is_owners || (setting->flags & GUC_CUSTOM_PLACEHOLDER) == 0);
}

static void
archive_settings(HaulArchive *archive, bool is_owners)
{
	int count;
	struct config_generic **settings = haul_compat_list_settings(&count);

	for (int i = 0; i < count; i++)
	{
		const char *name = settings[i]->name;

		if (!goes_to_workers(settings[i], is_owners))
			continue;
		haul_archive_string(archive, &(char *){unconstify(char *, name)});
		haul_archive_string(archive, &(char *){unconstify(
										 char *, GetConfigOption(name, false, false))});
	}
	haul_archive_string(archive, &(char *){NULL});
}

/* This is also how a worker learns that the caller has been terminated. */
static void
dismiss(dsm_segment *segment, Datum handle)
{
	((Shared *) dsm_segment_address(segment))->is_wanted = false;
	TerminateBackgroundWorker((BackgroundWorkerHandle *) DatumGetPointer(handle));
	pfree(DatumGetPointer(handle));
}

/* Returns false if the server has no slot. */
static bool
start_member(Crew *crew, HaulTask *task)
{
	const StringInfoData *archive = &crew->archive.written;
	BackgroundWorker worker =
		haul_process_describe(WORKER_TYPE, "haul_step_worker_main",
							  (HaulAssignment){MyDatabaseId, crew->owner});
	Member *member = palloc0(sizeof(Member));
	MemoryContext old_context;
	char *base;
	shm_mq *queue;
	bool has_slot;

	member->task = task;
	member->segment = dsm_create(ARCHIVE_OFFSET + archive->len, 0);
	base = dsm_segment_address(member->segment);
	*(Shared *) base = (Shared){SEGMENT_MAGIC,		MyProcPid,		 true,
								task->step->number, task->partition, task->workers};
	memcpy(base + ARCHIVE_OFFSET, archive->data, archive->len);
	queue = shm_mq_create(base + QUEUE_OFFSET, QUEUE_SIZE);
	shm_mq_set_receiver(queue, MyProc);

	haul_worker_give_segment(&worker, member->segment);

	/* The statement's memory is gone by the time that an exit detaches the segment. */
	old_context = MemoryContextSwitchTo(TopMemoryContext);
	has_slot = RegisterDynamicBackgroundWorker(&worker, &member->handle);
	MemoryContextSwitchTo(old_context);
	if (!has_slot)
	{
		dsm_detach(member->segment);
		pfree(member);
		return false;
	}

	on_dsm_detach(member->segment, dismiss, PointerGetDatum(member->handle));
	dsm_pin_mapping(member->segment);
	member->queue = shm_mq_attach(queue, member->segment, member->handle);
	crew->members = lappend(crew->members, member);
	return true;
}

static void
relay_messages(Member *member)
{
	Size size;
	void *data;

	while (shm_mq_receive(member->queue, &size, &data, true) == SHM_MQ_SUCCESS)
	{
		MemoryContext memory = AllocSetContextCreate(
			CurrentMemoryContext, "pg_haul message", ALLOCSET_SMALL_SIZES);
		MemoryContext old_context = MemoryContextSwitchTo(memory);
		ErrorData *report = palloc0(sizeof(ErrorData));
		StringInfoData message;
		int type;

		initStringInfo(&message);
		appendBinaryStringInfo(&message, data, (int) size);
		type = pq_getmsgbyte(&message);
		if (type == 'E' || type == 'N')
			pq_parse_errornotice(&message, report);
		MemoryContextSwitchTo(old_context);

		if (type == 'N')
			ThrowErrorData(report);
		if (type == 'E' && member->error == NULL)
			member->error = report;
		else
			MemoryContextDelete(memory);
	}
}

static void
note_failure(Crew *crew, const Member *member)
{
	ErrorData *error = member->error;

	if (error == NULL)
	{
		error = palloc0(sizeof(ErrorData));
		error->sqlerrcode = ERRCODE_ADMIN_SHUTDOWN;
		error->message = psprintf("the worker of step \"%s\" ended without a word",
								  member->task->step->name);
	}
	if (error->elevel == FATAL && error->hint == NULL &&
		error->sqlerrcode == ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION)
		error->hint =
			"A step's worker logs in as the job's owner, who needs LOGIN but no password.";

	/* A step that was stopped must not hide one that has failed. */
	if (crew->failures++ == 0 ||
		(crew->chief_error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
		 error->sqlerrcode != ERRCODE_QUERY_CANCELED))
		crew->chief_error = error;
}

static void
note_success(Crew *crew, Member *member, bool has_ended, pid_t pid)
{
	Shared *shared = dsm_segment_address(member->segment);
	const HaulCrewOrders *orders = crew->orders;
	HaulTask *next = crew->next_task < list_length(orders->tasks) ?
						 list_nth(orders->tasks, crew->next_task) :
						 NULL;

	pg_read_barrier();
	member->task->counts = shared->counts;
	orders->on_success(member->task, orders->argument);

	member->is_dismissed =
		has_ended || next == NULL || next->step != member->task->step;
	if (member->is_dismissed)
		shared->is_wanted = false;
	else
	{
		crew->next_task++;
		member->task = next;
		shared->partition = next->partition;
		pg_memory_barrier();
		shared->is_idle = false;
	}
	haul_launch_wake(pid);
}

/* Returns false if no worker has ended. */
static bool
collect_members(Crew *crew)
{
	int before = list_length(crew->members);
	ListCell *cell;

	foreach(cell, crew->members)
	{
		Member *member = lfirst(cell);
		const Shared *shared = dsm_segment_address(member->segment);
		pid_t pid = 0;
		bool has_ended = GetBackgroundWorkerPid(member->handle, &pid) == BGWH_STOPPED;

		relay_messages(member);
		if (shared->is_idle && !member->is_dismissed)
			note_success(crew, member, has_ended, pid);
		if (!has_ended)
			continue;

		crew->members = foreach_delete_current(crew->members, cell);
		dsm_detach(member->segment);
		if (!member->is_dismissed)
			note_failure(crew, member);
	}
	return list_length(crew->members) < before;
}

/* Those that will end by themselves. */
static int
count_finite(const Crew *crew)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, crew->members)
		count += !haul_task_is_trickle(((Member *) lfirst(cell))->task);
	return count;
}

static void
start_members(Crew *crew)
{
	const HaulCrewOrders *orders = crew->orders;

	for (; crew->next_task < list_length(orders->tasks); crew->next_task++)
	{
		HaulTask *task = list_nth(orders->tasks, crew->next_task);

		if (!haul_task_is_trickle(task) && count_finite(crew) >= orders->limit)
			break;
		if (start_member(crew, task))
			continue;
		if (count_finite(crew) > 0)
			break;

		if (orders->caller_helps && !haul_task_is_trickle(task))
		{
			haul_task_perform(task);
			orders->on_success(task, orders->argument);
			continue;
		}
		if (!TimestampDifferenceExceeds(crew->last_start, GetCurrentTimestamp(),
										SLOT_WAIT_MILLISECONDS))
			return;
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("there is no slot for the worker of step \"%s\"",
							   task->step->name),
						errhint("Raise max_worker_processes.")));
	}
	crew->last_start = GetCurrentTimestamp();
}

/* A cancel, so that their runs show as stopped.  It raises no error. */
static void
stop_members(Crew *crew)
{
	TimestampTz start = GetCurrentTimestamp();
	ListCell *cell;

	foreach(cell, crew->members)
	{
		Member *member = lfirst(cell);
		pid_t pid;

		((Shared *) dsm_segment_address(member->segment))->is_wanted = false;
		shm_mq_detach(member->queue);
		if (GetBackgroundWorkerPid(member->handle, &pid) == BGWH_STARTED)
			kill(-pid, SIGINT);
	}

	foreach(cell, crew->members)
	{
		Member *member = lfirst(cell);
		pid_t pid;

		while (GetBackgroundWorkerPid(member->handle, &pid) != BGWH_STOPPED)
		{
			if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(),
										   CANCEL_MILLISECONDS))
				TerminateBackgroundWorker(member->handle);
			WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					  PAUSE_MILLISECONDS, WAIT_EVENT_BGWORKER_SHUTDOWN);
			ResetLatch(MyLatch);
		}
		dsm_detach(member->segment);
	}
}

/* A trickle would never end, and so keep the failure from being known. */
static bool
has_work(const Crew *crew)
{
	return crew->next_task < list_length(crew->orders->tasks) ||
		   (crew->failures > 0 ? count_finite(crew) > 0 : crew->members != NIL);
}

static void
raise_failure(const Crew *crew)
{
	ErrorData *error = crew->chief_error;

	if (crew->failures > 1)
		error->message =
			psprintf("%d steps failed, one with: %s", crew->failures, error->message);
	error->elevel = ERROR;
	ThrowErrorData(error);
}

void
haul_crew_perform(const HaulCrewOrders *orders)
{
	HaulJobRun run = *((const HaulTask *) linitial(orders->tasks))->run;
	Crew *crew = palloc0(sizeof(Crew));
	Oid caller = GetUserId();

	crew->orders = orders;
	crew->last_start = GetCurrentTimestamp();
	haul_transaction_begin(run.job);
	crew->owner = GetUserId();
	haul_archive_begin_write(&crew->archive);
	archive_run(&crew->archive, &run);
	archive_settings(&crew->archive, caller == crew->owner);
	haul_transaction_commit();

	PG_TRY();
	{
		while (has_work(crew))
		{
			haul_run_enter(HAUL_PHASE_EXECUTING);
			start_members(crew);
			if (!collect_members(crew) && has_work(crew))
				haul_process_sleep(-1, PAUSE_MILLISECONDS);
		}
	}
	PG_FINALLY();
	{
		stop_members(crew);
	}
	PG_END_TRY();

	if (crew->failures > 0)
		raise_failure(crew);
}
