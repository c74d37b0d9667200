/*
 * change.c
 *		The one form that every source's changes take.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "port/pg_bswap.h"

#include "feed/change.h"
#include "feed/stored.h"

typedef struct Body
{
	const char *next;
	const char *end;
} Body;

static pg_noinline void
report_malformed(void)
{
	ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("the source sent a malformed change")));
}

static inline const char *
take(Body *body, uint32 len)
{
	if (unlikely((Size) (body->end - body->next) < len))
		report_malformed();
	body->next += len;
	return body->next - len;
}

static inline uint32
take_number(Body *body)
{
	uint32 number;

	memcpy(&number, take(body, sizeof(number)), sizeof(number));
	return pg_ntoh32(number);
}

static inline HaulCell
take_cell(Body *body)
{
	HaulCell cell = {(HaulCellKind) *take(body, 1)};

	if (cell.kind == HAUL_CELL_STRING || cell.kind == HAUL_CELL_JSON)
	{
		cell.len = (int) take_number(body);
		cell.data = take(body, cell.len);
	}
	else if (unlikely(cell.kind != HAUL_CELL_NULL && haul_cell_is_given(cell)))
		report_malformed();
	return cell;
}

static inline void
take_tuple(Body *body, const HaulShape *shape, HaulCell *cells)
{
	const uint8 *count = (const uint8 *) take(body, sizeof(uint16));

	if (unlikely((count[0] << BITS_PER_BYTE | count[1]) != shape->ncolumns))
		report_malformed();
	for (int i = 0; i < shape->ncolumns; i++)
		cells[i] = take_cell(body);
}

static void
take_element(Body *body, HaulChange *change)
{
	HaulElementCell element;

	element.column = (int) take_number(body);
	element.action = (HaulElementAction) take_number(body);
	element.index = (int) take_number(body);
	element.value = take_cell(body);
	if (element.column < 0 || element.column >= change->shape->ncolumns ||
		(uint32) element.action > HAUL_ELEMENT_DELETE || element.index < 1 ||
		element.index > HAUL_MAX_ELEMENT_INDEX || !haul_cell_is_given(element.value))
		report_malformed();
	appendBinaryStringInfoNT(&change->elements, (char *) &element, sizeof(element));
}

HaulChange *
haul_change_create(void)
{
	HaulChange *change = palloc(sizeof(HaulChange));

	initStringInfo(&change->elements);
	return change;
}

static const char *
read_error(const HaulEntry *entry, const char *body, ErrorData *error)
{
	StringInfoData in = {unconstify(char *, body), (int) entry->body_len};

	error->sqlerrcode = (int) pq_getmsgint(&in, sizeof(int32));
	error->message = unconstify(char *, haul_stored_string(&in));
	error->hint = unconstify(char *, haul_stored_string(&in));
	return body + in.cursor;
}

const char *
haul_body_unreadable_text(const HaulEntry *entry, const char *body)
{
	ErrorData error;

	return read_error(entry, body, &error);
}

static void
raise_error(const HaulEntry *entry, const char *body)
{
	ErrorData error;

	read_error(entry, body, &error);
	ereport(ERROR, (errcode(error.sqlerrcode), errmsg_internal("%s", error.message),
					error.hint[0] != '\0' ? errhint("%s", error.hint) : 0));
}

void
haul_change_read(HaulChange *change, const HaulEntry *entry, const char *bytes,
				 const HaulShapes *shapes)
{
	Body body = {bytes, bytes + entry->body_len};
	const HaulShape *shape;
	bool has_new = false;

	if (unlikely(entry->kind == HAUL_ENTRY_UNREADABLE))
		raise_error(entry, bytes);

	change->entry = *entry;
	change->shape = shape = haul_shapes_get(shapes, entry->shape);
	change->has_old = false;
	change->elements.len = 0;

	while (body.next < body.end)
	{
		char tag = *take(&body, 1);

		if (tag == HAUL_TAG_ELEMENT)
			take_element(&body, change);
		else
			take_tuple(&body, shape, tag == HAUL_TAG_NEW ? change->new : change->old);
		has_new |= tag == HAUL_TAG_NEW;
		change->has_old |= tag == HAUL_TAG_KEY || tag == HAUL_TAG_OLD;
	}

	/* pgoutput fills the rest of a key with NULLs. */
	for (int i = 0; i < shape->ncolumns; i++)
	{
		if (!change->has_old || !shape->columns[i].is_identity)
			change->old[i].kind = HAUL_CELL_ABSENT;
		if (!has_new)
			change->new[i].kind = HAUL_CELL_ABSENT;
	}
}

void
haul_body_add_tuple(StringInfo body, char tag, int ncolumns)
{
	pq_sendbyte(body, tag);
	pq_sendint16(body, ncolumns);
}

void
haul_body_add_cell(StringInfo body, HaulCell cell)
{
	enlargeStringInfo(body, sizeof(uint8) + sizeof(uint32));
	pq_writeint8(body, cell.kind);
	if (cell.kind == HAUL_CELL_STRING || cell.kind == HAUL_CELL_JSON)
	{
		pq_writeint32(body, cell.len);
		appendBinaryStringInfoNT(body, cell.data, cell.len);
	}
}

void
haul_body_add_element(StringInfo body, const HaulElementCell *element)
{
	pq_sendbyte(body, HAUL_TAG_ELEMENT);
	pq_sendint32(body, element->column);
	pq_sendint32(body, element->action);
	pq_sendint32(body, element->index);
	haul_body_add_cell(body, element->value);
}

void
haul_body_add_error(StringInfo body, const ErrorData *error, const char *text)
{
	const char *strings[] = {error->message, error->hint != NULL ? error->hint : "",
							 text};

	pq_sendint32(body, error->sqlerrcode);
	for (size_t i = 0; i < lengthof(strings); i++)
		appendBinaryStringInfo(body, strings[i], (int) strlen(strings[i]) + 1);
}
