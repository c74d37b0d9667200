/*
 * date_spelling.c
 *		Respell a date, with or without a time, in ISO 8601.
 *
 * The input functions go by DateStyle unless the first number is a year of three digits
 * or more, or the month is named and the year has that many.  So only such a value, or
 * one that cannot be a date at all, is ever left as it is.
 */
#include "postgres.h"

#include <math.h>

#include "utils/datetime.h"

#include "value/moment.h"

#define YEAR_DIGITS 4
#define DATE_PARTS 3

/* Excel counts a 29 February 1900, so its days are right only from here. */
#define FIRST_SERIAL_DAY 61
#define MAX_SERIAL_DIGITS 7
#define USUAL_SERIAL_DIGITS 5

/* A number that belongs to the date, or a month's name. */
typedef struct Part
{
	HaulStretch text;
	int digits; /* 0 for a name */
	int value;
} Part;

int
haul_moment_month_named(const char *word, int len)
{
	static const char *const names[] = {
		"january", "february", "march",		"april",   "may",	   "june",
		"july",	   "august",   "september", "october", "november", "december"};

	for (int i = 0; len >= 3 && i < MONTHS_PER_YEAR; i++)
	{
		if ((word[0] | 0x20) == names[i][0] && (word[1] | 0x20) == names[i][1] &&
			(word[2] | 0x20) == names[i][2] &&
			(len == 3 || (pg_strncasecmp(word, names[i], len) == 0 &&
						  (names[i][len] == '\0' || (len == 4 && names[i][0] == 's')))))
			return i + 1;
	}
	return 0;
}

/* For a short constant, this costs less than a call of strchr(). */
static pg_attribute_always_inline bool
is_any(char byte, const char *bytes)
{
	bool found = false;

	for (size_t i = 0; i < strlen(bytes); i++)
		found |= byte == bytes[i];
	return found;
}

static pg_attribute_always_inline const char *
skip_any(const char *at, const char *end, const char *bytes)
{
	while (at < end && is_any(*at, bytes))
		at++;
	return at;
}

/* A long one gets the value of its first digits. */
static inline Part
read_number(const char *at, const char *end)
{
	Part part = {{at}};

	for (; at < end && haul_is_digit(*at); at++)
	{
		if (++part.digits < 10)
			part.value = part.value * 10 + (*at - '0');
	}
	part.text.end = at;
	return part;
}

/* Finds the first few, passing over times, offsets from UTC and other words. */
static inline int
find_parts(HaulStretch text, Part *parts)
{
	int count = 0;

	for (const char *at = text.start; at < text.end && count < DATE_PARTS;)
	{
		char previous = (char) (at > text.start ? at[-1] : ' ');
		Part part = read_number(at, text.end);

		if (part.digits > 0 && part.text.end < text.end && *part.text.end == ':' &&
			!is_any(previous, "/.-") && part.digits <= 2)
			at = skip_any(at, text.end, "0123456789:.+-");
		else if (part.digits > 0)
			at = (parts[count++] = part).text.end;
		else if (haul_moment_is_letter(*at))
		{
			while (at < text.end && haul_moment_is_letter(*at))
				at++;
			part.text.end = at;
			part.value =
				haul_moment_month_named(part.text.start, (int) (at - part.text.start));
			if (part.value > 0)
				parts[count++] = part;
		}
		else if ((*at == '+' || *at == '-') && previous == ' ')
			at = skip_any(at + 1, text.end, "0123456789:");
		else
			at++;
	}
	return count;
}

static inline bool
are_together(const Part *parts)
{
	for (int i = 1; i < DATE_PARTS; i++)
	{
		if (skip_any(parts[i - 1].text.end, parts[i].text.start, "./- ,") !=
			parts[i].text.start)
			return false;
	}
	return true;
}

static inline HaulVerdict
set_date(HaulMoment *moment, Part year, Part month, Part day)
{
	if ((year.digits != YEAR_DIGITS && year.digits != 2) || month.digits > 2 ||
		day.digits > 2)
		return HAUL_UNLIKE_DATE_FORMAT;
	moment->year = year.digits == 2 ? haul_moment_full_year(year.value) : year.value;
	moment->month = month.value;
	moment->day = day.value;
	return HAUL_RESPELLED;
}

static inline bool
is_order(HaulDateFormat format)
{
	return format >= HAUL_DATES_DMY && format <= HAUL_DATES_YMD;
}

static HaulVerdict
read_with_name(HaulDateFormat format, const Part *parts, int name, HaulMoment *moment)
{
	Part first = parts[name == 0 ? 1 : 0];
	Part second = parts[name == 2 ? 1 : 2];
	bool is_long = first.digits > 2 || second.digits > 2;

	if (is_long &&
		(!are_together(parts) || Max(first.digits, second.digits) > YEAR_DIGITS))
		return HAUL_SPELLED_AS_IS;
	if (first.digits == 0 || second.digits == 0 || !are_together(parts))
		return HAUL_UNLIKE_DATE_FORMAT;
	if (!is_long && !is_order(format))
		return HAUL_SHORT_YEAR;
	return (is_long ? first.digits > 2 : format == HAUL_DATES_YMD) ?
			   set_date(moment, first, parts[name], second) :
			   set_date(moment, second, parts[name], first);
}

