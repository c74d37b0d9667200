/*
 * datetime.c
 *		Native parsers for date, time, timestamp and timestamptz.
 *
 * Only ISO 8601 is read here.  With a four-digit year in front, no DateStyle
 * can change what it means.
 */
#include "postgres.h"

#include <math.h>

#include "utils/datetime.h"
#include "utils/guc.h"

#include "value/parsers.h"

/* Of a fraction of a second, as a double holds them. */
#define MAX_EXACT_DIGITS 15

/* How to read times that carry no numeric offset. */
typedef struct ZoneRules
{
	pg_tz *rules;
	bool z_is_utc;
	bool fixed;
	long fixed_offset; /* seconds east of UTC */
} ZoneRules;

/* The value of two digits, or more than 99 if they are not digits. */
static inline int
two_digits(const char *text)
{
	unsigned tens = (unsigned char) (text[0] - '0');
	unsigned ones = (unsigned char) (text[1] - '0');

	return (int) ((tens * 10 + ones) | (((tens > 9) | (ones > 9)) << 7));
}

/* Reads YYYY-MM-DD into tm, and as days since 2000-01-01. */
static pg_attribute_always_inline bool
parse_date(const char *text, struct pg_tm *tm, int32 *days)
{
	static const uint16 days_since_march[] = {0,   306, 337, 0,	  31,  61, 92,
											  122, 153, 184, 214, 245, 275};
	uint64 word = haul_word_load(text) ^ haul_word_load("0000-00-");
	uint64 pairs = word * 10 + (word >> 8);
	int year = (uint8) pairs * 100 + (uint8) (pairs >> 16);
	int month = (uint8) (pairs >> 40);
	int day = two_digits(text + 8);
	unsigned march_year;

	if ((haul_digits_others(word) | (word & haul_word_load("\0\0\0\0\xff\0\0\xff"))) !=
			0 ||
		year == 0 || month < 1 || month > MONTHS_PER_YEAR || day < 1)
		return false;
	if (unlikely(day > day_tab[0][month - 1]) &&
		!(month == 2 && day == 29 && isleap(year)))
		return false;

	tm->tm_year = year;
	tm->tm_mon = month;
	tm->tm_mday = day;

	/* In years that start in March, the leap day comes last. */
	march_year = year - (month <= 2);
	*days = (int32) (march_year * 365 + march_year / 4 - march_year / 100 +
					 march_year / 400 + days_since_march[month] + day) -
			730426;
	return true;
}

/*
 * Reads HH:MM[:SS[.fraction]] into tm, and as microseconds.  Returns where it
 * ends, or NULL.  A value that the column's precision would round is declined.
 */
static pg_attribute_always_inline const char *
parse_time(const char *text, const char *end, int32 typmod, struct pg_tm *tm,
		   int64 *microseconds)
{
	uint64 fraction = 0;

	if (end - text < 5 || text[2] != ':')
		return NULL;
	tm->tm_hour = two_digits(text);
	tm->tm_min = two_digits(text + 3);
	tm->tm_sec = 0;
	text += 5;

	if (end - text >= 3 && text[0] == ':')
	{
		tm->tm_sec = two_digits(text + 1);
		text += 3;
		if (text < end && text[0] == '.')
		{
			int count = haul_digits_count(text + 1, (int) (end - text - 1));

			if (count == 0 || count > MAX_EXACT_DIGITS)
				return NULL;
			haul_digits_read(text + 1, count, &fraction);
			text += 1 + count;

			if (likely(count <= MAX_TIMESTAMP_PRECISION))
				fraction *= haul_powers_of_ten[MAX_TIMESTAMP_PRECISION - count];
			else /* the server rounds in floating point, and ties show it */
				fraction = (uint64) rint((double) fraction /
										 (double) haul_powers_of_ten[count] * 1e6);

			if (typmod >= 0 && typmod < count && typmod < MAX_TIMESTAMP_PRECISION &&
				fraction % haul_powers_of_ten[MAX_TIMESTAMP_PRECISION - typmod] != 0)
				return NULL;
		}
	}

	if ((tm->tm_hour >= HOURS_PER_DAY) | (tm->tm_min >= MINS_PER_HOUR) |
		(tm->tm_sec >= SECS_PER_MINUTE))
		return NULL;

	*microseconds =
		(tm->tm_hour * SECS_PER_HOUR + tm->tm_min * SECS_PER_MINUTE + tm->tm_sec) *
			USECS_PER_SEC +
		(int64) fraction;
	return text;
}

