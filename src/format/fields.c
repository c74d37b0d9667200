/*
 * fields.c
 *		Say what each field of a file is, and in formats that need it, where.
 *
 * The first places of a dialect are those of the columns.  Any after them are for the
 * fields that conditions and counts need.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "parser/parse_type.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/arguments.h"
#include "format/condition.h"
#include "format/conversion.h"
#include "format/fields.h"
#include "format/hirdb.h"
#include "format/scalar.h"

#define MAX_PLACES (2 * MaxTupleAttributeNumber)

/* A column on its way to a format and a place. */
typedef struct Work
{
	HaulFields *fields;
	const HaulFileColumn *column;
	Oid target_type; /* of one value, with domains looked through */
	HaulLobMode lob_mode;
	HaulFieldPlace place;
	Oid from; /* the type that the field is read as */
	int32 from_typmod;
} Work;

static void
describe_column(void *column)
{
	const char *name = ((const HaulFileColumn *) column)->name;

	if (name != NULL)
		errcontext("pg_haul layout of column %s", name);
}

static int
add_place(HaulDialect *dialect, const HaulFieldPlace *place)
{
	if (dialect->nplaces == MAX_PLACES)
		ereport(ERROR,
				(errcode(ERRCODE_TOO_MANY_COLUMNS),
				 errmsg("a layout can have at most %d fields, counts and conditions",
						MAX_PLACES)));
	dialect->places =
		repalloc(dialect->places, sizeof(HaulFieldPlace) * (dialect->nplaces + 1));
	dialect->places[dialect->nplaces] = *place;
	return dialect->nplaces++;
}

/* Records are split by the file's encoding, which knows nothing of a column's. */
static bool
could_split_characters(const HaulDialect *dialect, int encoding)
{
	uint8 highest = Max((uint8) dialect->quote, (uint8) dialect->escape);

	highest = Max(highest, (uint8) dialect->delimiter[0]);
	return dialect->step_by_character || IS_HIGHBIT_SET(highest) ||
		   (PG_ENCODING_IS_CLIENT_ONLY(encoding) && highest >= HAUL_LOWEST_TRAIL_BYTE);
}

/* The table's own encoding stands for that of the text as it has been recoded. */
static HaulEncoding
encoding_of(const HaulFields *fields, const char *name)
{
	HaulDialect *dialect = fields->dialect;
	HaulEncoding own;

	if (strcmp(name, fields->options->values.encoding) == 0)
		return dialect->encoding;

	own = haul_encoding_find(name);
	if (dialect->is_recoded ||
		(dialect->framing == HAUL_FRAMING_DELIMITED && own.id < 0))
		haul_argument_refuse(
			"in delimited text or UTF-16 lines, a column can have its own encoding only if the server knows both that and the file's");
	if (dialect->framing == HAUL_FRAMING_DELIMITED && own.id != dialect->encoding.id &&
		could_split_characters(dialect, own.id))
		haul_argument_refuse(psprintf(
			"a column cannot be in encoding \"%s\" in this file, since part of a character could be taken for the delimiter, quote or escape",
			own.name));
	dialect->columns_have_encodings = true;
	return own;
}

static void
apply_options(HaulScalar *scalar, HaulEncoding encoding, const char *blank,
			  HaulTrim usual_trim, const HaulValueOptions *options)
{
	haul_scalar_set_encoding(scalar, encoding,
							 options->padding != NULL ? options->padding : blank);
	scalar->trim = scalar->kind != HAUL_KIND_CHARACTERS ? HAUL_TRIM_NONE :
				   options->trim != HAUL_TRIM_AUTO		? options->trim :
														  usual_trim;
	scalar->null_if_blank = options->null_if_blank;
	haul_scalar_set_sentinel(scalar,
							 options->sentinel != NULL ? options->sentinel : "none");
}

