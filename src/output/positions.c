/*
 * positions.c
 *		Write records in format fixed, in which each field has a position.
 *
 * A record starts as blanks, and so has those wherever no column has a field.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"

#include "common/arguments.h"
#include "format/frame.h"
#include "format/place.h"
#include "format/scalar.h"
#include "output/field.h"
#include "output/pack.h"

typedef struct Positions
{
	int *order; /* of the columns, by position */
	HaulScalar blank;
	HaulPrinter *counter;
	StringInfoData room;

	/* Of the current record. */
	int start;
	int shift; /* by which characters of several bytes have moved what follows */
	int counts[HAUL_MAX_TABLES];
	HaulOutArray *arrays;
} Positions;

static int
unused_bytes(const HaulFormatter *formatter, uint64 tables)
{
	return haul_place_unused_bytes(&formatter->dialect,
								   ((Positions *) formatter->state)->counts, tables);
}

static inline int
offset_of(const HaulFormatter *formatter, const HaulFieldPlace *place)
{
	return place->offset -
		   (place->moved_by != 0 ? unused_bytes(formatter, place->moved_by) : 0);
}

static int
element_offset(const HaulFieldPlace *place, int element)
{
	const HaulRepetition *repetition = &place->repetition;
	int offset = 0;

	for (int dimension = repetition->ndims - 1; dimension >= 0; dimension--)
	{
		offset +=
			element % repetition->counts[dimension] * repetition->strides[dimension];
		element /= repetition->counts[dimension];
	}
	return offset;
}

static void
add_blanks(const Positions *state, StringInfo out, int count)
{
	haul_out_pad(&state->blank,
				 haul_formatter_reserve(out, out->data + out->len, count), count);
	out->len += count;
}

static bool
has_line_end(const HaulDialect *dialect, HaulField field)
{
	bool found = false;

	for (int i = 0; i < field.len; i++)
		found |= haul_frame_ends_line(dialect, field.data[i]) || field.data[i] == '\r';
	return found;
}

static void
put_field(HaulFormatter *formatter, StringInfo out, int offset, HaulField field,
		  int size)
{
	Positions *state = formatter->state;

	if (formatter->dialect.framing == HAUL_FRAMING_LINES &&
		has_line_end(&formatter->dialect, field))
		haul_formatter_refuse(
			ERRCODE_DATA_EXCEPTION, "the field would hold a line end",
			"Set the option \"record_format\" to \"fixed\" or \"rdw\", or replace it in the query.");
	if (field.len > size)
		add_blanks(state, out, field.len - size);
	memcpy(out->data + state->start + state->shift + offset, field.data, field.len);
	state->shift += field.len - size;
}

/* Finds how many slots of each table are used. */
static void
open_arrays(HaulFormatter *formatter, const Datum *values, const bool *isnull)
{
	const HaulDialect *dialect = &formatter->dialect;
	Positions *state = formatter->state;

	for (int i = 0; i < dialect->ntables; i++)
		state->counts[i] = HAUL_NO_COUNT;

	for (int i = 0; i < formatter->ncolumns; i++)
	{
		const HaulFieldPlace *place = &dialect->places[i];
		int count;

		if (place->repetition.ndims == 0)
			continue;
		formatter->column = i;
		state->arrays[i] = haul_out_array(formatter, values[i], isnull[i]);
		count = state->arrays[i].first_count;

		if (place->table < 0 ? count != place->repetition.counts[0] :
			state->counts[place->table] == HAUL_NO_COUNT ?
							   count < dialect->tables[place->table].min :
							   count != state->counts[place->table])
			haul_formatter_refuse(
				ERRCODE_ARRAY_SUBSCRIPT_ERROR,
				psprintf("the array has %d elements, which its OCCURS does not allow",
						 count),
				"All the arrays of one OCCURS must be as long as each other.");
		if (place->table >= 0)
			state->counts[place->table] = count;
	}

	for (int i = 0; i < dialect->ntables; i++)
		state->counts[i] = state->counts[i] == HAUL_NO_COUNT ? dialect->tables[i].min :
															   state->counts[i];
}

