/*
 * weights.c
 *		Guess how a collation orders strings, from how it orders ASCII characters.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "index/weights.h"

#define FIRST_PRINTABLE ((char) ' ')
#define LAST_PRINTABLE ((char) '~')

/* Each word takes a walk from the start of the string. */
#define MAX_DEPTH 8

#define END_OF_STRING (-1)

static int
compare(SortSupport support, const char *a, const char *b)
{
	text *first = cstring_to_text(a);
	text *second = cstring_to_text(b);
	int result =
		support->comparator(PointerGetDatum(first), PointerGetDatum(second), support);

	pfree(first);
	pfree(second);
	return result;
}

/* With a letter after it, since a trailing space may not count. */
static int
compare_characters(const void *a, const void *b, void *support)
{
	return compare(support, (char[]){*(const char *) a, 'a', '\0'},
				   (char[]){*(const char *) b, 'a', '\0'});
}

/* Is it passed over at first, as punctuation is in some collations? */
static bool
is_ignored(SortSupport support, char character)
{
	return compare(support, (char[]){character, 'b', '\0'}, "a") > 0 &&
		   compare(support, (char[]){character, 'a', '\0'}, "b") < 0 &&
		   compare(support, (char[]){character, 'z', '\0'}, "y") > 0;
}

/* Can what follows outweigh the difference between the two? */
static bool
weigh_the_same(SortSupport support, char lesser, char greater)
{
	return compare(support, (char[]){lesser, 'b', '\0'}, (char[]){greater, 'a', '\0'}) >
		   0;
}

uint8 *
haul_weights_learn(SortSupport support)
{
	uint8 *weights = palloc0(PG_UINT8_MAX + 1);
	char sorted[LAST_PRINTABLE - FIRST_PRINTABLE + 1];
	int count = 0;

	for (char character = FIRST_PRINTABLE; character <= LAST_PRINTABLE; character++)
	{
		if (is_ignored(support, character))
			weights[(uint8) character] = HAUL_WEIGHT_IGNORED;
		else
			sorted[count++] = character;
	}
	qsort_arg(sorted, count, 1, compare_characters, support);

	for (int i = 0, weight = 0; i < count; i++)
	{
		weight += i == 0 || !weigh_the_same(support, sorted[i - 1], sorted[i]);
		weights[(uint8) sorted[i]] = weight;
	}
	return weights;
}

static inline int
next_weight(const uint8 *weights, const char **next, const char *end)
{
	while (*next < end)
	{
		uint8 weight = weights[(uint8) * (*next)++];

		if (weight != HAUL_WEIGHT_IGNORED)
			return weight;
	}
	return END_OF_STRING;
}

int
haul_weights_compare(const uint8 *weights, const char *a, int a_length, const char *b,
					 int b_length)
{
	const char *a_end = a + a_length;
	const char *b_end = b + b_length;

	for (; a < a_end && b < b_end && *a == *b; a++)
		b++;

	for (;;)
	{
		int a_weight = next_weight(weights, &a, a_end);
		int b_weight = next_weight(weights, &b, b_end);

		if (a_weight == HAUL_WEIGHT_UNKNOWN || b_weight == HAUL_WEIGHT_UNKNOWN)
			return 0;
		if (a_weight != b_weight || a_weight == END_OF_STRING)
			return a_weight - b_weight;
	}
}

bool
haul_weights_word(const uint8 *weights, const char *string, int length, int depth,
				  uint64 *word)
{
	const char *end = string + length;
	uint64 last_eight = 0;

	for (int i = 0; i < (depth + 1) * (int) sizeof(uint64); i++)
	{
		int weight = next_weight(weights, &string, end);

		if (weight == HAUL_WEIGHT_UNKNOWN ||
			(weight == END_OF_STRING && i < depth * (int) sizeof(uint64)))
			return false;
		last_eight = last_eight << BITS_PER_BYTE | Max(weight, 0);
	}
	*word = last_eight;
	return depth <= MAX_DEPTH;
}
