/*
 * table.c
 *		A foreign table's options, files and columns.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/sysattr.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"

#include "fdw/table.h"
#include "io/rights.h"

/* Metadata columns join the fields, so that their options have a column to be of. */
static void
use_manifest(HaulForeignTable *table, Bitmapset *metadata)
{
	HaulTold *told = table->told;
	TupleDesc fields;
	AttrNumber count = (AttrNumber) told->fields.desc->natts;

	haul_told_fit(told, &(HaulFitting){haul_header_row_type(table->rel),
									   .computed = metadata, .may_leave_out = true});
	table->options = haul_options_read_over(told->options, table->rel);

	fields =
		CreateTemplateTupleDesc(told->fields.desc->natts + bms_num_members(metadata));
	for (AttrNumber field = 1; field <= count; field++)
	{
		TupleDescCopyEntry(fields, field, told->fields.desc, field);
		TupleDescAttr(fields, field - 1)->attnotnull =
			TupleDescAttr(told->fields.desc, field - 1)->attnotnull;
	}
	for (int column = -1; (column = bms_next_member(metadata, column)) >= 0;)
		TupleDescCopyEntry(fields, ++count, RelationGetDescr(table->rel),
						   (AttrNumber) (column + 1));
	told->fields.desc = fields;
}

static const HaulRights *
owners_rights(const HaulForeignTable *table)
{
	return haul_rights_of(table->rel->rd_rel->relowner, HAUL_READ, NULL);
}

static void
find_files(HaulForeignTable *table, Bitmapset *metadata)
{
	const char *path = table->options->filename;
	const HaulRights *rights = path != NULL ? owners_rights(table) : NULL;

	table->files = path != NULL && haul_rights_cover(rights, path) ?
					   haul_sources_from_path(rights, path, true) :
					   palloc0(sizeof(HaulSources));
	if (table->options->manifest &&
		(table->told = haul_told_by_sources(table->files)) != NULL)
		use_manifest(table, metadata);
}

static void
take_files(HaulForeignTable *table, HaulSources *files, Bitmapset *metadata)
{
	const HaulManifest *manifest;

	table->files = files;
	if (files->manifest == NULL)
		return;

	manifest = haul_manifest_read(owners_rights(table), files->manifest);
	if (manifest == NULL)
		haul_source_report_replaced(files->manifest);
	table->told = haul_told_by_manifest(manifest);
	use_manifest(table, metadata);
}

HaulForeignTable *
haul_table_read_with(Relation rel, HaulSources *files)
{
	HaulForeignTable *table = palloc0(sizeof(HaulForeignTable));
	Bitmapset *computed = NULL;
	TupleDesc desc = RelationGetDescr(rel);

	table->rel = rel;
	table->options = haul_options_read(rel, NULL);
	table->metadata = palloc0(sizeof(HaulMetadata) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		HaulMetadata metadata =
			haul_options_for_column(table->options, NameStr(column->attname)).metadata;

		if (metadata != HAUL_METADATA_NONE &&
			column->atttypid !=
				(metadata == HAUL_METADATA_FILENAME ? TEXTOID : INT8OID))
			ereport(ERROR,
					(errcode(ERRCODE_DATATYPE_MISMATCH),
					 errmsg("metadata column \"%s\" must be of type %s",
							NameStr(column->attname),
							metadata == HAUL_METADATA_FILENAME ? "text" : "bigint")));
		table->metadata[i] = metadata;
		if (metadata != HAUL_METADATA_NONE)
			computed = bms_add_member(computed, i);
	}
	if (files != NULL)
		take_files(table, files, computed);
	else
		find_files(table, computed);
	return table;
}

HaulForeignTable *
haul_table_read(Relation rel)
{
	return haul_table_read_with(rel, NULL);
}

HaulSources *
haul_table_sources(const HaulForeignTable *table, bool missing_ok)
{
	const HaulOptions *options = table->options;
	Oid owner = table->rel->rd_rel->relowner;

	if (missing_ok || table->files->count > 0)
		return table->files;
	if (options->program != NULL)
		return haul_sources_from_program(options->program, owner);
	if (options->filename == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FDW_DYNAMIC_PARAMETER_VALUE_NEEDED),
				 errmsg("foreign table \"%s\" has neither \"filename\" nor \"program\"",
						RelationGetRelationName(table->rel)),
				 errhint("Without one it can only be the layout of a load.")));
	return haul_sources_from_path(owners_rights(table), options->filename, false);
}

HaulDescription *
haul_table_describe(const HaulForeignTable *table)
{
	const HaulRowType *row = haul_header_row_type(table->rel);

	return haul_description_create(
		row, table->told != NULL ? &table->told->fields : row, table->options,
		table->told != NULL ? table->told->chosen : NIL, table->rel->rd_rel->relowner);
}

bool
haul_table_is_generated(const HaulForeignTable *table, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table->rel), column);

	return !attribute->attisdropped &&
		   attribute->attgenerated == ATTRIBUTE_GENERATED_STORED;
}

Bitmapset *
haul_table_columns_in(const HaulForeignTable *table, Node *expressions, Index relid)
{
	TupleDesc desc = RelationGetDescr(table->rel);
	Bitmapset *found = NULL;
	Bitmapset *columns = NULL;

	pull_varattnos(expressions, relid, &found);
	for (int i = 0; i < desc->natts; i++)
	{
		if (haul_table_is_generated(table, i) &&
			bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, found))
			pull_varattnos(build_column_default(table->rel, i + 1), 1, &found);
	}

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			(bms_is_member(-FirstLowInvalidHeapAttributeNumber, found) ||
			 bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, found)))
			columns = bms_add_member(columns, i);
	}
	return columns;
}

bool
haul_table_numbers_records(const HaulForeignTable *table, const Bitmapset *columns)
{
	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
	{
		if (table->metadata[column] == HAUL_METADATA_RECORD_NUMBER)
			return true;
	}
	return false;
}

static void
check_path(const char *path)
{
	if (path != NULL)
		haul_rights_check(haul_rights_of(GetUserId(), HAUL_READ, NULL), path);
}

PG_FUNCTION_INFO_V1(haul_fdw_validator);

/* No file is opened: it need not exist yet, as when a dump is restored. */
Datum
haul_fdw_validator(PG_FUNCTION_ARGS)
{
	List *definitions = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);
	const HaulOptions *options;
	HaulDialect dialect;

	if (catalog != ForeignTableRelationId && catalog != AttributeRelationId &&
		definitions != NIL)
		ereport(ERROR, (errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
						errmsg("options belong on a foreign table or its columns")));

	options = haul_options_validate(definitions, catalog != ForeignTableRelationId);
	check_path(options->filename);
	check_path(options->copybook);
	check_path(options->lob_dir);
	if (options->program != NULL)
		haul_rights_check_program(GetUserId());

	if (catalog == ForeignTableRelationId)
		haul_dialect_init(&dialect, options);
	else if (haul_options_for_column(options, "").encoding != NULL)
		haul_encoding_find(haul_options_for_column(options, "").encoding);
	PG_RETURN_VOID();
}
