/*
 * debezium.c
 *		Read Debezium's change events, with or without their schema.
 *
 * Dates and times come as counts since 1970, and decimals and bytes in base 64.  A
 * schema says which is which.  Without one the column's type does, and an option
 * settles whatever that leaves open.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "common/md5.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "common/arguments.h"
#include "common/bits.h"
#include "common/compat.h"
#include "feed/debezium.h"

#define UNIX_EPOCH_DAYS (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE)
#define UNIX_EPOCH_MICROSECONDS (UNIX_EPOCH_DAYS * USECS_PER_DAY)

/* What the JDBC driver has for infinite timestamps, which Debezium passes on. */
#define JDBC_INFINITY INT64CONST(9223372036825200000)
#define JDBC_MINUS_INFINITY INT64CONST(-9223372036832400000)

/* Infinite dates, whose count of days has wrapped around. */
#define WRAPPED_INFINITY ((int64) PG_INT32_MIN - UNIX_EPOCH_DAYS - 1)
#define WRAPPED_MINUS_INFINITY ((int64) PG_INT32_MIN - UNIX_EPOCH_DAYS)

/* Enough for the most digits that a numeric column can be declared with. */
#define MAX_DECIMAL_BYTES 1024

/* The schemas of so many tables are kept ready. */
#define MAX_SCHEMAS 64

typedef struct Logical
{
	const char *name;
	Oid type;
	HaulTimeUnit unit;
} Logical;

static const Logical logicals[] = {
	{"io.debezium.time.Date", DATEOID},
	{"io.debezium.time.Time", TIMEOID, HAUL_TIME_MILLISECONDS},
	{"io.debezium.time.MicroTime", TIMEOID, HAUL_TIME_MICROSECONDS},
	{"io.debezium.time.NanoTime", TIMEOID, HAUL_TIME_NANOSECONDS},
	{"io.debezium.time.Timestamp", TIMESTAMPOID, HAUL_TIME_MILLISECONDS},
	{"io.debezium.time.MicroTimestamp", TIMESTAMPOID, HAUL_TIME_MICROSECONDS},
	{"io.debezium.time.NanoTimestamp", TIMESTAMPOID, HAUL_TIME_NANOSECONDS},
	{"io.debezium.time.MicroDuration", INTERVALOID, HAUL_TIME_MICROSECONDS},
	{"io.debezium.time.NanoDuration", INTERVALOID, HAUL_TIME_NANOSECONDS},
	{"io.debezium.time.ZonedTimestamp", TIMESTAMPTZOID},
	{"io.debezium.data.VariableScaleDecimal", NUMERICOID},
	{"io.debezium.data.Bits", VARBITOID},
	{"io.debezium.data.Json", JSONBOID},
	{"io.debezium.data.Uuid", UUIDOID},
	{"io.debezium.data.geometry.Point", POINTOID},
	{"org.apache.kafka.connect.data.Date", DATEOID},
	{"org.apache.kafka.connect.data.Time", TIMEOID, HAUL_TIME_MILLISECONDS},
	{"org.apache.kafka.connect.data.Timestamp", TIMESTAMPOID, HAUL_TIME_MILLISECONDS},
	{"org.apache.kafka.connect.data.Decimal", NUMERICOID},
	{"bytes", BYTEAOID},
	{"boolean", BOOLOID},
	{"int8", INT2OID},
	{"int16", INT2OID},
	{"int32", INT4OID},
	{"int64", INT8OID},
	{"float", FLOAT4OID},
	{"double", FLOAT8OID},
};

typedef struct Meaning
{
	Oid type;
	HaulTimeUnit unit;
	int size; /* a decimal's scale, or the number of bits */
} Meaning;

typedef struct SchemaField
{
	const HaulJson *name;
	Meaning meaning;
	bool is_array;
} SchemaField;

typedef struct Schema
{
	char *prefix; /* of a line, up to its payload */
	int prefix_len;
	List *fields;
} Schema;

struct HaulDebezium
{
	const HaulFeedOptions *options;
	MemoryContext memory;
	List *schemas;
	List *fields; /* those of the last line, if it had a schema */
	List *placeholders;
};

