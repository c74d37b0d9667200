/*
 * ranges.c
 *		Divide a query that reads one table of another server by ranges of its blocks.
 *
 * Only the text can be changed, so it must be SELECT, FROM and WHERE alone, and the
 * other server's plan must be a plain scan.  The connections' transactions share a
 * snapshot but not a clock, so nothing in it may tell the time.
 */
#include "postgres.h"

#include <ctype.h>

#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "parser/scanner.h"
#include "storage/block.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "common/guard.h"
#include "common/settings.h"
#include "transfer/ranges.h"

/* The first release that scans a range of blocks without the rest. */
#define FIRST_WITH_RANGE_SCANS 140000

#define CHUNKS_PER_RANGE 32

/* The table and all that inherit from it, as "c". */
#define FAMILY                                                                          \
	"WITH RECURSIVE family (oid) AS (SELECT %s::pg_catalog.regclass::pg_catalog.oid "   \
	"UNION SELECT inhrelid FROM pg_catalog.pg_inherits, family WHERE inhparent = oid) " \
	"SELECT %s FROM family JOIN pg_catalog.pg_class c USING (oid)"

/*
 * The server's own stable functions go by their arguments and settings, but for these.
 */
#define COULD_ANY_DIFFER                                                                  \
	"SELECT true FROM pg_catalog.pg_proc WHERE proname IN (''%s) AND provolatile <> 'i' " \
	"AND (provolatile = 'v' OR oid >= 16384 OR pronargs = 0 OR proname = 'age')"

typedef struct Parse
{
	const char *text;
	RawStmt *statement; /* NULL unless it is one SELECT */
} Parse;

static void
parse(void *argument)
{
	Parse *work = argument;
	List *statements = raw_parser(work->text, RAW_PARSE_DEFAULT);

	if (list_length(statements) == 1 &&
		IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		work->statement = linitial(statements);
}

/* The other server may know syntax that this one does not. */
static RawStmt *
try_parsing(const char *text)
{
	Parse work = {text};

	return haul_guard_run_pure(parse, &work) == NULL ? work.statement : NULL;
}

/* Only by its words, since it need not be a statement that this server can parse. */
static void
trim_semicolons(void *argument)
{
	const char **text = argument;
	core_yy_extra_type extra;
	core_yyscan_t scanner =
		scanner_init(*text, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	YYLTYPE place;
	bool has_begun = false;
	int start = 0;
	int end = -1;

	for (int token; (token = core_yylex(&value, &place, scanner)) != 0;)
	{
		if (token != ';')
		{
			has_begun = true;
			end = -1;
		}
		else if (!has_begun)
			start = place + 1;
		else if (end < 0)
			end = place;
	}
	scanner_finish(scanner);
	*text = end < 0 ? *text + start : pnstrdup(*text + start, end - start);
}

/* Where it cannot be read here, the other server is to say what is wrong. */
const char *
haul_ranges_bare_query(const char *query)
{
	haul_guard_run_pure(trim_semicolons, &query);
	return query;
}

static bool
may_tell_time(const char *literal)
{
	static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
	char *folded = asc_tolower(literal, strlen(literal));

	for (size_t i = 0; i < lengthof(words); i++)
	{
		for (const char *at = folded; (at = strstr(at, words[i])) != NULL; at++)
		{
			if ((at == folded || !islower((unsigned char) at[-1])) &&
				!islower((unsigned char) at[strlen(words[i])]))
				return true;
		}
	}
	return false;
}

/* It lists the functions' names as literals, for the other server to judge. */
static bool
could_differ(Node *node, void *functions)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) || IsA(node, SQLValueFunction) ||
		(IsA(node, A_Const) && IsA(&castNode(A_Const, node)->val, String) &&
		 may_tell_time(strVal(&castNode(A_Const, node)->val))))
		return true;
	if (IsA(node, FuncCall))
		appendStringInfo(
			functions, ", %s",
			quote_literal_cstr(strVal(llast(castNode(FuncCall, node)->funcname))));
	return raw_expression_tree_walker(node, could_differ, functions);
}

static bool
is_plain_select(const SelectStmt *select)
{
	SelectStmt plain = {.type = T_SelectStmt,
						.targetList = select->targetList,
						.fromClause = select->fromClause,
						.whereClause = select->whereClause};

	return list_length(select->fromClause) == 1 &&
		   IsA(linitial(select->fromClause), RangeVar) && equal(&plain, select);
}

/*
 * The text is parsed again, to be sure that the condition is still whole.  Else NULL.
 */
static char *
open_condition(const char *query, const SelectStmt *select)
{
	int start = Max(exprLocation(select->whereClause), 0);
	char *text = select->whereClause == NULL ?
					 psprintf("%s\nWHERE (true) IS TRUE", query) :
					 psprintf("%.*s(%s\n) IS TRUE", start, query, query + start);
	RawStmt *parsed = try_parsing(text);
	const Node *condition =
		parsed != NULL ? castNode(SelectStmt, parsed->stmt)->whereClause : NULL;

	if (condition == NULL || !IsA(condition, BooleanTest) ||
		(select->whereClause != NULL &&
		 !equal(((const BooleanTest *) condition)->arg, select->whereClause)))
		return NULL;
	return text;
}

static bool
is_true(HaulRemote *remote, const char *query)
{
	const char *value = haul_remote_value(remote, query);

	return value != NULL && strcmp(value, "t") == 0;
}

