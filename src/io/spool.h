/*
 * spool.h
 *		Bytes that are appended and read back, in memory at first and then in a file.
 *
 * Unlike a BufFile, a spool that stays small has no file, it can have any number
 * of readers, and it can be used under a guard.
 */
#ifndef HAUL_SPOOL_H
#define HAUL_SPOOL_H

#include "storage/fd.h"
#include "utils/resowner.h"

typedef struct HaulSpool
{
	ResourceOwner owner; /* NULL if it outlives transactions */
	MemoryContextCallback closer;
	File file; /* -1 until there is one */
	int64 written;

	char *tail; /* what follows the file's contents */
	Size tail_len;
	Size tail_capacity;
	Size tail_limit;
} HaulSpool;

/* Its temporary file will belong to the current resource owner. */
extern HaulSpool *haul_spool_create(void);

/*
 * This one lasts as long as the current memory context, and is not to be closed.
 * It keeps so many bytes in memory, if that is more than the usual.
 */
extern HaulSpool *haul_spool_create_lasting(Size in_memory);

/* On a file that outlives the statement.  Opening returns NULL if there is none. */
extern HaulSpool *haul_spool_create_named(const char *path);
extern HaulSpool *haul_spool_open_named(const char *path);

extern void haul_spool_flush(HaulSpool *spool);
extern void haul_spool_truncate(HaulSpool *spool, int64 size);
extern void haul_spool_close(HaulSpool *spool);

/* Gives an empty spool the other's contents, with no copying.  Both must be lasting. */
extern void haul_spool_move(HaulSpool *from, HaulSpool *to);
extern void haul_spool_make_room(HaulSpool *spool, Size size);

static inline int64
haul_spool_size(const HaulSpool *spool)
{
	return spool->written + (int64) spool->tail_len;
}

/* Returns where the bytes go, which is aligned if all earlier sizes were. */
static inline void *
haul_spool_extend(HaulSpool *spool, Size size)
{
	if (unlikely(spool->tail_len + size > spool->tail_capacity))
		haul_spool_make_room(spool, size);
	spool->tail_len += size;
	return spool->tail + spool->tail_len - size;
}

static inline void
haul_spool_append(HaulSpool *spool, const void *bytes, Size size)
{
	memcpy(haul_spool_extend(spool, size), bytes, size);
}

extern void haul_spool_read(const HaulSpool *spool, int64 offset, void *out, Size size);

typedef struct HaulSpoolRange
{
	const HaulSpool *spool;
	int64 start;
	int64 end;
} HaulSpoolRange;

static inline HaulSpoolRange
haul_spool_from(const HaulSpool *spool, int64 start)
{
	return (HaulSpoolRange){spool, start, haul_spool_size(spool)};
}

typedef struct HaulSpoolReader
{
	HaulSpoolRange unread;
	char *buffer;
	Size capacity;
	char *next;
	char *end;
} HaulSpoolReader;

/* What each reader takes, unless it is asked for more at once. */
#define HAUL_SPOOL_READ_SIZE (32 * 1024)

extern void haul_spool_begin_read(HaulSpoolReader *reader, HaulSpoolRange range);
extern void haul_spool_end_read(HaulSpoolReader *reader);
extern bool haul_spool_refill(HaulSpoolReader *reader, Size size);

/*
 * The next bytes, good until the next call; NULL if there are not so many.  Parsers
 * may read HAUL_TEXT_PADDING bytes beyond them.
 */
static inline void *
haul_spool_peek(HaulSpoolReader *reader, Size size)
{
	if (unlikely((Size) (reader->end - reader->next) < size) &&
		!haul_spool_refill(reader, size))
		return NULL;
	return reader->next;
}

static inline void *
haul_spool_take(HaulSpoolReader *reader, Size size)
{
	void *bytes = haul_spool_peek(reader, size);

	if (likely(bytes != NULL))
		reader->next += size;
	return bytes;
}

#endif /* HAUL_SPOOL_H */
