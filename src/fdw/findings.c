/*
 * findings.c
 *		Find the type that fits all the values of a column.
 *
 * A type fits if its native parser takes every value, respelled as a load would.  So
 * nothing is guessed: 03/04/2026 stays text.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fdw/findings.h"
#include "format/split.h"

/* No value of these is longer. */
#define MAX_TYPED_LEN 64

#define TEXT_ROOM (MAX_TYPED_LEN + HAUL_SPELLING_GROWTH + HAUL_TEXT_PADDING + 1)

/* The first that fits is chosen. */
typedef enum Candidate
{
	BOOLEAN,
	INTEGER,
	BIGINT,
	NUMERIC,
	FLOAT,
	DATE,
	TIMESTAMP,
	TIMESTAMPTZ,
	TIME,
	UUID,
	NCANDIDATES
} Candidate;

static const Oid types[] = {BOOLOID,   INT4OID, INT8OID,	  NUMERICOID,
							FLOAT8OID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID,
							TIMEOID,   UUIDOID};

#define BIT(candidate) (1 << (candidate))
#define ALL_CANDIDATES (BIT(NCANDIDATES) - 1)
#define NUMBERS (BIT(INTEGER) | BIT(BIGINT) | BIT(NUMERIC) | BIT(FLOAT))
#define DATES (BIT(DATE) | BIT(TIMESTAMP) | BIT(TIMESTAMPTZ))

void
haul_findings_prepare(HaulTypeTest *test, const HaulValueOptions *options,
					  const HaulValueOptions *of_file, bool doubts_point)
{
	HaulValueOptions of_dates = *options;
	bool states_dates = options->date_format != of_file->date_format ||
						options->timestamp_format != of_file->timestamp_format;

	test->allowed = states_dates ? DATES : ALL_CANDIDATES;
	test->blank_is_null = options->null_marker[0] == '\0' && !options->force_not_null;
	haul_spelling_init(&test->number, NUMERICOID, options);
	test->number.doubts_point = doubts_point;
	haul_spelling_init(&test->timestamp, TIMESTAMPOID, options);

	/* As a timestamp, so that a value with a time keeps it, and is no date. */
	of_dates.timestamp_format = NULL;
	haul_spelling_init(&test->date, TIMESTAMPOID, &of_dates);

	test->codecs = palloc(sizeof(HaulCodec) * NCANDIDATES);
	for (int i = 0; i < NCANDIDATES; i++)
	{
		FormData_pg_attribute shape = {.attstorage = TYPSTORAGE_PLAIN};

		get_typlenbyvalalign(types[i], &shape.attlen, &shape.attbyval, &shape.attalign);
		haul_codec_init(&test->codecs[i], &shape, types[i], -1, NIL);
	}
}

HaulFindings
haul_findings_of_nothing(void)
{
	return (HaulFindings){ALL_CANDIDATES};
}

/* Codes such as 007, +4930123, (555), 555 123 456 and 10.100.100.100 are text. */
static bool
is_code(const HaulTypeTest *test, const char *text, int len)
{
	const char *digits = text + (text[0] == '-');
	int points = 0;

	for (int i = 0; i < len; i++)
		points += text[i] == '.';
	return digits[0] == '+' || (digits[0] == '(' && strpbrk(text, ".,") == NULL) ||
		   (digits[0] == '0' && isdigit((unsigned char) digits[1])) ||
		   (!test->number.marks_are_stated && strchr(text, ',') == NULL &&
			(strchr(text, ' ') != NULL || points > 2));
}

/* Those of the candidates that read one kind of spelling, and take the value. */
static int
try_spelling(HaulFindings *findings, const HaulTypeTest *test, int tried,
			 const HaulSpeller *spelling, HaulField value)
{
	char respelled[TEXT_ROOM] = {0};
	HaulVerdict verdict;

	tried &= findings->fitting;
	verdict = tried != 0 && spelling != NULL ?
				  haul_spelling_try(spelling, &value, respelled) :
				  HAUL_SPELLED_AS_IS;
	if (verdict == HAUL_AMBIGUOUS_NUMBER || verdict == HAUL_AMBIGUOUS_DATE ||
		verdict == HAUL_SHORT_YEAR)
	{
		findings->doubtful |= tried;
		return tried & ~(BIT(INTEGER) | BIT(BIGINT)) &
			   ~(memchr(value.data, ':', value.len) != NULL ? BIT(DATE) : 0);
	}
	if (verdict > HAUL_SPELLED_AS_IS)
		return 0;

	/* That type would drop the zone. */
	if (value.len > HAUL_DATE_LEN &&
		strpbrk(value.data + HAUL_DATE_LEN, "+-Zz") != NULL)
		tried &= ~BIT(TIMESTAMP);

	for (int left = tried; left != 0; left &= left - 1)
	{
		const HaulCodec *codec = &test->codecs[pg_rightmost_one_pos32(left)];
		uint64 space[128];
		char *end = (char *) space;
		Datum datum;

		if (codec->parse(
				codec, 1,
				&(HaulCells){.fields = &value, .values = &datum, .ends = &end}) != 0)
			tried &= ~(left & -left);
	}
	return tried;
}

void
haul_findings_add(HaulFindings *findings, const HaulTypeTest *test, HaulField value)
{
	char text[TEXT_ROOM] = {0};

	haul_split_trim(&value, HAUL_TRIM_BOTH);
	if (value.len == 0 && test->blank_is_null)
		return;

	findings->has_value = true;
	findings->fitting &=
		value.len > 0 && value.len <= MAX_TYPED_LEN ? test->allowed : 0;
	if (findings->fitting == 0)
		return;
	value = (HaulField){memcpy(text, value.data, value.len), value.len};

	/* A column of y and n is text, and digits alone are a date only by an option. */
	if (strchr("tTfF", text[0]) == NULL)
		findings->fitting &= ~BIT(BOOLEAN);
	if (is_code(test, text, value.len))
		findings->fitting &= ~NUMBERS;
	if (test->timestamp.date_format == HAUL_DATES_UNSTATED &&
		text[strspn(text, "0123456789")] == '\0')
		findings->fitting &= ~DATES;

	findings->fitting =
		try_spelling(findings, test, NUMBERS, &test->number, value) |
		try_spelling(findings, test, BIT(DATE), &test->date, value) |
		try_spelling(findings, test, DATES & ~BIT(DATE), &test->timestamp, value) |
		try_spelling(findings, test, ALL_CANDIDATES & ~NUMBERS & ~DATES, NULL, value);
}

HaulFindings
haul_findings_join(HaulFindings a, HaulFindings b)
{
	return (HaulFindings){a.fitting & b.fitting, a.doubtful | b.doubtful,
						  a.has_value || b.has_value};
}

Oid
haul_findings_likely_type(HaulFindings findings)
{
	return findings.has_value && findings.fitting != 0 ?
			   types[pg_rightmost_one_pos32(findings.fitting)] :
			   TEXTOID;
}

Oid
haul_findings_type(HaulFindings findings)
{
	findings.fitting &= ~findings.doubtful;
	return haul_findings_likely_type(findings);
}

const char *
haul_findings_note(HaulFindings findings)
{
	Oid likely = haul_findings_likely_type(findings);

	if (haul_findings_type(findings) != TEXTOID || likely == TEXTOID)
		return NULL;
	return findings.fitting & NUMBERS ?
			   "a number, with the option \"decimal\" or \"thousands\"" :
			   psprintf("a %s, with the option \"date_format\"",
						likely == DATEOID ? "date" : "timestamp");
}
