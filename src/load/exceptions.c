/*
 * exceptions.c
 *		Put what can be read of each reject in a table of the user's.
 *
 * The record is read again, a value at a time and with no rule of the target's applied.
 * A value that cannot be made is NULL.  The rows go in by one INSERT, as the user.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "common/catalog.h"
#include "common/guard.h"
#include "common/statement.h"
#include "load/exceptions.h"

#define ROWS_NAME "pg_haul_exceptions"

/* These follow the target's columns. */
static const struct
{
	const char *name;
	Oid type;
} reasons[] = {{"haul_error", TEXTOID},		 {"haul_sqlstate", TEXTOID},
			   {"haul_constraint", TEXTOID}, {"haul_file", TEXTOID},
			   {"haul_line", INT8OID},		 {"haul_load_id", TEXTOID},
			   {"haul_run_id", INT8OID}};

#define NREASONS ((int) lengthof(reasons))

/* One of the work row. */
typedef struct Column
{
	bool can_be_read;
	HaulDecoder decoder;
	HaulInput *input; /* made when a field first goes to it */
	ExprState *map;
	Bitmapset *map_reads; /* as pull_varattnos() gives them */
} Column;

struct HaulExceptions
{
	Oid relid;
	const char *load_id;
	TupleDesc desc; /* the target's columns, dropped ones too, and the reasons */
	Tuplestorestate *rows;

	const HaulStore *store;
	Column *columns;
	ExprContext *context;
	HaulRecord record;
	int current;		/* the column that is being made */
	int field;			/* and its field */
	Bitmapset *is_made; /* numbered as map_reads */
};

static TupleDesc
describe_rows(Oid target)
{
	Relation rel = relation_open(target, AccessShareLock);
	int natts = RelationGetNumberOfAttributes(rel);
	TupleDesc desc = CreateTemplateTupleDesc(natts + NREASONS);

	for (int i = 0; i < natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);
		int32 typmod = column->atttypmod;
		Oid type = column->attisdropped ?
					   BOOLOID :
					   getBaseTypeAndTypmod(column->atttypid, &typmod);

		TupleDescInitEntry(desc, (AttrNumber) (i + 1),
						   column->attisdropped ? NULL : NameStr(column->attname), type,
						   typmod, 0);
	}
	for (int i = 0; i < NREASONS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (natts + i + 1), reasons[i].name,
						   reasons[i].type, -1, 0);

	/* Two loads that kept it would deadlock on their way to a stronger lock. */
	relation_close(rel, AccessShareLock);
	return desc;
}

static void
create_table(const char *name, TupleDesc desc)
{
	StringInfoData columns;

	initStringInfo(&columns);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (NameStr(column->attname)[0] != '\0')
			appendStringInfo(
				&columns, "%s%s %s", columns.len > 0 ? ", " : "",
				quote_identifier(NameStr(column->attname)),
				format_type_with_typemod(column->atttypid, column->atttypmod));
	}
	haul_statement_run(psprintf("CREATE TABLE %s (%s)", name, columns.data));
}

static Oid
find_or_create_table(const char *name, TupleDesc desc)
{
	List *parts = textToQualifiedNameList(cstring_to_text(name));
	RangeVar *table = makeRangeVarFromNameList(parts);

	/* Loads of several partitions may all find it missing. */
	if (!OidIsValid(RangeVarGetRelid(table, NoLock, true)))
		haul_catalog_lock_name("reject_log", table->relname);
	if (!OidIsValid(RangeVarGetRelid(table, NoLock, true)))
		create_table(NameListToQuotedString(parts), desc);
	return RangeVarGetRelid(table, AccessShareLock, false);
}

/* The table may lack a column that the target has gained since. */
static char *
write_insert(const HaulExceptions *exceptions)
{
	char *table = haul_catalog_relation_name(exceptions->relid);
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < exceptions->desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(exceptions->desc, i)->attname);

		if (get_attnum(exceptions->relid, name) != InvalidAttrNumber)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
							 quote_identifier(name));
		else if (i >= exceptions->desc->natts - NREASONS)
			ereport(
				ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("%s is not an exception table, since it has no column \"%s\"",
						table, name),
				 errhint(
					 "Name a table that does not exist yet, and the load creates it.")));
	}
	return psprintf("INSERT INTO %s (%s) SELECT %s FROM " ROWS_NAME, table, names.data,
					names.data);
}

