/*
 * event.c
 *		Changes in JSON: ours, and wal2json's.  Debezium's have a file of their own.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/names.h"
#include "feed/debezium.h"
#include "feed/event.h"
#include "feed/setup.h"
#include "value/charset.h"
#include "value/codec.h"

#define MAX_KEPT_TEXT (1024 * 1024)

/* A change and its rows are objects.  Any within those are values. */
#define ROW_DEPTH 2

static const char *const own_members[] = {
	"op", "table", "key", "before", "after", "elements", "unchanged", "types", NULL};
static const char *const element_members[] = {"column", "op", "index", "value", NULL};
const char *const haul_element_actions[] = {"set", "add", "delete", NULL};

HaulEvent *
haul_event_create(const HaulFeedOptions *options, HaulShapes *shapes)
{
	HaulEvent *event = palloc(sizeof(HaulEvent));

	event->shapes = shapes;
	event->debezium = options != NULL ? haul_debezium_create(options) : NULL;
	initStringInfo(&event->body);
	initStringInfo(&event->description);
	initStringInfo(&event->time_text);
	return event;
}

static void
begin(HaulEvent *event)
{
	event->kind = HAUL_EVENT_NOTHING;
	event->transaction = event->schema = event->table = NULL;
	event->may_start_over = false;
	event->entry = (HaulEntry){0};
	event->traits = (HaulShapeTraits){0};
	event->nfields = event->next_field = 0;
	resetStringInfo(&event->body);
}

HaulEventField *
haul_event_add_field(HaulEvent *event, const char *name, int len)
{
	if (event->nfields == HAUL_MAX_SOURCE_COLUMNS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("a change can have at most %d columns",
							   HAUL_MAX_SOURCE_COLUMNS)));
	event->fields[event->nfields] =
		(HaulEventField){.column.name = pnstrdup(name, len)};
	return &event->fields[event->nfields++];
}

HaulEventField *
haul_event_field(HaulEvent *event, const char *name, int len)
{
	/* An old row mostly has its columns in the order of the new. */
	for (int tried = 0; tried < event->nfields; tried++)
	{
		HaulEventField *field = &event->fields[event->next_field];

		event->next_field = (event->next_field + 1) % event->nfields;
		if (strncmp(field->column.name, name, len) == 0 &&
			field->column.name[len] == '\0')
			return field;
	}
	return haul_event_add_field(event, name, len);
}

void
haul_event_set_kind(HaulEvent *event, const char *member, const char *letter,
					const char *letters, const char *kinds)
{
	const char *found = letter != NULL && strlen(letter) == 1 ?
							strchr(letters, pg_ascii_tolower(letter[0])) :
							NULL;

	if (found == NULL)
	{
		char *choices = psprintf("\"%c\"", letters[0]);

		for (const char *other = letters + 1; *other != '\0'; other++)
			choices = psprintf("%s, \"%c\"", choices, *other);
		haul_argument_refuse(psprintf("\"%s\" must be one of %s", member, choices));
	}
	event->kind = HAUL_EVENT_CHANGE;
	event->entry.kind = kinds[found - letters];
}

static void
add_tuple(HaulEvent *event, char tag)
{
	haul_body_add_tuple(&event->body, tag, event->nfields);
	for (int i = 0; i < event->nfields; i++)
		haul_body_add_cell(&event->body, tag == HAUL_TAG_NEW ? event->fields[i].new :
															   event->fields[i].old);
}

static void
finish_change(HaulEvent *event)
{
	bool is_insert = event->entry.kind == HAUL_ENTRY_INSERT ||
					 event->entry.kind == HAUL_ENTRY_SNAPSHOT;
	bool has_old = false;

	if (event->table == NULL)
		haul_argument_refuse("the change names no table");

	haul_shape_describe(&event->description,
						event->schema != NULL ? event->schema : "public", event->table,
						event->traits);
	for (HaulEventField *field = event->fields; field < event->fields + event->nfields;
		 field++)
	{
		if (is_insert && field->new.kind == HAUL_CELL_ABSENT)
			field->new = field->old;
		has_old |= field->column.is_identity =
			!is_insert && haul_cell_is_given(field->old);
		haul_shape_describe_column(&event->description, field->column);
	}

	if (has_old)
		add_tuple(event, HAUL_TAG_KEY);
	add_tuple(event, HAUL_TAG_NEW);
	enlargeStringInfo(&event->body, HAUL_TEXT_PADDING);
	if (event->shapes != NULL)
		event->entry.shape =
			haul_shapes_add(event->shapes, &event->description)->number;
	event->entry.body_len = event->body.len;
}

