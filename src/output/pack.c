/*
 * pack.c
 *		Make binary, packed and zoned numbers, and packed dates and times.
 *
 * This is the inverse of format/number.c, and like it goes by way of a value's text.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "format/number.h"
#include "output/formatter.h"
#include "output/pack.h"
#include "value/charset.h"

#define OTHER_TYPE_HINT "Give the column another \"type\", or cast it in the query."

/* More than any field has. */
#define MAX_DIGITS (HAUL_MAX_NUMBER_DIGITS + 4)

/* A number times ten to the field's scale, as 0 to 9 from the right. */
typedef struct Digits
{
	bool negative;
	int count; /* less any leading zeros */
	uint8 items[MAX_DIGITS];
} Digits;

static void
report_unfit(HaulField text, int code, const char *why)
{
	haul_formatter_refuse(
		code,
		psprintf("%.*s %s", pg_mbcliplen(text.data, text.len, HAUL_MAX_SHOWN_BYTES),
				 text.data, why),
		OTHER_TYPE_HINT);
}

static void
report_out_of_range(HaulField text)
{
	report_unfit(text, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
				 "is out of the field's range");
}

static void
report_inexact(HaulField text)
{
	report_unfit(text, ERRCODE_DATA_EXCEPTION,
				 "would have to be rounded to fit the field");
}

static void
read_digits(HaulField text, int scale, Digits *digits)
{
	const char *point = memchr(text.data, '.', text.len);
	int place;

	*digits = (Digits){.negative = text.len > 0 && text.data[0] == '-'};
	place = scale +
			(int) ((point != NULL ? point - text.data : text.len) - digits->negative);
	if (text.len == digits->negative + (point != NULL))
		report_unfit((HaulField){"an empty string", 15}, ERRCODE_DATA_EXCEPTION,
					 "is no number");

	for (const char *at = text.data + digits->negative; at < text.data + text.len; at++)
	{
		if (at == point)
			continue;
		if (unlikely(*at < '0' || *at > '9'))
			report_unfit(text, ERRCODE_DATA_EXCEPTION,
						 "is not a number that the field can hold");
		if (unlikely((uint32) --place >= MAX_DIGITS))
		{
			if (*at != '0')
				(place < 0 ? report_inexact : report_out_of_range)(text);
			continue;
		}
		digits->items[place] = (uint8) (*at - '0');
		digits->count = Max(digits->count, *at != '0' ? place + 1 : 0);
	}
	digits->negative &= digits->count > 0;
}

/* Two's complement, a byte at a time, since a field can have more than eight. */
static bool
put_binary(const HaulScalar *scalar, const Digits *digits, char *out)
{
	uint8 bytes[HAUL_MAX_NUMBER_DIGITS] = {0};
	int carry = 0;

	for (int place = digits->count - 1; place >= 0 && carry == 0; place--)
	{
		carry = digits->items[place];
		for (int i = 0; i < scalar->size; i++, carry >>= BITS_PER_BYTE)
			bytes[i] = (uint8) (carry += bytes[i] * 10);
	}
	if (carry != 0)
		return false;

	carry = digits->negative;
	for (int i = 0; i < scalar->size; i++, carry >>= BITS_PER_BYTE)
	{
		bytes[i] = (uint8) (carry += digits->negative ? (uint8) ~bytes[i] : bytes[i]);
		out[scalar->big_endian ? scalar->size - 1 - i : i] = (char) bytes[i];
	}
	return !scalar->is_signed ||
		   IS_HIGHBIT_SET(bytes[scalar->size - 1]) == digits->negative << 7;
}

static inline int
sign_half_byte(const HaulScalar *scalar, bool negative)
{
	return negative ? 0xD : scalar->is_signed ? 0xC : 0xF;
}

static void
put_packed(const HaulScalar *scalar, const Digits *digits, char *out)
{
	out[scalar->size - 1] =
		(char) (digits->items[0] << 4 | sign_half_byte(scalar, digits->negative));
	for (int i = 1; i < scalar->size; i++)
		out[scalar->size - 1 - i] =
			(char) (digits->items[(Size) 2 * i] << 4 | digits->items[2 * i - 1]);
}

static void
put_zoned(const HaulScalar *scalar, const Digits *digits, char *out)
{
	bool ebcdic = scalar->encoding.is_ebcdic;
	int sign_place = scalar->sign_leads ? 0 : scalar->size - 1;
	int place = 0;

	for (int i = scalar->size - 1; i >= 0; i--)
	{
		if (i == sign_place && scalar->sign_is_separate)
			out[i] = (ebcdic ? "\x4e\x60" : "+-")[digits->negative];
		else if (i + 1 == scalar->point)
			out[i] = ebcdic ? '\x4b' : '.';
		else if (i != sign_place || !scalar->is_signed)
			out[i] = (char) ((ebcdic ? 0xF0 : '0') | digits->items[place++]);
		else if (ebcdic)
			out[i] = (char) (sign_half_byte(scalar, digits->negative) << 4 |
							 digits->items[place++]);
		else
			out[i] = (digits->negative ? "}JKLMNOPQR" :
										 "{ABCDEFGHI")[digits->items[place++]];
	}
}

