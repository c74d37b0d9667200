/*
 * jsonb.c
 *		Native parsers for jsonb and json.
 *
 * The stored form (see utils/jsonb.h) puts a container's size and its sorted
 * keys before its values, so there are two passes.  The first checks the text
 * and lists its items in a flat array; the second writes them out.  Neither
 * allocates memory per item, which is where the input function spends its time.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/jsonb.h"

#include "value/parsers.h"

/* Anything past these limits is left to the input function. */
#define MAX_DEPTH 64
#define MAX_NUMBER_LEN 64
#define MAX_ITEMS (64 * 1024)

#define INSERTION_SORT_LIMIT 32

/* In the array, a container is followed by its items, and a key by its value. */
typedef struct JsonItem
{
	JEntry type; /* JENTRY_IS* */
	bool is_object;
	int len;  /* of a scalar's text, or a container's elements or pairs */
	int size; /* items in all, this one included */
	const char *text;
} JsonItem;

typedef struct Workspace
{
	JsonItem items[MAX_ITEMS];
	const JsonItem *keys[MAX_ITEMS / 2];			 /* of the objects being written */
	char strings[MAX_ITEMS * 2 + HAUL_TEXT_PADDING]; /* those that had escapes */
} Workspace;

typedef struct Scanner
{
	const char *end;
	JsonItem *next_item;
	const JsonItem *items_end;
	char *next_string;
	const char *strings_end;
} Scanner;

/* Each scan_* function returns where the text goes on, or NULL to decline. */

static inline const char *
skip_space(const char *text, const char *end)
{
	while (text < end && (uint8) *text <= ' ' &&
		   (*text == ' ' || *text == '\n' || *text == '\t' || *text == '\r'))
		text++;
	return text;
}

/* Finds the next quote, backslash or control character, or else end. */
static inline const char *
skip_plain_text(const char *text, const char *end)
{
	for (; text < end; text += 8)
	{
		uint64 word = haul_word_load(text);
		uint64 found = haul_word_equal(word, '"') | haul_word_equal(word, '\\') |
					   haul_word_below(word, ' ');

		if (found != 0)
			return Min(text + haul_word_first_marked(found), end);
	}
	return end;
}

static bool
scan_code_unit(const char *text, const char *end, pg_wchar *unit)
{
	uint8 bytes[2];

	if (end - text < 6 || text[0] != '\\' || text[1] != 'u' ||
		!haul_hex_decode(text + 2, 2, (char *) bytes))
		return false;
	*unit = bytes[0] << 8 | bytes[1];
	return true;
}

/* Decodes the escape at text, and advances *out past the result. */
static const char *
scan_escape(const char *text, const char *end, char **out)
{
	static const char letters[] = "\"\\/bfnrt";
	static const char meanings[] = "\"\\/\b\f\n\r\t";
	const char *letter;
	pg_wchar code;
	pg_wchar second;

	if (end - text >= 2 && (letter = strchr(letters, text[1])) != NULL)
	{
		*(*out)++ = meanings[letter - letters];
		return text + 2;
	}

	if (!scan_code_unit(text, end, &code) || code == 0 ||
		is_utf16_surrogate_second(code) ||
		(code > 0x7F && GetDatabaseEncoding() != PG_UTF8))
		return NULL;
	text += 6;

	if (is_utf16_surrogate_first(code))
	{
		if (!scan_code_unit(text, end, &second) || !is_utf16_surrogate_second(second))
			return NULL;
		code = surrogate_pair_to_codepoint(code, second);
		text += 6;
	}

	unicode_to_utf8(code, (unsigned char *) *out);
	*out += pg_utf_mblen((unsigned char *) *out);
	return text;
}

static const char *
scan_escaped_string(Scanner *scanner, const char *text, JsonItem *item)
{
	char *out = scanner->next_string;

	for (;;)
	{
		const char *stop = skip_plain_text(text, scanner->end);

		if (stop == scanner->end ||
			stop - text + MAX_MULTIBYTE_CHAR_LEN > scanner->strings_end - out)
			return NULL;
		memcpy(out, text, stop - text);
		out += stop - text;

		if (*stop == '"')
		{
			item->text = scanner->next_string;
			item->len = (int) (out - scanner->next_string);
			scanner->next_string = out;
			return stop + 1;
		}
		if (*stop != '\\' || (text = scan_escape(stop, scanner->end, &out)) == NULL)
			return NULL;
	}
}

