/*
 * print.c
 *		Choose a type's printer, and stand in where there is none.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/inet.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "common/catalog.h"
#include "value/printers.h"

#define KNOWN_LABELS 256

typedef struct KnownLabel
{
	Oid value;
	NameData name;
} KnownLabel;

static char *
print_bool(HaulPrinter *printer, Datum value, char *out)
{
	*out = DatumGetBool(value) ? 't' : 'f';
	return out + 1;
}

/* Eight digits, for four bytes. */
static inline void
put_hex(char *out, const unsigned char *bytes)
{
	uint64 word =
		bytes[0] | bytes[1] << 16 | (uint64) bytes[2] << 32 | (uint64) bytes[3] << 48;

	word = (word >> 4 | word << 8) & HAUL_EACH_BYTE(0x0F);
	haul_word_store(out, word + HAUL_EACH_BYTE('0') +
							 (haul_word_at_least(word, 10) >> 7) * ('a' - '0' - 10));
}

static char *
print_uuid(HaulPrinter *printer, Datum value, char *out)
{
	const unsigned char *bytes = DatumGetUUIDP(value)->data;
	char middle[16];

	put_hex(out, bytes);
	put_hex(middle, bytes + 4);
	put_hex(middle + 8, bytes + 8);
	put_hex(out + 28, bytes + 12);
	for (Size i = 0; i < 4; i++)
	{
		out[8 + 5 * i] = '-';
		memcpy(out + 9 + 5 * i, middle + 4 * i, 4);
	}
	return out + 36;
}

static bool
print_bytea(HaulPrinter *printer, Datum value)
{
	HaulField bytes = haul_print_contents(value);
	StringInfo text = &printer->text;
	int done = 0;

	if (bytea_output != BYTEA_OUTPUT_HEX)
		return false;

	appendStringInfoString(text, "\\x");
	enlargeStringInfo(text, 2 * bytes.len);
	for (; done + 4 <= bytes.len; done += 4, text->len += 8)
		put_hex(text->data + text->len, (const unsigned char *) bytes.data + done);
	text->len +=
		(int) hex_encode(bytes.data + done, bytes.len - done, text->data + text->len);
	return true;
}

static bool
print_enum(HaulPrinter *printer, Datum value)
{
	/* The server gives labels the even numbers first. */
	KnownLabel *known =
		(KnownLabel *) printer->state + DatumGetObjectId(value) / 2 % KNOWN_LABELS;

	if (known->value != DatumGetObjectId(value))
		namestrcpy(&known->name, OutputFunctionCall(&printer->output, value));
	known->value = DatumGetObjectId(value);
	appendStringInfoString(&printer->text, NameStr(known->name));
	return true;
}

/* An address of IPv4, with its mask unless that covers all of it. */
static bool
print_inet(HaulPrinter *printer, Datum value)
{
	inet *address = DatumGetInetPP(value);
	char *out = printer->text.data;

	if (ip_family(address) != PGSQL_AF_INET)
		return false;

	for (int i = 0; i < ip_addrsize(address); i++)
	{
		out = haul_print_int4(printer, Int32GetDatum(ip_addr(address)[i]), out);
		*out++ = '.';
	}
	out[-1] = '/';
	out = ip_bits(address) == ip_maxbits(address) ?
			  out - 1 :
			  haul_print_int4(printer, Int32GetDatum(ip_bits(address)), out);
	printer->text.len = (int) (out - printer->text.data);
	return true;
}

static const struct
{
	Oid type;
	HaulLongPrinter print;
} long_printers[] = {
	{BYTEAOID, print_bytea},
	{INETOID, print_inet},
	{INTERVALOID, haul_print_interval},
	{JSONBOID, haul_print_jsonb},
};