/* Bytes are characters to a column of text, and the other way round. */
static void
suit_target(const Work *work, HaulScalar *scalar)
{
	bool wants_bytes =
		work->lob_mode == HAUL_LOB_FILE ? false :
		work->lob_mode == HAUL_LOB_INLINE && work->target_type == OIDOID ?
										  true :
										  work->target_type == BYTEAOID;

	if (scalar->kind == HAUL_KIND_CHARACTERS || scalar->kind == HAUL_KIND_BYTES)
		scalar->kind = wants_bytes ? HAUL_KIND_BYTES : HAUL_KIND_CHARACTERS;
}

static HaulEncoding
field_encoding(const Work *work)
{
	/* A LOB's encoding is that of its contents, and not of its name. */
	return work->lob_mode == HAUL_LOB_FILE ?
			   work->fields->dialect->encoding :
			   encoding_of(work->fields, work->column->options.encoding);
}

static HaulTrim
usual_trim(const Work *work)
{
	return work->target_type == TEXTOID || work->target_type == VARCHAROID ||
				   work->target_type == BPCHAROID ?
			   HAUL_TRIM_TRAILING :
			   HAUL_TRIM_BOTH;
}

static void
find_target_type(Work *work, bool is_array)
{
	const HaulFileColumn *column = work->column;
	int32 typmod = -1;

	work->target_type = haul_conversion_scalar_type(
		column->target != NULL ? column->target->atttypid : column->type, &typmod,
		is_array);
}

/* This goes by the type in the file, since it decides the layout. */
static HaulLobMode
choose_lob_mode(const Work *work, bool is_blob)
{
	const HaulOptions *options = work->fields->options;
	const HaulFileColumn *column = work->column;
	HaulLobMode mode = column->options.lob_mode;
	Oid type = column->name != NULL && column->options.type == NULL ?
				   getBaseType(column->type) :
				   InvalidOid;

	if (mode == HAUL_LOB_AUTO && (is_blob || type == BYTEAOID || type == OIDOID))
		mode = options->values.lob_mode == HAUL_LOB_AUTO && options->lob_dir != NULL ?
				   HAUL_LOB_FILE :
				   options->values.lob_mode;

	if ((mode == HAUL_LOB_FILE || (mode == HAUL_LOB_AUTO && is_blob)) &&
		options->lob_dir == NULL)
		haul_argument_refuse(
			"LOB files need the option \"lob_dir\"; for LOBs within the file, set \"lob_mode\" to \"inline\"");
	return mode == HAUL_LOB_AUTO ? HAUL_LOB_NONE : mode;
}

/* A wrong guess costs only time. */
static void
guess_sent_size(Work *work)
{
	int32 typmod =
		work->column->options.type != NULL ? work->from_typmod : work->column->typmod;
	int size = work->from == BPCHAROID ? typmod - VARHDRSZ : get_typlen(work->from);

	work->place.size = Max(size, 0);
	work->place.usual_length_word = pg_hton32(work->place.size);
}

/* Formats csv, text and binary, whose types are the server's. */
static void
describe_by_server_type(Work *work)
{
	const HaulFileColumn *column = work->column;
	HaulScalar *scalar = &work->place.scalar;

	work->from = column->type;
	work->from_typmod = -1;

	/* The last argument is a flag before PostgreSQL 16, and a pointer since. */
	if (column->options.type != NULL)
		parseTypeString(column->options.type, &work->from, &work->from_typmod, 0);
	work->from = getBaseType(work->from);
	if (get_typtype(work->from) == TYPTYPE_PSEUDO)
		haul_argument_refuse(psprintf("a field cannot be of the pseudo-type %s",
									  format_type_be(work->from)));
	find_target_type(work, false);
	work->lob_mode = choose_lob_mode(work, false);

	/* These are sent as their text. */
	if (work->fields->options->format == HAUL_FORMAT_BINARY)
		scalar->kind = work->from == BYTEAOID || work->lob_mode != HAUL_LOB_NONE ?
						   HAUL_KIND_BYTES :
					   work->from == TEXTOID || work->from == VARCHAROID ||
							   work->from == BPCHAROID || work->from == JSONOID ||
							   type_is_enum(work->from) ?
						   HAUL_KIND_CHARACTERS :
						   HAUL_KIND_SENT;
	scalar->big_endian = scalar->is_signed = true;
	guess_sent_size(work);
	suit_target(work, scalar);
	apply_options(scalar, field_encoding(work), " ", HAUL_TRIM_NONE, &column->options);
}

