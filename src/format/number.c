/*
 * number.c
 *		Spell out binary, packed and zoned numbers, and packed dates and times.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "utils/builtins.h"

#include "format/number.h"
#include "value/codec.h"
#include "value/word.h"

#define BAD (-1)

/* In bytes, and then as text. */
#define DATE_SIZE 4
#define TIME_SIZE 3
#define TIME_LEN 8

/* Digits are copied this many at a time, whatever their number. */
#define DIGIT_ROOM 64

/* Gives each half of the first four bytes a byte of its own. */
static inline uint64
spread(uint64 word)
{
	word = (uint32) word;
	word = (word | word << 16) & UINT64CONST(0x0000FFFF0000FFFF);
	word = (word | word << 8) & UINT64CONST(0x00FF00FF00FF00FF);
	return (word >> 4 | word << 8) & HAUL_EACH_BYTE(0x0F);
}

/* Writes the 2 * size half bytes as digits, and returns false if one is not a digit. */
static inline bool
unpack(const char *bytes, int size, int unchecked, char *digits)
{
	uint64 bad = 0;

	for (int i = 0; i < 2 * size; i += 8, bytes += 4)
	{
		uint64 word = spread(haul_word_load(bytes));

		bad |= haul_word_first(haul_word_at_least(word, 10),
							   Min(2 * size - unchecked - i, 8));
		haul_word_store(digits + i, word | HAUL_EACH_BYTE('0'));
	}
	return bad == 0;
}

static pg_noinline char *
put_zeros(char *out, int count)
{
	memset(out, '0', count);
	return out + count;
}

/* The digits must be followed by DIGIT_ROOM readable bytes. */
static inline int
spell_decimal(const char *digits, int count, int scale, bool negative, char *start)
{
	int zeros = 0;
	int whole;
	char *out = start;

	for (uint64 others = 0; others == 0 && zeros < count; zeros += others == 0 ? 8 : 0)
	{
		others = haul_word_load(digits + zeros) ^ HAUL_EACH_BYTE('0');
		zeros += others != 0 ? haul_word_first_marked(others) : 0;
	}

	/* Zero has no sign. */
	*out = '-';
	out += negative && zeros < count;

	whole = count - Max(scale, 0) - zeros;
	if (whole > 0)
	{
		memcpy(out, digits + zeros, DIGIT_ROOM);
		out = unlikely(scale < 0) ? put_zeros(out + whole, -scale) : out + whole;
	}
	else
		*out++ = '0';

	if (scale > 0)
	{
		*out++ = '.';
		if (unlikely(scale > count))
			out = put_zeros(out, scale - count);
		memcpy(out, digits + Max(count - scale, 0), DIGIT_ROOM);
		out += Min(scale, count);
	}
	return (int) (out - start);
}

/* Of a packed number, or in the zone of an EBCDIC digit: 1, -1, or 0 if it is none. */
static inline int
sign_of(int half_byte)
{
	return half_byte < 0xA ? 0 : half_byte == 0xD || half_byte == 0xB ? -1 : 1;
}

static pg_noinline int
spell_long_packed(const HaulScalar *scalar, const char *bytes, bool negative, char *out)
{
	char digits[2 * DIGIT_ROOM + 8];

	if (!unpack(bytes, scalar->size, 1, digits))
		return BAD;
	return spell_decimal(digits, 2 * scalar->size - 1, scalar->scale, negative, out);
}

