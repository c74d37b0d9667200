/*
 * stream.c
 *		The bytes of one source, decompressed.
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "storage/fd.h"

#include "io/client.h"
#include "io/gzip.h"
#include "io/remote.h"
#include "io/stream.h"
#include "io/wait.h"

struct HaulStream
{
	const HaulSource *source;
	int descriptor;
	MemoryContextCallback closer;
	bool is_program; /* the source may be freed before the stream is */
	FILE *program;	 /* until it has ended */
	StringInfo client_message;
	HaulGzip *gzip;

	int64 position;
	bool ended;

	/* The first bytes, read to see whether they are gzip's. */
	char peeked[HAUL_GZIP_MAGIC_LEN];
	int peeked_len;
	int peeked_used;
};

static int
read_descriptor(HaulStream *stream, char *buffer, int size)
{
	/* A named pipe reads as ended until it has had a writer, so wait first. */
	bool wait = stream->source->kind == HAUL_SOURCE_PIPE && stream->position == 0;

	for (;; wait = errno == EAGAIN)
	{
		ssize_t count;

		if (wait)
			haul_wait_until_readable(stream->descriptor, WAIT_EVENT_COPY_FILE_READ);
		CHECK_FOR_INTERRUPTS();

		count = read(stream->descriptor, buffer, size);
		if (count >= 0)
			return (int) count;
		if (errno != EAGAIN && errno != EINTR)
			ereport(ERROR,
					(errcode_for_file_access(),
					 errmsg("could not read from \"%s\": %m", stream->source->label)));
	}
}

static void
close_source(HaulStream *stream)
{
	stream->ended = true;

	if (stream->program != NULL)
	{
		int status = pclose(stream->program);

		stream->program = NULL;
		CHECK_FOR_INTERRUPTS(); /* a cancel signals the program too */
		if (status != 0)
			ereport(
				ERROR,
				(errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				 errmsg("program \"%s\" failed", stream->source->label),
				 errdetail_internal("%s", wait_result_to_str(status)),
				 errhint("What it wrote to standard error is in the server's log.")));
	}
}

/* A HaulReadFunction for the bytes as the source holds them. */
static int
read_source(void *arg, char *buffer, int size)
{
	HaulStream *stream = arg;
	int count;

	if (stream->peeked_used < stream->peeked_len)
	{
		*buffer = stream->peeked[stream->peeked_used++];
		return 1;
	}
	if (stream->ended)
		return 0;

	if (stream->client_message != NULL)
		count = haul_client_read(stream->client_message, buffer, size);
	else if (stream->source->kind == HAUL_SOURCE_REMOTE)
		count = haul_remote_read(stream->source->remote, buffer, size);
	else
		count = read_descriptor(stream, buffer, size);

	if (count == 0)
		close_source(stream);
	stream->position += count;
	return count;
}

static void
release(void *argument)
{
	HaulStream *stream = argument;

	if (!stream->is_program)
		close(stream->descriptor);
	else if (stream->program != NULL)
		pclose(stream->program);
	ReleaseExternalFD();
}

/* The server's own keeping would take it from a cursor when a savepoint is rolled back.
 */
static void
release_with_memory(HaulStream *stream)
{
	stream->closer = (MemoryContextCallback){.func = release, .arg = stream};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &stream->closer);
	ReserveExternalFD();
}

static void
open_file(HaulStream *stream)
{
	stream->descriptor =
		BasicOpenFile(stream->source->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (stream->descriptor < 0)
		haul_source_report_open_failure(stream->source->label,
										stream->source->offers_stdin);
	release_with_memory(stream);
}

static void
start_program(HaulStream *stream)
{
	int error;

	/* It inherits this, and so ends when we stop reading. */
	pqsignal(SIGPIPE, SIG_DFL);
	stream->program = popen(stream->source->name, "r");
	error = errno;
	pqsignal(SIGPIPE, SIG_IGN);
	errno = error;

	if (stream->program != NULL)
	{
		stream->descriptor = fileno(stream->program);
		release_with_memory(stream);
	}
	if (stream->program == NULL || !pg_set_noblock(stream->descriptor))
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not run \"%s\": %m", stream->source->label)));
}

static void
open_source(HaulStream *stream)
{
	const HaulSource *source = stream->source;

	switch (source->kind)
	{
		case HAUL_SOURCE_FILE:
		case HAUL_SOURCE_PIPE:
			open_file(stream);
			break;
		case HAUL_SOURCE_PROGRAM:
			start_program(stream);
			break;
		case HAUL_SOURCE_STDIN:
			stream->client_message = haul_client_begin();
			break;
		case HAUL_SOURCE_REMOTE:
			break;
	}
}

static bool
is_named_gzip(const HaulSource *source)
{
	const char *suffix = strrchr(source->name, '.');

	return source->kind == HAUL_SOURCE_FILE && suffix != NULL &&
		   pg_strcasecmp(suffix, ".gz") == 0;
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

HaulStream *
haul_stream_open(const HaulSource *source, HaulCompression compression)
{
	HaulStream *stream = palloc0(sizeof(HaulStream));

	stream->source = source;
	stream->is_program = source->kind == HAUL_SOURCE_PROGRAM;
	open_source(stream);
	if (compression == HAUL_COMPRESSION_GZIP ||
		(compression == HAUL_COMPRESSION_BY_NAME && is_named_gzip(source)) ||
		(compression == HAUL_COMPRESSION_AUTO && holds_gzip(stream)))
		stream->gzip = haul_gzip_open(read_source, stream, source->label);
	return stream;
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
	if (lseek(stream->descriptor, offset, SEEK_SET) < 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not seek in \"%s\": %m", stream->source->label)));
	stream->position = offset;
	stream->peeked_used = stream->peeked_len;
	stream->ended = false;
}
