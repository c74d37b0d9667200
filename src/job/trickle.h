/*
 * trickle.h
 *		Keep loading records as they arrive.
 */
#ifndef HAUL_TRICKLE_H
#define HAUL_TRICKLE_H

#include "job/task.h"

/*
 * It is called within a transaction, and returns within another, but only if the task
 * stops when it is idle.
 */
extern void haul_trickle_run(HaulTask *task);

typedef struct HaulTrickle
{
	HaulTask *task;

	/*
	 * Loads what has arrived, or waits a little for that.  It makes its own
	 * transactions, and its memory is then reset.  Returns false if nothing is new or
	 * outstanding.
	 */
	bool (*advance)(struct HaulTrickle *trickle);
	void (*finish)(struct HaulTrickle *trickle); /* leaves no transaction open */
} HaulTrickle;

extern HaulTrickle *haul_inbox_open(HaulTask *task);
extern HaulTrickle *haul_messages_open(HaulTask *task);

/* What a trickle remembers by name: each entry starts with a pointer to that. */
extern HTAB *haul_trickle_create_table(Size entry_size);

#endif /* HAUL_TRICKLE_H */
