/*
 * definition.c
 *		Read a job's definition into steps, and match those with the SQL functions.
 *
 * The names of arguments come from pg_proc, so a step can use whatever the function
 * has.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/json.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "common/document.h"
#include "common/names.h"
#include "feed/options.h"
#include "job/definition.h"

#define MAX_PARALLEL 256
#define MAX_NAMING_BYTES 60

#define LOADS (1 << HAUL_RUN_LOAD)
#define TRICKLES (1 << HAUL_RUN_TRICKLE)

/* What a step can say beside the arguments of its function. */
static const struct
{
	const char *name;
	int kinds;
} settings[] = {
	{"each_partition", LOADS | 1 << HAUL_RUN_TRANSFER | 1 << HAUL_RUN_BUILD_INDEXES},
	{"if_missing", LOADS},
	{"archive_dir", LOADS | TRICKLES},
	{"ready_file", LOADS | TRICKLES},
	{"commit_every", LOADS | TRICKLES},
	{"commit_interval", TRICKLES},
	{"settle_time", TRICKLES},
	{"stop_when_idle", TRICKLES},
	{"broker", TRICKLES},
	{"queue", TRICKLES},
	{"require_id", TRICKLES},
};

static const char *const definition_members[] = {"steps", "defaults", "params",
												 "max_parallel", NULL};

/* The kinds come first, and in their order. */
static const char *const step_members[] = {
	"load", "extract", "transfer", "build_indexes", "sql", "trickle", "name", NULL};

void
haul_step_describe(void *name)
{
	errcontext("step \"%s\"", (const char *) name);
}

/* Unlike haul_json_member(), this tells a null from no member. */
static const HaulJson *
find_member(const HaulJson *object, const char *name)
{
	const HaulJson *member = object != NULL ? object->first : NULL;

	while (member != NULL && strcmp(haul_json_name(member), name) != 0)
		member = member->next;
	return member;
}

static const HaulJson *
optional_object(const HaulJson *parent, const char *name)
{
	const HaulJson *member = haul_json_member(parent, name);

	if (member != NULL && member->type != HAUL_JSON_OBJECT)
		haul_argument_refuse(psprintf("\"%s\" must be a JSON object", name));
	return member;
}

/* The names (C strings) that a step with that signature can have. */
static List *
list_names(HaulRunKind kind, const HaulSignature *signature)
{
	List *names = NIL;

	for (int i = 0; i < signature->count; i++)
		names = lappend(names, signature->names[i]);
	for (size_t i = 0; i < lengthof(settings); i++)
	{
		if (settings[i].kinds & 1 << kind)
			names = lappend(names, unconstify(char *, settings[i].name));
	}
	return names;
}

static void
check_names(const HaulJson *object, const List *names, const char *what)
{
	const char **array = palloc0(sizeof(char *) * (list_length(names) + 1));

	for (int i = 0; i < list_length(names); i++)
		array[i] = list_nth(names, i);
	if (object != NULL)
		haul_options_check_names(object, array, what);
}

const HaulJson *
haul_step_value(const HaulStep *step, const char *name)
{
	const HaulJson *value = find_member(step->body, name);

	/* So a step's null sets a default aside. */
	if (value == NULL && find_member(step->defaults, name) != NULL &&
		haul_names_contain(list_names(step->kind, &step->signature), name))
		value = find_member(step->defaults, name);
	return value != NULL && value->type != HAUL_JSON_NULL ? value : NULL;
}

/* Functions */

static List *
list_signatures(HaulRunKind kind)
{
	const char *function =
		haul_run_kind_names[kind == HAUL_RUN_TRICKLE ? HAUL_RUN_LOAD : kind];
	CatCList *rows = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(function));
	List *signatures = NIL;

	for (int i = 0; i < rows->n_members; i++)
	{
		HeapTuple row = &rows->members[i]->tuple;
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(row);
		HaulSignature *signature;
		char *modes;

		if (proc->pronamespace != get_namespace_oid("haul", false))
			continue;
		signature = palloc(sizeof(HaulSignature));
		*signature = (HaulSignature){function, proc->pronargs,
									 proc->pronargs - proc->pronargdefaults};
		get_func_arg_info(row, &signature->types, &signature->names, &modes);
		if (signature->names != NULL)
			signatures = lappend(signatures, signature);
	}
	ReleaseSysCacheList(rows);
	return signatures;
}

/* Where there are two, one takes an array in place of a text. */
static void
choose_signature(HaulStep *step)
{
	HaulSignature best = {0};
	int fewest = PG_INT32_MAX;
	ListCell *cell;

	foreach(cell, list_signatures(step->kind))
	{
		const HaulSignature *signature = lfirst(cell);
		int misfits = 0;

		step->signature = *signature;
		for (int i = 0; i < signature->count; i++)
		{
			const HaulJson *value = haul_step_value(step, signature->names[i]);

			misfits += (value != NULL && value->type == HAUL_JSON_ARRAY) !=
					   (signature->types[i] == TEXTARRAYOID);
		}
		if (misfits < fewest)
		{
			best = *signature;
			fewest = misfits;
		}
	}
	if (best.function == NULL)
		haul_catalog_report_altered(haul_run_kind_names[step->kind]);
	step->signature = best;
}

