/*
 * files.h
 *		Find a task's input files, and move them away once they are loaded.
 */
#ifndef HAUL_JOB_FILES_H
#define HAUL_JOB_FILES_H

#include "job/task.h"

typedef struct HaulFile
{
	char *path;
	bool is_regular;
	int64 inode;
	int64 size;
	int64 modified; /* in nanoseconds */
} HaulFile;

/* Returns false if there is no such file. */
extern bool haul_files_examine(const char *path, HaulFile *file);

extern bool haul_files_has_changed(const HaulFile *file);

/* Those that are ready, in order.  *missing is set to why, if a source gives none. */
extern List *haul_files_list(const HaulTask *task, char **missing);

/* It changes if any of them does. */
extern uint32 haul_files_checksum(const List *files);

/* A row of the task, for the file as it was when it was listed. */
extern HaulJobProgress haul_files_progress(const HaulTask *task, const HaulFile *file,
										   HaulJobState state);
extern bool haul_files_match(const HaulJobProgress *progress, const HaulFile *file);

/* Raises the error unless the files could be moved to the task's archive. */
extern void haul_files_check_archive(const HaulTask *task, const List *files);

/* Raises the error if a source is a glob that has lost a part of an extract. */
extern void haul_files_check_parts(const HaulTask *task);

/* The directory of a source that is not there, as when it is not mounted; or NULL. */
extern char *haul_files_find_absent_directory(const HaulTask *task);

/* The file system of the nearest directory above that file, which need not exist. */
extern int64 haul_files_find_device(const char *path);

/* Stores the rows that will have loaded files moved, with markers and manifests. */
extern void haul_files_plan_archive(const HaulTask *task, const List *files);

/* Ends the transaction that has done so. */
extern void haul_files_commit_and_archive(const HaulTask *task);

/* Moves the file of each row in that state, which is committed, and deletes the row. */
extern void haul_files_archive(const List *progress, HaulJobState state);

#endif /* HAUL_JOB_FILES_H */