static const struct
{
	Oid type;
	HaulShortPrinter print;
} short_printers[] = {
	{INT2OID, haul_print_int2},
	{INT4OID, haul_print_int4},
	{INT8OID, haul_print_int8},
	{FLOAT4OID, haul_print_float4},
	{FLOAT8OID, haul_print_float8},
	{NUMERICOID, haul_print_numeric},
	{DATEOID, haul_print_date},
	{TIMEOID, haul_print_time},
	{TIMESTAMPOID, haul_print_timestamp},
	{TIMESTAMPTZOID, haul_print_timestamptz},
	{BOOLOID, print_bool},
	{UUIDOID, print_uuid},
};

bool
haul_print_is_delimited_by_commas(Oid type)
{
	HeapTuple row = haul_catalog_lookup(TYPEOID, type);
	bool result = ((Form_pg_type) GETSTRUCT(row))->typdelim == ',';

	ReleaseSysCache(row);
	return result;
}

HaulPrinter *
haul_printer_create(Oid type)
{
	HaulPrinter *printer = palloc0(sizeof(HaulPrinter));
	Oid element;
	Oid function;
	bool is_varlena;

	type = printer->type = getBaseType(type);
	element = get_element_type(type);
	get_typlenbyvalalign(type, &printer->length, &printer->by_value,
						 &printer->alignment);
	getTypeOutputInfo(type, &function, &is_varlena);
	fmgr_info(function, &printer->output);
	initStringInfo(&printer->text);
	enlargeStringInfo(&printer->text, HAUL_PRINT_ROOM);

	printer->is_string =
		type == TEXTOID || type == VARCHAROID || type == BPCHAROID || type == JSONOID;
	for (size_t i = 0; i < lengthof(short_printers); i++)
	{
		if (short_printers[i].type == type)
			printer->print_short = short_printers[i].print;
	}

	for (size_t i = 0; i < lengthof(long_printers); i++)
	{
		if (long_printers[i].type == type)
			printer->print_long = long_printers[i].print;
	}

	if (type == TIMESTAMPTZOID)
		printer->state = haul_print_prepare_zone();
	else if (function == F_ENUM_OUT)
	{
		printer->print_long = print_enum;
		printer->state = palloc0(sizeof(KnownLabel) * KNOWN_LABELS);
	}
	else if (function == F_ARRAY_OUT && haul_print_is_delimited_by_commas(element))
	{
		printer->print_long = haul_print_array;
		printer->state = haul_printer_create(element);
	}
	return printer;
}

HaulField
haul_print_contents(Datum value)
{
	const struct varlena *contents = PG_DETOAST_DATUM_PACKED(value);

	return (HaulField){VARDATA_ANY(contents), (int) VARSIZE_ANY_EXHDR(contents)};
}

/*
 * The query's own expressions go by the session's settings, so these change only here.
 */
static char *
call_output_function(HaulPrinter *printer, Datum value)
{
	const int settings[] = {DateStyle, IntervalStyle, extra_float_digits};
	char *volatile text;

	if (DateStyle == USE_ISO_DATES && IntervalStyle != INTSTYLE_SQL_STANDARD &&
		extra_float_digits > 0)
		return OutputFunctionCall(&printer->output, value);

	DateStyle = USE_ISO_DATES;
	extra_float_digits = 1;
	if (IntervalStyle == INTSTYLE_SQL_STANDARD)
		IntervalStyle = INTSTYLE_POSTGRES;
	PG_TRY();
	{
		text = OutputFunctionCall(&printer->output, value);
	}
	PG_FINALLY();
	{
		DateStyle = settings[0];
		IntervalStyle = settings[1];
		extra_float_digits = settings[2];
	}
	PG_END_TRY();
	return text;
}

HaulField
haul_printer_text(HaulPrinter *printer, Datum value)
{
	StringInfo text = &printer->text;
	char *end;

	if (printer->is_string)
		return haul_print_contents(value);
	if (printer->print_short != NULL &&
		(end = printer->print_short(printer, value, text->data)) != NULL)
		return (HaulField){text->data, (int) (end - text->data)};

	text->len = 0;
	if (printer->print_long != NULL && printer->print_long(printer, value))
		return (HaulField){text->data, text->len};

	end = call_output_function(printer, value);
	return (HaulField){end, (int) strlen(end)};
}
