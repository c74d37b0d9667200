/*
 * triggers.c
 *		Tell whether a table's BEFORE ROW triggers look at nothing but their own row.
 *
 * PL/pgSQL is judged by its words, as the server's scanner finds them.  Every SQL
 * statement starts with a key word, and every function that is called is named.  A word
 * that might be either counts against the trigger, which costs only time.
 */
#include "postgres.h"

#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "commands/proclang.h"
#include "common/keywords.h"
#include "parser/scanner.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/names.h"
#include "store/portable.h"
#include "store/rules.h"
#include "store/triggers.h"

/* The reserved words that start a statement or a query.  WITH needs one of them. */
static const char *const reserved_statements[] = {
	"analyse", "analyze", "create", "do", "fetch", "grant", "select", "table", NULL};

/* The unreserved words that start none, and that a trigger is likely to have. */
static const char *const unreserved_harmless[] = {
	"at",	  "begin",	 "day",		"declare", "double",  "hour",	"if",
	"minute", "month",	 "new",		"old",	   "replace", "return", "second",
	"text",	  "varying", "without", "year",	   "zone",	  NULL};

typedef struct Reading
{
	int depth; /* of parentheses */
	bool follows_dot;
	bool follows_is; /* or NOT */
	bool follows_is_distinct;
} Reading;

/* Even a stable function sees the earlier rows when a volatile one calls it. */
static bool
may_use_tables(Form_pg_proc proc)
{
	/* An aggregate counts as immutable in the catalog, whatever its functions are. */
	if (proc->prokind == PROKIND_AGGREGATE)
		return !haul_portable_object(proc->oid);
	if (proc->provolatile == PROVOLATILE_IMMUTABLE || proc->oid == F_NEXTVAL)
		return false;
	return proc->proparallel != PROPARALLEL_SAFE ||
		   !(haul_portable_object(proc->oid) || proc->prolang == ClanguageId);
}

static bool
function_may_use_tables(Oid function)
{
	HeapTuple row = haul_catalog_lookup(PROCOID, function);
	bool result = may_use_tables((Form_pg_proc) GETSTRUCT(row));

	ReleaseSysCache(row);
	return result;
}

/* In any schema, since the function can have a search path of its own. */
static bool
name_may_use_tables(const char *name)
{
	CatCList *functions = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	bool result = false;

	for (int i = 0; i < functions->n_members; i++)
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple);

		result |= proc->prorettype != TRIGGEROID && may_use_tables(proc);
	}
	ReleaseSysCacheList(functions);
	return result;
}

static bool
operator_may_use_tables(const char *name)
{
	CatCList *operators = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));
	bool result = false;

	for (int i = 0; i < operators->n_members; i++)
	{
		Oid function =
			((Form_pg_operator) GETSTRUCT(&operators->members[i]->tuple))->oprcode;

		result |= !haul_portable_object(function) && function_may_use_tables(function);
	}
	ReleaseSysCacheList(operators);
	return result;
}

/* "text" is the word as it stands in the source, and "name" what it comes to. */
static bool
word_may_use_tables(const Reading *reading, const char *text, const char *name)
{
	int keyword = reading->follows_dot ? -1 : ScanKeywordLookup(text, &ScanKeywords);

	if (keyword < 0 || ScanKeywordCategories[keyword] == TYPE_FUNC_NAME_KEYWORD)
		return name_may_use_tables(name);
	if (ScanKeywordCategories[keyword] == UNRESERVED_KEYWORD)
		return !haul_names_is_among(name, unreserved_harmless) ||
			   name_may_use_tables(name);

	/* An expression can have a FROM clause, but in parentheses only after SELECT. */
	if (strcmp(name, "from") == 0)
		return reading->depth == 0 && !reading->follows_is_distinct;
	return haul_names_is_among(name, reserved_statements);
}

static bool
token_may_use_tables(Reading *reading, const char *text, const char *name)
{
	unsigned char first = text[0];
	bool is_word =
		first == '"' || first == '_' || isalpha(first) || IS_HIGHBIT_SET(first);
	bool result;

	/* The scanner leaves Unicode escapes to the parser. */
	if (pg_strncasecmp(text, "U&", 2) == 0)
		return true;

	if (is_word)
		result = word_may_use_tables(reading, text, name);
	else
		result = ispunct(first) &&
				 operator_may_use_tables(strcmp(text, "!=") == 0 ? "<>" : text);

	reading->depth += (first == '(') - (first == ')');
	reading->follows_dot = strcmp(text, ".") == 0;
	reading->follows_is_distinct =
		reading->follows_is && pg_strcasecmp(text, "distinct") == 0;
	reading->follows_is =
		pg_strcasecmp(text, "is") == 0 || pg_strcasecmp(text, "not") == 0;
	return result;
}

static bool
source_may_use_tables(const char *source)
{
	core_yy_extra_type state;
	core_yyscan_t scanner =
		scanner_init(source, &state, &ScanKeywords, ScanKeywordTokens);
	Reading reading = {0};
	core_YYSTYPE value;
	YYLTYPE start;
	bool result = false;

	/* The scanner ends the current token with a zero, in its copy of the source. */
	state.escape_string_warning = false;
	while (!result && core_yylex(&value, &start, scanner) != 0)
		result = token_may_use_tables(&reading, state.scanbuf + start, value.str);
	scanner_finish(scanner);
	return result;
}

static bool
body_may_use_tables(Oid function)
{
	HeapTuple row = haul_catalog_lookup(PROCOID, function);
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(row);
	bool isnull;
	bool result = proc->prolang == get_language_oid("plpgsql", true) ?
					  source_may_use_tables(TextDatumGetCString(SysCacheGetAttr(
						  PROCOID, row, Anum_pg_proc_prosrc, &isnull))) :
					  may_use_tables(proc);

	ReleaseSysCache(row);
	return result;
}

const char *
haul_triggers_find_querying(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if ((trigger->tgtype & HAUL_BEFORE_ROW_INSERT) != HAUL_BEFORE_ROW_INSERT ||
			!haul_rules_trigger_fires(trigger))
			continue;
		if ((trigger->tgqual != NULL &&
			 haul_rules_may_query(stringToNode(trigger->tgqual))) ||
			body_may_use_tables(trigger->tgfoid))
			return trigger->tgname;
	}
	return NULL;
}
