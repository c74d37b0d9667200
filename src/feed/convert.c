/*
 * convert.c
 *		Turn a change's cell into a value of some type.
 *
 * Whatever its spelling, a cell is first written as the type's input function would
 * take it.  The type's native parser then gets the first try, as for a file's field.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "common/compat.h"
#include "feed/convert.h"
#include "feed/debezium.h"

/* A longer value would waste too much of the room. */
#define MAX_NATIVE_LEN 4096

static HaulSpeller *
find_date_speller(const HaulFeedOptions *options, Oid type)
{
	HaulSpeller speller;

	haul_spelling_init(&speller, type, &options->values);
	if (speller.kind != HAUL_SPELLS_DATE && speller.kind != HAUL_SPELLS_TIMESTAMP)
		return NULL;
	return memcpy(palloc(sizeof(speller)), &speller, sizeof(speller));
}

static const HaulSpeller *
date_speller_of(HaulConverter *converter, Oid type)
{
	MemoryContext old_context;
	ListCell *cell;

	if (type == converter->base_type)
		return converter->dates;
	foreach(cell, converter->inner_types)
	{
		if (lfirst_oid(cell) == type)
			return list_nth(converter->inner_dates, foreach_current_index(cell));
	}

	old_context = MemoryContextSwitchTo(converter->memory);
	converter->inner_dates =
		lappend(converter->inner_dates, find_date_speller(converter->options, type));
	converter->inner_types = lappend_oid(converter->inner_types, type);
	MemoryContextSwitchTo(old_context);
	return llast(converter->inner_dates);
}

/* As in a load, a date that could mean two things is an error. */
static char *
respell_dates(const HaulSpeller *speller, const char *text, int len)
{
	HaulField field = {text, len};
	StringInfoData room;

	if (speller != NULL)
	{
		initStringInfo(&room);
		haul_spelling_apply(speller, &field, &room);
	}
	return pnstrdup(field.data, field.len);
}

HaulConverter *
haul_converter_create(const HaulFeedOptions *options, HaulSpelling spelling, Oid type,
					  int32 typmod)
{
	HaulConverter *converter = palloc(sizeof(HaulConverter));
	Oid base = getBaseTypeAndTypmod(type, &typmod);
	FormData_pg_attribute column = {.attstorage = TYPSTORAGE_PLAIN};

	*converter =
		(HaulConverter){options, spelling, type, base, .memory = CurrentMemoryContext};
	if (spelling == HAUL_SPELLING_JSON)
		converter->respells_strings = base == JSONOID || base == JSONBOID;
	else if (spelling != HAUL_SPELLING_TEXT)
		converter->respells_strings = base == BYTEAOID || base == NUMERICOID ||
									  base == BITOID || base == VARBITOID;
	if (spelling == HAUL_SPELLING_DEBEZIUM)
		converter->respells_scalars = base == DATEOID || base == TIMEOID ||
									  base == TIMESTAMPOID || base == TIMESTAMPTZOID ||
									  base == INTERVALOID || base == BITOID ||
									  base == VARBITOID;

	get_typlenbyvalalign(base, &column.attlen, &column.attbyval, &column.attalign);
	haul_codec_init(&converter->codec, &column, base, typmod, NIL);

	converter->dates = find_date_speller(options, base);
	converter->parses_first =
		converter->dates == NULL || haul_spelling_agrees_with_parser(converter->dates);
	return converter;
}

static const char *spell(HaulConverter *converter, const HaulJson *value, Oid type,
						 int32 typmod);

/* As both an array and a row take their members. */
static void
append_quoted(StringInfo out, const char *text)
{
	appendStringInfoCharMacro(out, '"');
	for (; *text != '\0'; text++)
	{
		if (*text == '"' || *text == '\\')
			appendStringInfoCharMacro(out, '\\');
		appendStringInfoCharMacro(out, *text);
	}
	appendStringInfoCharMacro(out, '"');
}

static void
append_array(StringInfo out, HaulConverter *converter, const HaulJson *array,
			 Oid element_type, int32 typmod)
{
	HeapTuple row = haul_catalog_lookup(TYPEOID, element_type);
	char delimiter = ((Form_pg_type) GETSTRUCT(row))->typdelim;
	Oid base = getBaseType(element_type);

	/* Then an array within is an element, and not another dimension. */
	bool holds_arrays = base == JSONOID || base == JSONBOID || type_is_array(base);

	ReleaseSysCache(row);
	check_stack_depth();
	appendStringInfoChar(out, '{');
	for (const HaulJson *item = array->first; item != NULL; item = item->next)
	{
		CHECK_FOR_INTERRUPTS();
		if (item->type == HAUL_JSON_NULL)
			appendStringInfoString(out, "NULL");
		else if (item->type == HAUL_JSON_ARRAY && !holds_arrays)
			append_array(out, converter, item, element_type, typmod);
		else
			append_quoted(out, spell(converter, item, element_type, typmod));
		if (item->next != NULL)
			appendStringInfoChar(out, delimiter);
	}
	appendStringInfoChar(out, '}');
}

