/*
 * print_datetime.c
 *		Native printers for dates and times, in the years 1 to 9999, and for intervals.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgtime.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "value/printers.h"

/* 0001-01-01 and 9999-12-31. */
#define FIRST_DAY (-730119)
#define LAST_DAY 2921939

#define KNOWN_DAYS 4096

typedef struct KnownDay
{
	char text[HAUL_DATE_LEN + 2];
	uint32 number; /* from 1 */
} KnownDay;

/* A time during which the session's zone keeps one offset. */
typedef struct Zone
{
	Timestamp from;
	Timestamp until;
	long offset;
} Zone;

/* Most tables span a few years, and the calendar takes several divisions. */
static KnownDay known_days[KNOWN_DAYS];

static pg_noinline void
learn_day(KnownDay *known, int32 day)
{
	char digits[8];
	int year;
	int month;
	int day_of_month;

	j2date(day + POSTGRES_EPOCH_JDATE, &year, &month, &day_of_month);
	haul_print_digits(
		digits,
		haul_print_split_fours(year | (uint64) (month * 100 + day_of_month) << 32), 8);
	memcpy(known->text, digits, 4);
	memcpy(known->text + 5, digits + 4, 2);
	memcpy(known->text + 8, digits + 6, 2);
	known->text[4] = known->text[7] = '-';
	known->number = day - FIRST_DAY + 1;
}

static inline char *
put_date(char *out, int64 day)
{
	KnownDay *known = &known_days[(uint64) day % KNOWN_DAYS];

	if (unlikely(day < FIRST_DAY || day > LAST_DAY))
		return NULL;
	if (unlikely(known->number != day - FIRST_DAY + 1))
		learn_day(known, (int32) day);
	memcpy(out, known, sizeof(KnownDay));
	return out + HAUL_DATE_LEN;
}

static inline char *
put_seconds(char *out, uint32 seconds)
{
	uint64 digits = haul_print_split_pairs(
		seconds / SECS_PER_HOUR | (seconds / SECS_PER_MINUTE % MINS_PER_HOUR) << 16 |
		(uint64) (seconds % SECS_PER_MINUTE) << 32);

	haul_word_store(out, (digits & 0xFFFF) | (digits & 0xFFFF0000) << 8 |
							 (digits >> 32) << 48 | haul_word_load("00:00:00"));
	return out + 8;
}

static inline char *
put_time(char *out, uint64 microseconds)
{
	return haul_print_millionths(put_seconds(out, microseconds / USECS_PER_SEC),
								 microseconds % USECS_PER_SEC);
}

static inline bool
is_printable(Timestamp moment)
{
	return moment >= FIRST_DAY * USECS_PER_DAY &&
		   moment < (LAST_DAY + 1) * USECS_PER_DAY;
}

static inline char *
put_timestamp(char *out, Timestamp moment)
{
	uint64 since_first;

	if (unlikely(!is_printable(moment)))
		return NULL;
	since_first = moment - FIRST_DAY * USECS_PER_DAY;
	put_date(out, (int64) (since_first / USECS_PER_DAY) + FIRST_DAY);
	out[HAUL_DATE_LEN] = ' ';
	return put_time(out + HAUL_DATE_LEN + 1, since_first % USECS_PER_DAY);
}

char *
haul_print_date(HaulPrinter *printer, Datum value, char *out)
{
	return put_date(out, DatumGetDateADT(value));
}

char *
haul_print_time(HaulPrinter *printer, Datum value, char *out)
{
	return put_time(out, DatumGetTimeADT(value));
}

char *
haul_print_timestamp(HaulPrinter *printer, Datum value, char *out)
{
	return put_timestamp(out, DatumGetTimestamp(value));
}

void *
haul_print_prepare_zone(void)
{
	return palloc0(sizeof(Zone));
}

static pg_noinline bool
learn_offset(Zone *zone, Timestamp moment)
{
	pg_time_t second = timestamptz_to_time_t(moment) - (moment % USECS_PER_SEC < 0);
	pg_time_t boundary;
	long offset;
	long offset_after;
	int is_summer;
	int found = pg_next_dst_boundary(&second, &offset, &is_summer, &boundary,
									 &offset_after, &is_summer, session_timezone);

	if (found < 0)
		return false;
	*zone =
		(Zone){moment, found > 0 ? time_t_to_timestamptz(boundary) : DT_NOEND, offset};
	return true;
}

char *
haul_print_timestamptz(HaulPrinter *printer, Datum value, char *out)
{
	Timestamp moment = DatumGetTimestampTz(value);
	Zone *zone = printer->state;
	uint32 seconds;

	if (unlikely(!is_printable(moment)) ||
		((moment < zone->from || moment >= zone->until) && !learn_offset(zone, moment)))
		return NULL;

	seconds = labs(zone->offset);
	out = put_timestamp(out, moment + zone->offset * USECS_PER_SEC);
	if (unlikely(out == NULL || seconds >= SECS_PER_DAY))
		return NULL;

	*out++ = zone->offset < 0 ? '-' : '+';
	put_seconds(out, seconds);
	return out + (seconds % SECS_PER_MINUTE != 0 ? 8 :
				  seconds % SECS_PER_HOUR != 0	 ? 5 :
												   2);
}

/* Such as "2 days ", or nothing for 0. */
static pg_attribute_always_inline char *
put_count(char *out, int count, const char *unit)
{
	if (count == 0)
		return out;

	out = haul_print_int4(NULL, Int32GetDatum(count), out);
	out = (char *) memcpy(out, unit, strlen(unit) + 1) + strlen(unit);
	*out = 's';
	out += count != 1;
	*out = ' ';
	return out + 1;
}

/* In the style "postgres", if no part is negative and the hours have two digits. */
bool
haul_print_interval(HaulPrinter *printer, Datum value)
{
	const Interval *span = DatumGetIntervalP(value);
	char *start = printer->text.data;
	char *out;

	if (IntervalStyle != INTSTYLE_POSTGRES || span->month < 0 || span->day < 0 ||
		span->time < 0 || span->time >= 100 * USECS_PER_HOUR)
		return false;

	out = put_count(start, span->month / MONTHS_PER_YEAR, " year");
	out = put_count(out, span->month % MONTHS_PER_YEAR, " mon");
	out = put_count(out, span->day, " day");
	out = span->time != 0 || out == start ? put_time(out, span->time) : out - 1;
	printer->text.len = (int) (out - start);
	return true;
}
