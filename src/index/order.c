/*
 * order.c
 *		The order of a B-tree's keys: comparing two, and numbers that sort as they do.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/nbtree.h"
#include "common/hashfn.h"
#include "parser/parse_coerce.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "common/compat.h"
#include "index/order.h"
#include "index/weights.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

/* A string's word is seven bytes, and then how many there are, or 8 if it goes on. */
#define BYTES_PER_WORD 7

#define PREFETCH_DISTANCE 8

/* It goes by the comparison function, which is what defines an operator class. */
static HaulOrderKind
choose_kind(Oid comparison, Oid collation)
{
	switch (comparison)
	{
		case F_BTINT2CMP:
			return HAUL_ORDER_INT16;
		case F_BTINT4CMP:
		case F_DATE_CMP:
			return HAUL_ORDER_INT32;
		case F_BTINT8CMP:
		case F_TIME_CMP:
		case F_TIMESTAMP_CMP:
		case F_TIMESTAMPTZ_CMP:
		case F_CASH_CMP:
			return HAUL_ORDER_INT64;
		case F_BTBOOLCMP:
			return HAUL_ORDER_BOOL;
		case F_BTOIDCMP:
			return HAUL_ORDER_OID;
		case F_BTFLOAT4CMP:
			return HAUL_ORDER_FLOAT4;
		case F_BTFLOAT8CMP:
			return HAUL_ORDER_FLOAT8;
		case F_UUID_CMP:
			return HAUL_ORDER_UUID;
		case F_BYTEACMP:
		case F_BTTEXT_PATTERN_CMP:
		case F_BTBPCHAR_PATTERN_CMP:
			return HAUL_ORDER_BYTES;
		case F_BTTEXTCMP:
		case F_BPCHARCMP:
			return haul_compat_collates_as_bytes(collation) ? HAUL_ORDER_BYTES :
															  HAUL_ORDER_ABBREVIATED;
		case F_NUMERIC_CMP:
			return HAUL_ORDER_NUMERIC;
		default:
			return HAUL_ORDER_ABBREVIATED;
	}
}

/* What decides a column's order. */
typedef struct OperatorClass
{
	Oid family;
	Oid type;
	Oid collation;
} OperatorClass;

static Oid
support_function(OperatorClass class, int16 number)
{
	return get_opfamily_proc(class.family, class.type, class.type, number);
}

/* The server's calls for this need an index, or an operator that a class may lack. */
static SortSupport
prepare_support(OperatorClass class, bool abbreviate)
{
	SortSupport support = palloc0(sizeof(SortSupportData));
	Oid function = support_function(class, BTSORTSUPPORT_PROC);

	support->ssup_cxt = CurrentMemoryContext;
	support->ssup_collation = class.collation;
	support->abbreviate = abbreviate;
	if (OidIsValid(function))
		OidFunctionCall1(function, PointerGetDatum(support));
	if (support->comparator == NULL)
		PrepareSortSupportComparisonShim(support_function(class, BTORDER_PROC),
										 support);
	return support;
}

static FmgrInfo *
find_hash_function(OperatorClass class, Oid column_type)
{
	Oid equality = get_opfamily_member(class.family, class.type, class.type,
									   BTEqualStrategyNumber);
	RegProcedure function;
	FmgrInfo *hash;

	if (!op_hashjoinable(equality, column_type) ||
		!get_op_hash_functions(equality, &function, NULL))
		return NULL;
	hash = palloc(sizeof(FmgrInfo));
	fmgr_info(function, hash);
	return hash;
}