/* Values */

static bytea *
decode_base64(const HaulJson *string)
{
	return DatumGetByteaPP(DirectFunctionCall2(
		binary_decode,
		PointerGetDatum(cstring_to_text_with_len(string->text, string->len)),
		CStringGetTextDatum("base64")));
}

/* It is a big-endian integer in two's complement. */
static char *
spell_decimal(const HaulJson *string, int scale)
{
	bytea *bytes = decode_base64(string);
	Numeric base = int64_to_numeric(256);
	Numeric number = int64_to_numeric(0);

	if (VARSIZE_ANY_EXHDR(bytes) == 0 || VARSIZE_ANY_EXHDR(bytes) > MAX_DECIMAL_BYTES)
		haul_argument_refuse(
			psprintf("a decimal must have between 1 and %d bytes", MAX_DECIMAL_BYTES));
	for (Size i = 0; i < VARSIZE_ANY_EXHDR(bytes); i++)
	{
		int byte =
			i == 0 ? (int8) VARDATA_ANY(bytes)[i] : (uint8) VARDATA_ANY(bytes)[i];

		number = numeric_add_opt_error(numeric_mul_opt_error(number, base, NULL),
									   int64_to_numeric(byte), NULL);
	}
	return DatumGetCString(DirectFunctionCall1(
		numeric_out, DirectFunctionCall3(
						 numeric_in,
						 CStringGetDatum(psprintf("%se%lld", numeric_normalize(number),
												  -(long long) scale)),
						 ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1))));
}

/* The last bit is the lowest of the first byte. */
static char *
spell_bits(const HaulJson *string, int count)
{
	bytea *bytes = decode_base64(string);
	int64 available = (int64) VARSIZE_ANY_EXHDR(bytes) * BITS_PER_BYTE;
	char *text;

	if (count <= 0 || count > MaxAttrSize * BITS_PER_BYTE)
		haul_argument_refuse(
			"Debezium does not say how many bits a value of bit varying has");
	for (int64 bit = count; bit < available; bit++)
	{
		if (haul_bit_is_set(VARDATA_ANY(bytes), bit))
			ereport(ERROR, (errcode(ERRCODE_STRING_DATA_LENGTH_MISMATCH),
							errmsg("the value has more than %d bits", count)));
	}

	text = palloc0(count + 1);
	for (int bit = 0; bit < count; bit++)
		text[count - 1 - bit] =
			bit < available && haul_bit_is_set(VARDATA_ANY(bytes), bit) ? '1' : '0';
	return text;
}

static int64
microseconds_of(int64 count, HaulTimeUnit unit)
{
	int64 result = count;

	if (unit == HAUL_TIME_UNKNOWN)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
			 errmsg("the event has no schema to say what unit the time " INT64_FORMAT
					" is in",
					count),
			 errhint("Set the feed's option \"time_unit\".")));
	if (unit == HAUL_TIME_NANOSECONDS)
		return count / 1000 + (count % 1000) / 500;
	if (unit == HAUL_TIME_MILLISECONDS && pg_mul_s64_overflow(count, 1000, &result))
		ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
						errmsg("the time " INT64_FORMAT " is out of range", count)));
	return result;
}

/* JDBC's values count as microseconds, and in nanoseconds they would not fit. */
static bool
is_infinite(int64 count, HaulTimeUnit unit)
{
	if (unit == HAUL_TIME_NANOSECONDS &&
		(count == PG_INT64_MAX || count == PG_INT64_MIN))
		return true;
	if (unit == HAUL_TIME_MILLISECONDS &&
		(count == JDBC_INFINITY / 1000 || count == JDBC_MINUS_INFINITY / 1000))
		return true;
	return count == JDBC_INFINITY || count == JDBC_MINUS_INFINITY;
}

static Timestamp
timestamp_of(int64 count, HaulTimeUnit unit)
{
	Timestamp result;

	if (is_infinite(count, unit))
		return count > 0 ? DT_NOEND : DT_NOBEGIN;
	if (pg_add_s64_overflow(microseconds_of(count, unit), UNIX_EPOCH_MICROSECONDS,
							&result) ||
		!IS_VALID_TIMESTAMP(result))
		ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
						errmsg("the time " INT64_FORMAT " is out of range", count)));
	return result;
}

