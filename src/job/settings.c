/*
 * settings.c
 *		Read and check what a load or a trickle says beside its function's arguments.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/guc.h"

#include "common/arguments.h"
#include "common/names.h"
#include "job/task.h"

#define DEFAULT_TRICKLE_RECORDS 100000
#define DEFAULT_COMMIT_MILLISECONDS 200
#define DEFAULT_SETTLE_MILLISECONDS 5000

static const char *const if_missing_choices[] = {"error", "skip", NULL};

/* Each is about a whole input, which a load that commits as it goes never sees. */
static const char *const whole_input_arguments[] = {"reject_file", "min_rows",
													"order_by", "load_id", "dry_run"};

typedef struct Reading
{
	const HaulStep *step;
	const List *params;
	bool is_check; /* with no values for the parameters? */
} Reading;

static bool
is_given(const Reading *reading, const char *name)
{
	return haul_step_value(reading->step, name) != NULL;
}

/* NULL also if its value is not known yet. */
static char *
known_text(const Reading *reading, const char *name)
{
	char *text = haul_call_text(reading->step, name, reading->params);

	return reading->is_check && haul_call_uses(reading->step, name, NULL) ? NULL : text;
}

static bool
has_value(const Reading *reading, const char *name, const char *value)
{
	const char *text = known_text(reading, name);

	return text != NULL && pg_strcasecmp(text, value) == 0;
}

static int
read_number(const Reading *reading, const char *name, int unit, int usual)
{
	const char *text = known_text(reading, name);
	int number = usual;

	if (text != NULL && (!parse_int(text, &number, unit, NULL) || number < 1))
		haul_argument_refuse(psprintf(
			unit != 0 ?
				"\"%s\" must be a time from 1ms to 24d, such as \"500ms\" or \"2min\"" :
				"\"%s\" must be a number of records from 1 to 2147483647",
			name));
	return number;
}

static bool
read_boolean(const Reading *reading, const char *name, bool usual)
{
	const char *text = known_text(reading, name);

	return text == NULL ?
			   usual :
			   DatumGetBool(DirectFunctionCall1(boolin, CStringGetDatum(text)));
}

static void
refuse_with(const Reading *reading, const char *name, const char *other)
{
	if (is_given(reading, name))
		haul_argument_refuse(psprintf("\"%s\" cannot be used with %s", name, other));
}

static void
check_commits(const Reading *reading, const char *cause)
{
	for (size_t i = 0; i < lengthof(whole_input_arguments); i++)
		refuse_with(reading, whole_input_arguments[i], cause);
	if (has_value(reading, "log_mode", "none"))
		haul_argument_refuse(
			psprintf("log_mode \"none\" cannot be used with %s", cause));
}

static void
check_input(const Reading *reading, const HaulTaskSettings *settings)
{
	bool is_trickle = reading->step->kind == HAUL_RUN_TRICKLE;
	const char *other = is_trickle ? "queue" : "program";
	const char *archive_dir = known_text(reading, "archive_dir");
	ListCell *cell;

	if (is_given(reading, "source") == is_given(reading, other))
		haul_argument_refuse(
			psprintf("exactly one of \"source\" and \"%s\" must be given", other));
	if (is_given(reading, other))
	{
		refuse_with(reading, "archive_dir", psprintf("\"%s\"", other));
		refuse_with(reading, "ready_file", psprintf("\"%s\"", other));
	}

	foreach(cell, settings->sources)
	{
		if (lfirst(cell) == NULL || pg_strcasecmp(lfirst(cell), "stdin") == 0)
			haul_argument_refuse("the \"source\" of a step cannot be null or stdin");
	}
	if (archive_dir != NULL && !is_absolute_path(archive_dir))
		haul_argument_refuse("\"archive_dir\" must be a path from the root directory");
	if (settings->ready_file != NULL && !is_absolute_path(settings->ready_file) &&
		(settings->ready_file[0] == '\0' || strchr(settings->ready_file, '/') != NULL))
		haul_argument_refuse(
			"\"ready_file\" must be a path from the root directory, or a suffix such as \".ready\"");
}

