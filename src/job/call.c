/*
 * call.c
 *		Turn a step into a call of its SQL function, with its values as parameters.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/options.h"
#include "common/run.h"
#include "job/call.h"
#include "load/request.h"

/* Any other argument is only a value. */
static const struct
{
	const char *name;
	HaulTemplateKind kind;
} interpreted[] = {
	{"query", HAUL_TEMPLATE_SQL},		 {"filter", HAUL_TEMPLATE_SQL},
	{"op", HAUL_TEMPLATE_SQL},			 {"map", HAUL_TEMPLATE_SQL},
	{"order_by", HAUL_TEMPLATE_SQL},	 {"program", HAUL_TEMPLATE_COMMAND},
	{"source", HAUL_TEMPLATE_PATH},		 {"destination", HAUL_TEMPLATE_PATH},
	{"reject_file", HAUL_TEMPLATE_PATH}, {"output_file", HAUL_TEMPLATE_PATH},
	{"archive_dir", HAUL_TEMPLATE_PATH}, {"ready_file", HAUL_TEMPLATE_PATH},
	{"lob_dir", HAUL_TEMPLATE_PATH},	 {"copybook", HAUL_TEMPLATE_PATH},
};

/* It has a place for each argument of the signature. */
struct HaulCall
{
	const HaulSignature *signature;
	char *statement; /* of a step that has no function */
	bool is_given[FUNC_MAX_ARGS];
	Oid types[FUNC_MAX_ARGS];
	Datum values[FUNC_MAX_ARGS];
};

static HaulTemplateKind
kind_of(const HaulStep *step, const char *name)
{
	if (step->kind == HAUL_RUN_EXTRACT && strcmp(name, "source") == 0)
		return HAUL_TEMPLATE_SQL;
	for (size_t i = 0; i < lengthof(interpreted); i++)
	{
		if (strcmp(name, interpreted[i].name) == 0)
			return interpreted[i].kind;
	}
	return HAUL_TEMPLATE_VALUE;
}

static char *
fill(const HaulJson *value, HaulTemplateKind kind, const List *params)
{
	return haul_template_fill(pnstrdup(value->text, value->len), kind, params);
}

static char *
fill_scalar(const HaulStep *step, const char *name, const HaulJson *value,
			const List *params)
{
	if (value->type == HAUL_JSON_ARRAY || value->type == HAUL_JSON_OBJECT)
		haul_argument_refuse(
			psprintf("\"%s\" cannot be or hold a JSON %s", name,
					 value->type == HAUL_JSON_ARRAY ? "array" : "object"));
	return value->type != HAUL_JSON_NULL ? fill(value, kind_of(step, name), params) :
										   NULL;
}

char *
haul_call_text(const HaulStep *step, const char *name, const List *params)
{
	const HaulJson *value = haul_step_value(step, name);

	return value != NULL ? fill_scalar(step, name, value, params) : NULL;
}

List *
haul_call_texts(const HaulStep *step, const char *name, const List *params)
{
	const HaulJson *value = haul_step_value(step, name);
	List *texts = NIL;

	if (value == NULL)
		return NIL;
	if (value->type != HAUL_JSON_ARRAY)
		return list_make1(fill_scalar(step, name, value, params));

	for (const HaulJson *element = value->first; element != NULL;
		 element = element->next)
		texts = lappend(texts, fill_scalar(step, name, element, params));
	if (texts == NIL)
		haul_argument_refuse(psprintf("\"%s\" cannot be empty", name));
	return texts;
}

static bool
uses(const HaulJson *value, const char *param)
{
	ListCell *cell;

	if (value == NULL)
		return false;
	foreach(cell, haul_template_names(pnstrdup(value->text, value->len)))
	{
		if (param == NULL || strcmp(lfirst(cell), param) == 0)
			return true;
	}
	return false;
}

bool
haul_call_uses(const HaulStep *step, const char *name, const char *param)
{
	const HaulJson *value = haul_step_value(step, name);

	return uses(value, param) || (value != NULL && value->type == HAUL_JSON_OBJECT &&
								  step->defaults != NULL &&
								  uses(haul_json_member(step->defaults, name), param));
}

/* Arguments of type jsonb */

static void append_json(StringInfo out, const HaulStep *step, const HaulJson *value,
						HaulTemplateKind kind, const List *params);

