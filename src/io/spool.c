/*
 * spool.c
 *		Bytes that are appended and read back, in memory at first and then in a file.
 */
#include "postgres.h"

#include <fcntl.h>

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

#include "io/spool.h"
#include "value/codec.h"

#define FIRST_TAIL_SIZE 1024
#define WRITE_SIZE ((Size) 128 * 1024)

HaulSpool *
haul_spool_create(void)
{
	HaulSpool *spool = palloc(sizeof(HaulSpool));

	*spool = (HaulSpool){.owner = CurrentResourceOwner,
						 .file = -1,
						 .tail = palloc(FIRST_TAIL_SIZE),
						 .tail_capacity = FIRST_TAIL_SIZE,
						 .tail_limit = WRITE_SIZE};
	return spool;
}

static void
close_file(void *argument)
{
	HaulSpool *spool = argument;

	if (spool->file >= 0)
		FileClose(spool->file);
	spool->file = -1;
}

HaulSpool *
haul_spool_create_lasting(Size in_memory)
{
	HaulSpool *spool = haul_spool_create();

	spool->owner = NULL;
	spool->tail_limit = Max(in_memory, WRITE_SIZE);
	spool->closer = (MemoryContextCallback){.func = close_file, .arg = spool};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &spool->closer);
	return spool;
}

/* These files count as temporary only in that an error closes them. */
HaulSpool *
haul_spool_create_named(const char *path)
{
	HaulSpool *spool = haul_spool_create();

	spool->file = PathNameCreateTemporaryFile(path, true);
	return spool;
}

HaulSpool *
haul_spool_open_named(const char *path)
{
	File file = PathNameOpenTemporaryFile(path, O_RDONLY);
	HaulSpool *spool;

	if (file < 0)
		return NULL;
	spool = haul_spool_create();
	spool->file = file;
	spool->written = FileSize(file);
	if (spool->written < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not determine the size of file \"%s\": %m", path)));
	return spool;
}

static void
create_file(HaulSpool *spool)
{
	ResourceOwner old_owner = CurrentResourceOwner;

	PrepareTempTablespaces();
	CurrentResourceOwner = spool->owner;
	spool->file = OpenTemporaryFile(spool->owner == NULL);
	CurrentResourceOwner = old_owner;
}

void
haul_spool_flush(HaulSpool *spool)
{
	if (spool->file < 0)
		create_file(spool);

	/* The server takes a short write for a full disk, and sets errno so. */
	if (FileWrite(spool->file, spool->tail, (int) spool->tail_len, spool->written,
				  WAIT_EVENT_BUFFILE_WRITE) != (int) spool->tail_len)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not write to file \"%s\": %m",
												   FilePathName(spool->file))));
	spool->written += (int64) spool->tail_len;
	spool->tail_len = 0;
}

void
haul_spool_make_room(HaulSpool *spool, Size size)
{
	if (spool->tail_capacity >= spool->tail_limit && spool->tail_len > 0)
		haul_spool_flush(spool);
	if (spool->tail_len + size > spool->tail_capacity)
	{
		spool->tail_capacity = Max(Min(4 * spool->tail_capacity, spool->tail_limit),
								   spool->tail_len + size);
		spool->tail = repalloc_huge(spool->tail, spool->tail_capacity);
	}
}

void
haul_spool_truncate(HaulSpool *spool, int64 size)
{
	if (size < spool->written &&
		FileTruncate(spool->file, size, WAIT_EVENT_BUFFILE_TRUNCATE) < 0)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not truncate file \"%s\": %m",
												   FilePathName(spool->file))));
	spool->written = Min(spool->written, size);
	spool->tail_len = size - spool->written;
}

void
haul_spool_move(HaulSpool *from, HaulSpool *to)
{
	Assert(from->owner == NULL && to->owner == NULL && haul_spool_size(to) == 0);

	haul_spool_flush(from);
	close_file(to);
	to->file = from->file;
	to->written = from->written;
	from->file = -1;
	from->written = 0;
}

void
haul_spool_close(HaulSpool *spool)
{
	close_file(spool);
	pfree(spool->tail);
	pfree(spool);
}

void
haul_spool_read(const HaulSpool *spool, int64 offset, void *out, Size size)
{
	int in_file = (int) Max(Min((int64) size, spool->written - offset), 0);

	Assert(offset + (int64) size <= haul_spool_size(spool));
	errno = EIO; /* a short read sets none */
	if (in_file > 0 &&
		FileRead(spool->file, out, in_file, offset, WAIT_EVENT_BUFFILE_READ) != in_file)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not read file \"%s\": %m", FilePathName(spool->file))));
	if ((Size) in_file < size)
		memcpy((char *) out + in_file,
			   spool->tail + (offset + in_file - spool->written), size - in_file);
}

void
haul_spool_begin_read(HaulSpoolReader *reader, HaulSpoolRange range)
{
	reader->unread = range;
	reader->capacity = Min(range.end - range.start, HAUL_SPOOL_READ_SIZE);
	reader->next = reader->end = reader->buffer =
		palloc(reader->capacity + HAUL_TEXT_PADDING);
}

void
haul_spool_end_read(HaulSpoolReader *reader)
{
	pfree(reader->buffer);
}

bool
haul_spool_refill(HaulSpoolReader *reader, Size size)
{
	HaulSpoolRange *unread = &reader->unread;
	Size kept = reader->end - reader->next;
	Size added;

	CHECK_FOR_INTERRUPTS();
	if ((int64) (size - kept) > unread->end - unread->start)
		return false;

	memmove(reader->buffer, reader->next, kept);
	if (size > reader->capacity)
	{
		reader->capacity = size;
		reader->buffer = repalloc_huge(reader->buffer, size + HAUL_TEXT_PADDING);
	}

	added = Min((int64) (reader->capacity - kept), unread->end - unread->start);
	haul_spool_read(unread->spool, unread->start, reader->buffer + kept, added);
	unread->start += (int64) added;
	reader->next = reader->buffer;
	reader->end = reader->buffer + kept + added;
	return true;
}
