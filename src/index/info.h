/*
 * info.h
 *		Index information files: a load's sorted keys, kept for a later build.
 */
#ifndef HAUL_INFO_H
#define HAUL_INFO_H

#include "index/merge.h"

/* Rows that were stored one after another on a page.  This is a stored format. */
typedef struct HaulExtent
{
	BlockNumber block;
	OffsetNumber first;
	uint16 count;
} HaulExtent;

typedef struct HaulInfo
{
	HaulSpool *spool;
	TransactionId xid; /* that stored the rows */
	CommandId command;
	HaulSpoolRange extents; /* where it stored them */
	HaulSpoolRange keys;
} HaulInfo;

/* A name that no other file has had. */
extern char *haul_info_choose_name(void);

/* The file is removed again if the transaction fails.  The command is not the first. */
extern void haul_info_write(const char *name, const HaulBtree *btree, CommandId command,
							const StringInfoData *extents, HaulMerge *keys);

/* Returns what is wrong with the file, or NULL if it has opened info->spool. */
extern const char *haul_info_open(const char *name, const HaulBtree *btree,
								  HaulInfo *info);

/* The files that a load into this database has finished with, or none will use. */
extern List *haul_info_list_finished(void);

/* Removes each of the files that is not in use, when the transaction commits. */
extern void haul_info_remove_unless(List *files, List *in_use);

/* Removes those of a database, when the transaction commits. */
extern void haul_info_remove_all(Oid database);

#endif /* HAUL_INFO_H */
