/*
 * relay.h
 *		Write the records of a stream in another format.
 */
#ifndef HAUL_RELAY_H
#define HAUL_RELAY_H

#include "output/outputs.h"

/* The stream has the spec's values, and is read with these options. */
extern HaulOutputs *haul_relay_run(HaulSources *stream, Jsonb *options,
								   const HaulSpec *spec,
								   const HaulDestination *destination);

#endif /* HAUL_RELAY_H */
