/*
 * position.c
 *		Where in the input the work is, for error messages and rejects.
 */
#include "postgres.h"

#include "store/position.h"
#include "value/charset.h"

#define MAX_SHOWN_BYTES 100

HaulRecord
haul_position_record(HaulPosition *position)
{
	HaulRecord record = {0};

	for (;; position->records_ahead--)
	{
		haul_split_record(position->dialect, &position->text, position->offset,
						  &record);
		if (position->records_ahead == 0)
			return record;
		position->offset += record.len;
	}
}

void
haul_position_describe(void *arg)
{
	HaulPosition *position = arg;
	const char *file = position->sources->items[position->source].label;
	long long line = position->line;

	if (line == 0)
		return;

	if (position->column != NULL && position->value.data != NULL)
		errcontext("pg_haul load of \"%s\", line %lld, column %s: \"%s\"", file, line,
				   position->column,
				   haul_charset_printable(position->value.data, position->value.len,
										  MAX_SHOWN_BYTES));
	else if (position->text.data != NULL)
	{
		HaulRecord record = haul_position_record(position);
		char *shown =
			haul_charset_printable(record.data, record.text_len, MAX_SHOWN_BYTES);

		if (position->column != NULL)
			errcontext("pg_haul load of \"%s\", line %lld, column %s of \"%s\"", file,
					   line, position->column, shown);
		else
			errcontext("pg_haul load of \"%s\", line %lld: \"%s\"", file, line, shown);
	}
	else
		errcontext("pg_haul load of \"%s\", line %lld", file, line);
}
