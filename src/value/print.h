/*
 * print.h
 *		Turn a value into the text that its type's output function gives.
 *
 * Common types have a native printer, which may decline a value, and the output
 * function then has the last word.  Whatever the session's settings, the text is one
 * that any session reads back as the same value: dates are ISO's, and floats exact.
 */
#ifndef HAUL_PRINT_H
#define HAUL_PRINT_H

#include "lib/stringinfo.h"

#include "value/codec.h"

/* The room that a short printer needs.  It writes only these characters. */
#define HAUL_PRINT_ROOM 128
#define HAUL_PRINT_ALPHABET "0123456789abcdeft+-.: "

typedef struct HaulPrinter HaulPrinter;

/* Returns the end of the text, or NULL to decline. */
typedef char *(*HaulShortPrinter)(HaulPrinter *printer, Datum value, char *out);

/* Fills printer->text, which has HAUL_PRINT_ROOM at least, or returns false to decline.
 */
typedef bool (*HaulLongPrinter)(HaulPrinter *printer, Datum value);

struct HaulPrinter
{
	Oid type; /* with domains looked through */
	int16 length;
	bool by_value;
	char alignment;

	/* At most one of these three is set. */
	bool is_string; /* is the value its own text? */
	HaulShortPrinter print_short;
	HaulLongPrinter print_long;

	void *state; /* the native printer's own */
	FmgrInfo output;
	StringInfoData text;
};

extern HaulPrinter *haul_printer_create(Oid type);

/*
 * The text lasts until the next call, or as long as the value and the memory context.
 */
extern HaulField haul_printer_text(HaulPrinter *printer, Datum value);

/* The contents of a string or a bytea. */
extern HaulField haul_print_contents(Datum value);

/* In an array of the type. */
extern bool haul_print_is_delimited_by_commas(Oid type);

#endif /* HAUL_PRINT_H */
