/*
 * backlog.c
 *		The changes that have been read and not yet applied.
 */
#include "postgres.h"

#include "feed/backlog.h"

/* Enough for many changes to one row to fold, and applied within a second or so. */
#define FULL_SIZE ((int64) 32 * 1024 * 1024)

HaulBacklog *
haul_backlog_create(int64 changes_read)
{
	HaulBacklog *backlog = palloc(sizeof(HaulBacklog));

	*backlog = (HaulBacklog){.spool = haul_spool_create_lasting(),
							 .spare = haul_spool_create_lasting(),
							 .shapes = haul_shapes_create(),
							 .changes_read = changes_read,
							 .whole_changes = changes_read};
	return backlog;
}

void
haul_entry_write(HaulSpool *spool, const HaulEntry *entry, const char *body)
{
	HaulEntry *copy = haul_spool_extend(spool, haul_entry_size(entry));

	*copy = *entry;
	if (entry->body_len > 0)
		memcpy(copy + 1, body, entry->body_len);
}

void
haul_backlog_add(HaulBacklog *backlog, HaulEntry entry, const char *body)
{
	backlog->changes_read++;
	backlog->has_truncate |= entry.kind == HAUL_ENTRY_TRUNCATE;
	if (entry.number == 0)
		entry.number = backlog->changes_read;
	haul_entry_write(backlog->spool, &entry, body);
}

void
haul_backlog_commit(HaulBacklog *backlog, int file, int64 place, TimestampTz time)
{
	HaulEntry entry = {.kind = HAUL_ENTRY_COMMIT,
					   .file = file,
					   .place = place,
					   .number = backlog->changes_read,
					   .time = time};

	haul_entry_write(backlog->spool, &entry, "");
	backlog->whole = haul_spool_size(backlog->spool);
	backlog->whole_changes = backlog->changes_read;
}

void
haul_backlog_roll_back(HaulBacklog *backlog)
{
	haul_spool_truncate(backlog->spool, backlog->whole);
	backlog->changes_read = backlog->whole_changes;
}

bool
haul_backlog_is_full(const HaulBacklog *backlog)
{
	return backlog->whole >= FULL_SIZE;
}

void
haul_backlog_drop_whole(HaulBacklog *backlog)
{
	HaulSpool *old = backlog->spool;
	HaulSpoolReader reader;
	const HaulEntry *entry;

	backlog->spool = backlog->spare;
	backlog->spare = old;
	backlog->has_truncate = false;
	backlog->changes_read = backlog->whole_changes;

	haul_spool_begin_read(&reader, haul_spool_from(old, backlog->whole));
	while ((entry = haul_entry_read(&reader)) != NULL)
		haul_backlog_add(backlog, *entry, haul_entry_body(entry));
	haul_spool_end_read(&reader);

	haul_spool_truncate(old, 0);
	backlog->whole = 0;
}

char *
haul_backlog_file(const HaulBacklog *backlog, const HaulEntry *entry)
{
	return entry->file > 0 ? list_nth(backlog->files, entry->file - 1) : NULL;
}