void
haul_event_fail(HaulEvent *event, const ErrorData *error, const char *text, int len)
{
	resetStringInfo(&event->body);
	haul_body_add_error(&event->body, error,
						haul_charset_printable(text, len, MAX_KEPT_TEXT));
	event->kind = HAUL_EVENT_CHANGE;
	event->entry =
		(HaulEntry){.kind = HAUL_ENTRY_UNREADABLE, .body_len = event->body.len};
}

/* Our own form */

static const HaulJson *
first_of(const HaulJson *object, const char *name, HaulJsonType type)
{
	const HaulJson *member = haul_json_typed_member(object, name, type);

	return member != NULL ? member->first : NULL;
}

static void
read_element(HaulEvent *event, const HaulJson *object)
{
	const HaulJson *column = haul_json_typed_member(object, "column", HAUL_JSON_STRING);
	const HaulJson *index = haul_json_typed_member(object, "index", HAUL_JSON_NUMBER);
	const char *action = haul_json_string_member(object, "op");
	HaulElementCell element = {
		.index = 1, .value = haul_json_cell(haul_json_member(object, "value"))};

	if (column == NULL || action == NULL)
		haul_argument_refuse(
			"each of \"elements\" must be an object with \"column\" and \"op\"");
	haul_options_check_names(object, element_members, "member of an element");

	element.column =
		(int) (haul_event_field(event, column->text, column->len) - event->fields);
	element.action = haul_names_choose("op", action, haul_element_actions);
	if ((index == NULL) != (element.action == HAUL_ELEMENT_ADD))
		haul_argument_refuse(
			"\"set\" and \"delete\" need an \"index\", and \"add\" takes none");
	if (index != NULL)
	{
		int64 number = haul_json_integer(index);

		if (number < 1 || number > HAUL_MAX_ELEMENT_INDEX)
			haul_argument_refuse(
				psprintf("\"index\" must be between 1 and %d", HAUL_MAX_ELEMENT_INDEX));
		element.index = (int) number;
	}
	haul_body_add_element(&event->body, &element);
}

static HaulEventField *
field_of_member(HaulEvent *event, const HaulJson *member)
{
	return haul_event_field(event, member->name, member->name_len);
}

static void
read_own(HaulEvent *event, const HaulJson *object)
{
	const char *table = haul_json_string_member(object, "table");
	const HaulJson *item;

	if (object->type != HAUL_JSON_OBJECT)
		haul_argument_refuse("a change must be a JSON object");
	haul_options_check_names(object, own_members, "member of a change");
	haul_event_set_kind(event, "op", haul_json_string_member(object, "op"),
						HAUL_CHANGE_KINDS, HAUL_CHANGE_KINDS);
	if (table != NULL)
		haul_setup_split_name(table, &event->schema, &event->table);

	for (item = first_of(object, "after", HAUL_JSON_OBJECT); item != NULL;
		 item = item->next)
		haul_event_add_field(event, item->name, item->name_len)->new =
			haul_json_cell(item);
	for (item = first_of(object, "before", HAUL_JSON_OBJECT); item != NULL;
		 item = item->next)
		field_of_member(event, item)->old = haul_json_cell(item);
	for (item = first_of(object, "key", HAUL_JSON_OBJECT); item != NULL;
		 item = item->next)
		field_of_member(event, item)->old = haul_json_cell(item);
	for (item = first_of(object, "elements", HAUL_JSON_ARRAY); item != NULL;
		 item = item->next)
		read_element(event, item);

	for (item = first_of(object, "unchanged", HAUL_JSON_ARRAY); item != NULL;
		 item = item->next)
	{
		HaulEventField *field = haul_event_field(event, item->text, item->len);

		if (field->new.kind == HAUL_CELL_ABSENT)
			field->new.kind = HAUL_CELL_UNCHANGED;
	}
	for (item = first_of(object, "types", HAUL_JSON_OBJECT); item != NULL;
		 item = item->next)
		field_of_member(event, item)->column.type_name =
			pnstrdup(item->text, item->len);

	if (event->nfields == 0 && event->entry.kind != HAUL_ENTRY_TRUNCATE &&
		haul_json_member(object, "after") == NULL)
		haul_argument_refuse(event->entry.kind == HAUL_ENTRY_DELETE ?
								 "a delete needs a \"key\"" :
								 "an insert or an update needs \"after\"");
}

