/*
 * team.c
 *		Run a plan in parallel workers as well, and merge what all make of their slices.
 *
 * These are the server's parallel workers, so they have the caller's snapshot, role and
 * settings.  Each sends its pieces through a queue of its own, and waits when that is
 * full.  Whoever has the lowest open slice is never kept waiting, so all get on.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "extract/team.h"
#include "io/wait.h"

#define KEY_CLAIMS 1
#define KEY_ORDERS 2
#define KEY_QUEUES 3

/* How far ahead of the others a process may get: a few slices. */
#define MAX_LEAD (4 * 1024 * 1024)
#define MAX_QUEUE_MEMORY (32 * 1024 * 1024)

#define WAIT_MILLISECONDS 1000

/* In place of a slice's number, in a worker's last message. */
#define NO_MORE (HAUL_NO_SLICE - 1)

/* All that a worker is told. */
typedef struct Orders
{
	PlannedStmt *statement;
	char *text;
	HaulSpec spec;
	HaulPieceSizes sizes;
	HaulLobNames lobs;
	bool by_partition;
	Size queue_size;
} Orders;

typedef struct Member
{
	shm_mq_handle *queue; /* NULL once it has sent all */
	bool has_piece;
	HaulPiece piece;
} Member;

typedef struct Team
{
	HaulPieceSink own; /* takes the caller's pieces */
	HaulPieceSink *next;
	ParallelContext *context;
	int64 slice; /* the one that is being passed on */

	Member *members;
	int members_at_work;

	/* The caller's pieces whose turn has not come. */
	MemoryContext memory;
	List *waiting;
	Size waiting_bytes;
} Team;

static void
archive_orders(HaulArchive *archive, Orders *orders)
{
	haul_archive_bytes(archive, orders, sizeof(Orders));
	haul_archive_node(archive, &orders->statement);
	haul_archive_string(archive, &orders->text);
	haul_spec_archive(archive, &orders->spec);
	haul_archive_string(archive, &orders->lobs.folder);
	haul_archive_string(archive, &orders->lobs.prefix);
	haul_rights_archive(archive, &orders->lobs.rights);
}

/* A worker's side */

typedef struct Sender
{
	HaulPieceSink sink;
	shm_mq_handle *queue;
} Sender;

