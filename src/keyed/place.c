/*
 * place.c
 *		Find, insert, update and delete many rows with each statement.
 *
 * The rows are a VALUES list, which Citus passes on whole.  postgres_fdw would not, so
 * for one of its shards the statement goes straight to that server.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/statement.h"
#include "keyed/place.h"
#include "shard/commit.h"
#include "store/rules.h"
#include "value/print.h"

#define MAX_STATEMENT_SIZE (4 * 1024 * 1024)
#define ROWS_PER_FETCH 1000

struct HaulRowPlace
{
	TupleDesc desc;
	int leaf;
	HaulShard *shard; /* NULL if statements run here */
	Oid user;		  /* who runs them then */
	const char *name;
	Bitmapset *present; /* the columns that are not dropped */
	Bitmapset *stored;	/* nor generated */

	/* For each column. */
	const char **names;
	char **casts;
	HaulPrinter **printers;
};

/* The list "v" has the columns n, and then k, o and c with those of these sets. */
typedef struct Statement
{
	HaulRowPlace *place;
	const char *head;
	const char *tail; /* NULL for an INSERT, whose list has only the new values */
	const Bitmapset *key;
	const Bitmapset *old;
	const Bitmapset *new;

	List *fates;
	bool finds;
	HaulRowFate *found_twice;
} Statement;

HaulRowPlace *
haul_place_open(const HaulRowTable *table, Oid relid, int leaf, bool is_reviewed)
{
	HaulRowPlace *place = palloc(sizeof(HaulRowPlace));
	Relation rel = table_open(relid, NoLock);
	int count = table->desc->natts;

	*place = (HaulRowPlace){table->desc, leaf, .names = palloc0(sizeof(char *) * count),
							.casts = palloc0(sizeof(char *) * count),
							.printers = palloc0(sizeof(HaulPrinter *) * count)};
	if (haul_shard_is_plain(rel, table->rel) &&
		(is_reviewed || !haul_rules_any_trigger_fires(rel, TRIGGER_TYPE_ROW)))
		place->shard = haul_shard_describe(relid, table->desc, GetUserId());
	place->user = is_reviewed ? rel->rd_rel->relowner : GetUserId();
	place->name =
		place->shard != NULL ? place->shard->name : haul_catalog_relation_name(relid);
	table_close(rel, NoLock);

	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(table->desc, i);

		if (column->attisdropped)
			continue;
		place->present = bms_add_member(place->present, i);
		if (!column->attgenerated)
			place->stored = bms_add_member(place->stored, i);
		place->printers[i] = haul_printer_create(column->atttypid);
		place->names[i] = place->shard != NULL ?
							  place->shard->columns[i] :
							  quote_identifier(NameStr(column->attname));
		place->casts[i] =
			place->shard != NULL ?
				"" :
				psprintf("::%s", format_type_extended(getBaseType(column->atttypid), -1,
													  FORMAT_TYPE_TYPEMOD_GIVEN |
														  FORMAT_TYPE_FORCE_QUALIFY));
	}
	return place;
}

/* As "t.a, t.b". */
static char *
list_columns(const HaulRowPlace *place, const Bitmapset *columns, const char *prefix,
			 bool casts)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		appendStringInfo(&list, "%s%s%s%s", list.len > 0 ? ", " : "", prefix,
						 place->names[i], casts ? place->casts[i] : "");
	return list.data;
}

/* As ", k0, k1". */
static char *
list_aliases(const Bitmapset *columns, const char *prefix)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		appendStringInfo(&list, ", %s%d", prefix, i);
	return list.data;
}

static char *
write_match(const HaulRowPlace *place, const Bitmapset *key, const List *fates)
{
	const HaulRowFate *first = linitial(fates);
	StringInfoData clause;

	initStringInfo(&clause);
	appendStringInfoString(&clause, "v.n >= 0");
	for (int i = -1; (i = bms_next_member(key, i)) >= 0;)
	{
		Oid type = TupleDescAttr(place->desc, i)->atttypid;
		char *column = psprintf("t.%s", place->names[i]);

		appendStringInfoString(&clause, " AND ");
		if (first->key.isnull[i])
			appendStringInfo(&clause, "%s IS NULL", column);
		else
			generate_operator_clause(&clause, column, type,
									 haul_rows_equality(place->desc, i),
									 psprintf("v.k%d", i), type);
	}
	return clause.data;
}

