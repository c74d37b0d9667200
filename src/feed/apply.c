/*
 * apply.c
 *		Apply changes to all their targets, within one transaction.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "common/compat.h"
#include "feed/apply.h"

typedef struct Route
{
	bool is_known;
	List *channels;
	List *copies; /* a HaulFeedCopy, or NULL, for each */
} Route;

/* The elements of one change that do not exist. */
typedef struct Missing
{
	int64 at;
	char *first;
	int count;
} Missing;

struct HaulApplier
{
	HaulApplierConfig config;
	MemoryContext memory;
	HaulChange *change;
	HaulChannel *current;
	List *truncations;
	bool has_fired; /* before the tables were last opened */
	List *missing;	/* yet to be reported */

	/* These have the tables open, which must be closed for a TRUNCATE. */
	MemoryContext open_memory;
	HaulKeyed *keyed;
	List *channels;
	Route *routes; /* by the number of the shape */
	int nroutes;
};

static void
skip_element(void *argument, const HaulRowChange *change, const char *message)
{
	HaulApplier *applier = argument;
	Missing *missing = applier->missing != NIL ? llast(applier->missing) : NULL;

	if (missing == NULL || missing->at != change->origin)
	{
		MemoryContext old_context = MemoryContextSwitchTo(applier->memory);

		missing = palloc(sizeof(Missing));
		*missing = (Missing){change->origin, pstrdup(message)};
		applier->missing = lappend(applier->missing, missing);
		MemoryContextSwitchTo(old_context);
	}
	missing->count++;
}

static int
compare_missing(const ListCell *a, const ListCell *b)
{
	int64 first = ((const Missing *) lfirst(a))->at;
	int64 second = ((const Missing *) lfirst(b))->at;

	return (first > second) - (first < second);
}

/* Once for each change and target, since a report keeps all of the change. */
static void
report_missing(HaulApplier *applier)
{
	const HaulApplierConfig *config = &applier->config;
	MemoryContext scratch = AllocSetContextCreate(applier->memory, "pg_haul report",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	list_sort(applier->missing, compare_missing);
	foreach(cell, applier->missing)
	{
		const Missing *missing = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		config->report_ignored(
			config->argument, missing->at, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
			missing->count == 1 ? missing->first :
								  psprintf("%s (the first of %d such items)",
										   missing->first, missing->count));
		pfree(missing->first);
		MemoryContextReset(scratch);
	}
	list_free_deep(applier->missing);
	applier->missing = NIL;
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(scratch);
}

static void
open_tables(HaulApplier *applier)
{
	MemoryContext old_context = MemoryContextSwitchTo(applier->open_memory);
	HaulApplierConfig *config = &applier->config;
	bool skips = config->setup->feed->skips_elements && config->report_ignored != NULL;

	applier->keyed =
		haul_keyed_begin(&(HaulKeyedConfig){.holds = config->holds,
											.skip_element = skips ? skip_element : NULL,
											.argument = applier});
	applier->channels = NIL;
	applier->nroutes = haul_shapes_count(config->shapes);
	applier->routes = palloc0(sizeof(Route) * applier->nroutes);
	MemoryContextSwitchTo(old_context);
}

static void
close_tables(HaulApplier *applier)
{
	haul_keyed_end(applier->keyed);
	MemoryContextReset(applier->open_memory);
}

HaulApplier *
haul_applier_begin(const HaulApplierConfig *config)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul applier", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory);
	HaulApplier *applier = palloc0(sizeof(HaulApplier));

	applier->config = *config;
	if (config->blame == NULL)
		applier->config.blame = palloc0(sizeof(HaulBlame));
	applier->memory = memory;
	applier->change = haul_change_create();
	applier->open_memory =
		AllocSetContextCreate(memory, "pg_haul targets", ALLOCSET_DEFAULT_SIZES);
	open_tables(applier);
	MemoryContextSwitchTo(old_context);
	return applier;
}

void
haul_applier_end_truncates(HaulApplier *applier)
{
	if (likely(applier->truncations == NIL))
		return;
	applier->has_fired |= haul_keyed_has_fired(applier->keyed);
	close_tables(applier);
	haul_truncate_run(applier->truncations, applier->config.blame);
	applier->truncations = NIL;
	open_tables(applier);
}

void
haul_applier_end(HaulApplier *applier)
{
	haul_applier_end_truncates(applier);
	close_tables(applier);
	if (applier->missing != NIL)
		report_missing(applier);
	MemoryContextDelete(applier->memory);
}

bool
haul_applier_has_fired(const HaulApplier *applier)
{
	return applier->has_fired || haul_keyed_has_fired(applier->keyed);
}

HaulKeyed *
haul_applier_keyed(const HaulApplier *applier)
{
	return applier->keyed;
}