/* Whatever the precision, the digits of most values fit in one word. */
static inline int
spell_packed(const HaulScalar *scalar, const char *bytes, char *start)
{
	int high_size = Max(scalar->size - 8, 0);
	uint64 low = haul_number_load(bytes + high_size, scalar->size - high_size, true);
	uint64 digits = spread(pg_bswap32((uint32) (low >> 4)));
	int sign = sign_of((int) (low & 0x0F));
	int scale = scalar->scale;
	char *out = start;
	int zeros;

	if (sign == 0 || haul_word_at_least(digits, 10) != 0)
		return BAD;
	if (low >> 36 != 0 || scale < 0 || scale >= 8 || high_size > 8 ||
		(haul_word_load(bytes) & haul_word_first_mask(high_size)) != 0)
		return spell_long_packed(scalar, bytes, sign < 0, out);

	*out = '-';
	out += (sign < 0) & (digits != 0);
	zeros = haul_word_first_marked(digits | UINT64CONST(1) << (7 - scale) * 8);
	digits |= HAUL_EACH_BYTE('0');
	haul_word_store(out, digits >> zeros * 8);
	out += 8 - scale - zeros;
	if (scale > 0)
	{
		*out = '.';
		haul_word_store(out + 1, digits >> (8 - scale) * 8);
		out += 1 + scale;
	}
	return (int) (out - start);
}

/* Beyond eight bytes it divides by ten, a byte at a time. */
static pg_noinline int
spell_long_integer(const HaulScalar *scalar, const char *bytes, char *out)
{
	char digits[2 * DIGIT_ROOM] = {0};
	uint8 number[HAUL_MAX_NUMBER_DIGITS / 2];
	int count = scalar->size * 5 / 2 + 1;
	bool negative;

	for (int i = 0; i < scalar->size; i++)
		number[i] = bytes[scalar->big_endian ? i : scalar->size - 1 - i];

	negative = scalar->is_signed &&
			   (int8) bytes[scalar->big_endian ? 0 : scalar->size - 1] < 0;
	for (int i = scalar->size - 1, carry = 1; negative && i >= 0; i--)
	{
		carry += (uint8) ~number[i];
		number[i] = (uint8) carry;
		carry >>= BITS_PER_BYTE;
	}

	for (int place = count - 1; place >= 0; place--)
	{
		int rest = 0;

		for (int i = 0; i < scalar->size; i++)
		{
			rest = rest << BITS_PER_BYTE | number[i];
			number[i] = (uint8) (rest / 10);
			rest %= 10;
		}
		digits[place] = (char) ('0' + rest);
	}
	return spell_decimal(digits, count, scalar->scale, negative, out);
}

static pg_noinline int
spell_integer(const HaulScalar *scalar, const char *bytes, char *out)
{
	char digits[2 * DIGIT_ROOM];
	uint64 number;
	bool negative;

	if (scalar->size > (int) sizeof(uint64))
		return spell_long_integer(scalar, bytes, out);

	number =
		scalar->is_signed ?
			(uint64) haul_number_load_signed(bytes, scalar->size, scalar->big_endian) :
			haul_number_load(bytes, scalar->size, scalar->big_endian);
	negative = scalar->is_signed && (int64) number < 0;
	return spell_decimal(digits, pg_ulltoa_n(negative ? 0 - number : number, digits),
						 scalar->scale, negative, out);
}

/*
 * For the characters of numbers, which all EBCDIC code pages have in the same places.
 */
static inline char
to_ascii(const HaulScalar *scalar, char byte)
{
	static const char ebcdic[] = "\x40\x4b\x4e\x5b\x5c\x60\x6b\xc2\xc3\xc4\xd9";
	static const char ascii[] = " .+$*-,BCDR";
	const char *found;

	if (!scalar->encoding.is_ebcdic)
		return byte;
	if ((uint8) byte >= 0xF0)
		return (char) ('0' + (byte & 0x0F));
	found = memchr(ebcdic, byte, sizeof(ebcdic) - 1);
	return (char) (found != NULL ? ascii[found - ebcdic] : '?');
}

/*
 * Returns the sign that a byte carries along with its digit, or 0 if it is none such.
 */
static int
split_overpunch(const HaulScalar *scalar, char byte, char *digit)
{
	/* EBCDIC's signs as they look after conversion, and then Micro Focus's. */
	static const char punches[] = "0123456789{ABCDEFGHI}JKLMNOPQRpqrstuvwxy";
	const char *found = memchr(punches, byte, sizeof(punches) - 1);

	if (scalar->encoding.is_ebcdic)
	{
		*digit = (char) ('0' + (byte & 0x0F));
		return sign_of((uint8) byte >> 4);
	}
	if (found == NULL)
		return 0;
	*digit = (char) ('0' + (found - punches) % 10);
	return found - punches < 20 ? 1 : -1;
}

