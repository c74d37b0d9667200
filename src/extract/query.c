/*
 * query.c
 *		Make a query of what the user named: a table, or the text of one.
 *
 * A table is read through a query too, so that privileges and row security hold.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "parser/scansup.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "extract/query.h"

bool
haul_query_is_name(const char *source)
{
	bool is_quoted = false;
	bool after_word = false;

	for (const char *at = source; *at != '\0'; at++)
	{
		is_quoted ^= *at == '"';
		if (is_quoted)
			continue;
		if (strchr("(*';", *at) != NULL)
			return false;
		if (!scanner_isspace(*at))
			after_word = *at != '.';
		else if (after_word && at[1] != '\0' && at[1] != '.' && !scanner_isspace(at[1]))
			return false;
	}
	return true;
}

static List *
split_name(const char *name)
{
	return textToQualifiedNameList(cstring_to_text(name));
}

char *
haul_query_quote_name(const char *name)
{
	return NameListToQuotedString(split_name(name));
}

/* The rows and columns that COPY takes. */
static void
select_table(HaulQuery *query, const char *name)
{
	Relation rel =
		relation_openrv(makeRangeVarFromNameList(split_name(name)), AccessShareLock);
	char *qualified = haul_catalog_relation_name(RelationGetRelid(rel));
	bool is_partitioned = rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, "SELECT");
	for (int i = 0, count = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (column->attisdropped || column->attgenerated)
			continue;
		appendStringInfo(&text, "%s %s", count > 0 ? "," : "",
						 quote_identifier(NameStr(column->attname)));

		/* Nothing holds a foreign table to its word. */
		if (haul_compat_has_no_null(rel, i) &&
			rel->rd_rel->relkind != RELKIND_FOREIGN_TABLE)
			query->not_null = bms_add_member(query->not_null, count);
		count++;
	}
	appendStringInfo(&text, " FROM %s%s", is_partitioned ? "" : "ONLY ", qualified);
	query->text = text.data;

	if (!is_partitioned &&
		find_inheritance_children(RelationGetRelid(rel), NoLock) != NIL)
		query->note = psprintf(
			"the tables that inherit from %1$s are left out, as by COPY; the query \"TABLE %1$s\" has their rows too",
			qualified);
	relation_close(rel, NoLock);
}

/* Shows an error's position within the text, and not within the call. */
static void
describe_position(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

static void
refuse(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("the source must be a table, or one query that returns rows")));
}

static RawStmt *
parse_one(const char *text)
{
	List *statements = pg_parse_query(text);

	if (list_length(statements) != 1)
		refuse();
	return linitial(statements);
}

HaulQuery *
haul_query_read(const char *source)
{
	HaulQuery *query = palloc0(sizeof(HaulQuery));
	ErrorContextCallback callback = {error_context_stack, describe_position};
	List *trees;

	query->text = source;
	if (haul_query_is_name(source))
		select_table(query, source);

	callback.arg = unconstify(char *, query->text);
	error_context_stack = &callback;
	trees = pg_analyze_and_rewrite_fixedparams(parse_one(query->text), query->text,
											   NULL, 0, NULL);
	error_context_stack = callback.previous;

	if (list_length(trees) != 1)
		refuse();
	query->tree = linitial(trees);
	if (query->tree->commandType != CMD_SELECT && query->tree->returningList == NIL)
		refuse();
	return query;
}