static void
read_trickle(const Reading *reading, HaulTaskSettings *settings)
{
	check_commits(reading, "a trickle");
	refuse_with(reading, "program", "a trickle");
	if (has_value(reading, "mode", "replace"))
		haul_argument_refuse("mode \"replace\" cannot be used with a trickle");
	if (settings->ready_file != NULL && is_absolute_path(settings->ready_file))
		haul_argument_refuse(
			"the \"ready_file\" of a trickle must be a suffix, such as \".ready\"");
	if (settings->archive_dir != NULL && settings->ready_file == NULL &&
		!is_given(reading, "settle_time"))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg(
				 "the \"archive_dir\" of a trickle needs \"ready_file\" or \"settle_time\""),
			 errdetail(
				 "What a sender adds to a file that has been moved is not loaded."),
			 errhint(
				 "If files are renamed into place when they are whole, any \"settle_time\" will do.")));
	if (is_given(reading, "queue") && !is_given(reading, "broker"))
		haul_argument_refuse(
			"\"queue\" needs \"broker\", a server of the wrapper haul_amqp");

	settings->commit_every =
		read_number(reading, "commit_every", 0, DEFAULT_TRICKLE_RECORDS);
	settings->commit_interval = read_number(reading, "commit_interval", GUC_UNIT_MS,
											DEFAULT_COMMIT_MILLISECONDS);
	settings->settle_time =
		read_number(reading, "settle_time", GUC_UNIT_MS, DEFAULT_SETTLE_MILLISECONDS);
	settings->settles_lines = is_given(reading, "settle_time");
	settings->stop_when_idle = read_number(reading, "stop_when_idle", GUC_UNIT_MS, 0);
	settings->broker = haul_call_text(reading->step, "broker", reading->params);
	settings->queue = haul_call_text(reading->step, "queue", reading->params);
	settings->requires_id = read_boolean(reading, "require_id", true);
}

static void
check_partitions(const Reading *reading)
{
	static const char *const names[] = {"source", "program", "query", "reject_file",
										"output_file"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (is_given(reading, names[i]) &&
			!haul_call_uses(reading->step, names[i], HAUL_PARTITION_PARAM))
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("with \"each_partition\", \"%s\" must have ${partition} in it",
						names[i]),
				 errhint(
					 "One input for all partitions needs no \"each_partition\": its rows are routed to them.")));
	}
}

static HaulTaskSettings
read_settings(const Reading *reading)
{
	const HaulStep *step = reading->step;
	HaulTaskSettings settings = {0};
	const char *text;

	if (step->is_per_partition)
		check_partitions(reading);
	if (step->kind == HAUL_RUN_EXTRACT)
	{
		List *destinations = haul_call_texts(step, "destination", reading->params);

		if (destinations != NIL && linitial(destinations) != NULL &&
			pg_strcasecmp(linitial(destinations), "stdout") == 0)
			haul_argument_refuse("the \"destination\" of a step cannot be stdout");
	}
	if (step->kind != HAUL_RUN_LOAD && step->kind != HAUL_RUN_TRICKLE)
		return settings;

	settings.sources = haul_call_texts(step, "source", reading->params);
	settings.program = haul_call_text(step, "program", reading->params);
	settings.archive_dir = haul_call_text(step, "archive_dir", reading->params);
	settings.ready_file = haul_call_text(step, "ready_file", reading->params);
	check_input(reading, &settings);
	if (step->kind == HAUL_RUN_TRICKLE)
	{
		read_trickle(reading, &settings);
		return settings;
	}

	if ((text = known_text(reading, "if_missing")) != NULL)
		settings.skips_missing =
			haul_names_choose("if_missing", text, if_missing_choices);
	settings.commit_every = read_number(reading, "commit_every", 0, 0);
	if (is_given(reading, "commit_every"))
		check_commits(reading, "\"commit_every\"");

	/* It loads nothing, and so must not move the files. */
	if (read_boolean(reading, "dry_run", false))
		settings.archive_dir = NULL;
	return settings;
}

HaulTaskSettings
haul_task_read_settings(const HaulStep *step, const List *params)
{
	return read_settings(&(Reading){step, params});
}

void
haul_task_check_settings(const HaulStep *step)
{
	read_settings(&(Reading){step, NIL, true});
}