static void
append_row(StringInfo out, HaulConverter *converter, const HaulJson *object, Oid type)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);
	const char **names = palloc0(sizeof(char *) * (desc->natts + 1));
	int count = 0;

	appendStringInfoChar(out, '(');
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		const HaulJson *member = haul_json_member(object, NameStr(column->attname));

		if (column->attisdropped)
			continue;
		if (count > 0)
			appendStringInfoChar(out, ',');
		if (member != NULL)
			append_quoted(
				out, spell(converter, member, column->atttypid, column->atttypmod));
		names[count++] = NameStr(column->attname);
	}
	appendStringInfoChar(out, ')');
	haul_options_check_names(object, names,
							 psprintf("attribute of type %s", format_type_be(type)));
}

static const char *
spell(HaulConverter *converter, const HaulJson *value, Oid type, int32 typmod)
{
	bool is_string = value->type == HAUL_JSON_STRING;
	const char *text = NULL;
	StringInfoData out;

	if (type >= FirstGenbkiObjectId)
		type = getBaseTypeAndTypmod(type, &typmod);
	if (converter->spelling == HAUL_SPELLING_DEBEZIUM &&
		(text = haul_debezium_spell(converter->options, value, type, typmod)) != NULL)
		return text;

	text = respell_dates(
		value->type <= HAUL_JSON_STRING ? date_speller_of(converter, type) : NULL,
		value->text, value->len);
	if (is_string && converter->spelling == HAUL_SPELLING_WAL2JSON &&
		type == BYTEAOID && text[0] != '\\')
		return psprintf("\\x%s", text);
	if (value->type < HAUL_JSON_STRING)
		return text;

	initStringInfo(&out);
	if (is_string && converter->spelling == HAUL_SPELLING_JSON &&
		(type == JSONOID || type == JSONBOID))
		escape_json(&out, text);
	else if (value->type == HAUL_JSON_ARRAY && OidIsValid(get_element_type(type)))
		append_array(&out, converter, value, get_element_type(type), typmod);
	else if (value->type == HAUL_JSON_OBJECT && type_is_rowtype(type))
		append_row(&out, converter, value, type);
	else
	{
		pfree(out.data);
		return text;
	}
	return out.data;
}

static bool
needs_spelling(const HaulConverter *converter, HaulCell cell)
{
	if (cell.kind == HAUL_CELL_STRING)
		return converter->respells_strings;
	return converter->base_type != JSONOID && converter->base_type != JSONBOID &&
		   (converter->respells_scalars || cell.data[0] == '[' || cell.data[0] == '{');
}

static Datum
parse(HaulConverter *converter, HaulCell cell, HaulRoom *room)
{
	HaulCodec *codec = &converter->codec;
	Datum value;

	if (unlikely(needs_spelling(converter, cell)))
	{
		HaulJson string = {HAUL_JSON_STRING, cell.len, cell.data};
		const HaulJson *json = cell.kind == HAUL_CELL_STRING ?
								   &string :
								   haul_json_parse(cell.data, cell.len);

		return InputFunctionCall(
			&codec->input,
			unconstify(char *,
					   spell(converter, json, converter->base_type, codec->typmod)),
			codec->input_param, codec->typmod);
	}

	if (likely(cell.len <= MAX_NATIVE_LEN && converter->parses_first))
	{
		HaulField field = {cell.data, cell.len};
		char *end = haul_room_reserve(room, haul_codec_room(codec, cell.len));

		if (likely(codec->parse(codec, 1,
								&(HaulCells){.fields = &field,
											 .values = &value,
											 .ends = &end}) == 0))
		{
			if (!codec->by_value)
				room->next = end;
			return value;
		}
	}
	return InputFunctionCall(&codec->input,
							 respell_dates(converter->dates, cell.data, cell.len),
							 codec->input_param, codec->typmod);
}

Datum
haul_convert(HaulConverter *converter, HaulCell cell, HaulRoom *room, bool *isnull)
{
	Datum value =
		cell.kind == HAUL_CELL_NULL ? (Datum) 0 : parse(converter, cell, room);

	*isnull = cell.kind == HAUL_CELL_NULL;
	if (unlikely(converter->type != converter->base_type))
		domain_check(value, *isnull, converter->type, &converter->domain_cache,
					 converter->memory);
	return value;
}

Oid
haul_convert_guess_type(HaulCell cell)
{
	if (cell.kind != HAUL_CELL_JSON)
		return cell.kind == HAUL_CELL_STRING ? TEXTOID : UNKNOWNOID;
	if (cell.data[0] == '[' || cell.data[0] == '{')
		return JSONBOID;
	return cell.data[0] == 't' || cell.data[0] == 'f' ? BOOLOID : NUMERICOID;
}
