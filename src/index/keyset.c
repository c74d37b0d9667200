/*
 * keyset.c
 *		Remember any number of keys within a memory budget, to tell if one comes again.
 *
 * The keys themselves go to a spool, and are read again only when a hash matches.
 * The latest hashes are in a table in memory.  When that is full it becomes a sorted
 * file, and files of equal size are merged, so there are never many.  A Bloom filter
 * spares most keys the search of those files.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "index/key.h"
#include "index/keyset.h"
#include "io/spool.h"

#define FIRST_TABLE_BITS 8

/* Probing never wraps around, and so the table is nearly in the order of the hashes. */
#define OVERFLOW_SLOTS 256

#define ENTRIES_PER_READ 64
#define MAX_FILES 48

/* A key follows. */
typedef struct Record
{
	int64 label;
	Oid group;
	uint32 key_size;
} Record;

typedef struct Entry
{
	uint64 hash;
	int64 record_end; /* where its key starts in the spool; 0 in an unused slot */
} Entry;

struct HaulKeySet
{
	MemoryContext memory;
	HaulSpool *records;
	HaulSpool
		*backlog; /* all the entries until the first search, which may never come */

	Entry *table;
	int bits; /* that choose a slot: the leading ones of the hash */
	int max_bits;
	Size count;

	HaulSpool *files[MAX_FILES]; /* the nth has 2^n tablefuls, or is NULL */
	int nfiles;
	uint64 *filter;
};

static inline Size
slot_count(int bits)
{
	return ((Size) 1 << bits) + OVERFLOW_SLOTS;
}

static inline Size
home_slot(uint64 hash, int bits)
{
	return hash >> (64 - bits);
}

