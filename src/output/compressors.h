/*
 * compressors.h
 *		Compress the pieces that one process makes, with helpers once there are many.
 */
#ifndef HAUL_COMPRESSORS_H
#define HAUL_COMPRESSORS_H

#include "output/pieces.h"

/* It passes them on in the order in which it takes them. */
extern HaulPieceSink *haul_compressors_create(HaulPieceSink *next, int level,
											  int max_helpers);

/* Passes on the rest, and returns how many helpers there were. */
extern int haul_compressors_finish(HaulPieceSink *sink);

#endif /* HAUL_COMPRESSORS_H */
