/*
 * stored.h
 *		Read a string of what a feed has stored.
 */
#ifndef HAUL_FEED_STORED_H
#define HAUL_FEED_STORED_H

#include "libpq/pqformat.h"

/* The server's own function counts on a zero byte after the end of the buffer. */
static inline const char *
haul_stored_string(StringInfo in)
{
	return pq_getmsgbytes(
		in, (int) strnlen(in->data + in->cursor, in->len - in->cursor) + 1);
}

#endif /* HAUL_FEED_STORED_H */
