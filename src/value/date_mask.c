/*
 * date_mask.c
 *		Read a date or a timestamp by a mask such as DD.MM.YYYY.
 *
 * The patterns are to_timestamp()'s, but a value must have just the mask's shape:
 * that function takes 03.04.26 for a day in the year 26, and ignores what is left over.
 */
#include "postgres.h"

#include "utils/datetime.h"

#include "value/moment.h"

#define MAX_FRACTION_DIGITS 9

/* Those up to MASK_SECOND are numbers, and MASK_HOUR_24 to MASK_ZONE are the time. */
typedef enum Pattern
{
	MASK_YEAR,
	MASK_SHORT_YEAR,
	MASK_MONTH,
	MASK_DAY,
	MASK_DAY_OF_YEAR,
	MASK_HOUR_24,
	MASK_HOUR_12,
	MASK_MINUTE,
	MASK_SECOND,
	MASK_FRACTION,
	MASK_MERIDIEM,
	MASK_ZONE,
	MASK_MONTH_NAME,
	MASK_WEEKDAY,
	MASK_LITERAL,
	MASK_IGNORED
} Pattern;

#define BIT(pattern) (1 << (pattern))
#define TIME_PATTERNS (BIT(MASK_ZONE + 1) - BIT(MASK_HOUR_24))

/* A name comes before any that it starts with. */
static const struct
{
	const char *name;
	Pattern pattern;
} pattern_names[] = {
	{"YYYY", MASK_YEAR},	  {"YY", MASK_SHORT_YEAR}, {"MONTH", MASK_MONTH_NAME},
	{"MON", MASK_MONTH_NAME}, {"MM", MASK_MONTH},	   {"DDD", MASK_DAY_OF_YEAR},
	{"DD", MASK_DAY},		  {"DAY", MASK_WEEKDAY},   {"DY", MASK_WEEKDAY},
	{"HH24", MASK_HOUR_24},	  {"HH12", MASK_HOUR_12},  {"HH", MASK_HOUR_12},
	{"MI", MASK_MINUTE},	  {"SS", MASK_SECOND},	   {"MS", MASK_FRACTION},
	{"US", MASK_FRACTION},	  {"FF1", MASK_FRACTION},  {"FF2", MASK_FRACTION},
	{"FF3", MASK_FRACTION},	  {"FF4", MASK_FRACTION},  {"FF5", MASK_FRACTION},
	{"FF6", MASK_FRACTION},	  {"FF", MASK_FRACTION},   {"AM", MASK_MERIDIEM},
	{"PM", MASK_MERIDIEM},	  {"TZH:TZM", MASK_ZONE},  {"TZHTZM", MASK_ZONE},
	{"TZH", MASK_ZONE},		  {"TZ", MASK_ZONE},	   {"OF", MASK_ZONE},
	{"FM", MASK_IGNORED}};

static const int widths[] = {
	[MASK_YEAR] = 4,	[MASK_SHORT_YEAR] = 2,	[MASK_MONTH] = 2,
	[MASK_DAY] = 2,		[MASK_DAY_OF_YEAR] = 3, [MASK_HOUR_24] = 2,
	[MASK_HOUR_12] = 2, [MASK_MINUTE] = 2,		[MASK_SECOND] = 2};

typedef struct Compiler
{
	HaulDateMask *mask;
	const char *option;
	const char *text;
	int seen; /* a set of patterns */
} Compiler;

static void
refuse(const Compiler *compiler, const char *detail)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		 errmsg("invalid value for \"%s\": \"%s\"", compiler->option, compiler->text),
		 errdetail_internal("%s", detail),
		 errhint(
			 "Give \"DMY\", \"MDY\", \"YMD\", \"excel\", \"datestyle\", or a mask such as \"DD.MM.YYYY HH24:MI:SS\".")));
}

/* Patterns that say the same thing. */
static int
rivals_of(Pattern pattern)
{
	static const int sets[] = {
		BIT(MASK_YEAR) | BIT(MASK_SHORT_YEAR),
		BIT(MASK_MONTH) | BIT(MASK_MONTH_NAME) | BIT(MASK_DAY_OF_YEAR),
		BIT(MASK_DAY) | BIT(MASK_DAY_OF_YEAR), BIT(MASK_HOUR_24) | BIT(MASK_HOUR_12)};
	int rivals = BIT(pattern);

	for (size_t i = 0; i < lengthof(sets); i++)
		rivals |= sets[i] & BIT(pattern) ? sets[i] : 0;
	return rivals;
}

