/*
 * word.h
 *		Look at eight bytes of text at once.
 *
 * A loop over single bytes ends after a number of steps that the processor
 * cannot predict, and that one wrong guess costs more than all the arithmetic.
 * Whole words are read, so the text must be padded.  A byte is "marked" by
 * setting its top bit.
 */
#ifndef HAUL_WORD_H
#define HAUL_WORD_H

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#define HAUL_EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (uint8) (byte))

/* The first byte goes in the lowest bits. */
static inline uint64
haul_word_load(const char *text)
{
	uint64 word;

	memcpy(&word, text, sizeof(word));
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	return word;
}

static inline void
haul_word_store(char *text, uint64 word)
{
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	memcpy(text, &word, sizeof(word));
}

/* Shifts out all but the first count (0 to 8) bytes, putting zeros before them. */
static inline uint64
haul_word_first(uint64 word, int count)
{
	int half = (8 - count) * 4; /* one shift by 64 would be undefined */

	return word << half << half;
}

/* All the bits of the first count (0 to 8) bytes. */
static inline uint64
haul_word_first_mask(int count)
{
	int half = (8 - count) * 4;

	return PG_UINT64_MAX >> half >> half;
}

/* Marks the bytes that are limit (1 to 128) or more. */
static inline uint64
haul_word_at_least(uint64 word, int limit)
{
	return (((word & HAUL_EACH_BYTE(0x7F)) + HAUL_EACH_BYTE(0x80 - limit)) | word) &
		   HAUL_EACH_BYTE(0x80);
}

static inline uint64
haul_word_below(uint64 word, int limit)
{
	return haul_word_at_least(word, limit) ^ HAUL_EACH_BYTE(0x80);
}

static inline uint64
haul_word_equal(uint64 word, char byte)
{
	return haul_word_below(word ^ HAUL_EACH_BYTE(byte), 1);
}

static inline int
haul_word_first_marked(uint64 marks)
{
	return pg_rightmost_one_pos64(marks) / 8;
}

/* Is it ASCII, with no zero byte? */
static inline bool
haul_is_ascii(const char *text, int len)
{
	for (int i = 0; i < len; i += 8)
	{
		uint64 word = haul_word_load(text + i);
		uint64 others = (word & HAUL_EACH_BYTE(0x80)) | haul_word_below(word, 1);

		if (others != 0)
			return i + haul_word_first_marked(others) >= len;
	}
	return true;
}

/* Copying this much at once, whatever the length, saves a call and a branch. */
#define HAUL_SHORT_STRING 48

/* Returns the end of the copy.  Both sides need that many bytes to spare. */
static inline char *
haul_copy_padded(char *out, const char *text, int len)
{
	if (len <= HAUL_SHORT_STRING)
		memcpy(out, text, HAUL_SHORT_STRING);
	else
		memcpy(out, text, len);
	return out + len;
}

#endif /* HAUL_WORD_H */
