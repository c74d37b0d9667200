/*
 * repetition.h
 *		Turn a field that is not delimited, scalar or array, into text.
 */
#ifndef HAUL_REPETITION_H
#define HAUL_REPETITION_H

#include "format/field.h"

/* As haul_field_decode(), but for the options about empty strings. */
extern HaulFieldMeaning haul_repetition_decode(HaulDecoder *decoder, HaulField *field);

#endif /* HAUL_REPETITION_H */
