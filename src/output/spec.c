/*
 * spec.c
 *		Settle what a file that is to be written looks like.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/document.h"
#include "format/conversion.h"
#include "io/deflate.h"
#include "io/paths.h"
#include "output/spec.h"

static Jsonb *
select_members(Jsonb *options, int sides)
{
	ListCell *cell;
	foreach(cell, haul_document_keys(options))
	{
		if (strcmp(lfirst(cell), HAUL_COLUMN_OPTIONS) != 0 &&
			(haul_options_side(lfirst(cell)) & sides) == 0)
			options = haul_document_without(options, lfirst(cell));
	}

	return options;
}

Jsonb *
haul_spec_select_options(Jsonb *options, int sides)
{
	Jsonb *columns = haul_document_member(options, HAUL_COLUMN_OPTIONS);
	List *names = haul_document_keys(columns);
	List *selected = NIL;
	ListCell *cell;

	options = select_members(options, sides);
	foreach(cell, names)
		selected =
			lappend(selected,
					select_members(haul_document_member(columns, lfirst(cell)), sides));
	return names != NIL ? haul_document_with(options, HAUL_COLUMN_OPTIONS,
											 haul_document_object(names, selected)) :
						  options;
}

void
haul_spec_set_field(TupleDesc fields, int index, const char *name, Oid type,
					int32 typmod)
{
	bool not_null = TupleDescAttr(fields, index)->attnotnull;

	TupleDescInitEntry(fields, (AttrNumber) (index + 1), name, type, typmod, 0);
	TupleDescAttr(fields, index)->attnotnull = not_null;
}

static bool
is_taken(TupleDesc desc, int count, const char *name)
{
	for (int i = 0; i < count; i++)
	{
		if (strcmp(NameStr(TupleDescAttr(desc, i)->attname), name) == 0)
			return true;
	}
	return false;
}

TupleDesc
haul_spec_usual_fields(TupleDesc values)
{
	TupleDesc fields = CreateTemplateTupleDesc(values->natts);

	for (int i = 0; i < values->natts; i++)
	{
		Form_pg_attribute value = TupleDescAttr(values, i);
		const char *own = NameStr(value->attname);
		const char *name = own;
		int32 typmod = value->atttypmod;
		Oid type = getBaseTypeAndTypmod(value->atttypid, &typmod);
		bool is_pseudo = get_typtype(type) == TYPTYPE_PSEUDO;

		for (int number = i + 1; is_taken(fields, i, name); number++)
			name = psprintf("%.*s_%d",
							pg_mbcliplen(own, (int) strlen(own), NAMEDATALEN - 7), own,
							number);
		TupleDescAttr(fields, i)->attnotnull = value->attnotnull;
		haul_spec_set_field(fields, i, name, is_pseudo ? TEXTOID : type,
							is_pseudo ? -1 : typmod);
	}
	return fields;
}

static Jsonb *
with_default(Jsonb *options, const char *name, const char *value)
{
	return haul_document_member(options, name) != NULL ?
			   options :
			   haul_document_with_string(options, name, value);
}

static Jsonb *
with_suggested_format(Jsonb *options, const char *path)
{
	if (path == NULL || haul_document_member(options, "format") != NULL ||
		haul_document_member(options, "fields") != NULL ||
		haul_document_member(options, "copybook") != NULL)
		return options;
	if (haul_path_has_extension(path, ".tsv"))
		return with_default(options, "delimiter", "\t");
	return haul_path_has_extension(path, ".bin") ?
			   with_default(options, "format", "binary") :
			   options;
}

static Oid
scalar_type_of(const FormData_pg_attribute *field, int32 *typmod)
{
	*typmod = field->atttypmod;
	return haul_conversion_scalar_type(field->atttypid, typmod,
									   type_is_array(field->atttypid));
}

Jsonb *
haul_spec_with_stored_type(Jsonb *options, List *columns, const char *type)
{
	Jsonb *setting = haul_document_with_string(NULL, "type", type);
	List *settings = NIL;

	if (columns == NIL)
		return options;
	while (list_length(settings) < list_length(columns))
		settings = lappend(settings, setting);
	return haul_document_merge(
		haul_document_with(NULL, HAUL_COLUMN_OPTIONS,
						   haul_document_object(columns, settings)),
		options);
}

/* A numeric has no DECIMAL unless it has a precision. */
static Jsonb *
with_hirdb_types(Jsonb *options, TupleDesc fields)
{
	List *columns = NIL;
	int32 typmod;

	for (int i = 0; i < fields->natts; i++)
	{
		if (scalar_type_of(TupleDescAttr(fields, i), &typmod) == NUMERICOID &&
			typmod < 0)
			columns = lappend(columns, NameStr(TupleDescAttr(fields, i)->attname));
	}
	return haul_spec_with_stored_type(options, columns, "VARCHAR");
}

