/*
 * picture.h
 *		What a COBOL item's PICTURE and USAGE say about its bytes.
 */
#ifndef HAUL_PICTURE_H
#define HAUL_PICTURE_H

#include "format/field_format.h"

typedef enum HaulUsage
{
	HAUL_USAGE_DISPLAY,
	HAUL_USAGE_BINARY,
	HAUL_USAGE_NATIVE, /* COMP-5, in the machine's byte order */
	HAUL_USAGE_PACKED,
	HAUL_USAGE_SHORT_FLOAT,
	HAUL_USAGE_LONG_FLOAT,
	HAUL_USAGE_POINTER,
	HAUL_USAGE_NATIONAL,
	HAUL_USAGE_DBCS
} HaulUsage;

typedef struct HaulClauses
{
	const char *picture; /* in upper case, or NULL */
	HaulUsage usage;
	bool sign_leads;
	bool sign_is_separate;
	bool blank_when_zero;
} HaulClauses;

/* Leaves encoding and byte order unset, and sets the usage of a national string. */
extern HaulScalar haul_picture_read(HaulClauses *clauses, bool one_byte_binary);

#endif /* HAUL_PICTURE_H */