static void *
allocate(const HaulKeySet *set, Size size)
{
	return MemoryContextAllocExtended(set->memory, size,
									  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

HaulKeySet *
haul_keyset_create(Size budget)
{
	HaulKeySet *set = palloc0(sizeof(HaulKeySet));

	set->memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul key set",
										ALLOCSET_SMALL_SIZES);
	set->records = haul_spool_create();
	set->backlog = haul_spool_create();
	set->bits = FIRST_TABLE_BITS;
	set->table = allocate(set, sizeof(Entry) * slot_count(set->bits));

	/* The table takes up to half, and the filter as much again. */
	set->max_bits = Max(pg_leftmost_one_pos64(budget / 2 / sizeof(Entry)), set->bits);
	return set;
}

void
haul_keyset_release(HaulKeySet *set)
{
	for (int i = 0; i < set->nfiles; i++)
	{
		if (set->files[i] != NULL)
			haul_spool_close(set->files[i]);
	}
	if (set->backlog != NULL)
		haul_spool_close(set->backlog);
	haul_spool_close(set->records);
	MemoryContextDelete(set->memory);
}

/* All of a key's bits are in one word of the filter. */
static inline uint64 *
filter_word(const HaulKeySet *set, uint64 hash)
{
	return &set->filter[home_slot(hash, set->max_bits + 1)];
}

static inline uint64
filter_bits(uint64 hash)
{
	return UINT64CONST(1) << (hash & 63) | UINT64CONST(1) << (hash >> 6 & 63) |
		   UINT64CONST(1) << (hash >> 12 & 63);
}

/* Returns false if there is no free slot up to the end, whose last stays unused. */
static inline bool
put_in_table(HaulKeySet *set, Entry entry)
{
	Entry *slot = &set->table[home_slot(entry.hash, set->bits)];

	while (slot->record_end != 0)
		slot++;
	if (unlikely(slot == &set->table[slot_count(set->bits) - 1]))
		return false;
	*slot = entry;
	return true;
}

/* No entry ends up further from its home than it was, so all find room. */
static void
grow_table(HaulKeySet *set)
{
	Entry *old = set->table;
	Size old_count = slot_count(set->bits);

	set->table = allocate(set, sizeof(Entry) * slot_count(++set->bits));
	for (Size i = 0; i < old_count; i++)
	{
		if (old[i].record_end != 0)
			put_in_table(set, old[i]);
	}
	pfree(old);
}

static HaulSpool *
create_file(const HaulKeySet *set)
{
	MemoryContext old_context = MemoryContextSwitchTo(set->memory);
	HaulSpool *file = haul_spool_create();

	file->owner = set->records->owner;
	MemoryContextSwitchTo(old_context);
	return file;
}

static HaulSpool *
merge_files(const HaulKeySet *set, HaulSpool *a, HaulSpool *b)
{
	HaulSpool *merged = create_file(set);
	HaulSpoolReader readers[2];

	haul_spool_begin_read(&readers[0], haul_spool_from(a, 0));
	haul_spool_begin_read(&readers[1], haul_spool_from(b, 0));
	for (;;)
	{
		const Entry *first = haul_spool_peek(&readers[0], sizeof(Entry));
		const Entry *second = haul_spool_peek(&readers[1], sizeof(Entry));
		int next = first == NULL || (second != NULL && second->hash < first->hash);

		if (first == NULL && second == NULL)
			break;
		haul_spool_append(merged, haul_spool_take(&readers[next], sizeof(Entry)),
						  sizeof(Entry));
	}

	haul_spool_end_read(&readers[0]);
	haul_spool_end_read(&readers[1]);
	haul_spool_close(a);
	haul_spool_close(b);
	return merged;
}

static void
empty_table(HaulKeySet *set)
{
	HaulSpool *file = create_file(set);
	Entry *table = set->table;
	Size count = 0;
	int size = 0;

	if (set->filter == NULL)
		set->filter = allocate(set, sizeof(uint64) << (set->max_bits + 1));

	for (Size i = 0; i < slot_count(set->bits); i++)
	{
		Entry entry = table[i];
		Size place = count;

		if (entry.record_end == 0)
			continue;
		*filter_word(set, entry.hash) |= filter_bits(entry.hash);
		for (count++; place > 0 && table[place - 1].hash > entry.hash; place--)
			table[place] = table[place - 1];
		table[place] = entry;
	}
	for (Size i = 0; i < count; i++)
		haul_spool_append(file, &table[i], sizeof(Entry));
	memset(table, 0, sizeof(Entry) * slot_count(set->bits));
	set->count = 0;

	for (; set->files[size] != NULL; size++)
	{
		file = merge_files(set, set->files[size], file);
		set->files[size] = NULL;
	}
	set->files[size] = file;
	set->nfiles = Max(set->nfiles, size + 1);
}

static inline void
add_entry(HaulKeySet *set, Entry entry)
{
	while (unlikely(set->count >= ((Size) 3 << set->bits) / 4 ||
					!put_in_table(set, entry)))
	{
		if (set->bits < set->max_bits)
			grow_table(set);
		else
			empty_table(set);
	}
	set->count++;
}

void
haul_keyset_add(HaulKeySet *set, const HaulSetKey *key, int64 label)
{
	Size size = IndexTupleSize(key->key);
	Record *record = haul_spool_extend(set->records, sizeof(Record) + size);
	Entry entry = {key->hash, haul_spool_size(set->records) - (int64) size};

	*record = (Record){label, key->group, size};
	haul_key_copy(record + 1, key->key, size);

	if (set->backlog != NULL)
		haul_spool_append(set->backlog, &entry, sizeof(entry));
	else
		add_entry(set, entry);
}

static pg_noinline void
clear_backlog(HaulKeySet *set)
{
	HaulSpoolReader reader;
	const Entry *entry;

	haul_spool_begin_read(&reader, haul_spool_from(set->backlog, 0));
	while ((entry = haul_spool_take(&reader, sizeof(Entry))) != NULL)
		add_entry(set, *entry);
	haul_spool_end_read(&reader);
	haul_spool_close(set->backlog);
	set->backlog = NULL;
}

/* Returns the entry's label if it is for this key, and else -1. */
static pg_noinline int64
match_entry(const HaulKeySet *set, const HaulSetKey *key, const Entry *entry)
{
	PGAlignedBlock stored;
	Record record;

	CHECK_FOR_INTERRUPTS();
	haul_spool_read(set->records, entry->record_end - (int64) sizeof(Record), &record,
					sizeof(record));
	if (record.group != key->group)
		return -1;
	haul_spool_read(set->records, entry->record_end, stored.data, record.key_size);
	return haul_order_compare(key->order, key->key, (IndexTuple) stored.data) == 0 ?
			   record.label :
			   -1;
}

/* Hashes are spread evenly, so the gap between two tells how far apart they are. */
static int64
distance(uint64 gap, int64 count)
{
	return (int64) ((double) gap / (double) PG_UINT64_MAX * (double) count);
}

static int64
search_file(const HaulKeySet *set, const HaulSpool *file, const HaulSetKey *key)
{
	int64 count = haul_spool_size(file) / (int64) sizeof(Entry);
	int64 guess = distance(key->hash, count);
	int64 low = 0; /* entries before this have smaller hashes */
	int64 high = count;

	while (low < count)
	{
		Entry block[ENTRIES_PER_READ];
		int64 start =
			Max(Min(guess - ENTRIES_PER_READ / 2, high - ENTRIES_PER_READ), low);
		int64 end = Min(start + ENTRIES_PER_READ, count);

		haul_spool_read(file, start * (int64) sizeof(Entry), block,
						(end - start) * sizeof(Entry));
		if (start > low && block[0].hash >= key->hash)
		{
			high = start;
			guess = start - distance(block[0].hash - key->hash, count);
			continue;
		}

		for (const Entry *entry = block; entry < block + (end - start); entry++)
		{
			int64 label = entry->hash == key->hash ? match_entry(set, key, entry) : -1;

			if (label >= 0 || entry->hash > key->hash)
				return label;
		}
		low = end;
		guess = end + distance(key->hash - block[end - start - 1].hash, count);
	}
	return -1;
}

int64
haul_keyset_find(HaulKeySet *set, const HaulSetKey *key)
{
	uint64 bits = filter_bits(key->hash);
	bool may_be_filed;
	int64 label = -1;

	if (unlikely(set->backlog != NULL))
		clear_backlog(set);

	may_be_filed = set->filter != NULL && (*filter_word(set, key->hash) & bits) == bits;
	for (const Entry *slot = &set->table[home_slot(key->hash, set->bits)];
		 label < 0 && slot->record_end != 0; slot++)
	{
		if (unlikely(slot->hash == key->hash))
			label = match_entry(set, key, slot);
	}

	for (int i = 0; may_be_filed && label < 0 && i < set->nfiles; i++)
	{
		if (set->files[i] != NULL)
			label = search_file(set, set->files[i], key);
	}
	return label;
}
