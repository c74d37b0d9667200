/*
 * number_spelling.c
 *		Respell a number that has a decimal comma, marks between thousands, or its
 *		sign in another place.
 *
 * A number is runs of digits with marks between them.  Either the last mark begins the
 * fraction or none does, and the value is taken if just one of those readings works.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "common/arguments.h"
#include "value/spelling.h"

#define GROUP_DIGITS 3
#define MINUS_SIGN "\xe2\x88\x92"

/* Each is a bit in a set of them. */
typedef enum Mark
{
	MARK_NONE = 0,
	MARK_POINT = 1,
	MARK_COMMA = 2,
	MARK_SPACE = 4,
	MARK_APOSTROPHE = 8,
	MARK_OTHER = 16 /* that of the option "thousands" */
} Mark;

/* What the digits so far would be, if every mark stood between thousands. */
typedef struct Groups
{
	Mark mark;
	int count;		/* of marks */
	bool can_go_on; /* might more groups make it valid? */
	bool is_valid;
} Groups;

typedef struct Number
{
	Groups all;
	Groups before_last; /* mark */
	Mark last;
	int last_run;
} Number;

static inline bool
starts_with(const char *at, const char *end, const char *prefix)
{
	size_t len = strlen(prefix);

	return (size_t) (end - at) >= len && memcmp(at, prefix, len) == 0;
}

static pg_noinline Mark
read_rare_mark(const HaulSpeller *spelling, const char *at, const char *end, int *len)
{
	/* The no-break, narrow no-break and thin spaces, and the closing quote. */
	static const struct
	{
		const char *bytes;
		Mark mark;
	} wide[] = {{"\xc2\xa0", MARK_SPACE},
				{"\xe2\x80\xaf", MARK_SPACE},
				{"\xe2\x80\x89", MARK_SPACE},
				{"\xe2\x80\x99", MARK_APOSTROPHE}};

	if (*at == ' ' || *at == '\'')
		return *at == ' ' ? MARK_SPACE : MARK_APOSTROPHE;
	for (size_t i = 0; spelling->is_utf8 && i < lengthof(wide); i++)
	{
		*len = (int) strlen(wide[i].bytes);
		if (starts_with(at, end, wide[i].bytes))
			return wide[i].mark;
	}
	*len = (int) strlen(spelling->thousands);
	return *len > 0 && starts_with(at, end, spelling->thousands) ? MARK_OTHER :
																   MARK_NONE;
}

static inline Mark
read_mark(const HaulSpeller *spelling, const char *at, const char *end, int *len)
{
	*len = 1;
	return *at == '.' ? MARK_POINT :
		   *at == ',' ? MARK_COMMA :
						read_rare_mark(spelling, at, end, len);
}

