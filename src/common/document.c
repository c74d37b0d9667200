/*
 * document.c
 *		Take jsonb objects apart and put them together.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/document.h"

Jsonb *
haul_document_parse(const char *json)
{
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)));
}

char *
haul_document_quote(const char *string)
{
	StringInfoData json;

	initStringInfo(&json);
	escape_json(&json, string);
	return json.data;
}

static bool
is_object(const Jsonb *value)
{
	return value != NULL && JB_ROOT_IS_OBJECT(value);
}

static Jsonb *
or_empty(Jsonb *object)
{
	return object != NULL ? object : haul_document_parse("{}");
}

static JsonbValue *
find(Jsonb *object, const char *key)
{
	return is_object(object) ? getKeyJsonValueFromContainer(&object->root, key,
															(int) strlen(key), NULL) :
							   NULL;
}

Jsonb *
haul_document_member(Jsonb *object, const char *key)
{
	JsonbValue *value = find(object, key);

	return value != NULL ? JsonbValueToJsonb(value) : NULL;
}

char *
haul_document_string(Jsonb *object, const char *key)
{
	JsonbValue *value = find(object, key);

	if (value == NULL || value->type == jbvNull || value->type == jbvBinary)
		return NULL;
	return value->type == jbvString ?
			   pnstrdup(value->val.string.val, value->val.string.len) :
			   JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
}

static List *
collect(Jsonb *container, JsonbIteratorToken wanted)
{
	JsonbIterator *iterator = JsonbIteratorInit(&or_empty(container)->root);
	List *found = NIL;
	JsonbIteratorToken token;
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == wanted && token == WJB_KEY)
			found =
				lappend(found, pnstrdup(value.val.string.val, value.val.string.len));
		else if (token == wanted && !JB_ROOT_IS_SCALAR(container))
			found = lappend(found, JsonbValueToJsonb(&value));
	}
	return found;
}

List *
haul_document_keys(Jsonb *object)
{
	return collect(object, WJB_KEY);
}

List *
haul_document_elements(Jsonb *array)
{
	return collect(array, WJB_ELEM);
}

static void
push_member(JsonbParseState **state, const char *key, Jsonb *value)
{
	JsonbValue item = {.type = jbvString,
					   .val.string = {(int) strlen(key), unconstify(char *, key)}};

	pushJsonbValue(state, WJB_KEY, &item);
	JsonbToJsonbValue(value, &item);
	pushJsonbValue(state, WJB_VALUE, &item);
}

/* Of two equal keys, the later one counts. */
static JsonbParseState *
begin_copy(Jsonb *object)
{
	JsonbParseState *state = NULL;
	ListCell *cell;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	foreach(cell, haul_document_keys(object))
		push_member(&state, lfirst(cell), haul_document_member(object, lfirst(cell)));
	return state;
}

static Jsonb *
end_copy(JsonbParseState *state)
{
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

Jsonb *
haul_document_object(List *keys, List *values)
{
	JsonbParseState *state = begin_copy(NULL);
	ListCell *key;
	ListCell *value;

	forboth(key, keys, value, values)
		push_member(&state, lfirst(key), lfirst(value));
	return end_copy(state);
}

Jsonb *
haul_document_merge(Jsonb *object, Jsonb *overriding)
{
	JsonbParseState *state = begin_copy(object);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, haul_document_keys(overriding))
	{
		Jsonb *old = haul_document_member(object, lfirst(cell));
		Jsonb *new = haul_document_member(overriding, lfirst(cell));

		push_member(&state, lfirst(cell),
					is_object(old) && is_object(new) ? haul_document_merge(old, new) :
													   new);
	}
	return end_copy(state);
}

Jsonb *
haul_document_with(Jsonb *object, const char *key, Jsonb *value)
{
	JsonbParseState *state = begin_copy(object);

	push_member(&state, key, value);
	return end_copy(state);
}

Jsonb *
haul_document_with_string(Jsonb *object, const char *key, const char *value)
{
	return haul_document_with(object, key,
							  haul_document_parse(haul_document_quote(value)));
}

Jsonb *
haul_document_without(Jsonb *object, const char *key)
{
	return DatumGetJsonbP(DirectFunctionCall2(
		jsonb_delete, JsonbPGetDatum(or_empty(object)), CStringGetTextDatum(key)));
}

Jsonb *
haul_document_options(Jsonb *options)
{
	JsonbParseState *state = begin_copy(NULL);
	ListCell *cell;

	if (options != NULL && !is_object(options))
		haul_argument_refuse("\"options\" must be a JSON object");
	foreach(cell, haul_document_keys(options))
		push_member(
			&state,
			downcase_identifier(lfirst(cell), (int) strlen(lfirst(cell)), false, false),
			haul_document_member(options, lfirst(cell)));
	return end_copy(state);
}
