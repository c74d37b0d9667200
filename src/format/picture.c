/*
 * picture.c
 *		What a COBOL item's PICTURE and USAGE say about its bytes.
 */
#include "postgres.h"

#include <math.h>

#include "format/picture.h"

#define MAX_POSITIONS (64 * 1024 * 1024)

typedef struct Picture
{
	int64 positions; /* that are stored, as characters */
	int64 digits;
	int64 scale;
	int64 point;
	int64 after_comma; /* digits since the last one */
	bool after_point;
	bool is_signed;
	bool is_edited;
	bool is_text;
	char double_byte; /* N, G or 0 */
} Picture;

static void
refuse(const char *picture, const char *why)
{
	ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("cannot read PICTURE %s, as %s", picture, why)));
}

/* Returns false if it is no symbol. */
static bool
add_symbol(Picture *picture, char symbol, int64 count)
{
	if (symbol == 'S')
		picture->is_signed = true;
	else if (symbol == 'V')
		picture->after_point = true;
	else if (symbol == 'P')
	{
		picture->after_point |= picture->digits == 0;
		picture->scale += picture->after_point ? count : -count;
	}
	else if (strchr("9Z*+-$", symbol) != NULL)
	{
		/* An upper bound, as a sign or currency symbol may stand for no digit. */
		picture->after_comma += strchr("9Z*", symbol) != NULL ? count : 0;
		picture->digits += count;
		picture->scale += picture->after_point && strchr("9Z*", symbol) ? count : 0;
		picture->is_edited |= symbol != '9';
	}
	else if (symbol == '.')
	{
		picture->point = picture->positions + 1;
		picture->after_point = true;
	}
	else if (symbol == ',')
	{
		picture->is_edited = true;
		picture->after_comma = 0;
	}
	else if (strchr("BCRD", symbol) != NULL)
		picture->is_edited = true;
	else if (strchr("XA0/E", symbol) != NULL)
		picture->is_text = true;
	else if (symbol == 'N' || symbol == 'G')
		picture->double_byte = symbol;
	else
		return false;

	picture->positions += strchr("SVP", symbol) != NULL ? 0 : count;
	return true;
}

/* In "--.--" the signs after the point are digits, unlike the last one of "9.99-". */
static int64
count_floating_decimals(const char *text, const Picture *picture)
{
	const char *point = strpbrk(text, ".V");

	if (point == NULL || picture->scale != 0 || point[1] == '\0' ||
		!strchr("+-$", point[1]) || strchr(text, point[1]) > point)
		return 0;
	return point[2] == '(' ? strtol(point + 3, NULL, 10) :
							 (int64) strspn(point + 1, pnstrdup(point + 1, 1));
}

/* The program says so, and not the copybook; but thousands come in threes. */
static bool
has_decimal_comma(const char *text, const Picture *picture)
{
	const char *comma = strrchr(text, ',');

	if (comma == NULL)
		return false;
	if (picture->after_point)
		return strpbrk(comma, ".V") == NULL;
	return strspn(comma + 1, "9Z*") > 0 && picture->after_comma != 3;
}

static Picture
parse(const char *text)
{
	Picture picture = {0};

	for (char *next = unconstify(char *, text); *next != '\0';)
	{
		char symbol = *next++;
		long count = 1;

		if (*next == '(')
		{
			count = strtol(next + 1, &next, 10);
			if (count < 1 || count > MAX_POSITIONS || *next++ != ')')
				refuse(text, "a repeat count is not a positive number in parentheses");
		}
		if (!add_symbol(&picture, symbol, count))
			refuse(text, "it has an unknown symbol");
		if (picture.positions > MAX_POSITIONS || labs(picture.scale) > MAX_POSITIONS)
			refuse(text, "it is too long");
	}

	picture.scale += count_floating_decimals(text, &picture);
	if (picture.positions == 0)
		refuse(text, "it takes no room");
	return picture;
}

/* IBM's sizes go up to 18 digits.  Beyond those it is the least that will do. */
static int
binary_size(int digits, bool one_byte_binary)
{
	if (digits > 18)
		return Max((int) ceil((digits * log2(10) + 1) / BITS_PER_BYTE), 9);
	return digits > 9 ? 8 : digits > 4 ? 4 : digits > 2 || !one_byte_binary ? 2 : 1;
}

HaulScalar
haul_picture_read(HaulClauses *clauses, bool one_byte_binary)
{
	HaulUsage usage = clauses->usage;
	HaulScalar scalar = {.is_signed = true};
	Picture picture;

	if (usage == HAUL_USAGE_SHORT_FLOAT || usage == HAUL_USAGE_LONG_FLOAT ||
		usage == HAUL_USAGE_POINTER)
	{
		scalar.kind =
			usage == HAUL_USAGE_POINTER ? HAUL_KIND_INTEGER : HAUL_KIND_IEEE_FLOAT;
		scalar.size = usage == HAUL_USAGE_LONG_FLOAT ? 8 : 4;
		return scalar;
	}
	if (clauses->picture == NULL)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("the item has neither a PICTURE nor items below it")));

	picture = parse(clauses->picture);
	if (picture.double_byte == 'G' || usage == HAUL_USAGE_DBCS)
		return (HaulScalar){.kind = HAUL_KIND_BYTES,
							.size = 2 * (int) picture.positions};
	if (picture.double_byte == 'N' || usage == HAUL_USAGE_NATIONAL)
	{
		if (picture.is_signed || (picture.scale != 0 && picture.point == 0))
			refuse(clauses->picture, "a national number can have no S, V or P");
		clauses->usage = HAUL_USAGE_NATIONAL;
		return (HaulScalar){.kind = HAUL_KIND_CHARACTERS,
							.size = 2 * (int) picture.positions};
	}
	if (usage != HAUL_USAGE_DISPLAY &&
		(picture.is_text || picture.is_edited || picture.point > 0))
		refuse(clauses->picture, "its USAGE is for plain numbers");
	if (picture.is_text)
		return (HaulScalar){.kind = HAUL_KIND_CHARACTERS,
							.size = (int) picture.positions};
	if (has_decimal_comma(clauses->picture, &picture))
		refuse(clauses->picture, "its comma seems to be a decimal point");
	if (Max(picture.positions, picture.scale) - Min(picture.scale, 0) >
		HAUL_MAX_NUMBER_DIGITS - 3)
		refuse(clauses->picture, "it has too many digits");

	scalar = (HaulScalar){.digits = (int) picture.digits,
						  .scale = (int) picture.scale,
						  .point = (int) picture.point,
						  .is_signed = picture.is_signed,
						  .blank_is_zero = clauses->blank_when_zero};
	if (usage == HAUL_USAGE_PACKED)
	{
		scalar.kind = HAUL_KIND_PACKED;
		scalar.size = scalar.digits / 2 + 1;
	}
	else if (usage != HAUL_USAGE_DISPLAY)
	{
		scalar.kind = HAUL_KIND_INTEGER;
		scalar.size = binary_size(scalar.digits, one_byte_binary);
	}
	else
	{
		scalar.kind = picture.is_edited ? HAUL_KIND_EDITED : HAUL_KIND_ZONED;
		scalar.sign_leads = clauses->sign_leads && !picture.is_edited;
		scalar.sign_is_separate = clauses->sign_is_separate && !picture.is_edited;
		scalar.size = (int) picture.positions + scalar.sign_is_separate;
		scalar.point +=
			scalar.point > 0 && scalar.sign_is_separate && scalar.sign_leads;
	}
	return scalar;
}