static void
add_step(Compiler *compiler, Pattern pattern, char literal)
{
	HaulDateMask *mask = compiler->mask;

	if (mask->nsteps == HAUL_MAX_MASK_STEPS)
		refuse(compiler, "The mask is too long.");
	if (pattern != MASK_LITERAL && (compiler->seen & rivals_of(pattern)))
		refuse(compiler,
			   "The mask has a part twice. MM is the month, and MI the minute.");

	if (mask->nsteps > 0 && pattern <= MASK_FRACTION)
		mask->steps[mask->nsteps - 1].is_packed = true;
	mask->steps[mask->nsteps++] = (HaulMaskStep){pattern, literal};
	compiler->seen |= BIT(pattern);

	if (pattern != MASK_LITERAL && (BIT(pattern) & TIME_PATTERNS) == 0)
		mask->date_steps = compiler->seen & TIME_PATTERNS ? 0 : mask->nsteps;
}

/* Returns where the pattern or the literal ends. */
static const char *
compile_step(Compiler *compiler, const char *at)
{
	if (*at == '"')
	{
		for (at++; *at != '"'; at++)
		{
			if (*at == '\0')
				refuse(compiler, "A quote is never closed.");
			add_step(compiler, MASK_LITERAL, *at);
		}
		return at + 1;
	}

	for (size_t i = 0; i < lengthof(pattern_names); i++)
	{
		size_t len = strlen(pattern_names[i].name);

		if (pg_strncasecmp(at, pattern_names[i].name, len) != 0)
			continue;
		if (pattern_names[i].pattern != MASK_IGNORED)
			add_step(compiler, pattern_names[i].pattern, '\0');
		return at + len;
	}

	if (*at != 'T' && (haul_moment_is_letter(*at) || haul_is_digit(*at)))
		refuse(compiler, psprintf("No pattern starts at \"%s\".", at));
	if (*at != ' ' || at[1] != ' ')
		add_step(compiler, MASK_LITERAL, *at);
	return at + 1;
}

void
haul_date_mask_compile(HaulDateMask *mask, const char *option, const char *text)
{
	Compiler compiler = {mask, option, text};

	*mask = (HaulDateMask){0};
	while (*text != '\0')
		text = compile_step(&compiler, text);

	if ((compiler.seen & rivals_of(MASK_YEAR)) == 0 ||
		(compiler.seen & rivals_of(MASK_MONTH)) == 0)
		refuse(&compiler, "A mask needs a year and a month.");
	if (!(compiler.seen & BIT(MASK_HOUR_12)) != !(compiler.seen & BIT(MASK_MERIDIEM)))
		refuse(&compiler, "HH and HH12 go with AM, and HH24 without it.");

	mask->has_time = (compiler.seen & TIME_PATTERNS) != 0;
	for (int i = 0; i < mask->nsteps && compiler.seen < BIT(MASK_FRACTION); i++)
		mask->width += widths[mask->steps[i].pattern];
}

/* The take_* functions move the text's start on, or return false. */

static inline bool
take_number(HaulStretch *text, int least, int most, int *number)
{
	const char *at = text->start;
	const char *limit = Min(at + most, text->end);
	int value = 0;

	while (at < limit && haul_is_digit(*at))
		value = value * 10 + (*at++ - '0');
	*number = value;
	least -= (int) (at - text->start);
	text->start = at;
	return least <= 0;
}

static int
take_word(HaulStretch *text)
{
	const char *start = text->start;

	while (text->start < text->end && haul_moment_is_letter(*text->start))
		text->start++;
	return (int) (text->start - start);
}

/* The input function says whether it is a good one. */
static bool
take_zone(HaulStretch *text, HaulStretch *zone)
{
	bool is_offset =
		text->start < text->end && (*text->start == '+' || *text->start == '-');

	zone->start = text->start;
	if (!is_offset && take_word(text) == 0)
		return false;
	while (text->start < text->end &&
		   (haul_is_digit(*text->start) || strchr("+-:/_", *text->start) != NULL ||
			(!is_offset && haul_moment_is_letter(*text->start))))
		text->start++;
	zone->end = text->start;
	return true;
}

