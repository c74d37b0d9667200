/*
 * binary.c
 *		Write records in COPY's binary format.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "format/frame.h"
#include "output/formatter.h"
#include "value/stored_numeric.h"

/* For a field's length, and a value of fixed size. */
#define FIELD_ROOM (sizeof(int32) + UUID_LEN)

typedef enum Way
{
	WAY_NUMBER, /* the bytes of the Datum, in network order */
	WAY_UUID,
	WAY_NUMERIC,
	WAY_JSONB,
	WAY_BYTES,
	WAY_SEND
} Way;

typedef struct Column
{
	Way way;
	int length;
	int encoding; /* of the text within a sent value */
	FmgrInfo send;
	Datum value; /* that it is being called for */
} Column;

static inline char *
put_number(char *at, uint64 number, int size)
{
	number = pg_hton64(number << (8 - size) * BITS_PER_BYTE);
	memcpy(at, &number, sizeof(number));
	return at + size;
}

static inline char *
put_numeric(char *at, const HaulStoredNumeric *number)
{
	at = put_number(at, HAUL_NUMERIC_SENT_HEADER_SIZE + sizeof(uint16) * number->count,
					sizeof(int32));
	at = put_number(
		at,
		(uint64) number->count << 48 | (uint64) (uint16) number->weight << 32 |
			(number->negative ? HAUL_NUMERIC_SENT_NEGATIVE << 16 : 0) | number->scale,
		HAUL_NUMERIC_SENT_HEADER_SIZE);
	for (int i = 0; i < number->count; i++)
		at = put_number(at, haul_numeric_digit(number, i), sizeof(uint16));
	return at;
}

static Datum
call_send(void *argument)
{
	Column *column = argument;

	return PointerGetDatum(SendFunctionCall(&column->send, column->value));
}

static HaulField
sent_bytes(Column *column, Datum value)
{
	column->value = value;
	return haul_print_contents(haul_encoding_call(column->encoding, call_send, column));
}

/* "room" is what the rest of the record needs, at least. */
static pg_attribute_always_inline char *
put_value(HaulFormatter *formatter, Column *column, StringInfo out, char *at, Size room,
		  Datum value)
{
	bool has_version = column->way == WAY_JSONB;
	HaulStoredNumeric number;
	HaulField bytes;

	if (column->way == WAY_NUMERIC && haul_numeric_open(value, &number))
		return put_numeric(
			haul_formatter_reserve(out, at, room + sizeof(uint16) * number.count),
			&number);

	bytes = column->way == WAY_UUID	 ? (HaulField){DatumGetPointer(value), UUID_LEN} :
			column->way == WAY_BYTES ? haul_formatter_bytes(formatter, value) :
			has_version				 ? haul_formatter_text(formatter, value) :
									   sent_bytes(column, value);
	at = put_number(haul_formatter_reserve(out, at, room + bytes.len),
					has_version + bytes.len, sizeof(int32));
	*at = 1;
	return (char *) memcpy(at + has_version, bytes.data, bytes.len) + bytes.len;
}

static void
add_record(HaulFormatter *formatter, const Datum *values, const bool *isnull,
		   StringInfo out)
{
	Column *columns = formatter->state;
	int ncolumns = formatter->ncolumns;
	Size room = FIELD_ROOM * (ncolumns + 1);
	char *at = put_number(haul_formatter_reserve(out, out->data + out->len, room),
						  ncolumns, sizeof(int16));

	for (int i = 0; i < ncolumns; i++)
	{
		int length = columns[i].length;
		int if_null = -(int) isnull[i];

		/* A number is written even if it is NULL, to be overwritten: that saves a
		 * branch. */
		at = put_number(at, length | if_null, sizeof(int32));
		if (columns[i].way == WAY_NUMBER)
			at = put_number(at, values[i], length) - (length & if_null);
		else if (!isnull[i])
		{
			formatter->column = i;
			at = put_value(formatter, &columns[i], out, at - sizeof(int32), room,
						   values[i]);
		}
	}
	out->len = (int) (at - out->data);
}

static void
add_head(HaulFormatter *formatter, TupleDesc names, StringInfo out)
{
	/* With no flags, and no extension. */
	static const char header[HAUL_COPY_HEADER_LEN] = HAUL_COPY_SIGNATURE;

	appendBinaryStringInfo(out, header, sizeof(header));
}

static Way
choose_way(const HaulOutColumn *column, int encoding)
{
	if (column->format->scalar.kind != HAUL_KIND_SENT)
		return WAY_BYTES;

	switch (column->printer->type)
	{
		case UUIDOID:
			return WAY_UUID;
		case NUMERICOID:
			return WAY_NUMERIC;
		case JSONBOID:
			return encoding == GetDatabaseEncoding() ? WAY_JSONB : WAY_SEND;
		default:
			/* The others that have a short printer are all sent as they are stored. */
			return column->printer->print_short != NULL && column->printer->by_value ?
					   WAY_NUMBER :
					   WAY_SEND;
	}
}

void
haul_binary_prepare(HaulFormatter *formatter)
{
	Column *columns = formatter->state = palloc0(sizeof(Column) * formatter->ncolumns);

	for (int i = 0; i < formatter->ncolumns; i++)
	{
		const HaulOutColumn *column = &formatter->columns[i];
		int encoding = column->format->scalar.encoding.id;
		Oid function;
		bool is_varlena;

		if (encoding == HAUL_FOREIGN_ENCODING || PrepareClientEncoding(encoding) != 0)
			encoding = GetDatabaseEncoding();
		columns[i] =
			(Column){choose_way(column, encoding), column->printer->length, encoding};
		if (columns[i].way == WAY_BYTES)
			continue;

		getTypeBinaryOutputInfo(column->printer->type, &function, &is_varlena);
		fmgr_info(function, &columns[i].send);
	}

	formatter->add_record = add_record;
	formatter->add_head = add_head;
	formatter->tail = (HaulField){HAUL_COPY_TRAILER, HAUL_COPY_TRAILER_LEN};
}
