/*
 * archive.h
 *		Move a structure to another process as a flat string of bytes.
 *
 * Each call writes its argument when the archive is being written and fills it
 * in when the archive is being read, so one function describes a structure in
 * both directions.  The bytes never leave the running server.
 */
#ifndef HAUL_ARCHIVE_H
#define HAUL_ARCHIVE_H

#include "lib/stringinfo.h"

typedef struct HaulArchive
{
	StringInfoData written;
	char *cursor; /* where reading goes on; NULL when writing */
} HaulArchive;

extern void haul_archive_begin_write(HaulArchive *archive);
extern void haul_archive_begin_read(HaulArchive *archive, char *bytes);

/* Copies size bytes as they are; pointers among them must be archived next. */
extern void haul_archive_bytes(HaulArchive *archive, void *bytes, Size size);

/* These take the address of a pointer, which may be NULL, and allocate on reading. */
extern void haul_archive_array(HaulArchive *archive, void *array_pointer, Size size);
extern void haul_archive_string(HaulArchive *archive, char **string);
extern void haul_archive_node(HaulArchive *archive, void *node_pointer);

extern void haul_archive_datum(HaulArchive *archive, Datum *value, bool by_value,
							   int length);

#endif /* HAUL_ARCHIVE_H */