static void
read_call(HaulStep *step)
{
	const char *kind = haul_run_kind_names[step->kind];
	const HaulJson *each;

	if (step->body->type != HAUL_JSON_OBJECT)
		haul_argument_refuse(
			psprintf("\"%s\" must be a JSON object of arguments", kind));
	choose_signature(step);
	check_names(step->body, list_names(step->kind, &step->signature), "argument");

	for (int i = 0; i < step->signature.required; i++)
	{
		if (haul_step_value(step, step->signature.names[i]) == NULL)
			haul_argument_refuse(
				psprintf("\"%s\" needs \"%s\"", kind, step->signature.names[i]));
	}

	each = haul_step_value(step, "each_partition");
	if (each != NULL && each->type != HAUL_JSON_BOOLEAN)
		haul_argument_refuse("\"each_partition\" must be true or false");
	step->is_per_partition = each != NULL && each->text[0] == 't';
}

/* Steps */

static bool
is_taken(const List *steps, const char *name)
{
	const ListCell *cell;

	foreach(cell, steps)
	{
		if (strcmp(((const HaulStep *) lfirst(cell))->name, name) == 0)
			return true;
	}
	return false;
}

/* Not by its place, so that a job that is edited still knows which steps are done. */
static char *
make_up_name(const HaulStep *step, const List *steps)
{
	const char *subject_name = step->kind == HAUL_RUN_EXTRACT ? "source" : "target";
	const HaulJson *subject = step->kind == HAUL_RUN_SQL ?
								  step->body :
								  haul_json_member(step->body, subject_name);
	char *stem = pstrdup(haul_run_kind_names[step->kind]);
	char *name;

	if (subject == NULL && step->defaults != NULL)
		subject = haul_json_member(step->defaults, subject_name);
	if (subject != NULL && subject->type == HAUL_JSON_STRING)
		stem = psprintf("%s %.*s", stem,
						pg_mbcliplen(subject->text, subject->len, MAX_NAMING_BYTES),
						subject->text);

	name = stem;
	for (int number = 2; is_taken(steps, name); number++)
		name = psprintf("%s #%d", stem, number);
	return name;
}

static void
add_step(HaulDefinition *definition, const HaulJson *object, const HaulJson *defaults,
		 int stage)
{
	HaulStep *step = palloc(sizeof(HaulStep));
	const HaulJson *name = haul_json_member(object, "name");
	ErrorContextCallback callback = {error_context_stack, haul_step_describe};
	int nkinds = 0;

	*step = (HaulStep){list_length(definition->steps), stage, .defaults = defaults};
	if (haul_json_member(object, "parallel") != NULL)
		haul_argument_refuse(
			"\"parallel\" must be the only member of its step, and cannot be within another");
	if (object->type == HAUL_JSON_OBJECT)
		haul_options_check_names(object, step_members, "kind of step");
	for (int kind = 0; kind < HAUL_RUN_JOB; kind++)
	{
		if (haul_json_member(object, step_members[kind]) == NULL)
			continue;
		step->kind = kind;
		step->body = haul_json_member(object, step_members[kind]);
		nkinds++;
	}
	if (nkinds != 1)
		haul_argument_refuse(psprintf(
			"step %d must be an object with one of \"load\", \"extract\", \"transfer\", \"build_indexes\", \"sql\", \"trickle\" and \"parallel\"",
			step->number + 1));

	if (name != NULL && name->type != HAUL_JSON_STRING)
		haul_argument_refuse("the \"name\" of a step must be a string");
	step->name = name != NULL ? pnstrdup(name->text, name->len) :
								make_up_name(step, definition->steps);
	if (is_taken(definition->steps, step->name))
		haul_argument_refuse(psprintf("two steps are named \"%s\"", step->name));

	callback.arg = step->name;
	error_context_stack = &callback;
	if (step->kind != HAUL_RUN_SQL)
		read_call(step);
	else if (step->body->type != HAUL_JSON_STRING)
		haul_argument_refuse("\"sql\" must be a string");
	error_context_stack = callback.previous;
	definition->steps = lappend(definition->steps, step);
}

static const HaulJson *
first_step(const HaulJson *parent, const char *name)
{
	const HaulJson *steps = haul_json_member(parent, name);

	if (steps == NULL || steps->type != HAUL_JSON_ARRAY || steps->first == NULL)
		haul_argument_refuse(
			psprintf("\"%s\" must be an array of at least one step", name));
	return steps->first;
}

static void
check_defaults(const HaulJson *defaults)
{
	List *names = NIL;
	ListCell *cell;

	for (int kind = 0; kind < HAUL_RUN_JOB; kind++)
	{
		foreach(cell, kind != HAUL_RUN_SQL ? list_signatures(kind) : NIL)
			names = list_concat(names, list_names(kind, lfirst(cell)));
	}
	check_names(defaults, names, "argument in \"defaults\":");
}

