/*
 * stream.c
 *		The bytes of one source, decompressed.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "port/pg_crc32c.h"

#include "io/client.h"
#include "io/descriptor.h"
#include "io/gzip.h"
#include "io/paths.h"
#include "io/stream.h"
#include "io/wait.h"

struct HaulStream
{
	const HaulSource *source;
	HaulDescriptor *descriptor; /* of a file, pipe or program */
	StringInfo client_message;
	HaulGzip *gzip;

	int64 position;
	bool ended;
	bool awaits_writer; /* till then a named pipe reads as ended */
	HaulTally *tally;

	/* The first bytes, read to see whether they are gzip's. */
	char peeked[HAUL_GZIP_MAGIC_LEN];
	int peeked_len;
	int peeked_used;
};

static int
read_descriptor(HaulStream *stream, char *buffer, int size)
{
	bool wait = stream->awaits_writer && stream->position == 0;

	for (;; wait = errno == EAGAIN)
	{
		ssize_t count;

		if (wait)
			haul_wait_until(stream->descriptor->number, WL_SOCKET_READABLE,
							WAIT_EVENT_COPY_FILE_READ);
		CHECK_FOR_INTERRUPTS();

		count = read(stream->descriptor->number, buffer, size);
		if (count == 0 && stream->descriptor->program != NULL)
			haul_descriptor_close(stream->descriptor);
		if (count >= 0)
			return (int) count;
		if (errno != EAGAIN && errno != EINTR)
			ereport(ERROR,
					(errcode_for_file_access(),
					 errmsg("could not read from \"%s\": %m", stream->source->label)));
	}
}

/* Some of the bytes may have been counted by another stream.  None means the end. */
static void
add_to_tally(HaulStream *stream, const char *bytes, int count)
{
	HaulTally *tally = stream->tally;
	int64 counted = tally->len - stream->position;
	pg_crc32c checksum = ~tally->checksum;

	if (counted >= 0 && counted < count)
	{
		COMP_CRC32C(checksum, bytes + counted, count - counted);
		*tally = (HaulTally){stream->position + count, ~checksum};
	}
	FIN_CRC32C(checksum);
	if (count == 0 && counted == 0 && checksum != stream->source->checksum)
		haul_source_report_damage(
			stream->source, "It does not have the checksum that its manifest gives.");
}

/* A HaulReadFunction for the bytes as the source holds them. */
static int
read_source(void *arg, char *buffer, int size)
{
	HaulStream *stream = arg;
	const HaulSource *source = stream->source;
	int count;

	if (stream->peeked_used < stream->peeked_len)
	{
		*buffer = stream->peeked[stream->peeked_used++];
		return 1;
	}
	if (stream->ended)
		return 0;

	if (source->kind == HAUL_SOURCE_STDIN)
		count = haul_client_read(stream->client_message, buffer, size);
	else if (source->kind == HAUL_SOURCE_SUPPLIED)
		count = source->supply(source->supplier, buffer, size);
	else
		count = read_descriptor(stream, buffer, size);

	if (source->has_checksum)
		add_to_tally(stream, buffer, count);
	stream->ended = count == 0;
	stream->position += count;
	return count;
}

static void
open_source(HaulStream *stream, bool is_binary)
{
	const HaulSource *source = stream->source;
	struct stat status;

	if (source->kind == HAUL_SOURCE_STDIN)
		stream->client_message = haul_client_begin(is_binary);
	else if (source->kind == HAUL_SOURCE_PROGRAM)
		haul_descriptor_run(stream->descriptor, source->name, false, source->label);
	else if (source->kind != HAUL_SOURCE_SUPPLIED &&
			 !haul_descriptor_open(stream->descriptor, source->rights, source->name,
								   O_RDONLY, source->label))
		haul_source_report_open_failure(source->label, source->offers_stdin);

	/* A device such as /dev/null or a tape cannot be waited for. */
	stream->awaits_writer = source->kind == HAUL_SOURCE_PIPE &&
							fstat(stream->descriptor->number, &status) == 0 &&
							S_ISFIFO(status.st_mode);
}

static bool
is_named_gzip(const HaulSource *source)
{
	return source->kind == HAUL_SOURCE_FILE &&
		   haul_path_has_extension(source->name, HAUL_GZIP_SUFFIX);
}

static bool
holds_gzip(HaulStream *stream)
{
	stream->peeked_len = haul_stream_read(stream, stream->peeked, HAUL_GZIP_MAGIC_LEN);
	if (stream->peeked_len == HAUL_GZIP_MAGIC_LEN)
		return memcmp(stream->peeked, HAUL_GZIP_MAGIC, HAUL_GZIP_MAGIC_LEN) == 0;

	/* A gzip file cut this short must not pass for an empty one. */
	return is_named_gzip(stream->source);
}

static HaulStream *
open_stream(const HaulSource *source, HaulCompression compression, bool is_binary)
{
	HaulStream *stream = palloc0(sizeof(HaulStream));

	stream->source = source;
	stream->descriptor = haul_descriptor_create();
	stream->tally = source->tally != NULL ? source->tally : palloc0(sizeof(HaulTally));
	open_source(stream, is_binary || compression == HAUL_COMPRESSION_GZIP);
	if (compression == HAUL_COMPRESSION_GZIP ||
		(compression == HAUL_COMPRESSION_BY_NAME && is_named_gzip(source)) ||
		(compression == HAUL_COMPRESSION_AUTO && holds_gzip(stream)))
		stream->gzip = haul_gzip_open(read_source, stream, source->label);
	return stream;
}

HaulStream *
haul_stream_open(const HaulSource *source, HaulCompression compression)
{
	return open_stream(source, compression, false);
}

HaulStream *
haul_stream_open_binary(const HaulSource *source, HaulCompression compression)
{
	return open_stream(source, compression, true);
}

int
haul_stream_read(HaulStream *stream, char *buffer, int size)
{
	int done = 0;

	if (stream->gzip != NULL)
		return haul_gzip_read(stream->gzip, buffer, size);

	while (done < size)
	{
		int count = read_source(stream, buffer + done, size - done);

		if (count == 0)
			break;
		done += count;
	}
	return done;
}

int64
haul_stream_position(const HaulStream *stream)
{
	return stream->position;
}

bool
haul_stream_can_seek(const HaulStream *stream)
{
	return stream->source->kind == HAUL_SOURCE_FILE && stream->gzip == NULL;
}

void
haul_stream_seek(HaulStream *stream, int64 offset)
{
	if (lseek(stream->descriptor->number, offset, SEEK_SET) < 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not seek in \"%s\": %m", stream->source->label)));
	stream->position = offset;
	stream->peeked_used = stream->peeked_len;
	stream->ended = false;
}
