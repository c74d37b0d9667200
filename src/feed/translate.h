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

#endif /* HAUL_TRANSLATE_H */
