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
#include "format/frame.h"
#include "format/repetition.h"

void
haul_decoder_init(HaulDecoder *decoder, const HaulDialect *dialect,
				  const HaulFieldFormat *format)
{
	*decoder = (HaulDecoder){.dialect = dialect,
							 .format = format,
							 .trim = format->trim,
							 .spelling = format->spelling};
	if (format->trim == HAUL_TRIM_AUTO)
		decoder->trim = format->is_typed || dialect->separation.is_spaced ?
							HAUL_TRIM_BOTH :
							HAUL_TRIM_NONE;

	decoder->spelling.doubts_point |= haul_dialect_doubts_point(dialect);
	if (format->spelling.kind != HAUL_SPELLS_NOTHING)
		initStringInfo(&decoder->respelled);

	if (format->scalar.kind <= HAUL_KIND_CHARACTERS)
		haul_charset_init(&decoder->charset, &format->scalar.encoding);
	initStringInfo(&decoder->converted);
	initStringInfo(&decoder->unescaped);
}

bool
haul_field_verify_record(const HaulCharset *charset, HaulRecord *record)
{
	if (!charset->converts &&
		pg_encoding_verifymbstr(charset->encoding, record->data, record->text_len) !=
			record->text_len)
		return false;

	for (HaulField *field = record->fields; field < record->fields + record->nfields;
		 field++)
	{
		if (!charset->converts || haul_field_is_ascii(field))
			field->pending &= ~HAUL_FIELD_UNVERIFIED;
	}
	return true;
}

void
haul_field_convert(HaulDecoder *decoder, HaulField *field)
{
	bool is_foreign = decoder->charset.conversion_to_utf8 != NULL;

	if (!is_foreign && haul_field_is_ascii(field))
		return;

	if (!is_foreign && !decoder->charset.converts)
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

static inline HaulFieldMeaning
meaning_of_marker(const HaulFieldFormat *format, const HaulField *field)
{
	if (field->quoted)
		return HAUL_FIELD_VALUE;
	if (!format->force_not_null && haul_field_is_marker(field, format->null_marker))
		return HAUL_FIELD_NULL;
	return haul_field_is_marker(field, format->default_marker) ? HAUL_FIELD_DEFAULT :
																 HAUL_FIELD_VALUE;
}

static HaulFieldMeaning
decode_delimited(HaulDecoder *decoder, HaulField *field)
{
	const HaulFieldFormat *format = decoder->format;
	HaulFieldMeaning meaning;

	if (field->pending & HAUL_FIELD_ABSENT)
		return HAUL_FIELD_NULL;
	if (field->pending & HAUL_FIELD_UNVERIFIED)
		haul_field_convert(decoder, field);

	/* A marker can have spaces of its own, or have them around it. */
	meaning = meaning_of_marker(format, field);
	if (meaning == HAUL_FIELD_VALUE && decoder->trim != HAUL_TRIM_NONE)
	{
		haul_field_trim(decoder, field);
		meaning = meaning_of_marker(format, field);
	}
	if (meaning != HAUL_FIELD_VALUE)
		return meaning;

	if (field->pending & HAUL_FIELD_ESCAPED)
		unescape(decoder, field);
	field->pending = 0;

	if (field->quoted && format->force_null &&
		haul_field_is_marker(field, format->null_marker))
		return HAUL_FIELD_NULL;

	return HAUL_FIELD_VALUE;
}

HaulFieldMeaning
haul_field_decode(HaulDecoder *decoder, HaulField *field)
{
	const HaulFieldFormat *format = decoder->format;
	HaulFieldMeaning meaning = format->scalar.kind == HAUL_KIND_DELIMITED ?
								   decode_delimited(decoder, field) :
								   haul_repetition_decode(decoder, field);

	if (meaning == HAUL_FIELD_VALUE && decoder->spelling.kind != HAUL_SPELLS_NOTHING)
		haul_spelling_apply(&decoder->spelling, field, &decoder->respelled);

	if (meaning != HAUL_FIELD_VALUE || field->len > 0 ||
		format->empty == HAUL_EMPTY_STORE)
		return meaning;
	if (format->empty == HAUL_EMPTY_REJECT)
		ereport(ERROR, (errcode(ERRCODE_ZERO_LENGTH_CHARACTER_STRING),
						errmsg("zero-length string is not allowed"),
						errdetail("The option \"empty\" is set to \"reject\".")));
	return HAUL_FIELD_NULL;
}

static uint64
marker_length_bit(const HaulDialect *dialect, const char *marker)
{
	/* In format text a backslash makes the field an escaped one. */
	if (marker == NULL || (dialect->framing == HAUL_FRAMING_DELIMITED &&
						   !dialect->csv && strchr(marker, '\\') != NULL))
		return 0;
	return UINT64CONST(1) << Min(strlen(marker), 63);
}

uint64
haul_field_special_lengths(const HaulDialect *dialect, const HaulFieldFormat *format)
{
	return marker_length_bit(dialect, "") |
		   marker_length_bit(dialect, format->null_marker) |
		   marker_length_bit(dialect, format->default_marker);
}

/* The error's context has the line on which the record starts. */
static int
quote_detail(const HaulRecord *record)
{
	int lines = record->lines_to_fault;

	return lines == 0 ? 0 :
						errdetail_plural(
							"The field opens %d line below the start of its record.",
							"The field opens %d lines below the start of its record.",
							lines, lines);
}

void
haul_field_report_fault(const HaulRecord *record)
{
	int field = record->fault_field + 1;

	switch (record->fault)
	{
		case HAUL_FAULT_NONE:
		case HAUL_FAULT_LEFT_OUT:
			break;
		case HAUL_FAULT_UNCLOSED_QUOTE:
			ereport(
				ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("the quote that opens field %d is never closed", field),
				 quote_detail(record),
				 errhint(
					 "Check that the file is complete, and the options \"quote\" and \"escape\".")));
			break;
		case HAUL_FAULT_TEXT_AFTER_QUOTE:
			ereport(
				ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("field %d goes on after its closing quote", field),
				 quote_detail(record),
				 errhint(
					 "Look for a quote that is not doubled or never closed, and check the options \"delimiter\" and \"escape\".")));
			break;
		case HAUL_FAULT_CARRIAGE_RETURN:
			if (record->fault_field < 0)
				ereport(
					ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg(
						 "the line holds a carriage return that is not part of a line end"),
					 errhint("Lines of format \"fixed\" must end in a line feed.")));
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
		default:
			haul_frame_report_fault(record);
	}
}
