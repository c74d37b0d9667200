/*
 * stream.h
 *		The bytes of one source, decompressed.
 */
#ifndef HAUL_STREAM_H
#define HAUL_STREAM_H

#include "common/options.h"
#include "io/source.h"

typedef struct HaulStream HaulStream;

/* A file or program is closed with the memory context, at the latest. */
extern HaulStream *haul_stream_open(const HaulSource *source,
									HaulCompression compression);

/* The same, but stdin is asked for byte for byte, and not as lines of text. */
extern HaulStream *haul_stream_open_binary(const HaulSource *source,
										   HaulCompression compression);

/*
 * Reads size bytes, or fewer at the end.  The end is reported only if it is the
 * true one: a failed program or a truncated gzip member is an error.
 */
extern int haul_stream_read(HaulStream *stream, char *buffer, int size);

/* Only a file that is not compressed can. */
extern bool haul_stream_can_seek(const HaulStream *stream);
extern void haul_stream_seek(HaulStream *stream, int64 offset);

/* Bytes taken from the source so far, before decompression. */
extern int64 haul_stream_position(const HaulStream *stream);

#endif /* HAUL_STREAM_H */
