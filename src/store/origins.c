/*
 * origins.c
 *		Remember which line each stored row came from, in case two turn out to clash.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rel.h"

#include "store/origins.h"

static bool
holds(const HaulStretch *stretch, Oid table, const ItemPointerData *address)
{
	int number = address->ip_posid - stretch->extent.first;

	return stretch->table == table &&
		   stretch->extent.block == BlockIdGetBlockNumber(&address->ip_blkid) &&
		   number >= 0 && number < stretch->extent.count;
}

HaulPlace
haul_origins_find(const HaulOrigins *origins, Oid table, ItemPointerData address)
{
	HaulPlace place = {.address = address};
	const HaulStretch *stretch = &origins->last;
	HaulSpoolReader reader;

	haul_spool_begin_read(&reader, haul_spool_from(origins->spool, 0));
	while (stretch != NULL && !holds(stretch, table, &address))
		stretch = haul_spool_take(&reader, sizeof(HaulStretch));
	if (stretch != NULL)
		place.origin = (HaulOrigin){stretch->source, stretch->line + address.ip_posid -
														 stretch->extent.first};
	haul_spool_end_read(&reader);
	return place;
}

static char *
name_line(const HaulPosition *position, HaulOrigin origin)
{
	return psprintf("%s " INT64_FORMAT " of \"%s\"",
					haul_dialect_unit(position->dialect), origin.line,
					position->sources->items[origin.source].label);
}

char *
haul_origins_describe(Relation table, const HaulPosition *position, HaulPlace earlier,
					  HaulPlace later)
{
	if (position->sources == NULL)
		return "in the table already";
	if (earlier.origin.line == 0 &&
		pg_class_aclcheck(RelationGetRelid(table), GetUserId(), ACL_SELECT) !=
			ACLCHECK_OK)
		return psprintf("in the table already, and again on %s",
						name_line(position, later.origin));
	return psprintf("%s, and again on %s",
					earlier.origin.line > 0 ?
						psprintf("on %s", name_line(position, earlier.origin)) :
						psprintf("in the row of table \"%s\" with ctid (%u,%u)",
								 RelationGetRelationName(table),
								 ItemPointerGetBlockNumber(&earlier.address),
								 ItemPointerGetOffsetNumber(&earlier.address)),
					name_line(position, later.origin));
}
