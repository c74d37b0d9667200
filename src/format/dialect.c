/*
 * dialect.c
 *		The bytes that give a delimited file its structure.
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
haul_dialect_init(HaulDialect *dialect, const HaulOptions *options)
{
	int encoding =
		options->encoding == PG_SQL_ASCII ? GetDatabaseEncoding() : options->encoding;
	const char *delimiter = pg_server_to_any(
		options->delimiter, (int) strlen(options->delimiter), encoding);

	*dialect = (HaulDialect){.csv = options->format == HAUL_FORMAT_CSV,
							 .encoding = encoding,
							 .delimiter_len = (int) strlen(delimiter),
							 .escape = options->escape[0]};

	if (dialect->delimiter_len > HAUL_MAX_DELIMITER_LEN)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"delimiter\" cannot be longer than %d bytes",
							   HAUL_MAX_DELIMITER_LEN)));
	memcpy(dialect->delimiter, delimiter, dialect->delimiter_len);
	if (dialect->csv)
		dialect->quote = options->quote[0];

	dialect->step_by_character = may_be_inside_character(encoding, delimiter[0]) ||
								 may_be_inside_character(encoding, dialect->quote) ||
								 may_be_inside_character(encoding, dialect->escape);
	dialect->vector_scan = dialect->delimiter_len == 1 && !dialect->step_by_character;
	dialect->avx2 = haul_enable_avx2 && haul_scan_has_avx2();

	for (int byte = 0; byte < 256; byte++)
	{
		char c = (char) byte;

		dialect->significant[byte] = c == '\n' || c == '\r' || c == delimiter[0] ||
									 c == dialect->escape ||
									 (dialect->csv && c == dialect->quote) ||
									 (dialect->step_by_character && IS_HIGHBIT_SET(c));
	}
}
