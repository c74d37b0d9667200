/*
 * place.c
 *		Find the fields of a record in which each has a position.
 *
 * A field that the record does not reach, or whose count is bad, is only marked so.
 * It may belong to another kind of record, and is at fault only if it is read.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/number.h"
#include "format/place.h"
#include "format/scalar.h"

#define BAD_COUNT (-1)

typedef struct Body
{
	const char *data;
	int len;
	bool is_multibyte; /* and do positions count characters? */
	int counts[HAUL_MAX_TABLES];
} Body;

/* Returns where so many characters from "at" end. */
static int
skip_characters(const HaulDialect *dialect, const Body *body, int at, int count)
{
	for (; count > 0 && at < body->len; count--)
		at += pg_encoding_mblen(dialect->encoding.id, body->data + at);
	return Min(at, body->len) + count;
}

static HaulField
locate(const HaulDialect *dialect, const Body *body, const HaulFieldPlace *place)
{
	const HaulField miscounted = {body->data, 0, false, HAUL_FIELD_MISCOUNTED};
	int start = place->offset;
	int size = place->size;
	int end;

	for (int i = place->tables_before > 0 ?
					 dialect->tables[place->tables_before - 1].first_in_record :
					 0;
		 i < place->tables_before; i++)
	{
		if (body->counts[i] == BAD_COUNT)
			return miscounted;
		start -= (dialect->tables[i].max - body->counts[i]) * dialect->tables[i].stride;
	}

	if (place->table >= 0)
	{
		const HaulTable *table = &dialect->tables[place->table];
		int count = body->counts[place->table];

		if (count == BAD_COUNT)
			return miscounted;
		if (count == 0)
			return (HaulField){body->data};
		size -= (table->max - count) * table->stride;
	}

	if (body->is_multibyte)
		start = skip_characters(dialect, body, 0, start);
	end =
		body->is_multibyte ? skip_characters(dialect, body, start, size) : start + size;
	if (start >= 0 && end <= body->len)
		return (HaulField){body->data + start, end - start};

	/* Blanks that were cut off a line would be trimmed from a string anyway. */
	if (dialect->framing == HAUL_FRAMING_LINES && start >= body->len)
		return (HaulField){body->data, 0, false,
						   place->scalar.kind == HAUL_KIND_CHARACTERS &&
								   place->repetition.ndims == 0 ?
							   0 :
							   HAUL_FIELD_ABSENT};
	if (dialect->framing == HAUL_FRAMING_LINES && start >= 0 &&
		place->scalar.kind == HAUL_KIND_CHARACTERS && place->repetition.ndims == 0)
		return (HaulField){body->data + start, body->len - start};
	return (HaulField){body->data, 0, false, HAUL_FIELD_MISSING};
}

static int
read_count(const HaulDialect *dialect, const Body *body, const HaulTable *table)
{
	const HaulFieldPlace *counter = &dialect->places[table->counter];
	HaulField field = locate(dialect, body, counter);
	char text[HAUL_NUMBER_ROOM + 1];
	int len =
		field.pending != 0 ? -1 : haul_number_spell(&counter->scalar, field.data, text);
	long count;

	if (len < 0)
		return BAD_COUNT;
	text[len] = '\0';
	count = strtol(text, NULL, 10);
	return count >= table->min && count <= table->max ? (int) count : BAD_COUNT;
}

static bool
equals(const HaulDialect *dialect, const HaulField *fields, const HaulTerm *term)
{
	const HaulScalar *scalar = &dialect->places[term->field].scalar;
	HaulField field = fields[term->field];
	char text[HAUL_NUMBER_ROOM];

	if (field.pending != 0)
		return false;
	if (scalar->kind >= HAUL_KIND_INTEGER)
		field = (HaulField){text, haul_number_spell(scalar, field.data, text)};
	else
		haul_scalar_trim(scalar, &field);
	return field.len == term->len && memcmp(field.data, term->value, term->len) == 0;
}

static bool
holds(const HaulDialect *dialect, const HaulField *fields, HaulCondition condition)
{
	bool any = false;

	for (int i = condition.first; i < condition.first + condition.count; i++)
	{
		const HaulTerm *term = &dialect->terms[i];

		any = any || equals(dialect, fields, term);
		if (term->has_alternative)
			continue;
		if (any == term->negated)
			return false;
		any = false;
	}
	return true;
}

static bool
has_high_bit(const Body *body)
{
	char all = 0;

	for (int i = 0; i < body->len; i++)
		all = (char) (all | body->data[i]);
	return IS_HIGHBIT_SET(all);
}

/* A last line that is short and has no end was cut, rather than trimmed. */
static void
judge_short_line(const HaulDialect *dialect, HaulRecord *record)
{
	if (record->text_len == 0)
		record->fault = HAUL_FAULT_LEFT_OUT;
	else if (record->len == record->text_len)
		record->fault = HAUL_FAULT_TRUNCATED;
	else if (!dialect->pads_lines)
		record->fault = HAUL_FAULT_SHORT_LINE;
}

void
haul_place_fields(const HaulDialect *dialect, HaulRecord *record, int header_size)
{
	HaulField *fields = record->fields;
	Body body;

	Assert(record->max_fields >= dialect->nplaces);
	body.data = record->data + header_size;
	body.len = record->text_len - header_size;
	body.is_multibyte = dialect->counts_characters && has_high_bit(&body);
	for (int i = 0; i < dialect->ntables; i++)
		body.counts[i] = read_count(dialect, &body, &dialect->tables[i]);

	for (int i = 0; i < dialect->nplaces; i++)
	{
		const HaulFieldPlace *place = &dialect->places[i];

		fields[i] = likely(place->is_plain && place->offset + place->size <= body.len &&
						   !body.is_multibyte) ?
						(HaulField){body.data + place->offset, place->size} :
						locate(dialect, &body, place);
	}

	if (dialect->framing == HAUL_FRAMING_LINES &&
		(body.is_multibyte ?
			 skip_characters(dialect, &body, 0, dialect->record_length) :
			 dialect->record_length) > body.len)
		judge_short_line(dialect, record);
	if (likely(dialect->nterms == 0))
		return;

	/* A condition's own fields have none, so the order does not matter. */
	if (!holds(dialect, fields, dialect->condition) &&
		record->fault != HAUL_FAULT_TRUNCATED)
		record->fault = HAUL_FAULT_LEFT_OUT;
	for (int i = 0; i < dialect->nplaces; i++)
	{
		if (!holds(dialect, fields, dialect->places[i].condition))
			fields[i] = (HaulField){body.data, 0, false, HAUL_FIELD_ABSENT};
	}
}
