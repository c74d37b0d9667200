/*
 * shaping.c
 *		Place the fields of an input in the work row.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/compat.h"
#include "store/shaping.h"
#include "value/charset.h"

HaulFieldFormat *
haul_shaping_formats(const HaulShaping *shaping, const HaulFieldFormat *formats)
{
	HaulFieldFormat *placed = palloc0(sizeof(HaulFieldFormat) * shaping->desc->natts);

	for (int i = 0; i < shaping->input.desc->natts; i++)
	{
		if (shaping->places[i] != InvalidAttrNumber)
			placed[shaping->places[i] - 1] = formats[i];
	}
	return placed;
}

/* A file of rows to delete may have their keys and nothing else. */
static bool
has_only_keys(const HaulShaping *shaping, const HaulLayout *layout,
			  const HaulDialect *dialect, const HaulText *first)
{
	HaulRecord record = {0};

	if (shaping->mode != HAUL_LOAD_DELETE || first->data == NULL ||
		list_length(shaping->key) >= layout->nfields ||
		dialect->framing != HAUL_FRAMING_DELIMITED)
		return false;
	haul_split_record(dialect, first, 0, &record);
	return record.nfields == list_length(shaping->key);
}

HaulLayout
haul_shaping_layout(const HaulShaping *shaping, const HaulLayout *layout,
					const HaulDialect *dialect, const HaulText *first)
{
	HaulLayout placed = haul_header_copy_layout(layout);
	bool has_names = shaping->names_fields ||
					 (layout->has_header && dialect->framing == HAUL_FRAMING_DELIMITED);

	if (!has_names && has_only_keys(shaping, layout, dialect, first))
	{
		placed.has_only_keys = true;
		placed.nfields = list_length(shaping->key);
		for (int i = 0; i < placed.nfields; i++)
			placed.columns[i] = (AttrNumber) list_nth_int(shaping->key, i);
	}

	for (int i = 0; i < placed.nfields; i++)
	{
		AttrNumber field = placed.columns[i];

		/* Position cannot tell where a field is that the table has no column for. */
		if (field == InvalidAttrNumber || (field > shaping->nstored && !has_names))
			placed.columns[i] = InvalidAttrNumber;
		else
			placed.columns[i] = shaping->places[field - 1];
	}
	return placed;
}

HaulLayout
haul_shaping_given_columns(const HaulShaping *shaping, const HaulLayout *layout)
{
	Bitmapset *loaded = haul_header_loaded_columns(layout);
	HaulLayout given = {.columns = palloc(sizeof(AttrNumber) * shaping->nstored)};

	for (int i = 0; i < shaping->nstored; i++)
	{
		if (bms_is_member(i + 1, loaded) || haul_shaping_is_mapped(shaping, i))
			given.columns[given.nfields++] = (AttrNumber) (i + 1);
	}
	return given;
}

void
haul_shaping_require_fields(const HaulShaping *shaping, const HaulLayout *layout)
{
	Bitmapset *loaded = haul_header_loaded_columns(layout);

	for (int i = 0; i < shaping->desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(shaping->desc, i)->attname);

		if (!shaping->columns[i].is_needed || bms_is_member(i + 1, loaded))
			continue;
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("the input has no field \"%s\"", name),
			 list_member_int(shaping->key, i + 1) ?
				 errdetail("It is part of the key.") :
				 errdetail("An expression of \"map\", \"filter\" or \"op\" reads it."),
			 errhint(
				 "If the input has no header, name its fields in the argument \"columns\".")));
	}
}

Datum
haul_shaping_record_value(const HaulRecord *record)
{
	return PointerGetDatum(cstring_to_text_with_len(record->data, record->text_len));
}

char
haul_shaping_read_op(Datum text, bool isnull)
{
	static const char *const names[] = {"INSERT", "UPDATE", "DELETE"};
	const char *data = isnull ? "" : VARDATA_ANY(PG_DETOAST_DATUM_PACKED(text));
	int len = isnull ? 0 : (int) VARSIZE_ANY_EXHDR(PG_DETOAST_DATUM_PACKED(text));

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if ((len == 1 || len == (int) strlen(names[i])) &&
			pg_strncasecmp(data, names[i], len) == 0)
			return names[i][0];
	}
	ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("\"op\" must give I, U or D, but gives %s",
						   isnull ? "NULL" :
									psprintf("\"%s\"", haul_charset_printable(
														   data, len, NAMEDATALEN))),
					errhint("Other codes can be turned into these with CASE.")));
}
