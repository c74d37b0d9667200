/*
 * scan.c
 *		Find the ends of fields and records with vector instructions.
 *
 * Each kind of byte in a 64-byte block becomes a 64-bit mask.  In regular CSV
 * every quote opens or closes a quoted stretch (a doubled one does both), so a
 * byte is quoted if an odd number of quotes come up to it.  The masks also show
 * the first place where the text is not regular; all before it is right.
 */
#include "postgres.h"

#include "format/scan.h"
#include "format/vector.h"

/* The steps that a processor may have better instructions for. */
typedef struct Instructions
{
	uint64 (*equal)(const char *block, char byte);
	uint64 (*greater)(const char *block, char byte);
	uint64 (*running_parity)(uint64 bits);
	int (*lowest_bit)(uint64 bits); /* any value for 0 */
} Instructions;

/* The dialect's bytes, copied so that the compiler can keep them in registers. */
typedef struct Syntax
{
	bool csv;
	char delimiter;
	char quote;
	char escape;
} Syntax;

/* What one block tells the next: each is 1 if its last byte was of that kind. */
typedef struct Carry
{
	uint64 quoted;
	uint64 separator;
	uint64 closing_quote;
	uint64 backslash;
	uint64 carriage_return;
} Carry;

typedef struct Block
{
	uint64 separators;
	uint64 line_feeds; /* those among the separators */
	uint64 marks;
	uint64 covered; /* the bytes before the text ends or stops being regular */
} Block;

static inline Syntax
syntax_of(const HaulDialect *dialect)
{
	return (Syntax){dialect->csv, dialect->delimiter[0], dialect->quote,
					dialect->escape};
}

/* The bytes that come right after one of bits. */
static inline uint64
following(uint64 bits, uint64 *carry)
{
	uint64 result = bits << 1 | *carry;

	*carry = bits >> 63;
	return result;
}

static pg_attribute_always_inline Block
classify(Syntax syntax, const char *bytes, int remaining, Carry *carry,
		 const Instructions cpu)
{
	uint64 line_feeds = cpu.equal(bytes, '\n');
	uint64 returns = cpu.equal(bytes, '\r');
	uint64 separators = cpu.equal(bytes, syntax.delimiter) | line_feeds;
	uint64 irregular = 0;
	Block block;

	if (syntax.csv)
	{
		uint64 quotes = cpu.equal(bytes, syntax.quote);
		uint64 quoted = cpu.running_parity(quotes) ^ (0 - carry->quoted);
		uint64 opening = quotes & quoted;
		uint64 after_closing = following(quotes & ~quoted, &carry->closing_quote);

		carry->quoted = quoted >> 63;
		separators &= ~quoted;
		returns &= ~quoted;
		block.marks = (opening & after_closing) | (line_feeds & quoted);

		irregular =
			opening & ~(following(separators, &carry->separator) | after_closing);
		irregular |= after_closing & ~(separators | returns | quotes);
		if (syntax.escape != syntax.quote)
			irregular |=
				(cpu.equal(bytes, syntax.escape) & quoted) | (opening & after_closing);
	}
	else
	{
		block.marks = cpu.equal(bytes, '\\');
		irregular = following(block.marks, &carry->backslash) & (separators | returns);
	}

	irregular |= following(returns, &carry->carriage_return) & ~line_feeds;
	if (remaining < HAUL_SCAN_BLOCK)
		irregular |= UINT64CONST(1) << remaining;

	block.covered = (irregular - 1) & ~irregular;
	block.separators = separators & block.covered;
	block.line_feeds = line_feeds & block.separators;
	block.marks &= block.covered;
	return block;
}

/* Writes two offsets or twelve, needed or not, so that the loop seldom branches. */
static pg_attribute_always_inline int
append_offsets(int32 *items, int count, uint64 bits, int base, const Instructions cpu)
{
	int32 *out = items + count;

	count += __builtin_popcountll(bits);
	do
	{
#pragma GCC unroll 12
		for (int i = 0; i < 12; i++)
		{
			*out++ = base + cpu.lowest_bit(bits);
			bits &= bits - 1;
			if (i == 1 && bits == 0)
				break;
		}
	} while (bits != 0);
	return count;
}

static pg_attribute_always_inline void
scan_fields(const HaulDialect *dialect, const char *text, int from, int len,
			HaulScan *result, const Instructions cpu)
{
	Syntax syntax = syntax_of(dialect);
	Carry carry = {.separator = 1};
	uint64 not_ascii = 0;
	int nseparators = 0;
	int nmarks = 0;

	for (int at = from; at < len && Max(nseparators, nmarks) < HAUL_SCAN_CAPACITY;
		 at += HAUL_SCAN_BLOCK)
	{
		Block block = classify(syntax, text + at, len - at, &carry, cpu);

		not_ascii |= ~cpu.greater(text + at, 0) & block.covered;
		if (block.separators != 0)
			nseparators = append_offsets(result->separators.items, nseparators,
										 block.separators, at, cpu);
		if (block.marks != 0)
			nmarks = append_offsets(result->marks.items, nmarks, block.marks, at, cpu);
		if (block.covered != PG_UINT64_MAX)
			break;
	}

	result->separators.count = nseparators;
	result->marks.count = nmarks;
	result->marks.items[nmarks] = PG_INT32_MAX;
	result->ascii = not_ascii == 0;
}

static pg_attribute_always_inline int
scan_records(const HaulDialect *dialect, const char *text, int from, int len,
			 const Instructions cpu)
{
	Syntax syntax = syntax_of(dialect);
	Carry carry = {.separator = 1};
	int end = from;

	for (int at = from; at < len; at += HAUL_SCAN_BLOCK)
	{
		Block block = classify(syntax, text + at, len - at, &carry, cpu);
		int after_last = at + HAUL_SCAN_BLOCK - __builtin_clzll(block.line_feeds | 1);

		end = block.line_feeds != 0 ? after_last : end;
		if (block.covered != PG_UINT64_MAX)
			break;
	}
	return end;
}

#define BASE                                                                           \
	((Instructions){haul_base_equal, haul_base_greater, haul_base_running_parity,      \
					haul_base_lowest_bit})

#ifdef HAUL_TARGET_AVX2
#define AVX2                                                                           \
	((Instructions){haul_avx2_equal, haul_avx2_greater, haul_avx2_running_parity,      \
					haul_avx2_lowest_bit})

HAUL_TARGET_AVX2 static void
scan_fields_avx2(const HaulDialect *dialect, const char *text, int from, int len,
				 HaulScan *result)
{
	scan_fields(dialect, text, from, len, result, AVX2);
}

HAUL_TARGET_AVX2 static int
scan_records_avx2(const HaulDialect *dialect, const char *text, int from, int len)
{
	return scan_records(dialect, text, from, len, AVX2);
}
#endif

bool
haul_scan_has_avx2(void)
{
#ifdef HAUL_TARGET_AVX2
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
		   __builtin_cpu_supports("pclmul");
#else
	return false;
#endif
}

void
haul_scan_fields(const HaulDialect *dialect, const char *text, int from, int len,
				 HaulScan *result)
{
#ifdef HAUL_TARGET_AVX2
	if (dialect->avx2)
	{
		scan_fields_avx2(dialect, text, from, len, result);
		return;
	}
#endif
	scan_fields(dialect, text, from, len, result, BASE);
}

int
haul_scan_records(const HaulDialect *dialect, const char *text, int from, int len)
{
#ifdef HAUL_TARGET_AVX2
	if (dialect->avx2)
		return scan_records_avx2(dialect, text, from, len);
#endif
	return scan_records(dialect, text, from, len, BASE);
}
