/*
 * descriptor.h
 *		An open file, pipe or program, which is closed with its memory context.
 *
 * The server's own keeping would take it from a cursor when a savepoint is rolled back.
 */
#ifndef HAUL_DESCRIPTOR_H
#define HAUL_DESCRIPTOR_H

#include "io/disk.h"

/* Of the files that COPY writes. */
#define HAUL_FILE_MODE (S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH)

typedef struct HaulDescriptor
{
	int number; /* -1 while it is closed; it never blocks */
	FILE *program;
	const char *label;
	MemoryContextCallback closer;
} HaulDescriptor;

extern HaulDescriptor *haul_descriptor_create(void);

/* Returns false with errno set.  A new file is at first for the server's user alone. */
extern bool haul_descriptor_open(HaulDescriptor *descriptor, const HaulRights *rights,
								 const char *path, int flags, const char *label);
extern void haul_descriptor_run(HaulDescriptor *descriptor, const char *command,
								bool writes, const char *label);

/* Waits for a pipe or a program to take it all. */
extern void haul_descriptor_write(HaulDescriptor *descriptor, const char *bytes,
								  Size len);

/* Does nothing if it is closed.  It is an error if a program has failed. */
extern void haul_descriptor_close(HaulDescriptor *descriptor);

#endif /* HAUL_DESCRIPTOR_H */
