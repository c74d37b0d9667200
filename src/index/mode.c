/*
 * mode.c
 *		What each index mode does with each index.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "index/gather.h"
#include "index/mode.h"

HaulUpkeep
haul_mode_choose(HaulIndexMode mode, Relation table, Relation index)
{
	Form_pg_index form = index->rd_index;

	/* One that is ready but not valid is in the hands of a concurrent build or drop. */
	bool can_wait = !haul_btree_enforces(index) &&
					(form->indisvalid == form->indisready ||
					 index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX);

	if (can_wait && mode == HAUL_INDEX_INFO_OUTPUT && haul_gather_suits(table, index))
		return HAUL_UPKEEP_FILE;
	if (!form->indisready)
		return HAUL_UPKEEP_NONE;
	if (can_wait && haul_mode_leaves_pending(mode))
		return HAUL_UPKEEP_PENDING;
	return haul_btree_suits(index) ? HAUL_UPKEEP_SORTED : HAUL_UPKEEP_SERVER;
}