static char *
spell_count(int64 count, Meaning meaning)
{
	Datum date = DateADTGetDatum(UNIX_EPOCH_DAYS);

	if (meaning.type == DATEOID &&
		(count == WRAPPED_INFINITY || count == WRAPPED_MINUS_INFINITY))
		return count == WRAPPED_INFINITY ? "infinity" : "-infinity";
	if (meaning.type == DATEOID)
		return JsonEncodeDateTime(
			NULL,
			DirectFunctionCall2(date_pli, date,
								DirectFunctionCall1(int84, Int64GetDatum(count))),
			DATEOID, NULL);
	if (meaning.type == INTERVALOID)
		return psprintf(INT64_FORMAT " microseconds",
						microseconds_of(count, meaning.unit));
	if (meaning.type == TIMEOID)
	{
		count = microseconds_of(count, meaning.unit);
		if (count < 0 || count > USECS_PER_DAY)
			ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
							errmsg("a time of day is out of range")));
		return JsonEncodeDateTime(NULL, TimeADTGetDatum(count), TIMEOID, NULL);
	}
	return JsonEncodeDateTime(NULL,
							  TimestampTzGetDatum(timestamp_of(count, meaning.unit)),
							  TIMESTAMPTZOID, &(int){0});
}

static char *
spell_object(const HaulJson *value, Oid type)
{
	const HaulJson *scale = haul_json_typed_member(value, "scale", HAUL_JSON_NUMBER);
	const HaulJson *bytes = haul_json_member(value, "value");
	const HaulJson *x = haul_json_member(value, "x");
	const HaulJson *y = haul_json_member(value, "y");

	if (type == NUMERICOID && scale != NULL && bytes != NULL)
		return spell_decimal(bytes, pg_strtoint32(pnstrdup(scale->text, scale->len)));
	if (type == POINTOID && x != NULL && y != NULL)
		return psprintf("(%s,%s)", pnstrdup(x->text, x->len),
						pnstrdup(y->text, y->len));
	return NULL;
}

static char *
spell(const HaulJson *value, Meaning meaning)
{
	Oid type = meaning.type;

	if (value->type == HAUL_JSON_NUMBER &&
		(type == DATEOID || type == TIMEOID || type == TIMESTAMPOID ||
		 type == TIMESTAMPTZOID || type == INTERVALOID))
		return spell_count(haul_json_integer(value), meaning);
	if (value->type == HAUL_JSON_OBJECT && (type == NUMERICOID || type == POINTOID))
		return spell_object(value, type);
	if (value->type == HAUL_JSON_BOOLEAN && type == VARBITOID)
		return value->text[0] == 't' ? "1" : "0";
	if (value->type != HAUL_JSON_STRING)
		return NULL;

	if (type == BYTEAOID)
		return DatumGetCString(
			DirectFunctionCall1(byteaout, PointerGetDatum(decode_base64(value))));
	if (type == VARBITOID)
		return spell_bits(value, meaning.size);
	return type == NUMERICOID ? spell_decimal(value, meaning.size) : NULL;
}

/* Even "1234" may be, and then stands for -2658824 units. */
static bool
may_be_base64(const HaulJson *string)
{
	return string->len % 4 == 0 && memchr(string->text, '.', string->len) == NULL &&
		   memchr(string->text, '-', string->len) == NULL;
}

static char *
spell_bare_decimal(const HaulJson *string, HaulDecimals decimals, int32 typmod)
{
	if (decimals == HAUL_DECIMALS_UNKNOWN && may_be_base64(string))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			 errmsg(
				 "the event has no schema to say whether the decimal \"%s\" is text or base 64",
				 pnstrdup(string->text,
						  pg_mbcliplen(string->text, string->len, NAMEDATALEN))),
			 errhint("Set the feed's option \"decimals\".")));
	if (decimals != HAUL_DECIMALS_BYTES)
		return NULL;

	if (typmod < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg("the event has no schema to say what scale a decimal has"),
				 errhint("Declare the column with the source's scale.")));

	/* The scale is the low 11 bits, signed. */
	return spell_decimal(string, (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024);
}

