/*
 * spelling.h
 *		Rewrite numbers and dates, as people write them, in the server's own spelling.
 *
 * The result goes to a native parser or an input function like any other text.  It
 * depends only on the value and the options.  A value that could mean two things is
 * an error, whatever DateStyle would make of it.
 */
#ifndef HAUL_SPELLING_H
#define HAUL_SPELLING_H

#include "lib/stringinfo.h"

#include "common/options.h"
#include "value/codec.h"

/* A value grows by no more than this. */
#define HAUL_SPELLING_GROWTH 32

#define HAUL_MAX_MASK_STEPS 48

typedef enum HaulSpellingKind
{
	HAUL_SPELLS_NOTHING,
	HAUL_SPELLS_INTEGER,
	HAUL_SPELLS_DECIMAL,
	HAUL_SPELLS_MONEY,
	HAUL_SPELLS_DATE,
	HAUL_SPELLS_TIMESTAMP
} HaulSpellingKind;

typedef enum HaulDateFormat
{
	HAUL_DATES_UNSTATED,
	HAUL_DATES_DMY,
	HAUL_DATES_MDY,
	HAUL_DATES_YMD,
	HAUL_DATES_EXCEL,
	HAUL_DATES_DATESTYLE,
	HAUL_DATES_MASK
} HaulDateFormat;

typedef struct HaulMaskStep
{
	uint8 pattern;
	char literal;
	bool is_packed; /* does a number follow with nothing between? */
} HaulMaskStep;

typedef struct HaulDateMask
{
	int nsteps;
	int date_steps; /* how many give the date, if no time is among them */
	int width;		/* if it is only digits, how many */
	bool has_time;
	HaulMaskStep steps[HAUL_MAX_MASK_STEPS];
} HaulDateMask;

/* Holds no pointers. */
typedef struct HaulSpeller
{
	HaulSpellingKind kind;
	bool is_container; /* are the values within an array or a range? */

	uint8 decimal_marks; /* the sets of marks that can be these */
	uint8 group_marks;
	bool marks_are_stated;
	char thousands[8];
	bool is_utf8;
	char point;		   /* what the input function takes for one */
	bool doubts_point; /* could 1.250 have a mark between thousands? */

	HaulDateFormat date_format;
	bool is_timestamp_format; /* did that option give it? */
	bool drops_zeros; /* is the field a number, whose leading zeros say nothing? */
	HaulDateMask mask;
} HaulSpeller;

typedef enum HaulVerdict
{
	HAUL_RESPELLED,
	HAUL_SPELLED_AS_IS, /* for the input function to take or refuse */

	HAUL_AMBIGUOUS_NUMBER,
	HAUL_UNLIKE_MARKS,
	HAUL_AMBIGUOUS_DATE,
	HAUL_SHORT_YEAR,
	HAUL_SERIAL_DATE,
	HAUL_UNLIKE_DATE_FORMAT,
	HAUL_NO_SUCH_DATE
} HaulVerdict;

/* Raises an error if the options for spellings are not valid. */
extern void haul_spelling_check(const HaulValueOptions *options);

extern void haul_spelling_init(HaulSpeller *spelling, Oid type,
							   const HaulValueOptions *options);

static inline bool
haul_is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

static inline bool
haul_spelling_is_number(HaulSpellingKind kind)
{
	return kind >= HAUL_SPELLS_INTEGER && kind <= HAUL_SPELLS_MONEY;
}

/* Each points the field at its new text in "out", if it is respelled. */
extern HaulVerdict haul_respell_number(const HaulSpeller *spelling, HaulField *field,
									   char *out);
extern HaulVerdict haul_respell_date(const HaulSpeller *spelling, HaulField *field,
									 char *out);

/* For a single value.  It raises no error. */
static inline HaulVerdict
haul_spelling_try(const HaulSpeller *spelling, HaulField *field, char *out)
{
	return haul_spelling_is_number(spelling->kind) ?
			   haul_respell_number(spelling, field, out) :
			   haul_respell_date(spelling, field, out);
}

/* For any value.  New text is put in "room", padded as a HaulParser needs. */
extern void haul_spelling_apply(const HaulSpeller *spelling, HaulField *field,
								StringInfo room);

/* Does a native parser take only what it would make the same of, once respelled? */
extern bool haul_spelling_agrees_with_parser(const HaulSpeller *spelling);

/* These raise an error for a bad option. */
extern void haul_number_marks_init(HaulSpeller *spelling, const char *decimal,
								   const char *thousands);
extern bool haul_number_marks_allow_point(const HaulSpeller *spelling);

#endif /* HAUL_SPELLING_H */