static void
take_stored_type(Work *work, HaulStoredType stored, HaulTrim trim, bool may_be_null)
{
	HaulValueOptions options = work->column->options;
	HaulScalar *scalar = &work->place.scalar;
	HaulEncoding encoding = field_encoding(work);

	*scalar = stored.scalar;
	scalar->big_endian = options.byte_order == HAUL_BYTE_ORDER_BIG;
	if (scalar->kind == HAUL_KIND_IEEE_FLOAT && options.float_format == HAUL_FLOATS_IBM)
		scalar->kind = HAUL_KIND_IBM_FLOAT;
	suit_target(work, scalar);

	/* A LOB may have a byte order mark, but a string has the order of the numbers. */
	if (haul_encoding_lacks_order(&encoding) && !stored.is_lob)
		encoding = haul_encoding_find(
			psprintf("%s%s", encoding.name, scalar->big_endian ? "BE" : "LE"));
	if (encoding.is_wide)
		stored.characters = Min(stored.characters, (scalar->size + 1) / 2);
	encoding.is_shifted = encoding.is_ebcdic && stored.is_national;
	stored.scalar.encoding = encoding;

	if (options.sentinel != NULL ||
		(may_be_null && scalar->kind != HAUL_KIND_IBM_FLOAT))
		options.sentinel =
			unconstify(char *, haul_hirdb_sentinel(&stored, options.sentinel));
	apply_options(scalar, encoding, haul_hirdb_blank(&stored),
				  scalar->length_size > 0 ? HAUL_TRIM_NONE : trim, &options);
}

static void
describe_hirdb(Work *work)
{
	const HaulFileColumn *column = work->column;
	const HaulValueOptions *options = &column->options;
	int32 typmod = column->typmod;
	bool is_array;
	HaulStoredType stored;
	Oid type;

	if (column->name == NULL)
		haul_argument_refuse(
			"in format \"hirdb\", a field can be left out only through the argument \"layout\"");

	is_array = OidIsValid(get_base_element_type(column->type));
	type = haul_conversion_scalar_type(column->type, &typmod, is_array);
	stored = options->type != NULL ? haul_hirdb_type_named(options->type, options) :
									 haul_hirdb_type_for(type, typmod, options);
	find_target_type(work, is_array);

	work->lob_mode = is_array ? HAUL_LOB_NONE : choose_lob_mode(work, stored.is_lob);
	if (work->lob_mode == HAUL_LOB_FILE)
		stored = haul_hirdb_type_named("VARCHAR", options);
	else if (work->lob_mode == HAUL_LOB_INLINE)
		stored = haul_hirdb_type_named("BLOB", options);

	take_stored_type(
		work, stored, HAUL_TRIM_TRAILING,
		is_array || (work->fields->options->sentinel_framing && !column->not_null));
	if (is_array)
		work->place.repetition = haul_hirdb_repetition(&work->place.scalar, options);
}

/* Each is "first-last", counting from 1, or a width from the end of the last. */
static void
take_position(HaulFieldPlace *place, char **list, int *end)
{
	const char *separators = ", \t\n";
	char *text = *list + strspn(*list, separators);
	long first = strtol(text, list, 10);
	long last =
		**list == '-' ? strtol(*list + 1, list, 10) : *end + Min(first, PG_INT32_MAX);

	if (*text == '\0')
		haul_argument_refuse(
			"option \"fields\" has fewer fields than there are columns");
	if (memchr(text, '-', *list - text) == NULL)
		first = *end + 1;
	if (first < 1 || last < first || last > (long) MaxAllocSize / 2 ||
		!strchr(separators, **list))
		haul_argument_refuse(
			"option \"fields\" must be a list of positions such as 8-15, or of widths");

	*place = (HaulFieldPlace){.offset = (int) first - 1,
							  .size = (int) (last - first + 1),
							  .table = -1,
							  .is_plain = true};
	*end = (int) last;
}

