/*
 * array.c
 *		Native parsers for arrays of one dimension, with no NULLs and no escapes.
 *
 * Their state is the codec of the elements, which are laid out as in a tuple that
 * has no short varlena headers.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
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

/* Where an array is put together: clear of any header that the value may get. */
static inline ArrayType *
draft_after(const char *out)
{
	return (ArrayType *) (MAXALIGN(out) + MAXIMUM_ALIGNOF);
}

/* Its elements end at "data". */
static inline char *
settle(const HaulCodec *codec, char *out, char *data, int count, Datum *value)
{
	const ArrayState *state = codec->state;
	ArrayType *draft = draft_after(out);

	memset(data, 0, MAXIMUM_ALIGNOF);
	data = (char *) att_align_nominal(data, state->element.alignment);
	*draft = (ArrayType){.ndim = 1, .elemtype = state->element_type};
	ARR_DIMS(draft)[0] = count;
	ARR_LBOUND(draft)[0] = 1;
	return haul_settle_varlena(codec, out, VARDATA(draft), data, value);
}

HAUL_PARSER(haul_parse_array)
{
	const ArrayState *state = codec->state;
	const char *end = text + len - 1;

	char *data = (char *) draft_after(out) + ARR_OVERHEAD_NONULLS(1);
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
	return settle(codec, out, data, count, value);
}

/* Their receive functions take any bytes of the right length, or any text. */
bool
haul_array_is_plainly_sent(const HaulCodec *codec)
{
	const ArrayState *state = codec->state;

	if (codec->parse != haul_parse_array || codec->typmod >= 0)
		return false;

	switch (state->element_type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
			return state->element.by_value;
		default:
			return state->element_type == TEXTOID || state->element_type == VARCHAROID;
	}
}

static inline uint32
take_word(const char **at)
{
	*at += sizeof(uint32);
	return (uint32) haul_sent_number(*at - sizeof(uint32), sizeof(uint32));
}

/*
 * Five words (dimensions, flags, the elements' type, their count and the lower bound),
 * and then each element after its length.  Only ASCII is the same in any encoding.
 */
HAUL_PARSER(haul_parse_sent_array)
{
	const ArrayState *state = codec->state;
	const HaulCodec *element = &state->element;
	const char *end = text + len;
	char *data = (char *) draft_after(out) + ARR_OVERHEAD_NONULLS(1);
	uint32 count;

	if (len < 5 * (int) sizeof(uint32) || take_word(&text) != 1 ||
		take_word(&text) != 0 || take_word(&text) != state->element_type)
		return NULL;
	count = take_word(&text);
	if (count == 0 || take_word(&text) != 1)
		return NULL;

	for (uint32 i = 0; i < count; i++)
	{
		int size = (int32) take_word(&text);
		Datum unused;

		if (size < 0 || size > end - text ||
			(element->by_value ? size != element->length : !haul_is_ascii(text, size)))
			return NULL;

		if (element->by_value)
		{
			store_att_byval(data, (Datum) haul_sent_number(text, size), size);
			data += size;
		}
		else
			data = haul_copy_padded(haul_begin_varlena(element, data, size, &unused),
									text, size);
		text += size;
	}
	return text == end ? settle(codec, out, data, (int) count, value) : NULL;
}
