/*
 * json.c
 *		Read JSON into a tree that keeps each value's own text.
 *
 * The tokens are those of the server's lexer.  Its parser would copy each of them.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "common/compat.h"
#include "feed/json.h"

#define NODES_AT_ONCE 16

typedef struct Parser
{
	JsonLexContext *lexer;
	HaulJson *spare;
	int nspare;
} Parser;

static void
report_syntax(const Parser *parser)
{
	const JsonLexContext *lexer = parser->lexer;
	const char *at = lexer->token_start != NULL ? lexer->token_start :
												  lexer->input + lexer->input_length;

	ereport(ERROR,
			(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			 errmsg("invalid JSON at character %d",
					pg_mbstrlen_with_len(lexer->input, (int) (at - lexer->input)) + 1),
			 errhint("Each line must be one whole JSON object.")));
}

static inline void
advance(Parser *parser)
{
	if (json_lex(parser->lexer) != JSON_SUCCESS)
		report_syntax(parser);
}

static inline void
expect(Parser *parser, JsonTokenType token)
{
	if (parser->lexer->token_type != token)
		report_syntax(parser);
	advance(parser);
}

static inline const char *
read_string(Parser *parser, int *len)
{
	const char *token = parser->lexer->token_start;
	JsonLexContext *unescaper;

	*len = (int) (parser->lexer->token_terminator - token) - 2;
	if (likely(memchr(token + 1, '\\', *len) == NULL))
		return token + 1;

	unescaper = haul_compat_json_lexer(token, *len + 2, true);
	if (json_lex(unescaper) != JSON_SUCCESS)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
			 errmsg(
				 "a string has a \\u escape that text in this database cannot hold")));
	*len = unescaper->strval->len;
	return unescaper->strval->data;
}

static HaulJson *read_value(Parser *parser);

static void
read_members(Parser *parser, HaulJson *parent, JsonTokenType end)
{
	JsonLexContext *lexer = parser->lexer;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	advance(parser);
	for (HaulJson **link = &parent->first; lexer->token_type != end;
		 link = &(*link)->next)
	{
		const char *name = NULL;
		int name_len = 0;

		if (link != &parent->first)
			expect(parser, JSON_TOKEN_COMMA);
		if (parent->type == HAUL_JSON_OBJECT)
		{
			if (lexer->token_type == JSON_TOKEN_STRING)
				name = read_string(parser, &name_len);
			expect(parser, JSON_TOKEN_STRING);
			expect(parser, JSON_TOKEN_COLON);
		}
		*link = read_value(parser);
		(*link)->name = name;
		(*link)->name_len = name_len;
	}
}

static HaulJson *
read_value(Parser *parser)
{
	JsonLexContext *lexer = parser->lexer;
	HaulJson *value;

	if (parser->nspare == 0)
		parser->spare = palloc(sizeof(HaulJson) * (parser->nspare = NODES_AT_ONCE));
	value = &parser->spare[--parser->nspare];
	*value = (HaulJson){.text = lexer->token_start};

	switch (lexer->token_type)
	{
		case JSON_TOKEN_OBJECT_START:
			value->type = HAUL_JSON_OBJECT;
			read_members(parser, value, JSON_TOKEN_OBJECT_END);
			break;
		case JSON_TOKEN_ARRAY_START:
			value->type = HAUL_JSON_ARRAY;
			read_members(parser, value, JSON_TOKEN_ARRAY_END);
			break;
		case JSON_TOKEN_STRING:
			value->type = HAUL_JSON_STRING;
			value->text = read_string(parser, &value->len);
			break;
		case JSON_TOKEN_NUMBER:
			value->type = HAUL_JSON_NUMBER;
			break;
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			value->type = HAUL_JSON_BOOLEAN;
			break;
		case JSON_TOKEN_NULL:
			break;
		default:
			report_syntax(parser);
	}

	if (value->type != HAUL_JSON_STRING)
		value->len = (int) (lexer->token_terminator - value->text);
	advance(parser);
	return value;
}

HaulJson *
haul_json_parse(const char *text, int len)
{
	Parser parser = {haul_compat_json_lexer(text, len, false)};
	HaulJson *value;

	advance(&parser);
	value = read_value(&parser);
	if (parser.lexer->token_type != JSON_TOKEN_END)
		report_syntax(&parser);
	return value;
}

static inline void
set_scalar(HaulJson *json, HaulJsonType type, const char *text, size_t len)
{
	json->type = type;
	json->text = text;
	json->len = (int) len;
	json->first = json->next = NULL;
}

static void
take_jsonb_value(HaulJson *json, const JsonbValue *value, int bare_levels)
{
	const char *text;

	switch (value->type)
	{
		case jbvString:
			set_scalar(json, HAUL_JSON_STRING, value->val.string.val,
					   value->val.string.len);
			break;
		case jbvNumeric:
			text = DatumGetCString(
				DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
			set_scalar(json, HAUL_JSON_NUMBER, text, strlen(text));
			break;
		case jbvBool:
			text = value->val.boolean ? "true" : "false";
			set_scalar(json, HAUL_JSON_BOOLEAN, text, strlen(text));
			break;
		case jbvBinary:
			*json = *haul_json_of_jsonb(value->val.binary.data, bare_levels);
			break;
		default:
			set_scalar(json, HAUL_JSON_NULL, "null", strlen("null"));
	}
}

HaulJson *
haul_json_of_jsonb(JsonbContainer *container, int bare_levels)
{
	JsonbIterator *iterator;
	JsonbValue name;
	JsonbValue value;
	HaulJson *object;
	HaulJson **link;

	if (bare_levels == 0 || !JsonContainerIsObject(container))
	{
		char *text = JsonbToCString(NULL, container, 0);

		return haul_json_parse(text, (int) strlen(text));
	}

	object = palloc(sizeof(HaulJson) * (1 + (Size) JsonContainerSize(container)));
	*object = (HaulJson){HAUL_JSON_OBJECT};
	link = &object->first;

	iterator = JsonbIteratorInit(container);
	JsonbIteratorNext(&iterator, &value, true);
	for (HaulJson *member = object + 1;
		 JsonbIteratorNext(&iterator, &name, true) == WJB_KEY; member++)
	{
		CHECK_FOR_INTERRUPTS();
		JsonbIteratorNext(&iterator, &value, true);
		take_jsonb_value(member, &value, bare_levels - 1);
		member->name = name.val.string.val;
		member->name_len = name.val.string.len;
		*link = member;
		link = &member->next;
	}
	return object;
}

const HaulJson *
haul_json_member(const HaulJson *object, const char *name)
{
	if (object == NULL || object->type != HAUL_JSON_OBJECT)
		return NULL;
	for (const HaulJson *member = object->first; member != NULL; member = member->next)
	{
		if (haul_json_is_named(member, name))
			return member->type != HAUL_JSON_NULL ? member : NULL;
	}
	return NULL;
}

const HaulJson *
haul_json_typed_member(const HaulJson *object, const char *name, HaulJsonType type)
{
	static const char *const types[] = {"null",		"a boolean", "a number",
										"a string", "an array",	 "an object"};
	const HaulJson *member = haul_json_member(object, name);

	if (member != NULL && member->type != type)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("\"%s\" must be %s, not %s", name, types[type],
							   types[member->type])));
	return member;
}

char *
haul_json_string_member(const HaulJson *object, const char *name)
{
	const HaulJson *member = haul_json_typed_member(object, name, HAUL_JSON_STRING);

	return member != NULL ? pnstrdup(member->text, member->len) : NULL;
}

bool
haul_json_is(const HaulJson *value, const char *string)
{
	return value != NULL && value->type == HAUL_JSON_STRING &&
		   value->len == (int) strlen(string) &&
		   memcmp(value->text, string, value->len) == 0;
}

int64
haul_json_integer(const HaulJson *number)
{
	return DatumGetInt64(DirectFunctionCall1(
		int8in, CStringGetDatum(pnstrdup(number->text, number->len))));
}

void
haul_json_append_cell(StringInfo out, HaulCell cell)
{
	if (cell.kind == HAUL_CELL_STRING)
		escape_json(out, pnstrdup(cell.data, cell.len));
	else if (cell.kind == HAUL_CELL_JSON)
		appendBinaryStringInfo(out, cell.data, cell.len);
	else
		appendStringInfoString(out, "null");
}
