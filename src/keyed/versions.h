/*
 * versions.h
 *		Update many rows, and add their new versions to the B-trees afterwards.
 *
 * No update may change a unique key, and nothing may look for those rows meanwhile.
 */
#ifndef HAUL_VERSIONS_H
#define HAUL_VERSIONS_H

#include "keyed/rows.h"

typedef struct HaulVersions HaulVersions;

/*
 * "is_one_off" says that these rows are not changed over and over, as a feed's may be.
 */
extern HaulVersions *haul_versions_begin(HaulRowTable *table, bool is_one_off);

/* As haul_rows_update(). */
extern void haul_versions_update(HaulVersions *versions, HaulRowLeaf *leaf,
								 HaulRow row);
extern void haul_versions_end(HaulVersions *versions, int workers);

#endif /* HAUL_VERSIONS_H */
