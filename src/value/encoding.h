/*
 * encoding.h
 *		Name an encoding: one of the server's, or one that only iconv knows.
 */
#ifndef HAUL_ENCODING_H
#define HAUL_ENCODING_H

#include "lib/stringinfo.h"

#define HAUL_FOREIGN_ENCODING (-1)

#define HAUL_UTF8_BOM "\xef\xbb\xbf"
#define HAUL_UTF8_BOM_LEN 3

/* The same in every code page. */
#define HAUL_EBCDIC_SHIFT_OUT '\x0e'
#define HAUL_EBCDIC_SHIFT_IN '\x0f'
#define HAUL_EBCDIC_NEW_LINE '\x15'
#define HAUL_EBCDIC_LINE_FEED '\x25'
#define HAUL_EBCDIC_BLANK '\x40'
#define HAUL_EBCDIC_ZERO '\xf0'

/* Holds no pointers. */
typedef struct HaulEncoding
{
	int id; /* the server's, or HAUL_FOREIGN_ENCODING */
	char name[NAMEDATALEN];
	bool is_ebcdic;
	bool is_wide;	 /* with two bytes for even an ASCII character? */
	bool is_shifted; /* EBCDIC's two-byte characters only, with no shift codes? */
} HaulEncoding;

extern HaulEncoding haul_encoding_find(const char *name);

/* Is it UTF-16 or UTF-32 with no byte order in its name? */
extern bool haul_encoding_lacks_order(const HaulEncoding *encoding);

/* The bytes of text that is in the server's encoding; never a byte order mark. */
extern StringInfoData haul_encoding_encode(const HaulEncoding *encoding,
										   const char *text);

/*
 * Calls a function with this as the client's encoding, which is that of all text to
 * send and receive functions.  PrepareClientEncoding() must have accepted it, unless
 * it is HAUL_FOREIGN_ENCODING, which changes nothing.
 */
extern Datum haul_encoding_call(int id, Datum (*function)(void *), void *argument);

/* Between a foreign encoding and UTF-8.  It is closed with its memory context. */
typedef struct HaulIconv HaulIconv;

extern HaulIconv *haul_iconv_open(const HaulEncoding *encoding, bool to_utf8);

/*
 * Appends what it can convert to "out", and returns how much of the input that was.
 * *invalid tells bad input from a character that is only incomplete.
 */
extern int haul_iconv_run(HaulIconv *conversion, const char *input, int len,
						  StringInfo out, bool *invalid);

/* Appends what the conversion has held back, such as the code that ends a shift. */
extern void haul_iconv_finish(HaulIconv *conversion, StringInfo out);

/* Makes ready for another text. */
extern void haul_iconv_reset(HaulIconv *conversion);

#endif /* HAUL_ENCODING_H */
