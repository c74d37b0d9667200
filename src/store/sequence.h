/*
 * sequence.h
 *		Values for a serial or identity column, taken a block at a time.
 */
#ifndef HAUL_SEQUENCE_H
#define HAUL_SEQUENCE_H

#include "nodes/primnodes.h"

typedef struct HaulSequence
{
	Oid relid;
	Oid type; /* the column's */
	bool check_permissions;
	int64 min; /* of the column's type */
	int64 max;

	/* Values that are taken from the sequence but not used yet. */
	int64 next;
	int64 increment;
	int64 remaining;

	int singles_to_take; /* before trying for a block again */
} HaulSequence;

/* Returns NULL unless the planned default is no more than a sequence's next value. */
extern HaulSequence *haul_sequence_from_default(Expr *expression);

extern void haul_sequence_take(HaulSequence *sequence, int wanted);

/* What nextval() would give.  No privilege is checked. */
extern int64 haul_sequence_peek(Oid relid, int64 *increment);

/* From now on it gives the values that would follow so many, and takes none. */
extern void haul_sequence_pretend(HaulSequence *sequence, int64 taken);
extern void haul_sequence_report_overflow(const HaulSequence *sequence);

/* "wanted" is how many values are known to be needed, this one included. */
static inline int64
haul_sequence_next(HaulSequence *sequence, int wanted)
{
	int64 value;

	if (unlikely(sequence->remaining == 0))
		haul_sequence_take(sequence, wanted);

	value = sequence->next;
	if (unlikely(value < sequence->min || value > sequence->max))
		haul_sequence_report_overflow(sequence);
	sequence->next += sequence->increment;
	sequence->remaining--;
	return value;
}

#endif /* HAUL_SEQUENCE_H */