/* The text begins after the opening quote. */
static inline const char *
scan_string(Scanner *scanner, const char *text, JsonItem *item)
{
	const char *stop = skip_plain_text(text, scanner->end);

	item->type = JENTRY_ISSTRING;
	item->size = 1;
	if (unlikely(stop == scanner->end || *stop != '"'))
		return scan_escaped_string(scanner, text, item);

	item->text = text;
	item->len = (int) (stop - text);
	return stop + 1;
}

/* An exponent is left unread, and so declined by whoever looks at what follows. */
static inline const char *
scan_number(const char *text, const char *end, JsonItem *item)
{
	HaulDecimal number;
	const char *stop = haul_digits_scan_decimal(text, end, &number);

	if (number.whole_len == 0 || (number.whole_len > 1 && number.whole[0] == '0') ||
		stop[-1] == '.' || stop - text > MAX_NUMBER_LEN)
		return NULL;

	item->type = JENTRY_ISNUMERIC;
	item->text = text;
	item->len = (int) (stop - text);
	return stop;
}

static inline const char *
scan_word(const char *text, const char *end, const char *word, JEntry type,
		  JsonItem *item)
{
	int len = (int) strlen(word);

	item->type = type;
	return end - text >= len && memcmp(text, word, len) == 0 ? text + len : NULL;
}

static const char *scan_container(Scanner *scanner, const char *text, JsonItem *item,
								  int depth);

/* Also skips the space on both sides. */
static pg_attribute_always_inline const char *
scan_value(Scanner *scanner, const char *text, int depth)
{
	const char *end = scanner->end;
	JsonItem *item = scanner->next_item++;

	text = skip_space(text, end);
	if (text == end || item >= scanner->items_end)
		return NULL;

	item->size = 1;
	switch (*text)
	{
		case '"':
			text = scan_string(scanner, text + 1, item);
			break;
		case '{':
		case '[':
			text = scan_container(scanner, text, item, depth + 1);
			break;
		case 't':
			text = scan_word(text, end, "true", JENTRY_ISBOOL_TRUE, item);
			break;
		case 'f':
			text = scan_word(text, end, "false", JENTRY_ISBOOL_FALSE, item);
			break;
		case 'n':
			text = scan_word(text, end, "null", JENTRY_ISNULL, item);
			break;
		default:
			text = scan_number(text, end, item);
			break;
	}
	return text != NULL ? skip_space(text, end) : NULL;
}

/* Reads a key and the colon after it. */
static inline const char *
scan_key(Scanner *scanner, const char *text)
{
	const char *end = scanner->end;
	JsonItem *item = scanner->next_item++;

	text = skip_space(text, end);
	if (text == end || *text != '"' || item >= scanner->items_end ||
		(text = scan_string(scanner, text + 1, item)) == NULL)
		return NULL;

	text = skip_space(text, end);
	return text < end && *text == ':' ? text + 1 : NULL;
}

static const char *
scan_container(Scanner *scanner, const char *text, JsonItem *item, int depth)
{
	const char *end = scanner->end;
	bool is_object = *text == '{';
	char closer = is_object ? '}' : ']';
	int count = 0;

	if (depth > MAX_DEPTH)
		return NULL;

	text = skip_space(text + 1, end);
	if (text == end || *text != closer)
	{
		for (;; text++)
		{
			if (is_object && (text = scan_key(scanner, text)) == NULL)
				return NULL;
			text = scan_value(scanner, text, depth);
			if (text == NULL || text == end)
				return NULL;
			count++;
			if (*text != ',')
				break;
		}
		if (*text != closer)
			return NULL;
	}

	item->type = JENTRY_ISCONTAINER;
	item->is_object = is_object;
	item->len = count;
	item->size = (int) (scanner->next_item - item);
	return text + 1;
}

/* Shorter keys come first; keys of one length go by their bytes. */
static inline int
compare_keys(const JsonItem *a, const JsonItem *b)
{
	if (a->len != b->len)
		return a->len - b->len;
	if (a->len > 0 && a->text[0] != b->text[0])
		return (uint8) a->text[0] - (uint8) b->text[0];
	return memcmp(a->text, b->text, a->len);
}

static int
compare_keys_then_places(const void *a, const void *b)
{
	const JsonItem *first = *(const JsonItem *const *) a;
	const JsonItem *second = *(const JsonItem *const *) b;
	int order = compare_keys(first, second);

	return order != 0 ? order : (int) (first - second);
}