static void
add_values(StringInfo text, const HaulRowPlace *place, const Bitmapset *columns,
		   HaulRow row)
{
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		HaulField value = {0};

		if (!row.isnull[i])
			value = haul_printer_text(place->printers[i], row.values[i]);
		if (text->data[text->len - 1] != '(')
			appendStringInfoChar(text, ',');
		appendStringInfoString(
			text, row.isnull[i] ? "NULL" :
								  quote_literal_cstr(pnstrdup(value.data, value.len)));
		appendStringInfoString(text, place->casts[i]);
	}
}

/* A shard's types may have other names, so a row that matches none gives them. */
static void
add_types(StringInfo text, const Statement *statement)
{
	const HaulRowPlace *place = statement->place;
	char *prefix = psprintf("(NULL::%s).", place->name);

	appendStringInfo(text, "(-1, %s%s%s),",
					 list_columns(place, statement->key, prefix, false),
					 statement->new != NULL ? ", " : "",
					 list_columns(place, statement->new, prefix, false));
}

/* It takes the fates from *next on, for as long as there is room. */
static char *
write_statement(const Statement *statement, int *next)
{
	const HaulRowPlace *place = statement->place;
	bool joins = statement->tail != NULL;
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%s %sVALUES ", statement->head, joins ? "(" : "");
	if (joins && place->shard != NULL)
		add_types(&text, statement);

	do
	{
		const HaulRowFate *fate = list_nth(statement->fates, *next);

		CHECK_FOR_INTERRUPTS();
		appendStringInfoChar(&text, '(');
		if (joins)
			appendStringInfo(&text, "%d", *next);
		add_values(&text, place, statement->key, fate->key);
		add_values(&text, place, statement->old, fate->old);
		add_values(&text, place, statement->new, fate->new);
		appendStringInfoString(&text, "),");
	} while (++*next < list_length(statement->fates) && text.len < MAX_STATEMENT_SIZE);
	text.data[--text.len] = '\0';

	if (joins)
		appendStringInfo(&text, ") AS v (n%s%s%s) WHERE %s",
						 list_aliases(statement->key, "k"),
						 list_aliases(statement->old, "o"),
						 list_aliases(statement->new, "c"), statement->tail);
	return text.data;
}

/* Returns the row to fill in. */
static HaulRow
note_found(Statement *statement, int number)
{
	HaulRowFate *fate = list_nth(statement->fates, number);

	if (fate->old.values != NULL)
		statement->found_twice = fate;
	fate->leaf = statement->place->leaf;
	return fate->old = haul_rows_null_row(statement->place->desc);
}

static void
take_remote_rows(Statement *statement, const PGresult *result)
{
	const HaulRowPlace *place = statement->place;
	AttInMetadata *input = TupleDescGetAttInMetadata(place->desc);

	for (int number = 0; number < PQntuples(result); number++)
	{
		HaulRow row =
			note_found(statement, pg_strtoint32(PQgetvalue(result, number, 0)));

		for (int i = -1, field = 1; (i = bms_next_member(place->present, i)) >= 0;
			 field++)
		{
			row.isnull[i] = PQgetisnull(result, number, field);
			if (!row.isnull[i])
				row.values[i] = InputFunctionCall(
					&input->attinfuncs[i], PQgetvalue(result, number, field),
					input->attioparams[i], input->atttypmods[i]);
		}
	}
}

/* The result has the columns that are not dropped, from the given field on. */
static void
read_result(TupleDesc desc, HeapTuple tuple, TupleDesc result, int field, HaulRow row)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			row.values[i] = heap_getattr(tuple, field++, result, &row.isnull[i]);
	}
}

static void
take_local_rows(Statement *statement)
{
	for (uint64 number = 0; number < SPI_processed; number++)
	{
		HeapTuple tuple = heap_copytuple(SPI_tuptable->vals[number]);
		bool isnull;
		Datum first = heap_getattr(tuple, 1, SPI_tuptable->tupdesc, &isnull);

		read_result(statement->place->desc, tuple, SPI_tuptable->tupdesc, 2,
					note_found(statement, DatumGetInt32(first)));
	}
}

/* Returns how many rows it met.  Those that it finds go to "keep". */
static int64
run_here(Statement *statement, const char *text, MemoryContext keep)
{
	HaulSavedRole caller = haul_statement_become_if_other(statement->place->user);
	int64 count;

	SPI_connect();
	if (SPI_execute(text, false, 0) < 0)
		elog(ERROR, "could not run a statement on %s", statement->place->name);
	count = (int64) SPI_processed;
	MemoryContextSwitchTo(keep);
	if (statement->finds)
		take_local_rows(statement);
	SPI_finish();
	haul_statement_revert(caller);
	return count;
}

