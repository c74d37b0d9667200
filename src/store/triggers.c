/*
 * triggers.c
 *		Tell whether a table's BEFORE ROW triggers look at nothing but their own row.
 *
 * PL/pgSQL is judged by its words, as the server's scanner finds them.  Every SQL
 * statement starts with a key word, and every function that is called is named.  A word
 * that might be either counts against the trigger, which costs only time.  So does any
 * cast or operator in the database that could be called without being named.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "commands/proclang.h"
#include "common/keywords.h"
#include "optimizer/optimizer.h"
#include "parser/scanner.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"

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

/* Those that key words stand for, such as IN, BETWEEN, LIKE and SIMILAR TO. */
static const char *const implied_operators[] = {
	"=", "<>", "<", "<=", ">", ">=", "~", "!~", "~~", "!~~", "~~*", "!~~*"};

/* The levels of messages, and what only a stored row has. */
static const char *const telltale_words[] = {"debug",	"log",	"info", "notice",
											 "warning", "ctid", "xmin", "xmax",
											 "cmin",	"cmax", NULL};

typedef struct Reading
{
	bool minds_order; /* do those words and volatile functions count too? */
	int depth;		  /* of parentheses */
	bool follows_dot;
	bool follows_is; /* or NOT */
	bool follows_is_distinct;
} Reading;

static bool
function_counts(const Reading *reading, Oid function)
{
	return haul_rules_function_may_query_anew(function) ||
		   (reading->minds_order && func_volatile(function) == PROVOLATILE_VOLATILE);
}

/* In any schema, since the function can have a search path of its own. */
static bool
name_may_use_tables(const Reading *reading, const char *name)
{
	CatCList *functions = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	bool result = reading->minds_order && haul_names_is_among(name, telltale_words);

	for (int i = 0; i < functions->n_members; i++)
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple);

		result |= proc->prorettype != TRIGGEROID && function_counts(reading, proc->oid);
	}
	ReleaseSysCacheList(functions);
	return result;
}

static bool
is_users_querying(const Reading *reading, Oid function)
{
	return !haul_portable_object(function) && function_counts(reading, function);
}

static bool
operator_may_use_tables(const Reading *reading, const char *name)
{
	CatCList *operators = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));
	bool result = false;

	for (int i = 0; i < operators->n_members; i++)
	{
		Oid function =
			((Form_pg_operator) GETSTRUCT(&operators->members[i]->tuple))->oprcode;

		result |= is_users_querying(reading, function);
	}
	ReleaseSysCacheList(operators);
	return result;
}

/* Which of these a trigger gets to depends on types that only running it would tell. */
static bool
unnamed_may_use_tables(const Reading *reading)
{
	Relation casts = table_open(CastRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(casts, InvalidOid, false, NULL, 0, NULL);
	bool result = false;
	HeapTuple row;

	while (!result && (row = systable_getnext(scan)) != NULL)
		result = is_users_querying(reading, ((Form_pg_cast) GETSTRUCT(row))->castfunc);
	systable_endscan(scan);
	table_close(casts, AccessShareLock);

	for (size_t i = 0; !result && i < lengthof(implied_operators); i++)
		result = operator_may_use_tables(reading, implied_operators[i]);
	return result;
}

/* "text" is the word as it stands in the source, and "name" what it comes to. */
static bool
word_may_use_tables(const Reading *reading, const char *text, const char *name)
{
	int keyword = reading->follows_dot ? -1 : ScanKeywordLookup(text, &ScanKeywords);

	if (keyword < 0 || ScanKeywordCategories[keyword] == TYPE_FUNC_NAME_KEYWORD)
		return name_may_use_tables(reading, name);
	if (ScanKeywordCategories[keyword] == UNRESERVED_KEYWORD)
		return !haul_names_is_among(name, unreserved_harmless) ||
			   name_may_use_tables(reading, name);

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
		result = ispunct(first) && operator_may_use_tables(
									   reading, strcmp(text, "!=") == 0 ? "<>" : text);

	reading->depth += (first == '(') - (first == ')');
	reading->follows_dot = strcmp(text, ".") == 0;
	reading->follows_is_distinct =
		reading->follows_is && pg_strcasecmp(text, "distinct") == 0;
	reading->follows_is =
		pg_strcasecmp(text, "is") == 0 || pg_strcasecmp(text, "not") == 0;
	return result;
}

static bool
source_may_use_tables(Reading *reading, const char *source)
{
	core_yy_extra_type state;
	core_yyscan_t scanner =
		scanner_init(source, &state, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	YYLTYPE start;
	bool result = false;

	/* The scanner ends the current token with a zero, in its copy of the source. */
	state.escape_string_warning = false;
	while (!result && core_yylex(&value, &start, scanner) != 0)
		result = token_may_use_tables(reading, state.scanbuf + start, value.str);
	scanner_finish(scanner);
	return result || unnamed_may_use_tables(reading);
}

static bool
body_may_use_tables(Reading *reading, Oid function)
{
	HeapTuple row = haul_catalog_lookup(PROCOID, function);
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(row);
	bool isnull;
	bool result = proc->prolang == get_language_oid("plpgsql", true) ?
					  source_may_use_tables(
						  reading, TextDatumGetCString(SysCacheGetAttr(
									   PROCOID, row, Anum_pg_proc_prosrc, &isnull))) :
					  function_counts(reading, function);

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
			body_may_use_tables(&(Reading){0}, trigger->tgfoid))
			return trigger->tgname;
	}
	return NULL;
}

/* An old row that is only in memory may not have its generated columns yet. */
bool
haul_triggers_only_edits(Relation rel, const Trigger *trigger)
{
	Node *condition = trigger->tgqual != NULL ? stringToNode(trigger->tgqual) : NULL;
	TupleDesc desc = RelationGetDescr(rel);
	ListCell *cell;

	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attgenerated)
			return false;
	}
	foreach(cell, pull_var_clause(condition, 0))
	{
		if (lfirst_node(Var, cell)->varattno < 0)
			return false;
	}
	return TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_BEFORE(trigger->tgtype) &&
		   !contain_volatile_functions(condition) &&
		   !haul_rules_may_query_anew(condition) &&
		   !body_may_use_tables(&(Reading){.minds_order = true}, trigger->tgfoid);
}
