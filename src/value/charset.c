/*
 * charset.c
 *		Bring text from a file's encoding into the server's.
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "value/charset.h"

static void
prepare_foreign(HaulCharset *charset, const HaulEncoding *encoding)
{
	StringInfoData text;
	bool invalid;

	charset->name = pstrdup(encoding->name);
	charset->conversion_to_utf8 = haul_iconv_open(encoding, true);
	if (encoding->is_wide || encoding->is_shifted)
		return;

	initStringInfo(&text);
	charset->ascii = palloc0(PG_UINT8_MAX + 1);
	for (int byte = 0; byte <= PG_UINT8_MAX; byte++)
	{
		resetStringInfo(&text);
		haul_iconv_reset(charset->conversion_to_utf8);
		haul_iconv_run(charset->conversion_to_utf8, &(char){(char) byte}, 1, &text,
					   &invalid);
		if (text.len == 1)
			charset->ascii[byte] = text.data[0];
	}
	pfree(text.data);
}

void
haul_charset_init_between(HaulCharset *charset, int encoding, int target)
{
	Oid function;

	*charset =
		(HaulCharset){.encoding = encoding,
					  .converts = encoding != target && encoding != PG_SQL_ASCII &&
								  target != PG_SQL_ASCII,
					  .target = target};
	if (!charset->converts)
		return;

	function = FindDefaultConversion(PG_CATALOG_NAMESPACE, encoding, target);
	if (!OidIsValid(function))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FUNCTION),
				 errmsg("the server cannot convert encoding \"%s\" to \"%s\"",
						pg_encoding_to_char(encoding), pg_encoding_to_char(target))));
	fmgr_info(function, &charset->conversion);
}

void
haul_charset_init(HaulCharset *charset, const HaulEncoding *encoding)
{
	bool is_foreign = encoding->id == HAUL_FOREIGN_ENCODING;

	haul_charset_init_between(charset, is_foreign ? PG_UTF8 : encoding->id,
							  GetDatabaseEncoding());
	if (is_foreign)
		prepare_foreign(charset, encoding);
}

void
haul_charset_verify(int encoding, const char *text, int len)
{
	int valid = pg_encoding_verifymbstr(encoding, text, len);

	if (valid == len)
		return;

	ereport(
		ERROR,
		(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
		 errmsg("invalid byte sequence for encoding \"%s\": 0x%02x",
				pg_encoding_to_char(encoding), (uint8) text[valid]),
		 errdetail("The sequence starts at byte %d of the field.", valid + 1),
		 text[valid] == '\0' ?
			 errhint(
				 "Text cannot hold a zero byte. If the file is in UTF-16, say so with the option \"encoding\".") :
			 errhint(
				 "If the file is in another encoding, name it with the option \"encoding\".")));
}

static int
run_conversion(HaulCharset *charset, const char *text, int len, char *out, bool quiet)
{
	return DatumGetInt32(
		FunctionCall6(&charset->conversion, Int32GetDatum(charset->encoding),
					  Int32GetDatum(charset->target), CStringGetDatum(text),
					  CStringGetDatum(out), Int32GetDatum(len), BoolGetDatum(quiet)));
}

static void
convert_known(HaulCharset *charset, const char *text, int len, StringInfo result)
{
	/* In pieces, so that the room for the worst case stays small. */
	const int piece = 64 * 1024;

	if (!charset->converts)
	{
		haul_charset_verify(charset->encoding, text, len);
		appendBinaryStringInfo(result, text, len);
		return;
	}

	for (int done = 0; done < len;)
	{
		int wanted = Min(len - done, piece);
		int converted;
		char *out;

		CHECK_FOR_INTERRUPTS();

		/*
		 * In JIS X 0213, two characters of UTF-8 can make one.  A piece that ends
		 * within the second has the server leave the first for the next.
		 */
		wanted += done + wanted < len && (text[done + wanted] & 0xC0) == 0xC0;

		enlargeStringInfo(result, wanted * MAX_CONVERSION_GROWTH);
		out = result->data + result->len;
		converted = run_conversion(charset, text + done, wanted, out, true);
		if (converted == 0)
		{
			/* One of these two raises the error. */
			haul_charset_verify(charset->encoding, text, len);
			converted = run_conversion(charset, text + done, wanted, out, false);
		}
		result->len += (int) strlen(out);
		done += converted;
	}
}

void
haul_charset_convert(HaulCharset *charset, const char *text, int len, StringInfo result)
{
	StringInfoData utf8;
	bool invalid;
	int valid;

	resetStringInfo(result);
	if (charset->conversion_to_utf8 == NULL)
	{
		convert_known(charset, text, len, result);
		return;
	}

	initStringInfo(&utf8);
	haul_iconv_reset(charset->conversion_to_utf8);
	valid = haul_iconv_run(charset->conversion_to_utf8, text, len, &utf8, &invalid);
	if (valid < len)
		ereport(ERROR,
				(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				 errmsg("invalid byte sequence for encoding \"%s\": 0x%02x",
						charset->name, (uint8) text[valid]),
				 errdetail("The sequence starts at byte %d of the field.", valid + 1)));
	haul_iconv_finish(charset->conversion_to_utf8, &utf8);
	convert_known(charset, utf8.data, utf8.len, result);
	pfree(utf8.data);
}

char *
haul_charset_printable(const char *bytes, int len, int max_len)
{
	StringInfoData shown;
	int done = 0;

	initStringInfo(&shown);
	while (done < Min(len, max_len))
	{
		int width =
			pg_encoding_verifymbchar(GetDatabaseEncoding(), bytes + done, len - done);

		if (width > 0 &&
			((uint8) bytes[done] >= ' ' || bytes[done] == '\t' || bytes[done] == '\n'))
			appendBinaryStringInfo(&shown, bytes + done, width);
		else
			appendStringInfo(&shown, "\\x%02x", (uint8) bytes[done]);
		done += Max(width, 1);
	}
	if (done < len)
		appendStringInfoString(&shown, "...");
	return shown.data;
}
