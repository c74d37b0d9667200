/*
 * print_container.c
 *		Native printers for jsonb and for arrays of one dimension.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/json.h"
#include "utils/jsonb.h"

#include "value/printers.h"

/* Quicker than the server's functions, for the few bytes that come at a time here. */
static inline char *
reserve(StringInfo text, int size)
{
	if (unlikely(text->maxlen - text->len <= size))
		enlargeStringInfo(text, size);
	return text->data + text->len;
}

static inline void
append(StringInfo text, const char *bytes, int len)
{
	memcpy(reserve(text, len), bytes, len);
	text->len += len;
}

static void
append_json_string(StringInfo text, const char *string, int len)
{
	char *out = reserve(text, len + 2 + (int) sizeof(uint64));
	uint64 marks = 0;

	*out++ = '"';
	memcpy(out, string, len);
	haul_word_store(out + len, HAUL_EACH_BYTE(' '));
	for (int i = 0; i < len; i += 8)
	{
		uint64 word = haul_word_load(out + i);

		marks |= haul_word_below(word, ' ') | haul_word_equal(word, '"') |
				 haul_word_equal(word, '\\');
	}
	out[len] = '"';

	if (likely(marks == 0))
		text->len += len + 2;
	else
		escape_json(text, pnstrdup(string, len));
}

static bool append_container(StringInfo text, const JsonbContainer *container);

/* Its data starts at *offset, which moves to the next entry's. */
static pg_attribute_always_inline bool
append_entry(StringInfo text, JEntry entry, const char *data, uint32 *offset)
{
	uint32 start = *offset;

	JBE_ADVANCE_OFFSET(*offset, entry);
	if (JBE_ISSTRING(entry))
		append_json_string(text, data + start, (int) (*offset - start));
	else if (JBE_ISNUMERIC(entry))
	{
		char *end = haul_print_numeric(NULL, PointerGetDatum(data + INTALIGN(start)),
									   reserve(text, HAUL_PRINT_ROOM));

		if (end == NULL)
			return false;
		text->len = (int) (end - text->data);
	}
	else if (JBE_ISCONTAINER(entry))
		return append_container(text,
								(const JsonbContainer *) (data + INTALIGN(start)));
	else if (JBE_ISBOOL_FALSE(entry))
		append(text, "false", 5);
	else
		append(text, JBE_ISNULL(entry) ? "null" : "true", 4);
	return true;
}

/* An object has all its keys first, and then all its values. */
static bool
append_container(StringInfo text, const JsonbContainer *container)
{
	int count = (int) JsonContainerSize(container);
	int nkeys = JsonContainerIsObject(container) ? count : 0;
	const char *data = (const char *) &container->children[nkeys + count];
	const char *brackets = JsonContainerIsObject(container) ? "{}" : "[]";
	uint32 key_offset = 0;
	uint32 offset = getJsonbOffset(container, nkeys);

	check_stack_depth();
	if (JsonContainerIsScalar(container))
		return append_entry(text, container->children[0], data, &offset);

	append(text, brackets, 1);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			append(text, ", ", 2);
		if (nkeys > 0)
		{
			append_entry(text, container->children[i], data, &key_offset);
			append(text, ": ", 2);
		}
		if (!append_entry(text, container->children[nkeys + i], data, &offset))
			return false;
	}
	append(text, brackets + 1, 1);
	return true;
}

bool
haul_print_jsonb(HaulPrinter *printer, Datum value)
{
	return append_container(&printer->text, &DatumGetJsonbP(value)->root);
}

static void
append_element(StringInfo text, HaulField element)
{
	static const bool needs_quotes[256] = {
		['"'] = true,  ['\\'] = true, ['{'] = true,	 ['}'] = true,
		[','] = true,  [' '] = true,  ['\t'] = true, ['\n'] = true,
		['\r'] = true, ['\v'] = true, ['\f'] = true};
	bool quoted = element.len == 0 ||
				  (element.len == 4 && pg_strncasecmp(element.data, "NULL", 4) == 0);

	for (int i = 0; i < element.len; i++)
		quoted |= needs_quotes[(uint8) element.data[i]];
	if (!quoted)
	{
		append(text, element.data, element.len);
		return;
	}

	append(text, "\"", 1);
	for (int i = 0; i < element.len; i++)
	{
		if (element.data[i] == '"' || element.data[i] == '\\')
			append(text, "\\", 1);
		append(text, &element.data[i], 1);
	}
	append(text, "\"", 1);
}

typedef union ShortArray
{
	double alignment;
	char bytes[VARHDRSZ + VARATT_SHORT_MAX];
} ShortArray;

/* One with a short header is not aligned, and the server would allocate a copy. */
static inline ArrayType *
open_array(Datum value, ShortArray *room)
{
	const char *bytes = DatumGetPointer(value);
	Size len;

	if (!VARATT_IS_SHORT(bytes) || VARATT_IS_EXTERNAL(bytes))
		return DatumGetArrayTypeP(value);

	len = VARSIZE_SHORT(bytes) - VARHDRSZ_SHORT;
	SET_VARSIZE(room->bytes, VARHDRSZ + len);
	memcpy(room->bytes + VARHDRSZ, VARDATA_SHORT(bytes), len);
	return (ArrayType *) room->bytes;
}

/* Its state is the printer of the elements. */
bool
haul_print_array(HaulPrinter *printer, Datum value)
{
	HaulPrinter *element = printer->state;
	ShortArray room;
	ArrayType *array = open_array(value, &room);
	StringInfo text = &printer->text;
	const bits8 *present = ARR_NULLBITMAP(array);
	char *at = ARR_DATA_PTR(array);

	if (ARR_NDIM(array) != 1 || ARR_LBOUND(array)[0] != 1)
		return false;

	for (int i = 0; i < ARR_DIMS(array)[0]; i++)
	{
		CHECK_FOR_INTERRUPTS();
		append(text, i == 0 ? "{" : ",", 1);
		if (present != NULL && att_isnull(i, present))
		{
			append(text, "NULL", 4);
			continue;
		}
		append_element(text, haul_printer_text(element, fetch_att(at, element->by_value,
																  element->length)));
		at = att_addlength_pointer(at, element->length, at);
		at = (char *) att_align_nominal(at, element->alignment);
	}
	append(text, "}", 1);
	return ARR_DIMS(array)[0] > 0;
}