char *
haul_debezium_spell(const HaulFeedOptions *options, const HaulJson *value, Oid type,
					int32 typmod)
{
	Meaning meaning = {type == BITOID ? VARBITOID : type, options->time_unit,
					   type == BITOID ? typmod : 0};

	if (type == NUMERICOID && value->type == HAUL_JSON_STRING)
		return spell_bare_decimal(value, options->decimals, typmod);
	if (type == INTERVALOID)
		meaning.unit = HAUL_TIME_MICROSECONDS;
	else if (meaning.unit == HAUL_TIME_ADAPTIVE)
		meaning.unit = typmod >= 0 && typmod <= 3 ? HAUL_TIME_MILLISECONDS :
													HAUL_TIME_MICROSECONDS;
	return spell(value, meaning);
}

/* Schemas */

static Meaning
read_meaning(const HaulJson *field)
{
	const HaulJson *parameters = haul_json_member(field, "parameters");
	const HaulJson *scale = haul_json_member(parameters, "scale");
	const HaulJson *size =
		scale != NULL ? scale : haul_json_member(parameters, "length");

	for (size_t i = 0; i < lengthof(logicals); i++)
	{
		if (haul_json_is(haul_json_member(field, "name"), logicals[i].name) ||
			haul_json_is(haul_json_member(field, "type"), logicals[i].name))
			return (Meaning){logicals[i].type, logicals[i].unit,
							 size != NULL ? (int) haul_json_integer(size) : 0};
	}
	return (Meaning){InvalidOid};
}

static List *
read_schema(const HaulJson *schema)
{
	const HaulJson *part = haul_json_typed_member(schema, "fields", HAUL_JSON_ARRAY);
	const HaulJson *column;
	List *fields = NIL;

	for (part = part != NULL ? part->first : NULL;
		 part != NULL && !haul_json_is(haul_json_member(part, "field"), "after");)
		part = part->next;
	column = haul_json_typed_member(part, "fields", HAUL_JSON_ARRAY);

	for (column = column != NULL ? column->first : NULL; column != NULL;
		 column = column->next)
	{
		const HaulJson *items = haul_json_member(column, "items");
		SchemaField *field = palloc(sizeof(SchemaField));

		*field =
			(SchemaField){haul_json_typed_member(column, "field", HAUL_JSON_STRING),
						  read_meaning(items != NULL ? items : column), items != NULL};
		if (field->name != NULL)
			fields = lappend(fields, field);
	}
	return fields;
}

/* The schema is most of each line, and the same for each change to a table. */
static void
keep_schema(HaulDebezium *debezium, const char *text, const HaulJson *schema,
			const HaulJson *payload)
{
	MemoryContext old_context = MemoryContextSwitchTo(debezium->memory);
	Schema *kept;

	if (list_length(debezium->schemas) == MAX_SCHEMAS)
	{
		MemoryContextReset(debezium->memory);
		debezium->schemas = NIL;
	}

	kept = palloc(sizeof(Schema));
	kept->prefix_len = (int) (payload->text - text);
	kept->prefix = pnstrdup(text, kept->prefix_len);
	kept->fields =
		read_schema(haul_json_parse(kept->prefix + (schema->text - text), schema->len));
	debezium->schemas = lcons(kept, debezium->schemas);
	MemoryContextSwitchTo(old_context);
}

static bool
is_named(const HaulJson *member, const char *name)
{
	return member != NULL && haul_json_is_named(member, name);
}

const HaulJson *
haul_debezium_parse(HaulDebezium *debezium, const char *text, int len)
{
	const HaulJson *line;
	const HaulJson *schema;
	ListCell *cell;

	foreach(cell, debezium->schemas)
	{
		const Schema *kept = lfirst(cell);

		if (len > kept->prefix_len && text[len - 1] == '}' &&
			memcmp(text, kept->prefix, kept->prefix_len) == 0)
		{
			debezium->fields = kept->fields;
			return haul_json_parse(text + kept->prefix_len, len - 1 - kept->prefix_len);
		}
	}

	debezium->fields = NIL;
	line = haul_json_parse(text, len);
	schema = haul_json_member(line, "schema");

	for (const HaulJson *member = line->first; member != NULL; member = member->next)
	{
		if (!is_named(member, "payload"))
			continue;
		debezium->fields = read_schema(schema);
		if (debezium->fields != NIL && member->type == HAUL_JSON_OBJECT &&
			member->next == NULL)
			keep_schema(debezium, text, schema, member);
		return member;
	}
	return line;
}