const HaulChange *
haul_applier_read(HaulApplier *applier, const HaulEntry *entry, const char *body)
{
	haul_change_read(applier->change, entry, body, applier->config.shapes);
	return applier->change;
}

static HaulChannel *
find_channel(HaulApplier *applier, const HaulTableMap *mapping)
{
	ListCell *cell;

	foreach(cell, applier->channels)
	{
		HaulChannel *channel = lfirst(cell);

		if (channel->mapping->target == mapping->target &&
			haul_setup_is_for(channel->mapping, mapping->source_schema,
							  mapping->source_table))
			return channel;
	}
	applier->channels =
		lappend(applier->channels,
				haul_channel_open(applier->config.setup, mapping, applier->keyed));
	return llast(applier->channels);
}

static pg_noinline Route *
make_route(HaulApplier *applier, const HaulShape *shape)
{
	MemoryContext old_context = MemoryContextSwitchTo(applier->open_memory);
	const HaulSetup *setup = applier->config.setup;
	Route route = {true};
	ListCell *cell;

	foreach(cell, haul_setup_targets(setup, shape, false))
	{
		const HaulTableMap *mapping = lfirst(cell);

		route.channels = lappend(route.channels, find_channel(applier, mapping));
		route.copies =
			lappend(route.copies,
					haul_setup_find_copy(setup, shape->traits.source, mapping->target));
	}

	if (shape->number >= applier->nroutes)
	{
		int count = 2 * shape->number + 1;

		applier->routes = repalloc(applier->routes, sizeof(Route) * count);
		memset(applier->routes + applier->nroutes, 0,
			   sizeof(Route) * (count - applier->nroutes));
		applier->nroutes = count;
	}
	applier->routes[shape->number] = route;
	MemoryContextSwitchTo(old_context);
	return &applier->routes[shape->number];
}

static inline const Route *
find_route(HaulApplier *applier, const HaulShape *shape)
{
	if (likely(shape->number < applier->nroutes &&
			   applier->routes[shape->number].is_known))
		return &applier->routes[shape->number];
	return make_route(applier, shape);
}

List *
haul_applier_channels(HaulApplier *applier, const HaulShape *shape)
{
	return find_route(applier, shape)->channels;
}

static void
plan_truncate(HaulApplier *applier, HaulChannel *channel, const HaulChange *change)
{
	MemoryContext old_context = MemoryContextSwitchTo(applier->memory);
	const HaulApplierConfig *config = &applier->config;
	const char *refusal =
		haul_truncate_plan(channel, change, config->blame, &applier->truncations);

	MemoryContextSwitchTo(old_context);
	if (refusal != NULL && config->report_ignored != NULL &&
		channel->mapping->on_truncate != HAUL_ON_TRUNCATE_ERROR)
		config->report_ignored(config->argument, config->blame->at,
							   ERRCODE_FEATURE_NOT_SUPPORTED, refusal);
	else if (refusal != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg_internal("%s", refusal),
			 errhint(
				 "Skip the change, or say what to do with \"on_truncate\" of haul.map_table.")));
}

static bool
send_through(HaulApplier *applier, HaulChannel *channel, const HaulChange *change)
{
	HaulSavedRole caller = haul_keyed_become_owner(channel->table);

	applier->current = channel;
	change = haul_channel_admit(channel, change);
	if (change != NULL && unlikely(change->entry.kind == HAUL_ENTRY_TRUNCATE) &&
		channel->mapping->kind != HAUL_MAP_HISTORY)
		plan_truncate(applier, channel, change);
	else if (change != NULL)
	{
		HaulRowChange *result = haul_channel_translate(channel, change);

		result->origin = applier->config.blame->at;
		haul_keyed_apply(channel->table, result);
	}
	applier->current = NULL;
	haul_statement_revert(caller);
	return change != NULL;
}

bool
haul_applier_apply(HaulApplier *applier, const HaulChange *change)
{
	const Route *route = find_route(applier, change->shape);
	MemoryContext old_context =
		MemoryContextSwitchTo(haul_keyed_room(applier->keyed)->memory);
	ErrorContextCallback describer = {error_context_stack, haul_channel_describe,
									  &applier->current};
	bool is_taken = false;

	error_context_stack = &describer;
	for (int i = 0; i < list_length(route->channels); i++)
	{
		const HaulFeedCopy *copy = list_nth(route->copies, i);

		if (copy == NULL || change->entry.place >= copy->lsn)
			is_taken |= send_through(applier, list_nth(route->channels, i), change);
	}
	error_context_stack = describer.previous;

	MemoryContextSwitchTo(old_context);
	haul_keyed_settle(applier->keyed);
	if (unlikely(applier->missing != NIL))
		report_missing(applier);
	return is_taken;
}
