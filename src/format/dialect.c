/*
 * dialect.c
 *		What gives a file its structure: where records end, and where their fields are.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "common/settings.h"
#include "format/dialect.h"
#include "format/scan.h"

static bool
may_be_inside_character(int encoding, char byte)
{
	/* In UTF-8, no character starts with a byte that can come later in one. */
	if (encoding == PG_UTF8 || pg_encoding_max_length(encoding) == 1)
		return false;
	if (PG_ENCODING_IS_CLIENT_ONLY(encoding))
		return (uint8) byte >= HAUL_LOWEST_TRAIL_BYTE;
	return IS_HIGHBIT_SET(byte);
}

void
haul_dialect_separate(HaulDialect *dialect, HaulSeparation separation)
{
	const char *delimiter = dialect->delimiter;
	int encoding = dialect->encoding.id;

	/* One is found only in place of the default, which also has one byte. */
	dialect->separation = separation;
	if (separation.delimiter != '\0')
		dialect->delimiter[0] = separation.delimiter;

	dialect->step_by_character = may_be_inside_character(encoding, delimiter[0]) ||
								 may_be_inside_character(encoding, dialect->quote) ||
								 may_be_inside_character(encoding, dialect->escape);
	dialect->vector_scan = dialect->delimiter_len == 1 && !dialect->step_by_character;

	for (int byte = 0; byte < 256; byte++)
	{
		char c = (char) byte;

		dialect->significant[byte] = c == '\n' || c == '\r' || c == delimiter[0] ||
									 c == dialect->escape ||
									 (dialect->csv && c == dialect->quote) ||
									 (dialect->step_by_character && IS_HIGHBIT_SET(c));
	}
}

static void
init_delimited(HaulDialect *dialect, const HaulOptions *options)
{
	int encoding = dialect->encoding.id;
	const char *delimiter = pg_server_to_any(
		options->delimiter, (int) strlen(options->delimiter), encoding);

	dialect->csv = options->format == HAUL_FORMAT_CSV;
	dialect->delimiter_len = (int) strlen(delimiter);
	dialect->escape = options->escape[0];

	if (dialect->delimiter_len > HAUL_MAX_DELIMITER_LEN)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"delimiter\" cannot be longer than %d bytes",
							   HAUL_MAX_DELIMITER_LEN)));
	memcpy(dialect->delimiter, delimiter, dialect->delimiter_len);
	if (dialect->csv)
		dialect->quote = options->quote[0];

	dialect->trims = options->values.trim == HAUL_TRIM_BOTH;
	dialect->avx2 = haul_enable_avx2 && haul_scan_has_avx2();

	/* There, a line of only delimiters is how COPY writes empty strings. */
	if (dialect->empty_rows == HAUL_EMPTY_ROWS_AUTO && !dialect->csv &&
		options->values.null_marker[0] != '\0')
		dialect->empty_rows = HAUL_EMPTY_ROWS_SKIP_BLANK;
	haul_dialect_separate(dialect, (HaulSeparation){0});
}

static HaulFraming
choose_framing(const HaulOptions *options)
{
	switch (options->format)
	{
		case HAUL_FORMAT_BINARY:
			return HAUL_FRAMING_COPY;
		case HAUL_FORMAT_HIRDB:
			return options->sentinel_framing ? HAUL_FRAMING_SEQUENCE :
											   HAUL_FRAMING_OFFSETS;
		case HAUL_FORMAT_FIXED:
			return options->record_format == HAUL_RECORDS_LINES ? HAUL_FRAMING_LINES :
				   options->record_format == HAUL_RECORDS_RDW	? HAUL_FRAMING_RDW :
																  HAUL_FRAMING_FIXED;
		default:
			return HAUL_FRAMING_DELIMITED;
	}
}

void
haul_dialect_init(HaulDialect *dialect, const HaulOptions *options)
{
	HaulFraming framing = choose_framing(options);
	HaulEncoding encoding = haul_encoding_find(options->values.encoding);

	/* Lines in EBCDIC are left as they are, since a field may be a packed number. */
	bool is_recoded = framing == HAUL_FRAMING_DELIMITED ?
						  encoding.id == HAUL_FOREIGN_ENCODING :
						  framing == HAUL_FRAMING_LINES && encoding.is_wide;

	*dialect = (HaulDialect){
		.framing = framing,
		.file_encoding = encoding,
		.is_recoded = is_recoded,
		.encoding = is_recoded ? haul_encoding_find("UTF8") : encoding,
		.is_exact = haul_options_are_exact(options),
		.empty_rows = options->empty_rows,
		.max_record_length = haul_max_record_size * 1024,
		.pads_lines = options->pad_lines,
		.limits_length = framing == HAUL_FRAMING_RDW && options->copybook != NULL,
		.big_endian = options->values.byte_order == HAUL_BYTE_ORDER_BIG,
		.length_includes_itself = options->length_includes_itself,
		.places = palloc(0),
		.terms = palloc(0)};
	dialect->counts_characters = framing == HAUL_FRAMING_LINES &&
								 (is_recoded || options->positions_count_characters);

	if (dialect->counts_characters &&
		(dialect->encoding.id == HAUL_FOREIGN_ENCODING || options->copybook != NULL))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "positions can count characters only with the option \"fields\", and in UTF-16 or an encoding that the server knows")));
	haul_spelling_check(&options->values);
	if (framing == HAUL_FRAMING_DELIMITED)
		init_delimited(dialect, options);
}

bool
haul_dialect_is_binary(const HaulDialect *dialect)
{
	for (int i = 0; i < dialect->nplaces; i++)
	{
		const HaulScalar *scalar = &dialect->places[i].scalar;

		if (scalar->kind != HAUL_KIND_CHARACTERS || scalar->zero_pads ||
			scalar->blank[0] == '\0' || scalar->encoding.is_wide)
			return true;
	}
	return !haul_dialect_has_lines(dialect) || dialect->file_encoding.is_wide ||
		   dialect->file_encoding.is_ebcdic;
}

void
haul_dialect_archive(HaulArchive *archive, HaulDialect *dialect)
{
	haul_archive_array(archive, &dialect->places,
					   sizeof(HaulFieldPlace) * dialect->nplaces);
	haul_archive_array(archive, &dialect->terms, sizeof(HaulTerm) * dialect->nterms);
	haul_archive_array(archive, &dialect->tables, sizeof(HaulTable) * dialect->ntables);
}
