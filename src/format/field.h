/*
 * field.h
 *		Make sense of a split record: its faults, and the text of each field.
 */
#ifndef HAUL_FIELD_H
#define HAUL_FIELD_H

#include "format/split.h"
#include "format/vector.h"
#include "value/charset.h"
#include "value/word.h"

typedef enum HaulFieldMeaning
{
	HAUL_FIELD_VALUE,
	HAUL_FIELD_NULL,
	HAUL_FIELD_DEFAULT
} HaulFieldMeaning;

/* For the fields of one column. */
typedef struct HaulDecoder
{
	const HaulDialect *dialect;
	const HaulFieldFormat *format;
	HaulCharset charset;
	HaulTrim trim; /* these two are the format's, as the dialect settles them */
	HaulSpeller spelling;
	StringInfoData converted;
	StringInfoData unescaped;
	StringInfoData respelled;
} HaulDecoder;

extern void haul_decoder_init(HaulDecoder *decoder, const HaulDialect *dialect,
							  const HaulFieldFormat *format);

/*
 * Checks the encoding of a whole record, which is quicker than a field at a time,
 * so that only fields to be converted stay unverified.  Returns false if it is bad.
 */
extern bool haul_field_verify_record(const HaulCharset *charset, HaulRecord *record);

/*
 * Turns a field into valid text in the server's encoding, or if it is binary leaves it,
 * padded as a HaulParser needs, which lasts until the next call.  Raises an
 * error if it is not valid, is ambiguous, or is empty where the options forbid that.
 */
extern HaulFieldMeaning haul_field_decode(HaulDecoder *decoder, HaulField *field);

/* The part of that which checks or converts the encoding. */
extern void haul_field_convert(HaulDecoder *decoder, HaulField *field);

/*
 * A bit for each length (63 standing for all longer ones) at which a field may
 * be more than its own text, though it has nothing pending.
 */
extern uint64 haul_field_special_lengths(const HaulDialect *dialect,
										 const HaulFieldFormat *format);

/* Quotes keep the spaces of a string. */
static inline void
haul_field_trim(const HaulDecoder *decoder, HaulField *field)
{
	if (!field->quoted || decoder->format->is_typed)
		haul_split_trim(field, decoder->trim);
}

/* And has it no zero byte?  It must be padded as a HaulParser needs. */
static inline bool
haul_field_is_ascii(const HaulField *field)
{
	for (int at = 0; at < field->len; at += 64)
	{
		if (~haul_base_greater(field->data + at, 0) & haul_bits_below(field->len - at))
			return false;
	}
	return true;
}

static inline bool
haul_field_is_marker(const HaulField *field, const char *marker)
{
	return marker != NULL && strlen(marker) == (size_t) field->len &&
		   memcmp(marker, field->data, field->len) == 0;
}

/* Raises the error for the record's fault, if it has one. */
extern void haul_field_report_fault(const HaulRecord *record);

#endif /* HAUL_FIELD_H */