static Datum
parse_numeric(const char *text, int len)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(pnstrdup(text, len)),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

/* A date or a boolean is taken for its digits, as a load takes those for the value. */
static HaulField
text_as_number(HaulPrinter *printer, Datum value)
{
	HaulField text = haul_printer_text(printer, value);
	const char *at = text.data;

	if (printer->type == BOOLOID)
		return (HaulField){DatumGetBool(value) ? "1" : "0", 1};
	if (printer->type == DATEOID && text.len == HAUL_DATE_LEN)
		return (HaulField){psprintf("%.4s%.2s%.2s", at, at + 5, at + 8), 8};
	if ((printer->type == FLOAT4OID || printer->type == FLOAT8OID) &&
		memchr(at, 'e', text.len) != NULL)
	{
		at = DatumGetCString(
			DirectFunctionCall1(numeric_out, parse_numeric(at, text.len)));
		return (HaulField){at, (int) strlen(at)};
	}
	return text;
}

static void
pack_decimal(const HaulScalar *scalar, HaulPrinter *printer, Datum value, char *out)
{
	HaulField text = text_as_number(printer, value);
	Digits digits;

	read_digits(text, scalar->scale, &digits);
	if ((digits.negative && !scalar->is_signed && !scalar->sign_is_separate) ||
		(scalar->kind == HAUL_KIND_INTEGER ? !put_binary(scalar, &digits, out) :
											 digits.count > scalar->digits))
		report_out_of_range(text);

	if (scalar->kind == HAUL_KIND_PACKED)
		put_packed(scalar, &digits, out);
	else if (scalar->kind == HAUL_KIND_ZONED)
		put_zoned(scalar, &digits, out);
}

/*
 * A sign, a power of 16 plus 64, and a fraction.  Returns false if that loses anything.
 */
static bool
make_ibm_float(double number, int size, uint64 *bits)
{
	int fraction_bits = (size - 1) * BITS_PER_BYTE;
	int exponent;
	double fraction;

	if (!isfinite(number))
		return false;
	frexp(number, &exponent);
	exponent = number == 0 ? -64 : Max((int) ceil(exponent / 4.0), -64);
	fraction = ldexp(fabs(number), fraction_bits - 4 * exponent);
	*bits = (uint64) ((signbit(number) ? 0x80 : 0) | (exponent + 64)) << fraction_bits |
			(uint64) fraction;
	return exponent < 64 && fraction == floor(fraction);
}

static void
pack_float(const HaulScalar *scalar, HaulPrinter *printer, Datum value, char *out)
{
	bool is_float = printer->type == FLOAT4OID || printer->type == FLOAT8OID;
	HaulField text = is_float ? (HaulField){0} : haul_printer_text(printer, value);
	double number =
		printer->type == FLOAT4OID ?
			DatumGetFloat4(value) :
			DatumGetFloat8(
				is_float ? value :
						   DirectFunctionCall1(float8in, CStringGetDatum(pnstrdup(
															 text.data, text.len))));
	float short_number = (float) number;
	bool is_exact = true;
	uint32 short_bits;
	uint64 bits;

	memcpy(&bits, &number, sizeof(bits));
	memcpy(&short_bits, &short_number, sizeof(short_bits));
	if (scalar->kind == HAUL_KIND_IBM_FLOAT)
		is_exact = make_ibm_float(number, scalar->size, &bits);
	else if (scalar->size == sizeof(float))
	{
		is_exact = !is_float || isnan(number) || short_number == number;
		bits = short_bits;
	}
	haul_pack_unsigned(out, bits, scalar->size, scalar->big_endian);

	/* Any other number must be the one that the float's shortest spelling gives. */
	if (is_exact && !is_float)
	{
		char bytes[sizeof(uint64) + HAUL_TEXT_PADDING] = {0};
		char spelled[HAUL_NUMBER_ROOM];
		int len = haul_number_spell(scalar, memcpy(bytes, out, scalar->size), spelled);

		is_exact =
			DatumGetBool(DirectFunctionCall2(numeric_eq, parse_numeric(spelled, len),
											 parse_numeric(text.data, text.len)));
	}
	if (!is_exact)
		report_inexact(haul_printer_text(printer, value));
}

