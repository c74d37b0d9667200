/*
 * red_zones.h
 *		Show AddressSanitizer where each of the extension's allocations ends.
 *
 * test/fuzz/run forces this into every source file.  palloc cuts small chunks out of
 * larger blocks, within which an overrun goes unseen.  So each request is made large
 * enough to get a malloc block of its own, and the excess is poisoned.  Whoever frees
 * the chunk then calls free(), which ends the poison and exposes any later use.
 *
 * A server with assertions wipes what it frees, which would touch the poison.  It
 * looks for writes past a chunk itself, and is left to that.
 */
#include "postgres.h"

#ifndef CLOBBER_FREED_MEMORY

#include <sanitizer/asan_interface.h>

#include "lib/stringinfo.h"
#include "utils/memutils.h"

/* The part of a chunk's header that every major has. */
#define HEADER_SIZE 8

static inline Size
widened(Size size)
{
	return size <= MaxAllocSize / 2 ? size + ALLOCSET_SEPARATE_THRESHOLD + 1 : size;
}

static inline void *
fenced(char *chunk, Size size)
{
	ASAN_POISON_MEMORY_REGION(chunk - HEADER_SIZE, HEADER_SIZE);
	ASAN_POISON_MEMORY_REGION(chunk + size, widened(size) - size);
	return chunk;
}

static inline void *
fenced_alloc(MemoryContext context, Size size, int flags)
{
	char *chunk = MemoryContextAllocExtended(context, widened(size), flags);

	return chunk != NULL ? fenced(chunk, size) : NULL;
}

static inline void *
fenced_realloc(void *chunk, Size size)
{
	return fenced(repalloc(chunk, widened(size)), size);
}

/* In 15 this is inline, and reads the header. */
static inline MemoryContext
fenced_context(void *chunk)
{
	ASAN_UNPOISON_MEMORY_REGION((char *) chunk - HEADER_SIZE, HEADER_SIZE);
	return GetMemoryChunkContext(chunk);
}

/* A string gets no more room than was asked for. */
static inline void
fenced_init(StringInfo string)
{
	*string = (StringInfoData){fenced_alloc(CurrentMemoryContext, 1, 0), 0, 1};
	string->data[0] = '\0';
}

static inline void
fenced_enlarge(StringInfo string, int needed)
{
	if (needed < 0 || (Size) string->len + needed >= MaxAllocSize)
		enlargeStringInfo(string, needed);
	else if (string->len + needed >= string->maxlen)
	{
		string->maxlen = string->len + needed + 1;
		string->data = fenced_realloc(string->data, string->maxlen);
	}
}

#define palloc(size) fenced_alloc(CurrentMemoryContext, size, 0)
#define palloc0(size) fenced_alloc(CurrentMemoryContext, size, MCXT_ALLOC_ZERO)
#define MemoryContextAlloc(context, size) fenced_alloc(context, size, 0)
#define MemoryContextAllocZero(context, size)                                          \
	fenced_alloc(context, size, MCXT_ALLOC_ZERO)
#define MemoryContextAllocHuge(context, size)                                          \
	fenced_alloc(context, size, MCXT_ALLOC_HUGE)
#define MemoryContextAllocExtended fenced_alloc
#define repalloc fenced_realloc
#define GetMemoryChunkContext fenced_context
#define initStringInfo fenced_init
#define enlargeStringInfo fenced_enlarge

#endif
