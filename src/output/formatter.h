/*
 * formatter.h
 *		Turn rows into the records of a file.  Any process can do this.
 *
 * The layout comes from the code that describes a file for reading, so the two cannot
 * disagree.  A value that would not read back the same is an error.
 */
#ifndef HAUL_FORMATTER_H
#define HAUL_FORMATTER_H

#include "format/dialect.h"
#include "output/lob_files.h"
#include "value/print.h"
#include "value/transcode.h"

typedef struct HaulOutColumn
{
	HaulPrinter *printer;		/* of an element, if the field repeats */
	HaulTranscoder *transcoder; /* NULL if its text stays as it is */
	const HaulFieldFormat *format;
	const char *name;
	bool is_number;
	bool force_quote;

	/* Of a LOB, whose field holds the name of its file if it has one. */
	bool is_lob;
	HaulTranscoder *lob_transcoder;
} HaulOutColumn;

typedef struct HaulFormatter HaulFormatter;

struct HaulFormatter
{
	const HaulOptions *options;
	HaulDialect dialect;
	int ncolumns;
	HaulOutColumn *columns;
	HaulTranscoder *recoder; /* of whole records, if the dialect is recoded */

	/*
	 * Appends a record, and may allocate in the current memory context.  It keeps
	 * "column" at the one that it is working on.
	 */
	void (*add_record)(HaulFormatter *formatter, const Datum *values,
					   const bool *isnull, StringInfo out);
	/* What each file starts and ends with.  The first may be NULL. */
	void (*add_head)(HaulFormatter *formatter, TupleDesc names, StringInfo out);
	HaulField tail;
	void *state; /* the format's own */

	const Datum *values; /* NULL between rows */
	const bool *isnull;
	int column;

	HaulLobNames lobs;
};

/* "fields" has the names and types that the file gives the values. */
extern HaulFormatter *haul_formatter_create(TupleDesc values, TupleDesc fields,
											const HaulOptions *options);

static inline void
haul_formatter_add(HaulFormatter *formatter, const Datum *values, const bool *isnull,
				   StringInfo out)
{
	formatter->values = values;
	formatter->isnull = isnull;
	formatter->add_record(formatter, values, isnull, out);
	formatter->values = NULL;
	formatter->lobs.row++;
}

/* An error context callback, whose argument is the formatter. */
extern void haul_formatter_describe(void *formatter);

/* For the formats. */

extern void haul_delimited_prepare(HaulFormatter *formatter);
extern void haul_binary_prepare(HaulFormatter *formatter);
extern void haul_positions_prepare(HaulFormatter *formatter);
extern void haul_sequence_prepare(HaulFormatter *formatter);

/*
 * The current column's value as text in the server's encoding, or its LOB file's name.
 */
extern HaulField haul_formatter_text(HaulFormatter *formatter, Datum value);

/* The same in the field's encoding, or if the field is of bytes, those. */
extern HaulField haul_formatter_bytes(HaulFormatter *formatter, Datum value);

extern void haul_formatter_refuse(int code, const char *message, const char *hint)
	__attribute__((noreturn));

/* Moves the end of "out" to "at", and returns it again with room for so many bytes. */
static inline char *
haul_formatter_reserve(StringInfo out, char *at, Size size)
{
	if (likely((Size) (out->data + out->maxlen - at) > size))
		return at;
	out->len = (int) (at - out->data);
	enlargeStringInfo(out, (int) Min(size, PG_INT32_MAX));
	return out->data + out->len;
}

#endif /* HAUL_FORMATTER_H */