static bool
take_words(const HaulMaskStep *step, HaulStretch *text, HaulMoment *moment,
		   int *numbers)
{
	const char *start = text->start;
	int len;

	if (step->pattern == MASK_ZONE)
		return take_zone(text, &moment->after);
	if (step->pattern == MASK_FRACTION)
	{
		bool found = take_number(text, 1, MAX_FRACTION_DIGITS, &len);

		moment->fraction = (HaulStretch){start, text->start};
		return found;
	}

	len = take_word(text);
	if (step->pattern == MASK_MONTH_NAME)
		return (numbers[MASK_MONTH] = haul_moment_month_named(start, len)) > 0;
	if (step->pattern == MASK_WEEKDAY)
		return len > 0;
	numbers[MASK_MERIDIEM] = len == 2 && pg_strncasecmp(start, "PM", 2) == 0;
	return numbers[MASK_MERIDIEM] || (len == 2 && pg_strncasecmp(start, "AM", 2) == 0);
}

static inline bool
take_literal(char literal, HaulStretch *text)
{
	if (text->start == text->end || *text->start != literal)
		return false;
	do
		text->start++;
	while (literal == ' ' && text->start < text->end && *text->start == ' ');
	return true;
}

static HaulVerdict
settle(const int *numbers, int seen, HaulMoment *moment)
{
	moment->year = seen & BIT(MASK_YEAR) ?
					   numbers[MASK_YEAR] :
					   haul_moment_full_year(numbers[MASK_SHORT_YEAR]);
	moment->month = numbers[MASK_MONTH];
	moment->day = numbers[MASK_DAY];
	moment->has_time = (seen & TIME_PATTERNS) != 0;
	moment->hour = numbers[MASK_HOUR_24];
	moment->minute = numbers[MASK_MINUTE];
	moment->second = numbers[MASK_SECOND];

	if (seen & BIT(MASK_HOUR_12))
	{
		if (numbers[MASK_HOUR_12] < 1 || numbers[MASK_HOUR_12] > HOURS_PER_DAY / 2)
			return HAUL_NO_SUCH_DATE;
		moment->hour = numbers[MASK_HOUR_12] % 12 + numbers[MASK_MERIDIEM] * 12;
	}
	if (seen & BIT(MASK_DAY_OF_YEAR))
	{
		int year = moment->year;

		j2date(date2j(year, 1, 1) + numbers[MASK_DAY_OF_YEAR] - 1, &moment->year,
			   &moment->month, &moment->day);
		if (moment->year != year)
			return HAUL_NO_SUCH_DATE;
	}
	return HAUL_RESPELLED;
}

HaulVerdict
haul_date_mask_read(const HaulDateMask *mask, HaulStretch text, HaulMoment *moment)
{
	int numbers[MASK_MERIDIEM + 1] = {[MASK_DAY] = 1};
	int seen = 0;

	for (int i = 0; i < mask->nsteps; i++)
	{
		const HaulMaskStep *step = &mask->steps[i];
		bool fits;

		if (step->pattern <= MASK_SECOND)
		{
			int width = widths[step->pattern];
			bool is_full = step->is_packed || step->pattern <= MASK_SHORT_YEAR ||
						   step->pattern >= MASK_MINUTE ||
						   (i > 0 && step[-1].pattern <= MASK_SECOND);

			fits =
				take_number(&text, is_full ? width : 1, width, &numbers[step->pattern]);
		}
		else if (step->pattern == MASK_LITERAL)
			fits = take_literal(step->literal, &text);
		else
			fits = take_words(step, &text, moment, numbers);

		/* Programs leave out a fraction of zero, and the time at midnight. */
		if (likely(fits))
			seen |= BIT(step->pattern);
		else if (step->pattern == MASK_LITERAL && i + 1 < mask->nsteps &&
				 step[1].pattern == MASK_FRACTION)
			i++;
		else if (i > 0 && i == mask->date_steps && mask->has_time &&
				 text.start == text.end && step->pattern == MASK_LITERAL)
			break;
		else
			return HAUL_UNLIKE_DATE_FORMAT;
	}

	/* A mask of only a date leaves any time to the input function. */
	if (text.start < text.end)
	{
		if (mask->has_time || strchr(" T,", *text.start) == NULL)
			return HAUL_UNLIKE_DATE_FORMAT;
		moment->after = text;
	}
	return settle(numbers, seen, moment);
}