static void
prepare_column(HaulOrder *order, int number, OperatorClass class, bool descending,
			   bool nulls_first)
{
	HaulOrderColumn *column = &order->columns[number];
	Oid comparison = support_function(class, BTORDER_PROC);

	column->kind = choose_kind(comparison, class.collation);
	column->reverse = descending ? PG_UINT64_MAX : 0;
	column->nulls_first = nulls_first;
	column->is_padded =
		comparison == F_BPCHARCMP || comparison == F_BTBPCHAR_PATTERN_CMP;
	column->is_collated =
		column->kind == HAUL_ORDER_ABBREVIATED && OidIsValid(class.collation) &&
		(column->is_padded || IsBinaryCoercible(class.type, TEXTOID)) &&
		TupleDescAttr(order->desc, number)->attlen == -1;

	if (column->kind > HAUL_ORDER_UUID)
		column->support = prepare_support(class, false);
	if (column->kind >= HAUL_ORDER_ABBREVIATED)
	{
		column->hash =
			find_hash_function(class, TupleDescAttr(order->desc, number)->atttypid);
		column->abbreviation = prepare_support(class, true);
		if (column->abbreviation->abbrev_converter == NULL || SIZEOF_DATUM != 8 ||
			(column->kind == HAUL_ORDER_ABBREVIATED &&
			 column->abbreviation->comparator != ssup_datum_unsigned_cmp))
			column->kind = HAUL_ORDER_OPAQUE;
	}
}

static HaulOrder *
begin_order(TupleDesc desc, int ncolumns)
{
	HaulOrder *order =
		palloc0(offsetof(HaulOrder, columns) + ncolumns * sizeof(HaulOrderColumn));
	int offset = MAXALIGN(sizeof(IndexTupleData));

	order->desc = desc;
	order->ncolumns = ncolumns;
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		/* A value of varying length is aligned only if it is long. */
		int aligned = (int) att_align_nominal(offset, attribute->attalign);

		order->columns[i].offset =
			offset < 0 || (attribute->attlen < 0 && aligned != offset) ? -1 : aligned;
		offset = offset < 0 || attribute->attlen < 0 ? -1 : aligned + attribute->attlen;
	}
	return order;
}

HaulOrder *
haul_order_create(Relation index)
{
	HaulOrder *order = begin_order(CreateTupleDescCopy(RelationGetDescr(index)),
								   IndexRelationGetNumberOfKeyAttributes(index));

	for (int i = 0; i < order->ncolumns; i++)
		prepare_column(order, i,
					   (OperatorClass){index->rd_opfamily[i], index->rd_opcintype[i],
									   index->rd_indcollation[i]},
					   index->rd_indoption[i] & INDOPTION_DESC,
					   index->rd_indoption[i] & INDOPTION_NULLS_FIRST);
	return order;
}

HaulOrder *
haul_order_of_columns(TupleDesc table, List *columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns));
	HaulOrder *order;

	for (int i = 0; i < desc->natts; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), table,
						   ((HaulSortColumn *) list_nth(columns, i))->column);

	order = begin_order(desc, desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		const HaulSortColumn *column = list_nth(columns, i);
		const TypeCacheEntry *type = lookup_type_cache(TupleDescAttr(desc, i)->atttypid,
													   TYPECACHE_BTREE_OPFAMILY);

		prepare_column(
			order, i,
			(OperatorClass){type->btree_opf, type->btree_opintype, column->collation},
			column->descending, column->nulls_first);
	}
	return order;
}

HaulOrder *
haul_order_guess(const HaulOrder *order)
{
	Size size =
		offsetof(HaulOrder, columns) + order->ncolumns * sizeof(HaulOrderColumn);
	HaulOrder *guess = NULL;

	for (int i = 0; i < order->ncolumns; i++)
	{
		if (!order->columns[i].is_collated)
			continue;
		if (guess == NULL)
			guess = memcpy(palloc(size), order, size);
		guess->columns[i].kind = HAUL_ORDER_WEIGHTED;
		guess->columns[i].weights = haul_weights_learn(order->columns[i].support);
	}
	return guess;
}

static pg_noinline Datum
find_value(const HaulOrder *order, int column, IndexTuple key)
{
	bool isnull;

	return index_getattr(key, column + 1, order->desc, &isnull);
}