static const HaulJson *
parse(Jsonb *jsonb, const char *what)
{
	HaulJson *object = palloc0(sizeof(HaulJson));

	object->type = HAUL_JSON_OBJECT;
	object->first = unconstify(HaulJson *, haul_options_members(jsonb, what));
	return object;
}

static void
check_scalars(const HaulJson *params)
{
	for (const HaulJson *param = params != NULL ? params->first : NULL; param != NULL;
		 param = param->next)
	{
		if (param->type == HAUL_JSON_ARRAY || param->type == HAUL_JSON_OBJECT)
			haul_argument_refuse(
				psprintf("parameter \"%s\" must be a string, a number or a boolean",
						 haul_json_name(param)));
	}
}

static int
read_max_parallel(const HaulJson *value)
{
	char *end;
	long count;

	if (value == NULL)
		return haul_argument_usual_workers();
	count = strtol(pnstrdup(value->text, value->len), &end, 10);
	if (*end != '\0' || count < 1 || count > MAX_PARALLEL)
		haul_argument_refuse(
			psprintf("\"max_parallel\" must be between 1 and %d", MAX_PARALLEL));
	return (int) count;
}

HaulDefinition *
haul_definition_read(Jsonb *jsonb)
{
	const HaulJson *top = parse(jsonb, "definition");
	HaulDefinition *definition = palloc0(sizeof(HaulDefinition));
	const HaulJson *defaults = optional_object(top, "defaults");
	int stage = 0;

	haul_options_check_names(top, definition_members, "member of a definition:");
	check_defaults(defaults);
	definition->params = optional_object(top, "params");
	check_scalars(definition->params);
	definition->max_parallel = read_max_parallel(haul_json_member(top, "max_parallel"));

	for (const HaulJson *item = first_step(top, "steps"); item != NULL;
		 item = item->next, stage++)
	{
		if (haul_json_member(item, "parallel") == NULL || item->first->next != NULL)
		{
			add_step(definition, item, defaults, stage);
			continue;
		}
		for (const HaulJson *step = first_step(item, "parallel"); step != NULL;
			 step = step->next)
			add_step(definition, step, defaults, stage);
	}
	return definition;
}

/* Parameters */

static List *
add_used_names(List *names, const HaulJson *value, const HaulStep *step)
{
	ListCell *cell;

	check_stack_depth();
	if (value == NULL)
		return names;
	for (const HaulJson *part = value->first; part != NULL; part = part->next)
		names = add_used_names(names, part, step);
	if (value->type != HAUL_JSON_STRING)
		return names;

	foreach(cell, haul_template_names(pnstrdup(value->text, value->len)))
	{
		if (!haul_names_contain(names, lfirst(cell)) &&
			!(step->is_per_partition &&
			  strcmp(lfirst(cell), HAUL_PARTITION_PARAM) == 0))
			names = lappend(names, lfirst(cell));
	}
	return names;
}

static List *
list_used_names(const HaulDefinition *definition)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, definition->steps)
	{
		const HaulStep *step = lfirst(cell);

		names = add_used_names(names, step->body, step);
		for (const HaulJson *usual = step->defaults != NULL ? step->defaults->first :
															  NULL;
			 usual != NULL; usual = usual->next)
		{
			if (haul_names_contain(list_names(step->kind, &step->signature),
								   haul_json_name(usual)) &&
				(usual->type == HAUL_JSON_OBJECT ||
				 haul_step_value(step, haul_json_name(usual)) == usual))
				names = add_used_names(names, usual, step);
		}
	}
	return names;
}

List *
haul_definition_params(const HaulDefinition *definition, Jsonb *given, char **text)
{
	const HaulJson *object = parse(given, "params");
	List *used = list_used_names(definition);
	List *known = list_copy(used);
	List *params = NIL;
	StringInfoData json;
	ListCell *cell;

	for (const HaulJson *usual =
			 definition->params != NULL ? definition->params->first : NULL;
		 usual != NULL; usual = usual->next)
	{
		if (!haul_names_contain(known, haul_json_name(usual)))
			known = lappend(known, haul_json_name(usual));
	}
	check_names(object, known, "parameter");
	check_scalars(object);

	initStringInfo(&json);
	foreach(cell, known)
	{
		HaulParam *param = palloc(sizeof(HaulParam));
		const HaulJson *value = haul_json_member(object, lfirst(cell));

		if (value == NULL && definition->params != NULL)
			value = haul_json_member(definition->params, lfirst(cell));
		if (value == NULL)
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the job needs the parameter \"%s\"", (char *) lfirst(cell)),
				 errhint("Give it in the argument \"params\" of haul.run_job.")));
		*param = (HaulParam){lfirst(cell), pnstrdup(value->text, value->len)};
		params = lappend(params, param);

		appendStringInfoString(&json, json.len > 0 ? "," : "");
		escape_json(&json, param->name);
		appendStringInfoChar(&json, ':');
		escape_json(&json, param->value);
	}

	/* That puts the names in order. */
	*text = JsonbToCString(NULL,
						   &haul_document_parse(psprintf("{%s}", json.data))->root, 0);
	return params;
}
