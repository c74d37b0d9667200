/*
 * ring.h
 *		A shared ring of slots that are filled in order, worked on in any order,
 *		and taken in order.
 *
 * One process fills and one takes; any may work.  A slot belongs to one process
 * at a time, so its contents need no lock:
 *
 *		free --publish--> waiting --claim--> claimed --complete--> done
 *		  ^---------------------------release----------------------'
 */
#ifndef HAUL_RING_H
#define HAUL_RING_H

#include "storage/dsm.h"

typedef struct HaulRing HaulRing;

/* Enough to keep so many processes busy. */
extern int haul_ring_slots_for(int nprocesses);

extern Size haul_ring_size(int nslots, Size slot_size);
extern HaulRing *haul_ring_init(void *memory, int nslots, Size slot_size);

/* Filling.  Those that return a slot return NULL if there is none just now. */
extern void *haul_ring_free_slot(HaulRing *ring);
extern void haul_ring_publish(HaulRing *ring);
extern void haul_ring_end_input(HaulRing *ring);

/* Working. */
extern void *haul_ring_claim(HaulRing *ring);
extern void haul_ring_complete(HaulRing *ring, const void *slot);
extern bool haul_ring_is_all_claimed(HaulRing *ring); /* with no more to come? */

/* Counts from 0, for what is kept beside the ring. */
extern int haul_ring_slot_number(HaulRing *ring, const void *slot);

/* Taking. */
extern void *haul_ring_oldest_if_done(HaulRing *ring);
extern void haul_ring_release(HaulRing *ring);
extern bool haul_ring_is_drained(HaulRing *ring);

/* Tells all others that the taker is gone, once it detaches the segment. */
extern void haul_ring_close_on_detach(HaulRing *ring, dsm_segment *segment);
extern void haul_ring_close(HaulRing *ring);
extern bool haul_ring_is_closed(HaulRing *ring);

/*
 * Sleeps until the ring changes, but not for long.  It may return at once, so
 * call it in a loop that looks for work; a change in between is not missed.
 */
extern void haul_ring_wait(HaulRing *ring);
extern void haul_ring_wake(HaulRing *ring);

#endif /* HAUL_RING_H */
