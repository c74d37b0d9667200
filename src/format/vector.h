/*
 * vector.h
 *		Compare 64 bytes at once, giving a bit for each.
 *
 * The base functions use what every processor of the architecture has.
 */
#ifndef HAUL_VECTOR_H
#define HAUL_VECTOR_H

#if defined(__x86_64__)

#include <immintrin.h>

#define HAUL_TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,pclmul,popcnt")))

#define HAUL_SSE2_BITS(compare, block, byte, at)                                       \
	((uint64) (uint16) _mm_movemask_epi8(compare(                                      \
		 _mm_loadu_si128((const __m128i *) ((block) + (at))), _mm_set1_epi8(byte)))    \
	 << (at))
#define HAUL_BASE_BITS(compare, block, byte)                                           \
	(HAUL_SSE2_BITS(compare, block, byte, 0) |                                         \
	 HAUL_SSE2_BITS(compare, block, byte, 16) |                                        \
	 HAUL_SSE2_BITS(compare, block, byte, 32) |                                        \
	 HAUL_SSE2_BITS(compare, block, byte, 48))
#define HAUL_BASE_EQUAL _mm_cmpeq_epi8
#define HAUL_BASE_GREATER _mm_cmpgt_epi8

#define HAUL_AVX2_HALF(compare, block, byte, at)                                       \
	((uint64) (uint32) _mm256_movemask_epi8(                                           \
		 compare(_mm256_loadu_si256((const __m256i *) ((block) + (at))),               \
				 _mm256_set1_epi8(byte)))                                              \
	 << (at))
#define HAUL_AVX2_BITS(compare, block, byte)                                           \
	(HAUL_AVX2_HALF(compare, block, byte, 0) | HAUL_AVX2_HALF(compare, block, byte, 32))

HAUL_TARGET_AVX2 static inline uint64
haul_avx2_equal(const char *block, char byte)
{
	return HAUL_AVX2_BITS(_mm256_cmpeq_epi8, block, byte);
}

HAUL_TARGET_AVX2 static inline uint64
haul_avx2_greater(const char *block, char byte)
{
	return HAUL_AVX2_BITS(_mm256_cmpgt_epi8, block, byte);
}

/* A carry-less multiplication by all ones. */
HAUL_TARGET_AVX2 static inline uint64
haul_avx2_running_parity(uint64 bits)
{
	return _mm_cvtsi128_si64(
		_mm_clmulepi64_si128(_mm_cvtsi64_si128((int64) bits), _mm_set1_epi8(-1), 0));
}

HAUL_TARGET_AVX2 static inline int
haul_avx2_lowest_bit(uint64 bits)
{
	return (int) _tzcnt_u64(bits);
}

#elif defined(__aarch64__) && !defined(WORDS_BIGENDIAN)

#include <arm_neon.h>

/* NEON cannot gather a bit per lane, so give each its weight and add them up. */
static inline uint64
haul_neon_gather(uint8x16_t a, uint8x16_t b, uint8x16_t c, uint8x16_t d)
{
	const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128,
								1, 2, 4, 8, 16, 32, 64, 128};
	uint8x16_t sums = vpaddq_u8(vpaddq_u8(a & weights, b & weights),
								vpaddq_u8(c & weights, d & weights));

	return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

#define HAUL_NEON_LANES(compare, block, byte, at)                                      \
	compare(vld1q_s8((const int8_t *) (block) + (at)), vdupq_n_s8((int8_t) (byte)))
#define HAUL_BASE_BITS(compare, block, byte)                                           \
	haul_neon_gather(HAUL_NEON_LANES(compare, block, byte, 0),                         \
					 HAUL_NEON_LANES(compare, block, byte, 16),                        \
					 HAUL_NEON_LANES(compare, block, byte, 32),                        \
					 HAUL_NEON_LANES(compare, block, byte, 48))
#define HAUL_BASE_EQUAL vceqq_s8
#define HAUL_BASE_GREATER vcgtq_s8

#else

static inline uint64
haul_plain_bits(bool greater, const char *block, int8 byte)
{
	uint64 bits = 0;

	for (int i = 0; i < 64; i++)
		bits |= (uint64) (greater ? (int8) block[i] > byte : (int8) block[i] == byte)
				<< i;
	return bits;
}

#define HAUL_BASE_BITS(compare, block, byte) haul_plain_bits(compare, block, byte)
#define HAUL_BASE_EQUAL false
#define HAUL_BASE_GREATER true

#endif

static inline uint64
haul_base_equal(const char *block, char byte)
{
	return HAUL_BASE_BITS(HAUL_BASE_EQUAL, block, byte);
}

/* Bytes count as signed. */
static inline uint64
haul_base_greater(const char *block, char byte)
{
	return HAUL_BASE_BITS(HAUL_BASE_GREATER, block, byte);
}

/* The bits for the first count (1 or more) bytes. */
static inline uint64
haul_bits_below(int count)
{
	return PG_UINT64_MAX >> (64 - Min(count, 64));
}

/* Each bit becomes the exclusive or of itself and all below it. */
static inline uint64
haul_base_running_parity(uint64 bits)
{
	bits ^= bits << 1;
	bits ^= bits << 2;
	bits ^= bits << 4;
	bits ^= bits << 8;
	bits ^= bits << 16;
	return bits ^ bits << 32;
}

static inline int
haul_base_lowest_bit(uint64 bits)
{
	return __builtin_ctzll(bits | UINT64CONST(1) << 63);
}

#endif /* HAUL_VECTOR_H */
