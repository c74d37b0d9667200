/*
 * resume.h
 *		Load files in several transactions, and go on from the last that committed.
 */
#ifndef HAUL_RESUME_H
#define HAUL_RESUME_H

#include "job/files.h"

/* Raises the error if what earlier runs have committed is not among those files. */
extern void haul_resume_check(const HaulTask *task, const List *files);

/* Those files, or the task's program.  The last transaction is left to the caller. */
extern void haul_resume_load(HaulTask *task, const List *files);

/* A crash would empty the table, and leave the position as it was. */
extern void haul_resume_check_logged(const HaulTask *task);

/* Loads at most so many more records of a file, in this transaction. */
extern void haul_resume_load_portion(HaulTask *task, const char *path,
									 HaulPortion *portion, int64 records);

#endif /* HAUL_RESUME_H */
