/*
 * load_id.c
 *		Keep a load from being committed twice.
 *
 * The id is stored in the load's own transaction, so it is there just if the rows are.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/own_table.h"
#include "load/load_id.h"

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
}

void
haul_load_id_record(Oid target, const char *id, int64 run_id)
{
	haul_own_insert(&load_ids, &(LoadId){.checksum = checksum_of(id),
										 .target = target,
										 .id = id,
										 .run_id = run_id,
										 .owner = haul_owner_current(),
										 .loaded = GetCurrentTimestamp()});
}