/* Events */

/* What stands for a value that the source did not log, as a string of each kind. */
static List *
spell_placeholder(const char *value)
{
	text *bytes = cstring_to_text(value);
	pg_uuid_t uuid;
	const char *failure;

	/* Of version 3, but with no namespace. */
	if (!pg_md5_binary(value, strlen(value), uuid.data, &failure))
		memset(uuid.data, 0xff, UUID_LEN);
	uuid.data[6] = (uuid.data[6] & 0x0f) | 0x30;
	uuid.data[8] = (uuid.data[8] & 0x3f) | 0x80;

	return list_make4(
		pstrdup(value),
		TextDatumGetCString(DirectFunctionCall2(binary_encode, PointerGetDatum(bytes),
												CStringGetTextDatum("base64"))),
		psprintf("{\"%s\":\"%s\"}", value, value),
		DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(&uuid))));
}

HaulDebezium *
haul_debezium_create(const HaulFeedOptions *options)
{
	HaulDebezium *debezium = palloc0(sizeof(HaulDebezium));

	debezium->options = options;
	debezium->memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul schemas",
											 ALLOCSET_SMALL_SIZES);
	return debezium;
}

/* An array of numbers has one for each byte of it. */
static bool
spells_bytes(const HaulJson *item, const char *placeholder, Meaning meaning)
{
	for (; item != NULL && *placeholder != '\0'; item = item->next, placeholder++)
	{
		const char *text = meaning.type == NUMERICOID ? spell(item, meaning) : NULL;

		if ((text == NULL && item->type != HAUL_JSON_NUMBER) ||
			strtod(text != NULL ? text : item->text, NULL) != (int8) *placeholder)
			return false;
	}
	return item == NULL && *placeholder == '\0';
}

static bool
is_unavailable(HaulDebezium *debezium, const HaulJson *value, Meaning meaning)
{
	const HaulJson *only =
		value->first != NULL && value->first->next == NULL ? value->first : value;
	ListCell *cell;

	if (debezium->placeholders == NIL)
	{
		MemoryContext old_context =
			MemoryContextSwitchTo(MemoryContextGetParent(debezium->memory));

		debezium->placeholders =
			spell_placeholder(debezium->options->unavailable_value);
		MemoryContextSwitchTo(old_context);
	}

	foreach(cell, debezium->placeholders)
	{
		if (haul_json_is(only, lfirst(cell)))
			return true;
	}
	return value->type == HAUL_JSON_ARRAY &&
		   spells_bytes(value->first, debezium->options->unavailable_value, meaning);
}

static HaulCell
translate_single(const HaulJson *value, Meaning meaning)
{
	const char *text = spell(value, meaning);

	return text != NULL ? haul_cell_of_string(text) : haul_json_cell(value);
}

static void
append_translated(StringInfo out, const HaulJson *array, Meaning meaning)
{
	check_stack_depth();
	appendStringInfoChar(out, '[');
	for (const HaulJson *item = array->first; item != NULL; item = item->next)
	{
		CHECK_FOR_INTERRUPTS();
		if (item->type == HAUL_JSON_ARRAY)
			append_translated(out, item, meaning);
		else
			haul_json_append_cell(out, translate_single(item, meaning));
		if (item->next != NULL)
			appendStringInfoChar(out, ',');
	}
	appendStringInfoChar(out, ']');
}

static HaulCell
translate_value(const HaulJson *value, Meaning meaning)
{
	StringInfoData array;

	if (value->type != HAUL_JSON_ARRAY)
		return translate_single(value, meaning);

	initStringInfo(&array);
	append_translated(&array, value, meaning);
	return (HaulCell){HAUL_CELL_JSON, array.len, array.data};
}

