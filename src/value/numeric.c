/*
 * numeric.c
 *		Native parser for numeric, which writes its short on-disk form.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "value/parsers.h"
#include "value/stored_numeric.h"

/* Digits after the point are read in two parts, each whole in base 10000. */
#define FRACTION_PART 16
#define MAX_BASE_DIGITS                                                                \
	((HAUL_MAX_DIGITS + 1 + 2 * FRACTION_PART) / HAUL_NUMERIC_BASE_DIGITS)

static inline int
base_digits_for(int decimal_digits)
{
	return (decimal_digits + HAUL_NUMERIC_BASE_DIGITS - 1) / HAUL_NUMERIC_BASE_DIGITS;
}

/* Stores number as count digits in base 10000, and returns their end. */
static inline uint16 *
split(uint64 number, int count, uint16 *digits)
{
	for (int i = count - 1; i >= 0; i--)
	{
		digits[i] = (uint16) (number % HAUL_NUMERIC_BASE);
		number /= HAUL_NUMERIC_BASE;
	}
	return digits + count;
}

static inline uint16 *
split_fraction(const char *text, int len, uint16 *digits)
{
	int count = base_digits_for(len);
	uint64 number;

	haul_digits_read(text, len, &number);
	return split(number * haul_powers_of_ten[count * HAUL_NUMERIC_BASE_DIGITS - len],
				 count, digits);
}

/* Zero has neither sign nor weight. */
static inline uint16
make_header(bool is_zero, bool negative, int weight, int scale)
{
	uint16 sign_and_weight =
		negative * HAUL_NUMERIC_NEGATIVE | (weight & HAUL_NUMERIC_WEIGHT_MASK);

	return HAUL_NUMERIC_SHORT_FORM | scale << HAUL_NUMERIC_SCALE_SHIFT |
		   (sign_and_weight & (is_zero - 1));
}

/*
 * Up to eight digits on each side of the point are four in base 10000, which fit
 * in a word.  There the zeros at the ends come off without any branch.
 */
static pg_attribute_always_inline char *
write_short_numeric(const HaulDecimal *number, int scale, char *out)
{
	uint64 whole = haul_digits_join_fours(
		haul_word_first(haul_digits_load(number->whole), number->whole_len));
	uint64 fraction =
		haul_digits_join_fours(haul_digits_load(number->fraction) &
							   haul_word_first_mask(number->fraction_len));
	uint64 digits = (uint32) (whole | whole >> 16) | (fraction | fraction >> 16) << 32;
	int leading = pg_rightmost_one_pos64(digits | UINT64CONST(1) << 63) / 16;
	uint16 header = make_header(digits == 0, number->negative, 1 - leading, scale);
	size_t count;

	digits >>= leading * 16;
	count = (pg_leftmost_one_pos64(digits | 1) / 16 + 1) * (size_t) (digits != 0);

	memcpy(out, &header, sizeof(header));
	for (int i = 0; i < 4; i++)
	{
		uint16 digit = (uint16) (digits >> i * 16);

		memcpy(out + sizeof(uint16) * (1 + i), &digit, sizeof(digit));
	}
	return out + sizeof(uint16) * (1 + count);
}

static pg_noinline char *
write_long_numeric(HaulDecimal number, int scale, char *out)
{
	uint16 digits[MAX_BASE_DIGITS];
	uint16 *first = digits;
	uint16 *end;
	int weight = base_digits_for(number.whole_len) - 1;
	int leading_part = Min(number.fraction_len, FRACTION_PART);
	uint16 header;
	uint64 whole;

	if (number.whole_len > HAUL_MAX_DIGITS || number.fraction_len > 2 * FRACTION_PART)
		return NULL;

	haul_digits_read(number.whole, number.whole_len, &whole);
	end = split(whole, weight + 1, digits);
	end = split_fraction(number.fraction, leading_part, end);
	if (number.fraction_len > FRACTION_PART)
		end = split_fraction(number.fraction + FRACTION_PART,
							 number.fraction_len - FRACTION_PART, end);

	while (first < end && *first == 0)
		first++;
	while (first < end && end[-1] == 0)
		end--;

	header = make_header(first == end, number.negative, weight - (int) (first - digits),
						 scale);
	memcpy(out, &header, sizeof(header));
	for (out += sizeof(header); first < end; out += sizeof(uint16))
		memcpy(out, first++, sizeof(uint16));
	return out;
}

/* The value shows "scale" digits after the point, no fewer than it has. */
static pg_attribute_always_inline char *
write_numeric(const HaulDecimal *number, int scale, char *out)
{
	if (scale > HAUL_NUMERIC_SCALE_MAX)
		return NULL;
	if (likely(number->whole_len <= 8 && number->fraction_len <= 8))
		return write_short_numeric(number, scale, out);
	return write_long_numeric(*number, scale, out);
}

char *
haul_numeric_write(const HaulDecimal *number, char *out)
{
	return write_numeric(number, number->fraction_len, out);
}

