/*
 * publication.h
 *		Write files under temporary names, and give them their own only once all are
 *		whole.
 *
 * Unless it is committed by the time that its memory context goes, all is put back as
 * it was.
 */
#ifndef HAUL_PUBLICATION_H
#define HAUL_PUBLICATION_H

#include "io/descriptor.h"
#include "nodes/pg_list.h"

typedef enum HaulIfExists
{
	HAUL_EXISTS_ERROR,
	HAUL_EXISTS_OVERWRITE,
	HAUL_EXISTS_RENAME_OLD
} HaulIfExists;

/* Their names, for haul_argument_choice(). */
extern const char *const haul_if_exists_choices[];

typedef struct HaulPublication
{
	HaulIfExists if_exists;
	bool is_durable;
	const HaulRights *rights; /* the user's, to write */
	char token[20];			  /* that makes its temporary names unique */
	char *stamp; /* that old files are renamed with; NULL until one is found */

	MemoryContext memory;
	MemoryContextCallback undoer;
	List *changes;
	bool is_committed;
} HaulPublication;

extern HaulPublication *haul_publication_begin(HaulIfExists if_exists, bool is_durable);

/* A name beside the path, which no glob matches unless it starts with a period. */
extern char *haul_publication_temporary(const HaulPublication *publication,
										const char *path, const char *purpose);

/* Raises the error if existing files are to be left alone.  Else it sets the stamp. */
extern void haul_publication_note_old(HaulPublication *publication, const char *path,
									  const struct stat *status);

/* Creates the file that is to become "path", and returns its temporary name. */
extern char *haul_publication_add(HaulPublication *publication, const char *path);

/* The same for a file that is written at once. */
extern void haul_publication_add_text(HaulPublication *publication, const char *path,
									  const char *text);

/* For an old file that no new one may take the place of.  False if there is none. */
extern bool haul_publication_retire(HaulPublication *publication, const char *path);

/*
 * Has the old file of a path that was added or retired go, even if others are renamed.
 */
extern void haul_publication_supersede(HaulPublication *publication, const char *path);

/* Where an old file goes under HAUL_EXISTS_RENAME_OLD. */
extern char *haul_publication_renamed(const HaulPublication *publication,
									  const char *path);

/* Files are placed in the order in which they were added. */
extern void haul_publication_commit(HaulPublication *publication);

/* Has the new files removed when the memory context goes.  Renamed ones stay. */
extern void haul_publication_withdraw(HaulPublication *publication);

/* Flushes a file or a directory to disk, if the publication is to be durable. */
extern void haul_publication_sync(const HaulPublication *publication, const char *path);

#endif /* HAUL_PUBLICATION_H */