static void
put_array(HaulFormatter *formatter, StringInfo out, const HaulFieldPlace *place)
{
	Positions *state = formatter->state;
	const HaulOutArray *array = &state->arrays[formatter->column];

	for (int i = 0; i < array->count; i++)
		put_field(formatter, out,
				  offset_of(formatter, place) + element_offset(place, i),
				  haul_out_field(formatter, &state->room, array->elements[i],
								 array->isnull[i]),
				  place->scalar.size);
}

/* A counter needs no column, but any that it has must agree. */
static void
put_counters(HaulFormatter *formatter, StringInfo out)
{
	const HaulDialect *dialect = &formatter->dialect;
	Positions *state = formatter->state;

	for (int i = 0; i < dialect->ntables; i++)
	{
		const HaulFieldPlace *counter = &dialect->places[dialect->tables[i].counter];
		char *at = out->data + state->start + offset_of(formatter, counter);

		haul_pack(&counter->scalar, state->counter, Int32GetDatum(state->counts[i]),
				  state->room.data);
		for (int j = 0; j < formatter->ncolumns + i; j++)
		{
			formatter->column = Min(j, formatter->ncolumns);
			if (dialect->places[j].offset == counter->offset &&
				memcmp(at, state->room.data, counter->scalar.size) != 0)
				haul_formatter_refuse(
					ERRCODE_ARRAY_SUBSCRIPT_ERROR,
					psprintf("the count is not the %d of the arrays that depend on it",
							 state->counts[i]),
					NULL);
		}
		put_field(formatter, out, offset_of(formatter, counter),
				  (HaulField){state->room.data, counter->scalar.size},
				  counter->scalar.size);
	}
}

static void
begin_record(HaulFormatter *formatter, StringInfo out)
{
	Positions *state = formatter->state;

	if (formatter->dialect.framing == HAUL_FRAMING_RDW)
		appendBinaryStringInfo(out, "\0\0\0\0", HAUL_RDW_SIZE);
	state->start = out->len;
	state->shift = 0;
	add_blanks(state, out, formatter->dialect.record_length);
}

static void
end_record(const HaulFormatter *formatter, StringInfo out)
{
	const HaulDialect *dialect = &formatter->dialect;
	const Positions *state = formatter->state;
	int len;

	if (dialect->framing == HAUL_FRAMING_LINES)
		appendStringInfoCharMacro(
			out, dialect->encoding.is_ebcdic ? HAUL_EBCDIC_NEW_LINE : '\n');
	if (dialect->framing != HAUL_FRAMING_RDW)
		return;

	/* It ends with its last field, if that is a table or has moved. */
	if (dialect->ntables > 0 && formatter->options->record_length == 0)
	{
		uint64 all_tables = PG_UINT64_MAX >> (HAUL_MAX_TABLES - dialect->ntables);
		int end = 0;

		for (const HaulFieldPlace *place = dialect->places;
			 place < dialect->places + dialect->nplaces; place++)
			end = Max(end,
					  offset_of(formatter, place) + place->size -
						  (place->table >= 0 ?
							   unused_bytes(formatter, UINT64CONST(1) << place->table) :
							   0));
		out->len = Max(state->start + end,
					   out->len - (formatter->options->odo_slide ?
									   unused_bytes(formatter, all_tables) :
									   0));
	}

	len =
		out->len - state->start + (dialect->length_includes_itself ? HAUL_RDW_SIZE : 0);
	if (len > PG_UINT16_MAX)
		haul_formatter_refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
							  "the record is too long for an RDW", NULL);
	haul_pack_unsigned(out->data + state->start - HAUL_RDW_SIZE, len, sizeof(uint16),
					   true);
}

static void
add_record(HaulFormatter *formatter, const Datum *values, const bool *isnull,
		   StringInfo out)
{
	Positions *state = formatter->state;

	begin_record(formatter, out);
	if (state->arrays != NULL)
		open_arrays(formatter, values, isnull);

	for (int i = 0; i < formatter->ncolumns; i++)
	{
		int number = formatter->column = state->order[i];
		const HaulFieldPlace *place = &formatter->dialect.places[number];

		if (state->arrays != NULL && place->repetition.ndims > 0)
			put_array(formatter, out, place);
		else
			put_field(
				formatter, out, offset_of(formatter, place),
				haul_out_field(formatter, &state->room, values[number], isnull[number]),
				place->scalar.size);
	}

	put_counters(formatter, out);
	end_record(formatter, out);
}

