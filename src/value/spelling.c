/*
 * spelling.c
 *		Choose how a column's values are respelled, and say why one cannot be.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"

#include "value/charset.h"
#include "value/moment.h"
#include "value/zone.h"

static HaulSpellingKind
kind_of(Oid type, bool *is_container)
{
	HaulSpellingKind kind;
	Oid inner;

	switch (type = getBaseType(type))
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return HAUL_SPELLS_INTEGER;
		case NUMERICOID:
		case FLOAT4OID:
		case FLOAT8OID:
			return HAUL_SPELLS_DECIMAL;
		case MONEYOID:
			return HAUL_SPELLS_MONEY;
		case DATEOID:
			return HAUL_SPELLS_DATE;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return HAUL_SPELLS_TIMESTAMP;
		default:
			break;
	}

	/* Numbers within these are left alone, since a comma there has its own meaning. */
	inner = haul_codec_inner_type(type);
	kind = OidIsValid(inner) ? kind_of(inner, is_container) : HAUL_SPELLS_NOTHING;
	*is_container = kind >= HAUL_SPELLS_DATE;
	return *is_container ? kind : HAUL_SPELLS_NOTHING;
}

static void
set_date_format(HaulSpeller *spelling, const char *option, const char *value)
{
	static const char *const words[] = {"auto", "DMY",	 "MDY",
										"YMD",	"excel", "datestyle"};

	spelling->date_format = HAUL_DATES_UNSTATED;
	if (value == NULL)
		return;
	while (spelling->date_format < HAUL_DATES_MASK &&
		   pg_strcasecmp(value, words[spelling->date_format]) != 0)
		spelling->date_format++;
	if (spelling->date_format == HAUL_DATES_MASK)
		haul_date_mask_compile(&spelling->mask, option, value);
}

void
haul_spelling_check(const HaulValueOptions *options)
{
	HaulSpeller spelling = {0};

	haul_number_marks_init(&spelling, options->decimal, options->thousands);
	set_date_format(&spelling, "date_format", options->date_format);
	set_date_format(&spelling, "timestamp_format", options->timestamp_format);
	if (options->time_zone != NULL)
		haul_zone_find(options->time_zone);
}

void
haul_spelling_init(HaulSpeller *spelling, Oid type, const HaulValueOptions *options)
{
	*spelling = (HaulSpeller){.point = '.'};
	spelling->kind = kind_of(type, &spelling->is_container);

	if (spelling->kind == HAUL_SPELLS_MONEY)
	{
		const char *point = PGLC_localeconv()->mon_decimal_point;

		if (strlen(point) == 1)
			spelling->point = point[0];
	}
	spelling->doubts_point =
		spelling->point != '.' || spelling->kind == HAUL_SPELLS_INTEGER;

	spelling->is_timestamp_format =
		spelling->kind == HAUL_SPELLS_TIMESTAMP && options->timestamp_format != NULL;
	if (haul_spelling_is_number(spelling->kind))
		haul_number_marks_init(spelling, options->decimal, options->thousands);
	else if (spelling->is_timestamp_format)
		set_date_format(spelling, "timestamp_format", options->timestamp_format);
	else if (spelling->kind != HAUL_SPELLS_NOTHING)
		set_date_format(spelling, "date_format", options->date_format);
}

bool
haul_spelling_agrees_with_parser(const HaulSpeller *spelling)
{
	if (spelling->kind == HAUL_SPELLS_DECIMAL)
		return haul_number_marks_allow_point(spelling);
	return spelling->date_format != HAUL_DATES_MASK;
}

/* The option that a verdict other than the first two calls for. */
static const char *
option_for(const HaulSpeller *spelling, HaulVerdict verdict)
{
	return verdict <= HAUL_UNLIKE_MARKS	 ? "decimal" :
		   spelling->is_timestamp_format ? "timestamp_format" :
										   "date_format";
}