/* Reads a date and, if one follows, a time.  Returns where they end, or NULL. */
static pg_attribute_always_inline const char *
parse_local_time(const char *text, int len, int32 typmod, struct pg_tm *tm,
				 Timestamp *result)
{
	const char *end = text + len;
	int64 time = 0;
	int32 days;

	if (len < HAUL_DATE_LEN || !parse_date(text, tm, &days))
		return NULL;

	if (len == HAUL_DATE_LEN)
		tm->tm_hour = tm->tm_min = tm->tm_sec = 0;
	else if (text[HAUL_DATE_LEN] == ' ' || text[HAUL_DATE_LEN] == 'T')
		end = parse_time(text + HAUL_DATE_LEN + 1, end, typmod, tm, &time);
	else
		return NULL;

	*result = days * USECS_PER_DAY + time;
	return end;
}

/* Reads Z, +HH, +HHMM or +HH:MM, as seconds east of UTC. */
static inline bool
parse_offset(const ZoneRules *zone, const char *text, int len, long *offset)
{
	int hours = two_digits(text + 1);
	int minutes = 0;

	*offset = 0;
	if (len == 1)
		return text[0] == 'Z' && zone->z_is_utc;

	if (len == 5 || (len == 6 && text[3] == ':'))
		minutes = two_digits(text + len - 2);
	else if (len != 3)
		return false;
	if ((text[0] != '+' && text[0] != '-') || hours > MAX_TZDISP_HOUR ||
		minutes >= MINS_PER_HOUR)
		return false;

	*offset = (long) hours * SECS_PER_HOUR + (long) minutes * SECS_PER_MINUTE;
	if (text[0] == '-')
		*offset = -*offset;
	return true;
}

HAUL_PARSER(haul_parse_date)
{
	struct pg_tm tm;
	int32 days;

	if (len != HAUL_DATE_LEN || !parse_date(text, &tm, &days))
		return NULL;
	return haul_put_int32(out, days, value);
}

HAUL_PARSER(haul_parse_time)
{
	struct pg_tm tm;
	int64 time = 0;

	if (parse_time(text, text + len, codec->typmod, &tm, &time) != text + len)
		return NULL;
	return haul_put_int64(out, time, value);
}

HAUL_PARSER(haul_parse_timestamp)
{
	struct pg_tm tm;
	Timestamp local = 0;

	if (parse_local_time(text, len, codec->typmod, &tm, &local) != text + len)
		return NULL;
	return haul_put_int64(out, local, value);
}

void *
haul_timestamptz_prepare(pg_tz *rules)
{
	ZoneRules *zone = palloc0(sizeof(ZoneRules));

	zone->z_is_utc =
		strcmp(GetConfigOption("timezone_abbreviations", false, false), "Default") == 0;
	zone->rules = rules;
	zone->fixed = pg_get_timezone_offset(rules, &zone->fixed_offset);
	return zone;
}

HAUL_PARSER(haul_parse_timestamptz)
{
	const ZoneRules *zone = codec->state;
	struct pg_tm tm;
	Timestamp local = 0;
	const char *rest = parse_local_time(text, len, codec->typmod, &tm, &local);
	long offset;

	if (rest == NULL)
		return NULL;

	if (rest < text + len)
	{
		if (!parse_offset(zone, rest, (int) (text + len - rest), &offset))
			return NULL;
	}
	else if (zone->fixed)
		offset = zone->fixed_offset;
	else
		offset = -DetermineTimeZoneOffset(&tm, zone->rules);

	return haul_put_int64(out, local - offset * USECS_PER_SEC, value);
}