static int64
run_there(Statement *statement, const char *text, MemoryContext keep)
{
	const PGresult *result =
		haul_remote_run(haul_commit_connect(statement->place->shard), text);

	MemoryContextSwitchTo(keep);
	if (statement->finds)
		take_remote_rows(statement, result);
	return pg_strtoint64(PQcmdTuples(unconstify(PGresult *, result)));
}

static int64
run(Statement *statement)
{
	MemoryContext keep = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(keep, "pg_haul statement", ALLOCSET_DEFAULT_SIZES);
	int64 count = 0;

	for (int next = 0; next < list_length(statement->fates);)
	{
		MemoryContextSwitchTo(scratch);
		count += (statement->place->shard != NULL ? run_there : run_here)(
			statement, write_statement(statement, &next), keep);
		MemoryContextSwitchTo(keep);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return count;
}

HaulRowFate *
haul_place_find(HaulRowPlace *place, const Bitmapset *key, List *fates)
{
	Statement statement = {place,
						   psprintf("SELECT v.n, %s FROM %s AS t,",
									list_columns(place, place->present, "t.", false),
									place->name),
						   write_match(place, key, fates),
						   key,
						   .fates = fates,
						   .finds = true};

	run(&statement);
	return statement.found_twice;
}

void
haul_place_insert(HaulRowPlace *place, List *fates)
{
	run(&(Statement){place,
					 psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE",
							  place->name,
							  list_columns(place, place->stored, "", false)),
					 .new = place->stored, .fates = fates});
}

void
haul_place_delete(HaulRowPlace *place, const Bitmapset *key, List *fates)
{
	run(&(Statement){place, psprintf("DELETE FROM %s AS t USING", place->name),
					 write_match(place, key, fates), key, .fates = fates});
}

static Bitmapset *
changed_columns(const HaulRowPlace *place, List *fates)
{
	Bitmapset *changed = NULL;
	ListCell *cell;

	for (int i = -1; (i = bms_next_member(place->stored, i)) >= 0;)
	{
		foreach(cell, fates)
		{
			const HaulRowFate *fate = lfirst(cell);

			if (!haul_rows_is_same(place->desc, i, fate->old, fate->new))
			{
				changed = bms_add_member(changed, i);
				break;
			}
		}
	}
	return changed;
}

/*
 * No row has been locked since it was read.  A shard's transaction is REPEATABLE READ,
 * and so fails by itself if another has come between.  Here the old values must match.
 */
void
haul_place_update(HaulRowPlace *place, const Bitmapset *key, List *fates)
{
	Bitmapset *changed = changed_columns(place, fates);
	Statement statement = {place, .tail = write_match(place, key, fates), .key = key,
						   .new = changed, .fates = fates};
	StringInfoData assignments;

	initStringInfo(&assignments);
	for (int i = -1; (i = bms_next_member(changed, i)) >= 0;)
		appendStringInfo(&assignments, "%s%s = v.c%d", assignments.len > 0 ? ", " : "",
						 place->names[i], i);
	statement.head =
		psprintf("UPDATE %s AS t SET %s FROM", place->name, assignments.data);

	if (place->shard == NULL)
	{
		statement.old = changed;
		statement.tail = psprintf(
			"%s AND pg_catalog.record_image_eq(ROW(0, %s), ROW(0%s))", statement.tail,
			list_columns(place, changed, "t.", true), list_aliases(changed, "v.o"));
	}
	if (run(&statement) < list_length(fates))
		ereport(
			ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("a row of %s could not be updated as it was read", place->name),
			 errdetail(
				 "Another session has changed it since, or a trigger kept it as it was.")));
}

bool
haul_place_scan(Relation rel, bool (*take)(void *argument, HaulRow row), void *argument)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul rows",
												  ALLOCSET_DEFAULT_SIZES);
	HaulRow row = haul_rows_null_row(RelationGetDescr(rel));
	bool goes_on = true;
	Portal cursor;

	SPI_connect();
	cursor = SPI_cursor_open_with_args(
		NULL,
		psprintf("SELECT * FROM %s", haul_catalog_relation_name(RelationGetRelid(rel))),
		0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
	for (uint64 count = 1; goes_on && count > 0;)
	{
		SPITupleTable *result;

		SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
		result = SPI_tuptable;
		count = SPI_processed;
		MemoryContextSwitchTo(scratch);
		for (uint64 i = 0; goes_on && i < count; i++)
		{
			read_result(RelationGetDescr(rel), result->vals[i], result->tupdesc, 1,
						row);
			goes_on = take(argument, row);
		}
		SPI_freetuptable(result);
		MemoryContextReset(scratch);
	}
	SPI_cursor_close(cursor);
	SPI_finish();
	MemoryContextDelete(scratch);
	return !goes_on;
}
