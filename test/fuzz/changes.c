/*
 * changes.c
 *		Check the readers of change events, JSON, bundles and pgoutput's messages.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "feed/bundle.h"
#include "feed/convert.h"
#include "feed/event.h"
#include "feed/pgoutput.h"
#include "fuzz/harness.h"
#include "value/print.h"

/* A column has the type that the first letter of its name picks: "a" the first. */
static const Oid column_types[] = {
	INT4OID,  TEXTOID,	 NUMERICOID, DATEOID,	   TIMEOID,		TIMESTAMPOID,
	BYTEAOID, VARBITOID, JSONBOID,	 INT4ARRAYOID, INTERVALOID, TIMESTAMPTZOID,
	POINTOID, BOOLOID,	 FLOAT8OID,	 TEXTARRAYOID, BITOID,		BYTEAARRAYOID};

typedef struct Reading
{
	HaulField data;
	HaulFeedOptions options;
	HaulShapes *shapes;
	HaulChange *change;
	HaulEvent *event;
	const char *written;
	int nchanges; /* that a bundle is said to have */
} Reading;

static Reading
begin_reading(FunctionCallInfo fcinfo)
{
	return (Reading){.data = FUZZ_DATA(),
					 .options = {.time_unit = FUZZ_KNOBS() % 5,
								 .decimals = FUZZ_KNOBS() % 3,
								 .unavailable_value = "__none"},
					 .shapes = haul_shapes_create(),
					 .change = haul_change_create()};
}

static void
convert_cells(void *argument)
{
	const Reading *reading = argument;
	const HaulShape *shape = reading->change->shape;
	HaulRoom room = {.memory = CurrentMemoryContext};

	for (int i = 0; i < shape->ncolumns; i++)
	{
		HaulCell cell = haul_change_after(reading->change, i);
		uint8 letter = shape->columns[i].name[0] - 'a';
		Oid type = column_types[letter % lengthof(column_types)];
		bool isnull;

		if (haul_cell_is_given(cell))
			haul_convert(haul_converter_create(&reading->options,
											   shape->traits.spelling, type, -1),
						 cell, &room, &isnull);
	}
}

static void
read_written(void *argument)
{
	Reading *reading = argument;
	const HaulShape *shape = reading->change->shape;
	HaulEvent *event = haul_event_create(NULL, reading->shapes);

	haul_event_read_own(event, reading->written, shape->traits.spelling, shape);
}

static void
read_line(void *argument)
{
	Reading *reading = argument;

	haul_event_read_line(reading->event, reading->data.data, reading->data.len);
}

/* A change that fails is stored as text, and must be readable when it is retried. */
static void
take_change(Reading *reading)
{
	const HaulEvent *event = reading->event;

	haul_change_read(reading->change, &event->entry,
					 fuzz_fenced_copy(event->body.data, (int) event->entry.body_len,
									  HAUL_TEXT_PADDING),
					 reading->shapes);
	reading->written = haul_event_write(reading->change, true);
	DirectFunctionCall1(json_in, CStringGetDatum(reading->written));
	fuzz_attempt(read_written, reading);
	fuzz_attempt(convert_cells, reading);
}

PG_FUNCTION_INFO_V1(fuzz_events);

/* The lines of a change file.  One reader takes them all, since it keeps schemas. */
Datum
fuzz_events(PG_FUNCTION_ARGS)
{
	Reading reading = begin_reading(fcinfo);
	const char *line = reading.data.data;
	const char *end = line + reading.data.len;
	bool has_change = false;

	if (!pg_verifymbstr(line, reading.data.len, true))
		PG_RETURN_BOOL(false);
	reading.event = haul_event_create(&reading.options, reading.shapes);
	for (; line < end; line += reading.data.len + 1)
	{
		const char *line_end = memchr(line, '\n', end - line);

		reading.data.len = (int) ((line_end != NULL ? line_end : end) - line);
		reading.data.data = fuzz_fenced_copy(line, reading.data.len, 0);
		if (reading.data.len > 0 && fuzz_attempt(read_line, &reading) &&
			reading.event->kind == HAUL_EVENT_CHANGE)
		{
			take_change(&reading);
			has_change = true;
		}
	}
	PG_RETURN_BOOL(has_change);
}

