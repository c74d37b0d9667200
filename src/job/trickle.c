/*
 * trickle.c
 *		Keep loading records as they arrive.
 *
 * Any error ends the run, so what a source keeps in memory never has to be rolled back.
 * The next run starts from what was committed.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "job/resume.h"
#include "job/transaction.h"
#include "job/trickle.h"

static uint32
hash_name(const void *key, Size size)
{
	const char *name = *(char *const *) key;

	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

static int
compare_names(const void *a, const void *b, Size size)
{
	return strcmp(*(char *const *) a, *(char *const *) b);
}

HTAB *
haul_trickle_create_table(Size entry_size)
{
	HASHCTL control = {.keysize = sizeof(char *),
					   .entrysize = entry_size,
					   .hash = hash_name,
					   .match = compare_names,
					   .hcxt = CurrentMemoryContext};

	return hash_create("pg_haul trickle", 256, &control,
					   HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
}

void
haul_trickle_run(HaulTask *task)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul round",
												  ALLOCSET_DEFAULT_SIZES);
	int patience = task->settings.stop_when_idle;
	HaulTrickle *trickle;
	MemoryContext old_context;
	TimestampTz last_work;

	haul_resume_check_logged(task);
	trickle =
		task->settings.queue != NULL ? haul_messages_open(task) : haul_inbox_open(task);
	haul_transaction_commit();

	old_context = MemoryContextSwitchTo(scratch);
	last_work = GetCurrentTimestamp();
	for (;; MemoryContextReset(scratch))
	{
		if (trickle->advance(trickle))
			last_work = GetCurrentTimestamp();
		else if (patience > 0 &&
				 TimestampDifferenceExceeds(last_work, GetCurrentTimestamp(), patience))
			break;
	}
	MemoryContextSwitchTo(old_context);

	trickle->finish(trickle);
	haul_transaction_begin(task->run->job);
}
