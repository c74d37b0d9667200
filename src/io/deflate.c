/*
 * deflate.c
 *		Compress bytes into a gzip member.
 *
 * libdeflate takes less than half of zlib's time, but the server does not bring it.
 */
#include "postgres.h"

#ifdef USE_LIBDEFLATE
#include <libdeflate.h>
#else
#include <zlib.h>
#endif

#include "io/deflate.h"
#include "io/gzip.h"

struct HaulDeflater
{
	MemoryContextCallback closer;
#ifdef USE_LIBDEFLATE
	struct libdeflate_compressor *compressor;
#else
	z_stream zlib;
#endif
};

static void
release(void *deflater)
{
#ifdef USE_LIBDEFLATE
	libdeflate_free_compressor(((HaulDeflater *) deflater)->compressor);
#else
	deflateEnd(&((HaulDeflater *) deflater)->zlib);
#endif
}

HaulDeflater *
haul_deflater_create(int level)
{
	HaulDeflater *deflater = palloc0(sizeof(HaulDeflater));

#ifdef USE_LIBDEFLATE
	if ((deflater->compressor = libdeflate_alloc_compressor(level)) == NULL)
#else
	if (deflateInit2(&deflater->zlib, level, Z_DEFLATED, HAUL_GZIP_WINDOW_BITS, 8,
					 Z_DEFAULT_STRATEGY) != Z_OK)
#endif
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));

	deflater->closer = (MemoryContextCallback){.func = release, .arg = deflater};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &deflater->closer);
	return deflater;
}

int
haul_deflate(HaulDeflater *deflater, const char *bytes, int len, char *out)
{
#ifdef USE_LIBDEFLATE
	Size size = libdeflate_gzip_compress(deflater->compressor, bytes, len, out,
										 HAUL_DEFLATE_BOUND(len));
#else
	z_stream *zlib = &deflater->zlib;
	Size size;

	deflateReset(zlib);
	zlib->next_in = (Bytef *) unconstify(char *, bytes);
	zlib->avail_in = len;
	zlib->next_out = (Bytef *) out;
	zlib->avail_out = HAUL_DEFLATE_BOUND(len);
	size = deflate(zlib, Z_FINISH) == Z_STREAM_END ? zlib->total_out : 0;
#endif

	if (size == 0)
		elog(ERROR, "could not compress %d bytes", len);
	return (int) size;
}

int
haul_deflate_into(HaulDeflater *deflater, const char *bytes, int len, StringInfo out)
{
	enlargeStringInfo(out, (int) HAUL_DEFLATE_BOUND(len));
	return haul_deflate(deflater, bytes, len, out->data);
}
