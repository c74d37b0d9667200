/*
 * field.c
 *		Make sense of a split record: its faults, and the text of each field.
 *
 * Escapes are undone after conversion, since in a server encoding no part of a
 * character looks like a backslash or a quote.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/field.h"
#include "value/word.h"

void
haul_decoder_init(HaulDecoder *decoder, const HaulDialect *dialect)
{
	decoder->dialect = dialect;
	haul_charset_init(&decoder->charset, dialect->encoding);
	initStringInfo(&decoder->converted);
	initStringInfo(&decoder->unescaped);
}

static inline bool
is_ascii(const HaulField *field)
{
	for (int i = 0; i < field->len; i += 8)
	{
		uint64 word = haul_word_load(field->data + i);
		uint64 others = (word & HAUL_EACH_BYTE(0x80)) | haul_word_below(word, 1);

		if (others != 0)
			return i + haul_word_first_marked(others) >= field->len;
	}
	return true;
}

bool
haul_field_verify_record(const HaulDecoder *decoder, HaulRecord *record)
{
	const HaulCharset *charset = &decoder->charset;

	if (!charset->converts &&
		pg_encoding_verifymbstr(charset->encoding, record->data, record->text_len) !=
			record->text_len)
		return false;

	for (HaulField *field = record->fields; field < record->fields + record->nfields;
		 field++)
	{
		if (!charset->converts || is_ascii(field))
			field->pending &= ~HAUL_FIELD_UNVERIFIED;
	}
	return true;
}

static void
to_server_encoding(HaulDecoder *decoder, HaulField *field)
{
	if (is_ascii(field))
		return;

	if (!decoder->charset.converts)
	{
		haul_charset_verify(decoder->charset.encoding, field->data, field->len);
		return;
	}

	haul_charset_convert(&decoder->charset, field->data, field->len,
						 &decoder->converted);
	enlargeStringInfo(&decoder->converted, HAUL_TEXT_PADDING);
	field->data = decoder->converted.data;
	field->len = decoder->converted.len;
}

/* The value of a digit in bases up to 16, or 16. */
static inline int
digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c = (char) pg_ascii_tolower(c);
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
}

static const char *
read_byte_number(const char *at, const char *end, int base, int max_digits, char *byte)
{
	int number = 0;

	for (; max_digits > 0 && at < end && digit_value(*at) < base; max_digits--)
		number = number * base + digit_value(*at++);
	*byte = (char) number;
	return at;
}

/* Decodes what follows a backslash in format text, and returns its end. */
static const char *
read_text_escape(const char *at, const char *end, char *byte)
{
	static const char letters[] = "bfnrtv";
	static const char meanings[] = "\b\f\n\r\t\v";
	const char *letter = strchr(letters, *at);

	if (digit_value(*at) < 8)
		return read_byte_number(at, end, 8, 3, byte);
	if (*at == 'x' && at + 1 < end && digit_value(at[1]) < 16)
		return read_byte_number(at + 1, end, 16, 2, byte);

	*byte = *at;
	if (letter != NULL)
		*byte = meanings[letter - letters];
	return at + 1;
}

/* Copies up to the next escape byte, or to the end, and returns how much. */
static inline int
copy_to_escape(char *out, const char *at, const char *end, char escape)
{
	const char *start = at;

	/* A word at a time: in JSON the stretches are too short to pay for a call. */
	for (; at < end; at += 8, out += 8)
	{
		uint64 found = haul_word_equal(haul_word_load(at), escape);

		memcpy(out, at, 8);
		if (found != 0)
		{
			at += haul_word_first_marked(found);
			break;
		}
	}
	return (int) (Min(at, end) - start);
}

