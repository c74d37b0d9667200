/*
 * relay.c
 *		Write the records of a stream in another format.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/arguments.h"
#include "format/description.h"
#include "format/input.h"
#include "store/position.h"
#include "transfer/relay.h"

typedef struct Column
{
	const char *name;
	HaulDecoder decoder;
	HaulInput input;
} Column;

typedef struct Relay
{
	HaulDescription *description;
	HaulLayout layout;
	HaulPosition position;
	HaulPieces *pieces;
	Column *columns;
	HaulRecord record;
	Datum *values;
	bool *isnull;
} Relay;

static void
prepare_columns(Relay *relay, TupleDesc desc)
{
	relay->columns = palloc(sizeof(Column) * desc->natts);
	relay->record = (HaulRecord){.fields = palloc(sizeof(HaulField) * desc->natts),
								 .max_fields = desc->natts};
	relay->values = palloc(sizeof(Datum) * desc->natts);
	relay->isnull = palloc(desc->natts);

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		const HaulFieldFormat *format = &relay->description->formats[i];

		if (relay->pieces->formatter->columns[i].format->makes_large_object)
			haul_argument_refuse(
				"the large objects of another server are not here to be written; use lo_get() in the query");
		relay->columns[i].name = NameStr(attribute->attname);
		haul_decoder_init(&relay->columns[i].decoder, relay->position.dialect, format);
		haul_input_init(&relay->columns[i].input, format, attribute->atttypid, -1);
	}
}

static void
relay_record(Relay *relay)
{
	haul_position_check_record(&relay->position, &relay->record, &relay->layout,
							   relay->description->row->desc);
	for (int i = 0; i < relay->record.nfields; i++)
	{
		Column *column = &relay->columns[i];
		HaulField field = relay->record.fields[i];

		haul_position_enter_field(&relay->position, column->name, field);
		relay->isnull[i] =
			haul_field_decode(&column->decoder, &field) != HAUL_FIELD_VALUE;
		if (!relay->isnull[i])
			relay->values[i] = haul_input_call(&column->input, &field);
	}
	relay->position.column = NULL;
	haul_pieces_add(relay->pieces, relay->values, relay->isnull);
}

static void
relay_span(Relay *relay, const HaulSpan *span)
{
	HaulPosition *position = &relay->position;

	if (span->kind == HAUL_SPAN_TOO_LONG)
		haul_position_report_too_long(position, span, 0, position->line);
	if (span->kind == HAUL_SPAN_FIRST)
	{
		position->line = 1 + haul_dialect_has_lines(position->dialect);
		return;
	}

	position->text = span->text;
	for (position->offset = 0; position->offset < span->text.len;
		 position->offset += relay->record.len)
	{
		haul_split_record(position->dialect, &span->text, position->offset,
						  &relay->record);
		relay_record(relay);
		position->line += 1 + relay->record.inner_lines;
	}
	position->text.data = NULL;
}

HaulOutputs *
haul_relay_run(HaulSources *stream, Jsonb *options, const HaulSpec *spec,
			   const HaulDestination *destination)
{
	HaulRowType row = {"the query", spec->values};
	Relay relay = {haul_description_create(&row, &row, haul_options_read(NULL, options),
										   NIL, GetUserId()),
				   .pieces = haul_pieces_create(spec)};
	ErrorContextCallback reading = {error_context_stack, haul_position_describe,
									&relay.position};
	ErrorContextCallback writing = {&reading, haul_formatter_describe,
									relay.pieces->formatter};
	HaulReader *reader = haul_reader_create(&relay.description->reading, stream);
	MemoryContext span_memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul span", ALLOCSET_DEFAULT_SIZES);
	HaulOutputs *outputs;
	HaulSpan span;

	relay.layout = relay.description->stated;
	relay.position =
		(HaulPosition){stream, &relay.description->reading.dialect, "transfer"};
	prepare_columns(&relay, spec->values);
	outputs = haul_outputs_begin(destination, spec, relay.pieces, NIL, 1);
	haul_pieces_begin_slice(relay.pieces, 0, 0);

	error_context_stack = &writing;
	while (haul_reader_next(reader, &span))
	{
		MemoryContext old_context = MemoryContextSwitchTo(span_memory);

		relay_span(&relay, &span);
		MemoryContextSwitchTo(old_context);
		MemoryContextReset(span_memory);
	}
	error_context_stack = reading.previous;

	haul_pieces_end_slice(relay.pieces);
	haul_outputs_finish(outputs);
	return outputs;
}
