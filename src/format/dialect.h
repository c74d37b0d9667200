/*
 * dialect.h
 *		What gives a file its structure: where records end, and where their fields are.
 */
#ifndef HAUL_DIALECT_H
#define HAUL_DIALECT_H

#include "format/field_format.h"

#define HAUL_MAX_DELIMITER_LEN 32
#define HAUL_MAX_CONDITION_VALUE 128

/* In no encoding does a character go on with a byte below this (GB18030's). */
#define HAUL_LOWEST_TRAIL_BYTE 0x30

typedef enum HaulFraming
{
	HAUL_FRAMING_DELIMITED,

	/* Fields are at positions. */
	HAUL_FRAMING_LINES,
	HAUL_FRAMING_FIXED,
	HAUL_FRAMING_RDW,

	/* Fields follow each other. */
	HAUL_FRAMING_SEQUENCE,
	HAUL_FRAMING_OFFSETS,
	HAUL_FRAMING_COPY
} HaulFraming;

/* A field equals a value.  Of alternatives in a row, any may hold. */
typedef struct HaulTerm
{
	int field;
	bool negated; /* is it that none of the alternatives holds? */
	bool has_alternative;
	int len;
	char value[HAUL_MAX_CONDITION_VALUE]; /* trimmed bytes, or a number's text */
} HaulTerm;

/* Terms that must all hold. */
typedef struct HaulCondition
{
	int first;
	int count;
} HaulCondition;

typedef struct HaulFieldPlace
{
	HaulScalar scalar;
	HaulRepetition repetition;
	int offset;
	int size; /* the most, or 0 if that varies with a length or a count in the field */
	HaulCondition condition;
	int table;			 /* which gives its first count, or -1 */
	uint64 moved_by;	 /* a set of the tables before it */
	uint64 shortened_by; /* and of those within it */
	bool is_plain;		 /* is it just "size" bytes, always? */
	bool has_column;

	/* In COPY's format, "size" is only a guess, and this is how a file would say it. */
	uint32 usual_length_word;
} HaulFieldPlace;

/* An OCCURS DEPENDING ON. */
typedef struct HaulTable
{
	int counter; /* a field */
	int min;
	int max;
	int stride;
} HaulTable;

/* What can differ from one delimited source to the next. */
typedef struct HaulSeparation
{
	char delimiter;	  /* 0 for that of the options */
	bool is_spaced;	  /* are the spaces around fields padding? */
	int spare_fields; /* blank ones at the end of each record */
} HaulSeparation;

typedef struct HaulDialect
{
	HaulFraming framing;
	HaulEncoding file_encoding;
	bool is_recoded;	   /* into UTF-8 as it is read? */
	HaulEncoding encoding; /* of the text then */
	bool columns_have_encodings;

	bool csv;
	char delimiter[HAUL_MAX_DELIMITER_LEN]; /* in the file's encoding */
	int delimiter_len;
	char quote;	 /* csv only */
	char escape; /* a backslash in format text */
	HaulSeparation separation;
	bool trims;	   /* do the options say that spaces before a field are padding? */
	bool is_exact; /* as haul_options_are_exact() */
	HaulEmptyRows empty_rows;

	/* Can part of a character look like one of the bytes above? */
	bool step_by_character;

	bool vector_scan; /* is the dialect one that scan.c knows? */
	bool avx2;

	/* The bytes at which the byte-by-byte splitter has something to decide. */
	bool significant[256];

	/* For the other framings. */
	int record_length; /* the least that a line must have, unless it is padded */
	int max_record_length;
	bool pads_lines;
	bool limits_length; /* is record_length the most that an RDW can have? */
	bool counts_characters;
	bool big_endian;
	bool length_includes_itself;
	bool has_simple_places; /* only fixed sizes, and counts of bytes like VARCHAR's? */
	int plain_length;		/* that holds all the places, or 0 unless all are plain */
	HaulCondition condition;
	int nplaces;
	HaulFieldPlace *places;
	int nterms;
	HaulTerm *terms;
	int ntables;
	HaulTable *tables;
} HaulDialect;

static inline bool
haul_dialect_has_lines(const HaulDialect *dialect)
{
	return dialect->framing <= HAUL_FRAMING_LINES;
}

/* Semicolons are what a spreadsheet saves where the decimal mark is a comma. */
static inline bool
haul_dialect_doubts_point(const HaulDialect *dialect)
{
	return dialect->csv && !dialect->is_exact && dialect->delimiter[0] == ';';
}

/* What messages count records in. */
static inline const char *
haul_dialect_unit(const HaulDialect *dialect)
{
	return haul_dialect_has_lines(dialect) ? "line" : "record";
}

/* Could a sound file have a zero byte, or lines that do not end as in ASCII? */
extern bool haul_dialect_is_binary(const HaulDialect *dialect);

/* This leaves the places to whoever knows the columns. */
extern void haul_dialect_init(HaulDialect *dialect, const HaulOptions *options);

/* Makes it that of one source. */
extern void haul_dialect_separate(HaulDialect *dialect, HaulSeparation separation);

static inline bool
haul_dialect_same_separation(HaulSeparation a, HaulSeparation b)
{
	return a.delimiter == b.delimiter && a.is_spaced == b.is_spaced &&
		   a.spare_fields == b.spare_fields;
}

/* Follows the archiving of its bytes. */
extern void haul_dialect_archive(HaulArchive *archive, HaulDialect *dialect);

#endif /* HAUL_DIALECT_H */
