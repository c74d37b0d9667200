/*
 * codec.h
 *		Turn a value's text into its stored bytes.
 *
 * Common types have a native parser, which knows their usual spellings and
 * writes the bytes that the type's input function would lead to.  It never
 * raises an error: it declines whatever it is not sure of, and the input
 * function then has the last word.
 */
#ifndef HAUL_CODEC_H
#define HAUL_CODEC_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "pgtime.h"

/* What must be done to a field's bytes before they are a value's text. */
#define HAUL_FIELD_ESCAPED 0x01	   /* undo escapes */
#define HAUL_FIELD_UNVERIFIED 0x02 /* check or convert the encoding */

/* Why a field that is not delimited has no bytes. */
#define HAUL_FIELD_ABSENT 0x04	   /* it is NULL */
#define HAUL_FIELD_MISSING 0x08	   /* the record ends too soon */
#define HAUL_FIELD_MISCOUNTED 0x10 /* a count that places it is bad */

/* A field of a record, without its quotes. */
typedef struct HaulField
{
	const char *data;
	int len;
	bool quoted;
	uint8 pending;
	uint16 lost_blanks; /* if missing: how many would make it whole, or 0 */
} HaulField;

/*
 * One column of up to 64 rows.  A parser takes a column at a time because the
 * rows do not depend on each other, so the processor can overlap them.
 */
typedef struct HaulCells
{
	const HaulField *fields;
	int fields_stride;
	Datum *values;
	int values_stride;
	char **ends; /* of each row's data so far */

	/* Fields of these lengths are declined, as are those with anything pending. */
	uint64 special_lengths; /* bit 63 stands for all longer ones */
} HaulCells;

typedef struct HaulCodec HaulCodec;

/*
 * For each bit in "rows", appends the field's value to that row's data, aligned
 * as the column needs.  Returns the rows that it declines.  HAUL_TEXT_PADDING
 * bytes after each field must be readable, and haul_codec_room() bytes at each
 * row's end writable.
 */
typedef uint64 (*HaulParser)(const HaulCodec *codec, uint64 rows,
							 const HaulCells *cells);

#define HAUL_TEXT_PADDING 64

#define HAUL_DATE_LEN 10 /* YYYY-MM-DD */

struct HaulCodec
{
	HaulParser parse;
	int growth; /* bytes written per byte of text, at most */
	int slack;	/* and bytes on top of those */
	int32 typmod;
	void *state; /* the parser's own */

	int16 length;
	bool by_value;
	char alignment;
	bool packable; /* may have a one-byte varlena header */

	FmgrInfo input;
	Oid input_param;
	bool reads_clock; /* "now" depends on the transaction that parses it */
	pg_tz *zone;	  /* NULL for the session's */
};

/*
 * Sets up a codec for a column that holds "type", which is not a domain.  For
 * an enum, type is ANYENUMOID and labels is what haul_codec_enum_labels() gave,
 * so the enum itself need not be visible to this process.  With InvalidOid, the
 * codec can only append.
 */
extern void haul_codec_init(HaulCodec *codec, Form_pg_attribute column, Oid type,
							int32 typmod, List *labels);

/* For a type that haul_zone_matters_to(). */
extern void haul_codec_set_zone(HaulCodec *codec, pg_tz *zone);

/* What an array, a multirange or a range is of; InvalidOid for any other type. */
extern Oid haul_codec_inner_type(Oid type);

/* The labels of an enum that this transaction may use, with their OIDs. */
extern List *haul_codec_enum_labels(Oid type);

/* Appends a value to a row's data; returns the new end, or NULL if past limit. */
extern char *haul_codec_append(const HaulCodec *codec, Datum value, char *out,
							   const char *limit);

/*
 * Calls the input function.  Returns false if the result could differ from one
 * process to another.
 */
extern bool haul_codec_input(HaulCodec *codec, const char *text, int len, Datum *value);

static inline Size
haul_codec_room(const HaulCodec *codec, int len)
{
	return (Size) len * codec->growth + codec->slack;
}

#endif /* HAUL_CODEC_H */
