/*
 * array.c
 *		Native parser for arrays of one dimension, with no NULLs and no escapes.
 *
 * Its state is the codec of the elements, which are laid out as in a tuple that
 * has no short varlena headers.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "utils/array.h"

#include "value/parsers.h"

typedef struct ArrayState
{
	Oid element_type;
	HaulCodec element;
} ArrayState;

void *
haul_array_prepare(Oid element_type, const HaulCodec *element)
{
	ArrayState *state = palloc(sizeof(ArrayState));

	state->element_type = element_type;
	state->element = *element;
	return state;
}

/* Finds the first byte that means anything to an array, or else end. */
static inline const char *
skip_plain(const char *text, const char *end, bool quoted)
{
	for (; text < end; text += 8)
	{
		uint64 word = haul_word_load(text);
		uint64 found = haul_word_equal(word, '"') | haul_word_equal(word, '\\');

		if (!quoted)
			found |= haul_word_equal(word, ',') | haul_word_equal(word, '{') |
					 haul_word_equal(word, '}') | haul_word_below(word, ' ' + 1);
		if (found != 0)
			return Min(text + haul_word_first_marked(found), end);
	}
	return end;
}

/* Returns where the element ends, or NULL to decline.  "end" is the closing brace. */
static inline const char *
scan_element(const char *text, const char *end, HaulField *element)
{
	bool quoted = *text == '"';
	const char *stop = skip_plain(text + quoted, end, quoted);

	*element = (HaulField){.data = text + quoted, .len = (int) (stop - text - quoted)};
	if (quoted)
		return *stop == '"' ? stop + 1 : NULL;
	if (element->len == 0 ||
		(element->len == 4 && pg_strncasecmp(text, "NULL", 4) == 0))
		return NULL;
	return stop;
}

HAUL_PARSER(haul_parse_array)
{
	const ArrayState *state = codec->state;
	const char *end = text + len - 1;

	/* Clear of any header that the value may get. */
	ArrayType *draft = (ArrayType *) (MAXALIGN(out) + MAXIMUM_ALIGNOF);
	char *data = (char *) draft + ARR_OVERHEAD_NONULLS(1);
	HaulField element;
	Datum unused;
	HaulCells cell = {.fields = &element, .values = &unused, .ends = &data};
	int count = 0;

	if (len <= 2 || text[0] != '{' || *end != '}')
		return NULL;

	for (; text < end; count++)
	{
		text = scan_element(text + 1, end, &element);
		if (text == NULL || (text < end && *text != ',') ||
			state->element.parse(&state->element, 1, &cell) != 0)
			return NULL;
	}
	memset(data, 0, MAXIMUM_ALIGNOF);
	data = (char *) att_align_nominal(data, state->element.alignment);

	*draft = (ArrayType){.ndim = 1, .elemtype = state->element_type};
	ARR_DIMS(draft)[0] = count;
	ARR_LBOUND(draft)[0] = 1;
	return haul_settle_varlena(codec, out, VARDATA(draft), data, value);
}
