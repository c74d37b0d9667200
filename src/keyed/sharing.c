/*
 * sharing.c
 *		Remember which rows share a key, for changes that must keep their order.
 *
 * Such a key may have no index, so its rows are looked for just once, and then followed
 * from version to version.  None is locked.  If another session gets to one first,
 * writing it fails, and the client goes on with statements.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "keyed/sharing.h"

#define FIRST_CAPACITY 1024
#define NO_MEMBER 0

typedef struct Member
{
	HaulRowAddress address;
	int next;
} Member;

/* What is known of the key of a change. */
typedef struct Family
{
	bool is_noted;
	int leader;		  /* the number of the first change with the key */
	int first_member; /* only the leader's counts */
} Family;

struct HaulSharing
{
	HaulKeyedTable *table;
	Snapshot snapshot; /* while it lasts, no other row can take the place of a member */
	Family *families;  /* by the numbers of the changes */
	Member *members;   /* from 1 */
	int count;
	int capacity;
};

HaulSharing *
haul_sharing_begin(HaulKeyedTable *table)
{
	HaulSharing *sharing = palloc(sizeof(HaulSharing));

	*sharing = (HaulSharing){table, RegisterSnapshot(GetActiveSnapshot()),
							 palloc0(sizeof(Family) * table->nheld),
							 palloc(sizeof(Member) * FIRST_CAPACITY),
							 .capacity = FIRST_CAPACITY};
	return sharing;
}

void
haul_sharing_end(HaulSharing *sharing)
{
	haul_search_end(sharing->table->free_key->search);
	UnregisterSnapshot(sharing->snapshot);
}

Snapshot
haul_sharing_snapshot(const HaulSharing *sharing)
{
	return sharing->snapshot;
}

static void
add_member(HaulSharing *sharing, Family *family, HaulRowAddress address)
{
	if (address.leaf == HAUL_NO_LEAF)
		return;

	if (++sharing->count == sharing->capacity)
	{
		Size size = sizeof(Member) * sharing->capacity * 2;

		if (size > Min((Size) maintenance_work_mem * 1024, MaxAllocSize))
			haul_keyed_give_up();
		sharing->members = repalloc(sharing->members, size);
		sharing->capacity *= 2;
	}
	sharing->members[sharing->count] = (Member){address, family->first_member};
	family->first_member = sharing->count;
}

bool
haul_sharing_add(HaulSharing *sharing, const HaulChangeRun *run, HaulRowAddress row)
{
	int leader = (int) run->changes->number;
	bool is_first = !sharing->families[leader].is_noted;

	for (int i = 0; is_first && i < run->count; i++)
		sharing->families[run->changes[i].number] = (Family){true, leader, NO_MEMBER};
	add_member(sharing, &sharing->families[leader], row);
	return is_first;
}

static HaulRowLeaf *
fetch_member(HaulRowTable *rows, HaulRowAddress address)
{
	HaulRowLeaf *leaf = haul_rows_leaf(rows, address.leaf);

	if (table_tuple_fetch_row_version(leaf->rel, &address.place, GetActiveSnapshot(),
									  leaf->found))
		return leaf;

	/* The current command may have made it. */
	haul_rows_advance();
	if (!table_tuple_fetch_row_version(leaf->rel, &address.place, GetActiveSnapshot(),
									   leaf->found))
		haul_keyed_give_up();
	return leaf;
}

/* Returns where the row is afterwards, unless it is deleted. */
static HaulRowAddress
apply_at(HaulKeyedTable *table, const HaulHeldChange *held, HaulRowAddress address)
{
	HaulRowLeaf *leaf =
		address.leaf != HAUL_NO_LEAF ? fetch_member(table->rows, address) : NULL;

	table->rows->last_stored = address;
	haul_fold_apply(table, &(HaulChangeRun){held, 1, true, leaf}, &(HaulBulkMeans){0});
	return table->rows->last_stored;
}

void
haul_sharing_apply(HaulSharing *sharing, const HaulHeldChange *held)
{
	Family *family = &sharing->families[sharing->families[held->number].leader];
	Member *members = sharing->members;

	if (family->first_member == NO_MEMBER || haul_change_always_inserts(held->change))
	{
		add_member(sharing, family,
				   apply_at(sharing->table, held, haul_rows_address(NULL)));
		return;
	}

	for (int i = family->first_member; i != NO_MEMBER; i = members[i].next)
		members[i].address = apply_at(sharing->table, held, members[i].address);
	if (held->change->action == HAUL_ROW_DELETE)
		family->first_member = NO_MEMBER;
}
