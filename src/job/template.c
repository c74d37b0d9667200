/*
 * template.c
 *		Put a run's parameters in place of each ${name}, so that they stay values.
 *
 * In SQL, the server's scanner says what surrounds each.  A command gets them as shell
 * variables, whose contents the shell never takes for code.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "lib/stringinfo.h"
#include "parser/scanner.h"
#include "utils/builtins.h"

#include "job/template.h"

#define NAME_CHARACTERS                                                                \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
#define STAND_IN "x"
#define VARIABLE_PREFIX "haul_"

typedef struct Slot
{
	int start;
	int end;
	char *name;
	const char *value;
} Slot;

static const HaulParam *
find_param(const List *params, const char *name)
{
	const ListCell *cell;

	foreach(cell, params)
	{
		if (strcmp(((const HaulParam *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

static List *
find_slots(const char *text, const List *params)
{
	List *slots = NIL;

	for (const char *at = text; (at = strstr(at, "${")) != NULL; at += 2)
	{
		int len = (int) strspn(at + 2, NAME_CHARACTERS);
		const HaulParam *param;
		Slot *slot;

		if (len == 0 || at[2 + len] != '}' || isdigit((unsigned char) at[2]))
			continue;
		slot = palloc(sizeof(Slot));
		slot->start = (int) (at - text);
		slot->end = slot->start + len + 3;
		slot->name = pnstrdup(at + 2, len);
		param = find_param(params, slot->name);
		slot->value = param != NULL ? param->value : STAND_IN;
		slots = lappend(slots, slot);
	}
	return slots;
}

List *
haul_template_names(const char *text)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, find_slots(text, NIL))
		names = lappend(names, ((Slot *) lfirst(cell))->name);
	return names;
}

static void
refuse_value(const Slot *slot, const char *text, const char *rule)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("parameter \"%s\" cannot be \"%s\" in \"%s\"", slot->name,
						   slot->value, text),
					errdetail_internal("%s", rule)));
}

static void
append_to_path(StringInfo out, const Slot *slot, const char *text)
{
	bool is_whole_path = slot->start == 0 && text[slot->end] == '\0';

	if (!is_whole_path && (strpbrk(slot->value, "/*?[\\") != NULL ||
						   slot->value[strspn(slot->value, ".")] == '\0'))
		refuse_value(
			slot, text,
			"Within a path, it cannot be empty or only dots, nor have a slash or a wildcard.");
	appendStringInfoString(out, slot->value);
}

/* SQL */

/* The text with each slot spelled as a word of the same length. */
static char *
mask_slots(const char *text, const List *slots)
{
	char *masked = pstrdup(text);
	const ListCell *cell;

	foreach(cell, slots)
	{
		const Slot *slot = lfirst(cell);

		memset(masked + slot->start, '_', slot->end - slot->start);
	}
	return masked;
}

/* Where the last token starts that is not after that offset, or -1. */
static int
find_token(const char *sql, int offset)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner;
	core_YYSTYPE token;
	YYLTYPE start;
	int last = -1;

	scanner = scanner_init(sql, &extra, &ScanKeywords, ScanKeywordTokens);
	while (core_yylex(&token, &start, scanner) != 0 && start <= offset)
		last = start;
	scanner_finish(scanner);
	return last;
}

static bool
is_in_quoted_name(const char *token, int offset)
{
	if (token[0] != '"')
		return false;
	for (int i = 1; i < offset; i++)
	{
		if (token[i] == '"' && token[++i] != '"')
			return false;
	}
	return true;
}

static int
word_length(const char *token)
{
	int len = 0;

	while (isalnum((unsigned char) token[len]) || token[len] == '_' ||
		   IS_HIGHBIT_SET(token[len]))
		len++;
	return isdigit((unsigned char) token[0]) ? 0 : len;
}

static void
append_to_sql(StringInfo out, const Slot *slot, const char *text, const char *masked)
{
	int token = find_token(masked, slot->start);
	int word_end = token >= 0 ? token + word_length(masked + token) : -1;

	if (token == slot->start && word_end == slot->end && masked[word_end] != '\'')
		appendStringInfo(out, " %s ", quote_literal_cstr(slot->value));
	else if (token >= 0 && is_in_quoted_name(masked + token, slot->start - token))
	{
		for (const char *c = slot->value; *c != '\0'; c++)
			appendStringInfo(out, *c == '"' ? "\"%c" : "%c", *c);
	}
	else if (word_end >= slot->end && masked[word_end] != '\'')
	{
		if (slot->value[0] == '\0' ||
			slot->value[strspn(slot->value, NAME_CHARACTERS)] != '\0')
			refuse_value(
				slot, text,
				"Within a name that is not quoted, it must be letters, digits and underscores.");
		if (token == slot->start && isdigit((unsigned char) slot->value[0]))
			refuse_value(slot, text,
						 "A name that is not quoted cannot start with a digit.");
		appendStringInfoString(out, slot->value);
	}
	else
		ereport(
			ERROR,
			(errcode(ERRCODE_SYNTAX_ERROR),
			 errmsg("${%s} cannot be within a string or a comment of \"%s\"",
					slot->name, text),
			 errhint("Write it with no quotes, and it becomes a string constant.")));
}

/* Commands */

/* The kind of quote that is open at the end of so many bytes, if any. */
static char
open_quote(const char *command, int len)
{
	char quote = '\0';

	for (int i = 0; i < len; i++)
	{
		if (command[i] == '\\' && quote != '\'')
			i++;
		else if (command[i] == quote)
			quote = '\0';
		else if (quote == '\0' && (command[i] == '\'' || command[i] == '"'))
			quote = command[i];
	}
	return quote;
}

static void
append_assignment(StringInfo out, const Slot *slot)
{
	appendStringInfo(out, VARIABLE_PREFIX "%s='", slot->name);
	for (const char *c = slot->value; *c != '\0'; c++)
		appendStringInfo(out, *c == '\'' ? "'\\%c'" : "%c", *c);
	appendStringInfoString(out, "'; ");
}

static void
append_to_command(StringInfo out, const Slot *slot, const char *text)
{
	char quote = open_quote(text, slot->start);

	appendStringInfo(out,
					 quote == '"'  ? "${" VARIABLE_PREFIX "%s}" :
					 quote == '\'' ? "'\"${" VARIABLE_PREFIX "%s}\"'" :
									 "\"${" VARIABLE_PREFIX "%s}\"",
					 slot->name);
}

char *
haul_template_fill(const char *text, HaulTemplateKind kind, const List *params)
{
	List *slots = find_slots(text, params);
	const char *masked = mask_slots(text, slots);
	StringInfoData out;
	ListCell *cell;
	int copied = 0;

	initStringInfo(&out);
	foreach(cell, kind == HAUL_TEMPLATE_COMMAND ? slots : NIL)
		append_assignment(&out, lfirst(cell));

	foreach(cell, slots)
	{
		const Slot *slot = lfirst(cell);

		appendBinaryStringInfo(&out, text + copied, slot->start - copied);
		copied = slot->end;
		if (kind == HAUL_TEMPLATE_PATH)
			append_to_path(&out, slot, text);
		else if (kind == HAUL_TEMPLATE_SQL)
			append_to_sql(&out, slot, text, masked);
		else if (kind == HAUL_TEMPLATE_COMMAND)
			append_to_command(&out, slot, text);
		else
			appendStringInfoString(&out, slot->value);
	}
	appendStringInfoString(&out, text + copied);
	return out.data;
}