void
haul_number_marks_init(HaulSpeller *spelling, const char *decimal,
					   const char *thousands)
{
	int len;

	spelling->is_utf8 = GetDatabaseEncoding() == PG_UTF8;
	spelling->marks_are_stated = decimal != NULL || thousands != NULL;
	spelling->decimal_marks = MARK_POINT | MARK_COMMA;
	spelling->group_marks = MARK_POINT | MARK_COMMA | MARK_SPACE | MARK_APOSTROPHE;

	if (decimal != NULL)
	{
		if (strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
			haul_argument_refuse("option \"decimal\" must be \".\" or \",\"");
		spelling->decimal_marks = decimal[0] == '.' ? MARK_POINT : MARK_COMMA;
		spelling->group_marks &= ~spelling->decimal_marks;
	}
	if (thousands == NULL)
		return;

	if (pg_mbstrlen(thousands) > 1 || strpbrk(thousands, "0123456789+-eE") != NULL)
		haul_argument_refuse(
			"option \"thousands\" must be empty, or one character that is no other part of a number");
	strlcpy(spelling->thousands, thousands, sizeof(spelling->thousands));
	spelling->group_marks =
		read_mark(spelling, thousands, strchr(thousands, '\0'), &len);
	spelling->decimal_marks &= ~spelling->group_marks;
	if (spelling->decimal_marks == 0)
		haul_argument_refuse(
			"options \"decimal\" and \"thousands\" cannot be the same");
}

bool
haul_number_marks_allow_point(const HaulSpeller *spelling)
{
	return (spelling->decimal_marks & MARK_POINT) != 0;
}

/* Narrows the text to what is within its sign, and says whether that is minus. */
static inline bool
take_sign(const HaulSpeller *spelling, const char **at, const char **end)
{
	bool negative = true;

	if (**at == '-' || **at == '+')
		negative = *(*at)++ == '-';
	else if ((*end)[-1] == '-')
		--*end;
	else if (**at == '(' && (*end)[-1] == ')')
	{
		++*at;
		--*end;
	}
	else if (IS_HIGHBIT_SET(**at) && spelling->is_utf8 &&
			 starts_with(*at, *end, MINUS_SIGN))
		*at += strlen(MINUS_SIGN);
	else
		negative = false;
	return negative;
}

/* In India, all groups but the last have two digits. */
static inline Groups
add_group(Groups groups, Mark mark, int run)
{
	bool goes_on = groups.can_go_on && (groups.count == 0 || mark == groups.mark);

	return (Groups){mark, groups.count + 1,
					goes_on &&
						(run == GROUP_DIGITS || (run == 2 && mark == MARK_COMMA)),
					goes_on && run == GROUP_DIGITS};
}

static inline int
copy_digits(const char **at, const char *end, char **out)
{
	const char *start = *at;

	while (*at < end && haul_is_digit(**at))
		*(*out)++ = *(*at)++;
	return (int) (*at - start);
}

/* Copies the digits, and returns where they and their marks end. */
static inline const char *
read_runs(const HaulSpeller *spelling, const char *at, const char *end, char **out,
		  Number *number)
{
	bool leads_with_zero = *at == '0';
	int run = copy_digits(&at, end, out);
	Mark mark;
	int len;

	*number = (Number){
		.all = {.can_go_on = run > 0 && run <= GROUP_DIGITS && !leads_with_zero,
				.is_valid = true},
		.last_run = run};
	while (at < end && (mark = read_mark(spelling, at, end, &len)) != MARK_NONE &&
		   at + len < end && haul_is_digit(at[len]))
	{
		at += len;
		run = copy_digits(&at, end, out);
		*number = (Number){add_group(number->all, mark, run), number->all, mark, run};
	}
	return at;
}

static bool
is_exponent(const char *at, const char *end)
{
	if (*at != 'e' && *at != 'E')
		return false;
	at += 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
	if (at == end)
		return false;
	while (at < end && haul_is_digit(*at))
		at++;
	return at == end;
}

static inline bool
groups_fit(const HaulSpeller *spelling, Groups groups)
{
	return groups.count == 0 ||
		   (groups.is_valid && (groups.mark & spelling->group_marks));
}

/*
 * The input function refuses these itself, unless it would find a point in one.  That
 * of money passes over marks wherever they are.
 */
static pg_noinline HaulVerdict
judge_unread(const HaulSpeller *spelling, const HaulField *field, bool is_only_marks)
{
	bool has_point = memchr(field->data, '.', field->len) != NULL;
	bool has_mark = has_point || memchr(field->data, ',', field->len) != NULL;
	bool is_money = spelling->kind == HAUL_SPELLS_MONEY;

	if (is_only_marks ? spelling->marks_are_stated || is_money :
		is_money	  ? spelling->marks_are_stated && has_mark &&
					   !(spelling->decimal_marks &
						 (spelling->point == ',' ? MARK_COMMA : MARK_POINT)) :
				   has_point && !haul_number_marks_allow_point(spelling))
		return HAUL_UNLIKE_MARKS;
	return HAUL_SPELLED_AS_IS;
}

static inline bool
is_all_zeros(const char *digits, int count)
{
	while (count > 0 && digits[count - 1] == '0')
		count--;
	return count == 0;
}

HaulVerdict
haul_respell_number(const HaulSpeller *spelling, HaulField *field, char *out)
{
	const char *at = field->data;
	const char *end = at + field->len;
	char *start = out;
	bool is_whole;
	bool has_fraction;
	Number number;

	while (at < end && (*at == ' ' || *at == '\t'))
		at++;
	while (at < end && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	if (at == end)
		return HAUL_SPELLED_AS_IS;

	*out = '-';
	out += take_sign(spelling, &at, &end);
	at = read_runs(spelling, at, end, &out, &number);
	if (number.last_run == 0 ||
		(at < end && (spelling->kind != HAUL_SPELLS_DECIMAL || !is_exponent(at, end))))
		return judge_unread(spelling, field, false);

	is_whole = groups_fit(spelling, number.all) && (at == end || number.all.count == 0);
	has_fraction = (number.last & spelling->decimal_marks) &&
				   number.last != number.before_last.mark &&
				   groups_fit(spelling, number.before_last);
	if (is_whole && has_fraction &&
		(number.last != MARK_POINT || spelling->doubts_point))
		return HAUL_AMBIGUOUS_NUMBER;
	if (!is_whole && !has_fraction)
		return judge_unread(spelling, field, true);

	if (has_fraction && spelling->kind == HAUL_SPELLS_INTEGER)
	{
		out -= number.last_run;
		if (!is_all_zeros(out, number.last_run) || out == start || out[-1] == '-')
			return HAUL_SPELLED_AS_IS;
	}
	else if (has_fraction)
	{
		for (int i = 0; i < number.last_run; i++)
			out[-i] = out[-i - 1];
		out[-number.last_run] = spelling->point;
		out++;
	}
	while (at < end)
		*out++ = *at++;

	field->data = start;
	field->len = (int) (out - start);
	return HAUL_RESPELLED;
}
