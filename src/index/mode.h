/*
 * mode.h
 *		What each index mode does with each index.
 */
#ifndef HAUL_MODE_H
#define HAUL_MODE_H

#include "utils/relcache.h"

typedef enum HaulIndexMode
{
	HAUL_INDEX_BATCH,
	HAUL_INDEX_UPDATE,
	HAUL_INDEX_INFO_OUTPUT,
	HAUL_INDEX_SUPPRESS
} HaulIndexMode;

typedef enum HaulUpkeep
{
	HAUL_UPKEEP_NONE,	/* it takes no new rows as it is */
	HAUL_UPKEEP_SERVER, /* its access method gets the rows */
	HAUL_UPKEEP_SORTED, /* we make and sort its keys, and add them */
	HAUL_UPKEEP_FILE,	/* we make and sort its keys, and leave it pending */
	HAUL_UPKEEP_PENDING
} HaulUpkeep;

static inline bool
haul_mode_leaves_pending(HaulIndexMode mode)
{
	return mode == HAUL_INDEX_INFO_OUTPUT || mode == HAUL_INDEX_SUPPRESS;
}

extern HaulUpkeep haul_mode_choose(HaulIndexMode mode, Relation table, Relation index);

static inline bool
haul_mode_takes_keys(HaulIndexMode mode, Relation table, Relation index)
{
	HaulUpkeep upkeep = haul_mode_choose(mode, table, index);

	return upkeep == HAUL_UPKEEP_SORTED || upkeep == HAUL_UPKEEP_FILE;
}

#endif /* HAUL_MODE_H */
