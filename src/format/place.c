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

typedef struct Body
{
	const char *data;
	int len;
	bool is_multibyte; /* and do positions count characters? */
	int counts[HAUL_MAX_TABLES];
} Body;

/* Returns where so many characters from "at" end, which may be beyond the record. */
static int
skip_characters(const HaulDialect *dialect, const Body *body, int at, int count)
{
	for (; count > 0 && at < body->len; count--)
		at += pg_encoding_mblen(dialect->encoding.id, body->data + at);
	return at + count;
}

int
haul_place_unused_bytes(const HaulDialect *dialect, const int *counts, uint64 tables)
{
	int bytes = 0;

	for (; tables != 0; tables &= tables - 1)
	{
		int i = pg_rightmost_one_pos64(tables);

		if (counts[i] == HAUL_NO_COUNT)
			return HAUL_NO_COUNT;
		bytes += (dialect->tables[i].max - counts[i]) * dialect->tables[i].stride;
	}
	return bytes;
}

/* They may lie beyond the record.  Returns false if a count that they need is bad. */
static bool
find_bounds(const HaulDialect *dialect, const Body *body, const HaulFieldPlace *place,
			int *start, int *end)
{
	int before = haul_place_unused_bytes(dialect, body->counts, place->moved_by);
	int within = haul_place_unused_bytes(
		dialect, body->counts,
		place->table >= 0 ? UINT64CONST(1) << place->table : place->shortened_by);
	int size = Max(place->size - within, 0);

	if (before == HAUL_NO_COUNT || within == HAUL_NO_COUNT || before > place->offset)
		return false;

	*start = place->offset - before;
	if (body->is_multibyte)
		*start = skip_characters(dialect, body, 0, *start);
	*end = body->is_multibyte ? skip_characters(dialect, body, *start, size) :
								*start + size;
	return true;
}

/* A field of which the line has only the start, or nothing, and has lost blanks. */
static HaulField
cut_field(const Body *body, const HaulFieldPlace *place, int start, int end)
{
	const HaulScalar *scalar = &place->scalar;
	HaulField field = {body->data + Min(start, body->len), Max(body->len - start, 0)};

	/* They would be trimmed from a string anyway. */
	if (scalar->kind == HAUL_KIND_CHARACTERS && place->repetition.ndims == 0)
		return field;

	/* In these, blanks are part of a value. */
	if ((scalar->kind == HAUL_KIND_CHARACTERS || scalar->kind == HAUL_KIND_EDITED ||
		 scalar->blank_is_zero) &&
		end - start - field.len <= PG_UINT16_MAX)
		return (HaulField){field.data, field.len, false, HAUL_FIELD_MISSING,
						   end - start - field.len};
	return (HaulField){field.data, 0, false,
					   field.len == 0 ? HAUL_FIELD_ABSENT : HAUL_FIELD_MISSING};
}

static HaulField
locate(const HaulDialect *dialect, const Body *body, const HaulFieldPlace *place)
{
	int start;
	int end;

	if (!find_bounds(dialect, body, place, &start, &end))
		return (HaulField){body->data, 0, false, HAUL_FIELD_MISCOUNTED};
	if (start == end)
		return (HaulField){body->data};
	if (end <= body->len)
		return (HaulField){body->data + start, end - start};
	if (dialect->framing == HAUL_FRAMING_LINES)
		return cut_field(body, place, start, end);
	return (HaulField){body->data + Min(start, body->len), 0, false,
					   HAUL_FIELD_MISSING};
}

