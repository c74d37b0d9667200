/*
 * load_id.c
 *		Keep a load from being committed twice.
 *
 * The id is stored in the load's own transaction, so it is there just if the rows are.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/own_table.h"
#include "load/load_id.h"
#include "shard/commit.h"

/* How much of the table each load looks through for ids of dropped tables, on average.
 */
#define TIDIED_PAGES 4

typedef struct LoadId
{
	ItemPointerData address;
	int64 checksum;
	Oid target;
	const char *id;
	int64 run_id;
	HaulOwner owner;
	TimestampTz loaded;
} LoadId;

static const HaulOwnColumn columns[] = {{INT8OID, offsetof(LoadId, checksum)},
										{REGCLASSOID, offsetof(LoadId, target)},
										{TEXTOID, offsetof(LoadId, id)},
										{INT8OID, offsetof(LoadId, run_id)},
										{HAUL_OWNER_TYPE, offsetof(LoadId, owner)},
										{TIMESTAMPTZOID, offsetof(LoadId, loaded)}};

static const HaulOwnTable load_ids = {"load_id_log", sizeof(LoadId), lengthof(columns),
									  columns};

/* The same after a restore on any machine and into any encoding; never HAUL_OWN_ALL. */
static int64
checksum_of(const char *id)
{
	pg_crc32c sum;

	INIT_CRC32C(sum);
	for (; *id != '\0'; id++)
	{
		if (!IS_HIGHBIT_SET(*id))
			COMP_CRC32C(sum, id, 1);
	}
	FIN_CRC32C(sum);
	return (int64) sum + 1;
}

void
haul_load_id_check(Oid target, const char *id)
{
	ListCell *cell;

	haul_catalog_lock_name(load_ids.name, psprintf("%u %s", target, id));
	foreach(cell, haul_own_list(&load_ids, checksum_of(id)))
	{
		const LoadId *earlier = lfirst(cell);

		if (earlier->target == target && strcmp(earlier->id, id) == 0)
			ereport(ERROR,
					(errcode(ERRCODE_DUPLICATE_OBJECT),
					 errmsg("load_id \"%s\" has already been loaded into %s", id,
							haul_catalog_relation_name(target)),
					 errdetail("That was run " INT64_FORMAT ".", earlier->run_id),
					 errhint("To load it again, delete its row from haul.load_ids.")));
	}
	haul_commit_claim_load(target, id);
}

static bool
is_time_to_tidy(void)
{
	Relation rel = table_open(haul_catalog_find(load_ids.name), AccessShareLock);
	BlockNumber pages = RelationGetNumberOfBlocks(rel);

	table_close(rel, AccessShareLock);
	return pg_prng_uint64_range(&pg_global_prng_state, 1, pages) <= TIDIED_PAGES;
}

/* They would add up, and a later table can get the same OID. */
static void
forget_dropped_tables(void)
{
	List *rows = haul_own_list(&load_ids, HAUL_OWN_ALL);
	ListCell *cell;

	/* So that every table whose row we have seen is in sight too. */
	InvalidateCatalogSnapshot();
	foreach(cell, rows)
	{
		LoadId *row = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(row->target)))
			haul_catalog_delete(load_ids.name, &row->address, false);
	}
}

void
haul_load_id_record(Oid target, const char *id, int64 run_id)
{
	if (is_time_to_tidy())
		forget_dropped_tables();
	haul_own_insert(&load_ids, &(LoadId){.checksum = checksum_of(id),
										 .target = target,
										 .id = id,
										 .run_id = run_id,
										 .owner = haul_owner_current(),
										 .loaded = GetCurrentTimestamp()});
}
