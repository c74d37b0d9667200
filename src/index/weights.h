/*
 * weights.h
 *		Guess how a collation orders strings, from how it orders ASCII characters.
 *
 * Most collations go first by a weight for each character, which "a" shares with
 * "A".  Where such weights differ they nearly always give the collation's answer, in
 * a fraction of the time.  But Czech has "ch", say, so an order that was reached with
 * them must be checked.
 */
#ifndef HAUL_WEIGHTS_H
#define HAUL_WEIGHTS_H

#include "utils/sortsupport.h"

#define HAUL_WEIGHT_UNKNOWN 0
#define HAUL_WEIGHT_IGNORED 255

/* Returns a weight for each byte. */
extern uint8 *haul_weights_learn(SortSupport support);

/* Returns 0 if the weights leave it open. */
extern int haul_weights_compare(const uint8 *weights, const char *a, int a_length,
								const char *b, int b_length);

/*
 * Gets eight weights, after "depth" times as many.  False if they would tell nothing.
 */
extern bool haul_weights_word(const uint8 *weights, const char *string, int length,
							  int depth, uint64 *word);

#endif /* HAUL_WEIGHTS_H */
