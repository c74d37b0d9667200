/*
 * objects.c
 *		Remember which record each new large object is for, in case it is rejected.
 *
 * An object is made when its field is read.  The SQL writer, and the search for rows
 * without a parent, reject a record long after that subtransaction has ended.
 */
#include "postgres.h"

#include "catalog/pg_largeobject.h"
#include "storage/large_object.h"
#include "storage/lmgr.h"

#include "store/objects.h"

typedef struct Entry
{
	int64 line;
	int source;
	Oid object;
} Entry;

struct HaulObjects
{
	Size count;
	Size capacity;
	Entry *entries;
};

HaulObjects *
haul_objects_create(void)
{
	HaulObjects *objects = palloc(sizeof(HaulObjects));

	*objects = (HaulObjects){.capacity = 1, .entries = palloc(sizeof(Entry))};
	return objects;
}

void
haul_objects_note(HaulObjects *objects, int source, int64 line, Oid object)
{
	if (objects->count == objects->capacity)
	{
		objects->entries =
			repalloc_huge(objects->entries, sizeof(Entry) * objects->capacity * 2);
		objects->capacity *= 2;
	}
	objects->entries[objects->count++] = (Entry){line, source, object};
}

/* The first entry that is not for an earlier record. */
static const Entry *
find_record(const HaulObjects *objects, int source, int64 line)
{
	const Entry *low = objects->entries;
	const Entry *high = low + objects->count;

	while (low < high)
	{
		const Entry *middle = low + (high - low) / 2;

		if (middle->source != source ? middle->source < source : middle->line < line)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void
haul_objects_discard(HaulObjects *objects, int source, int64 line)
{
	for (const Entry *entry = find_record(objects, source, line);
		 entry < objects->entries + objects->count && entry->source == source &&
		 entry->line == line;
		 entry++)
	{
		if (!LargeObjectExists(entry->object))
			continue;
		inv_drop(entry->object);

		/* Nobody else ever saw it, and a lock for each would fill the lock table. */
		UnlockDatabaseObject(LargeObjectRelationId, entry->object, 0,
							 AccessExclusiveLock);
	}
}
