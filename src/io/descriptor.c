/*
 * descriptor.c
 *		An open file, pipe or program, which is closed with its memory context.
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "storage/fd.h"

#include "io/descriptor.h"
#include "io/wait.h"

/* Returns what close() or pclose() does. */
static int
release(HaulDescriptor *descriptor)
{
	int status;

	if (descriptor->number < 0)
		return 0;
	status = descriptor->program != NULL ? pclose(descriptor->program) :
										   close(descriptor->number);
	descriptor->number = -1;
	descriptor->program = NULL;
	ReleaseExternalFD();
	return status;
}

static void
release_with_memory(void *descriptor)
{
	release(descriptor);
}

HaulDescriptor *
haul_descriptor_create(void)
{
	HaulDescriptor *descriptor = palloc(sizeof(HaulDescriptor));

	*descriptor =
		(HaulDescriptor){.number = -1, .closer = {release_with_memory, descriptor}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &descriptor->closer);
	return descriptor;
}

bool
haul_descriptor_open(HaulDescriptor *descriptor, const HaulRights *rights,
					 const char *path, int flags, const char *label)
{
	descriptor->label = label;
	descriptor->number = haul_disk_open(rights, path, flags | O_NONBLOCK);
	if (descriptor->number >= 0)
		ReserveExternalFD();
	return descriptor->number >= 0;
}

void
haul_descriptor_run(HaulDescriptor *descriptor, const char *command, bool writes,
					const char *label)
{
	int error;

	/* It inherits this, and so ends when we stop reading. */
	pqsignal(SIGPIPE, SIG_DFL);
	descriptor->program = popen(command, writes ? "w" : "r");
	error = errno;
	pqsignal(SIGPIPE, SIG_IGN);
	errno = error;

	descriptor->label = label;
	if (descriptor->program != NULL)
	{
		descriptor->number = fileno(descriptor->program);
		ReserveExternalFD();
	}
	if (descriptor->program == NULL || !pg_set_noblock(descriptor->number))
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not run \"%s\": %m", label)));
}

static void
report_write_failure(HaulDescriptor *descriptor)
{
	int error = errno;

	/* If it has failed, that says more. */
	if (descriptor->program != NULL)
		haul_descriptor_close(descriptor);

	errno = error;
	ereport(ERROR,
			(error == EPIPE ? errcode(ERRCODE_IO_ERROR) : errcode_for_file_access(),
			 errmsg("could not write to \"%s\": %m", descriptor->label),
			 error == EPIPE ?
				 errhint("Its reader stopped before the end of the data.") :
			 error == ENOSPC ? errhint("Check free disk space.") :
							   0));
}

void
haul_descriptor_write(HaulDescriptor *descriptor, const char *bytes, Size len)
{
	while (len > 0)
	{
		ssize_t written = write(descriptor->number, bytes, len);

		if (written < 0 && errno == EAGAIN)
			haul_wait_until(descriptor->number, WL_SOCKET_WRITEABLE,
							WAIT_EVENT_COPY_FILE_WRITE);
		else if (written < 0 && errno != EINTR)
			report_write_failure(descriptor);
		bytes += Max(written, 0);
		len -= Max(written, 0);
	}
}

void
haul_descriptor_close(HaulDescriptor *descriptor)
{
	bool is_program = descriptor->program != NULL;
	int status = release(descriptor);

	if (status != 0 && !is_program)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not close \"%s\": %m", descriptor->label)));

	CHECK_FOR_INTERRUPTS(); /* a cancel signals the program too */
	if (status != 0)
		ereport(ERROR,
				(errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				 errmsg("program \"%s\" failed", descriptor->label),
				 errdetail_internal("%s", wait_result_to_str(status)),
				 errhint("What it wrote to standard error is in the server's log.")));
}