static void
append_parts(StringInfo out, const HaulStep *step, const HaulJson *value,
			 HaulTemplateKind kind, const List *params)
{
	check_stack_depth();
	for (const HaulJson *part = value->first; part != NULL; part = part->next)
	{
		HaulTemplateKind part_kind = kind;

		if (strchr("{[", out->data[out->len - 1]) == NULL)
			appendStringInfoChar(out, ',');
		if (value->type == HAUL_JSON_OBJECT)
		{
			escape_json(out, haul_json_name(part));
			appendStringInfoChar(out, ':');
			if (kind == HAUL_TEMPLATE_VALUE)
				part_kind = kind_of(step, haul_json_name(part));
		}
		append_json(out, step, part, part_kind, params);
	}
}

static void
append_json(StringInfo out, const HaulStep *step, const HaulJson *value,
			HaulTemplateKind kind, const List *params)
{
	if (value->type == HAUL_JSON_STRING)
		escape_json(out, fill(value, kind, params));
	else if (value->type == HAUL_JSON_OBJECT || value->type == HAUL_JSON_ARRAY)
	{
		appendStringInfoChar(out, value->type == HAUL_JSON_OBJECT ? '{' : '[');
		append_parts(out, step, value, kind, params);
		appendStringInfoChar(out, value->type == HAUL_JSON_OBJECT ? '}' : ']');
	}
	else
		haul_json_append_cell(out, haul_json_cell(value));
}

/*
 * The step's members are added to the default's.  Of two equal keys, the later counts.
 */
static char *
fill_object(const HaulStep *step, const char *name, const List *params)
{
	const HaulJson *objects[] = {
		step->defaults != NULL ? haul_json_member(step->defaults, name) : NULL,
		haul_json_member(step->body, name)};
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	for (size_t i = 0; i < lengthof(objects); i++)
	{
		if (objects[i] == NULL)
			continue;
		if (objects[i]->type != HAUL_JSON_OBJECT)
			haul_argument_refuse(psprintf("\"%s\" must be a JSON object", name));
		append_parts(&json, step, objects[i], kind_of(step, name), params);
	}
	appendStringInfoChar(&json, '}');
	return json.data;
}

/* Calls */

static Datum
make_array(const List *texts)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	const ListCell *cell;

	foreach(cell, texts)
		accumArrayResult(array,
						 lfirst(cell) != NULL ? CStringGetTextDatum(lfirst(cell)) : 0,
						 lfirst(cell) == NULL, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

static void
describe_argument(void *name)
{
	errcontext("argument \"%s\"", (const char *) name);
}

static void
bind_argument(HaulCall *call, const HaulStep *step, int number, const List *params)
{
	char *name = step->signature.names[number];
	Oid type = step->signature.types[number];
	ErrorContextCallback callback = {error_context_stack, describe_argument, name};
	char *text;
	Oid input;
	Oid input_parameter;

	call->is_given[number] = true;
	call->types[number] = type = IsPolymorphicType(type) ? TEXTOID : type;
	if (type == TEXTARRAYOID)
	{
		call->values[number] = make_array(haul_call_texts(step, name, params));
		return;
	}

	text = type == JSONBOID ? fill_object(step, name, params) :
							  haul_call_text(step, name, params);
	getTypeInputInfo(type, &input, &input_parameter);
	error_context_stack = &callback;
	call->values[number] = OidInputFunctionCall(input, text, input_parameter, -1);
	error_context_stack = callback.previous;
}

static HaulCall *
create_call(const HaulStep *step, const List *params)
{
	HaulCall *call = palloc0(sizeof(HaulCall));

	call->signature = &step->signature;
	if (step->kind == HAUL_RUN_SQL)
		call->statement = fill(step->body, HAUL_TEMPLATE_SQL, params);
	return call;
}

HaulCall *
haul_call_bind(const HaulStep *step, const List *params)
{
	HaulCall *call = create_call(step, params);

	for (int i = 0; i < step->signature.count; i++)
	{
		if (haul_step_value(step, step->signature.names[i]) != NULL)
			bind_argument(call, step, i, params);
	}
	return call;
}

/* -1 if the function has none. */
static int
find_argument(const HaulCall *call, const char *name)
{
	int number = call->signature->count - 1;

	while (number >= 0 && strcmp(call->signature->names[number], name) != 0)
		number--;
	return number;
}

void
haul_call_set(HaulCall *call, const char *name, Oid type, Datum value)
{
	int number = find_argument(call, name);

	if (number < 0)
		return;
	call->is_given[number] = true;
	call->types[number] = type;
	call->values[number] = value;
}

Oid
haul_call_target(const HaulCall *call)
{
	int number = find_argument(call, "target");

	return number >= 0 ? DatumGetObjectId(call->values[number]) : InvalidOid;
}

Jsonb *
haul_call_options(const HaulCall *call)
{
	int number = find_argument(call, "options");

	return number >= 0 && call->is_given[number] ?
			   DatumGetJsonbP(call->values[number]) :
			   NULL;
}

static void
execute(const char *statement, ParamListInfo parameters)
{
	int result;

	SPI_connect();
	result = SPI_execute_extended(
		statement, &(SPIExecuteOptions){.params = parameters, .dest = None_Receiver});
	if (result < 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "a step cannot control its transaction, nor copy to or from the client")));
	SPI_finish();
}

