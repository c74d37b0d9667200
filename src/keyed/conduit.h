/*
 * conduit.h
 *		Append through a view, or under row security, by the bulk writer.
 */
#ifndef HAUL_CONDUIT_H
#define HAUL_CONDUIT_H

#include "store/shaping.h"
#include "store/writer.h"

/* Returns NULL if only an INSERT statement would be right. */
extern HaulWriter *haul_conduit_create(const HaulWriterConfig *config,
									   const HaulShaping *shaping);

#endif /* HAUL_CONDUIT_H */
