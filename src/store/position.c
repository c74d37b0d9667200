/*
 * position.c
 *		Where in the input the work is, for error messages and rejects.
 */
#include "postgres.h"

#include "format/field.h"
#include "store/position.h"

#define SPARE_FIELDS_DETAIL "The lines at the top of the file end in a delimiter."

void
haul_position_split(HaulPosition *position, HaulRecord *record)
{
	const HaulDialect *dialect = position->dialect;
	HaulDialect earlier;

	if (position->layouts != NULL &&
		!haul_dialect_same_separation(position->layouts[position->source].separation,
									  dialect->separation))
	{
		earlier = *dialect;
		haul_dialect_separate(&earlier, position->layouts[position->source].separation);
		dialect = &earlier;
	}

	for (;; position->records_ahead--)
	{
		haul_split_record(dialect, &position->text, position->offset, record);
		if (position->records_ahead == 0)
			return;
		position->offset += record->len;
	}
}

HaulRecord
haul_position_record(HaulPosition *position)
{
	HaulRecord record = {0};

	haul_position_split(position, &record);
	return record;
}

static void
report_field_count(HaulPosition *position, const HaulRecord *record,
				   const HaulLayout *layout, TupleDesc desc)
{
	int expected = layout->nfields;
	AttrNumber missing = InvalidAttrNumber;

	if (record->nfields < expected)
		missing = layout->columns[record->nfields];
	if (missing != InvalidAttrNumber)
		haul_position_enter_field(position,
								  NameStr(TupleDescAttr(desc, missing - 1)->attname),
								  (HaulField){0});

	ereport(
		ERROR,
		(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
		 errmsg_plural("the record has %d field, but should have %d",
					   "the record has %d fields, but should have %d", record->nfields,
					   record->nfields, expected),
		 layout->separation.spare_fields > 0 ? errdetail(SPARE_FIELDS_DETAIL) : 0,
		 record->nfields == 1 && haul_header_delimiter_hint(position->dialect, record) ?
			 0 :
		 strcmp(position->activity, "survey") == 0 ?
			 errhint(
				 "Quote any value that holds the delimiter. To pass over a title, use the option \"skip\".") :
		 strcmp(position->activity, "scan") == 0 ?
			 errhint(
				 "A foreign table needs a column for each field, even those that no query uses.") :
		 record->nfields > expected ?
			 errhint(
				 "Quote any value that holds the delimiter. To leave a field out, put NULL for it in the argument \"columns\".") :
			 errhint(
				 "If the file has only some of the columns, list them in the argument \"columns\". To pass over a title, use the option \"skip\".")));
}

static void
enter_faulty_field(HaulPosition *position, const HaulRecord *record,
				   const HaulLayout *layout, TupleDesc desc)
{
	int field = record->fault_field;

	if (field < 0 || field >= layout->nfields ||
		layout->columns[field] == InvalidAttrNumber)
		return;
	haul_position_enter_field(
		position, NameStr(TupleDescAttr(desc, layout->columns[field] - 1)->attname),
		(HaulField){0});
	position->raw_field = record->data + record->fault_offset;
}

static void
count_empty_row(HaulPosition *position)
{
	if (position->empty_rows++ == 0)
		position->first_empty_row = (HaulOrigin){position->source, position->line};
}

/* Returns false if the record is an empty row that is skipped. */
static bool
admit_delimited(HaulPosition *position, HaulRecord *record, int nfields)
{
	const HaulDialect *dialect = position->dialect;

	if (haul_split_is_skipped(dialect, record, nfields))
	{
		count_empty_row(position);
		return false;
	}

	if (record->nfields != nfields &&
		dialect->empty_rows != HAUL_EMPTY_ROWS_SKIP_BLANK &&
		haul_split_is_empty(dialect, record))
	{
		record->nfields = nfields;
		for (int i = 0; i < nfields; i++)
			record->fields[i] = (HaulField){record->data, .pending = HAUL_FIELD_ABSENT};
	}
	return true;
}

bool
haul_position_check_record(HaulPosition *position, HaulRecord *record,
						   const HaulLayout *layout, TupleDesc desc)
{
	int spare;

	if (record->fault == HAUL_FAULT_LEFT_OUT && position->dialect->condition.count == 0)
		count_empty_row(position);
	if (record->fault == HAUL_FAULT_LEFT_OUT ||
		(position->dialect->framing == HAUL_FRAMING_DELIMITED &&
		 !admit_delimited(position, record, layout->nfields)))
		return false;

	if (record->fault != HAUL_FAULT_NONE &&
		position->dialect->framing != HAUL_FRAMING_DELIMITED)
		enter_faulty_field(position, record, layout, desc);
	haul_field_report_fault(record);
	if (record->nfields != layout->nfields)
		report_field_count(position, record, layout, desc);

	spare = haul_split_filled_spare(position->dialect, record);
	if (spare >= 0)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
						errmsg("field %d has a value, but no column", spare + 1),
						errdetail(SPARE_FIELDS_DETAIL),
						errhint("Quote any value that holds the delimiter.")));
	return true;
}