static pg_attribute_always_inline Datum
value_of(const HaulOrder *order, int column, HaulOrderKind kind, IndexTuple key)
{
	int offset = order->columns[column].offset;
	const char *at = (char *) key + offset;

	if (unlikely(offset < 0 || IndexTupleHasNulls(key)))
		return find_value(order, column, key);

	switch (kind)
	{
		case HAUL_ORDER_INT32:
			return Int32GetDatum(*(const int32 *) at);
		case HAUL_ORDER_INT64:
			return Int64GetDatumFast(*(const int64 *) at);
		case HAUL_ORDER_UUID:
		case HAUL_ORDER_BYTES:
		case HAUL_ORDER_WEIGHTED:
		case HAUL_ORDER_NUMERIC:
			return PointerGetDatum(at);
		default:
			return find_value(order, column, key);
	}
}

/* All NaNs are equal and come last, and the two zeros are equal. */
static inline uint64
float_word(double value)
{
	uint64 bits;

	if (unlikely(isnan(value)))
		return PG_UINT64_MAX;
	value += 0.0;
	memcpy(&bits, &value, sizeof(bits));
	return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static inline uint64
big_endian_word(const char *bytes)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	return pg_ntoh64(word);
}

static inline int
string_length(const HaulOrderColumn *column, char *string)
{
	int length = (int) VARSIZE_ANY_EXHDR(string);

	return column->is_padded ? bpchartruelen(VARDATA_ANY(string), length) : length;
}

static inline uint64
string_word(const HaulOrderColumn *column, char *string, int depth)
{
	const char *bytes = VARDATA_ANY(string) + (Size) depth * BYTES_PER_WORD;
	int left = string_length(column, string) - depth * BYTES_PER_WORD;

	if (left > BYTES_PER_WORD)
		return (big_endian_word(bytes) & ~UINT64CONST(0xFF)) | (BYTES_PER_WORD + 1);

	/* Reading up to the end is safe, as at least the key's header comes before. */
	return left == 0 ? 0 :
					   big_endian_word(bytes + left - sizeof(uint64))
							   << (sizeof(uint64) - left) * BITS_PER_BYTE |
						   left;
}

static inline bool
is_compressed(HaulOrderKind kind, Datum value)
{
	return (kind == HAUL_ORDER_BYTES || kind == HAUL_ORDER_WEIGHTED) &&
		   VARATT_IS_COMPRESSED(DatumGetPointer(value));
}

/* As if the column were ascending. */
static pg_attribute_always_inline uint64
word_of(const HaulOrderColumn *column, HaulOrderKind kind, Datum value, int depth)
{
	switch (kind)
	{
		case HAUL_ORDER_INT16:
			return (uint64) DatumGetInt16(value) ^ SIGN_BIT;
		case HAUL_ORDER_INT32:
			return (uint64) DatumGetInt32(value) ^ SIGN_BIT;
		case HAUL_ORDER_INT64:
			return (uint64) DatumGetInt64(value) ^ SIGN_BIT;
		case HAUL_ORDER_BOOL:
			return DatumGetBool(value);
		case HAUL_ORDER_OID:
			return DatumGetObjectId(value);
		case HAUL_ORDER_FLOAT4:
			return float_word(DatumGetFloat4(value));
		case HAUL_ORDER_FLOAT8:
			return float_word(DatumGetFloat8(value));
		case HAUL_ORDER_UUID:
			return big_endian_word(DatumGetPointer(value) + depth * sizeof(uint64));
		case HAUL_ORDER_BYTES:
			return string_word(column, DatumGetPointer(value), depth);
		case HAUL_ORDER_ABBREVIATED:
			return column->abbreviation->abbrev_converter(value, column->abbreviation);
		case HAUL_ORDER_NUMERIC:
			/* These are signed, and negated. */
			return column->abbreviation->abbrev_converter(value, column->abbreviation) ^
				   ~SIGN_BIT;
		default:
			return 0;
	}
}