/* With "explains", it only checks the statement and the rights to it. */
static void
insert_rows(const HaulExceptions *exceptions, bool explains)
{
	char *insert =
		psprintf("%s%s", explains ? "EXPLAIN " : "", write_insert(exceptions));
	EphemeralNamedRelationData rows = {{.name = ROWS_NAME,
										.tupdesc = exceptions->desc,
										.enrtype = ENR_NAMED_TUPLESTORE},
									   exceptions->rows};

	SPI_connect();
	SPI_register_relation(&rows);
	if (SPI_execute(insert, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", insert);
	SPI_finish();
}

HaulExceptions *
haul_exceptions_begin(const char *name, Oid target, const char *load_id)
{
	HaulExceptions *exceptions = palloc0(sizeof(HaulExceptions));

	exceptions->load_id = load_id;
	exceptions->desc = describe_rows(target);
	exceptions->relid = find_or_create_table(name, exceptions->desc);
	exceptions->rows = tuplestore_begin_heap(false, false, work_mem);
	insert_rows(exceptions, true);
	return exceptions;
}

static void
require_same_columns(const HaulExceptions *exceptions, const HaulTarget *target)
{
	if (!equalTupleDescs(exceptions->desc,
						 describe_rows(RelationGetRelid(target->rel))))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("the columns of %s changed while the load waited for it",
							   target->name)));
}

void
haul_exceptions_attach(HaulExceptions *exceptions, const HaulStore *store)
{
	const HaulShaping *shaping = store->shaping;

	require_same_columns(exceptions, store->target);
	exceptions->store = store;
	exceptions->columns = palloc0(sizeof(Column) * shaping->desc->natts);
	exceptions->context = CreateStandaloneExprContext();
	exceptions->context->ecxt_scantuple =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(shaping->desc, &TTSOpsVirtual));

	for (int i = 0; i < shaping->desc->natts; i++)
	{
		Column *column = &exceptions->columns[i];
		Node *map = (Node *) shaping->columns[i].value;

		/* Nothing is done a second time that has an effect, or opens a file. */
		column->can_be_read =
			!store->formats[i].makes_large_object && store->formats[i].lob_dir == NULL;
		if (map == NULL || contain_volatile_functions(map))
			continue;
		column->map = ExecInitExpr((Expr *) map, NULL);
		pull_varattnos(map, 1, &column->map_reads);
	}
}

static void
prepare_input(HaulExceptions *exceptions, int index)
{
	MemoryContext old_context =
		MemoryContextSwitchTo(exceptions->context->ecxt_per_query_memory);
	const HaulStore *store = exceptions->store;
	Form_pg_attribute attribute = TupleDescAttr(store->shaping->desc, index);
	Column *column = &exceptions->columns[index];
	int32 typmod = attribute->atttypmod;
	Oid type = getBaseTypeAndTypmod(attribute->atttypid, &typmod);

	column->input = palloc(sizeof(HaulInput));
	haul_decoder_init(&column->decoder, store->position->dialect,
					  &store->formats[index]);
	haul_input_init(column->input, &store->formats[index], type, typmod);
	MemoryContextSwitchTo(old_context);
}

static void
set_value(HaulExceptions *exceptions, Datum value, bool isnull)
{
	exceptions->context->ecxt_scantuple->tts_values[exceptions->current] = value;
	exceptions->context->ecxt_scantuple->tts_isnull[exceptions->current] = isnull;
	exceptions->is_made =
		bms_add_member(exceptions->is_made,
					   exceptions->current + 1 - FirstLowInvalidHeapAttributeNumber);
}

static void
read_field(void *arg)
{
	HaulExceptions *exceptions = arg;
	Column *column = &exceptions->columns[exceptions->current];
	HaulField field = exceptions->record.fields[exceptions->field];
	HaulFieldMeaning meaning = haul_field_decode(&column->decoder, &field);

	if (meaning == HAUL_FIELD_VALUE)
		set_value(exceptions, haul_input_call(column->input, &field), false);
	else if (meaning == HAUL_FIELD_NULL)
		set_value(exceptions, (Datum) 0, true);
}