static void
describe_positioned(Work *work)
{
	const HaulValueOptions *options = &work->column->options;
	HaulStoredType stored = {
		.scalar = {.kind = HAUL_KIND_CHARACTERS, .size = work->place.size}};

	if (options->type != NULL)
		stored = haul_hirdb_type_named(options->type, options);
	if (stored.scalar.size != work->place.size || stored.scalar.length_size > 0)
		haul_argument_refuse(psprintf("type %s does not take the %d bytes of its field",
									  options->type, work->place.size));
	if (stored.scalar.kind != HAUL_KIND_CHARACTERS &&
		work->fields->dialect->counts_characters)
		haul_argument_refuse(
			"a binary field cannot be among positions that count characters");

	if (work->column->name != NULL)
		find_target_type(work, false);
	work->lob_mode = choose_lob_mode(work, false);
	take_stored_type(work, stored, usual_trim(work), false);
}

HaulScalar
haul_fields_item_scalar(const HaulItem *item, const HaulValueOptions *options)
{
	HaulScalar scalar = item->place.scalar;
	bool is_ebcdic = haul_encoding_find(options->encoding).is_ebcdic;

	scalar.big_endian =
		options->byte_order == HAUL_BYTE_ORDER_AUTO ?
			is_ebcdic || item->entry->clauses.usage == HAUL_USAGE_BINARY :
			options->byte_order == HAUL_BYTE_ORDER_BIG;
	if (scalar.kind == HAUL_KIND_IEEE_FLOAT &&
		(options->float_format == HAUL_FLOATS_AUTO ?
			 is_ebcdic :
			 options->float_format == HAUL_FLOATS_IBM))
		scalar.kind = HAUL_KIND_IBM_FLOAT;
	scalar.zero_pads = true;
	return scalar;
}

static void
describe_item(Work *work, const HaulItem *item)
{
	const HaulValueOptions *options = &work->column->options;
	HaulScalar *scalar = &work->place.scalar;

	work->place = item->place;
	*scalar = haul_fields_item_scalar(item, options);
	if (work->column->target != NULL)
	{
		find_target_type(work, item->place.repetition.ndims > 0);
		if (item->place.repetition.ndims == 0)
			work->lob_mode = choose_lob_mode(work, false);
		suit_target(work, scalar);
	}

	apply_options(scalar,
				  item->entry->clauses.usage == HAUL_USAGE_NATIONAL &&
						  options->encoding == work->fields->options->values.encoding ?
					  haul_encoding_find("UTF-16BE") :
					  field_encoding(work),
				  " ", usual_trim(work), options);
}

/* Strings, labels and users' types may have a meaning for these, and so may "char". */
static bool
has_no_use_for_spaces(Oid type)
{
	bool is_preferred;
	char category;

	get_type_category_preferred(type, &category, &is_preferred);
	return strchr("ABDGINRT", category) != NULL ?
			   type != INT2VECTOROID && type != OIDVECTOROID :
			   type == UUIDOID || type == MACADDROID || type == JSONBOID;
}

/* For a field that is text, or a number that stands for a date. */
static void
describe_spelling(const Work *work, HaulFieldFormat *format)
{
	HaulValueOptions options = work->column->options;
	const HaulValueOptions *of_file = &work->fields->options->values;
	HaulFieldKind kind = format->scalar.kind;
	Oid type =
		getBaseType(OidIsValid(format->file_type) ? format->file_type :
													work->column->target->atttypid);
	HaulSpeller spelling;

	if (options.date_format != of_file->date_format &&
		options.timestamp_format == of_file->timestamp_format)
		options.timestamp_format = NULL;
	haul_spelling_init(&spelling, type, &options);
	spelling.drops_zeros = kind >= HAUL_KIND_INTEGER && kind <= HAUL_KIND_EDITED;
	if (kind <= HAUL_KIND_CHARACTERS ||
		(spelling.drops_zeros && spelling.date_format != HAUL_DATES_UNSTATED))
		format->spelling = spelling;

	/* Programs that quote every field write "" where there is no value. */
	format->is_typed = kind == HAUL_KIND_DELIMITED && has_no_use_for_spaces(type);
	format->force_null |= format->is_typed && format->null_marker[0] == '\0' &&
						  !format->force_not_null && format->empty == HAUL_EMPTY_STORE;
}

