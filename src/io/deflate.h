/*
 * deflate.h
 *		Compress bytes into a gzip member.  Members that follow each other are one file.
 */
#ifndef HAUL_DEFLATE_H
#define HAUL_DEFLATE_H

#include "lib/stringinfo.h"

#define HAUL_USUAL_GZIP_LEVEL 6
#define HAUL_MAX_GZIP_LEVEL 9

/*
 * The most that so many bytes can become.  Some systems have zlib-ng in zlib's place,
 * whose level 1 never stores bytes as they are, and takes up to nine bits for each.
 */
#define HAUL_DEFLATE_BOUND(len) ((Size) (len) + (Size) (len) / 8 + 256)

typedef struct HaulDeflater HaulDeflater;

/* It lasts as long as the current memory context. */
extern HaulDeflater *haul_deflater_create(int level);

/* Returns the size of the member. */
extern int haul_deflate(HaulDeflater *deflater, const char *bytes, int len, char *out);

/* The same, at the start of a buffer that it makes large enough. */
extern int haul_deflate_into(HaulDeflater *deflater, const char *bytes, int len,
							 StringInfo out);

#endif /* HAUL_DEFLATE_H */