bool
haul_position_seems_spare(const HaulPosition *position, const HaulRecord *record)
{
	const HaulDialect *dialect = position->dialect;
	const HaulLayout *layout = &position->layouts[position->source];
	char delimiter = layout->separation.delimiter;
	int len = record->text_len;

	if (dialect->framing != HAUL_FRAMING_DELIMITED ||
		dialect->empty_rows == HAUL_EMPTY_ROWS_KEEP || layout->nfields == 1 ||
		layout->separation.spare_fields > 0 || record->nfields <= layout->nfields)
		return false;

	while (len > 1 &&
		   (record->data[len - 1] == ' ' || record->data[len - 1] == dialect->quote))
		len--;
	return record->data[len - 1] ==
		   (delimiter != '\0' ? delimiter :
								dialect->delimiter[dialect->delimiter_len - 1]);
}

void
haul_position_report_empty_rows(HaulPosition *position, bool knows_line)
{
	const HaulOrigin *first = &position->first_empty_row;
	long long count = position->empty_rows;

	position->empty_rows = 0;
	if (count > 0)
		ereport(
			NOTICE,
			(errmsg_plural("skipped %lld empty row", "skipped %lld empty rows", count,
						   count),
			 knows_line ?
				 errdetail("The first is line %lld of \"%s\".", (long long) first->line,
						   position->sources->items[first->source].label) :
				 errdetail("The first is in \"%s\".",
						   position->sources->items[first->source].label),
			 errhint(
				 "To read such rows as NULLs, set the option \"empty_rows\" to \"keep\".")));
}

void
haul_position_report_too_long(HaulPosition *position, const HaulSpan *span, int source,
							  int64 line)
{
	haul_position_set_line(position, source, line + span->lines_to_quote);
	ereport(
		ERROR,
		(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		 errmsg("the record is longer than pg_haul.max_record_size (%d kB)",
				position->dialect->max_record_length / 1024),
		 span->open_field > 0 ?
			 errdetail(
				 "The quote that opens field %d on this line is still open by then.",
				 span->open_field) :
			 0,
		 span->open_field > 0 ?
			 errhint(
				 "Close the quote, or if the value is so long, raise the setting.") :
		 haul_dialect_has_lines(position->dialect) ?
			 errhint("Check that the file has line ends, or raise the setting.") :
			 errhint("Check that the layout fits the file, or raise the setting.")));
}

/* That of the field, if it is known, and else of the record. */
static int64
byte_offset(const HaulPosition *position, const HaulRecord *record)
{
	const char *at = position->column != NULL && position->raw_field != NULL ?
						 position->raw_field :
						 record->data + record->fault_offset;

	return position->text.position - 1 + (at - position->text.data);
}

char *
haul_position_text(HaulPosition *position)
{
	const HaulDialect *dialect = position->dialect;
	bool has_text = position->text.data != NULL;
	HaulRecord record = has_text ? haul_position_record(position) : (HaulRecord){0};
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "pg_haul %s of \"%s\", %s " INT64_FORMAT,
					 position->activity,
					 position->sources->items[position->source].label,
					 haul_dialect_unit(dialect), position->line);
	if (dialect->framing != HAUL_FRAMING_DELIMITED && !dialect->is_recoded &&
		has_text && position->text.position > 0)
		appendStringInfo(&text, ", byte offset " INT64_FORMAT,
						 byte_offset(position, &record));
	if (position->column != NULL && (has_text || position->value.data != NULL))
		appendStringInfo(&text, ", column %s", position->column);

	if (position->column != NULL && position->value.data != NULL)
		appendStringInfo(&text, ": \"%s\"",
						 haul_charset_printable(position->value.data,
												position->value.len,
												HAUL_MAX_SHOWN_BYTES));
	else if (has_text && haul_dialect_has_lines(dialect) &&
			 !dialect->encoding.is_ebcdic)
		appendStringInfo(
			&text, "%s \"%s\"", position->column != NULL ? " of" : ":",
			haul_charset_printable(record.data, record.text_len, HAUL_MAX_SHOWN_BYTES));
	return text.data;
}

void
haul_position_describe(void *position)
{
	if (((HaulPosition *) position)->line > 0)
		errcontext("%s", haul_position_text(position));
}
