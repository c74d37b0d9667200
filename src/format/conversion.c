/*
 * conversion.c
 *		Decide how a field of the file becomes a value of its column's type.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "format/conversion.h"
#include "format/input.h"

#define MAX_INT4_DIGITS 9
#define MAX_INT8_DIGITS 18

Oid
haul_conversion_scalar_type(Oid type, int32 *typmod, bool of_element)
{
	type = getBaseTypeAndTypmod(type, typmod);
	if (!of_element)
		return type;

	if (!OidIsValid(get_element_type(type)))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("the field repeats, but type %s is not an array",
							   format_type_be(type))));
	return getBaseTypeAndTypmod(get_element_type(type), typmod);
}

static Oid
decimal_type(const HaulScalar *scalar, int32 *typmod)
{
	/* A binary number can hold more than its picture allows, and sometimes does. */
	int digits = scalar->kind != HAUL_KIND_INTEGER ? scalar->digits :
													 scalar->size * 241 / 100 + 1;
	int whole = Max(digits - scalar->scale, 0);
	bool exact_binary = scalar->kind == HAUL_KIND_INTEGER && scalar->scale == 0;

	if (exact_binary ? scalar->size < 4 + scalar->is_signed :
					   scalar->scale <= 0 && whole <= MAX_INT4_DIGITS)
		return INT4OID;
	if (exact_binary ? scalar->size < 8 + scalar->is_signed :
					   scalar->scale <= 0 && whole <= MAX_INT8_DIGITS)
		return INT8OID;
	*typmod =
		((whole + Max(scalar->scale, 0)) << 16 | Max(scalar->scale, 0)) + VARHDRSZ;
	return NUMERICOID;
}

Oid
haul_conversion_natural_type(const HaulScalar *scalar, int32 *typmod)
{
	*typmod = -1;
	switch (scalar->kind)
	{
		case HAUL_KIND_BYTES:
			return BYTEAOID;
		case HAUL_KIND_INTEGER:
		case HAUL_KIND_PACKED:
		case HAUL_KIND_ZONED:
		case HAUL_KIND_EDITED:
			return decimal_type(scalar, typmod);
		case HAUL_KIND_IEEE_FLOAT:
			return scalar->size == sizeof(float) ? FLOAT4OID : FLOAT8OID;
		case HAUL_KIND_IBM_FLOAT:
			return FLOAT8OID;
		case HAUL_KIND_DATE:
			return DATEOID;
		case HAUL_KIND_TIME:
			return TIMEOID;
		case HAUL_KIND_TIMESTAMP:
			return TIMESTAMPOID;
		case HAUL_KIND_YEAR_TO_DAY:
		case HAUL_KIND_HOUR_TO_SECOND:
			return INTERVALOID;
		default:
			return TEXTOID;
	}
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

static bool
reads_alike(const HaulScalar *scalar, Oid from, Oid to)
{
	bool is_whole =
		is_integer(from) ||
		(from == NUMERICOID && scalar->kind >= HAUL_KIND_INTEGER && scalar->scale <= 0);

	/* The cast from char(n) drops the padding. */
	if (is_string(to))
		return from == TEXTOID || from == VARCHAROID ||
			   (scalar->kind >= HAUL_KIND_INTEGER && scalar->kind < HAUL_KIND_DATE);

	return is_string(from) || (is_whole && is_integer(to)) ||
		   ((is_whole || from == NUMERICOID) &&
			(to == NUMERICOID || to == FLOAT4OID || to == FLOAT8OID)) ||
		   (from == TIMESTAMPOID && to == TIMESTAMPTZOID);
}

void
haul_conversion_choose(HaulFieldFormat *format, Oid from, int32 from_typmod,
					   Oid column_type)
{
	bool is_array = format->repetition.ndims > 0;
	bool is_sent = format->scalar.kind == HAUL_KIND_SENT;
	int32 typmod = -1;
	Oid to = haul_conversion_scalar_type(column_type, &typmod, is_array);

	if (from_typmod < 0 &&
		(from == to || (!is_sent && reads_alike(&format->scalar, from, to))))
		return;

	/* With no cast the column gets the text, which is how 20270104 becomes a date. */
	from = is_array ? get_array_type(from) : from;
	if (haul_input_find_cast(from, column_type, -1) != NULL)
	{
		format->file_type = from;
		format->file_typmod = from_typmod;
	}
	else if (is_sent)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("type %s cannot be assigned to type %s",
							   format_type_be(from), format_type_be(column_type))));
}

bool
haul_conversion_has_plain_binary(Oid type)
{
	Oid element = get_base_element_type(type);
	HeapTuple row =
		haul_catalog_lookup(TYPEOID, getBaseType(OidIsValid(element) ? element : type));
	Form_pg_type form = (Form_pg_type) GETSTRUCT(row);
	bool is_plain = OidIsValid(form->typreceive) && OidIsValid(form->typsend) &&
					form->typtype != TYPTYPE_COMPOSITE &&
					form->typtype != TYPTYPE_PSEUDO &&
					strncmp(NameStr(form->typname), "reg", 3) != 0;

	ReleaseSysCache(row);
	return is_plain;
}