static pg_noinline int
spell_zoned(const HaulScalar *scalar, const char *bytes, char *out)
{
	char digits[2 * DIGIT_ROOM];
	int sign_place = scalar->sign_leads ? 0 : scalar->size - 1;
	int count = 0;
	int sign = 1;

	for (int i = 0; i < scalar->size; i++)
	{
		char character = to_ascii(scalar, bytes[i]);

		if (i == sign_place && scalar->sign_is_separate)
		{
			sign = (character == '+') - (character == '-');
			continue;
		}
		if (i + 1 == scalar->point && character == '.')
			continue;

		if (i == sign_place)
			sign = split_overpunch(scalar, bytes[i], &character);
		if (character < '0' || character > '9' || i + 1 == scalar->point)
			return BAD;
		digits[count++] = character;
	}
	return sign == 0 ? BAD : spell_decimal(digits, count, scalar->scale, sign < 0, out);
}

/* Suppressed zeros all lead, so the digits that are there end where the number does. */
static pg_noinline int
spell_edited(const HaulScalar *scalar, const char *bytes, char *out)
{
	char digits[2 * DIGIT_ROOM] = {'0'};
	int count = 1;
	bool negative = false;

	for (int i = 0; i < scalar->size; i++)
	{
		char character = to_ascii(scalar, bytes[i]);

		if (character >= '0' && character <= '9' && i + 1 != scalar->point)
			digits[count++] = character;
		else if (character == '.' ?
					 i + 1 != scalar->point :
					 character == '\0' || !strchr(" +-$*,CRDB", character))
			return BAD;
		negative |= character == '-' || character == 'R' || character == 'D';
	}
	return spell_decimal(digits, count, scalar->scale, negative, out);
}

static pg_noinline int
spell_ieee_float(const HaulScalar *scalar, const char *bytes, char *out)
{
	uint64 bits = haul_number_load(bytes, scalar->size, scalar->big_endian);
	uint32 short_bits = (uint32) bits;
	double value;
	float short_value;

	memcpy(&value, &bits, sizeof(value));
	memcpy(&short_value, &short_bits, sizeof(short_value));
	return scalar->size == sizeof(float) ?
			   float_to_shortest_decimal_bufn(short_value, out) :
			   double_to_shortest_decimal_bufn(value, out);
}

/*
 * A sign, a power of 16 plus 64, and a fraction.  A double holds the range of both
 * sizes.
 */
static pg_noinline int
spell_ibm_float(const HaulScalar *scalar, const char *bytes, char *out)
{
	int fraction_bits = (scalar->size - 1) * BITS_PER_BYTE;
	uint64 bits = haul_number_load(bytes, scalar->size, scalar->big_endian);
	int exponent = (int) (bits >> fraction_bits & 0x7F) - 64;
	double value = ldexp((double) (bits & ((UINT64CONST(1) << fraction_bits) - 1)),
						 4 * exponent - fraction_bits);

	return double_to_shortest_decimal_bufn(
		bits >> fraction_bits & 0x80 ? -value : value, out);
}

/* Each "9" of the pattern is a digit, and each "-" after a space the sign. */
static pg_noinline int
spell_interval(const HaulScalar *scalar, const char *bytes, const char *pattern,
			   char *out)
{
	char digits[2 * sizeof(uint64)] = {0};
	const char *digit = digits + 1;
	int sign = sign_of(bytes[scalar->size - 1] & 0x0F);
	int len = 0;

	if (!unpack(bytes, scalar->size, 1, digits) || sign == 0 || digits[0] != '0')
		return BAD;
	for (; pattern[len] != '\0'; len++)
		out[len] = (char) (pattern[len] == '9'			   ? *digit++ :
						   pattern[len] == '+' && sign < 0 ? '-' :
															 pattern[len]);
	return len;
}

/* The next three return false if a half byte is not a digit. */

