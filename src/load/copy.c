/*
 * copy.c
 *		Run COPY ... FROM ... (haul, ...) as a load.
 *
 * psql sends data only to a statement that it can see is COPY FROM STDIN, so
 * this is how its users load a file from the client.  The statement is turned
 * into a call of haul.load(), and so needs the same privileges.  COPY without
 * the option is left alone.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "common/names.h"
#include "common/options.h"
#include "load/copy.h"

#define SWITCH_OPTION "haul"

/* Options of the statement that are arguments of the function. */
static const char *const argument_names[] = {"mode",
											 "workers",
											 "max_rejects",
											 "reject_file",
											 "min_rows",
											 "log_mode",
											 "batch_pages",
											 "index_mode",
											 "order_by",
											 "staging",
											 "layout",
											 "map",
											 "filter",
											 "key",
											 "op",
											 "identity",
											 "exception_table",
											 "load_id",
											 "dry_run",
											 NULL};

static ProcessUtility_hook_type next_hook = NULL;

static bool
asks_for_load(const Node *statement)
{
	ListCell *cell;

	if (!IsA(statement, CopyStmt) || !((const CopyStmt *) statement)->is_from)
		return false;
	foreach(cell, ((const CopyStmt *) statement)->options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, SWITCH_OPTION) == 0)
			return defGetBoolean(lfirst(cell));
	}
	return false;
}

static void
append_json_member(StringInfo json, DefElem *option)
{
	ListCell *cell;

	appendStringInfoChar(json, ',');
	escape_json(json, option->defname);
	appendStringInfoChar(json, ':');

	if (option->arg == NULL)
		appendStringInfoString(json, "true");
	else if (strcmp(option->defname, HAUL_COLUMN_OPTIONS) == 0)
		appendStringInfoString(json,
							   TextDatumGetCString(DirectFunctionCall1(
								   json_in, CStringGetDatum(defGetString(option)))));
	else if (!IsA(option->arg, List))
		escape_json(json, defGetString(option));
	else
	{
		foreach(cell, (List *) option->arg)
		{
			appendStringInfoChar(json, foreach_current_index(cell) == 0 ? '[' : ',');
			escape_json(json, strVal(lfirst(cell)));
		}
		appendStringInfoChar(json, ']');
	}
}

/* The names are String nodes. */
static void
append_names(StringInfo call, const char *argument, List *names)
{
	ListCell *cell;

	foreach(cell, names)
	{
		if (foreach_current_index(cell) == 0)
			appendStringInfo(call, ", %s => ARRAY[", argument);
		appendStringInfo(call, "%s%s", quote_literal_cstr(strVal(lfirst(cell))),
						 lnext(names, cell) == NULL ? "]" : ", ");
	}
}

static char *
make_call(const CopyStmt *copy)
{
	StringInfoData call;
	StringInfoData options;
	ListCell *cell;

	initStringInfo(&call);
	appendStringInfo(&call, "SELECT * FROM haul.load(%u::pg_catalog.regclass, %s => %s",
					 RangeVarGetRelid(copy->relation, NoLock, false),
					 copy->is_program ? "program" : "source",
					 quote_literal_cstr(copy->filename ? copy->filename : "stdin"));

	append_names(&call, "columns", copy->attlist);

	/* COPY's defaults; of two equal keys, the later one counts. */
	initStringInfo(&options);
	appendStringInfoString(
		&options,
		"{\"format\":\"text\",\"header\":false,\"empty_rows\":\"skip_blank\"");
	foreach(cell, copy->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		bool is_argument = haul_names_is_among(option->defname, argument_names);

		if (strcmp(option->defname, "on_error") == 0 ||
			strcmp(option->defname, "reject_limit") == 0)
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("COPY with the option \"haul\" cannot have the option \"%s\"",
						option->defname),
				 errhint("Set bad records aside with the option \"max_rejects\".")));
		else if (is_argument && option->arg != NULL && IsA(option->arg, List))
			append_names(&call, option->defname, (List *) option->arg);
		else if (is_argument)
			appendStringInfo(&call, ", %s => %s", option->defname,
							 quote_literal_cstr(
								 option->arg == NULL ? "true" : defGetString(option)));
		else if (strcmp(option->defname, SWITCH_OPTION) != 0)
			append_json_member(&options, option);
	}
	appendStringInfoChar(&options, '}');

	appendStringInfo(&call, ", options => %s)", quote_literal_cstr(options.data));
	return call.data;
}

static char *
result_field(const char *name)
{
	return SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc,
						SPI_fnumber(SPI_tuptable->tupdesc, name));
}

static void
run_as_load(const CopyStmt *copy, QueryCompletion *completion)
{
	const char *note;
	Portal cursor;

	if (copy->whereClause != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("COPY with the option \"haul\" cannot have a WHERE clause"),
				 errhint("Give the condition as the option \"filter\".")));

	SPI_connect();

	/* Through a cursor, so that errors do not quote a statement that nobody wrote. */
	cursor =
		SPI_cursor_open_with_args(NULL, make_call(copy), 0, NULL, NULL, NULL, false, 0);
	SPI_cursor_fetch(cursor, true, 1);
	SPI_cursor_close(cursor);
	if (SPI_processed != 1)
		elog(ERROR, "haul.load() returned no result");

	/* The command tag has room for only one number. */
	note = result_field("note");
	if (note != NULL ||
		strcmp(result_field("rows_read"), result_field("rows_loaded")) != 0)
		ereport(NOTICE,
				(errmsg("run %s: %s read, %s loaded, %s rejected, %s filtered",
						result_field("run_id"), result_field("rows_read"),
						result_field("rows_loaded"), result_field("rows_rejected"),
						result_field("rows_filtered")),
				 note != NULL ? errdetail_internal("%s", note) : 0));

	if (completion != NULL)
		SetQueryCompletion(completion, CMDTAG_COPY,
						   strtou64(result_field("rows_loaded"), NULL, 10));
	SPI_finish();
}

static void
process_utility(PlannedStmt *statement, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	if (asks_for_load(statement->utilityStmt))
		run_as_load((CopyStmt *) statement->utilityStmt, completion);
	else
		(next_hook != NULL ? next_hook : standard_ProcessUtility)(
			statement, query, read_only_tree, context, parameters, environment,
			destination, completion);
}

void
haul_copy_install_hook(void)
{
	next_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

PG_FUNCTION_INFO_V1(haul_enable_copy);

/* Any call loads the library, which installs the hook; LOAD is for superusers. */
Datum
haul_enable_copy(PG_FUNCTION_ARGS)
{
	PG_RETURN_VOID();
}
