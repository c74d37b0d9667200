/*
 * lob_files.h
 *		Write each LOB to a file of its own, and put those in place with the records.
 *
 * They are written in a temporary folder within "lob_dir".  A name is the
 * destination's, the place of the value, and its checksum, as in
 * "docs.bin.3-17-2.crc-5f3a09c1.lob".
 */
#ifndef HAUL_LOB_FILES_H
#define HAUL_LOB_FILES_H

#include "io/publication.h"
#include "value/codec.h"

/* What a process needs to write them. */
typedef struct HaulLobNames
{
	char *folder;
	char *prefix;
	const HaulRights *rights;
	int64 slice;
	int64 row;
} HaulLobNames;

/* Returns the name of a new file that holds both. */
extern char *haul_lob_file_write(const HaulLobNames *names, int column, HaulField mark,
								 HaulField contents);

typedef struct HaulLobFiles HaulLobFiles;

/* They stay or go with the publication's files, and must be begun in its context. */
extern HaulLobFiles *haul_lob_files_begin(HaulPublication *publication,
										  const char *directory,
										  const char *destination, HaulLobNames *names);

/*
 * This comes before the publication's commit.  Returns where the old ones now are, if
 * any.
 */
extern const char *haul_lob_files_place(HaulLobFiles *files);

/* And this after it. */
extern void haul_lob_files_finish(HaulLobFiles *files);

#endif /* HAUL_LOB_FILES_H */