static inline int
compare_strings(const HaulOrderColumn *column, char *a, char *b)
{
	int a_length = string_length(column, a);
	int b_length = string_length(column, b);
	int result = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_length, b_length));

	return result != 0 ? result : a_length - b_length;
}

static pg_attribute_always_inline int
compare_values(const HaulOrder *order, int number, HaulOrderKind kind, IndexTuple a_key,
			   IndexTuple b_key)
{
	const HaulOrderColumn *column = &order->columns[number];
	Datum a = value_of(order, number, kind, a_key);
	Datum b = value_of(order, number, kind, b_key);

	if (kind < HAUL_ORDER_UUID)
	{
		uint64 a_word = word_of(column, kind, a, 0);
		uint64 b_word = word_of(column, kind, b, 0);

		return (a_word > b_word) - (a_word < b_word);
	}
	if (kind == HAUL_ORDER_UUID)
		return memcmp(DatumGetPointer(a), DatumGetPointer(b), UUID_LEN);
	if (is_compressed(kind, a) || is_compressed(kind, b))
		return column->support->comparator(a, b, column->support);
	if (kind == HAUL_ORDER_BYTES)
		return compare_strings(column, DatumGetPointer(a), DatumGetPointer(b));
	if (kind == HAUL_ORDER_WEIGHTED)
	{
		char *first = DatumGetPointer(a);
		char *second = DatumGetPointer(b);
		int result = haul_weights_compare(
			column->weights, VARDATA_ANY(first), string_length(column, first),
			VARDATA_ANY(second), string_length(column, second));

		if (result != 0)
			return result;
	}
	return column->support->comparator(a, b, column->support);
}

int
haul_order_compare_columns(const HaulOrder *order, IndexTuple a, IndexTuple b,
						   int first, int end)
{
	bool has_nulls = IndexTupleHasNulls(a) || IndexTupleHasNulls(b);

	for (int i = first; i < end; i++)
	{
		const HaulOrderColumn *column = &order->columns[i];
		int result;

		if (unlikely(has_nulls) &&
			(haul_order_is_null(a, i) || haul_order_is_null(b, i)))
		{
			result = haul_order_is_null(a, i) - haul_order_is_null(b, i);
			if (result != 0)
				return column->nulls_first ? -result : result;
			continue;
		}

		if (column->kind == HAUL_ORDER_INT32)
			result = compare_values(order, i, HAUL_ORDER_INT32, a, b);
		else if (column->kind == HAUL_ORDER_INT64)
			result = compare_values(order, i, HAUL_ORDER_INT64, a, b);
		else
			result = compare_values(order, i, column->kind, a, b);
		if (result != 0)
			return (result < 0) == (column->reverse == 0) ? -1 : 1;
	}
	return 0;
}

static pg_noinline uint64
compressed_word(const HaulOrderColumn *column, Datum value)
{
	struct varlena *plain = PG_DETOAST_DATUM(value);
	uint64 word = string_word(column, (char *) plain, 0);

	pfree(plain);
	return word;
}

uint64
haul_order_summary(const HaulOrder *order, IndexTuple key)
{
	const HaulOrderColumn *column = &order->columns[0];
	Datum value;

	if (column->kind == HAUL_ORDER_WEIGHTED)
		return 0;
	if (unlikely(haul_order_is_null(key, 0)))
		return column->nulls_first ? 0 : PG_UINT64_MAX;
	value = value_of(order, 0, column->kind, key);
	return column->reverse ^ (unlikely(is_compressed(column->kind, value)) ?
								  compressed_word(column, value) :
								  word_of(column, column->kind, value, 0));
}

