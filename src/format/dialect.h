/*
 * dialect.h
 *		The bytes that give a delimited file its structure.
 */
#ifndef HAUL_DIALECT_H
#define HAUL_DIALECT_H

#include "common/options.h"

#define HAUL_MAX_DELIMITER_LEN 32

/* In no encoding does a character go on with a byte below this (GB18030's). */
#define HAUL_LOWEST_TRAIL_BYTE 0x30

/* Holds no pointers, so that it can be copied to another process. */
typedef struct HaulDialect
{
	bool csv;
	int encoding;
	char delimiter[HAUL_MAX_DELIMITER_LEN]; /* in the file's encoding */
	int delimiter_len;
	char quote;	 /* csv only */
	char escape; /* a backslash in format text */

	/* Can part of a character look like one of the bytes above? */
	bool step_by_character;

	bool vector_scan; /* is the dialect one that scan.c knows? */
	bool avx2;

	/* The bytes at which the byte-by-byte splitter has something to decide. */
	bool significant[256];
} HaulDialect;

extern void haul_dialect_init(HaulDialect *dialect, const HaulOptions *options);

#endif /* HAUL_DIALECT_H */
