/*
 * gzip.c
 *		Decompress a gzip stream of one or more members.
 */
#include "postgres.h"

#include <zlib.h>

#include "miscadmin.h"

#include "io/gzip.h"

#define INPUT_SIZE (128 * 1024)

struct HaulGzip
{
	z_stream zlib;
	HaulReadFunction read;
	void *arg;
	const char *label;
	bool between_members;
	char input[INPUT_SIZE];
};

static void *
allocate(void *context, uInt count, uInt size)
{
	return MemoryContextAlloc(context, (Size) count * size);
}

static void
release(void *context, void *pointer)
{
	pfree(pointer);
}

HaulGzip *
haul_gzip_open(HaulReadFunction read, void *arg, const char *label)
{
	HaulGzip *gzip = palloc0(sizeof(HaulGzip));

	gzip->read = read;
	gzip->arg = arg;
	gzip->label = label;
	gzip->zlib.zalloc = allocate;
	gzip->zlib.zfree = release;
	gzip->zlib.opaque = CurrentMemoryContext;
	if (inflateInit2(&gzip->zlib, HAUL_GZIP_WINDOW_BITS) != Z_OK)
		elog(ERROR, "could not initialize zlib");
	return gzip;
}

static void
report_damage(const HaulGzip *gzip, const char *problem)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
		 errmsg("could not decompress \"%s\": %s", gzip->label, problem),
		 errhint("The gzip data is damaged or incomplete. Make or fetch it again.")));
}

int
haul_gzip_read(HaulGzip *gzip, char *buffer, int size)
{
	z_stream *zlib = &gzip->zlib;

	zlib->next_out = (Bytef *) buffer;
	zlib->avail_out = size;

	while (zlib->avail_out > 0)
	{
		int result;

		CHECK_FOR_INTERRUPTS();
		if (zlib->avail_in == 0)
		{
			zlib->next_in = (Bytef *) gzip->input;
			zlib->avail_in = gzip->read(gzip->arg, gzip->input, INPUT_SIZE);
			if (zlib->avail_in == 0 && gzip->between_members)
				break;
			if (zlib->avail_in == 0)
				report_damage(gzip, "unexpected end of file");
		}

		/* Tapes and some archivers pad the file with zeros. */
		if (gzip->between_members && *zlib->next_in == 0)
		{
			zlib->next_in++;
			zlib->avail_in--;
			continue;
		}

		result = inflate(zlib, Z_NO_FLUSH);
		gzip->between_members = result == Z_STREAM_END;
		if (result == Z_STREAM_END)
			inflateReset(zlib);
		else if (result != Z_OK)
			report_damage(gzip, zlib->msg != NULL ? zlib->msg : zError(result));
	}
	return size - (int) zlib->avail_out;
}