static HaulFieldFormat
make_format(const Work *work)
{
	const HaulFileColumn *column = work->column;
	const HaulValueOptions *options = &column->options;
	HaulFieldFormat format = {.scalar = work->place.scalar,
							  .repetition = work->place.repetition,
							  .null_marker = options->null_marker,
							  .default_marker = options->default_marker,
							  .empty = options->empty,
							  .force_null = options->force_null,
							  .force_not_null = options->force_not_null,
							  .trim = options->trim,
							  .time_zone = options->time_zone};
	bool is_lob = work->lob_mode != HAUL_LOB_NONE;
	int32 typmod;

	if (work->lob_mode == HAUL_LOB_FILE)
	{
		format.lob_dir = work->fields->options->lob_dir;
		format.lob_rights = work->fields->rights;
		format.lob_is_text =
			work->target_type != BYTEAOID && work->target_type != OIDOID;
		format.lob_encoding = haul_encoding_find(options->encoding);
	}
	format.makes_large_object = is_lob && work->target_type == OIDOID;

	if (format.makes_large_object || (format.lob_dir != NULL && !format.lob_is_text))
	{
		format.file_type = BYTEAOID;
		format.file_typmod = -1;
	}
	else if (!is_lob &&
			 (format.scalar.kind == HAUL_KIND_DELIMITED ||
			  format.scalar.kind == HAUL_KIND_SENT ||
			  (format.scalar.kind == HAUL_KIND_CHARACTERS && work->from == BPCHAROID)))
		haul_conversion_choose(&format, work->from, work->from_typmod,
							   column->target->atttypid);
	else if (!is_lob)
		haul_conversion_choose(&format,
							   haul_conversion_natural_type(&format.scalar, &typmod),
							   -1, column->target->atttypid);

	haul_spelling_check(options);
	if (!is_lob)
		describe_spelling(work, &format);
	return format;
}

/* A HaulFieldAdder. */
static int
add_named_field(void *argument, const char *name)
{
	HaulFields *fields = argument;
	HaulFileColumn plain = {.options = fields->options->values};
	Work work = {fields, &plain, TEXTOID, HAUL_LOB_NONE};
	ListCell *cell;

	if (fields->copybook != NULL)
	{
		describe_item(&work, haul_copybook_find(fields->copybook, name, false));
		return add_place(fields->dialect, &work.place);
	}

	foreach(cell, fields->columns)
	{
		const HaulFileColumn *column = lfirst(cell);

		if (column->name == NULL || strcmp(column->name, name) != 0)
			continue;
		work.place = fields->dialect->places[foreach_current_index(cell)];
		work.place.condition.count = 0;
		work.place.has_column = false;
		return add_place(fields->dialect, &work.place);
	}
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("the file has no column \"%s\"", name)));
}

static void
add_conditions(HaulFields *fields)
{
	HaulDialect *dialect = fields->dialect;
	ListCell *cell;

	if (fields->options->record_condition != NULL)
		dialect->condition = haul_condition_read(fields->options->record_condition,
												 dialect, add_named_field, fields);
	foreach(cell, fields->columns)
	{
		const char *text = ((HaulFileColumn *) lfirst(cell))->options.condition;
		HaulCondition condition = {0};

		/* Apart, since reading it moves the places. */
		if (text != NULL)
			condition = haul_condition_read(text, dialect, add_named_field, fields);
		dialect->places[foreach_current_index(cell)].condition = condition;
	}
}

static void
add_tables(HaulFields *fields)
{
	const HaulCopybook *copybook = fields->copybook;
	HaulDialect *dialect = fields->dialect;

	dialect->ntables = copybook->ntables;
	dialect->tables = copybook->tables;
	for (int i = 0; i < copybook->ntables; i++)
		dialect->tables[i].counter = add_named_field(
			fields, ((HaulItem *) list_nth(copybook->counters, i))->column);
}

