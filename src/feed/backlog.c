/*
 * backlog.c
 *		The changes that have been read and not yet applied.
 */
#include "postgres.h"

#include "feed/backlog.h"

/* With the transaction that fills it, unless that is a long one. */
#define IN_MEMORY_SIZE ((Size) HAUL_BACKLOG_FULL_SIZE + 1024 * 1024)

HaulBacklog *
haul_backlog_create(int64 changes_read)
{
	HaulBacklog *backlog = palloc(sizeof(HaulBacklog));

	*backlog = (HaulBacklog){.spool = haul_spool_create_lasting(IN_MEMORY_SIZE),
							 .spare = haul_spool_create_lasting(0),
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
haul_backlog_adopt(HaulBacklog *backlog, const HaulEarlyChanges *changes, int64 place,
				   TimestampTz time)
{
	haul_spool_move(changes->spool, backlog->spool);
	backlog->adopted =
		(HaulEntry){.place = place, .number = backlog->changes_read, .time = time};
	backlog->changes_read += changes->count;
	backlog->has_truncate = changes->has_truncate;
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
	return backlog->whole >= HAUL_BACKLOG_FULL_SIZE;
}

static void
move_entries(HaulSpool *from, int64 start, HaulSpool *to, bool *has_truncate)
{
	HaulSpoolReader reader;
	const HaulEntry *entry;

	*has_truncate = false;
	haul_spool_begin_read(&reader, haul_spool_from(from, start));
	while ((entry = haul_entry_read(&reader)) != NULL)
	{
		*has_truncate |= entry->kind == HAUL_ENTRY_TRUNCATE;
		haul_entry_write(to, entry, haul_entry_body(entry));
	}
	haul_spool_end_read(&reader);
	haul_spool_truncate(from, 0);
}

void
haul_backlog_drop_whole(HaulBacklog *backlog)
{
	move_entries(backlog->spool, backlog->whole, backlog->spare,
				 &backlog->has_truncate);
	move_entries(backlog->spare, 0, backlog->spool, &backlog->has_truncate);
	backlog->whole = 0;
}

char *
haul_backlog_file(const HaulBacklog *backlog, const HaulEntry *entry)
{
	return entry->file > 0 ? list_nth(backlog->files, entry->file - 1) : NULL;
}
