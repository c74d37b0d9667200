/*
 * codec.c
 *		Choose a column's parser, and stand in where there is none.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "value/parsers.h"
#include "value/zone.h"

/* Covers alignment, headers, and parsers that write whole words. */
#define BASE_SLACK 128

/* At worst, "1," becomes an entry, padding, a header and a numeric. */
#define CONTAINER_GROWTH 8

static const struct
{
	Oid type;
	HaulParser parse;
} native_parsers[] = {
	{INT2OID, haul_parse_int2},			  {INT4OID, haul_parse_int4},
	{INT8OID, haul_parse_int8},			  {FLOAT4OID, haul_parse_float4},
	{FLOAT8OID, haul_parse_float8},		  {NUMERICOID, haul_parse_numeric},
	{DATEOID, haul_parse_date},			  {TIMEOID, haul_parse_time},
	{TIMESTAMPOID, haul_parse_timestamp}, {TIMESTAMPTZOID, haul_parse_timestamptz},
	{TEXTOID, haul_parse_text},			  {VARCHAROID, haul_parse_varchar},
	{BPCHAROID, haul_parse_bpchar},		  {BYTEAOID, haul_parse_bytea},
	{UUIDOID, haul_parse_uuid},			  {BOOLOID, haul_parse_bool},
	{JSONOID, haul_parse_json},			  {JSONBOID, haul_parse_jsonb},
};

static uint64
always_decline(const HaulCodec *codec, uint64 rows, const HaulCells *cells)
{
	return rows;
}

Oid
haul_codec_inner_type(Oid type)
{
	Oid inner = get_element_type(type);

	if (!OidIsValid(inner))
		inner = get_multirange_range(type);
	return OidIsValid(inner) ? inner : get_range_subtype(type);
}

static bool
type_reads_clock(Oid type)
{
	Oid inner = haul_codec_inner_type(type);

	if (OidIsValid(inner))
		return type_reads_clock(inner);

	return type == DATEOID || type == TIMEOID || type == TIMETZOID ||
		   type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static void
choose_array_parser(HaulCodec *codec, Oid element_type)
{
	FormData_pg_attribute shape = {.attstorage = TYPSTORAGE_PLAIN};
	HaulCodec element;

	get_typlenbyvalalign(element_type, &shape.attlen, &shape.attbyval, &shape.attalign);
	haul_codec_init(&element, &shape, element_type, codec->typmod, NIL);

	/* Otherwise there is no bound on the array's size in terms of its text. */
	if (element.parse != always_decline && element.growth == 1 &&
		element.slack == BASE_SLACK)
	{
		codec->parse = haul_parse_array;
		codec->state = haul_array_prepare(element_type, &element);
		codec->growth = CONTAINER_GROWTH;
	}
}

void
haul_codec_init(HaulCodec *codec, Form_pg_attribute column, Oid type, int32 typmod,
				List *labels)
{
	Oid input_function;

	*codec = (HaulCodec){.parse = always_decline,
						 .growth = 1,
						 .slack = BASE_SLACK,
						 .typmod = typmod,
						 .length = column->attlen,
						 .by_value = column->attbyval,
						 .alignment = column->attalign,
						 .packable = column->attstorage != TYPSTORAGE_PLAIN};

	if (!OidIsValid(type))
		return;
	if (type == ANYENUMOID)
	{
		codec->parse = haul_parse_enum;
		codec->state = haul_enum_prepare(labels);
		return;
	}

	getTypeInputInfo(type, &input_function, &codec->input_param);
	fmgr_info(input_function, &codec->input);
	codec->reads_clock = type_reads_clock(type);

	for (size_t i = 0; i < lengthof(native_parsers); i++)
	{
		if (native_parsers[i].type == type)
			codec->parse = native_parsers[i].parse;
	}

	if (type == TIMESTAMPTZOID)
		codec->state = haul_timestamptz_prepare(session_timezone);
	else if (type == BPCHAROID && typmod >= VARHDRSZ)
		codec->slack += typmod;
	else if (type == JSONOID || type == JSONBOID)
	{
		codec->state = haul_jsonb_prepare();
		codec->growth = type == JSONBOID ? CONTAINER_GROWTH : 1;
	}
	else if (OidIsValid(get_element_type(type)) && input_function == F_ARRAY_IN)
		choose_array_parser(codec, get_element_type(type));
}

void
haul_codec_set_zone(HaulCodec *codec, pg_tz *zone)
{
	codec->zone = zone;
	if (codec->parse == haul_parse_timestamptz)
		codec->state = haul_timestamptz_prepare(zone);
	else
		codec->parse = always_decline;
}

char *
haul_codec_append(const HaulCodec *codec, Datum value, char *out, const char *limit)
{
	char *bytes = DatumGetPointer(value);
	Size size = att_addlength_datum(0, codec->length, value);
	bool varlena = codec->length == -1;

	if ((int64) size + BASE_SLACK > limit - out ||
		(varlena && VARATT_IS_EXTERNAL(bytes)))
		return NULL;

	if (varlena && codec->packable && VARATT_CAN_MAKE_SHORT(bytes))
	{
		size -= VARHDRSZ;
		bytes += VARHDRSZ;
		out = haul_begin_varlena(codec, out, size, &value);
	}
	else if (!varlena || !VARATT_IS_SHORT(bytes))
	{
		memset(out, 0, MAXIMUM_ALIGNOF);
		out = (char *) att_align_nominal(out, codec->alignment);
	}

	if (codec->by_value)
		store_att_byval(out, value, codec->length);
	else
		memcpy(out, bytes, size);
	return out + size;
}

/* Only letters count, since an array or a range may quote or escape any of them. */
static bool
names_present_time(const char *text, int len)
{
	char *letters = palloc(len + 1);
	int count = 0;

	for (int i = 0; i < len; i++)
	{
		char c = (char) pg_ascii_tolower(text[i]);

		if (c >= 'a' && c <= 'z')
			letters[count++] = c;
	}
	letters[count] = '\0';

	return strstr(letters, "now") || strstr(letters, "today") ||
		   strstr(letters, "tomorrow") || strstr(letters, "yesterday");
}

bool
haul_codec_input(HaulCodec *codec, const char *text, int len, Datum *value)
{
	if (!OidIsValid(codec->input.fn_oid) ||
		(codec->reads_clock && names_present_time(text, len)))
		return false;

	*value = haul_zone_input(codec->zone, &codec->input, pnstrdup(text, len),
							 codec->input_param, codec->typmod);
	return true;
}
