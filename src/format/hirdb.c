/*
 * hirdb.c
 *		How HiRDB's binary files lay out the values of each type.
 *
 * docs/hirdb.md has the layout, and says which points of it are assumed.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/arguments.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/memutils.h"

#include "common/names.h"
#include "format/hirdb.h"

#define NOT_GIVEN (-1)
#define DEFAULT_PRECISION 15
#define BIGINT_DIGITS 19
#define FULL_WIDTH_SPACE "\xe3\x80\x80"
#define FULL_WIDTH_NUMBER_SIGN "\xef\xbc\x83"

/* In the order of the names. */
typedef enum Type
{
	TYPE_SMALLINT,
	TYPE_INTEGER,
	TYPE_BIGINT,
	TYPE_DECIMAL,
	TYPE_FLOAT,
	TYPE_SMALLFLT,
	TYPE_CHAR,
	TYPE_MCHAR,
	TYPE_NCHAR,
	TYPE_VARCHAR,
	TYPE_MVARCHAR,
	TYPE_NVARCHAR,
	TYPE_DATE,
	TYPE_TIME,
	TYPE_TIMESTAMP,
	TYPE_YEAR_TO_DAY,
	TYPE_HOUR_TO_SECOND,
	TYPE_BINARY,
	TYPE_BLOB
} Type;

static const char *const type_names[] = {"SMALLINT",
										 "INTEGER",
										 "BIGINT",
										 "DECIMAL",
										 "FLOAT",
										 "SMALLFLT",
										 "CHAR",
										 "MCHAR",
										 "NCHAR",
										 "VARCHAR",
										 "MVARCHAR",
										 "NVARCHAR",
										 "DATE",
										 "TIME",
										 "TIMESTAMP",
										 "INTERVAL YEAR TO DAY",
										 "INTERVAL HOUR TO SECOND",
										 "BINARY",
										 "BLOB",
										 NULL};

static const struct
{
	const char *name;
	Type type;
} synonyms[] = {{"INT", TYPE_INTEGER},	   {"DEC", TYPE_DECIMAL},
				{"NUMERIC", TYPE_DECIMAL}, {"DOUBLE PRECISION", TYPE_FLOAT},
				{"REAL", TYPE_SMALLFLT},   {"CHARACTER", TYPE_CHAR}};

static HaulScalar
packed(HaulFieldKind kind, int digits, int scale)
{
	if (digits < 1 || digits > HAUL_MAX_NUMBER_DIGITS || scale < 0 || scale > digits)
		haul_argument_refuse(psprintf(
			"a DECIMAL must have a precision of 1 to %d, and a scale within that",
			HAUL_MAX_NUMBER_DIGITS));
	return (HaulScalar){.kind = kind,
						.size = digits / 2 + 1,
						.digits = digits,
						.scale = scale,
						.is_signed = true};
}

static HaulScalar
simple(HaulFieldKind kind, int size)
{
	return (HaulScalar){.kind = kind, .size = size, .is_signed = true};
}

static HaulStoredType
string(Type type, int length, const HaulValueOptions *options)
{
	bool varying = type >= TYPE_VARCHAR;
	bool national = type == TYPE_NCHAR || type == TYPE_NVARCHAR;
	int characters = length != NOT_GIVEN ? length : varying ? PG_UINT16_MAX : 1;

	if (characters < 1 || characters > PG_UINT16_MAX)
		haul_argument_refuse(
			psprintf("a string type's length must be between 1 and %d", PG_UINT16_MAX));
	return (HaulStoredType){
		.scalar = {.kind = HAUL_KIND_CHARACTERS,
				   .size = characters * (1 + national),
				   .length_size = varying ? sizeof(uint16) : 0,
				   .length_unit = national && options->counts_characters ? 2 : 1},
		.characters = characters,
		.is_national = national};
}

