/*
 * split.h
 *		Split input into records and fields.
 *
 * Nothing here changes the text or raises an error; field.c makes sense of the
 * pieces.
 */
#ifndef HAUL_SPLIT_H
#define HAUL_SPLIT_H

#include "format/scan.h"
#include "value/codec.h"

/* Whole records, followed by HAUL_TEXT_PADDING readable bytes. */
typedef struct HaulText
{
	const char *data;
	int len;
	bool cr_ends_line; /* does a carriage return end a line by itself? */
	int64 position; /* 1 + the offset of its first byte in the source, or 0 if not known
					 */
} HaulText;

typedef enum HaulFault
{
	HAUL_FAULT_NONE,
	HAUL_FAULT_UNCLOSED_QUOTE,
	HAUL_FAULT_TEXT_AFTER_QUOTE,
	HAUL_FAULT_CARRIAGE_RETURN,
	HAUL_FAULT_END_MARKER,

	/* These are frame.c's. */
	HAUL_FAULT_LEFT_OUT, /* no fault: a blank line, or one that fails its condition */
	HAUL_FAULT_TRUNCATED,
	HAUL_FAULT_TRUNCATED_LENGTH, /* the record's own */
	HAUL_FAULT_TRUNCATED_COUNT,	 /* of its fields */
	HAUL_FAULT_BAD_LENGTH,
	HAUL_FAULT_BAD_OFFSET,
	HAUL_FAULT_SHORT_LINE,
	HAUL_FAULT_NO_LINE_END
} HaulFault;

typedef struct HaulRecord
{
	const char *data;
	int len;		 /* with its line end */
	int text_len;	 /* without it */
	int inner_lines; /* line ends within fields */

	HaulField *fields; /* the caller's; those past max_fields are only counted */
	int max_fields;
	int nfields;

	uint8 pending; /* that of any field */
	HaulFault fault;
	int fault_field;
	int lines_to_fault; /* the line ends before that field, if its quotes are at fault
						 */
	int fault_offset;	/* of that field, or of the end if it lies beyond */
	bool fault_spans_lines; /* may it have swallowed other records? */
} HaulRecord;

/* Splits the record at text->data[offset], byte by byte. */
extern void haul_split_record(const HaulDialect *dialect, const HaulText *text,
							  int offset, HaulRecord *record);

/* Does the record have a line end that no later byte could be part of? */
extern bool haul_split_is_complete(const HaulText *text, const HaulRecord *record);

/* Has a delimited record nothing but delimiters and blanks? */
extern bool haul_split_is_empty(const HaulDialect *dialect, const HaulRecord *record);

/* Is it one that the options skip, where records should have nfields fields? */
extern bool haul_split_is_skipped(const HaulDialect *dialect, const HaulRecord *record,
								  int nfields);

/* Returns the first of the record's spare fields that is not blank, or -1. */
extern int haul_split_filled_spare(const HaulDialect *dialect,
								   const HaulRecord *record);

static inline void
haul_split_trim(HaulField *field, HaulTrim trim)
{
	while (trim >= HAUL_TRIM_TRAILING && field->len > 0 &&
		   field->data[field->len - 1] == ' ')
		field->len--;
	for (; trim == HAUL_TRIM_BOTH && field->len > 0 && field->data[0] == ' ';
		 field->len--)
		field->data++;
}

/* The length of the complete records at the start of text, which may end anywhere. */
extern int haul_split_cut(const HaulDialect *dialect, const HaulText *text);

/* Goes through records that should all have the same number of fields. */
typedef struct HaulSplitter
{
	const HaulDialect *dialect;
	HaulText text;
	int offset; /* of the next record */

	/* If the list is there, other fields may be left as they were. */
	int *wanted;
	int nwanted;

	int next_separator;
	int next_mark;
	HaulScan scan;
} HaulSplitter;

extern void haul_splitter_begin(HaulSplitter *splitter, const HaulDialect *dialect,
								const HaulText *text);

/* Splits the record at splitter->offset, which should have max_fields fields. */
extern void haul_splitter_next(HaulSplitter *splitter, HaulRecord *record);

#endif /* HAUL_SPLIT_H */
