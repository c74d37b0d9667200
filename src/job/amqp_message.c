/*
 * amqp_message.c
 *		Find the id and the body of an AMQP 1.0 message.
 *
 * Proton's decoding is not used.  It keeps only the last of several data sections, can
 * loop for ever on a malformed one, and recurses into lists until the stack is used up.
 * Since a value's code or prefix gives its size, nothing here looks into what it skips.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "job/amqp_message.h"

/* The encodings that matter here. */
typedef enum Code
{
	CODE_DESCRIBED = 0x00,
	CODE_NULL = 0x40,
	CODE_ULONG0 = 0x44,
	CODE_LIST0 = 0x45,
	CODE_ULONG8 = 0x53,
	CODE_INT8 = 0x54,
	CODE_LONG8 = 0x55,
	CODE_INT = 0x71,
	CODE_ULONG = 0x80,
	CODE_LONG = 0x81,
	CODE_UUID = 0x98,

	/* With SIZE_IN_FOUR_BYTES added, these have a longer prefix. */
	CODE_BINARY = 0xa0,
	CODE_STRING = 0xa1,
	CODE_SYMBOL = 0xa3,
	CODE_LIST = 0xc0
} Code;

#define SIZE_IN_FOUR_BYTES 0x10

typedef enum Section
{
	SECTION_HEADER = 0x70,
	SECTION_PROPERTIES = 0x73,
	SECTION_DATA = 0x75,
	SECTION_SEQUENCE,
	SECTION_VALUE,
	SECTION_FOOTER
} Section;

/* A section is marked by its number, or by one of these, from SECTION_HEADER on. */
static const char *const section_names[] = {"amqp:header:list",
											"amqp:delivery-annotations:map",
											"amqp:message-annotations:map",
											"amqp:properties:list",
											"amqp:application-properties:map",
											"amqp:data:binary",
											"amqp:amqp-sequence:list",
											"amqp:amqp-value:*",
											"amqp:footer:map"};

/* An encoded value's contents, or the whole message. */
typedef struct Value
{
	const char *bytes;
	Size size;
	const char *queue;
	Code code;
	int prefix_size;
} Value;

static void __attribute__((noreturn)) report_malformed(const Value *value)
{
	ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("a message on \"%s\" is malformed", value->queue),
					errhint("Remove it with the broker's tools.")));
}

static Value
take_bytes(Value *from, Size size)
{
	Value taken = {from->bytes, size, from->queue};

	if (size > from->size)
		report_malformed(from);
	from->bytes += size;
	from->size -= size;
	return taken;
}

static uint64
number_in(Value value)
{
	uint64 number = 0;

	for (Size i = 0; i < value.size; i++)
		number = number << BITS_PER_BYTE | (uint8) value.bytes[i];
	return number;
}

/* Of a described value, this takes only the mark.  Its descriptor comes next. */
static Value
take_value(Value *from)
{
	int code = (int) number_in(take_bytes(from, 1));
	int prefix_size = 0;
	Size size = 0;
	Value value;

	if (code >= CODE_BINARY)
	{
		prefix_size = code & SIZE_IN_FOUR_BYTES ? 4 : 1;
		size = number_in(take_bytes(from, prefix_size));
		code &= ~SIZE_IN_FOUR_BYTES;
	}
	else if (code >= CODE_NULL)
	{
		/* The high half of the code doubles it, from none to 16 bytes. */
		size = (1 << ((code - CODE_NULL) >> 4)) / 2;
	}
	else if (code != CODE_DESCRIBED)
		report_malformed(from);

	value = take_bytes(from, size);
	value.code = code;
	value.prefix_size = prefix_size;
	return value;
}

static Section
take_section_mark(Value *from)
{
	Value descriptor;

	if (take_value(from).code != CODE_DESCRIBED)
		report_malformed(from);
	descriptor = take_value(from);

	for (Section section = SECTION_HEADER; section <= SECTION_FOOTER; section++)
	{
		const char *name = section_names[section - SECTION_HEADER];

		if (descriptor.code == CODE_SYMBOL ?
				descriptor.size == strlen(name) &&
					memcmp(descriptor.bytes, name, descriptor.size) == 0 :
				(descriptor.code == CODE_ULONG8 || descriptor.code == CODE_ULONG) &&
					number_in(descriptor) == section)
			return section;
	}
	report_malformed(from);
}

static char *
spell_bytes(const char *prefix, Value id)
{
	char *digits = palloc0(2 * id.size + 1);

	hex_encode(id.bytes, id.size, digits);
	return id.size > 0 ? psprintf("%s%s", prefix, digits) : NULL;
}

static char *
spell_text(Value id)
{
	bool is_plain = id.size > 0 && id.bytes[0] != '#';

	for (Size i = 0; is_plain && i < id.size; i++)
		is_plain = id.bytes[i] >= ' ' && id.bytes[i] <= '~';
	return is_plain ? pnstrdup(id.bytes, id.size) : spell_bytes("#text:", id);
}

static char *
spell_number(Value id)
{
	return psprintf("#" UINT64_FORMAT, number_in(id));
}

/* Two that differ are spelled differently. */
static char *
spell_id(Value id)
{
	switch (id.code)
	{
		case CODE_STRING:
			return spell_text(id);
		case CODE_BINARY:
			return spell_bytes("#binary:", id);
		case CODE_UUID:
			return spell_bytes("#uuid:", id);
		case CODE_ULONG0:
		case CODE_ULONG8:
		case CODE_ULONG:
			return spell_number(id);

		/* The standard has no signed ids, but some clients send them. */
		case CODE_INT8:
		case CODE_LONG8:
		case CODE_INT:
		case CODE_LONG:
			return IS_HIGHBIT_SET(id.bytes[0]) ? NULL : spell_number(id);
		default:
			return NULL;
	}
}

/* It is the first of the properties. */
static char *
find_id(Value properties)
{
	if (properties.code == CODE_LIST0)
		return NULL;
	if (properties.code != CODE_LIST)
		report_malformed(&properties);
	if (number_in(take_bytes(&properties, properties.prefix_size)) == 0)
		return NULL;
	return spell_id(take_value(&properties));
}

static void
add_to_body(HaulMessage *message, Value part)
{
	if (part.code != CODE_NULL && part.code != CODE_BINARY && part.code != CODE_STRING)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("message %s holds neither text nor bytes",
							   message->id != NULL ? message->id : "with no id"),
						errhint("Remove it from \"%s\".", part.queue)));
	appendBinaryStringInfo(&message->body, part.bytes, (int) part.size);
	message->nsections++;
}

HaulMessage *
haul_amqp_message_read(const char *encoded, Size size, const char *queue)
{
	HaulMessage *message = palloc(sizeof(HaulMessage));
	Value rest = {encoded, size, queue};

	*message = (HaulMessage){.body = {palloc(size + 1), 0, (int) size + 1}};
	do
	{
		Section section = take_section_mark(&rest);
		Value contents = take_value(&rest);

		CHECK_FOR_INTERRUPTS();
		if (section == SECTION_PROPERTIES)
			message->id = find_id(contents);
		else if (section >= SECTION_DATA && section <= SECTION_VALUE)
			add_to_body(message, contents);
	} while (rest.size > 0);
	return message;
}