/* As haul_digits_scan_decimal(), but in one step, for all of a text of one word. */
static pg_attribute_always_inline bool
split_short(const char *text, int len, HaulDecimal *number)
{
	uint64 word = haul_digits_load(text);
	uint64 others;
	int point;

	if (len < 1 || len > 8)
		return false;

	others = haul_digits_others(word) & PG_UINT64_MAX >> (64 - 8 * len);
	point = others != 0 ? haul_word_first_marked(others) : len;
	*number = (HaulDecimal){false, text, point, text + point + 1,
							len - point - (others != 0)};
	return (others & (others - 1)) == 0 && ((others == 0) | (text[point] == '.'));
}

/*
 * Sets the scale that the column gives a value, and returns false unless it takes the
 * value as it is.
 */
static inline bool
apply_typmod(int32 typmod, int whole_len, int *scale)
{
	int fraction_len = *scale;

	if (typmod < VARHDRSZ)
		return true;

	/* A negative scale reads as a huge one here, and so is declined. */
	*scale = (typmod - VARHDRSZ) & 0xFFFF;
	return fraction_len <= *scale && whole_len <= ((typmod - VARHDRSZ) >> 16) - *scale;
}

/* The header's size does not depend on so short a payload. */
static inline char *
begin_value(const HaulCodec *codec, char *out, Datum *value)
{
	return haul_begin_varlena(codec, out, 0, value);
}

static inline char *
end_value(const HaulCodec *codec, char *payload, char *end)
{
	if (codec->packable)
		SET_VARSIZE_SHORT(payload - VARHDRSZ_SHORT, end - payload + VARHDRSZ_SHORT);
	else
		SET_VARSIZE(payload - VARHDRSZ, end - payload + VARHDRSZ);
	return end;
}

HAUL_PARSER(haul_parse_numeric)
{
	HaulDecimal number;
	bool only_zero;
	int scale;
	char *payload;
	char *end;

	if (!split_short(text, len, &number) &&
		haul_digits_scan_decimal(text, text + len, &number) != text + len)
		return NULL;
	if (number.whole_len + number.fraction_len == 0)
		return NULL;

	scale = number.fraction_len;
	only_zero = (number.whole_len == 1) & (number.whole[0] == '0');
	if (!apply_typmod(codec->typmod, number.whole_len - only_zero, &scale))
		return NULL;

	payload = begin_value(codec, out, value);
	end = write_numeric(&number, scale, payload);
	return likely(end != NULL) ? end_value(codec, payload, end) : NULL;
}

static inline int
sent_word(const char *bytes, int number)
{
	return (int) haul_sent_number(bytes + sizeof(uint16) * number, sizeof(uint16));
}

/*
 * Four words (count of digits, weight, sign and scale) and then the digits, much as
 * they are stored.  Any that the receive function would trim or round are declined.
 */
HAUL_PARSER(haul_parse_sent_numeric)
{
	const char *digits = text + HAUL_NUMERIC_SENT_HEADER_SIZE;
	int count = sent_word(text, 0);
	int weight = (int16) sent_word(text, 1);
	int sign = sent_word(text, 2);
	int scale = sent_word(text, 3);
	int whole_len = 0;
	bool is_bad = false;
	uint16 header;
	char *payload;

	if (len != HAUL_NUMERIC_SENT_HEADER_SIZE + count * (int) sizeof(uint16) ||
		count > MAX_BASE_DIGITS || (sign & ~HAUL_NUMERIC_SENT_NEGATIVE) != 0 ||
		abs(weight) > HAUL_NUMERIC_WEIGHT_MASK / 2)
		return NULL;

	if (count > 0)
	{
		int first = sent_word(digits, 0);
		uint32 last = sent_word(digits, count - 1);
		int unshown = Max((count - 1 - weight) * HAUL_NUMERIC_BASE_DIGITS - scale, 0);

		if (first == 0 || last == 0 || unshown >= HAUL_NUMERIC_BASE_DIGITS ||
			last % (uint32) haul_powers_of_ten[unshown] != 0)
			return NULL;
		whole_len = weight * HAUL_NUMERIC_BASE_DIGITS + 1 + (first > 9) + (first > 99) +
					(first > 999);
	}
	if (!apply_typmod(codec->typmod, Max(whole_len, 0), &scale) ||
		scale > HAUL_NUMERIC_SCALE_MAX)
		return NULL;

	out = payload = begin_value(codec, out, value);
	header = make_header(count == 0, sign != 0, weight, scale);
	memcpy(out, &header, sizeof(header));
	out += sizeof(header);
	for (int i = 0; i < count; i++, out += sizeof(uint16))
	{
		uint16 digit = (uint16) sent_word(digits, i);

		is_bad |= digit >= HAUL_NUMERIC_BASE;
		memcpy(out, &digit, sizeof(digit));
	}
	return is_bad ? NULL : end_value(codec, payload, out);
}
