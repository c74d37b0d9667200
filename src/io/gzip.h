/*
 * gzip.h
 *		Decompress a gzip stream of one or more members.
 */
#ifndef HAUL_GZIP_H
#define HAUL_GZIP_H

#include "io/source.h"

#define HAUL_GZIP_MAGIC "\x1f\x8b"
#define HAUL_GZIP_MAGIC_LEN 2

/* For zlib, in which 16 asks for the gzip wrapper. */
#define HAUL_GZIP_WINDOW_BITS (MAX_WBITS + 16)

typedef struct HaulGzip HaulGzip;

/* All memory, zlib's too, belongs to the current context. */
extern HaulGzip *haul_gzip_open(HaulReadFunction read, void *arg, const char *label);

/* As a HaulReadFunction.  The end is reported only after the last checksum. */
extern int haul_gzip_read(HaulGzip *gzip, char *buffer, int size);

#endif /* HAUL_GZIP_H */