/* Returns the reason why not, or NULL. */
static const char *
ask_if_divisible(HaulRemote *remote, const char *table, const char *functions)
{
	char *literal = quote_literal_cstr(table);

	if (haul_remote_version(remote) < FIRST_WITH_RANGE_SCANS)
		return "that server is older than PostgreSQL 14";
	if (!is_true(
			remote,
			psprintf(
				FAMILY, literal,
				"pg_catalog.bool_and(relkind = 'p' OR relkind = 'r' AND relam = 2)")))
		return "its rows are not all in ordinary tables";
	if (!is_true(remote,
				 psprintf("SELECT pg_catalog.has_table_privilege(%1$s, 'SELECT') "
						  "AND NOT pg_catalog.row_security_active(%1$s)",
						  literal)))
		return "the role may read only some of the table";
	if (functions[0] != '\0' && is_true(remote, psprintf(COULD_ANY_DIFFER, functions)))
		return "it calls a function that is volatile, or could tell the time";
	return NULL;
}

HaulRanges
haul_ranges_consider(HaulRemote *remote, const char *query)
{
	RawStmt *statement = try_parsing(query);
	HaulRanges ranges = {query, .count = 1,
						 .reason =
							 "it does more than select from and filter one table"};
	const SelectStmt *select;
	const RangeVar *relation;
	StringInfoData functions;
	char *table;

	if (statement == NULL)
		return ranges;
	select = castNode(SelectStmt, statement->stmt);
	if (!is_plain_select(select))
		return ranges;

	relation = linitial(select->fromClause);
	table = quote_qualified_identifier(relation->schemaname, relation->relname);
	if (select->whereClause == NULL && exprLocation((Node *) select->targetList) < 0)
		ranges.query =
			psprintf("SELECT %s FROM %s%s", select->targetList != NIL ? "*" : "",
					 relation->inh ? "" : "ONLY ", table);

	initStringInfo(&functions);
	if (could_differ((Node *) list_make2(select->targetList, select->whereClause),
					 &functions))
		ranges.reason = "it has a subquery, or could tell the time";
	else if ((ranges.filtered = open_condition(ranges.query, select)) != NULL)
		ranges.reason = ask_if_divisible(remote, table, functions.data);
	ranges.table = ranges.reason == NULL ? table : NULL;
	return ranges;
}

/* An index would be searched again for each range, and an aggregate be wrong. */
static bool
is_plain_scan(HaulRemote *remote, const char *query)
{
	static const char *const plain[] = {"Seq Scan\"", "Append\"", "Result\"",
										"ProjectSet\""};
	const char *key = "\"Node Type\": \"";
	const char *at = haul_remote_value(
		remote, psprintf("EXPLAIN (FORMAT JSON, COSTS OFF) %s", query));

	while ((at = strstr(at, key)) != NULL)
	{
		bool is_plain = false;

		at += strlen(key);
		for (size_t i = 0; i < lengthof(plain); i++)
			is_plain |= strncmp(at, plain[i], strlen(plain[i])) == 0;
		if (!is_plain)
			return false;
	}
	return true;
}

/*
 * No lock of ours keeps out a new partition or child, of which only later ranges would
 * be read.  For a table that has none, ONLY does that without a test of each row.
 */
static void
pin_members(HaulRanges *ranges, const char *members)
{
	const char *text = ranges->filtered;
	const RangeVar *relation =
		linitial(castNode(SelectStmt, try_parsing(text)->stmt)->fromClause);
	char *alone = psprintf("%.*s %s%s", relation->location, text,
						   relation->inh ? "ONLY " : "", text + relation->location);

	ranges->filtered =
		strchr(members, ',') == NULL && try_parsing(alone) != NULL ?
			alone :
			psprintf("%s AND tableoid = ANY (%s)", text, quote_literal_cstr(members));
}

/*
 * A range takes those blocks of every partition, since a query must go through the
 * parent.
 */
void
haul_ranges_measure(HaulRanges *ranges, HaulRemote *remote)
{
	const PGresult *sizes = haul_remote_run(
		remote,
		psprintf(
			FAMILY, quote_literal_cstr(ranges->table),
			"pg_catalog.max(pg_catalog.pg_relation_size(oid)) / pg_catalog.current_setting('block_size')::int, "
			"pg_catalog.sum(pg_catalog.pg_table_size(oid))::bigint, pg_catalog.array_agg(oid)"));
	int64 blocks = pg_strtoint64(PQgetvalue(sizes, 0, 0));
	int64 bytes = pg_strtoint64(PQgetvalue(sizes, 0, 1));

	if (blocks == 0 || bytes < (int64) haul_min_parallel_input * 1024)
		return;
	pin_members(ranges, PQgetvalue(sizes, 0, 2));
	haul_remote_run(remote, "SET LOCAL max_parallel_workers_per_gather = 0");
	if (!is_plain_scan(remote, ranges->query))
	{
		haul_remote_run(remote, "RESET max_parallel_workers_per_gather");
		ranges->reason = "that server's plan for it is not a scan of the whole table";
		return;
	}
	ranges->step = Max(blocks * CHUNKS_PER_RANGE * haul_chunk_size / bytes, 1);
	ranges->count = (blocks + ranges->step - 1) / ranges->step;
}

char *
haul_ranges_query(const HaulRanges *ranges, int64 number)
{
	if (ranges->count == 1)
		return pstrdup(ranges->query);
	return psprintf("%s AND ctid >= '(" INT64_FORMAT ",0)' AND ctid < '(" INT64_FORMAT
					",0)'",
					ranges->filtered, number * ranges->step,
					Min((number + 1) * ranges->step, (int64) InvalidBlockNumber));
}
