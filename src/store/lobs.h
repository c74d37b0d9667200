/*
 * lobs.h
 *		Make the values of a load's LOB files, ahead of the caller if it has helpers.
 *
 * The caller puts the names from its next drafts in a ring, a few to a slot.  Any
 * process reads those files, and leaves their values in the slot as the table will hold
 * them.  Like a builder it reports no error: the caller makes any value that is not
 * there when its turn comes, by the same code.
 */
#ifndef HAUL_LOBS_H
#define HAUL_LOBS_H

#include "parallel/helpers.h"
#include "parallel/ring.h"
#include "store/builder.h"
#include "store/target.h"

typedef struct HaulLobs HaulLobs;

/* For the columns whose values any process can make.  Returns NULL if there is none. */
extern HaulLobs *haul_lobs_create(const HaulTarget *target,
								  const HaulFieldFormat *formats);
extern void haul_lobs_archive(HaulArchive *archive, HaulLobs **lobs);

/* Columns count from 0.  The first function accepts NULL. */
extern bool haul_lobs_has_column(const HaulLobs *lobs, int index);

/* The columns in which each long value has been compressed, if it can be. */
extern Bitmapset *haul_lobs_compressed_columns(const HaulLobs *lobs);

/* The value lasts until haul_lobs_await(), or as long as the current memory context. */
extern Datum haul_lobs_value(HaulLobs *lobs, int index, const HaulField *name);

/* Reading ahead, which the caller's functions skip until it has a ring. */

extern Size haul_lobs_slot_size(void);

/* Idle helpers wait on the ring "bell". */
extern void haul_lobs_set_ring(HaulLobs *lobs, HaulRing *ring, HaulRing *bell,
							   HaulHelpers *helpers);

/* Fills the first slot that waits; false if none does. */
extern bool haul_lobs_work(HaulLobs *lobs, HaulRing *ring);

extern void haul_lobs_begin_batch(HaulLobs *lobs, const HaulPlan *plan,
								  HaulBatch *batch);

/*
 * Waits for the next of the batch's rows_left rows.  Returns how many will be left when
 * it is to be called again, or -1.  Not for use under a guard, which could blame a
 * record for the failure of a helper.
 */
extern int haul_lobs_await(HaulLobs *lobs, int rows_left);

#endif /* HAUL_LOBS_H */
