/*
 * transcode.c
 *		Bring text from the server's encoding into a file's.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "value/charset.h"
#include "value/transcode.h"

/* Of the text before a character, for a message. */
#define MAX_LEADING_BYTES 40

struct HaulTranscoder
{
	HaulCharset known; /* the server's part: to the encoding, or to UTF-8 for iconv */
	StringInfoData converted;

	/* For a foreign encoding. */
	HaulEncoding encoding;
	bool is_marked;
	HaulIconv *forth;
	HaulIconv *back;
	StringInfoData foreign;
	StringInfoData returned;
	char bytes[128]; /* for each ASCII character that is one byte there, or 0 */
};

static HaulField run_iconv(HaulTranscoder *transcoder, HaulField text, int *held);

static void
prepare_foreign(HaulTranscoder *transcoder, const HaulEncoding *to)
{
	transcoder->is_marked = haul_encoding_lacks_order(to);
	transcoder->encoding =
		transcoder->is_marked ? haul_encoding_find(psprintf("%sLE", to->name)) : *to;
	transcoder->forth = haul_iconv_open(&transcoder->encoding, false);
	transcoder->back = haul_iconv_open(&transcoder->encoding, true);
	initStringInfo(&transcoder->foreign);
	initStringInfo(&transcoder->returned);

	for (int code = 1; code < (int) sizeof(transcoder->bytes) && !to->is_wide; code++)
	{
		int held;
		HaulField byte =
			run_iconv(transcoder, (HaulField){&(char){(char) code}, 1}, &held);

		if (held == 1 && byte.len == 1)
			transcoder->bytes[code] = byte.data[0];
	}
}

HaulTranscoder *
haul_transcoder_create(int from, const HaulEncoding *to)
{
	HaulTranscoder *transcoder;

	if (to->id == from)
		return NULL;

	transcoder = palloc0(sizeof(HaulTranscoder));
	haul_charset_init_between(&transcoder->known, from,
							  to->id == HAUL_FOREIGN_ENCODING ? PG_UTF8 : to->id);
	initStringInfo(&transcoder->converted);
	if (to->id == HAUL_FOREIGN_ENCODING)
		prepare_foreign(transcoder, to);
	return transcoder;
}

static HaulField
convert_known(HaulTranscoder *transcoder, HaulField text)
{
	StringInfo out = &transcoder->converted;

	if (transcoder->known.encoding == PG_SQL_ASCII)
		pg_verify_mbstr(transcoder->known.target, text.data, text.len, false);
	if (!transcoder->known.converts)
		return text;

	haul_charset_convert(&transcoder->known, text.data, text.len, out);
	return (HaulField){out->data, out->len};
}

/*
 * iconv puts a likeness in place of some characters, and says nothing.  So *held is how
 * much of the text comes back the same.
 */
static HaulField
run_iconv(HaulTranscoder *transcoder, HaulField text, int *held)
{
	StringInfo returned = &transcoder->returned;
	HaulField result;
	bool invalid;

	resetStringInfo(&transcoder->foreign);
	haul_iconv_reset(transcoder->forth);
	haul_iconv_run(transcoder->forth, text.data, text.len, &transcoder->foreign,
				   &invalid);
	haul_iconv_finish(transcoder->forth, &transcoder->foreign);
	result = (HaulField){transcoder->foreign.data, transcoder->foreign.len};

	if (transcoder->encoding.is_shifted && result.len >= 2 &&
		result.data[0] == HAUL_EBCDIC_SHIFT_OUT &&
		result.data[result.len - 1] == HAUL_EBCDIC_SHIFT_IN)
		result = (HaulField){result.data + 1, result.len - 2};

	resetStringInfo(returned);
	haul_iconv_reset(transcoder->back);
	haul_iconv_run(transcoder->back, result.data, result.len, returned, &invalid);
	haul_iconv_finish(transcoder->back, returned);

	*held = Min(text.len, returned->len);
	if (memcmp(text.data, returned->data, *held) != 0)
	{
		for (*held = 0; text.data[*held] == returned->data[*held];)
			++*held;
	}
	return result;
}

static void
report_untranslatable(const HaulTranscoder *transcoder, HaulField text, int at)
{
	int start;

	while (at > 0 && (text.data[at] & 0xC0) == 0x80)
		at--;
	for (start = at;
		 start > 0 && at - start < MAX_LEADING_BYTES && text.data[start - 1] != '\n';)
		start--;
	ereport(ERROR,
			(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
			 errmsg("character U+%04X has no equivalent in encoding \"%s\"",
					utf8_to_unicode((const unsigned char *) text.data + at),
					transcoder->encoding.name),
			 errdetail("It comes after \"%s\".",
					   haul_charset_printable(text.data + start, at - start,
											  MAX_LEADING_BYTES)),
			 errhint("Choose another \"encoding\", or replace it in the query.")));
}

static bool
translate_ascii(HaulTranscoder *transcoder, HaulField text)
{
	StringInfo out = &transcoder->foreign;

	resetStringInfo(out);
	enlargeStringInfo(out, text.len);
	for (int i = 0; i < text.len; i++)
	{
		if (IS_HIGHBIT_SET(text.data[i]) ||
			(out->data[i] = transcoder->bytes[(uint8) text.data[i]]) == '\0')
			return false;
	}
	return true;
}

HaulField
haul_transcode(HaulTranscoder *transcoder, HaulField text)
{
	HaulField result;
	char all = 0;
	int held;

	if (transcoder == NULL)
		return text;
	if (transcoder->forth != NULL && translate_ascii(transcoder, text))
		return (HaulField){transcoder->foreign.data, text.len};

	for (int i = 0; i < text.len; i++)
		all = (char) (all | text.data[i]);
	if (IS_HIGHBIT_SET(all))
		text = convert_known(transcoder, text);
	if (transcoder->forth == NULL)
		return text;

	result = run_iconv(transcoder, text, &held);
	if (held < text.len)
		report_untranslatable(transcoder, text, held);
	return result;
}

HaulField
haul_transcoder_mark(const HaulTranscoder *transcoder)
{
	static const char mark[] = "\xff\xfe\0";

	if (transcoder == NULL || !transcoder->is_marked)
		return (HaulField){mark, 0};
	return (HaulField){mark, strstr(transcoder->encoding.name, "32") != NULL ? 4 : 2};
}