static const SchemaField *
find_field(const List *fields, const HaulJson *member, int likely_place)
{
	for (int tried = 0; tried < list_length(fields); tried++)
	{
		const SchemaField *field =
			list_nth(fields, (likely_place + tried) % list_length(fields));

		if (field->name->len == member->name_len &&
			memcmp(field->name->text, member->name, member->name_len) == 0)
			return field;
	}
	return NULL;
}

static void
read_row(HaulDebezium *debezium, HaulEvent *event, const HaulJson *row, bool is_new)
{
	int place = 0;

	for (const HaulJson *value = row != NULL ? row->first : NULL; value != NULL;
		 value = value->next)
	{
		const SchemaField *stated = find_field(debezium->fields, value, place++);
		HaulEventField *field = (is_new ? haul_event_add_field : haul_event_field)(
			event, value->name, value->name_len);
		HaulCell *cell = is_new ? &field->new : &field->old;

		if (stated != NULL && !stated->is_array)
			field->column.type = stated->meaning.type;
		if (is_unavailable(debezium, value,
						   stated != NULL ? stated->meaning : (Meaning){0}))
			*cell = (HaulCell){HAUL_CELL_UNCHANGED};
		else
			*cell = stated != NULL ? translate_value(value, stated->meaning) :
									 haul_json_cell(value);
	}
}

static const HaulJson *
either(const HaulJson *first, const HaulJson *second)
{
	return first != NULL ? first : second;
}

bool
haul_debezium_read(HaulDebezium *debezium, HaulEvent *event, const HaulJson *payload)
{
	const char *operation = haul_json_string_member(payload, "op");
	const HaulJson *status = haul_json_member(payload, "status");
	const HaulJson *source = haul_json_member(payload, "source");
	const HaulJson *time = haul_json_typed_member(source, "ts_ms", HAUL_JSON_NUMBER);
	const HaulJson *transaction = either(
		either(haul_json_member(source, "txId"), haul_json_member(source, "gtid")),
		either(haul_json_member(source, "commit_lsn"),
			   haul_json_member(haul_json_member(payload, "transaction"), "id")));

	if (operation == NULL &&
		(haul_json_is(status, "BEGIN") || haul_json_is(status, "END")))
	{
		event->kind =
			haul_json_is(status, "BEGIN") ? HAUL_EVENT_BEGIN : HAUL_EVENT_COMMIT;
		return true;
	}

	/* A tombstone, a change of schema, or a heartbeat. */
	if (operation == NULL)
		return payload->type == HAUL_JSON_NULL ||
			   haul_json_member(payload, "ddl") != NULL ||
			   haul_json_member(payload, "tableChanges") != NULL ||
			   (is_named(payload->first, "ts_ms") && payload->first->next == NULL);
	if (strcmp(operation, "m") == 0)
		return true;

	if (transaction != NULL)
		event->transaction = pnstrdup(transaction->text, transaction->len);
	if (time != NULL)
		event->entry.time =
			timestamp_of(haul_json_integer(time), HAUL_TIME_MILLISECONDS);
	haul_event_set_kind(event, "op", operation, "crudt", "crudt");

	event->schema = haul_json_string_member(
		source, haul_json_member(source, "schema") != NULL ? "schema" : "db");
	event->table = haul_json_string_member(source, "table");
	event->traits =
		(HaulShapeTraits){.spelling = debezium->fields != NIL ? HAUL_SPELLING_TEXT :
																HAUL_SPELLING_DEBEZIUM,
						  .is_complete = event->entry.kind == HAUL_ENTRY_INSERT,
						  .identity_is_padded = true};
	read_row(debezium, event,
			 haul_json_typed_member(payload, "after", HAUL_JSON_OBJECT), true);
	read_row(debezium, event,
			 haul_json_typed_member(payload, "before", HAUL_JSON_OBJECT), false);
	if (event->nfields == 0 && event->entry.kind != HAUL_ENTRY_TRUNCATE &&
		event->entry.kind != HAUL_ENTRY_DELETE)
		haul_argument_refuse("an insert or an update needs \"after\"");
	return true;
}
