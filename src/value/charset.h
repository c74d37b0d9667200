/*
 * charset.h
 *		Convert text from a file's encoding, or between two that the server knows.
 */
#ifndef HAUL_CHARSET_H
#define HAUL_CHARSET_H

#include "fmgr.h"

#include "value/encoding.h"

typedef struct HaulCharset
{
	int encoding;  /* what the bytes must be valid in */
	bool converts; /* or are they only checked? */
	int target;
	FmgrInfo conversion;

	/* For a foreign encoding. */
	const char *name;
	HaulIconv *conversion_to_utf8;
	char *ascii; /* the ASCII character that each byte is, or 0; NULL if it is wide */
} HaulCharset;

extern void haul_charset_init(HaulCharset *charset, const HaulEncoding *encoding);

extern void haul_charset_init_between(HaulCharset *charset, int encoding, int target);

/* Raises an error that gives the position, unless text is valid in encoding. */
extern void haul_charset_verify(int encoding, const char *text, int len);

/* Replaces the contents of result with text, checked and converted. */
extern void haul_charset_convert(HaulCharset *charset, const char *text, int len,
								 StringInfo result);

/* Of a value or a record, in a message. */
#define HAUL_MAX_SHOWN_BYTES 100

/*
 * A C string that shows any bytes in a message: at most max_len of them, with
 * \xNN for control bytes and those that are not text in the server's encoding.
 */
extern char *haul_charset_printable(const char *bytes, int len, int max_len);

#endif /* HAUL_CHARSET_H */
