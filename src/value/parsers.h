/*
 * parsers.h
 *		The native parsers, and the small steps that they share.
 */
#ifndef HAUL_PARSERS_H
#define HAUL_PARSERS_H

#include "catalog/pg_type.h"

#include "common/compat.h"
#include "value/codec.h"
#include "value/digits.h"

/* Parses one value; returns the new end of the row's data, or NULL to decline. */
typedef char *(*HaulValueParser)(const HaulCodec *codec, const char *text, int len,
								 char *out, Datum *value);

static pg_attribute_always_inline uint64
haul_parse_cells(const HaulCodec *codec, uint64 rows, const HaulCells cells,
				 HaulValueParser parse)
{
	uint64 declined = 0;

	for (; rows != 0; rows &= rows - 1)
	{
		Size row = pg_rightmost_one_pos64(rows);
		const HaulField *field = &cells.fields[row * cells.fields_stride];
		char *end = NULL;

		if (likely((field->pending |
					(cells.special_lengths >> Min(field->len, 63) & 1)) == 0))
			end = parse(codec, field->data, field->len, cells.ends[row],
						&cells.values[row * cells.values_stride]);

		if (likely(end != NULL))
			cells.ends[row] = end;
		else
			declined |= UINT64CONST(1) << row;
	}
	return declined;
}

#define HAUL_DECLARE_PARSER(name)                                                      \
	uint64 name(const HaulCodec *codec, uint64 rows, const HaulCells *cells)

#define HAUL_VALUE_PARSER(name)                                                        \
	static pg_attribute_always_inline char *name##_value(                              \
		const HaulCodec *codec, const char *text, int len, char *out, Datum *value)

/* Defines a HaulParser from the body of a HaulValueParser, which must follow. */
#define HAUL_PARSER(name)                                                              \
	HAUL_VALUE_PARSER(name);                                                           \
	HAUL_DECLARE_PARSER(name)                                                          \
	{                                                                                  \
		return haul_parse_cells(codec, rows, *cells, name##_value);                    \
	}                                                                                  \
	HAUL_VALUE_PARSER(name)

extern HAUL_DECLARE_PARSER(haul_parse_int2);
extern HAUL_DECLARE_PARSER(haul_parse_int4);
extern HAUL_DECLARE_PARSER(haul_parse_int8);
extern HAUL_DECLARE_PARSER(haul_parse_float4);
extern HAUL_DECLARE_PARSER(haul_parse_float8);
extern HAUL_DECLARE_PARSER(haul_parse_numeric);
extern HAUL_DECLARE_PARSER(haul_parse_date);
extern HAUL_DECLARE_PARSER(haul_parse_time);
extern HAUL_DECLARE_PARSER(haul_parse_timestamp);
extern HAUL_DECLARE_PARSER(haul_parse_timestamptz);
extern HAUL_DECLARE_PARSER(haul_parse_text);
extern HAUL_DECLARE_PARSER(haul_parse_varchar);
extern HAUL_DECLARE_PARSER(haul_parse_bpchar);
extern HAUL_DECLARE_PARSER(haul_parse_bytea);
extern HAUL_DECLARE_PARSER(haul_parse_uuid);
extern HAUL_DECLARE_PARSER(haul_parse_bool);
extern HAUL_DECLARE_PARSER(haul_parse_enum);
extern HAUL_DECLARE_PARSER(haul_parse_json);
extern HAUL_DECLARE_PARSER(haul_parse_jsonb);
extern HAUL_DECLARE_PARSER(haul_parse_array);

/* Not for text, but for what the types' send functions make. */
extern HAUL_DECLARE_PARSER(haul_parse_sent_numeric);
extern HAUL_DECLARE_PARSER(haul_parse_sent_interval);
extern HAUL_DECLARE_PARSER(haul_parse_sent_inet);
extern HAUL_DECLARE_PARSER(haul_parse_sent_array);

/* Is it the codec of an array that the last of those can read? */
extern bool haul_array_is_plainly_sent(const HaulCodec *codec);

/* An unsigned number of one to eight bytes, in network order. */
static inline uint64
haul_sent_number(const char *bytes, int size)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	return pg_ntoh64(word) >> (8 - size) * BITS_PER_BYTE;
}

/* These make a parser's state. */
extern void *haul_timestamptz_prepare(pg_tz *rules);
extern void *haul_enum_prepare(List *labels);
extern void *haul_jsonb_prepare(void);
extern void *haul_array_prepare(Oid element_type, const HaulCodec *element);

/* Writes the payload of a numeric; returns its end, or NULL to decline. */
extern char *haul_numeric_write(const HaulDecimal *number, char *out);

/* Decodes count pairs of hexadecimal digits; returns false if any is not one. */
extern bool haul_hex_decode(const char *text, int count, char *out);

/* Moves out to the next multiple of alignment, zeroing the bytes it skips. */
static inline char *
haul_align(char *out, int alignment)
{
	memset(out, 0, sizeof(uint64));
	return (char *) TYPEALIGN(alignment, out);
}

static inline char *
haul_put_int32(char *out, int32 number, Datum *value)
{
	out = haul_align(out, ALIGNOF_INT);
	*(int32 *) out = number;
	*value = Int32GetDatum(number);
	return out + sizeof(int32);
}

static inline char *
haul_put_int64(char *out, int64 number, Datum *value)
{
	out = haul_align(out, ALIGNOF_DOUBLE);
	*(int64 *) out = number;
	*value = Int64GetDatum(number);
	return out + sizeof(int64);
}

StaticAssertDecl(HAUL_SHORT_STRING <= HAUL_TEXT_PADDING,
				 "short strings are read whole");

/* Writes the header for a payload of len bytes, and returns where that goes. */
static inline char *
haul_begin_varlena(const HaulCodec *codec, char *out, Size len, Datum *value)
{
	if (likely(codec->packable && len + VARHDRSZ_SHORT <= VARATT_SHORT_MAX))
	{
		SET_VARSIZE_SHORT(out, len + VARHDRSZ_SHORT);
		*value = PointerGetDatum(out);
		return out + VARHDRSZ_SHORT;
	}
	out = haul_align(out, codec->alignment == TYPALIGN_DOUBLE ? ALIGNOF_DOUBLE :
																ALIGNOF_INT);
	SET_VARSIZE(out, len + VARHDRSZ);
	*value = PointerGetDatum(out);
	return out + VARHDRSZ;
}

/*
 * For a payload that was built further on, as its size and so its header were not
 * known: writes the header, moves the payload up to it, and returns the end.
 */
static inline char *
haul_settle_varlena(const HaulCodec *codec, char *out, const char *payload,
					const char *payload_end, Datum *value)
{
	Size size = payload_end - payload;

	out = haul_begin_varlena(codec, out, size, value);
	memmove(out, payload, size);
	return out + size;
}

#endif /* HAUL_PARSERS_H */
