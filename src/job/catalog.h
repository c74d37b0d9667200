/*
 * catalog.h
 *		What is stored of a job, and the lock on it.
 */
#ifndef HAUL_JOB_CATALOG_H
#define HAUL_JOB_CATALOG_H

#include "storage/lock.h"
#include "utils/jsonb.h"

#include "common/own_table.h"
#include "load/portion.h"

typedef struct HaulJob
{
	ItemPointerData address;
	int64 id;
	char *name;
	HaulOwner owner;
	Jsonb *definition;
	char *search_path;
} HaulJob;

typedef enum HaulJobState
{
	HAUL_STEP_DONE,
	HAUL_FILE_BEGUN,
	HAUL_FILE_LOADED,
	HAUL_FILE_TO_ARCHIVE,
	HAUL_MARKER_TO_ARCHIVE, /* once no other step can need it */
	HAUL_PART_ARCHIVED		/* before others that its manifest lists */
} HaulJobState;

/* It is written in the transaction that does the work up to it. */
typedef struct HaulJobProgress
{
	ItemPointerData address;
	int64 job;
	int64 task;		/* a checksum of the step and the partition */
	int64 file_key; /* one of the file's name */
	char *step;
	char *partition;
	char *params; /* NULL for a trickle, which goes on whatever they are */
	HaulJobState state;
	char *file;
	int64 device; /* of a trickle's file, that of its directory */
	int64 inode;  /* 0 for a marker; of a step, an unlogged table that it has filled */
	int64 size;	  /* of a step, the number of that table's file */
	int64 modified;	 /* in nanoseconds; of an archived part, its manifest's */
	HaulPlace place; /* of a step, only a checksum of the files that it found */
	char *archive_dir;
} HaulJobProgress;

static inline bool
haul_job_holds_place(const HaulJobProgress *row)
{
	return row->state == HAUL_FILE_BEGUN || row->state == HAUL_FILE_LOADED;
}

/* Those that one transaction of a trickle has loaded. */
typedef struct HaulJobMessages
{
	ItemPointerData address;
	int64 job;
	int64 task;
	int64 number;
	List *ids;
} HaulJobMessages;

extern const HaulOwnTable haul_job_definitions;
extern const HaulOwnTable haul_job_progresses;
extern const HaulOwnTable haul_job_messages;

/* Raises the error unless the current user has its owner's rights. */
extern HaulJob *haul_job_find(const char *name, bool missing_ok);
extern Oid haul_job_owner(const HaulJob *job);

/* The partition may be NULL. */
extern HaulJobProgress haul_job_blank_progress(const HaulJob *job, const char *step,
											   const char *partition);

/* The rows of the same job, step and partition as that. */
extern List *haul_job_list_progress(const HaulJobProgress *blank);

/* These replace, or only delete, the row that holds the place in that one's file. */
extern void haul_job_save_place(HaulJobProgress *row);
extern void haul_job_forget_place(HaulJobProgress *row);

/* Each process that works on a run holds it in ShareLock mode, for its session. */
extern LOCKTAG haul_job_lock_tag(const HaulJob *job);

#endif /* HAUL_JOB_CATALOG_H */