void
haul_call_run(const HaulCall *call)
{
	ParamListInfo parameters;
	StringInfoData statement;

	if (call->statement != NULL)
	{
		haul_run_enter(HAUL_PHASE_EXECUTING);
		execute(call->statement, NULL);
		return;
	}

	parameters = makeParamList(call->signature->count);
	parameters->numParams = 0;
	initStringInfo(&statement);
	appendStringInfo(&statement, "SELECT FROM haul.%s(", call->signature->function);
	for (int i = 0; i < call->signature->count; i++)
	{
		if (!call->is_given[i])
			continue;
		parameters->params[parameters->numParams++] =
			(ParamExternData){.value = call->values[i],
							  .pflags = PARAM_FLAG_CONST,
							  .ptype = call->types[i]};
		appendStringInfo(
			&statement, "%s%s => $%d", parameters->numParams > 1 ? ", " : "",
			quote_identifier(call->signature->names[i]), parameters->numParams);
	}
	appendStringInfoChar(&statement, ')');

	haul_run_enter(HAUL_PHASE_PREPARING);
	haul_run_lend();
	execute(statement.data, parameters);
}

/* Checks */

/* The first argument is the target, and any one will do. */
static void
check_load_arguments(const HaulCall *call)
{
	LOCAL_FCINFO(fcinfo, FUNC_MAX_ARGS);

	InitFunctionCallInfoData(*fcinfo, NULL, call->signature->count, InvalidOid, NULL,
							 NULL);
	for (int i = 0; i < call->signature->count; i++)
		fcinfo->args[i] = (NullableDatum){
			call->values[i], i > 0 && (!call->is_given[i] ||
									   IsPolymorphicType(call->signature->types[i]))};
	haul_request_check(fcinfo);
}

static void
check_options(const HaulCall *call, const HaulStep *step)
{
	Jsonb *options = haul_call_options(call);

	/* Those of a transfer, or beside a layout, are only part of what will be read. */
	if (options == NULL || step->kind == HAUL_RUN_TRANSFER ||
		haul_step_value(step, "layout") != NULL)
		return;
	if (step->kind == HAUL_RUN_EXTRACT)
		haul_options_read_for_writing(options);
	else
		haul_options_read(NULL, options);
}

static void
check_statements(const char *text)
{
	ListCell *cell;

	foreach(cell, raw_parser(text, RAW_PARSE_DEFAULT))
	{
		const Node *statement = lfirst_node(RawStmt, cell)->stmt;

		if (IsA(statement, VacuumStmt) &&
			((const VacuumStmt *) statement)->is_vacuumcmd)
			ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
							errmsg("a step cannot VACUUM, since it is one transaction"),
							errhint("Give VACUUM a schedule of its own.")));
	}
}

void
haul_call_check(const HaulStep *step, bool tables_exist)
{
	HaulCall *call = create_call(step, NIL);

	if (call->statement != NULL)
	{
		check_statements(call->statement);
		return;
	}

	for (int i = 0; i < step->signature.count; i++)
	{
		const char *name = step->signature.names[i];
		Oid type = step->signature.types[i];
		bool is_unknown = type == REGCLASSOID && !tables_exist;

		if (haul_step_value(step, name) == NULL)
			continue;
		if (kind_of(step, name) == HAUL_TEMPLATE_VALUE && type != TEXTARRAYOID)
			is_unknown |= haul_call_uses(step, name, NULL);
		if (!is_unknown)
			bind_argument(call, step, i, NIL);
	}

	/* Which arguments may be given depends on the mode. */
	if (find_argument(call, "mode") >= 0 && !haul_call_uses(step, "mode", NULL))
		check_load_arguments(call);
	check_options(call, step);
}
