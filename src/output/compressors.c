/*
 * compressors.c
 *		Compress the pieces that one process makes, with helpers once there are many.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/settings.h"
#include "output/compressors.h"
#include "parallel/helpers.h"
#include "parallel/ring.h"

/* A piece grows if it is converted to UTF-16. */
#define SLOT_CAPACITY (2 * HAUL_MAX_CHUNK_SIZE)

typedef struct Slot
{
	HaulPiece piece; /* its data means nothing here */
	char plain[SLOT_CAPACITY];
	char compressed[HAUL_DEFLATE_BOUND(SLOT_CAPACITY)];
} Slot;

typedef struct Compressors
{
	HaulPieceSink sink;
	HaulPieceSink *next;
	int level;
	HaulDeflater *deflater;
	StringInfoData compressed;

	int max_helpers; /* 0 once they have been tried */
	int64 bytes_taken;
	HaulHelpers *helpers;
	int in_ring;
} Compressors;

/* Returns false if no piece waits. */
static bool
work(HaulRing *ring, HaulDeflater *deflater)
{
	Slot *slot = haul_ring_claim(ring);

	if (slot == NULL)
		return false;
	slot->piece.len =
		haul_deflate(deflater, slot->plain, slot->piece.len, slot->compressed);
	haul_ring_complete(ring, slot);
	return true;
}

static bool
help(void *ring, HaulArchive *arguments, int number)
{
	HaulDeflater *deflater;
	int level;

	haul_archive_bytes(arguments, &level, sizeof(level));
	deflater = haul_deflater_create(level);
	while (!haul_ring_is_closed(ring))
	{
		CHECK_FOR_INTERRUPTS();
		if (!work(ring, deflater))
			haul_ring_wait(ring);
	}
	haul_ring_wake(ring);
	return haul_ring_is_drained(ring);
}

extern PGDLLEXPORT void haul_compressor_main(Datum argument);

void
haul_compressor_main(Datum argument)
{
	haul_helper_main(argument, help);
}

static void
start_helpers(Compressors *compressors)
{
	int nslots = haul_ring_slots_for(compressors->max_helpers + 1);
	HaulArchive arguments;
	HaulHelpers *helpers;

	haul_archive_begin_write(&arguments);
	haul_archive_bytes(&arguments, &compressors->level, sizeof(int));
	helpers = compressors->helpers =
		haul_helpers_create(haul_ring_size(nslots, sizeof(Slot)), &arguments);
	if (helpers != NULL)
	{
		haul_ring_close_on_detach(haul_ring_init(helpers->shared, nslots, sizeof(Slot)),
								  helpers->segment);
		haul_helpers_launch(helpers, "haul_compressor_main", compressors->max_helpers);
	}
	compressors->max_helpers = 0;
}

static void
pass_on_oldest(Compressors *compressors)
{
	HaulRing *ring = compressors->helpers->shared;
	Slot *slot;

	while ((slot = haul_ring_oldest_if_done(ring)) == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		haul_helpers_check(compressors->helpers);
		if (!work(ring, compressors->deflater))
			haul_ring_wait(ring);
	}
	slot->piece.data = slot->compressed;
	compressors->next->take(compressors->next, &slot->piece);
	haul_ring_release(ring);
	compressors->in_ring--;
}

static void
hand_out(Compressors *compressors, const HaulPiece *piece)
{
	Slot *slot;

	while ((slot = haul_ring_free_slot(compressors->helpers->shared)) == NULL)
		pass_on_oldest(compressors);
	slot->piece = *piece;
	memcpy(slot->plain, piece->data, piece->len);
	haul_ring_publish(compressors->helpers->shared);
	compressors->in_ring++;
}

static void
take(HaulPieceSink *sink, const HaulPiece *piece)
{
	Compressors *compressors = (Compressors *) sink;
	HaulPiece member = *piece;

	if (piece->rows == 0)
		return;
	compressors->bytes_taken += piece->len;
	if (compressors->max_helpers > 0 &&
		compressors->bytes_taken >= (int64) haul_min_parallel_input * 1024)
		start_helpers(compressors);
	if (compressors->helpers != NULL && piece->len <= SLOT_CAPACITY)
	{
		hand_out(compressors, piece);
		return;
	}

	while (compressors->in_ring > 0)
		pass_on_oldest(compressors);
	member.len = haul_deflate_into(compressors->deflater, piece->data, piece->len,
								   &compressors->compressed);
	member.data = compressors->compressed.data;
	compressors->next->take(compressors->next, &member);
}

HaulPieceSink *
haul_compressors_create(HaulPieceSink *next, int level, int max_helpers)
{
	Compressors *compressors = palloc(sizeof(Compressors));

	*compressors = (Compressors){
		{take}, next, level, haul_deflater_create(level), .max_helpers = max_helpers};
	initStringInfo(&compressors->compressed);
	return &compressors->sink;
}

int
haul_compressors_finish(HaulPieceSink *sink)
{
	Compressors *compressors = (Compressors *) sink;
	int count;

	if (compressors->helpers == NULL)
		return 0;
	haul_ring_end_input(compressors->helpers->shared);
	while (compressors->in_ring > 0)
		pass_on_oldest(compressors);
	count = list_length(compressors->helpers->handles);
	haul_helpers_finish(compressors->helpers);
	return count;
}
