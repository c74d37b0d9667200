/*
 * files.c
 *		Share out a scan's files, and the spans of large ones, among its processes.
 *
 * A process claims files until there are none left, and then joins in on those that
 * are unfinished.  Where a record ends can be told only from where it starts, so a
 * process reads and cuts its span under the file's lock, and parses it afterwards.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "storage/lwlock.h"
#include "utils/memutils.h"

#include "fdw/files.h"

typedef struct Share
{
	LWLock lock;
	int64 offset; /* of the next span; 0 until the first has been read */
	HaulTally tally;
	bool is_done;
} Share;

/* The archived sources follow. */
struct HaulFileShares
{
	pg_atomic_uint32 next_unclaimed;
	int count;
	Share files[FLEXIBLE_ARRAY_MEMBER];
};

void
haul_files_begin(HaulFiles *files)
{
	files->memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul file",
										  ALLOCSET_SMALL_SIZES);
}

void
haul_files_close(HaulFiles *files)
{
	if (files->reader != NULL)
		haul_reader_close(files->reader);
	files->reader = NULL;
	MemoryContextReset(files->memory);
}

void
haul_files_restart(HaulFiles *files)
{
	haul_files_close(files);
	files->next_source = 0;
}

static bool
is_worth_splitting(const HaulFiles *files, int source)
{
	return files->shares != NULL && files->may_split &&
		   files->sources->items[source].size > (int64) 2 * files->config->chunk_size;
}

/* Returns false if there is no more to do. */
static bool
choose_source(HaulFiles *files)
{
	HaulFileShares *shares = files->shares;
	int count = files->sources->count;

	files->source = shares != NULL ?
						(int) pg_atomic_fetch_add_u32(&shares->next_unclaimed, 1) :
						files->next_source++;
	files->is_claimed = files->source < count;
	if (files->is_claimed || shares == NULL)
		return files->is_claimed;

	/* Without the lock, as a stale flag costs only an opening of the file. */
	while (files->next_source < count)
	{
		files->source = files->next_source++;
		if (is_worth_splitting(files, files->source) &&
			!shares->files[files->source].is_done)
			return true;
	}
	return false;
}

static bool
open_next(HaulFiles *files)
{
	while (choose_source(files))
	{
		HaulSource *source = &files->sources->items[files->source];
		MemoryContext old_context;

		if (!files->is_wanted(files->argument, source))
		{
			files->files_skipped += files->is_claimed;
			continue;
		}

		old_context = MemoryContextSwitchTo(files->memory);
		files->item = *source;
		files->item.tally = &files->tally;
		files->tally = (HaulTally){0};
		files->current = (HaulSources){.count = 1, .items = &files->item};
		files->reader = haul_reader_create(files->config, &files->current);
		MemoryContextSwitchTo(old_context);
		files->is_split = false;
		return true;
	}
	return false;
}

static int64
end_of(const HaulSpan *span)
{
	return span->text.position - 1 + span->text.len;
}

/* Whoever has read furthest has the checksum of all up to there. */
static void
pool_tallies(HaulFiles *files, Share *share)
{
	files->tally = share->tally =
		share->tally.len > files->tally.len ? share->tally : files->tally;
}

static bool
read_shared_span(HaulFiles *files, HaulSpan *span)
{
	Share *share = &files->shares->files[files->source];
	bool found = false;

	LWLockAcquire(&share->lock, LW_EXCLUSIVE);
	if (!share->is_done)
	{
		pool_tallies(files, share);
		haul_reader_seek(files->reader, share->offset);
		found = haul_reader_next(files->reader, span);
		pool_tallies(files, share);
		share->offset = end_of(span);
		share->is_done = !found;
	}
	LWLockRelease(&share->lock);
	return found;
}

static bool
read_span(HaulFiles *files, HaulSpan *span)
{
	Share *share;

	if (files->is_split)
		return read_shared_span(files, span);
	if (!haul_reader_next(files->reader, span))
		return false;
	if (span->kind != HAUL_SPAN_FIRST || !is_worth_splitting(files, files->source))
		return true;

	haul_source_check_not_replaced(files->current.items);
	files->is_split = haul_reader_can_seek(files->reader);
	share = &files->shares->files[files->source];
	LWLockAcquire(&share->lock, LW_EXCLUSIVE);
	share->offset = Max(share->offset, end_of(span));
	share->is_done |= !files->is_split;
	if (files->is_split)
		pool_tallies(files, share);
	LWLockRelease(&share->lock);
	return files->is_split || files->is_claimed;
}

bool
haul_files_next(HaulFiles *files, HaulSpan *span)
{
	while (files->reader != NULL || open_next(files))
	{
		if (read_span(files, span))
			return true;
		haul_files_close(files);
	}
	return false;
}

int64
haul_files_count_lines(const HaulFiles *files, int64 position)
{
	const HaulDialect *dialect = &files->config->dialect;
	HaulReader *reader = haul_reader_create(files->config, &files->current);
	HaulRecord record = {0};
	HaulSpan span;
	int64 lines = 0;

	while (haul_reader_next(reader, &span) && span.text.position < position)
	{
		lines += span.lines_skipped;
		if (span.kind == HAUL_SPAN_FIRST && dialect->framing == HAUL_FRAMING_COPY)
			continue;

		for (int at = 0; at < span.text.len && span.text.position + at < position;
			 at += record.len)
		{
			haul_split_record(dialect, &span.text, at, &record);
			lines += 1 + record.inner_lines;
		}
	}
	haul_reader_close(reader);
	return lines;
}

static Size
sources_offset(int count)
{
	return offsetof(HaulFileShares, files) + count * sizeof(Share);
}

static StringInfoData
archive_sources(HaulFiles *files)
{
	HaulArchive archive;

	haul_archive_begin_write(&archive);
	haul_sources_archive(&archive, files->sources);
	return archive.written;
}

Size
haul_files_shared_size(HaulFiles *files)
{
	return sources_offset(files->sources->count) + archive_sources(files).len;
}

void
haul_files_reset_shares(HaulFiles *files)
{
	pg_atomic_init_u32(&files->shares->next_unclaimed, 0);
	for (Share *share = files->shares->files;
		 share < files->shares->files + files->shares->count; share++)
	{
		/* That has the same job, and a tranche of our own could never be given back. */
		LWLockInitialize(&share->lock, LWTRANCHE_PARALLEL_APPEND);
		share->offset = 0;
		share->tally = (HaulTally){0};
		share->is_done = false;
	}
}

void
haul_files_share(HaulFiles *files, void *memory)
{
	StringInfoData sources = archive_sources(files);

	files->shares = memory;
	files->shares->count = files->sources->count;
	haul_files_reset_shares(files);
	memcpy((char *) memory + sources_offset(files->sources->count), sources.data,
		   sources.len);
}

HaulSources *
haul_files_shared_sources(void *memory)
{
	HaulSources *sources = palloc0(sizeof(HaulSources));
	HaulArchive archive;

	haul_archive_begin_read(
		&archive, (char *) memory + sources_offset(((HaulFileShares *) memory)->count));
	haul_sources_archive(&archive, sources);
	return sources;
}

void
haul_files_attach(HaulFiles *files, void *memory)
{
	files->shares = memory;
}
