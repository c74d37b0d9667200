/*
 * moment.h
 *		A date and a time as they were written, on their way to ISO 8601.
 */
#ifndef HAUL_MOMENT_H
#define HAUL_MOMENT_H

#include "value/spelling.h"

/* A stretch of a value's text, perhaps empty. */
typedef struct HaulStretch
{
	const char *start;
	const char *end;
} HaulStretch;

typedef struct HaulMoment
{
	int year;
	int month;
	int day;

	bool has_time;
	int hour;
	int minute;
	int second;
	HaulStretch fraction;

	/* What is left to the input function, such as a zone or a day of the week. */
	HaulStretch after;
	HaulStretch before;
} HaulMoment;

static inline bool
haul_moment_is_letter(char byte)
{
	return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

/* As for to_date() and the input functions. */
static inline int
haul_moment_full_year(int two_digits)
{
	return two_digits + (two_digits < 70 ? 2000 : 1900);
}

/* The month that an English name or its abbreviation stands for, or 0. */
extern int haul_moment_month_named(const char *word, int len);

/* "option" is for the error, if the text is no mask. */
extern void haul_date_mask_compile(HaulDateMask *mask, const char *option,
								   const char *text);

/* HAUL_RESPELLED if it has the mask's shape.  Most ranges are left to be checked. */
extern HaulVerdict haul_date_mask_read(const HaulDateMask *mask, HaulStretch text,
									   HaulMoment *moment);

#endif /* HAUL_MOMENT_H */