static HaulStoredType
describe(Type type, int first, int second, const HaulValueOptions *options)
{
	switch (type)
	{
		case TYPE_SMALLINT:
		case TYPE_INTEGER:
		case TYPE_BIGINT:
			return (HaulStoredType){
				simple(HAUL_KIND_INTEGER, 2 << (type - TYPE_SMALLINT))};
		case TYPE_DECIMAL:
			return (HaulStoredType){
				packed(HAUL_KIND_PACKED, first == NOT_GIVEN ? DEFAULT_PRECISION : first,
					   second == NOT_GIVEN ? 0 : second)};
		case TYPE_FLOAT:
		case TYPE_SMALLFLT:
			return (HaulStoredType){
				simple(HAUL_KIND_IEEE_FLOAT, type == TYPE_FLOAT ? 8 : 4)};
		case TYPE_DATE:
			return (HaulStoredType){simple(HAUL_KIND_DATE, 4)};
		case TYPE_TIME:
			return (HaulStoredType){simple(HAUL_KIND_TIME, 3)};
		case TYPE_TIMESTAMP:
			if (first > MAX_TIMESTAMP_PRECISION)
				haul_argument_refuse(
					"a TIMESTAMP can have up to 6 digits after the point");
			return (HaulStoredType){simple(HAUL_KIND_TIMESTAMP, 7 + (first + 1) / 2)};
		case TYPE_YEAR_TO_DAY:
			return (HaulStoredType){packed(HAUL_KIND_YEAR_TO_DAY, 8, 0)};
		case TYPE_HOUR_TO_SECOND:
			return (HaulStoredType){packed(HAUL_KIND_HOUR_TO_SECOND, 6, 0)};
		case TYPE_BINARY:
		case TYPE_BLOB:
			return (HaulStoredType){
				.scalar = {.kind = HAUL_KIND_BYTES,
						   .size = type == TYPE_BINARY && first > 0 ?
									   first :
									   (int) MaxAllocSize,
						   .length_size = options->long_lengths ? 8 : 4,
						   .length_unit = 1},
				.characters = type == TYPE_BINARY && first > 0 ? first : PG_INT32_MAX,
				.is_lob = type == TYPE_BLOB};
		default:
			return string(type, first, options);
	}
}

static Type
find_type(const char *name)
{
	for (size_t i = 0; i < lengthof(synonyms); i++)
	{
		if (pg_strcasecmp(name, synonyms[i].name) == 0)
			return synonyms[i].type;
	}
	return haul_names_choose("type", name, type_names);
}

static int
most_numbers(Type type)
{
	if (type == TYPE_DECIMAL)
		return 2;
	return (type >= TYPE_CHAR && type <= TYPE_NVARCHAR) || type == TYPE_TIMESTAMP ||
		   type >= TYPE_BINARY;
}

HaulStoredType
haul_hirdb_type_named(const char *name, const HaulValueOptions *options)
{
	int length = (int) strcspn(name, "(");
	char *rest = unconstify(char *, name) + length;
	bool has_numbers = *rest != '\0';
	int numbers[2] = {NOT_GIVEN, NOT_GIVEN};
	Type type;

	while (length > 0 && name[length - 1] == ' ')
		length--;
	type = find_type(pnstrdup(name, length));

	for (int i = 0; i < most_numbers(type) && *rest == (i == 0 ? '(' : ','); i++)
	{
		char *digits = rest + 1 + strspn(rest + 1, " ");
		long number;

		if (*digits < '0' || *digits > '9')
			break;
		number = strtol(digits, &rest, 10);
		numbers[i] = (int) Min(number, (long) MaxAllocSize);
		rest += type == TYPE_BLOB && strspn(rest, "KMGkmg") > 0;
		rest += strspn(rest, " ");
	}
	if (has_numbers && strcmp(rest, ")") != 0)
		haul_argument_refuse(psprintf(
			"option \"type\" must be like INTEGER, CHAR(8) or DECIMAL(9,2), not \"%s\"",
			name));
	return describe(type, numbers[0], numbers[1], options);
}

