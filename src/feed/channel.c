/*
 * channel.c
 *		A mapping at work, for one transaction: its target, its editor and its bindings.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "feed/channel.h"
#include "feed/translate.h"
#include "format/header.h"

typedef struct BindingEntry
{
	const HaulShape *shape;
	HaulBinding *binding;
} BindingEntry;

static bool
may_clear(const HaulTableMap *mapping)
{
	return mapping->on_delete == HAUL_ON_DELETE_CLEAR ||
		   mapping->on_truncate == HAUL_ON_TRUNCATE_CLEAR;
}

static void
recall_columns(HaulChannel *channel)
{
	const HaulTableMap *mapping = channel->mapping;
	ListCell *cell;

	/* These are known to be the source's before any change has had them. */
	for (const HaulJson *member = haul_options_members(mapping->map, "map");
		 member != NULL; member = member->next)
		channel->written =
			bms_add_member(channel->written,
						   haul_header_find_column(haul_keyed_relation(channel->table),
												   haul_json_name(member)) -
							   1);

	foreach(cell, haul_own_list(&haul_feed_columns, mapping->feed))
	{
		const HaulFeedColumn *column = lfirst(cell);
		AttrNumber number = get_attnum(mapping->target, column->name);

		if (column->target == mapping->target &&
			haul_setup_is_for(mapping, column->source_schema, column->source_table) &&
			number > 0)
			channel->written = bms_add_member(channel->written, number - 1);
	}
}

/* A delete in JSON has only its key, and so does not show the source's columns. */
static void
remember_columns(HaulChannel *channel, const HaulBinding *binding)
{
	const HaulTableMap *mapping = channel->mapping;
	HaulFeedColumn column = {.feed = mapping->feed,
							 .source_schema = mapping->source_schema,
							 .source_table = mapping->source_table,
							 .target = mapping->target};

	for (int i = 0; i < binding->ncolumns; i++)
	{
		int number = binding->columns[i].number;

		if (bms_is_member(number, channel->written))
			continue;
		column.name = NameStr(
			TupleDescAttr(RelationGetDescr(binding->scope.target), number)->attname);
		haul_own_insert(&haul_feed_columns, &column);
		channel->written = bms_add_member(channel->written, number);
	}
}

HaulChannel *
haul_channel_open(const HaulSetup *setup, const HaulTableMap *mapping, HaulKeyed *keyed)
{
	HaulChannel *channel = palloc(sizeof(HaulChannel));
	HASHCTL control = {.keysize = sizeof(HaulShape *),
					   .entrysize = sizeof(BindingEntry),
					   .hcxt = CurrentMemoryContext};

	haul_setup_check_target(setup, mapping->target);
	*channel = (HaulChannel){setup,
							 mapping,
							 keyed,
							 haul_keyed_open(keyed, mapping->target),
							 CurrentMemoryContext,
							 hash_create("pg_haul bindings", 4, &control,
										 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	if (may_clear(mapping))
		recall_columns(channel);

	if (mapping->row_editor != NULL)
	{
		channel->editor = haul_binding_compile_row_editor(
			mapping, (HaulAuthor){setup->owner, mapping->search_path});
		channel->edited_event = haul_event_create(NULL, haul_shapes_create());
		channel->edited = haul_change_create();
	}
	return channel;
}

HaulBinding *
haul_channel_bind(HaulChannel *channel, const HaulShape *shape)
{
	BindingEntry *entry;

	if (likely(channel->binding != NULL && channel->binding->scope.shape == shape))
		return channel->binding;

	entry = hash_search(channel->bindings, &shape, HASH_FIND, NULL);
	if (entry == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(channel->memory);
		HaulBinding *binding = haul_binding_create(
			channel->setup, channel->mapping, channel->keyed, channel->table, shape);

		if (may_clear(channel->mapping))
			remember_columns(channel, binding);
		entry = hash_search(channel->bindings, &shape, HASH_ENTER, NULL);
		entry->binding = binding;
		MemoryContextSwitchTo(old_context);
	}
	return channel->binding = entry->binding;
}

static const HaulChange *
edit(HaulChannel *channel, const HaulChange *change)
{
	ParamExternData *input = &channel->editor->inputs->params[0];
	HaulEvent *event = channel->edited_event;
	HaulEntry entry = change->entry;
	const char *text;
	Datum result;
	bool isnull;

	input->value =
		DirectFunctionCall1(jsonb_in, CStringGetDatum(haul_event_write(change, false)));
	input->isnull = false;
	if (channel->editor->may_query)
		haul_keyed_show(channel->keyed);
	result = haul_expression_evaluate(channel->editor, &isnull);
	text = isnull ? "null" : DatumGetCString(DirectFunctionCall1(jsonb_out, result));
	if (strcmp(text, "null") == 0)
		return NULL;

	haul_event_read_own(event, text, change->shape->traits.spelling, change->shape);
	entry.kind = event->entry.kind;
	entry.shape = event->entry.shape;
	entry.body_len = event->entry.body_len;
	haul_change_read(channel->edited, &entry, event->body.data, event->shapes);
	return channel->edited;
}

const HaulChange *
haul_channel_admit(HaulChannel *channel, const HaulChange *change)
{
	if (unlikely(channel->editor != NULL) && (change = edit(channel, change)) == NULL)
		return NULL;
	if (unlikely(channel->mapping->filter != NULL) &&
		haul_translate_drops(haul_channel_bind(channel, change->shape), change))
		return NULL;
	return change;
}

Bitmapset *
haul_channel_own_columns(const HaulChannel *channel)
{
	Relation target = haul_keyed_relation(channel->table);

	return bms_del_members(
		bms_difference(channel->written,
					   haul_binding_stated_key(channel->mapping, target)),
		haul_keyed_primary_key(target));
}

HaulRowChange *
haul_channel_translate(HaulChannel *channel, const HaulChange *change)
{
	HaulRowChange *result =
		haul_translate(haul_channel_bind(channel, change->shape), change);
	Bitmapset *cleared;

	if (likely(result->action != HAUL_ROW_DELETE ||
			   channel->mapping->on_delete != HAUL_ON_DELETE_CLEAR))
		return result;

	/* The new row has only the key, and is otherwise NULL. */
	result->action = HAUL_ROW_UPDATE;
	cleared = haul_channel_own_columns(channel);
	for (int i = -1; (i = bms_next_member(cleared, i)) >= 0;)
		haul_translate_clear(channel->binding, result, i);
	return result;
}

void
haul_channel_describe(void *pointer)
{
	const HaulChannel *channel = *(HaulChannel **) pointer;
	const HaulBoundColumn *column =
		channel != NULL && channel->binding != NULL ? channel->binding->current : NULL;
	Relation target = channel != NULL ? haul_keyed_relation(channel->table) : NULL;

	if (column != NULL)
		errcontext(
			"column %s of table \"%s\"",
			NameStr(TupleDescAttr(RelationGetDescr(target), column->number)->attname),
			RelationGetRelationName(target));
}
