/*
 * charset.c
 *		Bring text from a file's encoding into the server's.
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "mb/pg_wchar.h"

#include "value/charset.h"

void
haul_charset_init(HaulCharset *charset, int file_encoding)
{
	int server = GetDatabaseEncoding();
	Oid function;

	charset->encoding = file_encoding == PG_SQL_ASCII ? server : file_encoding;
	charset->converts = charset->encoding != server && server != PG_SQL_ASCII;
	if (!charset->converts)
		return;

	function = FindDefaultConversion(PG_CATALOG_NAMESPACE, file_encoding, server);
	if (!OidIsValid(function))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("the server cannot convert encoding \"%s\" to \"%s\"",
							   pg_encoding_to_char(file_encoding),
							   pg_encoding_to_char(server))));
	fmgr_info(function, &charset->conversion);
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
				 "Text cannot hold a zero byte. If the file is in UTF-16, convert it first.") :
			 errhint(
				 "If the file is in another encoding, name it with the option \"encoding\".")));
}

static int
run_conversion(HaulCharset *charset, const char *text, int len, char *out, bool quiet)
{
	return DatumGetInt32(
		FunctionCall6(&charset->conversion, Int32GetDatum(charset->encoding),
					  Int32GetDatum(GetDatabaseEncoding()), CStringGetDatum(text),
					  CStringGetDatum(out), Int32GetDatum(len), BoolGetDatum(quiet)));
}

void
haul_charset_convert(HaulCharset *charset, const char *text, int len, StringInfo result)
{
	/* In pieces, so that the room for the worst case stays small. */
	const int piece = 64 * 1024;

	resetStringInfo(result);
	for (int done = 0; done < len;)
	{
		int wanted = Min(len - done, piece);
		int converted;
		char *out;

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