static void
send_piece(HaulPieceSink *sink, const HaulPiece *piece)
{
	shm_mq_iovec parts[] = {{(const char *) piece, sizeof(HaulPiece)},
							{piece->data, piece->len}};

	if (shm_mq_sendv(((Sender *) sink)->queue, parts, piece->len > 0 ? 2 : 1, false,
					 true) != SHM_MQ_SUCCESS)
		ereport(FATAL,
				(errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the extract has ended")));
}

extern PGDLLEXPORT void haul_extract_worker_main(dsm_segment *segment,
												 shm_toc *contents);

void
haul_extract_worker_main(dsm_segment *segment, shm_toc *contents)
{
	Sender sender = {{send_piece}};
	HaulArchive archive;
	Orders orders;
	QueryDesc *query;
	HaulPieces *pieces;
	shm_mq *queue;

	haul_archive_begin_read(&archive, shm_toc_lookup(contents, KEY_ORDERS, false));
	archive_orders(&archive, &orders);
	debug_query_string = orders.text;
	pgstat_report_activity(STATE_RUNNING, orders.text);

	queue = (shm_mq *) ((char *) shm_toc_lookup(contents, KEY_QUEUES, false) +
						ParallelWorkerNumber * orders.queue_size);
	shm_mq_set_sender(queue, MyProc);
	sender.queue = shm_mq_attach(queue, segment, NULL);

	query = CreateQueryDesc(orders.statement, orders.text, GetActiveSnapshot(),
							InvalidSnapshot, haul_slices_receiver(), NULL, NULL, 0);
	ExecutorStart(query, 0);
	orders.spec.values = query->tupDesc;
	pieces = haul_pieces_create(&orders.spec);
	pieces->sink = &sender.sink;
	pieces->sizes = orders.sizes;
	pieces->formatter->lobs = orders.lobs;

	haul_slices_run(haul_slices_create(query, orders.by_partition),
					shm_toc_lookup(contents, KEY_CLAIMS, false), pieces);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	send_piece(&sender.sink, &(HaulPiece){.slice = NO_MORE});
}

/* The caller's side */

/* Returns false if its turn has not come. */
static bool
pass_on(Team *team, const HaulPiece *piece)
{
	if (piece->slice != team->slice && piece->slice != HAUL_NO_SLICE)
		return false;
	team->next->take(team->next, piece);
	team->slice += piece->ends_slice;
	return true;
}

/* Its error is in another queue, which the server reads while it waits. */
static void
report_lost_worker(const Team *team, int number)
{
	WaitForBackgroundWorkerShutdown(team->context->worker[number].bgwhandle);
	CHECK_FOR_INTERRUPTS();
	ereport(ERROR, (errcode(ERRCODE_ADMIN_SHUTDOWN),
					errmsg("a worker of the extract was terminated or could not start"),
					errhint("The server's log may say why.")));
}

static bool
receive_piece(Team *team, Member *member)
{
	shm_mq_result result;
	Size len;
	void *message;

	if (member->queue == NULL || (result = shm_mq_receive(member->queue, &len, &message,
														  true)) == SHM_MQ_WOULD_BLOCK)
		return false;
	if (result == SHM_MQ_DETACHED)
		report_lost_worker(team, (int) (member - team->members));

	memcpy(&member->piece, message, sizeof(HaulPiece));
	member->piece.data = (char *) message + sizeof(HaulPiece);
	if (member->piece.slice != NO_MORE)
		return true;
	member->queue = NULL;
	team->members_at_work--;
	return false;
}

/*
 * Passes on all that has arrived and whose turn has come.  Its last round passes
 * nothing, so no wait for a pipe has reset the latch since the queues were looked at.
 */
static void
merge(Team *team)
{
	for (bool has_passed = true; has_passed;)
	{
		CHECK_FOR_INTERRUPTS();
		has_passed = false;
		while (team->waiting != NIL && pass_on(team, linitial(team->waiting)))
		{
			team->waiting_bytes -= GetMemoryChunkSpace(linitial(team->waiting));
			pfree(linitial(team->waiting));
			team->waiting = list_delete_first(team->waiting);
			has_passed = true;
		}

		for (Member *member = team->members;
			 member < team->members + team->context->nworkers_launched; member++)
		{
			member->has_piece = member->has_piece || receive_piece(team, member);
			if (member->has_piece && pass_on(team, &member->piece))
			{
				member->has_piece = false;
				has_passed = true;
			}
		}
	}
}

static void
keep_waiting(Team *team, const HaulPiece *piece)
{
	MemoryContext old_context = MemoryContextSwitchTo(team->memory);
	HaulPiece *copy = palloc(sizeof(HaulPiece) + piece->len);

	*copy = *piece;
	copy->data = memcpy(copy + 1, piece->data, piece->len);
	team->waiting = lappend(team->waiting, copy);
	team->waiting_bytes += GetMemoryChunkSpace(copy);
	MemoryContextSwitchTo(old_context);
}

static void
merge_until(Team *team, Size waiting_bytes, int members_at_work)
{
	for (merge(team);
		 team->waiting_bytes > waiting_bytes || team->members_at_work > members_at_work;
		 merge(team))
		haul_wait_for_latch(WAIT_MILLISECONDS, WAIT_EVENT_EXECUTE_GATHER);
}

static void
take_own(HaulPieceSink *sink, const HaulPiece *piece)
{
	Team *team = (Team *) sink;

	if (team->waiting != NIL || !pass_on(team, piece))
		keep_waiting(team, piece);
	merge_until(team, MAX_LEAD, PG_INT32_MAX);
}

static void *
share(ParallelContext *context, uint64 key, Size size)
{
	void *memory = shm_toc_allocate(context->toc, size);

	shm_toc_insert(context->toc, key, memory);
	return memory;
}

static HaulClaims *
launch(Team *team, Orders *orders, int nworkers)
{
	ParallelContext *context =
		CreateParallelContext("$libdir/pg_haul", "haul_extract_worker_main", nworkers);
	HaulArchive archive;
	HaulClaims *claims;
	char *queues;

	orders->queue_size = MAXALIGN_DOWN(Min(MAX_LEAD, MAX_QUEUE_MEMORY / nworkers));
	haul_archive_begin_write(&archive);
	archive_orders(&archive, orders);
	shm_toc_estimate_chunk(&context->estimator, sizeof(HaulClaims));
	shm_toc_estimate_chunk(&context->estimator, archive.written.len);
	shm_toc_estimate_chunk(&context->estimator, orders->queue_size * nworkers);
	shm_toc_estimate_keys(&context->estimator, 3);
	InitializeParallelDSM(context);

	haul_claims_init(claims = share(context, KEY_CLAIMS, sizeof(HaulClaims)));
	memcpy(share(context, KEY_ORDERS, archive.written.len), archive.written.data,
		   archive.written.len);
	queues = share(context, KEY_QUEUES, orders->queue_size * nworkers);
	team->members = palloc0(sizeof(Member) * nworkers);
	for (int i = 0; i < context->nworkers; i++)
	{
		shm_mq *queue =
			shm_mq_create(queues + i * orders->queue_size, orders->queue_size);

		shm_mq_set_receiver(queue, MyProc);
		team->members[i].queue = shm_mq_attach(queue, context->seg, NULL);
	}

	LaunchParallelWorkers(context);
	for (int i = 0; i < context->nworkers_launched; i++)
		shm_mq_set_handle(team->members[i].queue, context->worker[i].bgwhandle);
	team->members_at_work = context->nworkers_launched;
	team->context = context;
	return claims;
}

int
haul_team_run(QueryDesc *query, HaulSlices *slices, HaulSpec *spec, HaulPieces *pieces,
			  bool by_partition, int nworkers)
{
	Team team = {{take_own}, pieces->sink, .memory = CurrentMemoryContext};
	Orders orders = {query->plannedstmt,
					 unconstify(char *, query->sourceText),
					 *spec,
					 pieces->sizes,
					 pieces->formatter->lobs,
					 by_partition};
	HaulClaims *claims;

	EnterParallelMode();
	claims = launch(&team, &orders, nworkers);
	pieces->sink = &team.own;
	haul_slices_run(slices, claims, pieces);
	merge_until(&team, 0, 0);
	pieces->sink = team.next;

	nworkers = team.context->nworkers_launched;
	WaitForParallelWorkersToFinish(team.context);
	DestroyParallelContext(team.context);
	ExitParallelMode();
	return nworkers;
}
