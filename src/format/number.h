/*
 * number.h
 *		Spell out binary, packed and zoned numbers, and packed dates and times.
 *
 * The text is what the matching input function reads, whatever the settings.  These
 * raise no error, and HAUL_TEXT_PADDING bytes after the value must be readable.
 */
#ifndef HAUL_NUMBER_H
#define HAUL_NUMBER_H

#include "port/pg_bswap.h"

#include "format/field_format.h"

/* The room that they need. */
#define HAUL_NUMBER_ROOM 128

/* Returns the length of the text, or -1 if the bytes are not such a value. */
extern int haul_number_spell(const HaulScalar *scalar, const char *bytes, char *out);

/* Raises the error for bytes that haul_number_spell() refused. */
extern void haul_number_report(const HaulScalar *scalar, const char *bytes);

/* An unsigned number of one to eight bytes. */
static inline uint64
haul_number_load(const char *bytes, int size, bool big_endian)
{
	int unused = (8 - size) * BITS_PER_BYTE;
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	word = pg_ntoh64(word);
	return big_endian ? word >> unused : pg_bswap64(word) & PG_UINT64_MAX >> unused;
}

static inline int64
haul_number_load_signed(const char *bytes, int size, bool big_endian)
{
	int unused = (8 - size) * BITS_PER_BYTE;

	return (int64) (haul_number_load(bytes, size, big_endian) << unused) >> unused;
}

#endif /* HAUL_NUMBER_H */
