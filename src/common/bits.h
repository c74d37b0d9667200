/*
 * bits.h
 *		Arrays of bits, the lowest of each byte first.
 */
#ifndef HAUL_BITS_H
#define HAUL_BITS_H

static inline Size
haul_bits_size(uint64 count)
{
	return count / BITS_PER_BYTE + 1;
}

static inline bool
haul_bit_is_set(const void *bits, uint64 number)
{
	return ((const uint8 *) bits)[number / BITS_PER_BYTE] >> number % BITS_PER_BYTE & 1;
}

static inline void
haul_bit_set(void *bits, uint64 number)
{
	((uint8 *) bits)[number / BITS_PER_BYTE] |= 1 << number % BITS_PER_BYTE;
}

#endif /* HAUL_BITS_H */