/* Lists an object's keys in stored order, keeping the last of equal ones. */
static int
sort_keys(const JsonItem *object, const JsonItem **keys)
{
	const JsonItem *key = object + 1;
	bool few = object->len <= INSERTION_SORT_LIMIT;
	int count = 0;

	for (int i = 0; i < object->len; i++, key += 1 + key[1].size)
	{
		int place = i;

		for (; few && place > 0 && compare_keys(keys[place - 1], key) > 0; place--)
			keys[place] = keys[place - 1];
		keys[place] = key;
	}
	if (!few)
		qsort(keys, object->len, sizeof(const JsonItem *), compare_keys_then_places);

	for (int i = 0; i < object->len; i++)
	{
		if (i + 1 == object->len || compare_keys(keys[i], keys[i + 1]) != 0)
			keys[count++] = keys[i];
	}
	return count;
}

static char *write_container(const JsonItem *container, uint32 flags,
							 const JsonItem **keys, char *out);

/* Returns the end of what was written, or NULL to decline. */
static pg_attribute_always_inline char *
write_item(const JsonItem *item, const JsonItem **keys, char *out)
{
	HaulDecimal number;
	char *end;

	switch (item->type)
	{
		case JENTRY_ISSTRING:
			return haul_copy_padded(out, item->text, item->len);
		case JENTRY_ISNUMERIC:
			out = haul_align(out, sizeof(int32));
			haul_digits_scan_decimal(item->text, item->text + item->len, &number);
			end = haul_numeric_write(&number, out + VARHDRSZ);
			if (end != NULL)
				SET_VARSIZE(out, end - out);
			return end;
		case JENTRY_ISCONTAINER:
			return write_container(item, item->is_object ? JB_FOBJECT : JB_FARRAY, keys,
								   haul_align(out, sizeof(int32)));
		default:
			return out;
	}
}

static char *
write_container(const JsonItem *container, uint32 flags, const JsonItem **keys,
				char *out)
{
	bool is_object = container->is_object;
	int count = is_object ? sort_keys(container, keys) : container->len;
	int nentries = is_object ? 2 * count : count;
	JsonbContainer *header = (JsonbContainer *) out;
	char *data = (char *) &header->children[nentries];
	const JsonItem *element = container + 1;

	header->header = flags | count;
	out = data;
	for (int i = 0; i < nentries; i++)
	{
		const JsonItem *item;
		char *start = out;

		if (is_object)
			item = i < count ? keys[i] : keys[i - count] + 1;
		else
		{
			item = element;
			element += element->size;
		}

		out = write_item(item, is_object ? keys + count : keys, out);
		if (out == NULL)
			return NULL;
		header->children[i] =
			item->type |
			(i % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | (out - data) : out - start);
	}
	return out;
}

void *
haul_jsonb_prepare(void)
{
	/* One parse runs at a time, so all columns share it; few pages get touched. */
	static Workspace workspace;

	return &workspace;
}

/* Lists the items from space->items[1] on; returns false to decline. */
static bool
scan_document(Workspace *space, const char *text, int len)
{
	Scanner scanner = {.end = text + len,
					   .next_item = &space->items[1],
					   .items_end = space->items + MAX_ITEMS - 1,
					   .next_string = space->strings,
					   .strings_end =
						   space->strings + sizeof(space->strings) - HAUL_TEXT_PADDING};

	return scan_value(&scanner, text, 0) == text + len;
}

/* json is stored as its text, and accepts all that jsonb does. */
HAUL_PARSER(haul_parse_json)
{
	if (!scan_document(codec->state, text, len))
		return NULL;
	return haul_copy_padded(haul_begin_varlena(codec, out, len, value), text, len);
}

HAUL_PARSER(haul_parse_jsonb)
{
	Workspace *space = codec->state;
	const JsonItem *root = &space->items[1];
	char *draft = (char *) INTALIGN(out) + 2 * VARHDRSZ; /* clear of any header */
	char *end;

	if (!scan_document(space, text, len))
		return NULL;

	if (root->type == JENTRY_ISCONTAINER)
		end = write_item(root, space->keys, draft);
	else
	{
		/* A lone scalar is stored as an array of one. */
		space->items[0] = (JsonItem){.len = 1};
		end = write_container(&space->items[0], JB_FARRAY | JB_FSCALAR, space->keys,
							  draft);
	}
	return end != NULL ? haul_settle_varlena(codec, out, draft, end, value) : NULL;
}