static pg_attribute_always_inline bool
get_words(const HaulOrder *order, int number, HaulOrderKind kind, int depth, char *keys,
		  const uint64 *entries, Size count, uint64 *words)
{
	const HaulOrderColumn *column = &order->columns[number];

	for (Size i = 0; i < count; i++)
	{
		Datum value =
			value_of(order, number, kind, haul_order_key_at(keys, entries[i]));

		if (i + PREFETCH_DISTANCE < count)
			__builtin_prefetch(haul_order_key_at(keys, entries[i + PREFETCH_DISTANCE]));
		if (unlikely(is_compressed(kind, value)))
			return false;
		if (kind != HAUL_ORDER_WEIGHTED)
			words[i] = word_of(column, kind, value, depth);
		else if (!haul_weights_word(
					 column->weights, VARDATA_ANY(DatumGetPointer(value)),
					 string_length(column, DatumGetPointer(value)), depth, &words[i]))
			return false;
		words[i] ^= column->reverse;
	}
	return true;
}

bool
haul_order_words(const HaulOrder *order, int column, int depth, char *keys,
				 const uint64 *entries, Size count, uint64 *words)
{
	HaulOrderKind kind = order->columns[column].kind;

	if (kind == HAUL_ORDER_OPAQUE ||
		((kind == HAUL_ORDER_ABBREVIATED || kind == HAUL_ORDER_NUMERIC) && depth > 0))
		return false;
	if (kind == HAUL_ORDER_INT32)
		return get_words(order, column, HAUL_ORDER_INT32, 0, keys, entries, count,
						 words);
	if (kind == HAUL_ORDER_INT64)
		return get_words(order, column, HAUL_ORDER_INT64, 0, keys, entries, count,
						 words);
	return get_words(order, column, kind, depth, keys, entries, count, words);
}

bool
haul_order_word_is_last(const HaulOrder *order, int column, int depth, uint64 word)
{
	HaulOrderKind kind = order->columns[column].kind;

	if (kind == HAUL_ORDER_BYTES)
		return ((word ^ order->columns[column].reverse) & 0xFF) <= BYTES_PER_WORD;
	return kind < HAUL_ORDER_UUID || (kind == HAUL_ORDER_UUID && depth > 0);
}

bool
haul_order_can_hash(const HaulOrder *order)
{
	for (int i = 0; i < order->ncolumns; i++)
	{
		if (order->columns[i].kind >= HAUL_ORDER_ABBREVIATED &&
			order->columns[i].hash == NULL)
			return false;
	}
	return true;
}

/* Each bit of the result depends on each bit of the argument. */
static inline uint64
mix(uint64 bits)
{
	bits = (bits ^ bits >> 32) * UINT64CONST(0x9E3779B97F4A7C15);
	bits = (bits ^ bits >> 29) * UINT64CONST(0xBF58476D1CE4E5B9);
	return bits ^ bits >> 32;
}

static inline uint64
hash_value(const HaulOrderColumn *column, Datum value)
{
	struct varlena *string;

	if (column->kind < HAUL_ORDER_UUID)
		return word_of(column, column->kind, value, 0);
	if (column->kind == HAUL_ORDER_UUID)
		return mix(word_of(column, HAUL_ORDER_UUID, value, 0)) +
			   word_of(column, HAUL_ORDER_UUID, value, 1);
	if (column->kind >= HAUL_ORDER_ABBREVIATED)
		return DatumGetUInt32(
			FunctionCall1Coll(column->hash, column->support->ssup_collation, value));

	string = PG_DETOAST_DATUM_PACKED(value);
	return hash_bytes_extended((unsigned char *) VARDATA_ANY(string),
							   string_length(column, (char *) string), 0);
}

uint64
haul_order_hash(const HaulOrder *order, IndexTuple key, uint64 seed)
{
	uint64 hash = mix(seed);

	for (int i = 0; i < order->ncolumns; i++)
	{
		const HaulOrderColumn *column = &order->columns[i];

		if (!haul_order_is_null(key, i))
			hash += hash_value(column, value_of(order, i, column->kind, key));
		hash = mix(hash);
	}
	return hash;
}