static void
unescape(HaulDecoder *decoder, HaulField *field)
{
	const HaulDialect *dialect = decoder->dialect;
	const char *at = field->data;
	const char *end = at + field->len;
	bool suspect = false;
	char *out;

	enlargeStringInfo(&decoder->unescaped, field->len + HAUL_TEXT_PADDING);
	field->data = out = decoder->unescaped.data;

	for (;;)
	{
		int copied = copy_to_escape(out, at, end, dialect->escape);

		out += copied;
		at += copied;
		if (at++ == end)
			break;

		if (dialect->csv)
		{
			bool escapes =
				at < end && (*at == dialect->quote || *at == dialect->escape);

			*out++ = at[escapes - 1];
			at += escapes;
		}
		else if (at == end)
			break;
		else
		{
			at = read_text_escape(at, end, out);
			suspect |= (int8) *out++ <= 0;
		}
	}

	field->len = (int) (out - field->data);
	if (suspect)
		haul_charset_verify(GetDatabaseEncoding(), field->data, field->len);
}

static inline bool
is_marker(const HaulField *field, const char *marker)
{
	return marker != NULL && strlen(marker) == (size_t) field->len &&
		   memcmp(marker, field->data, field->len) == 0;
}

HaulFieldMeaning
haul_field_decode(HaulDecoder *decoder, const HaulValueOptions *options,
				  HaulField *field)
{
	if (field->pending & HAUL_FIELD_UNVERIFIED)
		to_server_encoding(decoder, field);

	if (!field->quoted)
	{
		if (!options->force_not_null && is_marker(field, options->null_marker))
			return HAUL_FIELD_NULL;
		if (is_marker(field, options->default_marker))
			return HAUL_FIELD_DEFAULT;
	}

	if (field->pending & HAUL_FIELD_ESCAPED)
		unescape(decoder, field);
	field->pending = 0;

	if (field->quoted && options->force_null && is_marker(field, options->null_marker))
		return HAUL_FIELD_NULL;

	if (field->len > 0 || options->empty == HAUL_EMPTY_STORE)
		return HAUL_FIELD_VALUE;
	if (options->empty == HAUL_EMPTY_REJECT)
		ereport(ERROR, (errcode(ERRCODE_ZERO_LENGTH_CHARACTER_STRING),
						errmsg("zero-length string is not allowed"),
						errdetail("The option \"empty\" is set to \"reject\".")));
	return HAUL_FIELD_NULL;
}

static uint64
marker_length_bit(const HaulDialect *dialect, const char *marker)
{
	/* In format text a backslash makes the field an escaped one. */
	if (marker == NULL || (!dialect->csv && strchr(marker, '\\') != NULL))
		return 0;
	return UINT64CONST(1) << Min(strlen(marker), 63);
}

uint64
haul_field_special_lengths(const HaulDialect *dialect, const HaulValueOptions *options)
{
	return marker_length_bit(dialect, "") |
		   marker_length_bit(dialect, options->null_marker) |
		   marker_length_bit(dialect, options->default_marker);
}

void
haul_field_report_fault(const HaulRecord *record)
{
	int field = record->fault_field + 1;

	switch (record->fault)
	{
		case HAUL_FAULT_NONE:
			break;
		case HAUL_FAULT_UNCLOSED_QUOTE:
			ereport(
				ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("the quote that opens field %d is never closed", field),
				 errhint(
					 "Check that the file is complete, and the options \"quote\" and \"escape\".")));
			break;
		case HAUL_FAULT_TEXT_AFTER_QUOTE:
			ereport(
				ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("field %d goes on after its closing quote", field),
				 errhint(
					 "Look for a quote that is not doubled or never closed, and check the options \"delimiter\" and \"escape\".")));
			break;
		case HAUL_FAULT_CARRIAGE_RETURN:
			ereport(
				ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg(
					 "field %d holds a carriage return that is not part of a line end",
					 field),
				 errhint("Quote the field, or in format \"text\" write \\r.")));
			break;
		case HAUL_FAULT_END_MARKER:
			ereport(ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg("the end-of-data marker \\. is followed by more data"),
					 errhint("Remove the line, or all that follows it.")));
			break;
	}
}