static inline bool
spell_date(const char *bytes, char *out)
{
	uint64 digits = spread(haul_word_load(bytes));

	haul_word_store(out, (uint32) digits | (digits >> 32 & 0xFFFF) << 40 |
							 haul_word_load("0000-00-"));
	haul_word_store(out + 8, digits >> 48 | HAUL_EACH_BYTE('0'));
	return haul_word_at_least(digits, 10) == 0;
}

static inline bool
spell_time(const char *bytes, char *out)
{
	uint64 digits = spread(haul_word_load(bytes) & 0xFFFFFF);

	haul_word_store(out, (digits & 0xFFFF) | (digits & 0xFFFF0000) << 8 |
							 digits >> 32 << 48 | haul_word_load("00:00:00"));
	return haul_word_at_least(digits, 10) == 0;
}

static inline bool
spell_fraction(const char *bytes, int size, char *out)
{
	uint64 digits = spread(haul_word_load(bytes) & haul_word_first_mask(size));

	*out = '.';
	haul_word_store(out + 1, digits | HAUL_EACH_BYTE('0'));
	return haul_word_at_least(digits, 10) == 0;
}

static inline int
spell_timestamp(const HaulScalar *scalar, const char *bytes, char *out)
{
	int fraction_size = scalar->size - DATE_SIZE - TIME_SIZE;
	int len = HAUL_DATE_LEN + 1 + TIME_LEN;

	if (!spell_date(bytes, out) ||
		!spell_time(bytes + DATE_SIZE, out + HAUL_DATE_LEN + 1) ||
		!spell_fraction(bytes + DATE_SIZE + TIME_SIZE, fraction_size, out + len))
		return BAD;
	out[HAUL_DATE_LEN] = ' ';
	return len + (fraction_size > 0) + 2 * fraction_size;
}

int
haul_number_spell(const HaulScalar *scalar, const char *bytes, char *out)
{
	switch (scalar->kind)
	{
		case HAUL_KIND_INTEGER:
			return spell_integer(scalar, bytes, out);
		case HAUL_KIND_PACKED:
			return spell_packed(scalar, bytes, out);
		case HAUL_KIND_ZONED:
			return scalar->blank_is_zero &&
						   to_ascii(scalar, bytes[scalar->size - 1]) == ' ' ?
					   spell_edited(scalar, bytes, out) :
					   spell_zoned(scalar, bytes, out);
		case HAUL_KIND_EDITED:
			return spell_edited(scalar, bytes, out);
		case HAUL_KIND_IEEE_FLOAT:
			return spell_ieee_float(scalar, bytes, out);
		case HAUL_KIND_IBM_FLOAT:
			return spell_ibm_float(scalar, bytes, out);
		case HAUL_KIND_YEAR_TO_DAY:
			return spell_interval(scalar, bytes, "+9999 years +99 mons +99 days", out);
		case HAUL_KIND_HOUR_TO_SECOND:
			return spell_interval(scalar, bytes, "+99:99:99", out);
		case HAUL_KIND_DATE:
			return spell_date(bytes, out) ? HAUL_DATE_LEN : BAD;
		case HAUL_KIND_TIME:
			return spell_time(bytes, out) ? TIME_LEN : BAD;
		default:
			return spell_timestamp(scalar, bytes, out);
	}
}

void
haul_number_report(const HaulScalar *scalar, const char *bytes)
{
	char *shown = palloc0(2 * scalar->size + 1);
	bool blank = bytes[0] == ' ' || bytes[0] == HAUL_EBCDIC_BLANK || bytes[0] == '\0';

	hex_encode(bytes, scalar->size, shown);
	ereport(
		ERROR,
		(errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
		 errmsg("bad digit or sign in %s field: 0x%s",
				scalar->kind == HAUL_KIND_ZONED	 ? "zoned" :
				scalar->kind == HAUL_KIND_EDITED ? "edited" :
												   "packed",
				shown),
		 blank && bytes[0] == bytes[scalar->size - 1] ?
			 errhint("If a blank field means NULL, set the option \"null_if_blank\".") :
			 errhint(
				 "Check that the layout and the option \"encoding\" fit the file.")));
}