/* Fields that follow each other are quicker to find if they never move. */
static void
fix_positions_if_possible(HaulDialect *dialect)
{
	int offset = 0;

	for (const HaulFieldPlace *place = dialect->places;
		 place < dialect->places + dialect->nplaces; place++)
	{
		if (place->scalar.length_size > 0 || place->repetition.ndims > 0)
			return;
	}
	for (HaulFieldPlace *place = dialect->places;
		 place < dialect->places + dialect->nplaces; place++)
	{
		place->offset = offset;
		place->size = place->scalar.size;
		place->table = -1;
		place->is_plain = true;
		offset += place->size;
	}
	dialect->framing = HAUL_FRAMING_FIXED;
	dialect->record_length = offset;
}

static bool
has_simple_places(const HaulDialect *dialect)
{
	for (int i = 0; i < dialect->nplaces; i++)
	{
		const HaulScalar *scalar = &dialect->places[i].scalar;

		if (dialect->places[i].repetition.ndims > 0 ||
			(scalar->length_size > 0 &&
			 (scalar->length_size != sizeof(uint16) || scalar->length_unit != 1 ||
			  scalar->big_endian != dialect->big_endian)))
			return false;
	}
	return true;
}

static int
plain_length(const HaulDialect *dialect)
{
	int length = 0;

	for (const HaulFieldPlace *place = dialect->places;
		 place < dialect->places + dialect->nplaces; place++)
	{
		if (!place->is_plain)
			return 0;
		length = Max(length, place->offset + place->size);
	}
	return length;
}

static void
complete_fixed(HaulFields *fields, const char *unused_positions)
{
	HaulDialect *dialect = fields->dialect;
	int stated = fields->options->record_length;

	if (fields->copybook != NULL)
	{
		dialect->record_length = fields->copybook->record_length;
		add_tables(fields);
	}
	else if (unused_positions[strspn(unused_positions, ", \t\n")] != '\0')
		haul_argument_refuse(
			"option \"fields\" has more fields than there are columns");

	if (stated > 0)
		dialect->record_length = stated;
	add_conditions(fields);
}

void
haul_fields_describe(HaulFields *fields, HaulFieldFormat *formats)
{
	HaulDialect *dialect = fields->dialect;
	HaulFormat format = fields->options->format;
	char *positions = fields->options->fields;
	int end = 0;
	ListCell *cell;

	foreach(cell, fields->columns)
	{
		const HaulFileColumn *column = lfirst(cell);
		Work work = {fields, column, TEXTOID, HAUL_LOB_NONE};
		ErrorContextCallback callback = {error_context_stack, describe_column,
										 lfirst(cell)};

		error_context_stack = &callback;
		if (format == HAUL_FORMAT_HIRDB)
			describe_hirdb(&work);
		else if (fields->copybook != NULL)
			describe_item(&work, haul_copybook_find(fields->copybook,
													column->options.field != NULL ?
														column->options.field :
														column->name,
													false));
		else if (format == HAUL_FORMAT_FIXED)
		{
			take_position(&work.place, &positions, &end);
			dialect->record_length = Max(dialect->record_length, end);
			describe_positioned(&work);
		}
		else if (column->target != NULL)
			describe_by_server_type(&work);

		if (column->target != NULL)
			formats[column->target->attnum - 1] = make_format(&work);
		work.place.has_column = column->target != NULL;
		if (dialect->framing != HAUL_FRAMING_DELIMITED)
			add_place(dialect, &work.place);
		error_context_stack = callback.previous;
	}

	if (format == HAUL_FORMAT_FIXED)
		complete_fixed(fields, positions);
	else if (dialect->framing == HAUL_FRAMING_SEQUENCE)
		fix_positions_if_possible(dialect);
	else if (dialect->framing == HAUL_FRAMING_OFFSETS)
		dialect->has_simple_places = has_simple_places(dialect);
	dialect->plain_length = plain_length(dialect);
}
