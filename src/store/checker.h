/*
 * checker.h
 *		Find each row's partition, hold it to the table's rules, and make its keys.
 *
 * Nothing here writes, so all of it can run under a guard.
 */
#ifndef HAUL_CHECKER_H
#define HAUL_CHECKER_H

#include "access/tupconvert.h"

#include "format/header.h"
#include "store/foreign_key.h"
#include "store/packed.h"
#include "store/target.h"
#include "store/unique.h"

typedef struct HaulPartition
{
	int number;
	ResultRelInfo *info;
	TupleConversionMap *map; /* from the target's columns; NULL if the same */
	bool like_target;		 /* is a row finished for the target fit for it? */

	List *btrees;	 /* for which each row needs a key, in this order */
	bool takes_keys; /* are those the keys that builders make? */

	TupleTableSlot *edited; /* for its BEFORE ROW triggers; NULL if none fires */

	HaulUniqueCheck *unique;
	List *foreign_keys;
} HaulPartition;

typedef enum HaulScreening
{
	HAUL_SCREEN_NOTHING, /* unique and foreign keys are checked as rows are stored */
	HAUL_SCREEN_KEYS,
	HAUL_SCREEN_KEYS_AS_IF_EMPTY
} HaulScreening;

typedef struct HaulChecker
{
	const HaulTarget *target;
	const HaulPosition *position;
	HaulScreening screening;
	ResourceOwner owner; /* the statement's, which outlives any guard's */

	EState *estate;
	ResultRelInfo *root;
	Bitmapset **inserted_columns;
	ModifyTableState *modify_state;
	struct PartitionTupleRouting *routing; /* NULL unless the target is partitioned */
	HaulPartition **partitions;			   /* by number; NULL until it gets a row */

	HaulKeySet *seen;
	HaulForeignKeys foreign_keys;
	StringInfoData keys;
	TupleTableSlot *unpacked;
} HaulChecker;

extern HaulChecker *haul_checker_create(const HaulTarget *target,
										const HaulPosition *position,
										HaulScreening screening);

/* Checks that the user may insert into those columns. */
extern void haul_checker_set_layout(HaulChecker *checker, const HaulLayout *layout);

/*
 * Takes a row of the target, and fills in its generated columns.  Returns it as a
 * tuple of its partition, with its keys in checker->keys; or NULL if a trigger drops
 * it.
 */
extern HeapTuple haul_checker_check_row(HaulChecker *checker, TupleTableSlot *row,
										HaulPartition **partition);

extern HaulPartition *haul_checker_check_closely(HaulChecker *checker,
												 HaulPartition *partition,
												 HaulRows *rows);

/*
 * Takes finished rows, and sees that they have their keys.  It returns NULL if they
 * must come one by one, or a single one through haul_checker_check_row().
 */
static inline HaulPartition *
haul_checker_check_rows(HaulChecker *checker, HaulRows *rows)
{
	HaulPartition *partition = checker->partitions[rows->leaf];

	if (unlikely(partition == NULL || !partition->like_target))
		return NULL;
	if (!partition->takes_keys)
		rows->keys_size = 0;
	if ((partition->btrees == NIL || rows->keys_size > 0) &&
		partition->unique == NULL && partition->foreign_keys == NIL)
		return partition;
	return rows->count == 1 ? haul_checker_check_closely(checker, partition, rows) :
							  NULL;
}

/* Gives back what only the checking of further rows would need. */
extern void haul_checker_end_rows(HaulChecker *checker);
extern void haul_checker_close(HaulChecker *checker);

#endif /* HAUL_CHECKER_H */
