/*
 * field_format.h
 *		What a field's bytes are, and how they become a column's value.
 */
#ifndef HAUL_FIELD_FORMAT_H
#define HAUL_FIELD_FORMAT_H

#include "utils/array.h"

#include "common/archive.h"
#include "common/options.h"
#include "io/rights.h"
#include "value/encoding.h"
#include "value/spelling.h"

#define HAUL_MAX_SENTINEL 256

/* Digits and scale together, which keeps the text of any number short. */
#define HAUL_MAX_NUMBER_DIGITS 60

typedef enum HaulFieldKind
{
	HAUL_KIND_DELIMITED, /* text, with the quotes and escapes of its dialect */
	HAUL_KIND_CHARACTERS,
	HAUL_KIND_BYTES,
	HAUL_KIND_SENT, /* as a type's send function makes it */

	/* From here on, number.c spells them out. */
	HAUL_KIND_INTEGER,
	HAUL_KIND_PACKED,
	HAUL_KIND_ZONED,
	HAUL_KIND_EDITED,
	HAUL_KIND_IEEE_FLOAT,
	HAUL_KIND_IBM_FLOAT,
	HAUL_KIND_DATE,
	HAUL_KIND_TIME,
	HAUL_KIND_TIMESTAMP,
	HAUL_KIND_YEAR_TO_DAY,
	HAUL_KIND_HOUR_TO_SECOND
} HaulFieldKind;

/* One value, or one element of an array.  Holds no pointers. */
typedef struct HaulScalar
{
	HaulFieldKind kind;
	int size;		 /* in bytes; the most, if a length comes first */
	int length_size; /* of that length, or 0 */
	int length_unit; /* the bytes that it counts as one */
	bool big_endian;

	int digits;
	int scale; /* negative for zeros that are not stored */
	int point; /* 1 + the place of a stored decimal point, or 0 */
	bool is_signed;
	bool sign_leads;
	bool sign_is_separate;
	bool blank_is_zero;

	HaulEncoding encoding;
	HaulTrim trim;
	char blank[4]; /* what it is padded with */
	int blank_len;
	bool zero_pads; /* does a zero byte count as padding too? */

	bool null_if_blank;
	int sentinel_len;		 /* -1 if it has none */
	bool sentinel_is_padded; /* in a field that is not trimmed? */
	char sentinel[HAUL_MAX_SENTINEL];
} HaulScalar;

/* With no dimensions, the field is a scalar. */
typedef struct HaulRepetition
{
	int ndims;
	int counts[MAXDIM];	 /* the most */
	int strides[MAXDIM]; /* 0 if elements vary in size */
	bool has_count;		 /* does the first count come before the elements? */
	bool is_padded;		 /* with as many elements as there can be? */
	bool keeps_null_elements;
	bool empty_is_null;
} HaulRepetition;

typedef struct HaulFieldFormat
{
	HaulScalar scalar;
	HaulRepetition repetition;

	char *null_marker;	  /* or NULL */
	char *default_marker; /* or NULL */
	HaulEmpty empty;
	bool force_null;
	bool force_not_null;

	HaulSpeller spelling;
	HaulTrim trim;	 /* of a delimited field; with "auto", its source decides */
	bool is_typed;	 /* has its type no use for spaces, nor for an empty string? */
	char *time_zone; /* or NULL */

	/* If valid, the field is read as this type, and then cast to the column's. */
	Oid file_type;
	int32 file_typmod;

	char *lob_dir; /* if set, the field is the name of a file there */
	const HaulRights *lob_rights;
	bool lob_is_text;
	HaulEncoding lob_encoding;
	bool makes_large_object;
} HaulFieldFormat;

static inline void
haul_field_format_archive(HaulArchive *archive, HaulFieldFormat *format)
{
	haul_archive_string(archive, &format->null_marker);
	haul_archive_string(archive, &format->default_marker);
	haul_archive_string(archive, &format->time_zone);
	haul_archive_string(archive, &format->lob_dir);
	haul_rights_archive(archive, &format->lob_rights);
}

/* Is it for a receive function, and not an input function? */
static inline bool
haul_field_format_is_binary(const HaulFieldFormat *format)
{
	return format->scalar.kind == HAUL_KIND_SENT ||
		   (format->scalar.kind == HAUL_KIND_BYTES && format->repetition.ndims == 0);
}

#endif /* HAUL_FIELD_FORMAT_H */