/* The message names the option, since a reject keeps no hint. */
static void
report(const HaulSpeller *spelling, HaulVerdict verdict, const HaulField *field)
{
	const char *text =
		haul_charset_printable(field->data, field->len, HAUL_MAX_SHOWN_BYTES);
	const char *option = option_for(spelling, verdict);
	bool is_stated = spelling->date_format != HAUL_DATES_UNSTATED;

	switch (verdict)
	{
		case HAUL_AMBIGUOUS_NUMBER:
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg(
					 "number \"%s\" is ambiguous without the option \"decimal\" or \"thousands\"",
					 text),
				 errdetail(
					 "Its mark could begin a fraction, or stand between thousands."),
				 errhint(
					 "Set \"decimal\" to \".\" or \",\", for the file or for this column.")));
			break;
		case HAUL_UNLIKE_MARKS:
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg(
					 "number \"%s\" does not fit the options \"decimal\" and \"thousands\"",
					 text),
				 errhint(
					 "They can be set for each column. A mark between thousands must have three digits after it.")));
			break;
		case HAUL_AMBIGUOUS_DATE:
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("date \"%s\" is ambiguous without the option \"%s\"", text,
						option),
				 errdetail("Either the day or the month could come first."),
				 errhint(
					 "Set it to \"DMY\" or \"MDY\", or to a mask such as \"DD/MM/YYYY\".")));
			break;
		case HAUL_SHORT_YEAR:
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("date \"%s\" is ambiguous without the option \"%s\"", text,
						option),
				 errdetail("It has no year of four digits."),
				 errhint(
					 "Set it to a mask such as \"DD/MM/YY\", by which 70 is 1970 and 69 is 2069.")));
			break;
		case HAUL_SERIAL_DATE:
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("number \"%s\" is no date without the option \"%s\"", text,
						option),
				 errhint(
					 "If it is a spreadsheet's count of days, set the option to \"excel\".")));
			break;
		case HAUL_UNLIKE_DATE_FORMAT:
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 is_stated ?
					 errmsg("date \"%s\" does not fit the option \"%s\"", text,
							option) :
					 errmsg("date \"%s\" cannot be read without the option \"%s\"",
							text, option),
				 errhint(
					 "It can be a mask such as \"DD.MM.YYYY\", and can be set for each column.")));
			break;
		default:
			ereport(ERROR,
					(errcode(ERRCODE_DATETIME_FIELD_OVERFLOW),
					 errmsg("date/time field value out of range: \"%s\"", text),
					 is_stated ? errhint("Check the option \"%s\".", option) : 0));
	}
}

/* Appends the new text to "room", or returns false if there is none. */
static bool
append_value(const HaulSpeller *spelling, HaulField field, StringInfo room)
{
	HaulVerdict verdict;

	enlargeStringInfo(room, field.len + HAUL_SPELLING_GROWTH + HAUL_TEXT_PADDING);
	verdict = haul_spelling_try(spelling, &field, room->data + room->len);
	if (verdict > HAUL_SPELLED_AS_IS)
		report(spelling, verdict, &field);
	if (verdict == HAUL_RESPELLED)
		room->len += field.len;
	return verdict == HAUL_RESPELLED;
}

/* The length of the element or bound at "at", or 0 if that is part of their syntax. */
static int
measure_element(const char *at, const char *end, bool is_quoted)
{
	const char *stop = at;

	if (*at == ',' || *at == ' ')
		return 0;
	while (stop < end && strchr("{}[]()\"", *stop) == NULL &&
		   (is_quoted || *stop != ',') &&
		   !(*stop == '\\' && stop + 1 < end && stop[1] == '"'))
		stop++;
	return (int) (stop - at);
}

static void
append_container(const HaulSpeller *spelling, const HaulField *field, StringInfo room)
{
	const char *end = field->data + field->len;
	const char *after_bounds = memchr(field->data, '=', field->len);
	const char *at = after_bounds != NULL ? after_bounds : field->data;

	appendBinaryStringInfo(room, field->data, (int) (at - field->data));
	while (at < end)
	{
		int len = measure_element(at, end, at > field->data && at[-1] == '"');

		CHECK_FOR_INTERRUPTS();
		if (len == 0 || !append_value(spelling, (HaulField){at, len}, room))
			appendBinaryStringInfo(room, at, Max(len, 1));
		at += Max(len, 1);
	}
	enlargeStringInfo(room, HAUL_TEXT_PADDING);
}

void
haul_spelling_apply(const HaulSpeller *spelling, HaulField *field, StringInfo room)
{
	resetStringInfo(room);
	if (spelling->is_container)
		append_container(spelling, field, room);
	else if (!append_value(spelling, *field, room))
		return;
	field->data = room->data;
	field->len = room->len;
}
