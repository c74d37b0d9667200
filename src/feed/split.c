/*
 * split.c
 *		Say which lane applies a change.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "feed/split.h"

static int
count_targets(const HaulSetup *setup, const HaulTableMap *mapping)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, setup->mappings)
		count += haul_setup_is_for(lfirst(cell), mapping->source_schema,
								   mapping->source_table);
	return count;
}

/* All that feed one target must agree, or two lanes could have changes to one row. */
static HaulSplit
choose_split(HaulChannel *channel)
{
	const Bitmapset *key = haul_keyed_free_key(channel->table);
	TupleDesc desc = RelationGetDescr(haul_keyed_relation(channel->table));
	HaulSplit split = key != NULL ? HAUL_SPLIT_BY_KEY : HAUL_SPLIT_BY_TABLE;
	ListCell *cell;

	for (int i = -1; (i = bms_next_member(key, i)) >= 0;)
	{
		if (!OidIsValid(
				lookup_type_cache(TupleDescAttr(desc, i)->atttypid, TYPECACHE_HASH_PROC)
					->hash_proc))
			split = HAUL_SPLIT_BY_TABLE;
	}

	foreach(cell, channel->setup->mappings)
	{
		const HaulTableMap *other = lfirst(cell);

		if (other->target != channel->mapping->target)
			continue;
		if (count_targets(channel->setup, other) > 1)
			return HAUL_SPLIT_NOT;
		if (other->key != NIL || other->map != NULL || other->row_editor != NULL ||
			other->column_editors != NULL || other->kind == HAUL_MAP_HISTORY ||
			other->on_delete == HAUL_ON_DELETE_CLEAR)
			split = HAUL_SPLIT_BY_TABLE;
	}
	return split;
}

static uint32
hash_table(Oid relid)
{
	return hash_bytes_uint32(get_rel_relispartition(relid) ?
								 llast_oid(get_partition_ancestors(relid)) :
								 relid);
}

/* Returns false if the change does not have all of the key. */
static bool
hash_key(HaulChannel *channel, const HaulChange *change, bool before, uint32 *code)
{
	const HaulBinding *binding = haul_channel_bind(channel, change->shape);
	const Bitmapset *key = haul_keyed_free_key(channel->table);
	int found = 0;

	*code = 0;
	for (const HaulBoundColumn *column = binding->columns;
		 column < binding->columns + binding->ncolumns; column++)
	{
		Form_pg_attribute attribute =
			TupleDescAttr(RelationGetDescr(binding->scope.target), column->number);
		HaulCell cell = before ? haul_change_before(change, column->field) :
								 haul_change_after(change, column->field);
		bool isnull = true;
		Datum value;

		if (!bms_is_member(column->number, key) || !haul_cell_is_given(cell))
			continue;
		value = haul_convert(column->converter, cell, haul_keyed_room(channel->keyed),
							 &isnull);
		if (!isnull)
			*code = hash_combine(
				*code,
				DatumGetUInt32(FunctionCall1Coll(
					&lookup_type_cache(attribute->atttypid, TYPECACHE_HASH_PROC_FINFO)
						 ->hash_proc_finfo,
					attribute->attcollation, value)));
		found += !isnull;
	}
	return found == bms_num_members(key);
}

static int
lane_of_key(HaulChannel *channel, const HaulChange *change, int nlanes)
{
	MemoryContext old_context =
		MemoryContextSwitchTo(haul_keyed_room(channel->keyed)->memory);
	HaulSavedRole caller = haul_keyed_become_owner(channel->table);
	uint32 old;
	uint32 new;

	if (!hash_key(channel, change, true, &old) ||
		(change->has_old && change->entry.kind == HAUL_ENTRY_UPDATE &&
		 (!hash_key(channel, change, false, &new) || old % nlanes != new % nlanes)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("a change lacks its key, or takes it to another lane")));

	haul_statement_revert(caller);
	MemoryContextSwitchTo(old_context);
	haul_keyed_settle(channel->keyed);
	return (int) (old % nlanes);
}

int
haul_split_choose_lane(HaulApplier *applier, const HaulChange *change, int nlanes)
{
	List *channels = haul_applier_channels(applier, change->shape);
	HaulChannel *channel = list_length(channels) == 1 ? linitial(channels) : NULL;

	if (channel == NULL)
		return 0;
	if (unlikely(channel->split == HAUL_SPLIT_UNKNOWN))
	{
		channel->split = choose_split(channel);
		channel->table_hash =
			channel->split == HAUL_SPLIT_NOT ? 0 : hash_table(channel->mapping->target);
	}
	return channel->split == HAUL_SPLIT_BY_KEY ? lane_of_key(channel, change, nlanes) :
												 (int) (channel->table_hash % nlanes);
}