static inline HaulVerdict
read_numbers(HaulDateFormat format, const Part *parts, HaulMoment *moment)
{
	if (!are_together(parts))
		return HAUL_UNLIKE_DATE_FORMAT;
	if (format == HAUL_DATES_YMD && parts[2].digits <= 2)
		return set_date(moment, parts[0], parts[1], parts[2]);

	if (!is_order(format) || format == HAUL_DATES_YMD)
	{
		if (parts[2].digits <= 2)
			return HAUL_SHORT_YEAR;
		if (parts[0].value != parts[1].value &&
			Min(parts[0].value, parts[1].value) > 0 &&
			Max(parts[0].value, parts[1].value) <= MONTHS_PER_YEAR)
			return format == HAUL_DATES_YMD ? HAUL_UNLIKE_DATE_FORMAT :
											  HAUL_AMBIGUOUS_DATE;
		format = parts[0].value > MONTHS_PER_YEAR ? HAUL_DATES_DMY : HAUL_DATES_MDY;
	}
	return format == HAUL_DATES_DMY ? set_date(moment, parts[2], parts[1], parts[0]) :
									  set_date(moment, parts[2], parts[0], parts[1]);
}

/* For a first number of three digits or more. */
static HaulVerdict
read_year_first(const Part *parts, int count, HaulMoment *moment, HaulStretch text)
{
	const Part *first = &parts[0];
	int number = first->value;

	if (count == DATE_PARTS && first->digits == YEAR_DIGITS && are_together(parts) &&
		parts[1].digits <= 2)
		return set_date(moment, parts[0], parts[1], parts[2]);

	/* A Julian day, a year far off, or a day of the year. */
	if (first->digits <= YEAR_DIGITS ||
		(first->text.start > text.start && (first->text.start[-1] | 0x20) == 'j') ||
		(count == DATE_PARTS && *first->text.end == '-' && *parts[1].text.end == '-'))
		return HAUL_SPELLED_AS_IS;

	if (first->digits == USUAL_SERIAL_DIGITS)
		return HAUL_SERIAL_DATE;
	if (first->digits == 6)
		return HAUL_SHORT_YEAR;
	if (first->digits != 8 || number / 100 % 100 > MONTHS_PER_YEAR)
		return HAUL_UNLIKE_DATE_FORMAT;

	*moment = (HaulMoment){number / 10000, number / 100 % 100, number % 100,
						   .after = {first->text.end, text.end},
						   .before = {text.start, first->text.start}};
	return HAUL_RESPELLED;
}

static inline HaulVerdict
read_freely(HaulDateFormat format, HaulStretch text, HaulMoment *moment)
{
	Part parts[DATE_PARTS];
	int count = find_parts(text, parts);

	if (count == 0)
		return HAUL_SPELLED_AS_IS;
	moment->before = (HaulStretch){text.start, parts[0].text.start};
	moment->after = (HaulStretch){parts[count - 1].text.end, text.end};

	for (int i = 0; i < count; i++)
	{
		if (parts[i].digits == 0)
			return count < DATE_PARTS ? HAUL_SPELLED_AS_IS :
										read_with_name(format, parts, i, moment);
	}
	if (parts[0].digits > 2)
		return read_year_first(parts, count, moment, text);
	if (count == DATE_PARTS)
		return read_numbers(format, parts, moment);
	return count == 1 ? HAUL_SPELLED_AS_IS : HAUL_UNLIKE_DATE_FORMAT;
}

/* Returns false if it is no number.  A time is rounded to the second. */
static bool
read_serial(HaulStretch text, HaulMoment *moment, HaulVerdict *verdict)
{
	Part days = read_number(text.start, text.end);
	Part fraction = {days.text};
	int seconds;

	if (days.text.end < text.end && (*days.text.end == '.' || *days.text.end == ','))
		fraction = read_number(days.text.end + 1, text.end);
	if (days.digits == 0 || days.digits > MAX_SERIAL_DIGITS ||
		fraction.text.end < text.end)
		return false;

	seconds =
		(int) rint(fraction.value / pow(10, Min(fraction.digits, 9)) * SECS_PER_DAY);
	j2date(date2j(1899, 12, 30) + days.value + seconds / SECS_PER_DAY, &moment->year,
		   &moment->month, &moment->day);
	moment->has_time = true;
	moment->hour = seconds / SECS_PER_HOUR % HOURS_PER_DAY;
	moment->minute = seconds / SECS_PER_MINUTE % MINS_PER_HOUR;
	moment->second = seconds % SECS_PER_MINUTE;
	*verdict = days.value >= FIRST_SERIAL_DAY ? HAUL_RESPELLED : HAUL_NO_SUCH_DATE;
	return true;
}

