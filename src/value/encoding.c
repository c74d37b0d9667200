/*
 * encoding.c
 *		Name an encoding: one of the server's, or one that only iconv knows.
 */
#include "postgres.h"

#include <iconv.h>

#include "mb/pg_wchar.h"

#include "value/encoding.h"

/* Leaves out the slash, after which iconv takes orders to drop bad input. */
#define ICONV_NAME_CHARACTERS                                                          \
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.:"

/*
 * iconv gets so much input at a time, and room for all that can come of it.  With
 * IBM1390 and IBM1399, many releases of glibc abort if the room ends within the two
 * characters that one code stands for.
 */
#define SLICE_SIZE (16 * 1024)
#define MAX_GROWTH 4

struct HaulIconv
{
	iconv_t descriptor;
	HaulEncoding encoding;
	bool to_utf8;
	bool has_begun; /* beyond where a byte order mark could be */
	MemoryContextCallback closer;
};

static void
close_conversion(void *conversion)
{
	iconv_close(((HaulIconv *) conversion)->descriptor);
}

static void
report_unknown(const char *name)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		 errmsg(
			 "option \"encoding\" must name an encoding that the server or iconv knows, not \"%s\"",
			 name),
		 errhint("Examples are UTF8, SJIS, EUC_JP, UTF-16LE, and IBM037 for EBCDIC.")));
}

static iconv_t
open_descriptor(const HaulEncoding *encoding, bool to_utf8)
{
	iconv_t descriptor = to_utf8 ? iconv_open("UTF-8", encoding->name) :
								   iconv_open(encoding->name, "UTF-8");

	if ((intptr_t) descriptor == -1 && errno != EINVAL)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_RESOURCES),
						errmsg("could not open the conversion for encoding \"%s\": %m",
							   encoding->name)));
	if ((intptr_t) descriptor == -1)
		report_unknown(encoding->name);
	return descriptor;
}

HaulIconv *
haul_iconv_open(const HaulEncoding *encoding, bool to_utf8)
{
	HaulIconv *conversion = palloc(sizeof(HaulIconv));

	*conversion = (HaulIconv){open_descriptor(encoding, to_utf8), *encoding, to_utf8};
	conversion->closer =
		(MemoryContextCallback){.func = close_conversion, .arg = conversion};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &conversion->closer);
	return conversion;
}

static void
reopen(HaulIconv *conversion, const HaulEncoding *encoding)
{
	iconv_t fresh = open_descriptor(encoding, conversion->to_utf8);

	iconv_close(conversion->descriptor);
	conversion->descriptor = fresh;
}

/*
 * Returns its length.  Unless it is told the order, libiconv drops every later U+FEFF.
 */
static int
follow_mark(HaulIconv *conversion, const char *input, int len)
{
	HaulEncoding ordered = conversion->encoding;
	int size;
	bool is_little;

	if (!conversion->to_utf8 || !haul_encoding_lacks_order(&ordered))
		return 0;
	size = strstr(ordered.name, "32") != NULL ? 4 : 2;
	if (len < size)
		return 0;

	conversion->has_begun = true;
	is_little = memcmp(input, "\xff\xfe\0", size) == 0;
	if (!is_little && memcmp(input, &"\0\0\xfe\xff"[4 - size], size) != 0)
		return 0;
	snprintf(ordered.name, sizeof(ordered.name), "UTF-%d%s", size * BITS_PER_BYTE,
			 is_little ? "LE" : "BE");
	reopen(conversion, &ordered);
	return size;
}

int
haul_iconv_run(HaulIconv *conversion, const char *input, int len, StringInfo out,
			   bool *invalid)
{
	int mark = conversion->has_begun ? 0 : follow_mark(conversion, input, len);
	char *next = unconstify(char *, input) + mark;
	const char *slice_end;
	int error;

	do
	{
		int sliced = (int) Min(input + len - next, SLICE_SIZE);

		/* The other way, a slice could part two characters that make one code. */
		size_t left = conversion->to_utf8 ? sliced : input + len - next;
		char *end;
		size_t room;

		slice_end = next + left;
		enlargeStringInfo(out, Max((int) left, sliced * MAX_GROWTH) + 16);
		end = out->data + out->len;
		room = out->maxlen - out->len - 1;
		error =
			iconv(conversion->descriptor, &next, &left, &end, &room) == (size_t) -1 ?
				errno :
				0;
		*end = '\0';
		out->len = (int) (end - out->data);
	} while (error == E2BIG ||
			 (slice_end < input + len && (error == 0 || error == EINVAL)));

	*invalid = error == EILSEQ;
	return (int) (next - input);
}