/* It is read as a local time, which in the hour that comes twice can be only one. */
static HaulField
text_as_local_time(HaulPrinter *printer, Datum value)
{
	Datum local = DirectFunctionCall1(timestamptz_timestamp, value);
	HaulField text = haul_printer_text(printer, value);
	int len = text.len;

	if (DatumGetTimestampTz(DirectFunctionCall1(timestamp_timestamptz, local)) !=
		DatumGetTimestampTz(value))
		haul_formatter_refuse(
			ERRCODE_DATETIME_FIELD_OVERFLOW,
			psprintf("%.*s is a local time that comes twice, and the field has no zone",
					 text.len, text.data),
			"Set TimeZone to UTC, or give the column the \"type\" VARCHAR.");

	while (len > 19 && text.data[len - 1] != '+' && text.data[len - 1] != '-' &&
		   text.data[len - 1] != 'C')
		len--;
	return len > 19 && text.data[len - 1] != 'C' ? (HaulField){text.data, len - 1} :
												   text;
}

static void
pack_moment(const HaulScalar *scalar, HaulPrinter *printer, Datum value, char *out)
{
	HaulField text = printer->type == TIMESTAMPTZOID ?
						 text_as_local_time(printer, value) :
						 haul_printer_text(printer, value);
	const char *pattern =
		&"0000-00-00 00:00:00.000000"[scalar->kind == HAUL_KIND_TIME ? 11 : 0];
	int count = 0;

	memset(out, 0, scalar->size);
	for (int i = 0; i < text.len; i++)
	{
		char c = text.data[i];

		if (unlikely(text.len < 8 ||
					 (pattern[i] == '0' ? c < '0' || c > '9' : c != pattern[i])))
			report_unfit(text, ERRCODE_DATETIME_FIELD_OVERFLOW,
						 "is not a date or time that the field can hold");
		if (pattern[i] != '0')
			continue;
		if (count < 2 * scalar->size)
			out[count / 2] =
				(char) (out[count / 2] | (c - '0') << (count % 2 == 0 ? 4 : 0));
		else if (c != '0')
			report_inexact(text);
		count++;
	}
}

static void
pack_interval(const HaulScalar *scalar, HaulPrinter *printer, Datum value, char *out)
{
	const Interval *span =
		printer->type == INTERVALOID ? DatumGetIntervalP(value) : NULL;
	bool by_days = scalar->kind == HAUL_KIND_YEAR_TO_DAY;
	int64 seconds;
	int64 number;
	char text[MAXINT8LEN + 1];
	Digits digits;

	if (span == NULL ||
		(by_days ?
			 span->time != 0 || (int64) span->month * span->day < 0 || span->day > 99 ||
				 span->day < -99 :
			 span->month != 0 || span->day != 0 || span->time % USECS_PER_SEC != 0))
	{
		report_unfit(haul_printer_text(printer, value), ERRCODE_INTERVAL_FIELD_OVERFLOW,
					 "is not an interval that the field can hold");
		return;
	}

	seconds = span->time / USECS_PER_SEC;
	number = by_days ? span->month / MONTHS_PER_YEAR * INT64CONST(10000) +
						   span->month % MONTHS_PER_YEAR * 100 + span->day :
					   seconds / SECS_PER_HOUR * 10000 +
						   seconds / SECS_PER_MINUTE % MINS_PER_HOUR * 100 +
						   seconds % SECS_PER_MINUTE;
	read_digits((HaulField){text, pg_lltoa(number, text)}, 0, &digits);
	if (digits.count > scalar->digits)
		report_out_of_range(haul_printer_text(printer, value));
	put_packed(scalar, &digits, out);
}

void
haul_pack(const HaulScalar *scalar, HaulPrinter *printer, Datum value, char *out)
{
	switch (scalar->kind)
	{
		case HAUL_KIND_INTEGER:
			if (scalar->size == printer->length && scalar->is_signed &&
				scalar->scale == 0 &&
				(printer->type == INT2OID || printer->type == INT4OID ||
				 printer->type == INT8OID))
			{
				haul_pack_unsigned(out, DatumGetUInt64(value), scalar->size,
								   scalar->big_endian);
				break;
			}
			/* FALLTHROUGH */
		case HAUL_KIND_PACKED:
		case HAUL_KIND_ZONED:
			pack_decimal(scalar, printer, value, out);
			break;
		case HAUL_KIND_IEEE_FLOAT:
		case HAUL_KIND_IBM_FLOAT:
			pack_float(scalar, printer, value, out);
			break;
		case HAUL_KIND_YEAR_TO_DAY:
		case HAUL_KIND_HOUR_TO_SECOND:
			pack_interval(scalar, printer, value, out);
			break;
		default:
			pack_moment(scalar, printer, value, out);
	}
}
