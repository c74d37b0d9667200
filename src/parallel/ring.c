/*
 * ring.c
 *		A shared ring of slots that are filled in order, worked on in any order,
 *		and taken in order.
 */
#include "postgres.h"

#include "storage/condition_variable.h"
#include "storage/spin.h"
#include "utils/wait_event.h"

#include "parallel/ring.h"

#define SLOTS_PER_PROCESS 4
#define MAX_SLOTS 32

/* How long the death of another process can go unnoticed. */
#define WAIT_MILLISECONDS 100

struct HaulRing
{
	int nslots;
	Size slot_size;
	ConditionVariable changed;

	/* Guards the rest, and orders it with the slots' contents. */
	slock_t lock;
	uint64 published; /* each counts slots from the start */
	uint64 claimed;
	uint64 released;
	bool done[MAX_SLOTS];
	bool input_ended;
	bool closed;
};

#define SLOTS_OFFSET CACHELINEALIGN(sizeof(HaulRing))

int
haul_ring_slots_for(int nprocesses)
{
	return Min(SLOTS_PER_PROCESS * nprocesses, MAX_SLOTS);
}

Size
haul_ring_size(int nslots, Size slot_size)
{
	return SLOTS_OFFSET + nslots * CACHELINEALIGN(slot_size);
}

HaulRing *
haul_ring_init(void *memory, int nslots, Size slot_size)
{
	HaulRing *ring = memory;

	Assert(nslots <= MAX_SLOTS);
	*ring = (HaulRing){.nslots = nslots, .slot_size = CACHELINEALIGN(slot_size)};
	ConditionVariableInit(&ring->changed);
	SpinLockInit(&ring->lock);
	return ring;
}

static inline char *
slot_at(HaulRing *ring, uint64 number)
{
	return (char *) ring + SLOTS_OFFSET + number % ring->nslots * ring->slot_size;
}

static void
unlock_and_wake(HaulRing *ring)
{
	SpinLockRelease(&ring->lock);
	haul_ring_wake(ring);
}

void *
haul_ring_free_slot(HaulRing *ring)
{
	void *slot = NULL;

	SpinLockAcquire(&ring->lock);
	if (!ring->input_ended && ring->published - ring->released < (uint64) ring->nslots)
		slot = slot_at(ring, ring->published);
	SpinLockRelease(&ring->lock);
	return slot;
}

void
haul_ring_publish(HaulRing *ring)
{
	SpinLockAcquire(&ring->lock);
	ring->published++;
	unlock_and_wake(ring);
}

void
haul_ring_end_input(HaulRing *ring)
{
	SpinLockAcquire(&ring->lock);
	ring->input_ended = true;
	unlock_and_wake(ring);
}

void *
haul_ring_claim(HaulRing *ring)
{
	void *slot = NULL;

	SpinLockAcquire(&ring->lock);
	if (ring->claimed < ring->published)
		slot = slot_at(ring, ring->claimed++);
	SpinLockRelease(&ring->lock);
	return slot;
}

int
haul_ring_slot_number(HaulRing *ring, const void *slot)
{
	return (int) (((const char *) slot - slot_at(ring, 0)) / ring->slot_size);
}

void
haul_ring_complete(HaulRing *ring, const void *slot)
{
	int index = haul_ring_slot_number(ring, slot);

	SpinLockAcquire(&ring->lock);
	ring->done[index] = true;
	unlock_and_wake(ring);
}

void *
haul_ring_oldest_if_done(HaulRing *ring)
{
	void *slot = NULL;

	SpinLockAcquire(&ring->lock);
	if (ring->done[ring->released % ring->nslots])
		slot = slot_at(ring, ring->released);
	SpinLockRelease(&ring->lock);
	return slot;
}

void
haul_ring_release(HaulRing *ring)
{
	SpinLockAcquire(&ring->lock);
	ring->done[ring->released++ % ring->nslots] = false;
	unlock_and_wake(ring);
}

bool
haul_ring_is_drained(HaulRing *ring)
{
	bool drained;

	SpinLockAcquire(&ring->lock);
	drained = ring->input_ended && ring->released == ring->published;
	SpinLockRelease(&ring->lock);
	return drained;
}

bool
haul_ring_is_all_claimed(HaulRing *ring)
{
	bool claimed;

	SpinLockAcquire(&ring->lock);
	claimed = ring->input_ended && ring->claimed == ring->published;
	SpinLockRelease(&ring->lock);
	return claimed;
}

void
haul_ring_close(HaulRing *ring)
{
	SpinLockAcquire(&ring->lock);
	ring->closed = true;
	unlock_and_wake(ring);
}

static void
close_ring(dsm_segment *segment, Datum argument)
{
	haul_ring_close((HaulRing *) DatumGetPointer(argument));
}

void
haul_ring_close_on_detach(HaulRing *ring, dsm_segment *segment)
{
	on_dsm_detach(segment, close_ring, PointerGetDatum(ring));
}

bool
haul_ring_is_closed(HaulRing *ring)
{
	bool closed;

	SpinLockAcquire(&ring->lock);
	closed = ring->closed;
	SpinLockRelease(&ring->lock);
	return closed;
}

void
haul_ring_wait(HaulRing *ring)
{
	ConditionVariableTimedSleep(&ring->changed, WAIT_MILLISECONDS, PG_WAIT_EXTENSION);
}

/* This also takes the calling process off the list of sleepers. */
void
haul_ring_wake(HaulRing *ring)
{
	ConditionVariableBroadcast(&ring->changed);
}
