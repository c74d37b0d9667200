/*
 * translate.h
 *		Make a change to a target's row of a change to the source's.
 *
 * The current memory context must be that of the binding's room.
 */
#ifndef HAUL_TRANSLATE_H
#define HAUL_TRANSLATE_H

#include "feed/binding.h"

/* A filter lets a change through that lacks a column it takes. */
extern bool haul_translate_drops(HaulBinding *binding, const HaulChange *change);

/* Only a history table takes a truncate. */
extern HaulRowChange *haul_translate(HaulBinding *binding, const HaulChange *change);

/* Gives the column a NULL, if its domain allows one. */
extern void haul_translate_clear(const HaulBinding *binding, HaulRowChange *result,
								 int column);

#endif /* HAUL_TRANSLATE_H */
