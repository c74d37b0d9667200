/*
 * field.h
 *		Make sense of a split record: its faults, and the text of each field.
 */
#ifndef HAUL_FIELD_H
#define HAUL_FIELD_H

#include "format/split.h"
#include "value/charset.h"

typedef enum HaulFieldMeaning
{
	HAUL_FIELD_VALUE,
	HAUL_FIELD_NULL,
	HAUL_FIELD_DEFAULT
} HaulFieldMeaning;

typedef struct HaulDecoder
{
	const HaulDialect *dialect;
	HaulCharset charset;
	StringInfoData converted;
	StringInfoData unescaped;
} HaulDecoder;

extern void haul_decoder_init(HaulDecoder *decoder, const HaulDialect *dialect);

/*
 * Checks the encoding of a whole record, which is quicker than a field at a time,
 * so that only fields to be converted stay unverified.  Returns false if it is bad.
 */
extern bool haul_field_verify_record(const HaulDecoder *decoder, HaulRecord *record);

/*
 * Turns a field into valid text in the server's encoding,
 * padded as a HaulParser needs, which lasts until the next call.  Raises an
 * error if it is not valid, or is empty where the options forbid that.
 */
extern HaulFieldMeaning haul_field_decode(HaulDecoder *decoder,
										  const HaulValueOptions *options,
										  HaulField *field);

/*
 * A bit for each length (63 standing for all longer ones) at which a field may
 * be more than its own text, though it has nothing pending.
 */
extern uint64 haul_field_special_lengths(const HaulDialect *dialect,
										 const HaulValueOptions *options);

/* Raises the error for the record's fault, if it has one. */
extern void haul_field_report_fault(const HaulRecord *record);

#endif /* HAUL_FIELD_H */