void
haul_iconv_finish(HaulIconv *conversion, StringInfo out)
{
	char rest[32];
	char *end = rest;

	iconv(conversion->descriptor, NULL, NULL, &end, &(size_t){sizeof(rest)});
	appendBinaryStringInfo(out, rest, (int) (end - rest));
}

void
haul_iconv_reset(HaulIconv *conversion)
{
	/* glibc keeps the order that a byte order mark gave, even through a reset. */
	if (haul_encoding_lacks_order(&conversion->encoding))
		reopen(conversion, &conversion->encoding);
	conversion->has_begun = false;

	iconv(conversion->descriptor, NULL, NULL, NULL, NULL);
	if (conversion->encoding.is_shifted && conversion->to_utf8)
	{
		char shift = HAUL_EBCDIC_SHIFT_OUT;
		char unused[8];

		iconv(conversion->descriptor, &(char *){&shift}, &(size_t){1},
			  &(char *){unused}, &(size_t){sizeof(unused)});
	}
}

bool
haul_encoding_lacks_order(const HaulEncoding *encoding)
{
	return encoding->is_wide && pg_strncasecmp(encoding->name, "UTF", 3) == 0 &&
		   pg_ascii_toupper(encoding->name[strlen(encoding->name) - 1]) != 'E';
}

StringInfoData
haul_encoding_encode(const HaulEncoding *encoding, const char *text)
{
	bool foreign = encoding->id == HAUL_FOREIGN_ENCODING;
	const char *known =
		pg_server_to_any(text, (int) strlen(text), foreign ? PG_UTF8 : encoding->id);
	int len = (int) strlen(known);
	StringInfoData bytes;
	HaulIconv *conversion;
	bool invalid;

	initStringInfo(&bytes);
	if (!foreign)
	{
		appendStringInfoString(&bytes, known);
		return bytes;
	}

	/* A byte order mark comes before the first character only. */
	conversion = haul_iconv_open(encoding, false);
	haul_iconv_run(conversion, "0", 1, &bytes, &invalid);
	resetStringInfo(&bytes);
	if (haul_iconv_run(conversion, known, len, &bytes, &invalid) != len)
		ereport(ERROR, (errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
						errmsg("\"%s\" cannot be written in encoding \"%s\"", text,
							   encoding->name)));

	if (!encoding->is_shifted)
		haul_iconv_finish(conversion, &bytes);
	else if (bytes.data[0] == HAUL_EBCDIC_SHIFT_OUT)
		memmove(bytes.data, bytes.data + 1, bytes.len--);
	return bytes;
}

HaulEncoding
haul_encoding_find(const char *name)
{
	HaulEncoding encoding = {.id = pg_char_to_encoding(name)};
	StringInfoData zero;

	if (encoding.id == PG_SQL_ASCII)
		encoding.id = GetDatabaseEncoding();
	if (encoding.id >= 0)
	{
		strlcpy(encoding.name, pg_encoding_to_char(encoding.id), NAMEDATALEN);
		return encoding;
	}

	if (name[0] == '\0' || strspn(name, ICONV_NAME_CHARACTERS) != strlen(name) ||
		strlen(name) >= NAMEDATALEN)
		report_unknown(name);
	encoding.id = HAUL_FOREIGN_ENCODING;
	strlcpy(encoding.name, pg_strcasecmp(name, "EBCDIC") == 0 ? "IBM037" : name,
			NAMEDATALEN);

	zero = haul_encoding_encode(&encoding, "0");
	encoding.is_ebcdic = zero.data[0] == HAUL_EBCDIC_ZERO;
	encoding.is_wide = zero.len > 1;
	return encoding;
}

Datum
haul_encoding_call(int id, Datum (*function)(void *), void *argument)
{
	int own = pg_get_client_encoding();
	volatile Datum result;

	if (id == own || id == HAUL_FOREIGN_ENCODING)
		return function(argument);

	if (SetClientEncoding(id) != 0)
		elog(ERROR, "could not switch to encoding %d", id);
	PG_TRY();
	{
		result = function(argument);
	}
	PG_FINALLY();
	{
		SetClientEncoding(own);
	}
	PG_END_TRY();
	return result;
}
