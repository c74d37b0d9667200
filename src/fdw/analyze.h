/*
 * analyze.h
 *		Take a sample of a foreign table's rows for ANALYZE.
 */
#ifndef HAUL_ANALYZE_H
#define HAUL_ANALYZE_H

#include "foreign/fdwapi.h"

extern bool haul_analyze_table(Relation rel, AcquireSampleRowsFunc *sampler,
							   BlockNumber *pages);

#endif /* HAUL_ANALYZE_H */