/* Nothing reads the names, so they are cut to their fields. */
static void
add_head(HaulFormatter *formatter, TupleDesc names, StringInfo out)
{
	const HaulDialect *dialect = &formatter->dialect;
	StringInfoData line;

	if (formatter->options->header != HAUL_HEADER_TRUE)
		return;

	initStringInfo(&line);
	for (int i = 0, width = 0; i < formatter->ncolumns; i++)
	{
		int number = ((Positions *) formatter->state)->order[i];
		const HaulFieldPlace *place = &dialect->places[number];
		const char *name = NameStr(TupleDescAttr(names, number)->attname);
		int len = pg_mbcliplen(name, (int) strcspn(name, "\r\n"), place->scalar.size);

		appendStringInfo(&line, "%*s%.*s", Max(place->offset - width, 0), "", len,
						 name);
		width = place->offset +
				(dialect->counts_characters ? pg_mbstrlen_with_len(name, len) : len);
	}
	line = haul_encoding_encode(&dialect->encoding, line.data);
	appendBinaryStringInfo(out, line.data, line.len);
	end_record(formatter, out);
}

static int
compare_positions(const void *a, const void *b, void *places)
{
	return ((HaulFieldPlace *) places)[*(const int *) a].offset -
		   ((HaulFieldPlace *) places)[*(const int *) b].offset;
}

static void
check_writable(const HaulFormatter *formatter)
{
	const Positions *state = formatter->state;
	const HaulDialect *dialect = &formatter->dialect;
	bool *taken = palloc0(dialect->record_length);

	if (dialect->nterms > 0)
		haul_argument_refuse(
			"a file cannot be written with conditions; write each kind of record by itself");

	for (int i = 0; i < formatter->ncolumns; i++)
	{
		const HaulFieldPlace *place = &dialect->places[state->order[i]];
		const char *name = formatter->columns[state->order[i]].name;
		int count =
			Max(ArrayGetNItems(place->repetition.ndims, place->repetition.counts), 1);

		if (place->scalar.kind == HAUL_KIND_EDITED || place->shortened_by != 0)
			haul_argument_refuse(psprintf(
				"column \"%s\" is an edited number or a group of varying length, which cannot be written",
				name));
		if (place->offset + place->size > dialect->record_length)
			haul_argument_refuse(
				psprintf("column \"%s\" lies beyond \"record_length\"", name));

		for (int element = 0; element < count; element++)
		{
			bool *first = taken + element_offset(place, element) + place->offset;

			if (memchr(first, true, place->scalar.size) != NULL)
				haul_argument_refuse(
					psprintf("the field of column \"%s\" overlaps another", name));
			memset(first, true, place->scalar.size);
		}
	}
	pfree(taken);
}

void
haul_positions_prepare(HaulFormatter *formatter)
{
	const HaulDialect *dialect = &formatter->dialect;
	Positions *state = formatter->state = palloc0(sizeof(Positions));

	state->order = palloc(sizeof(int) * formatter->ncolumns);
	for (int i = 0; i < formatter->ncolumns; i++)
	{
		state->order[i] = i;
		if (state->arrays == NULL &&
			(dialect->places[i].repetition.ndims > 0 || dialect->ntables > 0))
			state->arrays = palloc(sizeof(HaulOutArray) * formatter->ncolumns);
	}
	qsort_arg(state->order, formatter->ncolumns, sizeof(int), compare_positions,
			  dialect->places);
	check_writable(formatter);

	haul_scalar_set_encoding(&state->blank, dialect->encoding, " ");
	state->counter = haul_printer_create(INT4OID);
	initStringInfo(&state->room);
	formatter->add_record = add_record;
	formatter->add_head = add_head;
}