static void
read_bundle(void *argument)
{
	Reading *reading = argument;
	bytea *value = (bytea *) fuzz_fenced(VARHDRSZ + reading->data.len);
	HaulBundleReader reader;
	HaulEntry entry;
	const char *body;

	SET_VARSIZE(value, VARHDRSZ + reading->data.len);
	memcpy(VARDATA(value), reading->data.data, reading->data.len);
	haul_bundle_begin_read(&reader, value, reading->nchanges, reading->shapes);
	while ((body = haul_bundle_read(&reader, &entry)) != NULL)
	{
		haul_change_read(
			reading->change, &entry,
			fuzz_fenced_copy(body, (int) entry.body_len, HAUL_TEXT_PADDING),
			reading->shapes);
		reading->written = haul_event_write(reading->change, true);

		/* Its text is trusted to be in its encoding, as that of any column is. */
		pg_verifymbstr(reading->written, (int) strlen(reading->written), false);
		fuzz_attempt(read_written, reading);
		fuzz_attempt(convert_cells, reading);
	}
}

PG_FUNCTION_INFO_V1(fuzz_bundle);

Datum
fuzz_bundle(PG_FUNCTION_ARGS)
{
	Reading reading = begin_reading(fcinfo);

	/* The seed has three. */
	reading.nchanges = 3 ^ FUZZ_KNOBS() / 64;
	PG_RETURN_BOOL(fuzz_attempt(read_bundle, &reading));
}

static void
parse_ourselves(void *argument)
{
	const HaulField *text = argument;

	haul_json_parse(fuzz_fenced_copy(text->data, text->len, 0), text->len);
}

static void
parse_by_server(void *argument)
{
	const HaulField *text = argument;

	DirectFunctionCall1(json_in, CStringGetDatum(pnstrdup(text->data, text->len)));
}

PG_FUNCTION_INFO_V1(fuzz_json);

Datum
fuzz_json(PG_FUNCTION_ARGS)
{
	HaulField text = FUZZ_DATA();
	bool is_taken;

	if (!pg_verifymbstr(text.data, text.len, true))
		PG_RETURN_BOOL(false);
	is_taken = fuzz_attempt(parse_ourselves, &text);

	/* The type json does not ask whether an escape stands for a character. */
	if (is_taken != fuzz_attempt(parse_by_server, &text) &&
		(is_taken || memmem(text.data, text.len, "\\u", 2) == NULL))
		elog(ERROR, "only %s takes this JSON", is_taken ? "our parser" : "the server");
	PG_RETURN_BOOL(is_taken);
}

/* There is no source to ask about subtransactions, so the odd ones have rolled back. */
extern void skip_begin(void) FUZZ_IN_PLACE_OF(haul_process_begin);
extern void skip_commit(void) FUZZ_IN_PLACE_OF(haul_process_commit);
extern HaulRemote *no_connection(void) FUZZ_IN_PLACE_OF(haul_publisher_connect);
extern Bitmapset *odd_ones(HaulRemote *remote, const List *xids)
	FUZZ_IN_PLACE_OF(haul_publisher_rolled_back);

void
skip_begin(void)
{
}

void
skip_commit(void)
{
}

HaulRemote *
no_connection(void)
{
	return NULL;
}

Bitmapset *
odd_ones(HaulRemote *remote, const List *xids)
{
	Bitmapset *places = NULL;

	for (int i = 0; i < list_length(xids); i++)
	{
		if (list_nth_oid(xids, i) % 2 == 1)
			places = bms_add_member(places, i);
	}
	return places;
}

static void
read_messages(void *argument)
{
	Reading *reading = argument;
	const char *end = reading->data.data + reading->data.len;
	HaulBacklog *backlog = haul_backlog_create(0);
	HaulPgoutput *decoder = haul_pgoutput_create(NULL, backlog, InvalidXLogRecPtr);
	HaulSpoolReader reader;
	const HaulEntry *entry;

	haul_pgoutput_reset(decoder);
	for (const char *at = reading->data.data; at < end;)
	{
		int len = Min((uint8) *at, end - at - 1);
		StringInfoData message = {fuzz_fenced_copy(at + 1, len, 1), len};

		/* As libpq leaves it. */
		message.data[len] = '\0';
		haul_pgoutput_take(decoder, &message);
		if (decoder->committed != NULL)
			haul_pgoutput_deliver(decoder);
		at += 1 + len;
	}

	haul_spool_begin_read(&reader, haul_spool_from(backlog->spool, 0));
	while ((entry = haul_entry_read(&reader)) != NULL)
	{
		if (entry->kind != HAUL_ENTRY_COMMIT)
			haul_change_read(reading->change, entry, haul_entry_body(entry),
							 backlog->shapes);
	}
}

PG_FUNCTION_INFO_V1(fuzz_pgoutput);

/* Each message follows a byte that gives its length. */
Datum
fuzz_pgoutput(PG_FUNCTION_ARGS)
{
	Reading reading = begin_reading(fcinfo);

	PG_RETURN_BOOL(fuzz_attempt(read_messages, &reading));
}