HaulStoredType
haul_hirdb_type_for(Oid type, int32 typmod, const HaulValueOptions *options)
{
	int length = typmod >= VARHDRSZ ? typmod - VARHDRSZ : NOT_GIVEN;

	switch (type)
	{
		case INT2OID:
			return describe(TYPE_SMALLINT, 0, 0, options);
		case INT4OID:
			return describe(TYPE_INTEGER, 0, 0, options);
		case INT8OID:
			return describe(TYPE_DECIMAL, BIGINT_DIGITS, 0, options);
		case NUMERICOID:
			if (length == NOT_GIVEN)
				haul_argument_refuse(
					"a numeric column needs a precision, or else the option \"type\"");
			return describe(TYPE_DECIMAL, length >> 16, length & 0xFFFF, options);
		case FLOAT4OID:
			return describe(TYPE_SMALLFLT, 0, 0, options);
		case FLOAT8OID:
			return describe(TYPE_FLOAT, 0, 0, options);
		case BPCHAROID:
			return string(length == NOT_GIVEN ? TYPE_VARCHAR : TYPE_CHAR, length,
						  options);
		case DATEOID:
			return describe(TYPE_DATE, 0, 0, options);
		case TIMEOID:
			return describe(TYPE_TIME, 0, 0, options);
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return describe(TYPE_TIMESTAMP,
							typmod < 0 ? MAX_TIMESTAMP_PRECISION : typmod, 0, options);
		case INTERVALOID:
			return describe(typmod >= 0 &&
									!(INTERVAL_RANGE(typmod) &
									  (INTERVAL_MASK(YEAR) | INTERVAL_MASK(MONTH) |
									   INTERVAL_MASK(DAY))) ?
								TYPE_HOUR_TO_SECOND :
								TYPE_YEAR_TO_DAY,
							0, 0, options);
		case BYTEAOID:
			return describe(TYPE_BINARY, NOT_GIVEN, 0, options);
		default:
		{
			/* A varchar counts characters, so its length is no limit to the bytes. */
			HaulStoredType varying = string(TYPE_VARCHAR, NOT_GIVEN, options);

			if (type == VARCHAROID && length != NOT_GIVEN)
				varying.characters = length;
			return varying;
		}
	}
}

/* On a SQL_ASCII server, an option's text is in the file's encoding. */
static const char *
as_option(const char *utf8, const HaulEncoding *encoding)
{
	int wanted = GetDatabaseEncoding();

	if (wanted == PG_SQL_ASCII && encoding->id != HAUL_FOREIGN_ENCODING)
		wanted = encoding->id;
	return pg_is_ascii(utf8) ? utf8 :
							   (char *) pg_do_encoding_conversion(
								   (unsigned char *) unconstify(char *, utf8),
								   (int) strlen(utf8), PG_UTF8, wanted);
}

/* As many of the character as fill four bytes, or the type if that is shorter. */
static const char *
repeated(const HaulStoredType *type, const char *character)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < Min(type->characters, type->is_national ? 2 : 4); i++)
		appendStringInfoString(&text, character);
	return as_option(text.data, &type->scalar.encoding);
}

const char *
haul_hirdb_blank(const HaulStoredType *type)
{
	return as_option(type->is_national ? FULL_WIDTH_SPACE : " ",
					 &type->scalar.encoding);
}

const char *
haul_hirdb_sentinel(const HaulStoredType *type, const char *stated)
{
	/* In a varying string, blanks of any other number are a value. */
	if (stated != NULL && type->scalar.length_size > 0 &&
		pg_strcasecmp(stated, "space") == 0)
		return repeated(type, type->is_national ? FULL_WIDTH_SPACE : " ");
	if (stated != NULL)
		return stated;
	if (type->scalar.kind < HAUL_KIND_INTEGER)
		return repeated(type, type->is_national ? FULL_WIDTH_NUMBER_SIGN : "#");

	/* The lowest time is a real one. */
	return type->scalar.kind == HAUL_KIND_TIME ? "high" : "low";
}

HaulRepetition
haul_hirdb_repetition(const HaulScalar *element, const HaulValueOptions *options)
{
	if (options->array != HAUL_ARRAY_VV && options->elements == 0)
		haul_argument_refuse("an array of form FF or FV needs the option \"elements\"");
	if (options->elements > PG_UINT16_MAX)
		haul_argument_refuse(
			psprintf("option \"elements\" cannot be more than %d", PG_UINT16_MAX));

	return (HaulRepetition){
		.ndims = 1,
		.counts = {options->elements > 0 ? options->elements : PG_UINT16_MAX},
		.strides = {element->length_size > 0 ? 0 : element->size},
		.has_count = options->array != HAUL_ARRAY_FF,
		.is_padded = options->array != HAUL_ARRAY_VV,
		.keeps_null_elements = options->keeps_null_elements,
		.empty_is_null = true};
}