static inline bool
is_iso(HaulStretch text)
{
	return text.end - text.start >= HAUL_DATE_LEN && text.start[4] == '-' &&
		   text.start[7] == '-' &&
		   read_number(text.start, text.end).digits == YEAR_DIGITS &&
		   haul_is_digit(text.start[5]);
}

static inline HaulVerdict
read_by_mask(const HaulSpeller *spelling, HaulStretch text, HaulMoment *moment)
{
	char padded[HAUL_MAX_MASK_STEPS];
	int width = spelling->mask.width;
	HaulVerdict verdict;
	Part unused[DATE_PARTS];

	/* With only digits in the mask, the moment keeps no pointer to these. */
	if (spelling->drops_zeros && width > 0 &&
		read_number(text.start, text.end).text.end == text.end)
	{
		const char *digits = skip_any(text.start, text.end, "0");
		int len = (int) (text.end - digits);

		if (len > width)
			return HAUL_UNLIKE_DATE_FORMAT;
		memset(padded, '0', width);
		memcpy(padded + width - len, digits, len);
		return haul_date_mask_read(&spelling->mask,
								   (HaulStretch){padded, padded + width}, moment);
	}

	/* Words such as "infinity", and ISO 8601, mean what they always do. */
	verdict = haul_date_mask_read(&spelling->mask, text, moment);
	if (verdict == HAUL_UNLIKE_DATE_FORMAT &&
		(is_iso(text) || find_parts(text, unused) == 0))
		return HAUL_SPELLED_AS_IS;
	return verdict;
}

static inline bool
is_in_range(const HaulMoment *moment)
{
	return moment->year >= 1 && moment->year <= 9999 && moment->month >= 1 &&
		   moment->month <= MONTHS_PER_YEAR && moment->day >= 1 &&
		   moment->day <= day_tab[isleap(moment->year)][moment->month - 1] &&
		   moment->hour <= HOURS_PER_DAY && moment->minute < MINS_PER_HOUR &&
		   moment->second <= SECS_PER_MINUTE;
}

static inline char *
put_two_digits(char *out, char separator, unsigned number)
{
	*out = separator;
	out += separator != '\0';
	out[0] = (char) ('0' + number / 10);
	out[1] = (char) ('0' + number % 10);
	return out + 2;
}

static inline char *
put_stretch(char *out, char separator, HaulStretch text)
{
	if (text.start == text.end)
		return out;
	*out = separator;
	out += separator != '\0';
	memcpy(out, text.start, text.end - text.start);
	return out + (text.end - text.start);
}

/* A zone is joined to its time, and 9:05 is padded, as the native parsers want. */
static inline char *
put_moment(char *out, const HaulMoment *moment, bool wants_time)
{
	HaulStretch after = moment->after;

	out = put_two_digits(out, '\0', moment->year / 100);
	out = put_two_digits(out, '\0', moment->year % 100);
	out = put_two_digits(out, '-', moment->month);
	out = put_two_digits(out, '-', moment->day);
	if (moment->has_time && !wants_time)
		return out;

	if (moment->has_time)
	{
		out = put_two_digits(out, ' ', moment->hour);
		out = put_two_digits(out, ':', moment->minute);
		out = put_two_digits(out, ':', moment->second);
		out = put_stretch(out, '.', moment->fraction);
	}
	else if (after.end - after.start > 2 && after.start[0] == ' ' &&
			 haul_is_digit(after.start[1]) && after.start[2] == ':')
	{
		out = put_two_digits(out, ' ', after.start[1] - '0');
		after.start += 2;
	}
	return put_stretch(put_stretch(out, '\0', after), ' ', moment->before);
}

HaulVerdict
haul_respell_date(const HaulSpeller *spelling, HaulField *field, char *out)
{
	HaulDateFormat format = spelling->date_format;
	HaulStretch text = {field->data, field->data + field->len};
	HaulMoment moment = {0};
	HaulVerdict verdict;

	while (text.start < text.end && *text.start == ' ')
		text.start++;
	while (text.start < text.end && text.end[-1] == ' ')
		text.end--;

	if (format == HAUL_DATES_MASK)
		verdict = read_by_mask(spelling, text, &moment);
	else if (format == HAUL_DATES_DATESTYLE || is_iso(text))
		verdict = HAUL_SPELLED_AS_IS;
	else if (format != HAUL_DATES_EXCEL || !read_serial(text, &moment, &verdict))
		verdict = read_freely(format, text, &moment);

	if (verdict != HAUL_RESPELLED)
		return verdict > HAUL_SPELLED_AS_IS && verdict < HAUL_UNLIKE_DATE_FORMAT &&
					   format != HAUL_DATES_UNSTATED ?
				   HAUL_UNLIKE_DATE_FORMAT :
				   verdict;
	if (!is_in_range(&moment))
		return HAUL_NO_SUCH_DATE;

	field->data = out;
	field->len =
		(int) (put_moment(out, &moment, spelling->kind == HAUL_SPELLS_TIMESTAMP) - out);
	return HAUL_RESPELLED;
}