static pg_noinline void
locate_all(const HaulDialect *dialect, const Body *body, HaulField *field)
{
	/* In variables, or each store to a field would have them read again. */
	const HaulFieldPlace *place = dialect->places;
	const HaulField *last = field + dialect->nplaces;
	const char *data = body->data;
	int plain_len = body->is_multibyte ? -1 : body->len;

	if (dialect->plain_length > 0 && dialect->plain_length <= plain_len)
	{
		for (; field < last; field++, place++)
			*field = (HaulField){data + place->offset, place->size};
		return;
	}

	for (; field < last; field++, place++)
	{
		if (likely(place->is_plain && place->offset + place->size <= plain_len))
			*field = (HaulField){data + place->offset, place->size};
		else
			*field = locate(dialect, body, place);
	}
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
		return HAUL_NO_COUNT;
	text[len] = '\0';
	count = strtol(text, NULL, 10);
	return count >= table->min && count <= table->max ? (int) count : HAUL_NO_COUNT;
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

static bool
is_cut(const HaulDialect *dialect, const Body *body, int field)
{
	int start;
	int end;

	return find_bounds(dialect, body, &dialect->places[field], &start, &end) &&
		   end > body->len;
}

/* A condition cannot be judged if the record ends before its fields do. */
static bool
is_undecided(const HaulDialect *dialect, const Body *body, HaulCondition condition)
{
	for (int i = condition.first; i < condition.first + condition.count; i++)
	{
		if (is_cut(dialect, body, dialect->terms[i].field))
			return true;
	}
	return false;
}

/* Where lines differ in kind or in a count, each need have only its own fields. */
static bool
is_short(const HaulDialect *dialect, const Body *body, const HaulField *fields)
{
	bool is_wanted;

	if ((body->is_multibyte ?
			 skip_characters(dialect, body, 0, dialect->record_length) :
			 dialect->record_length) <= body->len)
		return false;
	if (dialect->nterms == 0 && dialect->ntables == 0)
		return true;

	if (is_undecided(dialect, body, dialect->condition))
		return true;
	is_wanted = holds(dialect, fields, dialect->condition);
	for (int i = 0; is_wanted && i < dialect->nplaces; i++)
	{
		if (holds(dialect, fields, dialect->places[i].condition) &&
			is_cut(dialect, body, i))
			return true;
	}
	return false;
}

/* One that has the full width is a record whose fields are blank. */
static bool
is_blank_line(const HaulDialect *dialect, const Body *body)
{
	char blank = dialect->encoding.is_ebcdic ? HAUL_EBCDIC_BLANK : ' ';
	int blanks = 0;

	while (blanks < body->len && body->data[blanks] == blank)
		blanks++;
	return blanks == body->len && body->len < dialect->record_length;
}

static HaulFault
judge_line(const HaulDialect *dialect, const Body *body, const HaulRecord *record)
{
	bool has_end = record->len > record->text_len;

	if (dialect->empty_rows != HAUL_EMPTY_ROWS_KEEP && is_blank_line(dialect, body))
		return HAUL_FAULT_LEFT_OUT;

	/* Or lines that end in these alone would pass for one, with a long tail. */
	if (body->len > dialect->record_length && !dialect->encoding.is_ebcdic &&
		memchr(body->data + dialect->record_length, '\r',
			   body->len - dialect->record_length) != NULL)
		return HAUL_FAULT_CARRIAGE_RETURN;

	/* A last line that is short and has no end was cut, rather than trimmed. */
	if ((has_end && dialect->pads_lines) || !is_short(dialect, body, record->fields))
		return HAUL_FAULT_NONE;
	return has_end ? HAUL_FAULT_SHORT_LINE : HAUL_FAULT_TRUNCATED;
}

static bool
may_hold(const HaulDialect *dialect, const Body *body, const HaulField *fields,
		 HaulCondition condition)
{
	return is_undecided(dialect, body, condition) || holds(dialect, fields, condition);
}

/* Of the columns that such a record would have, blames the first that it lacks. */
static pg_noinline void
blame_cut_column(const HaulDialect *dialect, const Body *body, HaulRecord *record)
{
	int first_start = PG_INT32_MAX;

	if (!may_hold(dialect, body, record->fields, dialect->condition))
		return;

	for (int i = 0; i < dialect->nplaces; i++)
	{
		const HaulFieldPlace *place = &dialect->places[i];

		/* Without its counts, a field is taken to be as large and late as it can be. */
		int start = place->offset;
		int end = place->offset + place->size;

		(void) find_bounds(dialect, body, place, &start, &end);
		if (place->has_column && end > Max(start, body->len) && start < first_start &&
			may_hold(dialect, body, record->fields, place->condition))
		{
			first_start = start;
			record->fault_field = i;
			record->fault_offset =
				(int) (body->data - record->data) + Min(start, body->len);
		}
	}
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

	locate_all(dialect, &body, fields);

	if (dialect->framing == HAUL_FRAMING_LINES)
		record->fault = judge_line(dialect, &body, record);
	else if (dialect->limits_length && body.len > dialect->record_length &&
			 record->fault == HAUL_FAULT_NONE)
		record->fault = HAUL_FAULT_BAD_LENGTH;
	if (unlikely(record->fault == HAUL_FAULT_TRUNCATED ||
				 record->fault == HAUL_FAULT_SHORT_LINE))
		blame_cut_column(dialect, &body, record);
	if (likely(dialect->nterms == 0))
		return;

	/* A condition's own fields have none, so the order does not matter. */
	if (!holds(dialect, fields, dialect->condition) &&
		record->fault != HAUL_FAULT_TRUNCATED &&
		record->fault != HAUL_FAULT_CARRIAGE_RETURN)
		record->fault = HAUL_FAULT_LEFT_OUT;
	for (int i = 0; i < dialect->nplaces; i++)
	{
		if (!holds(dialect, fields, dialect->places[i].condition))
			fields[i] = (HaulField){body.data, 0, false, HAUL_FIELD_ABSENT};
	}
}