static void
apply_map(void *arg)
{
	HaulExceptions *exceptions = arg;
	bool isnull;
	Datum value = ExecEvalExpr(exceptions->columns[exceptions->current].map,
							   exceptions->context, &isnull);

	set_value(exceptions, value, isnull);
}

/* Any error stays in the memory of the row. */
static void
make_values(HaulExceptions *exceptions)
{
	const HaulStore *store = exceptions->store;
	const HaulLayout *layout = store->layouts[store->position->source];
	HaulRecord *record = &exceptions->record;

	*record = (HaulRecord){.fields = palloc(sizeof(HaulField) * layout->nfields),
						   .max_fields = layout->nfields};
	haul_position_split(store->position, record);
	ExecStoreAllNullTuple(exceptions->context->ecxt_scantuple);
	exceptions->is_made = NULL;

	for (int i = 0;
		 record->fault == HAUL_FAULT_NONE && i < Min(record->nfields, layout->nfields);
		 i++)
	{
		exceptions->field = i;
		exceptions->current = layout->columns[i] - 1;
		if (exceptions->current < 0 ||
			!exceptions->columns[exceptions->current].can_be_read)
			continue;
		if (exceptions->columns[exceptions->current].input == NULL)
			prepare_input(exceptions, exceptions->current);
		haul_guard_run(read_field, exceptions);
	}

	exceptions->current = store->shaping->record_column - 1;
	if (exceptions->current >= 0)
		set_value(exceptions, haul_shaping_record_value(record), false);
	exceptions->current = store->shaping->doubt_column - 1;
	if (exceptions->current >= 0)
	{
		HaulDialect dialect = *store->position->dialect;

		/* The record may be of an earlier source. */
		haul_dialect_separate(&dialect, layout->separation);
		set_value(exceptions, BoolGetDatum(haul_dialect_doubts_point(&dialect)), false);
	}

	for (int i = 0; i < store->shaping->nstored; i++)
	{
		exceptions->current = i;
		if (exceptions->columns[i].map != NULL &&
			bms_is_subset(exceptions->columns[i].map_reads, exceptions->is_made))
			haul_guard_run(apply_map, exceptions);
	}
}

void
haul_exceptions_add(HaulExceptions *exceptions, const HaulRejectEntry *entry)
{
	MemoryContext old_context =
		MemoryContextSwitchTo(exceptions->context->ecxt_per_tuple_memory);
	const TupleTableSlot *work = exceptions->context->ecxt_scantuple;
	int nstored = exceptions->store->shaping->nstored;
	Datum *values = palloc(sizeof(Datum) * exceptions->desc->natts);
	bool *isnull = palloc(sizeof(bool) * exceptions->desc->natts);
	Datum own[NREASONS] = {
		haul_catalog_text(entry->error->message),
		haul_catalog_text(unpack_sql_state(entry->error->sqlerrcode)),
		haul_catalog_text(entry->error->constraint_name),
		haul_catalog_text(entry->file),
		Int64GetDatum(entry->line),
		haul_catalog_text(exceptions->load_id),
		Int64GetDatum(entry->run_id)};

	make_values(exceptions);
	memcpy(values, work->tts_values, sizeof(Datum) * nstored);
	memcpy(isnull, work->tts_isnull, sizeof(bool) * nstored);
	for (int i = 0; i < NREASONS; i++)
	{
		values[nstored + i] = own[i];
		isnull[nstored + i] = own[i] == (Datum) 0;
	}
	tuplestore_putvalues(exceptions->rows, exceptions->desc, values, isnull);
	MemoryContextSwitchTo(old_context);
	ResetExprContext(exceptions->context);
}

void
haul_exceptions_end(HaulExceptions *exceptions)
{
	if (tuplestore_tuple_count(exceptions->rows) > 0)
		insert_rows(exceptions, false);
	tuplestore_end(exceptions->rows);
}