void
haul_event_read_own(HaulEvent *event, const char *text, HaulSpelling spelling,
					const HaulShape *like)
{
	begin(event);
	read_own(event, haul_json_parse(text, (int) strlen(text)));

	if (like != NULL)
	{
		event->schema = like->schema;
		event->table = like->table;
		event->traits = like->traits;
		event->traits.is_complete = false;
	}
	event->traits.spelling = spelling;
	for (int i = 0; like != NULL && i < event->nfields; i++)
	{
		HaulShapeColumn *column = &event->fields[i].column;
		int known = haul_shape_find_column(like, column->name);

		if (known >= 0 && column->type_name == NULL)
			*column = like->columns[known];
	}
	finish_change(event);
}

void
haul_event_read_sent(HaulEvent *event, Jsonb *change)
{
	begin(event);
	read_own(event, haul_json_of_jsonb(&change->root, ROW_DEPTH));
	event->traits.spelling = HAUL_SPELLING_JSON;
	finish_change(event);
}

/* wal2json's format 2 */

static void
read_wal2json_row(HaulEvent *event, const HaulJson *object, const char *member,
				  bool is_new)
{
	for (const HaulJson *item = first_of(object, member, HAUL_JSON_ARRAY); item != NULL;
		 item = item->next)
	{
		const HaulJson *name = haul_json_typed_member(item, "name", HAUL_JSON_STRING);
		HaulEventField *field;

		if (name == NULL)
			haul_argument_refuse(
				psprintf("each of \"%s\" must be an object with a \"name\"", member));
		field = (is_new ? haul_event_add_field : haul_event_field)(event, name->text,
																   name->len);
		field->column.type_name = haul_json_string_member(item, "type");
		*(is_new ? &field->new : &field->old) =
			haul_json_cell(haul_json_member(item, "value"));
	}
}

static TimestampTz
read_time(HaulEvent *event, const char *text)
{
	if (event->time_text.len == 0 || strcmp(text, event->time_text.data) != 0)
	{
		event->time = DatumGetTimestampTz(
			DirectFunctionCall3(timestamptz_in, CStringGetDatum(text),
								ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
		resetStringInfo(&event->time_text);
		appendStringInfoString(&event->time_text, text);
	}
	return event->time;
}

static void
read_wal2json(HaulEvent *event, const HaulJson *object)
{
	const char *action = haul_json_string_member(object, "action");
	const char *time = haul_json_string_member(object, "timestamp");
	const HaulJson *xid = haul_json_member(object, "xid");

	if (xid != NULL)
		event->transaction = pnstrdup(xid->text, xid->len);
	if (time != NULL)
		event->entry.time = read_time(event, time);
	event->may_start_over = true;

	haul_event_set_kind(event, "action", action, "iudtbcm", "cudtbCm");
	if (event->entry.kind == 'b' || event->entry.kind == 'C' ||
		event->entry.kind == 'm')
	{
		event->kind = event->entry.kind == 'b' ? HAUL_EVENT_BEGIN :
					  event->entry.kind == 'C' ? HAUL_EVENT_COMMIT :
												 HAUL_EVENT_NOTHING;
		return;
	}

	event->schema = haul_json_string_member(object, "schema");
	event->table = haul_json_string_member(object, "table");
	event->traits =
		(HaulShapeTraits){.spelling = HAUL_SPELLING_WAL2JSON,
						  .is_complete = event->entry.kind == HAUL_ENTRY_INSERT};
	read_wal2json_row(event, object, "columns", true);
	read_wal2json_row(event, object, "identity", false);
}

void
haul_event_read_line(HaulEvent *event, const char *text, int len)
{
	const HaulJson *object;

	begin(event);
	object = haul_debezium_parse(event->debezium, text, len);

	if (haul_json_member(object, "action") != NULL)
		read_wal2json(event, object);
	else if (haul_json_member(object, "table") != NULL &&
			 haul_json_member(object, "op") != NULL &&
			 haul_json_member(object, "source") == NULL)
	{
		read_own(event, object);
		event->traits.spelling = HAUL_SPELLING_JSON;
	}
	else if (!haul_debezium_read(event->debezium, event, object))
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("the line is no change event"),
			 haul_json_member(object, "change") != NULL ?
				 errhint("Give wal2json the option format-version=2.") :
				 errhint(
					 "It needs Debezium's \"op\" and \"source\", or wal2json's \"action\".")));

	if (event->kind == HAUL_EVENT_CHANGE)
		finish_change(event);
}
