/*
 * told_input.h
 *		Complete a request whose input says what it holds.
 */
#ifndef HAUL_TOLD_INPUT_H
#define HAUL_TOLD_INPUT_H

#include "format/told.h"
#include "load/load.h"

/* Fits the fields to the target, which haul_load_claim_target() has locked. */
extern void haul_told_input_fit(const HaulLoadRequest *request, HaulTold *told);

/* They must have been fitted.  The request's own options prevail. */
extern void haul_told_input_apply(HaulLoadRequest *request, HaulTold *told);

/* Does both if its sources have a manifest, and it allows that. */
extern void haul_told_input_use_manifest(HaulLoadRequest *request);

#endif /* HAUL_TOLD_INPUT_H */