static Jsonb *
with_all_stated(Jsonb *options, const HaulOptions *read, const char *path)
{
	bool is_gzip =
		read->compression == HAUL_COMPRESSION_AUTO ?
			read->compression_level > 0 ||
				(path != NULL && haul_path_has_extension(path, HAUL_GZIP_SUFFIX)) :
			read->compression == HAUL_COMPRESSION_GZIP;
	bool has_header = read->header == HAUL_HEADER_AUTO ?
						  read->spreadsheet :
						  read->header == HAUL_HEADER_TRUE;

	options =
		haul_document_with_string(options, "format", haul_format_names[read->format]);
	options =
		haul_document_with_string(options, "compression", is_gzip ? "gzip" : "none");
	options =
		haul_document_with_string(options, "header", has_header ? "true" : "false");
	if (haul_format_is_delimited(read->format))
		options = haul_document_with_string(options, "delimiter", read->delimiter);

	/* Its text is not quite the values, so it is not for loading. */
	if (read->spreadsheet)
		options = haul_document_with_string(with_default(options, "encoding", "UTF8"),
											"manifest", "false");

	/*
	 * That converts nothing, and a database in another encoding must know what it gets.
	 */
	if (pg_char_to_encoding(read->values.encoding) == PG_SQL_ASCII)
		return haul_document_with_string(options, "encoding",
										 GetDatabaseEncodingName());
	return with_default(options, "encoding", read->values.encoding);
}

HaulSpec *
haul_spec_create(TupleDesc values, TupleDesc fields, Jsonb *options, const char *path)
{
	HaulSpec *spec = palloc(sizeof(HaulSpec));
	const HaulOptions *read;

	options = with_suggested_format(haul_document_options(options), path);
	read = haul_options_read_for_writing(options);
	if (read->header == HAUL_HEADER_MATCH)
		haul_argument_refuse(
			"option \"header\" can be \"match\" only for reading a file");
	if (haul_options_given(read, "compression_level") &&
		(read->compression_level < 1 || read->compression_level > HAUL_MAX_GZIP_LEVEL))
		haul_argument_refuse("option \"compression_level\" must be between 1 and 9");
	if (haul_format_is_delimited(read->format) && read->values.trim > HAUL_TRIM_NONE)
		haul_argument_refuse(
			"in delimited text, option \"trim\" is only for reading a file");

	if (read->format == HAUL_FORMAT_HIRDB)
		options = with_hirdb_types(options, fields);
	options = with_all_stated(options, read, path);
	*spec = (HaulSpec){values, fields, options, haul_options_read_for_writing(options)};
	return spec;
}

void
haul_spec_archive(HaulArchive *archive, HaulSpec *spec)
{
	bool reads = archive->cursor != NULL;
	int count = reads ? 0 : spec->fields->natts;
	Datum object = PointerGetDatum(spec->object);

	haul_archive_datum(archive, &object, false, -1);
	haul_archive_bytes(archive, &count, sizeof(count));
	if (reads)
	{
		spec->fields = CreateTemplateTupleDesc(count);
		spec->object = DatumGetJsonbP(object);
		spec->options = haul_options_read_for_writing(spec->object);
	}
	for (int i = 0; i < count; i++)
	{
		haul_archive_bytes(archive, TupleDescAttr(spec->fields, i),
						   ATTRIBUTE_FIXED_PART_SIZE);
		haul_compat_attribute_changed(spec->fields, i);
	}
}

static bool
has_times_with_zone(TupleDesc fields)
{
	int32 typmod;

	for (int i = 0; i < fields->natts; i++)
	{
		if (scalar_type_of(TupleDescAttr(fields, i), &typmod) == TIMESTAMPTZOID)
			return true;
	}
	return false;
}

/* A packed time has no zone, and is written in the session's. */
static Jsonb *
reading_options(const HaulSpec *spec)
{
	Jsonb *options = haul_spec_select_options(spec->object, HAUL_FOR_BOTH);
	const char *zone = pg_get_timezone_name(session_timezone);

	if (spec->options->format != HAUL_FORMAT_BINARY)
		options = haul_document_with_string(options, "empty_rows", "keep");
	if (spec->options->format > HAUL_FORMAT_BINARY && has_times_with_zone(spec->fields))
		options = haul_document_with_string(
			options, "time_zone",
			psprintf("%s%s", strchr("+-0123456789", zone[0]) != NULL ? "UTC" : "",
					 zone));
	return haul_document_without(options, "manifest");
}

/* So that a directory can be moved, with its LOB files in it. */
static const char *
relative_if_within(const char *directory, const char *destination)
{
	char *home = haul_path_beside(destination, "");
	char *tidy = pstrdup(directory);
	const char *rest;

	canonicalize_path(home);
	canonicalize_path(tidy);
	if (!path_is_prefix_of_path(home, tidy))
		return tidy;
	rest = tidy + strlen(home);
	return *rest == '\0' ? "." : rest + 1;
}

HaulManifest *
haul_spec_manifest(const HaulSpec *spec, const char *destination)
{
	HaulManifest *manifest = palloc0(sizeof(HaulManifest));

	manifest->path = haul_path_of_manifest(destination);
	manifest->options = reading_options(spec);
	if (spec->options->lob_dir != NULL)
		manifest->options = haul_document_with_string(
			manifest->options, "lob_dir",
			relative_if_within(spec->options->lob_dir, destination));

	for (int i = 0; i < spec->fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(spec->fields, i);
		HaulManifestColumn *column = palloc(sizeof(HaulManifestColumn));

		*column = (HaulManifestColumn){
			NameStr(field->attname),
			format_type_extended(field->atttypid, field->atttypmod,
								 FORMAT_TYPE_TYPEMOD_GIVEN |
									 (field->atttypid >= FirstGenbkiObjectId ?
										  FORMAT_TYPE_FORCE_QUALIFY :
										  0)),
			field->attnotnull};
		manifest->columns = lappend(manifest->columns, column);
	}
	return manifest;
}
